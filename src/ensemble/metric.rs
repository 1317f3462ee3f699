//! The metric, given by a factor `A` of its inverse: `A Aᵀ` estimates the posterior covariance.

use super::{EnsembleError, ensure, ensure_length};
use crate::diagnostics::sum_pairs;
use faer::{MatRef, Side};
use serde::{Deserialize, Serialize};

/// The factor `A` that turns a standard normal momentum into a velocity. Scales are standard deviations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Metric {
    /// `A = I`.
    #[default]
    Unit,
    /// `A = diag(scales)`.
    Diagonal(Vec<f64>),
    /// `A = diag(scales) (I + Σ (stretch - 1) u uᵀ)`, at a cost of `4 × rank × dimension` a step.
    LowRank {
        /// One for each coordinate.
        scales: Vec<f64>,
        /// The orthonormal vectors `u`, one after another.
        directions: Vec<f64>,
        /// The square root of each direction's eigenvalue.
        stretches: Vec<f64>,
    },
    /// A lower-triangular `A`, as a whole square in row-major order. What lies above the diagonal is ignored.
    Dense(Vec<f64>),
    /// A diagonal `A` for each chain, as `[coordinate][chain]`.
    PerChain(Vec<f64>),
}

impl Metric {
    /// The square of a scale from its reciprocal up to this is a normal number in f32.
    pub const GREATEST_SCALE: f64 = 1e18;

    /// The dense metric whose inverse is `matrix` with its rows and columns multiplied by `scales`, if that is positive
    /// definite.
    pub(crate) fn dense(matrix: MatRef<f64>, scales: &[f64]) -> Option<Self> {
        let cholesky = matrix.llt(Side::Lower).ok()?;
        let size = scales.len();
        let entry = |row: usize, column| if column <= row { scales[row] * cholesky.L()[(row, column)] } else { 0.0 };
        Some(Self::Dense((0..size * size).map(|index| entry(index / size, index % size)).collect()))
    }

    /// The diagonal of the inverse metric; the first chain's, where chains differ.
    pub fn variances(&self, dimension: usize) -> Vec<f64> {
        let variance = |index: usize| match self {
            Self::Unit => 1.0,
            Self::Diagonal(scales) => scales[index].powi(2),
            Self::PerChain(scales) => scales[index * (scales.len() / dimension)].powi(2),
            Self::Dense(factor) => factor[index * dimension..][..=index].iter().map(|entry| entry * entry).sum(),
            Self::LowRank { scales, directions, stretches } => {
                let part =
                    |(k, stretch): (usize, &f64)| (stretch * stretch - 1.0) * directions[k * dimension + index].powi(2);
                scales[index].powi(2) * (1.0 + stretches.iter().enumerate().map(part).sum::<f64>())
            }
        };
        (0..dimension).map(variance).collect()
    }

    /// One chain's gradient in whitened coordinates: `Aᵀ g`.
    pub fn whiten_gradient(&self, chain: usize, chains: usize, mut gradient: Vec<f64>) -> Vec<f64> {
        let dimension = gradient.len();
        match self {
            Self::Unit => {}
            Self::Diagonal(scales) | Self::LowRank { scales, .. } => {
                gradient.iter_mut().zip(scales).for_each(|(slope, scale)| *slope *= scale);
            }
            Self::PerChain(scales) => {
                gradient.iter_mut().zip(scales.chunks(chains)).for_each(|(slope, scales)| *slope *= scales[chain]);
            }
            Self::Dense(factor) => {
                for row in 0..dimension {
                    let slope = std::mem::take(&mut gradient[row]);
                    let entries = &factor[row * dimension..][..=row];
                    gradient.iter_mut().zip(entries).for_each(|(sum, entry)| *sum += entry * slope);
                }
            }
        }
        self.stretch(&mut gradient);
        gradient
    }

    /// The move that a whitened one stands for, `A v`, under a metric that all chains share.
    pub(crate) fn velocity(&self, mut whitened: Vec<f64>) -> Vec<f64> {
        let dimension = whitened.len();
        self.stretch(&mut whitened);
        match self {
            Self::Diagonal(scales) | Self::LowRank { scales, .. } => {
                whitened.iter().zip(scales).map(|(speed, scale)| speed * scale).collect()
            }
            Self::Dense(factor) => {
                let entry = |row: usize| sum_pairs(&factor[row * dimension..][..=row], &whitened, |a, v| a * v);
                (0..dimension).map(entry).collect()
            }
            Self::Unit | Self::PerChain(_) => whitened,
        }
    }

    /// Applies the low-rank part of `A`, which is symmetric.
    fn stretch(&self, vector: &mut [f64]) {
        let Self::LowRank { directions, stretches, .. } = self else { return };
        for (direction, stretch) in directions.chunks(vector.len()).zip(stretches) {
            let along = (stretch - 1.0) * direction.iter().zip(&*vector).map(|(u, x)| u * x).sum::<f64>();
            vector.iter_mut().zip(direction).for_each(|(x, u)| *x += along * u);
        }
    }

    /// Whether `A` is diagonal.
    pub fn is_diagonal(&self) -> bool {
        self.rank() == 0 && !matches!(self, Self::Dense(_))
    }

    pub(super) fn rank(&self) -> usize {
        match self {
            Self::LowRank { stretches, .. } => stretches.len(),
            _ => 0,
        }
    }

    /// Multiply-adds for one kick and one drift.
    pub(super) fn cost(&self, dimension: usize) -> usize {
        match self {
            Self::Dense(_) => dimension * (dimension + 1),
            _ => 4 * dimension * (1 + self.rank()),
        }
    }

    pub(super) fn check(&self, dimension: usize, chains: usize) -> Result<(), EnsembleError> {
        let parts = match self {
            Self::Unit => vec![],
            Self::Diagonal(scales) => vec![(scales, dimension)],
            Self::LowRank { scales, directions, stretches } => {
                vec![(scales, dimension), (directions, dimension * stretches.len()), (stretches, stretches.len())]
            }
            Self::Dense(factor) => vec![(factor, dimension * dimension)],
            Self::PerChain(scales) => vec![(scales, dimension * chains)],
        };
        parts.into_iter().try_for_each(|(values, expected)| {
            ensure_length("the metric", values, expected)?;
            ensure(values.iter().all(|value| value.is_finite()), || "the metric is not finite".into())
        })
    }

    /// Appends what `shaders/metric.wgsl` reads from `POOLED_SCALE` on.
    pub(super) fn encode(&self, dimension: usize, tuning: &mut Vec<f64>) {
        match self {
            Self::Diagonal(scales) | Self::LowRank { scales, .. } => tuning.extend(scales),
            _ => tuning.extend(std::iter::repeat_n(1.0, dimension)),
        }
        match self {
            Self::LowRank { scales, directions, stretches } => {
                for (direction, stretch) in directions.chunks(dimension.max(1)).zip(stretches) {
                    tuning.extend(direction);
                    tuning.extend(direction.iter().zip(scales).map(|(entry, scale)| scale * (stretch - 1.0) * entry));
                }
            }
            Self::Dense(factor) => {
                let entry = |row, column| if column <= row { factor[row * dimension + column] } else { 0.0 };
                let square = || (0..dimension).flat_map(|row| (0..dimension).map(move |column| (row, column)));
                tuning.extend(square().map(|(row, column)| entry(row, column)));
                tuning.extend(square().map(|(row, column)| entry(column, row)));
            }
            _ => {}
        }
    }
}
