//! The matrix exponential at any norm, by scaling and squaring a Taylor series.
//!
//! Scaling a stiff matrix leaves its slow rates far below the rounding of 1, and squaring would magnify what is lost.
//! So a diagonal element near 1 is held as its excess over 1. In a compartment model every other sum has terms of one
//! sign, and each element keeps its relative accuracy.

use super::special::numerics::repeat;
use super::{check, linalg};
use crate::graph::{self, Real, select};
use crate::trace::{Matrix, Result};

/// The series is cut before the square of this power, which is exact to rounding for a norm up to one half.
const SERIES_BLOCK: usize = 4;
/// Enough to bring any finite norm down to one half.
const MOST_SQUARINGS: u32 = 1100;
/// A loop carries the derivative of each element in the others. That is measured to be quicker than
/// `shaders/math/matrix_exp.wgsl` up to this many products a square: 3 x 3 in full, or a triangle of 6 x 6.
const MOST_TRACED_PRODUCTS: usize = 60;

pub(super) fn exponential(matrix: &Matrix) -> Result<Matrix> {
    check::square("the matrix", matrix)?;
    let size = matrix.rows();
    let reached = reached(matrix);
    let products =
        |k: usize| reached.iter().filter(|at| at.0 == k).count() * reached.iter().filter(|at| at.1 == k).count();
    if !matrix.is_known() && !graph::in_loop() && (0..size).map(products).sum::<usize>() > MOST_TRACED_PRODUCTS {
        let count = size * size;
        let results = linalg::call_routine("matrix_exp", &[size], 3 * count + size, 16 * size.pow(3), matrix.values());
        return Ok(Matrix::new(size, size, results[..count].to_vec()));
    }
    let column_norm = |j| graph::sum(matrix.column(j).iter().map(|x| x.abs()));
    let norm = (0..size).map(column_norm).fold(Real::ZERO, Real::max).detach();
    // Repeated halving is exact, which the shader's `pow` need not be.
    let [scale] =
        repeat(MOST_SQUARINGS, [Real::ONE], |[scale]| ([scale * 0.5], (norm * scale).gt(1.0).and(norm.is_finite())));
    let scale = scale.detach();
    Ok(square_up(&series_less_identity(&matrix.map(|x| x.scale(scale))), &reached, scale))
}

/// The elements of the exponential that are not zero by the matrix's structure, by Warshall's method.
fn reached(matrix: &Matrix) -> Vec<(usize, usize)> {
    let size = matrix.rows();
    let places = (0..size).flat_map(|j| (0..size).map(move |i| (i, j)));
    if matrix.is_known() {
        return places.collect();
    }
    let mut links: Vec<_> = places.clone().map(|(i, j)| i == j || !matrix[(i, j)].is(0.0)).collect();
    for k in 0..size {
        for (i, j) in places.clone() {
            links[j * size + i] |= links[k * size + i] && links[j * size + k];
        }
    }
    places.filter(|&(i, j)| links[j * size + i]).collect()
}

/// The product, in which the zeros of a matrix of nodes stay known.
fn times(left: &Matrix, right: &Matrix) -> Matrix {
    if left.is_known() && right.is_known() {
        return linalg::multiply(left, right);
    }
    let element = |i, j| (0..left.rows()).fold(Real::ZERO, |total, k| total + left[(i, k)].scale(right[(k, j)]));
    Matrix::from_fn(left.rows(), left.rows(), element)
}

/// exp(matrix) - I, summed as Paterson and Stockmeyer do.
fn series_less_identity(matrix: &Matrix) -> Matrix {
    let size = matrix.rows();
    let mut powers = vec![Matrix::identity(size), matrix.clone()];
    for k in 2..=SERIES_BLOCK {
        powers.push(times(&powers[k - 1], matrix));
    }
    let coefficient = |k: usize| (1..=k).fold(f64::from(k > 0), |term, factor| term / factor as f64);
    let mut result = Matrix::zeros(size, size);
    for block in (0..SERIES_BLOCK).rev() {
        let higher = times(&result, &powers[SERIES_BLOCK]);
        result = Matrix::from_fn(size, size, |i, j| {
            let term = |k: usize| powers[k][(i, j)].scale(coefficient(block * SERIES_BLOCK + k));
            (0..SERIES_BLOCK).rev().fold(higher[(i, j)], |total, k| total + term(k))
        });
    }
    result
}

/// (I + excess) to the power 1 / scale, which is a power of two. Only the `carried` elements can differ from zero.
fn square_up(excess: &Matrix, carried: &[(usize, usize)], scale: Real) -> Matrix {
    let size = excess.rows();
    // The state: the scale reached, the 1 or 0 that each diagonal element is held without, then the elements.
    let unpack = |state: &[Real]| {
        let mut held = Matrix::zeros(size, size);
        carried.iter().zip(&state[1 + size..]).for_each(|(&at, &x)| held[at] = x);
        let offsets: Vec<_> = state[1..=size].iter().map(|offset| offset.detach()).collect();
        let whole = Matrix::from_fn(size, size, |i, j| if i == j { held[(i, i)] + offsets[i] } else { held[(i, j)] });
        let excess: Vec<_> = (0..size).map(|i| held[(i, i)] + (offsets[i] - 1.0)).collect();
        (whole, excess)
    };
    let mut start = [vec![scale], vec![Real::ONE; size]].concat();
    start.extend(carried.iter().map(|&at| excess[at]));
    let last = graph::iterate(MOST_SQUARINGS, &start, |state| {
        let (whole, excess) = unpack(state);
        let mut square = times(&whole, &whole);
        let mut next = vec![state[0] * 2.0];
        for i in 0..size {
            let others = (0..size).filter(|&k| k != i).map(|k| whole[(i, k)].scale(whole[(k, i)]));
            let small = others.fold(excess[i] * (whole[(i, i)] + 1.0), |total, term| total + term);
            let is_near = small.abs().lt(0.5);
            square[(i, i)] = select(is_near, small, square[(i, i)]);
            next.push(select(is_near, 1.0, 0.0));
        }
        next.extend(carried.iter().map(|&at| square[at]));
        let again = next[0].lt(1.0).and(next[0].gt(0.0));
        (next, again)
    });
    unpack(&last).0
}
