//! How much of a prior lies within what a declaration allows.

use std::f64::consts::{LN_2, PI, TAU};

use libm::lgamma;

use super::ledger::{Density, Space, Unknown, WHOLE_LINE};
use crate::graph::{self, Real, are_equal};
use crate::stan::ast::Structure::{self, *};
use crate::trace::Value;
use crate::trace::library::{Call, Host, Library};

/// The families whose outcome is a whole vector or matrix, by the start of their names.
const MULTIVARIATE: [&str; 6] = ["multi", "dirichlet", "wishart", "inv_wishart", "lkj", "gaussian_dlm"];
/// How near to a whole turn the bounds of an angle must be: 3.1416 passes for π.
const TURN_TOLERANCE: f64 = 1e-4;

/// The integral of a prior.
#[derive(Clone, Copy)]
pub(super) enum Mass {
    /// Its logarithm.
    Log(f64),
    Infinite,
    /// It depends on other parameters, or we have no formula.
    Unknown,
}

impl From<Option<f64>> for Mass {
    fn from(log: Option<f64>) -> Self {
        log.filter(|log| log.is_finite()).map_or(Self::Unknown, Self::Log)
    }
}

/// One element of a vectorised density.
pub(super) struct Prior {
    family: String,
    is_discrete: bool,
    pub outcome: Vec<Real>,
    pub parameters: Vec<Value>,
    truncation: [Real; 2],
}

fn is_multivariate(family: &str) -> bool {
    MULTIVARIATE.iter().any(|start| family.starts_with(start))
}

/// Whether that is certain.
fn is_at_most(x: Real, y: Real) -> bool {
    graph::bounds(x)[1] <= graph::bounds(y)[0] || are_equal(x, y)
}

impl Prior {
    pub fn split(density: &Density) -> Vec<Self> {
        let Density { family, arguments, truncation, .. } = density;
        let has_whole_parameters = family.ends_with("_glm") || family.starts_with("categorical");
        // An argument that all elements share has none of its own.
        let elements = |(at, argument): (usize, &Value)| -> Option<Vec<Value>> {
            match argument {
                Value::Array(elements) if !argument.is_int() => Some(elements.to_vec()),
                _ if argument.is_scalar() || is_multivariate(family) => None,
                _ if at > 0 && has_whole_parameters || at > 1 && family.starts_with("ordered") => None,
                _ => Some(argument.reals().iter().copied().map(Value::Real).collect()),
            }
        };
        let elements: Vec<_> = arguments.iter().enumerate().map(elements).collect();
        let count = elements.iter().flatten().map(Vec::len).min().unwrap_or(1);
        let prior = |element: usize| {
            let own = |at: usize| elements[at].as_ref().map_or(&arguments[at], |elements| &elements[element]);
            Self {
                family: family.clone(),
                is_discrete: density.is_discrete,
                outcome: own(0).reals().into_owned(),
                parameters: (1..arguments.len()).map(own).cloned().collect(),
                truncation: *truncation,
            }
        };
        (0..count).map(prior).collect()
    }

    fn parameter(&self, at: usize) -> Real {
        self.parameters.get(at).and_then(|value| value.real().ok()).unwrap_or(f64::NAN.into())
    }

    /// Bounds on its outcomes.
    fn support(&self) -> [Real; 2] {
        let from = |least: Real| [least, f64::INFINITY.into()];
        match &self.family[..] {
            "uniform" | "discrete_range" => [self.parameter(0), self.parameter(1)],
            "beta" | "beta_proportion" | "bernoulli" | "bernoulli_logit" | "bernoulli_logit_glm" => {
                [Real::ZERO, Real::ONE]
            }
            "binomial" | "binomial_logit" | "binomial_logit_glm" | "beta_binomial" | "hypergeometric" => {
                [Real::ZERO, self.parameter(0)]
            }
            "categorical" | "categorical_logit" => [Real::ONE, (self.parameters[0].size() as f64).into()],
            "ordered_logistic" | "ordered_probit" => [Real::ONE, (self.parameters[1].size() as f64 + 1.0).into()],
            "pareto" | "pareto_type_2" => from(self.parameter(0)),
            "exponential"
            | "gamma"
            | "inv_gamma"
            | "chi_square"
            | "inv_chi_square"
            | "scaled_inv_chi_square"
            | "lognormal"
            | "weibull"
            | "frechet"
            | "rayleigh"
            | "loglogistic"
            | "wiener" => from(Real::ZERO),
            _ => WHOLE_LINE.map(Real::from),
        }
    }

