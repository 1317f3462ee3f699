//! A task and windows that no run made, for testing rules. By default they are of well-tuned chains on a standard normal.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{Adapt, Command, MetricForm, MetricRule, Plan, Seen, Strategy, Task, Window};
use crate::diagnostics::normal_quantile;
pub use crate::ensemble::made_up::MadeUp;
use crate::ensemble::{Block, Bounds, Ending};

pub const CHAINS: usize = 32;
const DIMENSION: usize = 2;

pub fn task() -> Task {
    Task {
        chains: CHAINS,
        dimension: DIMENSION,
        discrete: 0,
        step_cost: 1000.0,
        target_ess: 1000.0,
        bounds: Bounds::Transform,
        max_depth: 10,
        adapt: Adapt::Auto,
        metric: MetricRule::Fitted(MetricForm::Cheapest),
        sampler: None,
        iterations: None,
        step_size: None,
        steps: None,
        target_accept: None,
        has_random_starts: true,
    }
}

pub fn all_chains() -> Vec<usize> {
    task().all_chains()
}

/// Independent draws, after `edit` has seen each with the numbers of its draw and its chain.
pub fn window(draws: usize, mut edit: impl FnMut(usize, usize, &mut MadeUp)) -> Window {
    let mut generator = Pcg64::seed_from_u64(1);
    let mut transition = |draw: usize, chain: usize| {
        let position = Vec::from_iter((0..DIMENSION).map(|_| normal_quantile(generator.random())));
        let gradient = position.iter().map(|x| -x).collect();
        let log_density = position.iter().map(|x| -x * x / 2.0).sum();
        let mut made =
            MadeUp { position, gradient, log_density, acceptance: 0.85, steps: 4, ending: Ending::Completed };
        edit(draw, chain, &mut made);
        made
    };
    let made = Vec::from_iter((0..draws).map(|draw| Vec::from_iter((0..CHAINS).map(|chain| transition(draw, chain)))));
    Window {
        block: Block::made_up(&made),
        steps: made.iter().map(|draw| draw[0].steps).collect(),
        span: draws,
        step_sizes: vec![0.5; CHAINS],
        scales: vec![1.0; DIMENSION],
    }
}

pub fn healthy(draws: usize) -> Window {
    window(draws, |_, _, _| ())
}

/// Chains that keep their own places, and hardly move.
pub fn sluggish(draws: usize) -> Window {
    window(draws, |_, chain, made| {
        made.position[0] = normal_quantile((chain as f64 + 0.5) / CHAINS as f64) + 0.2 * made.position[0];
        made.gradient[0] = -made.position[0];
    })
}

/// Every command that a strategy gives, if `show` makes its windows and every probe is accepted at every other try.
pub fn follow(strategy: &mut dyn Strategy, mut show: impl FnMut(&Plan) -> Window) -> Vec<Command> {
    let mut commands = Vec::new();
    let mut seen = Seen::Nothing;
    let mut accepts = [0.0, 1.0].into_iter().cycle();
    while commands.last() != Some(&Command::Freeze) {
        commands.extend(strategy.next(seen));
        seen = match commands.last() {
            Some(Command::Run(plan)) => Seen::Window(Box::new(show(plan))),
            Some(Command::Probe(_)) => Seen::Acceptances(vec![accepts.next().unwrap(); CHAINS]),
            _ => Seen::Nothing,
        };
    }
    commands
}

/// The iterations of each command that makes any.
pub fn iterations(commands: &[Command]) -> Vec<usize> {
    let of = |command: &Command| match *command {
        Command::Run(Plan { iterations, .. }) | Command::Discard(_, iterations) => Some(iterations),
        _ => None,
    };
    commands.iter().filter_map(of).collect()
}
