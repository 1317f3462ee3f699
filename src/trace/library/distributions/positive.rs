//! Continuous distributions that are bounded below.

use std::f64::consts::LN_2;

use super::family::Family;
use super::family::Support::{HalfLine, Line};
use super::terms::term;
use super::unbounded::{gaussian, logistic, logistic_tails, standardise};
use super::{DEGREES, LOCATION, RATE, SCALE, SHAPE, draw};
use crate::graph::{Op, Real, Unary};
use crate::trace::library::Library;
use crate::trace::library::domain::Domain::{self, Finite, Number, Positive, PositiveOrInfinite};
use crate::trace::library::special::elementary::multiply_log;
use crate::trace::library::special::gamma::lgamma;
use crate::trace::library::special::incomplete::gamma_tails;
use crate::trace::library::special::{HALF_LOG_TAU, Tails, normal};

const NON_NEGATIVE: Domain = Domain::NON_NEGATIVE;

pub fn register(library: &mut Library) {
    register_gamma(library);
    register_chi_square(library);
    register_log_location_scale(library);
    register_pareto(library);
}

/// Whether y > 0, which needs no test for the usual positive parameter.
fn is_positive(y: Real) -> Real {
    if matches!(y.definition(), Some((Op::Unary(Unary::Exp), _))) { Real::ONE } else { y.gt(0.0) }
}

fn register_gamma(library: &mut Library) {
    Family::new(library, "exponential", HalfLine, [RATE])
        .density(NON_NEGATIVE, |terms, y, [beta]| {
            term!(terms, |y, beta| -(beta * y));
            term!(terms, |beta| beta.ln());
        })
        .tails(|y, [beta]| Tails::from_upper(-(beta * y)))
        .draw(|[beta]| draw::exponential() / beta);

    Family::new(library, "gamma", HalfLine, [SHAPE, RATE])
        .density(Positive, |terms, y, [alpha, beta]| {
            term!(terms, |y, alpha| y.ln().scale(alpha - 1.0));
            term!(terms, |y, beta| -(beta * y));
            term!(terms, |alpha, beta| alpha * beta.ln());
            term!(terms, |alpha| -lgamma(alpha));
        })
        .tails(|y, [alpha, beta]| gamma_tails(alpha, beta * y))
        .draw(|[alpha, beta]| (draw::log_gamma(alpha) - beta.ln()).exp());

    Family::new(library, "inv_gamma", HalfLine, [SHAPE, SCALE])
        .density(Number, |terms, y, [alpha, beta]| {
            term!(terms, |y, alpha| y.ln() * (-1.0 - alpha));
            term!(terms, |y, beta| -(beta * y.recip()));
            term!(terms, |alpha, beta| alpha * beta.ln());
            term!(terms, |alpha| -lgamma(alpha));
            terms.support([y], |[y]| is_positive(y));
        })
        .tails(|y, [alpha, beta]| gamma_tails(alpha, beta / y).swapped())
        .draw(|[alpha, beta]| (beta.ln() - draw::log_gamma(alpha)).exp());
}

fn chi_square_normaliser(nu: Real) -> Real {
    nu * (-0.5 * LN_2) - lgamma(nu * 0.5)
}

fn register_chi_square(library: &mut Library) {
    Family::new(library, "chi_square", HalfLine, [DEGREES])
        .density(NON_NEGATIVE, |terms, y, [nu]| {
            term!(terms, |y, nu| multiply_log(nu * 0.5 - 1.0, y));
            term!(terms, |y| y * -0.5);
            term!(terms, |nu| chi_square_normaliser(nu));
        })
        .tails(|y, [nu]| gamma_tails(nu * 0.5, y * 0.5))
        .draw(|[nu]| draw::chi_square(nu));

    Family::new(library, "inv_chi_square", HalfLine, [DEGREES])
        .density(Number, |terms, y, [nu]| {
            term!(terms, |y, nu| y.ln() * (nu * -0.5 - 1.0));
            term!(terms, |y| y.recip() * -0.5);
            term!(terms, |nu| chi_square_normaliser(nu));
            terms.support([y], |[y]| is_positive(y));
        })
        .tails(|y, [nu]| gamma_tails(nu * 0.5, 0.5 / y).swapped())
        .draw(|[nu]| draw::chi_square(nu).recip());

    Family::new(library, "scaled_inv_chi_square", HalfLine, [DEGREES, SCALE])
        .density(Number, |terms, y, [nu, sigma]| {
            term!(terms, |y, nu| y.ln() * (nu * -0.5 - 1.0));
            term!(terms, |y, nu, sigma| nu * sigma.square() * y.recip() * -0.5);
            term!(terms, |nu, sigma| nu * sigma.ln());
            term!(terms, |nu| nu * nu.ln() * 0.5 + chi_square_normaliser(nu));
            terms.support([y], |[y]| is_positive(y));
        })
        .tails(|y, [nu, sigma]| gamma_tails(nu * 0.5, nu * sigma.square() / y * 0.5).swapped())
        .draw(|[nu, sigma]| nu * sigma.square() / draw::chi_square(nu));
}

