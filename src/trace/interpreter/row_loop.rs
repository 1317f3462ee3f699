//! Long `for` loops whose passes do not depend on one another. One pass is recorded, with a column for its counter.

use std::collections::BTreeMap;

use super::vectorised::FEWEST_ROWS;
use super::{Interpreter, Variable};
use crate::graph::{self, Column, Cone, Real};
use crate::stan::Type;
use crate::stan::ast::{Access, BinaryOperator, Expr, ExprKind, Index, Slot, Statement, StatementKind};
use crate::trace::Value;
use crate::trace::rows::{Held, Set};
use crate::trace::walk::{Part, Walk};

/// What the passes do with an outer variable that they assign to.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Each reads and writes only the row that its counter names.
    OwnRow,
    /// They add to it, and never read it.
    Sum,
    /// Each must overwrite it before reading it.
    Scratch,
}

/// How often a loop's body names a variable.
#[derive(Default)]
struct Mentions {
    reads: usize,
    writes: usize,
    /// The reads and writes whose first index is the counter.
    of_own_row: usize,
    additions: usize,
    is_declared: bool,
}

/// What one set of rows came to.
struct Outcome {
    target: Real,
    /// For each variable its row, its increase, or its value if the last pass is in this set.
    values: Vec<Option<Set>>,
}

/// The outer variables that a body assigns to, unless it can end the loop. `is_exact` tells of a statement's `id`.
fn roles(counter: Slot, body: &[Statement], is_exact: impl Fn(u32) -> bool) -> Option<Vec<(Slot, Role)>> {
    let is_own = |indices: &[Index]| matches!(indices, [Index::Single(Expr { kind: ExprKind::Variable(slot), .. }), ..] if *slot == counter);
    let (mut all, mut may_end) = (BTreeMap::<Slot, Mentions>::new(), false);
    Walk(|part| match part {
        Part::Expr(Expr { kind: ExprKind::Variable(slot), .. }) => all.entry(*slot).or_default().reads += 1,
        Part::Expr(Expr { kind: ExprKind::Index(container, indices), .. })
            if let ExprKind::Variable(slot) = container.kind =>
        {
            all.entry(slot).or_default().of_own_row += usize::from(is_own(indices));
        }
        Part::Place(place) => {
            let mentions = all.entry(place.slot).or_default();
            mentions.writes += 1;
            mentions.of_own_row += usize::from(matches!(&place.path[..], [Access::Index(it), ..] if is_own(it)));
        }
        Part::Statement(Statement { id, kind, .. }) => match kind {
            StatementKind::Assign(place, Some(BinaryOperator::Add | BinaryOperator::Subtract), _) => {
                let is_free = place.path.is_empty() && place.ty == Type::Real && !is_exact(*id);
                all.entry(place.slot).or_default().additions += usize::from(is_free);
            }
            StatementKind::Declare(declaration) => all.entry(declaration.slot).or_default().is_declared = true,
            StatementKind::Break | StatementKind::Return(_) => may_end = true,
            _ => {}
        },
        _ => {}
    })
    .statements(body);
    let role = |mentions: &Mentions| match mentions.reads + mentions.writes {
        all if all == mentions.of_own_row => Role::OwnRow,
        all if all == mentions.additions => Role::Sum,
        _ => Role::Scratch,
    };
    let assigned = all.iter().filter(|(_, mentions)| mentions.writes > 0 && !mentions.is_declared);
    (!may_end).then(|| assigned.map(|(&slot, mentions)| (slot, role(mentions))).collect())
}

