//! Diagnostics, stored results, the report and the command line.

mod command;
mod diagnostics;
mod fit;
#[cfg(unix)]
mod interruption;
mod memory;
mod methods;
mod replacing;
mod report;
mod store;
mod synthetic;
mod verdicts;
