//! Optimisation, which the search for modes uses.

mod lbfgs;

pub use lbfgs::{Climb, Status};
