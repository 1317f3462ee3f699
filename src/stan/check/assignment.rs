//! Assignments, and what may be assigned to.

use super::expression::{field_type, indexed_type};
use super::{Checker, Result, Role, fail};
use crate::stan::Type;
use crate::stan::ast::{Access, BinaryOperator, Expr, ExprKind, Index, Pattern, Place, StatementKind};
use crate::stan::older::Removed;
use crate::stan::syntax::{self, Name};

impl<'a> Checker<'a> {
    pub(super) fn assignment(
        &mut self,
        target: &'a syntax::Expr<'a>,
        operator: Option<(BinaryOperator, Name)>,
        value: &'a syntax::Expr<'a>,
    ) -> Result<StatementKind> {
        if let Some((operator, symbol)) = operator {
            let place = self.place(target)?;
            return self.update(place, operator, symbol, value);
        }
        let (ty, pattern) = self.pattern(target)?;
        let value = self.typed(value, &ty, "the value assigned")?;
        Ok(match pattern {
            Pattern::Place(place) => StatementKind::Assign(place, None, value),
            Pattern::Tuple(patterns) => {
                self.check_disjoint(&patterns)?;
                StatementKind::Unpack(patterns, value)
            }
        })
    }

    /// `place += value` and the like.
    fn update(
        &mut self,
        place: Place,
        operator: BinaryOperator,
        symbol: Name,
        value: &'a syntax::Expr<'a>,
    ) -> Result<StatementKind> {
        // Only the type of the left operand matters, so it takes no id.
        let left = Expr { id: 0, span: place.span, ty: place.ty.clone(), kind: ExprKind::Variable(place.slot) };
        let right = self.expression(value)?;
        let (ty, [_, right]) = self.binary(operator, symbol, [left, right])?;
        if ty != place.ty {
            let message = format!("`{}` gives `{ty}`, which cannot be stored in `{}`", symbol.text, place.ty);
            return fail(symbol.span, message, "store the result in another variable");
        }
        if symbol.text.starts_with('.') && ty.is_scalar() {
            return fail(symbol.span, format!("`{}` needs a vector or a matrix", symbol.text), "drop the dot");
        }
        Ok(StatementKind::Assign(place, Some(operator), right))
    }

    fn pattern(&mut self, source: &'a syntax::Expr<'a>) -> Result<(Type, Pattern)> {
        let syntax::ExprKind::Tuple(items) = &source.kind else {
            let place = self.place(source)?;
            return Ok((place.ty.clone(), Pattern::Place(place)));
        };
        let (types, patterns): (Vec<_>, _) = items.iter().map(|item| self.pattern(item)).collect::<Result<_>>()?;
        Ok((Type::Tuple(types.into()), Pattern::Tuple(patterns)))
    }

    fn place(&mut self, source: &'a syntax::Expr<'a>) -> Result<Place> {
        let span = source.span;
        match &source.kind {
            syntax::ExprKind::Name(name) => self.assignable(*name),
            syntax::ExprKind::Field(base, position) => {
                let mut place = self.place(base)?;
                place.path.push(Access::Field(position.wrapping_sub(1)));
                Ok(Place { span, ty: field_type(&place.ty, *position, span)?, ..place })
            }
            syntax::ExprKind::Index(base, indices) => {
                if let Some(place) = self.nested_slice(source)? {
                    return Ok(place);
                }
                let mut place = self.place(base)?;
                let indices = self.indices(indices)?;
                let ty = indexed_type(&place.ty, &indices, span)?;
                match place.path.last_mut() {
                    Some(Access::Index(outer)) if outer.iter().all(|index| matches!(index, Index::Single(_))) => {
                        outer.extend(indices)
                    }
                    Some(Access::Index(_)) => {
                        return fail(
                            span,
                            "a slice cannot be indexed again on the left of `=`",
                            "write all indices in one `[...]`",
                        );
                    }
                    _ => place.path.push(Access::Index(indices)),
                }
                Ok(Place { span, ty, ..place })
            }
            _ => fail(
                span,
                "this cannot be assigned to",
                "the left of `=` is a variable, a part of one, or a tuple of those",
            ),
        }
    }

