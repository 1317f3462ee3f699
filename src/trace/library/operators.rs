//! Stan's operators, and the functions that name them.

use super::{Library, check, decompose, ints, linalg, reductions};
use crate::graph::{self, Real};
use crate::stan::ast::{BinaryOperator, UnaryOperator};
use crate::trace::guard::truth;
use crate::trace::limits::{allow_container, allow_operations};
use crate::trace::{Matrix, Result, Value};

/// A row of arrays that is multiplied by a larger matrix than this waits for other rows, to share the matrix's loads.
const LARGEST_ROW_PRODUCT: usize = 256;

pub(super) fn register(library: &mut Library) {
    use BinaryOperator::*;
    for (name, operator) in [
        ("add", Add),
        ("subtract", Subtract),
        ("multiply", Multiply),
        ("divide", Divide),
        ("modulus", Modulo),
        ("mdivide_left", LeftDivide),
        ("mdivide_right", Divide),
        ("elt_multiply", ElementMultiply),
        ("elt_divide", ElementDivide),
        ("logical_or", Or),
        ("logical_and", And),
        ("logical_eq", Equal),
        ("logical_neq", NotEqual),
        ("logical_lt", Less),
        ("logical_lte", LessOrEqual),
        ("logical_gt", Greater),
        ("logical_gte", GreaterOrEqual),
    ] {
        library.pure(name, move |[left, right]| binary(operator, left, right));
    }
    library.pure("plus", |[x]| Ok(x.clone()));
    library.pure("minus", |[x]| unary(UnaryOperator::Negate, x));
    library.pure("logical_negation", |[x]| unary(UnaryOperator::Not, x));
    library.pure("transpose", |[x]| unary(UnaryOperator::Transpose, x));
}

/// Applies an operator of one operand.
pub fn unary(operator: UnaryOperator, operand: &Value) -> Result<Value> {
    Ok(match (operator, operand) {
        (UnaryOperator::Negate, _) if operand.is_int() => ints::negate(operand)?,
        (UnaryOperator::Negate, _) => operand.map(|x| -x),
        (UnaryOperator::Not, _) => Value::Int(!truth(operand.real()?)),
        (UnaryOperator::Transpose, Value::Vector(elements)) => Value::RowVector(elements.clone()),
        (UnaryOperator::Transpose, Value::RowVector(elements)) => Value::Vector(elements.clone()),
        (UnaryOperator::Transpose, _) => operand.matrix()?.transpose().into(),
    })
}

/// Applies an operator of two operands.
#[inline]
pub fn binary(operator: BinaryOperator, left: &Value, right: &Value) -> Result<Value> {
    use BinaryOperator::*;
    let (&(Value::Int(x) | Value::Real(x)), &(Value::Int(y) | Value::Real(y))) = (left, right) else {
        return containers(operator, left, right);
    };
    let gives_int = match operator {
        Add | Subtract | Multiply | ElementMultiply | Divide | ElementDivide => left.is_int() && right.is_int(),
        LeftDivide | Power | ElementPower => false,
        _ => true,
    };
    scalar(operator, gives_int, x, y).map(if gives_int { Value::Int } else { Value::Real })
}

/// Applies an operator to two scalars.
#[inline]
pub fn scalar(operator: BinaryOperator, gives_int: bool, x: Real, y: Real) -> Result<Real> {
    use BinaryOperator::*;
    let is_int = match operator {
        Add | Subtract | Multiply | ElementMultiply | Divide | ElementDivide => gives_int,
        IntDivide | Modulo => true,
        _ => false,
    };
    if is_int {
        return ints::arithmetic(operator, x, y);
    }
    let is_exact = graph::is_exact() || graph::is_discrete(x) && graph::is_discrete(y);
    Ok(graph::with_exactness(is_exact, || real_arithmetic(operator, x, y)))
}

#[inline]
fn real_arithmetic(operator: BinaryOperator, x: Real, y: Real) -> Real {
    use BinaryOperator::*;
    match operator {
        IntDivide | Modulo => unreachable!("they take only ints"),
        Add => add(x, y),
        Subtract => subtract(x, y),
        Multiply | ElementMultiply => x * y,
        Divide | ElementDivide => x / y,
        LeftDivide => y / x,
        Power | ElementPower => x.pow(y),
        Or => truth(x).or(truth(y)),
        And => truth(x).and(truth(y)),
        Equal => x.equals(y),
        NotEqual => !x.equals(y),
        Less => x.lt(y),
        LessOrEqual => x.le(y),
        Greater => x.gt(y),
        GreaterOrEqual => x.ge(y),
    }
}

/// The sum. A known infinity, such as the log of a structural zero, absorbs a node and so stays out of the graph.
#[inline]
fn add(x: Real, y: Real) -> Real {
    match (x.known(), y.known()) {
        (Some(known), None) | (None, Some(known)) if known.is_infinite() && !graph::is_exact() => known.into(),
        _ => x + y,
    }
}

