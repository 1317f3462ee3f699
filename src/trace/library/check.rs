//! Domain checks. On known values they fail with a message, and on nodes they join the graph's validity flag.
//!
//! Equalities (a symmetric matrix, a simplex's sum) are checked on known values only. Their tolerance means nothing in
//! f32, and one that fails does so almost everywhere, so a few evaluations at compile time find it for free.

use std::cell::Cell;

use super::linalg;
use crate::graph::{self, Real};
use crate::trace::{Failure, Matrix, Result, Value};

/// Stan's tolerance for equality constraints.
const TOLERANCE: f64 = 1e-8;

/// What the runs on this thread have left for evaluations on known values to find, and what those found.
#[derive(Clone, Copy, Default)]
pub(in crate::trace) struct Deferred {
    /// An equality on nodes went unchecked, or an error in the program became a mere rejection.
    pub needs_probing: bool,
    /// An equality failed.
    pub unequal: bool,
}

thread_local! {
    static GUARD: Cell<Real> = const { Cell::new(Real::ONE) };
    static DEFERRED: Cell<Deferred> = Cell::default();
}

/// The condition under which the program reaches the current statement. A costly loop may stop where it is false.
pub fn guard() -> Real {
    GUARD.get()
}

pub(in crate::trace) fn set_guard(guard: Real) {
    GUARD.set(guard);
}

/// What has been deferred or found since the last call.
pub(in crate::trace) fn take_deferred() -> Deferred {
    DEFERRED.take()
}

/// Asks for the program to be tried on known values once it has been recorded.
pub(in crate::trace) fn defer() {
    DEFERRED.set(Deferred { needs_probing: true, ..DEFERRED.get() });
}

/// Rejects the point wherever the current statement is reached and `holds` is false.
#[inline]
#[track_caller]
pub fn require(holds: Real, message: impl FnOnce() -> String) -> Result<()> {
    match holds.known() {
        Some(0.0) => return Err(Failure::rejected(message())),
        Some(_) => {}
        None => graph::require(holds.or(!guard())),
    }
    Ok(())
}

/// Requires `holds` of every element. `must` completes "but must be".
#[track_caller]
pub fn each(name: &str, values: &[Real], must: &str, holds: impl Fn(Real) -> Real) -> Result<()> {
    for (index, &x) in values.iter().enumerate() {
        require(holds(x), || {
            let index = if values.len() > 1 { format!("[{}]", index + 1) } else { String::new() };
            format!("{name}{index} is {}, but must be {must}", Value::Real(x))
        })?;
    }
    Ok(())
}

/// Requires every element to be positive.
#[track_caller]
pub fn positive(name: &str, values: &[Real]) -> Result<()> {
    each(name, values, "positive", |x| x.gt(0.0))
}

/// Requires `value(operands)` to equal `wanted`. It is not even computed unless the operands are known.
fn equality(
    operands: &[Real],
    value: impl FnOnce() -> Real,
    wanted: f64,
    message: impl FnOnce(Value) -> String,
) -> Result<()> {
    if operands.iter().any(|x| x.node().is_some()) {
        defer();
        return Ok(());
    }
    let value = value();
    require((value - wanted).abs().le(TOLERANCE), || {
        DEFERRED.set(Deferred { unequal: value.is_finite().is(1.0), ..DEFERRED.get() });
        message(value.into())
    })
}

/// Fails unless two sizes are equal.
pub fn same_size(left_name: &str, left: usize, right_name: &str, right: usize) -> Result<()> {
    if left == right {
        return Ok(());
    }
    Err(Failure::invalid(format!("{left_name} ({left}) and {right_name} ({right}) must match in size")))
}

/// Fails if there are no elements.
pub fn not_empty(name: &str, size: usize) -> Result<()> {
    if size > 0 { Ok(()) } else { Err(Failure::invalid(format!("{name} has size 0, but must have a non-zero size"))) }
}

/// Fails unless the matrix is square.
pub fn square(name: &str, matrix: &Matrix) -> Result<()> {
    match (matrix.rows(), matrix.columns()) {
        (rows, columns) if rows == columns => Ok(()),
        (rows, columns) => Err(Failure::invalid(format!("{name} is {rows} x {columns}, but must be square"))),
    }
}

