//! A dense matrix of scalars, stored by column as Stan stores it. Indices start at 0.

use std::ops::{Index, IndexMut};

use crate::graph::Real;

/// A matrix of known values or nodes.
#[derive(Clone, Debug)]
pub struct Matrix {
    rows: usize,
    columns: usize,
    values: Vec<Real>,
}

impl Matrix {
    /// The matrix whose columns are laid end to end in `values`.
    pub fn new(rows: usize, columns: usize, values: Vec<Real>) -> Self {
        assert_eq!(rows * columns, values.len(), "a matrix holds rows x columns values");
        Self { rows, columns, values }
    }

    /// The matrix with `element(row, column)` everywhere, called column by column.
    pub fn from_fn(rows: usize, columns: usize, mut element: impl FnMut(usize, usize) -> Real) -> Self {
        let mut values = Vec::with_capacity(rows * columns);
        for column in 0..columns {
            values.extend((0..rows).map(|row| element(row, column)));
        }
        Self { rows, columns, values }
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
        Self { rows, columns, values: vec![Real::ZERO; rows * columns] }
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
        &self.values
    }

    /// All elements, column by column.
    pub fn into_values(self) -> Vec<Real> {
        self.values
    }

    /// One column.
    pub fn column(&self, column: usize) -> &[Real] {
        &self.values[column * self.rows..][..self.rows]
    }

    /// One column, to write to.
    pub fn column_mut(&mut self, column: usize) -> &mut [Real] {
        &mut self.values[column * self.rows..][..self.rows]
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
    pub fn map(&self, f: impl FnMut(Real) -> Real) -> Self {
        Self { rows: self.rows, columns: self.columns, values: self.values.iter().copied().map(f).collect() }
    }

    /// Whether no element is a node.
    pub fn is_known(&self) -> bool {
        self.values.iter().all(|x| x.known().is_some())
    }
}

impl Index<(usize, usize)> for Matrix {
    type Output = Real;

    #[inline]
    fn index(&self, (row, column): (usize, usize)) -> &Real {
        &self.values[column * self.rows + row]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    #[inline]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut Real {
        &mut self.values[column * self.rows + row]
    }
}
