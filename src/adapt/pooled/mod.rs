//! The ensemble's warm-up. Many chains see the posterior's shape at once, so it takes tens of iterations.
//!
//! 1. [`scout`]: each chain climbs alone, with its own step size and scales. Where gradients are dear, an optimiser
//!    may [`climb`] in its place.
//! 2. [`gather`]: the metric is pooled, and chains that lag restart from others, until the ensemble looks stationary.
//!    If it is trapped, most chains scout again from wider starts.
//! 3. [`tune`]: the chains share one step size. Growing windows refine it, the metric and the trajectory length. If some
//!    chains find far more mass, or the driver changes variables, they gather again.
//! 4. [`try_nuts`], if HMC mixes slowly.
//! 5. [`forget`]: groups of chains restart from common points, and run until they should have forgotten them.
//!
//! A later warm-up starts at tuning.

mod climb;
mod forget;
mod gather;
mod scout;
mod stuck;
#[cfg(test)]
mod tests;
mod try_nuts;
mod tune;

use super::metric::{Evidence, MetricFitter};
use super::tuning::NO_JITTER;
use super::window::Standing;
use super::{Command, Earlier, Plan, Prospect, Seen, Strategy, Task, Transition, Tuning, Window, step_size};
use crate::ensemble::{Recording, StepRule, Trajectory};

/// The chain count that the lengths of windows are stated for; fewer chains need longer windows.
const USUAL_CHAINS: usize = 32;
/// A random walk's iterations that stand for one of HMC's: this many, and this many for each dimension.
const WALK_PACE: usize = 4;
const WALK_PACE_A_DIMENSION: usize = 3;
/// Its acceptances are noisier too, so its step size adapts this many times more slowly.
const WALK_SLOWNESS: f64 = 3.0;

/// The draws that a window records while chains have their own step sizes.
const EARLY_DRAWS: usize = 4;
/// A metric is then fitted to the last two of them, or as many as give this many draws for each dimension.
const EARLY_DRAWS_A_DIMENSION: usize = 3;
/// At most one chain in this many then restarts after a window. From the trial.
const RESTARTS_ONE_IN: usize = 4;

/// The draws that a later window records over all chains, and the fewest from each.
const LATE_DRAWS: usize = 16_384;
const FEWEST_LATE_DRAWS: usize = 8;
/// The range of the factor on a shared step size. The small steps free chains from tails where the usual one fails.
const STEP_JITTER: (f64, f64) = (0.6, 1.1);
/// From this dimension up, the two-stage integrator takes fewer gradients than leapfrog. It lost at 10 and won at 25:
/// `docs/samplers.md` has the measurements.
const TWO_STAGE_DIMENSION: usize = 15;
/// It also wins where leapfrog's steps are this long, since one pair then makes a quarter turn that is seldom rejected.
const NORMAL_STEP_SIZE: f64 = 0.85;

pub struct Pooled {
    warmup: Warmup,
    stage: Box<dyn Stage>,
}

trait Stage {
    /// Takes in what its last command showed, or nothing at first, and issues more commands.
    fn step(&mut self, seen: Seen, warmup: &mut Warmup) -> Flow;
}

enum Flow {
    /// The stage goes on once its commands have been carried out.
    Wait,
    /// It is over, and this one follows at once.
    GoTo(Box<dyn Stage>),
}

impl Flow {
    fn to(stage: impl Stage + 'static) -> Self {
        Self::GoTo(Box::new(stage))
    }
}

impl Pooled {
    pub fn new(task: Task, earlier: Option<Earlier>) -> Self {
        let Some(Earlier { reason, mut tuning, .. }) = earlier else {
            let stage: Box<dyn Stage> = match climb::is_worthwhile(&task) {
                true => Box::new(climb::Climb::default()),
                false => Box::new(scout::Scout::around(gather::UPPER_QUARTILE)),
            };
            return Self { warmup: Warmup::new(Tuning::new(&task), task), stage };
        };
        tuning.superchains.clear();
        let mut warmup = Warmup::new(tuning, task);
        Self { stage: Box::new(tune::Tune::again(&mut warmup, reason)), warmup }
    }
}

impl Strategy for Pooled {
    fn next(&mut self, mut seen: Seen) -> Vec<Command> {
        match seen {
            Seen::Window(ref window) => self.warmup.elapsed += window.iterations(),
            Seen::VariablesChanged { step_cost } => self.stage = Box::new(self.warmup.start_over(step_cost)),
            _ => {}
        }
        while let Flow::GoTo(stage) = self.stage.step(std::mem::take(&mut seen), &mut self.warmup) {
            self.stage = stage;
        }
        std::mem::take(&mut self.warmup.commands)
    }

    fn freeze(self: Box<Self>) -> Tuning {
        self.warmup.tuning
    }
}

/// What the stages share.
struct Warmup {
    task: Task,
    tuning: Tuning,
    /// Iterations so far.
    elapsed: usize,
    /// How often tuning has sent the chains back to gather.
    regatherings: usize,
    /// How often gathering has given them new starts.
    scatterings: usize,
    /// Those that the driver has yet to be given.
    commands: Vec<Command>,
}

/// What regrouping found.
struct Regrouped {
    /// The share of chains that lagged.
    lagging: f64,
    virial: Option<f64>,
    /// Each chain's step size afterwards.
    step_sizes: Vec<f64>,
}

impl Warmup {
    fn new(tuning: Tuning, task: Task) -> Self {
        Self { task, tuning, elapsed: 0, regatherings: 0, scatterings: 0, commands: Vec::new() }
    }

