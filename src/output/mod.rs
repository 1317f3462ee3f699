//! Everything that a run leaves behind: the table, JSON, stored draws and the report.
//!
//! `docs/formats.md` specifies the files.

mod groups;
mod json;
mod number;
mod report;
mod stan_csv;
mod store;
mod table;
mod zarr;

pub use groups::{Grouped, Kind, groups};
pub use json::json;
pub use report::report;
pub use store::{Format, Resumed, Target, Writer, check_writable, read, stored_record};
pub use table::{Rows, align, table, verdict};
