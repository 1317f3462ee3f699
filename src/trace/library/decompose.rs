//! QR, eigenvalue and singular value decompositions, and the solves and determinants that come from them.
//!
//! General solves use Householder reflections, which are stable without the data-dependent pivoting of LU.

use faer::Side;
use faer::linalg::solvers::Solve;

use super::linalg::{self, LARGEST_TRACED, from_faer, minus, to_faer};
use super::reductions::{dot_self, product};
use super::{Library, check, factors};
use crate::graph::{self, Real, Routine, Unary, select};
use crate::trace::limits::{allow_container, allow_operations};
use crate::trace::{Failure, Matrix, Result, Value};

pub(super) fn register(library: &mut Library) {
    type Decompose = fn(&Matrix) -> Result<Vec<Value>>;
    let families: [(&str, &[&str], Decompose); 4] = [
        ("qr", &["qr_Q", "qr_R"], |matrix| qr(matrix, matrix.rows())),
        ("qr_thin", &["qr_thin_Q", "qr_thin_R"], |matrix| qr(matrix, matrix.rows().min(matrix.columns()))),
        ("eigendecompose_sym", &["eigenvectors_sym", "eigenvalues_sym"], |matrix| {
            eigen(matrix).map(|(vectors, values)| vec![vectors.into(), Value::vector(values)])
        }),
        ("svd", &["svd_U", "singular_values", "svd_V"], |matrix| {
            svd(matrix).map(|(left, values, right)| vec![left.into(), Value::vector(values), right.into()])
        }),
    ];
    for (whole, parts, decompose) in families {
        library.pure(whole, move |[x]| Ok(Value::tuple(decompose(&*x.matrix()?)?)));
        for (at, &part) in parts.iter().enumerate() {
            library.pure(part, move |[x]| Ok(decompose(&*x.matrix()?)?.swap_remove(at)));
        }
    }
    library.pure("determinant", |[x]| match large_determinant(&*x.matrix()?) {
        Some([log_magnitude, sign]) => Ok(log_magnitude.exp() * sign),
        None => Ok(product(&signed_pivots(&*x.matrix()?)?)),
    });
    library.pure("log_determinant", |[x]| match large_determinant(&*x.matrix()?) {
        Some([log_magnitude, _]) => Ok(log_magnitude),
        None => Ok(graph::sum(signed_pivots(&*x.matrix()?)?.iter().map(|x| x.abs().ln()))),
    });
    library.pure("inverse", |[x]| {
        let matrix = x.matrix()?;
        solve(&matrix, &Matrix::identity(matrix.rows()))
    });
    library.pure("generalized_inverse", |[x]| generalized_inverse(&*x.matrix()?));
}

/// The reflection `I - scale v v'`, where `v` covers the last rows.
struct Reflection {
    vector: Vec<Real>,
    scale: Real,
}

impl Reflection {
    fn apply(&self, column: &mut [Real]) {
        let start = column.len() - self.vector.len();
        let amount = graph::dot(&self.vector, &column[start..]).scale(self.scale);
        for (x, &v) in column[start..].iter_mut().zip(&self.vector) {
            *x = minus(*x, v.scale(amount));
        }
    }
}

/// Reflects a matrix to upper-triangular form, and returns the reflections in the order they were made.
fn triangularise(matrix: &Matrix) -> Result<(Vec<Reflection>, Matrix)> {
    let (mut upper, mut reflections) = (matrix.clone(), Vec::new());
    let steps = matrix.rows().min(matrix.columns());
    if !matrix.is_known() {
        allow_operations(matrix.values().len() * steps)?;
    }
    for k in 0..steps {
        let mut vector = upper.column(k)[k..].to_vec();
        if vector[1..].iter().all(|x| x.is(0.0)) {
            continue;
        }
        // The sign that avoids cancellation.
        let norm = dot_self(&vector).sqrt() * select(vector[0].lt(0.0), -1.0, 1.0);
        vector[0] += norm;
        let reflection = Reflection { scale: select(norm.equals(0.0), 0.0, (norm * vector[0]).recip()), vector };
        (k + 1..matrix.columns()).for_each(|j| reflection.apply(upper.column_mut(j)));
        upper.column_mut(k)[k..].fill(Real::ZERO);
        upper[(k, k)] = -norm;
        reflections.push(reflection);
    }
    Ok((reflections, upper))
}

