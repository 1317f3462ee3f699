//! Effective sample size, by Geyer's initial monotone sequence over all chains.

use realfft::RealFftPlanner;

use super::series::Series;

/// Lags found one at a time. Most series stop within ten; past this many, a Fourier transform of all is cheaper.
const DIRECT_LAGS: usize = 400;

/// The effective sample size of a centred series of half chains.
pub(super) fn from_autocorrelation(series: &Series) -> f64 {
    let draws = series.draws as f64;
    let count = series.values.len() as f64;
    let within = series.within();
    let variance = within * (draws - 1.0) / draws + series.between();
    if variance == 0.0 {
        // An indicator of a discrete column can be constant; it is then known exactly.
        return count;
    }
    let correlation = |autocovariance: f64| 1.0 - (within - autocovariance) / variance;
    let mut all_lags = Vec::new();
    let mut even = 1.0;
    let mut odd = correlation(series.autocovariance(1));
    let mut lag = 2;
    let mut pairs = 0.0;
    let mut least_pair = f64::INFINITY;
    while lag + 2 < series.draws && even + odd > 0.0 {
        least_pair = least_pair.min(even + odd);
        pairs += least_pair;
        if lag == DIRECT_LAGS {
            all_lags = autocovariances(series);
        }
        (even, odd) = match all_lags.get(lag..lag + 2) {
            Some(pair) => (correlation(pair[0]), correlation(pair[1])),
            None => (correlation(series.autocovariance(lag)), correlation(series.autocovariance(lag + 1))),
        };
        lag += 2;
    }
    // Half of the next pair steadies the estimate for antithetic chains.
    let last = if even + odd >= 0.0 { even } else { even.max(0.0) };
    count / (2.0 * pairs - 1.0 + last).max(1.0 / count.log10())
}

/// The effective sample size of many whole chains, too short to split, from the spread of their means.
pub(super) fn from_chain_means(series: &Series) -> f64 {
    let draws = series.draws as f64;
    let count = series.values.len() as f64;
    let variance = series.within() * (draws - 1.0) / draws + series.between();
    (series.chains as f64 * variance / series.between()).min(count)
}

/// The standard error of the mean, from the spread of whole chains' means. It includes the slow components that
/// autocorrelations within short half chains miss.
pub(super) fn error_of_chain_means(series: &Series) -> f64 {
    let count = series.chains as f64;
    let parts = (series.means.len() / series.chains) as f64;
    let centre = series.means.iter().sum::<f64>() / (count * parts);
    let deviation = |chain| series.means.iter().skip(chain).step_by(series.chains).sum::<f64>() / parts - centre;
    ((0..series.chains).map(|chain| deviation(chain).powi(2)).sum::<f64>() / (count * (count - 1.0))).sqrt()
}

/// The autocovariance at every lag, averaged over chains.
fn autocovariances(series: &Series) -> Vec<f64> {
    let length = (2 * series.draws).next_power_of_two();
    let mut planner = RealFftPlanner::<f64>::new();
    let forward = planner.plan_fft_forward(length);
    let inverse = planner.plan_fft_inverse(length);
    let mut signal = forward.make_input_vec();
    let mut spectrum = forward.make_output_vec();
    let mut power = forward.make_output_vec();
    for part in series.values.chunks_exact(series.draws * series.chains) {
        for chain in 0..series.chains {
            signal.fill(0.0);
            signal.iter_mut().zip(part[chain..].iter().step_by(series.chains)).for_each(|(to, &x)| *to = x.into());
            forward.process(&mut signal, &mut spectrum).expect("the plan made these buffers");
            power.iter_mut().zip(&spectrum).for_each(|(total, term)| total.re += term.norm_sqr());
        }
    }
    inverse.process(&mut power, &mut signal).expect("a power spectrum is real");
    signal[..series.draws].iter().map(|sum| sum / length as f64 / series.values.len() as f64).collect()
}
