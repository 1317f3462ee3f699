//! The standard normal distribution's cdf and quantile, and their skewed relatives.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, TAU};

use super::elementary::{log_diff_exp, log1m_exp};
use super::numerics::{integrate, newton};
use super::{HALF_LOG_TAU, Tails, branch, horner, magnitude, negate_if};
use crate::graph::{Real, Unary, select};

/// The density at zero.
const PEAK: f64 = 0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI;

/// Φ(z).
pub fn cdf(z: Real) -> Real {
    (z * -FRAC_1_SQRT_2).unary(Unary::Erfc) * 0.5
}

/// Φ(-distance) exp(distance² / 2), for a distance ≥ 0.
pub fn scaled_tail(distance: Real) -> Real {
    (distance * FRAC_1_SQRT_2).unary(Unary::Erfcx) * 0.5
}

/// log Φ(z).
pub fn log_cdf(z: Real) -> Real {
    log_cdf_at(z, magnitude(z))
}

/// The same, given |z|, so that both tails can share their costly part.
fn log_cdf_at(z: Real, distance: Real) -> Real {
    let is_left = z.lt(0.0);
    let exponent = distance.square() * -0.5;
    let scaled = scaled_tail(distance);
    let beyond = scaled * exponent.exp();
    let slope = select(is_left, 1.0, exponent.exp()) / select(is_left, scaled, 1.0 - beyond) * PEAK;
    branch(is_left, || scaled.ln() + exponent, || beyond.log1m()).with_partials(&[(z, slope)])
}

/// log(Φ(high) - Φ(low)).
pub fn log_interval(low: Real, high: Real) -> Real {
    let reflected = (low + high).gt(0.0);
    log_diff_exp(log_cdf(select(reflected, -low, high)), log_cdf(select(reflected, -high, low)))
}

/// The tails at z.
pub fn tails(z: Real) -> Tails {
    let distance = magnitude(z);
    Tails { lower: log_cdf_at(z, distance), upper: log_cdf_at(-z, distance) }
}

/// The quantile of a probability.
pub fn quantile(p: Real) -> Real {
    let is_upper = p.gt(0.5);
    negate_if(is_upper, lower_quantile(select(is_upper, 1.0 - p, p).ln()))
}

/// The quantile of a log probability.
pub fn log_quantile(log_p: Real) -> Real {
    let is_upper = log_p.gt(-LN_2);
    negate_if(is_upper, lower_quantile(select(is_upper, log1m_exp(log_p), log_p)))
}

fn lower_quantile(log_p: Real) -> Real {
    // Abramowitz and Stegun 26.2.22 is within 0.003.
    let root = (log_p * -2.0).sqrt();
    let start = horner(root, &[0.27061, 2.30753]) / horner(root, &[0.04481, 0.99229, 1.0]) - root;
    let z = newton(start, |z| {
        let scaled = scaled_tail(-z);
        (scaled.ln() - (z.square() * 0.5 + log_p)) * scaled / PEAK
    });
    select(log_p.equals(f64::NEG_INFINITY), log_p, z)
}

/// The tails at z of the skew normal distribution.
///
/// The thin tail is integrated. Φ(z) - 2 T(z, α), the usual formula, cancels completely there.
pub fn skew_tails(z: Real, alpha: Real) -> Tails {
    let (distance, skew) = (magnitude(z), magnitude(alpha));
    let precision = alpha.square() + 1.0;
    let reach = 80.0 / precision;
    let length = (reach / (distance + (z.square() + reach).sqrt())).detach();
    let area =
        integrate(length, |t| (-precision * t * (distance + t * 0.5)).exp() * scaled_tail(skew * (distance + t)));
    let thin = area.ln() - precision * z.square() * 0.5 + (LN_2 - HALF_LOG_TAU);
    let is_thick = z.lt(0.0).equals(alpha.lt(0.0));
    Tails::from_either(z.lt(0.0), branch(is_thick, || log_diff_exp(log_cdf(-distance) + LN_2, thin), || thin))
}

/// Owen's T function.
pub fn owens_t(h: Real, a: Real) -> Real {
    let (h, slope) = (magnitude(h), magnitude(a));
    // A slope above 1 is exchanged for its reciprocal (Owen 1956, equation 2.3).
    let is_steep = slope.gt(1.0);
    let far = select(h.equals(0.0).and(!slope.is_finite()), 0.0, slope * h);
    let (height, end) = (select(is_steep, far, h), select(is_steep, slope.recip(), slope));
    let area = integrate(end.min(9.0 / height.detach()), |x| {
        let spread = x.square() + 1.0;
        (height.square() * spread * -0.5).exp() / spread
    }) / TAU;
    let exchanged = || (cdf(-h) + cdf(-far)) * 0.5 - cdf(-h) * cdf(-far) - area;
    negate_if(a.lt(0.0), branch(is_steep, exchanged, || area))
}
