//! Specialised products, divisions by structured matrices, and matrix powers.

use super::decompose::check_system;
use super::exponential::exponential;
use super::operators::{divide_right, elementwise_product, matrix_product, product, shaped_like};
use super::{Library, check, linalg};
use crate::graph::{self, Real};
use crate::trace::limits::allow_container;
use crate::trace::{Failure, Matrix, Result, Value};

pub(super) fn register(library: &mut Library) {
    register_products(library);
    register_divisions(library);
    library.pure("trace", |[x]| Ok(graph::sum(x.matrix()?.diagonal())));
    library.pure("matrix_power", |[x, exponent]| power(&*x.matrix()?, exponent.int()?));
    library.pure("matrix_exp", |[x]| exponential(&*x.matrix()?));
    library.pure("matrix_exp_multiply", |[x, y]| product(&exponential(&*x.matrix()?)?.into(), y));
    library.pure("scale_matrix_exp_multiply", |[time, x, y]| {
        product(&exponential(&*elementwise_product(time, x)?.matrix()?)?.into(), y)
    });
}

fn register_products(library: &mut Library) {
    library.pure("crossprod", |[x]| cross_product(&*x.matrix()?));
    library.pure("tcrossprod", |[x]| cross_product(&x.matrix()?.transpose()));
    library.pure("multiply_lower_tri_self_transpose", |[x]| cross_product(&x.matrix()?.lower_triangle().transpose()));
    library.pure("columns_dot_product", |[x, y]| column_products(x, y, false).map(Value::row_vector));
    library.pure("columns_dot_self", |[x]| column_products(x, x, false).map(Value::row_vector));
    library.pure("rows_dot_product", |[x, y]| column_products(x, y, true).map(Value::vector));
    library.pure("rows_dot_self", |[x]| column_products(x, x, true).map(Value::vector));
    library.pure("diag_pre_multiply", |[scales, x]| {
        let (scales, matrix) = (scales.reals(), x.matrix()?);
        check::same_size("the vector", scales.len(), "the rows of the matrix", matrix.rows())?;
        Ok(scaled(&matrix, |i, _| scales[i]))
    });
    library.pure("diag_post_multiply", |[x, scales]| {
        let (scales, matrix) = (scales.reals(), x.matrix()?);
        check::same_size("the vector", scales.len(), "the columns of the matrix", matrix.columns())?;
        Ok(scaled(&matrix, |_, j| scales[j]))
    });
    library.pure("quad_form_diag", |[x, scales]| quadratic_diagonal(&*x.matrix()?, &scales.reals()));
    library.pure("quad_form", |[x, y]| Ok(scalar_for(y, quadratic(&*x.matrix()?, &*y.matrix()?)?)));
    library.pure("quad_form_sym", |[x, y]| {
        check::symmetric("A", &*x.matrix()?)?;
        let form = quadratic(&*x.matrix()?, &*y.matrix()?)?;
        Ok(scalar_for(y, Matrix::symmetric(form.rows(), |i, j| form[(i, j)])))
    });
    library.pure("trace_quad_form", |[x, y]| {
        check::square("A", &*x.matrix()?)?;
        Ok(graph::dot(&y.reals(), &product(x, y)?.reals()))
    });
    library.pure("trace_gen_quad_form", |[weights, x, y]| {
        check::square("D", &*weights.matrix()?)?;
        let form = quadratic(&*x.matrix()?, &*y.matrix()?)?;
        Ok(graph::sum(matrix_product(&*weights.matrix()?, &form)?.diagonal()))
    });
}

