//! The ranges that let checks be dropped.

use super::builder;
use super::{Binary, Op, Real, Unary};

/// What holds for a node in exact arithmetic, at every finite point. Each fact implies the ones before it, but for the
/// last, which implies only the first. So a node that may be NaN has none.
#[derive(Clone, Copy, Default)]
pub(super) struct Range {
    pub finite: bool,
    pub non_negative: bool,
    pub positive: bool,
    pub at_most_one: bool,
}

impl Range {
    const UNKNOWN: Self = Self { finite: false, non_negative: false, positive: false, at_most_one: false };
    const FINITE: Self = Self { finite: true, ..Self::UNKNOWN };
    const NON_NEGATIVE: Self = Self { non_negative: true, ..Self::FINITE };
    const POSITIVE: Self = Self { positive: true, ..Self::NON_NEGATIVE };
    const TRUTH: Self = Self { at_most_one: true, ..Self::NON_NEGATIVE };
    const OPEN_UNIT: Self = Self { positive: true, ..Self::TRUTH };

    /// The range of what lies between these bounds.
    pub fn between([least, most]: [f64; 2]) -> Self {
        if !(least.is_finite() && most.is_finite()) {
            return Self::UNKNOWN;
        }
        Self { finite: true, non_negative: least >= 0.0, positive: least > 0.0, at_most_one: most <= 1.0 }
    }

    /// The range of a node with these operands.
    pub fn infer(op: Op, operands: &[Real], range: impl Fn(Real) -> Self) -> Self {
        let hull = |choices: &[Real]| choices.iter().map(|&x| range(x)).reduce(Self::or).unwrap_or_default();
        match (op.relaxed(), operands) {
            (Op::Input(_), _) => Self::FINITE,
            (Op::Random, _) => Self::OPEN_UNIT,
            (op, _) if op.is_condition() => Self::TRUTH,
            (Op::Unary(op), &[x]) => range(x).unary(op),
            (Op::Binary(Binary::Sub), &[x, y]) if x.is(1.0) && range(y).at_most_one => {
                Self { at_most_one: range(y).non_negative, ..Self::NON_NEGATIVE }
            }
            (Op::Binary(Binary::Div), &[x, y]) if y.known().is_some_and(f64::is_normal) => {
                range(x).binary(Binary::Mul, range(y.recip()))
            }
            (Op::Binary(op), &[x, y]) => range(x).binary(op, range(y)),
            (Op::Sum, _) => {
                let terms = operands.chunks(2).map(|pair| range(pair[0]).binary(Binary::Mul, range(pair[1])));
                terms.reduce(|total, term| total.binary(Binary::Add, term)).unwrap_or_default()
            }
            (Op::Total, &[term]) => range(term).binary(Binary::Add, range(term)),
            (Op::Product(_), _) if hull(operands).finite => Self::FINITE,
            (Op::Select | Op::Lookup, [_, choices @ ..]) | (Op::Pack, choices) => hull(choices),
            (Op::Gather | Op::Partial | Op::Result(_), &[source, ..]) => range(source),
            _ => Self::UNKNOWN,
        }
    }

    /// What holds for both.
    fn or(self, other: Self) -> Self {
        Self {
            finite: self.finite && other.finite,
            non_negative: self.non_negative && other.non_negative,
            positive: self.positive && other.positive,
            at_most_one: self.at_most_one && other.at_most_one,
        }
    }

    fn unary(self, op: Unary) -> Self {
        use Unary::*;
        match op {
            _ if !self.finite => Self::UNKNOWN,
            Copy | Detach => self,
            Exp | Log1pExp => Self::POSITIVE,
            InvLogit => Self::OPEN_UNIT,
            Square | Abs | Roundoff => Self { positive: self.positive, ..Self::NON_NEGATIVE },
            Tanh | Sin | Cos | Erf => Self { at_most_one: true, ..Self::FINITE },
            Neg => Self { at_most_one: self.non_negative, ..Self::FINITE },
            Floor | Expm1 | Atan | Erfc => Self::FINITE,
            Sqrt if self.non_negative => self,
            Log1p if self.non_negative => Self::NON_NEGATIVE,
            Recip if self.positive => Self::POSITIVE,
            Log | Lgamma | Digamma if self.positive => Self::FINITE,
            _ => Self::UNKNOWN,
        }
    }

    fn binary(self, op: Binary, other: Self) -> Self {
        use Binary::*;
        let both = self.or(other);
        match op {
            _ if !both.finite => Self::UNKNOWN,
            Add if both.non_negative => Self { positive: self.positive || other.positive, ..Self::NON_NEGATIVE },
            Mul if both.non_negative => both,
            Min => Self { at_most_one: self.at_most_one || other.at_most_one, ..both },
            Max => Self {
                non_negative: self.non_negative || other.non_negative,
                positive: self.positive || other.positive,
                ..both
            },
            Add | Sub | Mul | LogSumExp => Self::FINITE,
            Div if other.positive => Self { at_most_one: false, ..self },
            Pow if self.positive => Self::POSITIVE,
            _ => Self::UNKNOWN,
        }
    }
}

/// Whether a condition follows from its operands' ranges.
pub(super) fn is_implied(condition: Real) -> bool {
    let range = |x| builder::with(|builder| builder.range(x));
    match condition.definition() {
        Some((Op::Binary(Binary::Or), [left, right])) => is_implied(left) || is_implied(right),
        Some((Op::Binary(Binary::And), [left, right])) => is_implied(left) && is_implied(right),
        Some((Op::Binary(op @ (Binary::Less | Binary::LessEqual)), [x, y])) => is_below(x, y, op == Binary::Less),
        Some((Op::Unary(Unary::IsFinite), [x, _])) => range(x).finite,
        _ => false,
    }
}

/// Whether `x` is sure to be less than `y`, or with `strictly` false, no greater.
pub fn is_below(x: Real, y: Real, strictly: bool) -> bool {
    let in_order = |x: f64, y: f64| x < y || x == y && !strictly;
    builder::with(|builder| {
        let (low, high) = (builder.range(x), builder.range(y));
        let ([_, greatest], [least, _]) = (builder.bounds(x), builder.bounds(y));
        let greatest = if low.at_most_one { greatest.min(1.0) } else { greatest };
        let least = if high.non_negative { least.max(0.0) } else { least };
        let are_numbers = (low.finite || x.known().is_some()) && (high.finite || y.known().is_some());
        let is_open = x.is(f64::NEG_INFINITY) || y.is(f64::INFINITY);
        are_numbers && (in_order(greatest, least) || greatest <= 0.0 && high.positive || is_open)
    })
}

/// Whether a number is sure to be neither NaN nor infinite.
#[inline]
pub fn is_surely_finite(x: Real) -> bool {
    x.known().map_or_else(|| builder::with(|builder| builder.range(x).finite), f64::is_finite)
}
