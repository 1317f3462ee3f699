//! The tuning stage of the ensemble's warm-up: the shared step size, the trajectory length, and the choice of NUTS.
//!
//! The length climbs the slope of ESS for each operation. Trajectories already vary in length from one iteration to the
//! next, so every window is an experiment: it shows how much farther the slowest quantity moves in the longer ones.

use super::window::{Mixing, Window};
use super::{QUARTER_TURN, Retune, Warmup};
use crate::diagnostics::normal_quantile;
use crate::diagnostics::{mean, quantile};
use crate::ensemble::{Advance, Bounds, Ending, Sampler};
use crate::error::Result;

use crate::run::{SamplerChoice, precision};

/// Iterations of the first window.
const FIRST_WINDOW: usize = 6;
/// Tuning goes on until it has taken this share of the gradients that sampling is expected to.
const TUNING_SHARE: f64 = 0.18;
/// From this dimension up, the two-stage integrator takes fewer gradients than leapfrog.
const TWO_STAGE_DIMENSION: usize = 15;
/// A chain on a slope that rises by this much log density is restarted.
const CLIMB: f64 = 7.0;
/// The mixing time past which NUTS is tried.
const SLOW_MIXING: f64 = 20.0;
/// The range of the factor on HMC's step size. The small steps free chains from tails where the usual one fails.
const STEP_JITTER: (f64, f64) = (0.6, 1.1);
/// A divergence rate that calls for smaller steps.
const DIVERGENCE_RATE: f64 = 0.005;
/// The share of trajectories that may end at a wall before they are shortened.
const WALL_RATE: f64 = 0.45;
/// Walls that fewer trajectories than this meet hide too little mass to matter, even if f32 made them.
const RARE_WALLS: f64 = 5e-4;
/// How much better NUTS must do, for each gradient, to make up for its bookkeeping and for the noise in the trial.
const NUTS_MARGIN: f64 = 1.6;
/// A chain that accepts less than this share of what the others do is stuck.
const STUCK: f64 = 0.2;

/// The last window, and the chains that may found superchains; none if a fixed warm-up had no room for a window.
type Last = Option<(Window, Vec<usize>)>;

/// What tuning remembers of chains that the shared step size does not suit.
struct Stuck {
    /// Each chain's step size, as a share of the shared one.
    factors: Vec<f64>,
    /// The windows in which each was stuck.
    strikes: Vec<usize>,
}

impl Stuck {
    /// Shrinks the steps of stuck chains, so that they work loose, and lets the others' recover. Returns the `sound`
    /// chains that moved with the shared step size.
    fn loosen(&mut self, window: &Window, sound: &[usize]) -> Vec<usize> {
        let acceptances = &window.block.totals.acceptance;
        let least = STUCK * mean(sound.iter().map(|&chain| acceptances[chain]));
        let is_ordinary = |&chain: &usize| acceptances[chain] >= least && self.factors[chain] == 1.0;
        let ordinary: Vec<usize> = sound.iter().copied().filter(is_ordinary).collect();
        for ((factor, strikes), &acceptance) in self.factors.iter_mut().zip(&mut self.strikes).zip(acceptances) {
            *factor = if acceptance < least { (*factor / 4.0).max(1e-6) } else { (*factor * 4.0).min(1.0) };
            *strikes += usize::from(acceptance < least);
        }
        if ordinary.is_empty() { sound.to_vec() } else { ordinary }
    }

    /// Whether a chain keeps sticking, so that it is somewhere narrower than the others are.
    fn is_confined(&self, chain: usize) -> bool {
        self.strikes[chain] >= 2
    }
}

