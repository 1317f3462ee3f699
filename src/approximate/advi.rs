//! ADVI (Kucukelbir and others, 2017): the normal with the highest ELBO.
//!
//! The expectation is over one fixed set of draws, as in Giordano, Ingram and Broderick (2024). The ELBO is then a smooth
//! function, which L-BFGS climbs without a step size to tune or noise to hide convergence. The draws come in opposite
//! pairs, and have exactly the identity for their covariance where there are enough, so a normal posterior is then fitted
//! exactly. Each round climbs in the frame of the last round's result.

use faer::{Mat, Side};
use serde::{Deserialize, Serialize};

use super::normal::{Correlations, Normal, standard};
use super::surface::{Height, Terrain};
use super::{Climb, Landscape, Lbfgs, Status};
use crate::diagnostics::moments;
use crate::error::Result;

/// The pairs of draws are as many as this many operations pay for, within this range, in whole blocks.
const PAIR_OPERATIONS: usize = 1_000_000;
const PAIRS: (usize, usize) = (16, 128);
/// The host's operations for each coordinate of a draw.
const COORDINATE_COST: usize = 50;
/// The steps of the first round. Each later one may have twice those of the last.
const FIRST_ROUND: usize = 20;
const HISTORY: usize = 10;
/// A step that gains less than this ends the climb, and this more for each of its variables. Their Monte Carlo error costs
/// a hundred times as much.
const NO_GAIN: (f64, f64) = (1e-5, 1e-6);
/// A first guess that reaches outside the support is narrowed by this factor, up to this many times.
const NARROWING: f64 = 0.25;
const MOST_NARROWINGS: usize = 12;

/// The normals that ADVI chooses among.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    /// Independent coordinates.
    #[default]
    #[serde(alias = "mean-field")]
    #[cfg_attr(feature = "cli", value(alias = "mean-field"))]
    Meanfield,
    /// Any covariance.
    #[serde(alias = "full-rank")]
    #[cfg_attr(feature = "cli", value(alias = "full-rank"))]
    Fullrank,
}

/// What ADVI is to do.
pub struct Task {
    pub family: Family,
    pub iterations: usize,
    /// The draws of the expectation, if they are not left to us.
    pub draws: Option<usize>,
    pub seed: u64,
}

pub struct Fitted {
    pub normal: Normal,
    pub steps: usize,
    pub has_converged: bool,
}

/// Improves a first guess that has no correlations. There is no result if no narrowing of it has a finite ELBO.
pub fn fit(landscape: &mut Landscape, guess: Normal, task: &Task) -> Result<Option<Fitted>> {
    let dimension = guess.mean.len();
    let affordable = PAIR_OPERATIONS / (landscape.model.cost() + COORDINATE_COST * dimension);
    let usual = affordable.clamp(PAIRS.0, PAIRS.1) / PAIRS.0 * PAIRS.0;
    // With fewer pairs than coordinates, a full covariance could grow without limit in the directions that they miss.
    let fewest =
        if task.family == Family::Fullrank { (dimension + dimension / 4).next_multiple_of(PAIRS.0) } else { 1 };
    let pairs = task.draws.map_or(usual, |draws| draws.div_ceil(2)).max(fewest);
    let mut objective = Objective { frame: guess, family: task.family, draws: balanced(dimension, pairs, task.seed) };
    let size = objective.size();
    let tol_obj = NO_GAIN.0 + NO_GAIN.1 * size as f64;
    let (mut steps, mut round, mut narrowings) = (0, FIRST_ROUND, 0);
    landscape.limit_cost(&objective.frame.place(&objective.draws))?;
    loop {
        let iterations = round.min(task.iterations - steps);
        let rules = Lbfgs { iterations, history_size: HISTORY, tol_obj, ..Lbfgs::default() };
        let mut climb = Climb::precise(vec![0.0; size], 1.0, vec![1.0; size], rules);
        let mut first = None;
        while climb.is_going() && !(first.is_some() && landscape.watch.is_late()) {
            let height = objective.at(landscape, &climb.trial())?;
            first.get_or_insert(height.log_density);
            climb.tell(height.log_density, height.gradient);
            landscape.report();
        }
        if climb.status == Status::Impossible {
            narrowings += 1;
            if narrowings > MOST_NARROWINGS {
                return Ok(None);
            }
            objective.frame.scales.iter_mut().for_each(|scale| *scale *= NARROWING);
            continue;
        }
        objective.frame = objective.normal(&climb.point);
        steps += climb.steps;
        round *= if climb.status == Status::Converged { 1 } else { 2 };
        // A poor frame can end a climb early, so only one that started near its end is believed.
        let gain = climb.value - first.unwrap_or(f64::NEG_INFINITY);
        let has_converged = climb.status == Status::Converged && gain < 100.0 * tol_obj;
        if has_converged || steps >= task.iterations || landscape.watch.is_late() {
            landscape.allow_any_cost();
            return Ok(Some(Fitted { normal: objective.frame, steps, has_converged }));
        }
    }
}

