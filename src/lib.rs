//! Sample Stan programs with thousands of HMC chains, on any GPU or on the CPU's vector units.

mod adapt;
pub mod builtin;
pub mod cli;
pub mod data;
pub mod diagnostics;
pub mod draws;
pub mod ensemble;
pub mod error;
pub mod exec;
pub mod fit;
pub mod graph;
pub mod model;
pub mod output;
pub mod plan;
mod record;
pub mod run;
pub mod stan;
mod threads;
pub mod trace;
mod verdict;

pub use error::{Error, Result};
pub use fit::Fit;
pub use model::{Model, Options};
pub use run::{Settings, sample};

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryGuide;
