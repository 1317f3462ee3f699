//! The constrained vector and matrix types, as the Reference Manual's "Constraint Transforms" defines them.
//!
//! Positive results are made as exponentials, so that the graph takes their logarithms exactly and for nothing.

use std::f64::consts::LN_2;

use crate::graph::Real;
use crate::stan::ast::Structure::{self, *};
use crate::trace::library::reductions::{cumulative_sum, dot_self, log_sum_exp};
use crate::trace::library::{check, linalg};
use crate::trace::{Failure, Matrix, Result, Value};

fn dimensions(shape: &Value) -> (usize, usize) {
    if let Value::Matrix(matrix) = shape { (matrix.rows(), matrix.columns()) } else { (shape.size(), 1) }
}

/// How many unconstrained numbers make one vector or matrix.
pub fn free_size(structure: Structure, shape: &Value) -> Result<usize> {
    let (rows, columns) = dimensions(shape);
    let less_one = |size: usize| size.checked_sub(1).ok_or_else(|| Failure::invalid("this type cannot have size 0"));
    Ok(match structure {
        Ordered | PositiveOrdered => rows,
        UnitVector => less_one(rows)? + 1,
        Simplex | SumToZeroVector | ColumnStochastic => less_one(rows)? * columns,
        RowStochastic => rows * less_one(columns)?,
        SumToZeroMatrix => less_one(rows)? * less_one(columns)?,
        Correlation | CholeskyCorrelation => rows * rows.saturating_sub(1) / 2,
        _ if rows < columns => return Err(Failure::invalid("a Cholesky factor cannot have more columns than rows")),
        Covariance | CholeskyCovariance => columns * (columns + 1) / 2 + (rows - columns) * columns,
    })
}

/// The scalars of the vector or matrix that `free` stands for, column by column.
pub fn constrain(structure: Structure, shape: &Value, free: &[Real], jacobian: &mut Vec<Real>) -> Result<Vec<Real>> {
    let (rows, columns) = dimensions(shape);
    let matrix = |rows, columns| Matrix::new(rows, columns, free.to_vec());
    let constrained = match structure {
        Ordered | PositiveOrdered => {
            let (first, steps) = free.split_at(usize::from(structure == Ordered).min(rows));
            jacobian.extend(steps);
            let steps: Vec<_> = first.iter().copied().chain(steps.iter().map(|u| u.exp())).collect();
            return Ok(cumulative_sum(&steps));
        }
        UnitVector => {
            let squares = dot_self(free);
            check::positive("the length of the unconstrained vector", &[squares])?;
            jacobian.push(squares * -0.5);
            return Ok(free.iter().map(|&u| u * squares.sqrt().recip()).collect());
        }
        SumToZeroVector => return Ok(sum_to_zero(free)),
        SumToZeroMatrix => {
            let tall = map_columns(&matrix(rows - 1, columns - 1), rows, sum_to_zero);
            let both = map_columns(&tall.transpose(), columns, sum_to_zero);
            // Stan puts last the row and the column that its vector puts first.
            Matrix::from_fn(rows, columns, |i, j| both[((j + 1) % columns, (i + 1) % rows)])
        }
        Simplex | ColumnStochastic => map_columns(&matrix(rows - 1, columns), rows, |free| simplex(free, jacobian)),
        RowStochastic => {
            map_columns(&matrix(rows, columns - 1).transpose(), columns, |free| simplex(free, jacobian)).transpose()
        }
        CholeskyCorrelation | Correlation => correlation(structure, rows, free, jacobian),
        CholeskyCovariance | Covariance => {
            let mut factor = Matrix::zeros(rows, columns);
            for ((i, j), &u) in lower_positions(rows, columns).zip(free) {
                factor[(i, j)] = if i == j { u.exp() } else { u };
                if i == j {
                    jacobian.push(if structure == Covariance { u * (rows - i + 1) as f64 + LN_2 } else { u });
                }
            }
            if structure == Covariance { linalg::from_cholesky(&factor, false) } else { factor }
        }
    };
    Ok(constrained.into_values())
}

/// The unconstrained numbers of one valid vector or matrix.
pub fn unconstrain(structure: Structure, value: &Value) -> Result<Vec<Real>> {
    let matrix = value.matrix()?;
    let (rows, columns, x) = (matrix.rows(), matrix.columns(), matrix.values());
    free_size(structure, value)?;
    let factor = || {
        if matches!(structure, Correlation | Covariance) {
            linalg::cholesky(&matrix)
        } else {
            Ok(matrix.lower_triangle())
        }
    };
    Ok(match structure {
        Ordered | PositiveOrdered => {
            let first = x.first().map(|&x| if structure == Ordered { x } else { x.ln() });
            first.into_iter().chain(x.windows(2).map(|pair| (pair[1] - pair[0]).ln())).collect()
        }
        UnitVector => x.to_vec(),
        SumToZeroVector => contrasts(x),
        SumToZeroMatrix => {
            let turned =
                Matrix::from_fn(rows, columns, |i, j| matrix[((i + rows - 1) % rows, (j + columns - 1) % columns)]);
            let short = map_columns(&turned, rows - 1, contrasts);
            map_columns(&short.transpose(), columns - 1, contrasts).transpose().into_values()
        }
        Simplex | ColumnStochastic => map_columns(&matrix.map(Real::ln), rows - 1, contrasts).into_values(),
        RowStochastic => {
            map_columns(&matrix.map(Real::ln).transpose(), columns - 1, contrasts).transpose().into_values()
        }
        CholeskyCorrelation | Correlation => {
            let factor = factor()?;
            let partial = |(i, j): (usize, usize)| {
                let z = factor[(i, j)] / dot_self(&factor.row(i)[j..=i]).sqrt();
                (z.log1p() - z.log1m()) * 0.5
            };
            correlation_positions(structure, rows).into_iter().map(partial).collect()
        }
        CholeskyCovariance | Covariance => {
            let factor = factor()?;
            lower_positions(rows, columns)
                .map(|(i, j)| if i == j { factor[(i, j)].ln() } else { factor[(i, j)] })
                .collect()
        }
    })
}

