//! The metric that chains share: which of a window's draws it is fitted to, and at what cost.

mod cloud;
mod fisher;

use super::{MetricForm, MetricRule, Task, Window};
use crate::ensemble::{Bounds, Ending, Metric, Sampler};
use cloud::Cloud;
use fisher::Limits;

/// The draws to fit to for each dimension. More would cost more algebra than the metric would gain.
const DRAWS_A_DIMENSION: usize = 8;
/// Their number stays in this range, and within this many values unless that leaves fewer than the last.
const USUAL_DRAWS: (usize, usize) = (1024, 4096);
const MOST_VALUES: usize = 1 << 23;
const FEWEST_DRAWS: usize = 64;
/// A full solution takes draws from earlier windows until it has this many for each dimension.
const POOLED_A_DIMENSION: usize = 4;
/// The operations that fitting may take, as a share of those of the window before it.
const ALGEBRA_SHARE: f64 = 0.3;
/// Chains beyond this many are taken to run in parallel, where the algebra does not.
const SERIAL_CHAINS: usize = 256;
/// Next to a wall, the gradient says nothing of the room that there is. So it is left out when this share of
/// trajectories meets one.
const WALLED: f64 = 0.05;

/// The draws that a metric may be fitted to.
pub struct Evidence<'a> {
    pub window: &'a Window,
    pub chains: &'a [usize],
    /// How many of each chain's latest draws.
    pub draws: usize,
}

/// A metric, and what fitting it showed.
pub struct Estimate {
    pub metric: Metric,
    /// The widest coordinate's standard deviation, in units of the metric.
    pub widest: f64,
    /// The mean over coordinates of `-Cov(x, g)`, which is 1 at stationarity. Walls leave it undefined.
    pub virial: Option<f64>,
}

/// Fits a metric to each window that it is shown. By default it remembers none of them.
#[derive(Default)]
pub struct MetricFitter {
    pools_windows: bool,
    earlier: Option<Cloud>,
}

impl MetricFitter {
    /// For chains that have settled. In many dimensions, one window has too few draws to show every direction.
    pub fn pooling_windows() -> Self {
        Self { pools_windows: true, earlier: None }
    }

    /// The best metric for `sampler`, or the one that was given.
    pub fn fit(&mut self, task: &Task, sampler: Sampler, evidence: &Evidence) -> Estimate {
        let window = evidence.window;
        let is_walled = task.bounds != Bounds::Transform || window.share(Ending::Outside) > WALLED;
        let mut cloud = Cloud::of(evidence, most_draws(task.dimension), window.has_gradients() && !is_walled);
        let variances = cloud.variances();
        let virial = cloud.virial();
        if sampler.capabilities().uses_curvature {
            // It finds the narrow directions itself, and takes the metric as a ceiling on widths.
            cloud.gradients = None;
        }
        let metric = match task.metric {
            MetricRule::Given(ref metric) => metric.clone(),
            MetricRule::Fitted(form) => {
                let form = if sampler.needs_diagonal_metric(task.bounds) { MetricForm::Diagonal } else { form };
                let steps = window.mean_steps() * (window.iterations() * task.chains.min(SERIAL_CHAINS)) as f64;
                let limits = Limits { form, step_cost: task.step_cost, budget: ALGEBRA_SHARE * steps * task.step_cost };
                self.pool(&mut cloud, &limits);
                fisher::fit(cloud, &window.scales, &limits)
            }
        };
        let ratios = variances.iter().zip(metric.variances(task.dimension)).map(|(variance, unit)| variance / unit);
        Estimate { widest: ratios.fold(0.0, f64::max).sqrt(), metric, virial }
    }

    /// Adds earlier draws to a cloud that is too small for a full solution, and remembers the result.
    fn pool(&mut self, cloud: &mut Cloud, limits: &Limits) {
        let dimension = cloud.positions.ncols();
        let wanted = most_draws(dimension).min(POOLED_A_DIMENSION * dimension);
        if !self.pools_windows || !limits.allow_full(dimension, wanted) {
            return;
        }
        if let Some(earlier) = &self.earlier {
            cloud.top_up(earlier, wanted);
        }
        self.earlier = (cloud.positions.nrows() <= wanted).then(|| cloud.clone());
    }
}

fn most_draws(dimension: usize) -> usize {
    let wanted = (DRAWS_A_DIMENSION * dimension).clamp(USUAL_DRAWS.0, USUAL_DRAWS.1);
    wanted.min(MOST_VALUES / dimension).max(FEWEST_DRAWS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::{all_chains, healthy, task, window};

    /// Draws of `(10 z₁, z₁ + z₂ / 10)`, spread `overdispersion` times too widely, with the gradient there.
    fn correlated(overdispersion: f64) -> Window {
        window(4, |_, _, made| {
            let [first, second] = [0, 1].map(|index| overdispersion * made.position[index]);
            made.position = vec![10.0 * first, first + second / 10.0];
            made.gradient = vec![second - first / 10.0, -10.0 * second];
        })
    }

    fn fit(task: &Task, window: &Window) -> Estimate {
        MetricFitter::default().fit(task, Sampler::Hmc, &Evidence { window, chains: &all_chains(), draws: 4 })
    }

    #[test]
    fn a_normal_is_fitted_exactly_from_draws_that_are_not_stationary() {
        let estimate = fit(&task(), &correlated(3.0));
        let variances = estimate.metric.variances(2);
        assert!(matches!(estimate.metric, Metric::Dense(_)));
        assert!((variances[0] / 100.0 - 1.0).abs() < 1e-6 && (variances[1] / 1.01 - 1.0).abs() < 1e-6, "{variances:?}");
        assert!(estimate.widest > 2.0 && estimate.virial > Some(4.0));
    }

    #[test]
    fn it_is_diagonal_where_that_will_do_or_nothing_else_will() {
        assert!(fit(&task(), &healthy(4)).metric.is_diagonal());
        assert!(fit(&Task { bounds: Bounds::Bounce, ..task() }, &correlated(1.0)).metric.is_diagonal());
        assert_eq!(
            fit(&Task { metric: MetricRule::Given(Metric::Unit), ..task() }, &correlated(1.0)).metric,
            Metric::Unit
        );
    }

    #[test]
    fn a_coordinate_that_did_not_move_keeps_its_scale() {
        let still = Window { scales: vec![1.0, 7.0], ..window(4, |_, _, made| made.position[1] = 3.0) };
        assert!(
            (fit(&Task { metric: MetricRule::Fitted(MetricForm::Diagonal), ..task() }, &still).metric.variances(2)[1]
                - 49.0)
                .abs()
                < 1e-9
        );
    }

    #[test]
    fn gradients_are_left_out_near_walls() {
        assert_eq!(fit(&task(), &window(4, |_, _, made| made.ending = Ending::Outside)).virial, None);
    }
}
