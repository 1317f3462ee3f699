//! Forgetting: *superchains* restart from common points, and run until they should have forgotten them. Nested R-hat
//! (Margossian and others, 2024) then tests whether they did.

use super::{Flow, Stage, USUAL_CHAINS, Warmup};
use crate::adapt::window::outposts;
use crate::adapt::{Command, FEWEST_POOLED, Seen, Window, step_size};

/// The mixing times to run for with the usual chains. The memory of a start falls by e² in each.
const MIXING_TIMES: f64 = 1.5;
/// Whatever the mixing time, the stage takes this many iterations, and no more than this many of tuning's last windows.
const FEWEST_ITERATIONS: usize = 6;
const MOST_WINDOWS: usize = 4;
/// How far the last correction of the step size is trusted, since no window will check it.
const TRUST: f64 = 0.5;

/// The range of the number of superchains. Many keep more modes, and few have enough chains each to be compared.
const SUPERCHAINS: (usize, usize) = (8, 64);
/// Nested R-hat is about 1 + superchains / (2 ESS), which must be able to fall under 1.01. So under this target ESS
/// there may be half as many.
const SMALL_ESS: f64 = 800.0;

/// The chains that may found superchains, and the window that shows where they are.
pub struct Candidates {
    pub window: Window,
    pub chains: Vec<usize>,
}

impl Candidates {
    /// `count` founders: one from every place that some chain keeps to, and then the first of the others.
    fn founders(&self, count: usize) -> Vec<usize> {
        let outposts = outposts(&self.window, &self.chains, count);
        let others = self.chains.iter().filter(|chain| !outposts.contains(chain));
        outposts.iter().chain(others).copied().cycle().take(count).collect()
    }
}

pub struct Forget {
    /// The iterations left.
    iterations: usize,
}

impl Forget {
    /// There are no candidates if a warm-up of fixed length had no room for tuning.
    pub fn new(candidates: Option<Candidates>, warmup: &mut Warmup) -> Self {
        warmup.issue(Command::CheckPrecision);
        let chains = warmup.task.chains;
        let needed = needed_iterations(warmup);
        let iterations = if warmup.task.iterations.is_some() { warmup.room(1.0) } else { needed };
        if let Some(candidates) = candidates.filter(|_| chains >= FEWEST_POOLED && iterations >= needed) {
            let founders = candidates.founders(superchains(chains, warmup.task.target_ess));
            warmup.tuning.superchains = (0..founders.len() as u32).cycle().take(chains).collect();
            warmup.issue(Command::MoveChains(founders.into_iter().cycle().take(chains).collect()));
        }
        Self { iterations }
    }
}

impl Stage for Forget {
    fn step(&mut self, seen: Seen, warmup: &mut Warmup) -> Flow {
        let Warmup { task, tuning, .. } = warmup;
        // The metric changed after the step size was last measured.
        let measured = (self.iterations / 2).min(tuning.experience.window);
        if let Seen::Window(window) = seen {
            self.iterations -= window.iterations();
            step_size::correct(task, tuning, &window, &task.all_chains(), TRUST);
        } else if measured > 0 {
            return warmup.run_shared_steps(measured, &vec![1.0; warmup.task.chains]);
        }
        tuning.transition.step_size = task.step_size.unwrap_or(tuning.transition.step_size);
        let transition = tuning.transition;
        warmup.issue(Command::SetStepSize(transition.step_size));
        warmup.issue(Command::Discard(transition, self.iterations));
        warmup.ask(Command::Freeze)
    }
}

fn needed_iterations(warmup: &Warmup) -> usize {
    // With more chains, the memory must sink below the error of more draws.
    let times = MIXING_TIMES + (warmup.task.chains as f64 / USUAL_CHAINS as f64).max(1.0).ln() / 2.0;
    let iterations = (times * warmup.tuning.mixing_time) as usize;
    iterations.min(MOST_WINDOWS * warmup.tuning.experience.window).max(FEWEST_ITERATIONS * warmup.pace())
}

/// The number of superchains: about the square root of the chain count, and a divisor of it where one is near.
fn superchains(chains: usize, target_ess: f64) -> usize {
    let fewest = if target_ess < SMALL_ESS { SUPERCHAINS.0 / 2 } else { SUPERCHAINS.0 };
    let ideal = if chains <= USUAL_CHAINS { fewest } else { chains.isqrt().clamp(fewest, SUPERCHAINS.1) };
    let divisors = (ideal / 2..=2 * ideal).filter(|&count| chains.is_multiple_of(count) && count < chains);
    divisors.min_by_key(|count| count.abs_diff(ideal)).unwrap_or(ideal)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::{all_chains, window};

    #[test]
    fn superchains_are_of_one_size_where_they_can_be() {
        assert_eq!([32, 128, 4096, 100_000, 17].map(|chains| superchains(chains, 1000.0)), [8, 8, 64, 50, 8]);
        assert_eq!(superchains(32, 400.0), 4);
    }

    #[test]
    fn a_chain_alone_in_a_mode_founds_a_superchain() {
        let window = window(20, |_, chain, made| made.position[0] += if chain == 30 { 50.0 } else { 0.0 });
        assert_eq!(Candidates { window, chains: all_chains() }.founders(4), [0, 30, 1, 2]);
    }
}
