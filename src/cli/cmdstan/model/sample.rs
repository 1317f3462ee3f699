//! The method `sample`.

use std::ops::Range;
use std::path::Path;

use super::chain_files::{ChainFiles, inverse_metric, timings};
use super::console::{self, Iterations, Notes};
use super::job::Job;
use super::{methods, rows};
use crate::data::Data;
use crate::draws::{Draws, Role, Statistic};
use crate::error::{Error, Result};
use crate::fit::{Fit, Problem, Record};
use crate::methods::{Common, Earlier, Generate};
use crate::model::{Model, View};
use crate::output;
use crate::run::{self, Adapt, Init, MetricChoice, SamplerChoice, Settings};

/// The `delta` that wrappers may pass when their user has asked for nothing.
const DEFAULT_DELTA: f64 = 0.8;
/// Our deepest tree.
const MOST_DEPTH: usize = 20;
/// The parameters' draws that there must be room for, for each row that is written.
const HELD_A_ROW: usize = 4;

/// The rows that each file has for the iterations which an argument counts.
fn rows_for(job: &Job, iterations: &str) -> usize {
    job.arguments.get::<usize>(iterations).div_ceil(job.arguments.get("thin"))
}

pub fn run(job: &Job) -> Result<()> {
    let model = job.model(View::Posterior)?;
    let mut progress = Iterations::new(job, job.arguments.get("num_warmup"));
    let metric_files = job.inputs("metric_file", job.chains())?;
    // An ensemble has one metric, so chains that must each keep their own cannot share one.
    let are_apart = !job.arguments.get::<bool>("engaged") && metric_files.windows(2).any(|pair| pair[0] != pair[1]);
    let together = if are_apart { 1 } else { job.chains() };
    let mut record = Record::default();
    for first in (0..job.chains()).step_by(together) {
        let metric = metric_files.get(first).map_or(Ok(MetricChoice::Unit), |path| given_metric(job, path))?;
        record = run_ensemble(job, &model, first..first + together, metric, &mut progress)?;
    }
    progress.finish();
    console::say(&timings(&record, ""));
    Ok(())
}

/// Writes the files of these `chains`, counted from 0, from one run.
fn run_ensemble(
    job: &Job,
    model: &Model,
    chains: Range<usize>,
    metric: MetricChoice,
    progress: &mut Iterations,
) -> Result<Record> {
    let warmup = if job.arguments.get("save_warmup") { rows_for(job, "num_warmup") } else { 0 };
    if warmup > 0 {
        console::note(
            "the ensemble's warm-up is not recorded, so the rows of save_warmup are more draws from after it",
        );
    }
    let length = warmup + rows_for(job, "num_samples");
    let rows = chains.len() * length;
    let settings = Settings { seed: Some(job.stream_of(chains.start)), ..settings(job, model, rows, metric)? };
    let settings = job.extras.over(settings);
    let mut fit = sample(model, settings.clone(), rows, progress)?;
    let mut draws = completed(job, model, &fit, rows::select(&fit, chains.len(), length))?;

    let mut fatal = fit.problems.iter().filter(|problem| problem.fatal).peekable();
    if fatal.peek().is_some() {
        let name = fatal.find_map(|problem| problem.column.as_ref());
        draws = rows::marked(&draws, warmup, model.columns().iter().position(|column| Some(&column.name) == name));
        fit.problems.push(Problem { kind: "marked".into(), fatal: true, message: rows::MARKED.into(), column: None });
    } else if job.arguments.get::<usize>("refresh") > 0 {
        let Record { chains, sampler, .. } = &fit.record;
        console::note(&format!("{chains} chains of {sampler}. {}", output::verdict(&fit)));
    }
    let metric = inverse_metric(job, model, &settings, &fit.record, &draws)?;
    ChainFiles { job, fit: &fit, first: chains.start, metric, warmup }.write(model, &draws)?;
    console::verdict(&fit);
    Ok(fit.record)
}

