//! The linear predictor of the generalised linear model forms.

use super::terms::{Argument, element_count};
use crate::graph::{Real, matrix_vector};
use crate::trace::library::{Call, check};
use crate::trace::{Result, Value};

/// The design times the weights. A row vector is a design whose one row all outcomes share.
pub fn design_times(design: &Value, weights: &[Real]) -> Result<Argument<'static>> {
    let matrix = design.matrix()?;
    check::same_size("the columns of x", matrix.columns(), "the weights", weights.len())?;
    let values = matrix_vector(matrix.rows(), |row, column| matrix[(row, column)], weights);
    Ok(Argument { values: values.into(), is_shared: matches!(design, Value::RowVector(_)), is_kept: true })
}

/// alpha + x beta, from the call's arguments at these positions.
pub fn linear_predictor(call: &Call, x: usize, alpha: Option<usize>, beta: usize) -> Result<Argument<'static>> {
    let product = design_times(&call.arguments[x], &call.arguments[beta].reals())?;
    let is_kept = call.keeps(&[x, beta]);
    let Some(alpha) = alpha.map(|at| Argument::of(call, at)) else { return Ok(Argument { is_kept, ..product }) };
    let values = (0..element_count([&product, &alpha])?).map(|row| product.at(row) + alpha.at(row)).collect();
    Ok(Argument { values, is_shared: product.is_shared && alpha.is_shared, is_kept: is_kept || alpha.is_kept })
}
