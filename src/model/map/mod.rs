//! A change of variables that takes the funnels out of a hierarchical model.
//!
//! Given the other coordinates, the *latent* ones (effects, their locations, intercepts and slopes) are nearly normal,
//! with a sparse precision matrix that depends on the scales. The map factorises that matrix at every point, and the
//! sampler sees the latents standardised by it. That is the non-centred form where a scale is small, the centred form
//! where it is large, and exact for a normal likelihood. Compare Kleppe (arXiv:1806.02068); we fit the likelihood's
//! curvature once, in warm-up, which leaves a closed form.
//!
//! The map is triangular with a positive diagonal, whatever its coefficients, so a poor fit costs speed and never
//! correctness. It is a graph, which goes in front of the density's, and the planner treats the two as one.
//!
//! [`roles`] finds the latents, [`reading`] the terms in them, and [`pulls`] fits those that are not quadratic.
//! [`precision`] adds them up, and [`elimination`] factorises the result into a [`transform`].

mod elimination;
mod forms;
mod operation;
mod precision;
mod pulls;
mod reading;
mod roles;
mod sample;
mod terms;
#[cfg(test)]
mod tests;
mod transform;

use std::sync::Mutex;

pub use roles::Roles;

use super::batch::Batch;
use crate::diagnostics::moments;
use crate::error::Result;
use crate::graph::{self, Graph, Op, Unary};
use crate::plan::{self, Density};
use crate::threads::lock;
use elimination::Latent;
use precision::{Coupling, Precision, Source};
use reading::Reading;
use sample::Sample;
use transform::Transform;

/// Factorising may take this many multiplications, or one for this many operations of the model's gradient, and this
/// many more for each latent, which lets a planar field of some hundreds through.
const FREE_WORK: usize = 20_000;
const OPERATIONS_A_MULTIPLICATION: usize = 2;
const WORK_A_LATENT: usize = 100;
/// A block of draws has at least this many.
const PRELOADED_POINTS: usize = 1024;

/// Some step would take more work than the map could repay.
struct TooDear;

pub struct Map {
    /// From a position to the program's continuous coordinates, and then the log Jacobian.
    forward: Direction,
    /// From a point to the position's continuous coordinates.
    inverse: Direction,
    /// The variance of each continuous coordinate among the points that it was fitted to.
    pub variances: Vec<f64>,
}

/// A graph of the continuous coordinates, and its kernel once that is needed.
struct Direction {
    graph: Graph,
    dimension: usize,
    batch: Mutex<Option<Batch>>,
}

impl Map {
    /// Fits a map to the program's own `points`, unless it would be too dear beside a gradient of this `cost`.
    pub fn fit(density: &Density, roles: &Roles, points: &[Vec<f64>], cost: usize) -> Result<Option<Self>> {
        // Without a scale to adapt to, a map that drops couplings is only a diagonal metric.
        let couplings = if roles.is_hierarchical() { &Coupling::ALL[..] } else { &[Coupling::Full] };
        Self::fit_first(couplings, density, roles, points, cost)
    }

