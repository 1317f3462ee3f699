//! The true primitives: each has a value on the host, a spelling in WGSL and a derivative rule.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2};

use super::{Real, select};

/// A primitive of one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "most are the functions of the same name in C")]
pub enum Unary {
    /// The argument, as a node of its own.
    Copy,
    Detach,
    Neg,
    Recip,
    Square,
    Sqrt,
    Abs,
    Floor,
    Exp,
    Expm1,
    Log,
    Log1p,
    Log1pExp,
    InvLogit,
    Tanh,
    Sin,
    Cos,
    Atan,
    Log1mExp,
    Lgamma,
    Digamma,
    Erf,
    Erfc,
    /// exp(x²) erfc(x), for x ≥ 0.
    Erfcx,
    /// |x| times the machine epsilon of whichever precision runs it. It ends series.
    Roundoff,
    Not,
    IsNan,
    IsFinite,
    /// True. It hands the kernel the code of a failed check.
    Report,
}

/// A primitive of two arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "most are the functions of the same name in C")]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    LogSumExp,
    /// The derivative of digamma at x, of the whole order y ≥ 1.
    Polygamma,
    Min,
    Max,
    Less,
    LessEqual,
    Equal,
    And,
    Or,
}

impl Unary {
    /// The value on the host.
    #[inline]
    pub fn evaluate(self, x: f64) -> f64 {
        match self {
            Self::Copy | Self::Detach => x,
            Self::Neg => -x,
            Self::Recip => x.recip(),
            Self::Square => x * x,
            Self::Sqrt => x.sqrt(),
            Self::Abs => x.abs(),
            Self::Floor => x.floor(),
            Self::Exp => x.exp(),
            Self::Expm1 => x.exp_m1(),
            Self::Log => x.ln(),
            Self::Log1p => x.ln_1p(),
            Self::Log1pExp => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::InvLogit if x < 0.0 => x.exp() / (1.0 + x.exp()),
            Self::InvLogit => (1.0 + (-x).exp()).recip(),
            Self::Tanh => x.tanh(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Atan => x.atan(),
            Self::Log1mExp if x > -LN_2 => (-x.exp_m1()).ln(),
            Self::Log1mExp => (-x.exp()).ln_1p(),
            Self::Lgamma => libm::lgamma(x),
            Self::Digamma if x <= 0.0 && x == x.floor() => f64::NAN,
            Self::Digamma if x == f64::INFINITY => x,
            Self::Digamma => statrs::function::gamma::digamma(x),
            Self::Erf => libm::erf(x),
            Self::Erfc => libm::erfc(x),
            Self::Erfcx => erfcx(x),
            Self::Roundoff => x.abs() * f64::EPSILON,
            Self::Not => f64::from(x == 0.0),
            Self::IsNan => f64::from(x.is_nan()),
            Self::IsFinite => f64::from(x.is_finite()),
            Self::Report => 1.0,
        }
    }

    /// The WGSL expression, with `$0` for the argument.
    pub fn wgsl(self) -> &'static str {
        match self {
            Self::Copy | Self::Detach => "$0",
            Self::Neg => "-$0",
            Self::Recip => "real(1) / $0",
            Self::Square => "$0 * $0",
            Self::Sqrt => "sqrt($0)",
            Self::Abs => "abs($0)",
            Self::Floor => "floor($0)",
            Self::Exp => "real_exp($0)",
            Self::Expm1 => "real_expm1($0)",
            Self::Log => "real_log($0)",
            Self::Log1p => "real_log1p($0)",
            Self::Log1pExp => "real_log1p_exp($0)",
            Self::InvLogit => "real_inv_logit($0)",
            Self::Tanh => "real_tanh($0)",
            Self::Sin => "real_sin($0)",
            Self::Cos => "real_cos($0)",
            Self::Atan => "real_atan($0)",
            Self::Log1mExp => "real_log1m_exp($0)",
            Self::Lgamma => "real_lgamma($0)",
            Self::Digamma => "real_digamma($0)",
            Self::Erf => "real_erf($0)",
            Self::Erfc => "real_erfc($0)",
            Self::Erfcx => "real_erfcx($0)",
            Self::Roundoff => "abs($0) * EPSILON",
            Self::Not => "!$0",
            Self::IsNan => "is_nan($0)",
            Self::IsFinite => "is_finite($0)",
            Self::Report => "report($0)",
        }
    }

    /// Whether the result is true or false.
    pub fn is_condition(self) -> bool {
        matches!(self, Self::Not | Self::IsNan | Self::IsFinite | Self::Report)
    }

    /// Whether any derivative passes through.
    pub fn is_differentiable(self) -> bool {
        !self.is_condition() && !matches!(self, Self::Detach | Self::Floor | Self::Roundoff)
    }

    /// The derivative at `x`, where the result is `value`.
    pub(super) fn derivative(self, x: Real, value: Real) -> Real {
        match self {
            Self::Detach | Self::Floor | Self::Roundoff => Real::ZERO,
            Self::Not | Self::IsNan | Self::IsFinite | Self::Report => Real::ZERO,
            Self::Copy => Real::ONE,
            Self::Neg => -Real::ONE,
            Self::Recip => -value.square(),
            Self::Square => x * 2.0,
            // As in Stan, so that a root of something that underflowed does not spoil the gradient.
            Self::Sqrt => select(value.equals(0.0), 0.0, value.recip()) * 0.5,
            Self::Abs => x.gt(0.0) - x.lt(0.0),
            Self::Exp => value,
            Self::Expm1 => x.exp(),
            Self::Log => x.recip(),
            Self::Log1p => (x + 1.0).recip(),
            Self::Log1pExp => x.inv_logit(),
            // 1 - value would cancel in the upper tail.
            Self::InvLogit => value * (-x).inv_logit(),
            Self::Tanh => 1.0 - value.square(),
            Self::Sin => x.cos(),
            Self::Cos => -x.sin(),
            Self::Atan => (x.square() + 1.0).recip(),
            Self::Log1mExp => -(-x).expm1().recip(),
            Self::Lgamma => x.unary(Self::Digamma),
            Self::Digamma => x.binary(Binary::Polygamma, Real::ONE),
            Self::Erf => (-x.square()).exp() * FRAC_2_SQRT_PI,
            Self::Erfc => (-x.square()).exp() * -FRAC_2_SQRT_PI,
            Self::Erfcx => x * value * 2.0 - FRAC_2_SQRT_PI,
        }
    }
}

