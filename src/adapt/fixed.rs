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
