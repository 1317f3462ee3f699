//! The driver in warm-up: it carries out a strategy's commands.

use std::ops::ControlFlow::{self, Break, Continue};

use super::Driver;
use crate::adapt::{Command, Plan, Seen, Strategy, Transition, Window};
use crate::diagnostics::quantile;
use crate::draws::Statistic;
use crate::ensemble::{Advance, Block, Config, Sampler, StepRule};
use crate::error::{Error, Result};
use crate::fit;
use crate::run::Phase;

/// The most chains whose draws the host looks at. Of the others it sees only statistics and moments.
const WATCHED: usize = 512;
/// The most bytes of draws that a window records.
const WINDOW_BYTES: usize = 128 << 20;
/// Where that leaves no room for this many draws of each, fewer chains are watched, down to this many. Two draws show one
/// trajectory, and if that is a short one the chains seem not to mix.
const TELLING_DRAWS: usize = 6;
const FEWEST_WATCHED: usize = 8;
/// Discarded iterations are made this many at a time, between which the budget is watched.
const DISCARDED_AT_ONCE: usize = 1000;

/// Why a warm-up is over.
enum End {
    Frozen,
    /// The run was cancelled, or warm-up has had its share of the budget.
    Stopped,
    /// It is to start again with fewer chains.
    Abandoned,
}

