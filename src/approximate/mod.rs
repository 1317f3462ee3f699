//! Optimisation, which the search for modes uses.

pub mod curvature;
mod lbfgs;
mod surface;

pub use lbfgs::{Climb, Status};
pub use surface::{LANES, Surface, by_coordinate};
