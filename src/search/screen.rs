//! Sorts the ends of climbs into those that may be modes with mass, and those that are the chains' own place or nothing.

use rand_pcg::Pcg64;

use super::climbs::{Peak, greatest_rise};
use super::home::Home;
use super::relabelling::Relabelling;
use crate::approximate::{Surface, curvature};
use crate::diagnostics::mean;
use crate::error::Result;
use crate::model::{Chart, Factor};

/// Where a line between two peaks is tried, and how far below the lower one it must dip for them to be two.
const CROSSINGS: [f64; 7] = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98];
const DIP: f64 = 0.1;
/// The most peaks whose widths are measured, from the highest.
const MOST_MEASURED: usize = 96;
/// How many of the chains' own points their mass is estimated at.
const HOME_POINTS: usize = 4;
/// A first estimate of a peak's log mass is negligible this far under the greatest, and this much more for the root of
/// each coordinate, since it ignores correlations.
const NEGLIGIBLE: f64 = 12.0;
const DOUBT_A_ROOT: f64 = 1.0;
/// The chains sample a peak that is among them, if it is as wide as their place to within this factor.
const ALIKE: f64 = 4.0;
/// A climb that is still going within this many of their widths is on its way down a funnel whose mouth they sample.
pub const COVERED_SLOPE: f64 = 6.0;
/// Correlations are charted if the work for each gradient stays under this, and they take this much from the log volume.
const MOST_DENSE_WORK: usize = 40_000;
const CORRELATED: f64 = 0.2;

/// A peak that may be a mode with mass.
#[derive(Clone)]
pub struct Candidate {
    pub peak: Peak,
    pub chart: Chart,
}

impl Candidate {
    /// The chains' place, where it has no top.
    fn of_home(home: &Home, log_mass: f64) -> Self {
        let peak = Peak {
            point: home.centre.clone(),
            log_density: f64::NAN,
            is_top: false,
            is_level: false,
            has_chains: true,
            visits: 0,
        };
        Self { peak, chart: home.chart(log_mass) }
    }
}

/// Adds the images of the chains' place under these symmetries. They have its mass, whether or not a climb finds them.
pub fn add_images(candidates: &mut Vec<Candidate>, home: &Home, symmetries: &[Relabelling]) {
    for symmetry in symmetries {
        let own = candidates.iter().find(|candidate| candidate.peak.has_chains).cloned();
        let own = own.unwrap_or_else(|| Candidate::of_home(home, 0.0));
        let image = symmetry.of_chart(&own.chart, 0);
        let point = symmetry.apply(&own.peak.point);
        let is_known = |other: &Candidate| is_near(&image, &other.chart.centre);
        if home.holds(&point) || candidates.iter().any(is_known) {
            continue;
        }
        let widths = (0..home.dimension()).map(|at| image.factor.spread(at)).collect();
        let peak = Peak { point, is_top: true, has_chains: false, visits: 0, ..own.peak };
        candidates.extend(candidates.is_empty().then_some(own));
        candidates.push(Candidate { peak, chart: Chart { factor: Factor::Diagonal(widths), ..image } });
    }
    candidates.sort_by(|a, b| b.chart.log_mass.total_cmp(&a.chart.log_mass));
}

/// Whether a point is nearer to a chart's centre than its usual draws are.
pub fn is_near(chart: &Chart, point: &[f64]) -> bool {
    mean(chart.standardise(point).iter().map(|z| z * z)) < 1.0
}

/// The candidates, the chains' own place among them and the heaviest first. There are none unless there are several.
pub fn candidates(surface: &mut Surface, home: &Home, peaks: &[Peak], generator: &mut Pcg64) -> Result<Vec<Candidate>> {
    let own_level = mean(surface.levels(&home.points[..home.points.len().min(HOME_POINTS)])?);
    // A chain that climbs far and without end is in a funnel, whose neck and mouth are left to trajectories and the
    // verdict: charts there only make them diverge. The chains' place then has no top, and is its own candidate.
    let is_pole = |peak: &Peak| peak.has_chains && !peak.is_top && peak.log_density > own_level + greatest_rise(home);
    let is_funnel = peaks.iter().any(is_pole);
    weigh(surface, home, peaks, own_level, is_funnel, generator)
}