impl Driver<'_> {
    /// Follows a strategy until it freezes. When its share of the budget is spent, it is frozen where it is.
    pub(super) fn warm_up(&mut self, mut strategy: Box<dyn Strategy>) -> Result<()> {
        self.reporter.enter(Phase::Warmup, self.state.warmup.iterations, self.settings.warmup);
        let mut seen = Seen::Nothing;
        let end = loop {
            match self.obey_all(strategy.next(seen))? {
                Continue(shown) => seen = shown,
                Break(End::Abandoned) => return Ok(()),
                Break(end) => break end,
            }
        };
        self.state.tuning = strategy.freeze();
        self.state.warmup.limit = None;
        if let End::Stopped = end {
            if self.reporter.cancelled() {
                return Err(Error::Interrupted);
            }
            self.state.warmup.limit = self.budget.reached(Phase::Warmup);
            let iterations = self.state.warmup.iterations;
            self.reporter.note(format!("warm-up was cut short after {iterations} iterations, to leave room for draws"));
            self.check_precision()?;
        }
        self.use_sampler(self.state.tuning.transition.sampler)
    }

    fn obey_all(&mut self, commands: Vec<Command>) -> Result<ControlFlow<End, Seen>> {
        let mut flow = Continue(Seen::Nothing);
        for command in commands {
            if self.recount().is_some() {
                return Ok(Break(End::Abandoned));
            }
            flow = self.obey(command)?;
            if matches!(flow, Break(_) | Continue(Seen::VariablesChanged { .. })) {
                break;
            }
        }
        Ok(flow)
    }

    fn obey(&mut self, command: Command) -> Result<ControlFlow<End, Seen>> {
        let or_stop = |seen: Option<Seen>| seen.map_or(Break(End::Stopped), Continue);
        match command {
            Command::Run(plan) => {
                let window = self.before_moving(0.0, |driver| driver.run_window(&plan))?;
                return Ok(or_stop(window.map(Box::new).map(Seen::Window)));
            }
            Command::Discard(transition, iterations) => return self.discard(transition, iterations).map(or_stop),
            Command::Probe(transition) => return self.probe(transition).map(or_stop),
            Command::CheckPrecision => return self.check_precision().map(Continue),
            Command::SuspectPrecision(symptom) => return self.suspect_precision(symptom).map(Continue),
            Command::ChangeVariables(prospect) => return self.consider_map(&prospect).map(Continue),
            Command::Climb => return self.climb().map(Continue),
            Command::Freeze => return Ok(Break(End::Frozen)),
            Command::SetMetric(metric) => self.chains.set_metric(&metric)?,
            Command::SetStepSize(step_size) => self.chains.set_step_sizes(&vec![step_size; self.chains.count()])?,
            Command::SetStepSizes(step_sizes) => self.chains.set_step_sizes(&step_sizes)?,
            Command::MoveChains(sources) => self.move_chains(&sources)?,
            Command::Scatter { chains, widening } => self.scatter(chains, widening)?,
            Command::Note(note) => self.reporter.note(note),
        }
        Ok(Continue(Seen::Nothing))
    }

    /// `None` if warm-up had to stop before the window's end.
    fn run_window(&mut self, plan: &Plan) -> Result<Option<Window>> {
        if self.reporter.cancelled() || self.budget.reached(Phase::Warmup).is_some() {
            return Ok(None);
        }
        self.use_sampler(plan.transition.sampler)?;
        let steps = plan.transition.steps(self.chains.iteration(), plan.iterations);
        let wanted = plan.draws.min(plan.iterations.div_ceil(plan.spacing));
        let watched = self.watched_chains(wanted.min(TELLING_DRAWS));
        let draws = wanted.min(self.fitting_draws(watched));
        let span = (draws - 1) * plan.spacing + 1;
        let advance = Advance {
            max_depth: plan.depth_limit.min(plan.transition.max_depth),
            step_rule: plan.step_rule,
            scout: plan.scouts,
            record: plan.recording,
            skip: plan.iterations - span,
            thin: plan.spacing,
            watched,
            ..plan.transition.advance(&steps)
        };
        let block = self.advance_in_warmup(&advance)?;
        self.account_for(&block)?;
        self.state.warmup.iterations += block.iterations;
        if block.iterations < plan.iterations {
            return Ok(None);
        }
        let window = Window {
            block,
            steps: steps[advance.skip..].iter().step_by(plan.spacing).copied().collect(),
            span,
            step_sizes: self.chains.averaged_step_sizes()?,
            scales: self.chains.metric()?.variances(self.task.dimension).into_iter().map(f64::sqrt).collect(),
        };
        let is_adapting = plan.step_rule != StepRule::Fixed;
        self.state.warmup.history.push(fit::Window {
            iteration: self.state.warmup.iterations,
            step_size: if is_adapting { window.typical_step_size() } else { plan.transition.step_size },
            steps: window.mean_steps(),
            accept_rate: window.block.mean_acceptance(),
            log_density: quantile(window.log_densities(), 0.5) + self.model.density_offset(),
        });
        Ok(Some(window))
    }

    /// The most chains of which a window has room for so many draws.
    fn watched_chains(&self, draws: usize) -> usize {
        (FEWEST_WATCHED..=WATCHED).rfind(|&watched| self.fitting_draws(watched) >= draws).unwrap_or(FEWEST_WATCHED)
    }

    /// The most draws of the `watched` chains, with their gradients, that a window has room for.
    fn fitting_draws(&self, watched: usize) -> usize {
        let chains = self.chains.count();
        let values = 2 * chains.min(watched) * self.task.dimension + chains * Statistic::ALL.len();
        (WINDOW_BYTES / (size_of::<f64>() * values)).max(2)
    }

    fn discard(&mut self, transition: Transition, iterations: usize) -> Result<Option<Seen>> {
        for done in (0..iterations).step_by(DISCARDED_AT_ONCE) {
            let plan = Plan::new(transition, DISCARDED_AT_ONCE.min(iterations - done));
            if self.before_moving(0.0, |driver| driver.run_window(&plan))?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(Seen::Nothing))
    }

    fn probe(&mut self, transition: Transition) -> Result<Option<Seen>> {
        let positions = self.chains.points()?.positions;
        let block = self.advance_in_warmup(&Advance { skip: usize::MAX, ..transition.one_step().advance(&[1]) })?;
        self.budget.gradients += block.gradients;
        if block.iterations == 0 || self.reporter.cancelled() || self.budget.is_late(Phase::Warmup) {
            return Ok(None);
        }
        self.chains.set_positions(&positions)?;
        Ok(Some(Seen::Acceptances(block.totals.acceptance)))
    }

    pub(super) fn advance_in_warmup(&mut self, advance: &Advance) -> Result<Block> {
        self.chains.advance(advance, &|| self.reporter.cancelled() || self.budget.is_late(Phase::Warmup))
    }

    fn use_sampler(&mut self, sampler: Sampler) -> Result<()> {
        let config = self.chains.config();
        if config.sampler == sampler { Ok(()) } else { self.chains.reconfigure(Config { sampler, ..config }) }
    }
}
