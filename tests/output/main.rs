//! Diagnostics, stored results, the report and the command line.

mod command;
mod diagnostics;
mod fit;
mod interruption;
mod memory;
mod methods;
mod platforms;
mod replacing;
mod report;
mod store;
mod synthetic;
mod verdicts;
