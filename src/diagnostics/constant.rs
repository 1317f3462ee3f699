//! Columns that are constant but for rounding, such as the sum of a simplex.

/// A relative spread that rounding explains: a few hundred spacings of f64.
pub const ROUNDING: f64 = 1e-13;
/// What is left when numbers cancel has lost most of its 53 bits.
const LOST_BITS: u32 = 32;

/// The value of a column, if it has only one.
#[inline]
pub(super) fn constant(values: &[f64], min: f64, max: f64) -> Option<f64> {
    let spread = max - min;
    if min == max {
        Some(min)
    } else if spread <= ROUNDING * max.abs() && spread < 1.0 {
        Some(simplest_between(min, max))
    } else {
        (max.max(-min) <= ROUNDING && is_residue(values, min, max)).then_some(0.0)
    }
}

/// The number with the fewest decimal digits in a narrow range.
#[cold]
fn simplest_between(min: f64, max: f64) -> f64 {
    let middle = min.midpoint(max);
    let mut rounded = (0..16).filter_map(|digits| format!("{middle:.digits$e}").parse().ok());
    rounded.find(|value| (min..=max).contains(value)).unwrap_or(middle)
}

/// Tells what is left of a sum that should be 0 from a quantity that is merely tiny. It has few bits; or, if it has
/// been scaled since, it is still exactly 0 at times, and on either side at others.
#[cold]
fn is_residue(values: &[f64], min: f64, max: f64) -> bool {
    let is_short = |value: &f64| value.to_bits().trailing_zeros() >= LOST_BITS;
    values.iter().all(is_short) || (min < 0.0 && max > 0.0 && values.contains(&0.0))
}
