//! Climbing: where gradients are dear, an optimiser finds the mode and its curvature in fewer than scouting takes.

use super::gather::{self, Gather};
use super::scout::Scout;
use super::{Flow, Stage, Warmup};
use crate::adapt::{Command, MetricForm, MetricRule, Seen, Task};
use crate::ensemble::Bounds;

/// From this many operations a step, a run takes about 50 ms, and the host's share of a climb is small.
const DEAR_STEP: f64 = 5e4;
/// The host fits a dense normal, and climbs for one chain after another.
const MOST_DIMENSIONS: usize = 256;
const MOST_CHAINS: usize = 512;
/// A standard normal of up to that many dimensions accepts most trajectories with this step size.
const STEP_SIZE: f64 = 0.6;

pub fn is_worthwhile(task: &Task) -> bool {
    let is_free = task.has_random_starts && task.iterations.is_none() && task.step_size.is_none();
    let is_smooth = task.discrete == 0 && task.bounds == Bounds::Transform && task.sampler.is_none();
    let is_small = task.dimension <= MOST_DIMENSIONS && task.chains <= MOST_CHAINS;
    let may_be_dense = matches!(task.metric, MetricRule::Fitted(MetricForm::Cheapest | MetricForm::Dense));
    task.step_cost >= DEAR_STEP && is_free && is_smooth && is_small && may_be_dense
}

#[derive(Default)]
pub struct Climb {
    has_asked: bool,
}

impl Stage for Climb {
    fn step(&mut self, seen: Seen, warmup: &mut Warmup) -> Flow {
        match seen {
            Seen::AtMode => {
                warmup.issue(Command::CheckPrecision);
                Flow::to(Gather::with_step_size(STEP_SIZE, gather::UPPER_QUARTILE, warmup))
            }
            _ if self.has_asked => Flow::to(Scout::around(gather::UPPER_QUARTILE)),
            _ => {
                self.has_asked = true;
                warmup.ask(Command::Climb)
            }
        }
    }
}
