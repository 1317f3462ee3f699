//! Everything that a run leaves behind: the table, JSON, stored draws and the report.
//!
//! `docs/formats.md` specifies the files.

mod disk;
mod files;
mod groups;
mod json;
mod number;
mod read;
mod report;
mod stan_csv;
mod store;
mod table;
mod zarr;

pub(crate) use disk::{has_marks, replace};
#[doc(hidden)]
pub use groups::{ElementType, Grouped, groups};
pub use json::json;
pub use read::read;
pub(crate) use read::stored_record;
pub(crate) use report::check_report;
pub use report::{report, save_report};
pub(crate) use stan_csv::STATISTICS;
pub use store::{Format, Target};
#[doc(hidden)]
pub use store::{Resumed, Writer};
pub(crate) use table::align;
pub use table::{Rows, table, verdict};
