//! A fit as text: what was run, a table of summaries, and the verdict.

use std::fmt;

use super::methods;
use super::number::{counted, duration, fixed, grouped, on_scale};
use crate::diagnostics::Summary;
use crate::draws::Variable;
use crate::fit::{Estimate, Fit, Method, Mode};
use crate::verdict::RHAT_LIMIT;

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// A brief table lists every column if there are no more than this.
const SHORT_TABLE: usize = 40;
/// Otherwise it shortens each variable with more elements than this.
const SHORT_VARIABLE: usize = 12;
/// An error in the log evidence that is too small to show.
const FINEST_EVIDENCE: f64 = 1e-4;

/// Which rows a table shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rows {
    /// The ends of each long variable, with its worst elements and any that a problem names.
    #[default]
    Brief,
    /// Every column.
    All,
}

/// What was run, the summaries, and how the sampler behaved.
pub fn table(fit: &Fit, rows: Rows) -> String {
    let is_optimum = fit.source.method == Method::Optimize;
    let cells = |line| match line {
        Line::Column(column) if is_optimum => {
            vec![fit.source.columns[column].name.clone(), methods::optimum_cell(fit, column)]
        }
        Line::Gap(count) => vec![format!("  … {} more", grouped(count as u64))],
        Line::Column(column) => {
            let bars = fit.summary[column].histogram.iter().map(|&bar| BARS[usize::from(bar).div_ceil(32)]).collect();
            [row(fit, column), vec![bars]].concat()
        }
    };
    let mut all = vec![if is_optimum {
        vec![String::new(), "value".into()]
    } else {
        headings(!fit.record.superchains.is_empty())
    }];
    all.extend(lines(fit, rows).into_iter().map(cells));
    let name = if fit.source.name.is_empty() { "model" } else { &fit.source.name };
    let aside = aside(fit).map_or(String::new(), |aside| format!("{aside}\n"));
    let figures = String::from_iter(figures(fit).flat_map(|line| [line, "\n".into()]));
    format!("{name}: {}\n\n{}\n{aside}{figures}{}\n", describe(fit), align(&all, 1), health(fit))
}

/// Explains a split R-hat that would alarm someone used to four long chains.
pub(super) fn aside(fit: &Fit) -> Option<&'static str> {
    let excused = fit.summary.iter().any(|summary| summary.rhat > RHAT_LIMIT && summary.rhat_nested <= RHAT_LIMIT);
    (excused && fit.converged())
        .then_some("Short chains keep rhat above 1 even at equilibrium, so rhat_nested decides.")
}

/// The brief table, the problems and the verdict.
impl fmt::Display for Fit {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        output.write_str(&table(self, Rows::Brief))?;
        for problem in &self.problems {
            writeln!(output, "{}: {}", if problem.fatal { "problem" } else { "warning" }, problem.message)?;
        }
        output.write_str(&verdict(self))
    }
}

/// A line of a table.
#[derive(Clone, Copy)]
pub(super) enum Line {
    Column(usize),
    /// So many columns are left out here.
    Gap(usize),
}

pub(super) fn lines(fit: &Fit, rows: Rows) -> Vec<Line> {
    let brief = rows == Rows::Brief && fit.summary.len() > SHORT_TABLE;
    let mut lines = Vec::new();
    for variable in fit.variables() {
        let mut next = 0;
        let elements = variable.columns.len();
        for element in
            if brief && elements > SHORT_VARIABLE { abridge(fit, &variable) } else { (0..elements).collect() }
        {
            match element - next {
                0 => {}
                1 => lines.push(Line::Column(variable.columns[next])),
                count => lines.push(Line::Gap(count)),
            }
            lines.push(Line::Column(variable.columns[element]));
            next = element + 1;
        }
    }
    lines
}

pub(super) fn headings(nested: bool) -> Vec<String> {
    let all = ["", "mean", "sd", "mcse", "5%", "50%", "95%", "ess_bulk", "ess_tail", "rhat", "rhat_nested"];
    all[..all.len() - usize::from(!nested)].iter().map(|&heading| heading.into()).collect()
}

