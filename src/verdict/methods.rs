//! What can be wrong with an optimum, with an approximation, or with a target that the user set, and the words for it.

use super::{Fault, Finding};
use crate::diagnostics::{Smoothed, Summary, smooth};
use crate::draws::{Column, Draws, Role, Statistic};
use crate::record::{Method, Problem};

/// Above this, importance sampling fails (Vehtari and others, 2024), and so does an approximation (Yao and others, 2018).
pub const PARETO_LIMIT: f64 = 0.7;
/// Ratios whose ESS is this share of their number are nearly equal. k has no scale, so it can be large even then.
const NEARLY_EQUAL: f64 = 0.9;
/// Stan's code for an optimiser that ran out of iterations. Its failures are negative.
const OUT_OF_ITERATIONS: f64 = 40.0;
const SAMPLE: &str = "Sample the posterior instead.";

/// A reason to doubt a result.
#[derive(Clone, Debug, PartialEq)]
pub enum Shortcoming {
    /// The importance ratios have a tail of this shape, which is too heavy. That is `fatal` unless they are nearly equal.
    ParetoK { k: f64, fatal: bool },
    /// The importance weights move a parameter's mean by `shift` standard deviations, and widen it by `ratio`.
    Bias { column: String, shift: f64, ratio: f64, fatal: bool },
    /// The program rejects `count` of `total` draws.
    Outside { count: usize, total: usize, fatal: bool },
    /// Resampled draws are worth only so many independent ones.
    FewEffective { ess: f64, total: usize },
    /// The density has no maximum. That is `fatal` unless a local one was found.
    Unbounded { column: String, value: f64, fatal: bool },
    /// The optimiser was still climbing after so many steps, if that is known.
    Unfinished { steps: Option<usize> },
    /// The optimum is at a kink or a wall.
    Corner,
    /// The density stays level as this parameter goes to its boundary, or to infinity.
    Loose { column: String },
    /// The Hessian at the mode is not negative definite.
    NotConcave,
    /// Other modes, which the approximation leaves out, seem to have this share of the mass.
    OtherModes { count: usize, share: f64, fatal: bool },
    /// Time or the user ended the weighing after so few draws.
    FewWeighed { done: usize },
    /// Nothing is known of the approximation that made these draws.
    Unjudged,
    /// Time or the user ended the work when it had `done` so much of the `whole`.
    CutShort { done: usize, whole: usize },
    /// A column's split R-hat is over the target that was asked for.
    RhatTarget { column: String, value: f64, target: f64 },
}

impl Shortcoming {
    pub fn problem(self) -> Problem {
        let (kind, fatal) = match self {
            Self::ParetoK { fatal, .. } => ("pareto_k", fatal),
            Self::Unjudged => ("pareto_k", false),
            Self::Bias { fatal, .. } => ("bias", fatal),
            Self::Outside { fatal, .. } => ("support", fatal),
            Self::FewEffective { .. } => ("ess", true),
            Self::Unbounded { fatal, .. } => ("unbounded", fatal),
            Self::Unfinished { .. } | Self::CutShort { .. } | Self::FewWeighed { .. } => ("limit", true),
            Self::Corner | Self::Loose { .. } => ("boundary", false),
            Self::NotConcave => ("curvature", true),
            Self::OtherModes { fatal, .. } => ("modes", fatal),
            Self::RhatTarget { .. } => ("rhat", true),
        };
        let message = self.message();
        let column = match self {
            Self::Bias { column, .. }
            | Self::Unbounded { column, .. }
            | Self::Loose { column }
            | Self::RhatTarget { column, .. } => Some(column),
            _ => None,
        };
        Problem { kind: kind.into(), fatal, message, column }
    }

