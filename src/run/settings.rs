//! Everything that a user may choose about a run. `None` always means "decide for me".

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Adapt, MetricChoice, forecast};
use crate::adapt::Task;
use crate::ensemble::{Bounds, Config, Sampler, Trajectory};
use crate::error::{Error, Result};
use crate::exec::Precision;
use crate::fit::Labels;
use crate::model::{Model, Options, View};
use crate::output::{self, Target};

/// The transition kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum SamplerChoice {
    /// HMC, handing over to NUTS where that does better.
    #[default]
    Auto,
    /// Hamiltonian Monte Carlo with a jittered trajectory length.
    Hmc,
    /// The no-U-turn sampler.
    Nuts,
    /// Random-walk Metropolis.
    Rwmh,
    /// Riemannian HMC with the SoftAbs metric.
    Rmhmc,
    /// No sampler: the parameters stay at their initial values, and only the generated quantities are drawn.
    #[serde(rename = "fixed_param", alias = "fixed-param")]
    #[cfg_attr(feature = "cli", value(name = "fixed_param", alias = "fixed-param"))]
    FixedParam,
}

impl SamplerChoice {
    /// The sampler that it names, if it names one.
    pub(super) fn named(self) -> Option<Sampler> {
        match self {
            Self::Auto | Self::FixedParam => None,
            Self::Hmc => Some(Sampler::Hmc),
            Self::Nuts => Some(Sampler::Nuts),
            Self::Rwmh => Some(Sampler::Rwmh),
            Self::Rmhmc => Some(Sampler::Rmhmc),
        }
    }
}

/// How parameters with box constraints are kept inside them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum BoundsChoice {
    /// Sample an unconstrained transform, as Stan does.
    #[default]
    Transform,
    /// Reflect trajectories off the bounds.
    Bounce,
    /// Reject trajectories that cross them.
    Reject,
}

/// Whether to look for mass that warm-up's chains have not found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum SearchChoice {
    /// Search, and reach what is found by jumps, or by tempering where those fail.
    #[default]
    Auto,
    /// Search, and pass between modes by tempering.
    Temper,
    /// Sample where warm-up leaves the chains.
    Off,
}

/// Whether to change variables, so that a hierarchy has no funnel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum ReparameterizeChoice {
    /// Where that helps. Results are always in the program's own variables.
    #[default]
    Auto,
    /// Sample the program as it is written.
    Off,
}

/// Where the chains run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeviceChoice {
    /// A hardware GPU if there is one and the job repays starting it, else the CPU.
    #[default]
    Auto,
    /// The CPU's vector units; wgpu is never touched.
    Cpu,
    /// The best wgpu adapter, even a software one.
    Gpu,
    /// A position in the list that `gpu-hmc devices` prints.
    Index(usize),
}

impl std::str::FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu),
            _ => text.parse().map(Self::Index).map_err(|_| "expected auto, cpu, gpu or a device's index".into()),
        }
    }
}

/// Where the chains start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Init {
    /// Uniformly within this distance of 0 in each unconstrained coordinate.
    Radius(f64),
    /// Unconstrained points, dealt to the chains in turn. A missing coordinate is drawn from (-2, 2).
    Points(Vec<Vec<Option<f64>>>),
    /// The same, made by [`Init::from_data`] from values of which some were for no parameter.
    PointsWithUnused {
        /// The points.
        points: Vec<Vec<Option<f64>>>,
        /// The names of those values, for a note.
        unused: Vec<String>,
    },
}

impl Init {
    /// As in Stan.
    pub(super) const RADIUS: f64 = 2.0;

    pub(crate) fn points(&self) -> &[Vec<Option<f64>>] {
        match self {
            Self::Radius(_) => &[],
            Self::Points(points) | Self::PointsWithUnused { points, .. } => points,
        }
    }

    /// That of the coordinates which are not given.
    pub(crate) fn radius(&self) -> f64 {
        if let Self::Radius(radius) = *self { radius } else { Self::RADIUS }
    }
}

impl Default for Init {
    fn default() -> Self {
        Self::Radius(Self::RADIUS)
    }
}

