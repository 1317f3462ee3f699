//! Distributions over categories and their counts, and the Dirichlet.

use super::bounded::beta_power;
use super::counts::count_times;
use super::glm::{design_times, linear_predictor};
use super::multivariate::Vectors;
use super::terms::{Argument, add_density, common_size, element_count, kept};
use super::{OUTCOME, draw};
use crate::graph::{Real, gather, sum};
use crate::trace::library::domain::Domain::{self, Finite, Positive};
use crate::trace::library::reductions::{log_softmax, log_sum_exp, softmax};
use crate::trace::library::special::elementary::{log_inv_logit, log1m_exp};
use crate::trace::library::special::gamma::{lgamma, log_multichoose};
use crate::trace::library::special::normal;
use crate::trace::library::{Call, Library, check};
use crate::trace::{Result, Value};

/// Checks a vector of parameters, and turns it into probabilities or their logs.
type Link = fn(&[Real]) -> Result<Vec<Real>>;

pub fn register(library: &mut Library) {
    let links: [(&str, Link, Link); 2] = [
        (
            "",
            |theta| simplex(theta).map(<[Real]>::to_vec),
            |theta| Ok(simplex(theta)?.iter().map(|p| p.ln()).collect()),
        ),
        ("_logit", |beta| log_odds(beta).map(softmax), |beta| log_odds(beta).map(log_softmax)),
    ];
    for (suffix, probabilities, logs) in links {
        add_density(library, format!("categorical{suffix}_lpmf"), 2, move |call| {
            let logs = logs(&call.arguments[1].reals())?;
            tally(&call.arguments[0].reals(), logs.len(), |category| logs[category])
        });
        library.pure(format!("categorical{suffix}_rng"), move |[x]| {
            Ok(Value::Int(draw::category(&probabilities(&x.reals())?)))
        });
        add_density(library, format!("multinomial{suffix}_lpmf"), 2, move |call| {
            multinomial(call, &logs(&call.arguments[1].reals())?)
        });
        library.pure(format!("multinomial{suffix}_rng"), move |[x, n]| draw_counts(&probabilities(&x.reals())?, n));
    }
    add_density(library, "categorical_logit_glm_lpmf", 4, categorical_glm);

    add_density(library, "ordered_logistic_lpmf", 3, |call| ordered_logistic(call, &Argument::of(call, 1), 2));
    add_density(library, "ordered_logistic_glm_lpmf", 4, |call| {
        ordered_logistic(call, &linear_predictor(call, 1, None, 2)?, 3)
    });
    add_density(library, "ordered_probit_lpmf", 3, ordered_probit);
    library.pure("ordered_logistic_rng", |[eta, cuts]| draw_ordered(eta, cuts, draw::logistic()));
    library.pure("ordered_probit_rng", |[eta, cuts]| draw_ordered(eta, cuts, draw::normal()));

    add_density(library, "dirichlet_lpdf", 2, dirichlet);
    add_density(library, "dirichlet_multinomial_lpmf", 2, dirichlet_multinomial);
    library.pure("dirichlet_rng", |[alpha]| draw_dirichlet(alpha).map(Value::vector));
    library.pure("dirichlet_multinomial_rng", |[alpha, trials]| draw_counts(&draw_dirichlet(alpha)?, trials));
}

fn simplex(theta: &[Real]) -> Result<&[Real]> {
    check::simplex("theta", theta).map(|()| theta)
}

fn log_odds(beta: &[Real]) -> Result<&[Real]> {
    check::not_empty("the vector of log odds", beta.len())?;
    Finite.check("the log odds", beta).map(|()| beta)
}

fn check_categories(outcomes: &[Real], categories: usize) -> Result<()> {
    if outcomes.iter().all(|y| y.known().is_some_and(|y| (1.0..=categories as f64).contains(&y))) {
        return Ok(());
    }
    check::each(OUTCOME, outcomes, format_args!("from 1 to {categories}"), |y| y.ge(1.0).and(y.le(categories as f64)))
}

