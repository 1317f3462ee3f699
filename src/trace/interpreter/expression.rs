//! Expressions.

use super::{Interpreter, complex};
use crate::graph::Real;
use crate::stan::Type;
use crate::stan::ast::{BinaryOperator, Callee, Expr, ExprKind, Index, Slot};
use crate::trace::guard::{merge, truth};
use crate::trace::index::{self, Selector};
use crate::trace::library::{check, operators};
use crate::trace::{Failure, Matrix, Result, Value, rows};

impl Interpreter<'_> {
    /// The value of an expression.
    #[inline]
    pub fn evaluate(&mut self, expr: &Expr) -> Result<Value> {
        match (&expr.ty, &expr.kind) {
            (Type::Int, _) => self.scalar(expr).map(Value::Int),
            (Type::Real, _) => self.scalar(expr).map(Value::Real),
            (_, ExprKind::Variable(slot)) => Ok(self.variable(*slot).clone()),
            _ => self.compound(expr).map_err(|failure| failure.at(expr.span)),
        }
    }

    /// The value of an int or real. Most of a loop's time goes here, so the common kinds make no [`Value`].
    #[inline]
    pub(super) fn scalar(&mut self, expr: &Expr) -> Result<Real> {
        match expr.kind {
            ExprKind::Int(int) => Ok(f64::from(int).into()),
            ExprKind::Real(real) => Ok(real.into()),
            ExprKind::Variable(slot) => self.variable(slot).real(),
            _ => self.compound_scalar(expr).map_err(|failure| failure.at(expr.span)),
        }
    }

    fn compound_scalar(&mut self, expr: &Expr) -> Result<Real> {
        match &expr.kind {
            ExprKind::Promote(operand) => self.scalar(operand),
            ExprKind::Binary(operator @ (BinaryOperator::And | BinaryOperator::Or), left, right) => {
                self.logical(expr.id, *operator == BinaryOperator::And, left, right)
            }
            ExprKind::Binary(operator, left, right) if matches!(left.ty, Type::Int | Type::Real) => {
                let (left, right) = (self.scalar(left)?, self.scalar(right)?);
                self.enter(expr.id);
                operators::scalar(*operator, matches!(expr.ty, Type::Int), left, right)
            }
            ExprKind::Index(container, indices)
                if let (&ExprKind::Variable(slot), [Index::Single(index)], None) =
                    (&container.kind, &indices[..], &self.own_rows) =>
            {
                let index = Selector::One(self.scalar(index)?);
                self.enter(expr.id);
                index::read_scalar(self.variable(slot), index).map_err(|failure| self.naming(slot, failure))
            }
            _ => self.compound(expr)?.real(),
        }
    }

    #[inline(never)]
    fn compound(&mut self, expr: &Expr) -> Result<Value> {
        if let Some((name, operands)) = complex::operation(expr, &self.program.library) {
            return self.complex_operation(expr, name, &operands);
        }
        let value = match &expr.kind {
            ExprKind::Binary(operator, left, right) => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                self.enter(expr.id);
                operators::binary(*operator, &left, &right)?
            }
            ExprKind::Unary(operator, operand) => {
                let operand = self.evaluate(operand)?;
                self.enter(expr.id);
                operators::unary(*operator, &operand)?
            }
            ExprKind::Index(container, indices) => return self.index(expr.id, container, indices),
            ExprKind::Promote(operand) => promote(self.evaluate(operand)?, &expr.ty),
            ExprKind::Call(call) => self.call(call, expr.id, expr.span)?,
            ExprKind::Conditional(condition, then, otherwise) => {
                return self.conditional(expr.id, condition, then, otherwise);
            }
            _ => self.construct(expr)?,
        };
        if !value.is_scalar() {
            self.budget.made(value.size());
        }
        Ok(value)
    }

    /// The rarer kinds of expression, kept apart so that the stack frame of the others stays small.
    #[inline(never)]
    fn construct(&mut self, expr: &Expr) -> Result<Value> {
        Ok(match &expr.kind {
            ExprKind::Function(Callee::User(index)) => Value::Function(*index),
            ExprKind::Function(Callee::Library(index)) => Value::Function(self.program.functions.len() + index),
            ExprKind::Target if crate::graph::in_loop() || self.own_rows.is_some() => {
                return Err(Failure::untraceable("`target()` is read in a loop whose length depends on a parameter"));
            }
            ExprKind::Target => self.target().into(),
            ExprKind::Array(elements) => Value::array(self.evaluate_all(elements)?),
            ExprKind::Tuple(elements) => Value::tuple(self.evaluate_all(elements)?),
            ExprKind::Row(elements) if expr.ty.has_complex() => Value::array(self.evaluate_all(elements)?),
            ExprKind::Row(elements) => row(&self.evaluate_all(elements)?)?,
            ExprKind::Field(tuple, field) => self.evaluate(tuple)?.elements()[*field].clone(),
            ExprKind::Imaginary(y) => Value::tuple([0.0, *y].map(|part| Real::from(part).into())),
            _ => unreachable!("the callers take the other kinds"),
        })
    }

    fn evaluate_all(&mut self, expressions: &[Expr]) -> Result<Vec<Value>> {
        expressions.iter().map(|expr| self.evaluate(expr)).collect()
    }

    /// The value of an int that must be known.
    pub(super) fn known_int(&mut self, expr: &Expr) -> Result<i64> {
        self.evaluate(expr)?.int().map_err(|failure| failure.at(expr.span))
    }

    /// The value of a condition.
    pub(super) fn condition(&mut self, expr: &Expr) -> Result<Real> {
        Ok(truth(self.scalar(expr)?))
    }

    /// Runs `work` where a node holds. The inner result is a failure that has become a rejection there.
    pub(super) fn under<T>(&mut self, condition: Real, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Result<T>> {
        self.guards.open(condition);
        let outcome = work(self);
        self.guards.close(outcome)
    }

    fn logical(&mut self, id: u32, is_and: bool, left: &Expr, right: &Expr) -> Result<Real> {
        let left = self.condition(left)?;
        let goes_on = if is_and { left } else { !left };
        match goes_on.known() {
            Some(0.0) => Ok(left),
            Some(_) => self.condition(right),
            None => {
                let right = self.under(goes_on, |this| this.condition(right))?.unwrap_or(left);
                self.enter(id);
                Ok(if is_and { left.and(right) } else { left.or(right) })
            }
        }
    }

    fn conditional(&mut self, id: u32, condition: &Expr, then: &Expr, otherwise: &Expr) -> Result<Value> {
        let condition = self.condition(condition)?;
        if let Some(known) = condition.known() {
            return self.evaluate(if known != 0.0 { then } else { otherwise });
        }
        let then = self.under(condition, |this| this.evaluate(then))?;
        self.enter(id);
        let otherwise = self.under(!condition, |this| this.evaluate(otherwise))?;
        self.enter(id);
        match (then, otherwise) {
            (Ok(then), Ok(otherwise)) => merge(condition, &then, &otherwise),
            (then, otherwise) => then.or(otherwise),
        }
    }

    /// Evaluates indices onto the stack of selectors.
    #[inline]
    pub(super) fn push_selectors(&mut self, indices: &[Index]) -> Result<()> {
        for index in indices {
            let selector = match index {
                Index::Single(index) => Selector::One(self.scalar(index)?),
                Index::Multiple(indices) => Selector::Many(self.evaluate(indices)?),
                Index::Range(Some(first), Some(last)) => Selector::between(self.scalar(first)?, self.scalar(last)?)?,
                Index::Range(first, last) => {
                    let mut end = |end: &Option<Expr>| end.as_ref().map(|end| self.known_int(end)).transpose();
                    Selector::Range(end(first)?.unwrap_or(1), end(last)?)
                }
            };
            self.selectors.push(selector);
        }
        Ok(())
    }

    fn index(&mut self, id: u32, container: &Expr, indices: &[Index]) -> Result<Value> {
        let start = self.selectors.len();
        let part = self.push_selectors(indices).and_then(|()| {
            // A variable is read in place, which spares the atomic operations of a clone.
            if let ExprKind::Variable(slot) = container.kind {
                self.enter(id);
                self.aim_at_own_row(slot, start);
                return self.read_variable(slot, start).map_err(|failure| self.naming(slot, failure));
            }
            let container = self.evaluate(container)?;
            self.enter(id);
            let read = if self.own_rows.is_some() { rows::read } else { index::read };
            read(&container, &self.selectors[start..])
        });
        self.selectors.truncate(start);
        part
    }

    /// Where a variable holds just the row that is being recorded, points its selectors, from `start` on, at that.
    #[inline]
    pub(super) fn aim_at_own_row(&mut self, slot: Slot, start: usize) {
        if self.own_rows.as_ref().is_some_and(|own| own.contains(&(self.frame.base + slot))) {
            self.selectors[start] = Selector::One(Real::ONE);
        }
    }

    /// The part of a variable that the selectors from `start` on choose.
    #[inline]
    fn read_variable(&self, slot: Slot, start: usize) -> Result<Value> {
        match self.own_rows {
            None => index::read(self.variable(slot), &self.selectors[start..]),
            Some(_) => self.held(slot).read(&self.selectors[start..]),
        }
    }

    /// Starts a failure's message with the name of a variable.
    #[cold]
    pub(super) fn naming(&self, slot: Slot, failure: Failure) -> Failure {
        let names = self.frame.function.map_or(&self.program.slots, |(index, _)| &self.program.functions[index].slots);
        failure.within(&format!("`{}`", names[slot]))
    }
}