/// The options of a run. The default samples until the draws can be trusted, or says why they cannot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// How many chains; by default, as many as suit the device and the model.
    pub chains: Option<usize>,
    /// A fixed number of warm-up iterations per chain.
    pub warmup: Option<usize>,
    /// A fixed number of kept draws per chain.
    pub draws: Option<usize>,
    /// Iterations per kept draw; by default 1 if `draws` is given, and otherwise what is fastest.
    pub thin: Option<usize>,
    /// The least bulk and tail ESS, over all columns, to stop at.
    pub target_ess: f64,
    /// Also go on until every column's split R-hat is under this.
    pub target_rhat: Option<f64>,
    /// Stop after this long, and judge what was drawn.
    pub max_seconds: Option<f64>,
    /// Give up after this many gradients per chain.
    pub max_gradients: u64,
    /// The transition kernel.
    pub sampler: SamplerChoice,
    /// The warm-up schedule.
    pub adapt: Adapt,
    /// The search for other modes and wide tails.
    pub search: SearchChoice,
    /// The change of variables.
    pub reparameterize: ReparameterizeChoice,
    /// How box constraints are enforced.
    pub bounds: BoundsChoice,
    /// A fixed step size; for random-walk Metropolis, the proposal's scale.
    pub step_size: Option<f64>,
    /// A fixed number of leapfrog steps per iteration.
    pub steps: Option<usize>,
    /// A fixed target for the mean acceptance probability.
    pub target_accept: Option<f64>,
    /// The deepest NUTS tree; no trajectory has more than `2^max_depth` steps.
    pub max_depth: usize,
    /// The metric.
    pub metric: MetricChoice,
    /// Where the chains start.
    pub init: Init,
    /// Where they run.
    pub device: DeviceChoice,
    /// The working precision; by default f32, for as long as it agrees with f64.
    pub precision: Option<Precision>,
    /// The seed; by default random.
    pub seed: Option<u64>,
    /// Whether to estimate the log marginal likelihood too, as [`Record::log_evidence`](crate::fit::Record::log_evidence).
    pub evidence: bool,
    /// The variables to hold and store; all if it is empty. The verdict still sees every parameter.
    pub variables: Vec<String>,
    /// Names for dimensions and their positions, for ArviZ.
    pub labels: Labels,
    /// Bytes of draws that the fit may hold in memory. Beyond that it holds a thinned sample.
    pub memory: usize,
    /// Whether only the summaries of derived columns are wanted of the fit. They then get at most half of the memory.
    #[serde(skip)]
    pub summaries_only: bool,
    /// Where to store every draw as it is made, or the stored run to resume.
    #[serde(skip)]
    pub output: Option<Target>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            chains: None,
            warmup: None,
            draws: None,
            thin: None,
            target_ess: 1000.0,
            target_rhat: None,
            max_seconds: None,
            max_gradients: 1_000_000,
            sampler: SamplerChoice::Auto,
            adapt: Adapt::Auto,
            search: SearchChoice::Auto,
            reparameterize: ReparameterizeChoice::Auto,
            bounds: BoundsChoice::Transform,
            step_size: None,
            steps: None,
            target_accept: None,
            max_depth: 10,
            metric: MetricChoice::Auto,
            init: Init::default(),
            device: DeviceChoice::Auto,
            precision: None,
            seed: None,
            evidence: false,
            variables: Vec::new(),
            labels: Labels::default(),
            memory: 800 << 20,
            summaries_only: false,
            output: None,
        }
    }
}

impl Settings {
    /// Those with which the run stored at `path` carries on. Its time limit was for one sitting.
    #[doc(hidden)]
    pub fn stored(path: &Path) -> Result<Self> {
        let record = output::stored_record(path)?;
        let settings = serde_json::from_value(record.settings)
            .map_err(|error| Error::Store(format!("the stored run's settings cannot be read: {error}").into()))?;
        Ok(Self { max_seconds: None, seed: record.seeds.first().copied(), ..settings })
    }

    /// The seed that was given, or else a random one that is short enough to type back in.
    #[doc(hidden)]
    pub fn seed_or_random(&self) -> u64 {
        self.seed.unwrap_or_else(|| rand::random::<u32>().into())
    }

