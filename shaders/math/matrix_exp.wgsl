// The exponential of a large matrix, on one chain's work slots. src/trace/library/exponential.rs explains the method,
// and linalg.wgsl the conventions. Unrolled, these loops would take some drivers minutes to compile.

// At this norm, this degree of the series is exact to rounding.
const MATRIX_EXP_NORM = 0.125;
const MATRIX_EXP_DEGREE = 10u;

// The power of two that brings the matrix down to that norm. It is 1 if the matrix is not finite.
fn matrix_exp_scale(input: u32, size: u32) -> real {
    var norm = real(0);
    for (var column = 0u; column < size * size; column += size) {
        var total = real(0);
        for (var i = 0u; i < size; i += 1u) {
            total += abs(work(input + column + i));
        }
        norm = max(norm, total);
    }
    var scale = real(1);
    while is_finite(norm) & (norm * scale > MATRIX_EXP_NORM) & (scale > real(0)) {
        scale *= real(0.5);
    }
    return scale;
}

// Sets the result to I + scale × matrix × result, and keeps what its diagonal exceeds 1 by.
fn matrix_exp_term(matrix: u32, result: u32, size: u32, scale: real) {
    let next = result + size * size;
    let excess = next + size * size;
    for (var j = 0u; j < size; j += 1u) {
        for (var i = 0u; i < size; i += 1u) {
            set_work(next + j * size + i, work_dot(matrix + i, size, result + j * size, 1u, size));
        }
    }
    copy_scaled(result, next, size * size, scale);
    for (var i = 0u; i < size; i += 1u) {
        set_work(excess + i, work(result + i * size + i));
        add_work(result + i * size + i, real(1));
    }
}

fn matrix_exp_square(result: u32, size: u32) {
    let next = result + size * size;
    let excess = next + size * size;
    for (var j = 0u; j < size; j += 1u) {
        for (var i = 0u; i < size; i += 1u) {
            set_work(next + j * size + i, work_dot(result + i, size, result + j * size, 1u, size));
        }
        let at = j * size + j;
        let others = work_dot(result + j, size, result + j * size, 1u, j)
            + work_dot(result + at + size, size, result + at + 1u, 1u, size - j - 1u);
        let small = work(excess + j) * (work(result + at) + real(1)) + others;
        let is_near = abs(small) < real(0.5);
        set_work(excess + j, select(work(next + at) - real(1), small, is_near));
        set_work(next + at, select(work(next + at), small + real(1), is_near));
    }
    copy_scaled(result, next, size * size, real(1));
}

// Output: the exponential, then two squares and a vector of scratch space.
fn matrix_exp(input: u32, output: u32, order: u32) {
    let size = at_run_time(order);
    let scale = matrix_exp_scale(input, size);
    set_identity(output, size);
    for (var k = at_run_time(MATRIX_EXP_DEGREE); k > 0u; k -= 1u) {
        matrix_exp_term(input, output, size, scale / real(k));
    }
    for (var reached = scale; (reached < real(1)) & (reached > real(0)); reached *= real(2)) {
        matrix_exp_square(output, size);
    }
}

// The adjoint is the exponential's derivative at the transpose, in the direction of the result's adjoint.
// It is carried beside a second computation of the result, so no square is stored.
fn matrix_exp_reverse(input: u32, output: u32, input_adjoint: u32, output_adjoint: u32, order: u32) {
    let size = at_run_time(order);
    let count = size * size;
    let slope = output_adjoint + count;
    let next = slope + count;
    var is_used = false;
    for (var k = 0u; k < count; k += 1u) {
        is_used |= work(output_adjoint + k) != real(0);
        set_work(slope + k, real(0));
    }
    // The slope is kept transposed, so that its products are with the matrices themselves.
    let scale = matrix_exp_scale(input, size);
    set_identity(output, size);
    for (var k = at_run_time(MATRIX_EXP_DEGREE); k > 0u; k -= 1u) {
        for (var j = 0u; j < size; j += 1u) {
            for (var i = 0u; i < size; i += 1u) {
                let direct = work_dot(output_adjoint + i * size, 1u, output + j * size, 1u, size);
                set_work(next + j * size + i, direct + scale * work_dot(input + i, size, slope + j * size, 1u, size));
            }
        }
        copy_scaled(slope, next, count, real(1) / real(k));
        matrix_exp_term(input, output, size, scale / real(k));
    }
    for (var reached = scale; (reached < real(1)) & (reached > real(0)); reached *= real(2)) {
        for (var j = 0u; j < size; j += 1u) {
            for (var i = 0u; i < size; i += 1u) {
                let left = work_dot(output + i, size, slope + j * size, 1u, size);
                set_work(next + j * size + i, left + work_dot(slope + i, size, output + j * size, 1u, size));
            }
        }
        copy_scaled(slope, next, count, real(0.5));
        matrix_exp_square(output, size);
    }
    for (var j = 0u; j < size; j += 1u) {
        for (var i = 0u; i < size; i += 1u) {
            // In a branch that is not taken, the matrix may hold anything.
            add_work(input_adjoint + j * size + i, select(real(0), work(slope + i * size + j), is_used));
        }
    }
}
