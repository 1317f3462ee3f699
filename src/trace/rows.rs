//! Long containers whose rows are alike, held as a single row of [arrays](crate::graph::Column).
//!
//! The library never sees one. It is given a container of one row, or else the whole, which is then unrolled.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::index::{self, Selector};
use super::limits::allow_operations;
use super::tally::Tally;
use super::{Failure, Matrix, Result, Value};
use crate::graph::{self, Column, Cone, Real};

/// Each selection of a container's rows computes them again, so it is unrolled once they come to this many times all.
const MOST_REPEATS: usize = 8;
const FIRST: [Selector; 1] = [Selector::One(Real::ONE)];

/// A value, or what will become one if anything needs its elements.
#[derive(Clone)]
pub enum Held {
    Whole(Value),
    Rows(Rc<Rows>),
    Tally(Rc<Tally>),
}

/// A vector, a row vector, a matrix or an array, whose first index counts its rows.
pub struct Rows {
    pub count: usize,
    /// A container of the same type, with one row.
    pub row: Value,
    whole: OnceCell<Value>,
    /// The selections made so far, each with its index and its length.
    selections: RefCell<Vec<(Real, usize, Value)>>,
}

impl Held {
    pub fn of_rows(count: usize, row: Value) -> Self {
        Self::Rows(Rc::new(Rows { count, row, whole: OnceCell::new(), selections: RefCell::default() }))
    }

    /// The value with a scalar for each element.
    #[inline]
    pub fn whole(&self) -> &Value {
        match self {
            Self::Whole(value) => value,
            Self::Rows(rows) => rows.whole.get_or_init(|| rows.unroll()),
            Self::Tally(tally) => tally.whole(),
        }
    }

    /// The same, to write to.
    #[inline]
    pub fn whole_mut(&mut self) -> &mut Value {
        if !matches!(self, Self::Whole(_)) {
            *self = Self::Whole(self.whole().clone());
        }
        let Self::Whole(value) = self else { unreachable!("it has just been made whole") };
        value
    }

    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Rows(rows) => [&[rows.count], &rows.row.shape()[1..]].concat(),
            _ => self.whole().shape(),
        }
    }

    /// How many rows it has, if it is a container.
    pub fn count(&self) -> Option<usize> {
        match self {
            Self::Rows(rows) => Some(rows.count),
            Self::Whole(Value::Matrix(matrix)) => Some(matrix.rows()),
            Self::Whole(value @ (Value::Vector(_) | Value::RowVector(_) | Value::Array(_))) => Some(value.size()),
            _ => None,
        }
    }

    pub fn is_known(&self) -> bool {
        matches!(self, Self::Whole(value) if value.is_known())
    }

    /// The rows that an index names, as a container of one.
    pub fn select(&self, index: Real) -> Result<Value> {
        if let Some(selected) = self.selection(index) {
            return Ok(selected);
        }
        let element = read(self.whole(), &[Selector::One(index)])?;
        Ok(match self.whole() {
            Value::Vector(_) => Value::vector([element.real()?]),
            Value::RowVector(_) => Value::row_vector([element.real()?]),
            Value::Matrix(_) => element.matrix()?.into_owned().into(),
            _ => Value::array([element]),
        })
    }

    /// [`index::read`], where an index may be a column.
    pub fn read(&self, selectors: &[Selector]) -> Result<Value> {
        match selectors {
            [Selector::One(index), rest @ ..] if let Some(row) = self.selection(*index) => {
                read(&row, &[&FIRST, rest].concat())
            }
            _ => read(self.whole(), selectors),
        }
    }

    fn selection(&self, index: Real) -> Option<Value> {
        match self {
            Self::Rows(rows) if rows.whole.get().is_none() => rows.select(index),
            _ => None,
        }
    }
}

impl Rows {
    fn select(&self, index: Real) -> Option<Value> {
        // A set of one row has a known index, as has every set once it is obstructed.
        let chosen = graph::column_of(index).or_else(|| Some(Column::stored(vec![index.known()?])))?;
        if chosen.entries().eq((1..=self.count).map(|row| row as f64)) {
            return Some(self.row.clone());
        }
        let mut selections = self.selections.borrow_mut();
        if let Some((.., selected)) = selections.iter().find(|selection| selection.0 == index) {
            return Some(selected.clone());
        }
        let repeated: usize = selections.iter().map(|selection| selection.1).sum();
        let [least, most] = graph::bounds(index);
        if chosen.rows > self.count || repeated > MOST_REPEATS * self.count || least < 1.0 || most > self.count as f64 {
            return None;
        }
        let length = chosen.rows;
        let from_zero = Column::new(length, move |row| chosen.at(row) - 1.0);
        let selected = self.row.refill(&mut Cone::of(&self.row.reals()).select(&from_zero).into_iter());
        selections.extend((!graph::is_obstructed()).then(|| (index, length, selected.clone())));
        Some(selected)
    }

