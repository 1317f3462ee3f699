//! One-dimensional integrals, all by double-exponential quadrature (Takahasi and Mori, 1974).
//!
//! A change of variable makes the integrand vanish quickly at both ends, and the trapezoid rule's spacing is halved
//! until two estimates agree. The gradient is that of the final sum.

use std::f64::consts::{FRAC_PI_2, PI};

use super::{Call, Library, check};
use crate::graph::{self, Real, Unary, select};
use crate::trace::{Result, Value};

/// Stan's default relative tolerance: the square root of machine precision.
const TOLERANCE: f64 = 1.4901161193847656e-8;
/// The new variable runs from minus this to this. Farther out the weights leave the range of f32.
const REACH: f64 = 4.0;
/// The first spacing whose estimate is compared with the next one's, and the last spacing that is tried.
const SPACINGS: [f64; 2] = [0.25, 1.0 / 4096.0];
/// Two estimates cannot be asked to agree more closely than this many roundings.
const ROUNDINGS: f64 = 50.0;

pub(super) fn register(library: &mut Library) {
    library.add("integrate_1d", 6..=7, |call| {
        let tolerance = call.arguments.get(6).map_or(Ok(TOLERANCE.into()), Value::real)?;
        integrate(call, [tolerance, Real::ZERO], 3..6)
    });
    for name in ["integrate_1d_double_exponential", "integrate_1d_gauss_kronrod"] {
        library
            .add(name, 3..=usize::MAX, |call| integrate(call, [TOLERANCE.into(), Real::ZERO], 3..call.arguments.len()));
        library.add(format!("{name}_tol"), 6..=usize::MAX, |call| {
            integrate(call, [call.arguments[3].real()?, call.arguments[4].real()?], 6..call.arguments.len())
        });
    }
}

/// The tolerances are relative, then absolute. `further` go to the user's function.
fn integrate(call: &mut Call, tolerances: [Real; 2], further: std::ops::Range<usize>) -> Result<Value> {
    let arguments = call.arguments;
    let (lower, upper) = (arguments[1].real()?, arguments[2].real()?);
    check::require(lower.le(upper), || format!("the lower limit is {lower:?}, but must be at most {upper:?}"))?;
    let mut integrand = |x: Real, complement: Real| {
        let given = [&[x.into(), complement.into()], &arguments[further.clone()]].concat();
        call.host.invoke(&arguments[0], given)?.real()
    };
    // As in Stan, a range is split at zero, where an integrand is likeliest to have a kink.
    let pieces = match (lower.known(), upper.known()) {
        _ if lower == upper => vec![],
        (Some(..0.0), Some(high)) if high > 0.0 => vec![[lower, Real::ZERO], [Real::ZERO, upper]],
        _ => vec![[lower, upper]],
    };
    let sums = pieces.into_iter().map(|limits| refine(limits, tolerances, &mut integrand));
    Ok(graph::sum(sums.collect::<Result<Vec<_>>>()?).into())
}

/// At `t`: the point, its signed distance to the nearer limit, the derivative of the point, and that limit.
fn abscissa([lower, upper]: [Real; 2], t: Real) -> [Real; 4] {
    let (rising, falling) = (t.exp() * 0.5, (-t).exp() * 0.5);
    let (sinh, cosh) = (rising - falling, rising + falling);
    if upper.is(f64::INFINITY) || lower.is(f64::NEG_INFINITY) {
        let offset = (sinh * FRAC_PI_2).exp();
        let (x, limit) = if upper.is(f64::INFINITY) { (lower + offset, lower) } else { (upper - offset, upper) };
        return [x, f64::NAN.into(), offset * cosh * FRAC_PI_2, limit];
    }
    let share = (sinh.abs() * -PI).inv_logit();
    let distance = (upper - lower) * share;
    let (limit, complement) = (select(t.lt(0.0), lower, upper), select(t.lt(0.0), -distance, distance));
    [limit - complement, complement, distance * (1.0 - share) * cosh * PI, limit]
}

fn refine(
    limits: [Real; 2],
    [relative, absolute]: [Real; 2],
    integrand: &mut dyn FnMut(Real, Real) -> Result<Real>,
) -> Result<Real> {
    let [first, finest] = SPACINGS;
    // The first level visits every multiple of its spacing, and each later one the odd multiples of its own.
    let start = [-REACH, first, 0.0, 0.0, 0.0, 0.0].map(Real::from);
    let last = graph::try_iterate((2.0 * REACH / finest) as u32 + 1, &start, |state| {
        let [t, spacing, size, previous] = [0, 1, 3, 4].map(|at| state[at].detach());
        let [x, complement, weight, limit] = abscissa(limits, t);
        let term = integrand(x, complement)? * weight;
        // Far out, a point rounds to the limit or its term underflows. It then gives nothing, and no NaN to a gradient.
        let is_lost = (!term.is_finite()).and(t.abs().gt(REACH / 2.0).or(x.equals(limit))).or(term.equals(0.0));
        let term = select(is_lost, 0.0, term);
        let (total, size) = (state[2] + term, size + term.abs().detach());

        let next = t + select(spacing.equals(first), spacing, spacing * 2.0);
        let level_ends = next.gt(REACH);
        let (estimate, scale) = (total.detach() * spacing, size * spacing);
        let allowed = (scale * relative).max(scale.unary(Unary::Roundoff) * ROUNDINGS).max(absolute);
        let converged = level_ends.and(spacing.lt(first)).and((estimate - previous).abs().le(allowed));
        let refines = level_ends.and(!converged);
        let next = vec![
            select(refines, spacing * 0.5 - REACH, next),
            select(refines, spacing * 0.5, spacing),
            total,
            size,
            select(refines, estimate, previous),
            converged,
        ];
        Ok((next, (!converged).and(size.is_finite()).and(check::guard())))
    })?;
    check::require(last[5].gt(0.0), || "the integral did not reach its tolerance".into())?;
    Ok(last[2] * last[1].detach())
}
