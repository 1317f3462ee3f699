//! Stan's warm-up: a fast interval, slow windows that double and each end in a new metric, and a last fast interval.
//!
//! Each chain averages its own step size and estimates its own diagonal metric. A dense or low-rank metric is the one
//! departure: it is pooled over the chains. The constants are Stan's.

use std::collections::VecDeque;

use super::metric::{Evidence, MetricFitter};
use super::{
    Command, Earlier, MetricForm, MetricRule, Plan, Prospect, Retune, Seen, Strategy, Task, Tuning, Window, step_size,
};
use crate::ensemble::{Metric, Recording, StepRule};

pub const ITERATIONS: usize = 1000;
const FIRST_INTERVAL: usize = 75;
const FIRST_WINDOW: usize = 25;
const LAST_INTERVAL: usize = 50;
/// The intervals' percentages of a warm-up that is too short for those.
const FIRST_PERCENT: usize = 15;
const LAST_PERCENT: usize = 10;
/// With fewer iterations than this, no metric is estimated.
const FEWEST_FOR_METRIC: usize = 20;
/// Variances are shrunk as if this many more draws had shown this one.
const PRIOR_DRAWS: f64 = 5.0;
const PRIOR_VARIANCE: f64 = 1e-3;
/// Dual averaging starts from a step size at which one step is accepted about this often.
const PROBED_ACCEPTANCE: f64 = 0.8;

/// Ours: the longest window that is run in one piece, and the most probes, after which a density is taken to be flat.
const LONGEST_WINDOW: usize = 1 << 20;
const MOST_PROBES: usize = 40;

pub struct Stan {
    task: Task,
    tuning: Tuning,
    /// What is left to do. The first is under way.
    stages: VecDeque<Stage>,
    /// Each chain's step size: where its search stands, or what its dual averaging has settled on.
    step_sizes: Vec<f64>,
    search: Search,
    /// The mean steps of a transition in the last window.
    steps: f64,
}

#[derive(Clone, Debug, PartialEq)]
enum Stage {
    Do(Command),
    /// Searches for a step size, and restarts dual averaging from there.
    Search,
    /// Lets the driver change variables.
    Offer,
    /// Runs this many iterations.
    Fast(usize),
    /// The same, and then estimates the metric from them.
    Slow(usize),
}

impl Stan {
    pub fn new(task: Task, earlier: Option<Earlier>) -> Self {
        let iterations = match earlier {
            Some(Earlier { reason: Retune::Longer, iterations, .. }) => iterations.max(ITERATIONS),
            _ => task.iterations.unwrap_or(ITERATIONS),
        };
        let mut stages = schedule(&task, iterations);
        let (tuning, step_sizes) = match earlier {
            Some(earlier) => (earlier.tuning, earlier.step_sizes),
            None => {
                let step_size = task.step_size.unwrap_or(1.0);
                stages.push_front(Stage::Do(Command::SetStepSize(step_size)));
                stages.push_front(Stage::Do(Command::SetMetric(task.first_metric())));
                (Tuning::new(&task), vec![step_size; task.chains])
            }
        };
        Self { task, tuning, stages, step_sizes, search: Search::default(), steps: 1.0 }
    }

    fn pools_metric(&self) -> bool {
        matches!(self.task.metric, MetricRule::Fitted(MetricForm::Dense | MetricForm::LowRank))
    }

    fn fast_plan(&self, iterations: usize) -> Plan {
        let step_rule = match self.task.step_size {
            Some(_) => StepRule::Fixed,
            None => StepRule::DualAveraging { target: step_size::target(&self.task, &self.tuning) },
        };
        Plan { step_rule, ..Plan::new(self.tuning.transition, iterations) }
    }

    fn slow_plan(&self, iterations: usize) -> Plan {
        let plan = Plan { draws: iterations, ..self.fast_plan(iterations) };
        if self.pools_metric() {
            return Plan { recording: Recording::POSITIONS, ..plan };
        }
        // Moments start at the first recorded iteration, so the first and the last are recorded.
        Plan { recording: Recording { moments: true, ..Recording::default() }, spacing: iterations.max(2) - 1, ..plan }
    }

