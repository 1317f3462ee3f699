//! The `parameters` block: between a sampler's point and the program's variables.
//!
//! A point holds the continuous coordinates in Stan's order, then the int parameters.

use super::constraint::{Rule, check_interval, is_interval, spread};
use super::interpreter::Interpreter;
use super::library::check;
use super::{Failure, Options, Result, Value, View};
use crate::graph::{self, Real};
use crate::stan::ast::{Declaration, Statement, StatementKind};

/// One number of a point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coordinate {
    /// Its column. Under a constraint on a whole vector or matrix, it is just one of that variable's columns.
    pub column: usize,
    /// Its least value: minus infinity, unless it is an int or its bounds are kept.
    pub lower: f64,
    /// Its greatest value, likewise.
    pub upper: f64,
    /// Whether it is the logit of a value's place between two bounds.
    pub is_logit: bool,
}

/// A part of a parameter that has one constraint.
pub struct Part<'a> {
    pub name: &'a str,
    pub rule: &'a Rule,
    /// Its shape, or the value given for it.
    pub value: &'a Value,
    /// Whether its coordinates are its own values, with no transform.
    pub is_direct: bool,
    /// Whether those are the reals of an earlier draw, which a file may have rounded.
    pub is_given: bool,
}

impl Part<'_> {
    /// Whether its coordinates are ints.
    pub fn is_int(&self) -> bool {
        self.value.is_int()
    }

    /// How many coordinates it has.
    pub fn size(&self) -> Result<usize> {
        if self.is_direct { Ok(self.value.reals().len()) } else { self.rule.free_size(self.value) }
    }

    /// Its coordinates, for a value whose scalars are their own positions, which stand in for columns.
    pub fn coordinates(&self) -> Result<Vec<Coordinate>> {
        let columns = self.value.reals();
        let column = |at: usize| columns[at].known().unwrap_or_default() as usize;
        let (true, Rule::Bounds(lower, upper)) = (self.is_direct && !self.is_given, self.rule) else {
            let size = self.size()?;
            let is_logit = match self.rule {
                Rule::Bounds(lower, upper) if !self.is_direct => {
                    spread([lower, upper], self.value)?.map(is_interval).collect()
                }
                _ => vec![false; size],
            };
            let free = |at| Coordinate {
                column: column(at * columns.len() / size),
                lower: f64::NEG_INFINITY,
                upper: f64::INFINITY,
                is_logit: is_logit[at],
            };
            return Ok((0..size).map(free).collect());
        };
        let name = self.name;
        let coordinate = |(at, bounds): (usize, [Real; 2])| {
            let [Some(lower), Some(upper)] = bounds.map(Real::known) else {
                let advice = if self.is_int() { "" } else { ", so it needs `--bounds transform`" };
                return Err(Failure::unsupported(format!(
                    "the bounds of `{name}` depend on another parameter{advice}"
                )));
            };
            if self.is_int() {
                check::require(bounds[0].le(upper), || format!("no int lies between the bounds of `{name}`"))?;
            } else {
                check_interval(name, bounds)?;
            }
            Ok(Coordinate { column: column(at), lower, upper, is_logit: false })
        };
        spread([lower, upper], self.value)?.enumerate().map(coordinate).collect()
    }

    /// Its value at these coordinates. The terms of the log Jacobian are appended to `jacobian`.
    pub fn constrain(&self, coordinates: &[Real], jacobian: &mut Vec<Real>) -> Result<Value> {
        if !self.is_direct {
            return self.rule.constrain(self.name, self.value, coordinates, jacobian);
        }
        let value = self.value.refill(&mut coordinates.iter().copied());
        let value = if self.is_given { self.rule.undo_rounding(value)? } else { value };
        // The sampler draws ints within their bounds.
        if !self.is_int() || value.is_known() {
            self.rule.check(self.name, &value)?;
        }
        Ok(value)
    }

    /// The coordinates of its value.
    pub fn unconstrain(&self) -> Result<Vec<f64>> {
        let name = self.name;
        let free = if self.is_direct {
            self.rule.check(name, self.value).map(|()| self.value.reals().into_owned())?
        } else {
            self.rule.unconstrain(name, self.value)?
        };
        let finite = |x: Real| x.known().filter(|x| x.is_finite());
        let message =
            || Failure::invalid(format!("the initial value of `{name}` must be finite, and not on a boundary"));
        free.into_iter().map(|x| finite(x).ok_or_else(message)).collect()
    }
}

/// Where the next continuous coordinate and the next int lie in a point.
pub struct Cursor([usize; 2]);

impl Cursor {
    /// The start of a point with this many continuous coordinates.
    pub fn new(dimension: usize) -> Self {
        Self([0, dimension])
    }

    /// The positions of the next part.
    pub fn advance(&mut self, part: &Part) -> Result<std::ops::Range<usize>> {
        let next = &mut self.0[usize::from(part.is_int())];
        let start = *next;
        *next += part.size()?;
        Ok(start..*next)
    }
}

/// Defines each parameter in turn. `start` gives its shape or its given value, and `finish` makes each part's value.
pub fn define(
    interpreter: &mut Interpreter,
    block: &[Statement],
    options: Options,
    mut start: impl FnMut(&mut Interpreter, &Declaration) -> Result<Value>,
    mut finish: impl FnMut(&Part) -> Result<Value>,
) -> Result<()> {
    for statement in block {
        let StatementKind::Declare(declaration) = &statement.kind else { continue };
        let mut visit = |name: &str, rule: &Rule, value: &Value| {
            let is_given = options.view == View::GivenDraws && !value.is_int();
            let is_direct = is_given || matches!(rule, Rule::Bounds(..)) && (options.keep_bounds || value.is_int());
            finish(&Part { name, rule, value, is_direct, is_given })
        };
        let value = start(interpreter, declaration).and_then(|value| {
            interpreter.enter(statement.id);
            interpreter.map_constrained(&declaration.name, &declaration.sized, &value, &mut visit)
        });
        interpreter.define(declaration.slot, value.map_err(|failure| failure.at(declaration.span))?);
    }
    graph::set_context(0);
    Ok(())
}
