//! Subsamples and smoothing. Plots need a few thousand draws at most, whatever the size of the run.

use super::svg::{Point, Span};

/// The most draws behind one curve.
const MOST: usize = 20_000;
const GRID: usize = 120;
/// Integers that span no more values than this get a bar each.
const FEW_VALUES: f64 = 60.0;

/// At most `most` distinct places in `0..count`, one from each of equal stretches. The place within a stretch varies,
/// so that no chain is favoured.
pub(super) fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let taken = count.min(most);
    (0..taken).map(move |index| {
        let start = index * count / taken;
        let end = (index + 1) * count / taken;
        start + ((index as f64 * 0.618_033_988_75).fract() * (end - start) as f64) as usize
    })
}

/// Finite values in ascending order.
pub(super) struct Sorted(Vec<f64>);

impl Sorted {
    pub fn new(values: impl IntoIterator<Item = f64>) -> Sorted {
        let mut values: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
        values.sort_unstable_by(f64::total_cmp);
        Sorted(values)
    }

    pub fn subsample(values: &[f64]) -> Sorted {
        Sorted::new(spread(values.len(), MOST).map(|place| values[place]))
    }

    /// The nearest order statistic; NaN if there are no values.
    pub fn quantile(&self, probability: f64) -> f64 {
        self.0.get((probability * self.0.len().saturating_sub(1) as f64).round() as usize).copied().unwrap_or(f64::NAN)
    }

    /// The range to plot: all the values, unless that would squash the bulk.
    pub fn span(&self) -> Span {
        let low = self.quantile(0.02);
        let high = self.quantile(0.98);
        let margin = if high > low { 0.4 * (high - low) } else { f64::INFINITY };
        Span::of([self.quantile(0.0).max(low - margin), self.quantile(1.0).min(high + margin)])
    }

    /// Whether the values are a few integers.
    pub fn is_discrete(&self) -> bool {
        let Span { low, high } = self.span();
        high - low <= FEW_VALUES && high.abs() < 1e15 && self.0.iter().all(|value| value.fract() == 0.0)
    }

    /// The share of the values at each integer in `span`.
    pub fn frequencies(&self, span: Span) -> Vec<Point> {
        let below = |bound: f64| self.0.partition_point(|&value| value < bound) as f64;
        let share = |at: f64| (at, (below(at + 0.5) - below(at - 0.5)) / self.0.len() as f64);
        (0..).map(|step| span.low.ceil() + f64::from(step)).take_while(|&at| at <= span.high).map(share).collect()
    }

    /// A Gaussian kernel density over `span`, with Silverman's bandwidth. Mass is reflected at the ends, so that a
    /// density does not sag toward a bound.
    pub fn density(&self, span: Span) -> Vec<Point> {
        let mut counts = [0.0; GRID];
        for fraction in self.0.iter().map(|&value| span.fraction(value)).filter(|f| (0.0..=1.0).contains(f)) {
            counts[((fraction * GRID as f64) as usize).min(GRID - 1)] += 1.0;
        }
        let count = self.0.len() as f64;
        let cell = (span.high - span.low) / GRID as f64;
        let spread = (self.quantile(0.75) - self.quantile(0.25)) / 1.34;
        let bandwidth = (0.9 * spread * count.powf(-0.2) / cell).clamp(0.7, GRID as f64 / 4.0);
        let kernel: Vec<f64> = (0..=2 * GRID).map(|gap| (-0.5 * (gap as f64 / bandwidth).powi(2)).exp()).collect();
        let scale = 1.0 / (count * cell * (2.0 * kernel.iter().sum::<f64>() - 1.0));
        let weight = |a: usize, b: usize| kernel[a.abs_diff(b)] + kernel[a + b + 1] + kernel[2 * GRID - 1 - a - b];
        let height = |at: usize| scale * (0..GRID).map(|from| counts[from] * weight(at, from)).sum::<f64>();
        (0..GRID).map(|at| (span.at((at as f64 + 0.5) / GRID as f64), height(at))).collect()
    }
}
