//! Distributions of counts.
//!
//! A large count makes the usual terms huge and nearly cancelling, which f32 cannot bear. Its kernel is therefore
//! measured from the kernel's maximum, and the host adds the log probability at that maximum, which is small.

use super::bounded::uniform_tails;
use super::family::Family;
use super::family::Support::Ints;
use super::terms::{Argument, Terms, term};
use super::{FIRST_SHAPE, RATE, SECOND_SHAPE, SHAPE, draw};
use crate::graph::{Op, Real, Unary, is_datum, select, uniform};
use crate::trace::library::Library;
use crate::trace::library::domain::Domain::{self, Any, AtLeast, Finite, Number, Positive, Probability};
use crate::trace::library::domain::Parameter;
use crate::trace::library::special::elementary::{log1m_exp, logit};
use crate::trace::library::special::gamma::{
    lbeta, lchoose, lgamma, log_gamma_peak, log_multichoose, log_rising_factorial,
};
use crate::trace::library::special::incomplete::{beta_tails, gamma_tails};
use crate::trace::library::special::numerics::{give_up_if, log_finite_series, series};
use crate::trace::library::special::{Tails, branch};

const COUNT: Domain = Domain::NON_NEGATIVE;
const TRIALS: Parameter = ("the number of trials", COUNT);
const CHANCE: Parameter = ("the probability", Probability);
const LOG_ODDS: Parameter = ("the log odds", Number);
const PRECISION: Parameter = ("the precision", Positive);
const AT_MOST_TRIALS: &str = "the outcome must be at most the number of trials";

/// Up to this count, the usual terms are within about 0.0005 in f32.
const LARGEST_PLAIN_COUNT: f64 = 1000.0;

/// Above this log probability, its complement loses two digits or more.
const LOG_NEARLY_ALL: f64 = -0.01;
/// And above this, it keeps fewer than about six in f64.
const LEAST_COMPLEMENT: f64 = -1e-8;

pub fn register(library: &mut Library) {
    register_bernoulli(library);
    register_binomial(library);
    register_poisson(library);
    register_negative_binomial(library);
    register_beta_mixtures(library);
    register_finite(library);
}

fn is_large(n: Real) -> bool {
    is_datum(n) && n.gt(LARGEST_PLAIN_COUNT).is(1.0)
}

fn only_if(applies: bool, term: impl FnOnce() -> Real) -> Real {
    if applies { term() } else { Real::ZERO }
}

/// n × log, which is zero for no events even where their probability is zero.
#[track_caller]
pub fn count_times(n: Real, log: Real) -> Real {
    select(n.equals(0.0), 0.0, if log.is(f64::NEG_INFINITY) { log } else { n * log })
}

/// The log odds, if the probability was made from them. They give a cheaper and more accurate density.
fn log_odds_of(probability: Real) -> Option<Real> {
    match probability.definition() {
        Some((Op::Unary(Unary::InvLogit), [log_odds, _])) => Some(log_odds),
        _ => None,
    }
}

/// The outcome enters as a sign, so that both outcomes have one shape.
fn bernoulli_logit(n: Real, log_odds: Real) -> Real {
    -(log_odds * (1.0 - n * 2.0)).log1p_exp()
}

fn register_bernoulli(library: &mut Library) {
    Family::new(library, "bernoulli", Ints(0.0), [CHANCE])
        .density(Probability, |terms, n, [theta]| {
            term!(terms, |n, theta| match log_odds_of(theta) {
                Some(log_odds) => bernoulli_logit(n, log_odds),
                None => branch(n, || theta.ln(), || theta.log1m()),
            });
        })
        .tails(|n, [theta]| Tails::clamped(Real::ZERO, n.ge(1.0), || Tails { lower: theta.log1m(), upper: theta.ln() }))
        .draw(|[theta]| uniform().lt(theta));

    Family::new(library, "bernoulli_logit", Ints(0.0), [LOG_ODDS])
        .density_and_glm("bernoulli_logit_glm", 0, Probability, |terms, n, [alpha]| {
            term!(terms, |n, alpha| bernoulli_logit(n, alpha));
        })
        .draw_and_glm(|[alpha]| uniform().lt(alpha.inv_logit()));
}

/// Whether both the successes and the failures are large counts.
fn both_large(n: Real, trials: Real) -> bool {
    is_large(n) && is_large(trials - n)
}

/// The binomial kernel, measured from its maximum if both counts are large.
fn binomial_logit(n: Real, trials: Real, log_odds: Real) -> Real {
    // Counting the rarer outcome keeps both terms small.
    let is_common = (n * 2.0).gt(trials);
    let (rare, log_odds) = (select(is_common, trials - n, n), log_odds * select(is_common, -1.0, 1.0));
    if !both_large(n, trials) {
        return rare * log_odds - trials * log_odds.log1p_exp();
    }
    let shift = log_odds - logit(rare / trials);
    // Past this shift the logarithm is linear, and the exponential would soon overflow.
    let curved = shift.min(60.0);
    rare * shift - trials * ((curved.expm1() * (rare / trials)).log1p() + (shift - curved))
}

