//! The programs in the folder's `bin`.

mod chains;
mod diagnose;
mod info;
mod stanc;
mod stansummary;

use std::ffi::OsString;

use crate::cli::Status;
use crate::error::Result;
pub(super) use stanc::NEEDS_CPP;

pub fn stanc(arguments: &[OsString]) -> Result<Status> {
    match arguments {
        [only] if only == "--make" => stanc::make(),
        _ => parsed(&Vec::from_iter(arguments.iter().map(without_value)), stanc::run),
    }
}

/// Beside a line length, cmdstanr gives these flags the value 1.
fn without_value(argument: &OsString) -> OsString {
    let flag = argument.to_str().and_then(|text| text.strip_suffix("=1"));
    flag.filter(|flag| ["--auto-format", "--print-canonical"].contains(flag)).map_or(argument.clone(), Into::into)
}

pub fn stansummary(arguments: &[OsString]) -> Result<Status> {
    parsed(arguments, stansummary::run)
}

pub fn diagnose(arguments: &[OsString]) -> Result<Status> {
    parsed(arguments, diagnose::run)
}

fn parsed<Options: clap::Parser>(arguments: &[OsString], run: impl FnOnce(Options) -> Result<()>) -> Result<Status> {
    let name = OsString::from(Options::command().get_name());
    match Options::try_parse_from([&name].into_iter().chain(arguments)) {
        Ok(options) => run(options).map(|()| Status::Success),
        Err(usage) => Ok(crate::cli::show_usage(&usage)),
    }
}
