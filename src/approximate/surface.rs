//! The log density as the search sees it: in f64 on the CPU, a few points at a time, with its cost counted.

use crate::error::{Error, Result};
use crate::model::Model;

/// The points of one dispatch, which is the size that the model's f64 kernel is loaded for.
pub const LANES: usize = 32;
/// A point may cost a solver this many times the passes that the chains' own points do, and at least this many.
const PASS_FACTOR: f64 = 3.0;
const FEWEST_PASSES: f64 = 64.0;
const MOST_PASSES: f64 = 1e9;

/// The log density at a point, which is minus infinity unless it and its gradient are finite.
#[derive(Clone)]
pub struct Height {
    pub log_density: f64,
    pub gradient: Vec<f64>,
}

impl Height {
    pub fn new(log_density: f64, gradient: Vec<f64>) -> Self {
        let is_finite = log_density.is_finite() && gradient.iter().fold(true, |all, slope| all & slope.is_finite());
        Self { log_density: if is_finite { log_density } else { f64::NEG_INFINITY }, gradient }
    }
}

/// Whatever gives the log density and its gradient at many points.
pub trait Terrain {
    fn heights(&mut self, points: &[Vec<f64>]) -> Result<Vec<Height>>;
}

impl Terrain for Surface<'_> {
    fn heights(&mut self, points: &[Vec<f64>]) -> Result<Vec<Height>> {
        Surface::heights(self, points)
    }
}

pub struct Surface<'a> {
    pub model: &'a Model,
    /// Evaluations so far, idle lanes included.
    pub spent: usize,
    pub(super) most_passes: f64,
    must_stop: &'a dyn Fn() -> bool,
}

impl<'a> Surface<'a> {
    /// Far points can cost a solver a million steps, so those that are much dearer than the `usual` ones are rejected.
    pub fn new(model: &'a Model, usual: &[Vec<f64>], must_stop: &'a dyn Fn() -> bool) -> Result<Self> {
        let mut surface = Self { model, spent: 0, most_passes: FEWEST_PASSES, must_stop };
        let usual = &usual[..usual.len().min(LANES)];
        while model.has_loops() && surface.most_passes < MOST_PASSES {
            let finished = surface.levels(usual)?.into_iter().filter(|level| level.is_finite()).count();
            if 2 * finished > usual.len() {
                break;
            }
            surface.most_passes *= 2.0;
        }
        surface.most_passes *= PASS_FACTOR;
        Ok(surface)
    }

    /// The same limits, on another view of the model.
    pub fn of<'b>(&self, model: &'b Model) -> Surface<'b>
    where
        'a: 'b,
    {
        Surface { model, spent: 0, most_passes: self.most_passes, must_stop: self.must_stop }
    }

    pub fn must_stop(&self) -> bool {
        (self.must_stop)()
    }

    /// Fails with [`Error::Interrupted`] once the search must stop.
    pub fn heights(&mut self, points: &[Vec<f64>]) -> Result<Vec<Height>> {
        let mut heights = Vec::with_capacity(points.len());
        for batch in points.chunks(LANES) {
            if self.must_stop() {
                return Err(Error::Interrupted);
            }
            self.spent += LANES;
            let found = self.model.evaluate_within(&by_coordinate(batch), batch.len(), self.most_passes)?;
            let found = found.log_density.iter().zip(by_point(&found.gradient, batch.len()));
            heights.extend(found.map(|(&log_density, gradient)| Height::new(log_density, gradient)));
        }
        Ok(heights)
    }

    pub fn levels(&mut self, points: &[Vec<f64>]) -> Result<Vec<f64>> {
        Ok(self.heights(points)?.into_iter().map(|height| height.log_density).collect())
    }
}

/// Each of `count` points that are laid out `[coordinate][point]`.
fn by_point(values: &[f64], count: usize) -> Vec<Vec<f64>> {
    /// So many coordinates at a time stay in the cache while every point takes its own.
    const TILE: usize = 128;
    let mut points = Vec::from_iter((0..count).map(|_| Vec::with_capacity(values.len() / count)));
    for tile in values.chunks(TILE * count) {
        for (at, point) in points.iter_mut().enumerate() {
            point.extend(tile.chunks_exact(count).map(|coordinate| coordinate[at]));
        }
    }
    points
}

/// Points laid out `[coordinate][point]`.
pub fn by_coordinate(points: &[Vec<f64>]) -> Vec<f64> {
    let coordinates = points.first().map_or(0, Vec::len);
    let mut values = Vec::with_capacity(coordinates * points.len());
    (0..coordinates).for_each(|at| values.extend(points.iter().map(|point| point[at])));
    values
}
