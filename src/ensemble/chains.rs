//! Chains on a device: their positions, step sizes and metric.

mod dispatch;
mod faults;

pub use faults::Suspect;

use super::layout::{DUAL_COUNT, DUAL_MEAN, KEPT_LOG_DENSITY, KEY, STEP_STATE};
use super::pacing::Pacer;
use super::{Config, EnsembleError, Metric, SamplerKernel, ensure, ensure_length};
use crate::exec::{Device, Executor};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

/// The steps of a transition before any has been made: a tree of depth 3. It sizes dispatches, and changes no draw.
const FIRST_MEAN_STEPS: f64 = 7.0;

/// Where the chains are. Vectors are `[coordinate][chain]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Points {
    /// The continuous coordinates, then the int parameters.
    pub positions: Vec<f64>,
    /// The gradient of the log density. It means nothing where that is not finite.
    pub gradients: Vec<f64>,
    /// Minus infinity where the model rejects the point.
    pub log_densities: Vec<f64>,
}

impl Points {
    /// The chains that cannot move from where they are, because the log density or its gradient is not finite.
    pub fn unusable_chains(&self) -> Vec<usize> {
        let chains = self.log_densities.len();
        let is_usable = |chain: usize| {
            let mut gradient = self.gradients.iter().skip(chain).step_by(chains);
            self.log_densities[chain].is_finite() && gradient.all(|slope| slope.is_finite())
        };
        (0..chains).filter(|&chain| !is_usable(chain)).collect()
    }
}

/// Chains of one model on one device. They start with a unit metric and unit step sizes, and must be given positions
/// before they advance.
///
/// Positions, step sizes, the metric and the iteration number are all that it remembers, dual averaging aside. Given
/// those, another ensemble with the same seed goes on to the same draws, or to within rounding on another device.
pub struct Ensemble {
    joined: SamplerKernel,
    executor: Box<dyn Executor>,
    pacer: Pacer,
    metric: Metric,
    /// What the kernel reads as `tuning`, kept so that a large metric is encoded once.
    tuning: Vec<f64>,
    iteration: u64,
    /// Steps a transition in the last advance.
    mean_steps: f64,
    placed: bool,
}

impl Ensemble {
    /// Loads `joined` on `device`, and gives each chain its key.
    pub fn load(joined: SamplerKernel, device: &Device) -> Result<Self, EnsembleError> {
        let Config { chains, seed, .. } = joined.config;
        let mut executor = device.load(&joined.kernel, chains)?;
        let mut generator = Pcg64::seed_from_u64(seed);
        let keys: Vec<u64> = (0..chains).map(|_| generator.next_u64()).collect();
        let halves = [0, 32].iter().flat_map(|shift| keys.iter().map(move |key| (key >> shift) as u32));
        executor.write_words(KEY.start, &halves.collect::<Vec<_>>())?;
        let mut ensemble = Self {
            pacer: Pacer::new(device, &joined),
            joined,
            executor,
            metric: Metric::Unit,
            tuning: Vec::new(),
            iteration: 0,
            mean_steps: FIRST_MEAN_STEPS,
            placed: false,
        };
        ensemble.set_metric(Metric::Unit)?;
        ensemble.set_step_sizes(&vec![1.0; chains])?;
        Ok(ensemble)
    }

    /// What the ensemble was made with.
    pub fn config(&self) -> &Config {
        &self.joined.config
    }

    /// The number of chains.
    pub fn chains(&self) -> usize {
        self.joined.config.chains
    }

    /// The number of continuous coordinates.
    pub fn dimension(&self) -> usize {
        self.joined.layout.sizes.dimension
    }

    /// The length of a position: the continuous coordinates and the int parameters.
    pub fn coordinates(&self) -> usize {
        self.joined.layout.sizes.coordinates()
    }

    /// The device memory that each chain takes.
    pub fn bytes_per_chain(&self) -> usize {
        self.joined.bytes_per_chain()
    }

    /// The number of the next iteration, which selects its random numbers.
    pub fn iteration(&self) -> u64 {
        self.iteration
    }

    /// Sets the number of the next iteration.
    pub fn set_iteration(&mut self, iteration: u64) {
        self.iteration = iteration;
    }

