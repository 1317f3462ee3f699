//! Checks. On known values they fail with a message, and on nodes they join the graph with a [`Reason`].
//!
//! A kernel gives back only the reason. To word it, the program is traced again with that check made to fail.

use std::cell::Cell;
use std::fmt::Display;

use super::linalg;
use crate::graph::{self, Real, Reason, Unary};
use crate::trace::{Failure, FailureKind, Matrix, Result, Value};

/// Stan's tolerance for equality constraints.
const TOLERANCE: f64 = 1e-8;
/// What rounding may add to that, in units of the last place. It matters in f32 alone, where the exponential of a logit
/// near 100 is already 100 units out.
const ROUNDING_ALLOWANCE: f64 = 1024.0;

const UNIT_SUM: &str = "unit sum";

/// The check that a trace is looking for.
#[derive(Clone, Copy, PartialEq)]
enum Trap {
    Unset,
    Set(Reason),
    /// Its failure is on the way out, and nothing may contain it.
    Sprung,
}

thread_local! {
    static GUARD: Cell<Real> = const { Cell::new(Real::ONE) };
    static TRAP: Cell<Trap> = const { Cell::new(Trap::Unset) };
}

pub(super) fn reset_thread() {
    GUARD.set(Real::ONE);
    TRAP.set(Trap::Unset);
}

/// The condition under which the program reaches the current statement. A costly loop may stop where it is false.
pub fn guard() -> Real {
    GUARD.get()
}

pub(in crate::trace) fn set_guard(guard: Real) {
    GUARD.set(guard);
}

/// Makes the check with this reason fail, when this thread traces it.
pub(in crate::trace) fn set_trap(reason: Reason) {
    TRAP.set(Trap::Set(reason));
}

/// Adds a check to the graph, for a failure that only some points meet. Says whether the trace may go on.
pub(in crate::trace) fn record(holds: Real, kind: FailureKind) -> bool {
    let Some(reason) = kind.severity().map(Reason::next) else { return false };
    if TRAP.get() == Trap::Set(reason) {
        TRAP.set(Trap::Sprung);
    }
    graph::require(holds, reason);
    TRAP.get() != Trap::Sprung
}

/// Fails wherever the current statement is reached and `holds` is false.
#[inline]
#[track_caller]
fn demand(holds: Real, kind: FailureKind, message: impl FnOnce() -> String) -> Result<()> {
    let goes_on = match holds.known() {
        Some(holds) => holds != 0.0,
        None => record(holds.or(!guard()), kind),
    };
    if goes_on { Ok(()) } else { Err(Failure::new(kind, message())) }
}

/// Rejects the points that fail the condition, as Stan does for a value outside its domain.
#[inline]
#[track_caller]
pub fn require(holds: Real, message: impl FnOnce() -> String) -> Result<()> {
    demand(holds, FailureKind::Rejected, message)
}

/// Ends the run at a point that fails the condition, because the program is wrong.
#[inline]
#[track_caller]
pub fn ensure(holds: Real, message: impl FnOnce() -> String) -> Result<()> {
    demand(holds, FailureKind::Invalid, message)
}

/// Ends the run if sampling meets a point that fails the condition, because we cannot compute there what Stan can.
/// Warm-up, which visits wild points, only rejects it.
#[inline]
#[track_caller]
pub fn insist(holds: Real, message: impl FnOnce() -> String) -> Result<()> {
    demand(holds, FailureKind::Uncomputable, message)
}

/// Whether `x` is from `least` to `most`, with no node for a side that is sure to hold.
#[inline]
#[track_caller]
pub fn is_within(x: Real, least: f64, most: f64) -> Real {
    if let Some(x) = x.known() {
        return (least <= x && x <= most).into();
    }
    let above = if graph::is_below(least.into(), x, false) { Real::ONE } else { x.ge(least) };
    if graph::is_below(x, most.into(), false) { above } else { above.and(x.le(most)) }
}

/// Requires `holds` of every element. `must` completes "but must be".
#[track_caller]
pub fn each(name: &str, values: &[Real], must: impl Display, holds: impl Fn(Real) -> Real) -> Result<()> {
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

/// Requires a value to equal `wanted`. `cancelled` is the size of any larger numbers that it was computed from.
#[track_caller]
fn equality(
    value: Real,
    wanted: f64,
    cancelled: impl FnOnce() -> Real,
    message: impl FnOnce(Value) -> String,
) -> Result<()> {
    let holds = graph::with_exactness(false, || {
        let rounding =
            if value.node().is_some() { (value.abs() + cancelled()).unary(Unary::Roundoff) } else { Real::ZERO };
        (value - wanted).abs().le(rounding * ROUNDING_ALLOWANCE + TOLERANCE)
    });
    require(holds, || message(value.into()))
}

/// Whether these numbers have yet to be checked for, or proved to have, the property that `fact` names.
fn is_in_doubt(fact: &'static str, values: &[Real]) -> bool {
    let always_checked = guard().is(1.0) && !graph::in_loop();
    values.iter().all(|x| x.known().is_some()) || graph::is_new_fact(fact, values, always_checked)
}

/// Notes that these numbers sum to one by their making, if they are numbers at all.
pub fn note_unit_sum(values: &[Real]) {
    if values.iter().any(|x| x.node().is_some()) {
        graph::is_new_fact(UNIT_SUM, values, true);
    }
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
            if !graph::are_equal(above, below) {
                let scale = || matrix[(i, i)].abs() + matrix[(j, j)].abs() + above.abs();
                equality(above - below, 0.0, scale, |_| {
                    let (i, j) = (i + 1, j + 1);
                    format!("{name} is not symmetric: element [{i},{j}] is {above:?}, but [{j},{i}] is {below:?}")
                })?;
            }
        }
    }
    Ok(())
}

/// Requires elements with the given sum.
pub fn sums_to(name: &str, values: &[Real], total: f64) -> Result<()> {
    let sum = graph::sum(values.iter().copied());
    let scale = || if total == 0.0 { graph::sum(values.iter().map(|x| x.abs())) } else { Real::ZERO };
    equality(sum, total, scale, |sum| format!("{name} sums to {sum}, but must sum to {total}"))
}

/// Requires elements that are not negative and sum to one.
pub fn simplex(name: &str, values: &[Real]) -> Result<()> {
    not_empty(name, values.len())?;
    if is_in_doubt(UNIT_SUM, values) {
        sums_to(&format!("the simplex {name}"), values, 1.0)?;
    }
    each(name, values, "at least 0 in a simplex", |x| is_within(x, 0.0, f64::INFINITY))
}

/// Requires a vector of length one.
pub fn unit_vector(name: &str, values: &[Real]) -> Result<()> {
    let squares = graph::dot(values, values);
    equality(squares, 1.0, || Real::ZERO, |sum| format!("{name} is not a unit vector: its squares sum to {sum}"))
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
            equality(x, 0.0, || Real::ZERO, message)?;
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
        equality(
            x,
            1.0,
            || Real::ZERO,
            |x| format!("{name} is not a correlation matrix: element [{0},{0}] is {x}", i + 1),
        )?;
    }
    Ok(())
}

/// Requires a covariance matrix with ones on its diagonal.
pub fn correlation_matrix(name: &str, matrix: &Matrix) -> Result<()> {
    unit_diagonal(name, matrix)?;
    covariance_matrix(name, matrix)
}
