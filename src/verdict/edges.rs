//! Where the sampler fails. Divergences that fall anywhere cost a little time; failures at one edge of the draws mean
//! that the posterior goes on beyond it, in a funnel that the chains cannot enter.

use super::{Evidence, Fault, Finding, LEAST_E_BFMI, Quantity, Side};
use crate::diagnostics::{greatest, mean, quantile, sum_pairs};
use crate::draws::Statistic;

/// The divergence rates that are worth a warning, and that spoil the draws.
const WARNING_RATE: f64 = 0.001;
const FATAL_RATE: f64 = 0.01;
/// The share of the draws that makes an edge, and the share of the usual acceptance under which it is impassable.
const EDGE: (f64, f64) = (0.01, 0.4);
const STRICT_EDGE: (f64, f64) = (0.002, 0.6);
/// An acceptance rate that only very small steps give, and what an edge and the divergence rate must then stay within.
const CAUTIOUS: f64 = 0.965;
const CAUTIOUS_EDGE: f64 = 0.7;
const CAUTIOUS_RATE: f64 = 1e-4;
/// The reach of a heavy tail's edge (an exponential's is 5), and the share of the usual acceptance wanted there.
const HEAVY_REACH: f64 = 7.0;
const HEAVY_EDGE: f64 = 0.85;
const HEAVY_ESS: f64 = 5000.0;
/// When this share of transitions is rejected outright without diverging, the density has walls.
const WALL_SHARE: f64 = 0.05;
const FEWEST_AT_EDGE: usize = 20;
/// The divergent draws that it takes to say that they fall in no one place.
const FEWEST_LOCATED: usize = 10;
/// How many tails are examined.
const SUSPECTS: usize = 8;

/// The outermost draws on one side of a parameter.
pub(super) struct Edge<'a> {
    quantity: &'a Quantity<'a>,
    /// -1 for the low side, and 1 for the high.
    sign: f64,
    /// The mean acceptance of proposals from there, and from anywhere.
    acceptance: f64,
    usual: f64,
    /// The mean acceptance over an edge of the ordinary width, where this one is thinner.
    wide: f64,
    /// Their mean distance from the median, in robust standard deviations.
    reach: f64,
}

/// Whether the energy is explored slowly. Then so are the tails, and a thinner edge can hide as much.
fn is_strict(evidence: &Evidence) -> bool {
    evidence.e_bfmi < LEAST_E_BFMI && !evidence.record.is_riemannian()
}

/// The acceptance of each transition, with the usual one in the place of those that hit a wall, and that usual one.
fn acceptances(evidence: &Evidence) -> (Vec<f64>, f64) {
    let [all, diverging] = [Statistic::AcceptRate, Statistic::Diverging].map(|name| evidence.draws.statistic(name));
    let blocked = |index: usize| all[index] == 0.0 && diverging[index] == 0.0;
    let walled = mean((0..all.len()).map(|index| f64::from(blocked(index)))) > WALL_SHARE;
    let usual = mean((0..all.len()).filter(|&index| !(walled && blocked(index))).map(|index| all[index]));
    ((0..all.len()).map(|index| if walled && blocked(index) { usual } else { all[index] }).collect(), usual)
}

/// The edges of the tails with the most rejections, from the worst. Draws that stick in a neck are extreme in many
/// parameters, but the rest of the tail points to the one at fault.
pub(super) fn suspects<'a>(evidence: &'a Evidence) -> Vec<Edge<'a>> {
    let (acceptances, usual) = acceptances(evidence);
    // The more precision the draws claim, the less mass they may miss.
    let ess = evidence.parameters().map(Quantity::ess).fold(f64::INFINITY, f64::min);
    let share = if is_strict(evidence) { STRICT_EDGE.0 } else { EDGE.0 }.min(0.4 / ess.sqrt()).max(STRICT_EDGE.0);
    let size = ((share * acceptances.len() as f64) as usize).max(FEWEST_AT_EDGE);
    if acceptances.len() < 20 * size {
        return Vec::new();
    }
    let rejections = |quantity: &Quantity| {
        [(-1.0, -quantity.summary.q5), (1.0, quantity.summary.q95)].map(|(sign, bound)| {
            let term = |x: f64, accepted: f64| (usual - accepted) * f64::from(sign * x >= bound);
            (sign, bound, sum_pairs(quantity.values, &acceptances, term))
        })
    };
    let sides = |(quantity, sides): (_, [_; 2])| sides.map(|(sign, bound, lost)| ((quantity, sign, bound), lost));
    let mut tails: Vec<_> = evidence.measure(rejections).into_iter().flat_map(sides).collect();
    tails.sort_by(|a, b| b.1.total_cmp(&a.1));
    let edge = |&((quantity, sign, bound), _): &((&'a Quantity<'a>, f64, f64), f64)| {
        let signed = quantity.values.iter().map(|value| sign * value).zip(acceptances.iter().copied());
        let mut tail: Vec<(f64, f64)> = signed.filter(|&(value, _)| value >= bound).collect();
        let values: Vec<f64> = tail.iter().map(|&(value, _)| value).collect();
        let whole = tail.len() as f64;
        let mut trim = |size: usize| {
            let start = quantile(&values, (1.0 - size as f64 / whole).max(0.0));
            tail.retain(|&(value, _)| value >= start);
            mean(tail.iter().map(|&(_, accepted)| accepted))
        };
        let wide = trim(size.max((EDGE.0 * acceptances.len() as f64) as usize));
        let acceptance = trim(size);
        let reach = (mean(tail.iter().map(|&(value, _)| value)) - sign * quantity.summary.q50) / quantity.spread();
        Edge { quantity, sign, acceptance, usual, wide, reach }
    };
    tails.iter().take(SUSPECTS).map(edge).collect()
}