/// Requires a square, symmetric matrix.
pub fn symmetric(name: &str, matrix: &Matrix) -> Result<()> {
    square(name, matrix)?;
    for j in 0..matrix.rows() {
        for i in 0..j {
            let (above, below) = (matrix[(i, j)], matrix[(j, i)]);
            if above != below {
                let (i, j) = (i + 1, j + 1);
                equality(
                    &[above, below],
                    || above - below,
                    0.0,
                    |_| format!("{name} is not symmetric: element [{i},{j}] is {above:?}, but [{j},{i}] is {below:?}"),
                )?;
            }
        }
    }
    Ok(())
}

/// Requires elements with the given sum.
pub fn sums_to(name: &str, values: &[Real], total: f64) -> Result<()> {
    let sum = || graph::sum(values.iter().copied());
    equality(values, sum, total, |sum| format!("{name} sums to {sum}, but must sum to {total}"))
}

/// Requires elements that are not negative and sum to one.
pub fn simplex(name: &str, values: &[Real]) -> Result<()> {
    not_empty(name, values.len())?;
    sums_to(&format!("the simplex {name}"), values, 1.0)?;
    each(name, values, "at least 0 in a simplex", |x| x.ge(0.0))
}

/// Requires a vector of length one.
pub fn unit_vector(name: &str, values: &[Real]) -> Result<()> {
    let squares = || graph::dot(values, values);
    equality(values, squares, 1.0, |sum| format!("{name} is not a unit vector: its squares sum to {sum}"))
}

/// Requires strictly increasing elements.
pub fn ordered(name: &str, values: &[Real]) -> Result<()> {
    for (index, pair) in values.windows(2).enumerate() {
        require(pair[0].lt(pair[1]), || {
            format!(
                "{name} is not ordered: element {} is {:?}, but the one before is {:?}",
                index + 2,
                pair[1],
                pair[0]
            )
        })?;
    }
    Ok(())
}

/// Requires strictly increasing elements that are not negative.
pub fn positive_ordered(name: &str, values: &[Real]) -> Result<()> {
    each(name, &values[..values.len().min(1)], "at least 0 from its first element on", |x| x.ge(0.0))?;
    ordered(name, values)
}

/// Requires zeros above the diagonal.
pub fn lower_triangular(name: &str, matrix: &Matrix) -> Result<()> {
    for j in 0..matrix.columns() {
        for (i, &x) in matrix.column(j).iter().take(j).enumerate() {
            let message = |x| format!("{name} is not lower triangular: element [{},{}] is {x}", i + 1, j + 1);
            equality(&[x], || x, 0.0, message)?;
        }
    }
    Ok(())
}

/// Requires a lower-triangular matrix with a positive diagonal, and at least as many rows as columns.
pub fn cholesky_factor(name: &str, matrix: &Matrix) -> Result<()> {
    require((matrix.rows() >= matrix.columns()).into(), || format!("{name} must have no more columns than rows"))?;
    lower_triangular(name, matrix)?;
    positive(&format!("the diagonal of {name}"), &matrix.diagonal())
}

/// Requires the Cholesky factor of a correlation matrix.
pub fn cholesky_factor_corr(name: &str, matrix: &Matrix) -> Result<()> {
    square(name, matrix)?;
    cholesky_factor(name, matrix)?;
    (0..matrix.rows()).try_for_each(|i| unit_vector(&format!("row {} of {name}", i + 1), &matrix.row(i)))
}

/// Requires a symmetric, positive definite matrix.
pub fn covariance_matrix(name: &str, matrix: &Matrix) -> Result<()> {
    linalg::named_cholesky(name, matrix).map(drop)
}

/// Requires ones on the diagonal.
pub fn unit_diagonal(name: &str, matrix: &Matrix) -> Result<()> {
    for (i, x) in matrix.diagonal().into_iter().enumerate().filter(|(_, x)| !x.is(1.0)) {
        equality(&[x], || x, 1.0, |x| format!("{name} is not a correlation matrix: element [{0},{0}] is {x}", i + 1))?;
    }
    Ok(())
}

/// Requires a covariance matrix with ones on its diagonal.
pub fn correlation_matrix(name: &str, matrix: &Matrix) -> Result<()> {
    unit_diagonal(name, matrix)?;
    covariance_matrix(name, matrix)
}
