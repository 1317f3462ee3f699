//! Warm-up: bringing the chains to the posterior, and tuning the transition that is then frozen.
//!
//! [`pooled`] is the default, and needs many chains. [`stan`] adapts each chain alone.

mod geometry;
mod pooled;
mod stan;
mod tune;
mod window;

use serde::{Deserialize, Serialize};

pub(super) use geometry::{variances, whiten_gradient};

use super::chains::Chains;
use super::placement::FEWEST_POOLED;
use super::{Adapt, Phase, SamplerChoice, Settings, precision};
use crate::diagnostics::{mean, quantile};
use crate::ensemble::{Advance, Integrator, Metric, Recording, Sampler, StepRule};
use crate::error::{Error, Result};
use crate::fit;
use window::Window;

/// The target acceptance probabilities of the gradient samplers, each tried when the one before leaves divergences.
const TARGETS: [f64; 4] = [0.8, 0.93, 0.98, 0.995];
/// HMC's first targets. One step size serves all chains, so it needs a margin that NUTS's trees do not; the two-stage
/// integrator needs more, because its acceptance falls off a cliff.
const HMC_TARGET: f64 = 0.85;
const TWO_STAGE_TARGET: f64 = 0.88;
/// A quarter turn of a standard normal, less a little so that its square mixes too.
const QUARTER_TURN: f64 = 1.45;
/// The two-stage integrator's weight, near Blanes, Casas and Sanz-Serna's (2014).
const OUTER_KICK: f64 = 0.21;
/// Warm-up iterations when their number is neither given nor found by watching the chains, as in Stan.
const FIXED_WARMUP: usize = 1000;
/// The most chains whose draws the host looks at. Of the others it sees only statistics and moments.
const WATCHED: usize = 512;
/// The most bytes of draws that a window records.
const WINDOW_BYTES: usize = 128 << 20;

/// What warm-up has learnt. The metric and step sizes are the chains' own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Tuning {
    /// The step size; a typical one where chains differ.
    pub step_size: f64,
    /// The mean duration of a trajectory, in whitened units.
    length: f64,
    /// That duration over the one that the posterior's widths suggest.
    reach: f64,
    /// The range of the factor on each transition's step size.
    jitter: (f64, f64),
    /// Whether steps come in pairs, which errs less in many dimensions.
    two_stage: bool,
    /// The position in [`TARGETS`].
    pub caution: usize,
    /// Iterations for each effective draw, as far as warm-up could tell.
    pub mixing_time: f64,
    /// The mean steps of a transition.
    pub mean_steps: f64,
    /// Iterations for each kept draw.
    pub thin: usize,
    /// The iterations of the last window.
    window: usize,
    /// Each chain's superchain; empty if there are none.
    pub superchains: Vec<u32>,
    /// Iterations so far, those of discarded draws included.
    pub iterations: usize,
    /// How often a chain was restarted for its low density after the others had settled.
    pub restarts: usize,
    pub history: Vec<fit::Window>,
    /// The limit that cut it short, if one did.
    #[serde(default)]
    pub limit: Option<fit::Limit>,
}

/// Why a run goes back to warm-up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Retune {
    /// Steps are too long for some part of the posterior.
    Smaller,
    /// The chains had not converged, or mix worse than it seemed.
    Longer,
    /// They had not quite forgotten their starts, and the draws so far are warm-up enough.
    Nothing,
}

/// The sampler to start with.
pub(super) fn first_sampler(settings: &Settings, chains: usize) -> Sampler {
    let by_hand = settings.steps.is_some();
    match settings.sampler {
        SamplerChoice::Auto if !by_hand && schedule(settings, chains) != Adapt::Ensemble => Sampler::Nuts,
        SamplerChoice::Auto | SamplerChoice::Hmc => Sampler::Hmc,
        SamplerChoice::Nuts => Sampler::Nuts,
        SamplerChoice::Rwmh => Sampler::Rwmh,
        SamplerChoice::Rmhmc => Sampler::Rmhmc,
    }
}

