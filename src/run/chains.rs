//! The chains of a run, which outlive any one kernel: they can change precision, sampler and device in mid-run.
//!
//! Where the run may fall back to the CPU, the host keeps a copy of the chains' last good state, and every operation
//! that a device fault interrupts is repeated from that copy. Nothing that the faulty device returned is used.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::watch::Watch;
use super::{BoundsChoice, DeviceChoice, Settings};
use crate::ensemble::{
    Advance, Block, Bounds, Config, Ensemble, EnsembleError, Metric, Points, Sampler, SamplerKernel,
};
use crate::error::{Error, Result};
use crate::exec::{Device, DeviceKind, Precision};
use crate::model::Model;

/// All that the next transition depends on, besides the kernel and the seed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Saved {
    pub positions: Vec<f64>,
    pub metric: Metric,
    pub step_sizes: Vec<f64>,
    pub iteration: u64,
}

impl Saved {
    fn of(ensemble: &mut Ensemble) -> Result<Self, EnsembleError> {
        Ok(Self {
            positions: ensemble.points()?.positions,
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

pub(super) struct Chains<'a> {
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub watch: Watch<'a>,
    pub device: Device,
    /// Time spent compiling kernels.
    pub load_seconds: f64,
    ensemble: Ensemble,
    /// Kept only while there is somewhere to fall back to.
    last_good: Option<Saved>,
}

impl<'a> Chains<'a> {
    pub fn new(
        model: &'a Model,
        settings: &'a Settings,
        mut watch: Watch<'a>,
        mut device: Device,
        config: Config,
    ) -> Result<Self> {
        let started = Instant::now();
        let ensemble = load(model, settings, &mut watch, &mut device, config, &Saved::default())?;
        let last_good = may_fall_back(settings, &device).then(Saved::default);
        Ok(Self { model, settings, watch, device, load_seconds: started.elapsed().as_secs_f64(), ensemble, last_good })
    }

    pub fn config(&self) -> Config {
        *self.ensemble.config()
    }

    pub fn count(&self) -> usize {
        self.ensemble.chains()
    }

    /// The number of continuous coordinates.
    pub fn dimension(&self) -> usize {
        self.ensemble.dimension()
    }

    /// The number of coordinates, int parameters included.
    pub fn coordinates(&self) -> usize {
        self.ensemble.coordinates()
    }

    pub fn iteration(&self) -> u64 {
        self.ensemble.iteration()
    }

    pub fn save(&mut self) -> Result<Saved> {
        self.guarded(|ensemble, _| Saved::of(ensemble))
    }

    pub fn restore(&mut self, saved: &Saved) -> Result<()> {
        self.mirror(|good| good.clone_from(saved));
        self.guarded(|ensemble, _| saved.restore(ensemble))
    }

    pub fn points(&mut self) -> Result<Points> {
        self.guarded(|ensemble, _| ensemble.points())
    }

    pub fn set_positions(&mut self, positions: &[f64]) -> Result<Points> {
        self.mirror(|good| good.positions = positions.to_vec());
        self.watch.progress.gradients += self.count() as u64;
        self.guarded(|ensemble, _| ensemble.set_positions(positions))
    }

    /// Moves each chain to where chain `sources[chain]` is.
    pub fn copy_positions(&mut self, sources: &[usize]) -> Result<()> {
        let positions = self.points()?.positions;
        let rows = positions.chunks(sources.len());
        self.set_positions(&rows.flat_map(|row| sources.iter().map(|&source| row[source])).collect::<Vec<_>>())
            .map(drop)
    }

    pub fn metric(&mut self) -> Result<Metric> {
        self.guarded(|ensemble, _| ensemble.metric())
    }

    pub fn set_metric(&mut self, metric: &Metric) -> Result<()> {
        self.mirror(|good| good.metric = metric.clone());
        self.guarded(|ensemble, _| ensemble.set_metric(metric.clone()))
    }

    /// Each chain's step size, or what its dual averaging has settled on.
    pub fn step_sizes(&mut self) -> Result<Vec<f64>> {
        self.guarded(|ensemble, _| ensemble.averaged_step_sizes())
    }

    pub fn set_step_sizes(&mut self, step_sizes: &[f64]) -> Result<()> {
        self.mirror(|good| good.step_sizes = step_sizes.to_vec());
        self.guarded(|ensemble, _| ensemble.set_step_sizes(step_sizes))
    }

    pub fn set_step_size(&mut self, step_size: f64) -> Result<()> {
        self.set_step_sizes(&vec![step_size; self.count()])
    }

    /// Makes the transitions asked for, or with `stoppable` as many as come before a cancellation or the deadline.
    pub fn advance(&mut self, advance: &Advance, stoppable: bool) -> Result<Block> {
        let mirrored = self.last_good.is_some();
        let (block, saved) = self.guarded(|ensemble, watch| {
            let stop = || stoppable && (watch.cancelled() || watch.is_late(watch.progress.phase));
            let block = ensemble.advance(advance, &stop)?;
            Ok((block, mirrored.then(|| Saved::of(ensemble)).transpose()?))
        })?;
        self.mirror(|good| *good = saved.unwrap_or_default());
        self.watch.advanced(block.iterations, block.gradients);
        self.rule_on_faults()?;
        Ok(block)
    }

    /// Fails if the kernel has met a real fault since the last call.
    pub fn rule_on_faults(&mut self) -> Result<()> {
        let suspects = self.guarded(|ensemble, _| ensemble.take_suspects())?;
        super::audit::rule_on(self.model, &suspects, self.watch.progress.phase)
    }

    pub fn switch_sampler(&mut self, sampler: Sampler) -> Result<()> {
        let saved = self.save()?;
        self.reload(Config { sampler, ..self.config() }, &saved)
    }

    /// Goes on in f64, on the CPU if the adapter has none, and says why.
    pub fn raise_precision(&mut self, reason: &str) -> Result<()> {
        let saved = self.save()?;
        let moves = !self.device.has_f64();
        let place = if moves { format!(" on the CPU, since {} has none", self.device.name()) } else { String::new() };
        self.watch.note(format!("{reason}; going on in f64{place}"));
        if moves {
            self.device = Device::cpu();
        }
        self.reload(Config { precision: Precision::F64, ..self.config() }, &saved)
    }

    fn reload(&mut self, config: Config, saved: &Saved) -> Result<()> {
        let started = Instant::now();
        self.ensemble = load(self.model, self.settings, &mut self.watch, &mut self.device, config, saved)?;
        self.load_seconds += started.elapsed().as_secs_f64();
        if self.device.kind() == DeviceKind::Cpu {
            self.last_good = None;
        }
        Ok(())
    }

    fn mirror(&mut self, change: impl FnOnce(&mut Saved)) {
        self.last_good.as_mut().map(change);
    }

    fn guarded<T>(&mut self, operation: impl Fn(&mut Ensemble, &Watch) -> Result<T, EnsembleError>) -> Result<T> {
        let error = match operation(&mut self.ensemble, &self.watch) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        fall_back(self.settings, &mut self.watch, &mut self.device, error)?;
        let good = self.last_good.take().unwrap_or_default();
        self.reload(self.config(), &good)?;
        self.guarded(operation)
    }
}

/// The kernel's configuration for these settings.
pub(super) fn config(settings: &Settings, sampler: Sampler, precision: Precision, chains: usize, seed: u64) -> Config {
    let bounds = match settings.bounds {
        BoundsChoice::Transform => Bounds::Transform,
        BoundsChoice::Bounce => Bounds::Bounce,
        BoundsChoice::Reject => Bounds::Reject,
    };
    Config { sampler, precision, bounds, chains, seed, max_depth: settings.max_depth as u32 }
}

fn load(
    model: &Model,
    settings: &Settings,
    watch: &mut Watch,
    device: &mut Device,
    config: Config,
    saved: &Saved,
) -> Result<Ensemble> {
    loop {
        let team = if config.sampler == Sampler::Rmhmc { 1 } else { model.team(device, config.chains) };
        let program = SamplerKernel::join(model.target(&config, team)?, device, config);
        let loaded = program.and_then(|program| Ensemble::load(program, device));
        match loaded.and_then(|mut ensemble| saved.restore(&mut ensemble).map(|()| ensemble)) {
            Ok(ensemble) => return Ok(ensemble),
            Err(error) => fall_back(settings, watch, device, error)?,
        }
    }
}

fn may_fall_back(settings: &Settings, device: &Device) -> bool {
    settings.device == DeviceChoice::Auto && device.kind() != DeviceKind::Cpu
}

/// Replaces `device` with the CPU if that is allowed and may cure `error`; otherwise fails with it.
fn fall_back(settings: &Settings, watch: &mut Watch, device: &mut Device, error: EnsembleError) -> Result<()> {
    match error {
        EnsembleError::Exec(fault) if fault.is_device_fault() && may_fall_back(settings, device) => {
            watch.note(format!("{} failed ({fault}); going on from its last good state on the CPU", device.name()));
            *device = Device::cpu();
            Ok(())
        }
        EnsembleError::Exec(fault) => Err(Error::Device(fault.to_string())),
        EnsembleError::Refused(reason) => Err(Error::Settings(reason)),
    }
}
