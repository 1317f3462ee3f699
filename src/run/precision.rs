//! How far f32 departs from f64 at the chains' own positions.
//!
//! Errors are measured in the posterior's own units. An error of `e` in differences of the log density moves a mean by
//! at most about `e` standard deviations, and so does an error of `e` in the whitened gradient.

use crate::diagnostics::{greatest, mean, moments, quantile};
use crate::ensemble::{Metric, Points, Sampler, select_chains};
use crate::error::Result;
use crate::exec::{Device, Precision};
use crate::model::{Evaluation, Model};
use crate::verdict::{Fault, Finding};

/// How many chains are compared: what one block of the CPU holds.
pub(super) const COMPARED: usize = 16;
/// The most error allowed, in standard deviations of the posterior: a third of the MCSE at the default ESS.
const TOLERANCE: f64 = 0.01;
/// When f32 was asked for by name, errors this many times the tolerance spoil the draws.
const FATAL_EXCESS: f64 = 10.0;
/// The standard deviation of a rounding error over the spacing of the numbers, which is about `1 / √12`.
const ROUNDING_ERROR: f64 = 0.3;

/// The measure by which f32 falls shortest, and its error.
#[derive(Clone, Copy)]
pub(super) struct Shortfall {
    measure: &'static str,
    error: f64,
}

impl Shortfall {
    /// Compares chains that `sampler` has brought to the `rough` points in f32. `None` if they are within the tolerance.
    pub fn of(model: &Model, sampler: Sampler, rough: &Points, metric: &Metric) -> Result<Option<Self>> {
        let comparison = Comparison::new(model, rough)?;
        // A metric that was not adapted says nothing of the posterior's scale.
        let has_whitened_gradient = sampler.capabilities().uses_gradient && *metric != Metric::Unit;
        let measures = [
            ("differences in log density", comparison.density_error() / 2.0),
            ("the whitened gradient", if has_whitened_gradient { comparison.gradient_error(metric) } else { 0.0 }),
            ("the parameters' own digits", comparison.position_error()?),
        ];
        let worst = greatest(measures).map(|(measure, error)| Self { measure, error });
        Ok(worst.filter(|worst| worst.error > TOLERANCE))
    }

    /// For a run that leaves f32.
    pub fn reason(self) -> String {
        format!("f32 is too coarse for this posterior (an error of {:.2} sd in {})", self.error, self.measure)
    }

    /// For a run that may not.
    pub fn finding(self) -> Finding {
        let Self { measure, error } = self;
        Finding { fault: Fault::Precision { measure, error }, fatal: error > FATAL_EXCESS * TOLERANCE }
    }
}

/// Some chains in both precisions.
struct Comparison<'a> {
    model: &'a Model,
    rough: &'a Points,
    chosen: Vec<usize>,
    /// Their positions, and the model there in f64.
    positions: Vec<f64>,
    exact: Evaluation,
}

impl<'a> Comparison<'a> {
    fn new(model: &'a Model, rough: &'a Points) -> Result<Self> {
        let levels = &rough.log_densities;
        // Chains that are still far out say nothing about errors in the bulk.
        let cutoff = if levels.len() >= 2 * COMPARED { quantile(levels, 0.5) } else { quantile(levels, 0.0) };
        let chosen: Vec<usize> =
            (0..levels.len()).filter(|&chain| levels[chain].total_cmp(&cutoff).is_ge()).take(COMPARED).collect();
        let positions = select_chains(&rough.positions, levels.len(), &chosen);
        let exact = evaluate(model, &positions, chosen.len())?;
        Ok(Self { model, rough, chosen, positions, exact })
    }

    fn density_error(&self) -> f64 {
        let rough = self.chosen.iter().map(|&chain| self.rough.log_densities[chain]);
        let errors: Vec<f64> = rough.clone().zip(&self.exact.log_density).map(|(rough, exact)| rough - exact).collect();
        if errors.iter().any(|error| !error.is_finite()) {
            return f64::INFINITY;
        }
        let (_, variance) = moments(&errors);
        if self.model.is_compensated() && errors.len() == COMPARED {
            return variance.sqrt();
        }
        // However few chains there are to compare, the spacing of f32 is a floor.
        variance.sqrt().max(ROUNDING_ERROR * mean(rough.map(f64::abs)) * Precision::F32.epsilon())
    }

    fn gradient_error(&self, metric: &Metric) -> f64 {
        let chains = self.rough.log_densities.len();
        let mean_square = |(place, &chain): (usize, &usize)| {
            let rough = self.rough.gradients.iter().skip(chain).step_by(chains);
            let exact = self.exact.gradient.iter().skip(place).step_by(self.chosen.len());
            let errors = rough.zip(exact).map(|(rough, exact)| rough - exact).collect();
            mean(metric.whiten_gradient(chain, chains, errors).iter().map(|error| error * error))
        };
        mean(self.chosen.iter().enumerate().map(mean_square)).sqrt()
    }

    /// Over one spacing of f32, the slope changes by the spacing over the square of the width that a coordinate has when
    /// the others are held still. This holds even when rounding has put every chain on one point.
    fn position_error(&self) -> Result<f64> {
        // The signs follow no pattern of the coordinates or of the chains.
        let sign = |at: usize| if (at * at / 3).is_multiple_of(2) { 1.0 } else { -1.0 };
        let nudge = |at: usize| sign(at) * self.positions[at] * Precision::F32.epsilon() / 2.0;
        let mut moved = self.positions.clone();
        (0..self.exact.gradient.len()).for_each(|at| moved[at] += nudge(at));
        let beside = evaluate(self.model, &moved, self.chosen.len())?;
        let bend = |at: usize| (nudge(at) * (beside.gradient[at] - self.exact.gradient[at])).abs();
        let bends: Vec<f64> = (0..self.exact.gradient.len()).map(bend).collect();
        Ok(bends.chunks(self.chosen.len()).map(|bends| quantile(bends, 0.5).sqrt() / 2.0).fold(0.0, f64::max))
    }
}

/// The model in f64 at `count` points, less the constant that kernels leave out.
fn evaluate(model: &Model, points: &[f64], count: usize) -> Result<Evaluation> {
    let mut exact = model.evaluate(&Device::cpu(), Precision::F64, points, count)?;
    exact.log_density.iter_mut().for_each(|value| *value -= model.density_offset());
    Ok(exact)
}
