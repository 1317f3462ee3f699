//! All that a strategy knows before it has seen a draw.

use super::Adapt;
use crate::ensemble::{Bounds, Metric, Sampler, Trajectory};

/// Below this many chains, statistics pooled over chains are too weak to steer the warm-up.
pub const FEWEST_POOLED: usize = 16;
/// The effective draws that sampling aims at in each chain; with fewer, the estimate of ESS is too hopeful.
pub const FEWEST_EFFECTIVE: f64 = 8.0;

/// The sizes of a job, and what the user has fixed about it. `None` leaves the choice to warm-up.
#[derive(Clone, Debug)]
pub struct Task {
    pub chains: usize,
    /// The number of continuous coordinates.
    pub dimension: usize,
    /// The number of int parameters.
    pub discrete: usize,
    /// The operations in one step with a diagonal metric.
    pub step_cost: f64,
    pub target_ess: f64,
    pub bounds: Bounds,
    pub max_depth: u32,
    pub adapt: Adapt,
    pub metric: MetricRule,
    pub sampler: Option<Sampler>,
    /// The length of the warm-up.
    pub iterations: Option<usize>,
    pub step_size: Option<f64>,
    pub steps: Option<u32>,
    pub target_accept: Option<f64>,
    /// Whether no start was given, so that others may be drawn.
    pub has_random_starts: bool,
}

/// Where the metric comes from.
#[derive(Clone, Debug)]
pub enum MetricRule {
    Given(Metric),
    Fitted(MetricForm),
}

/// The form of a fitted metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricForm {
    /// Whichever saves the most work.
    Cheapest,
    Diagonal,
    LowRank,
    Dense,
}

impl Task {
    /// The schedule, with `Auto` resolved.
    pub(super) fn schedule(&self) -> Adapt {
        // Stan's schedule has no way to find a trajectory length, and with one chain there is nothing to pool.
        let needs_length = self.sampler.is_some_and(|sampler| sampler.capabilities().trajectory != Trajectory::Tree);
        match self.adapt {
            Adapt::Auto if self.chains >= FEWEST_POOLED || (needs_length && self.chains > 1) => Adapt::Ensemble,
            Adapt::Auto => Adapt::Stan,
            named => named,
        }
    }

    /// The sampler to start with: HMC if its length is given or will be learnt, and otherwise NUTS.
    pub fn first_sampler(&self) -> Sampler {
        let has_length = self.steps.is_some() || self.schedule() == Adapt::Ensemble;
        self.sampler.unwrap_or(if has_length { Sampler::Hmc } else { Sampler::Nuts })
    }

    /// The metric, if it is not to be fitted.
    pub fn given_metric(&self) -> Option<&Metric> {
        match &self.metric {
            MetricRule::Given(metric) => Some(metric),
            MetricRule::Fitted(_) => None,
        }
    }

    /// The metric to use until one is fitted.
    pub(super) fn first_metric(&self) -> Metric {
        self.given_metric().cloned().unwrap_or_default()
    }

    /// Those that sampling will aim at in each chain.
    pub(super) fn effective_draws(&self) -> f64 {
        (self.target_ess / self.chains as f64).max(FEWEST_EFFECTIVE)
    }

    pub(super) fn all_chains(&self) -> Vec<usize> {
        (0..self.chains).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::task;

    #[test]
    fn few_chains_get_stans_schedule_unless_a_length_must_be_learnt() {
        let choice = |chains, sampler| {
            let task = Task { chains, sampler, ..task() };
            (task.schedule(), task.first_sampler())
        };
        assert_eq!(choice(16, None), (Adapt::Ensemble, Sampler::Hmc));
        assert_eq!(choice(15, None), (Adapt::Stan, Sampler::Nuts));
        assert_eq!(choice(4, Some(Sampler::Hmc)), (Adapt::Ensemble, Sampler::Hmc));
        assert_eq!(choice(1, Some(Sampler::Hmc)), (Adapt::Stan, Sampler::Hmc));
    }
}
