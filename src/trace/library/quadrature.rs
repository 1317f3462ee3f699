//! One-dimensional integrals, all by double-exponential quadrature (Takahasi and Mori, 1974).
//!
//! A change of variable makes the integrand vanish quickly at both ends, and the trapezoid rule's spacing is halved
//! until two estimates agree. The gradient is that of the final sum. The range and the spacings cover Stan's, so an
//! integral that fails here is one that Stan's own quadrature rejects.

use std::f64::consts::{FRAC_PI_2, PI};

use super::special::branch;
use super::special::numerics::matters;
use super::{Call, Library, check};
use crate::graph::{self, Real, Unary, select};
use crate::trace::{Result, Value};

/// Stan's default relative tolerance: the square root of machine precision.
const TOLERANCE: f64 = 1.4901161193847656e-8;
/// The new variable runs from minus this to this. Farther out the weights leave the range of f32.
const REACH: f64 = 4.0;
/// In f64 it runs this far if the integrand still matters there: on a finite range, then on a half line.
const FAR_REACH: [f64; 2] = [6.0, 6.75];
/// Beyond this a point is within 1e-150 of its limit, and the slope of a singular integrand would overflow.
const SLOPE_REACH: f64 = 5.4;
/// Its estimate is the first to be compared with the next one's.
const FIRST_SPACING: f64 = 0.125;
/// The last spacing is 2 to minus this, which is Stan's default.
const REFINEMENTS: i32 = 15;
/// Two estimates cannot be asked to agree more closely than this many roundings.
const ROUNDINGS: f64 = 50.0;
/// Or than this many at the last spacing, whose sum is long.
const LAST_ROUNDINGS: f64 = 1e4;

struct Controls {
    relative: Real,
    absolute: Real,
    /// Whether Stan uses this method too, and refines no further.
    is_as_stan: bool,
}

pub(super) fn register(library: &mut Library) {
    library.add("integrate_1d", 6..=7, |call| {
        let relative = call.arguments.get(6).map_or(Ok(TOLERANCE.into()), Value::real)?;
        integrate(call, &Controls { relative, absolute: Real::ZERO, is_as_stan: true }, 3..6)
    });
    for (name, is_as_stan) in [("integrate_1d_double_exponential", true), ("integrate_1d_gauss_kronrod", false)] {
        library.add(name, 3..=usize::MAX, move |call| {
            let controls = Controls { relative: TOLERANCE.into(), absolute: Real::ZERO, is_as_stan };
            integrate(call, &controls, 3..call.arguments.len())
        });
        library.add(format!("{name}_tol"), 6..=usize::MAX, move |call| {
            let given = call.arguments;
            let is_as_stan = is_as_stan && given[5].real()?.le(f64::from(REFINEMENTS)).is(1.0);
            integrate(
                call,
                &Controls { relative: given[3].real()?, absolute: given[4].real()?, is_as_stan },
                6..given.len(),
            )
        });
    }
}

/// `further` go to the user's function.
fn integrate(call: &mut Call, controls: &Controls, further: std::ops::Range<usize>) -> Result<Value> {
    let arguments = call.arguments;
    let (lower, upper) = (arguments[1].real()?, arguments[2].real()?);
    check::require(lower.le(upper), || format!("the lower limit is {lower:?}, but must be at most {upper:?}"))?;
    if lower == upper {
        return Ok(Real::ZERO.into());
    }
    let mut integrand = |x: Real, complement: Real| {
        let given = [&[x.into(), complement.into()], &arguments[further.clone()]].concat();
        call.host.invoke(&arguments[0], given)?.real()
    };
    // As in Stan, a range is split at zero, where an integrand is likeliest to have a kink.
    let splits = lower.lt(0.0).and(upper.gt(0.0));
    let first = refine([lower, select(splits, 0.0, upper)], Real::ONE, controls, &mut integrand)?;
    if splits.is(0.0) {
        return Ok(first.into());
    }
    let second = refine([select(splits, 0.0, lower), upper], splits, controls, &mut integrand)?;
    Ok((first + select(splits, second, 0.0)).into())
}

/// A point at which the integrand is evaluated.
struct Abscissa {
    x: Real,
    /// The nearer finite limit.
    limit: Real,
    /// The signed distance to that, on a finite range.
    complement: Real,
    /// The derivative of the point in the new variable.
    weight: Real,
}

