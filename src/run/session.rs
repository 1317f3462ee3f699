//! What a method without Markov chains has of a run: its seed and device, its limits, and its observer.

use std::cell::{OnceCell, RefCell};
use std::time::{Duration, Instant};

use super::budget::Budget;
use super::observer::Reporter;
use super::starts::Starts;
use super::{DeviceChoice, Observer, Phase, Settings};
use crate::approximate::{Landscape, Terrain, Watch};
use crate::ensemble::Points;
use crate::error::{Error, Result};
use crate::exec::{Device, DeviceKind, Precision};
use crate::fit::{DeviceUsed, Limit, Record, Seconds};
use crate::model::batch::ANY_PASSES;
use crate::model::{Model, column};

/// How long after a cancellation a method may still take to put what it has in order.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Session<'a> {
    pub settings: &'a Settings,
    pub seed: u64,
    budget: Budget,
    reporter: RefCell<Reporter<'a>>,
    /// The phase whose share of the time the fitting may take.
    fitting: Phase,
    /// When a cancellation was first seen.
    cancelled_at: OnceCell<Instant>,
    /// Where the density is evaluated.
    device: RefCell<Device>,
}

impl<'a> Session<'a> {
    pub fn new(settings: &'a Settings, observer: &'a mut dyn Observer, started: Instant) -> Self {
        let mut reporter = Reporter::new(observer, 1);
        reporter.enter(Phase::Fitting, 0, None);
        Self {
            settings,
            seed: settings.seed_or_random(),
            budget: Budget::new(settings, 1, started),
            reporter: reporter.into(),
            fitting: Phase::Fitting,
            cancelled_at: OnceCell::new(),
            device: Device::cpu().into(),
        }
    }

    /// Lets the fitting take all the time, for a method that has nothing to draw.
    pub fn only_fitting(self) -> Self {
        Self { fitting: Phase::Sampling, ..self }
    }

    /// The model's density on the device that was asked for, or on the CPU if that cannot compute it in f64.
    pub fn landscape<'b>(&'b self, model: &'b Model) -> Result<Landscape<'b>> {
        let named = self.settings.device.open()?;
        let (nearest, _) = model.exact_enough(&named, Precision::F64);
        let device = if nearest.has_f64() { nearest } else { Device::cpu() };
        if device.kind() != named.kind() {
            self.note(format!("{} cannot compute this model in f64, so it runs on the CPU", named.name()));
        }
        self.device.replace(device.clone());
        Ok(Landscape::new(model, device, self))
    }

    /// The density on the CPU, for a method whose work is all in the generated quantities.
    pub fn landscape_for_outputs<'b>(&'b self, model: &'b Model) -> Result<Landscape<'b>> {
        if self.settings.device != DeviceChoice::Auto && self.settings.device.open()?.kind() != DeviceKind::Cpu {
            self.note("generated quantities are always computed in f64 on the CPU".into());
        }
        Ok(Landscape::new(model, Device::cpu(), self))
    }

    /// So many points at which the log density and its gradient are finite, found as a sampler finds its starts.
    pub fn starts(&self, landscape: &mut Landscape, count: usize) -> Result<Vec<Vec<f64>>> {
        let mut starts = Starts::seeded(landscape.model, &self.settings.init, count, self.seed)?;
        let points = |starts: &Starts| Vec::from_iter((0..count).map(|at| column(starts.positions(), count, at)));
        while starts.redraw() {
            landscape.most_passes = starts.most_passes().min(ANY_PASSES);
            let log_densities = landscape.heights(&points(&starts))?.iter().map(|height| height.log_density).collect();
            starts.judge(&Points { log_densities, ..Points::default() });
        }
        landscape.allow_any_cost();
        let shared = (!starts.failed().is_empty()).then(|| starts.share(landscape.model)).transpose()?;
        shared
            .or(starts.note())
            .into_iter()
            .chain(super::unheeded::of_init(self.settings, count))
            .for_each(|note| self.note(note));
        Ok(points(&starts))
    }

    pub fn note(&self, message: String) {
        self.reporter.borrow_mut().note(message);
    }

    pub fn is_cancelled(&self) -> bool {
        self.reporter.borrow().cancelled()
    }

    /// Whether to stop drawing.
    pub fn is_over(&self) -> bool {
        self.is_cancelled() || self.budget.is_late(Phase::Sampling)
    }

    pub fn seconds(&self) -> f64 {
        self.budget.seconds()
    }

    /// Reports that so many chains have made `done` of their `planned` draws.
    pub fn drew(&self, chains: usize, done: usize, planned: usize) {
        let mut reporter = self.reporter.borrow_mut();
        reporter.progress.chains = chains;
        reporter.enter(Phase::Sampling, done, Some(planned));
        reporter.advanced(0, 0);
    }

    /// Says so if what interrupted the work was the end of its time.
    pub fn explain(&self, error: Error) -> Error {
        match error {
            Error::Interrupted if !self.is_cancelled() => {
                Error::Sampling("the run reached --max-seconds before it had a result; allow more time".into())
            }
            other => other,
        }
    }

    /// The record of a run of one chain that has drawn nothing yet.
    pub fn record(&self, model: &Model, sampler: &str, settings: &impl serde::Serialize) -> Record {
        let device = self.device.borrow();
        let kind = if device.kind() == DeviceKind::Cpu { "cpu" } else { "gpu" };
        Record {
            seeds: vec![self.seed],
            settings: serde_json::to_value(settings).unwrap_or_default(),
            device: DeviceUsed { name: device.name(), kind: kind.into() },
            precision: Precision::F64.name().into(),
            sampler: sampler.into(),
            chains: 1,
            thin: 1,
            step_size: f64::NAN,
            accept_rate: f64::NAN,
            seconds: Seconds { compile: model.compile_seconds(), warmup: self.seconds(), ..Seconds::default() },
            ..Record::default()
        }
    }

    /// Brings a record up to date.
    pub fn update(&self, record: &mut Record) {
        record.notes.clone_from(&self.reporter.borrow().notes);
        record.interrupted = self.is_cancelled();
        record.limit = self.budget.is_late(Phase::Sampling).then_some(Limit::Seconds);
        record.seconds.total = record.seconds.compile + self.seconds();
    }
}

impl Watch for Session<'_> {
    fn is_late(&self) -> bool {
        self.is_cancelled() || self.budget.is_late(self.fitting)
    }

    fn must_stop(&self) -> bool {
        self.budget.is_overdue() || self.is_cancelled() && self.cancelled_at.get_or_init(Instant::now).elapsed() > GRACE
    }

    fn advanced(&self, evaluations: u64) {
        self.reporter.borrow_mut().advanced(1, evaluations);
    }
}
