//! Functions that make containers: repeats, sequences, diagonals and joins.

use super::{Library, check};
use crate::graph::{Real, select};
use crate::trace::limits::allow_container;
use crate::trace::{Failure, Matrix, Result, Value};

pub(super) fn register(library: &mut Library) {
    type Wrap = fn(Vec<Real>) -> Value;
    let kinds: [(&str, Wrap); 4] = [
        ("array", |scalars| Value::array(scalars.into_iter().map(Value::Real))),
        ("int_array", |scalars| Value::array(scalars.into_iter().map(Value::Int))),
        ("vector", Value::vector),
        ("row_vector", Value::row_vector),
    ];
    for (kind, wrap) in kinds {
        library.pure(format!("zeros_{kind}"), move |[count]| Ok(wrap(vec![Real::ZERO; size(count)?])));
        library.pure(format!("ones_{kind}"), move |[count]| Ok(wrap(vec![Real::ONE; size(count)?])));
        library.pure(format!("one_hot_{kind}"), move |[count, hot]| one_hot(size(count)?, hot.real()?).map(wrap));
        library.pure(format!("linspaced_{kind}"), move |[count, low, high]| {
            evenly_spaced(size(count)?, low.real()?, high.real()?, kind == "int_array").map(wrap)
        });
    }
    library.pure("uniform_simplex", |[count]| {
        let count = size(count)?;
        check::not_empty("a simplex", count).map(|()| Value::vector(vec![(count as f64).recip().into(); count]))
    });
    library.pure("identity_matrix", |[count]| diagonal_matrix(&vec![Real::ONE; size(count)?]));
    library.pure("diag_matrix", |[x]| diagonal_matrix(&x.reals()));
    library.pure("add_diag", |[x, added]| add_diagonal(x.matrix()?.into_owned(), added));

    library.pure("rep_vector", |[x, count]| Ok(Value::vector(vec![x.real()?; size(count)?])));
    library.pure("rep_row_vector", |[x, count]| Ok(Value::row_vector(vec![x.real()?; size(count)?])));
    library.pure("rep_matrix", |[x, rows, columns]| tile(&[x.real()?], size(rows)?, size(columns)?, |_, _| 0));
    library.pure("rep_matrix", |[x, count]| match x {
        Value::Vector(column) => tile(column, column.len(), size(count)?, |i, _| i),
        _ => tile(&x.reals(), size(count)?, x.size(), |_, j| j),
    });
    library.add("rep_array", 2..=4, |call| {
        let sizes = call.arguments[1..].iter().map(size).collect::<Result<Vec<_>>>()?;
        allow_container(&[&sizes[..], &call.arguments[0].shape()].concat())?;
        Ok(call.arguments[0].clone().repeated(&sizes))
    });

    library.pure("append_array", |[x, y]| {
        allow_container(&[x.size() + y.size()])?;
        if let (Some(x), Some(y)) = (x.elements().first(), y.elements().first()) {
            x.check_same_shape(y)?;
        }
        Ok(Value::array([x.elements(), y.elements()].concat()))
    });
    library.pure("append_col", |[x, y]| match (x, y) {
        (Value::RowVector(_), _) | (_, Value::RowVector(_)) => join(x, y).map(Value::row_vector),
        _ => beside(&*x.matrix()?, &*y.matrix()?, "rows").map(Value::from),
    });
    library.pure("append_row", |[x, y]| match (x, y) {
        (Value::Vector(_), _) | (_, Value::Vector(_)) => join(x, y).map(Value::vector),
        _ => Ok(beside(&x.matrix()?.transpose(), &y.matrix()?.transpose(), "columns")?.transpose().into()),
    });
}

/// The value of an int that gives a size.
pub(super) fn size(value: &Value) -> Result<usize> {
    let size = value.int()?;
    let size = usize::try_from(size)
        .map_err(|_| Failure::rejected(format!("the size is {size}, but must not be negative")))?;
    allow_container(&[size]).map(|()| size)
}

fn one_hot(count: usize, hot: Real) -> Result<Vec<Real>> {
    check::each("the position", &[hot], format_args!("between 1 and {count}"), |k| k.ge(1.0).and(k.le(count as f64)))?;
    Ok((1..=count).map(|k| select(hot.equals(k as f64), 1.0, 0.0)).collect())
}

fn evenly_spaced(count: usize, low: Real, high: Real, ints: bool) -> Result<Vec<Real>> {
    check::require(low.le(high), || format!("the upper end is {high:?}, but must be at least {low:?}"))?;
    let (span, last) = (high - low, count as f64 - 1.0);
    let element = |at: usize| match at as f64 {
        _ if count == 1 => high,
        // Ints step by a whole number or else repeat equally often, even if they then stop short of the upper end.
        at if ints => {
            let repeats = ((span + count as f64) / (span + 1.0)).floor();
            low + select((span + 1.0).lt(count as f64), (at / repeats).floor(), (span / last).floor() * at)
        }
        at if at == last => high,
        at => low + span / last * at,
    };
    Ok((0..count).map(element).collect())
}

fn tile(values: &[Real], rows: usize, columns: usize, source: impl Fn(usize, usize) -> usize) -> Result<Matrix> {
    allow_container(&[rows, columns]).map(|()| Matrix::from_fn(rows, columns, |i, j| values[source(i, j)]))
}

fn diagonal_matrix(diagonal: &[Real]) -> Result<Matrix> {
    let size = diagonal.len();
    allow_container(&[size, size])?;
    Ok(Matrix::from_fn(size, size, |i, j| if i == j { diagonal[i] } else { Real::ZERO }))
}

fn add_diagonal(mut matrix: Matrix, added: &Value) -> Result<Matrix> {
    let (size, terms) = (matrix.rows().min(matrix.columns()), added.reals());
    if !added.is_scalar() {
        check::same_size("the diagonal", size, "the vector", terms.len())?;
    }
    (0..size).for_each(|i| matrix[(i, i)] += terms[i % terms.len()]);
    Ok(matrix)
}

fn join(x: &Value, y: &Value) -> Result<Vec<Real>> {
    allow_container(&[x.size() + y.size()]).map(|()| [x.reals(), y.reals()].concat())
}

fn beside(left: &Matrix, right: &Matrix, shared: &str) -> Result<Matrix> {
    check::same_size(&format!("the first argument's {shared}"), left.rows(), "the second's", right.rows())?;
    let columns = left.columns() + right.columns();
    allow_container(&[left.rows(), columns])?;
    Ok(Matrix::new(left.rows(), columns, [left.values(), right.values()].concat()))
}
