//! Reading and writing parts of values.
//!
//! An index that is a node makes a read a gather, and a write a masked write to every position.

use std::sync::Arc;

use super::guard::{merge, overwrite};
use super::library::{check, ints};
use super::limits::allow_container;
use super::{Failure, Matrix, Result, Value};
use crate::graph::{self, Real, gather};

/// An evaluated index, counted from one, or a step into a tuple.
#[derive(Clone)]
pub enum Selector {
    /// One position, which removes the dimension.
    One(Real),
    /// An array of positions.
    Many(Value),
    /// The first position and the last, if that is not the end.
    Range(i64, Option<i64>),
    /// A tuple's field, counted from zero.
    Field(usize),
}

const ALL: Selector = Selector::Range(1, None);

#[cold]
fn out_of_range(index: f64, size: usize) -> Failure {
    Failure::invalid(match size {
        _ if index == f64::from(i32::MIN) => "an index has not been given a value".into(),
        0 => format!("index {index} is out of range: the container is empty"),
        _ => format!("index {index} is out of range: it must be between 1 and {size}"),
    })
}

/// The position, counted from zero and checked.
#[inline]
pub fn position(index: Real, size: usize) -> Result<Real> {
    match index.known() {
        Some(index) if index >= 1.0 && index <= size as f64 => Ok(Real::from(index - 1.0)),
        Some(index) => Err(out_of_range(index, size)),
        None if size == 0 => Err(Failure::invalid("an index is out of range: the container is empty")),
        None => {
            let message = || format!("an index is out of range: it must be between 1 and {size}");
            check::ensure(check::is_within(index, 1.0, size as f64), message)?;
            Ok(ints::offset(index, -1.0))
        }
    }
}

impl Selector {
    /// The `count` positions from `first`.
    pub fn run(first: Real, count: i64) -> Self {
        match first.known() {
            Some(first) => Self::Range(first as i64, Some(first as i64 + count - 1)),
            None => Self::Many(Value::array((0..count).map(|step| Value::Int(ints::offset(first, step as f64))))),
        }
    }

    /// The positions from `first` to `last`. They may depend on parameters, as long as their number does not.
    pub fn between(first: Real, last: Real) -> Result<Self> {
        let count = Value::Int(graph::with_exactness(false, || last - first + 1.0)).int()?;
        if first.node().is_some() {
            allow_container(&[count.max(0) as usize])?;
        }
        Ok(Self::run(first, count))
    }

    /// The positions chosen in a dimension of this size, counted from zero and checked.
    fn positions(&self, size: usize) -> Result<Vec<Real>> {
        match *self {
            Self::One(index) => Ok(vec![position(index, size)?]),
            Self::Many(ref indices) => indices.elements().iter().map(|index| position(index.real()?, size)).collect(),
            Self::Range(first, last) => {
                let last = last.unwrap_or(size as i64);
                if first <= last {
                    position((first as f64).into(), size)?;
                    position((last as f64).into(), size)?;
                }
                Ok((first - 1..last).map(|at| Real::from(at as f64)).collect())
            }
            Self::Field(field) => Ok(vec![(field as f64).into()]),
        }
    }

    /// The one position chosen, if there is just one and it is known and in range: the case that must be fast.
    #[inline]
    fn plain(&self, size: usize) -> Option<usize> {
        match *self {
            Self::One(index) => index.known().map(|index| (index as usize).wrapping_sub(1)).filter(|&at| at < size),
            Self::Field(field) => Some(field),
            _ => None,
        }
    }

    fn is_single(&self) -> bool {
        matches!(self, Self::One(_))
    }
}

/// The part of `value` that the selectors choose.
pub fn read(mut value: &Value, mut selectors: &[Selector]) -> Result<Value> {
    while let (Value::Array(elements) | Value::Tuple(elements), [first, rest @ ..]) = (value, selectors)
        && let Some(at) = first.plain(elements.len())
    {
        (value, selectors) = (&elements[at], rest);
    }
    match (value, selectors) {
        (_, []) => Ok(value.clone()),
        (Value::Vector(elements) | Value::RowVector(elements), [index])
            if let Some(at) = index.plain(elements.len()) =>
        {
            Ok(Value::Real(elements[at]))
        }
        (Value::Matrix(matrix), [row, column])
            if let (Some(i), Some(j)) = (row.plain(matrix.rows()), column.plain(matrix.columns())) =>
        {
            Ok(Value::Real(matrix[(i, j)]))
        }
        (_, [first, rest @ ..]) => read_general(value, first, rest),
    }
}

