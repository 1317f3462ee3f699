//! Standard output and standard error. Unlike `println!`, nothing here panics when a pipe has closed.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;

use clap::builder::styling::{AnsiColor, Style};

use crate::error::{Error, Result};

/// The word that opens a message, and its colour.
pub(super) type Label = (&'static str, AnsiColor);

pub(super) const ERROR: Label = ("error", AnsiColor::Red);
pub(super) const PROBLEM: Label = ("problem", AnsiColor::Red);
pub(super) const WARNING: Label = ("warning", AnsiColor::Yellow);
pub(super) const NOTE: Label = ("note", AnsiColor::Cyan);

/// Writes results. A reader that has gone away, as `head` does, is no error.
pub(super) fn print(text: &str) -> Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::writing(Path::new("standard output"))(error)),
        _ => Ok(()),
    }
}

pub(super) fn print_json(document: &serde_json::Value) -> Result<()> {
    print(&format!("{document}\n"))
}

/// Writes one line of results, in colour on a terminal.
pub(super) fn print_emphasized(line: &str, color: AnsiColor) -> Result<()> {
    let style = style(&io::stdout(), color);
    print(&format!("{style}{line}{style:#}\n"))
}

/// Writes a message to standard error.
pub(super) fn tell((label, color): Label, message: &str) {
    let style = style(&io::stderr(), color);
    relay(&format!("{style}{label}:{style:#} {}\n", message.trim_end()));
}

/// Writes text to standard error as it is. If that fails there is nowhere to say so.
pub(super) fn relay(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
}

fn style(stream: &impl IsTerminal, color: AnsiColor) -> Style {
    let plain = std::env::var_os("NO_COLOR").is_some() || std::env::var_os("TERM").is_none_or(|term| term == "dumb");
    if stream.is_terminal() && !plain { color.on_default().bold() } else { Style::new() }
}
