//! Everything that a run leaves behind: the table, JSON, stored draws and the report.
//!
//! `docs/formats.md` specifies the files.

mod disk;
mod files;
mod groups;
mod json;
mod labels;
mod methods;
mod number;
mod read;
mod report;
mod sharing;
mod stan_csv;
mod store;
mod stream;
mod table;
mod zarr;

pub(crate) use disk::{has_marks, replace, spare_inputs};
#[doc(hidden)]
pub use groups::{ElementType, Grouped, groups, labelled_groups};
pub use json::json;
#[doc(hidden)]
pub use labels::check_labels;
#[doc(hidden)]
pub use read::is_result;
pub use read::read;
pub(crate) use read::stored_record;
pub(crate) use report::check_report;
pub use report::{report, save_report};
pub(crate) use stan_csv::STATISTICS;
#[doc(hidden)]
pub use stan_csv::{CsvStyle, Table, bracketed, csv_name, push_number, read_table, write_csv};
pub use store::{Format, Target};
#[doc(hidden)]
pub use store::{Resumed, Writer};
pub use stream::Earlier;
pub(crate) use stream::Stream;
pub(crate) use table::align;
pub use table::{Rows, table, verdict};