/// [`read`], for an element of a vector or of an array of scalars.
#[inline]
pub fn read_scalar(value: &Value, index: Selector) -> Result<Real> {
    match value {
        Value::Array(elements) if let Some(at) = index.plain(elements.len()) => elements[at].real(),
        Value::Vector(elements) | Value::RowVector(elements) if let Some(at) = index.plain(elements.len()) => {
            Ok(elements[at])
        }
        _ => read_general(value, &index, &[])?.real(),
    }
}

fn read_general(value: &Value, first: &Selector, rest: &[Selector]) -> Result<Value> {
    match value {
        Value::Array(elements) => {
            let element = |at: Real| match at.known() {
                Some(at) => read(&elements[at as usize], rest),
                None => choose(at, &elements.iter().map(|element| read(element, rest)).collect::<Result<Vec<_>>>()?),
            };
            let mut chosen = first.positions(elements.len())?.into_iter().map(element).collect::<Result<Vec<_>>>()?;
            Ok(if first.is_single() { chosen.remove(0) } else { Value::Array(Arc::new(chosen)) })
        }
        Value::Vector(elements) | Value::RowVector(elements) => {
            let mut chosen = first.positions(elements.len())?;
            chosen.iter_mut().for_each(|at| *at = gather(*at, elements));
            Ok(match value {
                _ if first.is_single() => Value::Real(chosen[0]),
                Value::Vector(_) => Value::vector(chosen),
                _ => Value::row_vector(chosen),
            })
        }
        Value::Matrix(matrix) => {
            let second = rest.first().unwrap_or(&ALL);
            let (rows, columns) = (first.positions(matrix.rows())?, second.positions(matrix.columns())?);
            allow_container(&[rows.len(), columns.len()])?;
            let part = Matrix::from_fn(rows.len(), columns.len(), |i, j| match (rows[i].known(), columns[j].known()) {
                (Some(row), Some(column)) => matrix[(row as usize, column as usize)],
                (None, Some(column)) => gather(rows[i], matrix.column(column as usize)),
                (Some(row), None) => gather(columns[j], &matrix.row(row as usize)),
                (None, None) => gather(rows[i] + columns[j] * matrix.rows() as f64, matrix.values()),
            });
            Ok(match (first.is_single(), second.is_single()) {
                (true, true) => Value::Real(part[(0, 0)]),
                (true, false) => Value::row_vector(part.into_values()),
                (false, true) => Value::vector(part.into_values()),
                (false, false) => part.into(),
            })
        }
        other => Err(other.unexpected("a container")),
    }
}

/// The choice at a position that is a node.
fn choose(at: Real, choices: &[Value]) -> Result<Value> {
    if !choices.iter().all(|choice| choice.has_shape_of(&choices[0])) {
        return Err(Failure::untraceable("a size depends on a parameter or a random number"));
    }
    let scalars: Vec<_> = choices.iter().map(Value::reals).collect();
    let across = |k: usize| gather(at, &scalars.iter().map(|choice| choice[k]).collect::<Vec<_>>());
    Ok(choices[0].refill(&mut (0..scalars[0].len()).map(across)))
}