    /// The point about which it is symmetric, whatever its scale.
    fn centre(&self) -> Option<Real> {
        match &self.family[..] {
            "std_normal" => Some(Real::ZERO),
            "normal" | "cauchy" | "double_exponential" | "logistic" => Some(self.parameter(0)),
            "student_t" => Some(self.parameter(1)),
            _ => None,
        }
    }

    fn is_same_distribution(&self, other: &Self) -> bool {
        let has_same_parameter = |at| are_equal(self.parameter(at), other.parameter(at));
        self.family == other.family
            && self.truncation == other.truncation
            && (0..self.parameters.len()).all(has_same_parameter)
    }
}

/// The volume of an unknown's space, which is the mass of a flat prior.
pub(super) fn volume(unknown: &Unknown) -> Mass {
    let size = unknown.scalars.len() as f64;
    let rows = (1..size.sqrt() as usize).map(|row| row as f64);
    let width = |[lower, upper]: [Real; 2]| Some(upper.known()? - lower.known()?);
    match unknown.space {
        Space::Interval([lower, upper]) if lower.is(f64::NEG_INFINITY) || upper.is(f64::INFINITY) => Mass::Infinite,
        Space::Interval(bounds) => width(bounds).map(f64::ln).into(),
        Space::Ints(bounds) => width(bounds).map(f64::ln_1p).into(),
        Space::Structured(Simplex) => Mass::Log(-lgamma(size)),
        // The transform gives the coordinates a normal kernel, under which the direction is uniform.
        Space::Structured(UnitVector) => Mass::Log(0.5 * size * TAU.ln()),
        // Each row has its free elements in a ball.
        Space::Structured(CholeskyCorrelation) => {
            Mass::Log(rows.map(|k| 0.5 * k * PI.ln() - lgamma(0.5 * k + 1.0)).sum())
        }
        // Lewandowski, Kurowicka and Joe (2009), theorem 5, with a shape of 1.
        Space::Structured(Correlation) => {
            Mass::Log(rows.map(|k| k * (0.5 * PI.ln() + lgamma(0.5 * k + 0.5) - lgamma(0.5 * k + 1.0))).sum())
        }
        Space::Structured(_) => Mass::Infinite,
    }
}

/// Finds masses, with the library's distribution functions.
pub(super) struct Scales<'a>(pub &'a mut dyn Host);

