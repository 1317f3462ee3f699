//! The constraints as functions: `_constrain`, `_jacobian` and `_unconstrain`.

use super::building::size;
use super::{Call, Library, check};
use crate::graph::{self, Real};
use crate::stan::ast::Structure::{self, *};
use crate::trace::constraint::Rule;
use crate::trace::limits::allow_container;
use crate::trace::{Matrix, Result, Value};

/// What messages call the argument.
const NAME: &str = "x";

pub(super) fn register(library: &mut Library) {
    type MakeRule = fn(&[Value]) -> Rule;
    let elementwise: [(&str, usize, MakeRule); 4] = [
        ("lower_bound", 2, |given| Rule::Bounds(given[1].clone(), Real::from(f64::INFINITY).into())),
        ("upper_bound", 2, |given| Rule::Bounds(Real::from(f64::NEG_INFINITY).into(), given[1].clone())),
        ("lower_upper_bound", 3, |given| Rule::Bounds(given[1].clone(), given[2].clone())),
        ("offset_multiplier", 3, |given| Rule::Affine(given[1].clone(), given[2].clone())),
    ];
    for (name, arity, rule) in elementwise {
        add_forward(library, name, arity, move |given, jacobian| {
            rule(given).constrain(NAME, &given[0], &given[0].reals(), jacobian)
        });
        library.add(format!("{name}_unconstrain"), arity..=arity, move |call| {
            Ok(call.arguments[0].with_reals(rule(call.arguments).unconstrain(NAME, &call.arguments[0])?))
        });
    }
    for (name, arity, structure) in [
        ("ordered", 1, Ordered),
        ("positive_ordered", 1, PositiveOrdered),
        ("simplex", 1, Simplex),
        ("unit_vector", 1, UnitVector),
        ("sum_to_zero", 1, SumToZeroVector),
        ("stochastic_column", 1, ColumnStochastic),
        ("stochastic_row", 1, RowStochastic),
        ("cholesky_factor_corr", 2, CholeskyCorrelation),
        ("corr_matrix", 2, Correlation),
        ("cov_matrix", 2, Covariance),
        ("cholesky_factor_cov", 3, CholeskyCovariance),
    ] {
        add_forward(library, name, arity, move |given, jacobian| {
            let sizes = given[1..].iter().map(size).collect::<Result<Vec<_>>>()?;
            each_basic(&given[0], &mut |free| constrain(fitted(structure, free), free, &sizes, jacobian))
        });
        library.pure(format!("{name}_unconstrain"), move |[x]| {
            each_basic(x, &mut |x| unconstrain(fitted(structure, x), x))
        });
    }
}

/// Registers the two forms of a transform that appends the terms of its log Jacobian to a list.
fn add_forward(
    library: &mut Library,
    name: &str,
    arity: usize,
    transform: impl Fn(&[Value], &mut Vec<Real>) -> Result<Value> + Copy + Send + Sync + 'static,
) {
    library.add(format!("{name}_constrain"), arity..=arity, move |call| transform(call.arguments, &mut Vec::new()));
    library.add(format!("{name}_jacobian"), arity..=arity, move |call: &mut Call| {
        let mut terms = Vec::new();
        let value = transform(call.arguments, &mut terms)?;
        call.host.add_jacobian(graph::sum(terms)).map(|()| value)
    });
}

fn each_basic(value: &Value, f: &mut dyn FnMut(&Value) -> Result<Value>) -> Result<Value> {
    let Value::Array(elements) = value else { return f(value) };
    Ok(Value::array(elements.iter().map(|element| each_basic(element, f)).collect::<Result<Vec<_>>>()?))
}

/// The `sum_to_zero` functions serve two structures.
fn fitted(structure: Structure, value: &Value) -> Structure {
    if let (SumToZeroVector, Value::Matrix(_)) = (structure, value) { SumToZeroMatrix } else { structure }
}

/// How many more rows and columns the constrained value has, for a structure that keeps the type.
fn growth(structure: Structure) -> Option<[usize; 2]> {
    match structure {
        Ordered | PositiveOrdered | UnitVector => Some([0, 0]),
        Simplex | SumToZeroVector | ColumnStochastic => Some([1, 0]),
        RowStochastic => Some([0, 1]),
        SumToZeroMatrix => Some([1, 1]),
        Correlation | Covariance | CholeskyCorrelation | CholeskyCovariance => None,
    }
}

fn constrain(structure: Structure, free: &Value, sizes: &[usize], jacobian: &mut Vec<Real>) -> Result<Value> {
    let (rule, matrix) = (Rule::Structured(structure), free.matrix()?);
    let shape = match growth(structure) {
        Some([rows, columns]) => {
            super::operators::shaped_like(free, Matrix::zeros(matrix.rows() + rows, matrix.columns() + columns))
        }
        None => {
            let (rows, columns) = (sizes[0], sizes[sizes.len() - 1]);
            allow_container(&[rows, columns]).map(|()| Matrix::zeros(rows, columns).into())?
        }
    };
    check::same_size("the unconstrained vector", free.size(), "what the result needs", rule.free_size(&shape)?)?;
    rule.constrain(NAME, &shape, matrix.values(), jacobian)
}

fn unconstrain(structure: Structure, value: &Value) -> Result<Value> {
    let free = Rule::Structured(structure).unconstrain(NAME, value)?;
    Ok(match (growth(structure), value) {
        (Some([rows, columns]), Value::Matrix(matrix)) => {
            Matrix::new(matrix.rows() - rows, matrix.columns() - columns, free).into()
        }
        _ => Value::vector(free),
    })
}
