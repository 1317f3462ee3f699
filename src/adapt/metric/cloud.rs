//! The draws that a metric is fitted to, as matrices.

use faer::Mat;

use super::Evidence;
use crate::diagnostics::{mean, moments, sum_pairs};
use crate::ensemble::Draw;

/// Draws in rows, and the gradients there. Without gradients the metric is the covariance of the draws.
#[derive(Clone)]
pub struct Cloud {
    pub positions: Mat<f64>,
    pub gradients: Option<Mat<f64>>,
    /// How many of the draws differ: a rejection repeats one.
    pub distinct: usize,
}

impl Cloud {
    /// Up to about `most` of the draws, the latest first.
    pub fn of<'a>(evidence: &Evidence<'a>, most: usize, with_gradients: bool) -> Self {
        let window = evidence.window;
        let mut chains = window.watched(evidence.chains);
        chains.truncate(most);
        let latest = window.block.draws().rev().take(evidence.draws);
        let spacing = (latest.len() * chains.len()).div_ceil(most);
        let draws: Vec<Draw> = latest.step_by(spacing).collect();
        let gather = |vector: fn(Draw<'a>) -> &'a [f64]| {
            let mut matrix = Mat::zeros(draws.len() * chains.len(), window.dimension());
            for index in 0..window.dimension() {
                for (rows, &draw) in matrix.col_as_slice_mut(index).chunks_mut(chains.len()).zip(&draws) {
                    let values = &vector(draw)[index * window.block.watched..];
                    rows.iter_mut().zip(&chains).for_each(|(row, &chain)| *row = values[chain]);
                }
            }
            matrix
        };
        let positions = gather(Draw::positions);
        let mut firsts: Vec<u64> = positions.col_as_slice(0).iter().map(|x| x.to_bits()).collect();
        firsts.sort_unstable();
        firsts.dedup();
        Self { positions, gradients: with_gradients.then(|| gather(Draw::gradients)), distinct: firsts.len() }
    }

    /// Adds the leading draws of an earlier cloud, until there are `wanted` in all.
    pub fn top_up(&mut self, earlier: &Self, wanted: usize) {
        let added = wanted.saturating_sub(self.positions.nrows()).min(earlier.positions.nrows());
        if added == 0 || self.gradients.is_some() != earlier.gradients.is_some() {
            return;
        }
        let stack = |own: &Mat<f64>, more: &Mat<f64>| faer::concat![[own], [more.subrows(0, added)]];
        self.positions = stack(&self.positions, &earlier.positions);
        self.gradients = self.gradients.as_ref().zip(earlier.gradients.as_ref()).map(|(own, more)| stack(own, more));
        self.distinct += earlier.distinct * added / earlier.positions.nrows();
    }

    /// The mean over coordinates of `-Cov(x, g)`.
    pub fn virial(&self) -> Option<f64> {
        let gradients = self.gradients.as_ref()?;
        Some(mean((0..gradients.ncols()).map(|index| {
            let positions = self.positions.col_as_slice(index);
            let (centre, _) = moments(positions);
            -sum_pairs(positions, gradients.col_as_slice(index), |x, g| (x - centre) * g) / positions.len() as f64
        })))
    }

    /// The variance of each coordinate.
    pub fn variances(&self) -> Vec<f64> {
        (0..self.positions.ncols()).map(|index| moments(self.positions.col_as_slice(index)).1).collect()
    }
}