/// Requires one vector or matrix to have the structure.
pub fn check(structure: Structure, name: &str, value: &Value) -> Result<()> {
    let (matrix, name) = (value.matrix()?, &format!("`{name}`"));
    let lines = |word: &str, matrix: &Matrix| {
        (0..matrix.columns()).try_for_each(|j| match format!("{word} {} of {name}", j + 1) {
            line if structure == SumToZeroMatrix => check::sums_to(&line, matrix.column(j), 0.0),
            line => check::simplex(&line, matrix.column(j)),
        })
    };
    match structure {
        Simplex => check::simplex(name, matrix.values()),
        Ordered => check::ordered(name, matrix.values()),
        PositiveOrdered => check::positive_ordered(name, matrix.values()),
        UnitVector => check::unit_vector(name, matrix.values()),
        SumToZeroVector => check::sums_to(name, matrix.values(), 0.0),
        SumToZeroMatrix => lines("column", &matrix).and_then(|()| lines("row", &matrix.transpose())),
        RowStochastic => lines("row", &matrix.transpose()),
        ColumnStochastic => lines("column", &matrix),
        Correlation => check::correlation_matrix(name, &matrix),
        Covariance => check::covariance_matrix(name, &matrix),
        CholeskyCorrelation => check::cholesky_factor_corr(name, &matrix),
        CholeskyCovariance => check::cholesky_factor(name, &matrix),
    }
}

/// Applies `f`, which gives `rows` numbers, to each column.
pub fn map_columns(matrix: &Matrix, rows: usize, mut f: impl FnMut(&[Real]) -> Vec<Real>) -> Matrix {
    Matrix::new(rows, matrix.columns(), (0..matrix.columns()).flat_map(|j| f(matrix.column(j))).collect())
}

/// The norm of the Helmert contrast that sets `count` elements against the next.
fn contrast_norm(count: usize) -> f64 {
    (count as f64 * (count as f64 + 1.0)).sqrt()
}

/// The vector with these coordinates in the orthonormal basis of Helmert contrasts.
fn sum_to_zero(free: &[Real]) -> Vec<Real> {
    let mut vector = vec![Real::ZERO; free.len() + 1];
    let mut later = Real::ZERO;
    for (at, &u) in free.iter().enumerate().rev() {
        let norm = contrast_norm(at + 1);
        vector[at + 1] = later + u * (-(at as f64 + 1.0) / norm);
        later += u / norm;
    }
    vector[0] = later;
    vector
}

/// The inverse of [`sum_to_zero`]. It ignores a shift of all elements.
fn contrasts(vector: &[Real]) -> Vec<Real> {
    let sums = cumulative_sum(vector);
    (1..vector.len()).map(|count| (sums[count - 1] - vector[count] * count as f64) / contrast_norm(count)).collect()
}

fn simplex(free: &[Real], jacobian: &mut Vec<Real>) -> Vec<Real> {
    let logits = sum_to_zero(free);
    let (total, size) = (log_sum_exp(&logits), logits.len() as f64);
    jacobian.push(total * -size + 0.5 * size.ln());
    let simplex: Vec<_> = logits.into_iter().map(|logit| (logit - total).exp()).collect();
    check::note_unit_sum(&simplex);
    simplex
}

/// The positions on and below the diagonal, row by row.
fn lower_positions(rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).flat_map(move |i| (0..columns.min(i + 1)).map(move |j| (i, j)))
}

/// The positions below the diagonal: row by row for a Cholesky factor, and column by column for a correlation matrix.
fn correlation_positions(structure: Structure, size: usize) -> Vec<(usize, usize)> {
    let mut positions: Vec<_> = lower_positions(size, size).filter(|(i, j)| i != j).collect();
    if structure == Correlation {
        positions.sort_by_key(|&(_, column)| column);
    }
    positions
}

/// A correlation matrix or its factor, from partial correlations tanh(u).
fn correlation(structure: Structure, size: usize, free: &[Real], jacobian: &mut Vec<Real>) -> Matrix {
    let mut factor = Matrix::zeros(size, size);
    // The logarithm of the length that each row has yet to be given.
    let mut log_rest = vec![Real::ZERO; size];
    for ((i, j), &u) in correlation_positions(structure, size).into_iter().zip(free) {
        let log_sech = LN_2 - u - (u * -2.0).log1p_exp();
        jacobian.push(log_sech * if structure == Correlation { size - j } else { 2 + (i - 1 - j) } as f64);
        factor[(i, j)] = u.tanh().scale(log_rest[i].exp());
        log_rest[i] += log_sech;
    }
    for (i, log_rest) in log_rest.into_iter().enumerate() {
        factor[(i, i)] = log_rest.exp();
    }
    if structure == Correlation { linalg::from_cholesky(&factor, true) } else { factor }
}
