//! The private modules, for this repository's tests, benchmarks and Python package. Any release may change them.

macro_rules! expose {
    ($($module:ident),*) => {
        $(pub mod $module {
            pub use crate::$module::*;
        })*
    };
}

expose!(builtin, data, diagnostics, ensemble, exec, graph, plan, stan, trace);

pub use crate::draws::{Share, key};
pub use crate::model::batch::Batch;
pub use crate::threads::pool;

/// The data in a file, or else those of a built-in model, or else none.
pub fn read_data(model: &str, file: Option<&std::path::Path>) -> crate::Result<crate::data::Data> {
    crate::model::read_data(model, file)
}
