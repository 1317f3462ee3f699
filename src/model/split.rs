//! How a chain's work is shared out on a device, and the code for that.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::{Model, batch};
use crate::ensemble::{Config, ModelKernel};
use crate::error::Result;
use crate::exec::{Device, DeviceKind, MOST_SLICES};
use crate::plan::{Code, Split};
use crate::threads::lock;

const LARGEST_TEAM: usize = 1024;
const ALONE: Split = Split { team: 1, slices: Some(1) };

/// The count that an environment variable asks for, which tests and benchmarks set.
fn asked(variable: &str, most: usize) -> Option<usize> {
    Some(std::env::var(variable).ok()?.parse::<usize>().ok()?.clamp(1, most))
}

/// The split on the CPU.
pub(super) fn for_threads() -> Split {
    Split { team: 1, slices: asked("GPU_HMC_SLICES", MOST_SLICES) }
}

impl Model {
    /// How each of so many chains should be split. `GPU_HMC_SLICES`, and on an adapter `GPU_HMC_TEAM`, override the choice.
    pub(crate) fn split(&self, device: &Device, chains: usize) -> Split {
        if self.atlas.is_some() || device.kind() == DeviceKind::Cpu {
            return for_threads();
        }
        let best = if device.kind() == DeviceKind::Gpu { self.best_on_gpu(chains).0 } else { ALONE };
        let team = asked("GPU_HMC_TEAM", LARGEST_TEAM).map_or(best.team, usize::next_power_of_two);
        Split { team, slices: for_threads().slices.or(best.slices) }
    }

    /// The time of a step of so many chains on a large GPU, in operations of one invocation.
    pub(crate) fn span_on_gpu(&self, chains: usize) -> f64 {
        self.best_on_gpu(chains).1
    }

    fn best_on_gpu(&self, chains: usize) -> (Split, f64) {
        let Code { cost, work_slots, straight_line, .. } = &*self.solo;
        match self.atlas {
            _ if *straight_line => (ALONE, cost.operations() as f64),
            Some(_) => (ALONE, cost.team_time(1, self.dimension(), *work_slots, chains)),
            None => cost.best_split(self.dimension(), *work_slots, chains),
        }
    }

    /// How many of the CPU's threads one block of chains can keep busy.
    pub(crate) fn slices(&self) -> usize {
        self.solo.slices.map_or(1, |slices| slices.count)
    }

    /// Whether the kernels' log density is far finer than the numbers that it is summed in.
    pub(crate) fn is_compensated(&self) -> bool {
        self.solo.is_compensated
    }

    /// The generated WGSL for this split, with the Hessian's functions if `curvature`.
    #[doc(hidden)]
    pub fn code(&self, split: impl Into<Split>, curvature: bool) -> Result<Arc<Code>> {
        let split = split.into();
        let is_solo = split.slices.is_none_or(|slices| slices == self.slices()) || self.atlas.is_some();
        if split.team == 1 && is_solo && !curvature {
            return Ok(self.solo.clone());
        }
        Ok(match lock(&self.variants).entry((split, curvature)) {
            Entry::Occupied(made) => made.get().clone(),
            Entry::Vacant(place) => place.insert(Arc::new(self.density.code(split, curvature)?)).clone(),
        })
    }

    /// What a sampler's kernel needs of the model, for this split.
    #[doc(hidden)]
    pub fn target(&self, config: &Config, split: impl Into<Split>) -> Result<ModelKernel> {
        let (dimension, discrete) = (self.dimension(), self.discrete());
        let sampler = config.sampler.capabilities();
        // Past its limit the sampler refuses the model, so the derivatives would be wasted.
        let curvature = sampler.uses_curvature && dimension <= sampler.most_dimensions;
        let kernel = batch::kernel(&*self.code(split, curvature)?, config.precision);
        let walls = self.instance.coordinates()[..dimension].iter().map(|at| (at.lower, at.upper)).collect();
        Ok(ModelKernel {
            kernel,
            dimension,
            discrete,
            cost: self.cost(),
            walls,
            can_fault: self.can_fault(),
            has_inner_copy: true,
        })
    }
}
