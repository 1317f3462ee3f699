//! The main job: sampling a model.

use std::path::Path;
use std::time::Instant;

use super::arguments::{ModelFiles, Sample};
use super::files::{initial_values, radius};
use super::progress::Watcher;
use super::{Status, many, results};
use crate::data::Data;
use crate::error::{Error, Result};
use crate::model::Options;
use crate::run::{self, MetricChoice, Settings};

pub(super) fn run(files: &ModelFiles, options: &Sample) -> Result<Status> {
    let start = Instant::now();
    super::start_threads(options.hardware.threads)?;
    if files.data.len() > 1 && (options.resume || options.show.report.is_some()) {
        return Err(Error::Settings("--resume and --report take one data file at a time".into()));
    }
    let stored = options.keep.output.as_deref().filter(|_| options.resume).map(Settings::stored).transpose()?;
    let mut settings = overlay(options, stored.unwrap_or_default())?;
    settings.validate().map_err(Error::Settings)?;
    results::check_report(&options.show, options.resume)?;
    let seed = settings.seed_or_random();
    settings.seed = Some(seed);
    if files.data.len() > 1 {
        return many::run(files, options, &settings);
    }

    let compiling = Options { seed, keep_bounds: settings.keeps_bounds(), ..Options::default() };
    let model = settings.device.opening(|| files.load_only(compiling, &settings.variables))?;
    settings.init = initial_values(&model, &options.init)?.unwrap_or(settings.init);
    settings.output = options.keep.target(options.show.force, options.resume);
    files.spare(&model, &other_inputs(options), settings.output.as_ref(), &options.show)?;
    let fit = run::sample(&model, &settings, &mut Watcher::start(options.quiet))?;
    results::conclude(fit, start, &options.show)
}

/// The files that a run may read besides its model's.
pub(super) fn other_inputs(options: &Sample) -> Vec<String> {
    options.init.iter().chain(&options.metric).cloned().collect()
}

/// `base`, with each option that was given in place of its own.
fn overlay(options: &Sample, base: Settings) -> Result<Settings> {
    Ok(Settings {
        chains: options.chains.or(base.chains),
        warmup: options.warmup.or(base.warmup),
        draws: options.draws.or(base.draws.filter(|_| options.target_ess.is_none() && options.target_rhat.is_none())),
        thin: options.thin.or(base.thin),
        target_ess: options.target_ess.unwrap_or(base.target_ess),
        target_rhat: options.target_rhat.or(base.target_rhat),
        max_seconds: options.max_seconds,
        max_gradients: options.max_gradients.unwrap_or(base.max_gradients),
        sampler: options.sampler.unwrap_or(base.sampler),
        adapt: options.adapt.unwrap_or(base.adapt),
        search: options.search.unwrap_or(base.search),
        reparameterize: options.reparameterize.unwrap_or(base.reparameterize),
        bounds: options.bounds.unwrap_or(base.bounds),
        step_size: options.step_size.or(base.step_size),
        steps: options.steps.or(base.steps),
        target_accept: options.target_accept.or(base.target_accept),
        max_depth: options.max_depth.unwrap_or(base.max_depth),
        metric: options.metric.as_deref().map_or(Ok(base.metric), metric)?,
        init: radius(&options.init).unwrap_or(base.init),
        device: options.hardware.device.unwrap_or(base.device),
        precision: options.hardware.precision.map_or(base.precision, |choice| choice.fixed()),
        seed: options.seed.or(base.seed),
        evidence: options.evidence || base.evidence,
        variables: Some(options.keep.variables()).filter(|names| !names.is_empty()).unwrap_or(base.variables),
        labels: options.keep.labels()?.unwrap_or(base.labels),
        memory: options.memory.map_or(base.memory, |megabytes| megabytes.saturating_mul(1 << 20)),
        summaries_only: options.memory.is_none(),
        ..base
    })
}

fn metric(text: &str) -> Result<MetricChoice> {
    match MetricChoice::named(text) {
        Err(unknown) if !text.contains(['.', '/', '\\']) && !Path::new(text).exists() => Err(unknown),
        Err(_) => MetricChoice::from_data(&Data::read(Path::new(text))?),
        named => named,
    }
}
