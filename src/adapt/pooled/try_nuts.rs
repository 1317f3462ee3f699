//! One window of NUTS, which is kept if it mixes more for each gradient than HMC did.

use super::forget::{Candidates, Forget};
use super::tune::SHORTEST_WINDOW;
use super::{Flow, Stage, Warmup};
use crate::adapt::window::Mixing;
use crate::adapt::{Command, Seen, Transition, step_size};
use crate::ensemble::{Sampler, Trajectory};

/// The mixing time past which NUTS is tried. Where HMC is quicker, loading another kernel would not be repaid.
const SLOW_MIXING: f64 = 20.0;
/// The window is this many times shorter than tuning's last, since trees are longer than HMC's trajectories.
const SHORTENING: usize = 3;
/// How much better NUTS must do, to make up for its bookkeeping and for the noise in one window.
const MARGIN: f64 = 1.6;
/// The share of a warm-up of fixed length by which the window ends.
const ENDS_BY: f64 = 0.9;

pub fn is_worthwhile(warmup: &Warmup) -> bool {
    let Warmup { task, tuning, .. } = warmup;
    let is_free = task.sampler.is_none() && task.steps.is_none();
    let has_trees = tuning.transition.sampler.capabilities().trajectory == Trajectory::Tree;
    let has_room = warmup.room(ENDS_BY) >= tuning.experience.window / 2;
    is_free && !has_trees && has_room && tuning.mixing_time > SLOW_MIXING
}

pub struct TryNuts {
    /// What to go back to.
    hmc: Transition,
    /// Those of HMC's last window, until the next stage takes them.
    candidates: Option<Candidates>,
}

impl TryNuts {
    pub fn new(candidates: Candidates, warmup: &Warmup) -> Self {
        Self { hmc: warmup.tuning.transition, candidates: Some(candidates) }
    }
}

impl Stage for TryNuts {
    fn step(&mut self, seen: Seen, warmup: &mut Warmup) -> Flow {
        let (Seen::Window(window), Some(candidates)) = (seen, &mut self.candidates) else {
            warmup.tuning.transition.sampler = Sampler::Nuts;
            let iterations = (warmup.tuning.experience.window / SHORTENING).max(SHORTEST_WINDOW);
            return warmup.run_shared_steps(iterations, &vec![1.0; warmup.task.chains]);
        };
        let Warmup { task, tuning, .. } = warmup;
        let mixing_time = Mixing::of(&window, &candidates.chains).time();
        let gain = tuning.mixing_time * candidates.window.mean_steps() / (mixing_time * window.mean_steps());
        if gain < MARGIN {
            tuning.transition = self.hmc;
        } else {
            tuning.mixing_time = mixing_time;
            step_size::heed_divergences(task, tuning, &window, &candidates.chains);
            step_size::correct(task, tuning, &window, &candidates.chains, 1.0);
            candidates.window = *window;
            let note = format!("switched to NUTS, which mixed {gain:.1} times as well as HMC for each gradient");
            warmup.issue(Command::Note(note));
        }
        Flow::to(Forget::new(self.candidates.take(), warmup))
    }
}
