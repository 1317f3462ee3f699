//! Rewrites applied as a node is made, where it need not be exact.

use super::builder::{self, push};
use super::{Binary, Op, Real, Unary, bounds, is_datum};

#[track_caller]
pub(super) fn unary(op: Unary, x: Real) -> Real {
    use Unary::*;
    let inner = |real: Real| match real.definition() {
        Some((Op::Unary(op), [operand, _])) => Some((op, operand)),
        _ => None,
    };
    match (op, inner(x)) {
        (Neg, Some((Neg, u))) | (Log, Some((Exp, u))) => u,
        (Detach, Some((Detach, _))) => x,
        (Square, Some((Neg, u))) => u.square(),
        (Log, Some((InvLogit, u))) => -(-u).log1p_exp(),
        (Recip, Some((Exp, u))) if optimising() => (-u).exp(),
        (Log1p, Some((Exp, u))) => u.log1p_exp(),
        (Log1p, Some((Neg, p))) if let Some((InvLogit, u)) = inner(p) => -u.log1p_exp(),
        (Neg, _) if optimising() && scaled(x).1 != 1.0 => x * -1.0,
        _ => push(Op::Unary(op), &[x]),
    }
}

#[track_caller]
pub(super) fn binary(op: Binary, x: Real, y: Real) -> Real {
    use Binary::*;
    match op {
        Add | Mul | And | Or if is_datum(x) => binary(op, y, x),
        Add if y.is(0.0) => x,
        And if is_datum(y) => super::select(y, x, 0.0),
        Or if is_datum(y) => super::select(y, 1.0, x),
        Pow if y.is(2.0) => x.square(),
        // The logarithm is shared between powers of one base, and the derivative needs no second power.
        Pow if builder::with(|builder| builder.range(x).positive)
            && !is_datum(x)
            && !matches!(y.known(), Some(0.5 | -0.5 | -1.0)) =>
        {
            (x.ln() * y).exp()
        }
        Div if is_datum(y) && has_reciprocal(y) => x * y.recip(),
        Add | Sub | Mul | Div | Pow if optimising() => arithmetic(op, x, y),
        _ => push(Op::Binary(op), &[x, y]),
    }
}

/// Whether the reciprocal of a datum keeps all its digits, in every row.
fn has_reciprocal(datum: Real) -> bool {
    let [least, most] = bounds(datum);
    least.signum() == most.signum() && least.recip().is_normal() && most.recip().is_normal()
}

fn optimising() -> bool {
    builder::with(|builder| builder.is_optimising())
}

/// Splits off a constant factor.
fn scaled(real: Real) -> (Real, f64) {
    match (real.known(), real.definition()) {
        (Some(value), _) => (Real::ONE, value),
        (_, Some((Op::Unary(Unary::Neg), [x, _]))) => (x, -1.0),
        (_, Some((Op::Binary(Binary::Mul), [x, factor]))) if let Some(factor) = factor.known() => (x, factor),
        _ => (real, 1.0),
    }
}

/// Moves constant factors outward, where they meet and merge, and drops zeros and ones.
fn arithmetic(op: Binary, x: Real, y: Real) -> Real {
    use Binary::*;
    let ((left, a), (right, b)) = (scaled(x), scaled(y));
    let plain = |op, x, y| push(Op::Binary(op), &[x, y]);
    match op {
        Sub if y.is(0.0) => x,
        Sub if x.is(0.0) => -y,
        Add if b == -1.0 && y.node().is_some() => x - right,
        Sub if b == -1.0 && y.node().is_some() => x + right,
        Add if a == -1.0 => y - left,
        Mul if y.is(0.0) => Real::ZERO,
        // Factors that leave the range of f32 when merged stay apart.
        Mul if !((a * b) as f32).is_normal() => plain(Mul, x, y),
        Mul => match (if y.node().is_some() { plain(Mul, left, right) } else { left }, a * b) {
            (product, 1.0) => product,
            (product, -1.0) => push(Op::Unary(Unary::Neg), &[product]),
            (product, factor) => plain(Mul, product, factor.into()),
        },
        Pow => match y.known() {
            Some(0.0) => Real::ONE,
            Some(1.0) => x,
            Some(0.5) => x.sqrt(),
            Some(power @ (3.0 | 4.0)) => x.square() * x.pow(power - 2.0),
            Some(power @ (-0.5 | -1.0 | -2.0 | -3.0)) => x.pow(-power).recip(),
            _ => plain(Pow, x, y),
        },
        _ => plain(op, x, y),
    }
}
