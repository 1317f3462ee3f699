//! A run from start to verdict: placement, initialisation, warm-up, sampling and stopping.
//!
//! Every decision here is made on the host in f64, from the draws and from counts of operations, and never from the
//! clock: the same seed, chain count, build and device give the same draws. [`Settings::max_seconds`] is the one
//! exception. `docs/diagnostics.md` describes the warm-up and the verdict.

mod audit;
mod chains;
mod checkpoint;
mod given;
mod init;
mod keeper;
mod kept;
mod measure;
mod observer;
mod placement;
mod precision;
mod sampling;
mod settings;
mod stopping;
mod storage;
mod warmup;
mod watch;

use std::time::Instant;

pub use measure::{Throughput, measure};
pub use observer::{Observer, Phase, Progress};
pub use settings::{Adapt, BoundsChoice, DeviceChoice, Init, MetricChoice, SamplerChoice, Settings};

use crate::error::{Error, Result};
use crate::exec::{Device, Precision};
use crate::fit::Fit;
use crate::model::{Model, Options};
use chains::Chains;
use checkpoint::Checkpoint;
use sampling::Run;
use storage::Storage;

/// Samples a model's posterior, until the draws can be trusted or it is clear that they cannot.
///
/// A run that does not converge is no error: [`Fit::converged`] and [`Fit::problems`] say so. When the observer cancels
/// the run, the fit holds what was drawn, or the error is [`Error::Interrupted`] if that was nothing.
pub fn sample(model: &Model, settings: &Settings, observer: &mut dyn Observer) -> Result<Fit> {
    let started = Instant::now();
    settings.validate().map_err(Error::Settings)?;
    run(placement::device(model, settings)?, model, settings, observer, started)
}

/// Like [`sample`], on a device that the caller has chosen. If it fails and [`Settings::device`] is `Auto`, the run goes
/// on on the CPU.
pub fn sample_on(device: Device, model: &Model, settings: &Settings, observer: &mut dyn Observer) -> Result<Fit> {
    settings.validate().map_err(Error::Settings)?;
    run(device, model, settings, observer, Instant::now())
}

fn run(
    device: Device,
    model: &Model,
    settings: &Settings,
    observer: &mut dyn Observer,
    started: Instant,
) -> Result<Fit> {
    let (device, _) = model.exact_enough(&device, Precision::F32);
    let recompiled = with_bounds(model, settings)?;
    let model = recompiled.as_ref().unwrap_or(model);
    let source = model.source();
    let opened = settings.output.as_ref().map(|target| Storage::open(target, &source, settings)).transpose()?;
    let (storage, earlier) = opened.unzip();
    let (state, notes) = earlier.flatten().unzip();
    let state = state.unwrap_or_else(|| first_state(model, settings, &device));
    let mut run = Run::new(prepare(model, settings, observer, device, &state, started)?, state, storage);
    match notes {
        Some(notes) => run.resume(notes)?,
        None => run.begin()?,
    }
    run.finish(source)
}

/// The model compiled afresh, if its treatment of bounds is not the one that the settings ask for.
fn with_bounds(model: &Model, settings: &Settings) -> Result<Option<Model>> {
    let keep_bounds = settings.bounds != BoundsChoice::Transform;
    let differs = keep_bounds != model.options().keep_bounds;
    differs.then(|| model.with_options(Options { keep_bounds, ..model.options() })).transpose()
}

fn first_state(model: &Model, settings: &Settings, device: &Device) -> Checkpoint {
    let chains = placement::chains(model, settings, device);
    let seed = settings.seed.unwrap_or_else(|| rand::random::<u32>().into());
    let (sampler, precision) =
        (warmup::first_sampler(settings, chains), placement::precision(model, settings, device, chains));
    Checkpoint::new(chains, seed, sampler, precision, warmup::Tuning::new(settings))
}

/// Loads the kernel that `state` calls for.
fn prepare<'a>(
    model: &'a Model,
    settings: &'a Settings,
    observer: &'a mut dyn Observer,
    device: Device,
    state: &Checkpoint,
    started: Instant,
) -> Result<Chains<'a>> {
    let config = chains::config(settings, state.sampler, state.precision, state.chains, state.seed);
    let watch = watch::Watch::new(observer, settings, state.chains, started);
    // The kernels that are needed later load meanwhile, on a thread that would be idle.
    rayon::in_place_scope(|scope| {
        scope.spawn(|_| _ = model.preload(config.precision == Precision::F32));
        Chains::new(model, settings, watch, device, config)
    })
}
