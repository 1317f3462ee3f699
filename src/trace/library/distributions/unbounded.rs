//! Continuous distributions on the whole line.

use std::f64::consts::{FRAC_PI_2, LN_2, PI};

use super::family::Family;
use super::family::Support::Line;
use super::terms::{Argument, Terms, term};
use super::{DEGREES, LOCATION, RATE, SCALE, draw};
use crate::graph::{Real, select, uniform};
use crate::trace::library::Library;
use crate::trace::library::domain::Domain::{Finite, Number, PositiveOrInfinite, Probability};
use crate::trace::library::special::elementary::{log_diff_exp, log_inv_logit, log_sum_exp};
use crate::trace::library::special::gamma::log_rising_factorial;
use crate::trace::library::special::incomplete::beta_tails;
use crate::trace::library::special::{HALF_LOG_TAU, Tails, branch, negate_if, normal};

/// (y - mu) / sigma, by a reciprocal that all elements share.
#[track_caller]
pub fn standardise(y: Real, mu: Real, sigma: Real) -> Real {
    (y - mu) * sigma.recip()
}

/// The normal density's kernel, in the form that the planner recognises as a sum of squares.
#[track_caller]
pub fn gaussian(z: Real) -> Real {
    -0.5 * z.square()
}

pub fn register(library: &mut Library) {
    register_normal(library);
    register_heavy_tailed(library);
    register_exponential_tailed(library);
}

fn normal_density(terms: &mut Terms, y: &Argument, [mu, sigma]: [&Argument; 2]) {
    term!(terms, |y, mu, sigma| gaussian(standardise(y, mu, sigma)));
    term!(terms, |sigma| -sigma.ln());
    terms.constant(-HALF_LOG_TAU);
}

fn register_normal(library: &mut Library) {
    Family::new(library, "normal", Line, [LOCATION, (SCALE.0, PositiveOrInfinite)])
        .density_and_glm("normal_id_glm", 0, Number, normal_density)
        .tails(|y, [mu, sigma]| normal::tails(standardise(y, mu, sigma)))
        .draw(|[mu, sigma]| mu + sigma * draw::normal());

    Family::new(library, "std_normal", Line, [])
        .density(Number, |terms, y, []| {
            term!(terms, |y| gaussian(y));
            terms.constant(-HALF_LOG_TAU);
        })
        .tails(|y, []| normal::tails(y))
        .draw(|[]| draw::normal());

    Family::new(library, "skew_normal", Line, [LOCATION, SCALE, ("the shape", Finite)])
        .density(Number, |terms, y, [xi, omega, alpha]| {
            term!(terms, |y, xi, omega, alpha| {
                let z = standardise(y, xi, omega);
                gaussian(z) + normal::log_cdf(alpha * z) + LN_2
            });
            terms.omit([y, xi, omega], |[y, xi, omega]| gaussian(standardise(y, xi, omega)));
            term!(terms, |omega| -omega.ln());
            terms.constant(-HALF_LOG_TAU);
        })
        .tails(|y, [xi, omega, alpha]| normal::skew_tails(standardise(y, xi, omega), alpha))
        .draw(|[xi, omega, alpha]| {
            let z = draw::normal();
            xi + omega * negate_if(draw::normal().gt(alpha * z), z)
        });

    Family::new(library, "exp_mod_normal", Line, [LOCATION, SCALE, RATE])
        .density(Number, |terms, y, [mu, sigma, lambda]| {
            term!(terms, |y, mu, sigma, lambda| delayed_normal(standardise(y, mu, sigma), lambda * sigma) + LN_2);
            term!(terms, |lambda| lambda.ln());
            terms.constant(-LN_2);
        })
        .tails(|y, [mu, sigma, lambda]| {
            let z = standardise(y, mu, sigma);
            let (plain, delayed) = (normal::tails(z), delayed_normal(z, lambda * sigma));
            Tails::from_smaller(log_diff_exp(plain.lower, delayed), log_sum_exp(plain.upper, delayed))
        })
        .draw(|[mu, sigma, lambda]| mu + sigma * draw::normal() + draw::exponential() / lambda);
}

/// The log probability that a standard normal draw is below z, but above it once an exponential draw is added.
fn delayed_normal(z: Real, rate: Real) -> Real {
    let lag = rate - z;
    branch(
        lag.gt(0.0),
        || normal::scaled_tail(lag).ln() + gaussian(z),
        || rate * (rate * 0.5 - z) + normal::cdf(-lag).ln(),
    )
}

/// The log of the standard t density at zero, less log(1 / √π).
fn student_peak(nu: Real) -> Real {
    log_rising_factorial(nu * 0.5, 0.5.into()) - nu.ln() * 0.5
}

