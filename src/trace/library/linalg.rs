//! Products, Cholesky factors and triangular solves.
//!
//! Small ones are traced element by element. Where that would grow as n³ they call `shaders/math/linalg.wgsl`, which
//! takes a triangle packed row by row and any other matrix column by column.

use std::cell::RefCell;
use std::collections::VecDeque;

use super::check;
use crate::graph::{self, Real, Routine};
use crate::trace::{Matrix, Result};

/// The largest order that is traced element by element.
const LARGEST_TRACED: usize = 16;
const REMEMBERED_FACTORS: usize = 16;

/// Calls the routine `name`, which writes `results` slots in about `cost` operations.
#[track_caller]
pub(super) fn call_routine(
    name: &'static str,
    sizes: &[usize],
    results: usize,
    cost: usize,
    inputs: &[Real],
) -> Vec<Real> {
    let sizes = sizes.iter().map(|&size| size as u32).collect();
    graph::routine(Routine { name, sizes, results: results as u32, cost: cost as u64, is_shared: false }, &[inputs])
}

/// The known matrix, for faer.
pub(super) fn to_faer(matrix: &Matrix) -> faer::Mat<f64> {
    faer::Mat::from_fn(matrix.rows(), matrix.columns(), |i, j| matrix[(i, j)].known().unwrap_or(f64::NAN))
}

/// The known matrix, from faer.
pub(super) fn from_faer(matrix: faer::MatRef<f64>) -> Matrix {
    Matrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)].into())
}

/// The lower triangle, row by row.
pub(super) fn pack_lower(matrix: &Matrix) -> Vec<Real> {
    (0..matrix.rows()).flat_map(|i| (0..=i).map(move |j| matrix[(i, j)])).collect()
}

fn row_start(row: usize) -> usize {
    row * (row + 1) / 2
}

/// The product. `left` must have as many columns as `right` has rows.
pub fn multiply(left: &Matrix, right: &Matrix) -> Matrix {
    let (rows, inner, columns) = (left.rows(), left.columns(), right.columns());
    let cost = rows * inner * columns;
    if cost > LARGEST_TRACED.pow(3) && rows.min(inner).min(columns) > LARGEST_TRACED / 4 {
        match (left.is_known(), right.is_known()) {
            (true, true) => return from_faer((to_faer(left) * to_faer(right)).as_ref()),
            (false, false) if !graph::in_loop() => {
                let inputs = [left.values(), right.values()].concat();
                let product = call_routine("matrix_product", &[rows, inner, columns], rows * columns, cost, &inputs);
                return Matrix::new(rows, columns, product);
            }
            _ => {}
        }
    }
    let column = |j| graph::matrix_vector(rows, |i, k| left[(i, k)], right.column(j));
    Matrix::new(rows, columns, (0..columns).flat_map(column).collect())
}

/// The transpose times the matrix, exactly symmetric.
pub fn cross_product(matrix: &Matrix) -> Matrix {
    if matrix.columns() > LARGEST_TRACED {
        let product = multiply(&matrix.transpose(), matrix);
        return Matrix::symmetric(product.rows(), |i, j| product[(i, j)]);
    }
    Matrix::symmetric(matrix.columns(), |i, j| graph::dot(matrix.column(i), matrix.column(j)))
}

/// The lower Cholesky factor of a matrix, which is required to be symmetric and positive definite.
pub fn cholesky(matrix: &Matrix) -> Result<Matrix> {
    named_cholesky("the matrix", matrix)
}

/// [`cholesky`], for a matrix that messages call `name`.
pub fn named_cholesky(name: &str, matrix: &Matrix) -> Result<Matrix> {
    check::symmetric(name, matrix)?;
    let recent = |factors: &VecDeque<Factored>| factors.iter().find(|f| f.matrix == matrix.values()).cloned();
    let factored =
        FACTORS.with_borrow(recent).filter(|_| !graph::in_loop()).unwrap_or_else(|| remember(factorise(matrix)));
    check::require(factored.is_definite, || format!("{name} is not positive definite"))?;
    Ok(factored.factor)
}

/// `factor` times its transpose, whose factor need not then be found again. A correlation matrix gets exact ones.
pub fn from_cholesky(factor: &Matrix, is_correlation: bool) -> Matrix {
    let mut product = cross_product(&factor.transpose());
    for i in (0..product.rows()).filter(|_| is_correlation) {
        product[(i, i)] = Real::ONE;
    }
    remember(Factored { matrix: product.values().to_vec(), factor: factor.clone(), is_definite: Real::ONE });
    product
}

/// A matrix and its Cholesky factor.
#[derive(Clone)]
struct Factored {
    matrix: Vec<Real>,
    factor: Matrix,
    is_definite: Real,
}

