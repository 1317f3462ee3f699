//! The driver after warm-up: it makes draws with the frozen transition, and looks at them.

use std::time::Instant;

use super::Driver;
use crate::adapt::{self, Retune, Transition};
use crate::diagnostics::greatest;
use crate::draws::Role;
use crate::ensemble::{Advance, Block};
use crate::error::Result;
use crate::exec::DeviceKind;
use crate::fit::Seconds;
use crate::run::budget::Budget;
use crate::run::draw_counts::{DrawCounts, wanted_ess};
use crate::run::hurry::Summaries;
use crate::run::state::State;
use crate::run::stopping::{Attempts, Look, Next};
use crate::run::{Phase, unheeded};
use crate::verdict::{self, Verdict};

/// Once the draws in memory are this many times sparser than those made, more would not lower their R-hat.
const SPARSEST_HELD: usize = 8;

/// The outcome of a look. Unless `next` is to stop, it may cover only the parameters.
pub(super) struct Judgement {
    pub summaries: Summaries,
    pub verdict: Verdict,
    pub next: Next,
    /// With this look counted.
    attempts: Attempts,
}

pub(super) struct MissedRhat {
    pub column: usize,
    pub value: f64,
    pub target: f64,
}

impl Driver<'_> {
    fn draw_counts(&self) -> DrawCounts<'_> {
        DrawCounts {
            model: self.model,
            settings: self.settings,
            state: &self.state,
            device: self.chains.device().kind(),
            wanted_ess: wanted_ess(self.settings, self.collector.held.room()),
            room: self.collector.held.room_in_chain(),
        }
    }

    /// Ends the warm-up where the chains are now, and plans the draws up to the first look.
    pub(super) fn plan_draws(&mut self) -> Result<()> {
        self.model.unload_large_reference();
        let counts = self.draw_counts();
        self.state.thin = counts.thinning(self.collector.held.leading_columns(counts.usual()));
        self.state.goal = self.draw_counts().first_goal();
        self.state.snapshot = self.chains.snapshot()?;
        self.state.config = self.chains.config();
        self.state.warmup.gradients = self.budget.gradients;
        self.seconds = Seconds { warmup: self.budget.seconds() - self.chains.load_seconds(), ..Seconds::default() };
        Ok(())
    }

    /// Draws until the goal, a cancellation, or the end of the budget.
    pub(super) fn draw(&mut self) -> Result<()> {
        let iterations = self.state.goal.saturating_sub(self.state.tally.draws) * self.state.thin;
        self.before_moving(iterations as f64 * self.state.mean_steps(), |_| Ok(()))?;
        let started = Instant::now();
        self.collector.held.plan(self.state.goal);
        self.seconds.generated += started.elapsed().as_secs_f64();
        self.reporter.enter(Phase::Sampling, self.state.iterations(), Some(self.state.goal * self.state.thin));
        let transition = self.state.tuning.transition;
        let is_late = |budget: &Budget| budget.is_late(Phase::Sampling);
        let mut last = None;
        // The gradients are consulted only between stretches, whose lengths do not depend on the clock as blocks' do.
        while let stretch @ 1.. = self.next_stretch() {
            let end = self.state.tally.draws + stretch;
            while self.state.tally.draws < end && !self.is_stopped() {
                let draws = (end - self.state.tally.draws).min(self.collector.block_draws());
                last = self.next_block(transition, draws, last, is_late)?;
            }
        }
        if self.state.tally.draws == 0 && !self.reporter.cancelled() {
            // A run that is out of time still makes one cheap draw, so that there is something to give a verdict on.
            last = self.next_block(transition.cheapest(), 1, None, Budget::is_overdue)?;
        }
        self.next_block(transition, 0, last, is_late)?;
        if self.state.tally.draws == 0 { Err(self.stopped_before("its first draw")) } else { Ok(()) }
    }

    fn is_stopped(&self) -> bool {
        self.reporter.cancelled() || self.budget.is_late(Phase::Sampling)
    }

    /// How many draws of each chain to make next, short of the goal and of the gradients that are left.
    fn next_stretch(&self) -> usize {
        let State { goal, tally, thin, .. } = self.state;
        let gradients_a_draw = self.state.mean_steps() * (thin * self.chains.count()) as f64;
        let affordable = (self.budget.gradients_left() / gradients_a_draw).ceil() as usize;
        let most = self.draw_counts().block();
        if self.is_stopped() { 0 } else { affordable.min(most).min(goal - tally.draws) }
    }

    /// Makes this many draws, if any, while the collector takes the `last` block.
    fn next_block(
        &mut self,
        transition: Transition,
        draws: usize,
        last: Option<Block>,
        is_too_late: fn(&Budget) -> bool,
    ) -> Result<Option<Block>> {
        // Storing a block without draws would replace an earlier result with nothing.
        let last = last.filter(|block| block.draws().len() > 0);
        let record = self.collector.stores().then(|| self.record());
        // The CPU's threads are busy with the chains, and gain only when there is a disk to wait for.
        let overlaps = self.chains.device().kind() != DeviceKind::Cpu || self.collector.stores();
        let Self { model, chains, budget, reporter, collector, state, seconds, .. } = self;
        let steps = transition.steps(chains.iteration(), draws * state.thin);
        let advance = Advance { skip: state.thin - 1, thin: state.thin, ..transition.advance(&steps) };
        let stop = || reporter.cancelled() || is_too_late(budget);

        let mut sampling_seconds = 0.0;
        let collect = || last.map_or(Ok(()), |block| collector.collect(model, &block, state, record, seconds));
        let make = || {
            let started = Instant::now();
            let block = (draws > 0).then(|| chains.advance(&advance, &stop));
            sampling_seconds = started.elapsed().as_secs_f64();
            block
        };
        let block = beside(collect, make, overlaps)?.transpose()?;
        self.seconds.sampling += sampling_seconds;
        if let Some(block) = &block {
            self.account_for(block)?;
            self.state.count(block, steps.len());
        }
        Ok(block)
    }

    /// Judges the draws. Where most columns are derived, they are summarised only if the parameters would end the run.
    pub(super) fn look(&mut self) -> Judgement {
        let started = Instant::now();
        let parameters = self.model.columns_up_to(Role::Parameter);
        let all = self.model.columns().len();
        let first = if self.must_stop() || all <= 2 * parameters { all } else { parameters };
        let mut judgement = self.judge(Summaries::default(), first);
        if judgement.next == Next::Stop && first < all {
            judgement = self.judge(judgement.summaries, all);
        }
        if judgement.next != Next::Stop {
            self.state.attempts = judgement.attempts;
        }
        self.reporter.progress.ess = Some(judgement.verdict.least_ess).filter(|ess| ess.is_finite());
        self.seconds.diagnostics += started.elapsed().as_secs_f64();
        judgement
    }

    pub(super) fn must_stop(&self) -> bool {
        self.reporter.cancelled() || self.budget.reached(Phase::Sampling).is_some()
    }

    /// The greatest split R-hat, if it is not under a target that was given. Thinned columns have too few draws to count.
    pub(super) fn missed_rhat(&self, summaries: &Summaries) -> Option<MissedRhat> {
        let target = self.settings.target_rhat?;
        let whole = summaries.rows.iter().take(self.collector.held.draws().columns.len());
        let (column, value) = greatest(whole.map(|summary| summary.rhat).enumerate())?;
        (value >= target).then_some(MissedRhat { column, value, target })
    }

    /// Judges this many `columns`, of which the first ones have `summaries` already.
    fn judge(&self, mut summaries: Summaries, columns: usize) -> Judgement {
        let Self { state, collector, .. } = self;
        let held = &collector.held;
        summaries.extend(held, columns, &state.tuning.superchains, || self.is_stopped());
        let verdict =
            verdict::examine(self.model.columns(), held.draws(), held.thinned(), &summaries.rows, &self.record());
        let can = |reason| self.budget.can_start_over() && adapt::can_retune(&self.task, &state.tuning, reason);
        // Between stationary chains, R² - 1 falls as one over their length.
        let excess = |rhat: f64| rhat * rhat - 1.0;
        let is_sparse = SPARSEST_HELD * held.draws().len() <= state.tally.draws;
        let missed = self.missed_rhat(&summaries).filter(|_| !is_sparse);
        let look = Look {
            rhat_shortfall: missed.map_or(0.0, |MissedRhat { value, target, .. }| excess(value) / excess(target)),
            verdict: &verdict,
            wanted_ess: wanted_ess(self.settings, held.room()),
            chains: self.chains.count(),
            draws: state.tally.draws,
            room: held.room_in_chain(),
            is_sparse,
            relative_length: state.iterations() as f64 / state.warmup.iterations as f64,
            is_cautious: state.tuning.experience.caution > 0,
            missed_acceptance: unheeded::missed_acceptance(&self.task, state),
            has_untried_neck: self.has_untried_neck(&summaries.rows),
            can_draw_more: self.settings.draws.is_none(),
            can_warm_longer: can(Retune::Longer),
            can_shrink_steps: can(Retune::Smaller),
        };
        let mut attempts = state.attempts;
        let next = if self.must_stop() { Next::Stop } else { attempts.next(&look) };
        Judgement { summaries, verdict, next, attempts }
    }
}

/// Does both jobs: the first on another thread if `overlap`, and otherwise before the second.
fn beside<T>(job: impl FnOnce() -> Result<()> + Send, own: impl FnOnce() -> T, overlap: bool) -> Result<T> {
    if !overlap {
        return job().map(|()| own());
    }
    let mut outcome = Ok(());
    let value = rayon::in_place_scope(|scope| {
        scope.spawn(|_| outcome = job());
        own()
    });
    outcome.map(|()| value)
}
