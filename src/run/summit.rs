//! A start at the mode, for models whose gradients are dear.
//!
//! L-BFGS climbs from every chain's random start. Where enough of them meet, a normal is fitted to the gradients around
//! that point. It is used only if the posterior is nearly that normal, and no other climb ended anywhere that competes.
//! Otherwise the chains go back to their starts, so a funnel or a second mode costs only these gradients.

use faer::linalg::solvers::{DenseSolveCore, SolveLstsq};
use faer::{Col, Mat, Side};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

use crate::adapt::straggling_depth;
use crate::approximate::{Climb, Lbfgs, Terrain};
use crate::ensemble::Metric;
use crate::error::Result;

/// The length of a climb's first step, and its most evaluations. Scouting and gathering take from 50 to 150.
const FIRST_REACH: f64 = 0.5;
const MOST_EVALUATIONS: usize = 60;
/// The climbs have met when one in this many is within this much of the highest log density.
const MEETING_ONE_IN: usize = 4;
const SAME_HEIGHT: f64 = 1.0;
/// A fit takes this many draws for each coordinate. The first is at the climb's rough widths.
const DRAWS_A_DIMENSION: usize = 2;
const MOST_FITS: usize = 4;
/// The normal will do when it predicts the gradients at its own draws to this mean square, where they have 1.
const MOST_MISFIT: f64 = 0.3;
/// A climb that ended is on the same hill if the normal puts it at most this many times as far down, and this much more.
const SAME_HILL: (f64, f64) = (3.0, 3.0);
/// The chains start this many times more widely than the normal, so that warm-up sees them come together.
const OVERDISPERSION: f64 = 2.0;
/// Keeps the draws independent of the starts, which come from the same seed.
const STREAM: u64 = 0x746f_7073;

/// Where the chains should start, and with what metric.
pub(super) struct Summit {
    pub points: Vec<Vec<f64>>,
    pub metric: Metric,
}

/// The law of `mean + factor z`.
struct Gaussian {
    mean: Col<f64>,
    factor: Mat<f64>,
}

/// Climbs from the `starts`. The terrain is given as many points at a time.
pub(super) fn find(terrain: &mut impl Terrain, starts: &[Vec<f64>], seed: u64) -> Result<Option<Summit>> {
    let Some(climbs) = climb(terrain, starts)? else { return Ok(None) };
    let top = &climbs[0];
    let dimension = top.point.len();
    let mut generator = Pcg64::seed_from_u64(seed ^ STREAM);
    let mut standard = |count: usize| Mat::from_fn(dimension, count, |_, _| generator.sample(StandardNormal));
    let mut normal = Gaussian {
        mean: Col::from_iter(top.point.iter().copied()),
        factor: Mat::from_fn(dimension, dimension, |i, j| if i == j { top.variances()[i].sqrt() } else { 0.0 }),
    };
    for _ in 0..MOST_FITS {
        let draws = standard((DRAWS_A_DIMENSION * (dimension + 1)).next_multiple_of(starts.len()));
        let Some(misfit) = normal.refit(terrain, &draws)? else { break };
        if misfit < MOST_MISFIT {
            if climbs.iter().any(|climb| normal.is_rivalled_by(climb, top)) {
                break;
            }
            let points = normal.place(&(standard(starts.len()) * OVERDISPERSION));
            let covariance = &normal.factor * normal.factor.transpose();
            return Ok(
                Metric::dense(covariance.as_ref(), &vec![1.0; dimension]).map(|metric| Summit { points, metric })
            );
        }
    }
    Ok(None)
}

/// The climbs from the highest, if they met.
fn climb(terrain: &mut impl Terrain, starts: &[Vec<f64>]) -> Result<Option<Vec<Climb>>> {
    let set_out =
        |start: &Vec<f64>| Climb::precise(start.clone(), FIRST_REACH, vec![1.0; start.len()], Lbfgs::default());
    let mut climbs = Vec::from_iter(starts.iter().map(set_out));
    for _ in 0..MOST_EVALUATIONS {
        let mut going = Vec::from_iter(climbs.iter_mut().filter(|climb| climb.is_going()));
        let heights = terrain.heights(&Vec::from_iter(going.iter().map(|climb| climb.trial())))?;
        going.iter_mut().zip(heights).for_each(|(climb, height)| climb.tell(height.log_density, height.gradient));
        climbs.sort_by(|a, b| b.value.total_cmp(&a.value));
        let top = &climbs[0];
        let promise: f64 = top.solve(top.gradient()).iter().zip(top.gradient()).map(|(step, slope)| step * slope).sum();
        let is_level = !top.is_going() || promise < SAME_HEIGHT;
        if is_level && climbs[climbs.len() / MEETING_ONE_IN].value > top.value - SAME_HEIGHT {
            return Ok(Some(climbs));
        }
    }
    Ok(None)
}

