//! The loops behind the special functions: series, continued fractions, quadrature and Newton's method.
//!
//! Each stops at the precision of whatever runs it, and fails by name rather than give an answer that has not converged.

use std::cell::RefCell;
use std::f64::consts::PI;

use crate::graph::{Real, Unary, iterate, select};
use crate::trace::library::check;
use crate::trace::{Failure, Result};

/// The most passes of a sum. Its counter may be an f32.
pub const MOST_PASSES: u32 = 10_000_000;

/// The most that one pass may shrink a bound on the remainder. At a whole-numbered parameter an expansion can end
/// early while its derivative in that parameter goes on, so a term that vanishes must not end the loop.
const LEAST_SHRINKAGE: f64 = 0.05;

/// Newton's method needs about ten passes. After this many, a correction that changes its sign is rounding noise.
const NEWTON_PATIENCE: f64 = 30.0;

thread_local! {
    /// The first limit that the current library function has met. It spares every formula a `Result`.
    static LIMIT_MET: RefCell<Option<Failure>> = const { RefCell::new(None) };
}

pub fn reset_thread() {
    LIMIT_MET.take();
}

/// Runs a library function, and fails if one of its loops was left unfinished.
#[inline]
pub fn finishing<T>(function: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = function();
    LIMIT_MET.take().map_or(outcome, Err)
}

/// Makes the current library function fail wherever `what` is unfinished.
#[track_caller]
pub fn give_up_if(is_unfinished: Real, what: &str) {
    if let Err(failure) = check::insist(!is_unfinished, || format!("{what} at these arguments")) {
        LIMIT_MET.with_borrow_mut(|first| _ = first.get_or_insert(failure));
    }
}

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
    give_up_if(count.gt(f64::from(MOST_PASSES)), "it needs over ten million terms");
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

/// The bound on a remainder, after a term with this ratio to the last.
pub fn shrink(bound: Real, ratio: Real) -> Real {
    (bound * ratio.abs().max(LEAST_SHRINKAGE)).detach()
}

/// As much of an infinite series as has been added up.
pub struct Series {
    /// The sum of its terms.
    pub total: Real,
    /// Whether [`MOST_PASSES`] of them were too few.
    pub is_unfinished: Real,
}

/// 1 + r(0) + r(0) r(1) + ..., whose terms must neither overflow nor cancel.
pub fn series(ratio: impl Fn(Real) -> Real) -> Series {
    let [_, _, total, bound] =
        repeat(MOST_PASSES, [Real::ZERO, Real::ONE, Real::ONE, Real::ONE], |[k, term, total, bound]| {
            let ratio = ratio(k);
            let term = term * ratio;
            let bound = shrink(bound, ratio);
            ([k + 1.0, term, total + term, bound], matters(bound, total + term))
        });
    Series { total, is_unfinished: matters(bound, total) }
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
    give_up_if(matters(bound, value), "its continued fraction needs over ten million terms");
    value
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
    let first = [start.detach(), Real::ZERO, Real::ZERO, Real::ONE];
    let [root, _, _, is_large] = repeat(1000, first, |[x, passes, previous, was_large]| {
        let correction = correction(x);
        let is_noise = passes.gt(NEWTON_PATIENCE).and((correction * previous).lt(0.0));
        let is_large = matters(correction.square() * 0.25, x.square() + 1.0).and(!is_noise);
        ([x - correction, passes + 1.0, correction.detach(), is_large.and(was_large.gt(0.0))], was_large)
    });
    give_up_if(is_large.gt(0.0), "Newton's method does not converge");
    root
}