impl Interpreter<'_> {
    /// Records a loop between known ends as arrays. If it cannot, all is left as it was.
    pub(super) fn row_loop(&mut self, id: u32, counter: Slot, ends: [f64; 2], body: &[Statement]) -> Option<()> {
        let count = (ends[1] - ends[0] + 1.0) as usize;
        if count < FEWEST_ROWS || !self.may_have_arrays(id) {
            return None;
        }
        let roles = roles(counter, body, |id| self.frame.is_exact || self.is_exact[id as usize])?;
        let before = Vec::from_iter(roles.iter().map(|&(slot, _)| self.variables[self.frame.base + slot].clone()));
        let mut own = roles.iter().zip(&before).filter(|(role, _)| role.1 == Role::OwnRow);
        if own.any(|(_, variable)| ends[0] != 1.0 || variable.value.count() != Some(count)) {
            return None;
        }
        let earlier_terms = std::mem::take(&mut self.terms);
        let sets = self.over_rows(id, (ends[0], count), |this, index, rows| {
            this.terms.clear();
            this.enter(id);
            this.open_pass(&roles, &before, index)?;
            this.define(counter, Value::Int(index));
            this.in_loop(|this| this.pass(Real::ONE, body).map(|_| super::Flow::Normal)).ok()?;
            this.enter(id);
            graph::with_exactness(false, || this.close_pass(&roles, index, rows, graph::bounds(index)[1] == ends[1]))
        });
        self.terms = earlier_terms;
        for (&(slot, _), variable) in roles.iter().zip(before) {
            self.variables[self.frame.base + slot] = variable;
        }
        let sets = sets?;
        self.terms.extend(sets.iter().map(|set| set.target));
        for (at, &(slot, role)) in roles.iter().enumerate() {
            let held = &mut self.variables[self.frame.base + slot].value;
            let mut sets = sets.iter().filter_map(|set| set.values[at].clone());
            *held = match role {
                Role::OwnRow => Held::of_sets(sets.collect()),
                Role::Sum => {
                    let increases = sets.map(|set| set.row.reals()[0]);
                    Held::Whole(graph::with_exactness(false, || graph::sum(increases) + held.whole().reals()[0]).into())
                }
                Role::Scratch => Held::Whole(sets.next().expect("one set has the last pass").row),
            };
        }
        Some(())
    }

    /// Gives the variables what a pass should find in them.
    fn open_pass(&mut self, roles: &[(Slot, Role)], before: &[Variable], index: Real) -> Option<()> {
        for (&(slot, role), variable) in roles.iter().zip(before) {
            self.variables[self.frame.base + slot].value = Held::Whole(match (role, &variable.value) {
                (Role::OwnRow, held) => held.select(index).ok()?,
                (Role::Sum, _) => Real::ZERO.into(),
                // An empty container would take the size of what an earlier pass assigned.
                (Role::Scratch, Held::Whole(value)) if !value.shape().contains(&0) => {
                    value.refill(&mut std::iter::repeat(graph::unavailable()))
                }
                (Role::Scratch, _) => return None,
            });
        }
        let own = roles.iter().filter(|role| role.1 == Role::OwnRow);
        self.own_rows = Some(own.map(|role| self.frame.base + role.0).collect());
        Some(())
    }

    fn close_pass(&mut self, roles: &[(Slot, Role)], index: Real, rows: usize, has_last: bool) -> Option<Outcome> {
        let mut values = Vec::new();
        for &(slot, role) in roles {
            let value = self.variable(slot);
            let scalars = value.reals();
            if scalars.iter().copied().any(graph::is_unavailable) {
                return None;
            }
            let kept = match role {
                Role::OwnRow => Some(value.clone()),
                Role::Sum => Some(graph::as_part(slot, || graph::total(scalars[0], rows)).into()),
                Role::Scratch if has_last => {
                    let last = Column::stored(vec![rows as f64 - 1.0]);
                    Some(value.refill(&mut Cone::of(&scalars).select(&last).into_iter()))
                }
                Role::Scratch => None,
            };
            values.push(kept.map(|row| Set { index, count: rows, row }));
        }
        Some(Outcome { target: graph::total(graph::sum(self.terms.drain(..)), rows), values })
    }
}
