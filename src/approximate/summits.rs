//! Climbs from many starts at once, gathers the ends that share a hill, and finds out what kind of place each is.
//!
//! No test of convergence is taken on trust, since a stiff direction can hide a soft one. An end is a top only if its
//! gradient is small beside the curvature that is measured there. Otherwise the climb starts again with those scales.

use rand_pcg::Pcg64;
use rayon::prelude::*;

use super::lbfgs::dot;
use super::surface::{Height, Terrain};
use super::widths::{DRIFTED, widths_at};
use super::{Climb, Landscape, Lbfgs, Status, Termination};
use crate::diagnostics::greatest;
use crate::draws::Role;
use crate::error::Result;
use crate::threads::SERIAL_VALUES;

/// The length of the first step from a start.
const FIRST_REACH: f64 = 0.1;
/// A climb that is under a finished one gets this many times its evaluations, and this many more.
const PATIENCE: (usize, usize) = (2, 100);
/// Ends this close, in squared widths, are one. Others are, unless the density dips this much between them.
const SAME_PLACE: f64 = 1e-3;
const DIP: f64 = 1e-3;
/// Where a dip is looked for, as shares of the way from the lower end.
const BETWEEN: [f64; 4] = [0.01, 0.1, 0.5, 0.9];
/// At a top no coordinate is farther than this many widths from where its slope vanishes.
const LEVEL: f64 = 0.01;
const MOST_RESTARTS: usize = 10;
/// A new climb that gains less is against a kink or a wall.
const NO_GAIN: f64 = 1e-5;
/// A transformed coordinate this far out, or any that is this large, is within a few digits of what f64 can tell.
const FAR_TRANSFORMED: f64 = 30.0;
const FAR: f64 = 1e15;
/// A ridge this narrow beside its place, which still rises, leads to a pole.
const KNIFE_EDGE: f64 = 1e-8;

/// What kind of place some climbs ended at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The gradient vanishes.
    Top,
    /// It does not, but no step gains anything: a kink or a wall.
    Corner,
    /// The density rises for as far as f64 can follow it, most of all along this coordinate.
    Unbounded(usize),
    /// The steps or the time ran out.
    Unfinished,
}

/// Where some climbs ended.
#[derive(Clone, Debug)]
pub struct Summit {
    pub point: Vec<f64>,
    pub log_density: f64,
    pub ending: Ending,
    pub termination: Termination,
    /// How far each coordinate can move while the others are held still.
    pub widths: Vec<f64>,
    /// The starts that led there. The first one's climb took `steps`.
    pub starts: Vec<usize>,
    pub steps: usize,
    gradient: Vec<f64>,
    /// What its last climb gained.
    gain: f64,
    is_settled: bool,
}

impl Summit {
    fn at_end_of(climb: &Climb, start: usize) -> Self {
        Self {
            point: climb.point.clone(),
            log_density: climb.value,
            ending: Ending::Unfinished,
            termination: climb.termination(),
            widths: climb.variances().iter().map(|variance| variance.sqrt()).collect(),
            starts: vec![start],
            steps: climb.steps,
            gradient: climb.gradient().to_vec(),
            gain: f64::INFINITY,
            is_settled: false,
        }
    }

    pub fn is_optimum(&self) -> bool {
        matches!(self.ending, Ending::Top | Ending::Corner)
    }

    /// A rough figure for the logarithm of the mass around it.
    pub fn log_mass(&self) -> f64 {
        self.log_density + self.widths.iter().map(|width| width.ln()).sum::<f64>()
    }

    fn restart(&self, rules: Lbfgs) -> Climb {
        let variances = Vec::from_iter(self.widths.iter().map(|width| width * width));
        let step = Vec::from_iter(variances.iter().zip(&self.gradient).map(|(variance, slope)| variance * slope));
        // The scales have shown that the lengths of the gradient and of the steps say nothing here.
        let rules = Lbfgs { iterations: rules.iterations - self.steps, tol_grad: 0.0, tol_param: 0.0, ..rules };
        Climb::precise(self.point.clone(), dot(&step, &step).sqrt(), variances, rules)
    }
}

/// A climb from a start about which nothing is known.
pub fn set_out(start: &[f64], rules: Lbfgs) -> Climb {
    Climb::precise(start.to_vec(), FIRST_REACH, vec![1.0; start.len()], rules)
}

/// Gives each of these climbs one evaluation.
pub fn advance(landscape: &mut Landscape, climbs: Vec<&mut Climb>) -> Result<()> {
    let heights = landscape.heights(&Vec::from_iter(climbs.iter().map(|climb| climb.trial())))?;
    // A step reads each remembered pair twice.
    let fewest = SERIAL_VALUES / (16 * landscape.model.dimension()).max(1);
    let tell = |(climb, height): (&mut Climb, Height)| climb.tell(height.log_density, height.gradient);
    match fewest >= climbs.len() {
        true => climbs.into_iter().zip(heights).for_each(tell),
        false => climbs.into_par_iter().zip(heights).with_min_len(fewest).for_each(tell),
    }
    landscape.report();
    Ok(())
}

