//! The method `sample`.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;

use super::console::{self, Iterations};
use super::job::{Job, beside, write_file, write_json};
use super::{gradients, rows};
use crate::cli::cmdstan::table::{csv_name, number, push_number};
use crate::data::Data;
use crate::diagnostics::{mean, sum_pairs};
use crate::draws::{Draws, Role, Statistic};
use crate::error::{Error, Result};
use crate::fit::{Fit, Problem, Record};
use crate::model::{Model, Options};
use crate::output::{self, STATISTICS};
use crate::run::{self, Adapt, MetricChoice, SamplerChoice, Settings};

/// The `delta` that wrappers may pass when their user has asked for nothing.
const DEFAULT_DELTA: f64 = 0.8;
/// Our deepest tree.
const MOST_DEPTH: usize = 20;
/// The parameters' draws that there must be room for, for each row that is written.
const HELD_A_ROW: usize = 4;

/// The rows of each file.
#[derive(Clone, Copy)]
struct Counts {
    warmup: usize,
    sampling: usize,
}

pub fn run(job: &Job) -> Result<()> {
    let arguments = &job.arguments;
    let thin: usize = arguments.get("thin");
    let warmup: usize = arguments.get("num_warmup");
    let counts = Counts {
        warmup: if arguments.get("save_warmup") { warmup.div_ceil(thin) } else { 0 },
        sampling: arguments.get::<usize>("num_samples").div_ceil(thin),
    };
    let length = counts.warmup + counts.sampling;
    let model = job.model(Options::default())?;
    let settings = settings(job, &model, job.chains() * length)?;
    if counts.warmup > 0 {
        console::note(
            "the ensemble's warm-up is not recorded, so the rows of save_warmup are more draws from after it",
        );
    }

    let mut progress = Iterations::new(job, warmup);
    let mut fit = sample(&model, settings.clone(), job.chains() * length, &mut progress)?;
    let mut draws = rows::select(&fit, job.chains(), length);
    if let Some(problem) = fit.problems.iter().filter(|problem| problem.fatal).max_by_key(|p| p.column.is_some()) {
        let column = model.columns().iter().position(|column| Some(&column.name) == problem.column.as_ref());
        draws = rows::marked(&draws, counts.warmup, column);
        fit.problems.push(Problem { kind: "marked".into(), fatal: true, message: rows::MARKED.into(), column: None });
    } else if arguments.get::<usize>("refresh") > 0 {
        let Record { chains, sampler, .. } = &fit.record;
        console::note(&format!("{chains} chains of {sampler}. {}", output::verdict(&fit)));
    }

    let files = Files { job, metric: inverse_metric(job, &model, &settings, &fit.record, &draws)?, fit: &fit, counts };
    files.write(&model, &draws)?;
    progress.finish(&fit);
    console::say(&timings(&fit.record, ""));
    Ok(())
}

