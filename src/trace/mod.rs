//! The one interpreter of Stan programs, over [`Real`](crate::graph::Real).
//!
//! On known values it runs a program; with parameters as nodes it records a graph. Data, loops, indexing and calls
//! resolve as it goes, with Stan's checks, so the graph holds only arithmetic on parameters. [`Instance`] is the way in.

mod columns;
mod constraint;
mod exactness;
mod failure;
mod guard;
mod index;
mod instance;
mod interpreter;
pub mod library;
mod limits;
mod matrix;
mod parameters;
mod priors;
mod rows;
mod support;
mod tally;
mod value;
pub(crate) mod walk;

pub use failure::{Failure, FailureKind, Result};
pub use instance::{Evaluation, Generated, Instance, Objection, Options, OutputGraph, Randomness, View};
pub use matrix::Matrix;
pub use parameters::Coordinate;
pub use priors::Normalisation;
pub use value::Value;