/// Whether a climb has gone farther than any optimum is.
fn has_left(climb: &Climb) -> bool {
    climb.value > FAR && climb.point.iter().any(|x| x.abs() > FAR)
}

/// Takes every climb to its end, but for those that lag far behind a higher one. Says of each whether it did.
fn finish(landscape: &mut Landscape, climbs: &mut [Climb]) -> Result<Vec<bool>> {
    let mut lags = vec![false; climbs.len()];
    let mut best = f64::NEG_INFINITY;
    let mut deadline = usize::MAX;
    for evaluations in 1.. {
        let going =
            climbs.iter_mut().zip(&lags).filter(|(climb, lags)| climb.is_going() && !**lags && !has_left(climb));
        let going = Vec::from_iter(going.map(|(climb, _)| climb));
        if going.is_empty() || evaluations > 1 && landscape.watch.is_late() {
            break;
        }
        advance(landscape, going)?;
        for climb in climbs.iter().filter(|climb| climb.status == Status::Converged) {
            if climb.value > best + DIP {
                best = climb.value;
                deadline = PATIENCE.0 * evaluations + PATIENCE.1;
            }
        }
        for (climb, lags) in climbs.iter().zip(&mut lags) {
            *lags = climb.is_going() && evaluations >= deadline && climb.value < best;
        }
    }
    Ok(lags)
}

/// The places that these starts lead to: the optima from the highest down, and then the rest likewise.
pub fn survey(
    landscape: &mut Landscape,
    starts: &[Vec<f64>],
    rules: Lbfgs,
    generator: &mut Pcg64,
) -> Result<Vec<Summit>> {
    let mut climbs = Vec::from_iter(starts.iter().map(|start| set_out(start, rules)));
    landscape.limit_cost(starts)?;
    let lags = finish(landscape, &mut climbs)?;
    let ends = climbs.iter().enumerate().filter(|(at, climb)| climb.value.is_finite() && !lags[*at]);
    let mut summits = Vec::from_iter(ends.map(|(start, climb)| Summit::at_end_of(climb, start)));
    for restarts in 0..=MOST_RESTARTS {
        summits = gather(landscape, summits)?;
        // The limit on a solver's cost must not pass for a wall.
        landscape.most_passes *= 2.0;
        examine(landscape, &mut summits, generator)?;
        let is_open = |summit: &&mut Summit| !summit.is_settled && summit.steps < rules.iterations;
        let open = Vec::from_iter(summits.iter_mut().filter(is_open));
        if open.is_empty() || restarts == MOST_RESTARTS || landscape.watch.is_late() {
            break;
        }
        let mut climbs = Vec::from_iter(open.iter().map(|summit| summit.restart(rules)));
        finish(landscape, &mut climbs)?;
        for (summit, climb) in open.into_iter().zip(&climbs).filter(|(_, climb)| climb.value.is_finite()) {
            let gain = if climb.status == Status::Converged { climb.value - summit.log_density } else { f64::INFINITY };
            let steps = summit.steps + climb.steps;
            *summit = Summit { starts: summit.starts.clone(), steps, gain, ..Summit::at_end_of(climb, 0) };
        }
    }
    landscape.allow_any_cost();
    summits.sort_by_key(|summit| !summit.is_optimum());
    Ok(summits)
}

/// Keeps the highest end on each hill, from the highest hill down.
fn gather(landscape: &mut Landscape, mut ends: Vec<Summit>) -> Result<Vec<Summit>> {
    ends.sort_by(|a, b| b.log_density.total_cmp(&a.log_density));
    let mut summits = Vec::new();
    while !ends.is_empty() {
        let mut top = ends.remove(0);
        let is_near = |end: &mut Summit| {
            let offsets = end.point.iter().zip(&top.point).zip(&top.widths);
            let distance: f64 = offsets.map(|((x, y), width)| ((x - y) / width).powi(2)).sum();
            distance < SAME_PLACE && top.log_density - end.log_density < DIP
        };
        let mut same = Vec::from_iter(ends.extract_if(.., is_near));
        let between =
            |end: &Summit, share: f64| end.point.iter().zip(&top.point).map(|(x, y)| x + share * (y - x)).collect();
        let probes = Vec::from_iter(ends.iter().flat_map(|end| BETWEEN.map(|share| between(end, share))));
        let heights = landscape.heights(&probes)?;
        let mut paths = heights.chunks(BETWEEN.len());
        same.extend(ends.extract_if(.., |end| {
            paths.next().is_some_and(|path| path.iter().all(|height| height.log_density > end.log_density - DIP))
        }));
        top.starts.extend(same.into_iter().flat_map(|end| end.starts));
        summits.push(top);
    }
    Ok(summits)
}

