//! Loops whose length depends on a node. The body is traced once, and what it changes is carried from pass to pass.

use std::collections::BTreeSet;

use super::{Flow, Interpreter, Purpose};
use crate::graph::{self, Real};
use crate::stan::Type;
use crate::stan::ast::{Expr, Slot, Statement, StatementKind};
use crate::trace::library::{check, ints};
use crate::trace::limits::{MOST_OUTPUT_PASSES, MOST_PASSES};
use crate::trace::rows::Held;
use crate::trace::walk::{self, Part, Walk};
use crate::trace::{Failure, FailureKind, Result, Value};

/// The most scalars that may be carried.
const MOST_CARRIED: usize = 1000;
/// The same, where there is another way: unrolling, or evaluating the outputs draw by draw.
const MOST_CARRIED_BY_CHOICE: usize = 16;

/// What says whether a loop goes again.
#[derive(Clone, Copy)]
pub enum Test<'a> {
    While(&'a Expr),
    /// A counter, and its last value.
    UpTo(Slot, Real),
    /// A counter, and a last value that may change.
    UpToMoving(Slot, &'a Expr),
}

/// A loop of the program, and what its body does.
pub struct Loop<'a> {
    id: u32,
    test: Test<'a>,
    body: &'a [Statement],
    /// The outer variables that it assigns to.
    carried: Vec<Slot>,
    returns: bool,
    /// Whether an index changes from pass to pass, which is slow in a shader.
    has_moving_index: bool,
}

impl<'a> Loop<'a> {
    pub fn new(id: u32, test: Test<'a>, body: &'a [Statement]) -> Self {
        let (mut assigned, mut declared, mut indices, mut returns) =
            (BTreeSet::new(), BTreeSet::new(), Vec::new(), false);
        if let Test::UpTo(slot, _) | Test::UpToMoving(slot, _) = test {
            assigned.insert(slot);
        }
        Walk(|part| match part {
            Part::Place(place) => _ = assigned.insert(place.slot),
            Part::Index(index) => indices.push(index),
            Part::Statement(Statement { kind: StatementKind::Declare(inner), .. }) => _ = declared.insert(inner.slot),
            Part::Statement(Statement { kind: StatementKind::Return(_), .. }) => returns = true,
            _ => {}
        })
        .statements(body);
        let moves = |slot, _: &Type| assigned.contains(&slot) || declared.contains(&slot);
        let has_moving_index = indices.into_iter().any(|index| walk::reads(index, moves));
        Self { id, test, body, carried: assigned.difference(&declared).copied().collect(), returns, has_moving_index }
    }
}