/// The candidates, given the mean log density of the chains' own points.
fn weigh(
    surface: &mut Surface,
    home: &Home,
    all: &[Peak],
    own_level: f64,
    is_funnel: bool,
    generator: &mut Pcg64,
) -> Result<Vec<Candidate>> {
    let own = &home.points[..home.points.len().min(HOME_POINTS)];
    let counts = |peak: &&Peak| if is_funnel { peak.is_level } else { peak.is_top || !peak.has_chains };
    let mut peaks: Vec<Peak> = all.iter().filter(counts).cloned().collect();
    peaks.iter_mut().for_each(|peak| peak.has_chains &= !is_funnel);
    peaks.sort_by(|a, b| b.has_chains.cmp(&a.has_chains).then(b.log_density.total_cmp(&a.log_density)));
    peaks.truncate(MOST_MEASURED);
    let peaks = without_shoulders(surface, home, peaks)?;
    let at_home = peaks.iter().filter(|peak| peak.has_chains).count();
    if at_home == peaks.len() && at_home <= 1 {
        return Ok(Vec::new());
    }

    let points: Vec<&[f64]> = own.iter().chain(peaks.iter().map(|peak| &peak.point)).map(Vec::as_slice).collect();
    let mut own_widths = curvature::widths(surface, &points, &home.spreads, generator)?;
    let widths = own_widths.split_off(own.len());
    // A normal's draws lie half a unit for each coordinate under its top.
    let log_volume = |widths: &Vec<f64>| widths.iter().map(|width| width.ln()).sum::<f64>();
    let own_mass = own_level + 0.5 * home.dimension() as f64 + mean(own_widths.iter().map(log_volume));

    let mut candidates: Vec<Candidate> = Vec::new();
    let heights = surface.heights(&Vec::from_iter(peaks.iter().map(|peak| peak.point.clone())))?;
    for ((peak, widths), height) in peaks.into_iter().zip(widths).zip(heights) {
        if is_funnel && !is_summit(&height.gradient, &widths) {
            continue;
        }
        let is_covered = at_home <= 1 && !peak.has_chains && is_covered(home, &own_widths, &peak, &widths);
        let log_mass = peak.log_density + log_volume(&widths);
        let chart = Chart { centre: peak.point.clone(), factor: Factor::Diagonal(widths), log_mass, mode: 0 };
        match candidates.iter_mut().find(|other| are_alike(&other.chart, &chart)) {
            Some(other) => other.peak.absorb(&peak),
            None if is_covered => {}
            None => candidates.push(Candidate { peak, chart }),
        }
    }
    let doubt = NEGLIGIBLE + DOUBT_A_ROOT * (home.dimension() as f64).sqrt();
    // Tops with none of the chains' mass end a funnel's neck or a hierarchy's ridge, and do not stand for their place.
    let mut own_tops = candidates.iter().filter(|candidate| candidate.peak.has_chains);
    if at_home > 0 && own_tops.all(|top| top.chart.log_mass < own_mass - doubt) {
        return weigh(surface, home, all, own_level, true, generator);
    }
    if at_home == 0 {
        candidates.push(Candidate::of_home(home, own_mass));
    }
    let greatest = candidates.iter().map(|candidate| candidate.chart.log_mass).fold(own_mass, f64::max);
    let least = greatest - doubt;
    candidates.retain(|candidate| candidate.chart.log_mass > least || candidate.peak.has_chains);
    candidates.sort_by(|a, b| b.chart.log_mass.total_cmp(&a.chart.log_mass));
    Ok(if candidates.len() > 1 { candidates } else { Vec::new() })
}

/// Whether a peak is within a width of where its gradient says the top is.
fn is_summit(gradient: &[f64], widths: &[f64]) -> bool {
    gradient.iter().zip(widths).map(|(slope, width)| (slope * width).powi(2)).sum::<f64>() < 1.0
}

/// Merges into the first peak each other one that no valley parts from it.
fn without_shoulders(surface: &mut Surface, home: &Home, mut peaks: Vec<Peak>) -> Result<Vec<Peak>> {
    let others = peaks.split_off(peaks.len().min(1));
    let Some(first) = peaks.first().cloned() else { return Ok(peaks) };
    let dimension = home.dimension();
    let crossing = |peak: &Peak, share: f64| {
        let mut point = peak.point.clone();
        point[..dimension].iter_mut().zip(&first.point).for_each(|(x, end)| *x += share * (end - *x));
        point
    };
    let lines: Vec<Vec<f64>> = others.iter().flat_map(|peak| CROSSINGS.map(|share| crossing(peak, share))).collect();
    for (peak, levels) in others.into_iter().zip(surface.levels(&lines)?.chunks(CROSSINGS.len())) {
        let floor = peak.log_density.min(first.log_density) - DIP;
        if peak.point[dimension..] == first.point[dimension..] && levels.iter().all(|&level| level > floor) {
            peaks[0].absorb(&peak);
        } else {
            peaks.push(peak);
        }
    }
    Ok(peaks)
}

fn is_covered(home: &Home, own_widths: &[Vec<f64>], peak: &Peak, widths: &[f64]) -> bool {
    let is_as_wide = |at: usize| {
        let ratios = || own_widths.iter().map(|own| widths[at] / own[at]);
        ratios().any(|ratio| ratio < ALIKE) && ratios().any(|ratio| ratio > 1.0 / ALIKE)
    };
    match peak.is_top {
        true => home.holds(&peak.point) && (0..widths.len()).all(is_as_wide),
        false => home.is_within(&peak.point, COVERED_SLOPE),
    }
}

/// Whether two charts overlap so much that one would do.
pub fn are_alike(first: &Chart, second: &Chart) -> bool {
    (0..first.factor.size()).all(|at| {
        let spreads = [first.factor.spread(at), second.factor.spread(at)];
        let narrower = spreads[0].min(spreads[1]);
        (first.centre[at] - second.centre[at]).abs() < 2.0 * narrower && spreads[0].max(spreads[1]) < 2.0 * narrower
    })
}

/// Gives the candidates' charts their correlations, where that is affordable and matters.
pub fn add_correlations(surface: &mut Surface, candidates: &mut [Candidate]) -> Result<()> {
    if candidates.len() * surface.model.dimension().pow(2) > MOST_DENSE_WORK {
        return Ok(());
    }
    for Candidate { peak, chart } in candidates.iter_mut().filter(|candidate| candidate.peak.is_top) {
        let Factor::Diagonal(widths) = &chart.factor else { continue };
        let Some(factor) = curvature::laplace(surface, &peak.point, widths)? else { continue };
        if factor.log_volume() - chart.factor.log_volume() > CORRELATED {
            chart.log_mass = peak.log_density + factor.log_volume();
            chart.factor = factor;
        }
    }
    Ok(())
}
