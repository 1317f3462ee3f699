//! The results of `_rng` functions, which a kernel and the interpreter would draw differently.
//!
//! A trace lists them, so that the interpreter can be given a kernel's draws and repeat its very calculation.

use rustc_hash::FxHashMap;

use crate::graph::{self, Real};
use crate::trace::Value;

/// One number that a call of an `_rng` function gave, as nodes or as positions among a graph's outputs.
#[derive(Clone, Copy)]
pub struct Drawn<T> {
    /// Whether the call is reached, unless it always is.
    pub reached: Option<T>,
    /// The number.
    pub value: T,
}

/// What becomes of the draws of one run of the interpreter.
pub enum Draws {
    /// Nothing. A listing ends this way at a draw in a loop of the shader, which keeps only the last pass's numbers.
    Free,
    /// They are listed, in order.
    Listed(Vec<Drawn<Real>>),
    /// These take their place, in order.
    Given(std::vec::IntoIter<f64>),
}

impl Draws {
    /// Where the listed draws are among `outputs`, which gains those that it lacks.
    pub fn among(&self, outputs: &mut Vec<Real>) -> Option<Vec<Drawn<usize>>> {
        let Self::Listed(list) = self else { return None };
        let known = if list.is_empty() { &[] } else { &outputs[..] };
        let mut positions: FxHashMap<u64, usize> =
            known.iter().enumerate().map(|(at, real)| (real.bits(), at)).collect();
        let mut position = |real: Real| {
            *positions.entry(real.bits()).or_insert_with(|| {
                outputs.push(real);
                outputs.len() - 1
            })
        };
        let place =
            |drawn: &Drawn<Real>| Drawn { reached: drawn.reached.map(&mut position), value: position(drawn.value) };
        Some(list.iter().map(place).collect())
    }

    /// What a call returns, given what the library drew.
    pub(super) fn settle(&mut self, drawn: Value, reached: Real) -> Value {
        match self {
            Self::Free => {}
            Self::Listed(_) if graph::in_loop() => *self = Self::Free,
            Self::Listed(list) => list.extend(
                drawn.reals().iter().map(|&value| Drawn { reached: (!reached.is(1.0)).then_some(reached), value }),
            ),
            Self::Given(given) => {
                return drawn.refill(&mut drawn.reals().iter().map(|&own| given.next().map_or(own, Real::from)));
            }
        }
        drawn
    }
}
