//! What a test can find, as data. [`word`](super::word) turns it into text.

use serde::{Deserialize, Serialize};

use crate::record::Limit;

/// A fault, and how much it matters.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub fault: Fault,
    /// Whether the draws cannot be trusted; otherwise it is a warning.
    pub fatal: bool,
}

/// One end of a column's draws.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Low,
    High,
}

impl Side {
    pub(super) fn choose(self, low: &'static str, high: &'static str) -> &'static str {
        if self == Self::Low { low } else { high }
    }
}

/// The end of a parameter at which the sampler has trouble.
#[derive(Clone, Debug, PartialEq)]
pub struct Tail {
    pub column: String,
    pub side: Side,
}

/// Chains that keep to one side of a value, which no chain crosses.
#[derive(Clone, Debug, PartialEq)]
pub struct Minority {
    pub column: String,
    pub count: usize,
    pub chains: usize,
    pub side: Side,
    pub divide: f64,
}

/// A reason to doubt the log evidence.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// Of so many `draws`, the posterior and its approximation have only about `shared` in common.
    Overlap { shared: f64, draws: usize },
    /// The priors of these parameters have a mass that is not known.
    Unweighed(Vec<String>),
    /// These parameters are in terms that are not plain priors or densities of data.
    ByHand(Vec<String>),
    /// The program adds this constant, which may or may not normalise a prior.
    Constant(f64),
    /// The program can reject points that its declarations allow.
    Rejections,
}

/// Why mass may be missing from the draws, or wrongly weighed, for all that the search did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Missed {
    /// A limit stopped the run before the search was done.
    Unfinished,
    /// It had `found` so many modes, and was still finding more.
    Endless { found: usize },
    /// Neither jumps nor tempering carry chains between these modes.
    Unweighed { modes: usize },
    /// The settings rule out the moves that would reach these modes, or the tails of a single one.
    Unreached { modes: usize },
}

/// Everything that can be wrong with draws, with the figures that show it.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// A column is infinite or NaN in `count` of `total` draws.
    NotFinite { column: String, count: u64, total: usize },
    /// A free parameter has one value in every draw.
    Frozen { column: String },
    /// Some chains move about in a place of their own.
    Modes(Minority),
    /// Some chains stand still in a place of their own.
    Stranded(Minority),
    /// Some chains rejected every proposal. They lie farthest out in `column`.
    Stuck { count: usize, chains: usize, column: Option<String> },
    /// Proposals from the edge of a tail are accepted less often than is `usual`.
    Funnel { tail: Tail, acceptance: f64, usual: f64 },
    /// `count` of `total` transitions diverged, most of them in `tail`, unless thinning has `hidden` where.
    Divergences { count: u64, total: usize, tail: Option<Tail>, hidden: bool },
    /// A column's R-hat is over the limit, as it is for so many `others`.
    Rhat { column: String, value: f64, nested: bool, others: usize },
    /// A parameter's mean moved by `size` standard deviations.
    Drift { column: String, size: f64 },
    /// The chains from one start add this `share` of a parameter's variance.
    Lingering { column: String, share: f64 },
    /// A column has too small an ESS from its `total` draws.
    Ess { column: String, ess: f64, total: usize },
    /// There are too few draws to have an ESS.
    TooFewDraws { total: usize },
    /// This `share` of trees reached the greatest depth.
    TreeDepth { share: f64, limit: u32 },
    /// E-BFMI is low, and the energy moves most with the parameter of `tail`.
    Energy { e_bfmi: f64, tail: Option<Tail> },
    /// f32 was asked for, and errs by so many standard deviations in what `measure` names.
    Precision { measure: &'static str, error: f64 },
    /// A limit stopped a run that has other faults, at these counts for each chain.
    Limit { limit: Limit, warmup: usize, draws: usize, gradients: u64 },
    /// The run ended in this error after it had stored draws.
    Failed { error: String },
    /// A stored run has no verdict of its own.
    Unfinished,
    /// At one draw, a kernel and the interpreter disagree on a column, or else on the log density.
    Miscompiled { column: Option<String>, compiled: f64, interpreted: f64 },
    /// The log evidence may be wrong, though the draws are not.
    Evidence(Vec<Doubt>),
    /// The search for other mass could not vouch for the draws.
    Search(Missed),
    /// Two modes are equally high, and differ most in this parameter.
    Labels { column: String },
    /// This scale's neck goes on past where numbers can tell its effects from their location.
    Bottomless { column: String },
}

/// The classes of fault that scripts and the stopping rule tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    NotFinite,
    Modes,
    Stuck,
    Funnel,
    Divergences,
    Rhat,
    Drift,
    Ess,
    TreeDepth,
    #[serde(rename = "e_bfmi")]
    Energy,
    Precision,
    Failed,
    Unfinished,
    Limit,
    Audit,
    Evidence,
    Search,
    Labels,
}

impl Kind {
    /// Its name in stored results, which never changes.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }

    /// Whether the draws are the evidence for it, and not something that only the run could see.
    pub(super) fn shows_in_draws(self) -> bool {
        !matches!(self, Self::Precision | Self::Audit | Self::Evidence | Self::Failed | Self::Unfinished | Self::Labels)
    }

    pub(super) fn named(name: &str) -> Option<Kind> {
        serde_json::from_value(name.into()).ok()
    }
}

impl Fault {
    pub fn kind(&self) -> Kind {
        match self {
            Self::NotFinite { .. } => Kind::NotFinite,
            Self::Modes(_) => Kind::Modes,
            Self::Frozen { .. } | Self::Stranded(_) | Self::Stuck { .. } => Kind::Stuck,
            Self::Funnel { .. } => Kind::Funnel,
            Self::Divergences { .. } => Kind::Divergences,
            Self::Rhat { .. } => Kind::Rhat,
            Self::Drift { .. } | Self::Lingering { .. } => Kind::Drift,
            Self::Ess { .. } | Self::TooFewDraws { .. } => Kind::Ess,
            Self::TreeDepth { .. } => Kind::TreeDepth,
            Self::Energy { .. } => Kind::Energy,
            Self::Precision { .. } => Kind::Precision,
            Self::Limit { .. } => Kind::Limit,
            Self::Failed { .. } => Kind::Failed,
            Self::Unfinished => Kind::Unfinished,
            Self::Miscompiled { .. } => Kind::Audit,
            Self::Evidence(_) => Kind::Evidence,
            Self::Search(_) => Kind::Search,
            Self::Labels { .. } => Kind::Labels,
            Self::Bottomless { .. } => Kind::Precision,
        }
    }

    /// The column concerned, if one stands out.
    pub(super) fn column(&self) -> Option<&str> {
        match self {
            Self::NotFinite { column, .. }
            | Self::Frozen { column }
            | Self::Labels { column }
            | Self::Bottomless { column }
            | Self::Rhat { column, .. }
            | Self::Drift { column, .. }
            | Self::Lingering { column, .. }
            | Self::Ess { column, .. } => Some(column),
            Self::Modes(minority) | Self::Stranded(minority) => Some(&minority.column),
            Self::Stuck { column, .. } | Self::Miscompiled { column, .. } => column.as_deref(),
            Self::Funnel { tail, .. } => Some(&tail.column),
            Self::Divergences { tail, .. } | Self::Energy { tail, .. } => tail.as_ref().map(|tail| &tail.column[..]),
            _ => None,
        }
    }
}
