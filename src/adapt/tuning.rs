//! What a strategy freezes.

use std::f64::consts::PI;

use super::Task;
use crate::ensemble::{Advance, Integrator, Sampler};

/// The step size to start from, in units of the metric. From the trial.
pub(super) const FIRST_STEP_SIZE: f64 = 0.25;
/// The mixing time that is assumed until one has been measured.
pub(super) const USUAL_MIXING_TIME: f64 = 2.0;
/// The shortest trajectory, and the range from there to the longest, as shares of the mean. From the trial.
const SHORTEST: f64 = 0.4;
const LENGTH_RANGE: f64 = 1.2;
/// Its multiples spread evenly over (0, 1), however few are taken.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
/// The two-stage integrator's weight, near Blanes, Casas and Sanz-Serna's (2014).
const OUTER_KICK: f64 = 0.21;
/// The share of a step that hardly moves a chain, however badly it is tuned.
const TINY_STEP: f64 = 1e-6;
/// The range of the factor on a step size that is not jittered.
pub(super) const NO_JITTER: (f64, f64) = (1.0, 1.0);

/// What warm-up has learnt. The metric and the step sizes are the chains' own.
#[derive(Clone, Debug, PartialEq)]
pub struct Tuning {
    pub transition: Transition,
    /// Iterations for each effective draw, as far as warm-up could tell.
    pub mixing_time: f64,
    /// Each chain's superchain; empty if there are none.
    pub superchains: Vec<u32>,
    pub experience: Experience,
}

/// What a later warm-up goes on from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Experience {
    /// How often the target acceptance has been raised.
    pub caution: usize,
    /// The trajectory's length, over the one that the posterior's widths suggest.
    pub reach: f64,
    /// The iterations of the last window in which the chains shared a step size.
    pub window: usize,
    /// How often a chain was restarted for its low density after the others had settled.
    pub restarts: usize,
}

/// A rule for making transitions, which depends on the iteration's number and on nothing else.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transition {
    pub sampler: Sampler,
    /// The step size; a typical one where chains differ.
    pub step_size: f64,
    /// The range of the factor on each transition's step size.
    pub jitter: (f64, f64),
    /// The mean duration of a trajectory, in whitened units.
    pub length: f64,
    /// The steps of every trajectory, whatever the length.
    pub fixed_steps: Option<u32>,
    /// No other trajectory has more than `2^max_depth` steps.
    pub max_depth: u32,
    /// Whether steps come in pairs, which errs less in many dimensions.
    pub two_stage: bool,
}

impl Tuning {
    /// What is assumed before any warm-up.
    pub fn new(task: &Task) -> Self {
        let transition = Transition {
            sampler: task.first_sampler(),
            step_size: task.step_size.unwrap_or(FIRST_STEP_SIZE),
            jitter: NO_JITTER,
            // Half a turn of a standard normal.
            length: PI,
            fixed_steps: task.steps,
            max_depth: task.max_depth,
            two_stage: false,
        };
        let experience = Experience { caution: 0, reach: 1.0, window: 0, restarts: 0 };
        Self { transition, mixing_time: USUAL_MIXING_TIME, superchains: Vec::new(), experience }
    }
}

impl Transition {
    /// The steps of `count` transitions, from iteration number `first`.
    pub fn steps(&self, first: u64, count: usize) -> Vec<u32> {
        let (least_factor, greatest_factor) = self.jitter;
        let usual = self.length / (self.step_size * (least_factor + greatest_factor) / 2.0);
        let unit = if self.two_stage { 2.0 } else { 1.0 };
        let varied = |iteration: u64| {
            let share = SHORTEST + LENGTH_RANGE * (iteration as f64 * GOLDEN_RATIO).fract();
            (unit * (usual * share / unit).round()).clamp(unit, self.most_steps()) as u32
        };
        (first..).take(count).map(|iteration| self.fixed_steps.unwrap_or_else(|| varied(iteration))).collect()
    }

    /// The request for transitions with those steps.
    pub fn advance<'a>(&self, steps: &'a [u32]) -> Advance<'a> {
        let integrator = if self.two_stage { Integrator::TwoStage(OUTER_KICK) } else { Integrator::Leapfrog };
        Advance { jitter: self.jitter, integrator, max_depth: self.max_depth, ..Advance::new(steps) }
    }

    /// The cheapest transition of its kind: one step, too short to stray to a costly point.
    pub fn cheapest(self) -> Self {
        Self { jitter: (TINY_STEP, TINY_STEP), ..self.one_step() }
    }

    /// The same transition with one step.
    pub fn one_step(self) -> Self {
        Self { fixed_steps: Some(1), max_depth: 1, two_stage: false, ..self }
    }

    /// With longer steps, even one pair would overshoot the length. The chains would then swing from side to side, and
    /// their distance from the centre would hardly change.
    pub(super) fn longest_step(&self) -> f64 {
        if self.two_stage { self.length / (self.jitter.0 + self.jitter.1) } else { f64::INFINITY }
    }

    pub(super) fn most_steps(&self) -> f64 {
        f64::from(1u32 << self.max_depth)
    }

    pub(super) fn uses_gradient(&self) -> bool {
        self.sampler.capabilities().uses_gradient
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::task;

    #[test]
    fn steps_vary_about_the_length_and_depend_only_on_the_iteration() {
        let transition = Transition { length: 5.0, step_size: 0.1, two_stage: true, ..Tuning::new(&task()).transition };
        let steps = transition.steps(0, 1000);
        assert_eq!(steps.iter().sum::<u32>().div_ceil(100) / 10, 50);
        assert!(steps.iter().all(|steps| (20..=80).contains(steps) && steps % 2 == 0));
        assert_eq!(transition.steps(700, 300), steps[700..]);
        assert_eq!(Transition { max_depth: 3, ..transition }.steps(0, 5), [8; 5]);
        assert_eq!(transition.one_step().steps(0, 5), [1; 5]);
    }
}
