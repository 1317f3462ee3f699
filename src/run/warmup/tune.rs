//! The tuning stage of the ensemble's warm-up: the shared step size, the trajectory length, and the choice of NUTS.
//!
//! The length climbs the slope of ESS for each operation. Trajectories already vary in length from one iteration to the
//! next, so every window is an experiment: it shows how much farther the slowest quantity moves in the longer ones.

use super::window::{Mixing, Window};
use super::{QUARTER_TURN, Retune, Warmup, knob};
use crate::diagnostics::normal_quantile;
use crate::error::Result;
use crate::kernel::{Advance, Bounds, Ending, Sampler};
use crate::run::numbers::mean;

use crate::run::{SamplerChoice, precision};

/// A divergence rate that calls for smaller steps.
const DIVERGENCE_RATE: f64 = 0.005;
/// The share of trajectories that may end at a wall before they are shortened.
const WALL_RATE: f64 = 0.35;
/// How much better NUTS must do, for each gradient, to make up for its bookkeeping and for the noise in the trial.
const NUTS_MARGIN: f64 = 1.6;
/// A chain that accepts less than this share of what the others do is stuck.
const STUCK: f64 = 0.2;

/// The last window, and its chains that did not lag; none if a fixed warm-up had no room for one.
type Last = Option<(Window, Vec<usize>)>;

impl Warmup<'_, '_> {
    /// A window in which each chain's step size is the shared one times its entry in `factors`.
    pub(super) fn shared_window(&mut self, iterations: usize, factors: &[f64]) -> Result<Window> {
        let given = self.chains.settings.step_size;
        let jittered = given.is_none() && matches!(self.chains.config().sampler, Sampler::Hmc | Sampler::Rmhmc);
        self.tuning.jitter = if jittered { (knob("JLO", 0.55), 1.1) } else { (1.0, 1.0) };
        let free = jittered && self.chains.settings.steps.is_none() && self.chains.config().sampler == Sampler::Hmc;
        self.tuning.two_stage = free && self.chains.dimension() >= knob("TWODIM", 15.0) as usize;
        self.tuning.step_size = given.unwrap_or(self.tuning.step_size);
        self.chains.set_step_sizes(&factors.iter().map(|factor| factor * self.tuning.step_size).collect::<Vec<_>>())?;
        let steps = self.tuning.steps(self.chains, iterations);
        let advance = Advance { record: self.record(), thin: self.pace(), ..self.tuning.advance(&steps) };
        self.window(advance, (16_384 / self.chains.count()).max(6))
    }

    /// Returns `None` if the ensemble has come unsettled and `may_gather` again.
    pub(super) fn tune(&mut self, retune: Option<Retune>, may_gather: bool) -> Result<Option<Last>> {
        let (count, unit) = (self.chains.count(), self.pace() * self.stretch());
        let mut length = self.tuning.window.max(knob("TUNE", 6.0) as usize * unit);
        match retune {
            Some(Retune::Smaller) => self.tuning.step_size *= 0.7,
            Some(_) => length *= 2,
            None => {}
        }
        let (mut last, mut spent, mut troubled, mut factors) = (None, 0.0, 0, vec![1.0; count]);
        for round in 1.. {
            let iterations = length.min(self.room(0.85));
            if iterations < 3 * self.pace() {
                break;
            }
            let window = self.shared_window(iterations, &factors)?;
            self.tuning.window = iterations;
            let (mut lagging, mut sound) = window.stragglers(1.0);
            if 4 * lagging.len() > count && may_gather && self.room(0.5) > 0 {
                return Ok(None);
            }
            let climbing = window.climbers(&sound, knob("CLIMB", 7.0));
            sound.retain(|chain| climbing.binary_search(chain).is_err());
            lagging.extend(climbing);
            self.restart(&lagging, &sound, &window)?;

            // Rounding can make a density fail in part of its range, where no step size helps.
            let diverged = window.share(Ending::Diverged);
            troubled = if diverged > 10.0 * DIVERGENCE_RATE { troubled + 1 } else { 0 };
            if troubled >= 3 {
                precision::suspect(self.chains, "trajectories keep diverging, which f32 may cause")?;
            } else if diverged > 2.0 * DIVERGENCE_RATE && lagging.is_empty() {
                precision::check(self.chains)?;
            }

            let ordinary = loosen(&window, &sound, &mut factors);
            let mixing = window.mixing(&ordinary);
            let shape = self.fit_metric(&window, &ordinary, iterations)?;
            let judged = if round > 2 { &sound } else { &ordinary };
            let change = self.tune_step_size(&window, judged, 1.0)?;
            self.tune_length(&window, mixing, shape.widest);
            self.tuning.mixing_time = mixing.time() * self.pace() as f64;

            spent += iterations as f64 * window.mean_steps();
            let wanted = self.chains.settings.target_ess / count as f64;
            let sampling = wanted.max(8.0) * self.tuning.mixing_time * window.mean_steps();
            if knob("TRACE", 0.0) > 0.0 {
                let w = self.tuning.history.last().unwrap();
                eprintln!(
                    "tune {} eps {:.3} steps {:.1} acc {:.2} lp {:.1} lag {} stuck {} virial {:.2?} widest {:.2} jump {:.3} el {:.2} T {:.2} div {:.4} caution {}",
                    w.iteration,
                    w.step_size,
                    w.steps,
                    w.accept_rate,
                    w.log_density,
                    lagging.len(),
                    sound.len() - ordinary.len(),
                    shape.virial,
                    shape.widest,
                    mixing.jump,
                    mixing.elasticity,
                    self.tuning.length,
                    window.share(Ending::Diverged),
                    self.tuning.caution
                );
            }
            // Chains that are slow for good, as between modes, must not keep the warm-up going.
            let enough = spent > knob("SHARE", 0.25) * sampling || round >= 10;
            let calm = (0.75..1.33).contains(&change) && (50 * ordinary.len() > 49 * count || round >= 6);
            last = Some((window, sound));
            if self.chains.settings.warmup.is_none() && round >= 2 && enough && (calm || round >= 14) {
                break;
            }
            // A step size that is far off needs more windows, not longer ones.
            if change < 1.33 {
                length = (length + length / 3).min(4096 * unit);
            }
        }
        match last {
            Some((window, sound)) if self.should_try_nuts() => Ok(Some(Some(self.try_nuts(window, sound)?))),
            last => Ok(Some(last)),
        }
    }