impl Interpreter<'_> {
    /// Traces the rest of the innermost loop as a loop in the shader, which is entered where `enters` holds.
    pub(super) fn shader_loop(&mut self, this_loop: &Loop, enters: Real) -> Result<Flow> {
        let most = if self.purpose == Purpose::Outputs { MOST_CARRIED_BY_CHOICE } else { MOST_CARRIED };
        self.trace_loop(this_loop, enters, most).map(|()| Flow::Normal)
    }

    /// [`Self::shader_loop`] for a loop that could go on unrolling, if that suits it. Says whether it did.
    pub(super) fn try_shader_loop(&mut self, this_loop: &Loop) -> Result<bool> {
        if this_loop.has_moving_index {
            return Ok(false);
        }
        match self.trace_loop(this_loop, Real::ONE, MOST_CARRIED_BY_CHOICE) {
            Err(failure) if failure.kind() == FailureKind::Untraceable => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// If this fails, the variables and the target are left as they were.
    fn trace_loop(&mut self, this_loop: &Loop, enters: Real, most_carried: usize) -> Result<()> {
        let (level, earlier_terms) = (self.frame.innermost_loop, std::mem::take(&mut self.terms));
        // A result that is first given inside the loop needs a place in its state.
        if let (true, Some((index, _)), Held::Whole(Value::Void)) =
            (this_loop.returns, self.frame.function, &self.frame.result)
        {
            match self.program.functions[index].returns {
                Type::Int => self.frame.result = Held::Whole(Value::Int(Real::ZERO)),
                Type::Real => self.frame.result = Held::Whole(Value::Real(Real::ZERO)),
                _ => {}
            }
        }
        self.enter(this_loop.id);
        self.guards.set(level, self.guards.own(level).and(enters));
        let first = self.save(this_loop);
        let most_passes = if self.purpose == Purpose::Outputs { MOST_OUTPUT_PASSES } else { MOST_PASSES };
        let last = match first.reals() {
            state if state.len() <= most_carried => graph::try_iterate(most_passes, &state, |state| {
                self.step(this_loop, &first.refill(&mut state.iter().copied()))
            }),
            _ => Err(Failure::untraceable(format!(
                "a loop whose length depends on a parameter assigns to more than {most_carried} numbers"
            ))),
        };
        self.restore(this_loop, &first.refill(&mut last.iter().flatten().copied()));
        self.terms.splice(..0, earlier_terms);
        last?;
        let finished = !self.guards.own(level);
        self.guards.set(level, Real::ONE);
        self.enter(this_loop.id);
        check::insist(finished, || format!("the loop did not end in {most_passes} passes, which is the limit"))
    }

    /// One pass from a state: the next state, and whether to go again.
    fn step(&mut self, this_loop: &Loop, state: &Value) -> Result<(Vec<Real>, Real)> {
        let level = self.frame.innermost_loop;
        self.restore(this_loop, state);
        let outcome = self.pass_and_test(this_loop);
        let again = self.guards.contain(level, outcome)?.unwrap_or(Real::ZERO);
        self.enter(this_loop.id);
        self.guards.set(level, self.guards.own(level).and(again));
        let next = self.save(this_loop);
        if !next.has_shape_of(state) {
            return Err(Failure::untraceable("a size changes in a loop whose length depends on a parameter"));
        }
        Ok((next.reals().into_owned(), self.guards.all()))
    }

    fn pass_and_test(&mut self, this_loop: &Loop) -> Result<Real> {
        if self.pass(Real::ONE, this_loop.body)?.is_some() {
            return Ok(Real::ZERO);
        }
        self.enter(this_loop.id);
        self.count(this_loop.test)?;
        self.goes_on(this_loop.id, this_loop.test)
    }

    /// Moves a loop's counter on, if it has one.
    pub(super) fn count(&mut self, test: Test) -> Result<()> {
        if let Test::UpTo(slot, _) | Test::UpToMoving(slot, _) = test {
            let next = ints::offset(self.variable(slot).real()?, 1.0);
            self.define(slot, Value::Int(next));
        }
        Ok(())
    }

    /// Whether a loop makes another pass.
    pub(super) fn goes_on(&mut self, id: u32, test: Test) -> Result<Real> {
        let (slot, last) = match test {
            Test::While(condition) => return self.condition(condition),
            Test::UpTo(slot, last) => (slot, last),
            Test::UpToMoving(slot, last) => (slot, self.scalar(last)?),
        };
        self.enter(id);
        Ok(self.variable(slot).real()?.le(last))
    }

    /// The level of the function that the loop may return from.
    fn return_level(&self, this_loop: &Loop) -> Option<usize> {
        self.frame.function.filter(|_| this_loop.returns).map(|(_, level)| level)
    }

    /// All that a pass can change: whether it runs, the target, the variables, and what has been returned where.
    fn save(&mut self, this_loop: &Loop) -> Value {
        let mut state = vec![self.guards.own(self.frame.innermost_loop).into(), self.target().into()];
        state.extend(this_loop.carried.iter().map(|&slot| self.variable(slot).clone()));
        if let Some(level) = self.return_level(this_loop) {
            state.extend([self.guards.own(level).into(), self.frame.result.whole().clone()]);
        }
        Value::tuple(state)
    }

    fn restore(&mut self, this_loop: &Loop, state: &Value) {
        let [Value::Real(runs), Value::Real(target), rest @ ..] = state.elements() else { return };
        rest.iter().for_each(declare_state);
        self.guards.set(self.frame.innermost_loop, *runs);
        self.terms = vec![*target];
        for (&slot, value) in this_loop.carried.iter().zip(rest) {
            self.variables[self.frame.base + slot].value = Held::Whole(value.clone());
        }
        if let (Some(level), [.., Value::Real(remains), result]) = (self.return_level(this_loop), rest) {
            self.guards.set(level, *remains);
            self.frame.result = Held::Whole(result.clone());
        }
    }
}

/// Tells the graph what a loop's state holds.
fn declare_state(value: &Value) {
    match value {
        Value::Array(parts) | Value::Tuple(parts) => parts.iter().for_each(declare_state),
        other => other.reals().iter().copied().for_each(graph::declare_unknown),
    }
    if let Value::Int(int) = value {
        ints::declare(*int);
    }
}
