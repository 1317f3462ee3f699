//! Where a run has got to. With the draws so far, this is all that it needs to go on.

use serde::{Deserialize, Serialize};

use super::exploration::Exploration;
use super::reparameterization::Reparameterization;
use super::stopping::Attempts;
use crate::adapt::Tuning;
use crate::ensemble::{Block, Config, Draw, Ending, Snapshot};
use crate::fit::{self, Limit};

pub(super) struct State {
    /// The kernel that makes the draws.
    pub config: Config,
    pub tuning: Tuning,
    pub warmup: WarmupLog,
    pub reparameterization: Reparameterization,
    pub exploration: Exploration,
    /// The chains at their last kept draw.
    pub snapshot: Snapshot,
    pub attempts: Attempts,
    pub tally: Tally,
    /// Iterations for each kept draw.
    pub thin: usize,
    /// The draws of each chain at the next look.
    pub goal: usize,
}

/// What came before the first kept draw, discarded draws included.
#[derive(Clone, Default)]
pub(super) struct WarmupLog {
    pub iterations: usize,
    pub gradients: u64,
    pub history: Vec<fit::Window>,
    /// The limit that cut the last warm-up short, if one did.
    pub limit: Option<Limit>,
}

/// Sums over the transitions since the last warm-up.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    /// Kept draws of each chain.
    pub draws: usize,
    /// Over the kept draws, each standing for the iterations that led to it.
    pub acceptance: f64,
    pub divergences: u64,
    /// Kept draws whose trajectory hit a wall.
    pub outside: u64,
    pub gradients: u64,
}

impl State {
    /// That of a run which has not begun.
    pub fn new(config: Config, tuning: Tuning) -> Self {
        Self {
            config,
            tuning,
            warmup: WarmupLog::default(),
            reparameterization: Reparameterization::default(),
            exploration: Exploration::default(),
            snapshot: Snapshot::default(),
            attempts: Attempts::default(),
            tally: Tally::default(),
            thin: 1,
            goal: 0,
        }
    }

    /// The mean steps of a transition at the end of warm-up.
    pub fn mean_steps(&self) -> f64 {
        self.warmup.history.last().map_or(1.0, |window| window.steps)
    }

    /// The iterations of each chain since warm-up.
    pub fn iterations(&self) -> usize {
        self.tally.draws * self.thin
    }

    /// Moves on to the last draw of a block, in which this many iterations were `asked` for.
    pub fn count(&mut self, block: &Block, asked: usize) {
        let Some(last) = block.draws().next_back() else { return };
        self.exploration.count(block, self.config.chains);
        let Self { tally, thin, snapshot, .. } = self;
        let ended = |ending| block.draws().flat_map(Draw::endings).filter(|&found| found == ending).count() as u64;
        // One running sum, which does not depend on where blocks end.
        block.draws().flat_map(Draw::acceptances).for_each(|acceptance| tally.acceptance += *thin as f64 * acceptance);
        tally.divergences += match block.iterations == asked {
            true => block.totals.divergences.iter().sum(),
            // The totals include transitions that some chains made after the last draw.
            false => *thin as u64 * ended(Ending::Diverged),
        };
        tally.outside += ended(Ending::Outside);
        tally.gradients += block.gradients;
        tally.draws += block.draws().len();
        last.positions().clone_into(&mut snapshot.positions);
        snapshot.iteration += (block.draws().len() * *thin) as u64;
    }
}
