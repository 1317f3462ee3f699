//! Bessel functions, and the von Mises distribution's tails, which they normalise.

use std::f64::consts::{EULER_GAMMA, FRAC_2_PI, PI, TAU};

use super::elementary::{acos, cosh, hypot, is_odd, multiply_log, sinh, wrap};
use super::gamma::lgamma;
use super::numerics::{MOST_PASSES, fold, integrate, matters, repeat, series};
use super::{HALF_LOG_TAU, Tails, branch, horner, magnitude, negate_if};
use crate::graph::{Real, select};

/// From here up, [`HANKEL_TERMS`] of Hankel's expansion give the first two orders of J and Y to rounding.
const HANKEL_START: f64 = 30.0;
const HANKEL_TERMS: usize = 18;
/// From this order up, three corrections of Debye's expansion give I to rounding.
const DEBYE_START: f64 = 1000.0;

/// log(Iᵥ(x) e⁻ˣ), for v > -1 and x ≥ 0.
fn log_scaled_i(v: Real, x: Real) -> Real {
    let is_high = v.ge(DEBYE_START);
    branch(is_high, || debye(v, x), || log_scaled_low_i(select(is_high, 0.0, v), x))
}

/// The same for a large v, uniformly in x.
fn debye(v: Real, x: Real) -> Real {
    let radius = hypot(v, x);
    let square = (v / radius).square();
    let third = horner(square, &[-425_425.0, 765_765.0, -369_603.0, 30_375.0]) / 414_720.0;
    let second = horner(square, &[385.0, -462.0, 81.0]) / 1152.0;
    let first = horner(square, &[-5.0, 3.0]) / 24.0;
    let correction = (first + (second + third / radius) / radius) / radius;
    let excess = v * (v / (radius + x));
    excess - v * ((v + excess) / x).log1p() - radius.ln() * 0.5 - HALF_LOG_TAU + correction.log1p()
}

/// The same below [`DEBYE_START`], where no sum takes more than a few thousand passes.
fn log_scaled_low_i(v: Real, x: Real) -> Real {
    let is_far = x.gt(v.square().max(40.0));
    let asymptotic = || {
        let step = select(is_far, 0.5 / x, 0.0);
        series(|k| ((k + 0.5).square() - v.square()) * step / (k + 1.0)).total.ln() - x.ln() * 0.5 - HALF_LOG_TAU
    };
    // The power series, summed both ways from its largest term so that nothing overflows.
    let ascending = || {
        let half = select(is_far, 1.0, x * 0.5);
        let peak = ((half.square() + v.square() * 0.25).sqrt() - v.abs() * 0.5).floor().max(0.0);
        let up = series(|k| half.square() / ((peak + k + 1.0) * (peak + k + v + 1.0)));
        let down = series(|k| select(k.lt(peak), (peak - k) * (peak - k + v) / half.square(), 0.0));
        multiply_log(peak * 2.0 + v, half) - lgamma(peak + 1.0) - lgamma(peak + v + 1.0)
            + (up.total + down.total - 1.0).ln()
            - x
    };
    branch(is_far, asymptotic, ascending)
}

/// log Iᵥ(x), for v ≥ -1 and x ≥ 0.
pub fn log_modified_first_kind(v: Real, x: Real) -> Real {
    log_scaled_i(select(v.equals(-1.0), 1.0, v), x) + x
}

/// Iₙ(x), for a whole n.
pub fn modified_first_kind(n: Real, x: Real) -> Real {
    let value = negate_if(x.lt(0.0).and(is_odd(n)), (log_scaled_i(n.abs(), x.abs()) + x.abs()).exp());
    select(x.equals(0.0), n.equals(0.0) + n.abs().equals(1.0) * x * 0.5, value)
}

/// Kᵥ(x), as the integral over t > 0 of exp(-x cosh t) cosh(v t). The trapezium rule converges geometrically.
pub fn modified_second_kind(v: Real, x: Real) -> Real {
    let v = v.abs();
    let step = (hypot(x, v) * 2.5 + 20.0).sqrt().recip().detach();
    let [_, total] = repeat(MOST_PASSES, [Real::ONE, (-x).exp()], |[k, total]| {
        let t = k * step;
        let term = (v * t - x * cosh(t)).exp() * ((v * t * -2.0).exp() + 1.0);
        ([k + 1.0, total + term], x.gt(0.0).and(total.is_finite()).and(matters(term, total).or((x * sinh(t)).lt(v))))
    });
    select(x.equals(0.0), f64::INFINITY, total * step * 0.5)
}

