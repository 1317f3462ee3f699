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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::Retune;
    use crate::adapt::made_up::task;

    #[test]
    fn every_step_size_shrinks_alike() {
        let task = Task { target_accept: Some(0.95), ..task() };
        let reason = Retune::Rescale { acceptance: 0.88 };
        let earlier = Earlier { reason, tuning: Tuning::new(&task), iterations: 100, step_sizes: vec![1.0, 2.0] };
        let commands = crate::adapt::strategy(&task, Some(earlier)).next(Seen::Nothing);
        let [Command::SetStepSizes(sizes), Command::Freeze] = &commands[..] else { panic!("{commands:?}") };
        // Near 1, rejections go as the step size to the power 2.5.
        assert!((sizes[0] - (0.05_f64 / 0.12).powf(0.4)).abs() < 0.01 && sizes[1] == 2.0 * sizes[0]);
    }
}