    /// Moves every chain, and evaluates the model there at the cost of one gradient each.
    pub fn set_positions(&mut self, positions: &[f64]) -> Result<Points, EnsembleError> {
        self.try_positions(positions, f64::INFINITY, &|| false).map(Option::unwrap_or_default)
    }

    /// Like [`Ensemble::set_positions`], for points that may be very costly. One at which the model's loops make over
    /// `most_passes` passes is rejected. If `cancelled` says so, it gives up, and the chains have no positions.
    pub fn try_positions(
        &mut self,
        positions: &[f64],
        most_passes: f64,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Option<Points>, EnsembleError> {
        ensure_length("the positions", positions, self.coordinates() * self.chains())?;
        self.executor.write_state(self.joined.layout.kept.start, positions)?;
        self.placed = self.refresh(most_passes, cancelled)?;
        self.placed.then(|| self.points()).transpose()
    }

    /// Whether the chains have positions.
    pub fn is_placed(&self) -> bool {
        self.placed
    }

    /// Leaves the chains without positions.
    pub fn forget_positions(&mut self) {
        self.placed = false;
    }

    /// Where the chains are.
    pub fn points(&mut self) -> Result<Points, EnsembleError> {
        let kept = self.joined.layout.kept.clone();
        let first_gradient = kept.start + self.coordinates();
        let positions = self.executor.read_state(kept.start..first_gradient)?;
        let gradients = self.executor.read_state(first_gradient..kept.end)?;
        let parts = self.executor.read_state(KEPT_LOG_DENSITY)?;
        let (rounded, residues) = parts.split_at(self.chains());
        let log_densities = rounded.iter().zip(residues).map(|(rounded, residue)| rounded + residue).collect();
        Ok(Points { positions, gradients, log_densities })
    }

    /// Sets each chain's step size, and restarts its dual averaging from there.
    pub fn set_step_sizes(&mut self, step_sizes: &[f64]) -> Result<(), EnsembleError> {
        ensure_length("the step sizes", step_sizes, self.chains())?;
        ensure(step_sizes.iter().all(|size| size.is_finite() && *size > 0.0), || {
            "a step size must be positive and finite".into()
        })?;
        let mut state = step_sizes.to_vec();
        state.resize(STEP_STATE.len() * self.chains(), 0.0);
        Ok(self.executor.write_state(STEP_STATE.start, &state)?)
    }

    /// Each chain's step size.
    pub fn step_sizes(&mut self) -> Result<Vec<f64>, EnsembleError> {
        Ok(self.executor.read_state(STEP_STATE.start..STEP_STATE.start + 1)?)
    }

    /// The step size that each chain's dual averaging has settled on, or its present one if there has been none.
    pub fn averaged_step_sizes(&mut self) -> Result<Vec<f64>, EnsembleError> {
        let chains = self.chains();
        let state = self.executor.read_state(STEP_STATE)?;
        let averaged = |chain| match state[DUAL_COUNT * chains + chain] > 0.0 {
            true => f64::exp(state[DUAL_MEAN * chains + chain]),
            false => state[chain],
        };
        Ok((0..chains).map(averaged).collect())
    }

    /// Changes the metric. No kernel is compiled.
    pub fn set_metric(&mut self, metric: Metric) -> Result<(), EnsembleError> {
        metric.check(self.dimension(), self.chains())?;
        ensure(metric.is_diagonal() || !self.config().sampler.needs_diagonal_metric(self.config().bounds), || {
            "bouncing and Riemannian HMC need a unit or diagonal metric".into()
        })?;
        if let Metric::PerChain(scales) = &metric {
            self.executor.write_state(self.joined.layout.own_scales.start, scales)?;
        }
        self.metric = metric;
        self.encode_metric();
        Ok(())
    }

    /// The metric, with any scales that the chains have scouted.
    pub fn metric(&mut self) -> Result<Metric, EnsembleError> {
        Ok(match &self.metric {
            Metric::PerChain(_) => Metric::PerChain(self.executor.read_state(self.joined.layout.own_scales.clone())?),
            pooled => pooled.clone(),
        })
    }

    /// Allows no dispatch more than `ticks` evaluations of the model. The draws do not change.
    pub fn limit_dispatches(&mut self, ticks: usize) {
        self.pacer.limit = ticks;
    }
}