impl Scales<'_> {
    /// The mass that an unknown's priors give to its space.
    pub fn weigh(&mut self, unknown: &Unknown, priors: &[&Prior]) -> Mass {
        match (unknown.space, priors) {
            (Space::Structured(structure), _) => self.structured(structure, &unknown.scalars, priors).into(),
            (Space::Interval(bounds), [prior]) if is_multivariate(&prior.family) => {
                let is_on_the_line = prior.family.starts_with("multi_") || prior.family.starts_with("gaussian");
                (is_on_the_line && bounds == WHOLE_LINE.map(Real::from)).then_some(0.0).into()
            }
            (Space::Interval(bounds), [prior]) if prior.family == "von_mises" => match volume(unknown) {
                Mass::Infinite if prior.truncation == WHOLE_LINE.map(Real::from) => Mass::Infinite,
                Mass::Log(width) if (width - TAU.ln()).abs() < TURN_TOLERANCE => Mass::Log(0.0),
                _ => self.within(prior, bounds).into(),
            },
            (Space::Interval(bounds), [prior]) => self.within(prior, bounds).into(),
            (Space::Ints(bounds), [prior]) if prior.is_discrete && !is_multivariate(&prior.family) => {
                self.within(prior, bounds).into()
            }
            _ => Mass::Unknown,
        }
    }

    fn structured(&mut self, structure: Structure, scalars: &[Real], priors: &[&Prior]) -> Option<f64> {
        let first = priors.first()?;
        let is_whole = priors.len() == 1 && first.outcome == scalars;
        let is_on = |scalar: &Real| priors.iter().any(|prior| prior.outcome == [*scalar]);
        let is_exchangeable = priors.len() == scalars.len()
            && scalars.iter().all(is_on)
            && priors.iter().all(|prior| prior.is_same_distribution(first));
        let size = scalars.len() as f64;
        match (structure, &first.family[..]) {
            (Simplex, "dirichlet")
            | (Correlation, "lkj_corr")
            | (CholeskyCorrelation, "lkj_corr_cholesky")
            | (Covariance, "wishart" | "inv_wishart")
            | (CholeskyCovariance, "wishart_cholesky" | "inv_wishart_cholesky") => is_whole.then_some(0.0),
            _ if !is_exchangeable => None,
            (Ordered, _) => Some(-lgamma(size + 1.0)),
            (PositiveOrdered, _) => {
                let positive = self.within(first, [Real::ZERO, f64::INFINITY.into()])?;
                Some(size * positive - lgamma(size + 1.0))
            }
            // The transform keeps lengths, so one normal factor is left over, at zero.
            (SumToZeroVector, "normal" | "std_normal") if first.centre()?.is(0.0) => {
                let is_truncated = first.truncation != WHOLE_LINE.map(Real::from);
                self.call(first, "lpdf", Real::ZERO).filter(|_| !is_truncated)
            }
            _ => None,
        }
    }

    /// The log probability of an interval, given the prior's own truncation.
    fn within(&mut self, prior: &Prior, [lower, upper]: [Real; 2]) -> Option<f64> {
        let [least, most] = prior.support();
        let [from, to] = prior.truncation;
        let is_count = prior.is_discrete && prior.family != "discrete_range";
        let keeps_low =
            is_at_most(lower, least) || is_at_most(lower, from) || is_count && is_at_most(lower, Real::ZERO);
        let keeps_high = is_at_most(most, upper) || is_at_most(to, upper);
        if keeps_low && keeps_high {
            return Some(0.0);
        }
        if !(keeps_low || is_at_most(from, lower)) || !(keeps_high || is_at_most(upper, to)) {
            return None;
        }
        let inner = [if keeps_low { from } else { lower }, if keeps_high { to } else { upper }];
        Some(self.between(prior, inner)? - self.between(prior, prior.truncation)?)
    }

    /// The same, with no regard to truncation.
    fn between(&mut self, prior: &Prior, [lower, upper]: [Real; 2]) -> Option<f64> {
        let is_centre = |bound| prior.centre().is_some_and(|centre| are_equal(centre, bound));
        let below = lower.known().map(|lower| Real::from(lower - f64::from(prior.is_discrete)));
        match (lower.is(f64::NEG_INFINITY), upper.is(f64::INFINITY)) {
            (true, true) => Some(0.0),
            (true, false) if is_centre(upper) => Some(-LN_2),
            (false, true) if is_centre(lower) => Some(-LN_2),
            (true, false) => self.call(prior, "lcdf", upper),
            (false, true) => self.call(prior, "lccdf", below?),
            (false, false) => {
                // The nearer tail keeps more digits.
                let is_low = self.call(prior, "lcdf", below?)? < -LN_2;
                let (suffix, [outer, inner]) =
                    if is_low { ("lcdf", [upper, below?]) } else { ("lccdf", [below?, upper]) };
                let whole = self.call(prior, suffix, outer)?;
                Some(whole + (-(self.call(prior, suffix, inner)? - whole).exp_m1()).ln())
            }
        }
    }

    /// One of the family's functions at a point, if all that it needs is known.
    fn call(&mut self, prior: &Prior, suffix: &str, point: Real) -> Option<f64> {
        let arguments = [&[Value::Real(point)], &prior.parameters[..]].concat();
        let function = Library::find(&format!("{}_{suffix}", prior.family), arguments.len())?;
        let mut call = Call { arguments: &arguments, kept: None, host: self.0 };
        arguments.iter().all(Value::is_known).then(|| function(&mut call))?.ok()?.real().ok()?.known()
    }
}
