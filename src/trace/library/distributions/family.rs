//! Turns a univariate distribution's definition into Stan's vectorised functions.

use std::array::from_fn;
use std::f64::consts::PI;

use super::OUTCOME;
use super::glm::linear_predictor;
use super::terms::{Argument, Terms, element_count};
use crate::graph::{Real, sum};
use crate::trace::library::domain::{Domain, Parameter};
use crate::trace::library::ints::as_ints;
use crate::trace::library::special::Tails;
use crate::trace::library::{Call, Library, Rowwise, check};
use crate::trace::{Result, Value};

/// Adds the terms of a log density, given the outcome and the parameters.
pub type Density<const P: usize> = fn(&mut Terms, &Argument, [&Argument; P]);

/// A condition on the parameters and, if it is about the outcome, on that too. Then what it demands, in words.
type Relation<const P: usize> = (fn(Real, [Real; P]) -> Real, &'static str);

/// Where the outcomes lie, as far as that does not depend on the parameters.
#[derive(Clone, Copy, PartialEq)]
pub enum Support {
    /// The real line.
    Line,
    /// The positive reals.
    HalfLine,
    /// From 0 to 1.
    Unit,
    /// From -π to π.
    Circle,
    /// The ints from this one up.
    Ints(f64),
}

impl Support {
    /// The points at which Stan allows a cdf.
    fn domain(self) -> Domain {
        match self {
            Self::Line | Self::Ints(_) => Domain::Number,
            Self::HalfLine => Domain::NON_NEGATIVE,
            Self::Unit => Domain::Probability,
            Self::Circle => Domain::Angle,
        }
    }

    /// Whether the point is below all the probability, and whether it is above.
    fn ends(self, y: Real) -> (Real, Real) {
        let is = |end: f64| Real::from(y.is(end));
        match self {
            Self::Line => (is(f64::NEG_INFINITY), is(f64::INFINITY)),
            Self::HalfLine => (y.le(0.0), is(f64::INFINITY)),
            Self::Unit => (y.le(0.0), y.ge(1.0)),
            Self::Circle => (y.le(-PI), y.ge(PI)),
            Self::Ints(least) => (y.lt(least), Real::ZERO),
        }
    }

    fn is_discrete(self) -> bool {
        matches!(self, Self::Ints(_))
    }
}

/// What a family's functions need to know when they are called.
#[derive(Clone, Copy)]
struct Signature<const P: usize> {
    parameters: [Parameter; P],
    among_parameters: Option<Relation<P>>,
    with_outcome: Option<Relation<P>>,
}

impl<const P: usize> Signature<P> {
    /// Checks the arguments, and returns the number of elements.
    fn check(&self, outcome: Option<(&Argument, Domain)>, parameters: &[Argument; P]) -> Result<usize> {
        let y = outcome.map(|(y, _)| y);
        let count = element_count(y.into_iter().chain(parameters))?;
        outcome.map_or(Ok(()), |(y, domain)| domain.check(OUTCOME, &y.values))?;
        for ((name, domain), parameter) in self.parameters.iter().zip(parameters) {
            domain.check(name, &parameter.values)?;
        }
        let relate = |(holds, demand): Relation<P>, y: Option<&Argument>| {
            let is_shared = y.into_iter().chain(parameters).all(|argument| argument.is_shared);
            (0..if is_shared { 1 } else { count }).try_for_each(|element| {
                let (y, values) = (y.map(|y| y.at(element)), from_fn(|at| parameters[at].at(element)));
                check::require(holds(y.unwrap_or_default(), values), || {
                    let shown = Value::tuple(y.into_iter().chain(values).map(Value::Real));
                    format!("{demand}, but the arguments are {shown}")
                })
            })
        };
        self.among_parameters.map_or(Ok(()), |relation| relate(relation, None))?;
        self.with_outcome.filter(|_| y.is_some()).map_or(Ok(()), |relation| relate(relation, y))?;
        Ok(count)
    }

    fn density(&self, call: &Call, domain: Domain, density: Density<P>, parameters: [Argument; P]) -> Result<Value> {
        let y = Argument::of(call, 0);
        let count = self.check(Some((&y, domain)), &parameters)?;
        let mut terms = Terms::new(call, count);
        if count > 0 && (y.is_kept || parameters.iter().any(|parameter| parameter.is_kept)) {
            density(&mut terms, &y, parameters.each_ref());
        }
        Ok(terms.total().into())
    }

    fn draws(&self, support: Support, draw: fn([Real; P]) -> Real, parameters: [Argument; P]) -> Result<Value> {
        let count = self.check(None, &parameters)?;
        let one = |element| Value::Real(draw(from_fn(|at| parameters[at].at(element))));
        let is_scalar = parameters.iter().all(|parameter| parameter.is_shared);
        let draws = if is_scalar { one(0) } else { Value::array((0..count).map(one)) };
        if support.is_discrete() { as_ints(draws) } else { Ok(draws) }
    }
}

/// A univariate distribution with `P` parameters, whose methods register its functions.
pub struct Family<'a, const P: usize> {
    library: &'a mut Library,
    name: &'static str,
    support: Support,
    signature: Signature<P>,
}

