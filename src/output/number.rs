//! Numbers as people read them.

/// Stands for a figure that is undefined.
pub(super) const UNDEFINED: &str = "-";

/// `value`, to the decimal place of the `digits`th significant digit of `scale`. A mean printed on the scale of its
/// standard deviation thus keeps every digit that matters, however large its offset.
pub(super) fn on_scale(value: f64, scale: f64, digits: i32) -> String {
    if value.is_nan() {
        return UNDEFINED.into();
    }
    let magnitude = |x: f64| x.abs().log10().floor() as i32;
    let scale = if scale.is_normal() { scale } else { value };
    if !value.is_finite() || !scale.is_normal() {
        return if value.is_finite() { "0".into() } else { value.to_string() };
    }
    let place = magnitude(scale) - digits + 1;
    let largest = magnitude(value.abs().max(scale.abs()));
    if (-4..6).contains(&largest) || (place <= 0 && (0..15).contains(&largest)) {
        let decimals = (-place).clamp(0, 16 - largest) as usize;
        let text = format!("{value:.decimals$}");
        let is_zero = text.bytes().all(|byte| b"-0.".contains(&byte));
        return if is_zero { text.trim_start_matches('-').into() } else { text };
    }
    if value == 0.0 {
        return "0".into();
    }
    let decimals = (magnitude(value) - place).clamp(0, 16) as usize;
    format!("{value:.decimals$e}")
}

/// `value` to a fixed number of decimals.
pub(super) fn fixed(value: f64, decimals: usize) -> String {
    match value {
        _ if value.is_nan() => UNDEFINED.into(),
        _ if value.abs() >= 1e9 => format!("{value:.1e}"),
        _ => format!("{value:.decimals$}"),
    }
}

/// A count with its thousands marked.
pub(super) fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

/// A count and its noun: "1 chain", "4,096 chains".
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// A duration in the unit that suits it.
pub(super) fn duration(seconds: f64) -> String {
    let (value, unit) = if seconds < 1.0 { (seconds * 1e3, "ms") } else { (seconds, "s") };
    format!("{} {unit}", fixed(value, usize::from(value < 100.0)))
}
