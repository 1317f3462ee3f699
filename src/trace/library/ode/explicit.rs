//! The Runge-Kutta pair of orders 5 and 4 of Dormand and Prince (1980), for systems that are not stiff.
//!
//! The last stage could serve as the next step's first. We evaluate it again, because a slope in the loop's state
//! would double the number of derivatives that the loop carries.

use super::{System, Trial, combine};
use crate::graph::Real;
use crate::trace::Result;

/// For each stage after the first, its time as a share of the step, and the weights of the earlier stages.
const STAGES: [(f64, &[f64]); 6] = [
    (1.0 / 5.0, &[1.0 / 5.0]),
    (3.0 / 10.0, &[3.0 / 40.0, 9.0 / 40.0]),
    (4.0 / 5.0, &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0]),
    (8.0 / 9.0, &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0]),
    (1.0, &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0]),
    (1.0, &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0]),
];

/// The weights of order 5, less those of order 4.
const ERROR: [f64; 7] =
    [71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -1.0 / 40.0];

pub(super) fn step(system: &mut System, time: Real, state: &[Real], length: Real) -> Result<Trial> {
    let mut slopes = vec![system(time, state)?];
    let mut point = Vec::new();
    for (share, weights) in STAGES {
        point = combine(state, length, weights, &slopes);
        slopes.push(system(time + length.scale(share), &point)?);
    }
    Ok(Trial { state: point, error: combine(&vec![Real::ZERO; state.len()], length, &ERROR, &slopes) })
}