fn register_divisions(library: &mut Library) {
    library.pure("cholesky_decompose", |[x]| linalg::cholesky(&*x.matrix()?));
    library.pure("log_determinant_spd", |[x]| {
        Ok(graph::sum(linalg::cholesky(&*x.matrix()?)?.diagonal().into_iter().map(Real::ln)) * 2.0)
    });
    library.pure("inverse_spd", |[x]| Ok(inverse_from_factor(&linalg::cholesky(&*x.matrix()?)?)));
    library.pure("chol2inv", |[x]| {
        let factor = x.matrix()?;
        check::square("L", &factor)?;
        check::lower_triangular("L", &factor).map(|()| inverse_from_factor(&factor))
    });
    library
        .pure("mdivide_left_spd", |[x, y]| Ok(shaped_like(y, linalg::solve_positive(&*x.matrix()?, &*y.matrix()?)?)));
    library.pure("mdivide_right_spd", |[y, x]| divide_right(y, |right| linalg::solve_positive(&*x.matrix()?, right)));
    library.pure("mdivide_left_tri_low", |[x, y]| {
        let (lower, right) = (x.matrix()?, y.matrix()?);
        check_system(&lower, &right).map(|()| shaped_like(y, linalg::solve_lower(&lower, &right)))
    });
    library.pure("mdivide_right_tri_low", |[y, x]| {
        let upper = x.matrix()?.transpose();
        divide_right(y, |right| check_system(&upper, right).map(|()| linalg::solve_upper(&upper, right)))
    });
}

fn cross_product(matrix: &Matrix) -> Result<Matrix> {
    allow_container(&[matrix.columns(), matrix.columns()]).map(|()| linalg::cross_product(matrix))
}

fn inverse_from_factor(factor: &Matrix) -> Matrix {
    linalg::cross_product(&linalg::solve_lower(factor, &Matrix::identity(factor.rows())))
}

/// The inner products of corresponding columns, or rows.
fn column_products(x: &Value, y: &Value, by_row: bool) -> Result<Vec<Real>> {
    x.check_same_shape(y)?;
    let (x, y) = (x.matrix()?, y.matrix()?);
    Ok(match by_row {
        true => (0..x.rows()).map(|i| graph::dot(&x.row(i), &y.row(i))).collect(),
        false => (0..x.columns()).map(|j| graph::dot(x.column(j), y.column(j))).collect(),
    })
}

/// The matrix with each element scaled. Its zeros and ones stay simple if it holds nodes, since they are structural.
fn scaled(matrix: &Matrix, factor: impl Fn(usize, usize) -> Real) -> Matrix {
    let is_data = matrix.is_known();
    Matrix::from_fn(matrix.rows(), matrix.columns(), |i, j| match matrix[(i, j)] {
        x if is_data && !x.is(0.0) => x * factor(i, j),
        x => x.scale(factor(i, j)),
    })
}

/// diag(scales) matrix diag(scales), exactly symmetric where the matrix is.
fn quadratic_diagonal(matrix: &Matrix, scales: &[Real]) -> Result<Matrix> {
    check::square("the matrix", matrix)?;
    check::same_size("the vector", scales.len(), "the order of the matrix", matrix.rows())?;
    let form = scaled(matrix, |i, j| if i == j { scales[i].square() } else { scales[i] * scales[j] });
    let mirrored = |i, j| if i < j && matrix[(i, j)] == matrix[(j, i)] { form[(j, i)] } else { form[(i, j)] };
    Ok(Matrix::from_fn(form.rows(), form.rows(), mirrored))
}

/// `outer' inner outer`.
fn quadratic(inner: &Matrix, outer: &Matrix) -> Result<Matrix> {
    check::square("A", inner)?;
    matrix_product(&outer.transpose(), &matrix_product(inner, outer)?)
}

fn scalar_for(outer: &Value, form: Matrix) -> Value {
    if matches!(outer, Value::Vector(_)) { form[(0, 0)].into() } else { form.into() }
}

fn power(matrix: &Matrix, exponent: i64) -> Result<Matrix> {
    check::square("the matrix", matrix)?;
    Ok(match exponent {
        ..0 => return Err(Failure::invalid(format!("the exponent is {exponent}, but must not be negative"))),
        0 => Matrix::identity(matrix.rows()),
        1 => matrix.clone(),
        _ => match power(&linalg::multiply(matrix, matrix), exponent / 2)? {
            even if exponent % 2 == 0 => even,
            even => linalg::multiply(&even, matrix),
        },
    })
}
