//! The one loop that acts: warm up, draw, look, and then stop, draw more or start over.
//!
//! Strategies and rules decide; the driver carries out what they decide. It alone touches the chains, tests the
//! precision, watches the budget, speaks to the observer and discards draws.

mod climb;
mod devices;
mod evidence;
mod explore;
mod positions;
mod record;
mod sampling;
mod variables;
mod warmup;

use std::time::Instant;

use devices::{Freedom, load};
pub(super) use variables::Views;

use super::budget::Budget;
use super::collector::Collector;
use super::observer::Reporter;
use super::state::State;
use super::stopping::Next;
use super::storage::Storage;
use super::{DeviceChoice, Observer, Settings, audit, placement, unheeded};
use crate::adapt::{self, Earlier, Retune, Task, Transition};
use crate::ensemble::{Advance, Block, Chains};
use crate::error::{Error, Result};
use crate::exec::{Device, DeviceKind};
use crate::fit::{Fit, Seconds};
use crate::model::Model;

pub(super) struct Driver<'a> {
    /// As the chains see it.
    model: &'a Model,
    /// As the program has it.
    written: &'a Model,
    views: &'a Views,
    settings: &'a Settings,
    task: Task,
    chains: Chains<'a>,
    freedom: Freedom,
    budget: Budget,
    reporter: Reporter<'a>,
    collector: Collector<'a>,
    state: State,
    seconds: Seconds,
    /// The draws of each chain that an earlier sitting made, and that still count.
    resumed_draws: usize,
}

/// What a run is made from.
pub(super) struct Job<'a> {
    pub model: &'a Model,
    pub views: &'a Views,
    pub settings: &'a Settings,
    pub observer: &'a mut dyn Observer,
    pub device: Device,
    /// Whether placement chose the device, and so may choose again.
    pub is_placed: bool,
    pub storage: Option<&'a mut Storage>,
    pub started: Instant,
}

impl<'a> Driver<'a> {
    /// Loads the kernel that `state` calls for.
    pub fn new(job: Job<'a>, state: State) -> Result<Self> {
        let Job { model: written, views, settings, observer, device, is_placed, storage, started } = job;
        let freedom = Freedom {
            may_move: is_placed && settings.device == DeviceChoice::Auto,
            moved_at: 0,
            may_recount: settings.chains.is_none() && device.kind() != DeviceKind::Cpu,
        };
        let model = views.restore(written, &state)?;
        let config = state.config;
        let task = settings.task(model, config.chains)?;
        let chains = load(model, settings, device, config)?;
        Ok(Self {
            model,
            written,
            views,
            settings,
            task,
            chains,
            freedom,
            budget: Budget::new(settings, config.chains, started),
            reporter: Reporter::new(observer, config.chains),
            collector: Collector::new(model, config.chains, settings, storage),
            state,
            seconds: Seconds::default(),
            resumed_draws: 0,
        })
    }

    /// Starts the chains, warms them up, and looks for mass that they have missed.
    pub fn begin(&mut self) -> Result<()> {
        let syntax = self.model.instance().program().note();
        let place = placement::note(self.model, self.settings, self.chains.device());
        let unheeded = unheeded::at_start(self.settings, &self.task);
        syntax.into_iter().chain(place).chain(unheeded).for_each(|note| self.reporter.note(note));
        if self.recount().is_none() {
            self.start_and_warm_up()?;
        }
        if let Some(chains) = self.recount() {
            self.start_again(chains)?;
            self.start_and_warm_up()?;
        }
        self.freedom.may_recount = false;
        self.explore()?;
        self.plan_draws()
    }

    fn start_and_warm_up(&mut self) -> Result<()> {
        self.find_starts()?;
        self.warm_up(adapt::strategy(&self.task, None))
    }

