//! What is known about a run besides its draws.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use crate::draws::{Column, Observed, Role, keep};
use crate::ensemble::Sampler;

/// What was sampled. It is fixed before the first draw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// The model's name: a built-in one, or the stem of its file.
    pub name: String,
    /// The text of the Stan program.
    pub program: String,
    /// A hash of the program and its data, by which `resume` and `combine` know that neither has changed.
    pub fingerprint: String,
    /// The model's outputs.
    pub columns: Vec<Column>,
    /// The variables of the `data` block. Only outputs need them, so they may be left out.
    pub observed: Vec<Observed>,
    /// The seed of `transformed data`, if that drew random numbers. The posterior then depends on it.
    #[serde(default)]
    pub data_seed: Option<u64>,
    /// The parameters that set the scale of others. `None` if the program is not known.
    #[serde(default)]
    pub hierarchy: Option<Vec<Level>>,
    /// How the draws are made.
    #[serde(default)]
    pub method: Method,
    /// Whether some parameters have no columns, because only other variables were asked for.
    #[serde(default)]
    pub omits_parameters: bool,
    /// The user's names for dimensions and their positions.
    #[serde(default)]
    pub labels: Labels,
}

/// A way to get values from a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Markov chains.
    #[default]
    Sample,
    /// Independent runs of the generated quantities, with any parameters held still.
    FixedParam,
    /// The generated quantities of earlier draws.
    Generate,
    /// A mode.
    Optimize,
    /// A normal approximation at a mode.
    Laplace,
    /// Multi-path Pathfinder.
    Pathfinder,
    /// ADVI.
    Variational,
}

impl Method {
    /// Its name in results.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }

    /// Whether its draws come from a normal approximation to the posterior.
    pub fn is_approximation(self) -> bool {
        matches!(self, Self::Laplace | Self::Pathfinder | Self::Variational)
    }

    /// Whether its draws come in chains. Otherwise they are held as one.
    pub fn has_chains(self) -> bool {
        matches!(self, Self::Sample | Self::FixedParam | Self::Generate)
    }
}

/// ArviZ's `coords` and `dims`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Labels {
    /// For a dimension, the label of each position: all numbers, or all text.
    pub coords: BTreeMap<String, Vec<serde_json::Value>>,
    /// For a variable, the names of its dimensions.
    pub dims: BTreeMap<String, Vec<String>>,
}

/// One level of a hierarchical model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    /// The parameter that sets the scale.
    pub scale: String,
    /// The parameter whose scale it sets.
    pub members: String,
    /// Whether it does so in the members' prior; otherwise it multiplies them.
    pub centred: bool,
}

/// Why two sources do not have the same posterior.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Difference {
    Program,
    Data,
    RandomData,
    Variables,
    Method,
}

impl Source {
    pub(crate) fn difference(&self, other: &Source) -> Option<Difference> {
        if self.fingerprint != other.fingerprint {
            return Some(if self.program == other.program { Difference::Data } else { Difference::Program });
        }
        let others = [
            (self.data_seed != other.data_seed, Difference::RandomData),
            (self.method != other.method, Difference::Method),
            (self.columns != other.columns, Difference::Variables),
        ];
        others.into_iter().find_map(|(differs, difference)| differs.then_some(difference))
    }

    /// The same, with only the columns that are marked.
    pub(crate) fn keeping(mut self, kept: &[bool]) -> Source {
        self.omits_parameters |=
            self.columns.iter().zip(kept).any(|(column, kept)| column.role == Role::Parameter && !kept);
        keep(&mut self.columns, kept);
        self
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        output.write_str(match self {
            Self::Program => "program",
            Self::Data => "data",
            Self::RandomData => "random numbers in `transformed data`",
            Self::Variables => "variables",
            Self::Method => "method",
        })
    }
}

/// How a run went, so far or in the end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The seed, as given or as drawn. A combined fit has one for each run.
    pub seeds: Vec<u64>,
    /// The settings that were asked for.
    pub settings: serde_json::Value,
    /// The device that made the draws.
    pub device: DeviceUsed,
    /// `f32` or `f64`.
    pub precision: String,
    /// `hmc`, `nuts`, `rwmh` or `rmhmc`.
    pub sampler: String,
    /// The number of chains. A fit may hold fewer, to save memory.
    pub chains: usize,
    /// The superchain of each chain, counted from 0. Empty when every chain had its own start.
    pub superchains: Vec<u32>,
    /// Warm-up iterations in each chain.
    pub warmup: usize,
    /// Iterations after warm-up in each chain, before any thinning.
    pub iterations: usize,
    /// Iterations for each draw, as asked for; 0 and 1 both mean no thinning.
    pub thin: usize,
    /// The limit on a NUTS tree's depth.
    pub max_depth: u32,
    /// The step size after warm-up; a typical one where chains differ.
    #[serde(deserialize_with = "number")]
    pub step_size: f64,
    /// The diagonal of the inverse metric, over the unconstrained parameters.
    #[serde(deserialize_with = "numbers")]
    pub inverse_metric: Vec<f64>,
    /// The mean probability of acceptance after warm-up.
    #[serde(deserialize_with = "number")]
    pub accept_rate: f64,
    /// Divergent transitions after warm-up, over all chains, before any thinning.
    pub divergences: u64,
    /// Gradient evaluations, over all chains.
    pub gradients: Gradients,
    /// Time taken.
    pub seconds: Seconds,
    /// The course of warm-up.
    pub history: Vec<Window>,
    /// Decisions that the user should hear of, one line each: a change of precision, device or sampler, or thinning.
    pub notes: Vec<String>,
    /// Whether the run was cancelled before its end.
    pub interrupted: bool,
    /// The limit that cut warm-up or sampling short, if one did.
    pub limit: Option<Limit>,
    /// The log marginal likelihood, if it was asked for and the draws could be trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_evidence: Option<Estimate>,
    /// The modes that the chains passed between, heaviest first, if the search found several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub modes: Vec<Mode>,
    /// How good the approximation is, if the draws come from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approximation: Option<Approximation>,
    /// The optima that an optimisation found besides its result, highest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_optima: Vec<OtherOptimum>,
}