fn schedule(settings: &Settings, chains: usize) -> Adapt {
    let learns_length = matches!(settings.sampler, SamplerChoice::Hmc | SamplerChoice::Rmhmc | SamplerChoice::Rwmh);
    match settings.adapt {
        // Stan's schedule has no way to find a trajectory length, and with one chain there is nothing to pool.
        Adapt::Auto if chains >= FEWEST_POOLED || (learns_length && chains > 1) => Adapt::Ensemble,
        Adapt::Auto => Adapt::Stan,
        adapt => adapt,
    }
}

impl Tuning {
    pub fn new(settings: &Settings) -> Self {
        Self {
            step_size: settings.step_size.unwrap_or(0.25),
            length: std::f64::consts::PI,
            reach: 1.0,
            jitter: (1.0, 1.0),
            two_stage: false,
            caution: 0,
            mixing_time: 2.0,
            mean_steps: 1.0,
            thin: settings.thin.unwrap_or(1),
            window: 0,
            superchains: Vec::new(),
            iterations: 0,
            restarts: 0,
            history: Vec::new(),
            limit: None,
        }
    }

    /// The steps of the next `iterations` transitions. They depend on each iteration's number and on nothing else.
    pub fn steps(&self, chains: &Chains, iterations: usize) -> Vec<u32> {
        let usual = self.length / (self.step_size * (self.jitter.0 + self.jitter.1) / 2.0);
        let most = f64::from(1u32 << chains.settings.max_depth);
        let steps = |iteration: u64| {
            // Multiples of the golden ratio spread evenly over (0, 1), however few are taken.
            let spread = (iteration as f64 * 0.618_033_988_749_895).fract();
            let unit = if self.integrator() == Integrator::Leapfrog { 1.0 } else { 2.0 };
            (unit * (usual * (0.4 + 1.2 * spread) / unit).round()).clamp(unit, most) as u32
        };
        let numbers = chains.iteration()..chains.iteration() + iterations as u64;
        numbers.map(|iteration| chains.settings.steps.map_or_else(|| steps(iteration), |given| given as u32)).collect()
    }

    /// The frozen transition.
    pub fn advance<'a>(&self, steps: &'a [u32]) -> Advance<'a> {
        Advance { jitter: self.jitter, integrator: self.integrator(), ..Advance::new(steps) }
    }

    fn integrator(&self) -> Integrator {
        if self.two_stage { Integrator::TwoStage(OUTER_KICK) } else { Integrator::Leapfrog }
    }

    /// Whether going back to warm-up for this reason could change anything.
    pub fn can(&self, retune: Retune, chains: &Chains) -> bool {
        let settings = chains.settings;
        let adapts = settings.warmup.is_none() && schedule(settings, chains.count()) != Adapt::None;
        adapts && chains.dimension() > 0 && (retune != Retune::Smaller || self.can_be_more_cautious(chains))
    }

    fn can_be_more_cautious(&self, chains: &Chains) -> bool {
        let free = chains.settings.step_size.is_none() && chains.settings.target_accept.is_none();
        // Asking for Stan's adaptation by name asks for its target too.
        let free = free && chains.settings.adapt != Adapt::Stan;
        free && chains.config().sampler != Sampler::Rwmh && self.caution + 1 < TARGETS.len()
    }

    /// The acceptance probability aimed at.
    pub fn target(&self, chains: &Chains) -> f64 {
        chains.settings.target_accept.unwrap_or(match chains.config().sampler {
            Sampler::Rwmh => 0.234 + 0.206 / chains.dimension().max(1) as f64,

            Sampler::Hmc if self.caution == 0 && self.jitter.0 < 1.0 => {
                if self.two_stage {
                    TWO_STAGE_TARGET
                } else {
                    HMC_TARGET
                }
            }
            _ => TARGETS[self.caution],
        })
    }
}