    fn estimate_metric(&self, window: &Window) -> Metric {
        if !self.pools_metric() {
            return regularized(&window.block.position_moments.squares, window.iterations());
        }
        let evidence = Evidence { window, chains: &self.task.all_chains(), draws: window.iterations() };
        MetricFitter::default().fit(&self.task, self.tuning.transition.sampler, &evidence).metric
    }

    /// Takes in what the stage under way showed, and ends it if it is done.
    fn learn(&mut self, seen: Seen) -> Option<Command> {
        match seen {
            Seen::Window(window) => {
                if self.task.step_size.is_none() {
                    self.tuning.transition.step_size = window.typical_step_size();
                    self.step_sizes.clone_from(&window.step_sizes);
                }
                self.steps = window.mean_steps();
                let was_slow = matches!(self.stages.pop_front(), Some(Stage::Slow(_)));
                was_slow.then(|| Command::SetMetric(self.estimate_metric(&window)))
            }
            Seen::Acceptances(acceptances) => self.search.narrow(&mut self.step_sizes, &acceptances).then(|| {
                self.stages.pop_front();
                self.search = Search::default();
                Command::SetStepSizes(self.step_sizes.clone())
            }),
            Seen::VariablesChanged { step_cost } => {
                self.task.step_cost = step_cost;
                self.tuning.experience.caution = 0;
                None
            }
            Seen::Nothing | Seen::PrecisionRaised | Seen::AtMode => None,
        }
    }
}

impl Strategy for Stan {
    fn next(&mut self, seen: Seen) -> Vec<Command> {
        let mut commands = Vec::from_iter(self.learn(seen));
        let set_step_sizes = Command::SetStepSizes(self.step_sizes.clone());
        match self.stages.front() {
            Some(Stage::Do(command)) => {
                commands.push(command.clone());
                self.stages.pop_front();
            }
            Some(Stage::Offer) => {
                let prospect = Prospect {
                    transition: self.tuning.transition,
                    steps: self.steps * self.tuning.mixing_time,
                    effective_draws: self.task.iterations.unwrap_or(ITERATIONS) as f64,
                };
                commands.extend([set_step_sizes, Command::ChangeVariables(prospect)]);
                self.stages.pop_front();
            }
            Some(Stage::Search) => commands.extend([set_step_sizes, Command::Probe(self.tuning.transition)]),
            Some(&Stage::Fast(iterations)) => commands.push(Command::Run(self.fast_plan(iterations))),
            Some(&Stage::Slow(iterations)) => commands.push(Command::Run(self.slow_plan(iterations))),
            None => commands.extend([set_step_sizes, Command::Freeze]),
        }
        commands
    }

    fn freeze(self: Box<Self>) -> Tuning {
        self.tuning
    }
}

fn schedule(task: &Task, iterations: usize) -> VecDeque<Stage> {
    let Intervals { first, windows, last } = Intervals::of(iterations);
    let mut stages = VecDeque::from([Stage::Search, Stage::Fast(first), Stage::Do(Command::CheckPrecision)]);
    let mut windows_left = windows.len();
    for length in windows {
        windows_left -= 1;
        match task.metric {
            MetricRule::Given(_) => stages.push_back(Stage::Fast(length)),
            MetricRule::Fitted(_) => {
                // Other variables need a window of their own for the metric.
                let offer = (windows_left > 0).then_some(Stage::Offer);
                stages.extend([Some(Stage::Slow(length)), offer, Some(Stage::Search)].into_iter().flatten());
            }
        }
    }
    stages.extend([Stage::Do(Command::CheckPrecision), Stage::Fast(last)]);
    stages.retain(|stage| *stage != Stage::Fast(0) && (*stage != Stage::Search || task.step_size.is_none()));
    stages
}

/// The iterations of each part of the warm-up.
#[derive(Debug, PartialEq)]
struct Intervals {
    first: usize,
    windows: Vec<usize>,
    last: usize,
}

