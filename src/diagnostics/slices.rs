//! Small statistics of slices.

/// The arithmetic mean; NaN if there is nothing to average.
pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The geometric mean of positive values.
pub fn geometric_mean(values: &[f64]) -> f64 {
    mean(values.iter().map(|value| value.ln())).exp()
}

/// The sum of `term(a, b)` over two slices, in eight partial sums so that it vectorises.
#[inline(always)]
pub fn sum_pairs(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += term(a[lane], b[lane]));
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum::<f64>()
}

/// The mean, and the mean squared deviation from it.
pub fn moments(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let first = values.first().copied().unwrap_or(f64::NAN);
    let mean = first + sum_pairs(values, values, |x, _| x - first) / count;
    (mean, sum_pairs(values, values, |x, _| (x - mean) * (x - mean)) / count)
}

/// The value with `fraction` of the others below it; NaN if there are none.
pub fn quantile(values: &[f64], fraction: f64) -> f64 {
    if values.is_empty() {
        return f64::NAN;
    }
    let rank = ((values.len() - 1) as f64 * fraction).round() as usize;
    *values.to_vec().select_nth_unstable_by(rank, f64::total_cmp).1
}

/// The item with the greatest score, ignoring scores that are NaN.
pub fn greatest<T>(scored: impl IntoIterator<Item = (T, f64)>) -> Option<(T, f64)> {
    scored
        .into_iter()
        .filter(|(_, score)| !score.is_nan())
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
}

/// The logarithm of the sum of the exponentials.
pub fn log_sum_exp(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let top = values.clone().fold(f64::NEG_INFINITY, f64::max);
    if top.is_finite() { top + values.map(|value| (value - top).exp()).sum::<f64>().ln() } else { top }
}
