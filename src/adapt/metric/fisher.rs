//! The linear map that brings the posterior nearest to a standard normal.
//!
//! It minimises the Fisher divergence (Seyboldt, Carlson and Carpenter, arXiv:2603.18845), so it solves
//! `S Cov(g) S = Cov(x)`. For a Gaussian that is exact from any points in general position, stationary or not, which is
//! why it works early in warm-up. The solution is sought in a subspace when the dimension is large, and keeps only the
//! directions that save more steps than they cost.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, MatRef, Side};

use super::Cloud;
use crate::adapt::MetricForm;
use crate::diagnostics::moments;
use crate::ensemble::Metric;

/// Up to this dimension the full solution costs next to nothing.
const ALWAYS_FULL: usize = 32;
/// It can shorten sampling many times over, so it may cost this many times the budget.
const FULL_ALLOWANCE: f64 = 5.0;
/// Roughly the operations of its decompositions, over the dimension cubed.
const DECOMPOSITION_COST: usize = 30;
/// It needs this many distinct draws for each dimension, or its covariances are nearly singular.
const FULL_DRAWS: f64 = 1.5;
/// The distinct draws for each direction of a partial solution.
const DRAWS_A_DIRECTION: usize = 8;
/// The range of a partial solution's rank, and roughly its operations for each direction and value.
const RANKS: (usize, usize) = (4, 32);
const DIRECTION_COST: f64 = 12.0;
/// A step's operations for each direction and dimension under a low-rank metric, where a dense one takes 1.
const LOW_RANK_COST: usize = 4;
/// The most that one estimate may widen a scale beyond the draws' own spread, where the gradient hardly varies.
const MOST_WIDENING: f64 = 1e4;
/// Keeps covariances invertible, relative to their mean eigenvalue.
const RIDGE: f64 = 1e-12;

/// What an estimate may be and may cost.
pub struct Limits {
    pub form: MetricForm,
    /// Operations in a step with a diagonal metric.
    pub step_cost: f64,
    /// Operations that the algebra may take.
    pub budget: f64,
}

impl Limits {
    /// Whether to solve for every direction, given enough draws.
    pub fn allow_full(&self, dimension: usize, samples: usize) -> bool {
        let cost = (dimension as f64).powi(2) * (2 * samples + DECOMPOSITION_COST * dimension) as f64;
        dimension <= ALWAYS_FULL || cost < FULL_ALLOWANCE * self.budget || self.form == MetricForm::Dense
    }
}

/// Fits a metric. Coordinates in which the cloud has no spread keep their `previous` scale.
pub fn fit(mut cloud: Cloud, previous: &[f64], limits: &Limits) -> Metric {
    let dimension = cloud.positions.ncols();
    let scales: Vec<f64> = (0..dimension).map(|index| cloud.standardize(index, previous[index])).collect();
    let directions = match limits.form {
        MetricForm::Diagonal => None,
        _ => cloud.directions(limits),
    };
    let Some((vectors, values)) = directions else { return Metric::Diagonal(scales) };

    let kept = worthwhile(&values, dimension, cloud.distinct, limits);
    let dense = match limits.form {
        MetricForm::Cheapest => dimension < LOW_RANK_COST * kept.len(),
        form => form == MetricForm::Dense,
    };
    let basis = Mat::from_fn(dimension, kept.len(), |row, column| vectors[(row, kept[column])]);
    if dense {
        let weighted = Mat::from_fn(dimension, kept.len(), |row, k| basis[(row, k)] * (values[kept[k]] - 1.0));
        let whole = &weighted * basis.transpose() + Mat::<f64>::identity(dimension, dimension);
        if let Some(metric) = Metric::dense(whole.as_ref(), &scales) {
            return metric;
        }
    }
    let directions = (0..kept.len()).flat_map(|column| basis.col_as_slice(column).iter().copied()).collect();
    let stretches = kept.iter().map(|&index| values[index].sqrt()).collect();
    Metric::LowRank { scales, directions, stretches }
}

impl Cloud {
    /// Centres one coordinate and divides it by its best diagonal scale, which it returns.
    fn standardize(&mut self, index: usize, previous: f64) -> f64 {
        let positions = self.positions.col_as_slice_mut(index);
        let (centre, variance) = moments(positions);
        let gradients = self.gradients.as_mut().map(|gradients| gradients.col_as_slice_mut(index));
        let (slope, curvature) = gradients.as_deref().map_or((0.0, 0.0), moments);
        let square = if curvature > 0.0 { (variance / curvature).sqrt() } else { variance };
        let scale = square.min(MOST_WIDENING * MOST_WIDENING * variance).sqrt();
        let scale =
            if scale > 0.0 { scale.clamp(1.0 / Metric::GREATEST_SCALE, Metric::GREATEST_SCALE) } else { previous };
        positions.iter_mut().for_each(|x| *x = (*x - centre) / scale);
        gradients.into_iter().flatten().for_each(|g| *g = (*g - slope) * scale);
        scale
    }

