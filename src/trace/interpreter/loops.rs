//! Loops. One of known length is unrolled; one whose length depends on a node becomes a loop in the shader.

use std::collections::BTreeSet;

use super::{Flow, Interpreter, Purpose};
use crate::graph::{self, Real};
use crate::stan::Type;
use crate::stan::ast::{Expr, ExprKind, Slot, Statement, StatementKind};
use crate::trace::library::check;
use crate::trace::limits::{MOST_PASSES, MOST_WHILE_STEPS};
use crate::trace::walk::{Part, Walk};
use crate::trace::{Failure, Result, Value};

/// A `for` loop whose ends are nodes is unrolled if it can have no more passes than this.
const MOST_MASKED_PASSES: f64 = 10_000.0;
/// The most scalars that a shader loop may carry from pass to pass.
const MOST_CARRIED: usize = 1000;
/// Outputs with more are better evaluated draw by draw.
const MOST_CARRIED_BY_OUTPUTS: usize = 16;

/// What says whether a shader loop goes again.
#[derive(Clone, Copy)]
enum Test<'a> {
    While(&'a Expr),
    /// A counter, and its last value.
    UpTo(Slot, Real),
}

impl Interpreter<'_> {
    /// Runs the passes of a loop inside the level that `break` leaves.
    fn in_loop(&mut self, passes: impl FnOnce(&mut Self) -> Result<Flow>) -> Result<Flow> {
        let level = self.guards.open(Real::ONE);
        let enclosing = std::mem::replace(&mut self.frame.innermost_loop, level);
        let outcome = passes(self);
        self.frame.innermost_loop = enclosing;
        let none_broke = self.guards.own(level).is(1.0);
        Ok(match self.guards.close(outcome)? {
            Ok(Flow::Return) if none_broke => Flow::Return,
            _ => Flow::Normal,
        })
    }

    /// Runs one pass where `runs` holds, and returns how it ends the loop, if it does.
    #[inline]
    fn pass(&mut self, runs: Real, body: &[Statement]) -> Result<Option<Flow>> {
        self.budget.step()?;
        let level = self.guards.open(runs);
        let outcome = self.statements(body);
        let none_continued = self.guards.own(level).is(1.0);
        Ok(self.guards.close(outcome)?.ok().filter(|&flow| flow >= Flow::Break && none_continued))
    }

    /// Runs a pass for each value, where its condition holds.
    fn visit(
        &mut self,
        slot: Slot,
        mut passes: impl Iterator<Item = (Value, Real)>,
        body: &[Statement],
    ) -> Result<Flow> {
        self.in_loop(|this| {
            let ending = passes.find_map(|(value, runs)| {
                this.define(slot, value);
                this.pass(runs, body).transpose()
            });
            ending.unwrap_or(Ok(Flow::Normal))
        })
    }

    pub(super) fn for_each(&mut self, slot: Slot, container: &Expr, body: &[Statement]) -> Result<Flow> {
        match self.evaluate(container)? {
            Value::Array(elements) => {
                self.visit(slot, elements.iter().map(|element| (element.clone(), Real::ONE)), body)
            }
            other => self.visit(slot, other.reals().iter().map(|&x| (Value::Real(x), Real::ONE)), body),
        }
    }

    pub(super) fn for_loop(&mut self, id: u32, slot: Slot, ends: [&Expr; 2], body: &[Statement]) -> Result<Flow> {
        let (first, last) = (self.scalar(ends[0])?, self.scalar(ends[1])?);
        let ([least, latest_start], [earliest_end, most]) = (self.ranges.of(first), self.ranges.of(last));
        // Where the ends are nodes, masked passes keep the counter known, and with it the indices in the body.
        if first.known().and(last.known()).is_some() || most - least < MOST_MASKED_PASSES {
            let site = self.site_of(id);
            let passes = (least as i64..=most as i64).map(|int| {
                let int = int as f64;
                graph::set_context(site);
                let started = if int < latest_start { first.le(int) } else { Real::ONE };
                (Value::Int(int.into()), if int > earliest_end { started.and(last.ge(int)) } else { started })
            });
            return self.visit(slot, passes, body);
        }
        self.in_loop(|this| {
            this.define(slot, Value::Int(first));
            this.shader_loop(id, first.le(last), Test::UpTo(slot, last), body)
        })
    }

    pub(super) fn while_loop(&mut self, id: u32, condition: &Expr, body: &[Statement]) -> Result<Flow> {
        let (start, reached) = (self.budget.steps, self.guards.all());
        self.in_loop(|this| {
            loop {
                let holds = this.condition(condition)?;
                if holds.is(0.0) {
                    return Ok(Flow::Normal);
                }
                // `while (1)` with an exit that depends on a node would never finish unrolling.
                if holds.node().is_some() || this.guards.all() != reached && matches!(condition.kind, ExprKind::Int(_))
                {
                    return this.shader_loop(id, holds, Test::While(condition), body);
                }
                if let Some(flow) = this.pass(Real::ONE, body)? {
                    return Ok(flow);
                }
                if this.budget.steps - start > MOST_WHILE_STEPS {
                    let message =
                        format!("this loop seems endless: it was stopped at the limit of {MOST_WHILE_STEPS} steps");
                    return Err(Failure::limit(message));
                }
            }
        })
    }

    /// Traces the rest of the innermost loop as a loop in the shader, which is entered where `enters` holds.
    fn shader_loop(&mut self, id: u32, enters: Real, test: Test, body: &[Statement]) -> Result<Flow> {
        let (level, earlier_terms) = (self.frame.innermost_loop, std::mem::take(&mut self.terms));
        let (slots, returns) = self.prepare_carried(test, body);
        self.enter(id);
        self.guards.set(level, self.guards.own(level).and(enters));
        let first = self.save(&slots, returns);
        let most = if self.purpose == Purpose::Outputs { MOST_CARRIED_BY_OUTPUTS } else { MOST_CARRIED };
        if first.reals().len() > most {
            let message = format!("a loop whose length depends on a parameter assigns to more than {most} numbers");
            return Err(Failure::untraceable(message));
        }
        let last = graph::try_iterate(MOST_PASSES, &first.reals(), |state| {
            self.restore(&slots, returns, &first.refill(&mut state.iter().copied()));
            let outcome = self.pass_and_test(id, test, body);
            let again = self.guards.contain(level, outcome)?.unwrap_or(Real::ZERO);
            self.enter(id);
            self.guards.set(level, self.guards.own(level).and(again));
            let next = self.save(&slots, returns);
            if !next.has_shape_of(&first) {
                return Err(Failure::untraceable("a size changes in a loop whose length depends on a parameter"));
            }
            Ok((next.reals().into_owned(), self.guards.all()))
        });
        self.restore(&slots, returns, &first.refill(&mut last.iter().flatten().copied()));
        self.terms.splice(..0, earlier_terms);
        last?;
        let finished = !self.guards.own(level);
        self.guards.set(level, Real::ONE);
        check::require(finished, || format!("the loop did not end in {MOST_PASSES} passes"))?;
        Ok(Flow::Normal)
    }

    fn pass_and_test(&mut self, id: u32, test: Test, body: &[Statement]) -> Result<Real> {
        if self.pass(Real::ONE, body)?.is_some() {
            return Ok(Real::ZERO);
        }
        self.enter(id);
        match test {
            Test::While(condition) => self.condition(condition),
            Test::UpTo(slot, last) => {
                let next = self.variable(slot).real()? + 1.0;
                self.define(slot, Value::Int(next));
                Ok(next.le(last))
            }
        }
    }

    /// The outer variables that a loop assigns to, and the level of the function that it may return from.
    fn prepare_carried(&mut self, test: Test, body: &[Statement]) -> (Vec<Slot>, Option<usize>) {
        let (mut assigned, mut declared, mut returns) = (BTreeSet::new(), BTreeSet::new(), false);
        if let Test::UpTo(slot, _) = test {
            assigned.insert(slot);
        }
        Walk(|part| match part {
            Part::Place(place) => _ = assigned.insert(place.slot),
            Part::Statement(Statement { kind: StatementKind::Declare(inner), .. }) => _ = declared.insert(inner.slot),
            Part::Statement(Statement { kind: StatementKind::Return(_), .. }) => returns = true,
            _ => {}
        })
        .statements(body);
        let function = self.frame.function.filter(|_| returns);
        // A result that is first given inside the loop needs a place in its state.
        if let (Some((index, _)), Value::Void) = (function, &self.frame.result) {
            match self.program.functions[index].returns {
                Type::Int => self.frame.result = Value::Int(Real::ZERO),
                Type::Real => self.frame.result = Value::Real(Real::ZERO),
                _ => {}
            }
        }
        (assigned.difference(&declared).copied().collect(), function.map(|(_, level)| level))
    }

    /// All that a pass can change: whether it runs, the target, the variables, and what has been returned where.
    fn save(&mut self, slots: &[Slot], returns: Option<usize>) -> Value {
        let mut state = vec![self.guards.own(self.frame.innermost_loop).into(), self.target().into()];
        state.extend(slots.iter().map(|&slot| self.variable(slot).clone()));
        state.extend(returns.into_iter().flat_map(|level| [self.guards.own(level).into(), self.frame.result.clone()]));
        Value::tuple(state)
    }

    fn restore(&mut self, slots: &[Slot], returns: Option<usize>, state: &Value) {
        let [Value::Real(runs), Value::Real(target), rest @ ..] = state.elements() else { return };
        self.guards.set(self.frame.innermost_loop, *runs);
        self.terms = vec![*target];
        for (&slot, value) in slots.iter().zip(rest) {
            self.variables[self.frame.base + slot].value = value.clone();
        }
        if let (Some(level), [.., Value::Real(remains), result]) = (returns, rest) {
            self.guards.set(level, *remains);
            self.frame.result = result.clone();
        }
    }
}
