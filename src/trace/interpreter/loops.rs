//! Loops. They are unrolled, unless their length depends on a node and a loop in the shader serves better.

use super::shader_loop::{Loop, Test};
use super::{Flow, Interpreter};
use crate::graph::{self, Real};
use crate::stan::Program;
use crate::stan::ast::{Callee, Expr, ExprKind, Slot, Statement, StatementKind};
use crate::trace::limits::MOST_WHILE_STEPS;
use crate::trace::walk::{Part, Walk};
use crate::trace::{Failure, Result, Value};

/// A `for` loop whose ends are nodes is unrolled if it can have no more passes than this.
const MOST_MASKED_PASSES: f64 = 10_000.0;
/// A longer loop with an early exit, such as an iteration to convergence, would waste most of its unrolled passes.
const MOST_PASSES_AFTER_EXIT: f64 = 16.0;

/// For each statement's `id`, whether it is a loop whose end can change while it runs.
///
/// Stan evaluates the upper bound of a `for` before every pass, and reads a variable's elements as it comes to them.
pub fn find_moving_ends(program: &Program) -> Vec<bool> {
    let mut has_moving_end = vec![false; program.node_count as usize];
    let mut walk = Walk(|part| {
        let Part::Statement(Statement { id, kind, .. }) = part else { return };
        has_moving_end[*id as usize] = match kind {
            StatementKind::For(_, _, last, body) => can_change(program, last, body),
            StatementKind::ForEach(_, container @ Expr { kind: ExprKind::Variable(_), .. }, body) => {
                can_change(program, container, body)
            }
            _ => false,
        };
    });
    let blocks =
        [&program.transformed_data, &program.transformed_parameters, &program.model, &program.generated_quantities];
    blocks
        .into_iter()
        .chain(program.functions.iter().map(|function| &function.body))
        .for_each(|body| walk.statements(body));
    has_moving_end
}

/// Whether an expression may have another value, or another effect, after each pass through `body`.
fn can_change(program: &Program, expr: &Expr, body: &[Statement]) -> bool {
    let mut assigned = Vec::new();
    Walk(|part| assigned.extend(if let Part::Place(place) = part { Some(place.slot) } else { None })).statements(body);
    let mut changes = false;
    let mut walk = Walk(|part| {
        changes |= match part {
            Part::Expr(Expr { kind: ExprKind::Variable(slot), .. }) => assigned.contains(slot),
            Part::Expr(Expr { kind: ExprKind::Target, .. }) => true,
            Part::Use(Callee::User(index), ..) => has_effect(&program.functions[index].name),
            Part::Use(Callee::Library(index), ..) => has_effect(&program.library[index].name),
            _ => false,
        }
    });
    walk.expression(expr);
    changes
}

fn has_effect(function: &str) -> bool {
    ["_rng", "_lp", "_jacobian"].iter().any(|suffix| function.ends_with(suffix))
}