    /// Moves the step size `trust` of the way to the target, judging by the given chains, and returns the factor.
    pub(super) fn tune_step_size(&mut self, window: &Window, chains: &[usize], trust: f64) -> Result<f64> {
        if window.share(Ending::Outside) > 0.0 && self.chains.config().bounds == Bounds::Transform {
            precision::suspect(self.chains, "trajectories end where the density is not finite, which f32 may cause")?;
        }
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
        let power = trust * if self.has_gradients() { knob("POWER", 0.4) } else { 1.0 };
        let most = if acceptance > 0.995 {
            3.0
        } else if acceptance > 0.97 {
            1.8
        } else {
            1.4
        };
        let change = (error(self.tuning.target(self.chains)) / error(acceptance)).powf(power).clamp(0.3, most);
        self.tuning.step_size = (self.tuning.step_size * change).clamp(1e-16, 1e16);
        Ok(change)
    }

    /// Sets the trajectory length to a quarter turn of the `widest` coordinate, times a factor that climbs the slope.
    fn tune_length(&mut self, window: &Window, mixing: Mixing, widest: f64) {
        let tuning = &mut self.tuning;
        let slope = mixing.elasticity * 2.0 / (2.0 - mixing.jump) - knob("BIAS", 0.8);
        if window.share(Ending::Outside) > WALL_RATE {
            tuning.reach *= 0.7;
        } else if window.block.mean_acceptance() < 0.5 * tuning.target(self.chains) {
            // Chains that hardly move say nothing about length.
            return tuning.length = tuning.length.min(2.0 * window.mean_steps() * tuning.step_size);
        } else if slope.is_finite() {
            // The slope is noisy, and there is little to gain where the chains mix well already.
            let gain = knob("GAIN", 0.6) * (1.0 - mixing.jump).powf(knob("FADE", 5.0));
            tuning.reach *= (gain * slope.clamp(-0.5, 1.0)).exp();
        } else if mixing.jump < 0.3 {
            // Every trajectory had the same length, so only a longer one can show a slope.
            tuning.reach *= 1.5;
        }
        // The widest coordinate may only span separate modes, so length is earned a little at a time.
        let growth = if mixing.elasticity < 0.5 { 1.0 } else { 2.5 };
        let steps =
            (growth * window.mean_steps()).max(32.0).min(f64::from(1u32 << self.chains.settings.max_depth) / 2.0);
        let turn = knob("TURN", QUARTER_TURN) * widest.max(1.0);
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
        let slow = self.tuning.mixing_time > knob("NUTS", 20.0) && self.room(0.9) >= self.tuning.window / 2;
        free && slow && self.chains.config().sampler == Sampler::Hmc
    }

    /// Runs a window of NUTS, and keeps it if it mixes more for each gradient than HMC did.
    fn try_nuts(&mut self, window: Window, sound: Vec<usize>) -> Result<(Window, Vec<usize>)> {
        let (hmc_time, hmc_steps) = (self.tuning.mixing_time, self.tuning.mean_steps);
        self.chains.switch_sampler(Sampler::Nuts)?;
        let trial = self.shared_window((self.tuning.window / 3).max(3), &vec![1.0; window.chains])?;
        let nuts_time = trial.mixing(&sound).time();
        let gain = hmc_time * hmc_steps / (nuts_time * trial.mean_steps());
        if knob("TRACE", 0.0) > 0.0 {
            eprintln!("nuts {nuts_time} {} gain {gain}", trial.mean_steps());
        }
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

/// Shrinks the step `factors` of stuck chains, so that they work loose, and lets the others' recover. A stuck chain is
/// never restarted, since it may be in a narrow mode. Returns the sound chains that moved with the shared step size.
fn loosen(window: &Window, sound: &[usize], factors: &mut [f64]) -> Vec<usize> {
    let acceptances = &window.block.totals.acceptance;
    let least = STUCK * mean(sound.iter().map(|&chain| acceptances[chain]));
    let is_ordinary = |&chain: &usize| acceptances[chain] >= least && factors[chain] == 1.0;
    let ordinary: Vec<usize> = sound.iter().copied().filter(is_ordinary).collect();
    for (factor, &acceptance) in factors.iter_mut().zip(acceptances) {
        *factor = if acceptance < least { (*factor / 4.0).max(1e-6) } else { (*factor * 4.0).min(1.0) };
    }
    if ordinary.is_empty() { sound.to_vec() } else { ordinary }
}
