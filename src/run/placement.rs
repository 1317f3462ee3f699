//! The choice of device, chain count and first precision, from the model's size and cost. Nothing here is timed, so
//! the same job on the same machine is always placed the same way.

use super::{DeviceChoice, Settings};
use crate::adapt::{FEWEST_EFFECTIVE, FEWEST_POOLED};
use crate::draws::Statistic;
use crate::error::{Error, Result};
use crate::exec::{Device, DeviceKind, Precision};
use crate::graph::Arithmetic;
use crate::model::Model;

/// Gradients that a typical run takes: in each chain, for each effective draw, and in one transition.
const GRADIENTS_A_CHAIN: f64 = 1000.0;
const GRADIENTS_AN_EFFECTIVE: f64 = 20.0;
const GRADIENTS_A_TRANSITION: usize = 5;
/// The integrator's operations in a step: for each coordinate, and besides.
const COORDINATE_COST: usize = 10;
const STEP_OVERHEAD: usize = 20;
/// Operations a second on one core, over all its lanes, and the lanes that a chain count is rounded up to.
pub(super) const CORE_RATE: f64 = 1.5e10;
const LANES: usize = 16;
/// The time to open an adapter and compile a kernel for it.
const GPU_START_SECONDS: f64 = 0.5;
/// A GPU's single thread is slow, so it wins only with this many chains.
const FEWEST_ON_GPU: usize = 256;
/// The chains that fill a GPU, and a software adapter.
const GPU_CHAINS: usize = 4096;
const SOFTWARE_CHAINS: usize = 64;
/// Checking f32 means loading a second kernel, which a job shorter than this never earns back.
const CHECK_SECONDS: f64 = 0.002;
/// The fewest draws of every chain's position that should fit in the memory allowed. This also keeps the host's share of
/// a large model's run small.
const HELD_DRAWS: usize = 128;

impl DeviceChoice {
    /// The device that this names. With no job to weigh, `Auto` is the CPU.
    #[doc(hidden)]
    pub fn open(self) -> Result<Device> {
        match self {
            Self::Auto | Self::Cpu | Self::Index(0) => Ok(Device::cpu()),
            Self::Gpu => Ok(Device::gpu()?),
            Self::Index(index) => {
                let devices = Device::list();
                let missing =
                    || format!("there is no device {index}: `gpu-hmc devices` lists 0 to {}", devices.len() - 1);
                devices.get(index).cloned().ok_or_else(|| Error::Device(missing().into()))
            }
        }
    }
}

/// The operations in one leapfrog step with a diagonal metric.
pub(super) fn step_cost(model: &Model) -> f64 {
    (model.cost() + COORDINATE_COST * model.dimension() + STEP_OVERHEAD) as f64
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The device that the settings name, or under `auto` the one that should finish first.
pub(super) fn device(model: &Model, settings: &Settings) -> Result<Device> {
    let named = settings.device.open()?;
    let (named, _) = model.exact_enough(&named, Precision::F32);
    if settings.device != DeviceChoice::Auto || settings.chains.is_some_and(|chains| chains < FEWEST_ON_GPU) {
        return Ok(named);
    }
    if core_seconds(model, settings, chains(model, settings, &named)) < GPU_START_SECONDS * cores() as f64 {
        return Ok(named);
    }
    let suits = |gpu: &Device| {
        let (nearest, _) = model.exact_enough(gpu, Precision::F32);
        nearest.kind() == DeviceKind::Gpu && (gpu.has_f64() || settings.precision != Some(Precision::F64))
    };
    Ok(Device::gpu()
        .ok()
        .filter(|gpu| gpu.kind() == DeviceKind::Gpu && !gpu.compiles_slowly() && suits(gpu))
        .unwrap_or(named))
}

/// A guess at the CPU time of the whole run.
fn core_seconds(model: &Model, settings: &Settings, chains: usize) -> f64 {
    let iterations = settings.warmup.unwrap_or(0) + settings.draws.unwrap_or(0) * settings.thin.unwrap_or(1);
    let asked = (iterations * settings.steps.unwrap_or(GRADIENTS_A_TRANSITION)) as f64;
    let for_chains = chains.next_multiple_of(LANES) as f64 * asked.max(GRADIENTS_A_CHAIN);
    let gradients = for_chains.max(GRADIENTS_AN_EFFECTIVE * settings.target_ess);
    gradients * step_cost(model) / CORE_RATE
}

/// The number of chains. Every chain pays for its own warm-up, so the default is the least that fills the device.
pub(super) fn chains(model: &Model, settings: &Settings, device: &Device) -> usize {
    let fewest = 2 * FEWEST_POOLED;
    let filling = match device.kind() {
        DeviceKind::Gpu => GPU_CHAINS,
        DeviceKind::Software => SOFTWARE_CHAINS,
        // Cores that can share a block's rows need no chains of their own, and those beyond what the ESS can keep busy
        // would only add warm-up.
        DeviceKind::Cpu => {
            let blocks = cores().div_ceil(model.slices());
            (device.lanes() * blocks).min((settings.target_ess / FEWEST_EFFECTIVE) as usize / fewest * fewest)
        }
    };
    let fitting = settings.memory / (HELD_DRAWS * size_of::<f64>() * (model.dimension() + Statistic::ALL.len()));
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