    /// In an older program, a variable with several lists of indices: they count as one list, slices or not.
    fn nested_slice(&mut self, source: &'a syntax::Expr<'a>) -> Result<Option<Place>> {
        let mut lists = Vec::new();
        let mut base = source;
        while let syntax::ExprKind::Index(inner, indices) = &base.kind {
            lists.push(indices);
            base = inner;
        }
        if lists.len() == 1 || !self.is_older() {
            return Ok(None);
        }
        let mut place = self.place(base)?;
        let mut indices = Vec::new();
        for list in lists.into_iter().rev() {
            if indices.iter().any(|index| !matches!(index, Index::Single(_))) {
                self.uses(Removed::NestedSlice, source.span);
            }
            indices.extend(self.indices(list)?);
        }
        let ty = indexed_type(&place.ty, &indices, source.span)?;
        place.path.push(Access::Index(indices));
        Ok(Some(Place { span: source.span, ty, ..place }))
    }

    fn assignable(&self, name: Name) -> Result<Place> {
        let slot = self.variable(name)?;
        let variable = &self.variables[slot];
        let what = match variable.role {
            Role::Argument { .. } => "it is an argument".into(),
            Role::Loop => "it is a loop's variable".into(),
            Role::Global if variable.block != self.block => format!("it belongs to `{}`", variable.block.heading()),
            _ => return Ok(Place { span: name.span, slot, path: Vec::new(), ty: variable.ty.clone() }),
        };
        fail(name.span, format!("`{}` cannot be changed: {what}", name.text), "copy it to a new variable")
    }

    /// The places of an unpacking are assigned at once, so none may overlap another, or be read by an index.
    fn check_disjoint(&self, patterns: &[Pattern]) -> Result<()> {
        let mut places = Vec::new();
        flatten(patterns, &mut places);
        let mut keyed: Vec<(Vec<usize>, &Place)> = places.iter().map(|&place| (key(place), place)).collect();
        keyed.sort_by(|a, b| a.0.cmp(&b.0));
        let overlapping = keyed.windows(2).find(|pair| pair[1].0.starts_with(&pair[0].0)).map(|pair| pair[1].1);
        let is_written = |slot: usize| keyed.binary_search_by_key(&slot, |(key, _)| key[0]).is_ok();
        let reading = places.iter().copied().find(|place| {
            place
                .path
                .iter()
                .any(|access| matches!(access, Access::Index(indices) if index_reads(indices, &is_written)))
        });
        match overlapping.or(reading) {
            Some(place) => {
                fail(place.span, "this depends on another part of the same assignment", "assign them one at a time")
            }
            None => Ok(()),
        }
    }
}

fn flatten<'p>(patterns: &'p [Pattern], places: &mut Vec<&'p Place>) {
    for pattern in patterns {
        match pattern {
            Pattern::Place(place) => places.push(place),
            Pattern::Tuple(inner) => flatten(inner, places),
        }
    }
}

/// A place's slot, then its tuple fields. Indices are left out, since they may turn out equal.
fn key(place: &Place) -> Vec<usize> {
    let fields =
        place.path.iter().filter_map(|access| if let Access::Field(field) = access { Some(*field) } else { None });
    std::iter::once(place.slot).chain(fields).collect()
}

fn index_reads(indices: &[Index], is_written: &impl Fn(usize) -> bool) -> bool {
    indices.iter().any(|index| match index {
        Index::Single(value) | Index::Multiple(value) => reads(value, is_written),
        Index::Range(from, to) => from.iter().chain(to).any(|end| reads(end, is_written)),
    })
}

fn reads(value: &Expr, is_written: &impl Fn(usize) -> bool) -> bool {
    let any = |values: &[Expr]| values.iter().any(|value| reads(value, is_written));
    match &value.kind {
        ExprKind::Variable(slot) => is_written(*slot),
        ExprKind::Promote(inner) | ExprKind::Unary(_, inner) | ExprKind::Field(inner, _) => reads(inner, is_written),
        ExprKind::Binary(_, a, b) => reads(a, is_written) || reads(b, is_written),
        ExprKind::Conditional(a, b, c) => [a, b, c].iter().any(|part| reads(part, is_written)),
        ExprKind::Call(call) => any(&call.arguments),
        ExprKind::Array(items) | ExprKind::Row(items) | ExprKind::Tuple(items) => any(items),
        ExprKind::Index(base, indices) => reads(base, is_written) || index_reads(indices, is_written),
        _ => false,
    }
}
