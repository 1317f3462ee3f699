//! The gamma function and its ratios, arranged so that huge logarithms are never subtracted.

use super::elementary::is_odd;
use super::numerics::fold;
use super::{HALF_LOG_TAU, branch, horner, negate_if};
use crate::graph::{Real, Unary, is_datum, select, sum};

/// From here up, [`stirling_series`] has full precision.
const STIRLING_START: f64 = 16.0;

/// log |Γ(x)|.
#[track_caller]
pub fn lgamma(x: Real) -> Real {
    x.unary(Unary::Lgamma)
}

/// Γ(x).
pub fn tgamma(x: Real) -> Real {
    negate_if(x.lt(0.0).and(is_odd(x.floor())), lgamma(x).exp())
}

/// Whether x is known to be large enough for Stirling's series.
fn is_stirling(x: Real) -> bool {
    is_datum(x) && x.ge(STIRLING_START).is(1.0)
}

/// Each call is its own site, or the planner would store a row's values along with those of a shared shape.
#[track_caller]
fn stirling_series(x: Real) -> Real {
    x.recip() * horner(x.recip().square(), &[1.0 / 1188.0, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0])
}

/// log(xˣ e⁻ˣ / Γ(x)), which grows only as log x.
#[track_caller]
pub fn log_gamma_peak(x: Real) -> Real {
    select(x.ge(STIRLING_START), x.ln() * 0.5 - HALF_LOG_TAU - stirling_series(x), x * (x.ln() - 1.0) - lgamma(x))
}

/// log(Γ(x + n) / Γ(x)).
pub fn log_rising_factorial(x: Real, n: Real) -> Real {
    let least = if is_datum(n) && n.ge(0.0).is(1.0) { x } else { x.min(x + n) };
    branch(least.ge(STIRLING_START), || stirling_ratio(x, n), || lgamma(x + n) - lgamma(x))
}

#[track_caller]
fn stirling_ratio(x: Real, n: Real) -> Real {
    let at_end = |end: Real| n * (end.ln() - 1.0) + stirling_series(end);
    (x - 0.5) * (n * x.recip()).log1p() + at_end(x + n) - stirling_series(x)
}

/// log(Γ(n + shape) / (Γ(shape) n!)), the ways to choose n things with repetition.
pub fn log_multichoose(n: Real, shape: Real) -> Real {
    if is_stirling(n) { -lbeta(shape, n) - n.ln() } else { log_rising_factorial(shape, n) - lgamma(n + 1.0) }
}

/// The product of the n factors x, x + step, x + 2 step, ...
pub fn factorial_power(x: Real, n: Real, step: f64) -> Real {
    // By this many factors a product that is not zero has overflowed, and only its sign is left to find.
    const MOST_FACTORS: f64 = 2000.0;
    let count = select(n.gt(MOST_FACTORS), is_odd(n) + MOST_FACTORS, n);
    let has_zero = (x * -step).ge(MOST_FACTORS).and((x * -step).lt(n)).and(x.equals(x.floor()));
    select(has_zero, 0.0, fold(count, [Real::ONE], |[product], k| [product * (x + k * step)])[0])
}

/// log B(a, b).
pub fn lbeta(a: Real, b: Real) -> Real {
    let in_order = a.le(b);
    let (small, large) = (select(in_order, a, b), select(in_order, b, a));
    let is_known_large = is_stirling(a) || is_stirling(b);
    lgamma(small) - if is_known_large { stirling_ratio(large, small) } else { log_rising_factorial(large, small) }
}

/// The log of the binomial coefficient, for real n and k.
pub fn lchoose(n: Real, k: Real) -> Real {
    let k = select(k.gt(n * 0.5), n - k, k);
    log_rising_factorial(n - k + 1.0, k) - lgamma(k + 1.0)
}

/// The log of the multivariate gamma function.
pub fn lmgamma(dimension: usize, x: Real) -> Real {
    let pairs = (dimension * dimension.saturating_sub(1)) as f64 / 2.0;
    sum((0..dimension).map(|j| lgamma(x - 0.5 * j as f64))) + pairs * 0.5 * std::f64::consts::PI.ln()
}