/// The log probability of n successes when their chance is n / trials.
fn binomial_peak(n: Real, trials: Real) -> Real {
    poisson_peak(n) + poisson_peak(trials - n) - poisson_peak(trials)
}

fn binomial_density(terms: &mut Terms, [n, trials, chance]: [&Argument; 3], kernel: fn(Real, Real, Real) -> Real) {
    term!(terms, |n, trials, chance| {
        kernel(n, trials, chance) + only_if(both_large(n, trials), || binomial_peak(n, trials))
    });
    term!(terms, |n, trials| only_if(!both_large(n, trials), || lchoose(trials, n)));
    terms.omit([n, trials], |[n, trials]| only_if(both_large(n, trials), || lchoose(trials, n)));
}

fn register_binomial(library: &mut Library) {
    Family::new(library, "binomial", Ints(0.0), [TRIALS, CHANCE])
        .tails(|n, [trials, theta]| {
            Tails::clamped(Real::ZERO, n.ge(trials), || beta_tails(n + 1.0, trials - n, theta, 1.0 - theta).swapped())
        })
        .outcome_must(AT_MOST_TRIALS, |n, [trials, _]| n.le(trials))
        .density(COUNT, |terms, n, [trials, theta]| {
            binomial_density(terms, [n, trials, theta], |n, trials, theta| match log_odds_of(theta) {
                Some(log_odds) => binomial_logit(n, trials, log_odds),
                None if both_large(n, trials) && !theta.is(1.0) => binomial_logit(n, trials, logit(theta)),
                None => count_times(n, theta.ln()) + count_times(trials - n, theta.log1m()),
            });
        })
        .draw(|[trials, theta]| draw::binomial(trials, theta));

    Family::new(library, "binomial_logit", Ints(0.0), [TRIALS, (LOG_ODDS.0, Finite)])
        .outcome_must(AT_MOST_TRIALS, |n, [trials, _]| n.le(trials))
        .density_and_glm("binomial_logit_glm", 1, COUNT, |terms, n, [trials, alpha]| {
            binomial_density(terms, [n, trials, alpha], binomial_logit);
        });
}

/// The Poisson density, given the kernel for a small count and the log of the rate.
fn poisson_density(
    terms: &mut Terms,
    [n, rate]: [&Argument; 2],
    kernel: fn(Real, Real) -> Real,
    log: fn(Real) -> Real,
) {
    term!(terms, |n, rate| if is_large(n) {
        let shift = log(rate) - n.ln();
        (shift - shift.expm1()) * n + poisson_peak(n)
    } else {
        kernel(n, rate)
    });
    term!(terms, |n| only_if(!is_large(n), || -lgamma(n + 1.0)));
    terms.omit([n], |[n]| only_if(is_large(n), || -lgamma(n + 1.0)));
}

/// The log probability of n events when their rate is n.
fn poisson_peak(n: Real) -> Real {
    log_gamma_peak(n) - n.ln()
}

fn poisson_log(n: Real, log_rate: Real) -> Real {
    // A log rate that is a node is finite, so a zero count needs no shape of its own.
    (if log_rate.node().is_some() { n * log_rate } else { count_times(n, log_rate) }) - log_rate.exp()
}

fn poisson(n: Real, rate: Real) -> Real {
    match rate.definition() {
        Some((Op::Unary(Unary::Exp), [log_rate, _])) => poisson_log(n, log_rate),
        _ => count_times(n, rate.ln()) - rate,
    }
}

fn register_poisson(library: &mut Library) {
    Family::new(library, "poisson", Ints(0.0), [("the rate", Domain::NON_NEGATIVE)])
        .density(COUNT, |terms, n, [lambda]| poisson_density(terms, [n, lambda], poisson, |rate| rate.ln()))
        .tails(|n, [lambda]| gamma_tails(n + 1.0, lambda).swapped())
        .draw(|[lambda]| draw::poisson(lambda));

    Family::new(library, "poisson_log", Ints(0.0), [("the log rate", Number)])
        .density_and_glm("poisson_log_glm", 0, COUNT, |terms, n, [alpha]| {
            poisson_density(terms, [n, alpha], poisson_log, |log_rate| log_rate);
        })
        .draw(|[alpha]| draw::poisson(alpha.exp()));
}

