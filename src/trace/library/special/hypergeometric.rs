//! Generalised hypergeometric functions.
//!
//! All are power series. Where Gauss's would be slow or would cancel, it is summed nearer to zero and carried on by
//! Taylor steps along its differential equation. Unlike the usual transformation to 1 - z, that has no poles where
//! c - a - b is whole, so its derivatives in the parameters are accurate there too.

use std::f64::consts::LN_2;

use super::elementary::is_odd;
use super::gamma::lgamma;
use super::numerics::{MOST_PASSES, matters, repeat, shrink};
use super::{branch, negate_if};
use crate::graph::{Real, select, sum};
use crate::trace::Result;
use crate::trace::library::check;

/// A sum is scaled down by 2 to this power whenever it passes it, which leaves room in f32 for the next term.
const RESCALING: i32 = 40;
/// Terms this much larger than their sum leave it six digits in f64.
const MOST_CANCELLATION: f64 = 4e9;
/// Beyond this point, steps cost less than more terms of Gauss's series.
const SERIES_REACH: f64 = 0.8;
/// If c - a - b is at least this, the series is quick even at 1.
const QUICK_DECAY: f64 = 12.0;
/// The longest step, as a share of the way to the nearest singularity. The terms then at least halve, in the end.
const LONGEST_STEP: f64 = 0.4;
/// A step spans at most this many e-foldings of any solution, so that its terms hardly cancel.
const MOST_FOLDINGS: f64 = 2.0;
const MOST_STEPS: u32 = 200_000;

/// A function's value at one point, as `value` × exp(`log_scale`).
#[derive(Clone, Copy)]
struct Partial {
    value: Real,
    /// z times the derivative, on the same scale.
    moment: Real,
    log_scale: Real,
    is_accurate: Real,
}

impl Partial {
    /// The value times exp(`log_factor`).
    fn finish(self, log_factor: Real) -> Result<Real> {
        check::insist(self.is_accurate, || {
            "the series cancels to fewer than six digits, or needs over ten million terms, at these arguments".into()
        })?;
        let root = ((self.log_scale + log_factor) * 0.5).exp();
        Ok(self.value * root * root)
    }
}

/// ₚFq(upper; lower; z). Like Stan, it rejects arguments at which that is not defined.
pub fn generalised(upper: &[Real], lower: &[Real], z: Real) -> Result<Real> {
    let degree =
        upper.iter().fold(f64::INFINITY.into(), |least: Real, &a| select(ends_series(a), least.min(-a), least));
    let has_pole = lower.iter().fold(Real::ZERO, |any, &b| any.or(ends_series(b).and((-b).lt(degree))));
    let is_polynomial = degree.is_finite();
    let converges = match upper.len().cmp(&(lower.len() + 1)) {
        std::cmp::Ordering::Less => Real::ONE,
        std::cmp::Ordering::Equal => {
            let decays = sum(lower.iter().copied()).gt(sum(upper.iter().copied()));
            let distance = if upper.len() == 2 { z } else { z.abs() };
            distance.lt(1.0).or(distance.equals(1.0).and(decays))
        }
        std::cmp::Ordering::Greater => z.equals(0.0),
    };
    let is_defined = converges.or(is_polynomial).and(!has_pole);
    check::require(is_defined, || "the series does not converge at these arguments".into())?;
    // Where the result is not wanted, the loops end at once.
    let z = select(is_defined.and(check::guard()), z, 0.0);
    match (upper, lower) {
        ([], []) => Ok(z.exp()),
        (&[a], []) => Ok((1.0 - z).pow(-a)),
        // Kummer's transformation gives a series that does not alternate.
        (&[a], &[b]) => {
            let is_negative = z.lt(0.0).and(!is_polynomial);
            series(&[select(is_negative, b - a, a)], lower, negate_if(is_negative, z)).finish(select(
                is_negative,
                z,
                0.0,
            ))
        }
        (&[a, b], &[c]) => {
            let is_one = z.equals(1.0).and(!is_polynomial);
            let inside = gauss(Gauss { a, b, c }, select(is_one, 0.0, z))?;
            Ok(branch(is_one, || gauss_at_one(a, b, c), || inside))
        }
        _ => series(upper, lower, z).finish(Real::ZERO),
    }
}

/// Whether x is 0, -1, -2, ...
fn ends_series(x: Real) -> Real {
    x.le(0.0).and(x.equals(x.floor()))
}

/// What to multiply by to keep `size` in range, and minus its log.
fn rescaling(size: Real) -> (Real, Real) {
    let is_large = size.abs().gt(2f64.powi(RESCALING));
    (select(is_large, 2f64.powi(-RESCALING), 1.0), select(is_large, f64::from(RESCALING) * LN_2, 0.0))
}

