//! Chains that outlive any one kernel: they can change sampler, precision and device in mid-run.
//!
//! While they may fall back to the CPU, the host keeps a copy of their last good state, and every operation that a
//! device fault interrupts is repeated from that copy. Nothing that the faulty device returned is used.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{Advance, Block, Config, Ensemble, EnsembleError, Metric, ModelKernel, Points, SamplerKernel, Suspect};
use crate::error::{Error, Result};
use crate::exec::{Device, DeviceKind};

/// Makes a model's code for a configuration and a device.
pub type KernelSource<'a> = Box<dyn Fn(&Config, &Device) -> Result<ModelKernel> + 'a>;

/// All that the next transition depends on, besides the kernel and the seed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub positions: Vec<f64>,
    pub metric: Metric,
    pub step_sizes: Vec<f64>,
    pub iteration: u64,
}

impl Snapshot {
    fn of(ensemble: &mut Ensemble) -> Result<Self, EnsembleError> {
        Ok(Self {
            positions: if ensemble.is_placed() { ensemble.points()?.positions } else { Vec::new() },
            metric: ensemble.metric()?,
            step_sizes: ensemble.step_sizes()?,
            iteration: ensemble.iteration(),
        })
    }

    fn restore(&self, ensemble: &mut Ensemble) -> Result<(), EnsembleError> {
        ensemble.set_metric(self.metric.clone())?;
        ensemble.set_iteration(self.iteration);
        if !self.step_sizes.is_empty() {
            ensemble.set_step_sizes(&self.step_sizes)?;
        }
        if !self.positions.is_empty() {
            ensemble.set_positions(&self.positions)?;
        }
        Ok(())
    }
}

/// What to do about a fault of the device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnFault {
    Fail,
    UseCpu,
}

/// An [`Ensemble`], with the methods of the same names, that is loaded again whenever it has to be.
pub struct Chains<'a> {
    loader: Loader<'a>,
    ensemble: Ensemble,
    /// Kept up only while there is somewhere to fall back to.
    last_good: Snapshot,
}

struct Loader<'a> {
    source: KernelSource<'a>,
    device: Device,
    on_fault: OnFault,
    /// Says why the device was left, until someone has been told.
    fault: Option<String>,
    seconds: f64,
}

impl<'a> Chains<'a> {
    pub fn load(source: KernelSource<'a>, device: Device, config: Config, on_fault: OnFault) -> Result<Self> {
        let mut loader = Loader { source, device, on_fault, fault: None, seconds: 0.0 };
        let last_good = Snapshot::default();
        Ok(Self { ensemble: loader.load(config, &last_good)?, loader, last_good })
    }

    /// Goes on from the same state with another kernel.
    pub fn reconfigure(&mut self, config: Config) -> Result<()> {
        let snapshot = self.snapshot()?;
        if !self.loader.device.has_f64() && config.precision != self.config().precision {
            self.loader.device = Device::cpu();
        }
        self.ensemble = self.loader.load(config, &snapshot)?;
        Ok(())
    }

    /// A job for another thread, after which `device` has the present kernel compiled.
    pub fn compiler(&self, device: &Device) -> Result<impl FnOnce() + Send + use<>> {
        let (model, device, config) = ((self.loader.source)(&self.config(), device)?, device.clone(), self.config());
        // Loading meets any failure again.
        Ok(move || {
            _ = SamplerKernel::join(model, &device, config).map(|joined| device.load(&joined.kernel, config.chains))
        })
    }

    /// Goes on from the same state on another device.
    pub fn move_to(&mut self, device: Device) -> Result<()> {
        self.last_good = self.snapshot()?;
        self.loader.device = device;
        self.ensemble = self.loader.load(self.config(), &self.last_good)?;
        Ok(())
    }

    pub fn device(&self) -> &Device {
        &self.loader.device
    }

    /// The time spent compiling kernels.
    pub fn load_seconds(&self) -> f64 {
        self.loader.seconds
    }

    /// Says, once, that the device failed and was left for the CPU.
    pub fn take_fault(&mut self) -> Option<String> {
        self.loader.fault.take()
    }

    pub fn config(&self) -> Config {
        *self.ensemble.config()
    }

    pub fn count(&self) -> usize {
        self.ensemble.chains()
    }

