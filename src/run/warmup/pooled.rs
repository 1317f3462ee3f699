//! The ensemble's warm-up. Many chains see the posterior's shape at once, so it takes tens of iterations.
//!
//! 1. *Scout.* Each chain climbs alone, with its own step size and scales.
//! 2. *Gather.* The metric is pooled, and chains that lag restart from others, until the ensemble looks stationary.
//! 3. *Tune* ([`super::tune`]). The chains share one step size. Growing windows refine it, the metric and the
//!    trajectory length, for as long as that is cheap beside the sampling that it will shorten.
//! 4. *Forget.* Groups of chains restart from common points, and run until they should have forgotten them. Nested
//!    R-hat then tests whether they did.

use super::geometry::{self, Limits};
use super::window::Window;
use super::{QUARTER_TURN, Retune, Warmup};
use crate::diagnostics::quantile;
use crate::ensemble::{Advance, Bounds, Ending, Metric, Recording, Sampler, StepRule};
use crate::error::Result;
use crate::run::placement::{FEWEST_POOLED, step_cost};
use crate::run::{MetricChoice, precision};

/// The chain count that the lengths of windows are stated for; fewer chains need longer windows.
const USUAL_CHAINS: usize = 32;
/// Iterations of scouting, and of each window of gathering.
const SCOUTING: usize = 12;
const GATHERING_WINDOW: usize = 4;
/// The mean steps of a trajectory when gathering begins, at most.
const GATHERING_STEPS: f64 = 6.0;
const MOST_GATHERING_WINDOWS: usize = 80;
/// Gathering waits a few windows for chains whose step size is under this share of the median.
const CRAMPED: f64 = 0.2;
const MOST_WAITS: usize = 3;
/// The operations that fitting a metric may take, as a share of those of the window before it.
const ALGEBRA_SHARE: f64 = 0.3;
/// How often tuning may find the ensemble unsettled and gather it again.
const MOST_GATHERINGS: usize = 6;

/// What a fit of the metric saw.
pub(super) struct Shape {
    /// The widest coordinate's standard deviation, in units of the metric.
    pub widest: f64,
    /// See [`geometry::Cloud::virial`].
    pub virial: Option<f64>,
}

impl Warmup<'_, '_> {
    pub(super) fn pooled(&mut self, mut retune: Option<Retune>) -> Result<()> {
        self.tuning.superchains.clear();
        if retune.is_none() {
            self.scout()?;
            self.gather(0.75)?;
        }
        let mut gatherings = 0;
        let last = loop {
            match self.tune(retune, gatherings < MOST_GATHERINGS)? {
                Some(last) => break last,
                // Some chains have found far more mass, and what was learnt elsewhere no longer holds.
                None => self.gather(1.0)?,
            }
            (gatherings, retune) = (gatherings + 1, None);
        };
        precision::check(self.chains)?;
        self.forget(last)
    }

    /// Iterations that stand for one of HMC's: a random walk needs many.
    pub(super) fn pace(&self) -> usize {
        if self.has_gradients() { 1 } else { 4 + 3 * self.chains.dimension() }
    }

    /// How many times longer a window must be for few chains to see as much.
    pub(super) fn stretch(&self) -> usize {
        (USUAL_CHAINS / self.chains.count()).max(1)
    }

    /// The iterations left before `share` of a warm-up of fixed length has passed.
    pub(super) fn room(&self, share: f64) -> usize {
        let end = self.chains.settings.warmup.map_or(usize::MAX, |total| (total as f64 * share) as usize);
        end.saturating_sub(self.tuning.iterations)
    }

    pub(super) fn has_gradients(&self) -> bool {
        self.chains.config().sampler != Sampler::Rwmh
    }

    pub(super) fn record(&self) -> Recording {
        Recording { gradients: self.has_gradients(), moments: true, ..Recording::POSITIONS }
    }

    /// The draws to record while gathering.
    fn recorded(&self) -> usize {
        GATHERING_WINDOW * self.stretch()
    }

    /// The rule by which each chain adapts its own step size. A random walk has its own target.
    fn own_steps(&self, target: f64, gain: f64) -> StepRule {
        match self.has_gradients() {
            true => StepRule::Gain { target, gain },
            false => StepRule::Gain { target: self.tuning.target(self.chains), gain: gain / 3.0 },
        }
    }

