//! Summaries and convergence diagnostics, as pure functions of arrays of draws.
//!
//! The definitions are those of ArviZ 1.3, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021) for
//! rank-normalised R-hat and ESS, and Margossian and others (2024) for nested R-hat. We depart from it in four ways:
//!
//! - With [`MANY_CHAINS`] or more, draws whose normal scores lie within 0.02 of each other may be ranked as
//!   ties. That replaces a sort by a histogram, and moves ESS by about one part in 10,000. Every draw still counts, and
//!   quantiles stay exact.
//! - With that many, the MCSE is no less than the spread of the chains' means implies.
//! - Chains of under four draws cannot be split. With enough of them, nested R-hat and ESS come from the chains' means.
//! - A column that is constant but for rounding has no ESS, and superchains may differ in size.
//!
//! Every array holds draw `d` of chain `c` at `d * chains + c`.

mod constant;
mod ess;
mod pareto;
mod ranks;
mod rhat;
mod series;
mod slices;
mod summary;

pub(crate) use constant::ROUNDING;
pub use pareto::{Smoothed, smooth};
pub use ranks::normal_quantile;
pub use rhat::nested_rhat;
pub(crate) use slices::{geometric_mean, greatest, log_sum_exp, mean, moments, quantile, sum_pairs};
pub use summary::{HISTOGRAM_BINS, MANY_CHAINS, Summary, summarize};

/// The energy Bayesian fraction of missing information, pooled over chains: the mean squared change in energy
/// between draws, over the variance of energy. Values under 0.3 mean that momentum resampling explores energy slowly.
///
/// The variance is taken about the mean of all chains, because short chains each see only part of the spread.
pub fn e_bfmi(energy: &[f64], chains: usize) -> f64 {
    if energy.len() < 2 * chains {
        return f64::NAN;
    }
    let count = energy.len() as f64;
    let mean = energy.iter().sum::<f64>() / count;
    let variance = energy.iter().map(|e| (e - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let jumps = energy.iter().zip(&energy[chains..]).map(|(a, b)| (b - a).powi(2)).sum::<f64>();
    jumps / (count - chains as f64) / variance
}
