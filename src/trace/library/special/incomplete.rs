//! The regularised incomplete gamma and beta functions, which give most distributions their tails.
//!
//! Each is a continued fraction for the nearer tail, times a factor in the saddle-point form of Loader, "Fast and
//! accurate computation of binomial probabilities" (2000), so that shapes in the millions lose no digits.

use super::gamma::log_gamma_peak;
use super::numerics::{continued_fraction, newton};
use super::{Tails, branch, negate_if};
use crate::graph::{Real, select};

/// shape × log(x / shape), given also x - shape.
fn power_of_ratio(shape: Real, x: Real, excess: Real) -> Real {
    shape * branch(excess.gt(shape * -0.5), || (excess / shape).log1p(), || (x / shape).ln())
}

/// The tails at x of the gamma distribution with shape a and rate 1.
pub fn gamma_tails(a: Real, x: Real) -> Tails {
    Tails::clamped(x.le(0.0), x.equals(f64::INFINITY), || {
        let excess = x - a;
        let is_lower = excess.lt(1.0);
        // The lower fraction is for shape a + 1 and has only positive terms. The upper is Legendre's.
        let first = negate_if(is_lower, excess) + 1.0;
        let (linear, quadratic) = (select(is_lower, x, a), !is_lower);
        let fraction = continued_fraction(first, |n| [n * (linear - n * quadratic), first + n * (quadratic + 1.0)]);
        let factor = select(is_lower, (x / fraction).log1p() - a.ln(), -fraction.ln());
        Tails::from_either(is_lower, log_gamma_peak(a) + (power_of_ratio(a, x, excess) - excess) + factor)
    })
}

/// log(xᵃ yᵇ / B(a, b)), where y = 1 - x.
fn log_beta_kernel(a: Real, b: Real, x: Real, y: Real) -> Real {
    let (total, excess) = (a + b, b * x - a * y);
    let peak = log_gamma_peak(a) + log_gamma_peak(b) - log_gamma_peak(total);
    peak + (power_of_ratio(a, total * x, excess) + power_of_ratio(b, total * y, -excess))
}

/// The tails of the beta distribution at the point whose odds are `left` to `right`, which keeps both ends precise.
pub fn beta_tails(a: Real, b: Real, left: Real, right: Real) -> Tails {
    Tails::clamped(left.le(0.0), right.le(0.0), || {
        let (x, y) = (left / (left + right), right / (left + right));
        let is_lower = ((b + 1.0) * x).le((a + 1.0) * y);
        let [near, far, inside, outside] = [(a, b), (b, a), (x, y), (y, x)].map(|(p, q)| select(is_lower, p, q));
        Tails::from_either(is_lower, log_beta_kernel(a, b, x, y) - beta_fraction(near, far, inside, outside).ln())
    })
}

/// The fraction of DiDonato and Morris (1992), which stays accurate for a large a with x close to 1.
fn beta_fraction(a: Real, b: Real, x: Real, y: Real) -> Real {
    let slack = a * y - b * x + 1.0;
    continued_fraction(slack * (a / (a + 1.0)), |n| {
        let middle = a + (n * 2.0 - 1.0);
        let shared = n * (b - n) * x / middle;
        [
            shared * ((a + (n - 1.0)) / middle) * (a + b + (n - 1.0)) * x,
            n + shared + (a + n) / (middle + 2.0) * (slack + n * (y + 1.0)),
        ]
    })
}

/// The quantile of the beta distribution.
pub fn beta_quantile(a: Real, b: Real, p: Real) -> Real {
    let reflected = p.gt(0.5);
    let (a, b, tail) = (select(reflected, b, a), select(reflected, a, b), select(reflected, 1.0 - p, p));
    // The log cdf is concave in the logit, so Newton's method converges from anywhere.
    let logit = newton((a / b).ln(), |logit| {
        let (x, y) = (logit.inv_logit(), (-logit).inv_logit());
        let lower = beta_tails(a, b, x, y).lower;
        let correction = (lower - tail.ln()) * (lower - log_beta_kernel(a, b, x, y)).exp();
        // Past the range of an exponential the quantile has rounded to an end.
        select(x.equals(0.0).or(y.equals(0.0)), 0.0, correction)
    });
    select(tail.equals(0.0), p, negate_if(reflected, logit).inv_logit())
}
