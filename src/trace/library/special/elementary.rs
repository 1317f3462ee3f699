//! Elementary functions that are not primitives, and arithmetic in log space.

use std::f64::consts::{E, FRAC_PI_2, PI};

use super::numerics::newton;
use super::{branch, horner, magnitude, negate_if};
use crate::graph::{Binary, Real, Unary, is_datum, select};

/// log(1 - eˣ).
#[track_caller]
pub fn log1m_exp(x: Real) -> Real {
    x.unary(Unary::Log1mExp)
}

/// log(eˣ + eʸ).
#[track_caller]
pub fn log_sum_exp(x: Real, y: Real) -> Real {
    match (x.is(f64::NEG_INFINITY), y.is(f64::NEG_INFINITY)) {
        (true, _) => y,
        (_, true) => x,
        _ => x.binary(Binary::LogSumExp, y),
    }
}

/// log(eˣ - eʸ).
pub fn log_diff_exp(x: Real, y: Real) -> Real {
    branch(y.equals(f64::NEG_INFINITY), || x, || x + log1m_exp(y - x))
}

/// log(1 / (1 + e⁻ˣ)).
#[track_caller]
pub fn log_inv_logit(x: Real) -> Real {
    -(-x).log1p_exp()
}

/// log(inv_logit(x) - inv_logit(y)).
pub fn log_inv_logit_diff(x: Real, y: Real) -> Real {
    match (x.is(f64::INFINITY), y.is(f64::NEG_INFINITY)) {
        (true, _) => log_inv_logit(-y),
        (_, true) => log_inv_logit(x),
        _ => log_inv_logit(x) - y.log1p_exp() + log1m_exp(y - x),
    }
}

/// log(p / (1 - p)).
pub fn logit(p: Real) -> Real {
    p.ln() - p.log1m()
}

/// x log y, which is zero when both are.
#[track_caller]
pub fn multiply_log(x: Real, y: Real) -> Real {
    match is_datum(x) {
        true if x.equals(0.0).is(1.0) => Real::ZERO,
        true => x * y.ln(),
        false => select(y.equals(0.0).and(x.equals(0.0)), 0.0, x * y.ln()),
    }
}

/// The greatest whole number no further from zero than x.
pub fn trunc(x: Real) -> Real {
    select(x.lt(0.0), -(-x).floor(), x.floor())
}

/// The nearest whole number, with halves going away from zero.
pub fn round(x: Real) -> Real {
    let whole = trunc(x);
    whole + (x - whole).ge(0.5) - (x - whole).le(-0.5)
}

/// x less a whole number of periods, so that it lies from zero up to the period.
pub fn wrap(x: Real, period: f64) -> Real {
    x - (x / period).floor() * period
}

/// Whether the whole number n is odd.
pub fn is_odd(n: Real) -> Real {
    wrap(n, 2.0).equals(1.0)
}

/// √(x² + y²), without overflow.
pub fn hypot(x: Real, y: Real) -> Real {
    let scale = x.abs().max(y.abs()).detach();
    select(scale.equals(0.0), 0.0, scale * ((x / scale).square() + (y / scale).square()).sqrt())
}

/// The angle of the point (x, y).
pub fn atan2(y: Real, x: Real) -> Real {
    let steep = y.abs().gt(x.abs());
    let angle = (select(steep, -x, y) / select(steep, y, x)).atan();
    let axis = negate_if(y.lt(0.0), select(steep, FRAC_PI_2, select(x.lt(0.0), PI, 0.0)));
    select(x.equals(0.0).and(y.equals(0.0)), 0.0, axis + angle)
}

/// The arc sine.
pub fn asin(x: Real) -> Real {
    atan2(x, ((1.0 - x) * (1.0 + x)).sqrt())
}

/// The arc cosine.
pub fn acos(x: Real) -> Real {
    atan2(((1.0 - x) * (1.0 + x)).sqrt(), x)
}

/// The hyperbolic sine.
pub fn sinh(x: Real) -> Real {
    (x.expm1() - (-x).expm1()) * 0.5
}

/// The hyperbolic cosine.
pub fn cosh(x: Real) -> Real {
    (x.exp() + (-x).exp()) * 0.5
}

/// The inverse hyperbolic sine.
pub fn asinh(x: Real) -> Real {
    let (size, root) = (magnitude(x), hypot(x, Real::ONE));
    negate_if(x.lt(0.0), (size + size * (size / (root + 1.0))).log1p()).with_partials(&[(x, root.recip())])
}

/// The inverse hyperbolic cosine.
pub fn acosh(x: Real) -> Real {
    let excess = x - 1.0;
    (excess + excess.sqrt() * (x + 1.0).sqrt()).log1p()
}

/// The w ≥ -1 for which w eʷ = x.
pub fn lambert_w0(x: Real) -> Real {
    // Winitzki's approximation.
    let log = x.log1p();
    let w = lambert_w(x, 1.0, log * (1.0 - log.log1p() / (log + 2.0)));
    select(x.equals(f64::INFINITY), x, w)
}

/// The w ≤ -1 for which w eʷ = x.
pub fn lambert_wm1(x: Real) -> Real {
    let log = (-x).ln();
    select(x.equals(0.0), f64::NEG_INFINITY, lambert_w(x, -1.0, log - (-log).ln()))
}

/// The branch of Lambert's W on one `side` of -1, given a guess that is good away from the branch point.
fn lambert_w(x: Real, side: f64, guess: Real) -> Real {
    let distance = ((x * E + 1.0) * 2.0).sqrt() * side;
    let start = select(x.lt(-0.25), horner(distance, &[11.0 / 72.0, -1.0 / 3.0, 1.0, -1.0]), guess);
    select(distance.equals(0.0), -1.0, newton(start, |w| (w - x * (-w).exp()) / (w + 1.0)))
}