    /// Goes on from a stored state, with the stored draws.
    pub fn resume(&mut self, notes: Vec<String>) -> Result<()> {
        self.chains.restore(&self.state.snapshot)?;
        self.reporter.notes = notes;
        self.freedom.may_recount = false;
        self.resumed_draws = self.state.tally.draws;
        self.budget.gradients = self.state.warmup.gradients + self.state.tally.gradients;
        self.collector.load(self.state.goal)
    }

    /// Draws until the run should stop.
    pub fn finish(mut self) -> Result<Fit> {
        loop {
            self.draw()?;
            let judgement = self.look();
            match judgement.next {
                Next::Stop => return self.into_fit(judgement),
                Next::Extend(goal) => self.state.goal = goal,
                Next::Discard => {
                    let doubled = (2 * self.state.tally.draws).min(self.collector.held.room() / self.chains.count());
                    self.discard_draws();
                    self.plan_draws()?;
                    if self.state.attempts.is_repeating() && self.settings.draws.is_none() {
                        self.state.goal = self.state.goal.max(doubled);
                    }
                }
                Next::Retune(reason) => {
                    let has_untried_neck = self.has_untried_neck(&judgement.summaries.rows);
                    self.state.reparameterization.count_retune(has_untried_neck);
                    self.discard_draws();
                    if self.retune(reason)? {
                        self.explore()?;
                    }
                    self.plan_draws()?;
                }
            }
        }
    }

    /// Warms up again, and says whether that changed the variables. A search sees farther in the new ones.
    fn retune(&mut self, reason: Retune) -> Result<bool> {
        let earlier = Earlier {
            reason,
            tuning: self.state.tuning.clone(),
            iterations: self.state.warmup.iterations,
            step_sizes: self.chains.snapshot()?.step_sizes,
        };
        let was_mapped = self.state.reparameterization.is_mapped();
        self.warm_up(adapt::strategy(&self.task, Some(earlier)))?;
        Ok(!was_mapped && self.state.reparameterization.is_mapped())
    }

    /// Makes the draws so far part of the warm-up.
    fn discard_draws(&mut self) {
        if let draws @ 1.. = std::mem::take(&mut self.resumed_draws) {
            self.reporter.note(format!(
                "the draws show that warm-up must go on, so the {draws} stored draws of each chain become warm-up; \
                 the store keeps them until new ones are written"
            ));
        }
        self.state.warmup.iterations += self.state.iterations();
        self.state.tally = Default::default();
        self.state.exploration.visits = Default::default();
        self.collector.discard(self.model, self.settings);
    }

    /// Counts a block's work, tells the observer, and fails if the block met an error in the program.
    fn account_for(&mut self, block: &Block) -> Result<()> {
        self.budget.gradients += block.gradients;
        self.report_fault();
        self.reporter.advanced(block.iterations, self.budget.gradients);
        self.rule_on_suspects()
    }

    fn rule_on_suspects(&mut self) -> Result<()> {
        audit::rule_on(self.model, &self.chains.take_suspects()?, self.reporter.progress.phase)
    }

    /// The error of a run that was cancelled, or whose time ran out, before it had anything to show.
    fn stopped_before(&self, milestone: &str) -> Error {
        match self.reporter.cancelled() {
            true => Error::Interrupted,
            false => {
                Error::Sampling(format!("the run reached --max-seconds before {milestone}; allow more time").into())
            }
        }
    }

    /// Makes frozen transitions that are no part of any result, and records those from number `skip` on.
    pub fn idle(&mut self, iterations: usize, skip: usize) -> Result<Block> {
        self.advance_frozen(self.state.tuning.transition, iterations, skip, |_, _| false)
    }

    /// Likewise with any `transition`, until `must_stop` says so.
    fn advance_frozen(
        &mut self,
        transition: Transition,
        iterations: usize,
        skip: usize,
        must_stop: fn(&Reporter, &Budget) -> bool,
    ) -> Result<Block> {
        let steps = transition.steps(self.chains.iteration(), iterations);
        let advance = Advance { skip, ..transition.advance(&steps) };
        self.chains.advance(&advance, &|| must_stop(&self.reporter, &self.budget))
    }
}
