//! What to try about each finding, given the program and how the run ended.

use super::finding::{Fault, Finding, Missed, Side, Tail};
use crate::record::{Level, Limit};

/// With an ESS under this share of its draws, a column needs more than a longer run.
const SLOW_MIXING: f64 = 0.05;

/// What advice depends on, besides the finding.
pub(super) struct Circumstances<'a> {
    /// The program's hierarchy, if it is known.
    pub levels: Option<&'a [Level]>,
    /// Whether a limit stopped the run before it had a fair chance. The model is then not to be blamed.
    pub cut_short: bool,
}

impl Circumstances<'_> {
    pub fn advice(&self, Finding { fault, fatal }: &Finding) -> String {
        let text = match fault {
            Fault::Limit { limit, .. } if self.cut_short => match limit {
                Limit::Seconds => "Give it more time before changing the model.",
                Limit::Gradients => "Give it more gradients before changing the model.",
            },
            Fault::Limit { .. } => "Most models need far less.",
            Fault::Precision { .. } => "Use --precision auto or f64.",
            Fault::Miscompiled { .. } => {
                "This is a fault of gpu-hmc or of a driver: try --device cpu, and please report it."
            }
            Fault::Evidence(_) if *fatal => {
                "Raise --target-ess, or reparameterise to make the posterior more nearly normal."
            }
            Fault::Evidence(_) => "",
            Fault::Search(Missed::Unfinished) => "Allow it more, or use --search off if there is only one.",
            Fault::Search(Missed::Endless { .. }) => {
                "If a parameter is periodic, the posterior is improper: bound it to one period. Otherwise identify the \
                 model (order a mixture's components, fix a sign)."
            }
            Fault::Search(Missed::Unweighed { .. }) => {
                "Identify the model, tighten the priors, or choose a mode with --init and --search off."
            }
            Fault::Search(Missed::Unreached { .. }) => {
                "Let warm-up choose its length, the step size and the metric, with a sampler other than rmhmc; or use --search off."
            }
            Fault::Labels { .. } => "To tell them apart, order the components or fix a sign.",
            Fault::Bottomless { .. } => "Use a prior with less mass at the extreme, or write the non-centred form.",
            Fault::Unfinished => "Finish it with --resume.",
            Fault::NotFinite { .. } if !fatal => {
                "Check the expression for overflow, and for arguments that a function rejects."
            }
            Fault::TreeDepth { .. } => "Raise --max-depth, or try --metric dense.",
            Fault::Funnel { tail, .. }
            | Fault::Divergences { tail: Some(tail), .. }
            | Fault::Energy { tail: Some(tail), .. } => return self.reparameterisation(tail),
            Fault::Energy { .. } | Fault::Failed { .. } => "",
            _ if self.cut_short => "",
            Fault::NotFinite { .. } => "The posterior may be improper: give it a proper prior.",
            Fault::Frozen { .. } => {
                "Its spread may be too small beside its size for floating point: shift or rescale it."
            }
            Fault::Modes(_) => {
                "The posterior has several modes, and the share of chains in each says nothing of its mass. Identify \
                 the model (order a mixture's components, fix a sign), tighten the priors, or choose a mode with --init \
                 and --search off."
            }
            Fault::Stranded(_) => {
                "They never moved, and distort every summary. Try a higher --target-accept, or other --init."
            }
            Fault::Stuck { .. } => {
                "The step size is too large where they are: try a smaller one, a higher --target-accept, or a \
                 reparameterisation."
            }
            Fault::Divergences { hidden: true, .. } => {
                "Try a higher --target-accept, or --thin 1 with enough --memory."
            }
            Fault::Divergences { .. } if *fatal => "Try a higher --target-accept, or tighter priors.",
            Fault::Divergences { .. } => "A higher --target-accept would make them rarer.",
            Fault::Rhat { .. } if *fatal => {
                "The chains disagree: warm up for longer, and check that the parameter is identified."
            }
            Fault::Rhat { .. } => "Chance could explain that; more draws would tell.",
            Fault::Lingering { .. } => "Warm up for longer, or start nearer with --init.",
            Fault::Drift { .. } => "Warm up for longer; if it keeps moving, the posterior may be improper.",
            Fault::Ess { ess, total, .. } if *ess <= SLOW_MIXING * *total as f64 => {
                "The chains mix slowly: draw more, or reparameterise to weaken its dependence on other parameters."
            }
            Fault::Ess { .. } | Fault::TooFewDraws { .. } => "Draw more.",
        };
        text.into()
    }

    /// What to try about trouble in one tail of a parameter.
    fn reparameterisation(&self, Tail { column, side }: &Tail) -> String {
        let variable = column.split(['[', ':']).next().unwrap_or(column);
        let concerns = |level: &&Level| level.scale == variable || level.members == variable;
        let level = self.levels.unwrap_or_default().iter().filter(concerns).min_by_key(|level| !level.centred);
        match level {
            Some(Level { scale, members, centred: true }) => format!(
                "`{scale}` sets the scale of `{members}`, so use the non-centred form: give a new parameter a standard \
                 prior, and compute `{members}` by scaling and shifting it."
            ),
            _ if self.cut_short => String::new(),
            // Strong data pin the product of the two, which bends the posterior where the scale is large.
            Some(Level { scale, members, .. }) if *side == Side::High || members == variable => format!(
                "`{members}` is already standardised by `{scale}`. Try a tighter prior on `{scale}`; or if the data say \
                 much about each element, the centred form."
            ),
            None if self.levels.is_none() => format!(
                "If `{column}` scales other parameters, try the other of the centred and non-centred forms. Otherwise \
                 try a tighter prior on it."
            ),
            _ => format!(
                "Try a higher --target-accept, or a prior that keeps `{column}` from such {} values.",
                side.choose("low", "high")
            ),
        }
    }
}
