//! What an advance brings back: rows of draws as the kernel wrote them, and each chain's totals.

use super::Recording;
use super::layout::{Row, Sizes};

/// How a transition ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Normally, whether or not the chain moved.
    Completed,
    /// The energy error passed 1000 or was not a number, or an implicit step could not be solved and reversed.
    Diverged,
    /// The trajectory left the support: it crossed a wall under [`Bounds::Reject`](super::Bounds::Reject), or the model
    /// rejected its last point while its momentum was still ordinary. Stan would call the latter a divergence.
    Outside,
    /// NUTS reached its greatest depth without turning.
    Saturated,
}

impl Ending {
    pub(super) const ALL: [Self; 4] = [Self::Completed, Self::Diverged, Self::Outside, Self::Saturated];
}

/// Sums over every iteration of an advance, recorded or not, with one entry for each chain.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    /// Acceptance probabilities.
    pub acceptance: Vec<f64>,
    /// Integrator steps.
    pub steps: Vec<u64>,
    /// Divergent transitions.
    pub divergences: Vec<u64>,
    /// Trees that reached the greatest depth.
    pub saturations: Vec<u64>,
}

/// Each chain's moments of a vector, as `[coordinate][chain]`, for continuous coordinates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Moments {
    /// Means.
    pub means: Vec<f64>,
    /// Sums of squared deviations from those means.
    pub squares: Vec<f64>,
}

/// The result of [`Ensemble::advance`](super::Ensemble::advance).
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// Iterations that every chain finished: fewer than were asked for only if the advance was cancelled.
    pub iterations: usize,
    /// Model evaluations over all chains.
    pub gradients: u64,
    /// Each chain's totals. After a cancellation they may cover more than `iterations`.
    pub totals: Totals,
    /// Each chain's moments of its position. They are empty unless they were asked for.
    pub position_moments: Moments,
    /// The same of its gradient.
    pub gradient_moments: Moments,
    /// How many chains, the first ones, the vectors of each draw cover.
    pub watched: usize,
    chains: usize,
    sizes: Sizes,
    record: Recording,
    /// The statistics and the vectors of each draw, as `[field][chain]`.
    pub(super) rows: Vec<[Vec<f64>; 2]>,
}

impl Block {
    pub(super) fn new(chains: usize, sizes: Sizes, record: Recording, watched: usize) -> Self {
        let counts = || vec![0; chains];
        let totals =
            Totals { acceptance: vec![0.0; chains], steps: counts(), divergences: counts(), saturations: counts() };
        Self {
            iterations: 0,
            gradients: 0,
            totals,
            position_moments: Moments::default(),
            gradient_moments: Moments::default(),
            watched: watched.min(chains),
            chains,
            sizes,
            record,
            rows: Vec::new(),
        }
    }

    /// The recorded draws, in order.
    pub fn draws(&self) -> impl DoubleEndedIterator<Item = Draw<'_>> + ExactSizeIterator + Clone {
        self.rows.iter().map(|[statistics, vectors]| Draw { block: self, statistics, vectors })
    }

    /// The mean acceptance probability over all chains and iterations.
    pub fn mean_acceptance(&self) -> f64 {
        self.totals.acceptance.iter().sum::<f64>() / (self.chains * self.iterations) as f64
    }
}

/// One recorded iteration of every chain. Statistics have one value for each chain. Vectors are `[coordinate][chain]`
/// over the watched chains, and empty if they were not asked for.
#[derive(Clone, Copy, Debug)]
pub struct Draw<'a> {
    block: &'a Block,
    statistics: &'a [f64],
    vectors: &'a [f64],
}

impl<'a> Draw<'a> {
    fn statistic(self, field: Row) -> &'a [f64] {
        &self.statistics[field as usize * self.block.chains..][..self.block.chains]
    }

    fn vector(self, index: usize) -> &'a [f64] {
        let lengths = self.block.sizes.row_vectors(self.block.record);
        &self.vectors[lengths[..index].iter().sum::<usize>() * self.block.watched..]
            [..lengths[index] * self.block.watched]
    }

    /// The log density, with its Jacobian.
    pub fn log_densities(self) -> &'a [f64] {
        self.statistic(Row::LogDensity)
    }

    /// The acceptance probability; for NUTS, its mean over the tree.
    pub fn acceptances(self) -> &'a [f64] {
        self.statistic(Row::Acceptance)
    }

    /// The Hamiltonian at the draw.
    pub fn energies(self) -> &'a [f64] {
        self.statistic(Row::Energy)
    }

    /// The step size used, after jitter.
    pub fn step_sizes(self) -> &'a [f64] {
        self.statistic(Row::StepSize)
    }

    /// The integrator steps taken.
    pub fn steps(self) -> &'a [f64] {
        self.statistic(Row::Steps)
    }

    /// NUTS's tree depth; 0 for other samplers.
    pub fn depths(self) -> &'a [f64] {
        self.statistic(Row::Depth)
    }

    /// How each chain's transition ended.
    pub fn endings(self) -> impl ExactSizeIterator<Item = Ending> + Clone + 'a {
        self.statistic(Row::Ending).iter().map(|&code| Ending::ALL[code as usize % Ending::ALL.len()])
    }

    /// The continuous coordinates, then the int parameters.
    pub fn positions(self) -> &'a [f64] {
        self.vector(0)
    }

    /// The gradient of the log density.
    pub fn gradients(self) -> &'a [f64] {
        self.vector(1)
    }

    /// The continuous coordinates where the trajectory ended. They need not be finite.
    pub fn proposals(self) -> &'a [f64] {
        self.vector(2)
    }

    /// The whitened momentum there; the velocity is the metric's factor times it.
    pub fn momenta(self) -> &'a [f64] {
        self.vector(3)
    }
}