/// The first `count` columns of Q and rows of R, whose diagonal is not negative.
fn qr(matrix: &Matrix, count: usize) -> Result<Vec<Value>> {
    allow_container(&[matrix.rows(), count])?;
    let (reflections, upper) = triangularise(matrix)?;
    let signs: Vec<_> = upper.diagonal().iter().map(|x| select(x.lt(0.0), -1.0, 1.0)).collect();
    let sign = |k: usize| signs.get(k).copied().unwrap_or(Real::ONE);
    let mut q = Matrix::from_fn(matrix.rows(), count, |i, j| if i == j { sign(j) } else { Real::ZERO });
    for j in 0..count {
        reflections.iter().rev().for_each(|reflection| reflection.apply(q.column_mut(j)));
    }
    Ok(vec![q.into(), Matrix::from_fn(count, matrix.columns(), |i, j| upper[(i, j)].scale(sign(i))).into()])
}

/// Whether the routines of `shaders/math/householder.wgsl` should factor this matrix. One that is mostly known zeros,
/// such as a band, takes fewer operations when it is traced.
fn suits_routine(matrix: &Matrix) -> bool {
    let size = matrix.rows();
    let is_dense = |j: usize| matrix.column(j)[j..].iter().skip(LARGEST_TRACED / 2).any(|x| !x.is(0.0));
    size > LARGEST_TRACED
        && size == matrix.columns()
        && !matrix.is_known()
        && !graph::in_loop()
        && (0..size).any(is_dense)
}

/// Calls one of them, which gives so many results before its factors.
#[track_caller]
fn householder(name: &'static str, sizes: &[usize], results: usize, inputs: &[&[Real]]) -> Vec<Real> {
    let size = sizes[0];
    let routine = Routine {
        name,
        sizes: sizes.iter().map(|&size| size as u32).collect(),
        results: (results + size * (size + 2)) as u32,
        cost: (size * (size * size + 2 * results)) as u64,
        is_shared: true,
    };
    factors::call_once(routine, inputs)[..results].to_vec()
}

/// The log of the determinant's magnitude, and its sign, if a routine should find them.
fn large_determinant(matrix: &Matrix) -> Option<[Real; 2]> {
    let results =
        suits_routine(matrix).then(|| householder("log_determinant", &[matrix.rows()], 2, &[matrix.values()]))?;
    Some([results[0], results[1].detach()])
}

/// Numbers whose product is the determinant.
fn signed_pivots(matrix: &Matrix) -> Result<Vec<Real>> {
    check::square("the matrix", matrix)?;
    if let &[a, c, b, d] = matrix.values() {
        return Ok(vec![minus(a.scale(d), b.scale(c))]);
    }
    if matrix.is_known() && matrix.rows() > LARGEST_TRACED {
        return Ok(known_pivots(matrix));
    }
    let (reflections, upper) = triangularise(matrix)?;
    let mut pivots = upper.diagonal();
    if reflections.len() % 2 == 1 {
        pivots[0] = -pivots[0];
    }
    Ok(pivots)
}

fn known_pivots(matrix: &Matrix) -> Vec<Real> {
    let factors = to_faer(matrix).partial_piv_lu();
    let order = factors.P().arrays().0;
    // Each pair of rows that is out of order changes the sign.
    let is_flipped = |i: usize| order[..i].iter().filter(|&&earlier| earlier > order[i]).count() % 2 == 1;
    let pivot = |i: usize| if is_flipped(i) { -factors.U()[(i, i)] } else { factors.U()[(i, i)] };
    (0..matrix.rows()).map(|i| pivot(i).into()).collect()
}

