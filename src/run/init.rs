//! Finds each chain a start where the log density and its gradient are finite.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::chains::Chains;
use super::{Init, precision};
use crate::ensemble::Points;
use crate::error::{Error, Result};

/// Tries for each chain, as in Stan.
const ATTEMPTS: usize = 100;
/// The radius for coordinates that given initial values leave out.
const RADIUS: f64 = 2.0;
/// Keeps the starts independent of the chains' keys, which come from the same seed.
const STREAM: u64 = 0x696e_6974;

/// Places every chain.
pub(super) fn initialize(chains: &mut Chains) -> Result<()> {
    let (count, coordinates) = (chains.count(), chains.coordinates());
    let mut starts = Starts::new(chains)?;
    let mut positions = vec![0.0; coordinates * count];
    let mut failed: Vec<usize> = (0..count).collect();
    for attempt in 0..if starts.are_random() { ATTEMPTS } else { 1 } {
        for (index, row) in positions.chunks_mut(count).enumerate() {
            failed.iter().for_each(|&chain| row[chain] = starts.draw(chain, index));
        }
        let mut points = chains.set_positions(&positions)?;
        chains.rule_on_faults()?;
        failed.retain(|&chain| !is_usable(&points, chain));
        if attempt == 0 && 2 * failed.len() > count && precision::rescue_starts(chains, &positions, &failed)? {
            points = chains.set_positions(&positions)?;
            failed.retain(|&chain| !is_usable(&points, chain));
        }
        if failed.is_empty() {
            return Ok(());
        }
        if chains.watch.cancelled() {
            return Err(Error::Interrupted);
        }
    }
    if failed.len() == count || !starts.are_random() {
        let point: Vec<f64> = positions.iter().skip(failed[0]).step_by(count).copied().collect();
        return Err(refusal(chains, &starts, &point));
    }
    let found: Vec<usize> = (0..count).filter(|chain| failed.binary_search(chain).is_err()).collect();
    let mut sources: Vec<usize> = (0..count).collect();
    failed.iter().zip(found.iter().cycle()).for_each(|(&chain, &source)| sources[chain] = source);
    let lost = failed.len();
    chains.watch.note(format!("{lost} of {count} chains found no start in {ATTEMPTS} tries, and share another's"));
    chains.copy_positions(&sources)
}

fn is_usable(points: &Points, chain: usize) -> bool {
    let mut gradient = points.gradients.iter().skip(chain).step_by(points.log_densities.len());
    points.log_densities[chain].is_finite() && gradient.all(|slope| slope.is_finite())
}

fn refusal(chains: &Chains, starts: &Starts, point: &[f64]) -> Error {
    let what = match starts.are_random() {
        true => format!("all {} random starts were rejected", ATTEMPTS * chains.count()),
        false => "the initial values were rejected".into(),
    };
    let why = match chains.model.instance().evaluate(point).log_density {
        Err(rejection) => rejection.to_string(),
        Ok(value) if value.is_finite() => "the gradient of the log density is not finite".into(),
        Ok(value) => format!("the log density is {value}"),
    };
    Error::Sampling(format!(
        "initialisation failed: {what}. For one of them:\n{}\nDeclare bounds on the parameters that match where the \
         density is positive, or give initial values with --init.",
        why.trim_end()
    ))
}

/// A source of initial coordinates.
struct Starts<'a> {
    given: &'a [Vec<Option<f64>>],
    radius: f64,
    dimension: usize,
    /// The interval of each coordinate: the ints' always, and the reals' when they are not transformed.
    intervals: Vec<(f64, f64)>,
    generator: Pcg64,
}

impl<'a> Starts<'a> {
    fn new(chains: &Chains<'a>) -> Result<Self> {
        let (given, radius) = match &chains.settings.init {
            Init::Radius(radius) => (&[][..], *radius),
            Init::Points(points) => (&points[..], RADIUS),
        };
        let (dimension, coordinates) = (chains.dimension(), chains.coordinates());
        if let Some(point) = given.iter().find(|point| point.len() != coordinates) {
            let found = point.len();
            return Err(Error::Data(format!("an initial point has {found} coordinates, not {coordinates}")));
        }
        let intervals = chains.model.instance().coordinates().iter().map(|at| (at.lower, at.upper)).collect();
        Ok(Self { given, radius, dimension, intervals, generator: Pcg64::seed_from_u64(chains.config().seed ^ STREAM) })
    }

    /// Whether trying again can give another point.
    fn are_random(&self) -> bool {
        let drawn = |index: usize| self.given.is_empty() || self.given.iter().any(|point| point[index].is_none());
        (0..self.intervals.len()).any(|index| drawn(index) && (self.radius > 0.0 || index >= self.dimension))
    }

    fn draw(&mut self, chain: usize, index: usize) -> f64 {
        if let Some(value) = self.given.get(chain % self.given.len().max(1)).and_then(|point| point[index]) {
            return value;
        }
        let ((lower, upper), uniform) = (self.intervals[index], self.generator.random::<f64>());
        if index >= self.dimension {
            return (lower + uniform * (upper - lower + 1.0)).floor();
        }
        // Inside walls, a start is where Stan's transform would have put it.
        let free = self.radius * (2.0 * uniform - 1.0);
        match (lower.is_finite(), upper.is_finite()) {
            (true, true) => lower + (upper - lower) / (1.0 + (-free).exp()),
            (true, false) => lower + free.exp(),
            (false, true) => upper - free.exp(),
            (false, false) => free,
        }
    }
}
