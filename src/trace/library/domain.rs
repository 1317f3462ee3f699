//! The sets that scalar arguments must lie in.

use std::f64::consts::PI;

use super::check;
use crate::graph::Real;
use crate::trace::Result;

/// A set of numbers. A node is tested against finite bounds only: a density that is not finite is rejected anyway.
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
        // Wording the message costs more than the test.
        if values.iter().all(|x| self.trivially_holds(*x)) {
            return Ok(());
        }
        let description = if values.iter().any(|x| x.known().is_some()) { self.description() } else { String::new() };
        check::each(name, values, &description, |x| self.contains(x))
    }

    fn trivially_holds(self, x: Real) -> bool {
        match x.known() {
            Some(_) => self.contains(x).is(1.0),
            None => matches!(self, Self::Any | Self::Number | Self::Finite),
        }
    }

    fn contains(self, x: Real) -> Real {
        let when_known = |test: fn(f64) -> bool| Real::from(x.known().is_none_or(test));
        match self {
            Self::Any => Real::ONE,
            Self::Number => when_known(|x| !x.is_nan()),
            Self::Finite => when_known(f64::is_finite),
            Self::Positive => x.gt(0.0).and(when_known(f64::is_finite)),
            Self::PositiveOrInfinite => x.gt(0.0),
            Self::AtLeast(bound) => x.ge(bound),
            Self::Probability => x.ge(0.0).and(x.le(1.0)),
            Self::OpenProbability => x.gt(0.0).and(x.lt(1.0)),
            Self::Angle => x.ge(-PI).and(x.le(PI)),
        }
    }

    fn description(self) -> String {
        match self {
            Self::Any | Self::Number => "a number".into(),
            Self::Finite => "finite".into(),
            Self::Positive => "positive and finite".into(),
            Self::PositiveOrInfinite => "positive".into(),
            Self::AtLeast(bound) => format!("at least {bound}"),
            Self::Probability => "between 0 and 1".into(),
            Self::OpenProbability => "strictly between 0 and 1".into(),
            Self::Angle => "between -pi and pi".into(),
        }
    }
}