    fn scout(&mut self) -> Result<()> {
        let iterations = (SCOUTING * self.pace()).min(self.room(0.25));
        self.chains.set_step_size(0.25)?;
        if iterations == 0 {
            return Ok(());
        }
        self.chains.set_metric(&Metric::PerChain(vec![1.0; self.chains.dimension() * self.chains.count()]))?;
        let steps = vec![3; iterations];
        let advance = Advance { max_depth: 2, scout: self.has_gradients(), thin: self.pace(), ..Advance::new(&steps) };
        let window = self.window(
            Advance { step_rule: self.own_steps(0.65, 1.5), record: self.record(), ..advance },
            self.recorded(),
        )?;
        self.regroup(&window, 0.75)?;
        self.tuning.step_size = 0.3;
        self.chains.set_step_size(0.3)
    }

    /// Restarts stragglers, then fits the metric to the latest draws of the others. Returns the share that lagged.
    fn regroup(&mut self, window: &Window, fraction: f64) -> Result<(f64, Shape)> {
        let (lagging, sound) = window.stragglers(fraction);
        self.restart(&lagging[..lagging.len().min(window.chains.div_ceil(4))], &sound, window)?;
        let iterations = (3 * window.dimension).div_ceil(window.watched(&sound).len()).max(2 * self.stretch());
        let shape = self.fit_metric(window, &sound, iterations)?;
        Ok((lagging.len() as f64 / window.chains as f64, shape))
    }

    /// Moves the `lagging` chains to the places, and step sizes, of the better half of the `sound` ones.
    pub(super) fn restart(&mut self, lagging: &[usize], sound: &[usize], window: &Window) -> Result<()> {
        if lagging.is_empty() {
            return Ok(());
        }
        let levels = window.log_densities();
        let middle = quantile(&sound.iter().map(|&chain| levels[chain]).collect::<Vec<_>>(), 0.5);
        let better = sound.iter().filter(|&&chain| levels[chain] >= middle);
        let mut sources: Vec<usize> = (0..window.chains).collect();
        lagging.iter().zip(better.cycle()).for_each(|(&chain, &source)| sources[chain] = source);
        self.chains.copy_positions(&sources)?;

        let step_sizes = self.chains.step_sizes()?;
        self.chains.set_step_sizes(&sources.iter().map(|&source| step_sizes[source]).collect::<Vec<_>>())
    }

    /// Sets the metric from the given chains' last draws.
    pub(super) fn fit_metric(&mut self, window: &Window, chains: &[usize], iterations: usize) -> Result<Shape> {
        let dimension = window.dimension;
        // Next to a wall, the gradient says nothing of the room that there is.
        let walled = self.chains.config().bounds != Bounds::Transform || window.share(Ending::Outside) > 0.05;
        let most = (8 * dimension).clamp(1024, 4096).min((1 << 23) / dimension).max(64);
        let recorded = window.block.draws().all(|draw| !draw.gradients().is_empty());
        let mut cloud = window.cloud(chains, iterations, most, recorded && !walled);
        let (spreads, virial) = (cloud.variances(), cloud.virial());
        if self.chains.config().sampler == Sampler::Rmhmc {
            // SoftAbs finds the narrow directions itself, and takes the metric as a ceiling on widths.
            cloud.gradients = None;
        }
        let metric = match &self.given {
            Some(metric) => metric.clone(),
            None => {
                let previous = geometry::variances(&self.chains.metric()?, dimension);
                let previous: Vec<f64> = previous.into_iter().map(f64::sqrt).collect();
                let diagonal = self.chains.config().needs_diagonal_metric();
                let choice = if diagonal { &MetricChoice::Diag } else { &self.chains.settings.metric };
                let step_cost = step_cost(self.chains.model);
                let steps = window.mean_steps() * (window.block.iterations * window.chains.min(256)) as f64;
                let limits = Limits { choice, step_cost, budget: ALGEBRA_SHARE * steps * step_cost };
                // In many dimensions, one window of tuning has too few draws to show every direction.
                let wanted = most.min(4 * dimension);
                if self.tuning.window > 0 && limits.allow_full(dimension, wanted) {
                    self.seen.as_ref().inspect(|seen| cloud.top_up(seen, wanted));
                    self.seen = (cloud.positions.nrows() <= wanted).then(|| cloud.clone());
                }
                geometry::fit(cloud, &previous, &limits)
            }
        };
        self.chains.set_metric(&metric)?;
        let ratios = spreads.iter().zip(geometry::variances(&metric, dimension)).map(|(spread, unit)| spread / unit);
        Ok(Shape { widest: ratios.fold(0.0, f64::max).sqrt(), virial })
    }

