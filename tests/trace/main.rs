//! The interpreter: Stan's own values for functions and whole programs, then refusals and limits.

mod arrays;
mod behaviour;
mod generated;
mod meaning;
mod older;
mod refusals;
mod routines;
mod stan;

use std::sync::Arc;

use gpu_hmc::error::Result;
use gpu_hmc::internals::data::Data;
use gpu_hmc::internals::stan::Program;
use gpu_hmc::internals::trace::{Instance, Options};

/// Binds a valid program to its data.
fn bind_with(program: &str, data: &str, options: Options) -> Result<Instance> {
    let program = Program::parse("model.stan", program, &[]).unwrap_or_else(|error| panic!("{error}"));
    Instance::bind(Arc::new(program), &Data::parse("data", data.as_bytes()).unwrap(), options)
}

fn bind(program: &str) -> Instance {
    bind_with(program, "{}", Options::default()).unwrap_or_else(|error| panic!("{error}"))
}
