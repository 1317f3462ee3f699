//! The results of `_rng` functions, which a kernel and the interpreter would draw differently.
//!
//! A trace lists them, so that the interpreter can be given a kernel's draws and repeat its very calculation.

use crate::graph::{self, Real};
use crate::trace::Value;

/// One number that a call of an `_rng` function gave.
#[derive(Clone, Copy)]
pub struct Drawn {
    /// Whether the call is reached.
    pub reached: Real,
    /// The number.
    pub value: Real,
}

/// What becomes of the draws of one run of the interpreter.
pub enum Draws {
    /// Nothing. A listing ends this way at a draw in a loop of the shader, which keeps only the last pass's numbers.
    Free,
    /// They are listed, in order.
    Listed(Vec<Drawn>),
    /// These take their place, in order.
    Given(std::vec::IntoIter<f64>),
}

impl Draws {
    /// What a call returns, given what the library drew.
    pub(super) fn settle(&mut self, drawn: Value, reached: Real) -> Value {
        match self {
            Self::Free => {}
            Self::Listed(_) if graph::in_loop() => *self = Self::Free,
            Self::Listed(list) => list.extend(drawn.reals().iter().map(|&value| Drawn { reached, value })),
            Self::Given(given) => {
                return drawn.refill(&mut drawn.reals().iter().map(|&own| given.next().map_or(own, Real::from)));
            }
        }
        drawn
    }
}
