//! The choice of device, chain count and first precision, from the model's size and cost. Nothing here is timed, so
//! the same job on the same machine is always placed the same way.

use super::{DeviceChoice, Settings};
use crate::error::Result;
use crate::exec::{Device, DeviceKind, Precision};
use crate::graph::Arithmetic;
use crate::model::Model;

/// Below this many chains, statistics pooled over chains are too weak to steer the warm-up.
pub(super) const FEWEST_POOLED: usize = 16;
/// Gradients that one chain takes in a typical run.
const TYPICAL_GRADIENTS: f64 = 1000.0;
/// Operations a second on one core, over all its lanes.
pub(super) const CORE_RATE: f64 = 1.5e10;
/// The time to open an adapter and compile a kernel for it.
const GPU_START_SECONDS: f64 = 0.5;
/// Checking f32 means loading a second kernel, which a job shorter than this never earns back.
const CHECK_SECONDS: f64 = 0.002;
const GPU_CHAINS: usize = 4096;
/// The fewest draws of every chain's position that should fit in the memory allowed. This also keeps the host's share of
/// a large model's run small.
const HELD_DRAWS: usize = 128;

/// The operations in one leapfrog step with a diagonal metric.
pub(super) fn step_cost(model: &Model) -> f64 {
    (model.cost() + 10 * model.dimension() + 20) as f64
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The device that the settings name, or under `auto` the one that should finish first.
pub(super) fn device(model: &Model, settings: &Settings) -> Result<Device> {
    let named = settings.device.open()?;
    let (named, _) = model.exact_enough(&named, Precision::F32);
    // A GPU's single thread is slow, so it wins only with many chains.
    if settings.device != DeviceChoice::Auto || settings.chains.is_some_and(|chains| chains < 256) {
        return Ok(named);
    }
    if core_seconds(model, settings, chains(model, settings, &named)) < GPU_START_SECONDS * cores() as f64 {
        return Ok(named);
    }
    let suits = |gpu: &Device| {
        let (nearest, _) = model.exact_enough(gpu, Precision::F32);
        nearest.kind() == DeviceKind::Gpu && (gpu.has_f64() || settings.precision != Some(Precision::F64))
    };
    Ok(Device::gpu().ok().filter(|gpu| gpu.kind() == DeviceKind::Gpu && suits(gpu)).unwrap_or(named))
}

/// A guess at the CPU time of the whole run.
fn core_seconds(model: &Model, settings: &Settings, chains: usize) -> f64 {
    let iterations = settings.warmup.unwrap_or(0) + settings.draws.unwrap_or(0) * settings.thin.unwrap_or(1);
    let asked = (iterations * settings.steps.unwrap_or(5)) as f64;
    let gradients = (chains.next_multiple_of(16) as f64 * asked.max(TYPICAL_GRADIENTS)).max(20.0 * settings.target_ess);
    gradients * step_cost(model) / CORE_RATE
}

/// The number of chains. Every chain pays for its own warm-up, so the default is the least that fills the device.
pub(super) fn chains(model: &Model, settings: &Settings, device: &Device) -> usize {
    let fewest = 2 * FEWEST_POOLED;
    let filling = match device.kind() {
        DeviceKind::Gpu => GPU_CHAINS,
        DeviceKind::Software => 64,
        // Cores beyond those that the ESS can keep busy would only add warm-up.
        DeviceKind::Cpu => (device.lanes() * cores()).min((settings.target_ess / 8.0) as usize / fewest * fewest),
    };
    let fitting = settings.memory / (HELD_DRAWS * size_of::<f64>() * (model.dimension() + 8));
    settings.chains.unwrap_or(filling.min(1 << fitting.max(1).ilog2()).max(fewest))
}

/// The precision to start in.
pub(super) fn precision(model: &Model, settings: &Settings, device: &Device, chains: usize) -> Precision {
    let brief = device.kind() == DeviceKind::Cpu && core_seconds(model, settings, chains) < CHECK_SECONDS;
    let wanted = settings.precision.unwrap_or(if brief { Precision::F64 } else { Precision::F32 });
    model.exact_enough(device, wanted).1
}

/// Says why the run is not on the device or in the precision that the settings name, if it is not.
pub(super) fn note(model: &Model, settings: &Settings, device: &Device) -> Option<String> {
    let is_moved =
        device.kind() == DeviceKind::Cpu && !matches!(settings.device, DeviceChoice::Auto | DeviceChoice::Cpu);
    let place = if is_moved { " on the CPU" } else { "" };
    let is_overruled =
        model.arithmetic() != Arithmetic::Any && (is_moved || settings.precision == Some(Precision::F32));
    is_overruled.then(|| {
        format!(
            "the model has large ints, or compares or rounds numbers whose last digits matter, so it runs in f64{place}"
        )
    })
}
