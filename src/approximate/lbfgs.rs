//! L-BFGS (Nocedal and Wright, 2006, chapter 7), climbing. The caller evaluates, so that many climbs can share a kernel.
//!
//! In place of a line search for the Wolfe conditions, a step is held to a *reach* that grows while steps succeed. So a
//! climb starts without leaving a narrow basin, and still crosses a convex slope in a few steps.
//!
//! A search climbs roughly. A *precise* climb goes on to Stan's [`Lbfgs`] tolerances, and learns a scale for each coordinate.

use std::collections::VecDeque;

use fearless_simd::{Level, dispatch};

use super::tolerances::{Lbfgs, Progress, Termination};
use crate::diagnostics::sum_pairs;

/// The pairs of steps and changes of gradient that are remembered. Stan keeps 5.
const MEMORY: usize = 6;
/// A step must gain this share of what the gradient promises (Armijo's condition).
const SUFFICIENT: f64 = 1e-4;
/// The reach after a step that succeeds, over that step's length.
const GROWTH: f64 = 4.0;
/// The range of the factor on a step that fails.
const SHRINKING: (f64, f64) = (0.1, 0.5);
/// A climb has converged when this many steps in a row promise less than this gain in log density, which is a twentieth
/// of a standard deviation from the top.
const SLIGHT_STEPS: usize = 2;
const SLIGHT_GAIN: f64 = 2e-3;
/// While the gradient is longer than this, a stiff direction may be hiding a soft one, so it takes this many.
const STEEP: f64 = 0.2;
const STEEP_STEPS: usize = 5;
/// It is against a wall or a kink when even a step that promises this little fails.
const NO_GAIN: f64 = 1e-6;
/// From this length a dot product is summed in vector lanes.
const LONG: usize = 16;

/// How far a climb has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It wants another evaluation.
    Climbing,
    /// No step gains anything.
    Converged,
    /// The value is not finite at its start.
    Impossible,
}

struct Pair {
    step: Vec<f64>,
    /// The fall in the gradient over the step.
    change: Vec<f64>,
    curvature: f64,
}

/// One climb.
pub struct Climb {
    /// The highest point so far.
    pub point: Vec<f64>,
    /// The value there.
    pub value: f64,
    /// Whether it goes on.
    pub status: Status,
    gradient: Vec<f64>,
    /// The step to try, and what the gradient says it will gain.
    step: Vec<f64>,
    promise: f64,
    reach: f64,
    pairs: VecDeque<Pair>,
    slight_steps: usize,
    precise: Option<Precise>,
    /// The steps that have succeeded.
    pub steps: usize,
}

/// What only a precise climb has.
struct Precise {
    rules: Lbfgs,
    /// The diagonal that the estimate of the inverse curvature starts from.
    variances: Vec<f64>,
    termination: Termination,
}

impl Precise {
    /// Gilbert and Lemaréchal's (1989) update of the diagonal, as Pathfinder uses it.
    fn learn(&mut self, Pair { step, change, curvature }: &Pair) {
        let stiffness = sum_pairs(change, &self.variances, |change, variance| change * change * variance);
        let length = sum_pairs(step, &self.variances, |step, variance| step * step / variance);
        for ((variance, step), change) in self.variances.iter_mut().zip(step).zip(change) {
            let kept = stiffness / *variance * (1.0 - step * step / (*variance * length));
            let updated = curvature / (kept.max(0.0) + change * change);
            *variance = if updated.is_normal() { updated } else { *variance };
        }
    }
}

#[inline(always)]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    if left.len() >= LONG {
        return sum_pairs(left, right, |x, y| x * y);
    }
    left.iter().zip(right).map(|(x, y)| x * y).sum()
}

#[inline(always)]
fn add_scaled(to: &mut [f64], factor: f64, vector: &[f64]) {
    to.iter_mut().zip(vector).for_each(|(to, x)| *to += factor * x);
}

impl Climb {
    /// A climb from this point, whose first step has this length.
    pub fn new(point: Vec<f64>, reach: f64) -> Self {
        Self {
            step: vec![0.0; point.len()],
            point,
            value: f64::NEG_INFINITY,
            status: Status::Climbing,
            gradient: Vec::new(),
            promise: 0.0,
            reach,
            pairs: VecDeque::new(),
            slight_steps: 0,
            precise: None,
            steps: 0,
        }
    }