/// The settings for a run that is to give so many `rows` in all.
fn settings(job: &Job, model: &Model, rows: usize, given_metric: MetricChoice) -> Result<Settings> {
    let arguments = &job.arguments;
    let defaults = Settings::default();
    let max_depth = arguments.given("max_depth").unwrap_or(defaults.max_depth).min(MOST_DEPTH);
    let iterations = arguments.get::<u64>("num_warmup") + arguments.get::<u64>("num_samples");
    let row_bytes = size_of::<f64>() * (model.columns_up_to(Role::Parameter) + Statistic::COUNT);
    let adapted = Settings {
        init: job.init(model, job.chains())?,
        target_ess: rows.max(1) as f64,
        // Each of our chains may work half as hard as one of Stan's could with these arguments.
        max_gradients: iterations.max(1) << (max_depth - 1),
        max_depth,
        memory: defaults.memory.max(HELD_A_ROW * rows * row_bytes),
        sampler: if arguments.text("engine") == "static" { SamplerChoice::Hmc } else { SamplerChoice::Auto },
        ..defaults
    };
    let form = arguments.text("metric");
    if arguments.get("engaged") {
        // A given metric and step size are only where Stan's adaptation begins, and ours needs neither.
        given_metric.rule(model.dimension())?;
        let metric = if form == "diag_e" { MetricChoice::Auto } else { MetricChoice::named(form)? };
        let target_accept = arguments.given("delta").filter(|&delta| delta != DEFAULT_DELTA);
        return Ok(Settings { metric, target_accept, ..adapted });
    }
    let step_size: f64 = arguments.get("stepsize");
    let steps = (arguments.text("engine") == "static").then(|| (arguments.get::<f64>("int_time") / step_size) as usize);
    Ok(Settings {
        adapt: Adapt::None,
        sampler: if steps.is_some() { SamplerChoice::Hmc } else { SamplerChoice::Nuts },
        warmup: Some(arguments.get("num_warmup")),
        step_size: Some(step_size),
        steps: steps.map(|steps| steps.max(1)),
        metric: given_metric,
        ..adapted
    })
}

fn given_metric(job: &Job, path: &Path) -> Result<MetricChoice> {
    let metric = MetricChoice::from_data(&Data::read(path)?)?;
    match (&metric, job.arguments.text("metric")) {
        (MetricChoice::GivenDiag(_), "diag_e") | (MetricChoice::GivenDense(_), "dense_e") => Ok(metric),
        (_, form) => Err(Error::Settings(format!("the inv_metric in {} does not suit metric={form}", path.display()))),
    }
}

/// Samples until there is a draw for each of the `rows`, unless the draws cannot be trusted anyway.
fn sample(model: &Model, mut settings: Settings, rows: usize, progress: &mut Iterations) -> Result<Fit> {
    loop {
        let fit = run::sample(model, &settings, progress)?;
        if fit.draws.chains * fit.draws.len() >= rows || !fit.converged() {
            return Ok(fit);
        }
        settings.target_ess *= 2.0;
        settings.max_gradients *= 2;
        settings.memory *= 2;
    }
}

/// The chosen `draws` with every column. The fit may have had no room for all the draws of its last ones.
fn completed(job: &Job, model: &Model, fit: &Fit, draws: Draws) -> Result<Draws> {
    if fit.thinned.is_none() || draws.is_empty() {
        return Ok(draws);
    }
    let mut source = fit.source.clone();
    source.columns.truncate(draws.columns.len());
    let statistics = draws.statistics.clone();
    let chosen = Fit::new(source, Record::default(), draws);
    let common = Common { seed: Some(job.stream()), memory: usize::MAX, ..Common::default() };
    let whole =
        crate::methods::generate(model, Earlier::Fit(&chosen), &Generate { common, every_row: false }, &mut ())?;
    Ok(Draws { statistics, ..whole.draws })
}

/// Keeps each chain at its initial values, and draws the generated quantities.
pub fn fixed_param(job: &Job) -> Result<()> {
    let model = job.model(View::Posterior)?;
    let init = job.init(&model, job.chains())?;
    let length = rows_for(job, "num_samples");
    let mut record = Record::default();
    for (chain, path) in job.outputs.iter().enumerate() {
        let init = match &init {
            Init::Radius(_) => init.clone(),
            Init::Points(points) | Init::PointsWithUnused { points, .. } => {
                Init::Points(vec![points[chain % points.len()].clone()])
            }
        };
        let settings = Settings {
            sampler: SamplerChoice::FixedParam,
            seed: Some(job.stream_of(chain)),
            init,
            chains: Some(1),
            draws: Some(length.max(1)),
            memory: usize::MAX,
            ..Settings::default()
        };
        let mut fit = run::sample(&model, &settings, &mut Notes)?;
        fit.draws = rows::select(&fit, 1, length);
        methods::write(job, path, &fit, chain)?;
        console::verdict(&fit);
        record = fit.record;
    }
    Iterations::new(job, 0).finish();
    console::say(&timings(&record, ""));
    Ok(())
}
