//! The samplers, each described once: what it can do, and what its kernel is made of.
//!
//! Other code asks a sampler's [`Capabilities`], and never which sampler it is.

use serde::{Deserialize, Serialize};

use super::Bounds;
use super::layout::{Needs, SOLVE_TICKS, Sizes};

/// A transition kernel. Each alternates with a Gibbs sweep when the model has int parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sampler {
    /// Hamiltonian Monte Carlo with a given number of steps.
    Hmc,
    /// Stan's multinomial No-U-Turn sampler.
    Nuts,
    /// Random-walk Metropolis.
    Rwmh,
    /// Riemannian HMC with the SoftAbs metric, taken in the coordinates that a diagonal metric scales.
    Rmhmc,
}

/// What a sampler can do, and what it needs of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// Whether it follows the gradient, and so has a momentum and an energy. Otherwise gradients read as zero.
    pub uses_gradient: bool,
    /// Whether it takes its metric from the Hessian at each point. It then needs one invocation for each chain,
    /// transformed bounds and a diagonal [`Metric`](super::Metric).
    pub uses_curvature: bool,
    /// What sets the number of steps in a transition.
    pub trajectory: Trajectory,
    /// Whether it has [`Integrator::TwoStage`](super::Integrator::TwoStage).
    pub has_two_stage: bool,
    /// The most continuous parameters that it takes.
    pub most_dimensions: usize,
}

/// What sets the number of steps in a transition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trajectory {
    /// There is always one.
    OneStep,
    /// The host does, for all chains alike.
    Scheduled,
    /// Each chain grows a tree until it turns, so the chains do not move in step.
    Tree,
}

/// All that the host knows of a sampler.
pub(super) struct Definition {
    name: &'static str,
    capabilities: Capabilities,
    /// The WGSL that `shaders/chain.wgsl` asks for.
    pub source: &'static str,
    /// The memory that it needs beyond what all samplers do, given the greatest depth of a tree.
    pub needs: fn(Sizes, usize) -> Needs,
    /// Evaluations of the model in one step.
    pub ticks_per_step: u32,
    /// Roughly its own operations on each coordinate in a tick, given the greatest depth of a tree.
    pub bookkeeping: fn(Sizes, usize) -> usize,
}

impl Sampler {
    /// Every sampler.
    pub const ALL: [Self; 4] = [Self::Hmc, Self::Nuts, Self::Rwmh, Self::Rmhmc];

    pub(super) fn definition(self) -> &'static Definition {
        match self {
            Self::Hmc => &HMC,
            Self::Nuts => &NUTS,
            Self::Rwmh => &RWMH,
            Self::Rmhmc => &RMHMC,
        }
    }

    /// What it can do.
    pub fn capabilities(self) -> Capabilities {
        self.definition().capabilities
    }

    /// Whether it takes only a unit or diagonal metric under these bounds.
    pub fn needs_diagonal_metric(self, bounds: Bounds) -> bool {
        bounds == Bounds::Bounce || self.capabilities().uses_curvature
    }

    /// Its name in options and in results.
    pub fn name(self) -> &'static str {
        self.definition().name
    }

    /// The sampler with this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|sampler| sampler.name() == name)
    }
}

const HMC: Definition = Definition {
    name: "hmc",
    capabilities: Capabilities {
        uses_gradient: true,
        uses_curvature: false,
        trajectory: Trajectory::Scheduled,
        has_two_stage: true,
        most_dimensions: usize::MAX,
    },
    source: include_str!("../../shaders/samplers/hmc.wgsl"),
    needs: |_, _| Needs::default(),
    ticks_per_step: 1,
    bookkeeping: |_, _| 10,
};

const NUTS: Definition = Definition {
    name: "nuts",
    capabilities: Capabilities {
        uses_gradient: true,
        uses_curvature: false,
        trajectory: Trajectory::Tree,
        has_two_stage: false,
        most_dimensions: usize::MAX,
    },
    source: include_str!("../../shaders/samplers/nuts.wgsl"),
    needs: |sizes, max_depth| Needs {
        reals: &[
            "tree_weight",
            "subtree_weight",
            "acceptance_sum",
            "kept_energy",
            "candidate_log_density",
            "candidate_residue",
            "candidate_energy",
        ],
        words: &["depth"],
        parked: vec![],
        scratch: vec![("FIRST_MOMENTUM", sizes.dimension), ("MOMENTUM_SUM", sizes.dimension)],
        tree: vec![
            ("FAR_END", 2 * sizes.dimension),
            ("CANDIDATE", 2 * sizes.dimension),
            ("LEVELS", 3 * sizes.dimension * max_depth),
        ],
    },
    ticks_per_step: 1,
    bookkeeping: |_, max_depth| 20 + max_depth,
};

const RWMH: Definition = Definition {
    name: "rwmh",
    capabilities: Capabilities {
        uses_gradient: false,
        uses_curvature: false,
        trajectory: Trajectory::OneStep,
        has_two_stage: false,
        most_dimensions: usize::MAX,
    },
    source: include_str!("../../shaders/samplers/rwmh.wgsl"),
    needs: |_, _| Needs::default(),
    ticks_per_step: 1,
    bookkeeping: |_, _| 10,
};

const RMHMC: Definition = Definition {
    name: "rmhmc",
    capabilities: Capabilities {
        uses_gradient: true,
        uses_curvature: true,
        trajectory: Trajectory::Scheduled,
        has_two_stage: false,
        // Each step decomposes a dozen matrices of this order.
        most_dimensions: 64,
    },
    source: concat!(include_str!("../../shaders/softabs.wgsl"), include_str!("../../shaders/samplers/rmhmc.wgsl")),
    needs: |Sizes { dimension, .. }, _| Needs {
        reals: &["arrival_log_density", "arrival_kinetic"],
        words: &["failed", "solving"],
        parked: vec![
            ("EIGENVECTORS", dimension * dimension),
            ("CURVATURES", dimension),
            ("SOFTENED", dimension),
            ("SLOPES", dimension),
            ("BASE", dimension),
            ("ORIGIN_POSITION", dimension),
            ("ORIGIN_MOMENTUM", dimension),
            ("ARRIVAL_POSITION", dimension),
            ("ARRIVAL_MOMENTUM", dimension),
            ("ARRIVAL_GRADIENT", dimension),
        ],
        scratch: vec![("ROTATED", dimension * dimension), ("COMPONENTS", dimension), ("SPARE", dimension)],
        tree: vec![],
    },
    // Each step is solved forwards and then backwards.
    ticks_per_step: 2 * SOLVE_TICKS,
    bookkeeping: |sizes, _| 50 * sizes.dimension.pow(2),
};
