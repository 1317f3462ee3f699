//! The ensemble's warm-up. Many chains see the posterior's shape at once, so it takes tens of iterations.
//!
//! 1. *Scout.* Each chain climbs alone, with its own step size and scales.
//! 2. *Gather.* The metric is pooled, and chains that lag restart from others, until the ensemble looks stationary.
//! 3. *Tune.* All chains share one step size. Growing windows refine it, the metric and the trajectory length, for as
//!    long as that is cheap beside the sampling that it will shorten.
//! 4. *Forget.* Groups of chains restart from common points, and run until they should have forgotten them. Nested
//!    R-hat then tests whether they did.

use super::geometry::{self, Limits};
use super::window::{Mixing, Window};
use super::{Retune, Warmup};
use crate::diagnostics::normal_quantile;
use crate::error::Result;
use crate::kernel::{Advance, Bounds, Ending, Metric, Record, Sampler, StepRule};
use crate::run::numbers::quantile;
use crate::run::placement::{FEWEST_POOLED, step_cost};
use crate::run::{MetricChoice, SamplerChoice, precision};

pub fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or(default)
}

/// The chain count that the lengths of windows are stated for; fewer chains need longer windows.
const USUAL_CHAINS: usize = 32;
const MOST_GATHERING_WINDOWS: usize = 80;
/// A quarter turn of a standard normal, less a little so that its square mixes too.
const QUARTER_TURN: f64 = 1.45;
const STEP_JITTER: (f64, f64) = (0.7, 1.1);
/// A divergence rate that calls for smaller steps.
const DIVERGENCE_RATE: f64 = 0.005;
/// The share of trajectories that may end at a wall before they are shortened.
const WALL_RATE: f64 = 0.35;
/// How much better NUTS must do, for each gradient, to make up for its bookkeeping and for the noise in the trial.
const NUTS_MARGIN: f64 = 1.6;

impl Warmup<'_, '_> {
    pub(super) fn pooled(&mut self, retune: Option<Retune>) -> Result<()> {
        self.tuning.superchains.clear();
        if retune.is_none() {
            self.scout()?;
            self.gather()?;
        } else if retune == Some(Retune::Smaller) {
            self.tuning.step_size *= 0.7;
        }
        let last = self.tune(retune)?;
        precision::check(self.chains)?;
        self.forget(last)
    }

    /// Iterations that stand for one of HMC's: a random walk needs many, and few chains need more to see as much.
    fn pace(&self) -> usize {
        if self.chains.config().sampler == Sampler::Rwmh { 4 + 3 * self.chains.dimension() } else { 1 }
    }

    fn stretch(&self) -> usize {
        (USUAL_CHAINS / self.chains.count()).max(1)
    }

    /// The iterations left before `share` of a warm-up of fixed length has passed.
    fn room(&self, share: f64) -> usize {
        let end = self.chains.settings.warmup.map_or(usize::MAX, |total| (total as f64 * share) as usize);
        end.saturating_sub(self.tuning.iterations)
    }

    fn has_gradients(&self) -> bool {
        self.chains.config().sampler != Sampler::Rwmh
    }

    fn record(&self) -> Record {
        Record { gradients: self.has_gradients(), ..Record::POSITIONS }
    }

    /// The rule by which each chain adapts its own step size. A random walk has its own target.
    fn own_steps(&self, target: f64, gain: f64) -> StepRule {
        match self.has_gradients() {
            true => StepRule::Gain { target, gain },
            false => StepRule::Gain { target: self.tuning.target(self.chains), gain: gain / 3.0 },
        }
    }

    fn scout(&mut self) -> Result<()> {
        let iterations = (knob("SCOUT", 15.0) as usize * self.pace()).min(self.room(0.25));
        self.chains.set_step_size(0.25)?;
        if iterations == 0 {
            return Ok(());
        }
        self.chains.set_metric(&Metric::PerChain(vec![1.0; self.chains.dimension() * self.chains.count()]))?;
        let steps = vec![3; iterations];
        let advance = Advance { max_depth: 2, scout: self.has_gradients(), ..Advance::new(&steps) };
        self.window(Advance { step_rule: self.own_steps(0.65, 1.5), record: self.record(), ..advance }, 4)
            .and_then(|window| self.regroup(&window, 0.75))
            .and_then(|_| self.chains.set_step_size(0.3))
    }

    /// Restarts stragglers, then fits the metric to the latest draws of the others. Returns the share that lagged,
    /// and the others' virial.
    fn regroup(&mut self, window: &Window, fraction: f64) -> Result<(f64, Option<f64>)> {
        let sound = self.restart_stragglers(window, fraction)?;
        let iterations = (3 * window.dimension).div_ceil(sound.len()).max(2 * self.stretch());
        let virial = self.fit_metric(window, &sound, iterations, self.has_gradients())?.1;
        Ok((1.0 - sound.len() as f64 / window.chains as f64, virial))
    }

