//! Gathering: short windows pool the metric and restart stragglers, until the ensemble looks stationary.

use std::ops::Range;

use super::scout::{self, Scout};
use super::tune::Tune;
use super::{Flow, Regrouped, Stage, Warmup};
use crate::adapt::length::QUARTER_TURN;
use crate::adapt::tuning::NO_JITTER;
use crate::adapt::{Command, Plan, Seen, Window};
use crate::diagnostics::quantile;

/// The place among the chains that stragglers are first measured from. From the trial.
pub const UPPER_QUARTILE: f64 = 0.75;
/// The rule for each chain's step size. From the trial.
const FIRST_STEP_SIZE: f64 = 0.3;
const TARGET: f64 = 0.8;
const GAIN: f64 = 1.2;
/// The ensemble has settled when under this share lags, and the virial is in this range. From the trial.
const FEW_LAGGING: f64 = 0.1;
const BALANCED: Range<f64> = 0.7..1.4;
/// In place of the virial, it will do if this many windows raised the median log density by under half its deviation.
const STALLED_WINDOWS: usize = 4;

/// The iterations of a window, and the most mean steps of its first trajectories. The trial took 5 and at most 8.
const ITERATIONS: usize = 4;
const FIRST_STEPS: f64 = 6.0;
/// Slow progress calls for longer trajectories, so they gain their first length again after every so many windows.
const WINDOWS_A_GROWTH: usize = 12;
const MOST_WINDOWS: usize = 80;
/// The share of a warm-up of fixed length by which gathering ends.
pub const ENDS_BY: f64 = 0.5;

/// A chain that needs far smaller steps than the rest would stick once they share one. So gathering waits up to this
/// many windows while this quantile of the step sizes is under this share of their median.
const MOST_WAITS: usize = 3;
const CRAMPED_QUANTILE: f64 = 0.01;
const CRAMPED: f64 = 0.2;
/// Rounding can be what keeps an ensemble from settling, so it is tested after this many windows, and at each doubling.
const FIRST_CHECK: usize = 8;
/// A step size that is adapting chain by chain settles below the one that they can share, by about this factor.
const SHARING_GAIN: f64 = 1.15;
/// Chains that have stalled with steps this small, in units of a fitted metric, are trapped where the density is
/// rough, as it is where an ODE's solution is lost in its tolerance. Their steps were under 3e-4 on two such models.
const TRAPPED_STEP_SIZE: f64 = 1e-3;
/// All but the best one in this many then start again, from twice as far each time, up to this many times.
const STAYING_ONE_IN: usize = 4;
const MOST_SCATTERINGS: usize = 3;

/// What the last window made of the ensemble.
enum Outlook {
    Unsettled,
    Settled,
    /// With the chains that should start again.
    Trapped(Vec<usize>),
}

pub struct Gather {
    /// Stragglers are measured from the chain this far up the log densities.
    fraction: f64,
    windows: usize,
    /// The median log density after each of them, in the present precision.
    levels: Vec<f64>,
    waits: usize,
    outlook: Outlook,
}

impl Gather {
    pub fn around(fraction: f64, warmup: &mut Warmup) -> Self {
        if let Some(metric) = warmup.task.given_metric() {
            warmup.issue(Command::SetMetric(metric.clone()));
        }
        warmup.tuning.experience.window = 0;
        warmup.tuning.transition.jitter = NO_JITTER;
        warmup.tuning.transition.two_stage = false;
        Self { fraction, windows: 0, levels: Vec::new(), waits: 0, outlook: Outlook::Unsettled }
    }

    /// The same, for chains whose step sizes mean nothing under the present metric.
    pub fn afresh(fraction: f64, warmup: &mut Warmup) -> Self {
        Self::with_step_size(FIRST_STEP_SIZE, fraction, warmup)
    }

    pub fn with_step_size(step_size: f64, fraction: f64, warmup: &mut Warmup) -> Self {
        warmup.tuning.transition.step_size = step_size;
        warmup.issue(Command::SetStepSize(step_size));
        Self::around(fraction, warmup)
    }

