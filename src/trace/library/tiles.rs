//! Calls the routines of `shaders/math/tiles.wgsl` and `cholesky.wgsl`, with matrices padded and packed as they need.

use crate::graph::{self, Real, Routine};
use crate::trace::Matrix;

/// The side of a tile.
const SIDE: usize = 4;
/// The rows of a plan are priced by the operation, each with a load or two. A tile's multiply-adds take a quarter as long.
const MULTIPLY_ADDS_AN_OPERATION: usize = 4;

/// A matrix as the routines take it.
pub(super) struct Tiled {
    slots: Vec<Real>,
    rows: usize,
    columns: usize,
    is_triangle: bool,
}

impl Tiled {
    /// The lower triangle of a square matrix, which is padded with the identity.
    pub fn triangle(matrix: &Matrix) -> Self {
        let size = matrix.rows();
        let element = |i: usize, j: usize| if j <= i && i < size { matrix[(i, j)] } else { Real::from(i == j) };
        Self::packed(size, size, true, element)
    }

    /// The matrix, padded with zeros.
    pub fn rectangle(matrix: &Matrix) -> Self {
        let (rows, columns) = (matrix.rows(), matrix.columns());
        Self::packed(rows, columns, false, |i, j| if i < rows && j < columns { matrix[(i, j)] } else { Real::ZERO })
    }

    fn packed(rows: usize, columns: usize, is_triangle: bool, element: impl Fn(usize, usize) -> Real) -> Self {
        let mut tiled = Self { slots: Vec::new(), rows, columns, is_triangle };
        tiled.slots = tiled.places().map(|(i, j)| element(i, j)).collect();
        tiled
    }

    /// The row and column of each slot.
    fn places(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (across, is_triangle) = (self.across(), self.is_triangle);
        let height = if self.rows == 1 { 1 } else { SIDE };
        let tiles =
            (0..self.down()).flat_map(move |i| (0..if is_triangle { i + 1 } else { across }).map(move |j| (i, j)));
        tiles.flat_map(move |(i, j)| (0..height * SIDE).map(move |at| (SIDE * i + at / SIDE, SIDE * j + at % SIDE)))
    }

    fn down(&self) -> usize {
        self.rows.div_ceil(SIDE)
    }

    fn across(&self) -> usize {
        self.columns.div_ceil(SIDE)
    }

    /// The matrix without its padding. A triangle has known zeros above its diagonal.
    pub fn unpack(&self) -> Matrix {
        let mut matrix = Matrix::zeros(self.rows, self.columns);
        for ((i, j), &value) in self.places().zip(&self.slots) {
            if i < self.rows && j < self.columns && (j <= i || !self.is_triangle) {
                matrix[(i, j)] = value;
            }
        }
        matrix
    }

    /// The Cholesky factor of a triangle, and whether its matrix is positive definite.
    pub fn cholesky(&self) -> (Self, Real) {
        let count = self.slots.len();
        let mut slots = call("cholesky", &[self.down()], count + 1, self.rows.pow(3) / 6, &[&self.slots]);
        let is_definite = slots[count].gt(0.0);
        slots.truncate(count);
        (Self { slots, ..*self }, is_definite)
    }

    /// The product with a matrix that has as many rows as this one has columns.
    pub fn times(&self, right: &Matrix) -> Matrix {
        let sizes = [self.down(), self.across(), self.is_triangle.into()];
        self.apply("matrix_product", &sizes, right)
    }

    /// The solution `X` of `self X = right`, or of `self' X = right`, for a triangle.
    pub fn solve(&self, right: &Matrix, is_transposed: bool) -> Matrix {
        self.apply("solve_triangle", &[self.down(), is_transposed.into()], right)
    }

    /// Calls a routine that takes each column of `right` as a row, and gives a row for it.
    #[track_caller]
    fn apply(&self, name: &'static str, sizes: &[usize], right: &Matrix) -> Matrix {
        let count = right.columns();
        let vectors = Self::rectangle(&right.transpose());
        let mut output = Self { slots: Vec::new(), rows: count, columns: self.rows, is_triangle: false };
        let sizes = [sizes, &[count]].concat();
        let inputs = [&self.slots[..], &vectors.slots];
        output.slots = call(name, &sizes, output.places().count(), self.slots.len() * count, &inputs);
        output.unpack().transpose()
    }
}

#[track_caller]
fn call(name: &'static str, sizes: &[usize], results: usize, multiply_adds: usize, inputs: &[&[Real]]) -> Vec<Real> {
    let sizes = sizes.iter().map(|&size| size as u32).collect();
    let cost = (multiply_adds / MULTIPLY_ADDS_AN_OPERATION + inputs[0].len() + results) as u64;
    graph::routine(Routine { name, sizes, results: results as u32, cost, is_shared: true }, inputs)
}
