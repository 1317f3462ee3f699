// Solves and determinants of general square matrices, by Householder reflections, which a team shares by columns. They
// are stable without pivoting, which would give each chain of a block its own addresses. linalg.wgsl has the layout.
//
// The factors take size * (size + 2) slots: R above the diagonal with the reflections' vectors on and under it, then the
// reflections' scales, then R's diagonal.

// I - scale v v', and the first element of what it makes of the vector that it was made from.
struct Reflection { scale: real, pivot: real }

// Turns a vector into the v of the reflection that leaves it only a first element.
fn make_reflection(vector: u32, count: u32) -> Reflection {
    // The sign avoids cancellation.
    let norm = sqrt(work_dot(vector, 1u, vector, 1u, count)) * select(real(1), real(-1), work(vector) < real(0));
    add_work(vector, norm);
    let scale = real(1) / (norm * work(vector));
    return Reflection(select(real(0), scale, is_finite(scale)), -norm);
}

fn reflect_column(factors: u32, size: u32, k: u32, column: u32) {
    let vector = factors + k * size + k;
    let amount = work(factors + size * size + k) * work_dot(vector, 1u, column + k, 1u, size - k);
    work_add(column + k, 1u, vector, 1u, size - k, -amount);
}

fn square_pivot(factors: u32, size: u32, k: u32) -> u32 {
    return factors + size * (size + 1u) + k;
}

fn factor_square(factors: u32, matrix: u32, size: u32) {
    copy_slots(factors, matrix, size * size);
    for (var k = 0u; k < size; k++) {
        if member() == 0u {
            let reflection = make_reflection(factors + k * size + k, size - k);
            set_work(factors + size * size + k, reflection.scale);
            set_work(square_pivot(factors, size, k), reflection.pivot);
        }
        team_sync();
        for (var j = k + 1u + member(); j < size; j += TEAM) {
            reflect_column(factors, size, k, factors + j * size);
        }
        team_sync();
    }
}

// Replaces the column b by the x for which A x = b.
fn divide_by_square(factors: u32, size: u32, column: u32) {
    for (var k = 0u; k < size; k++) {
        reflect_column(factors, size, k, column);
    }
    for (var end = size; end > 0u; end--) {
        let k = end - 1u;
        let x = work(column + k) / work(square_pivot(factors, size, k));
        set_work(column + k, x);
        work_add(column, 1u, factors + k * size, 1u, k, -x);
    }
}

// Likewise for A' x = b.
fn divide_by_square_transpose(factors: u32, size: u32, column: u32) {
    for (var k = 0u; k < size; k++) {
        let rest = work(column + k) - work_dot(factors + k * size, 1u, column, 1u, k);
        set_work(column + k, rest / work(square_pivot(factors, size, k)));
    }
    for (var end = size; end > 0u; end--) {
        reflect_column(factors, size, end - 1u, column);
    }
}

// The routine for a solve. Output: the solution, then the factors.
fn solve_square(matrix: u32, right: u32, output: u32, size: u32, columns: u32) {
    let factors = output + size * columns;
    copy_slots(output, right, size * columns);
    factor_square(factors, matrix, size);
    for (var j = member(); j < columns; j += TEAM) {
        divide_by_square(factors, size, output + j * size);
    }
    team_sync();
}

// An adjoint of zero is skipped, since the matrix may be singular in a branch that was not taken.
fn solve_square_reverse(
    matrix: u32, right: u32, output: u32, matrix_adjoint: u32, right_adjoint: u32, output_adjoint: u32,
    size: u32, columns: u32,
) {
    for (var j = member(); j < columns; j += TEAM) {
        let column = output_adjoint + j * size;
        if work_dot(column, 1u, column, 1u, size) != real(0) {
            divide_by_square_transpose(output + size * columns, size, column);
        }
    }
    team_sync();
    add_slots(right_adjoint, output_adjoint, size * columns);
    for (var k = member(); k < size; k += TEAM) {
        for (var j = 0u; j < columns; j++) {
            let x = work(output + j * size + k);
            work_add(matrix_adjoint + k * size, 1u, output_adjoint + j * size, 1u, size, select(real(0), -x, is_finite(x)));
        }
    }
    team_sync();
}

// The routine for a determinant. Output: the log of its magnitude, its sign, then the factors.
fn log_determinant(matrix: u32, output: u32, size: u32) {
    factor_square(output + 2u, matrix, size);
    if member() == 0u {
        var total = real(0);
        var sign = real(1);
        for (var k = 0u; k < size; k++) {
            let pivot = work(square_pivot(output + 2u, size, k));
            total += real_log(abs(pivot));
            // Each reflection changes the sign too.
            sign = select(-sign, sign, pivot < real(0));
        }
        set_work(output, total);
        set_work(output + 1u, sign);
    }
    team_sync();
}

// The gradient is the inverse's transpose.
fn log_determinant_reverse(matrix: u32, output: u32, matrix_adjoint: u32, output_adjoint: u32, size: u32) {
    let adjoint = work(output_adjoint);
    for (var j = member(); j < size; j += TEAM) {
        let column = output_adjoint + 2u + j * size;
        if adjoint != real(0) {
            for (var i = 0u; i < size; i++) {
                set_work(column + i, select(real(0), adjoint, i == j));
            }
            divide_by_square_transpose(output + 2u, size, column);
            work_add(matrix_adjoint + j * size, 1u, column, 1u, size, real(1));
        }
    }
    team_sync();
}
