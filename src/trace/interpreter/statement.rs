//! Statements other than loops.

use std::fmt::Write;

use super::expression::promote;
use super::scattered::amount_added;
use super::shader_loop::Test;
use super::vectorised::is_scalar;
use super::{Flow, Interpreter, Purpose, complex};
use crate::graph::{self, Real};
use crate::stan::ast::{Access, BinaryOperator, Expr, Pattern, Place, Printable, Statement, StatementKind};
use crate::trace::guard::merge;
use crate::trace::index::{self, Selector};
use crate::trace::library::operators;
use crate::trace::limits::MOST_PRINTED;
use crate::trace::rows::Held;
use crate::trace::{Failure, FailureKind, Result, Value};

impl Interpreter<'_> {
    pub(super) fn statements(&mut self, statements: &[Statement]) -> Result<Flow> {
        for statement in statements {
            match self.statement(statement) {
                Ok(Flow::Normal) => {}
                outcome => return outcome.map_err(|failure| failure.at(statement.span)),
            }
        }
        Ok(Flow::Normal)
    }

    fn statement(&mut self, statement: &Statement) -> Result<Flow> {
        self.budget.step()?;
        let id = statement.id;
        match &statement.kind {
            StatementKind::Declare(declaration) => self.declare(declaration)?,
            StatementKind::Assign(place, Some(operator), value) if place.ty.has_complex() => {
                self.update_complex(id, place, *operator, value)?;
            }
            StatementKind::Assign(place, operator, value) if place.path.is_empty() && !is_scalar(&place.ty) => {
                let mut new = self.hold(value)?;
                let named = |this: &Self, failure| this.naming(place.slot, failure);
                if let Some(operator) = *operator {
                    let operands = [self.held(place.slot).clone(), new];
                    new = self.operate(id, operator, &operands, [&place.ty, &value.ty]).map_err(|f| named(self, f))?;
                }
                self.enter(id);
                self.store_held(place.slot, new).map_err(|failure| named(self, failure))?;
            }
            StatementKind::Assign(place, operator, value) => {
                let (operator, value) = match operator {
                    None if self.purpose == Purpose::Outputs
                        && let Some(amount) = amount_added(place, value) =>
                    {
                        (Some(BinaryOperator::Add), amount)
                    }
                    _ => (*operator, value),
                };
                let value = self.evaluate(value)?;
                self.assign(id, place, operator, value)?;
            }
            StatementKind::Unpack(patterns, value) => {
                let value = self.evaluate(value)?;
                self.unpack(id, patterns, &value)?;
            }
            StatementKind::Call(call) => drop(self.call(call, id, statement.span)?),
            StatementKind::Jacobian(value) if !self.has_jacobian => drop(self.evaluate(value)?),
            StatementKind::Target(value) | StatementKind::Jacobian(value) => {
                let value = self.term(value)?;
                self.enter(id);
                let sum = |value: &Value| graph::sum(value.reals().iter().copied());
                let term = match value {
                    Held::Whole(Value::Int(term) | Value::Real(term)) => term,
                    Held::Rows(rows) => graph::sum(rows.sets.iter().map(|set| graph::total(sum(&set.row), set.count))),
                    held => sum(held.whole()),
                };
                self.add_to_target(term)?;
            }
            StatementKind::Tilde(call, truncation) => self.tilde(statement, call, truncation.as_deref())?,
            StatementKind::If(condition, then, otherwise) => return self.branch(id, condition, then, otherwise),
            StatementKind::While(condition, body) => return self.open_ended_loop(id, Test::While(condition), body),
            StatementKind::For(slot, from, to, body) => return self.for_loop(id, *slot, [from, to], body),
            StatementKind::ForEach(slot, container, body) => return self.for_each(id, *slot, container, body),
            StatementKind::Block(body) => return self.statements(body),
            StatementKind::Break => return Ok(self.leave(id, self.frame.innermost_loop, Flow::Break)),
            StatementKind::Continue => return Ok(self.leave(id, self.frame.innermost_loop + 1, Flow::Continue)),
            StatementKind::Return(value) => return self.give_back(id, value.as_ref()),
            StatementKind::Print(parts) => self.print(parts)?,
            StatementKind::Reject(parts) => return self.fail(id, FailureKind::Rejected, parts),
            StatementKind::FatalError(parts) => return self.fail(id, FailureKind::Invalid, parts),
        }
        Ok(Flow::Normal)
    }

    /// Runs `work` with the way to a place on the stack of selectors, from the position that it is given.
    #[inline]
    fn at_place(&mut self, id: u32, place: &Place, work: impl FnOnce(&mut Self, usize) -> Result<()>) -> Result<()> {
        let start = self.selectors.len();
        let found = place.path.iter().try_for_each(|access| match access {
            Access::Index(indices) => self.push_selectors(indices),
            Access::Field(field) => {
                self.selectors.push(Selector::Field(*field));
                Ok(())
            }
        });
        self.enter(id);
        let outcome = found.and_then(|()| {
            self.aim_at_own_row(place.slot, start);
            work(self, start)
        });
        self.selectors.truncate(start);
        outcome.map_err(|failure| self.naming(place.slot, failure))
    }

    #[inline]
    fn store(&mut self, place: &Place, start: usize, value: Value) -> Result<()> {
        let variable = &mut self.variables[self.frame.base + place.slot];
        index::write(variable.value.whole_mut(), &self.selectors[start..], value, self.guards.since(variable.depth))
    }

    fn assign(&mut self, id: u32, place: &Place, operator: Option<BinaryOperator>, value: Value) -> Result<()> {
        self.at_place(id, place, |this, start| {
            if this.purpose == Purpose::Outputs && this.is_scattered(start) {
                return this.scatter(place, start, operator, value);
            }
            this.update(place, start, operator, value)
        })
    }

    #[inline]
    pub(super) fn update(
        &mut self,
        place: &Place,
        start: usize,
        operator: Option<BinaryOperator>,
        mut value: Value,
    ) -> Result<()> {
        if let Some(operator) = operator {
            let old = index::read(self.variable(place.slot), &self.selectors[start..])?;
            value = operators::binary(operator, &old, &value)?;
            self.budget.made(value.size());
        }
        self.store(place, start, value)
    }

    fn update_complex(&mut self, id: u32, place: &Place, operator: BinaryOperator, operand: &Expr) -> Result<()> {
        let value = self.evaluate(operand)?;
        self.at_place(id, place, |this, start| {
            let old = index::read(this.variable(place.slot), &this.selectors[start..])?;
            let name = complex::operator_name(operator, &operand.ty);
            let new = this.apply_complex(name, &[(old, &place.ty), (value, &operand.ty)], &place.ty)?;
            this.store(place, start, new)
        })
    }

    fn unpack(&mut self, id: u32, patterns: &[Pattern], tuple: &Value) -> Result<()> {
        patterns.iter().zip(tuple.elements()).try_for_each(|(pattern, field)| match pattern {
            Pattern::Place(place) => self.assign(id, place, None, promote(field.clone(), &place.ty)),
            Pattern::Tuple(inner) => self.unpack(id, inner, field),
        })
    }

    fn branch(&mut self, id: u32, condition: &Expr, then: &[Statement], otherwise: &[Statement]) -> Result<Flow> {
        let condition = self.condition(condition)?;
        if let Some(known) = condition.known() {
            return self.statements(if known != 0.0 { then } else { otherwise });
        }
        let mut arm = |condition: Real, body| {
            self.enter(id);
            self.under(condition, |this| this.statements(body))
        };
        match (arm(condition, then)?, arm(!condition, otherwise)?) {
            (Ok(then), Ok(otherwise)) => Ok(then.min(otherwise)),
            (then, otherwise) => then.or(otherwise),
        }
    }

    fn leave(&mut self, id: u32, level: usize, flow: Flow) -> Flow {
        self.enter(id);
        self.guards.leave(level);
        flow
    }

    fn give_back(&mut self, id: u32, value: Option<&Expr>) -> Result<Flow> {
        let Some((_, level)) = self.frame.function else { return Ok(Flow::Return) };
        if let Some(value) = value {
            let value = self.hold(value)?;
            self.enter(id);
            self.frame.result = match self.frame.result.whole() {
                Value::Void => value,
                earlier => Held::Whole(merge(self.guards.since(level), value.whole(), earlier)?),
            };
        }
        Ok(self.leave(id, level, Flow::Return))
    }

    fn fail(&mut self, id: u32, kind: FailureKind, parts: &[Printable]) -> Result<Flow> {
        let message = self.format(parts)?;
        self.enter(id);
        Err(Failure::new(kind, message))
    }

    fn print(&mut self, parts: &[Printable]) -> Result<()> {
        if self.purpose != Purpose::Evaluate {
            // Its arguments may fail a check, or make draws.
            let evaluate = |part: &Printable| match part {
                Printable::Value(value) => self.evaluate(value).map(drop),
                Printable::Text(_) => Ok(()),
            };
            return match parts.iter().try_for_each(evaluate) {
                Err(failure) if failure.kind() == FailureKind::Untraceable => Ok(()),
                outcome => outcome,
            };
        }
        let line = self.format(parts)?;
        if self.printed.len() < MOST_PRINTED {
            self.printed.extend([&line, "\n"]);
            if self.printed.len() >= MOST_PRINTED {
                self.printed.push_str("(further output is left out)\n");
            }
        }
        Ok(())
    }

    fn format(&mut self, parts: &[Printable]) -> Result<String> {
        let mut text = String::new();
        for part in parts {
            match part {
                Printable::Text(literal) => text.push_str(literal),
                Printable::Value(value) => write!(text, "{}", self.evaluate(value)?).expect("a string takes any text"),
            }
        }
        // Control characters in a program must not reach a terminal.
        Ok(text.replace(|character: char| character.is_control() && character != '\t', "\u{fffd}"))
    }
}
