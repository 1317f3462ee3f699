//! Stan's probability distributions.
//!
//! A univariate one is declared once, as a [`Family`](family::Family) with a density, tails and a draw; the family
//! vectorises and registers them. A density is a list of terms, each naming the arguments that it uses, which decides
//! whether `~` drops it and whether a vectorised call computes it once or for every element.

mod bounded;
mod categorical;
mod counts;
mod draw;
mod family;
mod glm;
mod matrices;
mod multivariate;
mod positive;
mod terms;
mod unbounded;
mod wiener;

use super::Library;
use super::domain::{Domain, Parameter};

const OUTCOME: &str = "the outcome";
const LOCATION: Parameter = ("the location", Domain::Finite);
const SCALE: Parameter = ("the scale", Domain::Positive);
const SHAPE: Parameter = ("the shape", Domain::Positive);
const RATE: Parameter = ("the inverse scale", Domain::Positive);
const DEGREES: Parameter = ("the degrees of freedom", Domain::Positive);
const FIRST_SHAPE: Parameter = ("the first shape", Domain::Positive);
const SECOND_SHAPE: Parameter = ("the second shape", Domain::Positive);

/// Adds every distribution.
pub fn register(library: &mut Library) {
    unbounded::register(library);
    positive::register(library);
    bounded::register(library);
    wiener::register(library);
    counts::register(library);
    categorical::register(library);
    multivariate::register(library);
    matrices::register(library);
}
