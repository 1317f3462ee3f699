//! `gpu_hmc._core`: the thin layer between the Rust library and the Python package, which holds the public interface.
//!
//! `gpu_hmc/_core.pyi` declares what is here.

mod calls;
mod convert;
mod fit;
mod model;
mod request;
mod threads;

/// As in the command, where it saves a third of a short run. On macOS mimalloc keeps each thread's heap in a fixed slot,
/// where it would meet that of the copy inside pyarrow, which pandas loads.
#[cfg(not(target_vendor = "apple"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _core {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{calls::call, calls::sample_each, fit::Fit, model::Model};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Keeps drivers' stray messages out of the session. Going through Python keeps its copy of the environment true.
    #[pymodule_init]
    fn quiet_drivers(module: &Bound<PyModule>) -> PyResult<()> {
        let Some((name, value)) = gpu_hmc::cli::quieting_variable() else { return Ok(()) };
        module.py().import("os")?.getattr("environ")?.set_item(name, value)
    }

    /// Runs the command line, and returns its exit status.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| gpu_hmc::cli::main(arguments))
    }
}
