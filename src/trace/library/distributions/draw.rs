//! The basic random variates, from which the distributions build their draws.

use std::f64::consts::{E, PI, TAU};

use crate::graph::{self, Real, Routine, select, sum, uniform};
use crate::trace::library::reductions::cumulative_sum;
use crate::trace::library::special::branch;
use crate::trace::library::special::elementary::{hypot, logit};
use crate::trace::library::special::gamma::{lchoose, lgamma};
use crate::trace::library::special::numerics::repeat;

/// Every sampler here accepts at least one proposal in five, so only invalid arguments use this many.
const MOST_PROPOSALS: u32 = 500;

/// A count with a smaller mean is found by walking up from zero.
const LONGEST_WALK: f64 = 20.0;

/// The first proposal that is accepted.
fn first_accepted(propose: impl Fn() -> (Real, Real)) -> Real {
    repeat(MOST_PROPOSALS, [Real::ZERO], |_| {
        let (proposal, is_accepted) = propose();
        ([select(is_accepted, proposal, f64::NAN)], !is_accepted)
    })[0]
}

/// A standard normal draw, by Box and Muller's method.
pub fn normal() -> Real {
    (exponential() * 2.0).sqrt() * (uniform() * TAU).cos()
}

/// A standard exponential draw.
pub fn exponential() -> Real {
    -uniform().ln()
}

/// A standard logistic draw.
pub fn logistic() -> Real {
    logit(uniform())
}

/// A standard Cauchy draw.
pub fn cauchy() -> Real {
    let angle = (uniform() - 0.5) * PI;
    angle.sin() / angle.cos()
}

/// The log of a gamma draw, which a tiny shape cannot underflow (Marsaglia and Tsang 2000).
pub fn log_gamma(shape: Real) -> Real {
    let is_small = shape.lt(1.0);
    let centre = shape + is_small - 1.0 / 3.0;
    let spread = (centre * 9.0).sqrt().recip();
    let log_ratio = first_accepted(|| {
        let z = normal();
        let step = z * spread;
        let log_ratio = step.log1p() * 3.0;
        let log_acceptance = z.square() * 0.5 + centre * (log_ratio - step * (step * (step + 3.0) + 3.0));
        (log_ratio, step.gt(-1.0).and(uniform().ln().lt(log_acceptance)))
    });
    centre.ln() + log_ratio - branch(is_small, || exponential() / shape, || Real::ZERO)
}

/// A gamma draw with rate 1.
pub fn gamma(shape: Real) -> Real {
    log_gamma(shape).exp()
}

/// A chi-square draw.
pub fn chi_square(degrees: Real) -> Real {
    gamma(degrees * 0.5) * 2.0
}

/// The factor that turns a normal draw into one of Student's t.
pub fn student_scale(degrees: Real) -> Real {
    (((degrees * 0.5).ln() - log_gamma(degrees * 0.5)) * 0.5).exp()
}

/// A beta draw.
pub fn beta(a: Real, b: Real) -> Real {
    (log_gamma(a) - log_gamma(b)).inv_logit()
}

/// A von Mises draw about zero (Best and Fisher 1979), in half angles so that any concentration keeps its digits.
pub fn von_mises(kappa: Real) -> Real {
    let twice = kappa * 2.0;
    let least = ((hypot(twice, Real::ONE) + twice).recip() + 1.0) * 0.5;
    let spread = (least / (least + twice)).sqrt();
    first_accepted(|| {
        let tangent = cauchy() * spread;
        let height = least + twice * tangent.square() / (tangent.square() + 1.0);
        (tangent.atan() * 2.0, uniform().ln().le(height.ln() + 1.0 - height))
    })
}

/// A category, counted from 1, with probability in proportion to its weight.
pub fn category(weights: &[Real]) -> Real {
    /// With more, each draw would add that many nodes to the graph.
    const MOST_TRACED: usize = 32;
    if weights.len() > MOST_TRACED && graph::is_recording() && !graph::in_loop() {
        let count = weights.len() as u32;
        let cost = 3 * u64::from(count);
        let routine = Routine { name: "category_at", sizes: vec![count], results: 1, cost, is_shared: false };
        let category = graph::routine(routine, &[weights, &[uniform()]])[0];
        graph::declare_int(category, [1.0, f64::from(count)]);
        return category;
    }
    let totals = cumulative_sum(weights);
    let Some((&total, bounds)) = totals.split_last() else { return f64::NAN.into() };
    let point = uniform() * total;
    sum(bounds.iter().map(|&bound| point.gt(bound))) + 1.0
}