    #[cold]
    fn unroll(&self) -> Value {
        let scalars = self.row.reals();
        let cone = Cone::of(&scalars);
        let operations = cone.operations().saturating_mul(self.count);
        let entries = match allow_operations(operations) {
            Ok(()) => cone.unroll(self.count),
            Err(_) => {
                graph::overflow();
                vec![f64::NAN.into(); scalars.len() * self.count]
            }
        };
        match &self.row {
            Value::Vector(_) => Value::vector(entries),
            Value::RowVector(_) => Value::row_vector(entries),
            Value::Matrix(row) => Matrix::new(self.count, row.columns(), entries).into(),
            array => {
                let row = |at| array.elements()[0].refill(&mut entries.iter().skip(at).step_by(self.count).copied());
                Value::array((0..self.count).map(row))
            }
        }
    }
}

/// The failure that makes a statement be recorded row by row after all.
pub fn decline() -> Failure {
    graph::decline_rows();
    Failure::untraceable("the rows cannot be recorded together")
}

/// [`index::read`], where an index may be a column. Each row's part is read as if it were alone.
pub fn read(container: &Value, selectors: &[Selector]) -> Result<Value> {
    let column = |(at, selector): (usize, &Selector)| match selector {
        Selector::One(index) => Some((at, graph::column_of(*index)?)),
        _ => None,
    };
    let columns = Vec::from_iter(selectors.iter().enumerate().filter_map(column));
    let is_data = |selector: &Selector| match selector {
        Selector::One(index) => graph::is_datum(*index),
        Selector::Many(indices) => indices.is_known(),
        Selector::Range(..) | Selector::Field(_) => true,
    };
    if columns.is_empty() || !selectors.iter().all(is_data) {
        return index::read(container, selectors);
    }
    let mut own = selectors.to_vec();
    let mut read_row = |row: usize| {
        columns.iter().for_each(|(at, column)| own[*at] = Selector::One(column.at(row).into()));
        index::read(container, &own).map_err(|_| decline())
    };
    let first = read_row(0)?;
    if graph::is_obstructed() {
        return Ok(first);
    }
    if let (Value::Matrix(matrix), [(0, _)]) = (container, &columns[..])
        && let Some(view) = view(matrix, selectors)
    {
        return Ok(view);
    }
    let mut entries = vec![Vec::new(); first.reals().len()];
    for row in 0..columns.iter().map(|(_, column)| column.rows).min().unwrap_or(0) {
        let part = read_row(row)?;
        if !part.is_scalar() && !part.has_shape_of(&first) {
            return Err(decline());
        }
        entries.iter_mut().zip(part.reals().iter()).for_each(|(entries, &entry)| entries.push(entry));
    }
    match entries.into_iter().map(|entries| graph::array_of(&entries)).collect::<Option<Vec<_>>>() {
        Some(arrays) => Ok(first.refill(&mut arrays.into_iter())),
        None => {
            for (at, _) in columns {
                let Selector::One(index) = selectors[at] else { continue };
                own[at] = Selector::One(graph::pinned(index));
            }
            index::read(container, &own)
        }
    }
}

/// Rows of a matrix of data, read in place.
fn view(matrix: &Arc<Matrix>, selectors: &[Selector]) -> Option<Value> {
    let [Selector::One(index), rest @ ..] = selectors else { return None };
    let [least, most] = graph::bounds(*index);
    let numbers = Value::row_vector((0..matrix.columns()).map(|column| (column as f64).into()));
    let chosen = index::read(&numbers, rest).ok()?;
    let number = |column: Real| column.known().unwrap_or_default() as usize;
    let is_known = chosen.reals().iter().all(|&column| matrix.is_known_column(number(column)));
    let rows = graph::column_of(*index).filter(|_| is_known && least >= 1.0 && most <= matrix.rows() as f64)?;
    Some(chosen.map(|column| {
        let (matrix, rows, column) = (matrix.clone(), rows.clone(), number(column));
        graph::column(Column::new(rows.rows, move |row| {
            matrix[(rows.at(row) as usize - 1, column)].known().unwrap_or(f64::NAN)
        }))
    }))
}