/// Fails unless `matrix X = right` is a square system.
pub(super) fn check_system(matrix: &Matrix, right: &Matrix) -> Result<()> {
    check::square("the divisor", matrix)?;
    check::same_size("the order of the divisor", matrix.rows(), "what it divides", right.rows())
}

/// The solution `X` of `matrix X = right`.
pub fn solve(matrix: &Matrix, right: &Matrix) -> Result<Matrix> {
    check_system(matrix, right)?;
    if matrix.is_known() && !right.is_known() {
        return Ok(linalg::multiply(&solve(matrix, &Matrix::identity(matrix.rows()))?, right));
    }
    if matrix.is_known() && matrix.rows() > LARGEST_TRACED {
        return Ok(from_faer(to_faer(matrix).partial_piv_lu().solve(to_faer(right)).as_ref()));
    }
    if suits_routine(matrix) && right.columns() > 0 {
        let sizes = [right.rows(), right.columns()];
        let solution = householder("solve_square", &sizes, right.values().len(), &[matrix.values(), right.values()]);
        return Ok(Matrix::new(right.rows(), right.columns(), solution));
    }
    let (reflections, upper) = triangularise(matrix)?;
    let mut reflected = right.clone();
    for j in 0..right.columns() {
        reflections.iter().for_each(|reflection| reflection.apply(reflected.column_mut(j)));
    }
    Ok(linalg::solve_upper(&upper, &reflected))
}

/// The Moore-Penrose inverse.
fn generalized_inverse(matrix: &Matrix) -> Result<Matrix> {
    if matrix.rows() < matrix.columns() {
        return Ok(generalized_inverse(&matrix.transpose())?.transpose());
    }
    if !matrix.is_known() && graph::in_loop() {
        return inverse_of_full_rank(matrix);
    }
    let fixed = matrix.map(Real::detach);
    let (left, values, right) = svd(&fixed)?;
    let least = negligible_beside(values.first().copied().unwrap_or_default(), matrix);
    let scaled = |i, k: usize| select(values[k].gt(least), right[(i, k)] / values[k], 0.0);
    let inverse = linalg::multiply(&Matrix::from_fn(right.rows(), values.len(), scaled), &left.transpose());
    Ok(if matrix.is_known() { inverse } else { with_derivative(&inverse.map(Real::detach), matrix, &fixed) })
}

/// The size at which a singular value is rounding error, given the largest.
fn negligible_beside(largest: Real, matrix: &Matrix) -> Real {
    largest.unary(Unary::Roundoff) * matrix.rows() as f64
}

/// The pseudo-inverse P of a tall matrix A, with its derivative at constant rank, which holds at equal singular values
/// too: -P dA P + P P' dA' (I - A P) + (I - P A) dA' P' P.
fn with_derivative(inverse: &Matrix, matrix: &Matrix, fixed: &Matrix) -> Matrix {
    let times = linalg::multiply;
    let less = |x: &Matrix, y: &Matrix| Matrix::from_fn(x.rows(), x.columns(), |i, j| x[(i, j)] - y[(i, j)]);
    // It is zero, and has the derivative of A.
    let change = less(matrix, fixed);
    let turned = change.transpose();
    let projected = times(inverse, &change);
    let inside = times(&projected, inverse);
    let off_range =
        times(&times(inverse, &inverse.transpose()), &less(&times(&times(&turned, fixed), inverse), &turned));
    let kernel = less(&times(inverse, fixed), &Matrix::identity(matrix.columns()));
    let off_domain = times(&times(&kernel, &projected.transpose()), inverse);
    let kept = less(inverse, &inside);
    less(&if matrix.rows() > matrix.columns() { less(&kept, &off_range) } else { kept }, &off_domain)
}

