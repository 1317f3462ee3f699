//! The main job: sampling a model.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::arguments::{ModelFiles, Sample};
use super::progress::Watcher;
use super::{Status, results};
use crate::data::Data;
use crate::error::{Error, Result};
use crate::fit::Record;
use crate::model::{Model, Options};
use crate::output::{self, Format, Target};
use crate::run::{self, Init, MetricChoice, Settings};

pub(super) fn run(files: &ModelFiles, options: &Sample) -> Result<Status> {
    let start = Instant::now();
    options.hardware.start_threads()?;
    let stored = options.output.as_deref().filter(|_| options.resume).map(output::stored_record).transpose()?;
    let mut settings = overlay(options, stored.as_ref().map_or_else(|| Ok(Settings::default()), settings_of)?)?;
    settings.validate().map_err(Error::Settings)?;
    results::check_report(&options.show, options.resume)?;

    // A drawn seed is short enough to type back in.
    let seed = *settings.seed.get_or_insert_with(|| rand::random::<u32>().into());
    let model = files.load(Options { seed, keep_bounds: settings.keeps_bounds(), ..Options::default() })?;
    if !options.init.is_empty() && radius(&options.init).is_none() {
        settings.init = initial_values(&model, &options.init)?;
    }

    settings.output = options.output.clone().map(|path| {
        let format = options.format.filter(|_| !options.resume).unwrap_or_else(|| Format::of(&path));
        Target { path, format, force: options.show.force, resume: options.resume }
    });

    let replaceable = settings.output.as_ref().map(|target| target.replaceable(model.name())).transpose()?;
    spare_inputs(&inputs(files, options, &model), replaceable.iter().flatten().chain(&options.show.report))?;

    let mut fit = run::sample(&model, &settings, &mut Watcher::start(options.quiet))?;
    fit.record.seconds.total = fit.record.seconds.total.max(start.elapsed().as_secs_f64());
    let status = results::present(&fit, &options.show)?;
    Ok(if fit.record.interrupted { Status::Interrupted } else { status })
}

/// Every file that the run may have read.
fn inputs(files: &ModelFiles, options: &Sample, model: &Model) -> Vec<PathBuf> {
    let named = [&files.model].into_iter().chain(&options.init).chain(&options.metric);
    let mut inputs: Vec<PathBuf> = named.map(PathBuf::from).chain(files.data.clone()).collect();
    let folders = Path::new(&files.model).parent().into_iter().chain(files.include_paths.iter().map(PathBuf::as_path));
    for folder in folders {
        inputs.extend(model.instance().program().sources.files[1..].iter().map(|file| folder.join(&file.name)));
    }
    inputs
}

/// An input is never replaced, even one that is empty or that we once wrote.
fn spare_inputs<'a>(inputs: &[PathBuf], mut outputs: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    let inputs: Vec<PathBuf> =
        inputs.iter().filter_map(|path| path.canonicalize().ok()).filter(|path| path.is_file()).collect();
    match outputs.find(|output| output.canonicalize().is_ok_and(|output| inputs.contains(&output))) {
        Some(path) => {
            Err(Error::Store(format!("{} is an input of this run, so it is left alone", path.display()).into()))
        }
        None => Ok(()),
    }
}

/// The settings with which a stored run carries on. Its time limit was for one sitting.
fn settings_of(record: &Record) -> Result<Settings> {
    let settings = serde_json::from_value(record.settings.clone())
        .map_err(|error| Error::Store(format!("the stored run's settings cannot be read: {error}").into()))?;
    Ok(Settings { max_seconds: None, seed: record.seeds.first().copied(), ..settings })
}

/// `base`, with each option that was given in place of its own.
fn overlay(options: &Sample, base: Settings) -> Result<Settings> {
    Ok(Settings {
        chains: options.chains.or(base.chains),
        warmup: options.warmup.or(base.warmup),
        draws: options.draws.or(base.draws.filter(|_| options.target_ess.is_none())),
        thin: options.thin.or(base.thin),
        target_ess: options.target_ess.unwrap_or(base.target_ess),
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
        init: radius(&options.init).map_or(base.init, Init::Radius),
        device: options.hardware.device.unwrap_or(base.device),
        precision: options.hardware.precision.map_or(base.precision, |choice| choice.fixed()),
        seed: options.seed.or(base.seed),
        evidence: options.evidence || base.evidence,
        memory: options.memory.map_or(base.memory, |megabytes| megabytes.saturating_mul(1 << 20)),
        ..base
    })
}

fn read(path: &str) -> Result<Data> {
    Ok(Data::read(Path::new(path))?)
}

fn metric(text: &str) -> Result<MetricChoice> {
    match MetricChoice::named(text) {
        Err(unknown) if !text.contains(['.', '/', '\\']) && !Path::new(text).exists() => Err(unknown),
        Err(_) => MetricChoice::from_data(&read(text)?),
        named => named,
    }
}

fn radius(init: &[String]) -> Option<f64> {
    if let [text] = init { text.parse().ok() } else { None }
}

fn initial_values(model: &Model, paths: &[String]) -> Result<Init> {
    Init::from_data(model, &paths.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?)
}
