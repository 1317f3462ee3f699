//! Expressions other than calls.

use super::{Checker, Result, Role, fail};
use crate::stan::ast::{BinaryOperator, Expr, ExprKind, Index, Slot, UnaryOperator};
use crate::stan::syntax::{self, Block, Name};
use crate::stan::{Diagnostic, Span, Type};

/// The library functions whose types an operator has.
fn functions(operator: BinaryOperator) -> &'static [&'static str] {
    use BinaryOperator::*;
    match operator {
        Add | Subtract | ElementMultiply | ElementDivide => &["add"],
        Multiply => &["multiply"],
        Divide => &["divide", "mdivide_right"],
        IntDivide | Modulo | Or | And => &["modulus"],
        LeftDivide => &["mdivide_left"],
        Power | ElementPower => &["pow"],
        Equal | NotEqual => &["logical_eq"],
        Less | LessOrEqual | Greater | GreaterOrEqual => &["logical_lt"],
    }
}

impl<'a> Checker<'a> {
    pub(super) fn expression(&mut self, source: &'a syntax::Expr<'a>) -> Result<Expr> {
        use syntax::ExprKind as Syntax;
        let span = source.span;
        let (ty, kind) = match &source.kind {
            Syntax::Int(value) => (Type::Int, ExprKind::Int(*value)),
            Syntax::Real(value) => (Type::Real, ExprKind::Real(*value)),
            Syntax::Imaginary(value) => (Type::Complex, ExprKind::Imaginary(*value)),
            Syntax::Name(name) => {
                let slot = self.variable(*name)?;
                (self.variables[slot].ty.clone(), ExprKind::Variable(slot))
            }
            Syntax::Target => self.target(span)?,
            Syntax::Plus(operand) => return Ok(self.unary("plus", "+", operand)?.1),
            Syntax::Unary(operator, operand) => {
                let (ty, operand) = match operator {
                    UnaryOperator::Negate => self.unary("minus", "-", operand)?,
                    UnaryOperator::Not => self.unary("logical_negation", "!", operand)?,
                    UnaryOperator::Transpose => self.unary("transpose", "'", operand)?,
                };
                (ty, ExprKind::Unary(*operator, Box::new(operand)))
            }
            Syntax::Binary(operator, symbol, operands) => {
                let mut operand = |source| match (operator, self.expression(source)?) {
                    (BinaryOperator::And | BinaryOperator::Or, value) => self.truth(value),
                    (_, value) => Ok(value),
                };
                let operands = [operand(&operands[0])?, operand(&operands[1])?];
                let (ty, [left, right]) = self.binary(*operator, *symbol, operands)?;
                (ty, ExprKind::Binary(*operator, Box::new(left), Box::new(right)))
            }
            Syntax::Conditional(parts) => self.conditional(parts)?,
            Syntax::Call(call) if let Some(checked) = self.older_expression(call)? => checked,
            Syntax::Call(call) => {
                let (ty, checked) = self.call(call, span)?;
                if ty == Type::Void {
                    return fail(span, format!("`{}` returns nothing", call.name.text), "call it as a statement");
                }
                (ty, ExprKind::Call(checked))
            }
            Syntax::Array(items) => {
                let (element, items) = self.unify(items, None)?;
                (element.array(1), ExprKind::Array(items))
            }
            Syntax::Row(items) => self.row(items, span)?,
            Syntax::Tuple(items) => {
                let items = self.expressions(items)?;
                (Type::Tuple(items.iter().map(|item| item.ty.clone()).collect()), ExprKind::Tuple(items))
            }
            Syntax::Index(base, indices) => {
                let (base, indices) = (self.expression(base)?, self.indices(indices)?);
                (indexed_type(&base.ty, &indices, span)?, ExprKind::Index(Box::new(base), indices))
            }
            Syntax::Field(base, position) => {
                let base = self.expression(base)?;
                (field_type(&base.ty, *position, span)?, ExprKind::Field(Box::new(base), position - 1))
            }
        };
        self.node(span, ty, kind)
    }

