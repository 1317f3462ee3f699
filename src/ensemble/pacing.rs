//! How many ticks one dispatch may take: few enough for a watchdog, a cancellation and a driver's cap on loops.

use super::{Metric, SamplerKernel};
use crate::exec::{Device, DeviceKind, MOST_ROUNDS};
use std::time::Duration;

/// The time aimed at. The strictest watchdog known allows 640 ms.
const DISPATCH_SECONDS: f64 = 0.06;

/// Low guesses at operations a second, which size dispatches until one has been timed.
const CPU_RATE: f64 = 2e9;
const GPU_RATE: f64 = 5e10;
const GPU_THREAD_RATE: f64 = 1e8;

/// The most that one timing may lengthen a dispatch: a short one mostly measures latency.
const MOST_GROWTH: f64 = 8.0;

/// Keeps a chain's 32-bit counts from wrapping within a dispatch.
const MOST_TICKS: usize = 1 << 24;
/// With slices, a GPU is sent a round for each tick, even if NUTS has finished by then.
const MOST_WAITS: usize = MOST_ROUNDS / 16;

/// Rough operations on each coordinate: of NUTS at a leaf, at a carry between levels, and at the start of a tree.
const LEAF_COST: usize = 10;
const CARRY_COST: f64 = 25.0;
const START_COST: f64 = 60.0;
/// Trees start on multiples of at most two to this power.
const MOST_ALIGNMENT_BITS: u32 = 6;

#[derive(Clone, Debug)]
pub(super) struct Pacer {
    /// Operations for each chain that fit in a dispatch.
    operations: f64,
    loop_cap: Option<usize>,
    /// The most that the kernel allows.
    most: usize,
    /// A limit set by the caller.
    pub limit: usize,
}

impl Pacer {
    pub fn new(device: &Device, joined: &SamplerKernel) -> Self {
        let chains = joined.config.chains.next_multiple_of(device.lanes()) as f64;
        let invocations = joined.kernel.slices.map_or(joined.kernel.team, |slices| slices.count);
        let rate = match device.kind() {
            DeviceKind::Gpu => (GPU_RATE / chains).min(GPU_THREAD_RATE * invocations as f64),
            DeviceKind::Cpu | DeviceKind::Software => CPU_RATE / chains,
        };
        let most = if joined.kernel.slices.is_some() { MOST_WAITS } else { MOST_TICKS };
        Self { operations: DISPATCH_SECONDS * rate, loop_cap: device.loop_cap(), most, limit: most }
    }

    /// The ticks of the next dispatch, if each costs `cost` operations. No loop pass does less than one operation, so
    /// the cost bounds those too.
    pub fn ticks(&self, cost: usize) -> u32 {
        let under_cap = self.loop_cap.map_or(usize::MAX, |cap| (cap / cost).saturating_sub(1));
        ((self.operations / cost as f64) as usize).min(under_cap).min(self.limit).clamp(1, self.most) as u32
    }

    /// Learns from a dispatch that used all its ticks.
    pub fn observe(&mut self, ticks: u32, cost: usize, elapsed: Duration) {
        let growth = (DISPATCH_SECONDS / elapsed.as_secs_f64()).min(MOST_GROWTH);
        self.operations = f64::from(ticks) * cost as f64 * growth;
    }
}

/// Roughly the operations of the dearest tick.
pub(super) fn tick_cost(joined: &SamplerKernel, metric: &Metric) -> usize {
    let sizes = joined.layout.sizes;
    let bookkeeping = (joined.config.sampler.definition().bookkeeping)(sizes, joined.config.max_depth as usize);
    let sweeps = usize::from(sizes.discrete > 0);
    (1 + 2 * sweeps) * joined.cost + 2 * metric.cost(sizes.dimension) + bookkeeping * (sizes.coordinates() + 2)
}

/// The power of two, less one, that NUTS's chains should start their trees on multiples of.
///
/// A vector unit pays for a carry, or for the start of a tree, whenever any of its chains needs one. Aligning the
/// starts makes those rarer, but leaves chains idle between trees. The draws are the same either way.
pub(super) fn alignment_mask(joined: &SamplerKernel, metric: &Metric, mean_steps: f64) -> u32 {
    // The kernel counts its ticks by its rounds, so none may be idle.
    if joined.kernel.slices.is_some() {
        return 0;
    }
    let dimension = joined.layout.sizes.dimension;
    let leaf = (joined.cost + 2 * metric.cost(dimension) + LEAF_COST * dimension) as f64;
    let levels = (mean_steps + 1.0).log2() + 1.0;
    let cost_of_draw = |bits: u32| {
        let period = f64::from(1 << bits);
        let ticks = if bits == 0 { mean_steps } else { (mean_steps + 1.0).max(period) + (period - 2.0) / 4.0 };
        let carries = f64::from(bits) + (levels - f64::from(bits)).max(0.0) / period;
        ticks
            * (leaf
                + dimension as f64 * (CARRY_COST * carries.min(levels) / f64::from(bits.max(1)) + START_COST / period))
    };
    let bits = (0..=MOST_ALIGNMENT_BITS).min_by(|&a, &b| cost_of_draw(a).total_cmp(&cost_of_draw(b))).unwrap_or(0);
    (1 << bits) - 1
}