impl Warmup<'_, '_> {
    /// A window in which each chain's step size is the shared one times its entry in `factors`.
    pub(super) fn shared_window(&mut self, iterations: usize, factors: &[f64]) -> Result<Window> {
        let given = self.chains.settings.step_size;
        let jittered = given.is_none() && matches!(self.chains.config().sampler, Sampler::Hmc | Sampler::Rmhmc);
        self.tuning.jitter = if jittered { STEP_JITTER } else { (1.0, 1.0) };
        let free = jittered && self.chains.settings.steps.is_none() && self.chains.config().sampler == Sampler::Hmc;
        self.tuning.two_stage = free && self.chains.dimension() >= TWO_STAGE_DIMENSION;
        self.tuning.step_size = given.unwrap_or(self.tuning.step_size);
        self.chains.set_step_sizes(&factors.iter().map(|factor| factor * self.tuning.step_size).collect::<Vec<_>>())?;
        let steps = self.tuning.steps(self.chains, iterations);
        let advance = Advance { record: self.record(), thin: self.pace(), ..self.tuning.advance(&steps) };
        self.window(advance, (16_384 / self.chains.count()).max(8))
    }

    /// Returns `None` if the ensemble has come unsettled and `may_gather` again.
    pub(super) fn tune(&mut self, retune: Option<Retune>, may_gather: bool) -> Result<Option<Last>> {
        let (count, unit) = (self.chains.count(), self.pace() * self.stretch());
        let mut length = self.tuning.window.max(FIRST_WINDOW * unit);
        match retune {
            Some(Retune::Smaller) => self.tuning.step_size *= 0.7,
            Some(_) => length *= 2,
            None => {}
        }
        let mut stuck = Stuck { factors: vec![1.0; count], strikes: vec![0; count] };
        let (mut last, mut spent, mut troubled, mut divided) = (None, 0.0, 0, 0);
        for round in 1.. {
            let iterations = length.min(self.room(0.85));
            if iterations < 3 * self.pace() {
                break;
            }
            let window = self.shared_window(iterations, &stuck.factors)?;
            self.tuning.window = iterations;
            let (lagging, sound) = window.stragglers(1.0);
            self.tuning.restarts += lagging.len();
            if 4 * lagging.len() > count && may_gather && self.room(0.5) > 0 {
                return Ok(None);
            }
            let sound = self.restart_lost(&window, lagging, sound, &mut stuck)?;
            troubled = self.doubt_precision(&window, troubled)?;
            let stuck_before: Vec<usize> = sound.iter().copied().filter(|&chain| stuck.strikes[chain] > 0).collect();
            let ordinary = stuck.loosen(&window, &sound);
            let mixing = window.mixing(&ordinary);
            let shape = self.fit_metric(&window, &ordinary, iterations)?;
            // At first, chains are stuck because they are still on their way.
            let change = self.tune_step_size(&window, if round > 2 { &sound } else { &ordinary }, 1.0)?;
            self.tune_length(&window, mixing, shape.widest);
            self.tuning.mixing_time = mixing.time() * self.pace() as f64;

            spent += iterations as f64 * window.mean_steps();
            let effective = (self.chains.settings.target_ess / count as f64).max(8.0);
            let enough = spent > TUNING_SHARE * effective * self.tuning.mixing_time * window.mean_steps();
            let calm = (0.75..1.33).contains(&change) && (50 * ordinary.len() > 49 * count || round >= 6);
            // No tuning will carry chains between modes, and a short run is enough to show that they are apart.
            divided = if mixing.jump < 0.02 && !window.outposts(&ordinary, 2).is_empty() { divided + 1 } else { 0 };
            let done = divided >= 4 || round >= 14 || (round >= 2 && calm && (enough || round >= 10));
            // A chain that has only just stuck would found a stuck superchain. One that needed smaller steps before, whether
            // or not they freed it, may be alone in a narrow mode.
            let confined = stuck_before.iter().filter(|chain| ordinary.binary_search(chain).is_err());
            last = Some((window, ordinary.iter().chain(confined).copied().collect()));
            if done && self.chains.settings.warmup.is_none() {
                break;
            }
            // A step size that is far off needs more windows, not longer ones.
            if change < 1.33 {
                length = (length + length / 3).min(4096 * unit);
            }
        }
        if divided >= 4 {
            self.tuning.mixing_time = (2 * self.pace()) as f64;
        }
        Ok(Some(match last {
            Some((window, founding)) if self.should_try_nuts() => Some(self.try_nuts(window, founding)?),
            last => last,
        }))
    }

