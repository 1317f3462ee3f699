//! The host side of the sampler kernels in `shaders/`: an [`Ensemble`] of chains on a device.
//!
//! This module holds no policy. Its caller places the chains, chooses step sizes and a [`Metric`], and asks for a
//! number of transitions with an [`Advance`]; it gets back a [`Block`] of draws. Every array that spans chains has the
//! chain as its fastest index. Positions and gradients are unconstrained and never whitened.
//!
//! `Chains` wraps an ensemble so that it outlives a change of kernel, and a fault of its device.
//!
//! A chain's random numbers are a pure function of its key and the iteration number, so the draws do not depend on how
//! iterations are grouped into advances, or on how an advance is cut into dispatches.

mod advance;
mod block;
mod chains;
mod kernel;
mod layout;
#[cfg(test)]
pub(crate) mod made_up;
mod metric;
mod pacing;
mod recovery;
mod samplers;

pub use advance::{Advance, Integrator, Recording, StepRule};
pub use block::{Block, Draw, Ending, Moments, Totals};
pub use chains::{Ensemble, Points, Suspect};
pub use kernel::{ModelKernel, SamplerKernel};
pub use metric::Metric;
pub(crate) use recovery::{Chains, OnFault, Snapshot};
pub use samplers::{Capabilities, Sampler, Trajectory};

use crate::exec::{ExecError, Precision};
use serde::{Deserialize, Serialize};

/// The deepest tree that NUTS can be asked for.
pub const DEEPEST_TREE: u32 = 24;

/// How box constraints are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bounds {
    /// Sample an unbounded transform of the parameter, as Stan does.
    #[default]
    Transform,
    /// Reflect off the walls. Needs a diagonal metric.
    Bounce,
    /// Reject a trajectory that crosses a wall.
    Reject,
}

/// What is fixed when an [`Ensemble`] is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// The transition kernel.
    pub sampler: Sampler,
    /// The kernel's floating-point type.
    pub precision: Precision,
    /// How box constraints are kept. The model must have been compiled to match.
    pub bounds: Bounds,
    /// The number of chains.
    pub chains: usize,
    /// Seeds the generator that gives each chain its key.
    pub seed: u64,
    /// The deepest tree that NUTS has memory for.
    pub max_depth: u32,
}

impl Config {
    /// Transformed bounds and a tree depth of up to 10.
    pub fn new(sampler: Sampler, precision: Precision, chains: usize, seed: u64) -> Self {
        Self { sampler, precision, bounds: Bounds::Transform, chains, seed, max_depth: 10 }
    }

    /// Whether every chain is at the same place in its trajectory at every tick.
    fn is_in_step(&self) -> bool {
        self.sampler.capabilities().trajectory != Trajectory::Tree
    }
}

/// Why an [`Ensemble`] could not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EnsembleError {
    /// The executor failed, and the ensemble's state is lost.
    #[error(transparent)]
    Exec(#[from] ExecError),
    /// The request is invalid, and nothing was changed.
    #[error("{0}")]
    Refused(String),
}

/// The values of the `chosen` chains, out of an array that spans this many `chains`.
pub(crate) fn select_chains(values: &[f64], chains: usize, chosen: &[usize]) -> Vec<f64> {
    values.chunks(chains).flat_map(|row| chosen.iter().map(|&chain| row[chain])).collect()
}

/// Refuses with `message` unless `condition` holds.
fn ensure(condition: bool, message: impl FnOnce() -> String) -> Result<(), EnsembleError> {
    if condition { Ok(()) } else { Err(EnsembleError::Refused(message())) }
}

/// Refuses an array of the wrong length.
fn ensure_length(what: &str, values: &[f64], expected: usize) -> Result<(), EnsembleError> {
    ensure(values.len() == expected, || format!("{what} should have {expected} values, but has {}", values.len()))
}