/// Measures the widths of the ends that are not settled, and settles those that need no further climb.
fn examine(landscape: &mut Landscape, summits: &mut [Summit], generator: &mut Pcg64) -> Result<()> {
    for summit in summits.iter_mut().filter(|summit| !summit.is_settled) {
        if let Some(coordinate) = runaway(landscape, summit)? {
            summit.ending = Ending::Unbounded(coordinate);
            summit.is_settled = true;
        }
        if summit.is_settled || summit.termination == Termination::Iterations && landscape.watch.is_late() {
            continue;
        }
        summit.widths = widths_at(landscape, &summit.point, generator)?;
        let coordinates = || summit.point.iter().zip(&summit.gradient).zip(&summit.widths);
        let is_level = coordinates().all(|((_, slope), width)| (slope * width).abs() < LEVEL);
        let is_narrow = coordinates().any(|((x, _), width)| *width < KNIFE_EDGE * x.abs().max(1.0));
        let has_stopped = summit.termination != Termination::Iterations;
        summit.ending = match is_level {
            true if has_stopped => Ending::Top,
            false if is_narrow && summit.gain.is_finite() => Ending::Unbounded(farthest(landscape, summit)?),
            false if summit.gain < NO_GAIN => Ending::Corner,
            _ => Ending::Unfinished,
        };
        summit.is_settled = summit.ending != Ending::Unfinished;
    }
    Ok(())
}

/// Whether each coordinate is a transform of its parameter.
fn transformed(landscape: &Landscape, point: &[f64]) -> Result<Vec<bool>> {
    let values = landscape.model.outputs(point, &[0], Role::Parameter)?;
    let coordinates = landscape.model.instance().coordinates().iter();
    Ok(coordinates.zip(point).map(|(coordinate, &x)| values[coordinate.column][0] != x).collect())
}

/// A coordinate that has gone as far as it can, while the density still rises outwards.
fn runaway(landscape: &mut Landscape, summit: &Summit) -> Result<Option<usize>> {
    let Summit { point, gradient, log_density, .. } = summit;
    let outwards = |at: usize| gradient[at] * point[at].signum();
    let gone = (0..point.len()).filter(|&at| point[at].abs() > FAR).map(|at| (at, outwards(at) * point[at].abs()));
    if let Some((at, _)) = greatest(gone).filter(|(_, rise)| *rise > LEVEL) {
        return Ok(Some(at));
    }
    let mut leaving =
        Vec::from_iter((0..point.len()).filter(|&at| point[at].abs() > FAR_TRANSFORMED && outwards(at) > LEVEL));
    if !leaving.is_empty() {
        let transformed = transformed(landscape, point)?;
        leaving.retain(|&at| transformed[at]);
    }
    let Some((at, _)) = greatest(leaving.into_iter().map(|at| (at, point[at].abs()))) else { return Ok(None) };
    // Beyond a sharp top, whose slope was only rounding, the density falls.
    let mut beyond = point.clone();
    beyond[at] += point[at].signum();
    let level = landscape.heights(&[beyond])?[0].log_density;
    Ok((level > *log_density || !level.is_finite()).then_some(at))
}

/// The coordinate that is farthest out, of the transformed ones if there are any. At a pole it is a scale's.
fn farthest(landscape: &Landscape, Summit { point, .. }: &Summit) -> Result<usize> {
    let transformed = transformed(landscape, point)?;
    let chosen = (0..point.len()).filter(|&at| transformed[at] || !transformed.contains(&true));
    Ok(greatest(chosen.map(|at| (at, point[at].abs()))).map_or(0, |(at, _)| at))
}

/// A coordinate that can go on outwards from a top at no loss, alone or with all the others. The optimum is then on the
/// boundary of its parameter, or at infinity.
pub fn loose_coordinate(landscape: &mut Landscape, summit: &Summit) -> Result<Option<usize>> {
    let Summit { point, widths, log_density, .. } = summit;
    let drifted = (0..point.len()).filter(|&at| point[at].abs() > DRIFTED);
    let Some((loosest, _)) = greatest(drifted.map(|at| (at, widths[at]))) else { return Ok(None) };
    let doubled = |is_moved: &dyn Fn(usize) -> bool| {
        (0..point.len()).map(|at| point[at] * (1.0 + f64::from(is_moved(at)))).collect()
    };
    let heights = landscape.heights(&[doubled(&|at| at == loosest), doubled(&|_| true)])?;
    let least = log_density - 16.0 * f64::EPSILON * log_density.abs();
    Ok(heights.iter().any(|height| height.log_density >= least).then_some(loosest))
}

/// Each point that the first climb from a start passes through, with its log density.
pub fn iterates(landscape: &mut Landscape, start: &[f64], rules: Lbfgs) -> Result<Vec<(Vec<f64>, f64)>> {
    let mut climb = set_out(start, rules);
    let mut iterates = Vec::new();
    while climb.is_going() && !landscape.watch.is_late() {
        advance(landscape, vec![&mut climb])?;
        if climb.steps == iterates.len() {
            iterates.push((climb.point.clone(), climb.value));
        }
    }
    Ok(iterates)
}