    /// Restarts the `lagging` chains, and those of the `sound` ones that are surely not in a mode with mass: they are
    /// on a slope, or somewhere both narrower and lower than the rest. Returns the remaining sound ones.
    fn restart_lost(
        &mut self,
        window: &Window,
        mut lagging: Vec<usize>,
        sound: Vec<usize>,
        stuck: &mut Stuck,
    ) -> Result<Vec<usize>> {
        let (climbing, levels) = (window.climbers(&sound, CLIMB), window.log_densities());
        let low = quantile(&sound.iter().map(|&chain| levels[chain]).collect::<Vec<_>>(), 0.5) - CLIMB;
        let is_lost = |chain: &usize| {
            climbing.binary_search(chain).is_ok() || (stuck.is_confined(*chain) && levels[*chain] < low)
        };
        let (lost, sound): (Vec<usize>, Vec<usize>) = sound.into_iter().partition(is_lost);
        lagging.extend(lost);
        lagging.iter().for_each(|&chain| stuck.strikes[chain] = 0);
        self.restart(&lagging, &sound, window)?;
        Ok(sound)
    }

    /// Rounding can make a density fail in part of its range, where no step size helps. Takes and returns the number of
    /// windows in a row that had many divergences.
    fn doubt_precision(&mut self, window: &Window, troubled: usize) -> Result<usize> {
        let diverged = window.share(Ending::Diverged);
        let troubled = if diverged > 10.0 * DIVERGENCE_RATE { troubled + 1 } else { 0 };
        if window.share(Ending::Outside) > RARE_WALLS && self.chains.config().bounds == Bounds::Transform {
            precision::suspect(self.chains, "trajectories end where the density is not finite, which f32 may cause")?;
        } else if troubled >= 3 {
            precision::suspect(self.chains, "trajectories keep diverging, which f32 may cause")?;
        } else if diverged > 2.0 * DIVERGENCE_RATE {
            precision::check(self.chains)?;
        }
        Ok(troubled)
    }

    /// Moves the step size `trust` of the way to the target, judging by the given chains, and returns the factor.
    pub(super) fn tune_step_size(&mut self, window: &Window, chains: &[usize], trust: f64) -> Result<f64> {
        let (acceptance, target) = (window.acceptance(chains), self.tuning.target(self.chains));
        // One chain's run of divergences is one accident.
        let most = 2.0 + window.block.iterations as f64 * 4.0 * DIVERGENCE_RATE;
        let diverged: f64 = chains.iter().map(|&chain| most.min(window.block.totals.divergences[chain] as f64)).sum();
        let allowed = DIVERGENCE_RATE * (window.block.iterations * chains.len()) as f64;
        let alarming = diverged > allowed + 2.0 * allowed.sqrt() && acceptance > target - 0.03;
        if alarming && trust == 1.0 && self.tuning.can_be_more_cautious(self.chains) {
            self.tuning.caution += 1;
        }
        if self.chains.settings.step_size.is_some() || acceptance.is_nan() {
            return Ok(1.0);
        }
        // Acceptance is 2 Φ(-c stepᵏ), where k is 1 for a random walk, and for leapfrog 2 or near instability more.
        let error = |acceptance: f64| normal_quantile(acceptance.clamp(0.001, 0.9999) / 2.0);
        let power = trust * if self.has_gradients() { 0.4 } else { 1.0 };
        let most = if acceptance > 0.995 {
            3.0
        } else if acceptance > 0.97 {
            1.8
        } else {
            1.4
        };
        let change = (error(self.tuning.target(self.chains)) / error(acceptance)).powf(power).clamp(0.3, most);
        let before = self.tuning.step_size;
        // Between walls the integrator may be exact, and then only the trajectory's length limits a step.
        let longest = if window.share(Ending::Outside) > 0.02 { self.tuning.length } else { 1e16 };
        self.tuning.step_size = (before * change).min(longest).max(1e-16);
        Ok(self.tuning.step_size / before)
    }