#[inline]
fn subtract(x: Real, y: Real) -> Real {
    if x.known().is_some_and(f64::is_infinite) && y.node().is_some() && !graph::is_exact() { x } else { x - y }
}

/// The elementwise product. Zeros among nodes, or in a matrix that is scaled, are structural and stay known.
pub(super) fn elementwise_product(left: &Value, right: &Value) -> Result<Value> {
    let structured = |side: &Value, other: &Value| {
        !side.is_scalar() && !side.is_known() || matches!(side, Value::Matrix(_)) && other.is_scalar()
    };
    let (left_zeros, right_zeros) = (structured(left, right), structured(right, left));
    let may_drop = |y: Real| !graph::is_exact() || graph::is_surely_finite(y);
    let vanishes = |zeros: bool, x: Real, y: Real| zeros && x.is(0.0) && y.node().is_some() && may_drop(y);
    left.zip(right, |x, y| if vanishes(left_zeros, x, y) || vanishes(right_zeros, y, x) { Real::ZERO } else { x * y })
}

fn containers(operator: BinaryOperator, left: &Value, right: &Value) -> Result<Value> {
    use BinaryOperator::*;
    if !left.is_known() || !right.is_known() {
        allow_operations(left.size().max(right.size()))?;
    }
    let is_linear_algebra = match operator {
        Multiply => !left.is_scalar() && !right.is_scalar(),
        Divide => !left.is_scalar() && matches!(right, Value::Matrix(_)),
        _ => operator == LeftDivide,
    };
    let is_exact = graph::is_exact() && !is_linear_algebra || left.is_discrete() && right.is_discrete();
    graph::with_exactness(is_exact, || of_containers(operator, left, right))
}

fn of_containers(operator: BinaryOperator, left: &Value, right: &Value) -> Result<Value> {
    use BinaryOperator::*;
    match (operator, right) {
        (Add, _) => left.zip(right, add),
        (Subtract, _) => left.zip(right, subtract),
        (Multiply, _) if !left.is_scalar() && !right.is_scalar() => product(left, right),
        (Multiply | ElementMultiply, _) => elementwise_product(left, right),
        (Divide, Value::Matrix(divisor)) if !left.is_scalar() => {
            divide_right(left, |left| decompose::solve(&divisor.transpose(), left))
        }
        (Divide | ElementDivide, &Value::Real(y)) if y.node().is_some() && !graph::is_exact() => {
            elementwise_product(left, &y.recip().into())
        }
        (Divide | ElementDivide, _) => left.zip(right, |x, y| x / y),
        (LeftDivide, _) => Ok(shaped_like(right, decompose::solve(&*left.matrix()?, &*right.matrix()?)?)),
        (Power | ElementPower, _) => left.zip(right, |x, y| x.pow(y)),
        _ => Err(if left.is_scalar() { right } else { left }.unexpected("a scalar")),
    }
}

/// The matrix as a vector or row vector, if `model` is one.
pub(super) fn shaped_like(model: &Value, matrix: Matrix) -> Value {
    match model {
        Value::Vector(_) => Value::vector(matrix.into_values()),
        Value::RowVector(_) => Value::row_vector(matrix.into_values()),
        _ => matrix.into(),
    }
}

/// `left / A`, given a solver for the transpose of `A`.
pub(super) fn divide_right(left: &Value, solve: impl FnOnce(&Matrix) -> Result<Matrix>) -> Result<Value> {
    Ok(shaped_like(left, solve(&left.matrix()?.transpose())?.transpose()))
}

/// The product of two matrices whose sizes have yet to be checked.
pub(super) fn matrix_product(left: &Matrix, right: &Matrix) -> Result<Matrix> {
    check::same_size("the columns on the left", left.columns(), "the rows on the right", right.rows())?;
    allow_container(&[left.rows(), right.columns()])?;
    if left.is_known() != right.is_known() {
        allow_operations(left.rows() * left.columns() * right.columns() / 2)?;
    }
    if left.rows() == 1 && right.columns() > 1 && left.columns() * right.columns() > LARGEST_ROW_PRODUCT {
        return Ok(Matrix::new(1, right.columns(), graph::product(multiply, 1, left.values(), right.values())));
    }
    Ok(linalg::multiply(left, right))
}

fn multiply(rows: usize, left: &[Real], right: &[Real]) -> Vec<Real> {
    let inner = left.len() / rows;
    let right = Matrix::new(inner, right.len() / inner, right.to_vec());
    linalg::multiply(&Matrix::new(rows, inner, left.to_vec()), &right).into_values()
}

/// The product of vectors, row vectors or matrices.
pub(super) fn product(left: &Value, right: &Value) -> Result<Value> {
    if let (Value::RowVector(x), Value::Vector(y)) = (left, right) {
        return Ok(reductions::dot_product(x, y)?.into());
    }
    let product = matrix_product(&*left.matrix()?, &*right.matrix()?)?;
    Ok(match (left, right) {
        (Value::RowVector(_), _) => shaped_like(left, product),
        (_, Value::Vector(_)) => shaped_like(right, product),
        _ => product.into(),
    })
}
