//! Puts a value that was written with few digits back on the sum or length that its type requires.

use super::{Rule, basics};
use crate::graph::{self, Real, select};
use crate::stan::ast::Structure::{self, *};
use crate::trace::{Matrix, Result, Value};

/// A smaller error passes every check as it is. A greater one than four digits leave is no rounding, and is left to fail.
const ROUNDING: (f64, f64) = (1e-10, 1e-3);

impl Rule {
    /// The value, with any such error removed.
    pub fn undo_rounding(&self, value: Value) -> Result<Value> {
        let Self::Structured(structure) = self else { return Ok(value) };
        let mut scalars = Vec::new();
        for (_, basic) in basics("", &value) {
            scalars.extend(mended(*structure, basic.matrix()?.as_ref()).into_values());
        }
        Ok(value.with_reals(scalars))
    }
}

fn mended(structure: Structure, matrix: &Matrix) -> Matrix {
    match structure {
        Simplex | ColumnStochastic => by_column(matrix, summing_to_one),
        RowStochastic => by_row(matrix, summing_to_one),
        UnitVector => by_column(matrix, of_length_one),
        CholeskyCorrelation => by_row(matrix, of_length_one),
        SumToZeroVector => by_column(matrix, summing_to_zero),
        SumToZeroMatrix => by_row(&by_column(matrix, summing_to_zero), summing_to_zero),
        Ordered | PositiveOrdered | Correlation | Covariance | CholeskyCovariance => matrix.clone(),
    }
}

fn by_column(matrix: &Matrix, mend: fn(&[Real]) -> Vec<Real>) -> Matrix {
    super::structured::map_columns(matrix, matrix.rows(), mend)
}

fn by_row(matrix: &Matrix, mend: fn(&[Real]) -> Vec<Real>) -> Matrix {
    by_column(&matrix.transpose(), mend).transpose()
}

fn is_rounding(error: Real) -> Real {
    error.abs().gt(ROUNDING.0).and(error.abs().lt(ROUNDING.1))
}

fn divided(values: &[Real], size: Real) -> Vec<Real> {
    let divisor = select(is_rounding(size - 1.0), size, 1.0);
    values.iter().map(|&x| x / divisor).collect()
}

fn summing_to_one(values: &[Real]) -> Vec<Real> {
    divided(values, graph::sum(values.iter().copied()))
}

fn of_length_one(values: &[Real]) -> Vec<Real> {
    divided(values, graph::dot(values, values).sqrt())
}

fn summing_to_zero(values: &[Real]) -> Vec<Real> {
    let sum = graph::sum(values.iter().copied());
    let size = graph::sum(values.iter().map(|x| x.abs()));
    let shift = select(is_rounding(sum / size), sum / values.len() as f64, 0.0);
    values.iter().map(|&x| x - shift).collect()
}