    /// Sets the trajectory length to a quarter turn of the `widest` coordinate, times a factor that climbs the slope.
    fn tune_length(&mut self, window: &Window, mixing: Mixing, widest: f64) {
        let tuning = &mut self.tuning;
        // ESS goes as jump / (2 - jump), and an iteration's cost a little slower than its steps.
        let slope = mixing.elasticity * 2.0 / (2.0 - mixing.jump) - 0.8;
        if window.share(Ending::Outside) > WALL_RATE {
            tuning.reach *= 0.7;
        } else if window.block.mean_acceptance() < 0.5 * tuning.target(self.chains) {
            // Chains that hardly move say nothing about length.
            tuning.length = tuning.length.min(2.0 * window.mean_steps() * tuning.step_size);
            return;
        } else if slope.is_finite() {
            // The slope is noisy, and there is little to gain where the chains mix well already.
            let gain = 0.6 * (1.0 - mixing.jump).powi(4);
            tuning.reach *= (gain * slope.clamp(-0.5, 1.0)).exp();
        } else if mixing.jump < 0.3 {
            // Every trajectory had the same length, so only a longer one can show a slope.
            tuning.reach *= 1.5;
        }
        // The widest coordinate may only span separate modes, so length is earned a little at a time.
        let growth = if mixing.elasticity < 0.5 { 1.0 } else { 2.5 };
        let steps =
            (growth * window.mean_steps()).max(32.0).min(f64::from(1u32 << self.chains.settings.max_depth) / 2.0);
        let turn = QUARTER_TURN * widest.max(1.0);
        tuning.length = (tuning.reach * turn).min(steps * tuning.step_size);
        if window.share(Ending::Outside) > WALL_RATE {
            tuning.step_size = tuning.step_size.min(tuning.length);
        }
        tuning.length = tuning.length.max(0.5 * tuning.step_size);
        tuning.reach = tuning.reach.min(2.0 * tuning.length / turn);
    }

    fn should_try_nuts(&self) -> bool {
        let settings = self.chains.settings;
        let free = settings.sampler == SamplerChoice::Auto && settings.steps.is_none();
        let slow = self.tuning.mixing_time > SLOW_MIXING && self.room(0.9) >= self.tuning.window / 2;
        free && slow && self.chains.config().sampler == Sampler::Hmc
    }

    /// Runs a window of NUTS, and keeps it if it mixes more for each gradient than HMC did.
    fn try_nuts(&mut self, window: Window, sound: Vec<usize>) -> Result<(Window, Vec<usize>)> {
        let (hmc_time, hmc_steps) = (self.tuning.mixing_time, self.tuning.mean_steps);
        self.chains.switch_sampler(Sampler::Nuts)?;
        let trial = self.shared_window((self.tuning.window / 3).max(3), &vec![1.0; window.chains])?;
        let nuts_time = trial.mixing(&sound).time();
        let gain = hmc_time * hmc_steps / (nuts_time * trial.mean_steps());
        if gain < NUTS_MARGIN {
            self.tuning.mean_steps = hmc_steps;
            return self.chains.switch_sampler(Sampler::Hmc).map(|()| (window, sound));
        }
        let note = format!("switched to NUTS, which mixed {gain:.1} times as well as HMC for each gradient");
        self.chains.watch.note(note);
        self.tuning.mixing_time = nuts_time;
        self.tune_step_size(&trial, &sound, 1.0)?;
        Ok((trial, sound))
    }
}
