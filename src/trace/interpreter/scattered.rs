//! Assignments in generated quantities at indices that depend on the draw.

use std::rc::Rc;

use super::Interpreter;
use super::vectorised::is_scalar;
use crate::graph::{self, select};
use crate::stan::ast::{Access, BinaryOperator, Expr, ExprKind, Index, Place};
use crate::trace::index::Selector;
use crate::trace::rows::Held;
use crate::trace::tally::Tally;
use crate::trace::{Result, Value};

/// The `amount` of `x[k] = x[k] + amount`, which is `x[k] += amount` as older programs write it.
pub fn amount_added<'a>(place: &Place, value: &'a Expr) -> Option<&'a Expr> {
    let ExprKind::Binary(BinaryOperator::Add, left, amount) = &value.kind else { return None };
    let ([Access::Index(written)], ExprKind::Index(container, read)) = (&place.path[..], &left.kind) else {
        return None;
    };
    let is_same_index = |pair: (&Index, &Index)| matches!(pair, (Index::Single(x), Index::Single(y)) if is_same(x, y));
    let is_place = matches!(container.kind, ExprKind::Variable(slot) if slot == place.slot)
        && written.len() == read.len()
        && written.iter().zip(read).all(is_same_index);
    (is_place && is_scalar(&place.ty)).then_some(amount)
}

/// Whether two expressions are the same variable, or the same element of one.
fn is_same(first: &Expr, second: &Expr) -> bool {
    match (&first.kind, &second.kind) {
        (ExprKind::Variable(x), ExprKind::Variable(y)) => x == y,
        (ExprKind::Index(x, i), ExprKind::Index(y, j)) => {
            is_same(x, y) && matches!((&i[..], &j[..]), ([Index::Single(i)], [Index::Single(j)]) if is_same(i, j))
        }
        _ => false,
    }
}

impl Interpreter<'_> {
    /// Whether one of the selectors from `start` on is a node.
    #[inline]
    pub(super) fn is_scattered(&self, start: usize) -> bool {
        self.selectors[start..].iter().any(|selector| matches!(selector, Selector::One(at) if at.node().is_some()))
    }

    /// Assigns at such a place.
    pub(super) fn scatter(
        &mut self,
        place: &Place,
        start: usize,
        operator: Option<BinaryOperator>,
        value: Value,
    ) -> Result<()> {
        if operator == Some(BinaryOperator::Add) && is_scalar(&place.ty) && self.tally(place, start, &value)? {
            return Ok(());
        }
        let before = graph::size();
        self.update(place, start, operator, value)?;
        self.budget.masked(graph::size() - before)
    }

    /// Lists an addition, and says whether it could.
    fn tally(&mut self, place: &Place, start: usize, amount: &Value) -> Result<bool> {
        if graph::in_loop() {
            return Ok(false);
        }
        let variable = &mut self.variables[self.frame.base + place.slot];
        if !matches!(&variable.value, Held::Tally(tally) if !tally.is_closed()) {
            let Some(tally) = Tally::new(variable.value.whole()) else { return Ok(false) };
            self.budget.masked(variable.value.whole().size())?;
            variable.value = Held::Tally(Rc::new(tally));
        }
        let Held::Tally(tally) = &mut variable.value else { unreachable!("it has just been made one") };
        let amount = select(self.guards.since(variable.depth), amount.real()?, 0.0);
        Rc::make_mut(tally).add(&self.selectors[start..], amount)
    }
}