/// The settings for a run that is to give so many `rows` in all.
fn settings(job: &Job, model: &Model, rows: usize) -> Result<Settings> {
    let arguments = &job.arguments;
    let defaults = Settings::default();
    let max_depth = arguments.given("max_depth").unwrap_or(defaults.max_depth).min(MOST_DEPTH);
    let iterations = arguments.get::<u64>("num_warmup") + arguments.get::<u64>("num_samples");
    let row_bytes = size_of::<f64>() * (model.columns_up_to(Role::Parameter) + Statistic::COUNT);
    let adapted = Settings {
        seed: Some(job.stream()),
        device: job.device,
        init: job.init(model, job.chains())?,
        target_ess: rows.max(1) as f64,
        // Each of our chains may work half as hard as one of Stan's could with these arguments.
        max_gradients: iterations.max(1) << (max_depth - 1),
        max_depth,
        memory: defaults.memory.max(HELD_A_ROW * rows * row_bytes),
        sampler: if arguments.text("engine") == "static" { SamplerChoice::Hmc } else { SamplerChoice::Auto },
        ..defaults
    };
    let given_metric = given_metric(job)?;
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

/// The metric in `metric_file`, or else the unit one. The chains of one ensemble share the first file's.
fn given_metric(job: &Job) -> Result<MetricChoice> {
    let mut paths = job.inputs("metric_file", job.chains())?;
    paths.dedup();
    let Some(path) = paths.first() else { return Ok(MetricChoice::Unit) };
    if paths.len() > 1 && !job.arguments.get::<bool>("engaged") {
        console::note("the chains of one process share a metric, so only the first metric_file is used");
    }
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

/// The rows of the inverse metric that is reported: one for a diagonal. The ensemble's own may have another form and
/// other variables, so a dense one is the covariance of the draws, which is what Stan's estimates.
fn inverse_metric(
    job: &Job,
    model: &Model,
    settings: &Settings,
    record: &Record,
    draws: &Draws,
) -> Result<Vec<Vec<f64>>> {
    let dimension = model.dimension();
    Ok(match (&settings.metric, job.arguments.text("metric")) {
        (MetricChoice::GivenDiag(diagonal), _) => vec![diagonal.clone()],
        (MetricChoice::GivenDense(rows), _) => rows.clone(),
        (MetricChoice::Dense, _) if draws.len() > 1 => {
            covariance(&rows::unconstrained(model, &draws.columns)?, dimension)
        }
        (_, "dense_e") => (0..dimension).map(|row| (0..dimension).map(|at| f64::from(at == row)).collect()).collect(),
        _ => vec![record.inverse_metric.clone()],
    })
}

/// With Stan's shrinkage towards a small diagonal, which keeps it positive definite.
fn covariance(points: &[Vec<f64>], dimension: usize) -> Vec<Vec<f64>> {
    const PRIOR_DRAWS: f64 = 5.0;
    const PRIOR_VARIANCE: f64 = 1e-3;
    let centred = |at: usize| {
        let centre = mean(points.iter().map(|point| point[at]));
        points.iter().map(|point| point[at] - centre).collect()
    };
    let centred: Vec<Vec<f64>> = (0..dimension).map(centred).collect();
    let element = |row: usize, column: usize| {
        let prior = PRIOR_DRAWS * PRIOR_VARIANCE * f64::from(row == column);
        (sum_pairs(&centred[row], &centred[column], |a, b| a * b) + prior) / (points.len() as f64 + PRIOR_DRAWS)
    };
    (0..dimension).map(|row| (0..dimension).map(|column| element(row, column)).collect()).collect()
}

/// What the files of a run have in common.
struct Files<'a> {
    job: &'a Job<'a>,
    fit: &'a Fit,
    metric: Vec<Vec<f64>>,
    counts: Counts,
}

impl Files<'_> {
    fn write(&self, model: &Model, draws: &Draws) -> Result<()> {
        let job = self.job;
        let names: Vec<String> = model.columns().iter().map(csv_name).collect();
        for (chain, path) in job.outputs.iter().enumerate() {
            write_file(path, |file| self.write_chain(file, chain, &names, draws))?;
            if job.arguments.get("save_metric") {
                self.write_metric(path, chain)?;
            }
        }
        let paths = job.files_for_chains("diagnostic_file")?;
        if !paths.is_empty() {
            let (names, latent) = gradients::latent(model, draws)?;
            for (chain, path) in paths.iter().enumerate() {
                write_file(path, |file| self.write_chain(file, chain, &names, &latent))?;
            }
        }
        Ok(())
    }

    fn write_chain(&self, file: &mut dyn Write, chain: usize, names: &[String], draws: &Draws) -> io::Result<()> {
        let record = &self.fit.record;
        let names: Vec<&str> = STATISTICS.into_iter().chain(names.iter().map(String::as_str)).collect();
        write!(file, "{}", self.job.header(chain, &self.fit.problems))?;
        writeln!(file, "# gpu_hmc_sampler = {}\n{}", record.sampler, names.join(","))?;
        let write_rows = |file: &mut dyn Write, rows: std::ops::Range<usize>| {
            let mut line = Vec::new();
            for row in rows {
                line.clear();
                for vector in draws.vectors() {
                    push_number(&mut line, vector[row * draws.chains + chain], Some(self.job.digits));
                    line.push(b',');
                }
                line.pop();
                line.push(b'\n');
                file.write_all(&line)?;
            }
            io::Result::Ok(())
        };
        write_rows(file, 0..self.counts.warmup)?;
        writeln!(file, "# Adaptation terminated\n# Step size = {}", number(self.step_size(), self.job.digits))?;
        match self.job.arguments.text("metric") {
            "unit_e" => writeln!(file, "# No free parameters for unit metric")?,
            "dense_e" => writeln!(file, "# Elements of inverse mass matrix:\n{}", self.metric_comments())?,
            _ => writeln!(file, "# Diagonal elements of inverse mass matrix:\n{}", self.metric_comments())?,
        }
        write_rows(file, self.counts.warmup..draws.len())?;
        writeln!(file, "{}", timings(record, "# "))
    }

    /// A model without parameters has none, and keeps the one that it was given.
    fn step_size(&self) -> f64 {
        Some(self.fit.record.step_size).filter(|step| step.is_normal()).unwrap_or(self.job.arguments.get("stepsize"))
    }

    fn metric_comments(&self) -> String {
        let line = |row: &Vec<f64>| row.iter().map(|&x| number(x, self.job.digits)).collect::<Vec<_>>().join(", ");
        format!("# {}", self.metric.iter().map(line).collect::<Vec<_>>().join("\n# "))
    }

    fn write_metric(&self, output: &Path, chain: usize) -> Result<()> {
        let job = self.job;
        let named = Path::new(job.arguments.text("output file"));
        let is_numbered = job.chains() > 1 && !job.arguments.text("output file").contains(',');
        let path = match is_numbered {
            true => beside(named, &format!("metric_{}.json", job.id + chain)),
            false => beside(output, "metric.json"),
        };
        let form = job.arguments.text("metric");
        let metric = if form == "dense_e" { json!(self.metric) } else { json!(self.metric[0]) };
        write_json(&path, &json!({"stepsize": self.step_size(), "metric_type": form, "inv_metric": metric}))
    }
}

/// The lines by which wrappers know that a chain has ended, each after `prefix`.
fn timings(record: &Record, prefix: &str) -> String {
    let total = record.seconds.total;
    let warmup = (record.seconds.compile + record.seconds.warmup).min(total);
    let lines = [
        String::new(),
        format!(" Elapsed Time: {warmup:.3} seconds (Warm-up)"),
        format!("               {:.3} seconds (Sampling)", total - warmup),
        format!("               {total:.3} seconds (Total)"),
        String::new(),
    ];
    lines.map(|line| format!("{prefix}{line}")).join("\n")
}
