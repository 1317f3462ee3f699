//! Scouting: each chain climbs alone in short trajectories, with its own step size and scales.

use super::gather::Gather;
use super::{Flow, Stage, Warmup};
use crate::adapt::tuning::FIRST_STEP_SIZE;
use crate::adapt::{Command, Plan, Seen, Transition};
use crate::ensemble::Metric;

/// The trial took 20. Fewer leave more of the climb to gathering, whose metric is better.
const ITERATIONS: usize = 12;
/// The steps of a trajectory, and the rule for their size. From the trial.
const STEPS: u32 = 3;
const TARGET: f64 = 0.65;
const GAIN: f64 = 1.5;
/// The depth of a tree with as many steps.
const DEPTH: u32 = 2;
/// The share of a warm-up of fixed length by which scouting ends.
pub const ENDS_BY: f64 = 0.25;

pub struct Scout {
    /// Stragglers are measured from the chain this far up the log densities.
    fraction: f64,
}

impl Scout {
    pub fn around(fraction: f64) -> Self {
        Self { fraction }
    }
}

impl Stage for Scout {
    fn step(&mut self, seen: Seen, warmup: &mut Warmup) -> Flow {
        if let Seen::Window(window) = seen {
            warmup.regroup(&window, self.fraction);
            return Flow::to(Gather::afresh(self.fraction, warmup));
        }
        warmup.issue(Command::SetStepSize(FIRST_STEP_SIZE));
        let iterations = (ITERATIONS * warmup.pace()).min(warmup.room(ENDS_BY));
        if iterations == 0 {
            return Flow::to(Gather::around(self.fraction, warmup));
        }
        warmup.issue(Command::SetMetric(Metric::PerChain(vec![1.0; warmup.task.dimension * warmup.task.chains])));
        let plan = warmup.own_steps_plan(iterations, TARGET, GAIN);
        let transition = Transition { fixed_steps: Some(STEPS), ..plan.transition };
        warmup.ask(Command::Run(Plan { transition, depth_limit: DEPTH, scouts: transition.uses_gradient(), ..plan }))
    }
}