    /// Orthonormal directions of the standardised cloud, and the variance to give each.
    fn directions(&self, limits: &Limits) -> Option<(Mat<f64>, Vec<f64>)> {
        let (count, dimension) = self.positions.shape();
        let x = self.positions.as_ref();
        let g = self.gradients.as_ref().map(Mat::as_ref);
        if dimension < 2 || self.distinct < DRAWS_A_DIRECTION {
            return None;
        }
        if limits.allow_full(dimension, count) && self.distinct as f64 >= FULL_DRAWS * dimension as f64 {
            return solve(x, g);
        }
        let affordable = (limits.budget / (DIRECTION_COST * count as f64 * dimension as f64)) as usize;
        let rank = affordable.clamp(RANKS.0, RANKS.1).min(self.distinct / DRAWS_A_DIRECTION).min(dimension / 2);
        // The widest directions show in the draws, and the narrowest in the gradients.
        let leading: Vec<Mat<f64>> = [Some(x), g].into_iter().flatten().map(|m| leading_directions(m, rank)).collect();
        let joined = Mat::from_fn(dimension, rank * leading.len(), |row, k| leading[k / rank][(row, k % rank)]);
        let basis = joined.qr().compute_thin_Q();
        let (vectors, values) = solve((x * &basis).as_ref(), g.map(|g| g * &basis).as_ref().map(Mat::as_ref))?;
        Some((basis * vectors, values))
    }
}

/// Roughly spans the leading right singular vectors, by subspace iteration from rows of the matrix itself.
fn leading_directions(rows: MatRef<f64>, rank: usize) -> Mat<f64> {
    let stride = rows.nrows() / rank;
    let start = Mat::from_fn(rows.ncols(), rank, |row, column| rows[(column * stride + column % stride, row)]);
    (0..2).fold(start, |basis, _| (rows.transpose() * (rows * basis)).qr().compute_thin_Q())
}

/// The eigenvectors and eigenvalues of the `S` that solves `S Cov(g) S = Cov(x)`, or of `Cov(x)` alone.
fn solve(x: MatRef<f64>, g: Option<MatRef<f64>>) -> Option<(Mat<f64>, Vec<f64>)> {
    let covariance = |rows: MatRef<f64>| {
        let (count, size) = rows.shape();
        let mut product = rows.transpose() * rows * faer::Scale(1.0 / count as f64);
        let ridge = RIDGE * (0..size).map(|index| product[(index, index)]).sum::<f64>() / size as f64;
        (0..size).for_each(|index| product[(index, index)] += ridge);
        product
    };
    let Some(g) = g else { return eigen(covariance(x)) };
    // With Cov(g) = L Lᵀ, the solution is L⁻ᵀ (Lᵀ Cov(x) L)^½ L⁻¹, and L⁻ᵀ = Cov(g)⁻¹ L.
    let cholesky = covariance(g).llt(Side::Lower).ok()?;
    let factor = cholesky.L();
    let (vectors, values) = eigen(factor.transpose() * covariance(x) * factor)?;
    let roots = Mat::from_fn(values.len(), values.len(), |row, k| vectors[(row, k)] * values[k].powf(0.25));
    let half = cholesky.inverse() * (factor * roots);
    eigen(&half * half.transpose())
}

fn eigen(matrix: Mat<f64>) -> Option<(Mat<f64>, Vec<f64>)> {
    let decomposed = matrix.is_all_finite().then(|| matrix.self_adjoint_eigen(Side::Lower).ok())??;
    let values = decomposed.S().column_vector();
    let floor = values.iter().copied().fold(0.0, f64::max) * f64::EPSILON;
    (floor > 0.0).then(|| (decomposed.U().to_owned(), values.iter().map(|value| value.max(floor)).collect()))
}

/// The indices of the eigenvalues whose correction most lowers the cost of crossing the posterior.
fn worthwhile(values: &[f64], dimension: usize, samples: usize, limits: &Limits) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    if limits.form == MetricForm::Dense {
        return order;
    }
    // Eigenvalues this near 1 are as likely to be noise.
    let noise = 2.0 * (dimension as f64 / samples as f64).sqrt();
    order.retain(|&index| values[index].ln().abs() > noise.min(1.0));
    order.sort_by(|&a, &b| values[b].ln().abs().total_cmp(&values[a].ln().abs()));
    let crossing = |rank: usize| {
        let rest = || order[rank..].iter().map(|&index| values[index]);
        // Leapfrog's energy error goes as the sum of (step / width)⁴, and a trajectory must span the widest direction.
        let stiffness = (dimension as f64 + rest().map(|value| value.powi(-2) - 1.0).sum::<f64>()).powf(0.25);
        let steps = stiffness * rest().fold(1.0, f64::max).sqrt();
        steps * (limits.step_cost + 2.0 * (dimension * dimension.min(LOW_RANK_COST * rank)) as f64)
    };
    let best = (0..=order.len()).map(|rank| (rank, crossing(rank))).min_by(|a, b| a.1.total_cmp(&b.1));
    order.truncate(best.map_or(0, |(rank, _)| rank));
    order
}
