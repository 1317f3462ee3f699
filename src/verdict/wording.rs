//! The words for each finding: what was seen, then [what to try](super::advice).

use super::advice::Circumstances;
use super::finding::{Doubt, Fault, Finding, Minority, Missed, Tail};
use super::{LEAST_E_BFMI, LEAST_ESS, RHAT_LIMIT};
use crate::record::{Limit, Problem, Record, Source};

/// Gradients in each chain that are a fair chance for any model: half the default budget.
const AMPLE_GRADIENTS: u64 = 500_000;

/// The problems that users read: a limit that may have caused them, the fatal ones, then the rest. No advice is given
/// twice.
pub fn word(mut findings: Vec<Finding>, source: &Source, record: &Record) -> Vec<Problem> {
    findings.sort_by_key(|finding| !finding.fatal);
    let is_spoilt = findings.iter().any(|finding| finding.fatal && finding.fault.kind().shows_in_draws());
    let limit = record.limit.filter(|_| is_spoilt);
    let gradients = (record.gradients.warmup + record.gradients.sampling) / record.chains.max(1) as u64;
    if let Some(limit) = limit {
        let fault = Fault::Limit { limit, warmup: record.warmup, draws: record.draws(), gradients };
        findings.insert(0, Finding { fault, fatal: true });
    }
    let cut_short = limit.is_some() && gradients < AMPLE_GRADIENTS;
    let circumstances = Circumstances { levels: source.hierarchy.as_deref(), cut_short };

    let mut given = Vec::new();
    let mut problems = Vec::new();
    for finding in &findings {
        let mut message = observation(finding);
        let advice = circumstances.advice(finding);
        if !advice.is_empty() && !given.contains(&advice) {
            message = format!("{message} {advice}");
            given.push(advice);
        }
        let kind = finding.fault.kind().name();
        problems.push(Problem { kind, fatal: finding.fatal, message, column: finding.fault.column().map(Into::into) });
    }
    problems
}

