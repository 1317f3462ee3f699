//! A dense matrix of scalars, stored by column as Stan stores it. Indices start at 0.

use std::ops::{Index, IndexMut};
use std::sync::{Arc, OnceLock};

use bytemuck::TransparentWrapper;

use crate::graph::Real;

/// A matrix of known values or nodes.
#[derive(Clone, Debug)]
pub struct Matrix {
    rows: usize,
    columns: usize,
    storage: Storage,
}

#[derive(Clone, Debug)]
enum Storage {
    ByColumns(Vec<Real>),
    /// The numbers of a data file, which are copied into columns only if something needs that.
    ByRows(Arc<Vec<f64>>, Arc<OnceLock<Vec<Real>>>),
}

impl Matrix {
    /// The matrix whose columns are laid end to end in `values`.
    pub fn new(rows: usize, columns: usize, values: Vec<Real>) -> Self {
        assert_eq!(rows * columns, values.len(), "a matrix holds rows x columns values");
        Self { rows, columns, storage: Storage::ByColumns(values) }
    }

    /// The matrix that shares these numbers, which are laid out row by row. None may be NaN, which could pass for a node.
    pub fn of_data(rows: usize, columns: usize, numbers: Arc<Vec<f64>>) -> Option<Self> {
        let is_suited = numbers.len() == rows * columns && !numbers.iter().any(|number| number.is_nan());
        is_suited.then(|| Self { rows, columns, storage: Storage::ByRows(numbers, Arc::default()) })
    }

    /// The matrix with `element(row, column)` everywhere, called column by column.
    pub fn from_fn(rows: usize, columns: usize, mut element: impl FnMut(usize, usize) -> Real) -> Self {
        let mut values = Vec::with_capacity(rows * columns);
        for column in 0..columns {
            values.extend((0..rows).map(|row| element(row, column)));
        }
        Self::new(rows, columns, values)
    }

    /// The symmetric matrix whose lower triangle is `element(row, column)`.
    pub fn symmetric(size: usize, mut element: impl FnMut(usize, usize) -> Real) -> Self {
        let mut matrix = Self::zeros(size, size);
        for column in 0..size {
            for row in column..size {
                let x = element(row, column);
                matrix[(row, column)] = x;
                matrix[(column, row)] = x;
            }
        }
        matrix
    }

    /// A matrix of known zeros.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self::new(rows, columns, vec![Real::ZERO; rows * columns])
    }

    /// The identity matrix.
    pub fn identity(size: usize) -> Self {
        Self::from_fn(size, size, |row, column| Real::from(row == column))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// All elements, column by column.
    pub fn values(&self) -> &[Real] {
        match &self.storage {
            Storage::ByColumns(values) => values,
            Storage::ByRows(_, values) => values.get_or_init(|| self.map(|x| x).into_values()),
        }
    }

    /// All elements, column by column.
    pub fn into_values(mut self) -> Vec<Real> {
        std::mem::take(self.values_mut())
    }

    #[inline]
    fn values_mut(&mut self) -> &mut Vec<Real> {
        if let Storage::ByRows(..) = self.storage {
            *self = self.map(|x| x);
        }
        let Storage::ByColumns(values) = &mut self.storage else { unreachable!("it has just been copied") };
        values
    }

    /// One column.
    pub fn column(&self, column: usize) -> &[Real] {
        &self.values()[column * self.rows..][..self.rows]
    }

    /// One column, to write to.
    pub fn column_mut(&mut self, column: usize) -> &mut [Real] {
        let rows = self.rows;
        &mut self.values_mut()[column * rows..][..rows]
    }

    /// A copy of one row.
    pub fn row(&self, row: usize) -> Vec<Real> {
        (0..self.columns).map(|column| self[(row, column)]).collect()
    }

    /// A copy of the diagonal.
    pub fn diagonal(&self) -> Vec<Real> {
        (0..self.rows.min(self.columns)).map(|i| self[(i, i)]).collect()
    }

    /// The transpose.
    pub fn transpose(&self) -> Self {
        Self::from_fn(self.columns, self.rows, |row, column| self[(column, row)])
    }

    /// The same matrix with known zeros above the diagonal.
    pub fn lower_triangle(&self) -> Self {
        Self::from_fn(self.rows, self.columns, |i, j| if i >= j { self[(i, j)] } else { Real::ZERO })
    }

    /// Applies `f` to every element, column by column.
    pub fn map(&self, mut f: impl FnMut(Real) -> Real) -> Self {
        Self::from_fn(self.rows, self.columns, |row, column| f(self[(row, column)]))
    }

    /// Whether no element is a node.
    pub fn is_known(&self) -> bool {
        (0..self.columns).all(|column| self.is_known_column(column))
    }

    /// The same of one column.
    pub fn is_known_column(&self, column: usize) -> bool {
        matches!(self.storage, Storage::ByRows(..)) || self.column(column).iter().all(|x| x.known().is_some())
    }
}

impl Index<(usize, usize)> for Matrix {
    type Output = Real;

    #[inline]
    fn index(&self, (row, column): (usize, usize)) -> &Real {
        match &self.storage {
            Storage::ByColumns(values) => &values[column * self.rows + row],
            Storage::ByRows(numbers, _) => Real::wrap_ref(&numbers[row * self.columns + column]),
        }
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    #[inline]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut Real {
        let at = column * self.rows + row;
        &mut self.values_mut()[at]
    }
}
