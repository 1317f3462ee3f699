//! Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

use super::{log_sum_exp, mean};

/// A shorter tail cannot be fitted.
const SHORTEST_TAIL: usize = 5;
/// Ratios that differ by less are equal but for rounding, or for the error of an optimiser.
const EQUAL: f64 = 1e-3;
/// The estimate is drawn towards this shape, as if by this many more draws.
const PRIOR: (f64, f64) = (0.5, 10.0);

/// Importance weights, with the largest replaced by the quantiles of a Pareto tail.
#[derive(Clone, Debug)]
pub struct Smoothed {
    /// They sum to one, unless all are 0.
    pub weights: Vec<f64>,
    /// The shape of the tail: 0 if the greatest ratios are equal, and infinite if there are too few to tell.
    pub k: f64,
    /// The ESS of the ratios before smoothing, as a share of their number.
    pub even_share: f64,
}

impl Smoothed {
    /// How many independent draws the weighted ones are worth.
    pub fn ess(&self) -> f64 {
        let squares: f64 = self.weights.iter().map(|weight| weight * weight).sum();
        if squares > 0.0 { squares.recip() } else { 0.0 }
    }
}

/// Smooths the ratios that have these logarithms. One that is not finite gets no weight.
pub fn smooth(log_ratios: &[f64]) -> Smoothed {
    let top = log_ratios.iter().copied().filter(|ratio| ratio.is_finite()).fold(f64::NEG_INFINITY, f64::max);
    let mut weights =
        Vec::from_iter(log_ratios.iter().map(|ratio| if ratio.is_finite() { (ratio - top).exp() } else { 0.0 }));
    let count = weights.len() as f64;
    let length = (0.2 * count).min(3.0 * count.sqrt()).ceil() as usize;
    let even_share = mean(weights.iter().copied()).powi(2) / mean(weights.iter().map(|weight| weight * weight));
    let mut k = f64::INFINITY;
    if length >= SHORTEST_TAIL && top.is_finite() {
        let mut order = Vec::from_iter(0..weights.len());
        let by_weight = |a: &usize, b: &usize| weights[*a].total_cmp(&weights[*b]);
        let (_, &mut under, tail) = order.select_nth_unstable_by(weights.len() - length - 1, by_weight);
        tail.sort_unstable_by(by_weight);
        let cutoff = weights[under];
        let excesses = Vec::from_iter(tail.iter().map(|&draw| weights[draw] - cutoff));
        if 1.0 - cutoff < EQUAL {
            k = 0.0;
        } else if let Some((shape, scale)) = fit_tail(&excesses) {
            k = shape;
            for (rank, &draw) in tail.iter().enumerate() {
                let beyond = 1.0 - (rank as f64 + 0.5) / length as f64;
                weights[draw] = (cutoff + scale * (-shape * beyond.ln()).exp_m1() / shape).min(1.0);
            }
        }
    }
    let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    weights.iter_mut().for_each(|weight| *weight /= total);
    Smoothed { weights, k, even_share }
}

/// The shape and scale of a generalised Pareto distribution, from sorted values, by Zhang and Stephens's (2009) method.
fn fit_tail(values: &[f64]) -> Option<(f64, f64)> {
    let count = values.len() as f64;
    let points = 30 + count.sqrt() as usize;
    let quartile = values[(count / 4.0 + 0.5) as usize - 1];
    let rate = |at: usize| {
        values[values.len() - 1].recip() + (1.0 - (points as f64 / (at as f64 + 0.5)).sqrt()) / (3.0 * quartile)
    };
    let shape = |rate: f64| mean(values.iter().map(|value| (-rate * value).ln_1p()));
    let log_likelihood = |rate: f64| {
        let shape = shape(rate);
        count * ((-rate / shape).ln() - shape - 1.0)
    };
    let grid = Vec::from_iter((0..points).map(rate).map(|rate| (rate, log_likelihood(rate))));
    let total = log_sum_exp(grid.iter().map(|(_, level)| *level));
    let rate: f64 = grid.iter().map(|(rate, level)| rate * (level - total).exp()).sum();
    let shape = shape(rate);
    shape.is_finite().then(|| ((count * shape + PRIOR.0 * PRIOR.1) / (count + PRIOR.1), -shape / rate))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The quantiles of a Pareto distribution have its shape.
    #[test]
    fn it_finds_the_shape_of_a_pareto_tail() {
        for shape in [0.2, 0.5, 0.9, 1.5] {
            let ratios = Vec::from_iter((0..10_000).map(|at| -shape * ((f64::from(at) + 0.5) / 10_000.0).ln()));
            let shrunk = (300.0 * shape + 5.0) / 310.0;
            assert!((smooth(&ratios).k - shrunk).abs() < 0.02, "{} for {shape}", smooth(&ratios).k);
        }
    }

    #[test]
    fn equal_ratios_have_no_tail_and_hopeless_ones_no_shape() {
        assert_eq!(smooth(&[3.0; 100]).k, 0.0);
        assert_eq!(smooth(&[f64::NEG_INFINITY; 100]).k, f64::INFINITY);
        assert_eq!(smooth(&Vec::from_iter((0..100).map(|at| -1e4 * f64::from(at)))).k, f64::INFINITY);
    }
}
