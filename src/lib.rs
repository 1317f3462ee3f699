//! Sample Stan programs with thousands of HMC chains, on any GPU or on the CPU's vector units.
//!
//! A [`Model`] is a Stan program compiled with its data. [`sample`] runs it under some [`Settings`], and returns a
//! [`Fit`], which [`output`] stores, reads back and reports on. [`methods`] has prediction, optimisation and fast
//! approximations. `docs/library.md` has examples.

#![warn(missing_docs)]
#![cfg_attr(
    not(all(feature = "cli", feature = "internals")),
    allow(dead_code, unused_imports, reason = "some items serve only the command, the Python package or the tests")
)]

pub mod error;
pub mod fit;
pub mod methods;
pub mod model;
pub mod output;
pub mod run;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;

mod adapt;
mod approximate;
mod builtin;
mod data;
mod diagnostics;
mod draws;
mod ensemble;
mod evidence;
mod exec;
mod graph;
mod plan;
mod record;
mod search;
mod stan;
mod threads;
mod trace;
mod verdict;

pub use error::{Error, Result};
pub use fit::Fit;
pub use model::{Model, Options};
pub use run::{Settings, sample};

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryGuide;
