//! Where climbs start.

use std::ops::Range;

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::home::Home;
use crate::model::Model;

/// Stan's radius for random starts, and the range of radii for far ones.
const USUAL_RADIUS: f64 = 2.0;
const FAR_RADII: Range<f64> = 2.0..200.0;
/// The range of distances from the chains, in their widths, of starts that are near them.
const NEAR_RADII: Range<f64> = 3.0..60.0;
/// The range of the greatest shift that all coordinates of a start may share.
const SHIFTS: Range<f64> = 2.0..30.0;
/// The most other values that are tried for one int.
const INT_VALUES: usize = 8;

/// A point to climb from.
pub struct Start {
    pub point: Vec<f64>,
    pub is_chain: bool,
}

impl Start {
    pub fn away(point: Vec<f64>) -> Self {
        Self { point, is_chain: false }
    }
}

/// The first chains' own points. Ints that move take one value in all of them, so that they climb one surface.
pub fn at_chains(home: &Home, count: usize) -> impl Iterator<Item = Start> {
    home.points.iter().take(count).map(|own| {
        let mut point = home.centre.clone();
        (0..home.dimension()).chain(home.stuck_ints.iter().copied()).for_each(|at| point[at] = own[at]);
        Start { point, is_chain: true }
    })
}

/// The chains' centre with every sign changed.
pub fn mirrored(home: &Home) -> Vec<f64> {
    let mut point = home.centre.clone();
    point[..home.dimension()].iter_mut().for_each(|x| *x = -*x);
    point
}

/// Each stuck int's coordinate with each of the values near its own, in random order.
pub fn other_ints(home: &Home, model: &Model, generator: &mut Pcg64) -> Vec<(usize, f64)> {
    let mut changes = Vec::new();
    for &at in &home.stuck_ints {
        let bounds = model.instance().coordinates()[at];
        let own = home.centre[at];
        let near = (1..=INT_VALUES / 2).flat_map(|distance| [own - distance as f64, own + distance as f64]);
        changes.extend(near.filter(|value| (bounds.lower..=bounds.upper).contains(value)).map(|value| (at, value)));
    }
    changes.shuffle(generator);
    changes
}

/// The start with this number, in an endless round of usual ones, far ones, and ones near the chains.
pub fn random(number: usize, home: &Home, model: &Model, generator: &mut Pcg64) -> Start {
    let dimension = home.dimension();
    let mut point = home.centre.clone();
    let mut radius = |radii: Range<f64>| generator.random_range(radii.start.ln()..radii.end.ln()).exp();
    let (radius, is_near) = match number % 4 {
        1 => (radius(FAR_RADII), false),
        3 => (radius(NEAR_RADII), true),
        _ => (USUAL_RADIUS, false),
    };
    // In many dimensions no cube's point has all its coordinates alike, as the elements of one vector often are.
    let shared = (number % 8 == 2).then(|| generator.random_range(-1.0..1.0) * generator.random_range(SHIFTS));
    for (x, spread) in point.iter_mut().zip(&home.spreads) {
        let offset = generator.random_range(-radius..radius);
        *x = if is_near { *x + offset * spread } else { shared.map_or(offset, |shared| shared + offset / radius) };
    }
    // Half the starts keep the chains' ints, which with many ints are the only ones that fit the data.
    if number % 8 >= 4 {
        for (int, bounds) in point.iter_mut().zip(model.instance().coordinates()).skip(dimension) {
            *int = generator.random_range(bounds.lower as i64..=bounds.upper as i64) as f64;
        }
    }
    Start::away(point)
}
