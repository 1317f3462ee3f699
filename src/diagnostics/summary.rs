//! The summary of a column: moments, quantiles, ESS and R-hat, in a few vectorised passes over its draws.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use fearless_simd::{Level, dispatch};
use rustc_hash::FxHashMap;

use super::constant::constant;
use super::ess;
use super::ranks::{Bins, score_table};
use super::rhat::{nested_rhat, split_rhat};
use super::series::{Series, reduce, sum};

/// The number of bars in [`Summary::histogram`].
pub const HISTOGRAM_BINS: usize = 8;
/// The most draws that a histogram is made from; its few bars need no more.
const HISTOGRAM_DRAWS: usize = 1024;
/// From this many chains, near ranks are tied, and the means of unsplit chains give a usable ESS.
pub const MANY_CHAINS: usize = 16;

/// What is reported for one column. A figure that is undefined is NaN.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Summary {
    /// The mean of all draws.
    pub mean: f64,
    /// Their standard deviation; exactly 0 for a column that is constant but for rounding, which has no ESS or R-hat.
    pub sd: f64,
    /// The Monte Carlo standard error of the mean.
    pub mcse: f64,
    /// The 5% quantile.
    pub q5: f64,
    /// The median.
    pub q50: f64,
    /// The 95% quantile.
    pub q95: f64,
    /// The effective sample size of the rank-normalised draws.
    pub ess_bulk: f64,
    /// The lesser effective sample size of the 5% and 95% quantiles.
    pub ess_tail: f64,
    /// Rank-normalised split R-hat: the greater of those for location and for scale.
    pub rhat: f64,
    /// Rank-normalised nested R-hat, likewise; NaN without superchains.
    pub rhat_nested: f64,
    /// The least draw.
    pub min: f64,
    /// The greatest draw.
    pub max: f64,
    /// How many draws are infinite or NaN. One NaN leaves every figure undefined.
    pub non_finite: u64,
    /// A sketch of the density around the central 90%, scaled so that its tallest bar is 255.
    pub histogram: [u8; HISTOGRAM_BINS],
}

const UNDEFINED: Summary = Summary {
    mean: f64::NAN,
    sd: f64::NAN,
    mcse: f64::NAN,
    q5: f64::NAN,
    q50: f64::NAN,
    q95: f64::NAN,
    ess_bulk: f64::NAN,
    ess_tail: f64::NAN,
    rhat: f64::NAN,
    rhat_nested: f64::NAN,
    min: f64::NAN,
    max: f64::NAN,
    non_finite: 0,
    histogram: [0; HISTOGRAM_BINS],
};

/// Summarises columns of equal length, in parallel. `superchains` gives each chain's superchain, or is empty.
///
/// ```
/// // Two chains of four draws: the first near 0 and the second near 10.
/// let column = [0.1, 10.2, -0.3, 9.9, 0.2, 10.4, 0.0, 9.5];
/// let summary = gpu_hmc::internals::diagnostics::summarize(&[column], 2, &[])[0];
/// assert!((summary.mean - 5.0).abs() < 1e-12);
/// assert!(summary.rhat > 1.1);
/// ```
pub fn summarize<C: AsRef<[f64]> + Sync>(columns: &[C], chains: usize, superchains: &[u32]) -> Vec<Summary> {
    let draws = columns.first().map_or(0, |column| column.as_ref().len() / chains);
    if draws == 0 {
        return vec![UNDEFINED; columns.len()];
    }
    let (parts, length) = if draws >= 4 { (2, draws / 2) } else { (1, draws) };
    let table = score_table(parts * length * chains);
    let level = Level::new();
    let twins = twins(columns);
    let summaries = vec![OnceLock::new(); columns.len()];
    let next = AtomicUsize::new(0);
    // Each thread keeps one workspace and takes columns in turn. The caller joins in, so that a small job is done
    // before sleeping threads would have woken.
    let work = || {
        let mut workspace = None;
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(column) = columns.get(index) else { break };
            if twins[index] != index {
                continue;
            }
            let workspace = workspace.get_or_insert_with(|| Workspace {
                table: &table,
                superchains,
                series: Series::new(parts, length, chains),
                bins: Bins::new(draws * chains),
                copy: Vec::new(),
            });
            summaries[index].get_or_init(|| dispatch!(level, _simd => workspace.summarize(column.as_ref())));
        }
    };
    rayon::in_place_scope(|scope| {
        (1..rayon::current_num_threads().min(columns.len())).for_each(|_| scope.spawn(|_| work()));
        work();
    });
    twins.into_iter().map(|twin| summaries[twin].get().copied().unwrap_or(UNDEFINED)).collect()
}

