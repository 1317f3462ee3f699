//! f32 is an optimisation that each run must earn, by agreeing with f64 at the chains' own positions.
//!
//! Errors are measured in the posterior's own units. An error of `e` in differences of the log density moves a mean by
//! at most about `e` standard deviations, and so does an error of `e` in the whitened gradient.

use super::chains::Chains;
use super::warmup::whiten_gradient;
use crate::diagnostics::{greatest, mean, moments, quantile};
use crate::ensemble::{Metric, Sampler};
use crate::error::Result;
use crate::exec::{Device, Precision};
use crate::model::Evaluation;
use crate::verdict::{Fault, Finding};

/// How many chains are compared.
const COMPARED: usize = 16;
/// The most error allowed, in standard deviations of the posterior.
const TOLERANCE: f64 = 0.01;
/// When f32 was asked for by name, errors this many times the tolerance spoil the draws.
const FATAL_EXCESS: f64 = 10.0;
/// No posterior has mass at a log density this low, so f32 may overflow there.
const HOPELESS: f64 = -1e30;

/// Whether the run is in f32 and free to leave it.
fn is_on_trial(chains: &Chains) -> bool {
    chains.config().precision == Precision::F32 && chains.settings.precision.is_none()
}

/// Leaves f32, if the run may, because of something that rounding could have caused. Says whether it did.
pub(super) fn suspect(chains: &mut Chains, reason: &str) -> Result<bool> {
    let leaves = is_on_trial(chains);
    if leaves {
        chains.raise_precision(reason)?;
    }
    Ok(leaves)
}

/// Leaves f32 if f64 accepts starts that f32 rejected.
pub(super) fn rescue_starts(chains: &mut Chains, positions: &[f64], failed: &[usize]) -> Result<bool> {
    if !is_on_trial(chains) {
        return Ok(false);
    }
    let chosen = &failed[..failed.len().min(COMPARED)];
    let exact = evaluate(chains, &select(positions, chains.count(), chosen), chosen.len())?;
    let rescued = exact.log_density.iter().any(|&log_density| log_density > HOPELESS);
    Ok(rescued && suspect(chains, "f32 rejects initial points that f64 accepts")?)
}

/// Leaves f32 if it falls short where the chains are now. Says whether it did.
pub(super) fn check(chains: &mut Chains) -> Result<bool> {
    if !is_on_trial(chains) {
        return Ok(false);
    }
    shortfall(chains)?.map_or(Ok(false), |(measure, error)| {
        suspect(chains, &format!("f32 is too coarse for this posterior (an error of {error:.2} sd in {measure})"))
    })
}

/// The problem with f32, where the settings insist on it.
pub(super) fn problem(chains: &mut Chains) -> Result<Option<Finding>> {
    if chains.settings.precision != Some(Precision::F32) {
        return Ok(None);
    }
    Ok(shortfall(chains)?.map(|(measure, error)| Finding {
        fault: Fault::Precision { measure, error },
        fatal: error / TOLERANCE > FATAL_EXCESS,
    }))
}

/// The measure by which f32 falls shortest, and its error.
fn shortfall(chains: &mut Chains) -> Result<Option<(&'static str, f64)>> {
    let (rough, metric) = (chains.points()?, chains.metric()?);
    let (count, dimension) = (chains.count(), chains.dimension());
    // Chains that are still far out say nothing about errors in the bulk.
    let cutoff = if count >= 2 * COMPARED { quantile(&rough.log_densities, 0.5) } else { f64::NEG_INFINITY };
    let chosen: Vec<usize> = (0..count).filter(|&chain| rough.log_densities[chain] >= cutoff).take(COMPARED).collect();
    let points = select(&rough.positions, count, &chosen);
    let exact = evaluate(chains, &points, chosen.len())?;
    let paired = || chosen.iter().copied().enumerate();

    let errors: Vec<f64> = paired().map(|(k, chain)| rough.log_densities[chain] - exact.log_density[k]).collect();
    let size = mean(chosen.iter().map(|&chain| rough.log_densities[chain].abs()));
    // However few chains there are to compare, the spacing of f32 is a floor.
    let density = moments(&errors).1.sqrt().max(0.3 * size * Precision::F32.epsilon());
    let density = if errors.iter().all(|error| error.is_finite()) { density } else { f64::INFINITY };

    let whitened = |(k, chain): (usize, usize)| {
        let error = |index| rough.gradients[index * count + chain] - exact.gradient[index * chosen.len() + k];
        let errors = whiten_gradient(&metric, chain, count, (0..dimension).map(error).collect());
        mean(errors.iter().map(|error| error * error))
    };
    // A metric that was not adapted says nothing of the posterior's scale.
    let measurable = chains.config().sampler != Sampler::Rwmh && metric != Metric::Unit;
    let gradient = if measurable { mean(paired().map(whitened)).sqrt() } else { 0.0 };

    // Over one spacing of f32, the slope changes by the spacing over the square of the width that a coordinate has when
    // the others are held still. This holds even when rounding has put every chain on one point.
    let nudge =
        |at: usize| points[at] * Precision::F32.epsilon() * if (at * at / 3).is_multiple_of(2) { 0.5 } else { -0.5 };
    let moved = (0..points.len()).map(|at| points[at] + if at < exact.gradient.len() { nudge(at) } else { 0.0 });
    let beside = evaluate(chains, &moved.collect::<Vec<_>>(), chosen.len())?;
    let spacing = |index: usize| {
        let bends = (index * chosen.len()..)
            .take(chosen.len())
            .map(|at| nudge(at) * (beside.gradient[at] - exact.gradient[at]));
        0.5 * quantile(&bends.map(f64::abs).collect::<Vec<_>>(), 0.5).sqrt()
    };
    let resolution = (0..dimension).map(spacing).fold(0.0, f64::max);

    let measures = [
        ("differences in log density", density / 2.0),
        ("the whitened gradient", gradient),
        ("the parameters' own digits", resolution),
    ];
    Ok(greatest(measures).filter(|&(_, error)| error > TOLERANCE))
}

/// The positions of the chosen chains, out of `count`.
fn select(positions: &[f64], count: usize, chosen: &[usize]) -> Vec<f64> {
    positions.chunks(count).flat_map(|row| chosen.iter().map(|&chain| row[chain])).collect()
}

/// The model in f64 at `count` points, less the constant that kernels leave out.
fn evaluate(chains: &Chains, points: &[f64], count: usize) -> Result<Evaluation> {
    let mut exact = chains.model.evaluate(&Device::cpu(), Precision::F64, points, count)?;
    exact.log_density.iter_mut().for_each(|value| *value -= chains.model.density_offset());
    Ok(exact)
}
