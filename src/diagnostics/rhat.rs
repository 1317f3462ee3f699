//! Split and nested R-hat, from the means and variances of chains.

use super::series::Series;

/// The R-hat of a centred series of half chains.
pub(super) fn split_rhat(series: &Series) -> f64 {
    let draws = series.draws as f64;
    (series.between() / series.within() + (draws - 1.0) / draws).sqrt()
}

/// Nested R-hat, from each chain's mean and sample variance (0 for a single draw) and its superchain, counted from 0.
/// NaN with fewer than two superchains.
///
/// If `means` is longer than `superchains`, as for half chains, the labels repeat.
pub fn nested_rhat(means: &[f64], variances: &[f64], superchains: &[u32]) -> f64 {
    #[derive(Clone, Default)]
    struct Sums {
        chains: f64,
        means: f64,
        squares: f64,
        variances: f64,
    }
    let Some(&last) = superchains.iter().max() else { return f64::NAN };
    let mut groups = vec![Sums::default(); last as usize + 1];
    for ((mean, variance), &superchain) in means.iter().zip(variances).zip(superchains.iter().cycle()) {
        // Sums about the first mean keep their digits under a large offset.
        let sums = &mut groups[superchain as usize];
        let mean = mean - means[0];
        sums.chains += 1.0;
        sums.means += mean;
        sums.squares += mean * mean;
        sums.variances += variance;
    }
    groups.retain(|sums| sums.chains > 0.0);
    let count = groups.len() as f64;
    let centre = groups.iter().map(|sums| sums.means / sums.chains).sum::<f64>() / count;
    let between = groups.iter().map(|sums| (sums.means / sums.chains - centre).powi(2)).sum::<f64>() / (count - 1.0);
    let within = |sums: &Sums| {
        let spread = (sums.squares - sums.means * sums.means / sums.chains).max(0.0);
        spread / (sums.chains - 1.0).max(1.0) + sums.variances / sums.chains
    };
    (1.0 + between * count / groups.iter().map(within).sum::<f64>()).sqrt()
}