/// Converts the ints that `ty` wants as reals, and the reals that it wants as complex.
pub(super) fn promote(value: Value, ty: &Type) -> Value {
    match (value, ty) {
        (Value::Int(x), Type::Real) => Value::Real(x),
        (Value::Array(elements), Type::Array(ty)) => Value::array(elements.iter().map(|x| promote(x.clone(), ty))),
        (Value::Tuple(fields), Type::Tuple(types)) => {
            Value::tuple(fields.iter().zip(types.iter()).map(|(x, ty)| promote(x.clone(), ty)))
        }
        (value @ (Value::Array(_) | Value::Tuple(_)), _) => value,
        (value, _) if ty.has_complex() => complex::interleave(&value, &value.map(|_| Real::ZERO)),
        (value, _) => value,
    }
}

/// A row vector of scalars, or a matrix of row vectors.
fn row(elements: &[Value]) -> Result<Value> {
    let scalars = elements.iter().flat_map(|element| element.reals().into_owned());
    let Some(Value::RowVector(first)) = elements.first() else { return Ok(Value::row_vector(scalars)) };
    elements.iter().try_for_each(|row| check::same_size("the first row", first.len(), "a later one", row.size()))?;
    Ok(Matrix::new(first.len(), elements.len(), scalars.collect()).transpose().into())
}