    pub fn iteration(&self) -> u64 {
        self.ensemble.iteration()
    }

    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.guarded(Snapshot::of)
    }

    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.mirror(|good| good.clone_from(snapshot));
        self.guarded(|ensemble| snapshot.restore(ensemble))
    }

    pub fn points(&mut self) -> Result<Points> {
        self.guarded(Ensemble::points)
    }

    pub fn set_positions(&mut self, positions: &[f64]) -> Result<Points> {
        self.mirror(|good| good.positions = positions.to_vec());
        self.guarded(|ensemble| ensemble.set_positions(positions))
    }

    pub fn try_positions(
        &mut self,
        positions: &[f64],
        most_passes: f64,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Option<Points>> {
        let points = self.guarded(|ensemble| ensemble.try_positions(positions, most_passes, cancelled))?;
        self.mirror(|good| good.positions = positions.to_vec());
        Ok(points)
    }

    pub fn forget_positions(&mut self) {
        self.last_good.positions.clear();
        self.ensemble.forget_positions();
    }

    pub fn take_suspects(&mut self) -> Result<Vec<Suspect>> {
        self.guarded(Ensemble::take_suspects)
    }

    pub fn metric(&mut self) -> Result<Metric> {
        self.guarded(Ensemble::metric)
    }

    pub fn set_metric(&mut self, metric: &Metric) -> Result<()> {
        self.mirror(|good| good.metric = metric.clone());
        self.guarded(|ensemble| ensemble.set_metric(metric.clone()))
    }

    pub fn averaged_step_sizes(&mut self) -> Result<Vec<f64>> {
        self.guarded(Ensemble::averaged_step_sizes)
    }

    pub fn set_step_sizes(&mut self, step_sizes: &[f64]) -> Result<()> {
        self.mirror(|good| good.step_sizes = step_sizes.to_vec());
        self.guarded(|ensemble| ensemble.set_step_sizes(step_sizes))
    }

    pub fn advance(&mut self, advance: &Advance, cancelled: &dyn Fn() -> bool) -> Result<Block> {
        let is_mirrored = self.loader.may_fall_back();
        let (block, snapshot) = self.guarded(|ensemble| {
            let block = ensemble.advance(advance, cancelled)?;
            Ok((block, if is_mirrored { Snapshot::of(ensemble)? } else { Snapshot::default() }))
        })?;
        self.last_good = snapshot;
        Ok(block)
    }

    fn mirror(&mut self, change: impl FnOnce(&mut Snapshot)) {
        if self.loader.may_fall_back() {
            change(&mut self.last_good);
        }
    }

    fn guarded<T>(&mut self, operation: impl Fn(&mut Ensemble) -> Result<T, EnsembleError>) -> Result<T> {
        loop {
            match operation(&mut self.ensemble) {
                Ok(value) => return Ok(value),
                Err(error) => self.loader.fall_back(error)?,
            }
            self.ensemble = self.loader.load(self.config(), &self.last_good)?;
        }
    }
}

impl Loader<'_> {
    fn load(&mut self, config: Config, snapshot: &Snapshot) -> Result<Ensemble> {
        let started = Instant::now();
        let ensemble = loop {
            let joined = SamplerKernel::join((self.source)(&config, &self.device)?, &self.device, config);
            let loaded = joined.and_then(|joined| Ensemble::load(joined, &self.device));
            match loaded.and_then(|mut ensemble| snapshot.restore(&mut ensemble).map(|()| ensemble)) {
                Ok(ensemble) => break ensemble,
                Err(error) => self.fall_back(error)?,
            }
        };
        self.seconds += started.elapsed().as_secs_f64();
        Ok(ensemble)
    }

    fn may_fall_back(&self) -> bool {
        self.on_fault == OnFault::UseCpu && self.device.kind() != DeviceKind::Cpu
    }

    /// Moves to the CPU if that is allowed and may cure `error`; otherwise fails with it.
    fn fall_back(&mut self, error: EnsembleError) -> Result<()> {
        match error {
            EnsembleError::Exec(fault) if fault.is_device_fault() && self.may_fall_back() => {
                let name = self.device.name();
                self.fault = Some(format!("{name} failed ({fault}); going on from its last good state on the CPU"));
                self.device = Device::cpu();
                Ok(())
            }
            EnsembleError::Exec(fault) => Err(fault.into()),
            EnsembleError::Refused(reason) => Err(Error::Settings(reason)),
        }
    }
}
