//! Everything that a user may choose about a run. `None` always means "decide for me".

use serde::{Deserialize, Serialize};

use crate::exec::Precision;
use crate::output::Target;

/// The transition kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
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
}

/// How parameters with box constraints are kept inside them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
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

/// The warm-up schedule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Adapt {
    /// Pooled across chains when there are enough of them, and otherwise Stan's.
    #[default]
    Auto,
    /// Short windows that pool all chains.
    Ensemble,
    /// Stan's windows and dual averaging, chain by chain.
    Stan,
    /// Adapt nothing: warm-up iterations are only discarded. Needs a step size.
    None,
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
    /// A position in [`Device::list`](crate::exec::Device::list).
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

/// The inverse metric, which ideally is the posterior covariance of the unconstrained parameters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MetricChoice {
    /// Adapted, with as high a rank as repays its cost.
    #[default]
    Auto,
    /// The identity.
    Unit,
    /// An adapted diagonal.
    Diag,
    /// An adapted diagonal with a low-rank correction.
    LowRank,
    /// An adapted full matrix.
    Dense,
    /// This diagonal, not adapted.
    GivenDiag(Vec<f64>),
    /// This symmetric positive definite matrix, by rows, not adapted.
    GivenDense(Vec<Vec<f64>>),
}

/// Where the chains start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Init {
    /// Uniformly within this distance of 0 in each unconstrained coordinate.
    Radius(f64),
    /// Unconstrained points, dealt to the chains in turn. A missing coordinate is drawn from (-2, 2).
    Points(Vec<Vec<Option<f64>>>),
}

impl Default for Init {
    fn default() -> Self {
        Self::Radius(2.0)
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
    /// Iterations per kept draw.
    pub thin: Option<usize>,
    /// The least bulk and tail ESS, over all columns, to stop at.
    pub target_ess: f64,
    /// Stop after this long, and judge what was drawn.
    pub max_seconds: Option<f64>,
    /// Give up after this many gradients per chain.
    pub max_gradients: u64,
    /// The transition kernel.
    pub sampler: SamplerChoice,
    /// The warm-up schedule.
    pub adapt: Adapt,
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
    /// Bytes of draws that the fit may hold in memory. Beyond that it holds a thinned sample.
    pub memory: usize,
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
            max_seconds: None,
            max_gradients: 1_000_000,
            sampler: SamplerChoice::Auto,
            adapt: Adapt::Auto,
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
            memory: 800 << 20,
            output: None,
        }
    }
}

impl Settings {
    /// Checks each option's range and their combination, without reference to a model.
    pub fn validate(&self) -> Result<(), String> {
        use SamplerChoice::{Nuts, Rmhmc, Rwmh};
        let positive = |value: f64| value > 0.0 && value.is_finite();
        let within = |count: Option<usize>, most: usize| count.is_none_or(|count| (1..=most).contains(&count));
        let correlated =
            matches!(self.metric, MetricChoice::LowRank | MetricChoice::Dense | MetricChoice::GivenDense(_));
        let adapted = matches!(self.metric, MetricChoice::Diag | MetricChoice::LowRank | MetricChoice::Dense);
        let unadapted = self.adapt == Adapt::None;
        let init = match &self.init {
            Init::Radius(radius) => *radius == 0.0 || positive(*radius),
            Init::Points(points) => !points.is_empty() && points.iter().flatten().flatten().all(|x| x.is_finite()),
        };
        let rules = [
            (within(self.chains, 1 << 24), "chains must be from 1 to 16,777,216"),
            (within(self.draws, 1 << 30), "draws must be from 1 to 2^30"),
            (self.warmup.is_none_or(|count| count <= 1 << 30), "warmup must be at most 2^30"),
            (within(self.thin, 1 << 20), "thin must be from 1 to 2^20"),
            (within(self.steps, 1 << 20), "steps must be from 1 to 2^20"),
            (within(Some(self.max_depth), 20), "max-depth must be from 1 to 20"),
            (positive(self.target_ess), "target-ess must be positive"),
            (self.max_seconds.is_none_or(positive), "max-seconds must be positive"),
            (self.max_gradients > 0, "max-gradients must be positive"),
            (self.step_size.is_none_or(positive), "step-size must be positive"),
            (self.target_accept.is_none_or(|a| a > 0.0 && a < 1.0), "target-accept must lie strictly between 0 and 1"),
            (init, "init must be a radius of 0 or more, or finite values strictly inside their constraints"),
            (
                self.steps.is_none() || !matches!(self.sampler, Nuts | Rwmh),
                "steps applies to hmc and rmhmc only: nuts chooses its own, and rwmh takes one",
            ),
            (
                self.step_size.is_none() || self.target_accept.is_none(),
                "target-accept tunes the step size, so it cannot go with step-size",
            ),
            (!unadapted || self.step_size.is_some(), "adapt none needs a step-size"),
            (!unadapted || !adapted, "adapt none needs the unit metric or a metric file"),
            (
                self.bounds != BoundsChoice::Bounce || !correlated,
                "bouncing is valid only with a diagonal metric; use bounds transform or reject",
            ),
            (self.sampler != Rmhmc || self.bounds == BoundsChoice::Transform, "rmhmc needs bounds transform"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, message)| Err((*message).into()))
    }
}
