//! All that a run needs to go on from the end of a block, besides the draws so far.

use serde::{Deserialize, Serialize};

use super::chains::Saved;
use super::stopping::Attempts;
use super::warmup::Tuning;
use crate::ensemble::{Block, Draw, Ending, Sampler};
use crate::exec::Precision;

/// It is stored with the draws, so its fields are part of the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub chains: usize,
    pub seed: u64,
    pub sampler: Sampler,
    pub precision: Precision,
    pub tuning: Tuning,
    pub saved: Saved,
    pub attempts: Attempts,
    pub tally: Tally,
    /// The draws of each chain at the next look.
    pub goal: usize,
    /// Gradients before the first kept draw.
    pub warmup_gradients: u64,
}

/// Sums over the transitions since the last warm-up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    /// Kept draws of each chain.
    pub draws: usize,
    pub acceptance: f64,
    pub divergences: u64,
    /// Kept draws whose trajectory hit a wall.
    pub outside: u64,
    pub gradients: u64,
}

impl Checkpoint {
    /// The state of a run that has not begun.
    pub fn new(chains: usize, seed: u64, sampler: Sampler, precision: Precision, tuning: Tuning) -> Self {
        let (saved, attempts, tally) = Default::default();
        Self { chains, seed, sampler, precision, tuning, saved, attempts, tally, goal: 0, warmup_gradients: 0 }
    }

    /// Whether it belongs after this many draws of this many chains.
    pub fn describes(&self, chains: usize, draws: usize) -> bool {
        let labels = &self.tuning.superchains;
        let labelled = labels.is_empty() || (labels.len() == chains && labels.iter().all(|&k| (k as usize) < chains));
        self.chains == chains && self.tuning.thin > 0 && self.tally.draws == draws && labelled
    }

    /// Moves on to the last draw of a block, which is `complete` unless it was cut short.
    pub fn count(&mut self, block: &Block, complete: bool, first_iteration: u64) {
        let Some(last) = block.draws().next_back() else { return };
        let (tally, thin, draws) = (&mut self.tally, self.tuning.thin, block.draws().len());
        let ended = |ending| block.draws().flat_map(Draw::endings).filter(|&found| found == ending).count() as u64;
        if complete {
            tally.acceptance += block.totals.acceptance.iter().sum::<f64>();
            tally.divergences += block.totals.divergences.iter().sum::<u64>();
        } else {
            // The totals include transitions that some chains made after the last draw.
            tally.acceptance += thin as f64 * block.draws().flat_map(Draw::acceptances).sum::<f64>();
            tally.divergences += thin as u64 * ended(Ending::Diverged);
        }
        tally.outside += ended(Ending::Outside);
        tally.gradients += block.gradients;
        tally.draws += draws;
        last.positions().clone_into(&mut self.saved.positions);
        self.saved.iteration = first_iteration + (draws * thin) as u64;
    }
}
