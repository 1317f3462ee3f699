//! The warm-up that adapts nothing, and only discards some iterations.

use super::{Command, Earlier, Seen, Strategy, Task, Tuning, stan};

pub struct Fixed {
    task: Task,
    tuning: Tuning,
}

impl Fixed {
    pub fn new(task: Task, _: Option<Earlier>) -> Self {
        let mut tuning = Tuning::new(&task);
        if task.dimension == 0 {
            tuning.transition.length = 0.0;
        }
        Self { task, tuning }
    }
}

impl Strategy for Fixed {
    fn next(&mut self, _: Seen) -> Vec<Command> {
        let transition = self.tuning.transition;
        let has_parameters = self.task.dimension + self.task.discrete > 0;
        let iterations = self.task.iterations.unwrap_or(if has_parameters { stan::ITERATIONS } else { 0 });
        vec![
            Command::SetMetric(self.task.first_metric()),
            Command::SetStepSize(transition.step_size),
            Command::Discard(transition, iterations / 2),
            // If the precision is raised here, the chains have time to forget the lower one.
            Command::CheckPrecision,
            Command::Discard(transition, iterations - iterations / 2),
            Command::CheckPrecision,
            Command::Freeze,
        ]
    }

    fn freeze(self: Box<Self>) -> Tuning {
        self.tuning
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::{follow, iterations, task};

    #[test]
    fn it_discards_the_iterations_asked_for_and_keeps_the_step_size() {
        let mut fixed = Box::new(Fixed::new(Task { iterations: Some(7), step_size: Some(0.1), ..task() }, None));
        let commands = follow(&mut *fixed, |_| unreachable!("it looks at no window"));
        assert_eq!(iterations(&commands), [3, 4]);
        assert_eq!(fixed.freeze().transition.step_size, 0.1);
    }
}