    /// Regroups the chains, and says whether this is a moment to test the precision.
    fn learn(&mut self, window: &Window, warmup: &mut Warmup) -> bool {
        let Regrouped { lagging, virial, step_sizes } = warmup.regroup(window, self.fraction);
        self.windows += 1;
        self.levels.push(quantile(window.log_densities(), 0.5));
        let step_size = quantile(&step_sizes, 0.5);
        warmup.tuning.transition.step_size = step_size;

        let has_stalled = self.has_stalled(window.dimension());
        if has_stalled && step_size < TRAPPED_STEP_SIZE && may_scatter(warmup) {
            let staying = window.chains().div_ceil(STAYING_ONE_IN);
            self.outlook = Outlook::Trapped(window.ranking().split_off(staying));
            return true;
        }
        let is_balanced = virial.is_some_and(|virial| BALANCED.contains(&virial));
        let looks_settled = lagging < FEW_LAGGING && (is_balanced || has_stalled);
        let is_cramped = quantile(&step_sizes, CRAMPED_QUANTILE) < CRAMPED * step_size;
        if looks_settled && is_cramped && self.waits < MOST_WAITS {
            self.waits += 1;
            return false;
        }
        if looks_settled {
            self.outlook = Outlook::Settled;
        }
        looks_settled || (self.windows >= FIRST_CHECK && self.windows.is_power_of_two())
    }

    fn has_stalled(&self, dimension: usize) -> bool {
        let deviation = (dimension as f64 / 2.0).sqrt();
        let latest = self.levels.last_chunk::<{ STALLED_WINDOWS + 1 }>();
        latest.is_some_and(|&[before, .., now]| now < before + deviation / 2.0)
    }

    fn run_window(&self, iterations: usize, warmup: &mut Warmup) -> Flow {
        let growth = 1 + (self.windows + 1) / WINDOWS_A_GROWTH;
        let transition = &mut warmup.tuning.transition;
        transition.length = growth as f64 * QUARTER_TURN.min(FIRST_STEPS * transition.step_size);
        let plan = warmup.own_steps_plan(iterations, TARGET, GAIN);
        warmup.ask(Command::Run(Plan { depth_limit: 2 + growth as u32, ..plan }))
    }
}

impl Stage for Gather {
    fn step(&mut self, seen: Seen, warmup: &mut Warmup) -> Flow {
        match seen {
            Seen::Window(window) if self.learn(&window, warmup) => return warmup.ask(Command::CheckPrecision),
            // Rounding may be what stalled the chains, and what shrank their steps.
            Seen::PrecisionRaised => {
                self.outlook = Outlook::Unsettled;
                self.levels.clear();
                warmup.issue(Command::SetStepSize(FIRST_STEP_SIZE));
            }
            _ => {}
        }
        let iterations = (ITERATIONS * warmup.pace() * warmup.stretch()).min(warmup.room(ENDS_BY));
        match &self.outlook {
            Outlook::Trapped(chains) => scatter(chains.clone(), warmup),
            Outlook::Unsettled if self.windows < MOST_WINDOWS && iterations > 0 => self.run_window(iterations, warmup),
            Outlook::Unsettled | Outlook::Settled => {
                warmup.tuning.transition.step_size *= SHARING_GAIN;
                warmup.tuning.transition.length = QUARTER_TURN;
                warmup.tuning.experience.reach = 1.0;
                Flow::to(Tune::new(warmup))
            }
        }
    }
}

fn may_scatter(warmup: &Warmup) -> bool {
    let task = &warmup.task;
    let has_room = warmup.scatterings < MOST_SCATTERINGS && warmup.room(scout::ENDS_BY) > 0;
    has_room && task.has_random_starts && task.given_metric().is_none() && task.chains > 1
}

fn scatter(chains: Vec<usize>, warmup: &mut Warmup) -> Flow {
    warmup.scatterings += 1;
    let widening = f64::from(1 << warmup.scatterings);
    let count = chains.len();
    let note =
        format!("the chains stalled where the density is rough, so {count} start again from {widening} times as far");
    warmup.issue(Command::Note(note));
    warmup.issue(Command::Scatter { chains, widening });
    // One chain that escapes is enough to lead the others out.
    Flow::to(Scout::around(1.0))
}