impl Interpreter<'_> {
    /// Runs the passes of a loop inside the level that `break` leaves.
    pub(super) fn in_loop(&mut self, passes: impl FnOnce(&mut Self) -> Result<Flow>) -> Result<Flow> {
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
    pub(super) fn pass(&mut self, runs: Real, body: &[Statement]) -> Result<Option<Flow>> {
        self.budget.step()?;
        let level = self.guards.open(runs);
        let outcome = self.statements(body);
        let none_continued = self.guards.own(level).is(1.0);
        Ok(self.guards.close(outcome)?.ok().filter(|&flow| flow >= Flow::Break && none_continued))
    }

    pub(super) fn for_each(&mut self, id: u32, slot: Slot, container: &Expr, body: &[Statement]) -> Result<Flow> {
        let mut elements = self.elements(container)?;
        let varies = self.varies(container) || self.frame.function.is_some() && self.frame.locals_vary;
        self.in_loop(|this| {
            let mut next = 0;
            while let Some(element) = elements.elements().get(next) {
                this.define(slot, element.clone());
                this.variables[this.frame.base + slot].varies = varies;
                if let Some(flow) = this.pass(Real::ONE, body)? {
                    return Ok(flow);
                }
                if this.marks.has_moving_end[id as usize] {
                    elements = this.elements(container)?;
                }
                next += 1;
            }
            Ok(Flow::Normal)
        })
    }

    /// The elements of a container as an array, in the order in which a loop visits them.
    fn elements(&mut self, container: &Expr) -> Result<Value> {
        Ok(match self.evaluate(container)? {
            array @ Value::Array(_) => array,
            // Stan's manual says column by column, but its compiler goes row by row, and programs were run with that.
            other => Value::array(other.matrix()?.transpose().into_values().into_iter().map(Value::Real)),
        })
    }

    pub(super) fn for_loop(&mut self, id: u32, slot: Slot, ends: [&Expr; 2], body: &[Statement]) -> Result<Flow> {
        let first = graph::pinned(self.scalar(ends[0])?);
        if self.marks.has_moving_end[id as usize] {
            self.define(slot, Value::Int(first));
            return self.open_ended_loop(id, Test::UpToMoving(slot, ends[1]), body);
        }
        let last = graph::pinned(self.scalar(ends[1])?);
        let [least, latest_start] = graph::bounds(first);
        let [earliest_end, most] = graph::bounds(last);
        self.enter(id);
        let (ends_are_known, reached) = (first.known().and(last.known()).is_some(), self.guards.all());
        if ends_are_known && self.row_loop(id, slot, [least, most], body).is_some() {
            return Ok(Flow::Normal);
        }
        let this_loop = || Loop::new(id, Test::UpTo(slot, last), body);
        self.in_loop(|this| {
            // Where the ends are nodes, masked passes keep the counter known, and with it the indices in the body.
            if !(ends_are_known || most - least < MOST_MASKED_PASSES) {
                this.define(slot, Value::Int(first));
                return this.shader_loop(&this_loop(), first.le(last));
            }
            let mut may_try = ends_are_known;
            for int in (least as i64..=most as i64).map(|int| int as f64) {
                this.define(slot, Value::Int(int.into()));
                let is_wasteful = this.guards.all() != reached && most - int > MOST_PASSES_AFTER_EXIT;
                if is_wasteful && std::mem::take(&mut may_try) && this.try_shader_loop(&this_loop())? {
                    break;
                }
                this.enter(id);
                let started = if int < latest_start { first.le(int) } else { Real::ONE };
                let runs = if int > earliest_end { started.and(last.ge(int)) } else { started };
                if let Some(flow) = this.pass(runs, body)? {
                    return Ok(flow);
                }
            }
            Ok(Flow::Normal)
        })
    }

    /// Runs a loop that is tested before each pass.
    pub(super) fn open_ended_loop(&mut self, id: u32, test: Test, body: &[Statement]) -> Result<Flow> {
        let (start, reached, mut may_try) = (self.budget.steps, self.guards.all(), true);
        let this_loop = || Loop::new(id, test, body);
        self.in_loop(|this| {
            while this.budget.steps - start <= MOST_WHILE_STEPS {
                let (holds, may_have_left) = (this.goes_on(id, test)?, this.guards.all() != reached);
                if holds.is(0.0) {
                    return Ok(Flow::Normal);
                }
                // `while (1)` with an exit that depends on a node would never finish unrolling.
                if holds.node().is_some()
                    || may_have_left && matches!(test, Test::While(Expr { kind: ExprKind::Int(_), .. }))
                {
                    return this.shader_loop(&this_loop(), holds);
                }
                if may_have_left && std::mem::take(&mut may_try) && this.try_shader_loop(&this_loop())? {
                    return Ok(Flow::Normal);
                }
                if let Some(flow) = this.pass(Real::ONE, body)? {
                    return Ok(flow);
                }
                this.count(test)?;
            }
            Err(Failure::limit(format!(
                "this loop seems endless: it was stopped at the limit of {MOST_WHILE_STEPS} steps"
            )))
        })
    }
}
