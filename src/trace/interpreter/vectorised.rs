//! Vectorised operations on long containers, which are recorded for one row that stands for them all.
//!
//! It is only ever an attempt. Whatever goes wrong in one, the operation is then done element by element, which also
//! words any error.

use super::Interpreter;
use crate::graph::{self, Column, Real};
use crate::stan::ast::{BinaryOperator, Call, Callee, Expr, ExprKind, Slot, UnaryOperator};
use crate::stan::{Span, Type};
use crate::trace::library::{Rowwise, operators};
use crate::trace::rows::{Held, Set};
use crate::trace::{Result, Value, index};

/// Fewer rows than this are compiled one by one in about a millisecond.
pub const FEWEST_ROWS: usize = 2000;

impl Interpreter<'_> {
    /// Whether the expression or statement with this `id` may be recorded as arrays.
    #[inline]
    pub(super) fn may_have_arrays(&self, id: u32) -> bool {
        self.has_arrays && self.own_rows.is_none() && !self.declined.contains(&id) && !graph::in_loop()
    }

    /// [`graph::over_rows`], for the rows from `first` on. What is declined once is not tried again.
    pub(super) fn over_rows<T>(
        &mut self,
        id: u32,
        (first, count): (f64, usize),
        mut record: impl FnMut(&mut Self, Real, usize) -> Option<T>,
    ) -> Option<Vec<T>> {
        self.own_rows = Some(Vec::new());
        let counter = Column::new(count, move |row| first + row as f64);
        let recorded = graph::over_rows(counter, |index, rows| record(self, index, rows));
        self.own_rows = None;
        self.declined.extend(recorded.is_none().then_some(id));
        recorded
    }

    /// The value of an expression, as rows if it suits them.
    pub(super) fn hold(&mut self, expr: &Expr) -> Result<Held> {
        if !self.has_arrays || is_scalar(&expr.ty) || expr.ty.has_complex() {
            return self.evaluate(expr).map(Held::Whole);
        }
        let held = match &expr.kind {
            ExprKind::Variable(slot) => Ok(self.held(*slot).clone()),
            ExprKind::Binary(operator, left, right) if !left.ty.has_complex() && !right.ty.has_complex() => {
                let operands = [self.hold(left)?, self.hold(right)?];
                self.operate(expr.id, *operator, &operands, [&left.ty, &right.ty])
            }
            ExprKind::Unary(UnaryOperator::Negate, operand) => {
                let operand = self.hold(operand)?;
                self.vectorised(expr.id, Some(Rowwise::EACH), &[operand], |_, operand| {
                    operators::unary(UnaryOperator::Negate, &operand[0])
                })
            }
            ExprKind::Call(call) if let Some(rowwise) = self.rowwise(call) => {
                self.vectorised_call(call, rowwise, expr.id, expr.span)
            }
            ExprKind::Call(call) if let Some(index) = self.takes_rows(call) => {
                self.call_with_rows(index, call, expr.id, expr.span)
            }
            _ => return self.evaluate(expr).map(Held::Whole),
        };
        held.map_err(|failure| failure.at(expr.span))
    }

    /// Applies an operator of two operands, which have these types.
    pub(super) fn operate(
        &mut self,
        id: u32,
        operator: BinaryOperator,
        operands: &[Held; 2],
        types: [&Type; 2],
    ) -> Result<Held> {
        use BinaryOperator::*;
        let rowwise = match (operator, types) {
            (Multiply, [Type::Matrix, Type::Vector | Type::Matrix]) => Some(Rowwise::EACH.sharing(1)),
            (Multiply, _) if types.into_iter().any(is_scalar) => Some(Rowwise::EACH),
            (Divide, [left, right]) if is_scalar(right) || is_scalar(left) => Some(Rowwise::EACH),
            (Add | Subtract | ElementMultiply | ElementDivide | ElementPower, _) => Some(Rowwise::EACH),
            _ => None,
        };
        self.vectorised(id, rowwise, operands, |_, operands| operators::binary(operator, &operands[0], &operands[1]))
    }

    /// How a call treats rows, if it is given containers and treats each row apart.
    #[inline]
    pub(super) fn rowwise(&self, call: &Call) -> Option<Rowwise> {
        let Callee::Library(index) = call.callee else { return None };
        let types = || call.arguments.iter().map(|argument| &argument.ty);
        let rowwise = self.marks.rowwise[index].filter(|_| self.has_arrays)?;
        (!types().all(is_scalar) && !types().any(Type::has_complex)).then_some(rowwise)
    }

    /// The value of a call that only measures a variable of rows, which need not be unrolled for that.
    #[inline]
    pub(super) fn size_of_rows(&self, call: &Call) -> Option<usize> {
        let (Callee::Library(index), [Expr { kind: ExprKind::Variable(slot), ty, .. }]) =
            (call.callee, &call.arguments[..])
        else {
            return None;
        };
        let held @ Held::Rows(_) = self.held(*slot) else { return None };
        match (self.program.library[index].name.as_str(), ty) {
            ("rows", Type::Vector | Type::Matrix)
            | ("size" | "num_elements", Type::Vector | Type::RowVector)
            | ("size", Type::Array(_)) => held.count(),
            ("cols", Type::RowVector | Type::Matrix) => held.shape().pop(),
            _ => None,
        }
    }

    pub(super) fn vectorised_call(&mut self, call: &Call, rowwise: Rowwise, id: u32, span: Span) -> Result<Held> {
        let arguments = call.arguments.iter().map(|argument| self.hold(argument)).collect::<Result<Vec<_>>>()?;
        self.vectorised(id, Some(rowwise), &arguments, |this, arguments| {
            this.call_as_written(call, arguments, id, span)
        })
    }

    /// Does `work` on one row of the operands if it can, and otherwise on the whole of them.
    pub(super) fn vectorised(
        &mut self,
        id: u32,
        rowwise: Option<Rowwise>,
        operands: &[Held],
        mut work: impl FnMut(&mut Self, &[Value]) -> Result<Value>,
    ) -> Result<Held> {
        if let Some(held) = rowwise.and_then(|rowwise| self.on_one_row(id, rowwise, operands, &mut work)) {
            return Ok(held);
        }
        let operands = Vec::from_iter(operands.iter().map(|operand| operand.whole().clone()));
        self.enter(id);
        let value = work(self, &operands)?;
        self.budget.made(value.size());
        Ok(Held::Whole(value))
    }

    fn on_one_row(
        &mut self,
        id: u32,
        rowwise: Rowwise,
        operands: &[Held],
        work: &mut impl FnMut(&mut Self, &[Value]) -> Result<Value>,
    ) -> Option<Held> {
        let count_of = |at: usize| operands[at].count().filter(|_| !rowwise.shares(at));
        let mut counts = (0..operands.len()).filter_map(count_of);
        let count = counts.next().filter(|&count| count >= FEWEST_ROWS && self.may_have_arrays(id))?;
        if counts.any(|other| other != count) || operands.iter().all(Held::is_known) {
            return None;
        }
        let sets = self.over_rows(id, (1.0, count), |this, index, rows| {
            this.enter(id);
            let row = |(at, operand): (usize, &Held)| match count_of(at) {
                Some(_) => operand.select(index).ok(),
                None => Some(operand.whole().clone()),
            };
            let operands = operands.iter().enumerate().map(row).collect::<Option<Vec<_>>>()?;
            let row = match work(this, &operands).ok()? {
                // `rows_dot_product` takes a row vector for a single row.
                Value::Vector(_) if matches!(operands[0], Value::RowVector(_)) => return None,
                row if !rowwise.is_summed => row,
                // A sum of discrete numbers may be compared, and then its order matters.
                Value::Real(term) if !graph::is_discrete(term) || graph::is_datum(term) => {
                    graph::total(term, rows).into()
                }
                _ => return None,
            };
            Some(Set { index, count: rows, row })
        })?;
        if !rowwise.is_summed {
            return Some(Held::of_sets(sets));
        }
        let totals = sets.iter().filter_map(|set| set.row.real().ok());
        Some(Held::Whole(graph::with_exactness(false, || graph::sum(totals)).into()))
    }

    /// Assigns to a whole variable, wherever the statement is reached.
    pub(super) fn store_held(&mut self, slot: Slot, new: Held) -> Result<()> {
        let variable = &mut self.variables[self.frame.base + slot];
        let mask = self.guards.since(variable.depth);
        let has_rows = [&new, &variable.value].iter().any(|held| matches!(held, Held::Rows(_)));
        if has_rows && mask.is(1.0) && new.shape() == variable.value.shape() {
            variable.value = new;
            return Ok(());
        }
        index::write(variable.value.whole_mut(), &[], new.whole().clone(), mask)
    }
}

pub fn is_scalar(ty: &Type) -> bool {
    matches!(ty, Type::Int | Type::Real)
}
