//! Everything that a user may choose about the methods beside sampling.

use serde::{Deserialize, Serialize};

use super::{Family, Lbfgs};
use crate::error::{Error, Result};
use crate::fit::Labels;
use crate::model::View;
use crate::output::Target;
use crate::run::{DeviceChoice, Init, Settings};

/// The draws of an approximation, as in Stan.
pub(super) const DRAWS: usize = 1000;
const MOST_DRAWS: usize = 1 << 26;
const MOST_STARTS: usize = 4096;

/// What every method takes. Each means what it does in [`Settings`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Common {
    /// The seed; by default random.
    pub seed: Option<u64>,
    /// Where the density is evaluated; by default on the CPU.
    pub device: DeviceChoice,
    /// Where the climbs start.
    pub init: Init,
    /// Stop after this long, and judge what there is.
    pub max_seconds: Option<f64>,
    /// Bytes of draws that the fit may hold in memory.
    pub memory: usize,
    /// The variables to hold and store; all if it is empty.
    pub variables: Vec<String>,
    /// Names for dimensions and their positions, for ArviZ.
    pub labels: Labels,
    /// Where to store every draw as it is made.
    #[serde(skip)]
    pub output: Option<Target>,
}

impl Default for Common {
    fn default() -> Self {
        Self::of(Settings::default())
    }
}

impl Common {
    /// The part of a sampler's settings that all methods have.
    pub fn of(Settings { seed, device, init, max_seconds, memory, variables, labels, output, .. }: Settings) -> Self {
        Self { seed, device, init, max_seconds, memory, variables, labels, output }
    }

    pub(super) fn settings(&self) -> Settings {
        let Self { seed, device, init, max_seconds, memory, variables, labels, output } = self.clone();
        Settings { seed, device, init, max_seconds, memory, variables, labels, output, ..Settings::default() }
    }
}

/// The options of [`generate`](super::generate).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Generate {
    /// What every method takes.
    #[serde(flatten)]
    pub common: Common,
    /// Whether to use the rows of CmdStan's files that are no draws too: saved warm-up, and ADVI's means.
    pub every_row: bool,
}

/// The options of [`optimize`](super::optimize).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Optimize {
    /// What every method takes.
    #[serde(flatten)]
    pub common: Common,
    /// The optimiser's.
    #[serde(flatten)]
    pub lbfgs: Lbfgs,
    /// Whether to find the mode of the unconstrained parameters. By default it is that of the constrained ones, as in Stan.
    pub jacobian: bool,
    /// How many starts; by default 16, or just those that are given in full.
    pub starts: Option<usize>,
    /// Whether the result has a draw for each step that led to the optimum.
    pub save_iterations: bool,
}

/// The options of [`laplace`](super::laplace).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Laplace {
    /// What every method takes.
    #[serde(flatten)]
    pub common: Common,
    /// The optimiser's.
    #[serde(flatten)]
    pub lbfgs: Lbfgs,
    /// Whether the density that is approximated has the Jacobian, as the posterior does.
    pub jacobian: bool,
    /// How many draws.
    pub draws: usize,
    /// How many starts the search for the mode has, as in [`Optimize`].
    pub starts: Option<usize>,
    /// An unconstrained point to take for the mode.
    pub mode: Option<Vec<f64>>,
}

impl Default for Laplace {
    fn default() -> Self {
        Self {
            common: Common::default(),
            lbfgs: Lbfgs::default(),
            jacobian: true,
            draws: DRAWS,
            starts: None,
            mode: None,
        }
    }
}

/// The options of [`pathfinder`](super::pathfinder).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pathfinder {
    /// What every method takes.
    #[serde(flatten)]
    pub common: Common,
    /// The optimiser's.
    #[serde(flatten)]
    pub lbfgs: Lbfgs,
    /// How many draws are resampled.
    pub draws: usize,
    /// How many paths.
    pub paths: usize,
    /// The draws of each path that they are resampled from; by default 1000, or `draws` if that is more.
    pub path_draws: Option<usize>,
    /// The draws that judge each normal on a path.
    pub elbo_draws: usize,
    /// Whether to resample. Otherwise the result has every draw of every path, without its weight.
    pub resample: bool,
}

impl Default for Pathfinder {
    fn default() -> Self {
        // Stan's iterations, since the end of a long path matters little.
        let lbfgs = Lbfgs { iterations: 1000, history_size: 10, ..Lbfgs::default() };
        Self {
            common: Common::default(),
            lbfgs,
            draws: DRAWS,
            paths: 4,
            path_draws: None,
            elbo_draws: 32,
            resample: true,
        }
    }
}

/// The options of [`variational`](super::variational).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Variational {
    /// What every method takes.
    #[serde(flatten)]
    pub common: Common,
    /// The normals to choose among.
    #[serde(rename = "algorithm")]
    pub family: Family,
    /// How many draws.
    pub draws: usize,
    /// The most steps of the optimiser.
    pub iterations: usize,
    /// The fixed draws that the ELBO is a mean over; by default from 32 to 256, or more for a full rank.
    pub grad_samples: Option<usize>,
}

impl Default for Variational {
    fn default() -> Self {
        Self {
            common: Common::default(),
            family: Family::Meanfield,
            draws: DRAWS,
            iterations: 2000,
            grad_samples: None,
        }
    }
}

/// Fails unless a count that is given is from 1 to `most`.
fn within(name: &str, count: impl Into<Option<usize>>, most: usize) -> Result<()> {
    let is_valid = count.into().is_none_or(|count| (1..=most).contains(&count));
    if is_valid { Ok(()) } else { Err(Error::Settings(format!("{name} must be from 1 to {most}"))) }
}

impl Optimize {
    /// The view of a model that it needs.
    #[doc(hidden)]
    pub fn view(&self) -> View {
        if self.save_iterations { super::view(self.jacobian) } else { View::Optimum { jacobian: self.jacobian } }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.lbfgs.validate().map_err(Error::Settings)?;
        within("starts", self.starts, MOST_STARTS)
    }
}

impl Laplace {
    pub(crate) fn validate(&self) -> Result<()> {
        self.lbfgs.validate().map_err(Error::Settings)?;
        within("starts", self.starts, MOST_STARTS)?;
        within("draws", self.draws, MOST_DRAWS)
    }
}

impl Pathfinder {
    pub(crate) fn validate(&self) -> Result<()> {
        self.lbfgs.validate().map_err(Error::Settings)?;
        within("paths", self.paths, MOST_STARTS)?;
        within("elbo-draws", self.elbo_draws, MOST_STARTS)?;
        within("path-draws", self.path_draws, MOST_DRAWS / self.paths)?;
        within("draws", self.draws, MOST_DRAWS / self.paths)
    }
}

impl Variational {
    pub(crate) fn validate(&self) -> Result<()> {
        within("iterations", self.iterations, 1 << 30)?;
        within("grad-samples", self.grad_samples, 1 << 16)?;
        within("draws", self.draws, MOST_DRAWS)
    }
}