fn series(upper: &[Real], lower: &[Real], z: Real) -> Partial {
    let product = |parameters: &[Real], k: Real| parameters.iter().fold(Real::ONE, |all, &p| all.scale(p + k));
    // Terms that have become negligible can grow again, where a lower parameter passes zero.
    let last_pole = lower.iter().fold(Real::ZERO, |last, &b| last.max(-b)).detach();
    let (zero, one) = (Real::ZERO, Real::ONE);
    let start = [zero, one, one, zero, one, one, zero, one];
    let [_, _, value, moment, _, largest, log_scale, unfinished] = repeat(MOST_PASSES, start, |state| {
        let [k, term, total, moment, bound, largest, log_scale, _] = state;
        let ratio = product(upper, k) / product(lower, k) * z / (k + 1.0);
        // A polynomial has ended, and goes on only while its derivative in the degree converges quickly.
        let has_ended = term.equals(0.0);
        let ratio = select(has_ended.and(!ratio.abs().lt(SERIES_REACH)), 0.0, ratio);
        let (factor, log_factor) = rescaling(largest);
        let term = term * factor * ratio;
        let total = total * factor + term;
        let moment = moment * factor + term * (k + 1.0);
        let bound = shrink(bound * factor, ratio);
        let largest = (largest * factor).max(term.abs()).detach();
        let again = matters(bound, total).or(k.lt(last_pole).and(!has_ended)).and(total.is_finite());
        ([k + 1.0, term, total, moment, bound, largest, log_scale + log_factor, again], again)
    });
    // Near a zero of the function, it is the absolute error that counts.
    let cancels = largest.gt(value.abs().max((-log_scale).exp()) * MOST_CANCELLATION);
    Partial { value, moment, log_scale, is_accurate: !unfinished.gt(0.0).or(cancels) }
}

/// The parameters of ₂F₁.
#[derive(Clone, Copy)]
struct Gauss {
    a: Real,
    b: Real,
    c: Real,
}

/// A point of the unit interval with its distance from 1, so that both ends keep their digits.
#[derive(Clone, Copy)]
struct Place {
    z: Real,
    gap: Real,
}

fn gauss_at_one(a: Real, b: Real, c: Real) -> Real {
    let is_negative = |x: Real| x.lt(0.0).and(is_odd(x.floor()));
    let size = (lgamma(c) - lgamma(c - a) + lgamma(c - a - b) - lgamma(c - b)).exp();
    [c, c - a, c - b].into_iter().fold(size, |value, x| negate_if(is_negative(x), value))
}

fn gauss(Gauss { a, b, c }: Gauss, z: Real) -> Result<Real> {
    let is_polynomial = ends_series(a).or(ends_series(b));
    let log_gap = z.log1m();
    // Pfaff's transformation maps the negative axis into the unit interval.
    let maps = z.lt(0.0).and(!is_polynomial);
    let end = Place { z: select(maps, z / (z - 1.0), z), gap: select(maps, (1.0 - z).recip(), 1.0 - z) };
    let b = select(maps, c - b, b);
    // Euler's leaves either positive terms, or the solution that grows fastest towards 1. Both are stable to follow.
    let turns = a.min(b).lt((c - a).min(c - b).min(0.0)).and(!is_polynomial);
    let log_factor = select(maps, -a * log_gap, 0.0) + select(turns, (c - a - b) * negate_if(maps, log_gap), 0.0);
    let (a, b) = (select(turns, c - a, a), select(turns, c - b, b));

    let cancels = a.min(b).lt(0.0).and(c.gt(0.0));
    let reach = select(cancels, (MOST_FOLDINGS * (c + 1.0) / (a * b).abs()).min(SERIES_REACH), SERIES_REACH).detach();
    let is_quick = ends_series(a).or(ends_series(b)).or((c - a - b).ge(QUICK_DECAY));
    let steps = end.z.gt(reach).and(!is_quick);
    let near = series(&[a, b], &[c], select(steps, reach, end.z));
    if steps.is(0.0) {
        return near.finish(log_factor);
    }
    let far = Gauss { a, b, c }.follow(near, reach, end, steps);
    let either = |far: Real, near: Real| select(steps, far, near);
    Partial {
        value: either(far.value, near.value),
        log_scale: either(far.log_scale, near.log_scale),
        is_accurate: near.is_accurate.and(far.is_accurate),
        ..near
    }
    .finish(log_factor)
}

impl Gauss {
    /// Carries the function from `start` to `end`, along z (1 - z) F'' + (c - (a + b + 1) z) F' = a b F.
    fn follow(self, from: Partial, start: Real, end: Place, is_wanted: Real) -> Partial {
        let Self { a, b, c } = self;
        // The slope is z (1 - z) F'.
        let first = [start, 1.0 - start, from.value, from.moment * (1.0 - start), from.log_scale, Real::ONE];
        let [_, gap, value, slope, log_scale, unfinished] = repeat(MOST_STEPS, first, |state| {
            let [z, gap, value, slope, log_scale, _] = state;
            let (z, gap) = (z.detach(), gap.detach());
            let drift = c * gap + (c - a - b - 1.0) * z;
            let rate = (drift.abs() + ((a * b).abs() * z * gap).sqrt()).detach();
            let longest = (MOST_FOLDINGS / rate).min(LONGEST_STEP);
            let left = select(z.lt(0.5), end.z - z, gap - end.gap) / (z * gap);
            let again = left.gt(longest).and(is_wanted).and(value.is_finite());
            let share = select(again, longest, left);
            let length = share * z * gap;
            let [_, _, _, value, moment, _] = repeat(
                MOST_PASSES,
                [Real::ZERO, value, slope * share, value + slope * share, slope * share, Real::ONE],
                |[n, earlier, term, total, moment, bound]| {
                    let pull = (n + a) * (n + b) * length * earlier / (n + 1.0);
                    let next = (pull - ((gap - z) * n + drift) * term) * share / (n + 2.0);
                    let again = matters(bound * z, z).and(is_wanted);
                    ([n + 1.0, term, next, total + next, moment + next * (n + 2.0), bound * 0.5], again)
                },
            );
            let slope = select(again, moment * ((z + length) * (gap - length) / length), 0.0);
            let (factor, log_factor) = rescaling(value);
            ([z + length, gap - length, value * factor, slope * factor, log_scale + log_factor, again], again)
        });
        Partial { value, moment: slope / gap, log_scale, is_accurate: unfinished.equals(0.0) }
    }
}
