//! Matrices in compressed sparse row form: values `w`, their columns `v`, and where each row starts in them, `u`.

use super::building::size;
use super::{Call, Library, check};
use crate::graph::{self, Binary, Op, Real, Unary};
use crate::trace::limits::allow_container;
use crate::trace::{Failure, Matrix, Result, Value};

pub(super) fn register(library: &mut Library) {
    library.add("csr_extract", 1..=1, |call| extract(call).map(Value::tuple));
    for (at, part) in ["w", "v", "u"].into_iter().enumerate() {
        library.add(format!("csr_extract_{part}"), 1..=1, move |call| Ok(extract(call)?[at].clone()));
    }
    library.pure("csr_to_dense_matrix", |[rows, columns, w, v, u]| {
        let (rows, columns) = (size(rows)?, size(columns)?);
        allow_container(&[rows, columns])?;
        let mut matrix = Matrix::zeros(rows, columns);
        each_row([rows, columns], [w, v, u], |i, values, columns| {
            values.iter().zip(columns).for_each(|(&x, &j)| matrix[(i, j)] = x);
        })?;
        Ok(matrix)
    });
    library.pure("csr_matrix_times_vector", |[rows, columns, w, v, u, vector]| {
        let (vector, mut product) = (vector.reals(), Vec::new());
        check::same_size("n", size(columns)?, "the vector", vector.len())?;
        each_row([size(rows)?, vector.len()], [w, v, u], |_, values, columns| {
            product.push(graph::dot(values, &columns.iter().map(|&j| vector[j]).collect::<Vec<_>>()));
        })?;
        Ok(Value::vector(product))
    });
}

/// Whether a number is zero at every point, as where a parameter scales sparse data. It looks `depth` operations back.
fn is_always_zero(x: Real, depth: usize) -> bool {
    let is_zero = |operand| is_always_zero(operand, depth - 1);
    match x.definition().filter(|_| depth > 0) {
        Some((Op::Binary(Binary::Mul), [left, right])) => is_zero(left) || is_zero(right),
        Some((Op::Binary(Binary::Add | Binary::Sub), [left, right])) => is_zero(left) && is_zero(right),
        Some((Op::Binary(Binary::Div) | Op::Unary(Unary::Neg), [first, _])) => is_zero(first),
        _ => x.is(0.0),
    }
}

/// `w`, `v` and `u`. Their sizes cannot change from point to point, so the other nodes must never be zero.
fn extract(call: &Call) -> Result<[Value; 3]> {
    const DEPTH: usize = 6;
    const VARIES: &str = "which elements are zero depends on a parameter";
    let matrix = call.arguments[0].matrix()?;
    let (mut values, mut columns, mut starts) = (Vec::new(), Vec::new(), vec![Value::count(1)]);
    for i in 0..matrix.rows() {
        for (j, x) in matrix.row(i).into_iter().enumerate().filter(|(_, x)| !is_always_zero(*x, DEPTH)) {
            // Outputs can be interpreted draw by draw instead.
            if x.definition().is_some_and(|(op, _)| op == Op::Select || !call.host.differentiates()) {
                return Err(Failure::untraceable(VARIES));
            }
            check::insist(!x.equals(0.0), || VARIES.into())?;
            values.push(x);
            columns.push(Value::count(j + 1));
        }
        starts.push(Value::count(values.len() + 1));
    }
    Ok([Value::vector(values), Value::array(columns), Value::array(starts)])
}

/// Indices between 1 and `most`, as positions from zero.
fn positions(name: &str, indices: &Value, most: usize) -> Result<Vec<usize>> {
    let position = |index: &Value| match index.int()? {
        index if (1..=most as i64).contains(&index) => Ok(index as usize - 1),
        index => {
            Err(Failure::invalid(format!("index {index} in {name} is out of range: it must be between 1 and {most}")))
        }
    };
    indices.elements().iter().map(position).collect()
}

/// Checks the matrix, and visits the values and columns of each row.
fn each_row(
    [rows, columns]: [usize; 2],
    [w, v, u]: [&Value; 3],
    mut visit: impl FnMut(usize, &[Real], &[usize]),
) -> Result<()> {
    let values = w.reals();
    check::same_size("w", values.len(), "v", v.size())?;
    check::same_size("m + 1", rows + 1, "u", u.size())?;
    let (columns, starts) = (positions("v", v, columns)?, positions("u", u, values.len() + 1)?);
    if !starts.is_sorted() || starts[rows] != values.len() {
        return Err(Failure::invalid("u must not decrease, and must end at one more than the size of w"));
    }
    starts.windows(2).enumerate().for_each(|(i, ends)| visit(i, &values[ends[0]..ends[1]], &columns[ends[0]..ends[1]]));
    Ok(())
}