/// Runs the whole warm-up, or after `retune` more of it. When the time or the budget is spent, it ends where it is.
pub(super) fn run(chains: &mut Chains, tuning: &mut Tuning, retune: Option<Retune>) -> Result<()> {
    chains.watch.enter(Phase::Warmup, tuning.iterations, chains.settings.warmup);
    tuning.caution += usize::from(retune == Some(Retune::Smaller));
    let given = geometry::given(&chains.settings.metric, chains.dimension())?;
    let schedule = if chains.dimension() == 0 { Adapt::None } else { schedule(chains.settings, chains.count()) };
    let mut warmup = Warmup { chains, tuning, given, seen: None };
    let outcome = match schedule {
        _ if retune == Some(Retune::Nothing) => Ok(()),
        Adapt::None => warmup.unadapted(),
        Adapt::Stan => warmup.stan(retune),
        Adapt::Auto | Adapt::Ensemble => warmup.pooled(retune),
    };
    tuning.limit = outcome.is_err().then(|| chains.watch.reached(Phase::Warmup)).flatten();
    match outcome {
        Err(Error::Interrupted) if !chains.watch.cancelled() => {
            chains
                .watch
                .note(format!("warm-up was cut short after {} iterations, to leave room for draws", tuning.iterations));
            precision::check(chains).map(drop)
        }
        outcome => outcome,
    }
}

struct Warmup<'a, 'b> {
    chains: &'a mut Chains<'b>,
    tuning: &'a mut Tuning,
    /// The metric, if it is not to be adapted.
    given: Option<Metric>,
    /// While tuning, the draws that the metric was last fitted to.
    seen: Option<geometry::Cloud>,
}

impl Warmup<'_, '_> {
    /// Discards some iterations and adapts nothing.
    fn unadapted(&mut self) -> Result<()> {
        self.chains.set_metric(self.given.as_ref().unwrap_or(&Metric::Unit))?;
        self.chains.set_step_size(self.tuning.step_size)?;
        if self.chains.dimension() == 0 {
            self.tuning.length = 0.0;
        }
        let total =
            self.chains.settings.warmup.unwrap_or(if self.chains.coordinates() == 0 { 0 } else { FIXED_WARMUP });
        for part in [total / 2, total - total / 2] {
            self.discard(part, StepRule::Fixed)?;
            precision::check(self.chains)?;
        }
        Ok(())
    }

    /// Makes transitions whose draws are not looked at.
    fn discard(&mut self, iterations: usize, step_rule: StepRule) -> Result<()> {
        for first in (0..iterations).step_by(FIXED_WARMUP) {
            let steps = self.tuning.steps(self.chains, FIXED_WARMUP.min(iterations - first));
            self.window(Advance { step_rule, record: Recording::default(), ..self.tuning.advance(&steps) }, 1)?;
        }
        Ok(())
    }

    /// Makes the transitions of one window, and records up to `recorded` of the last, `advance.thin` apart.
    fn window(&mut self, advance: Advance, recorded: usize) -> Result<Window> {
        let watch = &self.chains.watch;
        if watch.cancelled() || watch.is_spent(Phase::Warmup) {
            return Err(Error::Interrupted);
        }
        let (chains, dimension, iterations) = (self.chains.count(), self.chains.dimension(), advance.steps.len());
        let fitting = (WINDOW_BYTES / (16 * chains.min(WATCHED) * dimension + 64 * chains)).max(2);
        let recorded = recorded.min(fitting).min(iterations.div_ceil(advance.thin));
        let skip = iterations - 1 - (recorded - 1) * advance.thin;
        let block = self.chains.advance(&Advance { skip, watched: WATCHED, ..advance }, true)?;
        self.tuning.iterations += block.iterations;
        if block.iterations < iterations {
            return Err(Error::Interrupted);
        }
        let steps = advance.steps[skip..].iter().step_by(advance.thin).copied().collect();
        let window = Window { block, steps, span: iterations - skip, chains, dimension };
        self.tuning.mean_steps = window.mean_steps();
        if advance.step_rule != StepRule::Fixed {
            self.tuning.step_size = mean(self.chains.step_sizes()?.into_iter().map(f64::ln)).exp();
        }
        self.tuning.history.push(fit::Window {
            iteration: self.tuning.iterations,
            step_size: self.tuning.step_size,
            steps: self.tuning.mean_steps,
            accept_rate: window.block.mean_acceptance(),
            log_density: quantile(window.log_densities(), 0.5) + self.chains.model.density_offset(),
        });
        Ok(window)
    }
}