/// The negative binomial kernel, given the log of the mean over the shape.
fn negative_binomial(n: Real, shape: Real, log_odds: Real) -> Real {
    if is_large(n) {
        -(n * (-log_odds).log1p_exp() + shape * log_odds.log1p_exp())
    } else {
        n * log_odds - (n + shape) * log_odds.log1p_exp()
    }
}

fn draw_negative_binomial(shape: Real, log_odds: Real) -> Real {
    draw::poisson((draw::log_gamma(shape) + log_odds).exp())
}

fn negative_binomial_log_density(terms: &mut Terms, n: &Argument, [eta, phi]: [&Argument; 2]) {
    term!(terms, |n, eta, phi| negative_binomial(n, phi, eta - phi.ln()));
    terms.omit([n, eta], |[n, eta]| n * eta);
    terms.add_tallied([n, phi], log_multichoose);
}

fn register_negative_binomial(library: &mut Library) {
    Family::new(library, "neg_binomial", Ints(0.0), [SHAPE, RATE])
        .density(COUNT, |terms, n, [alpha, beta]| {
            term!(terms, |n, alpha, beta| negative_binomial(n, alpha, -beta.ln()));
            terms.add_tallied([n, alpha], log_multichoose);
        })
        .tails(|n, [alpha, beta]| beta_tails(alpha, n + 1.0, beta, Real::ONE))
        .draw(|[alpha, beta]| draw_negative_binomial(alpha, -beta.ln()));

    Family::new(library, "neg_binomial_2", Ints(0.0), [("the mean", Positive), PRECISION])
        .density(COUNT, |terms, n, [mu, phi]| {
            term!(terms, |n, mu, phi| negative_binomial(n, phi, mu.ln() - phi.ln()));
            terms.omit([n, mu], |[n, mu]| n * mu.ln());
            terms.add_tallied([n, phi], log_multichoose);
        })
        .tails(|n, [mu, phi]| beta_tails(phi, n + 1.0, phi, mu))
        .draw(|[mu, phi]| draw_negative_binomial(phi, mu.ln() - phi.ln()));

    Family::new(library, "neg_binomial_2_log", Ints(0.0), [("the log mean", Finite), PRECISION])
        .density(COUNT, negative_binomial_log_density)
        .glm("neg_binomial_2_log_glm", 0, COUNT, |terms, n, [eta, phi]| {
            negative_binomial_log_density(terms, n, [eta, phi]);
            // Stan splits this form into other terms, so it drops others.
            match phi.is_kept {
                true => terms.omit([n], |[n]| -lgamma(n + 1.0)),
                false => terms.omit([n, phi], |[_, phi]| phi * phi.ln()),
            }
        })
        .draw(|[eta, phi]| draw_negative_binomial(phi, eta - phi.ln()));
}

fn beta_binomial(n: Real, trials: Real, alpha: Real, beta: Real) -> Real {
    log_multichoose(n, alpha) + log_multichoose(trials - n, beta) - log_multichoose(trials, alpha + beta)
}

/// The tails, given the log of the lower. Where that leaves too few digits for the upper and `may_sum` holds, the upper
/// is summed: from the log of its first term, by the ratios of the later ones.
fn summed_tails(lower: Real, may_sum: Real, first: Real, ratio: impl Fn(Real) -> Real) -> Tails {
    let is_far = lower.gt(LOG_NEARLY_ALL).and(may_sum);
    let upper = series(|k| select(is_far, ratio(k), 0.0));
    give_up_if(upper.is_unfinished.and(lower.gt(LEAST_COMPLEMENT)), "its tail needs over ten million terms");
    let is_summed = is_far.and(!upper.is_unfinished);
    Tails::from_either(!is_summed, select(is_summed, first + upper.total.ln(), lower))
}

/// It sums the side of n that has fewer outcomes, so a huge number of trials costs nothing while successes are few.
fn beta_binomial_tails(n: Real, [trials, alpha, beta]: [Real; 3]) -> Tails {
    let is_low = (n * 2.0).lt(trials);
    let last = select(is_low, n, trials - n - 1.0);
    let (alpha, beta) = (select(is_low, alpha, beta), select(is_low, beta, alpha));
    let ratio =
        |k: Real| select(k.lt(trials), (trials - k) / (k + 1.0) * (alpha + k) / (beta + (trials - k - 1.0)), 0.0);
    // The log probability of no successes is symmetric in alpha and the trials, and cancels least in this order.
    let in_order = alpha.le(trials);
    let (few, many) = (select(in_order, alpha, trials), select(in_order, trials, alpha));
    let none = log_rising_factorial(beta, few) - log_rising_factorial(beta + many, few);
    let count = last + 1.0;
    let head = none + log_finite_series(count, ratio);
    let rest = trials - count;
    let next = none + log_multichoose(count, alpha) + log_rising_factorial(rest + 1.0, count)
        - log_rising_factorial(beta + rest, count);
    let tails = summed_tails(head, n.ge(0.0).and(n.lt(trials)), next, |k| ratio(count + k));
    Tails::choose(is_low, tails, tails.swapped())
}

