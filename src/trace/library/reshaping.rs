//! Sizes, slices, and conversions between containers.

use super::building::size;
use super::{Library, check};
use crate::graph::Real;
use crate::trace::index::{Selector, read};
use crate::trace::{Matrix, Result, Value};

pub(super) fn register(library: &mut Library) {
    library.pure("size", |[x]| Ok(Value::count(x.size())));
    library.pure("dims", |[x]| Ok(Value::array(dimensions(x).into_iter().map(Value::count))));
    library.pure("num_elements", |[x]| Ok(Value::count(x.shape().iter().product())));
    library.pure("rows", |[x]| Ok(Value::count(dimensions(x)[0])));
    library.pure("cols", |[x]| Ok(Value::count(dimensions(x)[1])));

    library.pure("head", |[x, count]| read(x, &[segment(&Value::count(1), count)?]));
    library.pure("tail", |[x, count]| read(x, &[segment(&Value::Int(x.size() as f64 + 1.0 - count.real()?), count)?]));
    library.pure("segment", |[x, first, count]| read(x, &[segment(first, count)?]));
    library.pure("row", |[x, i]| read(x, &[Selector::One(i.real()?)]));
    library.pure("col", |[x, j]| read(x, &[Selector::Range(1, None), Selector::One(j.real()?)]));
    library.pure("sub_row", |[x, i, j, count]| read(x, &[Selector::One(i.real()?), segment(j, count)?]));
    library.pure("sub_col", |[x, i, j, count]| read(x, &[segment(i, count)?, Selector::One(j.real()?)]));
    library.pure("block", |[x, i, j, rows, columns]| read(x, &[segment(i, rows)?, segment(j, columns)?]));
    library.pure("diagonal", |[x]| Ok(Value::vector(x.matrix()?.diagonal())));
    library.pure("reverse", |[x]| match x {
        Value::Array(elements) => Ok(Value::array(elements.iter().rev().cloned())),
        _ => Ok(x.with_reals(x.reals().iter().rev().copied())),
    });
    library.pure("symmetrize_from_lower_tri", |[x]| {
        let matrix = x.matrix()?;
        check::square("the matrix", &matrix).map(|()| Matrix::symmetric(matrix.rows(), |i, j| matrix[(i, j)]))
    });

    library.pure("to_vector", |[x]| Ok(Value::vector(x.reals().into_owned())));
    library.pure("to_row_vector", |[x]| Ok(Value::row_vector(x.reals().into_owned())));
    library.pure("to_array_1d", |[x]| Ok(if x.is_int() { array(&x.reals()).into_ints() } else { array(&x.reals()) }));
    library.pure("to_array_2d", |[x]| {
        let matrix = x.matrix()?;
        Ok(Value::array((0..matrix.rows()).map(|i| array(&matrix.row(i)))))
    });
    library.pure("to_matrix", |[x]| match x {
        Value::Array(rows) => reshape(x, rows.len(), rows.first().map_or(0, Value::size), false),
        _ => Ok(x.matrix()?.into_owned()),
    });
    library.pure("to_matrix", |[x, rows, columns]| reshape(x, size(rows)?, size(columns)?, true));
    library.pure("to_matrix", |[x, rows, columns, by_column]| {
        reshape(x, size(rows)?, size(columns)?, by_column.int()? != 0)
    });
}

/// Stan's `dims`, which counts the rows and the columns of a vector too.
fn dimensions(x: &Value) -> Vec<usize> {
    match x {
        Value::Vector(elements) => vec![elements.len(), 1],
        Value::RowVector(elements) => vec![1, elements.len()],
        Value::Array(elements) => [vec![elements.len()], elements.first().map(dimensions).unwrap_or_default()].concat(),
        other => other.shape(),
    }
}

/// `count` positions from `first` on. Only their number need be known.
fn segment(first: &Value, count: &Value) -> Result<Selector> {
    Ok(Selector::run(first.real()?, size(count)? as i64))
}

fn array(scalars: &[Real]) -> Value {
    Value::array(scalars.iter().map(|&x| Value::Real(x)))
}

fn reshape(x: &Value, rows: usize, columns: usize, by_column: bool) -> Result<Matrix> {
    let scalars = x.reals().into_owned();
    check::same_size("rows times columns", rows * columns, "the number of elements", scalars.len())?;
    Ok(if by_column { Matrix::new(rows, columns, scalars) } else { Matrix::new(columns, rows, scalars).transpose() })
}
