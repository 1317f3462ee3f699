//! The choice of device, chain count and first precision, from the model's size and cost. Nothing here is timed, so
//! the same job on the same machine is always placed the same way.
//!
//! How many gradients a posterior needs cannot be known beforehand. So a run starts on a GPU only if that would win even
//! on an easy one. Otherwise it starts on the CPU, and moves once it has done enough to have repaid the GPU's start.

use super::forecast::{Forecast, Hardware, step_cost};
use super::{DeviceChoice, Settings};
use crate::error::{Error, Result};
use crate::exec::{Device, DeviceKind, Precision};
use crate::graph::Arithmetic;
use crate::model::Model;

/// Operations a second on one core of a modest processor, over all its lanes.
pub(super) const CORE_RATE: f64 = 1.5e10;
/// The gradients of a typical run over those of an easy one.
const TYPICAL_EXCESS: f64 = 3.0;
/// Checking f32 means loading a second kernel, which a job shorter than this never earns back.
const CHECK_SECONDS: f64 = 0.002;
/// A copy of the model without its value saves up to a third of a GPU's time, and takes its driver about this long.
const INNER_COPY_SAVING: f64 = 0.3;
const INNER_COPY_SECONDS: f64 = 0.3;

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

    /// Does some `work` while the adapter that this names is opened, which takes a driver up to half a second.
    #[doc(hidden)]
    pub fn opening<T>(self, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            if !matches!(self, Self::Auto | Self::Cpu) {
                // Whoever uses the adapter meets any failure again.
                scope.spawn(move || self.open().map(|device| device.prepare()).ok());
            }
            work()
        })
    }
}

/// The device that the settings name, or under `auto` the one to start on.
pub(super) fn device(model: &Model, settings: &Settings) -> Result<Device> {
    let (named, _) = model.exact_enough(&settings.device.open()?, Precision::F32);
    if settings.device != DeviceChoice::Auto {
        return Ok(named);
    }
    let (forecast, cpu) = (Forecast::new(model, settings), Hardware::of(&named));
    Ok(gpu_that(forecast, cpu, |gpu| forecast.prefers(gpu, cpu)).unwrap_or(named))
}

/// The device on which so many `steps` of the chains would have been quicker, even with the time to start there.
pub(super) fn better_device(forecast: Forecast, present: &Device, chains: usize, steps: f64) -> Option<Device> {
    let hardware = Hardware::of(present);
    let repays = |other: Hardware| forecast.repays(other, hardware, chains, steps);
    match present.kind() {
        DeviceKind::Cpu => gpu_that(forecast, hardware, repays),
        _ => Some(Device::cpu()).filter(|cpu| repays(Hardware::of(cpu))),
    }
}

/// The hardware GPU, if there is one that can do the job and `wins`. Looking for it takes time, so that is done only if
/// the best conceivable one would win.
fn gpu_that(forecast: Forecast, cpu: Hardware, wins: impl Fn(Hardware) -> bool) -> Option<Device> {
    let suits = |gpu: &Device| {
        let (nearest, _) = forecast.model.exact_enough(gpu, Precision::F32);
        let has_precision = gpu.has_f64() || forecast.precision == Precision::F32;
        nearest.kind() == DeviceKind::Gpu && has_precision && !gpu.compiles_slowly()
    };
    wins(cpu.with_best_gpu()).then(Device::gpu)?.ok().filter(|gpu| suits(gpu) && wins(Hardware::of(gpu)))
}

pub(super) fn chains(model: &Model, settings: &Settings, device: &Device) -> usize {
    Forecast::new(model, settings).chains(Hardware::of(device))
}

/// The precision to start in.
pub(super) fn precision(model: &Model, settings: &Settings, device: &Device, chains: usize) -> Precision {
    let steps = TYPICAL_EXCESS * Forecast::new(model, settings).steps(chains);
    let core_seconds = chains.next_multiple_of(device.lanes()) as f64 * steps * step_cost(model) / CORE_RATE;
    let brief = device.kind() == DeviceKind::Cpu && core_seconds < CHECK_SECONDS;
    let wanted = settings.precision.unwrap_or(if brief { Precision::F64 } else { Precision::F32 });
    model.exact_enough(device, wanted).1
}

/// Whether a kernel should have a second copy of the model, for the steps that need no value.
pub(super) fn repays_inner_copy(forecast: Forecast, hardware: Hardware, chains: usize) -> bool {
    let seconds = || TYPICAL_EXCESS * forecast.steps(chains) * forecast.step_seconds(hardware, chains);
    hardware.kind != DeviceKind::Gpu || INNER_COPY_SAVING * seconds() > INNER_COPY_SECONDS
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