    /// Moves up to a quarter of the chains, the worst of those that lag, to the places of the better half of the
    /// others. Returns those others, in order.
    fn restart_stragglers(&mut self, window: &Window, fraction: f64) -> Result<Vec<usize>> {
        let (mut lagging, mut sound) = window.stragglers(fraction);
        lagging.truncate(window.chains.div_ceil(4));
        if !lagging.is_empty() {
            let mut sources: Vec<usize> = (0..window.chains).collect();
            let mut better = sound[..sound.len().div_ceil(2)].to_vec();
            better.sort_unstable();
            lagging.iter().zip(better.iter().cycle()).for_each(|(&chain, &source)| sources[chain] = source);
            self.chains.copy_positions(&sources)?;
            let step_sizes = self.chains.step_sizes()?;
            self.chains.set_step_sizes(&sources.iter().map(|&source| step_sizes[source]).collect::<Vec<_>>())?;
            self.tuning.restarts += lagging.len();
        }
        sound.sort_unstable();
        Ok(sound)
    }

    /// Sets the metric from the given chains' last draws. Returns the widest coordinate's deviation in units of the
    /// metric, and the virial.
    pub(super) fn fit_metric(
        &mut self,
        window: &Window,
        chains: &[usize],
        iterations: usize,
        gradients: bool,
    ) -> Result<(f64, Option<f64>)> {
        let dimension = window.dimension;
        // Next to a wall, the gradient says nothing of the room that there is.
        let walled = self.chains.config().bounds != Bounds::Transform || window.share(Ending::Outside) > 0.05;
        let most = (8 * dimension).clamp(1024, 4096).min((1 << 23) / dimension).max(64);
        let cloud = window.cloud(chains, iterations, most, gradients && !walled);
        let (spreads, virial) = (cloud.variances(), cloud.virial());
        let metric = match &self.given {
            Some(metric) => metric.clone(),
            None => {
                let previous = geometry::variances(&self.chains.metric()?, dimension);
                let previous: Vec<f64> = previous.into_iter().map(f64::sqrt).collect();
                let diagonal = self.chains.config().needs_diagonal_metric();
                let choice = if diagonal { &MetricChoice::Diag } else { &self.chains.settings.metric };
                let step_cost = step_cost(self.chains.model);
                let steps = window.mean_steps() * (window.block.iterations * window.chains.min(256)) as f64;
                let budget = knob("BUDGET", 0.3) * steps * step_cost;
                let fitted = geometry::fit(cloud, &previous, &Limits { choice, step_cost, budget });
                self.tuning.metric_cost = fitted.cost;
                fitted.metric
            }
        };
        self.chains.set_metric(&metric)?;
        let ratios = spreads.iter().zip(geometry::variances(&metric, dimension)).map(|(spread, unit)| spread / unit);
        Ok((ratios.fold(0.0, f64::max).sqrt(), virial))
    }

    fn gather(&mut self) -> Result<()> {
        if let Some(metric) = &self.given {
            self.chains.set_metric(metric)?;
        }
        let noise = (self.chains.dimension() as f64 / 2.0).sqrt();
        let mut levels = Vec::new();
        for count in 1..=MOST_GATHERING_WINDOWS {
            // Slow progress calls for longer windows and trajectories.
            let growth = 1 + count / 12;
            let iterations = (knob("GATHER", 4.0) as usize * self.pace() * self.stretch()).min(self.room(0.5));
            if iterations == 0 {
                break;
            }
            self.tuning.length =
                (QUARTER_TURN * growth as f64).min(knob("GSTEPS", 6.0) * growth as f64 * self.tuning.step_size);
            let steps = self.tuning.steps(self.chains, iterations);
            let advance = Advance { max_depth: 2 + growth as u32, thin: self.pace(), ..Advance::new(&steps) };
            let advance = Advance { step_rule: self.own_steps(0.8, 1.2), record: self.record(), ..advance };
            let window = self.window(advance, (4 * self.stretch()).min(2 + 4096 / self.chains.count()))?;
            let (lagging, virial) = self.regroup(&window, 0.75)?;
            levels.push(quantile(window.log_densities(), 0.5));
            let stalled = count > 4 && levels[count - 1] < levels[count - 5] + 0.5 * noise;
            let balanced = virial.is_some_and(|virial| (0.7..1.4).contains(&virial));
            if knob("TRACE", 0.0) > 0.0 {
                eprintln!(
                    "gather {:?} lag {lagging:.2} virial {virial:.2?} cost {}",
                    self.tuning.history.last(),
                    self.tuning.metric_cost
                );
            }
            let settled = lagging < 0.1 && (balanced || stalled);
            // Rounding can be what keeps an ensemble from settling, or what stalls it.
            if (settled || (count >= 8 && count.is_power_of_two())) && precision::check(self.chains)? {
                self.chains.set_step_size(0.3)?;
            } else if settled {
                break;
            }
        }
        self.tuning.step_size = quantile(&self.chains.step_sizes()?, 0.5);
        self.tuning.length = QUARTER_TURN;
        Ok(())
    }

