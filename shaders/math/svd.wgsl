// The singular value decomposition, by Hestenes's one-sided Jacobi method. It never forms A'A, so small singular
// values keep their digits. linalg.wgsl has the conventions.

// Whether a column this long, in units of the largest element, counts as zero. Other squares are in the range of f32.
fn svd_is_negligible(span: real) -> bool {
    return span / EPSILON <= EPSILON;
}

// Makes two columns orthogonal, and says whether they were far enough from it to matter.
fn svd_rotation(left: u32, right: u32, rows: u32, size: u32, p: u32, q: u32) -> bool {
    let first = sqrt(work_dot(left + p * rows, 1u, left + p * rows, 1u, rows));
    let second = sqrt(work_dot(left + q * rows, 1u, left + q * rows, 1u, rows));
    let off = work_dot(left + p * rows, 1u, left + q * rows, 1u, rows);
    let noise = first * second * (real(2) * sqrt(real(rows)) * EPSILON);
    let matters = (abs(off) > noise) & !svd_is_negligible(min(first, second));
    if matters {
        let gap = real(0.5) * (second - first) * (second + first);
        let unit = max(abs(gap), abs(off));
        let x = gap / unit;
        let y = off / unit;
        let tangent = select(y, -y, x < real(0)) / (abs(x) + sqrt(x * x + y * y));
        let cosine = real(1) / sqrt(tangent * tangent + real(1));
        rotate_pair(left + p * rows, left + q * rows, 1u, rows, cosine, tangent * cosine);
        rotate_pair(right + p * size, right + q * size, 1u, size, cosine, tangent * cosine);
    }
    return matters;
}

// Fills column j with a vector orthogonal to the earlier ones, from the axis that lies farthest from their span.
fn svd_complete(left: u32, rows: u32, j: u32) {
    let column = left + j * rows;
    var least = real(2);
    var axis = real(0);
    for (var i = 0u; i < rows; i += 1u) {
        let covered = work_dot(left + i, rows, left + i, rows, j);
        axis = select(axis, real(i), covered < least);
        least = min(least, covered);
    }
    for (var i = 0u; i < rows; i += 1u) {
        set_work(column + i, select(real(0), real(1), real(i) == axis));
    }
    for (var k = 0u; k < j; k += 1u) {
        work_add(column, 1u, left + k * rows, 1u, rows, -work_dot(left + k * rows, 1u, column, 1u, rows));
    }
}

// Puts the singular values in descending order, and scales the vectors.
fn svd_finish(values: u32, left: u32, right: u32, rows: u32, size: u32, unit: real) {
    for (var p = 0u; p < size; p += 1u) {
        set_work(values + p, sqrt(work_dot(left + p * rows, 1u, left + p * rows, 1u, rows)));
    }
    for (var p = 0u; p < size; p += 1u) {
        for (var q = p + 1u; q < size; q += 1u) {
            let high = work(values + q);
            if high > work(values + p) {
                set_work(values + q, work(values + p));
                set_work(values + p, high);
                rotate_pair(left + p * rows, left + q * rows, 1u, rows, real(0), real(1));
                rotate_pair(right + p * size, right + q * size, 1u, size, real(0), real(1));
            }
        }
        if svd_is_negligible(work(values + p)) {
            svd_complete(left, rows, p);
        }
        let sign = select(real(1), real(-1), work(right + p * size) < real(0));
        let column = left + p * rows;
        copy_scaled(column, column, rows, sign / sqrt(work_dot(column, 1u, column, 1u, rows)));
        copy_scaled(right + p * size, right + p * size, size, sign);
        set_work(values + p, work(values + p) * unit);
    }
}

// Input: a matrix with at least as many rows as columns. Output: the singular values, U, V with a first row that is
// not negative, and a square of scratch space, which starts with 1 if the method converged.
fn svd(input: u32, output: u32, height: u32, width: u32) {
    let rows = at_run_time(height);
    let size = at_run_time(width);
    let left = output + size;
    let right = left + rows * size;
    var largest = real(0);
    for (var k = 0u; k < rows * size; k += 1u) {
        largest = max(largest, abs(work(input + k)));
    }
    let unit = select(real(1), largest, largest > real(0));
    for (var k = 0u; k < rows * size; k += 1u) {
        set_work(left + k, work(input + k) / unit);
    }
    set_identity(right, size);
    var again = true;
    for (var sweep = 0u; again & (sweep < JACOBI_SWEEPS); sweep += 1u) {
        again = false;
        for (var q = 1u; q < size; q += 1u) {
            for (var p = 0u; p < q; p += 1u) {
                again = svd_rotation(left, right, rows, size, p, q) | again;
            }
        }
    }
    svd_finish(output, left, right, rows, size, unit);
    set_work(right + size * size, select(real(1), real(0), again));
}

// With J = U' adjoint(U) and K = V' adjoint(V), each less its transpose, the adjoint of the matrix is
// (U M + (I - U U') adjoint(U) / s) V'. M has the values' adjoints on its diagonal. Elsewhere it has half of J + K over
// the gap between two values, plus half of J - K over their sum.
fn svd_reverse(input: u32, output: u32, input_adjoint: u32, output_adjoint: u32, height: u32, width: u32) {
    let rows = at_run_time(height);
    let size = at_run_time(width);
    let left = output + size;
    let right = left + rows * size;
    let left_adjoint = output_adjoint + size;
    let right_adjoint = left_adjoint + rows * size;
    let middle = right_adjoint + size * size;
    var is_used = false;
    for (var k = output_adjoint; k < middle; k += 1u) {
        is_used |= work(k) != real(0);
    }
    for (var j = 0u; j < size; j += 1u) {
        set_work(middle + j * size + j, work(output_adjoint + j));
        for (var i = 0u; i < j; i += 1u) {
            let left_turn = work_dot(left + i * rows, 1u, left_adjoint + j * rows, 1u, rows)
                - work_dot(left + j * rows, 1u, left_adjoint + i * rows, 1u, rows);
            let right_turn = work_dot(right + i * size, 1u, right_adjoint + j * size, 1u, size)
                - work_dot(right + j * size, 1u, right_adjoint + i * size, 1u, size);
            let gap = work(output + j) - work(output + i);
            let total = work(output + j) + work(output + i);
            let together = select(real(0), real(0.5) * (left_turn + right_turn) / gap, is_real_gap(gap, total));
            let opposed = select(real(0), real(0.5) * (left_turn - right_turn) / total, total > real(0));
            set_work(middle + j * size + i, together + opposed);
            set_work(middle + i * size + j, together - opposed);
        }
    }
    for (var j = 0u; j < size; j += 1u) {
        let column = left_adjoint + j * rows;
        for (var k = 0u; k < size; k += 1u) {
            work_add(column, 1u, left + k * rows, 1u, rows, -work_dot(left + k * rows, 1u, column, 1u, rows));
        }
        // A square U leaves only rounding error here.
        let has_rest = (rows > size) & (work(output + j) > real(0));
        copy_scaled(column, column, rows, select(real(0), real(1) / work(output + j), has_rest));
        for (var k = 0u; k < size; k += 1u) {
            work_add(column, 1u, left + k * rows, 1u, rows, work(middle + j * size + k));
        }
    }
    for (var j = 0u; j < size; j += 1u) {
        for (var i = 0u; i < rows; i += 1u) {
            let element = work_dot(left_adjoint + i, rows, right + j, size, size);
            add_work(input_adjoint + j * rows + i, select(real(0), element, is_used));
        }
    }
}