fn is_half_line([lower, upper]: [Real; 2]) -> Real {
    lower.equals(f64::NEG_INFINITY).or(upper.equals(f64::INFINITY))
}

fn abscissa(limits @ [lower, upper]: [Real; 2], t: Real) -> Abscissa {
    let (rising, falling) = (t.exp() * 0.5, (-t).exp() * 0.5);
    let (sinh, cosh) = (rising - falling, rising + falling);
    let is_open = is_half_line(limits);
    let share = (sinh.abs() * -PI).inv_logit();
    let distance = branch(is_open, || (sinh * FRAC_PI_2).exp(), || (upper - lower) * share);
    let from_lower = select(is_open, upper.equals(f64::INFINITY), t.lt(0.0));
    let limit = select(from_lower, lower, upper);
    let offset = select(from_lower, -distance, distance);
    let weight = distance * cosh * select(is_open, FRAC_PI_2, (1.0 - share) * PI);
    Abscissa { x: limit - offset, limit, complement: select(is_open, f64::NAN, offset), weight }
}

/// The integral between limits of which at most one is infinite.
fn refine(
    limits: [Real; 2],
    is_wanted: Real,
    controls: &Controls,
    integrand: &mut dyn FnMut(Real, Real) -> Result<Real>,
) -> Result<Real> {
    let finest = 0.5f64.powi(REFINEMENTS);
    // The first level visits every multiple of its spacing, and each later one the odd multiples of its own.
    let fresh = |reach: Real| [-reach, FIRST_SPACING.into(), reach, Real::ZERO, Real::ZERO, Real::ZERO, Real::ZERO];
    let last = graph::try_iterate(u32::MAX, &fresh(REACH.into()), |state| {
        let [t, spacing, reach, size, previous] = [0, 1, 2, 4, 5].map(|at| state[at].detach());
        let Abscissa { x, limit, complement, weight } = abscissa(limits, t);
        let [x, complement] = [x, complement].map(|x| select(t.abs().gt(SLOPE_REACH), x.detach(), x));
        let term = integrand(x, complement)? * weight;
        // Far out, a point rounds to the limit or its term underflows. It then gives nothing, and no NaN to a gradient.
        let is_lost = (!term.is_finite()).and(t.abs().gt(REACH / 2.0).or(x.equals(limit))).or(term.equals(0.0));
        let term = select(is_lost, 0.0, term);
        let total = state[3] + term;
        let size = size + term.abs().detach();

        let is_first = spacing.equals(FIRST_SPACING);
        let next = t + select(is_first, spacing, spacing * 2.0);
        let level_ends = next.gt(reach);
        // Until the first level ends, `previous` holds the terms at its two ends.
        let ends = previous + select(t.abs().equals(reach), term.abs().detach(), 0.0);
        let is_double = matters(spacing * 1e-12, spacing);
        let is_cut_short = ends.gt(size * controls.relative * 0.01).and(reach.equals(REACH)).and(is_double);
        let widens = level_ends.and(is_first).and(is_cut_short);

        let (estimate, scale) = (total.detach() * spacing, size * spacing);
        let is_last = spacing.le(finest);
        let noise = scale.unary(Unary::Roundoff) * select(is_last, LAST_ROUNDINGS, ROUNDINGS);
        let allowed = (scale * controls.relative).max(noise).max(controls.absolute);
        let converged = level_ends.and(!is_first).and((estimate - previous).abs().le(allowed));
        let refines = level_ends.and(!converged);
        let going = [
            select(refines, spacing * 0.5 - reach, next),
            select(refines, spacing * 0.5, spacing),
            reach,
            total,
            size,
            select(refines, estimate, select(is_first, ends, previous)),
            converged,
        ];
        let wider = fresh(select(is_half_line(limits), FAR_REACH[1], FAR_REACH[0]));
        let next = wider.into_iter().zip(going).map(|(wider, going)| select(widens, wider, going)).collect();
        let again = (!converged).and(!level_ends.and(is_last)).and(size.is_finite());
        Ok((next, again.and(is_wanted).and(check::guard())))
    })?;
    check::require(last[4].is_finite().or(!is_wanted), || "the integrand is not finite".into())?;
    let demand = if controls.is_as_stan { check::require } else { check::insist };
    demand(last[6].gt(0.0).or(!is_wanted), || "the integral did not reach its tolerance".into())?;
    Ok(last[3] * last[1].detach())
}