/// Whether a heavy tail is hard to enter. A little mass missed out there moves the mean a long way. With a large ESS the
/// edge is thin enough for [`funnel`] to see that.
pub(super) fn strained(edges: &[Edge]) -> bool {
    let heavy = |edge: &&Edge| edge.reach > HEAVY_REACH && edge.quantity.ess() < HEAVY_ESS;
    edges.iter().filter(heavy).any(|edge| edge.acceptance < HEAVY_EDGE * edge.usual)
}

/// Finds an edge at which most proposals are rejected.
pub(super) fn funnel(evidence: &Evidence, edges: &[Edge]) -> Option<Finding> {
    let least = |usual: f64| match usual {
        // When steps are so small that almost all proposals pass, an edge that still rejects many is a steep one.
        CAUTIOUS.. => CAUTIOUS_EDGE,
        // A random walk repeats its draws, so an edge holds few distinct ones.
        _ if !evidence.record.has_momentum() => EDGE.1 / 2.0,
        _ if is_strict(evidence) => STRICT_EDGE.1,
        _ => EDGE.1,
    };
    let impassable = edges.iter().filter(|edge| edge.acceptance < least(edge.usual) * edge.usual);
    // A scale's neck goes on a long way below its edge. Little lies beyond another edge that only a huge ESS makes thin.
    let is_scale = |edge: &Edge| edge.sign < 0.0 && edge.quantity.summary.min > 0.0;
    let is_grave = |edge: &Edge| is_scale(edge) || is_strict(evidence) || edge.wide < least(edge.usual) * edge.usual;
    impassable.min_by_key(|edge| !is_grave(edge)).map(|edge| {
        let &Edge { quantity, sign, acceptance, usual, .. } = edge;
        let tail = quantity.tail(if sign < 0.0 { Side::Low } else { Side::High });
        Finding { fault: Fault::Funnel { tail, acceptance, usual }, fatal: is_grave(edge) }
    })
}

/// Judges the divergence rate, and names the parameter in whose tail most of them fall.
pub(super) fn divergences(evidence: &Evidence) -> Option<Finding> {
    let record = evidence.record;
    let flags = evidence.draws.statistic(Statistic::Diverging);
    let diverged: Vec<usize> = (0..flags.len()).filter(|&index| flags[index] > 0.0).collect();
    // The record counts transitions that thinning dropped, but a foreign file's may be empty.
    let (count, total) = match record.iterations * record.chains {
        total if total >= flags.len() && record.divergences >= diverged.len() as u64 => (record.divergences, total),
        _ => (diverged.len() as u64, flags.len()),
    };
    let rate = count as f64 / total as f64;
    let persistent = record.accept_rate > CAUTIOUS && rate > CAUTIOUS_RATE && count >= 3;
    if count == 0 || (rate <= WARNING_RATE && !persistent) {
        return None;
    }
    let tails = evidence.parameters().flat_map(|quantity| {
        let share = |beyond: &dyn Fn(f64) -> bool| {
            mean(diverged.iter().map(|&index| f64::from(beyond(quantity.values[index]))))
        };
        let q5 = quantity.summary.q5;
        let q50 = quantity.summary.q50;
        let q95 = quantity.summary.q95;
        let low = share(&|x| x <= q5) + share(&|x| x < q50) - 0.55;
        let high = share(&|x| x >= q95) + share(&|x| x > q50) - 0.55;
        [((quantity, Side::Low), low), ((quantity, Side::High), high)]
    });
    let culprit = greatest(tails).filter(|&(_, excess)| excess > 0.15 + 1.5 / (diverged.len() as f64).sqrt());
    let tail = culprit.map(|((quantity, side), _)| quantity.tail(side));
    let is_thinned = evidence.draws.len() < record.iterations;
    let hidden = tail.is_none() && is_thinned && diverged.len() < FEWEST_LOCATED.min(count as usize);
    // Those that survive very small steps at the low end of a parameter mark a neck, however rare they are.
    let may_be_neck = hidden || tail.as_ref().is_some_and(|tail| tail.side == Side::Low);
    let fatal = rate > FATAL_RATE || (persistent && may_be_neck);
    Some(Finding { fault: Fault::Divergences { count, total, tail, hidden }, fatal })
}