    /// With the first of these couplings that is affordable.
    fn fit_first(
        couplings: &[Coupling],
        density: &Density,
        roles: &Roles,
        points: &[Vec<f64>],
        cost: usize,
    ) -> Result<Option<Self>> {
        let graph = density.graph();
        let roles = &roles.clear_of_bounds(points);
        let variances = variances_of(points, roles.is_latent.len());
        let mut points = points.to_vec();
        for at in roles.bounded_latents() {
            points.iter_mut().for_each(|point| point[at] = Unary::InvLogit.evaluate(point[at]));
        }
        let Ok(reading) = Reading::of(graph, roles) else { return Ok(None) };
        let sample = Sample::new(&reading, &points);
        let mut rows = pulls::fit(graph, &reading, &sample)?;
        rows.extend(reading.rows.iter().cloned());
        let latents = latents(graph, roles, &variances_of(&points, variances.len()));
        let mean_atoms = sample.mean_atoms();
        let most_work = FREE_WORK.max(cost / OPERATIONS_A_MULTIPLICATION) + WORK_A_LATENT * latents.len();
        let record = |coupling| {
            Graph::record(|| {
                let inputs = Vec::from_iter((0..variances.len()).map(graph::input));
                let factors = reading.factors.replay_nodes(&inputs);
                let source = Source { rows: &rows, atoms: &reading.atoms, mean_atoms: &mean_atoms, factors: &factors };
                let mut precision = Precision::new(&source, coupling, most_work)?;
                let long_rows = std::mem::take(&mut precision.long_rows);
                let conditionals = elimination::eliminate(precision, &latents, coupling, most_work)?;
                let transform = Transform::new(conditionals, &long_rows, roles.bounded_latents().collect());
                Ok::<_, TooDear>([transform.unfold(&inputs), transform.fold(&inputs)].concat())
            })
            .ok()
        };
        let Some(mut forward) = couplings.iter().copied().find_map(record) else { return Ok(None) };
        let mut inverse = forward.clone();
        inverse.outputs = forward.outputs.split_off(variances.len() + 1);
        let [forward, inverse] =
            [forward, inverse].map(|graph| Direction { graph, dimension: variances.len(), batch: Mutex::default() });
        Ok(Some(Self { forward, inverse, variances }))
    }

    /// The density of positions, given that of points.
    pub fn compose(&self, density: &Density) -> Density {
        density.after(&self.forward.graph)
    }

    /// Turns `count` positions, laid out `[coordinate][position]`, into points. Returns their log Jacobians.
    pub fn unfold(&self, positions: &mut [f64], count: usize) -> Result<Vec<f64>> {
        Ok(self.forward.apply(positions, count)?.concat())
    }

    /// Turns points into positions likewise.
    pub fn fold(&self, points: &mut [f64], count: usize) -> Result<()> {
        self.inverse.apply(points, count).map(drop)
    }

    /// Loads the kernel that unfolds, which otherwise happens on first use.
    pub fn preload(&self) -> Result<()> {
        Ok(self.forward.with_batch(|batch| batch.load(PRELOADED_POINTS).map(drop))?)
    }
}

impl Direction {
    fn with_batch<T>(&self, work: impl FnOnce(&mut Batch) -> T) -> T {
        let make = || {
            let mut unchecked = self.graph.clone();
            unchecked.drop_checks();
            Batch::results(&plan::results(unchecked, self.dimension), self.dimension, self.graph.outputs.len())
        };
        work(lock(&self.batch).get_or_insert_with(make))
    }

    /// Replaces the continuous coordinates among `values`, and returns the further outputs.
    fn apply(&self, values: &mut [f64], count: usize) -> Result<Vec<Vec<f64>>> {
        let continuous = &mut values[..self.dimension * count];
        let mut results = self.with_batch(|batch| batch.map(continuous, &vec![0; count]))?;
        continuous.chunks_mut(count).zip(&results[1..]).for_each(|(values, mapped)| values.copy_from_slice(mapped));
        Ok(results.split_off(1 + self.dimension))
    }
}

fn variances_of(points: &[Vec<f64>], dimension: usize) -> Vec<f64> {
    (0..dimension).map(|at| moments(&Vec::from_iter(points.iter().map(|point| point[at]))).1).collect()
}

fn latents(graph: &Graph, roles: &Roles, variances: &[f64]) -> Vec<Latent> {
    let latent = |node: &graph::Node| match node.op {
        Op::Input(at) if roles.is_latent.get(at as usize) == Some(&true) => {
            let variance = Some(variances[at as usize]).filter(|variance| variance.is_normal()).unwrap_or(1.0);
            Some(Latent { coordinate: at as usize, variable: node.site as usize, variance })
        }
        _ => None,
    };
    graph.nodes.iter().filter_map(latent).collect()
}
