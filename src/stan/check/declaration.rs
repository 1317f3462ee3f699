//! Declarations: sizes, constraints, and which types each block allows.

use super::{Checker, Result, Role, fail};
use crate::stan::Type;
use crate::stan::ast::{Constraint, Declaration, Expr, SizedType};
use crate::stan::syntax::{self, Block, Name};

impl<'a> Checker<'a> {
    pub(super) fn declaration(
        &mut self,
        sized: &'a SizedType<syntax::Expr<'a>>,
        name: Name<'a>,
        value: Option<&'a syntax::Expr<'a>>,
    ) -> Result<Declaration> {
        let role = if self.scopes == 0 { Role::Global } else { Role::Local };
        let (ty, sized) = self.sized_type(sized, name, 0)?;
        if role == Role::Global && ty.any_leaf(&|leaf| *leaf == Type::Int) {
            self.check_ints(name, &sized)?;
        }
        // As in Stan, the name is already visible in its initial value.
        let slot = self.declare(name, ty.clone(), role)?;
        let value = value.map(|value| self.typed(value, &ty, &format!("the value of `{}`", name.text))).transpose()?;
        Ok(Declaration { name: name.text.to_owned(), span: name.span, slot, ty, sized, value })
    }

    /// Checks a global variable that holds ints. Unlike Stan, we can sample those that have finitely many values.
    fn check_ints(&self, name: Name, sized: &SizedType) -> Result<()> {
        let element = if let SizedType::Array(_, element) = sized { element } else { sized };
        match (self.block, element) {
            (Block::TransformedParameters, _) => fail(
                name.span,
                "a transformed parameter cannot be an int",
                "make it a local variable inside `{ ... }`, or compute it in `generated quantities`",
            ),
            (Block::Parameters, SizedType::Tuple(_)) => {
                fail(name.span, "an int parameter cannot be part of a tuple", "declare it as a variable of its own")
            }
            (
                Block::Parameters,
                SizedType::Basic(_, _, Constraint::None | Constraint::Bounds(None, _) | Constraint::Bounds(_, None)),
            ) => fail(
                name.span,
                format!(
                    "the int parameter `{}` needs both bounds: it is sampled by weighing each of its values",
                    name.text
                ),
                "declare it as `int<lower=..., upper=...>`, or sum it out of the model",
            ),
            _ => Ok(()),
        }
    }

    /// Checks a type that lies inside this many array dimensions, and returns it without them.
    fn sized_type(
        &mut self,
        source: &'a SizedType<syntax::Expr<'a>>,
        name: Name,
        dimensions: usize,
    ) -> Result<(Type, SizedType)> {
        Ok(match source {
            SizedType::Array(sizes, element) => {
                let (sizes, (ty, element)) = (self.sizes(sizes)?, self.sized_type(element, name, sizes.len())?);
                (ty.array(sizes.len()), SizedType::Array(sizes, Box::new(element)))
            }
            SizedType::Tuple(fields) => {
                let (types, fields): (Vec<_>, _) =
                    fields.iter().map(|field| self.sized_type(field, name, 0)).collect::<Result<_>>()?;
                (Type::Tuple(types.into()), SizedType::Tuple(fields))
            }
            SizedType::Basic(ty, sizes, constraint) => {
                let mut bound = |source: &'a Option<_>| {
                    source.as_ref().map(|source| self.bound(source, ty, dimensions)).transpose()
                };
                let constraint = match constraint {
                    Constraint::None => Constraint::None,
                    _ if ty.has_complex() => {
                        return fail(
                            name.span,
                            "a complex variable cannot have a constraint",
                            "constrain its parts as reals",
                        );
                    }
                    Constraint::Affine(..) if *ty == Type::Int => {
                        return fail(name.span, "an int cannot have an offset or a multiplier", "remove it");
                    }
                    Constraint::Bounds(lower, upper) => Constraint::Bounds(bound(lower)?, bound(upper)?),
                    Constraint::Affine(offset, multiplier) => Constraint::Affine(bound(offset)?, bound(multiplier)?),
                    Constraint::Structured(structure) => Constraint::Structured(*structure),
                };
                (ty.clone(), SizedType::Basic(ty.clone(), self.sizes(sizes)?, constraint))
            }
        })
    }

    fn sizes(&mut self, sources: &'a [syntax::Expr<'a>]) -> Result<Vec<Expr>> {
        self.in_global_size = self.scopes == 0;
        let sizes = sources.iter().map(|size| self.typed(size, &Type::Int, "a size")).collect();
        self.in_global_size = false;
        sizes
    }

    /// A bound, offset or multiplier for elements of type `basic`.
    fn bound(&mut self, source: &'a syntax::Expr<'a>, basic: &Type, dimensions: usize) -> Result<Expr> {
        let value = self.expression(source)?;
        let whole = basic.clone().array(dimensions);
        match &value.ty {
            Type::Int if *basic != Type::Int => self.promote(value, &Type::Real),
            Type::Int => Ok(value),
            // Stan lets an array of ints, though not one int, have real bounds.
            Type::Real if whole != Type::Int && (*basic != Type::Int || self.block != Block::Parameters) => Ok(value),
            given if *given == whole => Ok(value),
            given => {
                let scalar = if *basic == Type::Int { "an int" } else { "a real" };
                let help =
                    if whole.is_scalar() { format!("give {scalar}") } else { format!("give {scalar}, or `{whole}`") };
                fail(value.span, format!("`{given}` cannot constrain `{whole}`"), help)
            }
        }
    }
}
