//! A normal distribution over the unconstrained parameters.

use std::f64::consts::TAU;

use faer::{Mat, MatMut};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use crate::draws::key;

/// The law of `mean + scales * F z`, for a standard normal `z`. Without correlations `F` is the identity.
#[derive(Clone)]
pub struct Normal {
    pub mean: Vec<f64>,
    pub scales: Vec<f64>,
    pub correlations: Correlations,
}

/// The matrix `F`.
#[derive(Clone)]
pub enum Correlations {
    None,
    /// This lower triangle.
    Covariance(Mat<f64>),
    /// The inverse of this lower triangle's transpose.
    Precision(Mat<f64>),
    /// This lower triangle within the span of an orthonormal basis, and the identity across it.
    LowRank {
        basis: Mat<f64>,
        lower: Mat<f64>,
    },
}

/// Standard normal draws, one in each column. Each depends only on the seed and its own index.
pub fn standard(dimension: usize, seed: u64, indices: &[usize]) -> Mat<f64> {
    let mut draws = Mat::zeros(dimension, indices.len());
    for (column, &index) in indices.iter().enumerate() {
        let mut generator = Pcg64Mcg::seed_from_u64(key(seed, index));
        draws.col_as_slice_mut(column).fill_with(|| generator.sample(StandardNormal));
    }
    draws
}

/// Changes the part of each column that lies in the span of the basis.
fn within(basis: &Mat<f64>, columns: &Mat<f64>, change: impl FnOnce(MatMut<f64>)) -> Mat<f64> {
    let before = basis.transpose() * columns;
    let mut after = before.clone();
    change(after.as_mut());
    columns + basis * (after - before)
}

impl Normal {
    pub fn independent(mean: Vec<f64>, scales: Vec<f64>) -> Self {
        Self { mean, scales, correlations: Correlations::None }
    }

    /// The log density at the mean.
    pub fn log_peak(&self) -> f64 {
        let log_determinant = |lower: &Mat<f64>| (0..lower.nrows()).map(|at| lower[(at, at)].ln()).sum::<f64>();
        let of_correlations = match &self.correlations {
            Correlations::None => 0.0,
            Correlations::Covariance(lower) | Correlations::LowRank { lower, .. } => log_determinant(lower),
            Correlations::Precision(lower) => -log_determinant(lower),
        };
        -of_correlations - self.scales.iter().map(|scale| scale.ln() + 0.5 * TAU.ln()).sum::<f64>()
    }

    /// The points that these standard draws stand for.
    pub fn place(&self, standard: &Mat<f64>) -> Vec<Vec<f64>> {
        let mixed = match &self.correlations {
            Correlations::None => standard,
            Correlations::Covariance(lower) => &(lower * standard),
            Correlations::Precision(lower) => &{
                let mut solved = standard.clone();
                lower.transpose().solve_upper_triangular_in_place(solved.as_mut());
                solved
            },
            Correlations::LowRank { basis, lower } => &within(basis, standard, |mut part| {
                let mixed = lower * part.as_ref();
                part.copy_from(mixed);
            }),
        };
        let point = |column: usize| {
            let terms = mixed.col_as_slice(column).iter().zip(&self.scales).zip(&self.mean);
            terms.map(|((z, scale), mean)| mean + scale * z).collect()
        };
        (0..standard.ncols()).map(point).collect()
    }

    /// The log density at each of the points that these standard draws stand for.
    pub fn own_log_densities(&self, standard: &Mat<f64>) -> Vec<f64> {
        let peak = self.log_peak();
        standard.col_iter().map(|draw| peak - 0.5 * draw.squared_norm_l2()).collect()
    }

    /// How far the log density at a point is under that at the mean.
    pub fn depth(&self, point: &[f64]) -> f64 {
        self.log_peak() - self.log_densities(&[point.to_vec()])[0]
    }

    /// The log density at any points.
    pub fn log_densities(&self, points: &[Vec<f64>]) -> Vec<f64> {
        let scaled = |at: usize, point: usize| (points[point][at] - self.mean[at]) / self.scales[at];
        let mut standard = Mat::from_fn(self.mean.len(), points.len(), scaled);
        match &self.correlations {
            Correlations::None => {}
            Correlations::Covariance(lower) => lower.solve_lower_triangular_in_place(standard.as_mut()),
            Correlations::Precision(lower) => standard = lower.transpose() * standard,
            Correlations::LowRank { basis, lower } => {
                standard = within(basis, &standard, |part| lower.solve_lower_triangular_in_place(part));
            }
        }
        self.own_log_densities(&standard)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_a_point_the_density_of_the_draw_that_it_stands_for() {
        let lower = |size| Mat::from_fn(size, size, |i, j| if i < j { 0.0 } else { 1.0 + 0.3 * (i + 2 * j) as f64 });
        let basis = standard(4, 1, &[0, 1]).qr().compute_thin_Q();
        let draws = standard(4, 2, &[0, 1, 2]);
        for correlations in [
            Correlations::Covariance(lower(4)),
            Correlations::Precision(lower(4)),
            Correlations::LowRank { basis, lower: lower(2) },
        ] {
            let normal = Normal { mean: vec![1.0, -2.0, 0.0, 5.0], scales: vec![0.1, 1.0, 3.0, 2.0], correlations };
            let found = normal.log_densities(&normal.place(&draws));
            assert!(found.iter().zip(normal.own_log_densities(&draws)).all(|(a, b)| (a - b).abs() < 1e-10));
        }
    }
}