    /// Runs short windows until the ensemble settles around the chain at `fraction` of the way up the log densities.
    fn gather(&mut self, fraction: f64) -> Result<()> {
        if let Some(metric) = &self.given {
            self.chains.set_metric(metric)?;
        }
        (self.tuning.window, self.seen) = (0, None);
        (self.tuning.jitter, self.tuning.two_stage) = ((1.0, 1.0), false);
        let noise = (self.chains.dimension() as f64 / 2.0).sqrt();
        let (mut levels, mut waited) = (Vec::new(), 0);
        for count in 1..=MOST_GATHERING_WINDOWS {
            // Slow progress calls for longer trajectories.
            let growth = 1 + count / 12;
            let iterations = (GATHERING_WINDOW * self.pace() * self.stretch()).min(self.room(0.5));
            if iterations == 0 {
                break;
            }
            self.tuning.length = growth as f64 * QUARTER_TURN.min(GATHERING_STEPS * self.tuning.step_size);
            let steps = self.tuning.steps(self.chains, iterations);
            let advance = Advance { max_depth: 2 + growth as u32, thin: self.pace(), ..Advance::new(&steps) };
            let advance = Advance { step_rule: self.own_steps(0.8, 1.2), record: self.record(), ..advance };
            let window = self.window(advance, self.recorded())?;
            let (lagging, Shape { virial, .. }) = self.regroup(&window, fraction)?;
            levels.push(quantile(window.log_densities(), 0.5));
            let stalled = count > 4 && levels[count - 1] < levels[count - 5] + 0.5 * noise;
            let balanced = virial.is_some_and(|virial| (0.7..1.4).contains(&virial));
            let step_sizes = self.chains.step_sizes()?;
            self.tuning.step_size = quantile(&step_sizes, 0.5);
            // A chain that needs far smaller steps than the rest would stick once they share one.
            let cramped = quantile(&step_sizes, 0.01) < CRAMPED * self.tuning.step_size && waited < MOST_WAITS;
            let settled = lagging < 0.1 && (balanced || stalled);
            if settled && cramped {
                waited += 1;
            } else if (settled || (count >= 8 && count.is_power_of_two())) && precision::check(self.chains)? {
                // Rounding can be what keeps an ensemble from settling, or what stalls it.
                self.chains.set_step_size(0.3)?;
            } else if settled {
                break;
            }
        }
        // A step size that is adapting chain by chain settles below the one that they can share.
        self.tuning.step_size *= 1.15;
        (self.tuning.length, self.tuning.reach) = (QUARTER_TURN, 1.0);
        Ok(())
    }

    /// Forms superchains from the last window of tuning and the chains that may found them, if there was one.
    fn forget(&mut self, last: Option<(Window, Vec<usize>)>) -> Result<()> {
        let count = self.chains.count();
        // The memory of a start falls by e² in each mixing time, and must sink below the error of more draws.
        let times = 1.5 + 0.5 * (count as f64 / USUAL_CHAINS as f64).max(1.0).ln();
        let needed = ((times * self.tuning.mixing_time) as usize).min(4 * self.tuning.window).max(6 * self.pace());
        let iterations = if self.chains.settings.warmup.is_some() { self.room(1.0) } else { needed };
        if let Some((window, sound)) = last.filter(|_| count >= FEWEST_POOLED && iterations >= needed) {
            let founders = window.founders(&sound, superchains(count, self.chains.settings.target_ess));
            self.tuning.superchains = (0..count).map(|chain| (chain % founders.len()) as u32).collect();
            self.chains.copy_positions(&Vec::from_iter(founders.iter().copied().cycle().take(count)))?;
        }
        // The metric changed after the step size was last measured.
        let measured = (iterations / 2).min(self.tuning.window);
        if measured > 0 {
            let window = self.shared_window(measured, &vec![1.0; count])?;
            self.tune_step_size(&window, &Vec::from_iter(0..count), 0.5)?;
        }
        self.tuning.step_size = self.chains.settings.step_size.unwrap_or(self.tuning.step_size);
        self.chains.set_step_size(self.tuning.step_size)?;
        self.discard(iterations - measured, StepRule::Fixed)
    }
}

/// The number of superchains: about the square root of the chain count, and a divisor of it where one is near.
fn superchains(chains: usize, target_ess: f64) -> usize {
    // Nested R-hat is about 1 + superchains / (2 ESS), which must be able to fall under 1.01 at the target.
    let fewest = if target_ess < 800.0 { 4 } else { 8 };
    let ideal = if chains <= USUAL_CHAINS { fewest } else { chains.isqrt().clamp(fewest, 64) };
    let divisors = (ideal / 2..=2 * ideal).filter(|&count| chains.is_multiple_of(count) && count < chains);
    divisors.min_by_key(|count| count.abs_diff(ideal)).unwrap_or(ideal)
}