/// The cells under [`headings`].
pub(super) fn row(fit: &Fit, column: usize) -> Vec<String> {
    let summary = &fit.summary[column];
    let integer = fit.source.columns[column].integer;
    // Heavy tails inflate the standard deviation, which would hide the quantiles' digits.
    let width = summary.q95 - summary.q5;
    let scale = if width > 0.0 { summary.sd.min(width) } else { summary.sd };
    let digits = |scale: f64| if scale < 1.0 { 3 } else { 4 };
    let moment = |value: f64| if scale > 0.0 { on_scale(value, scale, digits(scale)) } else { constant(value) };
    let quantile = |value: f64| if integer && value.fract() == 0.0 { fixed(value, 0) } else { moment(value) };
    let mut cells = vec![
        fit.source.columns[column].name.clone(),
        moment(summary.mean),
        on_scale(summary.sd, summary.sd, digits(summary.sd)),
        on_scale(summary.mcse, summary.mcse, 2),
        quantile(summary.q5),
        quantile(summary.q50),
        quantile(summary.q95),
        fixed(summary.ess_bulk, 0),
        fixed(summary.ess_tail, 0),
        fixed(summary.rhat, 3),
    ];
    cells.extend((!fit.record.superchains.is_empty()).then(|| fixed(summary.rhat_nested, 3)));
    cells
}

fn constant(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e15 { format!("{value}") } else { on_scale(value, value, 6) }
}

/// The R-hat that the verdict goes by.
pub(super) fn deciding_rhat(summary: &Summary) -> f64 {
    if summary.rhat_nested.is_nan() { summary.rhat } else { summary.rhat_nested }
}

pub(super) fn least_ess(summary: &Summary) -> f64 {
    summary.ess_bulk.min(summary.ess_tail)
}

/// The elements of a variable worth showing, in order: the first few, the last, and the worst.
fn abridge(fit: &Fit, variable: &Variable) -> Vec<usize> {
    let elements = 0..variable.columns.len();

    let worst = |badness: fn(&Summary) -> f64| {
        let scored = elements.clone().map(|element| (badness(&fit.summary[variable.columns[element]]), element));
        scored.filter(|(score, _)| !score.is_nan()).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, element)| element)
    };
    let named = |&element: &usize| {
        let name = &fit.source.columns[variable.columns[element]].name;
        fit.problems.iter().any(|problem| problem.column.as_ref() == Some(name))
    };
    let mut shown: Vec<usize> = [0, 1, 2, elements.end - 1].into_iter().chain(elements.clone().filter(named)).collect();
    shown.extend(worst(deciding_rhat));
    shown.extend(worst(|summary| -least_ess(summary)));
    shown.extend(worst(|summary| if summary.non_finite > 0 { summary.non_finite as f64 } else { f64::NAN }));
    shown.sort_unstable();
    shown.dedup();
    shown
}

