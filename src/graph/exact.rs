//! Operations that give the interpreter's very result.
//!
//! Most of a density may be rearranged, since only its smooth value matters. What is compared, rounded or shown may not,
//! so the tracer records it *exactly*: no rewrite looks into such a node, nothing is fused with it, and in f64 on the CPU
//! its function is the host's own.

use std::cell::Cell;

use super::array::{self, is_datum};
use super::atoms::Spread;
use super::builder::{self, push};
use super::{Binary, Op, Real, Unary};

/// A longer chain of additions of continuous numbers may be summed in any order, as `sum` may in Stan. Kept in order, it
/// would take memory for each of its terms.
const LONGEST_ORDERED_SUM: u8 = 32;

thread_local! {
    static IS_EXACT: Cell<bool> = const { Cell::new(false) };
}

/// Whether operations are being recorded exactly.
#[inline]
pub fn is_exact() -> bool {
    IS_EXACT.get()
}

/// Says whether operations are recorded exactly from now on.
#[inline]
pub fn set_exact(is_exact: bool) {
    IS_EXACT.set(is_exact);
}

/// Records exactly or not, for a while.
#[inline]
pub fn with_exactness<T>(is_exact: bool, record: impl FnOnce() -> T) -> T {
    let enclosing = IS_EXACT.replace(is_exact);
    let result = record();
    IS_EXACT.set(enclosing);
    result
}

/// A function of the C library that is not a primitive. Elsewhere than on the host, a formula stands in for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "they are C's")]
pub enum Libm {
    Exp2,
    Log2,
    Log10,
    Cbrt,
    Tan,
    Asin,
    Acos,
    Sinh,
    Cosh,
    Asinh,
    Tgamma,
    Fmod,
    Hypot,
    Atan2,
}

impl Libm {
    fn evaluate(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Exp2 => x.exp2(),
            Self::Log2 => x.log2(),
            Self::Log10 => x.log10(),
            Self::Cbrt => x.cbrt(),
            Self::Tan => x.tan(),
            Self::Asin => x.asin(),
            Self::Acos => x.acos(),
            Self::Sinh => x.sinh(),
            Self::Cosh => x.cosh(),
            Self::Asinh => libm::asinh(x),
            Self::Tgamma => libm::tgamma(x),
            Self::Fmod => libm::fmod(x, y),
            Self::Hypot => x.hypot(y),
            Self::Atan2 => x.atan2(y),
        }
    }

    /// The function of one argument. `formula` gives its derivative, and its value where that need not be exact.
    #[track_caller]
    pub fn of(self, x: Real, formula: impl FnOnce(Real) -> Real) -> Real {
        self.of_two(x, Real::ZERO, |x, _| formula(x))
    }

    /// [`Libm::of`], for two arguments.
    #[track_caller]
    pub fn of_two(self, x: Real, y: Real, formula: impl FnOnce(Real, Real) -> Real) -> Real {
        match (x.known(), y.known()) {
            (Some(x), Some(y)) => self.evaluate(x, y).into(),
            _ if is_datum(x) && is_datum(y) => {
                array::fold(Op::Exact(Function::Libm(self)), [x, y], move |[x, y]| self.evaluate(x, y))
            }
            _ if is_exact() => {
                let value = push(Op::Exact(Function::Libm(self)), &[x, y, with_exactness(false, || formula(x, y))]);
                // A remainder rounds its quotient.
                if self == Self::Fmod {
                    builder::with(|builder| builder.note_decision(Op::Unary(Unary::Floor), &[value]));
                }
                value
            }
            _ => formula(x, y),
        }
    }
}

/// What an exact node computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    /// A primitive of one operand.
    Unary(Unary),
    /// A primitive of two.
    Binary(Binary),
    /// Its operands are two arguments, and then the formula's value.
    Libm(Libm),
}

