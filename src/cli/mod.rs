//! The command line, which is the only part of this crate that prints or exits.
//!
//! It lives in the library so that the Python package can offer the same command.

mod arguments;
mod bench;
mod check;
mod cmdstan;
mod device_test;
mod files;
mod lists;
mod many;
mod methods;
mod progress;
mod results;
mod sample;
mod terminal;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use self::arguments::{Arguments, Command};
use crate::error::{Error, Result};
use crate::threads;

/// How the command ended; the values are its exit statuses.
#[derive(Clone, Copy)]
enum Status {
    Success = 0,
    Failure = 1,
    BadArguments = 2,
    Untrusted = 3,
    Interrupted = 130,
}

/// Runs the command with these arguments, the first being its own name, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).flat_map(files::expand_wildcards).collect();
    let work = || {
        cmdstan::stand_in(&arguments).unwrap_or_else(|| match Arguments::try_parse_from(&arguments) {
            Ok(arguments) => run(arguments).unwrap_or_else(|error| fail(&error)),
            Err(usage) => show_usage(&usage),
        })
    };
    let status = threads::with_large_stack(work).unwrap_or_else(|error| fail(&no_threads(error)));
    status as u8
}

fn show_usage(usage: &clap::Error) -> Status {
    usage.print().ok();
    if usage.use_stderr() { Status::BadArguments } else { Status::Success }
}

/// A variable to set before any adapter is opened, and its value, so that drivers print nothing.
///
/// Outside a desktop session, the Mesa layer that picks a default adapter prints errors about finding no display. We
/// rank adapters ourselves, so the layer is switched off there, unless the user has given it orders.
pub fn quieting_variable() -> Option<(&'static str, &'static str)> {
    let orders = ["XDG_RUNTIME_DIR", "NODEVICE_SELECT", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"];
    let is_free = cfg!(target_os = "linux") && orders.iter().all(|name| std::env::var_os(name).is_none());
    is_free.then_some(("NODEVICE_SELECT", "1"))
}

fn run(arguments: Arguments) -> Result<Status> {
    match arguments.command {
        None => {
            let model = arguments.model.ok_or_else(|| Error::Settings("name a model with --model".into()))?;
            return sample::run(&model, &arguments.sample);
        }
        Some(Command::Sample { model, options }) => return sample::run(&model, &options),
        Some(Command::Generate(options)) => return options.run(),
        Some(Command::Optimize(options)) => return options.run(),
        Some(Command::Laplace(options)) => return options.run(),
        Some(Command::Pathfinder(options)) => return options.run(),
        Some(Command::Variational(options)) => return options.run(),
        Some(Command::Check(options)) => return check::run(&options),
        Some(Command::Summary { paths, show }) => return results::summary(&paths, &show),
        Some(Command::Bench(options)) => bench::run(&options)?,
        Some(Command::Devices { test: true, json }) => return device_test::run(json),
        Some(Command::Devices { test: false, json }) => lists::devices(json)?,
        Some(Command::Models { name, data, json }) => lists::models(name.as_deref(), data, json)?,
        Some(Command::Cmdstan { folder, copies }) => cmdstan::write_folder(&folder, copies)?,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "gpu-hmc", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(Status::Success)
}

fn fail(error: &Error) -> Status {
    terminal::tell(terminal::ERROR, &error.to_string());
    match error {
        Error::Settings(_) => Status::BadArguments,
        Error::Interrupted => Status::Interrupted,
        _ => Status::Failure,
    }
}

/// Starts the pool, by default with a thread for each core. It must be called before any parallel work.
fn start_threads(count: Option<u16>) -> Result<()> {
    let count = count.map_or_else(threads::cores, usize::from);
    let pool = threads::pool(count);
    // The caller does a thread's share of the work, so one more would only fight it for a core. But when it waits for a
    // thread outside the pool, another must be there to serve that one.
    let pool = if count > 1 { pool.use_current_thread() } else { pool };
    pool.build_global().map_err(no_threads)
}

fn no_threads(cause: impl std::fmt::Display) -> Error {
    Error::Device(format!("cannot start threads: {cause}").into())
}
