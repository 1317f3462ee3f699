//! Tests of single chains. Among thousands, a few that are stuck or in another mode hardly move any R-hat.

use super::finding::Minority;
use super::{Evidence, Fault, Finding, Quantity, Side};
use crate::diagnostics::greatest;
use crate::draws::Statistic;

/// In fewer transitions a chain may stay put, or in a tail, by chance; and fewer draws do not show where it has been.
const FEWEST_TRANSITIONS: usize = 10;
const FEWEST_DRAWS: usize = 4;
/// The share of chains that may be stuck among the others without distorting the draws.
const STUCK_SHARE: f64 = 0.005;
/// A gap, in standard deviations, that a tail does not leave by chance.
const CLEAR_GAP: f64 = 3.0;

fn is_too_short(evidence: &Evidence) -> bool {
    evidence.transitions() < FEWEST_TRANSITIONS || evidence.draws.len() < FEWEST_DRAWS
}

/// The least and greatest draw of each chain.
fn ranges(values: &[f64], chains: usize) -> (Vec<f64>, Vec<f64>) {
    let mut least = values[..chains].to_vec();
    let mut most = values[..chains].to_vec();
    for row in values.chunks(chains) {
        for ((least, most), &value) in least.iter_mut().zip(&mut most).zip(row) {
            *least = if value < *least { value } else { *least };
            *most = if value > *most { value } else { *most };
        }
    }
    (least, most)
}

/// A value that no chain crosses, with chains on both sides.
struct Gap {
    at: f64,
    width: f64,
    above: usize,
    /// Whether every chain on the less populous side stood still.
    frozen: bool,
}

fn widest_gap(quantity: &Quantity, chains: usize) -> Option<Gap> {
    let (least, most) = ranges(quantity.values, chains);
    // Chains that span the median all overlap one another, so only the rest need sorting.
    let median = quantity.summary.q50;
    let mut central = (median, median, 0);
    let mut spans = Vec::new();
    for (low, high) in least.into_iter().zip(most) {
        match (low <= median) & (median <= high) {
            true => central = (low.min(central.0), high.max(central.1), central.2 + 1),
            false => spans.push((low, high, 1)),
        }
    }
    spans.extend((central.2 > 0).then_some(central));
    spans.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut reach = f64::NAN;
    let mut below = 0;
    let gaps = spans.iter().enumerate().map(|(index, &(low, high, count))| {
        let gap = ((index, below, (reach + low) / 2.0), low - reach);
        reach = reach.max(high);
        below += count;
        gap
    });
    let ((index, below, at), width) = greatest(gaps).filter(|&(_, width)| width > 0.0)?;
    let fewer = if 2 * below < chains { &spans[..index] } else { &spans[index..] };
    Some(Gap { at, width, above: chains - below, frozen: fewer.iter().all(|&(low, high, _)| low == high) })
}

/// Finds a parameter that divides the chains into groups which never meet.
pub(super) fn modes(evidence: &Evidence) -> Option<Finding> {
    let chains = evidence.draws.chains;
    if is_too_short(evidence) {
        return None;
    }
    let gaps = evidence.measure(|quantity| widest_gap(quantity, chains)).into_iter().filter_map(|(quantity, gap)| {
        let gap = gap?;
        let relative = gap.width / quantity.spread();
        // One chain can linger alone in a long tail, the more easily the more chains there are.
        let lingering = gap.frozen || (gap.above.min(chains - gap.above) == 1 && evidence.transitions() < chains);
        (!lingering || relative > CLEAR_GAP).then_some(((quantity, gap), relative))
    });
    let ((quantity, Gap { at, above, frozen, .. }), _) = greatest(gaps)?;
    let count = above.min(chains - above);
    let side = if count == above { Side::High } else { Side::Low };
    let minority = Minority { column: quantity.name.into(), count, chains, side, divide: at };
    Some(Finding { fault: if frozen { Fault::Stranded(minority) } else { Fault::Modes(minority) }, fatal: true })
}

/// Finds chains that rejected every proposal.
pub(super) fn stuck(evidence: &Evidence) -> Option<Finding> {
    let chains = evidence.draws.chains;
    let draws = evidence.draws.len();
    let levels = evidence.draws.statistic(Statistic::LogDensity);
    let acceptances = evidence.draws.statistic(Statistic::AcceptRate);
    let stands = |values: &[f64], chain: usize| values.iter().skip(chain).step_by(chains).all(|&x| x == values[chain]);
    // A flat density does not change when a chain moves, and a model without parameters accepts everything.
    let rejects = |chain: usize| acceptances.iter().skip(chain).step_by(chains).sum::<f64>() < 0.5 * draws as f64;
    let is_stuck = |&chain: &usize| {
        stands(levels, chain) && rejects(chain) && evidence.parameters().all(|quantity| stands(quantity.values, chain))
    };
    let stuck: Vec<usize> = (0..chains).filter(is_stuck).collect();
    let share = stuck.len() as f64 / chains as f64;
    let between = evidence.transitions() - evidence.transitions() / draws.max(1);
    let by_chance = 3.0 * (1.0 - evidence.record.accept_rate).powi(between.min(1000) as i32);
    if is_too_short(evidence) || share <= STUCK_SHARE || (share < by_chance && share < 0.5) {
        return None;
    }
    let remoteness = |quantity: &Quantity| {
        let distances = stuck.iter().map(|&chain| (quantity.values[chain] - quantity.summary.q50).abs());
        distances.sum::<f64>() / quantity.spread()
    };
    let culprit = greatest(evidence.parameters().map(|quantity| (quantity, remoteness(quantity))));
    let column = culprit.map(|(quantity, _)| quantity.name.into());
    Some(Finding { fault: Fault::Stuck { count: stuck.len(), chains, column }, fatal: true })
}