/// The functions that a kernel calls on the host, by number. The rest of [`Function`] is IEEE arithmetic.
const ON_HOST: [Function; 32] = {
    use {Binary::*, Function as F, Libm::*, Unary::*};
    [
        F::Unary(Exp),
        F::Unary(Expm1),
        F::Unary(Log),
        F::Unary(Log1p),
        F::Unary(Log1pExp),
        F::Unary(InvLogit),
        F::Unary(Tanh),
        F::Unary(Sin),
        F::Unary(Cos),
        F::Unary(Atan),
        F::Unary(Log1mExp),
        F::Unary(Lgamma),
        F::Unary(Digamma),
        F::Unary(Erf),
        F::Unary(Erfc),
        F::Unary(Erfcx),
        F::Binary(Pow),
        F::Binary(LogSumExp),
        F::Libm(Exp2),
        F::Libm(Log2),
        F::Libm(Log10),
        F::Libm(Cbrt),
        F::Libm(Tan),
        F::Libm(Asin),
        F::Libm(Acos),
        F::Libm(Sinh),
        F::Libm(Cosh),
        F::Libm(Asinh),
        F::Libm(Tgamma),
        F::Libm(Fmod),
        F::Libm(Hypot),
        F::Libm(Atan2),
    ]
};

/// The value of the function that a kernel's `on_host` names by this number.
#[inline]
pub fn on_host(number: u32, x: f64, y: f64) -> f64 {
    ON_HOST.get(number as usize).map_or(f64::NAN, |function| function.evaluate(x, y))
}

impl Function {
    /// The value on the host. A function of one argument ignores `y`.
    #[inline]
    pub(super) fn evaluate(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Unary(op) => op.evaluate(x),
            Self::Binary(op) => op.evaluate(x, y),
            Self::Libm(function) => function.evaluate(x, y),
        }
    }

    /// The WGSL expression, with `$0`, `$1` and `$2` for the operands.
    pub fn wgsl(self) -> String {
        let (second, formula) = match self {
            Self::Unary(op) => ("$0", op.wgsl()),
            // A driver that sees a constant divisor multiplies by its reciprocal.
            Self::Binary(Binary::Div) => ("$1", "$0 / as_computed($1)"),
            Self::Binary(op) => ("$1", op.wgsl()),
            Self::Libm(_) => ("$1", "$2"),
        };
        match ON_HOST.iter().position(|&function| function == self) {
            Some(number) => format!("on_host({number}u, $0, {second}, {formula})"),
            None => format!("as_computed({formula})"),
        }
    }
}

#[track_caller]
pub(super) fn unary(op: Unary, x: Real) -> Real {
    use Unary::*;
    match op {
        // These round nothing.
        Copy | Detach | Neg | Abs | Floor | Roundoff | Not | IsNan | IsFinite | Report => decided(Op::Unary(op), &[x]),
        _ => push(Op::Exact(Function::Unary(op)), &[x]),
    }
}

#[track_caller]
pub(super) fn binary(op: Binary, x: Real, y: Real) -> Real {
    use Binary::*;
    match op {
        And | Or => with_exactness(false, || x.binary(op, y)),
        Min | Max | Less | LessEqual | Equal => decided(Op::Binary(op), &[x, y]),
        Pow if y.is(2.0) => x.square(),
        Add | Sub => {
            let (additions, spread) = builder::with(|builder| {
                (builder.additions(x).max(builder.additions(y)), builder.atoms(x).spread.min(builder.atoms(y).spread))
            });
            let is_ordered = additions < LONGEST_ORDERED_SUM || spread == Spread::Discrete;
            let total = push(if is_ordered { Op::Exact(Function::Binary(op)) } else { Op::Binary(op) }, &[x, y]);
            builder::with(|builder| builder.notes[total.index() as usize].additions = additions.saturating_add(1));
            total
        }
        _ => push(Op::Exact(Function::Binary(op)), &[x, y]),
    }
}

#[track_caller]
fn decided(op: Op, operands: &[Real]) -> Real {
    builder::with(|builder| builder.note_decision(op, operands));
    push(op, operands)
}