/// Jₙ(x), then the sums of Neumann's series for Y₀ and Y₁, for n ≥ 0.
///
/// This is Miller's backward recurrence on the ratios Jₖ / Jₖ₋₁, normalised by J₀ + 2 J₂ + 2 J₄ + ... = 1.
fn miller(n: Real, x: Real) -> [Real; 3] {
    let reach = x.abs().max(n).detach();
    let top = (reach + reach.pow(1.0 / 3.0) * 12.0 + 20.0).floor();
    let log = (x * 0.5).ln() + EULER_GAMMA;
    let zero = Real::ZERO;
    let [_, product, norm, even, odd] = fold(top, [zero, Real::ONE, zero, zero, zero], |state, pass| {
        let [ratio, product, norm, even, odd] = state;
        let k = top - pass;
        let ratio = x / (k * 2.0 - x * ratio);
        let (k_is_odd, half) = (is_odd(k), (k * 0.5).floor());
        let signed = negate_if(is_odd(half), half.recip());
        let odd_weight = select(k.equals(1.0), log - 1.0, -signed * k / (half + 1.0));
        [
            ratio,
            product * select(k.le(n), ratio, 1.0),
            ratio * (norm + select(k_is_odd, 0.0, 2.0)),
            ratio * (even + select(k_is_odd, 0.0, signed * -2.0)),
            ratio * (odd + select(k_is_odd, odd_weight, 0.0)),
        ]
    });
    [product, even + log, odd - x.recip()].map(|sum| sum / (norm + 1.0))
}

/// Jᵥ(x) and Yᵥ(x) for a large x, by Hankel's expansion, given the cosine and sine of its phase times √2.
fn hankel(v: f64, x: Real, cosine: Real, sine: Real) -> [Real; 2] {
    let mut coefficients = [1.0; HANKEL_TERMS];
    for k in 1..HANKEL_TERMS {
        coefficients[k] = coefficients[k - 1] * (v * v - (k as f64 - 0.5).powi(2)) / (2.0 * k as f64);
    }
    let [even, odd] = [0, 1].map(|first| {
        let alternate: Vec<_> = coefficients[first..].iter().step_by(2).rev().copied().collect();
        horner(-x.recip().square(), &alternate)
    });
    let envelope = (x * PI).sqrt().recip();
    [(even * cosine - odd / x * sine) * envelope, (even * sine + odd / x * cosine) * envelope]
}

/// J₀ and J₁, then Y₀ and Y₁, for a large x.
fn far_orders(x: Real) -> [[Real; 2]; 2] {
    // Subtracting π / 4 from a large x would round it.
    let cosine = x.sin() + x.cos();
    let sine = x.sin() - x.cos();
    let [j0, y0] = hankel(0.0, x, cosine, sine);
    let [j1, y1] = hankel(1.0, x, sine, -cosine);
    [[j0, j1], [y0, y1]]
}

/// Order n from the first two, by the forward recurrence. That is stable for Y, and for J while n is at most x.
fn raise(n: Real, x: Real, first: [Real; 2]) -> Real {
    fold(n, first, |[this, next], k| [next, select(next.is_finite(), next * (k + 1.0) * 2.0 / x - this, next)])[0]
}

/// Jₙ(x), for a whole n.
pub fn first_kind(n: Real, x: Real) -> Real {
    let is_far = x.abs().ge(n.abs().max(HANKEL_START));
    let far = || negate_if(x.lt(0.0).and(is_odd(n)), raise(n.abs(), x.abs(), far_orders(x.abs())[0]));
    negate_if(n.lt(0.0).and(is_odd(n)), branch(is_far, far, || miller(n.abs(), select(is_far, 0.0, x))[0]))
}

/// Yₙ(x), for a whole n.
pub fn second_kind(n: Real, x: Real) -> Real {
    let is_far = x.ge(HANKEL_START);
    let [_, near @ ..] = miller(Real::ZERO, select(is_far, 1.0, x));
    let [_, far] = far_orders(x);
    let value = raise(n.abs(), x, [0, 1].map(|order| select(is_far, far[order], near[order] * FRAC_2_PI)));
    negate_if(n.lt(0.0).and(is_odd(n)), select(x.equals(0.0), f64::NEG_INFINITY, value))
}

/// The log density of the von Mises distribution at its mode, over that of the uniform.
pub fn von_mises_peak(kappa: Real) -> Real {
    -log_scaled_i(Real::ZERO, kappa)
}

/// The tails at y of the von Mises distribution on the interval from -π to π.
pub fn von_mises_tails(y: Real, mu: Real, kappa: Real) -> Tails {
    // The fall in log density from one distance from the mode to `further` beyond it.
    let fall = |from: Real, further: Real| (from + further * 0.5).sin() * (further * 0.5).sin() * kappa * 2.0;
    // The probability from a distance to the antimode, over the density at that distance.
    let beyond = |from: Real| {
        let lowest = (from.cos() - 40.0 / kappa).detach();
        let end = select(lowest.gt(-1.0), acos(lowest), PI);
        integrate(end - from, |further| (-fall(from, further)).exp())
    };
    // The two points cut the circle into arcs, and we measure the one that does not hold the mode.
    let [start, end] = [-mu, y + PI - mu].map(|angle| wrap(angle, TAU) - PI);
    let start_is_nearer = start.abs().lt(end.abs());
    let [near, far] = [(start, end), (end, start)].map(|(p, q)| magnitude(select(start_is_nearer, p, q)));
    let same_side = start.lt(0.0).equals(end.lt(0.0));
    let area = beyond(near) + negate_if(same_side, (-fall(near, far - near)).exp() * beyond(far));
    let tail = area.ln() - fall(Real::ZERO, near) + von_mises_peak(kappa) - 2.0 * HALF_LOG_TAU;
    Tails::from_either(same_side.equals(end.gt(start)), tail)
}
