//! Diagnostics, stored results, the report and the command line.

mod diagnostics;
mod fit;
mod report;
mod store;
mod synthetic;
