//! Products, Cholesky factors and triangular solves.
//!
//! Small ones are traced element by element. Larger ones go to faer if they are known, and otherwise to the routines behind
//! [`Tiled`].

use faer::Side;

use super::check;
use super::factors::{self, Factored};
use super::tiles::Tiled;
use crate::graph::{self, Real, Routine};
use crate::trace::{Matrix, Result};

/// The largest order that is traced element by element.
pub(super) const LARGEST_TRACED: usize = 16;

/// Has one member of a team call the routine `name`, which writes `results` slots in about `cost` operations.
#[track_caller]
pub(super) fn call_routine(
    name: &'static str,
    sizes: &[usize],
    results: usize,
    cost: usize,
    inputs: &[Real],
) -> Vec<Real> {
    let sizes = sizes.iter().map(|&size| size as u32).collect();
    factors::call_once(Routine { name, sizes, results: results as u32, cost: cost as u64, is_shared: false }, &[inputs])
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
    if rows == inner
        && rows > LARGEST_TRACED
        && columns > 0
        && let Some(factored) = factors::with_factor(left)
        && let Some(tiled) = &factored.tiled
    {
        return tiled.times(right);
    }
    if cost > LARGEST_TRACED.pow(3) && rows.min(inner).min(columns) > LARGEST_TRACED / 4 {
        match (left.is_known(), right.is_known()) {
            (true, true) => return from_faer((to_faer(left) * to_faer(right)).as_ref()),
            (false, false) if !graph::in_loop() => return Tiled::rectangle(left).times(right),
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
    let factored = factors::of_matrix(matrix).unwrap_or_else(|| factors::remember(factorise(matrix)));
    check::require(factored.is_definite, || format!("{name} is not positive definite"))?;
    Ok(factored.factor.clone())
}

/// `factor` times its transpose, whose factor need not then be found again. A correlation matrix gets exact ones.
pub fn from_cholesky(factor: &Matrix, is_correlation: bool) -> Matrix {
    let mut product = cross_product(&factor.transpose());
    for i in (0..product.rows()).filter(|_| is_correlation) {
        product[(i, i)] = Real::ONE;
    }
    factors::remember(Factored {
        matrix: product.clone(),
        factor: factor.clone(),
        is_definite: Real::ONE,
        tiled: None,
    });
    product
}

fn factorise(matrix: &Matrix) -> Factored {
    let is_large = matrix.rows() > LARGEST_TRACED;
    let mut tiled = None;
    let (factor, is_definite) = if is_large && matrix.is_known() {
        let factor = to_faer(matrix).llt(Side::Lower).map(|factor| from_faer(factor.L()).lower_triangle());
        factor.map_or_else(|_| (matrix.clone(), Real::ZERO), |factor| (factor, Real::ONE))
    } else if is_large && !graph::in_loop() {
        let (factor, is_definite) = Tiled::triangle(matrix).cholesky();
        (tiled.insert(factor).unpack(), is_definite)
    } else {
        factor_by_elements(matrix)
    };
    Factored { matrix: matrix.clone(), factor, is_definite, tiled }
}

/// The factor, and whether the matrix is positive definite.
fn factor_by_elements(matrix: &Matrix) -> (Matrix, Real) {
    let size = matrix.rows();
    let mut packed = pack_lower(matrix);
    let mut is_definite = Real::ONE;
    for (i, j) in (0..size).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let (row, other) = (row_start(i), row_start(j));
        let rest = minus(packed[row + j], graph::dot(&packed[row..][..j], &packed[other..][..j]));
        if i == j {
            is_definite = is_definite.and(rest.gt(0.0));
        }
        packed[row + j] = if i == j { rest.sqrt() } else { divide(rest, packed[other + j]) };
    }
    (Matrix::from_fn(size, size, |i, j| if i >= j { packed[row_start(i) + j] } else { Real::ZERO }), is_definite)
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
    if let Some(solution) = solve_large(lower, right, false) {
        return solution;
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

/// The solution `X` of `lower X = right`, or of `lower' X = right`, unless it is to be traced element by element.
fn solve_large(lower: &Matrix, right: &Matrix, is_transposed: bool) -> Option<Matrix> {
    if lower.rows() <= LARGEST_TRACED || right.columns() == 0 {
        return None;
    }
    if lower.is_known() && !right.is_known() {
        // Rows of a product are independent, and their constants are shared by all chains.
        return Some(multiply(&solve_large(lower, &Matrix::identity(lower.rows()), is_transposed)?, right));
    }
    if lower.is_known() {
        let mut solution = to_faer(right);
        match is_transposed {
            true => to_faer(lower).transpose().solve_upper_triangular_in_place(&mut solution),
            false => to_faer(lower).solve_lower_triangular_in_place(&mut solution),
        }
        return Some(from_faer(solution.as_ref()));
    }
    (!graph::in_loop()).then(|| {
        match factors::with_factor(lower).as_ref().and_then(|factored| factored.tiled.as_ref()) {
            Some(tiled) => tiled.solve(right, is_transposed),
            None => Tiled::triangle(lower).solve(right, is_transposed),
        }
    })
}

/// Records work on one row of a matrix. If the columns are many and short, each row has sites of its own, so that the
/// planner can keep a whole column in registers.
pub fn in_row<T>(matrix: &Matrix, row: usize, record: impl FnOnce() -> T) -> T {
    const SHORT: usize = 8;
    if matrix.rows() <= SHORT && matrix.columns() > 2 * SHORT { graph::as_part(row, record) } else { record() }
}

/// The solution `X` of `upper X = right`. Only the upper triangle is read, and the sizes must fit.
pub fn solve_upper(upper: &Matrix, right: &Matrix) -> Matrix {
    if let Some(solution) = solve_large(&upper.transpose(), right, true) {
        return solution;
    }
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
