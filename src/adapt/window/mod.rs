//! What one window of warm-up shows: who lags, where the chains are, and how fast they mix.

mod mixing;
mod places;
mod stragglers;

pub use mixing::Mixing;
pub use places::{climbers, outposts};
pub use stragglers::{Standing, straggling_depth};

use crate::diagnostics::{geometric_mean, mean, quantile};
use crate::ensemble::{Block, Draw, Ending};

/// A run of transitions, with at least one recorded draw.
pub struct Window {
    pub block: Block,
    /// The steps that led to each recorded draw, where all chains take the same.
    pub steps: Vec<u32>,
    /// The iterations that the block's moments cover.
    pub span: usize,
    /// Each chain's step size at the end, or what its dual averaging had settled on.
    pub step_sizes: Vec<f64>,
    /// The scale of each continuous coordinate under the metric.
    pub scales: Vec<f64>,
}

/// One chain's gradient in one coordinate, over a window.
#[derive(Clone, Copy)]
struct Slope {
    mean: f64,
    variance: f64,
}

impl Window {
    pub(super) fn chains(&self) -> usize {
        self.step_sizes.len()
    }

    pub(super) fn dimension(&self) -> usize {
        self.scales.len()
    }

    pub(super) fn iterations(&self) -> usize {
        self.block.iterations
    }

    pub(super) fn has_gradients(&self) -> bool {
        self.block.draws().all(|draw| !draw.gradients().is_empty())
    }

    /// Those of the chains whose vectors were recorded, or all of those if there are none.
    pub(super) fn watched(&self, chains: &[usize]) -> Vec<usize> {
        let watched: Vec<usize> = chains.iter().copied().filter(|&chain| chain < self.block.watched).collect();
        if watched.is_empty() { (0..self.block.watched).collect() } else { watched }
    }

    /// Each chain's last log density.
    pub fn log_densities(&self) -> &[f64] {
        self.block.draws().next_back().map_or(&[], Draw::log_densities)
    }

    /// The same, with NaN as the lowest.
    fn levels(&self) -> Vec<f64> {
        self.log_densities().iter().map(|level| level.max(f64::NEG_INFINITY)).collect()
    }

    /// The chains, from the one with the highest log density.
    pub(super) fn ranking(&self) -> Vec<usize> {
        let levels = self.levels();
        let mut order: Vec<usize> = (0..self.chains()).collect();
        order.sort_unstable_by(|&a, &b| levels[b].total_cmp(&levels[a]).then(a.cmp(&b)));
        order
    }

    /// The median log density of the given chains.
    pub(super) fn median_log_density(&self, chains: &[usize]) -> f64 {
        let log_densities = self.log_densities();
        quantile(&Vec::from_iter(chains.iter().map(|&chain| log_densities[chain])), 0.5)
    }

    /// The share of recorded transitions that ended so.
    pub(super) fn share(&self, ending: Ending) -> f64 {
        mean(self.block.draws().flat_map(Draw::endings).map(|found| f64::from(found == ending)))
    }

    /// The mean acceptance probability of the given chains. Where trajectories hit a wall, which no step size would
    /// prevent, it is that of all other recorded transitions.
    pub(super) fn acceptance(&self, chains: &[usize]) -> f64 {
        if self.share(Ending::Outside) == 0.0 {
            return mean(chains.iter().map(|&chain| self.block.totals.acceptance[chain])) / self.iterations() as f64;
        }
        let transitions = self.block.draws().flat_map(|draw| draw.acceptances().iter().zip(draw.endings()));
        mean(transitions.filter(|(_, ending)| *ending != Ending::Outside).map(|(acceptance, _)| *acceptance))
    }

    /// The mean steps of a transition.
    pub fn mean_steps(&self) -> f64 {
        mean(self.block.totals.steps.iter().map(|&steps| steps as f64)) / self.iterations() as f64
    }

    pub fn typical_step_size(&self) -> f64 {
        geometric_mean(&self.step_sizes)
    }

    fn slope(&self, index: usize, chain: usize) -> Slope {
        let moments = &self.block.gradient_moments;
        let at = index * self.chains() + chain;
        Slope { mean: moments.means[at], variance: moments.squares[at] / self.span as f64 }
    }
}