/// For each column, itself or an earlier one with the same draws. Fitted values often repeat with their predictors.
fn twins<C: AsRef<[f64]>>(columns: &[C]) -> Vec<usize> {
    const HASHED: usize = 8;
    let bits = |index: usize| bytemuck::cast_slice::<f64, u64>(columns[index].as_ref());
    let mut firsts = FxHashMap::default();
    let twin = |index: usize| {
        let first = *firsts.entry(&bits(index)[..HASHED.min(bits(index).len())]).or_insert(index);
        if first != index && bits(first) == bits(index) { first } else { index }
    };
    (0..columns.len()).map(twin).collect()
}

/// What one thread reuses from column to column.
struct Workspace<'a> {
    table: &'a [f32],
    superchains: &'a [u32],
    series: Series,
    bins: Bins,
    /// The draws that the series holds, then their distances from the median.
    copy: Vec<f64>,
}

impl Workspace<'_> {
    #[inline(always)]
    fn summarize(&mut self, values: &[f64]) -> Summary {
        let mut summary = moments(values);
        let Summary { mean, sd, min, max, .. } = summary;
        if min.is_nan() {
            return summary;
        }
        if let Some(value) = constant(values, min, max) {
            let sd = if values.len() > 1 { 0.0 } else { f64::NAN };
            return Summary {
                mean: value,
                sd,
                mcse: sd,
                q5: value,
                q50: value,
                q95: value,
                min: value,
                max: value,
                ..summary
            };
        }
        self.bins.count(values, min, max);
        summary.q5 = self.bins.quantile(values, 0.05);
        summary.q50 = self.bins.quantile(values, 0.5);
        summary.q95 = self.bins.quantile(values, 0.95);
        summary.histogram = histogram(values, &summary);
        if !self.is_split() && self.series.chains < MANY_CHAINS {
            return summary;
        }

        // Splitting an odd number of draws leaves out the middle one.
        let half = self.series.values.len() / 2;
        let mut median = summary.q50;
        self.copy.clear();
        self.copy.extend_from_slice(&values[..half]);
        self.copy.extend_from_slice(&values[values.len() + half - self.series.values.len()..]);
        if self.copy.len() < values.len() {
            self.bins.count(&self.copy, min, max);
            median = self.bins.quantile(&self.copy, 0.5);
        }

        if summary.non_finite == 0 {
            let scale = 1.0 / sd;
            summary.mcse = sd / self.ess_of(|x| ((x - mean) * scale) as f32).sqrt();
            if self.series.chains >= super::MANY_CHAINS {
                summary.mcse = summary.mcse.max(sd * ess::error_of_chain_means(&self.series));
            }
        }
        let q5 = summary.q5;
        let q95 = summary.q95;
        summary.ess_tail = self.ess_of(|x| f32::from(x <= q5)).min(self.ess_of(|x| f32::from(x <= q95)));
        let location = self.rhats();
        summary.ess_bulk = self.ess();

        self.copy.iter_mut().for_each(|x| *x = if *x == median { 0.0 } else { (*x - median).abs() });
        self.bins.count(&self.copy, 0.0, (max - median).max(median - min));
        let scale = self.rhats();
        summary.rhat = location.0.max(scale.0);
        summary.rhat_nested = location.1.max(scale.1);
        summary
    }

    fn is_split(&self) -> bool {
        self.series.means.len() > self.series.chains
    }

    /// Puts the normal scores of the counted copy in the series, and returns their split and nested R-hat.
    #[inline(always)]
    fn rhats(&mut self) -> (f64, f64) {
        let exact = self.series.chains < MANY_CHAINS;
        self.bins.normal_scores(&self.copy, self.table, exact, &mut self.series.values);
        self.series.center();
        let split = if self.is_split() { split_rhat(&self.series) } else { f64::NAN };
        (split, nested_rhat(&self.series.means, &self.series.variances, self.superchains))
    }

    #[inline(always)]
    fn ess_of(&mut self, transform: impl Fn(f64) -> f32) -> f64 {
        self.series.values.iter_mut().zip(&self.copy).for_each(|(to, &value)| *to = transform(value));
        self.series.center();
        self.ess()
    }

    fn ess(&self) -> f64 {
        if self.is_split() { ess::from_autocorrelation(&self.series) } else { ess::from_chain_means(&self.series) }
    }
}

