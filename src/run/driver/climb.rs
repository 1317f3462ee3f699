//! The driver lends the chains' kernel to the climbs for a start at the mode.

use super::Driver;
use crate::adapt::Seen;
use crate::approximate::{Height, Terrain, by_coordinate};
use crate::error::{Error, Result};
use crate::model::column;
use crate::run::starts::{FIRST_PASSES, STARTED_ONE_IN};
use crate::run::{Phase, SearchChoice, summit};

/// The model as the chains' kernel computes it, on their device and in their precision.
struct Lent<'d, 'a> {
    driver: &'d mut Driver<'a>,
    most_passes: f64,
}

impl Terrain for Lent<'_, '_> {
    fn heights(&mut self, points: &[Vec<f64>]) -> Result<Vec<Height>> {
        let driver = &mut *self.driver;
        let chains = driver.chains.count();
        let mut heights = Vec::with_capacity(points.len());
        for batch in points.chunks(chains) {
            let filled = Vec::from_iter(batch.iter().cycle().take(chains).cloned());
            let stop = || driver.reporter.cancelled() || driver.budget.reached(Phase::Warmup).is_some();
            let found = if stop() {
                None
            } else {
                driver.chains.try_positions(&by_coordinate(&filled), self.most_passes, &stop)?
            };
            let found = found.ok_or(Error::Interrupted)?;
            driver.budget.gradients += chains as u64;
            driver.rule_on_suspects()?;
            let height = |at: usize| Height::new(found.log_densities[at], column(&found.gradients, chains, at));
            heights.extend((0..batch.len()).map(height));
        }
        Ok(heights)
    }
}

impl Lent<'_, '_> {
    /// Allows a solver twice the passes with which the cheaper starts get by, so that no wild step stalls a block.
    fn limit_passes(&mut self, starts: &[Vec<f64>]) -> Result<()> {
        let finished = |heights: Vec<Height>| heights.iter().filter(|height| height.log_density.is_finite()).count();
        while self.driver.model.has_loops() && STARTED_ONE_IN * finished(self.heights(starts)?) < starts.len() {
            self.most_passes *= 2.0;
        }
        self.most_passes *= 2.0;
        Ok(())
    }

    fn find(&mut self, starts: &[Vec<f64>]) -> Result<Option<summit::Summit>> {
        self.limit_passes(starts)?;
        let seed = self.driver.state.config.seed;
        let Some(summit) = summit::find(self, starts, seed)? else { return Ok(None) };
        let is_usable = self.heights(&summit.points)?.iter().all(|height| height.log_density.is_finite());
        Ok(is_usable.then_some(summit))
    }
}

impl Driver<'_> {
    /// Moves the chains to around the mode if the posterior is nearly normal there, and otherwise leaves them be.
    pub(super) fn climb(&mut self) -> Result<Seen> {
        // Without the search, only chains from far apart can show a second mode. A hierarchy's mode is nowhere typical.
        if self.settings.search == SearchChoice::Off || self.written.roles().is_hierarchical() {
            return Ok(Seen::Nothing);
        }
        let positions = self.chains.points()?.positions;
        let chains = self.chains.count();
        let starts = Vec::from_iter((0..chains).map(|chain| column(&positions, chains, chain)));
        match (Lent { driver: self, most_passes: FIRST_PASSES }).find(&starts) {
            // The chains are at the last points that they were lent for.
            Ok(Some(summit)) => self.chains.set_metric(&summit.metric).map(|()| Seen::AtMode),
            Ok(None) | Err(Error::Interrupted) => self.place(&positions).map(|()| Seen::Nothing),
            Err(error) => Err(error),
        }
    }
}
