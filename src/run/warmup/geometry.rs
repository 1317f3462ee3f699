//! The pooled metric: the linear map that brings the posterior nearest to a standard normal.
//!
//! It minimises the Fisher divergence (Seyboldt, Carlson and Carpenter, arXiv:2603.18845), so it solves
//! `S Cov(g) S = Cov(x)`. For a Gaussian that is exact from any points in general position, stationary or not, which is
//! why it works early in warm-up. The solution is sought in a subspace when the dimension is large, and keeps only the
//! directions that save more steps than they cost.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, MatRef, Side};

use crate::diagnostics::moments;
use crate::ensemble::Metric;
use crate::error::{Error, Result};
use crate::run::MetricChoice;

/// Up to this dimension the full solution costs next to nothing.
const ALWAYS_FULL: usize = 32;
/// How many times the budget the full solution may cost.
const FULL_ALLOWANCE: f64 = 5.0;
/// The most that one estimate may widen a scale beyond the draws' own spread.
const MOST_WIDENING: f64 = 1e4;
/// Keeps covariances invertible, relative to their mean eigenvalue.
const RIDGE: f64 = 1e-12;
/// Scales stay where their squares are normal numbers in f32.
const SCALE_RANGE: (f64, f64) = (1e-18, 1e18);

/// Draws in rows, and the gradients there. Without gradients the metric is the covariance of the draws.
#[derive(Clone)]
pub(super) struct Cloud {
    pub positions: Mat<f64>,
    pub gradients: Option<Mat<f64>>,
    /// How many of the draws differ: a rejection repeats one.
    pub distinct: usize,
}

/// What an estimate may be and may cost.
pub(super) struct Limits<'a> {
    pub choice: &'a MetricChoice,
    /// Operations in a step with a diagonal metric.
    pub step_cost: f64,
    /// Operations that the algebra may take.
    pub budget: f64,
}

impl Limits<'_> {
    /// Whether to solve for every direction, given enough draws. That can shorten sampling many times over, so it may
    /// exceed the budget.
    pub fn allow_full(&self, dimension: usize, samples: usize) -> bool {
        let cost = (dimension as f64).powi(2) * (2 * samples + 30 * dimension) as f64;
        dimension <= ALWAYS_FULL || cost < FULL_ALLOWANCE * self.budget || *self.choice == MetricChoice::Dense
    }
}

/// Fits a metric. Coordinates in which the cloud has no spread keep their `previous` scale.
pub(super) fn fit(mut cloud: Cloud, previous: &[f64], limits: &Limits) -> Metric {
    let dimension = cloud.positions.ncols();
    let scales: Vec<f64> = (0..dimension).map(|index| cloud.standardize(index, previous[index])).collect();
    let directions = match limits.choice {
        MetricChoice::Diag => None,
        _ => cloud.directions(limits),
    };
    let Some((vectors, values)) = directions else { return Metric::Diagonal(scales) };

    let kept = worthwhile(&values, dimension, cloud.distinct, limits);

    let dense = match limits.choice {
        MetricChoice::Auto => dimension < 4 * kept.len(),
        choice => *choice == MetricChoice::Dense,
    };
    let basis = Mat::from_fn(dimension, kept.len(), |row, column| vectors[(row, kept[column])]);
    if dense {
        let weighted = Mat::from_fn(dimension, kept.len(), |row, k| basis[(row, k)] * (values[kept[k]] - 1.0));
        let whole = &weighted * basis.transpose() + Mat::<f64>::identity(dimension, dimension);
        if let Some(metric) = dense_factor(whole.as_ref(), &scales) {
            return metric;
        }
    }
    let directions = (0..kept.len()).flat_map(|column| basis.col_as_slice(column).iter().copied()).collect();
    let stretches = kept.iter().map(|&index| values[index].sqrt()).collect();
    Metric::LowRank { scales, directions, stretches }
}

impl Cloud {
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

    /// Centres one coordinate and divides it by its best diagonal scale, which it returns.
    fn standardize(&mut self, index: usize, previous: f64) -> f64 {
        let positions = self.positions.col_as_slice_mut(index);
        let (centre, variance) = moments(positions);
        let gradients = self.gradients.as_mut().map(|gradients| gradients.col_as_slice_mut(index));
        let (slope, curvature) = gradients.as_deref().map_or((0.0, 0.0), moments);
        let square = if curvature > 0.0 { (variance / curvature).sqrt() } else { variance };
        let scale = square.min(MOST_WIDENING * MOST_WIDENING * variance).sqrt();
        let scale = if scale > 0.0 { scale.clamp(SCALE_RANGE.0, SCALE_RANGE.1) } else { previous };
        positions.iter_mut().for_each(|x| *x = (*x - centre) / scale);
        gradients.into_iter().flatten().for_each(|g| *g = (*g - slope) * scale);
        scale
    }