impl Binary {
    /// The value on the host.
    #[inline]
    pub fn evaluate(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Add => x + y,
            Self::Sub => x - y,
            Self::Mul => x * y,
            Self::Div => x / y,
            Self::Pow if y == 2.0 => x * x,
            Self::Pow => x.powf(y),
            Self::LogSumExp if x == y => x + LN_2,
            Self::LogSumExp => x.max(y) + (-(x - y).abs()).exp().ln_1p(),
            Self::Polygamma => polygamma(x, y as i32),
            // With a NaN, these are the CPU executor's.
            Self::Min if x < y => x,
            Self::Max if x > y => x,
            Self::Min | Self::Max => y,
            Self::Less => f64::from(x < y),
            Self::LessEqual => f64::from(x <= y),
            Self::Equal => f64::from(x == y),
            Self::And => f64::from(x != 0.0 && y != 0.0),
            Self::Or => f64::from(x != 0.0 || y != 0.0),
        }
    }

    /// The WGSL expression, with `$0` and `$1` for the arguments.
    pub fn wgsl(self) -> &'static str {
        match self {
            Self::Add => "$0 + $1",
            Self::Sub => "$0 - $1",
            Self::Mul => "$0 * $1",
            Self::Div => "$0 / $1",
            Self::Pow => "real_pow($0, $1)",
            Self::LogSumExp => "real_log_sum_exp($0, $1)",
            Self::Polygamma => "real_polygamma($0, $1)",
            Self::Min => "min($0, $1)",
            Self::Max => "max($0, $1)",
            Self::Less => "($0 < $1)",
            Self::LessEqual => "($0 <= $1)",
            Self::Equal => "$0 == $1",
            Self::And => "$0 & $1",
            Self::Or => "$0 | $1",
        }
    }

    /// Whether the result is true or false.
    pub fn is_condition(self) -> bool {
        matches!(self, Self::Less | Self::LessEqual | Self::Equal | Self::And | Self::Or)
    }

    /// The derivative in argument `at` (0 or 1), where the result is `value`.
    pub(super) fn derivative(self, at: usize, [x, y]: [Real; 2], value: Real) -> Real {
        match (self, at) {
            (Self::Add, _) | (Self::Sub, 0) => Real::ONE,
            (Self::Sub, _) => -Real::ONE,
            (Self::Mul, 0) => y,
            (Self::Mul, _) => x,
            (Self::Div, 0) => y.recip(),
            (Self::Div, _) => -value * y.recip(),
            (Self::Pow, 0) => select(y.equals(0.0), 0.0, y * x.pow(y - 1.0)),
            (Self::Pow, _) => select(x.equals(0.0), 0.0, value * x.ln()),
            (Self::LogSumExp, 0) => (x - y).inv_logit(),
            (Self::LogSumExp, _) => 1.0 - (x - y).inv_logit(),
            (Self::Polygamma, 0) => x.binary(self, y + 1.0),
            (Self::Polygamma, _) => Real::ZERO,
            (Self::Min, 0) => x.le(y),
            (Self::Min, _) => !x.le(y),
            (Self::Max, 0) => y.le(x),
            (Self::Max, _) => !y.le(x),
            (Self::Less | Self::LessEqual | Self::Equal | Self::And | Self::Or, _) => Real::ZERO,
        }
    }
}

fn erfcx(x: f64) -> f64 {
    let square = x * x;
    if x < 25.0 {
        // The second factor restores what rounding the square lost.
        return square.exp() * (1.0 + x.mul_add(x, -square)) * libm::erfc(x);
    }
    let asymptotic = (0..8).rev().fold(1.0, |sum, k| 1.0 - sum * (f64::from(k) + 0.5) / square);
    0.5 * FRAC_2_SQRT_PI * asymptotic / x
}

/// The host's `real_polygamma`, which shaders/math/special.wgsl explains.
fn polygamma(x: f64, order: i32) -> f64 {
    const BERNOULLI: [f64; 6] = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0];
    let zeta = |x: f64| {
        let (s, far) = (f64::from(order + 1), x + 20.0);
        let (mut tail, mut term) = (far / (s - 1.0) + 0.5, 0.5 * s / far);
        for (bernoulli, k) in BERNOULLI.iter().zip((2..).step_by(2).map(f64::from)) {
            tail += bernoulli * term;
            term *= (s + k - 1.0) * (s + k) / ((k + 1.0) * (k + 2.0) * far * far);
        }
        (0..20).rev().fold(tail * far.powf(-s), |sum, k| sum + (x + f64::from(k)).powf(-s))
    };
    let factor: f64 = (2..=order).map(|k| -f64::from(k)).product();
    if x > 0.0 {
        return factor * zeta(x);
    }
    factor * zeta(x - x.floor()) + factor.abs() * (zeta(x.ceil() - x) - zeta(1.0 - x))
}
