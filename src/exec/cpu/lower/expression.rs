//! Expressions, variables and pointers. Structs and arrays are taken apart into their scalars.

use std::ops::Range;
use std::rc::Rc;

use naga::{ArraySize, Expression, Handle, Literal, ScalarKind, TypeInner};

use super::{Lowering, Result, invalid, variant};
use crate::exec::cpu::op::Op;
use crate::exec::cpu::ssa::{Type, Value};
use crate::exec::cpu::unsupported;

/// A scalar type of WGSL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Real,
    /// An f32 in an f64 kernel, as `select(0.0, 1.0, c)` makes. It can be widened, but not computed with.
    Narrow,
    Unsigned,
    Signed,
    Bool,
}

impl Kind {
    pub(super) fn ty(self) -> Type {
        match self {
            Kind::Real | Kind::Narrow => Type::Real,
            Kind::Unsigned | Kind::Signed => Type::Int,
            Kind::Bool => Type::Bool,
        }
    }
}

/// What an expression evaluates to.
#[derive(Clone)]
pub(super) enum Item {
    Unknown,
    Scalar(Value, Kind),
    Composite(Rc<[Item]>),
    /// The variables from this slot on, which make up a value of this type.
    Pointer(usize, Handle<naga::Type>),
}

impl Lowering<'_> {
    pub(super) fn kind(&self, scalar: naga::Scalar) -> Result<Kind> {
        match (scalar.kind, usize::from(scalar.width)) {
            (ScalarKind::Float, width) if width == self.flow.builder.precision.bytes() => Ok(Kind::Real),
            (ScalarKind::Float, 4) => Ok(Kind::Narrow),
            (ScalarKind::Uint, 4) => Ok(Kind::Unsigned),
            (ScalarKind::Sint, 4) => Ok(Kind::Signed),
            (ScalarKind::Bool, _) => Ok(Kind::Bool),
            (kind, width) => Err(unsupported(format!("the {}-bit type `{kind:?}` in this kernel", 8 * width))),
        }
    }

    /// The types of the members or elements of a composite type.
    fn parts(&self, ty: Handle<naga::Type>) -> Result<Vec<Handle<naga::Type>>> {
        match &self.module.types[ty].inner {
            TypeInner::Struct { members, .. } => Ok(members.iter().map(|member| member.ty).collect()),
            TypeInner::Array { base, size: ArraySize::Constant(size), .. } => Ok(vec![*base; size.get() as usize]),
            other => Err(unsupported(format!("the WGSL type `{}`", variant(other)))),
        }
    }

    /// A value of type `ty`, with its scalars supplied in order.
    fn build(&self, ty: Handle<naga::Type>, next: &mut impl FnMut(Kind) -> Value) -> Result<Item> {
        if let TypeInner::Scalar(scalar) = self.module.types[ty].inner {
            return self.kind(scalar).map(|kind| Item::Scalar(next(kind), kind));
        }
        self.parts(ty)?.into_iter().map(|part| self.build(part, next)).collect::<Result<_>>().map(Item::Composite)
    }

    fn zero(&mut self, ty: Handle<naga::Type>) -> Result<Item> {
        let zeros = [Type::Real, Type::Int, Type::Bool].map(|ty| self.flow.builder.bits(0, ty));
        self.build(ty, &mut |kind| zeros[kind.ty() as usize])
    }

    fn size(&self, ty: Handle<naga::Type>) -> usize {
        match self.module.types[ty].inner {
            TypeInner::Scalar(_) => 1,
            _ => self.parts(ty).unwrap_or_default().into_iter().map(|part| self.size(part)).sum(),
        }
    }

    /// The module is not validated, so types are checked here.
    pub(super) fn has_type(&self, item: &Item, ty: Handle<naga::Type>) -> bool {
        match (item, &self.module.types[ty].inner) {
            (Item::Scalar(_, kind), TypeInner::Scalar(scalar)) => {
                self.kind(*scalar).is_ok_and(|wanted| wanted == *kind)
            }
            (Item::Pointer(_, pointee), TypeInner::Pointer { base, .. }) => {
                self.module.types[*pointee].inner == self.module.types[*base].inner
            }
            (Item::Composite(items), _) => self.parts(ty).is_ok_and(|parts| {
                parts.len() == items.len() && items.iter().zip(parts).all(|(item, part)| self.has_type(item, part))
            }),
            _ => false,
        }
    }

    /// Makes a variable, and returns a pointer to it.
    pub(super) fn declare(&mut self, ty: Handle<naga::Type>, initial: Option<Item>) -> Result<Item> {
        let initial = initial.map_or_else(|| self.zero(ty), Ok)?;
        let pointer = Item::Pointer(self.flow.variables.len(), ty);
        self.flow.variables.resize(self.slots(&pointer).end, 0);
        self.write(&pointer, &initial)?;
        Ok(pointer)
    }

    pub(super) fn slots(&self, pointer: &Item) -> Range<usize> {
        if let Item::Pointer(slot, ty) = *pointer { slot..slot + self.size(ty) } else { 0..0 }
    }

    pub(super) fn read(&self, pointer: &Item) -> Result<Item> {
        let Item::Pointer(mut slot, ty) = *pointer else { return Err(invalid("a load from what is not a variable")) };
        self.build(ty, &mut |_| {
            slot += 1;
            self.flow.variables[slot - 1]
        })
    }

    pub(super) fn write(&mut self, pointer: &Item, item: &Item) -> Result<()> {
        fn flatten(item: &Item, variables: &mut std::slice::IterMut<Value>) {
            match item {
                Item::Scalar(value, _) => variables.take(1).for_each(|variable| *variable = *value),
                Item::Composite(items) => items.iter().for_each(|item| flatten(item, variables)),
                Item::Unknown | Item::Pointer(..) => {}
            }
        }
        match *pointer {
            Item::Pointer(slot, ty) if self.has_type(item, ty) => {
                flatten(item, &mut self.flow.variables[slot..].iter_mut())
            }
            _ => return Err(invalid("a value of the wrong type is assigned or returned")),
        }
        Ok(())
    }

    /// The value of an expression that has been emitted, or that needs no emitting.
    pub(super) fn item(&mut self, handle: Handle<Expression>) -> Result<Item> {
        if let Item::Unknown = self.frame.items[handle.index()] {
            self.frame.items[handle.index()] = self.evaluate(handle)?;
        }
        Ok(self.frame.items[handle.index()].clone())
    }

    pub(super) fn constant(&mut self, handle: Handle<Expression>) -> Result<Item> {
        if let Item::Unknown = self.constants[handle.index()] {
            self.constants[handle.index()] = match self.module.global_expressions[handle] {
                Expression::Literal(literal) => self.literal(literal)?,
                Expression::Constant(constant) => self.constant(self.module.constants[constant].init)?,
                Expression::ZeroValue(ty) => self.zero(ty)?,
                Expression::Compose { ty, ref components } => self.compose(ty, components, Self::constant)?,
                ref other => return Err(unsupported(format!("the WGSL expression `{}`", variant(other)))),
            };
        }
        Ok(self.constants[handle.index()].clone())
    }

    fn compose(
        &mut self,
        ty: Handle<naga::Type>,
        components: &[Handle<Expression>],
        evaluate: fn(&mut Self, Handle<Expression>) -> Result<Item>,
    ) -> Result<Item> {
        self.parts(ty)?;
        components.iter().map(|&component| evaluate(self, component)).collect::<Result<_>>().map(Item::Composite)
    }

    fn literal(&mut self, literal: Literal) -> Result<Item> {
        let kind = self.kind(literal.scalar())?;
        let builder = &mut self.flow.builder;
        let value = match literal {
            Literal::F32(value) => builder.real(value.into()),
            Literal::F64(value) => builder.real(value),
            Literal::U32(value) => builder.int(value),
            Literal::I32(value) => builder.int(value as u32),
            other => builder.bool(other == Literal::Bool(true)),
        };
        Ok(Item::Scalar(value, kind))
    }

    pub(super) fn scalar(&mut self, handle: Handle<Expression>) -> Result<(Value, Kind)> {
        match self.item(handle)? {
            Item::Scalar(value, kind) => Ok((value, kind)),
            _ => Err(invalid("an operand is not a scalar")),
        }
    }

    pub(super) fn evaluate(&mut self, handle: Handle<Expression>) -> Result<Item> {
        let (value, kind) = match self.frame.expressions[handle] {
            Expression::Literal(literal) => return self.literal(literal),
            Expression::Constant(constant) => return self.constant(self.module.constants[constant].init),
            Expression::ZeroValue(ty) => return self.zero(ty),
            Expression::Compose { ty, ref components } => return self.compose(ty, components, Self::item),
            Expression::FunctionArgument(index) => return Ok(self.frame.arguments[index as usize].clone()),
            Expression::GlobalVariable(global) => return Ok(self.privates[global.index()].clone()),
            Expression::LocalVariable(local) => return Ok(self.frame.locals[local.index()].clone()),
            Expression::Load { pointer } => return self.item(pointer).and_then(|pointer| self.read(&pointer)),
            Expression::AccessIndex { base, index } => return self.part(base, index as usize),
            Expression::Access { base, index } => return self.element(base, index),
            Expression::Unary { op, expr } => self.scalar(expr).and_then(|operand| self.unary(op, operand))?,
            Expression::Binary { op, left, right } => {
                let (left, right) = (self.scalar(left)?, self.scalar(right)?);
                self.binary(op, left, right)?
            }
            Expression::Select { condition, accept, reject } => {
                let (condition, accept, reject) =
                    (self.condition(condition)?, self.scalar(accept)?, self.scalar(reject)?);
                if accept.1 != reject.1 {
                    return Err(invalid("`select` is given values of two types"));
                }
                (self.flow.builder.select(condition, accept.0, reject.0), accept.1)
            }
            Expression::Math { fun, arg, arg1, arg2, .. } => {
                let arguments = [Some(arg), arg1, arg2].into_iter().flatten().map(|argument| self.scalar(argument));
                let arguments = arguments.collect::<Result<Vec<_>>>()?;
                return self.math(fun, &arguments);
            }
            Expression::As { expr, target } => {
                let (operand, kind) = (self.scalar(expr)?, self.kind(target)?);
                (self.convert(operand, kind)?, kind)
            }
            Expression::Bitcast { expr, ty } => {
                let Item::Scalar(_, kind) = self.zero(ty)? else { return Err(invalid("a bitcast to a composite")) };
                let operand = self.scalar(expr)?;
                (self.bitcast(operand, kind)?, kind)
            }
            ref other => return Err(unsupported(format!("the WGSL expression `{}`", variant(other)))),
        };
        Ok(Item::Scalar(value, kind))
    }

    fn part(&mut self, base: Handle<Expression>, index: usize) -> Result<Item> {
        match self.item(base)? {
            Item::Composite(items) => Ok(items[index.min(items.len() - 1)].clone()),
            Item::Pointer(slot, ty) => {
                let parts = self.parts(ty)?;
                let index = index.min(parts.len() - 1);
                Ok(Item::Pointer(
                    slot + parts[..index].iter().map(|&part| self.size(part)).sum::<usize>(),
                    parts[index],
                ))
            }
            _ => Err(invalid("an index into a scalar")),
        }
    }

    /// An index into an array. One that varies is allowed only into an array of scalars that is not a `var`.
    fn element(&mut self, base: Handle<Expression>, index: Handle<Expression>) -> Result<Item> {
        let (index, _) = self.scalar(index)?;
        if let Some(index) = self.flow.builder.program.constant(index) {
            return self.part(base, index as usize);
        }
        let refusal = || unsupported("a run-time index into a `var` array or an array of composites");
        let Item::Composite(items) = self.item(base)? else { return Err(refusal()) };
        let mut chosen = items[items.len() - 1].clone();
        for (position, item) in items.iter().enumerate() {
            let (Item::Scalar(value, _), Item::Scalar(other, _)) = (item, &mut chosen) else { return Err(refusal()) };
            let here = self.flow.builder.with_int(Op::IntEqual, index, position as u32);
            *other = self.flow.builder.select(here, *value, *other);
        }
        Ok(chosen)
    }
}