/// A distribution on the whole numbers from zero, with a single mode.
struct Count<M, R> {
    mean: Real,
    variance: Real,
    mode: Real,
    largest: Real,
    /// The log probability of k.
    log_mass: M,
    /// The probability of k + 1 over that of k.
    ratio: R,
}

impl<M: Fn(Real) -> Real, R: Fn(Real) -> Real> Count<M, R> {
    fn draw(self) -> Real {
        let is_small = self.mean.lt(LONGEST_WALK);
        branch(is_small, || self.by_inversion(is_small), || self.by_ratio_of_uniforms(!is_small))
    }

    fn by_inversion(&self, is_wanted: Real) -> Real {
        let first = select(self.mean.gt(0.0), (self.log_mass)(Real::ZERO).exp(), 1.0);
        repeat(MOST_PROPOSALS, [Real::ZERO, first, uniform()], |[k, mass, left]| {
            let again = left.gt(mass).and(k.lt(self.largest)).and(is_wanted);
            ([k + again, mass * (self.ratio)(k), left - mass], again)
        })[0]
    }

    /// Stadlober's (1990) hat covers the Poisson, binomial and hypergeometric distributions alike.
    fn by_ratio_of_uniforms(&self, is_wanted: Real) -> Real {
        let width = ((self.variance + 0.5) * (8.0 / E)).sqrt() + (3.0 - (12.0 / E).sqrt());
        let peak = (self.log_mass)(self.mode);
        first_accepted(|| {
            let height = uniform();
            let k = (self.mean + 0.5 + width * (uniform() - 0.5) / height).floor();
            let is_under = (height.ln() * 2.0).le((self.log_mass)(k) - peak);
            (k, k.ge(0.0).and(k.le(self.largest)).and(is_under).or(!is_wanted))
        })
    }
}

/// A Poisson draw.
pub fn poisson(rate: Real) -> Real {
    // The draw at a larger rate fits no int either, and the sampler's arithmetic would fail there.
    let rate = select(rate.gt(1e10), 1e10, rate);
    let log_mass = |k: Real| k * rate.ln() - rate - lgamma(k + 1.0);
    let ratio = |k: Real| rate / (k + 1.0);
    Count { mean: rate, variance: rate, mode: rate.floor(), largest: 2e10.into(), log_mass, ratio }.draw()
}

/// A binomial draw.
pub fn binomial(trials: Real, probability: Real) -> Real {
    let counts_failures = probability.gt(0.5);
    let p = select(counts_failures, 1.0 - probability, probability);
    let (mean, odds) = (trials * p, p / (1.0 - p));
    let log_mass = |k: Real| lchoose(trials, k) + k * odds.ln() + trials * p.log1m();
    let ratio = |k: Real| (trials - k) / (k + 1.0) * odds;
    let k =
        Count { mean, variance: mean * (1.0 - p), mode: (mean + p).floor(), largest: trials, log_mass, ratio }.draw();
    select(counts_failures, trials - k, k)
}

/// The successes among `taken` items drawn without replacement from so many successes and failures.
pub fn hypergeometric(taken: Real, successes: Real, failures: Real) -> Real {
    // Count the rarer kind in the smaller part, which can be zero.
    let total = successes + failures;
    let (part, rare, common) = (taken.min(total - taken), successes.min(failures), successes.max(failures));
    let mean = part * rare / total.max(1.0);
    let k = Count {
        mean,
        variance: mean * common / total * (total - part) / (total - 1.0),
        mode: ((part + 1.0) * (rare + 1.0) / (total + 2.0)).floor(),
        largest: part.min(rare),
        log_mass: |k: Real| lchoose(rare, k) + lchoose(common, part - k) - lchoose(total, part),
        ratio: |k: Real| (rare - k) * (part - k) / ((k + 1.0) * (common - part + k + 1.0)),
    }
    .draw();
    let in_part = select(successes.gt(failures), part - k, k);
    select(part.lt(taken), successes - in_part, in_part)
}

/// The counts in each category, whose probabilities are in proportion to the weights.
pub fn multinomial(weights: &[Real], trials: Real) -> Vec<Real> {
    let reversed: Vec<_> = weights.iter().rev().copied().collect();
    let mut left = trials;
    let counts = weights.iter().zip(cumulative_sum(&reversed).into_iter().rev()).map(|(&weight, rest)| {
        let count = if weight == rest { left } else { binomial(left, select(weight.lt(rest), weight / rest, 1.0)) };
        left -= count;
        count
    });
    counts.collect()
}
