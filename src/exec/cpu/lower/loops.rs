//! Loops: short ones are unrolled, and long ones with a straight-line body take several passes at a time.
//!
//! Each pass that is lowered keeps its own test unless that is proved to hold, so a wrong guess about a loop's
//! counter costs only time.

use naga::{BinaryOperator, Block, Expression, Handle, Statement};

use super::expression::{Item, Kind};
use super::{Lowering, Result, Summary, root};
use crate::exec::cpu::op::Op;
use crate::exec::cpu::ssa::{Node, Value};

/// A loop is unrolled if all its passes hold no more than this many of naga's expressions. Loading a small kernel
/// takes longer than running it, so the first limit is low; the second holds inside a long loop.
const UNROLLED_WEIGHT: u64 = 160;
const HOT_UNROLLED_WEIGHT: u64 = 1600;
const LONG_LOOP: u64 = 16;

/// How many passes are interleaved, and the lengths of a pass for which it pays.
const INTERLEAVED: u32 = 4;
const INTERLEAVED_LENGTHS: std::ops::Range<usize> = 10..800;
/// The least work in a loop that repays the time to compile it four more times.
const INTERLEAVED_WORK: u64 = 1500;

#[derive(Clone, Copy)]
struct Loop<'a> {
    body: &'a Block,
    continuing: &'a Block,
    break_if: Option<Handle<Expression>>,
}

/// The test at the top of a `for` loop, as it stands at some point.
#[derive(Clone, Copy)]
struct Test {
    counter: Value,
    end: Value,
    /// Whether it is `counter < end`, unsigned.
    counts_up: bool,
}

impl Lowering<'_> {
    pub(super) fn repeat(
        &mut self,
        body: &Block,
        continuing: &Block,
        break_if: Option<Handle<Expression>>,
    ) -> Result<()> {
        let (source, mut summary) = (Loop { body, continuing, break_if }, Summary::default());
        [body, continuing].iter().for_each(|part| self.summarise(part, &mut summary));
        let outer = (self.frame.breaks, self.frame.continues, self.heat);
        self.frame.breaks = self.flow.begin();
        let budget = if self.heat >= LONG_LOOP { HOT_UNROLLED_WEIGHT } else { UNROLLED_WEIGHT };
        if let Some(passes) =
            self.passes_left(source)?.filter(|&passes| passes <= 1 || passes * summary.weight <= budget)
        {
            for _ in 0..=passes {
                if self.flow.reachable && self.passes_left(source)?.is_some() {
                    self.pass(source)?;
                }
            }
        }
        if self.flow.reachable {
            let carried = self.carried(&summary)?;
            let bound =
                self.test(source)?.map(|test| self.flow.builder.bound(test.end)).filter(|&bound| bound < u32::MAX / 2);
            let passes = self.passes_left(source)?.or(bound.map(u64::from)).unwrap_or(1);
            self.heat = self.heat.saturating_mul(passes);
            self.flow.begin_loop(carried.clone());
            let start = self.flow.builder.program.nodes.len();
            self.pass(source)?;
            if self.is_worth_interleaving(start, passes) {
                self.interleaved(source, carried)?;
            }
            self.flow.end_loop();
        }
        self.flow.end();
        (self.frame.breaks, self.frame.continues, self.heat) = outer;
        Ok(())
    }

    /// The variables that a loop may assign to.
    fn carried(&mut self, summary: &Summary) -> Result<Vec<usize>> {
        let mut pointers: Vec<Item> =
            summary.privates.iter().map(|global| self.privates[global.index()].clone()).collect();
        for &pointer in &summary.pointers {
            pointers.push(self.item(root(self.frame.expressions, pointer))?);
        }
        let mut carried: Vec<usize> = pointers.iter().flat_map(|pointer| self.slots(pointer)).collect();
        carried.sort_unstable();
        carried.dedup();
        Ok(carried)
    }

    fn pass(&mut self, source: Loop) -> Result<()> {
        self.frame.continues = self.flow.begin();
        self.block(source.body)?;
        self.flow.end();
        self.block(source.continuing)?;
        if let Some(condition) = source.break_if.filter(|_| self.flow.reachable) {
            let condition = self.condition(condition)?;
            self.flow.exit_if(self.frame.breaks, condition, true);
        }
        Ok(())
    }

    fn test(&mut self, Loop { body, .. }: Loop) -> Result<Option<Test>> {
        let (operands, rest) =
            body.split_at(body.iter().take_while(|first| matches!(first, Statement::Emit(_))).count());
        let Some(Statement::If { condition, .. }) = rest.first() else { return Ok(None) };
        let Expression::Binary { op, left, right } = self.frame.expressions[*condition] else { return Ok(None) };
        self.block(operands)?;
        let ((counter, kind), (end, _)) = (self.scalar(left)?, self.scalar(right)?);
        let counts_up = op == BinaryOperator::Less && kind == Kind::Unsigned;
        Ok(matches!(kind, Kind::Unsigned | Kind::Signed).then_some(Test { counter, end, counts_up }))
    }

    /// The distance from the counter to the end, if it is a constant.
    fn passes_left(&mut self, source: Loop) -> Result<Option<u64>> {
        Ok(self.test(source)?.and_then(|test| {
            let [(x, i), (y, j)] = [test.counter, test.end].map(|value| self.flow.builder.affine(value));
            (x == y).then_some((i as i32).abs_diff(j as i32).into())
        }))
    }

    /// Judges a loop by the one pass from node `start` on.
    fn is_worth_interleaving(&self, start: usize, passes: u64) -> bool {
        let program = &self.flow.builder.program;
        let test = program.nodes[start..].iter().position(|node| matches!(node, Node::Exit { .. }));
        let length = test.and_then(|test| program.straight_length((start + test + 1) as Value)).unwrap_or(0);
        let enough =
            passes >= 4 * u64::from(INTERLEAVED) && self.heat.saturating_mul(length as u64) >= INTERLEAVED_WORK;
        self.flow.reachable && enough && INTERLEAVED_LENGTHS.contains(&length)
    }

    /// An inner loop that takes several passes at a time while that many are left. The outer loop takes the rest.
    fn interleaved(&mut self, source: Loop, carried: Vec<usize>) -> Result<()> {
        let Some(Test { end, counts_up: true, .. }) = self.test(source)? else { return Ok(()) };
        let raised = self.flow.builder.with_int(Op::IntMaximum, end, INTERLEAVED - 1);
        let limit = self.flow.builder.with_int(Op::IntSubtract, raised, INTERLEAVED - 1);
        let block = self.flow.begin();
        self.flow.begin_loop(carried);
        let counter = self.test(source)?.map_or(end, |test| test.counter);
        let room = self.flow.builder.binary(Op::IntLess, counter, limit);
        self.flow.exit_if(block, room, false);
        self.flow.builder.assume_room(counter, INTERLEAVED, end);
        let start = self.flow.builder.begin_pass();
        for _ in 0..INTERLEAVED {
            self.flow.builder.begin_pass();
            self.pass(source)?;
        }
        self.flow.builder.interleave(start);
        self.flow.end_loop();
        self.flow.end();
        Ok(())
    }
}