fn student_tails(z: Real, nu: Real) -> Tails {
    Tails::symmetric(z, |distance| {
        // The slope at zero is lost in the square.
        let linear = || (0.5 - distance * student_peak(nu).exp() / PI.sqrt()).ln();
        branch(distance.lt(1e-6), linear, || beta_tails(nu * 0.5, 0.5.into(), nu, z.square()).lower - LN_2)
    })
}

fn register_heavy_tailed(library: &mut Library) {
    Family::new(library, "student_t", Line, [DEGREES, LOCATION, SCALE])
        .density(Number, |terms, y, [nu, mu, sigma]| {
            term!(terms, |y, nu, mu, sigma| {
                (standardise(y, mu, sigma).square() * nu.recip()).log1p() * (nu * -0.5 - 0.5)
            });
            term!(terms, |nu| student_peak(nu));
            term!(terms, |sigma| -sigma.ln());
            terms.constant(-0.5 * PI.ln());
        })
        .tails(|y, [nu, mu, sigma]| student_tails(standardise(y, mu, sigma), nu))
        .draw(|[nu, mu, sigma]| mu + sigma * draw::normal() * draw::student_scale(nu));

    Family::new(library, "cauchy", Line, [LOCATION, SCALE])
        .density(Number, |terms, y, [mu, sigma]| {
            term!(terms, |y, mu, sigma| -standardise(y, mu, sigma).square().log1p());
            term!(terms, |sigma| -sigma.ln());
            terms.constant(-PI.ln());
        })
        .tails(|y, [mu, sigma]| {
            Tails::symmetric(standardise(y, mu, sigma), |distance| {
                (branch(distance.gt(1.0), || distance.recip().atan(), || FRAC_PI_2 - distance.atan()) / PI).ln()
            })
        })
        .draw(|[mu, sigma]| mu + sigma * draw::cauchy());
}

/// The skew double exponential's log density at z, over that at zero.
fn skew_laplace(z: Real, tau: Real) -> Real {
    z * (z.lt(0.0) - tau) * 2.0
}

fn register_exponential_tailed(library: &mut Library) {
    Family::new(library, "double_exponential", Line, [LOCATION, SCALE])
        .density(Finite, |terms, y, [mu, sigma]| {
            term!(terms, |y, mu, sigma| -standardise(y, mu, sigma).abs());
            term!(terms, |sigma| -sigma.ln());
            terms.constant(-LN_2);
        })
        .tails(|y, [mu, sigma]| Tails::symmetric(standardise(y, mu, sigma), |distance| -distance - LN_2))
        .draw(|[mu, sigma]| mu + sigma * (uniform() / uniform()).ln());

    Family::new(library, "skew_double_exponential", Line, [LOCATION, SCALE, ("the skewness", Probability)])
        .density(Number, |terms, y, [mu, sigma, tau]| {
            term!(terms, |y, mu, sigma, tau| skew_laplace(standardise(y, mu, sigma), tau));
            term!(terms, |tau| tau.ln() + tau.log1m());
            term!(terms, |sigma| -sigma.ln());
            terms.constant(LN_2);
        })
        .tails(|y, [mu, sigma, tau]| {
            let z = standardise(y, mu, sigma);
            Tails::from_either(z.lt(0.0), select(z.lt(0.0), tau.ln(), tau.log1m()) + skew_laplace(z, tau))
        })
        .draw(|[mu, sigma, tau]| mu + sigma * (draw::exponential() / tau - draw::exponential() / (1.0 - tau)) * 0.5);

    Family::new(library, "logistic", Line, [LOCATION, SCALE])
        .density(Finite, |terms, y, [mu, sigma]| {
            term!(terms, |y, mu, sigma| logistic(standardise(y, mu, sigma)));
            term!(terms, |sigma| -sigma.ln());
        })
        .tails(|y, [mu, sigma]| logistic_tails(standardise(y, mu, sigma)))
        .draw(|[mu, sigma]| mu + sigma * draw::logistic());

    Family::new(library, "gumbel", Line, [LOCATION, SCALE])
        .density(Number, |terms, y, [mu, beta]| {
            term!(terms, |y, mu, beta| {
                let log_hazard = standardise(mu, y, beta);
                log_hazard - log_hazard.exp()
            });
            term!(terms, |beta| -beta.ln());
        })
        .tails(|y, [mu, beta]| Tails::from_log_hazard(standardise(mu, y, beta)).swapped())
        .draw(|[mu, beta]| mu - beta * draw::exponential().ln());
}

/// The standard logistic log density.
pub fn logistic(z: Real) -> Real {
    z - z.log1p_exp() * 2.0
}

/// The standard logistic tails.
pub fn logistic_tails(z: Real) -> Tails {
    Tails { lower: log_inv_logit(z), upper: -z.log1p_exp() }
}