/// Lines up cells in columns: the first `left` to the left, the rest to the right.
pub fn align(lines: &[Vec<String>], left: usize) -> String {
    let mut widths = vec![0; lines.iter().map(Vec::len).max().unwrap_or(0)];
    for line in lines {
        widths.iter_mut().zip(line).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    let mut text = String::new();
    for line in lines {
        for (place, (cell, &width)) in line.iter().zip(&widths).enumerate() {
            let padding = " ".repeat(width - cell.chars().count());
            text.extend(if place < left { [cell, &padding[..], "  "] } else { [&padding[..], cell, "  "] });
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

/// One line on what was run.
pub(super) fn describe(fit: &Fit) -> String {
    let record = &fit.record;
    let sampler = if fit.source.method == Method::Sample { record.sampler.to_uppercase() } else { String::new() };
    let seeds: Vec<String> = record.seeds.iter().map(u64::to_string).collect();
    let parts = [
        ("", methods::description(fit)),
        ("; ", sampler),
        (" in ", record.precision.clone()),
        (" on ", record.device.name.clone()),
        ("; seed ", seeds.join(", ")),
    ];
    let known = parts.iter().filter(|(_, part)| !part.is_empty()).flat_map(|(joint, part)| [joint, &part[..]]);
    known.collect()
}

/// A line on each of several modes, and one on the marginal likelihood if it was estimated.
pub(super) fn figures(fit: &Fit) -> impl Iterator<Item = String> {
    (1..)
        .zip(&fit.record.modes)
        .map(|(number, found)| mode(number, found))
        .chain(evidence(fit))
        .chain(methods::other_optima(fit))
}

fn mode(number: usize, Mode { weight, mcse, near }: &Mode) -> String {
    let place =
        Vec::from_iter(near.iter().map(|(name, &value)| format!("{name} = {}", on_scale(value, value.abs(), 3))));
    let percent = |share: f64| on_scale(100.0 * share, 100.0 * mcse, 1);
    format!(
        "Mode {number} has {}% of the mass (MCSE {}%), near {}.",
        percent(*weight),
        percent(*mcse),
        place.join(", ")
    )
}

fn evidence(fit: &Fit) -> Option<String> {
    let Estimate { estimate, mcse } = fit.record.log_evidence?;
    let scale = mcse.max(FINEST_EVIDENCE);
    Some(format!("Log evidence {}, with an MCSE of {}.", on_scale(estimate, scale, 2), on_scale(mcse, scale, 2)))
}

/// One line on how the sampler behaved, and on the time taken.
pub(super) fn health(fit: &Fit) -> String {
    let behaviour = (fit.source.method == Method::Sample).then(|| transitions(fit));
    Vec::from_iter(behaviour.into_iter().chain(timing(fit)).map(|sentence| sentence + ".")).join(" ")
}

fn transitions(fit: &Fit) -> String {
    let record = &fit.record;
    let mut text =
        format!("Acceptance {}, {}", fixed(record.accept_rate, 2), counted(record.divergences, "divergence"));
    if record.divergences > 0 {
        let percent = 100.0 * record.divergences as f64 / (record.iterations * record.chains) as f64;
        text += &format!(" ({}%)", on_scale(percent, percent, 2));
    }
    let bfmi = fit.e_bfmi();
    if bfmi.is_finite() {
        text += &format!(", E-BFMI {bfmi:.2}");
    }
    text
}

fn timing(fit: &Fit) -> Option<String> {
    let seconds = fit.record.seconds;
    (seconds.total > 0.0).then(|| {
        let phases = [
            ("compiling", seconds.compile),
            (if fit.source.method.has_chains() { "warm-up" } else { "fitting" }, seconds.warmup),
            ("sampling", seconds.sampling),
            ("outputs", seconds.generated),
            ("diagnostics", seconds.diagnostics),
            ("writing", seconds.writing),
        ];
        let notable = phases.iter().filter(|(_, time)| *time >= 0.1 * seconds.total);
        let notable: Vec<String> = notable.map(|(phase, time)| format!("{phase} {}", duration(*time))).collect();
        let phases = if notable.is_empty() { String::new() } else { format!(" ({})", notable.join(", ")) };
        format!("Took {}{phases}", duration(seconds.total))
    })
}

/// One line that says whether the draws can be trusted.
pub fn verdict(fit: &Fit) -> String {
    // Thinned columns have too few draws for their figures to speak of the run.
    let summary = &fit.summary[..fit.draws.columns.len()];
    let ess = summary.iter().map(least_ess).fold(f64::NAN, f64::min);
    let rhat = summary.iter().map(deciding_rhat).fold(f64::NAN, f64::max);
    let kind = if fit.record.superchains.is_empty() { "R-hat" } else { "nested R-hat" };
    let kinds = |fatal: bool| {
        let mut kinds: Vec<_> = fit.problems.iter().filter(|p| p.fatal == fatal).map(|p| &p.kind[..]).collect();
        kinds.dedup();
        kinds.join(", ")
    };
    let [good, bad] = methods::outcomes(fit.source.method);
    let mut text = match fit.converged() {
        false => format!("{bad} ({})", kinds(true)),
        true if fit.problems.is_empty() => good.into(),
        true => format!("{good}, with warnings ({})", kinds(false)),
    };
    if fit.record.interrupted {
        text = format!("Interrupted. {text}");
    }
    if let Some(figure) = methods::deciding_figure(fit) {
        text += &format!(": {figure}");
    } else if ess.is_finite() && !rhat.is_nan() {
        text += &format!(": least ESS {}, greatest {kind} {}", grouped(ess as u64), fixed(rhat, 3));
    }
    text + "."
}
