//! The log density as optimisation and the approximations see it: in f64 on either executor.

use super::surface::{Height, Surface, Terrain};
use crate::error::{Error, Result};
use crate::exec::{Device, DeviceKind};
use crate::graph::Severity;
use crate::model::Model;
use crate::model::batch::{ANY_PASSES, Lanes};

/// The points of one dispatch on a GPU, when there are many.
const GPU_LANES: usize = 1024;
/// The operations that repay loading a kernel again for more threads, which takes about a millisecond.
const WORTH_LOADING: usize = 20_000_000;
/// The operations in a dispatch that repay waking another thread.
const WORTH_SHARING: usize = 200_000;
/// The operations of a cheap gradient, with so many for the handling of each coordinate.
const CHEAP: usize = 1500;
const COORDINATE_COST: usize = 50;
/// How many failed points of one call are examined. One real fault is enough.
const MOST_SUSPECTS: usize = 4;

/// The caller's side of a long computation.
pub trait Watch {
    /// Whether to finish with what there is.
    fn is_late(&self) -> bool;
    /// Whether to give up, with [`Error::Interrupted`].
    fn must_stop(&self) -> bool;
    /// Hears of one more step, and of all the evaluations so far.
    fn advanced(&self, evaluations: u64);
}

pub struct Landscape<'a> {
    pub model: &'a Model,
    pub watch: &'a dyn Watch,
    device: Device,
    /// With the gradient, for one block of points and for many; and without it.
    narrow: Option<Lanes>,
    wide: Option<Lanes>,
    level: Option<Lanes>,
    /// A point whose loops make more passes is rejected.
    pub most_passes: f64,
    /// Evaluations so far.
    pub spent: u64,
}

impl<'a> Landscape<'a> {
    pub fn new(model: &'a Model, device: Device, watch: &'a dyn Watch) -> Self {
        Self { model, watch, device, narrow: None, wide: None, level: None, most_passes: ANY_PASSES, spent: 0 }
    }

    /// Rejects the points that cost a solver far more than these do, until [`Self::allow_any_cost`].
    pub fn limit_cost(&mut self, usual: &[Vec<f64>]) -> Result<()> {
        if self.model.has_loops() {
            self.most_passes = Surface::new(self.model, usual, &|| self.watch.must_stop())?.most_passes;
        }
        Ok(())
    }

    pub fn allow_any_cost(&mut self) {
        self.most_passes = ANY_PASSES;
    }

    /// Tells the watcher of a step.
    pub fn report(&self) {
        self.watch.advanced(self.spent);
    }

    /// The points that keep the device busy.
    fn width(&self) -> usize {
        let block = self.device.lanes();
        match self.device.kind() {
            DeviceKind::Gpu => GPU_LANES,
            _ if block * self.model.cost() < WORTH_SHARING => block,
            _ => block * self.device.threads(),
        }
    }

    /// The log densities alone. Where our library cannot compute one that it should, that is an error if `is_final`.
    pub fn levels(&mut self, points: &[Vec<f64>], is_final: bool) -> Result<Vec<f64>> {
        let least = if is_final { Severity::Limit } else { Severity::Error };
        // A cheap model's needless gradients take less time than loading a kernel without them.
        let is_cheap = self.model.cost() + COORDINATE_COST * self.model.dimension() < CHEAP;
        let borrowed = self.narrow.take_if(|_| is_cheap);
        let is_borrowed = borrowed.is_some();
        let loaded = borrowed.or_else(|| self.level.take());
        let mut lanes = loaded.map_or_else(|| self.model.lanes(&self.device, self.width(), false), Ok)?;
        let heights = self.evaluate(&mut lanes, points, least, false);
        *(if is_borrowed { &mut self.narrow } else { &mut self.level }) = Some(lanes);
        Ok(heights?.into_iter().map(|height| height.log_density).collect())
    }

    fn evaluate(
        &mut self,
        lanes: &mut Lanes,
        points: &[Vec<f64>],
        least: Severity,
        needs_gradient: bool,
    ) -> Result<Vec<Height>> {
        let stop = || self.watch.must_stop();
        let mut heights = Vec::with_capacity(points.len());
        for batch in points.chunks(lanes.count()) {
            let found = if stop() { None } else { lanes.apply(batch, self.most_passes, &stop)? };
            heights.extend(
                found
                    .ok_or(Error::Interrupted)?
                    .into_iter()
                    .map(|(at, slope)| Height::new(at, if needs_gradient { slope } else { Vec::new() })),
            );
        }
        self.spent += points.len() as u64;
        // A point that was cut short for its cost would take as long to examine.
        if self.model.gravest_check() >= least && !(self.model.has_loops() && self.most_passes < ANY_PASSES) {
            let failed = points.iter().zip(&heights).filter(|(_, height)| !height.log_density.is_finite());
            for (point, _) in failed.filter(|(point, _)| point.iter().all(|x| x.is_finite())).take(MOST_SUSPECTS) {
                self.model.fault_at(point, least)?.map_or(Ok(()), Err)?;
            }
        }
        Ok(heights)
    }
}

impl Terrain for Landscape<'_> {
    fn heights(&mut self, points: &[Vec<f64>]) -> Result<Vec<Height>> {
        let block = self.device.lanes();
        let has_paid = (self.spent as usize + points.len()) * self.model.cost() > WORTH_LOADING;
        let is_wide = points.len() > block && self.width() > block && has_paid;
        let (loaded, count) = if is_wide { (self.wide.take(), self.width()) } else { (self.narrow.take(), block) };
        let mut lanes = loaded.map_or_else(|| self.model.lanes(&self.device, count, true), Ok)?;
        let heights = self.evaluate(&mut lanes, points, Severity::Error, true);
        *(if is_wide { &mut self.wide } else { &mut self.narrow }) = Some(lanes);
        heights
    }
}
