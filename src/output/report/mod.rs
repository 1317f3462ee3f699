//! The report: one HTML file with its figures drawn in, which needs no script and no network.
//!
//! Every part has a cap on what it shows, so the file stays under 5 MB for any model.

mod file;
mod plots;
mod sample;
mod svg;

use rayon::prelude::*;

pub(crate) use self::file::check_report;
pub use self::file::save_report;
use self::svg::escape;
use super::groups::replicated;
use super::number::grouped;
use super::table::{
    Line, Rows, align, aside, deciding_rhat, describe, figures, headings, health, least_ess, lines, row, verdict,
};
use crate::draws::{Role, Variable};
use crate::fit::Fit;
use crate::verdict::{LEAST_ESS, RHAT_LIMIT};

/// By this we know a report of ours.
const TITLE_END: &str = ": gpu-hmc report</title>";
const PLOTTED_COLUMNS: usize = 12;
const PAIRED_COLUMNS: usize = 4;
const PREDICTIVE_CHECKS: usize = 3;
const TABLE_ROWS: usize = 300;
const LISTED_ROWS: usize = 12_000;
const LISTING_BYTES: usize = 2_500_000;
const PROGRAM_BYTES: usize = 100_000;

/// A whole HTML page about a fit, with the verdict first.
pub fn report(fit: &Fit) -> String {
    let variables = fit.variables();
    let featured = featured(fit, &variables);
    let column = |&column: &usize| {
        format!("<h3>{}</h3>{}", escape(&fit.source.columns[column].name), grid("", plots::column(fit, column)))
    };
    let is_parameter = |&at: &usize| fit.source.columns[at].role != Role::Generated && at < fit.draws.columns.len();
    let paired: Vec<usize> = featured.iter().copied().filter(is_parameter).take(PAIRED_COLUMNS).collect();
    let check = |variable| {
        let data = replicated(&fit.source, variable).filter(|data| data.values.len() == variable.columns.len())?;
        (!fit.draws.is_empty()).then(|| plots::predictive(fit, variable, data))
    };

    let history = &fit.record.history;
    let program = &fit.source.program;
    let is_unthinned = fit.draws.len() >= fit.record.iterations;

    let sections = [
        ("Summary", aside(fit).unwrap_or_default(), summary(fit)),
        (
            "Marginals",
            "The columns that mixed worst, then the leading ones. Traces should be level. In a rank plot each row is a \
             set of chains, and should be pale: orange marks ranks that it visits too often, and blue too seldom.",
            featured.par_iter().map(column).collect(),
        ),
        (
            "Pairs",
            "Red marks a sample of the divergent transitions. Where they cluster, the sampler cannot follow the posterior.",
            grid("", plots::pairs(fit, &paired)),
        ),
        (
            "Predictive check",
            "The data should look like the data sets that the model simulates.",
            grid("wide", variables.iter().filter_map(check).take(PREDICTIVE_CHECKS).collect()),
        ),
        (
            "Energy",
            "If changes in energy are much narrower than energy itself, the chains explore the tails slowly.",
            grid("wide", if is_unthinned && fit.e_bfmi().is_finite() { plots::energy(fit) } else { String::new() }),
        ),
        (
            "Warm-up",
            "By iteration, over all chains. The curves should have levelled off by the end.",
            grid("small", if history.is_empty() { String::new() } else { plots::warmup(history) }),
        ),
        ("Program", "", listing(program, PROGRAM_BYTES)),
    ];
    let mut links = String::new();
    let mut body = String::new();
    for (title, guide, content) in sections.into_iter().filter(|(_, _, content)| !content.is_empty()) {
        let id = title.to_lowercase().replace(' ', "-");
        links += &format!("<a href=\"#{id}\">{title}</a>");
        body += &format!("<section id=\"{id}\"><h2>{title}</h2><p>{guide}</p>{content}</section>\n");
    }
    let name = escape(&fit.source.name);
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
         <title>{name}{TITLE_END}<style>{}</style></head>\n\
         <body><main><h1>{name}</h1><p>{}</p>{}<nav>{links}</nav>\n{body}</main></body></html>\n",
        include_str!("style.css"),
        escape(&describe(fit)),
        banner(fit),
    )
}

fn grid(class: &str, figures: String) -> String {
    if figures.is_empty() { figures } else { format!("<div class=\"plots {class}\">{figures}</div>") }
}

/// Preformatted text, cut to `most` bytes.
fn listing(text: &str, most: usize) -> String {
    let cut = if text.len() > most { "\n… (cut short)" } else { "" };
    let kept = escape(&text[..text.floor_char_boundary(most)]);
    if text.is_empty() { String::new() } else { format!("<pre>{kept}{cut}</pre>") }
}

/// Escapes a message, and sets what it has in backquotes as code.
fn with_code(message: &str) -> String {
    let part = |(place, text)| if place % 2 == 1 { format!("<code>{}</code>", escape(text)) } else { escape(text) };
    message.split('`').enumerate().map(part).collect()
}

