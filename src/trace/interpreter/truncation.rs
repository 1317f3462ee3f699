//! Distribution statements, and their truncation `T[lower, upper]`.

use std::f64::consts::LN_2;

use super::Interpreter;
use crate::graph::{self, Real, Unary, select};
use crate::stan::ast::{Call, Callee, Expr, Statement, Truncation};
use crate::trace::library::check;
use crate::trace::{Result, Value};

impl Interpreter<'_> {
    pub(super) fn tilde(&mut self, statement: &Statement, call: &Call, truncation: Option<&Truncation>) -> Result<()> {
        let add = |this: &mut Self, term: Value| {
            this.add_to_target(term.real()?).map_err(|failure| match call.callee {
                Callee::User(index) => failure.within(&this.program.functions[index].name),
                Callee::Library(index) => failure.within(&this.program.library[index].name),
            })
        };
        if truncation.is_none() && (self.rowwise(call).is_some() || self.takes_rows(call).is_some()) {
            let term = self.call(call, statement.id, statement.span)?;
            return add(self, term);
        }
        self.with_arguments(call, |this, arguments| {
            let term = this.call_for_target(call, arguments, statement.id, statement.span)?;
            add(this, term)?;
            truncation.map_or(Ok(()), |truncation| this.truncate(statement.id, truncation, arguments))
        })
    }

    /// Requires the outcomes to lie within the bounds, and divides by the mass there.
    fn truncate(&mut self, id: u32, truncation: &Truncation, arguments: &[Value]) -> Result<()> {
        let mut bound = |bound: &Option<Expr>| bound.as_ref().map(|bound| self.evaluate(bound)).transpose();
        let (lower, upper) = (bound(&truncation.lower)?, bound(&truncation.upper)?);
        self.enter(id);
        let is_library = matches!(truncation.log_cdf.or(truncation.log_ccdf), Some(Callee::Library(_)));
        if is_library && let Some(ledger) = &mut self.ledger {
            return ledger.truncate(&arguments[0], [lower, upper]);
        }
        let (outcomes, parameters) = (arguments[0].reals(), &arguments[1..]);
        if let Some(lower) = lower.as_ref().map(Value::real).transpose()? {
            check::each("the outcome", &outcomes, "at least the lower bound of the truncation", |y| y.ge(lower))?;
        }
        if let Some(upper) = upper.as_ref().map(Value::real).transpose()? {
            check::each("the outcome", &outcomes, "at most the upper bound of the truncation", |y| y.le(upper))?;
        }
        // The lower bound of a count is itself possible.
        let below = lower.map(|lower| if let Value::Int(int) = lower { Value::Int(int - 1.0) } else { lower });
        let bounds = [below, upper];
        let log_mass = match parameters.iter().find(|parameter| !parameter.is_scalar()) {
            Some(container) if is_library && bounds.iter().all(Option::is_some) => {
                let scalars: Vec<_> = parameters.iter().map(Value::reals).collect();
                let masses = (0..container.size()).map(|at| {
                    let element = |(parameter, scalars): (&Value, &[Real])| match parameter {
                        _ if parameter.is_scalar() => parameter.clone(),
                        _ if parameter.is_int() => Value::Int(scalars[at]),
                        _ => Value::Real(scalars[at]),
                    };
                    let elements: Vec<_> = parameters.iter().zip(scalars.iter().map(|x| &**x)).map(element).collect();
                    self.log_mass(truncation, &bounds, &elements)
                });
                graph::sum(masses.collect::<Result<Vec<_>>>()?)
            }
            Some(_) => self.log_mass(truncation, &bounds, parameters)?,
            None => self.log_mass(truncation, &bounds, parameters)?.scale(outcomes.len() as f64),
        };
        self.add_to_target(-log_mass)
    }

    /// The log probability of being above the first bound and at most the second.
    fn log_mass(&mut self, truncation: &Truncation, bounds: &[Option<Value>; 2], parameters: &[Value]) -> Result<Real> {
        let mut tail = |callee: Option<Callee>, side: usize| {
            let is_finite = |bound: &&Value| !bound.reals()[0].known().is_some_and(f64::is_infinite);
            let (Some(callee), Some(bound)) = (callee, bounds[side].as_ref().filter(is_finite)) else {
                return Ok(None);
            };
            let arguments = [std::slice::from_ref(bound), parameters].concat();
            graph::as_part(side, || self.apply(callee, &arguments, None))?.real().map(Some)
        };
        if truncation.log_cdf.is_none() {
            return Ok(tail(truncation.log_ccdf, 0)?.unwrap_or(Real::ZERO));
        }
        let up_to = tail(truncation.log_cdf, 1)?.unwrap_or(Real::ZERO);
        let Some(below) = tail(truncation.log_cdf, 0)?.filter(|below| !below.is(f64::NEG_INFINITY)) else {
            return Ok(up_to);
        };
        // Far above the median both cdfs round to 1, so the mass is taken from the other tail.
        let is_high = below.gt(-LN_2);
        let (whole, excluded) = match tail(truncation.log_ccdf.filter(|_| !is_high.is(0.0)), 0)? {
            Some(from) => {
                let beyond = tail(truncation.log_ccdf, 1)?.unwrap_or(f64::NEG_INFINITY.into());
                (select(is_high, from, up_to), select(is_high, beyond, below))
            }
            None => (up_to, below),
        };
        Ok(whole + (excluded - whole).unary(Unary::Log1mExp))
    }
}