/// The value for an outcome's category, which counts from 0 here. The outcome has been checked.
fn for_category(y: Real, categories: usize, value: impl Fn(usize) -> Real) -> Real {
    match y.known() {
        Some(y) => value(y as usize - 1),
        None => gather(y - 1.0, &(0..categories).map(value).collect::<Vec<_>>()),
    }
}

/// The sum of the values for the outcomes' categories, with a term for each category that occurs.
fn tally(outcomes: &[Real], categories: usize, value: impl Fn(usize) -> Real) -> Result<Real> {
    check_categories(outcomes, categories)?;
    if outcomes.len() <= 1 || outcomes.iter().any(|y| y.node().is_some()) {
        return Ok(sum(outcomes.iter().map(|&y| for_category(y, categories, &value))));
    }
    let mut counts = vec![0.0; categories];
    outcomes.iter().filter_map(|y| y.known()).for_each(|y| counts[y as usize - 1] += 1.0);
    Ok(sum((0..categories)
        .filter(|&category| counts[category] > 0.0)
        .map(|category| value(category) * counts[category])))
}

fn categorical_glm(call: &Call) -> Result<Real> {
    let (y, alpha, beta) = (Argument::of(call, 0), call.arguments[2].reals(), call.arguments[3].matrix()?);
    check::same_size("the intercepts", alpha.len(), "the columns of the weights", beta.columns())?;
    check::not_empty("the vector of intercepts", alpha.len())?;
    check_categories(&y.values, alpha.len())?;
    let products: Vec<_> =
        (0..alpha.len()).map(|class| design_times(&call.arguments[1], beta.column(class))).collect::<Result<_>>()?;
    Ok(sum((0..element_count([&y, &products[0]])?).map(|row| {
        let scores: Vec<_> =
            products.iter().zip(alpha.iter()).map(|(product, &alpha)| product.at(row) + alpha).collect();
        for_category(y.at(row), scores.len(), |class| scores[class]) - log_sum_exp(&scores)
    })))
}

fn check_cuts(cuts: &[Real]) -> Result<()> {
    Finite.check("the cut point", cuts)?;
    check::ordered("the vector of cut points", cuts)
}

/// The sum over outcomes of `between(eta, the cut point below, the one above)`.
fn ordered(
    call: &Call,
    eta: &Argument,
    cuts: &Vectors,
    between: impl Fn(Real, Option<Real>, Option<Real>) -> Real,
) -> Result<Real> {
    let y = Argument::of(call, 0);
    let count = common_size([y.size(), eta.size(), cuts.size])?.unwrap_or(1);
    if count == 0 {
        return Ok(Real::ZERO);
    }
    Finite.check("the location", &eta.values)?;
    cuts.vectors.iter().try_for_each(|cuts| check_cuts(cuts))?;
    check_categories(&y.values, cuts.length + 1)?;
    Ok(sum((0..count).map(|element| {
        let cuts = cuts.at(element);
        for_category(y.at(element), cuts.len() + 1, |category| {
            between(eta.at(element), cuts[..category].last().copied(), cuts.get(category).copied())
        })
    })))
}

/// The probability of a category factors into the two tails and a term of the cut points alone.
fn ordered_logistic(call: &Call, eta: &Argument, cuts_at: usize) -> Result<Real> {
    let cuts = Vectors::of(&call.arguments[cuts_at])?;
    let gap = |below: Option<Real>, above: Option<Real>| {
        below.zip(above).map_or(Real::ZERO, |(below, above)| log1m_exp(below - above))
    };
    let is_shared = cuts.size.is_none() && !call.arguments[0].is_scalar();
    let tails = ordered(call, eta, &cuts, |eta, below, above| {
        let over = below.map_or(Real::ZERO, |below| log_inv_logit(eta - below));
        let under = above.map_or(Real::ZERO, |above| log_inv_logit(above - eta));
        over + under + if is_shared { Real::ZERO } else { gap(below, above) }
    })?;
    if !is_shared {
        return Ok(tails);
    }
    let (outcomes, cuts) = (call.arguments[0].reals(), cuts.at(0));
    Ok(tails + tally(&outcomes, cuts.len() + 1, |at| gap(cuts[..at].last().copied(), cuts.get(at).copied()))?)
}

