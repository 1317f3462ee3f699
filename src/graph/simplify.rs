//! Rewrites applied as a node is made, and the ranges that let domain checks be dropped.

use super::builder::{self, push};
use super::{Binary, Op, Real, Unary};

/// What holds for a node in exact arithmetic. Where rounding breaks it, the density is not finite and is rejected anyway.
#[derive(Clone, Copy, Default)]
pub(super) struct Range {
    positive: bool,
    non_negative: bool,
    at_most_one: bool,
}

impl Range {
    const POSITIVE: Self = Self { positive: true, non_negative: true, at_most_one: false };
    const NON_NEGATIVE: Self = Self { positive: false, ..Self::POSITIVE };

    pub fn of(value: f64) -> Self {
        Self { positive: value > 0.0, non_negative: value >= 0.0, at_most_one: value <= 1.0 }
    }

    /// The range of a node with these operands.
    pub fn infer(op: Op, operands: &[Real], range: impl Fn(Real) -> Self) -> Self {
        match (op, operands) {
            (Op::Unary(Unary::Exp | Unary::Log1pExp), _) => Self::POSITIVE,
            (Op::Unary(Unary::InvLogit) | Op::Random, _) => Self { at_most_one: true, ..Self::POSITIVE },
            (Op::Unary(Unary::Square | Unary::Abs), &[x]) => Self { positive: range(x).positive, ..Self::NON_NEGATIVE },
            (Op::Unary(Unary::Sqrt), &[x]) if range(x).non_negative => range(x),
            (Op::Unary(Unary::Recip), &[x]) if range(x).positive => Self::POSITIVE,
            (Op::Sum, _) if operands.iter().all(|&operand| range(operand).non_negative) => Self {
                positive: operands.chunks(2).any(|pair| pair.iter().all(|&x| range(x).positive)),
                ..Self::NON_NEGATIVE
            },
            (Op::Binary(Binary::Sub), &[x, y]) if x.is(1.0) && range(y).at_most_one => {
                Self { at_most_one: range(y).non_negative, ..Self::NON_NEGATIVE }
            }
            (Op::Binary(op), &[x, y]) if range(x).non_negative && range(y).non_negative => {
                let (x, y) = (range(x), range(y));
                match op {
                    Binary::Add => Self { positive: x.positive || y.positive, ..Self::NON_NEGATIVE },
                    Binary::Mul => Self {
                        positive: x.positive && y.positive,
                        non_negative: true,
                        at_most_one: x.at_most_one && y.at_most_one,
                    },
                    Binary::Div | Binary::Pow if x.positive && y.positive => Self::POSITIVE,
                    _ => Self::default(),
                }
            }
            _ => Self::default(),
        }
    }
}

/// Whether a comparison follows from its operands' ranges.
pub(super) fn is_implied(condition: Real) -> bool {
    let Some((Op::Binary(op), [x, y])) = condition.definition() else { return false };
    let (low, high) = builder::with(|builder| (builder.range(x), builder.range(y)));
    let starts_by_zero = x.known().is_some_and(|x| x <= 0.0);
    match op {
        Binary::Less => starts_by_zero && high.positive || y.is(f64::INFINITY) || x.is(f64::NEG_INFINITY),
        Binary::LessEqual => starts_by_zero && high.non_negative || low.at_most_one && y.known() >= Some(1.0),
        _ => false,
    }
}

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
        Add | Mul | And | Or if x.known().is_some() => binary(op, y, x),
        Add if y.is(0.0) => x,
        And if y.known().is_some() => super::select(y, x, 0.0),
        Or if y.known().is_some() => super::select(y, 1.0, x),
        Pow if y.is(2.0) => x.square(),
        // The logarithm is shared between powers of one base, and the derivative needs no second power.
        Pow if builder::with(|builder| builder.range(x).positive)
            && x.node().is_some()
            && !matches!(y.known(), Some(0.5 | -0.5 | -1.0)) =>
        {
            (x.ln() * y).exp()
        }
        Div if y.known().is_some_and(|y| y.recip().is_normal()) => x * y.recip(),
        Add | Sub | Mul | Div | Pow if optimising() => arithmetic(op, x, y),
        _ => push(Op::Binary(op), &[x, y]),
    }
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
