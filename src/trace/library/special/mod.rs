//! Special functions over [`Real`], built from the graph's primitives.
//!
//! They check no domains. A function with several regimes computes them all and selects, so each loop must also end
//! quickly on arguments outside its regime. Gradients come from differentiating the very loops that give the values.

pub mod bessel;
pub mod elementary;
pub mod gamma;
pub mod hypergeometric;
pub mod incomplete;
pub mod normal;
pub mod numerics;
mod tails;

pub use tails::Tails;

use crate::graph::{Real, select};

/// log(2π) / 2.
pub const HALF_LOG_TAU: f64 = 0.918_938_533_204_672_8;

/// [`select`], computing only the side that is needed when the condition is known.
#[track_caller]
pub fn branch(condition: Real, yes: impl FnOnce() -> Real, no: impl FnOnce() -> Real) -> Real {
    match condition.known() {
        Some(0.0) => no(),
        Some(_) => yes(),
        None => select(condition, yes(), no()),
    }
}

/// -x where the condition holds, and x elsewhere.
#[track_caller]
pub fn negate_if(condition: Real, x: Real) -> Real {
    x.scale(select(condition, -1.0, 1.0))
}

/// |x| with slope 1 at zero, for a smooth function that is computed by reflection.
#[track_caller]
pub fn magnitude(x: Real) -> Real {
    negate_if(x.lt(0.0), x)
}

/// The polynomial with these coefficients, highest power first.
fn horner(x: Real, coefficients: &[f64]) -> Real {
    coefficients[1..].iter().fold(coefficients[0].into(), |sum: Real, &coefficient| sum * x + coefficient)
}
