//! The search for each chain's start, where the log density and its gradient must be finite.
//!
//! It proposes points and is told what the model is there. The driver does the evaluating.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::Init;
use crate::ensemble::{Config, Points, select_chains};
use crate::error::{Error, Result};
use crate::model::Model;

/// Tries for each chain at the full radius, as in Stan.
const TRIES: usize = 100;
/// Then the radius is halved up to this many times, with this many tries at each. Near 0, a large correlation matrix is
/// well conditioned, and a sum of many terms does not overflow.
const HALVINGS: usize = 6;
const TRIES_A_HALVING: usize = 10;
/// The passes that the model's loops may make at a first try. A random start can make an ODE so stiff that one gradient
/// takes minutes, and another try is cheaper. This doubles with each try until one chain in this many has a start.
pub(super) const FIRST_PASSES: f64 = 4096.0;
pub(super) const STARTED_ONE_IN: usize = 4;
/// Keeps the starts independent of the chains' keys, which come from the same seed.
const STREAM: u64 = 0x696e_6974;

pub(super) struct Starts<'a> {
    source: Source<'a>,
    chains: usize,
    /// Laid out `[coordinate][chain]`.
    positions: Vec<f64>,
    /// The chains that have no start yet, in order.
    failed: Vec<usize>,
    tries: usize,
    most_passes: f64,
}

impl<'a> Starts<'a> {
    pub fn new(model: &Model, init: &'a Init, Config { chains, seed, .. }: Config) -> Result<Self> {
        Self::seeded(model, init, chains, seed)
    }

    pub fn seeded(model: &Model, init: &'a Init, chains: usize, seed: u64) -> Result<Self> {
        let source = Source::new(model, init, seed)?;
        let most_passes = if source.is_random() { FIRST_PASSES } else { f64::INFINITY };
        let positions = vec![0.0; model.coordinates() * chains];
        Ok(Self { source, chains, positions, failed: (0..chains).collect(), tries: 0, most_passes })
    }

    /// Looks only for these chains, within this many times the radius. The others stay at their `positions`.
    pub fn only(mut self, chains: Vec<usize>, widening: f64, positions: Vec<f64>) -> Self {
        self.source.radius *= widening;
        Self { failed: chains, positions, ..self }
    }

    /// The passes that the model's loops may make at this try.
    pub fn most_passes(&self) -> f64 {
        self.most_passes
    }

    pub fn positions(&self) -> &[f64] {
        &self.positions
    }

    pub fn failed(&self) -> &[usize] {
        &self.failed
    }

    /// Gives the chains that have no start another try, and says whether there were any left to try.
    pub fn redraw(&mut self) -> bool {
        let most_tries = if self.source.is_random() { TRIES + HALVINGS * TRIES_A_HALVING } else { 1 };
        if self.failed.is_empty() || self.tries == most_tries {
            return false;
        }
        if self.tries >= TRIES && (self.tries - TRIES).is_multiple_of(TRIES_A_HALVING) {
            self.source.radius /= 2.0;
        }
        if self.tries > 0 && STARTED_ONE_IN * (self.chains - self.failed.len()) < self.chains {
            self.most_passes *= 2.0;
        }
        for (index, row) in self.positions.chunks_mut(self.chains).enumerate() {
            self.failed.iter().for_each(|&chain| row[chain] = self.source.draw(chain, index));
        }
        self.tries += 1;
        true
    }

    /// Takes in the model at the positions.
    pub fn judge(&mut self, points: &Points) {
        self.failed = points.unusable_chains();
    }

    /// Whether to ask if rounding is to blame: at once, and again when no point can have failed for its cost.
    pub fn suspects_precision(&self) -> bool {
        2 * self.failed.len() > self.chains && [1, TRIES].contains(&self.tries)
    }

    /// Says that the radius had to shrink, if it had.
    pub fn note(&self) -> Option<String> {
        let radius = self.source.radius;
        (self.tries > TRIES).then(|| format!("starts kept failing, so their radius was reduced, at last to {radius}"))
    }

    /// Puts the chains that found no start at the others', and says so. Fails if there are no others.
    pub fn share(&mut self, model: &Model) -> Result<String> {
        let sources = replacements(self.chains, &self.failed).filter(|_| self.source.is_random());
        self.positions = select_chains(&self.positions, self.chains, &sources.ok_or_else(|| self.refusal(model))?);
        let Self { chains, tries, failed, .. } = self;
        Ok(format!("{} of {chains} chains found no start in {tries} tries, and share another's", failed.len()))
    }

    fn refusal(&self, model: &Model) -> Error {
        let what = match self.source.is_random() {
            true => format!(
                "all {} random starts were rejected, down to a radius of {}",
                self.tries * self.chains,
                self.source.radius
            ),
            false => "the initial values were rejected".into(),
        };
        let point = select_chains(&self.positions, self.chains, &self.failed[..1]);
        let mut why = match model.instance().evaluate(&point).log_density {
            Err(rejection) => rejection.explanation,
            Ok(value) if value.is_finite() => "the gradient of the log density is not finite".into(),
            Ok(value) => format!("the log density is {value}").into(),
        };
        let advice = "Declare bounds on the parameters that match where the density is positive, or give initial values \
                      with --init.";
        why.notes.push(advice.into());
        Error::Sampling(why.after(&format!("initialisation failed: {what}. For one of them:\n")))
    }
}

/// For each chain, itself or, if it is among the `failed`, one that is not. `None` if all are.
pub(super) fn replacements(chains: usize, failed: &[usize]) -> Option<Vec<usize>> {
    let mut found = (0..chains).filter(|chain| failed.binary_search(chain).is_err()).cycle();
    (0..chains).map(|chain| if failed.binary_search(&chain).is_ok() { found.next() } else { Some(chain) }).collect()
}

/// A source of initial coordinates.
struct Source<'a> {
    given: &'a [Vec<Option<f64>>],
    radius: f64,
    dimension: usize,
    /// The interval of each coordinate: the ints' always, and the reals' when they are not transformed.
    intervals: Vec<(f64, f64)>,
    generator: Pcg64,
}

impl<'a> Source<'a> {
    fn new(model: &Model, init: &'a Init, seed: u64) -> Result<Self> {
        let given = init.points();
        let coordinates = model.coordinates();
        if let Some(point) = given.iter().find(|point| point.len() != coordinates) {
            let found = point.len();
            return Err(Error::Data(format!("an initial point has {found} coordinates, not {coordinates}").into()));
        }
        let mut intervals = Vec::from_iter(model.instance().coordinates().iter().map(|at| (at.lower, at.upper)));
        // Starts are in an atlas's first chart.
        intervals.resize(coordinates, (0.0, 0.0));
        let generator = Pcg64::seed_from_u64(seed ^ STREAM);
        Ok(Self { given, radius: init.radius(), dimension: model.dimension(), intervals, generator })
    }

    /// Whether trying again can give another point.
    fn is_random(&self) -> bool {
        let drawn = |index: usize| self.given.is_empty() || self.given.iter().any(|point| point[index].is_none());
        (0..self.intervals.len()).any(|index| drawn(index) && (self.radius > 0.0 || index >= self.dimension))
    }

    fn draw(&mut self, chain: usize, index: usize) -> f64 {
        if let Some(value) = self.given.get(chain % self.given.len().max(1)).and_then(|point| point[index]) {
            return value;
        }
        let (lower, upper) = self.intervals[index];
        let uniform: f64 = self.generator.random();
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
