//! The private modules, for this repository's tests, benchmarks and Python package. Any release may change them.

macro_rules! expose {
    ($($module:ident),*) => {
        $(pub mod $module {
            pub use crate::$module::*;
        })*
    };
}

expose!(builtin, data, diagnostics, ensemble, exec, graph, plan, stan, trace);

pub use crate::draws::Share;
pub use crate::model::batch::Batch;