impl Gaussian {
    fn place(&self, standard: &Mat<f64>) -> Vec<Vec<f64>> {
        let offsets = &self.factor * standard;
        offsets.col_iter().map(|offset| (offset + &self.mean).iter().copied().collect()).collect()
    }

    /// Becomes the normal whose gradients are nearest to the density's at these draws, and returns the misfit that it had
    /// before. `None` if there is no such normal.
    fn refit(&mut self, terrain: &mut impl Terrain, draws: &Mat<f64>) -> Result<Option<f64>> {
        let (dimension, count) = draws.shape();
        let heights = terrain.heights(&self.place(draws))?;
        if !heights.iter().all(|height| height.log_density.is_finite()) {
            return Ok(None);
        }
        let slopes = Mat::from_fn(count, dimension, |draw, at| heights[draw].gradient[at]) * &self.factor;
        let misfit = (&slopes + draws.transpose()).squared_norm_l2() / (dimension * count) as f64;
        // The last row of the solution is the slope at the mean, and the others are the Hessian.
        let design =
            Mat::from_fn(count, dimension + 1, |draw, at| if at < dimension { draws[(at, draw)] } else { 1.0 });
        let solution = design.qr().solve_lstsq(&slopes);
        let precision = Mat::from_fn(dimension, dimension, |i, j| -0.5 * (solution[(i, j)] + solution[(j, i)]));
        let Ok(covariance) = precision.llt(Side::Lower).map(|factor| factor.inverse()) else { return Ok(None) };
        let Ok(root) = covariance.llt(Side::Lower) else { return Ok(None) };
        self.mean += &self.factor * (&covariance * solution.row(dimension).transpose());
        self.factor = &self.factor * root.L();
        Ok(Some(misfit))
    }

    /// Whether a climb ended on another hill, too high up for warm-up to restart a chain from it.
    fn is_rivalled_by(&self, climb: &Climb, top: &Climb) -> bool {
        let fall = top.value - climb.value;
        let mut offset = Col::from_fn(top.point.len(), |at| climb.point[at] - top.point[at]);
        self.factor.solve_lower_triangular_in_place(&mut offset);
        let is_elsewhere = 0.5 * offset.squared_norm_l2() > SAME_HILL.0 * fall + SAME_HILL.1;
        is_elsewhere && fall < straggling_depth(top.point.len()) && (!climb.is_going() || fall < SAME_HEIGHT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::approximate::Height;

    /// A density of two coordinates, differentiated by differences.
    struct Made(fn(f64, f64) -> f64);

    impl Terrain for Made {
        fn heights(&mut self, points: &[Vec<f64>]) -> Result<Vec<Height>> {
            let height = |point: &Vec<f64>| {
                let at = |x: f64, y: f64| self.0(point[0] + x, point[1] + y);
                Height::new(
                    at(0.0, 0.0),
                    vec![(at(1e-6, 0.0) - at(-1e-6, 0.0)) / 2e-6, (at(0.0, 1e-6) - at(0.0, -1e-6)) / 2e-6],
                )
            };
            Ok(points.iter().map(height).collect())
        }
    }

    fn summit(density: fn(f64, f64) -> f64) -> Option<Summit> {
        let starts = Vec::from_iter((0..32).map(f64::from).map(|k| vec![2.0 * k.sin(), 2.0 * (3.0 * k).cos()]));
        find(&mut Made(density), &starts, 1).unwrap()
    }

    #[test]
    fn a_normal_gives_its_covariance_and_starts_that_are_wider() {
        let Summit { points, metric } =
            summit(|x, y| -5e3 * (x - 7.0).powi(2) - 0.5 * (y - 100.0 * x).powi(2)).unwrap();
        let variances = metric.variances(2);
        assert!((variances[0] / 1e-4 - 1.0).abs() < 1e-3 && (variances[1] / 2.0 - 1.0).abs() < 1e-3, "{variances:?}");
        // Over 4, this has a standard error of a quarter.
        let spread = points.iter().map(|point| (point[0] - 7.0).powi(2)).sum::<f64>() / 32.0 / 1e-4;
        assert!((1.5..8.0).contains(&spread), "{spread}");
    }

    #[test]
    fn two_modes_and_a_funnel_give_none() {
        assert!(summit(|x, y| -50.0 * (x.abs() - 1.0).powi(2) + x - y * y).is_none());
        assert!(summit(|x, y| -x * x / 18.0 - 0.5 * y * y * (-2.0 * x).exp() - x).is_none());
    }
}