    /// A window with the transition frozen.
    fn frozen_window(&mut self, iterations: usize) -> Result<Window> {
        match self.chains.settings.step_size {
            Some(given) => self.tuning.step_size = given,
            None if matches!(self.chains.config().sampler, Sampler::Hmc | Sampler::Rmhmc) => {
                self.tuning.jitter = STEP_JITTER;
            }
            None => self.tuning.jitter = (1.0, 1.0),
        }
        self.chains.set_step_size(self.tuning.step_size)?;
        let steps = self.tuning.steps(self.chains, iterations);
        let advance = Advance { record: self.record(), thin: self.pace(), ..self.tuning.advance(&steps) };
        self.window(advance, (16_384 / self.chains.count()).max(6))
    }

    /// Returns the last window, and its chains that did not lag.
    fn tune(&mut self, retune: Option<Retune>) -> Result<Option<(Window, Vec<usize>)>> {
        let unit = self.pace() * self.stretch();
        let mut length = self.tuning.window.max(knob("TUNE", 6.0) as usize * unit);
        if retune == Some(Retune::Longer) {
            length *= 2;
        }
        let (mut last, mut calm, mut spent) = (None, 0, 0.0);
        for count in 1.. {
            let iterations = length.min(self.room(0.85));
            if iterations < 3 * self.pace() {
                break;
            }
            let window = self.frozen_window(iterations)?;
            self.tuning.window = iterations;
            let sound = self.restart_stragglers(&window, 1.0)?;
            let mixing = window.mixing(&sound);
            let (widest, virial) = self.fit_metric(&window, &sound, iterations, self.has_gradients())?;
            let change = self.tune_step_size(&window, &sound)?;
            self.tune_length(&window, mixing, (count == 1 && retune.is_none()).then_some(widest));
            self.tuning.mixing_time = mixing.time() * self.pace() as f64;

            let steady = (0.75..1.33).contains(&change) && sound.len() == window.chains;
            calm = if steady { calm + 1 } else { 0 };
            spent += iterations as f64 * window.mean_steps();
            let wanted = self.chains.settings.target_ess / window.chains as f64;
            let sampling = wanted.max(8.0) * self.tuning.mixing_time * window.mean_steps();
            if knob("TRACE", 0.0) > 0.0 {
                let w = self.tuning.history.last().unwrap();
                eprintln!(
                    "tune {} eps {:.3} steps {:.1} acc {:.2} lp {:.1} lag {} virial {virial:.2?} widest {widest:.2} {mixing:.3?} T {:.2} div {:.4} caution {} cost {}",
                    w.iteration,
                    w.step_size,
                    w.steps,
                    w.accept_rate,
                    w.log_density,
                    window.chains - sound.len(),
                    self.tuning.length,
                    window.share(Ending::Diverged),
                    self.tuning.caution,
                    self.tuning.metric_cost
                );
            }
            last = Some((window, sound));
            // Chains that are slow for good, as between modes, must not keep the warm-up going.
            let enough = spent > knob("SHARE", 0.25) * sampling || count >= 10;
            if self.chains.settings.warmup.is_none() && count >= 2 && enough && (calm >= 1 || count >= 14) {
                break;
            }
            length = (length + length / 3).min(4096 * unit);
        }
        match last {
            Some((window, sound)) if self.should_try_nuts() => self.try_nuts(window, sound).map(Some),
            last => Ok(last),
        }
    }

    /// Moves the step size toward the target, and returns the factor.
    fn tune_step_size(&mut self, window: &Window, sound: &[usize]) -> Result<f64> {
        let diverged = window.share(Ending::Diverged);
        let transitions = (window.steps.len() * window.chains) as f64;
        if window.share(Ending::Outside) > 0.0 && self.chains.config().bounds == Bounds::Transform {
            precision::suspect(self.chains, "trajectories end where the density is not finite, which f32 may cause")?;
        }
        let (acceptance, target) = (window.acceptance(sound), self.tuning.target(self.chains));
        let alarming = (diverged - DIVERGENCE_RATE) * transitions > 2.0 * (DIVERGENCE_RATE * transitions).sqrt();
        if alarming && acceptance > target - 0.05 && self.tuning.can_be_more_cautious(self.chains) {
            self.tuning.caution += 1;
        }
        if self.chains.settings.step_size.is_some() || acceptance.is_nan() {
            return Ok(1.0);
        }
        // Acceptance is 2 Φ(-c stepᵏ), where k is 2 for leapfrog and 1 for a random walk.
        let error = |acceptance: f64| normal_quantile(acceptance.clamp(0.001, 0.9999) / 2.0);
        let ratio = error(self.tuning.target(self.chains)) / error(acceptance);
        let change = if self.has_gradients() { ratio.powf(knob("POWER", 0.4)) } else { ratio }.clamp(0.3, 1.6);
        self.tuning.step_size *= change;
        Ok(change)
    }

