//! Long containers whose rows are alike, held as a few rows of [arrays](crate::graph::Column).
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
    count: usize,
    pub sets: Vec<Set>,
    /// For each row, its set and its place there. Empty if there is one set.
    places: Arc<[[u32; 2]]>,
    whole: OnceCell<Value>,
    /// The selections made so far.
    selections: RefCell<Vec<Set>>,
}

/// Some rows that are alike.
#[derive(Clone)]
pub struct Set {
    /// Their numbers, from one.
    pub index: Real,
    pub count: usize,
    /// A container of the same type, with one row.
    pub row: Value,
}

/// An index as a column. A set of one row has a known index.
fn numbers(index: Real) -> Option<Column> {
    graph::column_of(index).or_else(|| Some(Column::stored(vec![index.known()?])))
}

impl Held {
    /// The container that has each of these sets' rows once.
    pub fn of_sets(sets: Vec<Set>) -> Self {
        let count = sets.iter().map(|set| set.count).sum();
        let mut places = vec![[0; 2]; if sets.len() > 1 { count } else { 0 }];
        for (at, rows) in (0..).zip(sets.iter().filter_map(|set| numbers(set.index))).filter(|_| sets.len() > 1) {
            (0..).zip(rows.entries()).for_each(|(place, row)| places[row as usize - 1] = [at, place]);
        }
        let (whole, selections) = Default::default();
        Self::Rows(Rc::new(Rows { count, sets, places: places.into(), whole, selections }))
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

    #[inline]
    pub fn into_whole(self) -> Value {
        if let Self::Whole(value) = self { value } else { self.whole().clone() }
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
            Self::Rows(rows) => [&[rows.count], &rows.sets[0].row.shape()[1..]].concat(),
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
    /// The set that a row is in, and its place there. Rows count from one.
    fn locator(&self) -> impl Fn(f64) -> [u32; 2] + Clone + use<> {
        let places = self.places.clone();
        move |row| places.get(row as usize - 1).copied().unwrap_or([0, row as u32 - 1])
    }

    fn select(&self, index: Real) -> Option<Value> {
        let mut selections = self.selections.borrow_mut();
        if let Some(set) = self.sets.iter().chain(&*selections).find(|set| set.index == index) {
            return Some(set.row.clone());
        }
        let (mut rows, [least, most]) = (numbers(index)?, graph::bounds(index));
        let repeated: usize = selections.iter().map(|selection| selection.count).sum();
        if rows.rows > self.count || repeated > MOST_REPEATS * self.count || least < 1.0 || most > self.count as f64 {
            return None;
        }
        let part_of_place = |rows: &Column, part: usize| {
            let (rows, locate) = (rows.clone(), self.locator());
            Column::new(rows.rows, move |at| locate(rows.at(at))[part].into())
        };
        let set = &self.sets[graph::agreed(&part_of_place(&rows, 0), f64::to_bits).known()? as usize];
        if graph::is_obstructed() {
            rows = Column::stored(vec![rows.at(0)]);
        }
        let row = set.row.refill(&mut Cone::of(&set.row.reals()).select(&part_of_place(&rows, 1)).into_iter());
        selections.extend((!graph::is_obstructed()).then(|| Set { index, count: rows.rows, row: row.clone() }));
        Some(row)
    }

    #[cold]
    fn unroll(&self) -> Value {
        let (unrolled, locate) = (Vec::from_iter(self.sets.iter().map(Set::unroll)), self.locator());
        let entry = |row: usize, scalar: usize| {
            let [set, place] = locate(row as f64 + 1.0).map(|it| it as usize);
            unrolled[set][scalar * self.sets[set].count + place]
        };
        match &self.sets[0].row {
            Value::Vector(_) => Value::vector((0..self.count).map(|row| entry(row, 0))),
            Value::RowVector(_) => Value::row_vector((0..self.count).map(|row| entry(row, 0))),
            Value::Matrix(row) => Matrix::from_fn(self.count, row.columns(), entry).into(),
            array => {
                let row = |row| array.elements()[0].refill(&mut (0..).map(|scalar| entry(row, scalar)));
                Value::array((0..self.count).map(row))
            }
        }
    }
}

impl Set {
    /// Each scalar of each row, with the row running fastest.
    fn unroll(&self) -> Vec<Real> {
        let scalars = self.row.reals();
        let cone = Cone::of(&scalars);
        if allow_operations(cone.operations().saturating_mul(self.count)).is_err() {
            graph::overflow();
            return vec![f64::NAN.into(); scalars.len() * self.count];
        }
        cone.unroll(self.count)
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
    if let [(0, rows)] = &columns[..]
        && let Some(view) = view(container, rows, selectors)
    {
        return Ok(first.refill(&mut view.into_iter()));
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

/// The scalars that the selectors choose from `rows` of a table of data, as columns that read it in place.
fn view(table: &Value, rows: &Column, selectors: &[Selector]) -> Option<Vec<Real>> {
    let [Selector::One(index), rest @ ..] = selectors else { return None };
    let (height, width) = match table {
        Value::Matrix(matrix) => (matrix.rows(), matrix.columns()),
        Value::Array(all) if table.shape().len() == 2 && all.iter().all(|row| row.size() == all[0].size()) => {
            (all.len(), all[0].size())
        }
        _ => return None,
    };
    let numbers = Value::row_vector((0..width).map(|column| (column as f64).into()));
    let chosen = index::read(&numbers, rest).ok().filter(|_| rest.len() <= 1)?;
    let chosen = Vec::from_iter(chosen.reals().iter().filter_map(|column| Some(column.known()? as usize)));
    let is_known = |&column: &usize| match table {
        Value::Matrix(matrix) => matrix.is_known_column(column),
        _ => (0..height).all(|row| entry(table, row, column).is_some()),
    };
    let [least, most] = graph::bounds(*index);
    let in_place = |&column: &usize| {
        let (table, count, rows) = (table.clone(), rows.rows, rows.clone());
        let entry = move |row| entry(&table, rows.at(row) as usize - 1, column).unwrap_or(f64::NAN);
        graph::column(Column::new(count, entry))
    };
    (least >= 1.0 && most <= height as f64 && chosen.iter().all(is_known))
        .then(|| chosen.iter().map(in_place).collect())
}

/// A known entry of a matrix, or of an array of vectors or of arrays.
#[inline]
fn entry(table: &Value, row: usize, column: usize) -> Option<f64> {
    match table {
        Value::Matrix(matrix) => matrix[(row, column)].known(),
        _ => match &table.elements()[row] {
            Value::Vector(entries) | Value::RowVector(entries) => entries[column].known(),
            Value::Array(entries) if let Value::Int(entry) | Value::Real(entry) = entries[column] => entry.known(),
            _ => None,
        },
    }
}
