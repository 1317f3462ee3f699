//! A run from start to verdict: placement, initialisation, warm-up, sampling and stopping.
//!
//! The driver acts. The other modules, and the strategies of warm-up, decide or keep account.
//!
//! Every decision here is made on the host in f64, from the draws and from counts of operations, and never from the
//! clock: the same seed, chain count, build and device give the same draws. [`Settings::max_seconds`] is the one
//! exception. `docs/diagnostics.md` describes the warm-up and the verdict.

mod audit;
mod budget;
mod checkpoint;
mod collector;
mod draw_counts;
mod driver;
mod exploration;
mod forecast;
mod hurry;
mod initial_values;
mod many;
mod measure;
mod metric_choice;
mod observer;
mod outlet;
mod placement;
mod precision;
mod reparameterization;
mod session;
mod settings;
mod simulation;
mod starts;
mod state;
mod stopping;
mod storage;
mod summit;
mod unheeded;

use std::time::Instant;

pub use many::sample_each;
#[doc(hidden)]
pub use measure::{Throughput, measure};
pub use metric_choice::MetricChoice;
pub use observer::{Observer, Phase, Progress};
pub(crate) use outlet::Outlet;
pub(crate) use session::Session;
pub use settings::{BoundsChoice, DeviceChoice, Init, ReparameterizeChoice, SamplerChoice, SearchChoice, Settings};

pub use crate::adapt::Adapt;
use crate::adapt::Tuning;
use crate::error::{Error, Result};
use crate::exec::Device;
pub use crate::exec::Precision;
use crate::fit::{Fit, Method};
use crate::model::Model;
use driver::{Driver, Job, Views};
use state::State;
use storage::{Storage, Stored};

/// Samples a model's posterior, until the draws can be trusted or it is clear that they cannot.
///
/// A run that does not converge is no error: [`Fit::converged`] and [`Fit::problems`] say so. When the observer cancels
/// the run, the fit holds what was drawn, or the error is [`Error::Interrupted`] if that was nothing.
pub fn sample(model: &Model, settings: &Settings, observer: &mut dyn Observer) -> Result<Fit> {
    let started = Instant::now();
    settings.validate().map_err(Error::Settings)?;
    run(None, model, settings, observer, started)
}

/// Like [`sample`], on a device that the caller has chosen. If it fails and [`Settings::device`] is `Auto`, the run goes
/// on on the CPU.
#[doc(hidden)]
pub fn sample_on(device: Device, model: &Model, settings: &Settings, observer: &mut dyn Observer) -> Result<Fit> {
    settings.validate().map_err(Error::Settings)?;
    run(Some(device), model, settings, observer, Instant::now())
}

fn run(
    device: Option<Device>,
    model: &Model,
    settings: &Settings,
    observer: &mut dyn Observer,
    started: Instant,
) -> Result<Fit> {
    let is_placed = device.is_none();
    let device = device.map_or_else(|| placement::device(model, settings), Ok)?;
    let (device, _) = model.exact_enough(&device, Precision::F32);
    let recompiled = settings.recompile(model)?;
    let model = recompiled.as_ref().unwrap_or(model);
    if settings.evidence {
        // A prior that has no evidence is refused before anything is sampled or replaced.
        model.instance().normalisation()?;
    }
    if simulation::applies(model, settings) {
        return simulation::run(model, settings, observer, started);
    }
    let source = storage::source(model, Method::Sample, settings)?;
    let shown = Vec::from_iter(source.columns.iter().map(|column| column.is_among(&settings.variables)));
    let opened = settings.output.as_ref().map(|target| Storage::open(target, source, shown)).transpose()?;
    let (mut storage, resumed) = opened.unzip();
    let stored = resumed.flatten().map(|resumed| storage::decode(resumed, settings)).transpose()?;
    let views = &Views::default();
    let job = Job { model, views, settings, observer, device, is_placed, storage: storage.as_mut(), started };
    let outcome = drive(job, stored);
    if let (Err(error), Some(storage)) = (&outcome, &mut storage) {
        // If even this cannot be written, the store still has no verdict, and so is not trusted.
        storage.writer.fail(error).ok();
    }
    let mut fit = outcome?.showing(&settings.variables);
    fit.source.labels = settings.labels.clone();
    Ok(fit)
}

fn drive(job: Job, stored: Option<Stored>) -> Result<Fit> {
    let (state, stored_notes) = match stored {
        Some(Stored { mut state, notes }) => {
            (_, state.config.precision) = job.model.exact_enough(&job.device, state.config.precision);
            (state, Some(notes))
        }
        None => {
            let state = first_state(job.model, job.settings, &job.device)?;
            job.storage.iter().try_for_each(|storage| storage.writer.check_room(state.config.chains))?;
            (state, None)
        }
    };
    let needs_f64 = state.config.precision == Precision::F32 || job.settings.search != SearchChoice::Off;
    job.model.preloading(needs_f64, || {
        let mut driver = Driver::new(job, state)?;
        match stored_notes {
            Some(notes) => driver.resume(notes)?,
            None => driver.begin()?,
        }
        driver.finish()
    })
}

fn first_state(model: &Model, settings: &Settings, device: &Device) -> Result<State> {
    let chains = placement::chains(model, settings, device);
    let precision = placement::precision(model, settings, device, chains);
    let seed = settings.seed_or_random();
    let tuning = Tuning::new(&settings.task(model, chains)?);
    Ok(State::new(settings.config(tuning.transition.sampler, precision, chains, seed), tuning))
}
