//! How wide the density is around a point, from differences of its gradient.

use faer::{Mat, Side};
use rand::RngExt;
use rand_pcg::Pcg64;

use super::surface::{Height, Surface, Terrain};
use crate::error::Result;
use crate::model::Factor;

/// The length of a difference, in widths.
const NUDGE: f64 = 1e-3;
/// With more coordinates than this, each round nudges all of them at once, in this many random directions.
const DIRECTIONS: usize = 7;
/// The first round is narrower than the guess, so that its nudges stay inside a narrow mode. Widths that are far out need
/// two more, and another where neighbours disturbed those.
const ROUNDS: usize = 4;
/// A flat direction has no width of its own, so one round widens by no more than this.
const MOST_WIDENING: f64 = 100.0;

/// For each point, the width of each coordinate while the others are held still. `guess` is where the estimates start.
///
/// Each round scales the Hessian's rows and columns towards rows of length one (Ruiz's equilibration).
pub fn widths(
    surface: &mut impl Terrain,
    points: &[&[f64]],
    guess: &[f64],
    generator: &mut Pcg64,
) -> Result<Vec<Vec<f64>>> {
    let dimension = guess.len();
    let count = dimension.min(DIRECTIONS);
    let mut widths = vec![Vec::from_iter(guess.iter().map(|width| width / MOST_WIDENING)); points.len()];
    for _ in 0..ROUNDS {
        let mut entry = |direction: usize, at: usize| match dimension > DIRECTIONS {
            true => (if generator.random() { 1.0 } else { -1.0 }) / (count as f64).sqrt(),
            false => f64::from(direction == at),
        };
        let directions: Vec<Vec<f64>> = (0..count).map(|k| (0..dimension).map(|at| entry(k, at)).collect()).collect();
        for (changes, widths) in bends(surface, points, &widths, &directions)?.iter().zip(&mut widths) {
            for (at, width) in widths.iter_mut().enumerate() {
                let length = changes.iter().map(|change| change[at] * change[at]).sum::<f64>().sqrt();
                *width *= if length.is_finite() { length.sqrt().recip().min(MOST_WIDENING) } else { NUDGE };
            }
        }
    }
    Ok(widths)
}

/// For each point and direction, the Hessian in units of the widths times that direction. It is NaN at a wall.
fn bends(
    surface: &mut impl Terrain,
    points: &[&[f64]],
    widths: &[Vec<f64>],
    directions: &[Vec<f64>],
) -> Result<Vec<Vec<Vec<f64>>>> {
    let mut probes = Vec::new();
    for (&point, widths) in points.iter().zip(widths) {
        probes.push(point.to_vec());
        for direction in directions {
            let mut probe = point.to_vec();
            probe.iter_mut().zip(widths).zip(direction).for_each(|((x, width), along)| *x += NUDGE * width * along);
            probes.push(probe);
        }
    }
    let heights = surface.heights(&probes)?;
    let of_point = |(heights, widths): (&[Height], &Vec<f64>)| {
        let bend = |probe: &Height| {
            let slopes = heights[0].gradient.iter().zip(&probe.gradient).zip(widths);
            let scale = if probe.log_density.is_finite() { 1.0 / NUDGE } else { f64::NAN };
            slopes.map(|((before, after), width)| (before - after) * width * scale).collect()
        };
        heights[1..].iter().map(bend).collect()
    };
    Ok(heights.chunks(directions.len() + 1).zip(widths).map(of_point).collect())
}

/// The factor of the normal that has the density's whole curvature at a peak, if that is positive definite.
pub fn laplace(surface: &mut Surface, point: &[f64], widths: &[f64]) -> Result<Option<Factor>> {
    let size = widths.len();
    let axes: Vec<Vec<f64>> = (0..size).map(|axis| (0..size).map(|at| f64::from(at == axis)).collect()).collect();
    let rows = bends(surface, &[point], &[widths.to_vec()], &axes)?.remove(0);
    let precision = Mat::from_fn(size, size, |i, j| 0.5 * (rows[i][j] + rows[j][i]));
    let Ok(cholesky) = precision.llt(Side::Lower) else { return Ok(None) };
    let covariance = faer::linalg::solvers::DenseSolveCore::inverse(&cholesky);
    let row = |lower: faer::MatRef<f64>, i: usize| (0..=i).map(|j| widths[i] * lower[(i, j)]).collect();
    let factor = covariance.llt(Side::Lower).ok();
    Ok(factor.map(|factor| Factor::Dense((0..size).map(|i| row(factor.L(), i)).collect())))
}