    /// Lets the driver change variables, while there is room to gather the chains in them.
    fn offer_change_of_variables(&mut self) {
        let Tuning { transition, mixing_time, .. } = self.tuning;
        let steps = mixing_time * (transition.length / transition.step_size).clamp(1.0, transition.most_steps());
        let effective_draws = self.task.effective_draws();
        let prospect = Prospect { transition, steps, effective_draws };
        if self.room(gather::ENDS_BY) > 0 {
            self.issue(Command::ChangeVariables(prospect));
        }
    }

    /// Forgets what was learnt in other variables.
    fn start_over(&mut self, step_cost: f64) -> gather::Gather {
        self.task.step_cost = step_cost;
        self.tuning = Tuning::new(&self.task);
        gather::Gather::afresh(gather::UPPER_QUARTILE, self)
    }

    fn issue(&mut self, command: Command) {
        self.commands.push(command);
    }

    /// Issues a command whose result the stage needs.
    fn ask(&mut self, command: Command) -> Flow {
        self.issue(command);
        Flow::Wait
    }

    /// Iterations that stand for one of HMC's.
    fn pace(&self) -> usize {
        if self.tuning.transition.uses_gradient() { 1 } else { WALK_PACE + WALK_PACE_A_DIMENSION * self.task.dimension }
    }

    /// How many times longer a window must be for few chains to see as much.
    fn stretch(&self) -> usize {
        (USUAL_CHAINS / self.task.chains).max(1)
    }

    /// The iterations left before `share` of a warm-up of fixed length has passed.
    fn room(&self, share: f64) -> usize {
        let end = self.task.iterations.map_or(usize::MAX, |total| (total as f64 * share) as usize);
        end.saturating_sub(self.elapsed)
    }

    fn plan(&self, iterations: usize, draws: usize) -> Plan {
        let transition = self.tuning.transition;
        let recording = Recording { gradients: transition.uses_gradient(), moments: true, ..Recording::POSITIONS };
        Plan { recording, draws, spacing: self.pace(), ..Plan::new(transition, iterations) }
    }

    /// A window in which each chain adapts its own step size. A random walk has its own target.
    fn own_steps_plan(&self, iterations: usize, target: f64, gain: f64) -> Plan {
        let step_rule = match self.tuning.transition.uses_gradient() {
            true => StepRule::Gain { target, gain },
            false => StepRule::Gain { target: step_size::target(&self.task, &self.tuning), gain: gain / WALK_SLOWNESS },
        };
        Plan { step_rule, ..self.plan(iterations, EARLY_DRAWS * self.stretch()) }
    }

    /// Runs a window in which each chain's step size is the shared one times its entry in `factors`.
    fn run_shared_steps(&mut self, iterations: usize, factors: &[f64]) -> Flow {
        let Self { task, tuning: Tuning { transition, .. }, .. } = self;
        let sampler = transition.sampler.capabilities();
        let is_jittered = task.step_size.is_none() && sampler.trajectory == Trajectory::Scheduled;
        let may_pair_steps = is_jittered && task.steps.is_none() && sampler.has_two_stage;
        let is_nearly_normal = transition.two_stage || transition.step_size > NORMAL_STEP_SIZE;
        *transition = Transition {
            step_size: task.step_size.unwrap_or(transition.step_size),
            jitter: if is_jittered { STEP_JITTER } else { NO_JITTER },
            two_stage: may_pair_steps && (task.dimension >= TWO_STAGE_DIMENSION || is_nearly_normal),
            ..*transition
        };
        transition.step_size = transition.step_size.min(transition.longest_step());
        let step_sizes = factors.iter().map(|factor| factor * transition.step_size).collect();
        self.issue(Command::SetStepSizes(step_sizes));
        self.ask(Command::Run(self.plan(iterations, (LATE_DRAWS / self.task.chains).max(FEWEST_LATE_DRAWS))))
    }

    /// Restarts the worst stragglers, then fits the metric to the latest draws of the sound chains.
    fn regroup(&mut self, window: &Window, fraction: f64) -> Regrouped {
        let Standing { lagging, sound } = Standing::of(window, fraction);
        let worst = &lagging[..lagging.len().min(self.task.chains.div_ceil(RESTARTS_ONE_IN))];
        let step_sizes = self.restart(window, worst, &sound);
        let enough = (EARLY_DRAWS_A_DIMENSION * self.task.dimension).div_ceil(window.watched(&sound).len());
        let evidence = Evidence { window, chains: &sound, draws: enough.max(2 * self.stretch()) };
        let estimate = MetricFitter::default().fit(&self.task, self.tuning.transition.sampler, &evidence);
        self.issue(Command::SetMetric(estimate.metric));
        Regrouped { lagging: lagging.len() as f64 / self.task.chains as f64, virial: estimate.virial, step_sizes }
    }

    /// Moves the `lagging` chains to the places, and step sizes, of the better half of the `sound` ones. Returns each
    /// chain's step size.
    fn restart(&mut self, window: &Window, lagging: &[usize], sound: &[usize]) -> Vec<f64> {
        if lagging.is_empty() {
            return window.step_sizes.clone();
        }
        let middle = window.median_log_density(sound);
        let better = sound.iter().filter(|&&chain| window.log_densities()[chain] >= middle);
        let mut sources = self.task.all_chains();
        lagging.iter().zip(better.cycle()).for_each(|(&chain, &source)| sources[chain] = source);
        let step_sizes: Vec<f64> = sources.iter().map(|&source| window.step_sizes[source]).collect();
        self.issue(Command::MoveChains(sources));
        self.issue(Command::SetStepSizes(step_sizes.clone()));
        step_sizes
    }
}