/// Assigns `new` to the part of `place` that the selectors choose, wherever the mask holds.
pub fn write(place: &mut Value, selectors: &[Selector], new: Value, mask: Real) -> Result<()> {
    match (place, selectors, &new) {
        (Value::Int(old) | Value::Real(old), [], &(Value::Int(new) | Value::Real(new))) => {
            *old = overwrite(mask, new, *old);
        }
        (place, [], _) => {
            // As in Stan, an empty container takes the size of what is assigned to it.
            if place.size() > 0 {
                check_fit(&outer_shape(place), &outer_shape(&new))?;
            }
            *place = if mask.is(1.0) { new } else { merge(mask, &new, place)? };
        }
        (Value::Array(elements) | Value::Tuple(elements), [first, rest @ ..], _)
            if let Some(at) = first.plain(elements.len()) =>
        {
            write(&mut Arc::make_mut(elements)[at], rest, new, mask)?;
        }
        (Value::Vector(elements) | Value::RowVector(elements), [index], &Value::Real(new))
            if let Some(at) = index.plain(elements.len()) =>
        {
            Arc::make_mut(elements)[at] = overwrite(mask, new, elements[at]);
        }
        (Value::Matrix(matrix), [row, column], &Value::Real(new))
            if let (Some(i), Some(j)) = (row.plain(matrix.rows()), column.plain(matrix.columns())) =>
        {
            Arc::make_mut(matrix)[(i, j)] = overwrite(mask, new, matrix[(i, j)]);
        }
        (place, [first, rest @ ..], _) => write_general(place, first, rest, &new, mask)?,
    }
    Ok(())
}

fn outer_shape(value: &Value) -> [usize; 2] {
    match value {
        Value::Matrix(matrix) => [matrix.rows(), matrix.columns()],
        other => [other.size(), 1],
    }
}

fn check_fit(place: &[usize; 2], new: &[usize; 2]) -> Result<()> {
    if place == new {
        return Ok(());
    }
    let show = |&[rows, columns]: &[usize; 2]| match (place[1], new[1]) {
        (1, 1) => rows.to_string(),
        _ => format!("{rows} x {columns}"),
    };
    Err(Failure::invalid(format!("cannot assign a value of size {} to a place of size {}", show(new), show(place))))
}

/// The positions that `at` may stand for, each with the mask under which it does.
fn candidates(at: Real, size: usize, mask: Real) -> impl Iterator<Item = (usize, Real)> {
    let range = at.known().map_or(0..size, |at| at as usize..at as usize + 1);
    range.map(move |candidate| (candidate, mask.and(at.equals(candidate as f64))))
}

fn write_general(place: &mut Value, first: &Selector, rest: &[Selector], new: &Value, mask: Real) -> Result<()> {
    match place {
        Value::Array(elements) => {
            let positions = first.positions(elements.len())?;
            let parts = if first.is_single() { std::slice::from_ref(new) } else { new.elements() };
            check_fit(&[positions.len(), 1], &[parts.len(), 1])?;
            let elements = Arc::make_mut(elements);
            for (&at, part) in positions.iter().zip(parts) {
                for (at, mask) in candidates(at, elements.len(), mask) {
                    write(&mut elements[at], rest, part.clone(), mask)?;
                }
            }
        }
        Value::Vector(elements) | Value::RowVector(elements) => {
            let (positions, scalars) = (first.positions(elements.len())?, new.reals());
            check_fit(&[positions.len(), 1], &[scalars.len(), 1])?;
            scatter(Arc::make_mut(elements).as_mut_slice(), &positions, &scalars, mask);
        }
        Value::Matrix(matrix) => {
            let (rows, columns) = (first.positions(matrix.rows())?, rest.first().unwrap_or(&ALL));
            let (columns, scalars) = (columns.positions(matrix.columns())?, new.reals());
            let shape = if matches!(new, Value::RowVector(_)) { [1, scalars.len()] } else { outer_shape(new) };
            check_fit(&[rows.len(), columns.len()], &shape)?;
            let matrix = Arc::make_mut(matrix);
            for (&column, scalars) in columns.iter().zip(scalars.chunks(rows.len().max(1))) {
                for (column, mask) in candidates(column, matrix.columns(), mask) {
                    scatter(matrix.column_mut(column), &rows, scalars, mask);
                }
            }
        }
        other => return Err(other.unexpected("a container")),
    }
    Ok(())
}

fn scatter(elements: &mut [Real], positions: &[Real], scalars: &[Real], mask: Real) {
    for (&at, &new) in positions.iter().zip(scalars) {
        for (at, mask) in candidates(at, elements.len(), mask) {
            elements[at] = overwrite(mask, new, elements[at]);
        }
    }
}
