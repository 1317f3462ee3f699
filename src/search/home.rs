//! Where warm-up left the chains. The search measures distances and masses from there.

use crate::diagnostics::quantile;
use crate::ensemble::Metric;
use crate::model::{Chart, Factor};

/// The interquartile range of a standard normal.
const NORMAL_IQR: f64 = 1.349;
/// An int that changes in fewer of the transitions than this may be pinned down by the reals.
const RARE_CHANGES: f64 = 0.05;
/// The chains go anyway to a point that is within this many of their widths in every coordinate.
const USUAL_OFFSET: f64 = 3.0;

pub struct Home {
    /// Draws from the chains, the last one of each first.
    pub points: Vec<Vec<f64>>,
    /// The median of each continuous coordinate, then the first point's ints.
    pub centre: Vec<f64>,
    /// The width of each continuous coordinate.
    pub spreads: Vec<f64>,
    /// The coordinates of the ints that hardly move.
    pub stuck_ints: Vec<usize>,
    metric: Metric,
}

impl Home {
    /// `rows` holds the points of all chains at each of a few iterations.
    pub fn new(rows: &[Vec<Vec<f64>>], metric: &Metric, dimension: usize) -> Self {
        let points: Vec<Vec<f64>> = rows.iter().rev().flatten().cloned().collect();
        let variances = metric.variances(dimension);
        let mut centre = points[0].clone();
        let mut spreads = Vec::with_capacity(dimension);
        for (at, variance) in variances.iter().enumerate() {
            let values: Vec<f64> = points.iter().map(|point| point[at]).collect();
            centre[at] = quantile(&values, 0.5);
            let seen = (quantile(&values, 0.75) - quantile(&values, 0.25)) / NORMAL_IQR;
            // A unit metric was not fitted, and says nothing of the widths.
            spreads.push(if *metric == Metric::Unit && seen > 0.0 { seen } else { seen.max(variance.sqrt()) });
        }
        let moves = || rows.windows(2).flat_map(|pair| pair[0].iter().zip(&pair[1]));
        let is_stuck = |&at: &usize| {
            let changes = moves().filter(|(before, after)| before[at] != after[at]).count();
            changes as f64 <= RARE_CHANGES * moves().count() as f64
        };
        let stuck_ints = (dimension..centre.len()).filter(is_stuck).collect();
        let metric = if metric.is_diagonal() { Metric::Diagonal(spreads.clone()) } else { metric.clone() };
        Self { points, centre, spreads, stuck_ints, metric }
    }

    pub fn dimension(&self) -> usize {
        self.spreads.len()
    }

    /// The continuous coordinates of a point, in widths from the centre.
    pub fn offsets(&self, point: &[f64]) -> impl Iterator<Item = f64> {
        point.iter().zip(&self.centre).zip(&self.spreads).map(|((x, centre), spread)| (x - centre) / spread)
    }

    /// Whether a point is where the chains go.
    pub fn holds(&self, point: &[f64]) -> bool {
        self.is_within(point, USUAL_OFFSET)
    }

    /// Whether it is within so many of their widths in every coordinate, and has their values of the stuck ints.
    pub fn is_within(&self, point: &[f64], widths: f64) -> bool {
        self.offsets(point).all(|z| z.abs() < widths) && self.stuck_ints.iter().all(|&at| point[at] == self.centre[at])
    }

    /// The point that a whitened step leads to. Climbs take those, since the metric is a good first guess at the curvature.
    pub fn step(&self, from: &[f64], whitened: Vec<f64>) -> Vec<f64> {
        let mut point = from.to_vec();
        point.iter_mut().zip(self.metric.velocity(whitened)).for_each(|(x, change)| *x += change);
        point
    }

    pub fn whiten(&self, gradient: Vec<f64>) -> Vec<f64> {
        self.metric.whiten_gradient(0, 1, gradient)
    }

    /// A chart for all the chains together.
    pub fn chart(&self, log_mass: f64) -> Chart {
        Chart { centre: self.centre.clone(), factor: Factor::Diagonal(self.spreads.clone()), log_mass, mode: 0 }
    }
}
