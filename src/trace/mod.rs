//! The interpreter.

mod failure;
pub mod library;
mod matrix;
mod value;

pub use failure::{Failure, FailureKind, Result};
pub use matrix::Matrix;
pub use value::Value;
