//! Looks along each axis, and outwards in all at once, for tails that are far wider than the bulk.
//!
//! A trajectory that enters one crawls, so the chains see too little of it, and nothing in the draws shows that.

use std::f64::consts::TAU;

use crate::approximate::{LANES, Surface};
use crate::error::Result;
use crate::model::Chart;

/// The distances tried along an axis, in widths: this many, from the first, each so many times the last.
const DISTANCES: i32 = 6;
const FIRST_DISTANCE: f64 = 6.0;
const SPACING: f64 = 3.0;
/// A normal's log density falls by 18 at the first. Nothing farther is tried past a fall of this much.
const HOPELESS: f64 = 16.0;
/// With no more axes than this, all distances are tried regardless.
const FEW_AXES: usize = 4;
/// The stretches tried in all directions at once: this many, each so many times the last. The first takes a usual point
/// this many widths beyond the usual radius.
const STRETCHES: i32 = 14;
const STRETCH_SPACING: f64 = 1.5;
const BEYOND: f64 = 5.0;
/// A tail is charted if it has this share of the mass, and would add this share to the variance.
const LEAST_MASS: f64 = 2e-3;
const LEAST_VARIANCE: f64 = 0.3;
/// Some of it must lie this many widths out, where the log density has fallen by under this share of what its first slope
/// leads to. Trajectories cope with an exponential tail, as the log of any scale has.
const FAR: f64 = 15.0;
const FLATTENING: f64 = 0.7;
/// But from this many dimensions, a tail in all directions is a shell that they do not reach, however near it is.
const SHELL_DIMENSIONS: usize = 8;
/// It then has a chart at each distance that has this share. Each chart slows every gradient, so there is a limit.
const LEAST_SHARE: f64 = 2e-4;
const MOST_CHARTS: usize = 24;

/// Part of a tail.
#[derive(Clone, Copy)]
pub struct Tail {
    /// The coordinate along which it lies, unless it is in all.
    axis: Option<usize>,
    stretch: f64,
    /// Its mass, over that of the bulk.
    share: f64,
    is_far: bool,
}

impl Tail {
    /// Its chart, given the bulk's.
    pub fn chart(self, bulk: &Chart) -> Chart {
        let stretch = |at| if self.axis.is_none_or(|axis| axis == at) { self.stretch } else { 1.0 };
        let factor = bulk.factor.stretched(&Vec::from_iter((0..bulk.factor.size()).map(stretch)));
        Chart { factor, log_mass: bulk.log_mass + self.share.ln(), ..bulk.clone() }
    }
}

/// Draws from the bulk of one mode, and its centre and widths.
pub struct Bulk<'a> {
    pub points: &'a [Vec<f64>],
    pub centre: &'a [f64],
    pub spreads: &'a [f64],
}

/// What a look along the axes showed.
#[derive(Default)]
pub struct Scan {
    /// The parts that are worth a chart, the heaviest first.
    pub tails: Vec<Tail>,
    /// Points at which the density rises away from the bulk.
    pub leads: Vec<Vec<f64>>,
}

/// A way out from the bulk.
struct Ray {
    axis: usize,
    side: f64,
    /// The point that it starts from, which is the nearest to the centre along its axis.
    from: usize,
    /// How far the log density fell for each width, on the way to the first distance.
    slope: Option<f64>,
}

/// Scans these axes.
pub fn scan(surface: &mut Surface, bulk: &Bulk, axes: &[usize]) -> Result<Scan> {
    let levels = surface.levels(bulk.points)?;
    let nearest = |axis: usize| {
        let distance = |at: &usize| (bulk.points[*at][axis] - bulk.centre[axis]).abs();
        (0..levels.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0)
    };
    let both_ways = |&axis: &usize| [-1.0, 1.0].map(|side| Ray { axis, side, from: nearest(axis), slope: None });
    let mut rays: Vec<Ray> = axes.iter().flat_map(both_ways).collect();
    let mut parts: Vec<Tail> = Vec::new();
    let mut leads = Vec::new();
    for stretch in (0..DISTANCES).map(|power| FIRST_DISTANCE * SPACING.powi(power)) {
        let mut open = Vec::with_capacity(rays.len());
        // A few at a time, since all the points together could take the square of the dimension.
        while !rays.is_empty() {
            let some = rays.split_off(rays.len().saturating_sub(LANES));
            let points: Vec<Vec<f64>> = some.iter().map(|ray| ray.point(bulk, stretch)).collect();
            for ((mut ray, height), point) in some.into_iter().zip(surface.heights(&points)?).zip(points) {
                let fall = levels[ray.from] - height.log_density;
                let share = (-fall).exp() * stretch * SPACING.ln() / TAU.sqrt();
                let slope = *ray.slope.get_or_insert(fall / stretch);
                let is_far =
                    stretch > FAR && share > LEAST_SHARE && (fall < FLATTENING * slope * stretch || fall < 1.0);
                add(&mut parts, Tail { axis: Some(ray.axis), stretch, share, is_far });
                leads.extend((fall.is_finite() && height.gradient[ray.axis] * ray.side > 0.0).then_some(point));
                open.extend((fall < HOPELESS || axes.len() <= FEW_AXES).then_some(ray));
            }
        }
        rays = open;
    }
    parts.extend(outwards(surface, bulk, &levels)?);
    Ok(Scan { tails: worthwhile(&parts), leads })
}