    pub(super) fn target(&self, span: Span) -> Result<(Type, ExprKind)> {
        if self.block != Block::TransformedParameters || self.in_global_size {
            self.require_target(span, "`target()`")?;
        }
        Ok((Type::Real, ExprKind::Target))
    }

    fn expressions(&mut self, sources: &'a [syntax::Expr<'a>]) -> Result<Vec<Expr>> {
        sources.iter().map(|source| self.expression(source)).collect()
    }

    pub(super) fn variable(&self, name: Name) -> Result<Slot> {
        let slot = *self.visible.get(name.text).ok_or_else(|| self.unknown_variable(name))?;
        if self.in_global_size && self.variables[slot].block >= Block::Parameters {
            let message = format!("this size depends on `{}`, which changes from draw to draw", name.text);
            return fail(name.span, message, "compute the size in `transformed data`");
        }
        Ok(slot)
    }

    /// Converts a value to a type that it is known to promote to.
    pub(super) fn promote(&mut self, value: Expr, wanted: &Type) -> Result<Expr> {
        match value.kind {
            _ if value.ty == *wanted => Ok(value),
            ExprKind::Int(int) if *wanted == Type::Real => {
                Ok(Expr { ty: Type::Real, kind: ExprKind::Real(int.into()), ..value })
            }
            _ => self.node(value.span, wanted.clone(), ExprKind::Promote(Box::new(value))),
        }
    }

    /// Checks an expression whose value, described by `what`, must have or promote to a type.
    pub(super) fn typed(&mut self, source: &'a syntax::Expr<'a>, wanted: &Type, what: &str) -> Result<Expr> {
        let value = self.expression(source)?;
        if value.ty.promotions(wanted).is_none() {
            let message = format!("{what} must have type `{wanted}`, but this has type `{}`", value.ty);
            return Err(Diagnostic { span: value.span, message, help: conversion(&value.ty, wanted) });
        }
        self.promote(value, wanted)
    }

    pub(super) fn condition(&mut self, source: &'a syntax::Expr<'a>) -> Result<Expr> {
        let value = self.expression(source)?;
        let value = self.truth(value)?;
        if value.ty != Type::Int {
            let message = format!("a condition must have type `int`, but this has type `{}`", value.ty);
            return fail(value.span, message, "compare a number with something, as in `x != 0`");
        }
        Ok(value)
    }

    fn unary(&mut self, function: &str, symbol: &str, operand: &'a syntax::Expr<'a>) -> Result<(Type, Expr)> {
        let operand = self.expression(operand)?;
        let operand = if symbol == "!" { self.truth(operand)? } else { operand };
        match self.match_library(function, std::slice::from_ref(&operand)) {
            Ok(found) => Ok((found.returns, operand)),
            Err(_) => Err(Diagnostic::new(operand.span, format!("`{symbol}` cannot be applied to `{}`", operand.ty))),
        }
    }

    /// The type of an operator's result, and its operands promoted.
    pub(super) fn binary(
        &mut self,
        operator: BinaryOperator,
        symbol: Name,
        operands: [Expr; 2],
    ) -> Result<(Type, [Expr; 2])> {
        let found = functions(operator).iter().find_map(|function| self.match_library(function, &operands).ok());
        let [left, right] = operands;
        let Some(found) = found else {
            let message = format!("`{}` cannot be applied to `{}` and `{}`", symbol.text, left.ty, right.ty);
            let help = match (operator, &left.ty, &right.ty) {
                (_, Type::Array(_), _) | (_, _, Type::Array(_)) => {
                    Some("arrays have no arithmetic: use `to_vector`, or a loop")
                }
                (BinaryOperator::Multiply, a, b) if a == b => {
                    Some("`.*` multiplies element by element; see also `dot_product`")
                }
                (BinaryOperator::Divide, a, b) if a == b => Some("`./` divides element by element"),
                (_, Type::Vector, Type::RowVector) | (_, Type::RowVector, Type::Vector) => {
                    Some("transpose one with `'`")
                }
                (BinaryOperator::Modulo, ..) => Some("`fmod` takes reals"),
                _ => None,
            };
            return Err(Diagnostic { span: symbol.span, message, help: help.map(String::from) });
        };
        Ok((found.returns, [self.promote(left, &found.wanted[0])?, self.promote(right, &found.wanted[1])?]))
    }

    pub(super) fn conditional(&mut self, parts: &'a [syntax::Expr<'a>; 3]) -> Result<(Type, ExprKind)> {
        // Unlike `if`, this never took a real.
        let condition = self.typed(&parts[0], &Type::Int, "a condition")?;
        let (ty, mut arms) = self.unify(&parts[1..], None)?;
        let (otherwise, then) = (arms.remove(1), arms.remove(0));
        Ok((ty, ExprKind::Conditional(Box::new(condition), Box::new(then), Box::new(otherwise))))
    }

    /// Promotes expressions to their common type. If they are ints, it is `ints`, when that is given.
    fn unify(&mut self, sources: &'a [syntax::Expr<'a>], ints: Option<Type>) -> Result<(Type, Vec<Expr>)> {
        let items = self.expressions(sources)?;
        let first = items.first().map_or(Type::Int, |item| item.ty.clone());
        let ty = items.iter().try_fold(first, |ty, item| {
            let mismatch = || format!("this has type `{}`, but must match the `{ty}` before it", item.ty);
            ty.common(&item.ty).ok_or_else(|| Diagnostic::new(item.span, mismatch()))
        })?;
        let ty = ints.filter(|_| ty == Type::Int).unwrap_or(ty);
        let items = items.into_iter().map(|item| self.promote(item, &ty)).collect::<Result<_>>()?;
        Ok((ty, items))
    }

    fn row(&mut self, items: &'a [syntax::Expr<'a>], span: Span) -> Result<(Type, ExprKind)> {
        let (element, items) = self.unify(items, Some(Type::Real))?;
        let ty = match element {
            Type::Real => Type::RowVector,
            Type::Complex => Type::ComplexRowVector,
            Type::RowVector => Type::Matrix,
            Type::ComplexRowVector => Type::ComplexMatrix,
            other => {
                return fail(
                    span,
                    format!("`[...]` cannot hold `{other}`"),
                    "it takes scalars or row vectors; `{...}` makes an array",
                );
            }
        };
        Ok((ty, ExprKind::Row(items)))
    }

    pub(super) fn indices(&mut self, sources: &'a [syntax::Index<'a>]) -> Result<Vec<Index>> {
        let check = |source: &'a syntax::Index<'a>| match source {
            syntax::Index::Range(from, to) => {
                let mut end = |end: &'a Option<_>| {
                    end.as_ref().map(|end| self.typed(end, &Type::Int, "a range's end")).transpose()
                };
                Ok(Index::Range(end(from)?, end(to)?))
            }
            syntax::Index::Value(value) => {
                let value = self.expression(value)?;
                match value.ty.peel() {
                    (Type::Int, 0) => Ok(Index::Single(value)),
                    (Type::Int, 1) => Ok(Index::Multiple(value)),
                    _ => fail(
                        value.span,
                        format!("an index cannot have type `{}`", value.ty),
                        "use an int, an `array[] int` or a range",
                    ),
                }
            }
        };
        sources.iter().map(check).collect()
    }

    /// Whether a value counts as data, for an argument marked `data`. As in Stan, this goes by where variables are
    /// declared: a function's locals never count, and ints always do.
    pub(super) fn is_data(&self, value: &Expr) -> bool {
        if self.block == Block::GeneratedQuantities || !value.ty.any_leaf(&|leaf| *leaf != Type::Int) {
            return true;
        }
        match &value.kind {
            ExprKind::Int(_) | ExprKind::Real(_) | ExprKind::Imaginary(_) | ExprKind::Function(_) => true,
            ExprKind::Target => false,
            ExprKind::Variable(slot) => {
                let variable = &self.variables[*slot];
                matches!(variable.block, Block::Data | Block::TransformedData)
                    || variable.role == Role::Argument { data_only: true }
            }
            ExprKind::Promote(inner) | ExprKind::Unary(_, inner) | ExprKind::Index(inner, _) => self.is_data(inner),
            ExprKind::Field(tuple, position) => self.is_data_field(tuple, *position),
            ExprKind::Binary(_, left, right) | ExprKind::Conditional(_, left, right) => {
                self.is_data(left) && self.is_data(right)
            }
            ExprKind::Call(call) => call.arguments.iter().all(|argument| self.is_data(argument)),
            ExprKind::Array(items) | ExprKind::Row(items) | ExprKind::Tuple(items) => {
                items.iter().all(|item| self.is_data(item))
            }
        }
    }

    pub(super) fn is_data_field(&self, tuple: &Expr, position: usize) -> bool {
        match (&tuple.kind, &tuple.ty) {
            (ExprKind::Tuple(items), _) => self.is_data(&items[position]),
            (_, Type::Tuple(fields)) if fields[position].is_discrete() => true,
            _ => self.is_data(tuple),
        }
    }
}