    /// A precise climb, which first takes each coordinate to have these `variances`.
    pub fn precise(point: Vec<f64>, reach: f64, variances: Vec<f64>, rules: Lbfgs) -> Self {
        Self {
            precise: Some(Precise { rules, variances, termination: Termination::Iterations }),
            ..Self::new(point, reach)
        }
    }

    /// Whether it wants another evaluation, and may have one.
    pub fn is_going(&self) -> bool {
        self.status == Status::Climbing
            && self.precise.as_ref().is_none_or(|precise| self.steps < precise.rules.iterations)
    }

    /// The gradient at the highest point.
    pub fn gradient(&self) -> &[f64] {
        &self.gradient
    }

    /// What a precise climb has learnt of each coordinate's variance.
    pub fn variances(&self) -> &[f64] {
        self.precise.as_ref().map_or(&[], |precise| &precise.variances)
    }

    /// What ended a precise climb.
    pub fn termination(&self) -> Termination {
        self.precise.as_ref().map_or(Termination::Iterations, |precise| precise.termination)
    }

    /// The steps that are remembered, each with the fall in the gradient over it.
    pub fn history(&self) -> impl Iterator<Item = [&[f64]; 2]> {
        self.pairs.iter().map(|pair| [&pair.step[..], &pair.change])
    }

    fn end(&mut self, termination: Termination) {
        self.status = Status::Converged;
        self.precise.iter_mut().for_each(|precise| precise.termination = termination);
    }

    /// Whether the gradient at the highest point is far from zero, as it is at a wall or where a climb stalls.
    pub fn is_steep(&self) -> bool {
        dot(&self.gradient, &self.gradient).sqrt() > STEEP
    }

    /// The point to evaluate next.
    pub fn trial(&self) -> Vec<f64> {
        self.point.iter().zip(&self.step).map(|(x, step)| x + step).collect()
    }

    /// Takes the value and the gradient at [`Climb::trial`].
    pub fn tell(&mut self, value: f64, gradient: Vec<f64>) {
        let gain = value - self.value;
        if value.is_finite() && gain >= SUFFICIENT * self.promise {
            let moved = if gain.is_finite() { dot(&self.step, &self.step).sqrt() } else { f64::INFINITY };
            self.steps += usize::from(gain.is_finite());
            let is_concave = self.accept(value, gradient);
            self.aim(is_concave, gain, moved);
        } else if self.value.is_finite() {
            self.shorten(gain);
        } else {
            self.status = Status::Impossible;
        }
    }

    /// Moves to the trial point, and says whether the function bent downwards on the way.
    fn accept(&mut self, value: f64, gradient: Vec<f64>) -> bool {
        add_scaled(&mut self.point, 1.0, &self.step);
        self.value = value;
        self.reach = self.reach.max(GROWTH * dot(&self.step, &self.step).sqrt());
        let mut change = std::mem::replace(&mut self.gradient, gradient);
        add_scaled(&mut change, -1.0, &self.gradient);
        let curvature = dot(&self.step, &change);
        let is_concave = curvature > SUFFICIENT * self.promise;
        if is_concave {
            let pair = Pair { step: std::mem::take(&mut self.step), change, curvature };
            self.precise.iter_mut().for_each(|precise| precise.learn(&pair));
            self.pairs.truncate(self.precise.as_ref().map_or(MEMORY, |precise| precise.rules.history_size) - 1);
            self.pairs.push_front(pair);
        }
        is_concave
    }

    /// Tries the top of the parabola through what the failed step showed.
    fn shorten(&mut self, gain: f64) {
        let factor = (0.5 * self.promise / (self.promise - gain)).max(SHRINKING.0).min(SHRINKING.1);
        self.step.iter_mut().for_each(|step| *step *= factor);
        self.promise *= factor;
        self.reach = dot(&self.step, &self.step).sqrt();
        let least = if self.precise.is_some() { f64::EPSILON * self.value.abs().max(1.0) } else { NO_GAIN };
        // A step that has overflowed can never be shortened.
        if self.promise < least || !self.promise.is_finite() {
            self.end(Termination::LineSearch);
        }
    }