impl Ray {
    fn point(&self, bulk: &Bulk, distance: f64) -> Vec<f64> {
        let mut point = bulk.points[self.from].clone();
        point[self.axis] = bulk.centre[self.axis] + self.side * distance * bulk.spreads[self.axis];
        point
    }
}

/// Joins the two sides of an axis, which are looked at one after the other.
fn add(parts: &mut Vec<Tail>, part: Tail) {
    match parts.last_mut() {
        Some(last) if (last.axis, last.stretch) == (part.axis, part.stretch) => {
            last.share += part.share;
            last.is_far |= part.is_far;
        }
        _ => parts.extend((part.share > 0.0).then_some(part)),
    }
}

/// Stretches a point of middling density away from the centre, in all coordinates.
fn outwards(surface: &mut Surface, bulk: &Bulk, levels: &[f64]) -> Result<Vec<Tail>> {
    let dimension = bulk.spreads.len() as f64;
    // In fewer, the axes show as much.
    if dimension < 3.0 {
        return Ok(Vec::new());
    }
    let mut order: Vec<usize> = (0..levels.len()).collect();
    order.sort_by(|&a, &b| levels[a].total_cmp(&levels[b]));
    let from = order[order.len() / 2];
    let first = 1.0 + BEYOND / dimension.sqrt();
    let stretches: Vec<f64> = (0..STRETCHES).map(|power| first * STRETCH_SPACING.powi(power)).collect();
    let stretched = |stretch: &f64| {
        let mut point = bulk.points[from].clone();
        let coordinates = point[..bulk.spreads.len()].iter_mut().zip(bulk.centre);
        coordinates.for_each(|(x, centre)| *x = centre + stretch * (*x - centre));
        point
    };
    let mut found = surface.levels(&Vec::from_iter(stretches.iter().map(stretched)))?;
    // The point helped to place the centre, so in many dimensions the density falls from it less steeply than from a
    // fresh draw, by enough to feign a shell at the first stretch.
    if first < STRETCH_SPACING {
        let point = &bulk.points[from];
        let gradient = surface.heights(std::slice::from_ref(point))?.remove(0).gradient;
        let fall: f64 =
            gradient.iter().zip(point).zip(bulk.centre).map(|((slope, x), centre)| slope * (centre - x)).sum();
        found[0] -= (dimension - fall).max(0.0) * (first - 1.0);
    }
    // A stretched copy of the bulk would have this much mass.
    let part = |(&stretch, level): (&f64, f64)| Tail {
        axis: None,
        stretch,
        share: (level - levels[from] + dimension * stretch.ln()).exp(),
        is_far: stretch > FAR || bulk.spreads.len() >= SHELL_DIMENSIONS,
    };
    Ok(stretches.iter().zip(found).map(part).filter(|part| part.share > 0.0).collect())
}

fn worthwhile(parts: &[Tail]) -> Vec<Tail> {
    let mut parts: Vec<Tail> = parts.iter().filter(|part| part.share > LEAST_SHARE).copied().collect();
    parts.iter_mut().for_each(|part| part.share = part.share.min(1.0));
    parts.sort_by_key(|part| part.axis);
    let matters = |tail: &&[Tail]| {
        let variance: f64 = tail.iter().map(|part| part.share * part.stretch * part.stretch).sum();
        tail.iter().any(|part| part.is_far)
            && tail.iter().map(|part| part.share).sum::<f64>() > LEAST_MASS
            && variance > LEAST_VARIANCE
    };
    let mut kept: Vec<Tail> = parts.chunk_by(|a, b| a.axis == b.axis).filter(matters).flatten().copied().collect();
    kept.sort_by(|a, b| b.share.total_cmp(&a.share));
    kept.truncate(MOST_CHARTS);
    kept
}
