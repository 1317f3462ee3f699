//! `stansummary`: CmdStan's table of means, quantiles and diagnostics, from our own summaries.

use std::path::PathBuf;

use clap::Parser;
use rayon::prelude::*;

use super::chains::Chains;
use crate::cli::cmdstan::number;
use crate::cli::terminal;
use crate::diagnostics::Summary;
use crate::draws::{Column, Role, Variable};
use crate::error::{Error, Result};
use crate::output::{Table, align, bracketed};

/// Makes the median absolute deviation of a normal distribution its standard deviation.
const MAD_SCALE: f64 = 1.4826;
/// CmdStan's digits when none are asked for: on the console, and in the file.
const CONSOLE_DIGITS: usize = 2;
const FILE_DIGITS: usize = 6;

/// Summarise Stan CSV files
#[derive(Parser)]
#[command(name = "stansummary")]
pub struct Options {
    /// One file for each chain
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Significant figures
    #[arg(short, long = "sig_figs", value_parser = clap::value_parser!(u8).range(1..=18))]
    sig_figs: Option<u8>,
    /// Also write the table to this file, which must be new
    #[arg(short, long = "csv_filename")]
    csv_filename: Option<PathBuf>,
    /// The percentiles to show
    #[arg(short, long, value_delimiter = ',', default_value = "5,50,95", value_parser = percentile)]
    percentiles: Vec<f64>,
    /// Show only this variable or element; may be repeated
    #[arg(short, long = "include_param")]
    include_param: Vec<String>,
}

fn percentile(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).ok_or("expected a number from 0 to 100")
}

struct Row {
    name: String,
    figures: Vec<f64>,
}

pub fn run(options: Options) -> Result<()> {
    let chains = Chains::read(&options.files)?;
    let summaries = chains.summaries();
    let seconds: f64 = chains.0.iter().map(sampling_seconds).sum();
    let row = |(name, column): (String, usize)| {
        let Summary { mean, mcse, sd, q50, ess_bulk, ess_tail, rhat, .. } = summaries[column];
        let mut values = chains.column(column);
        let mut deviations: Vec<f64> = values.iter().map(|value| (value - q50).abs()).collect();
        let mut figures = vec![mean, mcse, sd, MAD_SCALE * interpolated(&mut deviations, 50.0)];
        figures.extend(options.percentiles.iter().map(|&percent| interpolated(&mut values, percent)));
        figures.extend([ess_bulk, ess_tail, ess_bulk / seconds, rhat]);
        Row { name, figures }
    };
    let rows: Vec<Row> = chosen(&chains, &options.include_param)?.into_par_iter().map(row).collect();

    let mut headings: Vec<String> = ["name", "Mean", "MCSE", "StdDev", "MAD"].map(String::from).into();
    headings.extend(options.percentiles.iter().map(|percent| format!("{percent}%")));
    headings.extend(["ESS_bulk", "ESS_tail", "ESS_bulk/s", "R_hat"].map(String::from));
    let model = chains.0[0].setting("model").unwrap_or_default();
    let title =
        format!("Inference for Stan model: {model}\n{} chains, each with {} draws.", chains.0.len(), chains.length());
    let problems = chains.problems();

    if let Some(path) = &options.csv_filename {
        let digits = options.sig_figs.map_or(FILE_DIGITS, usize::from);
        let mut lines = vec![headings.join(",")];
        for Row { name, figures } in &rows {
            let figures: Vec<String> = figures.iter().map(|&figure| number(figure, digits)).collect();
            lines.push(format!("\"{}\",{}", name.replace('"', "\"\""), figures.join(",")));
        }
        lines.extend(title.lines().chain(problems.iter().map(String::as_str)).map(|line| format!("# {line}")));
        let written = std::fs::File::create_new(path)
            .and_then(|mut file| std::io::Write::write_all(&mut file, (lines.join("\n") + "\n").as_bytes()));
        written.map_err(Error::writing(path))?;
    }

    let digits = options.sig_figs.map_or(CONSOLE_DIGITS, usize::from);
    headings[0].clear();
    let lines: Vec<Vec<String>> = [headings].into_iter().chain(rows.iter().map(|row| row.cells(digits))).collect();
    let problems: String = problems.iter().map(|problem| format!("\n{problem}\n")).collect();
    terminal::print(&format!("{title}\n\n{}{problems}", align(&lines, 1)))
}

impl Row {
    /// For the console, where whole numbers keep all their digits, and R-hat the three decimals that matter.
    fn cells(&self, digits: usize) -> Vec<String> {
        let cell = |(place, &figure): (usize, &f64)| match figure.abs() {
            size if place + 1 == self.figures.len() && size.is_finite() => format!("{figure:.*}", digits.max(4) - 1),
            size if (10f64.powi(digits as i32 - 1)..1e9).contains(&size) => format!("{figure:.0}"),
            _ => number(figure, digits),
        };
        [self.name.clone()].into_iter().chain(self.figures.iter().enumerate().map(cell)).collect()
    }
}

/// The names and columns to show, with the last index varying fastest.
fn chosen(chains: &Chains, wanted: &[String]) -> Result<Vec<(String, usize)>> {
    let column = |name: &String| Column { name: bracketed(name), role: Role::Parameter, integer: false };
    let columns: Vec<Column> = chains.names().iter().map(column).collect();
    let order = Variable::group(&columns).into_iter().flat_map(|variable| variable.columns);
    let mut rows: Vec<(String, usize)> = order.map(|at| (columns[at].name.replace(':', "."), at)).collect();
    let is_part = |name: &str, whole: &String| {
        name.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '.']))
    };
    if let Some(unknown) = wanted.iter().find(|whole| !rows.iter().any(|(name, _)| is_part(name, whole))) {
        return Err(Error::Settings(format!("--include_param names `{unknown}`, which the files do not have")));
    }
    rows.retain(|(name, _)| wanted.is_empty() || wanted.iter().any(|whole| is_part(name, whole)));
    Ok(rows)
}

/// A percentile as R and NumPy define it. The values are reordered.
fn interpolated(values: &mut [f64], percent: f64) -> f64 {
    let position = (values.len() - 1) as f64 * percent / 100.0;
    let (_, &mut below, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let above = above.iter().copied().min_by(f64::total_cmp).filter(|_| position.fract() > 0.0);
    above.map_or(below, |above| below + position.fract() * (above - below))
}

fn sampling_seconds(table: &Table) -> f64 {
    let seconds = |line: &String| line.strip_suffix("seconds (Sampling)")?.trim_matches(['#', ' ']).parse().ok();
    table.comments.iter().find_map(seconds).unwrap_or(f64::NAN)
}