fn banner(fit: &Fit) -> String {
    let item =
        |class: &str, label: &str, text: &str| format!("<li><b class=\"{class}\">{label}:</b> {}", with_code(text));
    let mut items = String::new();
    for problem in &fit.problems {
        let (class, label) = if problem.fatal { ("bad", "Problem") } else { ("warn", "Warning") };
        items += &item(class, label, &problem.message);
    }
    items.extend(fit.record.notes.iter().map(|note| item("", "Note", note)));
    let class = match fit.converged() {
        false => "bad",
        true if fit.problems.is_empty() && !fit.record.interrupted => "good",
        true => "warn",
    };
    let list = if items.is_empty() { items } else { format!("<ul>{items}</ul>") };
    let verdict = escape(&verdict(fit));
    let health = escape(&health(fit));
    let figures = String::from_iter(figures(fit).map(|line| format!("<p>{}</p>", escape(&line))));
    format!("<section id=\"verdict\" class=\"{class}\"><h2>{verdict}</h2><p>{health}</p>{figures}{list}</section>")
}

fn summary(fit: &Fit) -> String {
    let headings = headings(!fit.record.superchains.is_empty());
    let head: String = headings.iter().map(|heading| format!("<th>{heading}")).collect();
    let lines = lines(fit, Rows::Brief);
    let mut shown = 0;
    let mut html = format!("<div class=\"scroll\"><table><tr>{head}<th>");
    for line in lines.iter().take(TABLE_ROWS) {
        html += &match *line {
            Line::Gap(count) => format!("\n<tr><td class=\"more\" colspan=\"12\">… {} more", grouped(count as u64)),
            Line::Column(column) => {
                shown += 1;
                table_row(fit, column, &headings)
            }
        };
    }
    html += "</table></div>";
    let count = fit.summary.len();
    if shown < count {
        let mut listed: Vec<usize> = (0..count).collect();
        let mut title = format!("All {} columns", grouped(count as u64));
        if count > LISTED_ROWS {
            listed.sort_by(|&a, &b| least_ess(&fit.summary[a]).total_cmp(&least_ess(&fit.summary[b])));
            listed.truncate(LISTED_ROWS);
            title = format!("The {} columns with the least ESS", grouped(LISTED_ROWS as u64));
        }
        let cells: Vec<_> = [headings].into_par_iter().chain(listed.par_iter().map(|&at| row(fit, at))).collect();
        html += &format!("<details><summary>{title}</summary>{}</details>", listing(&align(&cells, 1), LISTING_BYTES));
    }
    html
}

fn table_row(fit: &Fit, column: usize, headings: &[String]) -> String {
    let summary = &fit.summary[column];
    let mut html = "\n<tr>".to_owned();
    for (place, (cell, heading)) in row(fit, column).iter().zip(headings).enumerate() {
        let poor = match &heading[..] {
            "ess_bulk" => summary.ess_bulk < LEAST_ESS,
            "ess_tail" => summary.ess_tail < LEAST_ESS,
            _ => place + 1 == headings.len() && deciding_rhat(summary) > RHAT_LIMIT,
        };
        html += &format!("<td{}>{}", if poor { " class=\"bad\"" } else { "" }, escape(cell));
    }
    let bar = |(place, &height): (usize, &u8)| format!("M{} 255h7v-{height}h-7", 8 * place);
    let bars: String = summary.histogram.iter().enumerate().map(bar).collect();
    html + &format!("<td><svg viewBox=\"0 0 64 255\" preserveAspectRatio=\"none\"><path d=\"{bars}\"/></svg>")
}

/// The columns to plot: those that problems name, the worst mixed, then the variables' first elements in turn, with
/// scalars ahead of arrays and parameters ahead of generated quantities.
fn featured(fit: &Fit, variables: &[Variable]) -> Vec<usize> {
    let columns = &fit.source.columns;
    let summary = &fit.summary;
    let varies = |&column: &usize| summary[column].min < summary[column].max;
    let named = fit.problems.iter().filter_map(|p| columns.iter().position(|c| Some(&c.name) == p.column.as_ref()));
    let worst = |badness: &dyn Fn(usize) -> f64| {
        (0..fit.draws.columns.len())
            .filter(|&at| !badness(at).is_nan())
            .max_by(|&a, &b| badness(a).total_cmp(&badness(b)))
    };
    let high_rhat = worst(&|at| deciding_rhat(&summary[at])).filter(|&at| deciding_rhat(&summary[at]) > RHAT_LIMIT);
    let low_ess = worst(&|at| -least_ess(&summary[at]));
    let mut leading = Vec::new();
    for variable in variables {
        for (element, &column) in variable.columns.iter().take(PLOTTED_COLUMNS).enumerate() {
            leading.push((columns[column].role == Role::Generated, element, !variable.shape.is_empty(), column));
        }
    }
    leading.sort_unstable();
    let mut featured = Vec::new();
    for column in named.chain(high_rhat).chain(low_ess).chain(leading.iter().map(|entry| entry.3)).filter(varies) {
        if featured.len() < PLOTTED_COLUMNS && !featured.contains(&column) {
            featured.push(column);
        }
    }
    featured
}
