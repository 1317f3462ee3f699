//! Operations on complex values.
//!
//! A complex number is held as a tuple of two reals, a complex vector as an array of those, and a matrix as an array of
//! rows, so indexing and assignment need nothing new. The library sees them *planar*: a tuple of the real part and the
//! imaginary part, each of the ordinary real type.

use super::Interpreter;
use crate::graph::Real;
use crate::stan::Type;
use crate::stan::ast::{BinaryOperator, Callee, Expr, ExprKind, LibraryFunction, UnaryOperator};
use crate::trace::library::{Call, Library};
use crate::trace::{Failure, Matrix, Result, Value};

/// The name of the function that an operator stands for.
pub(super) fn operator_name(operator: BinaryOperator, right: &Type) -> &'static str {
    use BinaryOperator::*;
    match operator {
        Add => "add",
        Subtract => "subtract",
        Multiply => "multiply",
        ElementMultiply => "elt_multiply",
        Divide if *right == Type::ComplexMatrix => "mdivide_right",
        Divide | ElementDivide => "divide",
        Power | ElementPower => "pow",
        Equal => "logical_eq",
        NotEqual => "logical_neq",
        _ => "mdivide_left",
    }
}

/// The function and operands of an expression that computes with complex numbers, if it does.
pub fn operation<'a>(expr: &'a Expr, library: &'a [LibraryFunction]) -> Option<(&'a str, Vec<&'a Expr>)> {
    let is_complex = |operand: &Expr| operand.ty.has_complex();
    match &expr.kind {
        ExprKind::Unary(UnaryOperator::Transpose, x) if is_complex(x) => Some(("transpose", vec![x])),
        ExprKind::Unary(_, x) if is_complex(x) => Some(("minus", vec![x])),
        ExprKind::Binary(operator, x, y) if is_complex(x) || is_complex(y) => {
            Some((operator_name(*operator, &y.ty), vec![x, y]))
        }
        ExprKind::Call(call) if is_complex(expr) || call.arguments.iter().any(is_complex) => match call.callee {
            // A higher-order function just passes its arguments on.
            Callee::Library(index) if call.arguments.first().is_none_or(|first| first.ty != Type::Function) => {
                Some((&library[index].name, call.arguments.iter().collect()))
            }
            _ => None,
        },
        _ => None,
    }
}

impl Interpreter<'_> {
    #[inline(never)]
    pub(super) fn complex_operation(&mut self, expr: &Expr, name: &str, operands: &[&Expr]) -> Result<Value> {
        let operands = operands.iter().map(|operand| Ok((self.evaluate(operand)?, &operand.ty)));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        self.enter(expr.id);
        self.apply_complex(name, &operands, &expr.ty)
    }

    /// Calls the complex form of a library function.
    pub(super) fn apply_complex(&mut self, name: &str, arguments: &[(Value, &Type)], returns: &Type) -> Result<Value> {
        let missing = || Failure::unsupported(format!("`{name}` of complex numbers is not supported"));
        let function = Library::find_complex(name, arguments.len()).ok_or_else(missing)?;
        let planar = |(value, ty): &(Value, &Type)| match ty.has_complex() {
            true => Value::tuple([0, 1].map(|side| part(value, ty, side))),
            false => value.clone(),
        };
        let arguments: Vec<_> = arguments.iter().map(planar).collect();
        let result =
            function(&mut Call { arguments: &arguments, kept: None, host: self }).map_err(|f| f.within(name))?;
        Ok(match result.elements() {
            [real, imaginary] if returns.has_complex() => interleave(real, imaginary),
            _ => result,
        })
    }
}

/// The real part (side 0) or the imaginary part (side 1).
fn part(value: &Value, ty: &Type, side: usize) -> Value {
    let scalars = || value.reals().iter().skip(side).step_by(2).copied().collect::<Vec<Real>>();
    match ty {
        Type::Array(element) => Value::array(value.elements().iter().map(|value| part(value, element, side))),
        Type::ComplexVector => Value::vector(scalars()),
        Type::ComplexRowVector => Value::row_vector(scalars()),
        Type::ComplexMatrix => {
            let columns = value.elements().first().map_or(0, Value::size);
            Matrix::from_fn(value.size(), columns, |i, j| {
                value.elements()[i].elements().get(j).map_or(Real::ZERO, |z| z.reals()[side])
            })
            .into()
        }
        _ => value.elements()[side].clone(),
    }
}

/// The complex value with these parts, which have the same shape.
pub(super) fn interleave(real: &Value, imaginary: &Value) -> Value {
    let pair = |x: Real, y: Real| Value::tuple([x.into(), y.into()]);
    let pairs = |x: &[Real], y: &[Real]| Value::array(x.iter().zip(y).map(|(&x, &y)| pair(x, y)));
    match (real, imaginary) {
        (Value::Array(x), Value::Array(y)) => Value::array(x.iter().zip(y.iter()).map(|(x, y)| interleave(x, y))),
        (Value::Matrix(x), Value::Matrix(y)) => Value::array((0..x.rows()).map(|i| pairs(&x.row(i), &y.row(i)))),
        _ if real.is_scalar() => pair(real.reals()[0], imaginary.reals()[0]),
        _ => pairs(&real.reals(), &imaginary.reals()),
    }
}
