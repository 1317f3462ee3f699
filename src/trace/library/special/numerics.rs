//! The loops behind the special functions: series, continued fractions, quadrature and Newton's method.
//!
//! Each stops at the precision of whatever runs it, and gives NaN rather than an answer that has not converged.

use std::f64::consts::PI;

use crate::graph::{Real, Unary, iterate, select};

/// The most passes of a sum, beyond which its result is NaN.
const MOST_PASSES: u32 = 10_000_000;

/// The most that one pass may shrink a bound on the remainder. At a whole-numbered parameter an expansion can end
/// early while its derivative in that parameter goes on, so a term that vanishes must not end the loop.
const LEAST_SHRINKAGE: f64 = 0.05;

/// [`iterate`] on a state of fixed size.
#[track_caller]
pub fn repeat<const N: usize>(
    limit: u32,
    state: [Real; N],
    mut step: impl FnMut([Real; N]) -> ([Real; N], Real),
) -> [Real; N] {
    let fixed = |state: &[Real]| std::array::from_fn(|at| state[at]);
    fixed(&iterate(limit, &state, |state| {
        let (next, again) = step(fixed(state));
        (next.to_vec(), again)
    }))
}

/// Applies `step(total, k)` for each whole k from zero up to, but not including, `count`.
pub fn fold<const N: usize>(count: Real, start: [Real; N], step: impl Fn([Real; N], Real) -> [Real; N]) -> [Real; N] {
    let is_feasible = count.le(f64::from(MOST_PASSES));
    let count = select(is_feasible, count, 0.0);
    let last = iterate(MOST_PASSES, &[&start[..], &[Real::ZERO]].concat(), |state| {
        let k = state[N];
        let stepped = step(std::array::from_fn(|at| state[at]), k);
        ([&stepped[..], &[k + 1.0]].concat(), (k + 1.0).lt(count))
    });
    std::array::from_fn(|at| select(count.gt(0.0), last[at], select(is_feasible, start[at], f64::NAN)))
}

/// Whether adding `term` to `total` would matter.
pub fn matters(term: Real, total: Real) -> Real {
    term.gt(total.unary(Unary::Roundoff) * 0.25)
}

fn shrink(bound: Real, ratio: Real) -> Real {
    (bound * ratio.abs().max(LEAST_SHRINKAGE)).detach()
}

/// 1 + r(0) + r(0) r(1) + ..., or NaN if it overflows or cancellation leaves it fewer than six digits.
pub fn series(ratio: impl Fn(Real) -> Real) -> Real {
    let one = Real::ONE;
    let [_, _, total, _, largest, unfinished] =
        repeat(MOST_PASSES, [Real::ZERO, one, one, one, one, one], |[k, term, total, bound, largest, _]| {
            let ratio = ratio(k);
            let (term, bound) = (term * ratio, shrink(bound, ratio));
            let total = total + term;
            let is_polynomial = term.equals(0.0).and(ratio.abs().ge(1.0));
            let again = matters(bound, total).and(!is_polynomial);
            ([k + 1.0, term, total, bound, largest.max(term.abs()).detach(), again], again)
        });
    let cancelled = largest.unary(Unary::Roundoff).gt(total.abs().max(1.0) * 1e-6);
    select(unfinished.or(cancelled).or(!total.is_finite()), f64::NAN, total)
}

/// The log of the first `count` ≥ 1 terms of 1 + r(0) + r(0) r(1) + ..., which are positive and may overflow.
pub fn log_finite_series(count: Real, ratio: impl Fn(Real) -> Real) -> Real {
    fold(count - 1.0, [Real::ONE, Real::ZERO], |[share, log_total], k| {
        let growth = share * ratio(k);
        [growth / (growth + 1.0), log_total + growth.log1p()]
    })[1]
}

/// first + a₁ / (b₁ + a₂ / (b₂ + ...)), where `terms(n)` gives aₙ and bₙ.
///
/// This is the forward recurrence, rescaled at each pass so that the latest denominator is 1.
pub fn continued_fraction(first: Real, terms: impl Fn(Real) -> [Real; 2]) -> Real {
    let (zero, one) = (Real::ZERO, Real::ONE);
    let [_, value, _, _, bound] =
        repeat(MOST_PASSES, [one, first, one, zero, one], |[n, value, numerator, denominator, bound]| {
            let [a, b] = terms(n);
            let scale = (b + a * denominator).recip();
            let next = (b * value + a * numerator) * scale;
            let bound = shrink(bound, a * scale * select(n.equals(1.0), 1.0, denominator));
            ([n + 1.0, next, value * scale, scale, bound], matters(bound, next))
        });
    select(matters(bound, value), f64::NAN, value)
}

/// The integral from zero to `length`, by the tanh-sinh rule of Takahasi and Mori (1974).
///
/// Its 101 points give full precision for a smooth function that falls by up to e⁻⁴⁰ across the range.
pub fn integrate(length: Real, integrand: impl Fn(Real) -> Real) -> Real {
    const STEP: f64 = 1.0 / 16.0;
    let [total] = fold(101.0.into(), [Real::ZERO], |[total], k| {
        let growth = ((k - 50.0) * STEP).exp();
        let logit = (growth - growth.recip()) * (PI / 2.0);
        let weight = (growth + growth.recip()) * logit.inv_logit() * (-logit).inv_logit();
        [total + weight * integrand(length * logit.inv_logit())]
    });
    total * length * (STEP * PI / 2.0)
}

/// The root near `start`, given the function over its slope.
pub fn newton(start: Real, correction: impl Fn(Real) -> Real) -> Real {
    // Derivatives converge one pass after the value does, hence the test on the previous correction.
    let [root, unfinished] = repeat(200, [start.detach(), Real::ONE], |[x, was_large]| {
        let correction = correction(x);
        ([x - correction, matters(correction.square() * 0.25, x.square() + 1.0)], was_large)
    });
    select(unfinished, f64::NAN, root)
}