    fn aim(&mut self, is_concave: bool, gain: f64, moved: f64) {
        let mut step = self.solve(&self.gradient);
        let slope = dot(&step, &self.gradient);
        let length = dot(&step, &step).sqrt();
        let passed = match &self.precise {
            Some(Precise { rules, .. }) => {
                let steepness = dot(&self.gradient, &self.gradient).sqrt();
                let slope = if is_concave { slope } else { f64::INFINITY };
                rules.passed(&Progress { value: self.value, gain, moved, steepness, slope })
            }
            None => {
                self.slight_steps = if is_concave && slope < SLIGHT_GAIN { self.slight_steps + 1 } else { 0 };
                let enough = if self.is_steep() { STEEP_STEPS } else { SLIGHT_STEPS };
                (self.slight_steps >= enough).then_some(Termination::RelativeGradient)
            }
        };
        let is_lost = !(length.is_normal() && slope > 0.0) || self.precise.is_some() && slope.is_infinite();
        if let Some(termination) = passed.or(is_lost.then_some(Termination::LineSearch)) {
            self.end(termination);
        }
        let factor = if is_concave { (self.reach / length).min(1.0) } else { self.reach / length };
        step.iter_mut().for_each(|step| *step *= factor);
        self.step = step;
        self.promise = slope * factor;
    }

    /// A vector times the estimate of the inverse curvature, by the two-loop recursion.
    pub fn solve(&self, vector: &[f64]) -> Vec<f64> {
        dispatch!(Level::new(), _simd => self.solve_inline(vector))
    }

    /// It is compiled into its caller once for each vector instruction set, and gives the same bits in all.
    #[inline(always)]
    fn solve_inline(&self, vector: &[f64]) -> Vec<f64> {
        let mut direction = vector.to_vec();
        let mut shares = vec![0.0; self.pairs.len()];
        for (pair, share) in self.pairs.iter().zip(&mut shares) {
            *share = dot(&pair.step, &direction) / pair.curvature;
            add_scaled(&mut direction, -*share, &pair.change);
        }
        if let Some(Precise { variances, .. }) = &self.precise {
            direction.iter_mut().zip(variances).for_each(|(entry, variance)| *entry *= variance);
        } else if let Some(latest) = self.pairs.front() {
            let scale = latest.curvature / dot(&latest.change, &latest.change);
            direction.iter_mut().for_each(|entry| *entry *= scale);
        }
        for (pair, share) in self.pairs.iter().zip(&shares).rev() {
            let back = dot(&pair.change, &direction) / pair.curvature;
            add_scaled(&mut direction, share - back, &pair.step);
        }
        direction
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn climb(start: Vec<f64>, function: impl Fn(&[f64]) -> (f64, Vec<f64>)) -> (Climb, usize) {
        let mut climb = Climb::new(start, 0.01);
        let evaluations = (1..1000).find(|_| {
            let (value, gradient) = function(&climb.trial());
            climb.tell(value, gradient);
            climb.status != Status::Climbing
        });
        (climb, evaluations.unwrap())
    }

    #[test]
    fn it_follows_rosenbrocks_valley() {
        let (climb, _) = climb(vec![-1.2, 1.0], |point| {
            let bend = point[1] - point[0] * point[0];
            let value = -1e4 * bend * bend - 100.0 * (1.0 - point[0]).powi(2);
            (value, vec![4e4 * bend * point[0] + 200.0 * (1.0 - point[0]), -2e4 * bend])
        });
        assert!(climb.status == Status::Converged && climb.value > -0.01, "{}", climb.value);
    }

    #[test]
    fn it_crosses_a_long_convex_slope_in_few_steps() {
        let (climb, evaluations) =
            climb(vec![1e6], |x| (-(x[0] * x[0]).ln_1p(), vec![-2.0 * x[0] / (1.0 + x[0] * x[0])]));
        assert!(climb.point[0].abs() < 0.1 && evaluations < 80, "{:?} after {evaluations}", climb.point);
    }

    #[test]
    fn it_stops_at_a_wall_and_does_not_start_beyond_one() {
        let walled = |x: &[f64]| (if x[0] < 1.0 { x[0] } else { f64::NEG_INFINITY }, vec![1.0]);
        assert!((climb(vec![0.0], walled).0.point[0] - 1.0).abs() < 1e-4);
        assert_eq!(climb(vec![2.0], walled).0.status, Status::Impossible);
    }
}
