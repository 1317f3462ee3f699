//! The width of each coordinate at the end of a climb, where nothing is known of its scale.

use rand_pcg::Pcg64;

use super::curvature;
use super::surface::{Height, Terrain};
use crate::error::Result;

/// A coordinate that has drifted off on a level slope is at least this far out.
pub const DRIFTED: f64 = 5.0;
/// Such a one is moved by at most this share of itself. It has no width, and a long move would overflow its transform and
/// spoil the others' differences.
const LONGEST_MOVE: f64 = 0.1;
/// A width this many times its guess is about as far as one measurement reaches.
const REACH: f64 = 1e5;

struct Tethered<'a, T> {
    terrain: &'a mut T,
    centre: &'a [f64],
}

impl<T: Terrain> Terrain for Tethered<'_, T> {
    fn heights(&mut self, points: &[Vec<f64>]) -> Result<Vec<Height>> {
        let tether = |(&x, &centre): (&f64, &f64)| {
            let slack = if centre.abs() > DRIFTED { LONGEST_MOVE * centre.abs() } else { f64::INFINITY };
            x.max(centre - slack).min(centre + slack)
        };
        self.terrain
            .heights(&Vec::from_iter(points.iter().map(|point| point.iter().zip(self.centre).map(tether).collect())))
    }
}

/// How far each coordinate can move while the others are held still.
pub fn widths_at(terrain: &mut impl Terrain, point: &[f64], generator: &mut Pcg64) -> Result<Vec<f64>> {
    let mut tethered = Tethered { terrain, centre: point };
    let mut guess = Vec::from_iter(point.iter().map(|x| x.abs().max(1.0)));
    let widths = curvature::widths(&mut tethered, &[point], &guess, generator)?.remove(0);
    let wider =
        Vec::from_iter((0..point.len()).filter(|&at| point[at].abs() <= DRIFTED && widths[at] > REACH * guess[at]));
    if wider.is_empty() {
        return Ok(widths);
    }
    wider.into_iter().for_each(|at| guess[at] = widths[at]);
    Ok(curvature::widths(&mut tethered, &[point], &guess, generator)?.remove(0))
}
