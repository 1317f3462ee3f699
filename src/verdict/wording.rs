//! The words for each finding: what was seen, then what to try.

use super::finding::{Fault, Finding, Minority, Side, Tail};
use super::{LEAST_E_BFMI, LEAST_ESS, RHAT_LIMIT};
use crate::record::{Problem, Record, Source};

/// With an ESS under this share of its draws, a column needs more than a longer run.
const SLOW_MIXING: f64 = 0.05;

/// The problems that users read, the fatal ones first. No advice is given twice.
pub fn word(mut findings: Vec<Finding>, _source: &Source, _record: &Record) -> Vec<Problem> {
    findings.sort_by_key(|finding| !finding.fatal);
    let mut given = Vec::new();
    let mut problems = Vec::new();
    for finding in &findings {
        let mut message = observation(finding);
        let advice = advice(finding);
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
        Fault::Divergences { count, total, tail } => {
            let place = match tail {
                Some(Tail { column, side }) => {
                    format!(", mostly at {} values of `{column}`", side.choose("low", "high"))
                }
                None if *fatal => String::new(),
                None => ", in no one place".into(),
            };
            format!("{count} of {total} transitions ({:.2}%) diverged{place}.", 100.0 * *count as f64 / *total as f64)
        }
        Fault::Rhat { column, value, nested, others } => {
            let kind = if *nested { "nested" } else { "split" };
            let others = if *others > 0 { format!(", as it is for {others} other columns") } else { String::new() };
            format!("`{column}` has a {kind} R-hat of {value:.3}, over {RHAT_LIMIT}{others}.")
        }
        Fault::Drift { column, size } => {
            format!("the mean of `{column}` moved by {size:.2} sd while sampling, in all chains together.")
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
                "At one draw, the compiled program gives {compiled} for {what}, but the interpreter gives {interpreted}."
            )
        }
        Fault::Precision { measure, error } => {
            format!("f32 is too coarse for this posterior (an error of {error:.2} sd in {measure}).")
        }
        Fault::Failed { error } => format!("the run ended in an error: {error}"),
        Fault::Unfinished => "the run never reached its final checks: it failed, was killed, or is still going.".into(),
    }
}

/// What to try.
fn advice(Finding { fault, fatal }: &Finding) -> String {
    let text = match fault {
        Fault::Funnel { tail, .. }
        | Fault::Divergences { tail: Some(tail), .. }
        | Fault::Energy { tail: Some(tail), .. } => return reparameterisation(tail),
        Fault::NotFinite { .. } if *fatal => "The posterior may be improper: give it a proper prior.",
        Fault::NotFinite { .. } => "Check the expression for overflow, and for arguments that a function rejects.",
        Fault::Frozen { .. } => "Its spread may be too small beside its size for floating point: shift or rescale it.",
        Fault::Modes(_) => {
            "The posterior has several modes, and the share of chains in each says nothing of its mass. Identify the \
             model (order a mixture's components, fix a sign), tighten the priors, or choose a mode with --init."
        }
        Fault::Stranded(_) => {
            "They never moved, and distort every summary. Try a higher --target-accept, or other --init."
        }
        Fault::Stuck { .. } => {
            "The step size is too large where they are: try a smaller one, a higher --target-accept, or a \
             reparameterisation."
        }
        Fault::Divergences { .. } if *fatal => "Try a higher --target-accept, or tighter priors.",
        Fault::Divergences { .. } => "A higher --target-accept would make them rarer.",
        Fault::Rhat { .. } if *fatal => {
            "The chains disagree: warm up for longer, and check that the parameter is identified."
        }
        Fault::Rhat { .. } => "Chance could explain that; more draws would tell.",
        Fault::Drift { .. } => "Warm up for longer; if it keeps moving, the posterior may be improper.",
        Fault::Ess { ess, total, .. } if *ess <= SLOW_MIXING * *total as f64 => {
            "The chains mix slowly: draw more, or reparameterise to weaken its dependence on other parameters."
        }
        Fault::Ess { .. } | Fault::TooFewDraws { .. } => "Draw more.",
        Fault::TreeDepth { .. } => "Raise --max-depth, or try --metric dense.",
        Fault::Unfinished => "Finish it with --resume.",
        Fault::Energy { .. } | Fault::Failed { .. } => "",
        Fault::Miscompiled { .. } => {
            "This is a fault of gpu-hmc or of a driver: try --device cpu, and please report it."
        }
        Fault::Precision { .. } => "Use --precision auto or f64.",
    };
    text.into()
}

/// What to try about trouble in one tail of a parameter.
fn reparameterisation(Tail { column, side }: &Tail) -> String {
    match side {
        Side::Low => format!(
            "If `{column}` sets the scale of other parameters, as in theta ~ normal(mu, tau), use the non-centred form: \
             z ~ std_normal(), theta = mu + tau * z."
        ),
        Side::High => format!(
            "Try a tighter prior on `{column}`. If it scales other parameters, try the other of the centred and \
             non-centred forms."
        ),
    }
}

impl Side {
    fn choose(self, low: &'static str, high: &'static str) -> &'static str {
        if self == Self::Low { low } else { high }
    }
}
