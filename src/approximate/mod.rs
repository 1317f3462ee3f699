//! Optimisation, and normal approximations to a posterior. The search for modes shares the optimiser.
//!
//! The host decides, in f64. A kernel evaluates the density at many points at once: the trials of many climbs, the
//! columns of a Hessian, or the draws of an expectation.

pub mod advi;
pub mod curvature;
mod hessian;
mod landscape;
mod lbfgs;
mod mixture;
mod normal;
pub mod pathfinder;
mod summits;
mod surface;
mod tolerances;
mod widths;

pub use hessian::laplace;
pub use landscape::{Landscape, Watch};
pub use lbfgs::{Climb, Status};
pub use mixture::{Mixture, Weighing};
pub use normal::Normal;
pub use summits::{Ending, Summit, iterates, loose_coordinate, survey};
pub use surface::{Height, LANES, Surface, Terrain, by_coordinate};
pub use tolerances::{Lbfgs, Termination};
pub use widths::widths_at;
