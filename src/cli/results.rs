//! Showing a fit, whether just drawn or stored.

use std::path::PathBuf;
use std::time::Instant;

use clap::builder::styling::AnsiColor;

use super::arguments::Show;
use super::{Status, terminal};
use crate::error::Result;
use crate::fit::Fit;
use crate::output::{self, Rows};
use crate::run::Settings;

pub(super) fn summary(paths: &[PathBuf], show: &Show) -> Result<Status> {
    check_report(show, false)?;
    let fit = output::read(paths, Settings::default().memory)?;
    fit.record.notes.iter().for_each(|note| terminal::tell(terminal::NOTE, note));
    present(&fit, show)
}

/// Fails now if the report could not be written later.
pub(super) fn check_report(show: &Show, resuming: bool) -> Result<()> {
    show.report.as_ref().map_or(Ok(()), |path| output::check_report(path, show.force || resuming))
}

/// Presents the result of a command that began at `start`.
pub(super) fn conclude(mut fit: Fit, start: Instant, show: &Show) -> Result<Status> {
    fit.record.seconds.total = fit.record.seconds.total.max(start.elapsed().as_secs_f64());
    let status = present(&fit, show)?;
    Ok(if fit.record.interrupted { Status::Interrupted } else { status })
}

/// Prints the fit and writes its report. Neither is lost because the other fails.
fn present(fit: &Fit, show: &Show) -> Result<Status> {
    let printed = print(fit, show);
    if let Some(path) = &show.report {
        output::save_report(fit, path)?;
    }
    printed.map(|()| if fit.converged() { Status::Success } else { Status::Untrusted })
}

fn print(fit: &Fit, show: &Show) -> Result<()> {
    let rows = if show.all { Rows::All } else { Rows::Brief };
    terminal::print(&if show.json { output::json(fit) + "\n" } else { output::table(fit, rows) })?;
    for problem in &fit.problems {
        terminal::tell(if problem.fatal { terminal::PROBLEM } else { terminal::WARNING }, &problem.message);
    }
    let color = match fit.converged() {
        false => AnsiColor::Red,
        true if fit.problems.is_empty() => AnsiColor::Green,
        true => AnsiColor::Yellow,
    };
    if show.json { Ok(()) } else { terminal::print_emphasized(&output::verdict(fit), color) }
}