impl<'a, const P: usize> Family<'a, P> {
    /// A family with no functions yet.
    pub fn new(library: &'a mut Library, name: &'static str, support: Support, parameters: [Parameter; P]) -> Self {
        Self { library, name, support, signature: Signature { parameters, among_parameters: None, with_outcome: None } }
    }

    /// Makes the functions that follow demand something of the parameters together.
    pub fn parameters_must(&mut self, demand: &'static str, holds: fn(Real, [Real; P]) -> Real) -> &mut Self {
        self.signature.among_parameters = Some((holds, demand));
        self
    }

    /// Makes the functions that follow demand something of the outcome, given the parameters.
    pub fn outcome_must(&mut self, demand: &'static str, holds: fn(Real, [Real; P]) -> Real) -> &mut Self {
        self.signature.with_outcome = Some((holds, demand));
        self
    }

    fn density_name(&self, name: &str) -> String {
        format!("{name}_{}", if self.support.is_discrete() { "lpmf" } else { "lpdf" })
    }

    /// Registers `_lpdf` or `_lpmf`, which rejects an outcome outside `domain`.
    pub fn density(&mut self, domain: Domain, density: Density<P>) -> &mut Self {
        let signature = self.signature;
        self.library.rowwise.insert(self.density_name(self.name), Rowwise::SUMMED);
        self.library.add(self.density_name(self.name), P + 1..=P + 1, move |call| {
            signature.density(call, domain, density, from_fn(|at| Argument::of(call, at + 1)))
        });
        self
    }

    /// Registers the density, and the same as [`Self::glm`].
    pub fn density_and_glm(&mut self, name: &str, linear: usize, domain: Domain, density: Density<P>) -> &mut Self {
        self.glm(name, linear, domain, density).density(domain, density)
    }

    /// Registers the form of the density called `name`, in which parameter `linear` is given as x, alpha and beta.
    pub fn glm(&mut self, name: &str, linear: usize, domain: Domain, density: Density<P>) -> &mut Self {
        let signature = self.signature;
        self.library.rowwise.insert(self.density_name(name), Rowwise::SUMMED.sharing(linear + 3));
        self.library.add(self.density_name(name), P + 3..=P + 3, move |call| {
            let mut parameters = from_fn(|at| Argument::of(call, if at < linear { at + 1 } else { at + 3 }));
            parameters[linear] = linear_predictor(call, linear + 1, Some(linear + 2), linear + 3)?;
            signature.density(call, domain, density, parameters)
        });
        self
    }

    /// Registers `_lcdf`, `_lccdf` and `_cdf`. The tails are asked for only inside the support.
    pub fn tails(&mut self, tails: fn(Real, [Real; P]) -> Tails) -> &mut Self {
        let (signature, support) = (self.signature, self.support);
        for (suffix, is_lower, is_log) in [("lcdf", true, true), ("lccdf", false, true), ("cdf", true, false)] {
            let name = format!("{}_{suffix}", self.name);
            self.library.rowwise.extend(is_log.then(|| (name.clone(), Rowwise::SUMMED)));
            self.library.add(name, P + 1..=P + 1, move |call| {
                let (y, parameters) = (Argument::of(call, 0), from_fn(|at| Argument::of(call, at + 1)));
                let count = signature.check(Some((&y, support.domain())), &parameters)?;
                let total = sum((0..count).map(|element| {
                    let (y, parameters) = (y.at(element), from_fn(|at| parameters[at].at(element)));
                    let (below, above) = support.ends(y);
                    let tails = Tails::clamped(below, above, || tails(y, parameters));
                    if is_lower { tails.lower } else { tails.upper }
                }));
                Ok(if is_log { total } else { total.exp() }.into())
            });
        }
        self
    }

    /// Registers `_rng`.
    pub fn draw(&mut self, draw: fn([Real; P]) -> Real) -> &mut Self {
        let (signature, support) = (self.signature, self.support);
        self.library.add(format!("{}_rng", self.name), P..=P, move |call| {
            signature.draws(support, draw, from_fn(|at| Argument::of(call, at)))
        });
        self
    }
}

impl Family<'_, 1> {
    /// Registers `_rng`, and `_glm_rng`, whose parameter is given as x, alpha and beta.
    pub fn draw_and_glm(&mut self, draw: fn([Real; 1]) -> Real) -> &mut Self {
        let (signature, support) = (self.signature, self.support);
        self.library.add(format!("{}_glm_rng", self.name), 3..=3, move |call| {
            signature.draws(support, draw, [linear_predictor(call, 0, Some(1), 2)?])
        });
        self.draw(draw)
    }
}
