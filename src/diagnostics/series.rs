//! One quantity's draws, cut into half chains and centred, which is the form that R-hat and ESS both start from.
//!
//! Values are single precision. They are normal scores, indicators or standardised draws, so of order 1, and long
//! sums are carried in double precision.
//!
//! Functions marked `inline(always)` here and in sibling modules are compiled into their caller once for each vector
//! instruction set.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

/// Independent partial sums in a loop, enough to fill the widest vector units.
const LANES: usize = 64;
/// Terms summed in single precision before the total moves to double.
const BATCH: usize = 64 * LANES;

/// Chains, or half chains, side by side.
pub(super) struct Series {
    /// `[part][draw][chain]`: the caller fills it, and [`Series::center`] subtracts each chain's mean.
    pub values: Vec<f32>,
    /// Chains in each part.
    pub chains: usize,
    /// Draws of each chain in each part.
    pub draws: usize,
    /// The mean of each chain of each part.
    pub means: Vec<f64>,
    /// The sample variance of each chain of each part; 0 for a single draw.
    pub variances: Vec<f64>,
    /// Scratch: one number for each place in a tile.
    tile: Vec<f32>,
    level: Level,
}

impl Series {
    /// Room for `parts` parts: 2 for half chains, 1 for whole ones.
    pub fn new(parts: usize, draws: usize, chains: usize) -> Series {
        // Few chains would leave vector lanes idle, so a tile spans several draws.
        let tile = chains * (LANES / chains).max(1);
        let moments = vec![0.0; parts * chains];
        let values = vec![0.0; parts * draws * chains];
        Series {
            values,
            chains,
            draws,
            means: moments.clone(),
            variances: moments,
            tile: vec![0.0; tile],
            level: Level::new(),
        }
    }

    /// Finds each chain's mean and variance, and subtracts the mean.
    pub fn center(&mut self) {
        dispatch!(self.level, _simd => self.center_inline());
    }

    #[inline(always)]
    fn center_inline(&mut self) {
        let Series { values, chains, draws, means, variances, tile, .. } = self;
        let moments = means.chunks_exact_mut(*chains).zip(variances.chunks_exact_mut(*chains));
        for (part, (means, variances)) in values.chunks_exact_mut(*draws * *chains).zip(moments) {
            sum_by_chain(part, tile, means, *draws as f64, |x| x);
            for places in tile.chunks_exact_mut(*chains) {
                places.iter_mut().zip(&*means).for_each(|(place, &mean)| *place = mean as f32);
            }
            for values in part.chunks_mut(tile.len()) {
                values.iter_mut().zip(&*tile).for_each(|(value, mean)| *value -= mean);
            }
            sum_by_chain(part, tile, variances, (*draws - 1).max(1) as f64, |x| x * x);
        }
    }

    /// The mean of the chains' variances.
    pub fn within(&self) -> f64 {
        mean(&self.variances)
    }

    /// The sample variance of the chains' means.
    pub fn between(&self) -> f64 {
        let centre = mean(&self.means);
        sum(&self.means, |m| (m - centre) * (m - centre)) / (self.means.len() - 1) as f64
    }

    /// The autocovariance at one lag, averaged over chains. In this layout it is a plain dot product.
    pub fn autocovariance(&self, lag: usize) -> f64 {
        let mut total = 0.0;
        for part in self.values.chunks_exact(self.draws * self.chains) {
            for (early, late) in part.chunks(BATCH).zip(part[lag * self.chains..].chunks(BATCH)) {
                total += f64::from(dispatch!(self.level, simd => dot(simd, &early[..late.len()], late)));
            }
        }
        total / self.values.len() as f64
    }
}

/// Sets `sums` to each chain's sum of `term`, over `divisor`. The mean of equal values is exact.
#[inline(always)]
fn sum_by_chain(part: &[f32], tile: &mut [f32], sums: &mut [f64], divisor: f64, term: impl Fn(f32) -> f32) {
    sums.fill(0.0);
    for batch in part.chunks(tile.len() * (BATCH / LANES)) {
        tile.fill(0.0);
        for values in batch.chunks(tile.len()) {
            tile.iter_mut().zip(values).for_each(|(sum, &value)| *sum += term(value));
        }
        for places in tile.chunks_exact(sums.len()) {
            sums.iter_mut().zip(places).for_each(|(sum, &place)| *sum += f64::from(place));
        }
    }
    sums.iter_mut().for_each(|sum| *sum /= divisor);
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let ((a, a_vectors), (b, b_vectors)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [f32x16::splat(simd, 0.0); 4];
    for (a, b) in a.iter().zip(b) {
        for part in 0..4 {
            sums[part] = f32x16::from_slice(simd, &a[part]).mul_add(f32x16::from_slice(simd, &b[part]), sums[part]);
        }
    }
    let mut total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (a, b) in a_vectors.iter().zip(b_vectors) {
        total = f32x16::from_slice(simd, a).mul_add(f32x16::from_slice(simd, b), total);
    }
    total.as_slice().iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

/// Folds `term` of every value with an associative `join`, in an order that vectorises.
#[inline(always)]
pub(super) fn reduce(values: &[f64], start: f64, term: impl Fn(f64) -> f64, join: impl Fn(f64, f64) -> f64) -> f64 {
    let (chunks, rest) = values.as_chunks::<16>();
    let mut totals = [start; 16];
    for chunk in chunks {
        totals.iter_mut().zip(chunk).for_each(|(total, &value)| *total = join(*total, term(value)));
    }
    rest.iter().map(|&value| term(value)).chain(totals).fold(start, &join)
}

#[inline(always)]
pub(super) fn sum(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    reduce(values, 0.0, term, |a, b| a + b)
}

#[inline(always)]
fn mean(values: &[f64]) -> f64 {
    sum(values, |value| value) / values.len() as f64
}