fn ordered_probit(call: &Call) -> Result<Real> {
    ordered(call, &Argument::of(call, 1), &Vectors::of(&call.arguments[2])?, |eta, below, above| match (below, above) {
        (Some(below), Some(above)) => normal::log_interval(below - eta, above - eta),
        (Some(below), None) => normal::log_cdf(eta - below),
        (None, Some(above)) => normal::log_cdf(above - eta),
        (None, None) => Real::ZERO,
    })
}

fn draw_ordered(eta: &Value, cuts: &Value, noise: Real) -> Result<Value> {
    Finite.check("the location", &eta.reals())?;
    check_cuts(&cuts.reals())?;
    let latent = eta.real()? + noise;
    Ok(Value::Int(sum(cuts.reals().iter().map(|&cut| latent.gt(cut))) + 1.0))
}

fn check_counts(counts: &[Real], categories: usize) -> Result<()> {
    check::same_size("the counts", counts.len(), "the categories", categories)?;
    Domain::NON_NEGATIVE.check("the count", counts)
}

fn multinomial(call: &Call, logs: &[Real]) -> Result<Real> {
    let counts = call.arguments[0].reals();
    check_counts(&counts, logs.len())?;
    let orderings = || lgamma(sum(counts.iter().copied()) + 1.0) - sum(counts.iter().map(|&n| lgamma(n + 1.0)));
    Ok(sum(counts.iter().zip(logs).map(|(&n, &log)| count_times(n, log))) + kept(call, &[0], orderings))
}

fn draw_counts(weights: &[Real], trials: &Value) -> Result<Value> {
    Domain::NON_NEGATIVE.check("the number of trials", &trials.reals())?;
    Ok(Value::array(draw::multinomial(weights, trials.real()?).into_iter().map(Value::Int)))
}

fn dirichlet(call: &Call) -> Result<Real> {
    let (theta, alpha) = (Vectors::of(&call.arguments[0])?, Vectors::of(&call.arguments[1])?);
    let count = theta.paired_with(&alpha, "the prior counts")?;
    if count == 0 {
        return Ok(Real::ZERO);
    }
    theta.vectors.iter().try_for_each(|theta| check::simplex(OUTCOME, theta))?;
    alpha.vectors.iter().try_for_each(|alpha| Positive.check("the prior count", alpha))?;
    let pairs = (0..count).flat_map(|element| theta.at(element).iter().zip(alpha.at(element)));
    let normaliser = |alpha: &[Real]| lgamma(sum(alpha.iter().copied())) - sum(alpha.iter().map(|&a| lgamma(a)));
    let normalisers = || sum(alpha.vectors.iter().map(|a| normaliser(a))).scale((count / alpha.vectors.len()) as f64);
    Ok(sum(pairs.map(|(theta, &alpha)| beta_power(alpha, theta.ln()))) + kept(call, &[1], normalisers))
}

fn dirichlet_multinomial(call: &Call) -> Result<Real> {
    let (counts, alpha) = (call.arguments[0].reals(), call.arguments[1].reals());
    check_counts(&counts, alpha.len())?;
    check::not_empty("the vector of prior counts", alpha.len())?;
    Positive.check("the prior count", &alpha)?;
    let each = counts.iter().zip(alpha.iter()).filter(|(n, _)| !n.is(0.0)).map(|(&n, &a)| log_multichoose(n, a));
    let total = sum(counts.iter().copied());
    let density = sum(each) - log_multichoose(total, sum(alpha.iter().copied()));
    if call.keeps(&[0]) {
        return Ok(density);
    }
    // What Stan takes for the constant.
    let log = |n: Real| n.max(1.0).ln();
    Ok(density - log(total) + sum(counts.iter().copied().map(log)))
}

fn draw_dirichlet(alpha: &Value) -> Result<Vec<Real>> {
    Positive.check("the prior count", &alpha.reals())?;
    Ok(softmax(&alpha.reals().iter().map(|&shape| draw::log_gamma(shape)).collect::<Vec<_>>()))
}