    /// Orthonormal directions of the standardised cloud, and the variance to give each.
    fn directions(&self, limits: &Limits) -> Option<(Mat<f64>, Vec<f64>)> {
        let (count, dimension) = self.positions.shape();
        let (x, g) = (self.positions.as_ref(), self.gradients.as_ref().map(Mat::as_ref));
        let (size, samples) = (dimension as f64, count as f64);
        if dimension < 2 || self.distinct < 8 {
            return None;
        }
        if limits.allow_full(dimension, count) && 2 * self.distinct >= 3 * dimension {
            return solve(x, g);
        }
        // The widest directions show in the draws, and the narrowest in the gradients.
        let rank =
            ((limits.budget / (12.0 * samples * size)) as usize).clamp(4, 32).min(self.distinct / 8).min(dimension / 2);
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
    if *limits.choice == MetricChoice::Dense {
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
        steps * (limits.step_cost + 2.0 * (dimension * dimension.min(4 * rank)) as f64)
    };
    let best = (0..=order.len()).map(|rank| (rank, crossing(rank))).min_by(|a, b| a.1.total_cmp(&b.1));
    order.truncate(best.map_or(0, |(rank, _)| rank));
    order
}

/// The dense metric whose inverse is `matrix` with its rows and columns multiplied by `scales`.
pub(super) fn dense_factor(matrix: MatRef<f64>, scales: &[f64]) -> Option<Metric> {
    let cholesky = matrix.llt(Side::Lower).ok()?;
    let (factor, size) = (cholesky.L(), scales.len());
    let entry = |row: usize, column: usize| if column <= row { scales[row] * factor[(row, column)] } else { 0.0 };
    Some(Metric::Dense((0..size * size).map(|index| entry(index / size, index % size)).collect()))
}

/// The metric that the settings fix, if they do.
pub(super) fn given(choice: &MetricChoice, dimension: usize) -> Result<Option<Metric>> {
    let refuse = |what: &str| Error::Data(format!("the inverse metric must be {what}"));
    match choice {
        MetricChoice::Unit => Ok(Some(Metric::Unit)),
        MetricChoice::GivenDiag(variances) => {
            let valid = variances.len() == dimension && variances.iter().all(|&v| v > 0.0 && v.is_finite());
            let metric = valid.then(|| Metric::Diagonal(variances.iter().map(|variance| variance.sqrt()).collect()));
            let wanted = format!("{dimension} positive numbers, one for each unconstrained parameter");
            metric.map(Some).ok_or_else(|| refuse(&format!("{wanted}, and it has {}", variances.len())))
        }
        MetricChoice::GivenDense(rows) => {
            if rows.len() != dimension || rows.iter().any(|row| row.len() != dimension) {
                return Err(refuse(&format!("{dimension} by {dimension}, for the unconstrained parameters")));
            }
            let matrix = Mat::from_fn(dimension, dimension, |row, column| rows[row][column]);
            let mirrored =
                |i: usize, j: usize| (rows[i][j] - rows[j][i]).abs() <= 1e-6 * (rows[i][i] * rows[j][j]).sqrt();
            let symmetric = (0..dimension).all(|row| (0..row).all(|column| mirrored(row, column)));
            let metric = dense_factor(matrix.as_ref(), &vec![1.0; dimension]).filter(|_| symmetric);
            metric.map(Some).ok_or_else(|| refuse("symmetric and positive definite"))
        }
        _ => Ok(None),
    }
}

/// The diagonal of the inverse metric; the first chain's, where chains differ.
pub(in crate::run) fn variances(metric: &Metric, dimension: usize) -> Vec<f64> {
    let variance = |index: usize| match metric {
        Metric::Unit => 1.0,
        Metric::Diagonal(scales) => scales[index].powi(2),
        Metric::PerChain(scales) => scales[index * (scales.len() / dimension)].powi(2),
        Metric::Dense(factor) => factor[index * dimension..][..=index].iter().map(|entry| entry * entry).sum(),
        Metric::LowRank { scales, directions, stretches } => {
            let part =
                |(k, stretch): (usize, &f64)| (stretch * stretch - 1.0) * directions[k * dimension + index].powi(2);
            scales[index].powi(2) * (1.0 + stretches.iter().enumerate().map(part).sum::<f64>())
        }
    };
    (0..dimension).map(variance).collect()
}

/// One chain's gradient in whitened coordinates: `Aᵀ g`.
pub(in crate::run) fn whiten_gradient(
    metric: &Metric,
    chain: usize,
    chains: usize,
    mut gradient: Vec<f64>,
) -> Vec<f64> {
    let dimension = gradient.len();
    match metric {
        Metric::Unit => {}
        Metric::Diagonal(scales) | Metric::LowRank { scales, .. } => {
            gradient.iter_mut().zip(scales).for_each(|(slope, scale)| *slope *= scale);
        }
        Metric::PerChain(scales) => {
            gradient.iter_mut().zip(scales.chunks(chains)).for_each(|(slope, scales)| *slope *= scales[chain]);
        }
        Metric::Dense(factor) => {
            for column in 0..dimension {
                gradient[column] =
                    (column..dimension).map(|row| factor[row * dimension + column] * gradient[row]).sum();
            }
        }
    }
    if let Metric::LowRank { directions, stretches, .. } = metric {
        for (direction, stretch) in directions.chunks(dimension).zip(stretches) {
            let along = (stretch - 1.0) * direction.iter().zip(&gradient).map(|(u, slope)| u * slope).sum::<f64>();
            gradient.iter_mut().zip(direction).for_each(|(slope, u)| *slope += along * u);
        }
    }
    gradient
}