/// Fills in the mean, the standard deviation, the extremes and the count of values that are not finite.
#[inline(always)]
fn moments(values: &[f64]) -> Summary {
    let count = values.len() as f64;
    let min = reduce(values, f64::INFINITY, |x| x, |a, b| if b < a { b } else { a });
    let max = reduce(values, f64::NEG_INFINITY, |x| x, |a, b| if b > a { b } else { a });
    // Sums about the first draw and in units of the range neither lose digits to an offset nor overflow.
    let unit = (max / 2.0 - min / 2.0).max(f64::MIN_POSITIVE);
    let first = values[0];
    let scale = 1.0 / unit;
    let mean = first + sum(values, |x| (x - first) * scale) / count * unit;
    if mean.is_finite() {
        let sd = (sum(values, |x| ((x - mean) * scale).powi(2)) / (count - 1.0)).sqrt() * unit;
        return Summary { mean, sd, min, max, ..UNDEFINED };
    }
    let non_finite = values.iter().filter(|x| !x.is_finite()).count() as u64;
    if values.iter().any(|x| x.is_nan()) {
        return Summary { non_finite, ..UNDEFINED };
    }
    Summary { mean: sum(values, |x| x / count), min, max, non_finite, ..UNDEFINED }
}

#[inline(always)]
fn histogram(values: &[f64], summary: &Summary) -> [u8; HISTOGRAM_BINS] {
    let margin = if summary.q95 > summary.q5 { 0.3 * (summary.q95 - summary.q5) } else { f64::INFINITY };
    let mut low = summary.min.max(summary.q5 - margin);
    let high = summary.max.min(summary.q95 + margin);
    let mut scale = HISTOGRAM_BINS as f64 / (high - low);
    // Counts get a whole number of values in each bar, or some bars would be empty.
    if high - low > 1.0 && [summary.min, summary.q5, summary.q50, summary.q95].iter().all(|x| x.fract() == 0.0) {
        low = low.ceil() - 0.5;
        scale = 1.0 / ((high - low) / HISTOGRAM_BINS as f64).ceil();
    }
    // An odd stride visits every chain when their number is a power of two.
    let sample = values.iter().step_by((values.len() / HISTOGRAM_DRAWS) | 1).take(HISTOGRAM_DRAWS);
    let mut bars = [f32::NAN; HISTOGRAM_DRAWS];
    for (bar, &value) in bars.iter_mut().zip(sample) {
        *bar = if (low <= value) & (value <= high) { ((value - low) * scale) as f32 } else { f32::NAN };
    }
    let from = |bar: usize| bars.iter().map(|&place| u32::from(place >= bar as f32)).sum::<u32>();
    let mut counts: [u32; HISTOGRAM_BINS] = std::array::from_fn(from);
    (1..HISTOGRAM_BINS).for_each(|bar| counts[bar - 1] -= counts[bar]);
    let tallest = counts.into_iter().fold(1, u32::max);
    counts.map(|count| (count * 255).div_ceil(tallest) as u8)
}
