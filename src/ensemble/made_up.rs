//! Blocks that no kernel made, for testing the rules that read them.

use super::layout::{Row, Sizes};
use super::{Block, Ending, Moments, Recording};
use crate::diagnostics::moments;

/// One transition of one chain.
#[derive(Clone)]
pub struct MadeUp {
    pub position: Vec<f64>,
    pub gradient: Vec<f64>,
    pub log_density: f64,
    pub acceptance: f64,
    pub steps: u32,
    pub ending: Ending,
}

impl Block {
    /// The block that recorded all of these transitions, given as `[draw][chain]`.
    pub(crate) fn made_up(draws: &[Vec<MadeUp>]) -> Self {
        let chains = draws[0].len();
        let dimension = draws[0][0].position.len();
        let recording = Recording { gradients: true, moments: true, ..Recording::POSITIONS };
        let mut block = Self::new(chains, Sizes { dimension, discrete: 0 }, recording, chains);
        block.iterations = draws.len();
        for draw in draws {
            let mut statistics = vec![0.0; Row::Vectors as usize * chains];
            for (chain, made) in draw.iter().enumerate() {
                statistics[Row::LogDensity as usize * chains + chain] = made.log_density;
                statistics[Row::Acceptance as usize * chains + chain] = made.acceptance;
                statistics[Row::Ending as usize * chains + chain] = f64::from(made.ending as u8);
                block.totals.acceptance[chain] += made.acceptance;
                block.totals.steps[chain] += u64::from(made.steps);
                block.totals.divergences[chain] += u64::from(made.ending == Ending::Diverged);
            }
            let positions = (0..dimension).flat_map(|index| draw.iter().map(move |made| made.position[index]));
            let gradients = (0..dimension).flat_map(|index| draw.iter().map(move |made| made.gradient[index]));
            block.rows.push([statistics, positions.chain(gradients).collect()]);
        }
        let moments_from = |first: usize| {
            let of = |at: usize| moments(&Vec::from_iter(block.rows.iter().map(|[_, vectors]| vectors[at])));
            let found = (first..first + dimension * chains).map(of);
            let (means, squares) = found.map(|(mean, variance)| (mean, variance * draws.len() as f64)).unzip();
            Moments { means, squares }
        };
        [block.position_moments, block.gradient_moments] = [0, dimension * chains].map(moments_from);
        block
    }
}