thread_local! {
    /// The latest factors, since programs often use one covariance matrix for each observation in turn. A thread makes
    /// just one recording of a program, so the nodes stay meaningful.
    static FACTORS: RefCell<VecDeque<Factored>> = RefCell::default();
}

fn remember(factored: Factored) -> Factored {
    // A loop body or a Jacobian may number its nodes afresh.
    if !graph::in_loop() {
        FACTORS.with_borrow_mut(|factors| {
            factors.truncate(REMEMBERED_FACTORS - 1);
            factors.push_front(factored.clone());
        });
    }
    factored
}

fn factorise(matrix: &Matrix) -> Factored {
    let size = matrix.rows();
    let mut packed = pack_lower(matrix);
    let mut is_definite = Real::ONE;
    if size > LARGEST_TRACED && !matrix.is_known() && !graph::in_loop() {
        packed = call_routine("cholesky", &[size], packed.len(), size.pow(3) / 6, &packed);
        is_definite = packed[packed.len() - 1].gt(0.0);
    } else {
        for (i, j) in (0..size).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let (row, other) = (row_start(i), row_start(j));
            let rest = minus(packed[row + j], graph::dot(&packed[row..][..j], &packed[other..][..j]));
            if i == j {
                is_definite = is_definite.and(rest.gt(0.0));
            }
            packed[row + j] = if i == j { rest.sqrt() } else { divide(rest, packed[other + j]) };
        }
    }
    let factor = Matrix::from_fn(size, size, |i, j| if i >= j { packed[row_start(i) + j] } else { Real::ZERO });
    Factored { matrix: matrix.values().to_vec(), factor, is_definite }
}

/// The difference, which makes no node for a structural zero.
#[track_caller]
pub(super) fn minus(x: Real, y: Real) -> Real {
    if y.is(0.0) { x } else { x - y }
}

/// The quotient, by a reciprocal that repeated divisions share. A structural zero stays known.
#[track_caller]
fn divide(x: Real, y: Real) -> Real {
    if x.known().is_some() && y.known().is_some() { x / y } else { x.scale(y.recip()) }
}

/// The solution `X` of `lower X = right`. Only the lower triangle is read, and the sizes must fit.
pub fn solve_lower(lower: &Matrix, right: &Matrix) -> Matrix {
    let (size, columns) = (lower.rows(), right.columns());
    if size > LARGEST_TRACED {
        if lower.is_known() && !right.is_known() {
            // Rows of a product are independent, and their constants are shared by all chains.
            return multiply(&solve_lower(lower, &Matrix::identity(size)), right);
        }
        if !lower.is_known() && !graph::in_loop() {
            let inputs = [&pack_lower(lower), right.values()].concat();
            let cost = size * size * columns / 2;
            return Matrix::new(
                size,
                columns,
                call_routine("solve_lower", &[size, columns], size * columns, cost, &inputs),
            );
        }
    }
    let packed = pack_lower(lower);
    let mut solution = right.clone();
    for column in 0..columns {
        let x = solution.column_mut(column);
        for i in 0..size {
            let row = &packed[row_start(i)..];
            x[i] = in_row(right, i, || divide(minus(x[i], graph::dot(&row[..i], &x[..i])), row[i]));
        }
    }
    solution
}

/// Records work on one row of a matrix. If the columns are many and short, each row has sites of its own, so that the
/// planner can keep a whole column in registers.
pub fn in_row<T>(matrix: &Matrix, row: usize, record: impl FnOnce() -> T) -> T {
    const SHORT: usize = 8;
    if matrix.rows() <= SHORT && matrix.columns() > 2 * SHORT { graph::as_part(row, record) } else { record() }
}

/// The solution `X` of `upper X = right`. Only the upper triangle is read, and the sizes must fit.
pub fn solve_upper(upper: &Matrix, right: &Matrix) -> Matrix {
    let last = upper.rows().saturating_sub(1);
    let flip = |matrix: &Matrix| Matrix::from_fn(matrix.rows(), matrix.columns(), |i, j| matrix[(last - i, j)]);
    let lower = Matrix::from_fn(upper.rows(), upper.rows(), |i, j| upper[(last - i, last - j)]);
    flip(&solve_lower(&lower, &flip(right)))
}

/// The solution `X` of `factor factor' X = right`, for a lower-triangular factor. The sizes must fit.
pub fn solve_factored(factor: &Matrix, right: &Matrix) -> Matrix {
    solve_upper(&factor.transpose(), &solve_lower(factor, right))
}

/// The solution `X` of `matrix X = right`, where the matrix is required to be symmetric and positive definite.
pub fn solve_positive(matrix: &Matrix, right: &Matrix) -> Result<Matrix> {
    super::decompose::check_system(matrix, right)?;
    Ok(solve_factored(&cholesky(matrix)?, right))
}
