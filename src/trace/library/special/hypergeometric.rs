//! Generalised hypergeometric functions.

use super::branch;
use super::gamma::tgamma;
use super::numerics::series;
use crate::graph::{Real, select};

/// ₚFq(upper; lower; z), by its power series. It is NaN where that diverges or cancels.
pub fn generalised(upper: &[Real], lower: &[Real], z: Real) -> Real {
    match (upper, lower) {
        ([], []) => z.exp(),
        (&[a], []) => (-a * z.log1m()).exp(),
        // Kummer's transformation gives a series that does not alternate.
        (&[a], &[b]) => {
            let is_negative = z.lt(0.0);
            select(is_negative, z.exp(), 1.0) * sum(&[select(is_negative, b - a, a)], lower, select(is_negative, -z, z))
        }
        (&[a, b], &[c]) => gauss(a, b, c, z),
        _ => sum(upper, lower, z),
    }
}

fn gauss(a: Real, b: Real, c: Real, z: Real) -> Real {
    let (is_negative, is_one) = (z.lt(0.0), z.equals(1.0).and((c - a - b).gt(0.0)));
    let inside = || {
        // Pfaff's transformation maps the negative axis into the unit interval.
        let point = select(is_negative, z / (z - 1.0), select(is_one, 0.0, z));
        select(is_negative, (1.0 - z).pow(-a), 1.0) * sum(&[a, select(is_negative, c - b, b)], &[c], point)
    };
    branch(is_one, || tgamma(c) / tgamma(c - a) * (tgamma(c - a - b) / tgamma(c - b)), inside)
}

fn sum(upper: &[Real], lower: &[Real], z: Real) -> Real {
    let product = |parameters: &[Real], k: Real| parameters.iter().fold(Real::ONE, |all, &p| all.scale(p + k));
    series(|k| product(upper, k) / product(lower, k) * z / (k + 1.0))
}
