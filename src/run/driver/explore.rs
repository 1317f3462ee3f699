//! The driver between warm-up and sampling: it looks for mass elsewhere, and lets the chains reach what it finds.

use super::Driver;
use crate::adapt::{self, Adapt, Retune};
use crate::error::{Error, Result};
use crate::model::Atlas;
use crate::run::exploration::Exploration;
use crate::run::{Phase, SearchChoice};
use crate::search::{self, Discovery, Home, Request, by_coordinate};
use crate::verdict::Missed;

/// The search is shown about this many points. It needs at least the fewer, and several of each chain to judge ints.
const SHOWN_POINTS: usize = 64;
const FEWEST_POINTS: usize = 16;
const ROWS_FOR_INTS: usize = 4;
/// After a fixed warm-up that is shorter than this, the chains may not show where charts should go.
const SHORT_WARMUP: usize = 100;
/// The gradients of the shortest search: its scan of the tails, and 24 climbs of 40 steps.
const SHORTEST_SEARCH: f64 = 2000.0;
/// A search of this many operations takes a core a few seconds.
const DEAR_SEARCH: f64 = 2e10;

impl Driver<'_> {
    pub(super) fn explore(&mut self) -> Result<()> {
        if self.settings.search == SearchChoice::Off || self.task.dimension == 0 {
            return Ok(());
        }
        if self.settings.keeps_bounds() {
            self.reporter.note("only --bounds transform searches for other modes and wide tails".into());
            return Ok(());
        }
        if self.state.warmup.limit.is_some() || self.search_would_dwarf_run() {
            self.state.exploration.missed = Some(Missed::Unfinished);
            return Ok(());
        }
        let home = self.home()?;
        let request = Request {
            warmup_gradients: self.budget.gradients as f64 / self.chains.count() as f64,
            seed: self.state.config.seed,
            tempers: self.settings.search == SearchChoice::Temper,
        };
        let must_stop = || self.reporter.cancelled() || self.budget.is_late(Phase::Warmup);
        let Discovery { atlas, missed, has_modes, twins, gradients } =
            search::search(self.model, &home, request, &must_stop)?;
        if self.reporter.cancelled() {
            return Err(Error::Interrupted);
        }
        self.budget.gradients += gradients;
        self.state.exploration.missed = missed.clone();
        let Some((atlas, positions)) = atlas else { return Ok(()) };
        // What looks like a slope may be a neck, and the variables cannot change once there are charts.
        if self.untried_scales().next().is_some() && adapt::can_retune(&self.task, &self.state.tuning, Retune::Longer) {
            self.state.reparameterization.count_retune(true);
            self.retune(Retune::Longer)?;
            return self.explore();
        }
        let modes = if has_modes { atlas.modes() } else { 1 };
        if !self.can_use_charts() {
            self.state.exploration.missed = Some(Missed::Unreached { modes });
            return Ok(());
        }
        let found =
            if has_modes { Exploration::of(self.model, &atlas, &positions, twins)? } else { Exploration::default() };
        self.state.exploration = Exploration { atlas: Some(atlas.clone()), missed, ..found };
        self.reporter.note(announcement(&atlas, modes));
        let positions = Vec::from_iter(positions.iter().cycle().take(self.chains.count()).cloned());
        self.move_into(self.model.with_atlas(atlas), &by_coordinate(&positions))?;
        self.warm_up(adapt::strategy(&self.task, None))
    }

    /// Whether the run is a few fixed gradients of a dear model, which a search could only flag, and far more slowly.
    /// It is then flagged for the lack of one.
    fn search_would_dwarf_run(&self) -> bool {
        let (Some(draws), Some(steps)) = (self.settings.draws, self.state.tuning.transition.fixed_steps) else {
            return false;
        };
        let gradients = self.budget.gradients as f64 + self.chains.count() as f64 * draws as f64 * f64::from(steps);
        !self.can_use_charts()
            && gradients < SHORTEST_SEARCH
            && SHORTEST_SEARCH * self.model.cost() as f64 > DEAR_SEARCH
    }

    /// Where the chains are. They are left as they were.
    fn home(&mut self) -> Result<Home> {
        let chains = self.chains.count();
        let needs_more = chains < FEWEST_POINTS || self.task.discrete > 0;
        let more = if needs_more { SHOWN_POINTS.div_ceil(chains).max(ROWS_FOR_INTS) } else { 0 };
        let rows = self.glimpse(self.state.tuning.transition, SHOWN_POINTS, more)?;
        Ok(Home::new(&rows, &self.chains.metric()?, self.task.dimension))
    }

    /// Charts change the units, in which a given step size or metric would mean something else.
    fn can_use_charts(&self) -> bool {
        let task = &self.task;
        let is_given = task.step_size.is_some()
            || task.adapt == Adapt::None
            || task.iterations.is_some_and(|count| count < SHORT_WARMUP);
        !is_given && task.given_metric().is_none() && !task.first_sampler().capabilities().uses_curvature
    }
}

fn announcement(atlas: &Atlas, modes: usize) -> String {
    match (modes, atlas.rungs) {
        (1, _) if atlas.charts.len() == 1 => "the search found one place with mass, and moved the chains there".into(),
        (1, _) => "the search found a wide tail or a long slope, which the chains reach by jumps".into(),
        (_, 0 | 1) => format!("the search found {modes} modes, between which the chains jump"),
        (_, rungs) => format!("the search found {modes} modes, which the chains reach by tempering on {rungs} rungs"),
    }
}
