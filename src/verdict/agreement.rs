//! Whether the chains have forgotten their starts: R-hat for starts that differ, and drift for what they share.

use super::{Evidence, Fault, Finding, Quantity, RHAT_LIMIT};
use crate::diagnostics::{MANY_CHAINS, greatest, moments, nested_rhat, normal_quantile};

/// The chance that a test of significance fails a sound run.
const FALSE_ALARMS: f64 = 0.001;
/// Up to this many chains, split R-hat falls under its limit about when the ESS reaches 400.
const FEW_CHAINS: usize = 8;
/// A change of the mean, in standard deviations, that is too small to matter however sure it is.
const IMMATERIAL_DRIFT: f64 = 0.01;
/// One that spoils the draws, and not just their error bars.
const FATAL_DRIFT: f64 = 0.05;
/// A share of the variance that widens the sd by as much.
const FATAL_EXCESS: f64 = 0.1;

/// The normal score that the greatest of `tests` null statistics passes only by a false alarm.
fn significant_score(tests: usize) -> f64 {
    -normal_quantile(FALSE_ALARMS / tests.max(1) as f64)
}

/// The problem with the R-hat that decides.
pub(super) fn rhat(evidence: &Evidence) -> Option<Finding> {
    let chains = evidence.draws.chains;
    let labels = &evidence.record.superchains;
    let nested = evidence.quantities.iter().any(|quantity| !quantity.summary.rhat_nested.is_nan());
    let groups = if nested { labels.iter().max().map_or(1, |&last| last as usize + 1) } else { 2 * chains };
    let rhat = |quantity: &Quantity| if nested { quantity.summary.rhat_nested } else { quantity.summary.rhat };
    let high = || evidence.quantities.iter().filter(|quantity| rhat(quantity) > RHAT_LIMIT);

    // For stationary chains R² - 1 is about groups / ESS times a chi-square over its degrees of freedom, whose quantile
    // is Wilson and Hilferty's. Each R-hat is the greater of two.
    let variance = 2.0 / (9.0 * (groups.max(2) - 1) as f64);
    let chance = (1.0 - variance + significant_score(2 * evidence.quantities.len()) * variance.sqrt()).powi(3);
    let plain = nested || chains <= FEW_CHAINS;
    let significant = |quantity: &&Quantity| {
        // Chains that disagree lower their own ESS, so it is credited with no less than a run should reach.
        let ess = quantity.ess().max(super::LEAST_ESS).max(4.0 * chains as f64);
        rhat(quantity).powi(2) - 1.0 > chance * groups as f64 / ess
    };
    let worst = greatest(high().filter(significant).map(|quantity| (quantity, rhat(quantity))));
    let fatal = worst.is_some();
    let worst = worst.or_else(|| greatest(high().filter(|_| plain).map(|quantity| (quantity, rhat(quantity)))));
    worst.map(|(quantity, value)| {
        let others = if plain { high().count() - 1 } else { 0 };
        Finding { fault: Fault::Rhat { column: quantity.name.into(), value, nested, others }, fatal }
    })
}

/// The parameters whose superchains differ by more than their chains do, which would leave the error bars too narrow.
/// With thousands of chains that can happen far under nested R-hat's limit. This is the F test of the chains' means.
pub(super) fn remembered<'a>(evidence: &'a Evidence) -> Vec<&'a Quantity<'a>> {
    let chains = evidence.draws.chains;
    let labels = &evidence.record.superchains;
    let groups = labels.iter().max().map_or(0, |&last| last as usize + 1);
    if groups < 2 || labels.len() != chains || chains < 2 * groups {
        return Vec::new();
    }
    let [between, within] = [groups - 1, chains - groups].map(|freedom| 2.0 / (9.0 * freedom as f64));
    let critical = significant_score(evidence.parameters().count());
    let zeros = vec![0.0; chains];
    let differs = |Quantity { values, summary, .. }: &Quantity| {
        let mut sums = zeros.clone();
        values.chunks(chains).for_each(|row| sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += x - summary.mean));
        let ratio = (nested_rhat(&sums, &zeros, labels).powi(2) - 1.0) * chains as f64 / groups as f64;
        // Paulson's normal approximation.
        let root = ratio.cbrt();
        ratio > 2.0 && (1.0 - within) * root - (1.0 - between) > critical * (within * root * root + between).sqrt()
    };
    evidence.measure(differs).into_iter().filter_map(|(quantity, differs)| differs.then_some(quantity)).collect()
}

/// Ranks hide how far out a few chains are. So this is the variance that one superchain adds to a `remembered` parameter.
pub(super) fn lingering(evidence: &Evidence, remembered: &[&Quantity]) -> Option<Finding> {
    let labels = &evidence.record.superchains;
    let groups = *labels.iter().max()? as usize + 1;
    let excess = |Quantity { values, summary, .. }: &Quantity| {
        let mut squares = vec![0.0; groups];
        for (x, &label) in values.iter().zip(labels.iter().cycle()) {
            squares[label as usize] += (x - summary.mean).powi(2);
        }
        let greatest = squares.iter().copied().fold(0.0, f64::max);
        greatest / squares.iter().sum::<f64>() - 1.0 / groups as f64
    };
    let (quantity, share) = greatest(remembered.iter().map(|quantity| (quantity, excess(quantity))))?;
    let fault = Fault::Lingering { column: quantity.name.into(), share };
    (share > FATAL_EXCESS).then_some(Finding { fault, fatal: true })
}

/// Compares each chain's first quarter with its second half. A bias that all starts share is invisible to nested R-hat,
/// but it decays, and many chains see that.
pub(super) fn drift(evidence: &Evidence) -> Option<Finding> {
    let chains = evidence.draws.chains;
    let draws = evidence.draws.len();
    if chains < MANY_CHAINS || draws < 4 {
        return None;
    }
    let early = draws / 4;
    let late = draws / 2;
    let change = |quantity: &Quantity| {
        let Quantity { values, summary, .. } = quantity;
        let mut changes = vec![0.0; chains];
        let parts =
            [(&values[..early * chains], -1.0 / early as f64), (&values[(draws - late) * chains..], 1.0 / late as f64)];
        for (part, weight) in parts {
            for row in part.chunks(chains) {
                changes.iter_mut().zip(row).for_each(|(change, value)| *change += weight * (value - summary.mean));
            }
        }
        let (mean, variance) = moments(&changes);
        (mean / summary.sd, mean.abs() / (variance / (chains - 1) as f64).sqrt())
    };
    // Student's quantile from the normal one, by the first terms of Fisher's expansion.
    let score = significant_score(2 * evidence.parameters().count());
    let critical = score * (1.0 + (score * score + 1.0) / (3.0 * (chains - 1) as f64));
    let changes = evidence.measure(change).into_iter();
    let sure = changes.filter(|(_, (size, score))| size.abs() > IMMATERIAL_DRIFT && *score > critical);
    let (quantity, size) = greatest(sure.map(|(quantity, (size, _))| (quantity, size.abs())))?;
    Some(Finding { fault: Fault::Drift { column: quantity.name.into(), size }, fatal: size > FATAL_DRIFT })
}
