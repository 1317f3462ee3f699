//! A later warm-up that only rescales the step sizes, because the draws missed the target acceptance that was given.
//!
//! Those draws measure the acceptance far better than any window could, so none is run.

use super::{Command, Earlier, Seen, Strategy, Task, Tuning, step_size};

pub struct Rescale {
    tuning: Tuning,
    step_sizes: Vec<f64>,
}

impl Rescale {
    pub fn new(task: &Task, Earlier { mut tuning, step_sizes, .. }: Earlier, acceptance: f64) -> Self {
        let factor = step_size::factor(task, &tuning, acceptance, 1.0);
        tuning.transition.step_size *= factor;
        Self { tuning, step_sizes: step_sizes.iter().map(|step_size| factor * step_size).collect() }
    }
}

impl Strategy for Rescale {
    fn next(&mut self, _: Seen) -> Vec<Command> {
        vec![Command::SetStepSizes(self.step_sizes.clone()), Command::Freeze]
    }

    fn freeze(self: Box<Self>) -> Tuning {
        self.tuning
    }
}