    fn message(&self) -> String {
        match self {
            Self::ParetoK { k, fatal: false } => format!(
                "Pareto k is {k:.2}, over {PARETO_LIMIT}, but the importance ratios are nearly equal: the draws fit the bulk of \
                 the posterior, and miss its far tails."
            ),
            Self::ParetoK { k, .. } => format!(
                "Pareto k is {k:.2}, over {PARETO_LIMIT}: the posterior has mass where the approximation has almost none. {SAMPLE}"
            ),
            Self::Bias { column, shift, ratio, .. } => format!(
                "importance weights move the mean of `{column}` by {:.2} sd, and multiply its sd by {ratio:.2}, on the \
                 unconstrained scale. The draws have no such weights: pathfinder's do, and sampling needs none.",
                shift.abs()
            ),
            Self::Outside { count, total, .. } => format!(
                "the program rejects {count} of {total} draws of the approximation, whose log density is minus infinity. \
                 Declare bounds on the parameters that match where the density is positive."
            ),
            Self::FewEffective { ess, total } => {
                format!("the {total} weighted draws are worth only {ess:.0} independent ones. Raise --path-draws.")
            }
            Self::Unbounded { column, value, fatal } => format!(
                "the density is unbounded: it was still rising where `{column}` had reached {value:.3e}, so {}. Give that \
                 parameter a prior that vanishes there, or use the non-centred form if it is the scale of a hierarchy.",
                if *fatal { "it has no mode" } else { "this optimum is only a local one" }
            ),
            Self::Unfinished { steps } => format!(
                "the optimiser had not converged{}. Allow more --iterations or --max-seconds, or rescale the parameters.",
                steps.map_or(String::new(), |steps| format!(" after {steps} iterations"))
            ),
            Self::Corner => {
                "no step gains anything, but the gradient does not vanish: the optimum is at a kink or a wall, \
                             where it is found less precisely."
                    .into()
            }
            Self::Loose { column } => format!(
                "the density does not fall as `{column}` goes farther out, so its optimum is on a boundary or at infinity, \
                 and the value given is only where the optimiser stopped."
            ),
            Self::NotConcave => {
                format!(
                    "the density does not bend downwards in every direction at this point, so no normal fits it. {SAMPLE}"
                )
            }
            Self::OtherModes { count, share, .. } => format!(
                "the draws leave out {count} of the modes that were found, with roughly {:.0}% of the mass. {SAMPLE}",
                100.0 * share
            ),
            Self::FewWeighed { done } => {
                format!("the run stopped when it had weighed {done} draws, too few to judge by.")
            }
            Self::Unjudged => "the files do not say how good the approximation behind these draws is.".into(),
            Self::CutShort { done, whole } => format!(
                "the run stopped after {done} of the {whole} draws of each chain, and the earlier verdict was on them all."
            ),
            Self::RhatTarget { column, value, target } => format!(
                "`{column}` has a split R-hat of {value:.4}, over the --target-rhat of {target}. Draw more from each chain."
            ),
        }
    }
}

/// The fault of an approximation with these importance weights, if their tail is too heavy.
pub fn heavy_tail(smoothed: &Smoothed) -> Option<Shortcoming> {
    let Smoothed { k, even_share, .. } = *smoothed;
    (k > PARETO_LIMIT).then_some(Shortcoming::ParetoK { k, fatal: k.is_infinite() || even_share < NEARLY_EQUAL })
}

/// The first column that is not finite in every draw. It is all that independent draws can show.
pub fn not_finite(columns: &[Column], summary: &[Summary], total: impl Fn(usize) -> usize) -> Option<Finding> {
    let at = summary.iter().position(|summary| summary.non_finite > 0)?;
    let fault = Fault::NotFinite { column: columns[at].name.clone(), count: summary[at].non_finite, total: total(at) };
    Some(Finding { fault, fatal: columns[at].role == Role::Parameter })
}

/// What the statistics of another program's optimum or approximation show.
pub fn in_statistics(method: Method, draws: &Draws) -> Option<Shortcoming> {
    match method {
        Method::Optimize => {
            let code = *draws.statistic(Statistic::TERMINATION).last()?;
            (code < 0.0 || code == OUT_OF_ITERATIONS).then_some(Shortcoming::Unfinished { steps: None })
        }
        Method::Laplace | Method::Variational => {
            let densities =
                draws.statistic(Statistic::LogDensity).iter().zip(draws.statistic(Statistic::LOG_APPROXIMATION));
            heavy_tail(&smooth(&Vec::from_iter(densities.map(|(posterior, approximate)| posterior - approximate))))
        }
        // Its draws have been resampled, which hides their ratios' tail.
        Method::Pathfinder => Some(Shortcoming::Unjudged),
        Method::Sample | Method::FixedParam | Method::Generate => None,
    }
}