/// log((y / scale)^power).
fn log_power(y: Real, scale: Real, power: Real) -> Real {
    (y.ln() - scale.ln()) * power
}

fn register_log_location_scale(library: &mut Library) {
    Family::new(library, "lognormal", HalfLine, [LOCATION, SCALE])
        .density(NON_NEGATIVE, |terms, y, [mu, sigma]| {
            term!(terms, |y, mu, sigma| gaussian(standardise(y.ln(), mu, sigma)));
            term!(terms, |y| -y.ln());
            term!(terms, |sigma| -sigma.ln());
            // Stan never drops this constant.
            terms.add([y, mu, sigma], |_| (-HALF_LOG_TAU).into());
            terms.support([y], |[y]| is_positive(y));
        })
        .tails(|y, [mu, sigma]| normal::tails(standardise(y.ln(), mu, sigma)))
        .draw(|[mu, sigma]| (mu + sigma * draw::normal()).exp());

    Family::new(library, "weibull", HalfLine, [SHAPE, SCALE])
        .density(Finite, |terms, y, [alpha, sigma]| {
            term!(terms, |y, alpha, sigma| if y.is(0.0) { y } else { -log_power(y, sigma, alpha).exp() });
            term!(terms, |y, alpha| multiply_log(alpha - 1.0, y));
            term!(terms, |alpha, sigma| -(alpha * sigma.ln()));
            term!(terms, |alpha| alpha.ln());
            terms.support([y], |[y]| y.ge(0.0));
        })
        .tails(|y, [alpha, sigma]| Tails::from_log_hazard(log_power(y, sigma, alpha)))
        .draw(|[alpha, sigma]| sigma * draw::exponential().pow(alpha.recip()));

    Family::new(library, "frechet", HalfLine, [SHAPE, SCALE])
        .density(PositiveOrInfinite, |terms, y, [alpha, sigma]| {
            term!(terms, |y, alpha, sigma| -log_power(sigma, y, alpha).exp());
            term!(terms, |y, alpha| y.ln() * (-1.0 - alpha));
            term!(terms, |alpha, sigma| alpha * sigma.ln());
            term!(terms, |alpha| alpha.ln());
        })
        .tails(|y, [alpha, sigma]| Tails::from_log_hazard(log_power(sigma, y, alpha)).swapped())
        .draw(|[alpha, sigma]| sigma * draw::exponential().pow(-alpha.recip()));

    Family::new(library, "rayleigh", HalfLine, [SCALE])
        .density(PositiveOrInfinite, |terms, y, [sigma]| {
            term!(terms, |y, sigma| gaussian(y * sigma.recip()));
            term!(terms, |y| y.ln());
            term!(terms, |sigma| sigma.ln() * -2.0);
        })
        .tails(|y, [sigma]| Tails::from_upper(gaussian(y * sigma.recip())))
        .draw(|[sigma]| sigma * (draw::exponential() * 2.0).sqrt());

    Family::new(library, "loglogistic", HalfLine, [SCALE, SHAPE])
        .density(Positive, |terms, y, [alpha, beta]| {
            term!(terms, |y, alpha, beta| logistic(log_power(y, alpha, beta)) + beta.ln() - y.ln());
            terms.omit([alpha, beta], |[alpha, beta]| beta.ln() - beta * alpha.ln());
        })
        .tails(|y, [alpha, beta]| logistic_tails(log_power(y, alpha, beta)))
        .draw(|[alpha, beta]| alpha * (draw::logistic() / beta).exp());
}

/// The tails of the Pareto distributions, `excess` above their minimum.
fn pareto_tails(excess: Real, scale: Real, alpha: Real) -> Tails {
    Tails::clamped(excess.lt(0.0), Real::ZERO, || Tails::from_upper(-alpha * (excess * scale.recip()).log1p()))
}

fn register_pareto(library: &mut Library) {
    Family::new(library, "pareto", HalfLine, [("the minimum", Positive), SHAPE])
        .density(Number, |terms, y, [minimum, alpha]| {
            term!(terms, |y, alpha| y.ln() * (-1.0 - alpha));
            term!(terms, |minimum, alpha| alpha * minimum.ln());
            term!(terms, |alpha| alpha.ln());
            terms.support([y, minimum], |[y, minimum]| y.ge(minimum));
        })
        .tails(|y, [minimum, alpha]| pareto_tails(y - minimum, minimum, alpha))
        .draw(|[minimum, alpha]| minimum * (draw::exponential() / alpha).exp());

    Family::new(library, "pareto_type_2", Line, [LOCATION, SCALE, SHAPE])
        .outcome_must("the outcome must be at least the location", |y, [mu, _, _]| y.ge(mu))
        .density(Number, |terms, y, [mu, lambda, alpha]| {
            term!(terms, |y, mu, lambda, alpha| standardise(y, mu, lambda).log1p() * (-1.0 - alpha));
            term!(terms, |lambda| -lambda.ln());
            term!(terms, |alpha| alpha.ln());
        })
        .tails(|y, [mu, lambda, alpha]| pareto_tails(y - mu, lambda, alpha))
        .draw(|[mu, lambda, alpha]| mu + lambda * (draw::exponential() / alpha).expm1());
}