impl Intervals {
    fn of(total: usize) -> Self {
        if total < FEWEST_FOR_METRIC {
            return Self { first: total, windows: Vec::new(), last: 0 };
        }
        if total < FIRST_INTERVAL + FIRST_WINDOW + LAST_INTERVAL {
            let [first, last] = [FIRST_PERCENT, LAST_PERCENT].map(|percent| total * percent / 100);
            return Self { first, windows: vec![total - first - last], last };
        }
        let mut windows = Vec::new();
        let mut size = FIRST_WINDOW;
        let mut left = total - FIRST_INTERVAL - LAST_INTERVAL;
        while left > 0 {
            // A window that leaves too little for the next one takes the rest.
            let length = if size + 2 * size > left { left } else { size };
            windows.push(length);
            left -= length;
            size = LONGEST_WINDOW.min(2 * size);
        }
        Self { first: FIRST_INTERVAL, windows, last: LAST_INTERVAL }
    }
}

/// Each chain doubles or halves its step size, until its acceptance crosses [`PROBED_ACCEPTANCE`].
#[derive(Default)]
struct Search {
    /// The factor that each chain is searching by: 2 or 1/2, and 1 once it has crossed.
    factors: Vec<f64>,
    probes: usize,
}

impl Search {
    /// Moves the step sizes on after a probe, and says whether the search is over.
    fn narrow(&mut self, step_sizes: &mut [f64], acceptances: &[f64]) -> bool {
        let wanted = |&acceptance: &f64| if acceptance > PROBED_ACCEPTANCE { 2.0 } else { 1.0 / 2.0 };
        if self.probes == 0 {
            self.factors = acceptances.iter().map(wanted).collect();
        }
        for ((factor, step_size), acceptance) in self.factors.iter_mut().zip(step_sizes).zip(acceptances) {
            if *factor != wanted(acceptance) {
                *factor = 1.0;
            }
            *step_size *= *factor;
        }
        self.probes += 1;
        self.probes == MOST_PROBES || self.factors.iter().all(|&factor| factor == 1.0)
    }
}

/// Each chain's scales, from its sums of squared deviations over this many iterations.
fn regularized(squares: &[f64], iterations: usize) -> Metric {
    let count = iterations as f64;
    let variance = |sum: &f64| (count * sum / (count - 1.0) + PRIOR_DRAWS * PRIOR_VARIANCE) / (count + PRIOR_DRAWS);
    Metric::PerChain(squares.iter().map(|sum| variance(sum).sqrt().min(Metric::GREATEST_SCALE)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::{follow, healthy, iterations, task};

    fn commands(task: Task) -> Vec<Command> {
        follow(&mut Stan::new(task, None), |plan| healthy(plan.iterations))
    }

    #[test]
    fn the_windows_are_stans() {
        let windows = |total| iterations(&commands(Task { iterations: Some(total), ..task() }));
        assert_eq!(windows(1000), [75, 25, 50, 100, 200, 500, 50]);
        assert_eq!(windows(100), [15, 75, 10]);
        assert_eq!(windows(19), [19]);
        assert!(windows(0).is_empty());
    }

    #[test]
    fn what_is_given_is_not_adapted() {
        let given = Task { step_size: Some(0.1), metric: MetricRule::Given(Metric::Unit), ..task() };
        for command in commands(given) {
            match command {
                Command::Probe(_) => panic!("it searched for a step size"),
                Command::Run(plan) => assert_eq!(plan.step_rule, StepRule::Fixed),
                Command::SetMetric(metric) => assert_eq!(metric, Metric::Unit),
                Command::SetStepSizes(sizes) => assert!(sizes.iter().all(|&size| size == 0.1)),
                _ => {}
            }
        }
    }

    #[test]
    fn each_chain_searches_until_its_acceptance_crosses() {
        let mut search = Search::default();
        let mut step_sizes = [1.0, 1.0];
        assert!(!search.narrow(&mut step_sizes, &[0.9, 0.1]));
        assert!(!search.narrow(&mut step_sizes, &[0.5, 0.1]));
        assert!(search.narrow(&mut step_sizes, &[0.9, 0.9]));
        assert_eq!(step_sizes, [2.0, 0.25]);
    }

    #[test]
    fn variances_are_shrunk_as_in_stan() {
        let expected = (25.0 / 30.0 * 4.0 + 1e-3 * 5.0 / 30.0_f64).sqrt();
        let Metric::PerChain(scales) = regularized(&[24.0 * 4.0], 25) else { panic!() };
        assert!((scales[0] - expected).abs() < 1e-12);
    }
}