/// What was seen.
fn observation(Finding { fault, fatal }: &Finding) -> String {
    match fault {
        Fault::NotFinite { column, count, total } => {
            format!("`{column}` is infinite or NaN in {count} of {total} draws.")
        }
        Fault::Frozen { column } => format!("`{column}` has the same value in every draw."),
        Fault::Modes(minority) | Fault::Stranded(minority) => {
            let Minority { column, count, chains, side, divide } = minority;
            let side = side.choose("below", "above");
            let divide = format!("{divide:.5e}").parse().unwrap_or(*divide);
            format!("{count} of {chains} chains keep `{column}` {side} {divide}, where no other chain goes.")
        }
        Fault::Stuck { count, chains, column } => {
            let place = column.as_ref().map(|column| format!(", farthest out in `{column}`")).unwrap_or_default();
            format!("{count} of {chains} chains never moved{place}.")
        }
        Fault::Funnel { tail: Tail { column, side }, acceptance, usual } => format!(
            "the chains cannot pass the {} values of `{column}`: {:.0}% of proposals are accepted there, against {:.0}% \
             overall, so {}.",
            side.choose("lowest", "highest"),
            100.0 * acceptance,
            100.0 * usual,
            match fatal {
                true => "the draws probably miss the neck of a funnel",
                false => "its farthest tail may be missing, and its MCSE too small",
            }
        ),
        Fault::Divergences { count, total, tail, hidden } => {
            let place = match tail {
                Some(Tail { column, side }) => {
                    format!(", mostly at {} values of `{column}`", side.choose("low", "high"))
                }
                None if *hidden => ", and thinning hides where".into(),
                None if *fatal => String::new(),
                None => ", in no one place".into(),
            };
            format!("{count} of {total} transitions ({:.2}%) diverged{place}.", 100.0 * *count as f64 / *total as f64)
        }
        Fault::Rhat { column, value, nested, others } => {
            let kind = if *nested { "nested" } else { "split" };
            let others = match others {
                0 => String::new(),
                1 => ", as it is for one other column".into(),
                _ => format!(", as it is for {others} other columns"),
            };
            format!("`{column}` has a {kind} R-hat of {value:.3}, over {RHAT_LIMIT}{others}.")
        }
        Fault::Drift { column, size } => {
            format!("the mean of `{column}` moved by {size:.2} sd while sampling, in all chains together.")
        }
        Fault::Lingering { column, share } => {
            format!(
                "chains from one start are still far out, and make {:.0}% of the variance of `{column}`.",
                100.0 * share
            )
        }
        Fault::Ess { column, ess, total } => {
            format!("`{column}` has an ESS of {:.0} from {total} draws, under {LEAST_ESS}.", ess.floor())
        }
        Fault::TooFewDraws { total } => format!("{total} draws are too few to judge."),
        Fault::TreeDepth { share, limit } => format!(
            "{:.0}% of trees reached the greatest depth, {limit}, which costs efficiency but not correctness.",
            100.0 * share
        ),
        Fault::Energy { e_bfmi, tail } => {
            let culprit = tail.as_ref().map(|tail| format!(" It moves most with `{}`.", tail.column));
            let culprit = culprit.unwrap_or_default();
            format!("E-BFMI is {e_bfmi:.2}, under {LEAST_E_BFMI}: the energy is explored slowly.{culprit}")
        }
        Fault::Miscompiled { column, compiled, interpreted } => {
            let what = column.as_deref().unwrap_or("the log density");
            format!(
                "at one draw, the compiled program gives {compiled} for {what}, but the interpreter gives {interpreted}."
            )
        }
        Fault::Precision { measure, error } => {
            format!("f32 is too coarse for this posterior (an error of {error:.2} sd in {measure}).")
        }
        Fault::Limit { limit, warmup, draws, gradients } => format!(
            "{} cut the run short, at {warmup} warm-up iterations, {draws} draws and {gradients} gradients in each chain.",
            match limit {
                Limit::Seconds => "--max-seconds",
                Limit::Gradients => "--max-gradients",
            }
        ),
        Fault::Evidence(doubts) => {
            format!("the log evidence {}.", Vec::from_iter(doubts.iter().map(doubt)).join(". It "))
        }
        Fault::Search(Missed::Unfinished) => "the run stopped before it had searched for other modes.".into(),
        Fault::Search(Missed::Endless { found }) => {
            format!("the search found {found} modes with notable mass, and more wherever it looked.")
        }
        Fault::Search(Missed::Unweighed { modes }) => {
            format!(
                "the search found {modes} modes, but chains seldom pass between them, so their weights are unknown."
            )
        }
        Fault::Search(Missed::Unreached { modes }) => {
            let found = if *modes == 1 { "a wide tail or a long slope".into() } else { format!("{modes} modes") };
            format!("the search found {found}, which chains cannot be trusted to reach with these settings.")
        }
        Fault::Labels { column } => format!(
            "modes of equal height suggest that labels or signs can be swapped, so the summaries of `{column}` and its \
             like mix the labels."
        ),
        Fault::Bottomless { column } => format!(
            "`{column}` spans so many orders of magnitude that its effects round to their location, where the chains \
             cannot follow it."
        ),
        Fault::Failed { error } => format!("the run ended in an error: {error}"),
        Fault::Unfinished => "the run never reached its final checks: it failed, was killed, or is still going.".into(),
    }
}

/// What is said of the log evidence.
fn doubt(doubt: &Doubt) -> String {
    match doubt {
        Doubt::Overlap { shared, draws } => format!(
            "and its MCSE cannot be relied on: of {draws} draws, only about {shared:.0} lie where the posterior overlaps its \
             normal approximation"
        ),
        Doubt::Unweighed(names) => format!(
            "does not divide the prior of `{}` by its mass over what is declared, which cannot be worked out, so it is right \
             only if the program does",
            names.join("`, `")
        ),
        Doubt::ByHand(names) => format!(
            "takes the terms in `{}` as they are written, so it is right only if they have all their constants, and give a \
             prior that integrates to 1 over what is declared",
            names.join("`, `")
        ),
        Doubt::Constant(constant) => format!(
            "divides each prior by its mass within its bounds, and keeps the {constant:.4} that the program adds to the \
             target, so it is right only if that is not meant to do the same"
        ),
        Doubt::Rejections => {
            "gives no likelihood to points that `reject` or a transformed parameter's bounds rule out, so \
             it is too low if they are meant to truncate the prior"
                .into()
        }
    }
}
