//! Continuous distributions on an interval or the circle.

use std::f64::consts::TAU;

use super::family::Family;
use super::family::Support::{Circle, Line, Unit};
use super::terms::term;
use super::{FIRST_SHAPE, LOCATION, SECOND_SHAPE, draw};
use crate::graph::{Real, uniform};
use crate::trace::library::Library;
use crate::trace::library::domain::Domain::{self, Finite, Number, OpenProbability, Positive, Probability};
use crate::trace::library::special::Tails;
use crate::trace::library::special::bessel::{von_mises_peak, von_mises_tails};
use crate::trace::library::special::elementary::wrap;
use crate::trace::library::special::gamma::lgamma;
use crate::trace::library::special::incomplete::beta_tails;

/// (shape - 1) × log, which a shape of exactly 1 makes zero even at the end of the interval.
#[track_caller]
pub fn beta_power(shape: Real, log: Real) -> Real {
    if shape.is(1.0) { Real::ZERO } else { (shape - 1.0) * log }
}

/// The tails of a uniform distribution with so much of its length on each side.
pub fn uniform_tails(left: Real, right: Real) -> Tails {
    Tails::clamped(left.le(0.0), right.le(0.0), || Tails {
        lower: -(right / left).log1p(),
        upper: -(left / right).log1p(),
    })
}

pub fn register(library: &mut Library) {
    Family::new(library, "uniform", Line, [("the lower bound", Finite), ("the upper bound", Finite)])
        .parameters_must("the lower bound must be less than the upper", |_, [low, high]| low.lt(high))
        .density(Number, |terms, y, [low, high]| {
            term!(terms, |low, high| -(high - low).ln());
            terms.support([y, low, high], |[y, low, high]| y.ge(low).and(y.le(high)));
        })
        .tails(|y, [low, high]| uniform_tails(y - low, high - y))
        .draw(|[low, high]| low + (high - low) * uniform());

    Family::new(library, "beta", Unit, [FIRST_SHAPE, SECOND_SHAPE])
        .density(Probability, |terms, y, [alpha, beta]| {
            term!(terms, |y, alpha| beta_power(alpha, y.ln()));
            term!(terms, |y, beta| beta_power(beta, y.log1m()));
            term!(terms, |alpha, beta| lgamma(alpha + beta));
            term!(terms, |alpha| -lgamma(alpha));
            term!(terms, |beta| -lgamma(beta));
        })
        .tails(|y, [alpha, beta]| beta_tails(alpha, beta, y, 1.0 - y))
        .draw(|[alpha, beta]| draw::beta(alpha, beta));

    Family::new(library, "beta_proportion", Unit, [("the mean", OpenProbability), ("the precision", Positive)])
        .density(Probability, |terms, y, [mu, kappa]| {
            term!(terms, |y, mu, kappa| beta_power(mu * kappa, y.ln()) + beta_power((1.0 - mu) * kappa, y.log1m()));
            term!(terms, |mu, kappa| -(lgamma(mu * kappa) + lgamma((1.0 - mu) * kappa)));
            term!(terms, |kappa| lgamma(kappa));
        })
        .tails(|y, [mu, kappa]| beta_tails(mu * kappa, (1.0 - mu) * kappa, y, 1.0 - y))
        .draw(|[mu, kappa]| draw::beta(mu * kappa, (1.0 - mu) * kappa));

    Family::new(library, "von_mises", Circle, [LOCATION, ("the concentration", Domain::NON_NEGATIVE)])
        .density(Finite, |terms, y, [mu, kappa]| {
            // This is kappa (cos(y - mu) - 1), without the cancellation. The peak has the matching kappa.
            term!(terms, |y, mu, kappa| ((y - mu) * 0.5).sin().square() * kappa * -2.0);
            terms.omit([kappa], |[kappa]| -kappa);
            term!(terms, |kappa| von_mises_peak(kappa));
            terms.constant(-TAU.ln());
        })
        .tails(|y, [mu, kappa]| von_mises_tails(y, mu, kappa))
        .draw(|[mu, kappa]| wrap(mu, TAU) + draw::von_mises(kappa));
}
