//! Both tails of a distribution at one point, in log space.

use super::elementary::log1m_exp;
use super::magnitude;
use crate::graph::{Real, select};

/// The log probabilities of being at or below a point, and above it.
///
/// The smaller is computed directly and the larger as its complement, so both keep their relative accuracy.
#[derive(Clone, Copy)]
pub struct Tails {
    /// The log cdf.
    pub lower: Real,
    /// The log complementary cdf.
    pub upper: Real,
}

impl Tails {
    /// From the lower tail.
    pub fn from_lower(lower: Real) -> Self {
        Self { lower, upper: log1m_exp(lower) }
    }

    /// From the upper tail.
    pub fn from_upper(upper: Real) -> Self {
        Self::from_lower(upper).swapped()
    }

    /// From one tail, which is the lower where the condition holds.
    pub fn from_either(is_lower: Real, tail: Real) -> Self {
        Self::choose(is_lower, Self::from_lower(tail), Self::from_upper(tail))
    }

    /// From two tails that are each accurate only while they are the smaller.
    pub fn from_smaller(lower: Real, upper: Real) -> Self {
        let is_lower = lower.lt(upper);
        Self::from_either(is_lower, select(is_lower, lower, upper))
    }

    /// For a distribution symmetric about zero, from its log probability beyond a distance.
    pub fn symmetric(z: Real, beyond: impl FnOnce(Real) -> Real) -> Self {
        Self::from_either(z.lt(0.0), beyond(magnitude(z)))
    }

    /// From the log of the cumulative hazard, -log(1 - cdf).
    pub fn from_log_hazard(log_hazard: Real) -> Self {
        // Outside these bounds the hazard is the cdf, or the cdf is 1, and its exponential could leave f32's range.
        let lower = select(log_hazard.lt(-37.0), log_hazard, log1m_exp(-log_hazard.min(7.0).exp()));
        Self { lower, upper: -log_hazard.exp() }
    }

    /// The tails that `inside` gives, unless the point is `below` or `above` all the probability.
    pub fn clamped(below: Real, above: Real, inside: impl FnOnce() -> Self) -> Self {
        let none = Self { lower: f64::NEG_INFINITY.into(), upper: Real::ZERO };
        let is_outside = below.is(1.0) || above.is(1.0);
        Self::choose(below, none, Self::choose(above, none.swapped(), if is_outside { none } else { inside() }))
    }

    /// The tails of a decreasing function of the variable.
    pub fn swapped(self) -> Self {
        Self { lower: self.upper, upper: self.lower }
    }

    /// `yes` where the condition holds, and `no` elsewhere.
    pub fn choose(condition: Real, yes: Self, no: Self) -> Self {
        Self { lower: select(condition, yes.lower, no.lower), upper: select(condition, yes.upper, no.upper) }
    }
}
