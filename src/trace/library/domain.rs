//! The sets that scalar arguments must lie in.

use std::f64::consts::PI;
use std::fmt;

use super::check;
use crate::graph::{self, Real};
use crate::trace::Result;

/// A set of numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    /// Anything, NaN included.
    Any,
    /// Anything but NaN.
    Number,
    /// (-∞, ∞).
    Finite,
    /// (0, ∞).
    Positive,
    /// (0, ∞].
    PositiveOrInfinite,
    /// From this bound up to ∞, both included.
    AtLeast(f64),
    /// [0, 1].
    Probability,
    /// (0, 1).
    OpenProbability,
    /// [-π, π].
    Angle,
}

/// An argument's name in messages, and its domain.
pub type Parameter = (&'static str, Domain);

impl Domain {
    /// [0, ∞].
    pub const NON_NEGATIVE: Self = Self::AtLeast(0.0);

    /// Requires all the values to belong.
    #[track_caller]
    pub fn check(self, name: &str, values: &[Real]) -> Result<()> {
        check::each(name, values, self, |x| self.contains(x))
    }

    #[inline]
    fn contains(self, x: Real) -> Real {
        let is_finite = || if graph::is_surely_finite(x) { Real::ONE } else { x.is_finite() };
        match self {
            Self::Any => Real::ONE,
            Self::Number if graph::is_surely_finite(x) => Real::ONE,
            Self::Number => !x.is_nan(),
            Self::Finite => is_finite(),
            Self::Positive => x.gt(0.0).and(is_finite()),
            Self::PositiveOrInfinite => x.gt(0.0),
            Self::AtLeast(bound) => x.ge(bound),
            Self::Probability => x.ge(0.0).and(x.le(1.0)),
            Self::OpenProbability => x.gt(0.0).and(x.lt(1.0)),
            Self::Angle => x.ge(-PI).and(x.le(PI)),
        }
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Any | Self::Number => "a number",
            Self::Finite => "finite",
            Self::Positive => "positive and finite",
            Self::PositiveOrInfinite => "positive",
            Self::AtLeast(bound) => return write!(formatter, "at least {bound}"),
            Self::Probability => "between 0 and 1",
            Self::OpenProbability => "strictly between 0 and 1",
            Self::Angle => "between -pi and pi",
        })
    }
}
