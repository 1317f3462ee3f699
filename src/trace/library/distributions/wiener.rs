//! The time at which a Wiener diffusion first reaches its upper boundary.

use std::f64::consts::PI;

use super::family::Family;
use super::family::Support::HalfLine;
use super::terms::term;
use crate::graph::Real;
use crate::trace::library::Library;
use crate::trace::library::domain::Domain::{self, Finite, OpenProbability, Positive};
use crate::trace::library::special::{HALF_LOG_TAU, branch};

const AFTER_DELAY: &str = "the outcome must be greater than the non-decision time";

/// Five terms of one series below this time, or four of the other above it, leave an error under 1e-13.
const CROSSOVER: f64 = 0.3;

pub fn register(library: &mut Library) {
    let separation = ("the boundary separation", Positive);
    let delay = ("the non-decision time", Domain::NON_NEGATIVE);
    let (bias, drift) = (("the bias", OpenProbability), ("the drift rate", Finite));

    Family::new(library, "wiener", HalfLine, [separation, delay, bias, drift])
        .outcome_must(AFTER_DELAY, |y, [_, tau, ..]| y.gt(tau))
        .density(Positive, |terms, y, [alpha, tau, beta, delta]| {
            term!(terms, |y, alpha, tau, beta, delta| log_density(y - tau, alpha, beta, delta, Real::ZERO));
        });

    let spread = ("the drift rate's standard deviation", Domain::NON_NEGATIVE);
    Family::new(library, "wiener", HalfLine, [separation, delay, bias, drift, spread])
        .outcome_must(AFTER_DELAY, |y, [_, tau, ..]| y.gt(tau))
        .density(Positive, |terms, y, [alpha, tau, beta, delta, spread]| {
            term!(terms, |y, alpha, tau, beta, delta, spread| log_density(y - tau, alpha, beta, delta, spread));
        });
}

/// The log density of a decision time, with a drift that is normal about `delta`.
fn log_density(time: Real, alpha: Real, beta: Real, delta: Real, spread: Real) -> Real {
    let (gap, variance) = (1.0 - beta, spread.square());
    let (distance, widening) = (alpha * gap, time.scale(variance));
    let tilt = distance.square().scale(variance) + delta * (distance * 2.0 - delta * time);
    (tilt / (widening + 1.0) - widening.log1p()) * 0.5 - alpha.ln() * 2.0 + driftless(time / alpha.square(), gap)
}

/// The log density with no drift and boundaries one apart, from `gap` below the upper one (Navarro and Fuss 2009).
///
/// Each series is divided by its leading exponential, which would otherwise underflow.
fn driftless(time: Real, gap: Real) -> Real {
    let early = || {
        let image = |k: f64| (gap + 2.0 * k) * ((gap + k) * time.recip() * (-2.0 * k)).exp();
        let images = [-1.0, 1.0, -2.0, 2.0].into_iter().fold(gap, |total, k| total + image(k));
        images.ln() - gap.square() * time.recip() * 0.5 - time.ln() * 1.5 - HALF_LOG_TAU
    };
    let late = || {
        let decay = time * (-0.5 * PI * PI);
        let mode = |k: f64| (gap * (k * PI)).sin() * (decay * (k * k - 1.0)).exp() * k;
        [2.0, 3.0, 4.0].into_iter().fold((gap * PI).sin(), |total, k| total + mode(k)).ln() + decay + PI.ln()
    };
    branch(time.lt(CROSSOVER), early, late)
}
