//! The map itself, in both directions: a triangular solve, after a squeeze for each long row that the triangle leaves out.

use rustc_hash::FxHashMap;

use super::elimination::Conditional;
use super::forms::UNIT;
use super::precision::Link;
use super::terms::{Products, Terms, monomial, total};
use crate::graph::{self, Real, Reason, Severity, Unary};

/// A position is rejected where a latent's width is under this many spacings of its numbers. Rounding there puts it on
/// its location exactly, which gives the density a false pole. Chains that meet this wall often go on in f64.
const LEAST_SPACINGS: f64 = 32.0;

pub struct Transform {
    /// In the order of elimination.
    conditionals: Vec<Conditional>,
    /// From the triangle's side to the sampler's.
    squeezes: Vec<Squeeze>,
    /// The coordinates that are logits of their latents.
    logits: Vec<usize>,
}

/// Makes a standard normal vector one whose precision has `f u uᵀ` more: it is shrunk along `u`, and shifted.
struct Squeeze {
    /// `u`, with an entry for each conditional.
    direction: Vec<Real>,
    factor: Real,
    shrinkage: Real,
    shift: Real,
}

impl Transform {
    pub fn new(conditionals: Vec<Conditional>, long_rows: &[Link], logits: Vec<usize>) -> Self {
        let mut transform = Self { conditionals, squeezes: Vec::new(), logits };
        for (part, row) in long_rows.iter().enumerate() {
            let squeeze = graph::as_part(part, || transform.squeeze(row));
            transform.squeezes.push(squeeze);
        }
        transform
    }

    fn squeeze(&self, row: &Link) -> Squeeze {
        let mut coefficients: FxHashMap<u32, Terms> = FxHashMap::default();
        for (&latent, sum) in &row.coefficients {
            sum.iter().for_each(|&term| coefficients.entry(latent).or_default().add(term, Real::ONE));
        }
        let mut direction = Vec::with_capacity(self.conditionals.len());
        for Conditional { coordinate, row, variance, .. } in &self.conditionals {
            let coefficient = total(&coefficients.remove(&(*coordinate as u32)).unwrap_or_default().finish());
            direction.push(coefficient.scale(variance.sqrt()));
            let passed_on = coefficient.scale(*variance);
            for &(parent, (weight, factor)) in row {
                coefficients.entry(parent).or_default().add((-weight, factor), passed_on);
            }
        }
        let mut centre = total(&coefficients.remove(&UNIT).unwrap_or_default().finish());
        for earlier in &self.squeezes {
            centre += earlier.shift * graph::dot(&direction, &earlier.direction);
            earlier.shrink(&mut direction, Real::ZERO);
        }
        let factor = total(&[row.factor]).max(0.0);
        let variance = (factor * graph::dot(&direction, &direction) + 1.0).recip();
        Squeeze { direction, factor, shrinkage: variance.sqrt(), shift: -factor * centre * variance }
    }

    /// The point at a position, and then the log Jacobian.
    pub fn unfold(&self, position: &[Real]) -> Vec<Real> {
        let mut standard = Vec::from_iter(self.conditionals.iter().map(|it| position[it.coordinate]));
        let mut log_variances = Vec::with_capacity(standard.len());
        for (part, squeeze) in self.squeezes.iter().enumerate().rev() {
            graph::as_part(!part, || squeeze.shrink(&mut standard, squeeze.shift));
            log_variances.push(squeeze.shrinkage.ln() * 2.0);
        }
        let mut point = position.to_vec();
        let mut products = Products::default();
        for (conditional, standard) in self.conditionals.iter().zip(standard).rev() {
            let Conditional { coordinate, part, variance, .. } = *conditional;
            graph::as_part(!part, || {
                point[coordinate] = standard * variance.sqrt() + conditional.mean(&point, &mut products);
                let least = point[coordinate].unary(Unary::Roundoff) * LEAST_SPACINGS;
                graph::require(least.le(variance.sqrt()), Reason::next(Severity::Rejection));
                log_variances.push(variance.ln());
            });
        }
        let mut log_jacobian = vec![graph::sum(log_variances) * 0.5];
        for &at in &self.logits {
            graph::require(point[at].gt(0.0).and(point[at].lt(1.0)), Reason::next(Severity::Rejection));
            let [log_share, log_rest] = [point[at].ln(), point[at].log1m()];
            point[at] = log_share - log_rest;
            log_jacobian.push(-(log_share + log_rest));
        }
        point.push(graph::sum(log_jacobian));
        point
    }

    /// The position of a point.
    pub fn fold(&self, point: &[Real]) -> Vec<Real> {
        let mut point = point.to_vec();
        self.logits.iter().for_each(|&at| point[at] = point[at].inv_logit());
        let mut products = Products::default();
        let standardise =
            |it: &Conditional| (point[it.coordinate] - it.mean(&point, &mut products)) / it.variance.sqrt();
        let mut standard = Vec::from_iter(self.conditionals.iter().map(standardise));
        self.squeezes.iter().for_each(|squeeze| squeeze.widen(&mut standard));
        self.conditionals.iter().zip(standard).for_each(|(it, standard)| point[it.coordinate] = standard);
        point
    }
}

impl Conditional {
    fn mean(&self, point: &[Real], products: &mut Products) -> Real {
        let mut pull = Vec::with_capacity(self.row.len());
        for &(parent, (weight, factor)) in &self.row {
            let parent = if parent == UNIT { Real::ONE } else { point[parent as usize] };
            pull.push(monomial(-weight, products.of(factor, parent)));
        }
        total(&pull).scale(self.variance)
    }
}

impl Squeeze {
    /// One less the shrinkage, over the direction's squared length and the shrinkage, in a form that never divides by 0.
    fn excess(&self) -> Real {
        self.factor * self.shrinkage / (self.shrinkage + 1.0)
    }

    fn slide(&self, vector: &mut [Real], distance: Real) {
        vector.iter_mut().zip(&self.direction).for_each(|(x, &along)| *x += along.scale(distance));
    }

    fn shrink(&self, vector: &mut [Real], shift: Real) {
        self.slide(vector, shift - self.excess() * self.shrinkage * graph::dot(vector, &self.direction));
    }

    fn widen(&self, vector: &mut [Real]) {
        self.slide(vector, -self.shift);
        self.slide(vector, self.excess() * graph::dot(vector, &self.direction));
    }
}
