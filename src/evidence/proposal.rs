//! A distribution that is fitted to draws, and whose density is known in full.

use std::f64::consts::TAU;

use faer::{Mat, Side};
use rand::distr::{Distribution, Open01, weighted::WeightedIndex};
use rand::{Rng, RngExt};

use super::Sample;
use crate::diagnostics::moments;

/// Past this dimension correlations take too long to fit, and there are too few draws to fit them.
const LARGEST_DENSE: usize = 1024;
/// The most bars in the histogram of an int.
const BARS: f64 = 64.0;
/// Keeps a correlation matrix positive definite in spite of rounding.
const LEAST_SHRINKAGE: f64 = 1e-12;

/// A normal distribution for the continuous coordinates, times a histogram for each int.
///
/// It need not cover the posterior, nor stay inside its support: a bridge needs only that the two overlap.
pub struct Proposal {
    means: Vec<f64>,
    scales: Vec<f64>,
    /// The Cholesky factor of the correlations, if they are fitted.
    factor: Option<Mat<f64>>,
    ints: Vec<Histogram>,
}

impl Proposal {
    /// Fits draws whose first `dimension` coordinates are continuous.
    pub fn fit(sample: &Sample, dimension: usize) -> Self {
        let (means, variances): (Vec<f64>, Vec<f64>) =
            sample.coordinates[..dimension].iter().map(|x| moments(x)).unzip();
        let scales = variances.iter().map(|variance| variance.max(f64::MIN_POSITIVE).sqrt()).collect();
        let ints = sample.coordinates[dimension..].iter().map(|values| Histogram::fit(values)).collect();
        let mut proposal = Self { means, scales, factor: None, ints };
        if (2..=LARGEST_DENSE).contains(&dimension) {
            proposal.factor = correlation_factor(&proposal.standardise(sample));
        }
        proposal
    }

    fn standardise(&self, sample: &Sample) -> Mat<f64> {
        let standard = |at: usize, point: usize| (sample.coordinates[at][point] - self.means[at]) / self.scales[at];
        Mat::from_fn(self.means.len(), sample.count, standard)
    }

    /// Independent draws.
    pub fn draw(&self, count: usize, generator: &mut impl Rng) -> Sample {
        let mut uniform = || generator.sample::<f64, _>(Open01);
        let normal = |_, _| (-2.0 * uniform().ln()).sqrt() * (TAU * uniform()).cos();
        let mut standard = Mat::from_fn(self.means.len(), count, normal);
        if let Some(factor) = &self.factor {
            standard = factor * standard;
        }
        let real = |at: usize| standard.row(at).iter().map(|z| self.means[at] + self.scales[at] * z).collect();
        let mut coordinates: Vec<Vec<f64>> = (0..self.means.len()).map(real).collect();
        coordinates.extend(self.ints.iter().map(|int| int.draw(count, generator)));
        Sample { coordinates, count }
    }

    /// The log density at each point.
    pub fn log_densities(&self, sample: &Sample) -> Vec<f64> {
        let mut standard = self.standardise(sample);
        let mut log_volume: f64 = self.scales.iter().map(|scale| scale.ln() + 0.5 * TAU.ln()).sum();
        if let Some(factor) = &self.factor {
            factor.solve_lower_triangular_in_place(standard.as_mut());
            log_volume += (0..factor.nrows()).map(|at| factor[(at, at)].ln()).sum::<f64>();
        }
        let at = |point: usize| {
            let ints = self.ints.iter().zip(&sample.coordinates[self.means.len()..]);
            let of_ints: f64 = ints.map(|(int, values)| int.log_probability(values[point])).sum();
            of_ints - 0.5 * standard.col(point).squared_norm_l2() - log_volume
        };
        (0..sample.count).map(at).collect()
    }
}

/// The factor of the correlations of standardised points, which are the columns.
///
/// Where there are few points for so many correlations, those are shrunk by the share of them that is noise (Schäfer and
/// Strimmer 2005). Otherwise that would only blur the narrow directions.
fn correlation_factor(standard: &Mat<f64>) -> Option<Mat<f64>> {
    let dimension = standard.nrows();
    let count = standard.ncols() as f64;
    let products = standard * standard.transpose();
    let squares = || (0..dimension).flat_map(|i| (0..i).map(move |j| (i, j))).map(|at| (products[at] / count).powi(2));
    let noise = squares().map(|square| (1.0 - square).powi(2) / count).sum::<f64>() / squares().sum::<f64>();
    let shrinkage = if dimension.pow(2) as f64 > count { noise.clamp(LEAST_SHRINKAGE, 1.0) } else { LEAST_SHRINKAGE };
    let shrunk = |i, j| if i == j { 1.0 } else { (1.0 - shrinkage) * products[(i, j)] / count };
    Some(Mat::from_fn(dimension, dimension, shrunk).llt(Side::Lower).ok()?.L().to_owned())
}

/// Bars from the least value seen to the greatest. The values under one bar are equally likely.
struct Histogram {
    least: f64,
    most: f64,
    width: f64,
    shares: Vec<f64>,
}

impl Histogram {
    fn fit(values: &[f64]) -> Self {
        let least = values.iter().copied().fold(f64::INFINITY, f64::min);
        let most = values.iter().copied().fold(least, f64::max);
        let width = ((most - least + 1.0) / BARS).ceil();
        let mut histogram = Self { least, most, width, shares: Vec::new() };
        histogram.shares = vec![0.0; histogram.bar(most) + 1];
        for &value in values {
            let bar = histogram.bar(value);
            histogram.shares[bar] += 1.0 / values.len() as f64;
        }
        histogram
    }

    fn bar(&self, value: f64) -> usize {
        ((value - self.least) / self.width) as usize
    }

    fn start(&self, bar: usize) -> f64 {
        self.least + self.width * bar as f64
    }

    /// The last bar may be narrower, so that no draw passes the int's bounds.
    fn values_under(&self, bar: usize) -> f64 {
        self.width.min(self.most + 1.0 - self.start(bar))
    }

    fn draw(&self, count: usize, generator: &mut impl Rng) -> Vec<f64> {
        let bars = WeightedIndex::new(&self.shares).expect("the shares sum to one");
        let draw = |_| {
            let bar = bars.sample(generator);
            self.start(bar) + generator.random_range(0..self.values_under(bar) as u64) as f64
        };
        (0..count).map(draw).collect()
    }

    fn log_probability(&self, value: f64) -> f64 {
        if !(self.least..=self.most).contains(&value) {
            return f64::NEG_INFINITY;
        }
        let bar = self.bar(value);
        (self.shares[bar] / self.values_under(bar)).ln()
    }
}
