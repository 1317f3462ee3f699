//! What `sample` writes for each chain: its draws, its metric and its unconstrained draws.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;

use super::job::{Job, beside, write_file};
use super::{gradients, rows};
use crate::cli::cmdstan::number;
use crate::diagnostics::{mean, sum_pairs};
use crate::draws::Draws;
use crate::error::Result;
use crate::fit::{Fit, Record};
use crate::model::Model;
use crate::output::{STATISTICS, csv_name, push_number};
use crate::run::{MetricChoice, Settings};

/// The rows of the inverse metric that is reported: one for a diagonal. The ensemble's own may have another form and
/// other variables, so a dense one is the covariance of the draws, which is what Stan's estimates.
pub fn inverse_metric(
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

/// The files of the chains that one ensemble stands for.
pub struct ChainFiles<'a> {
    pub job: &'a Job<'a>,
    pub fit: &'a Fit,
    /// The first of those chains, counted from 0.
    pub first: usize,
    pub metric: Vec<Vec<f64>>,
    /// The rows that stand for warm-up.
    pub warmup: usize,
}

impl ChainFiles<'_> {
    pub fn write(&self, model: &Model, draws: &Draws) -> Result<()> {
        let job = self.job;
        let names: Vec<String> = model.columns().iter().map(csv_name).collect();
        for (chain, path) in job.outputs[self.first..][..draws.chains].iter().enumerate() {
            write_file(path, |file| self.write_chain(file, chain, &names, draws))?;
            if job.arguments.get("save_metric") {
                self.write_metric(path, self.first + chain)?;
            }
        }
        let paths = job.files_for_chains("diagnostic_file")?;
        if !paths.is_empty() {
            let (names, latent) = gradients::latent(model, draws)?;
            for (chain, path) in paths[self.first..][..draws.chains].iter().enumerate() {
                write_file(path, |file| self.write_chain(file, chain, &names, &latent))?;
            }
        }
        Ok(())
    }

    fn write_chain(&self, file: &mut dyn Write, chain: usize, names: &[String], draws: &Draws) -> io::Result<()> {
        let record = &self.fit.record;
        let names: Vec<&str> = STATISTICS.into_iter().chain(names.iter().map(String::as_str)).collect();
        write!(file, "{}", self.job.header(self.first + chain, &self.fit.problems))?;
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
        write_rows(file, 0..self.warmup)?;
        writeln!(file, "# Adaptation terminated\n# Step size = {}", number(self.step_size(), self.job.digits))?;
        match self.job.arguments.text("metric") {
            "unit_e" => writeln!(file, "# No free parameters for unit metric")?,
            "dense_e" => writeln!(file, "# Elements of inverse mass matrix:\n{}", self.metric_comments())?,
            _ => writeln!(file, "# Diagonal elements of inverse mass matrix:\n{}", self.metric_comments())?,
        }
        write_rows(file, self.warmup..draws.len())?;
        writeln!(file, "{}", timings(record, "# "))
    }

    /// As in Stan, a model without parameters has none.
    fn step_size(&self) -> f64 {
        if self.metric.iter().all(Vec::is_empty) { f64::NAN } else { self.fit.record.step_size }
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
        let document = json!({"stepsize": self.step_size(), "metric_type": form, "inv_metric": metric});
        // Stan writes NaN, which JSON lacks.
        write_file(&path, |file| writeln!(file, "{}", document.to_string().replace("null", "NaN")))
    }
}

/// The lines by which wrappers know that a chain has ended, each after `prefix`.
pub fn timings(record: &Record, prefix: &str) -> String {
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