/// A normal approximation, judged by the ratios of the posterior's density to its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Approximation {
    /// The shape of those ratios' tail. Over 0.7, the posterior has mass that the draws miss.
    #[serde(deserialize_with = "number")]
    pub pareto_k: f64,
    /// The mean of their logarithms: a lower bound on the logarithm of the density's integral.
    #[serde(deserialize_with = "number")]
    pub elbo: f64,
    /// The value of each column at Laplace's mode or ADVI's mean. Pathfinder has none.
    #[serde(deserialize_with = "numbers")]
    pub centre: Vec<f64>,
    /// The log density there.
    #[serde(deserialize_with = "number")]
    pub centre_lp: f64,
}

/// A local optimum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherOptimum {
    /// The log density there.
    pub lp: f64,
    /// How many starts led to it.
    pub starts: usize,
    /// The values of the few parameters that best tell it from the result.
    pub near: BTreeMap<String, f64>,
}

/// One of several modes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mode {
    /// Its share of the posterior's mass.
    #[serde(deserialize_with = "number")]
    pub weight: f64,
    /// The Monte Carlo standard error of that.
    #[serde(deserialize_with = "number")]
    pub mcse: f64,
    /// The values at its centre of the few parameters that best tell the modes apart.
    pub near: BTreeMap<String, f64>,
}

/// A figure with its Monte Carlo standard error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The figure.
    #[serde(deserialize_with = "number")]
    pub estimate: f64,
    /// Its standard error.
    #[serde(deserialize_with = "number")]
    pub mcse: f64,
}

/// What a run may spend only so much of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// `--max-seconds`
    Seconds,
    /// `--max-gradients`
    Gradients,
}

impl Record {
    /// Draws made in each chain. A fit may hold fewer, to save memory.
    pub fn draws(&self) -> usize {
        self.iterations.div_ceil(self.thin.max(1))
    }

    /// Whether the sampler follows trajectories, so that its energies mean something. Stored runs, and other programs'
    /// files, tell only the sampler's name.
    pub(crate) fn has_momentum(&self) -> bool {
        Sampler::named(&self.sampler).is_none_or(|sampler| sampler.capabilities().uses_gradient)
    }

    /// Whether the sampler's metric varies with the position.
    pub(crate) fn is_riemannian(&self) -> bool {
        Sampler::named(&self.sampler).is_some_and(|sampler| sampler.capabilities().uses_curvature)
    }
}

/// A device, as results name it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceUsed {
    /// The adapter's or processor's name.
    pub name: String,
    /// `cpu` or `gpu`.
    pub kind: String,
}

/// Gradient evaluations by phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gradients {
    /// During warm-up.
    pub warmup: u64,
    /// After it.
    pub sampling: u64,
}

/// Wall-clock seconds by phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seconds {
    /// Compiling the model and its kernels.
    pub compile: f64,
    /// Initialisation and warm-up.
    pub warmup: f64,
    /// Transitions after warm-up.
    pub sampling: f64,
    /// Transformed parameters and generated quantities.
    pub generated: f64,
    /// Summaries and the verdict.
    pub diagnostics: f64,
    /// Writing draws to disk.
    pub writing: f64,
    /// Everything.
    pub total: f64,
}

/// The ensemble at the end of one window of warm-up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// Warm-up iterations so far.
    pub iteration: usize,
    /// The typical step size.
    #[serde(deserialize_with = "number")]
    pub step_size: f64,
    /// The mean number of steps in a transition.
    #[serde(deserialize_with = "number")]
    pub steps: f64,
    /// The mean probability of acceptance.
    #[serde(deserialize_with = "number")]
    pub accept_rate: f64,
    /// The median log density over chains.
    #[serde(deserialize_with = "number")]
    pub log_density: f64,
}

/// Something that casts doubt on the draws.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// A stable name for scripts, such as `divergences` or `rhat`.
    pub kind: String,
    /// Whether it means that the draws cannot be trusted; otherwise it is a warning.
    pub fatal: bool,
    /// What was seen, and what to try.
    pub message: String,
    /// The column concerned, if one stands out.
    pub column: Option<String>,
}

/// JSON has no NaN, and writes `null` for it.
fn number<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or(f64::NAN))
}

fn numbers<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<f64>, D::Error> {
    Ok(Vec::<Option<f64>>::deserialize(input)?.into_iter().map(|x| x.unwrap_or(f64::NAN)).collect())
}
