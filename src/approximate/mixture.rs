//! An approximation as a source of draws, and those draws weighed against the posterior.
//!
//! A draw is a function of its index, so none is held: the few numbers that judge it are, and it is made again when wanted.

use std::ops::Range;

use rayon::prelude::*;

use super::Landscape;
use super::normal::{Normal, standard};
use crate::diagnostics::log_sum_exp;
use crate::error::Result;

/// The numbers in a block of draws, and the range of its draws.
const BLOCK_VALUES: usize = 1 << 21;
const BLOCK_DRAWS: (usize, usize) = (64, 1024);
/// The numbers that are worth a thread.
const THREAD_VALUES: usize = 1 << 14;

/// Equal shares of some normals. Draw `i` comes from normal `i` modulo their number.
pub struct Mixture {
    pub normals: Vec<Normal>,
    pub seed: u64,
}

/// The first draws of a mixture, beside the posterior.
#[derive(Default)]
pub struct Weighing {
    /// The log density of the posterior at each, and that of the mixture.
    pub posterior: Vec<f64>,
    pub approximate: Vec<f64>,
    /// The moments of the draws as they are, and with their importance weights.
    plain: Moments,
    weighted: Moments,
}

/// How far importance weights move one coordinate.
#[derive(Clone, Copy, Debug)]
pub struct Distortion {
    /// The posterior's mean less the draws', in the posterior's standard deviations.
    pub shift: f64,
    /// The posterior's standard deviation over the draws'.
    pub ratio: f64,
}

/// Weighted sums of the offsets from a centre. The weights are relative to the greatest so far.
#[derive(Default)]
struct Moments {
    log_unit: Option<f64>,
    weight: f64,
    sums: Vec<[f64; 2]>,
}

impl Moments {
    fn add(&mut self, point: &[f64], centre: &[f64], log_weight: f64) {
        if !log_weight.is_finite() {
            return;
        }
        let unit = self.log_unit.get_or_insert(log_weight);
        if log_weight > *unit {
            let factor = (std::mem::replace(unit, log_weight) - log_weight).exp();
            self.weight *= factor;
            self.sums.as_flattened_mut().iter_mut().for_each(|sum| *sum *= factor);
        }
        let weight = (log_weight - *unit).exp();
        self.weight += weight;
        self.sums.resize(point.len(), [0.0; 2]);
        for ((sums, x), centre) in self.sums.iter_mut().zip(point).zip(centre) {
            sums[0] += weight * (x - centre);
            sums[1] += weight * (x - centre) * (x - centre);
        }
    }

    /// The mean offset and the standard deviation of each coordinate.
    fn figures(&self) -> impl Iterator<Item = (f64, f64)> {
        let figures = |[first, second]: [f64; 2]| (first, (second - first * first).max(0.0).sqrt());
        self.sums.iter().map(move |sums| figures(sums.map(|sum| sum / self.weight)))
    }
}

impl Weighing {
    /// The logarithm of each draw's importance ratio.
    pub fn log_ratios(&self) -> Vec<f64> {
        self.posterior.iter().zip(&self.approximate).map(|(posterior, approximate)| posterior - approximate).collect()
    }

    pub fn distortions(&self) -> impl Iterator<Item = Distortion> {
        let figures = self.plain.figures().zip(self.weighted.figures());
        figures.map(|((mean, sd), (true_mean, true_sd))| Distortion {
            shift: (true_mean - mean) / true_sd,
            ratio: true_sd / sd,
        })
    }
}

impl Mixture {
    fn dimension(&self) -> usize {
        self.normals[0].mean.len()
    }

    /// How many draws to make at a time.
    fn block(&self) -> usize {
        (BLOCK_VALUES / self.dimension()).clamp(BLOCK_DRAWS.0, BLOCK_DRAWS.1).next_multiple_of(BLOCK_DRAWS.0)
    }

    /// The draws that have a part of these indices. A product's rounding depends on its neighbours, so whole pieces are
    /// made, and the draws are the same wherever the part starts.
    pub fn points(&self, indices: &[usize], part: Range<usize>) -> Vec<Vec<f64>> {
        let first = part.start / self.piece() * self.piece();
        let whole = &indices[first..indices.len().min(part.end.next_multiple_of(self.piece()))];
        let draws = self.in_parallel(whole, |indices| self.draw(indices));
        draws.into_iter().skip(part.start - first).take(part.len()).map(|(point, _)| point).collect()
    }

    /// The draws that one thread makes at a time, however many threads there are.
    fn piece(&self) -> usize {
        (THREAD_VALUES / self.dimension()).clamp(BLOCK_DRAWS.0 / 2, BLOCK_DRAWS.1 / 4) * self.normals.len()
    }

    fn in_parallel<T: Send>(&self, indices: &[usize], work: impl Fn(&[usize]) -> Vec<T> + Sync + Send) -> Vec<T> {
        let piece = self.piece();
        if piece >= indices.len() { work(indices) } else { indices.par_chunks(piece).flat_map_iter(work).collect() }
    }

    /// Each draw, with its log density under its own normal.
    fn draw(&self, indices: &[usize]) -> Vec<(Vec<f64>, f64)> {
        let count = self.normals.len();
        let of_normal = |(at, normal): (usize, &Normal)| {
            let own = Vec::from_iter(indices.iter().copied().filter(|index| index % count == at));
            let standard = standard(self.dimension(), self.seed, &own);
            normal.place(&standard).into_iter().zip(normal.own_log_densities(&standard))
        };
        let mut draws = Vec::from_iter(self.normals.iter().enumerate().map(of_normal));
        indices.iter().filter_map(|index| draws[index % count].next()).collect()
    }

    /// Each draw, with its log density under the whole mixture. Stan divides by the draw's own normal alone, which
    /// weighs a mode by the number of paths that found it.
    fn draw_with_densities(&self, indices: &[usize]) -> Vec<(Vec<f64>, f64)> {
        let draws = self.draw(indices);
        if self.normals.len() == 1 {
            return draws;
        }
        let points = Vec::from_iter(draws.into_iter().map(|(point, _)| point));
        let each = Vec::from_iter(self.normals.iter().map(|normal| normal.log_densities(&points)));
        let log_count = (self.normals.len() as f64).ln();
        let mixed = |at: usize| log_sum_exp(each.iter().map(|densities| densities[at])) - log_count;
        points.into_iter().enumerate().map(|(at, point)| (point, mixed(at))).collect()
    }

    /// Weighs the first `count` draws, or as many as it has when `is_late` says so of their number.
    pub fn weigh(&self, landscape: &mut Landscape, count: usize, is_late: &dyn Fn(usize) -> bool) -> Result<Weighing> {
        let mut weighing = Weighing::default();
        let centre = &self.normals[0].mean;
        // The first block is short, in case there is time for no more.
        let mut block = 0..count.min(BLOCK_DRAWS.0);
        while !block.is_empty() {
            let draws = self.in_parallel(&Vec::from_iter(block.clone()), |indices| self.draw_with_densities(indices));
            let (points, approximate): (Vec<_>, Vec<_>) = draws.into_iter().unzip();
            let posterior = landscape.levels(&points, true)?;
            for ((point, posterior), approximate) in points.iter().zip(&posterior).zip(&approximate) {
                weighing.plain.add(point, centre, 0.0);
                weighing.weighted.add(point, centre, posterior - approximate);
            }
            weighing.posterior.extend(posterior);
            weighing.approximate.extend(approximate);
            landscape.report();
            let next = if is_late(block.end) { 0 } else { self.block().min(block.end) };
            block = block.end..count.min(block.end + next);
        }
        Ok(weighing)
    }
}