    /// Checks each option's range and their combination, without reference to a model.
    pub fn validate(&self) -> Result<(), String> {
        let sampler = self.sampler.named().map(Sampler::capabilities);
        let positive = |value: f64| value > 0.0 && value.is_finite();
        let within = |count: Option<usize>, most: usize| count.is_none_or(|count| (1..=most).contains(&count));
        let unadapted = self.adapt == Adapt::None;
        let init = match &self.init {
            Init::Radius(radius) => *radius == 0.0 || positive(*radius),
            Init::Points(points) | Init::PointsWithUnused { points, .. } => {
                !points.is_empty() && points.iter().flatten().flatten().all(|x| x.is_finite())
            }
        };
        let rules = [
            (within(self.chains, 1 << 24), "chains must be from 1 to 16,777,216"),
            (within(self.draws, 1 << 30), "draws must be from 1 to 2^30"),
            (self.warmup.is_none_or(|count| count <= 1 << 30), "warmup must be at most 2^30"),
            (within(self.thin, 1 << 20), "thin must be from 1 to 2^20"),
            (within(self.steps, 1 << 20), "steps must be from 1 to 2^20"),
            (within(Some(self.max_depth), 20), "max-depth must be from 1 to 20"),
            (positive(self.target_ess), "target-ess must be positive"),
            (self.target_rhat.is_none_or(|target| positive(target - 1.0)), "target-rhat must be over 1"),
            (self.max_seconds.is_none_or(positive), "max-seconds must be positive"),
            (self.max_gradients > 0, "max-gradients must be positive"),
            (self.step_size.is_none_or(positive), "step-size must be positive"),
            (self.target_accept.is_none_or(|a| a > 0.0 && a < 1.0), "target-accept must lie strictly between 0 and 1"),
            (init, "init must be a radius of 0 or more, or finite values strictly inside their constraints"),
            (
                self.steps.is_none() || sampler.is_none_or(|sampler| sampler.trajectory == Trajectory::Scheduled),
                "steps applies to hmc and rmhmc only: nuts chooses its own, and rwmh takes one",
            ),
            (
                self.step_size.is_none() || self.target_accept.is_none(),
                "target-accept tunes the step size, so it cannot go with step-size",
            ),
            (
                self.sampler != SamplerChoice::FixedParam || !self.evidence,
                "evidence needs draws of the parameters, so it cannot go with fixed_param",
            ),
            (!unadapted || self.step_size.is_some(), "adapt none needs a step-size"),
            (!unadapted || !self.metric.names_a_form(), "adapt none needs the unit metric or a metric file"),
            (
                self.bounds != BoundsChoice::Bounce || !self.metric.is_correlated(),
                "bouncing is valid only with a diagonal metric; use bounds transform or reject",
            ),
            (
                !self.keeps_bounds() || sampler.is_none_or(|sampler| !sampler.uses_curvature),
                "rmhmc needs bounds transform",
            ),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, message)| Err((*message).into()))
    }

    /// Whether they need a model that was compiled with [`Options::keep_bounds`].
    pub(crate) fn keeps_bounds(&self) -> bool {
        self.bounds != BoundsChoice::Transform
    }

    /// The model compiled afresh, if its treatment of bounds or its variables are not those that they ask for.
    #[doc(hidden)]
    pub fn recompile(&self, model: &Model) -> Result<Option<Model>> {
        let options = Options { keep_bounds: self.keeps_bounds(), view: View::Posterior, ..model.options() };
        model.suited(options, &self.variables)
    }

    fn kernel_bounds(&self) -> Bounds {
        match self.bounds {
            BoundsChoice::Transform => Bounds::Transform,
            BoundsChoice::Bounce => Bounds::Bounce,
            BoundsChoice::Reject => Bounds::Reject,
        }
    }

    /// What they ask of a kernel, given what the run has chosen.
    pub(super) fn config(&self, sampler: Sampler, precision: Precision, chains: usize, seed: u64) -> Config {
        Config { sampler, precision, bounds: self.kernel_bounds(), chains, seed, max_depth: self.max_depth as u32 }
    }

    /// What they ask of warm-up.
    pub(super) fn task(&self, model: &Model, chains: usize) -> Result<Task> {
        Ok(Task {
            chains,
            dimension: model.dimension(),
            discrete: model.discrete(),
            step_cost: forecast::step_cost(model),
            target_ess: self.target_ess,
            bounds: self.kernel_bounds(),
            max_depth: self.max_depth as u32,
            adapt: self.adapt,
            metric: self.metric.rule(model.dimension())?,
            sampler: self.sampler.named(),
            iterations: self.warmup,
            step_size: self.step_size,
            steps: self.steps.map(|steps| steps as u32),
            target_accept: self.target_accept,
            has_random_starts: model.atlas().is_none() && self.init.points().is_empty() && self.init.radius() > 0.0,
        })
    }
}
