//! The Laplace approximation: the normal that has the density's curvature at a point.

use faer::{Mat, Side};

use super::normal::{Correlations, Normal};
use super::surface::{Height, Terrain};
use crate::error::Result;

/// Half the length of a central difference, in widths. Its error is about the square of this.
const NUDGE: f64 = 1e-4;
/// The coordinates whose differences are held at once.
const BLOCK: usize = 64;
/// Where the density does not bend downwards, the approximation is this many times wider than the coordinates alone.
const MOST_WIDENING: f64 = 100.0;
/// A smaller pivot, beside its diagonal, is within the error of the differences: the density is flat that way.
const LEAST_PIVOT: f64 = 1e-5;

/// The approximation, and whether the density does bend downwards in every direction. `widths` are its rough scales.
pub fn laplace(terrain: &mut impl Terrain, point: &[f64], widths: &[f64]) -> Result<(Normal, bool)> {
    let precision = precision(terrain, point, widths)?;
    let factor = |matrix: &Mat<f64>| matrix.llt(Side::Lower).ok().map(|cholesky| cholesky.L().to_owned());
    let exact = factor(&precision)
        .filter(|lower| (0..point.len()).all(|at| lower[(at, at)] > LEAST_PIVOT * precision[(at, at)].sqrt()));
    let is_concave = exact.is_some();
    let lower = exact.or_else(|| factor(&made_positive(&precision)?));
    let correlations = lower.map_or(Correlations::None, Correlations::Precision);
    Ok((Normal { mean: point.to_vec(), scales: widths.to_vec(), correlations }, is_concave))
}

/// Minus the Hessian, in units of the widths. It is 0 where a difference crosses a wall.
fn precision(terrain: &mut impl Terrain, point: &[f64], widths: &[f64]) -> Result<Mat<f64>> {
    let size = point.len();
    let mut bends = Mat::zeros(size, size);
    for first in (0..size).step_by(BLOCK) {
        let axes = first..size.min(first + BLOCK);
        let nudged = |axis: usize, sign: f64| {
            let mut probe = point.to_vec();
            probe[axis] += sign * NUDGE * widths[axis];
            probe
        };
        let probes = Vec::from_iter(axes.clone().flat_map(|axis| [nudged(axis, -1.0), nudged(axis, 1.0)]));
        let heights = terrain.heights(&probes)?;
        for ((axis, ends), probes) in axes.zip(heights.chunks(2)).zip(probes.chunks(2)) {
            // Rounding may have changed the length of the difference.
            let length = (probes[1][axis] - probes[0][axis]) / widths[axis];
            if length > 0.0 && ends.iter().all(|Height { log_density, .. }| log_density.is_finite()) {
                (0..size).for_each(|at| {
                    bends[(at, axis)] = (ends[0].gradient[at] - ends[1].gradient[at]) * widths[at] / length
                });
            }
        }
    }
    Ok(Mat::from_fn(size, size, |i, j| 0.5 * (bends[(i, j)] + bends[(j, i)])))
}

/// The same directions, each bending downwards.
fn made_positive(precision: &Mat<f64>) -> Option<Mat<f64>> {
    let eigen = precision.self_adjoint_eigen(Side::Lower).ok()?;
    let size = precision.nrows();
    let roots =
        Mat::from_fn(size, size, |i, j| eigen.U()[(i, j)] * eigen.S()[j].abs().sqrt().max(MOST_WIDENING.recip()));
    Some(&roots * roots.transpose())
}
