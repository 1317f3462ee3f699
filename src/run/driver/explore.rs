//! The driver between warm-up and sampling: it looks for mass elsewhere, and lets the chains reach what it finds.

use super::{Driver, load, on_fault};
use crate::adapt::{self, Adapt, Tuning};
use crate::ensemble::{Config, Snapshot};
use crate::error::{Error, Result};
use crate::model::{Atlas, column};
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

impl Driver<'_> {
    pub(super) fn explore(&mut self) -> Result<()> {
        if self.settings.search == SearchChoice::Off || self.task.dimension == 0 {
            return Ok(());
        }
        if self.settings.keeps_bounds() {
            self.reporter.note("only --bounds transform searches for other modes and wide tails".into());
            return Ok(());
        }
        if self.state.warmup.limit.is_some() {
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
        let modes = if has_modes { atlas.modes() } else { 1 };
        if !self.can_use_charts() {
            self.state.exploration.missed = Some(Missed::Unreached { modes });
            return Ok(());
        }
        let found =
            if has_modes { Exploration::of(self.model, &atlas, &positions, twins)? } else { Exploration::default() };
        self.state.exploration = Exploration { atlas: Some(atlas.clone()), missed, ..found };
        self.reporter.note(announcement(&atlas, modes));
        self.move_into(atlas, &positions)
    }

    /// Where the chains are. They are left as they were.
    fn home(&mut self) -> Result<Home> {
        let chains = self.chains.count();
        let points = |positions: &[f64]| {
            Vec::from_iter((0..chains.min(SHOWN_POINTS)).map(|chain| column(positions, chains, chain)))
        };
        let snapshot = self.chains.snapshot()?;
        let mut rows = vec![points(&snapshot.positions)];
        if chains < FEWEST_POINTS || self.task.discrete > 0 {
            let block = self.idle(SHOWN_POINTS.div_ceil(chains).max(ROWS_FOR_INTS), 0)?;
            self.budget.gradients += block.gradients;
            rows.extend(block.draws().map(|draw| points(draw.positions())));
            self.chains.restore(&snapshot)?;
        }
        Ok(Home::new(&rows, &snapshot.metric, self.task.dimension))
    }

    /// Charts change the units, in which a given step size or metric would mean something else.
    fn can_use_charts(&self) -> bool {
        let task = &self.task;
        let is_given = task.step_size.is_some()
            || task.adapt == Adapt::None
            || task.iterations.is_some_and(|count| count < SHORT_WARMUP);
        !is_given && task.given_metric().is_none() && !task.first_sampler().capabilities().uses_curvature
    }

    /// Goes on with the model as the atlas shows it, from these positions, and warms up again.
    fn move_into(&mut self, atlas: Atlas, positions: &[Vec<f64>]) -> Result<()> {
        let chains = self.chains.count();
        self.model = self.charted.get_or_init(|| self.model.with_atlas(Some(atlas)));
        self.task = self.settings.task(self.model, chains)?;
        let sampler = Tuning::new(&self.task).transition.sampler;
        let config = Config { sampler, ..self.chains.config() };
        // The count of iterations goes on, so that no random numbers repeat.
        let iteration = self.chains.iteration();
        self.chains = load(self.model, self.chains.device().clone(), config, on_fault(self.settings))?;
        self.chains.restore(&Snapshot { iteration, ..Default::default() })?;
        self.place(&by_coordinate(&Vec::from_iter(positions.iter().cycle().take(chains).cloned())))?;
        self.warm_up(adapt::strategy(&self.task, None))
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
