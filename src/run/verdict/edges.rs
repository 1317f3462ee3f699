//! Where the sampler fails. Divergences that fall anywhere cost a little time; failures at one edge of the draws mean
//! that the posterior goes on beyond it, in a funnel that the chains cannot enter.

use super::{Evidence, Kind, LEAST_E_BFMI, Quantity};
use crate::draws::Statistic;
use crate::fit::Problem;
use crate::run::numbers::{greatest, mean, quantile, sum_pairs};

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
const FEWEST_AT_EDGE: usize = 20;
/// How many tails are examined.
const SUSPECTS: usize = 8;

/// What to try about a parameter, whose trouble is at small values if it may be a `scale`.
pub(super) fn advice(name: &str, scale: bool) -> String {
    match scale {
        true => format!(
            " If `{name}` sets the scale of other parameters, as in theta ~ normal(mu, tau), use the non-centred form: \
             z ~ std_normal(), theta = mu + tau * z."
        ),
        false => format!(
            " Try a tighter prior on `{name}`. If it scales other parameters, try the other of the centred and \
             non-centred forms."
        ),
    }
}

/// Leaves each piece of [`advice`] only in the first problem that gives it.
pub(super) fn advise_once(problems: &mut [Problem]) {
    let mut given = Vec::new();
    for Problem { message, column, .. } in problems {
        let candidates = column.iter().flat_map(|name| [advice(name, true), advice(name, false)]);
        match candidates.into_iter().find(|advice| message.ends_with(advice)) {
            Some(advice) if given.contains(&advice) => message.truncate(message.len() - advice.len()),
            advice => given.extend(advice),
        }
    }
}

/// Finds the edge of a parameter's draws at which most proposals are rejected.
pub(super) fn funnel(evidence: &Evidence) -> Option<Problem> {
    let acceptances = evidence.draws.statistic(Statistic::AcceptRate);
    let usual = mean(acceptances.iter().copied());
    // Where the energy is explored slowly, so are the tails, and a thinner edge can hide as much.
    let strict = evidence.e_bfmi < LEAST_E_BFMI && !["rmhmc", "rwmh"].contains(&evidence.record.sampler.as_str());
    let (share, least) = if strict { STRICT_EDGE } else { EDGE };
    // The more precision the draws claim, the less mass they may miss. And when steps are so small that almost all
    // proposals pass, an edge that still rejects a fair part of them is a steep one.
    let ess = evidence.parameters().map(Quantity::ess).fold(f64::INFINITY, f64::min);
    let (share, least) = (share.min(0.4 / ess.sqrt()), if usual > CAUTIOUS { CAUTIOUS_EDGE } else { least });
    let size = ((share * acceptances.len() as f64) as usize).max(FEWEST_AT_EDGE);
    if acceptances.len() < 20 * size {
        return None;
    }
    let bound = |quantity: &Quantity, sign: f64| if sign < 0.0 { -quantity.summary.q5 } else { quantity.summary.q95 };
    let rejections = |&(quantity, sign): &(&Quantity, f64)| {
        let bound = bound(quantity, sign);
        sum_pairs(
            quantity.values,
            acceptances,
            |x, acceptance| if sign * x >= bound { usual - acceptance } else { 0.0 },
        )
    };
    let edge_acceptance = |quantity: &Quantity, sign: f64| {
        let signed = quantity.values.iter().map(|value| sign * value).zip(acceptances.iter().copied());
        let tail: Vec<(f64, f64)> = signed.filter(|&(value, _)| value >= bound(quantity, sign)).collect();
        let values: Vec<f64> = tail.iter().map(|&(value, _)| value).collect();
        let edge = quantile(&values, (1.0 - size as f64 / tail.len() as f64).max(0.0));
        mean(tail.iter().filter(|&&(value, _)| value >= edge).map(|&(_, acceptance)| acceptance))
    };
    // Only the tails with the most rejections need a closer look.
    let tails = evidence.parameters().flat_map(|quantity| [(quantity, -1.0), (quantity, 1.0)]);
    let mut tails: Vec<_> = tails.map(|tail| (tail, rejections(&tail))).collect();
    tails.sort_by(|a, b| b.1.total_cmp(&a.1));
    let edges = tails.into_iter().take(SUSPECTS).map(|(tail, _)| (tail, -edge_acceptance(tail.0, tail.1)));
    // Draws that stick in a neck are extreme in many parameters, but the rest of the tail points to the one at fault.
    let ((quantity, sign), score) =
        edges.clone().find(|&(_, score)| -score < least * usual).or_else(|| greatest(edges))?;
    (-score < least * usual).then(|| {
        let message = format!(
            "the chains cannot pass the {} values of `{}`: {:.0}% of proposals are accepted there, against {:.0}% \
             overall, so the draws probably miss the neck of a funnel.{}",
            if sign < 0.0 { "lowest" } else { "highest" },
            quantity.name,
            -100.0 * score,
            100.0 * usual,
            advice(quantity.name, sign < 0.0)
        );
        Kind::Funnel.problem(true, Some(quantity), message)
    })
}

/// Judges the divergence rate, and names the parameter in whose tail most of them fall.
pub(super) fn divergences(evidence: &Evidence) -> Option<Problem> {
    let (record, flags) = (evidence.record, evidence.draws.statistic(Statistic::Diverging));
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
        let (q5, q50, q95) = (quantity.summary.q5, quantity.summary.q50, quantity.summary.q95);
        let low = share(&|x| x <= q5) + share(&|x| x < q50) - 0.55;
        [((quantity, true), low), ((quantity, false), share(&|x| x >= q95) + share(&|x| x > q50) - 0.55)]
    });
    let culprit = greatest(tails).filter(|&(_, excess)| excess > 0.15 + 1.5 / (diverged.len() as f64).sqrt());
    let advice = match culprit {
        Some(((quantity, low), _)) => {
            let side = if low { "low" } else { "high" };
            format!(", mostly at {side} values of `{}`.{}", quantity.name, advice(quantity.name, low))
        }
        None if rate > FATAL_RATE => ". Try a higher --target-accept, or tighter priors.".into(),
        None => ", in no one place. A higher --target-accept would make them rarer.".into(),
    };
    let message = format!("{count} of {total} transitions ({:.2}%) diverged{advice}", 100.0 * rate);
    // Those that survive very small steps at the low end of a parameter mark a neck, however rare they are.
    let fatal = rate > FATAL_RATE || (persistent && culprit.is_some_and(|((_, low), _)| low));
    Some(Kind::Divergences.problem(fatal, culprit.map(|((quantity, _), _)| quantity), message))
}