/// Opposite pairs of standard draws. Their covariance is the identity, or with few pairs its diagonal is.
fn balanced(dimension: usize, pairs: usize, seed: u64) -> Mat<f64> {
    let mut half = standard(dimension, seed, &Vec::from_iter(0..pairs));
    let cholesky = (pairs >= dimension).then(|| (&half * half.transpose()).llt(Side::Lower).ok()).flatten();
    cholesky.inspect(|cholesky| cholesky.L().solve_lower_triangular_in_place(half.as_mut()));
    let lengths = Vec::from_iter(half.row_iter().map(|row| row.norm_l2() / (pairs as f64).sqrt()));
    Mat::from_fn(dimension, 2 * pairs, |at, draw| half[(at, draw / 2)] / lengths[at] * [1.0, -1.0][draw % 2])
}

/// The ELBO of the normal that takes `z` to the frame's point for `shift + T z`.
///
/// Its variables are the shift, the logarithms of `T`'s diagonal, and for full rank the rest of `T`'s lower triangle.
struct Objective {
    frame: Normal,
    family: Family,
    draws: Mat<f64>,
}

impl Objective {
    fn dimension(&self) -> usize {
        self.frame.mean.len()
    }

    fn below_diagonal(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let size = if self.family == Family::Fullrank { self.dimension() } else { 0 };
        (0..size).flat_map(move |column| (column + 1..size).map(move |row| (row, column)))
    }

    fn size(&self) -> usize {
        2 * self.dimension() + self.below_diagonal().count()
    }

    fn normal(&self, variables: &[f64]) -> Normal {
        let size = self.dimension();
        let (shift, rest) = variables.split_at(size);
        let (log_diagonal, below) = rest.split_at(size);
        let mean = self.frame.place(&Mat::from_fn(size, 1, |at, _| shift[at])).remove(0);
        if self.family == Family::Meanfield {
            let scales = self.frame.scales.iter().zip(log_diagonal).map(|(scale, log)| scale * log.exp());
            return Normal::independent(mean, scales.collect());
        }
        let mut lower =
            Mat::from_fn(size, size, |row, column| if row == column { log_diagonal[row].exp() } else { 0.0 });
        self.below_diagonal().zip(below).for_each(|(place, &entry)| lower[place] = entry);
        if let Correlations::Covariance(outer) = &self.frame.correlations {
            lower = outer * lower;
        }
        Normal { mean, scales: self.frame.scales.clone(), correlations: Correlations::Covariance(lower) }
    }

    fn at(&self, landscape: &mut Landscape, variables: &[f64]) -> Result<Height> {
        let (size, count) = self.draws.shape();
        let normal = self.normal(variables);
        let heights = landscape.heights(&normal.place(&self.draws))?;
        let levels = Vec::from_iter(heights.iter().map(|height| height.log_density));
        let elbo = moments(&levels).0 - normal.log_peak();
        let weights = Vec::from_iter(self.frame.scales.iter().map(|scale| scale / count as f64));
        let mut slopes = Mat::from_fn(size, count, |at, draw| heights[draw].gradient[at] * weights[at]);
        if let Correlations::Covariance(outer) = &self.frame.correlations {
            slopes = outer.transpose() * slopes;
        }
        let mut gradient = vec![0.0; 2 * size];
        let (of_shift, of_diagonal) = gradient.split_at_mut(size);
        for draw in 0..count {
            let terms = slopes.col_as_slice(draw).iter().zip(self.draws.col_as_slice(draw));
            for ((shift, diagonal), (slope, z)) in of_shift.iter_mut().zip(&mut *of_diagonal).zip(terms) {
                *shift += slope;
                *diagonal += slope * z;
            }
        }
        // The entropy gains 1 with each logarithm.
        of_diagonal.iter_mut().zip(&variables[size..]).for_each(|(slope, log)| *slope = *slope * log.exp() + 1.0);
        if self.family == Family::Fullrank {
            let products = slopes * self.draws.transpose();
            gradient.extend(self.below_diagonal().map(|place| products[place]));
        }
        Ok(Height::new(elbo, gradient))
    }
}
