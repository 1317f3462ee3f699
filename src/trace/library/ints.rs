//! Arithmetic on ints. They are held as whole reals, and the graph keeps their bounds, so most checks cost nothing.

use super::check;
use crate::graph::{self, Real, select};
use crate::stan::ast::BinaryOperator;
use crate::trace::{Result, Value};

const LEAST: f64 = i32::MIN as f64;
const MOST: f64 = i32::MAX as f64;

/// The sum, difference, product, quotient or remainder.
#[inline]
pub fn arithmetic(operator: BinaryOperator, x: Real, y: Real) -> Result<Real> {
    use BinaryOperator::*;
    // Whole numbers that fit an int come out the same in any order.
    graph::with_exactness(false, || match operator {
        Add => fits(x + y),
        Subtract if x.is(0.0) => fits(without_negative_zero(-y)),
        Subtract => fits(x - y),
        Multiply | ElementMultiply => fits(product(x, y)),
        Modulo => remainder(x, y),
        _ => fits(quotient(x, y)?),
    })
}

/// An int plus a number of positions, which cannot overflow where it is then a valid index.
#[inline]
#[track_caller]
pub fn offset(int: Real, by: f64) -> Real {
    graph::with_exactness(false, || int + by)
}

/// The negatives of ints.
pub fn negate(ints: &Value) -> Result<Value> {
    fitting(graph::with_exactness(false, || ints.map(|x| without_negative_zero(-x))).into_ints())
}

/// The value, once any ints in it are known not to have overflowed.
pub fn fitting(value: Value) -> Result<Value> {
    if value.is_int() {
        value.reals().iter().try_for_each(|&int| fits(int).map(drop))?;
    }
    Ok(value)
}

/// Relabels whole numbers as ints, and rejects those that do not fit.
pub fn as_ints(whole: Value) -> Result<Value> {
    let fits = |x: Real| graph::with_exactness(false, || check::is_within(x, LEAST, MOST));
    check::each("the result", &whole.reals(), "within the range of an int", fits)?;
    whole.reals().iter().for_each(|&int| declare(int));
    Ok(whole.into_ints())
}

/// Tells the graph that a number is an int.
#[inline]
pub fn declare(int: Real) {
    graph::declare_int(int, [f64::NEG_INFINITY, f64::INFINITY]);
}

/// The least and the greatest value of any of these ints.
pub fn hull(ints: &[Real]) -> [f64; 2] {
    let widen = |[least, most]: [f64; 2], [low, high]: [f64; 2]| [least.min(low), most.max(high)];
    ints.iter().map(|&int| graph::bounds(int)).fold([f64::INFINITY, f64::NEG_INFINITY], widen)
}

/// Whether no int between these bounds has overflowed.
pub fn always_fit([least, most]: [f64; 2]) -> bool {
    least >= LEAST && most <= MOST
}

#[inline]
fn fits(int: Real) -> Result<Real> {
    declare(int);
    graph::rely_on_int(int);
    check::ensure(check::is_within(int, LEAST, MOST), || {
        format!("the int {} is out of range: it overflowed, or an operand has no value yet", Value::Int(int))
    })?;
    Ok(int)
}

/// An int has only one zero, which shows when something is divided by it.
#[inline]
pub fn without_negative_zero(x: Real) -> Real {
    graph::with_exactness(false, || select(x.equals(0.0), 0.0, x))
}

#[inline]
fn product(x: Real, y: Real) -> Real {
    let has_no_sign = is_natural(x) && is_natural(y) || [x, y].iter().any(|factor| factor.known() > Some(0.0));
    if has_no_sign { x * y } else { without_negative_zero(x * y) }
}

#[inline]
fn is_natural(int: Real) -> bool {
    graph::bounds(int)[0] >= 0.0
}

/// The quotient, rounded toward zero.
fn quotient(x: Real, y: Real) -> Result<Real> {
    let is_divisible = if graph::bounds(y)[0] > 0.0 { Real::ONE } else { !y.equals(0.0) };
    check::require(is_divisible, || "an int is divided by zero".into())?;
    if let (Some(x), Some(y)) = (x.known(), y.known()) {
        return Ok(((x as i64 / y as i64) as f64).into());
    }
    [x, y].into_iter().for_each(graph::rely_on_int);
    // The half keeps an exact multiple from being rounded down.
    let size = ((x.abs() + 0.5) / y.abs()).floor();
    let least = (smallest_size(x) / largest_size(y)).floor();
    graph::declare_int(size, [least, (largest_size(x) / smallest_size(y).max(1.0)).floor()]);
    Ok(if is_natural(x) && is_natural(y) { size } else { without_negative_zero(select((x * y).lt(0.0), -size, size)) })
}

/// What is left after the quotient. It has the sign of `x`.
fn remainder(x: Real, y: Real) -> Result<Real> {
    let rest = x - product(quotient(x, y)?, y);
    let most = largest_size(x).min(largest_size(y) - 1.0).max(0.0);
    graph::declare_int(rest, [if is_natural(x) { 0.0 } else { -most }, most]);
    Ok(rest)
}

fn largest_size(int: Real) -> f64 {
    let [least, most] = graph::bounds(int);
    least.abs().max(most.abs())
}

fn smallest_size(int: Real) -> f64 {
    let [least, most] = graph::bounds(int);
    least.max(-most).max(0.0)
}
