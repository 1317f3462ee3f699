//! Pathfinder (Zhang, Carpenter, Gelman and Vehtari, 2022): of the normals that L-BFGS's estimate of the curvature gives
//! along a climb, the one with the highest ELBO.
//!
//! We depart from it in three ways. Iterates are tried at growing intervals, since neighbours differ little. All are tried
//! on the same standard draws, so that chance hardly decides between them. And the Laplace approximation at the end of a
//! path is one more candidate, where it is cheap.

use faer::{Mat, Side};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use rayon::prelude::*;

use super::normal::{Correlations, Normal, standard};
use super::summits::{advance, set_out};
use super::{Climb, Landscape, Lbfgs, Status, laplace, widths_at};
use crate::diagnostics::mean;
use crate::error::Result;

/// The steps between two iterates that are tried are this share of those so far.
const SPACING: f64 = 0.25;
/// Up to this dimension a Hessian costs no more than the rest of a path.
const LARGEST_HESSIAN: usize = 512;
/// A path that ends within this of a Laplace approximation's peak density is at the same mode.
const SAME_MODE: f64 = 0.01;
/// From this dimension the paths' algebra is worth threads.
const PARALLEL_DIMENSION: usize = 64;
/// What a draw outside the support counts as, under the worst of the others. The true ELBO is minus infinity, but a
/// posterior with a wall still has better and worse approximations.
const OUTSIDE_PENALTY: f64 = 10.0;

/// The best approximation on one path.
struct Found {
    normal: Normal,
    elbo: f64,
}

struct Path {
    climb: Climb,
    /// The last step that was tried.
    tried: usize,
    best: Option<Found>,
}

impl Path {
    fn is_due(&self) -> bool {
        let waited = self.climb.steps - self.tried;
        waited > 0 && (waited as f64 >= SPACING * self.tried as f64 || !self.climb.is_going())
    }

    fn offer(&mut self, normal: Normal, elbo: f64) {
        if elbo > self.best.as_ref().map_or(f64::NEG_INFINITY, |best| best.elbo) {
            self.best = Some(Found { normal, elbo });
        }
    }
}

/// Follows a path from each start. One that never finds a normal with a finite ELBO gives none.
pub fn follow(
    landscape: &mut Landscape,
    starts: &[Vec<f64>],
    rules: Lbfgs,
    elbo_draws: usize,
    seed: u64,
) -> Result<Vec<Option<Normal>>> {
    let dimension = landscape.model.dimension();
    let half = standard(dimension, seed, &Vec::from_iter(0..elbo_draws.div_ceil(2)));
    let draws = &Mat::from_fn(dimension, elbo_draws, |at, draw| half[(at, draw / 2)] * [1.0, -1.0][draw % 2]);
    let mut paths =
        Vec::from_iter(starts.iter().map(|start| Path { climb: set_out(start, rules), tried: 0, best: None }));
    landscape.limit_cost(starts)?;
    while paths.iter().any(|path| path.climb.is_going()) {
        advance(landscape, paths.iter_mut().map(|path| &mut path.climb).filter(|climb| climb.is_going()).collect())?;
        let due = Vec::from_iter(paths.iter_mut().filter(|path| path.is_due()));
        let propose = |path: &&mut Path| normal_at(&path.climb).map(|normal| (normal.place(draws), normal));
        let candidates: Vec<_> = match dimension >= PARALLEL_DIMENSION {
            true => due.par_iter().map(propose).collect(),
            false => due.iter().map(propose).collect(),
        };
        for (path, candidate) in due.into_iter().zip(candidates) {
            path.tried = path.climb.steps;
            let Some((points, normal)) = candidate else { continue };
            let elbo = elbo(&landscape.levels(&points, false)?, &normal, draws);
            path.offer(normal, elbo);
        }
        if landscape.watch.is_late() && paths.iter().any(|path| path.best.is_some()) {
            break;
        }
    }
    if dimension <= LARGEST_HESSIAN {
        offer_laplace(landscape, &mut paths, draws, &mut Pcg64::seed_from_u64(seed))?;
    }
    landscape.allow_any_cost();
    Ok(paths.into_iter().map(|path| Some(path.best?.normal)).collect())
}

/// Offers each path that has reached a mode the Laplace approximation there.
fn offer_laplace(landscape: &mut Landscape, paths: &mut [Path], draws: &Mat<f64>, generator: &mut Pcg64) -> Result<()> {
    let mut known: Vec<Found> = Vec::new();
    for path in paths.iter_mut().filter(|path| path.climb.status == Status::Converged) {
        let end = &path.climb.point;
        let is_there = |found: &&Found| found.normal.depth(end) < SAME_MODE;
        if !known.iter().any(|found| is_there(&found)) && !landscape.watch.is_late() {
            let widths = widths_at(landscape, end, generator)?;
            let (normal, true) = laplace(landscape, end, &widths)? else { continue };
            known.push(Found { elbo: elbo(&landscape.levels(&normal.place(draws), false)?, &normal, draws), normal });
        }
        if let Some(Found { normal, elbo }) = known.iter().find(is_there) {
            path.offer(normal.clone(), *elbo);
        }
    }
    Ok(())
}

/// The ELBO, from the log densities at the points that the standard `draws` stand for.
fn elbo(levels: &[f64], normal: &Normal, draws: &Mat<f64>) -> f64 {
    let ratios = Vec::from_iter(levels.iter().zip(normal.own_log_densities(draws)).map(|(level, own)| level - own));
    let worst = ratios.iter().copied().filter(|ratio| ratio.is_finite()).fold(f64::NAN, f64::min);
    mean(ratios.iter().map(|&ratio| if ratio.is_finite() { ratio } else { worst - OUTSIDE_PENALTY }))
}

/// The normal whose covariance is the climb's estimate of the inverse curvature, and whose mean is a full step ahead.
///
/// Scaled by its diagonal, that estimate differs from the identity only in the span of the steps and changes of gradient.
fn normal_at(climb: &Climb) -> Option<Normal> {
    let scales = Vec::from_iter(climb.variances().iter().map(|variance| variance.sqrt()));
    let history = Vec::from_iter(climb.history());
    let spanning = Mat::from_fn(scales.len(), 2 * history.len(), |at, column| match history[column / 2] {
        [step, _] if column % 2 == 0 => step[at] / scales[at],
        [_, change] => change[at] * scales[at],
    });
    let basis = (!history.is_empty()).then(|| spanning.qr().compute_thin_Q())?;
    let unscaled = |vector: &[f64]| Vec::from_iter(vector.iter().zip(&scales).map(|(x, scale)| x / scale));
    let images = Vec::from_iter((0..basis.ncols()).map(|at| unscaled(&climb.solve(&unscaled(basis.col_as_slice(at))))));
    let inner = basis.transpose() * Mat::from_fn(scales.len(), images.len(), |at, column| images[column][at]);
    let lower = inner.llt(Side::Lower).ok()?.L().to_owned();
    let mean = climb.point.iter().zip(climb.solve(climb.gradient())).map(|(x, step)| x + step).collect();
    Some(Normal { mean, scales, correlations: Correlations::LowRank { basis, lower } })
}