/// How to turn one type into another, for the usual slips.
pub(super) fn conversion(given: &Type, wanted: &Type) -> Option<String> {
    let advice = match (given, wanted) {
        (Type::Real, Type::Int) => "a real never becomes an int by itself; `to_int` converts data",
        (Type::Vector, Type::RowVector) | (Type::RowVector, Type::Vector) => "transpose it with `'`",
        (Type::Int | Type::Real, Type::Vector) => "`rep_vector` repeats a number",
        (Type::Array(element), Type::Vector) if element.is_scalar() => "convert it with `to_vector`",
        (Type::Vector | Type::RowVector, Type::Array(element)) if **element == Type::Real => {
            "convert it with `to_array_1d`"
        }
        _ => return None,
    };
    Some(advice.into())
}

pub(super) fn indexed_type(base: &Type, indices: &[Index], span: Span) -> Result<Type> {
    let keeps = |index: &Index| !matches!(index, Index::Single(_));
    let (element, dimensions) = base.peel();
    let (outer, inner) = indices.split_at(dimensions.min(indices.len()));
    let [scalar, vector, row] = match element.has_complex() {
        true => [Type::Complex, Type::ComplexVector, Type::ComplexRowVector],
        false => [Type::Real, Type::Vector, Type::RowVector],
    };
    let is_matrix = matches!(element, Type::Matrix | Type::ComplexMatrix);
    let rank = if is_matrix { 2 } else { usize::from(*element == vector || *element == row) };
    if inner.len() > rank {
        let message = format!("`{base}` takes at most {} indices, but has {}", dimensions + rank, indices.len());
        return Err(Diagnostic::new(span, message));
    }
    let part = match (inner.first().is_none_or(keeps), inner.get(1).is_none_or(keeps)) {
        (true, true) => element.clone(),
        (true, false) => vector,
        (false, true) if is_matrix => row,
        (false, _) => scalar,
    };
    Ok(part.array(dimensions - outer.iter().filter(|index| !keeps(index)).count()))
}

/// The type of the field at a position counted from one.
pub(super) fn field_type(base: &Type, position: usize, span: Span) -> Result<Type> {
    match base {
        Type::Tuple(fields) if (1..=fields.len()).contains(&position) => Ok(fields[position - 1].clone()),
        Type::Tuple(fields) => {
            fail(span, format!("`{base}` has no field {position}"), format!("they run from 1 to {}", fields.len()))
        }
        _ => fail(
            span,
            format!("`.{position}` needs a tuple, but this has type `{base}`"),
            "index other containers with `[...]`",
        ),
    }
}