/// The log probability of n, which need not be whole.
fn beta_negative_binomial(n: Real, r: Real, alpha: Real, beta: Real) -> Real {
    log_multichoose(n, r) + lbeta(alpha + r, beta + n) - lbeta(alpha, beta)
}

fn beta_negative_binomial_tails(n: Real, [r, alpha, beta]: [Real; 3]) -> Tails {
    let ratio = |k: Real, alpha: Real| (r + k) / (k + 1.0) * (beta + k) / (alpha + r + beta + k);
    let lower = beta_negative_binomial(Real::ZERO, r, alpha, beta) + log_finite_series(n + 1.0, |k| ratio(k, alpha));
    // The upper tail is symmetric in n + 1 and alpha, and its terms fall as a power of whichever takes alpha's place.
    let in_order = alpha.le(n + 1.0);
    let (first, power) = (select(in_order, alpha, n + 1.0), select(in_order, n + 1.0, alpha));
    summed_tails(lower, power.ge(6.0), beta_negative_binomial(first, r, power, beta), |k| ratio(first + k, power))
}

fn register_beta_mixtures(library: &mut Library) {
    Family::new(library, "beta_binomial", Ints(0.0), [TRIALS, FIRST_SHAPE, SECOND_SHAPE])
        .density(Any, |terms, n, [trials, alpha, beta]| {
            term!(terms, |n, trials, alpha, beta| beta_binomial(n, trials, alpha, beta));
            terms.omit([n, trials], |[n, trials]| lchoose(trials, n));
            terms.support([n, trials], |[n, trials]| n.ge(0.0).and(n.le(trials)));
        })
        .tails(|n, parameters| Tails::clamped(Real::ZERO, n.ge(parameters[0]), || beta_binomial_tails(n, parameters)))
        .draw(|[trials, alpha, beta]| draw::binomial(trials, draw::beta(alpha, beta)));

    Family::new(
        library,
        "beta_neg_binomial",
        Ints(0.0),
        [("the number of successes", Positive), FIRST_SHAPE, SECOND_SHAPE],
    )
    .density(COUNT, |terms, n, [r, alpha, beta]| {
        term!(terms, |n, r, alpha, beta| beta_negative_binomial(n, r, alpha, beta));
        terms.omit([n], |[n]| -lgamma(n + 1.0));
    })
    .tails(beta_negative_binomial_tails)
    .draw(|[r, alpha, beta]| draw_negative_binomial(r, draw::log_gamma(beta) - draw::log_gamma(alpha)));

    Family::new(library, "yule_simon", Ints(1.0), [SHAPE])
        .density(AtLeast(1.0), |terms, n, [alpha]| {
            term!(terms, |n, alpha| alpha.ln() + lbeta(n, alpha + 1.0));
            terms.omit([n], |[n]| lgamma(n));
        })
        .tails(|n, [alpha]| Tails::from_upper(n.ln() + lbeta(n, alpha + 1.0)))
        .draw(|[alpha]| (uniform().ln() / log1m_exp(-draw::exponential() / alpha)).floor() + 1.0);
}

fn register_finite(library: &mut Library) {
    let sizes = [("the number drawn", COUNT), ("the number of successes", COUNT), ("the number of failures", COUNT)];
    Family::new(library, "hypergeometric", Ints(0.0), sizes)
        .parameters_must("no more can be drawn than there are", |_, [taken, a, b]| taken.le(a + b))
        .outcome_must("the outcome must be a possible one", |n, [taken, a, b]| n.le(a.min(taken)).and(n.ge(taken - b)))
        .density(COUNT, |terms, n, [taken, a, b]| {
            term!(terms, |n, taken, a, b| lchoose(a, n) + lchoose(b, taken - n) - lchoose(a + b, taken));
        })
        .draw(|[taken, a, b]| draw::hypergeometric(taken, a, b));

    Family::new(library, "discrete_range", Ints(i32::MIN.into()), [("the lower bound", Any), ("the upper bound", Any)])
        .parameters_must("the lower bound must be at most the upper", |_, [low, high]| low.le(high))
        .density(Any, |terms, n, [low, high]| {
            term!(terms, |low, high| -(high - low).log1p());
            terms.support([n, low, high], |[n, low, high]| n.ge(low).and(n.le(high)));
        })
        .tails(|n, [low, high]| uniform_tails(n - low + 1.0, high - n))
        .draw(|[low, high]| low + ((high - low + 1.0) * uniform()).floor());
}