    /// Moves the trajectory length up the slope of ESS for each step, or sets it from the `widest` coordinate.
    fn tune_length(&mut self, window: &Window, mixing: Mixing, widest: Option<f64>) {
        let tuning = &mut self.tuning;
        let slope = mixing.elasticity * 2.0 / (2.0 - mixing.jump) - knob("BIAS", 1.0);
        if window.share(Ending::Outside) > WALL_RATE {
            tuning.length *= 0.7;
            tuning.step_size = tuning.step_size.min(tuning.length);
        } else if let Some(widest) = widest {
            tuning.length = (QUARTER_TURN * widest).min(64.0 * tuning.step_size);
        } else if slope.is_finite() {
            // There is little to gain, and so little to risk, where the chains mix well already.
            let gain = knob("GAIN", 0.6) * (1.0 - mixing.jump).powi(2);
            tuning.length *= (gain * slope.clamp(-0.5, 1.0)).exp();
        } else if mixing.jump < 0.3 {
            // Every trajectory had the same length, so only a longer one can show a slope.
            tuning.length *= 1.5;
        }
        let most = f64::from(1u32 << self.chains.settings.max_depth) / 1.8;
        tuning.length = tuning.length.min(most * tuning.step_size).max(0.5 * tuning.step_size);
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
        let trial = self.frozen_window((self.tuning.window / 2).max(3))?;
        let nuts_time = trial.mixing(&sound).time();
        let gain = hmc_time * hmc_steps / (nuts_time * trial.mean_steps());
        if knob("TRACE", 0.0) > 0.0 {
            eprintln!("nuts {nuts_time} {} gain {gain}", trial.mean_steps());
        }
        if gain < NUTS_MARGIN {
            self.tuning.mean_steps = hmc_steps;
            return self.chains.switch_sampler(Sampler::Hmc).map(|()| (window, sound));
        }
        self.chains
            .watch
            .note(format!("switched to NUTS, which mixed {gain:.1} times as well as HMC for each gradient"));
        self.tuning.mixing_time = nuts_time;
        self.tune_step_size(&trial, &sound)?;
        Ok((trial, sound))
    }

    fn forget(&mut self, last: Option<(Window, Vec<usize>)>) -> Result<()> {
        let count = self.chains.count();
        // The memory of a start falls by e² in each mixing time, and must sink below the error of more draws.
        let times = knob("FORGET", 1.5) + 0.5 * (count as f64 / USUAL_CHAINS as f64).max(1.0).ln();
        let needed = ((times * self.tuning.mixing_time) as usize).min(4 * self.tuning.window).max(6 * self.pace());
        let iterations = if self.chains.settings.warmup.is_some() { self.room(1.0) } else { needed };
        if let Some((window, sound)) = last.filter(|_| count >= FEWEST_POOLED && iterations >= needed) {
            let acceptances = &window.block.totals.acceptance;
            let least = 0.5 * quantile(acceptances, 0.5);
            let moving: Vec<usize> = sound.iter().copied().filter(|&chain| acceptances[chain] >= least).collect();
            let founders = window.founders(if moving.is_empty() { &sound } else { &moving }, superchains(count));
            self.tuning.superchains = (0..count).map(|chain| (chain % founders.len()) as u32).collect();
            self.chains.copy_positions(&Vec::from_iter(founders.iter().copied().cycle().take(count)))?;
        }
        // The metric changed after the step size was last measured.
        let measured = (iterations / 2).min(self.tuning.window);
        if measured > 0 {
            let window = self.frozen_window(measured)?;
            self.tune_step_size(&window, &Vec::from_iter(0..count))?;
        }
        self.tuning.step_size = self.chains.settings.step_size.unwrap_or(self.tuning.step_size);
        self.chains.set_step_size(self.tuning.step_size)?;
        self.discard(iterations - measured, StepRule::Fixed)
    }
}

/// The number of superchains: about the square root of the chain count, and a divisor of it where one is near.
fn superchains(chains: usize) -> usize {
    let ideal = chains.isqrt().clamp(8, 64);
    let divisors = (ideal / 2..=2 * ideal).filter(|&count| chains.is_multiple_of(count) && count < chains);
    divisors.min_by_key(|count| count.abs_diff(ideal)).unwrap_or(ideal)
}