/// The pseudo-inverse of a tall matrix by QR, for where no routine can be called.
fn inverse_of_full_rank(matrix: &Matrix) -> Result<Matrix> {
    let factors = qr(matrix, matrix.columns())?;
    let upper = factors[1].matrix()?;
    let largest = upper.values().iter().fold(Real::ZERO, |largest, x| largest.max(x.abs()));
    for pivot in upper.diagonal() {
        check::insist(!pivot.le(negligible_beside(largest, matrix)), || {
            "inside a solver, or a loop whose length depends on a parameter, the matrix needs full rank".into()
        })?;
    }
    Ok(linalg::solve_upper(&upper, &factors[0].matrix()?.transpose()))
}

const NO_CONVERGENCE: &str = "the decomposition did not converge";

fn no_convergence<E>(_: E) -> Failure {
    Failure::limit(NO_CONVERGENCE)
}

/// Calls one of the routines that iterate. Its scratch space follows the results, and starts with a flag.
#[track_caller]
fn iterative(name: &'static str, sizes: &[usize], results: usize, inputs: &[Real]) -> Result<Vec<Real>> {
    if graph::in_loop() {
        return Err(Failure::untraceable("it is used in a solver, or in a loop whose length depends on a parameter"));
    }
    let square = sizes[sizes.len() - 1].pow(2);
    let mut outputs = linalg::call_routine(name, sizes, results + square, 30 * sizes[0] * square, inputs);
    check::insist(outputs[results].gt(0.0), || NO_CONVERGENCE.into())?;
    outputs.truncate(results);
    Ok(outputs)
}

fn check_finite(matrix: &Matrix) -> Result<()> {
    check::each("the matrix", matrix.values(), "finite", Real::is_finite)
}

/// The eigenvectors of a symmetric matrix, each starting with an element that is not negative, and the eigenvalues in
/// ascending order.
fn eigen(matrix: &Matrix) -> Result<(Matrix, Vec<Real>)> {
    check::symmetric("the matrix", matrix)?;
    let size = matrix.rows();
    if matrix.is_known() {
        check_finite(matrix)?;
        let eigen = to_faer(matrix).self_adjoint_eigen(Side::Lower).map_err(no_convergence)?;
        let vectors = from_faer(eigen.U());
        let vectors = Matrix::from_fn(size, size, |i, j| select(vectors[(0, j)].lt(0.0), -1.0, 1.0) * vectors[(i, j)]);
        return Ok((vectors, eigen.S().column_vector().iter().map(|&x| x.into()).collect()));
    }
    let mut values = iterative("eigen_symmetric", &[size], size + size * size, &linalg::pack_lower(matrix))?;
    Ok((Matrix::new(size, size, values.split_off(size)), values))
}

/// The thin decomposition U diag(s) V', with s in descending order.
fn svd(matrix: &Matrix) -> Result<(Matrix, Vec<Real>, Matrix)> {
    let (rows, size) = (matrix.rows(), matrix.columns());
    if rows < size {
        return svd(&matrix.transpose()).map(|(left, values, right)| (right, values, left));
    }
    if size == 0 {
        return Ok((matrix.clone(), Vec::new(), Matrix::zeros(0, 0)));
    }
    if matrix.is_known() {
        check_finite(matrix)?;
        let svd = to_faer(matrix).thin_svd().map_err(no_convergence)?;
        let signed = |side: faer::MatRef<f64>| {
            Matrix::from_fn(side.nrows(), size, |i, j| (side[(i, j)] * svd.V()[(0, j)].signum()).into())
        };
        return Ok((signed(svd.U()), svd.S().column_vector().iter().map(|&x| x.into()).collect(), signed(svd.V())));
    }
    let mut values = iterative("svd", &[rows, size], size + (rows + size) * size, matrix.values())?;
    let right = Matrix::new(size, size, values.split_off(size + rows * size));
    Ok((Matrix::new(rows, size, values.split_off(size)), values, right))
}
