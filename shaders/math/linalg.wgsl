// Dense linear algebra that one member of a team does on its chain's work slots. tiles.wgsl has what a team shares.
//
// A triangle is packed row by row; any other matrix is stored column by column. Each `NAME_reverse` adds to the
// adjoints of the inputs, and may overwrite those of the outputs.

fn triangle_row(row: u32) -> u32 {
    return row * (row + 1u) / 2u;
}

fn copy_scaled(to: u32, source: u32, count: u32, scale: real) {
    for (var k = 0u; k < count; k += 1u) {
        set_work(to + k, scale * work(source + k));
    }
}

fn set_identity(matrix: u32, size: u32) {
    for (var j = 0u; j < size; j += 1u) {
        for (var i = 0u; i < size; i += 1u) {
            set_work(matrix + j * size + i, select(real(0), real(1), i == j));
        }
    }
}

// Jacobi's method converges quadratically, and seldom needs more than ten sweeps.
const JACOBI_SWEEPS = 60u;

// Whether two eigenvalues differ by more than rounding. If not, the turn between their vectors would be noise over noise.
fn is_real_gap(gap: real, total: real) -> bool {
    return abs(gap) > real(8) * EPSILON * abs(total);
}

// Turns the vectors at `first` and `second` in their plane.
fn rotate_pair(first: u32, second: u32, stride: u32, size: u32, cosine: real, sine: real) {
    for (var k = 0u; k < size * stride; k += stride) {
        let x = work(first + k);
        let y = work(second + k);
        set_work(first + k, cosine * x - sine * y);
        set_work(second + k, sine * x + cosine * y);
    }
}

// Makes element (p, q) of the symmetric matrix zero, and says whether it was large enough to matter.
fn jacobi_rotation(matrix: u32, vectors: u32, size: u32, p: u32, q: u32, negligible: real) -> bool {
    let off = work(matrix + q * size + p);
    let matters = abs(off) > negligible;
    if matters {
        let ratio = (work(matrix + q * size + q) - work(matrix + p * size + p)) / (real(2) * off);
        let tangent = select(real(1), real(-1), ratio < real(0)) / (abs(ratio) + sqrt(ratio * ratio + real(1)));
        let cosine = real(1) / sqrt(tangent * tangent + real(1));
        rotate_pair(matrix + p * size, matrix + q * size, 1u, size, cosine, tangent * cosine);
        rotate_pair(matrix + p, matrix + q, size, size, cosine, tangent * cosine);
        rotate_pair(vectors + p * size, vectors + q * size, 1u, size, cosine, tangent * cosine);
        set_work(matrix + q * size + p, real(0));
        set_work(matrix + p * size + q, real(0));
    }
    return matters;
}

// Input: the lower triangle of a symmetric matrix. Output: its eigenvalues in ascending order, its eigenvectors with
// first elements that are not negative, and a square of scratch space, which starts with 1 if the
// method converged.
fn eigen_symmetric(input: u32, output: u32, size: u32) {
    let vectors = output + size;
    let matrix = vectors + size * size;
    var largest = real(0);
    for (var i = 0u; i < size; i += 1u) {
        for (var j = 0u; j < size; j += 1u) {
            let element = work(input + triangle_row(max(i, j)) + min(i, j));
            largest = max(largest, abs(element));
            set_work(matrix + j * size + i, element);
        }
    }
    set_identity(vectors, size);
    var again = true;
    for (var sweep = 0u; again & (sweep < JACOBI_SWEEPS); sweep += 1u) {
        again = false;
        for (var q = 1u; q < size; q += 1u) {
            for (var p = 0u; p < q; p += 1u) {
                again = jacobi_rotation(matrix, vectors, size, p, q, largest * EPSILON * real(0.01)) | again;
            }
        }
    }
    for (var i = 0u; i < size; i += 1u) {
        set_work(output + i, work(matrix + i * size + i));
    }
    set_work(matrix, select(real(1), real(0), again));
    for (var p = 0u; p < size; p += 1u) {
        for (var q = p + 1u; q < size; q += 1u) {
            let low = work(output + q);
            if low < work(output + p) {
                set_work(output + q, work(output + p));
                set_work(output + p, low);
                rotate_pair(vectors + p * size, vectors + q * size, 1u, size, real(0), real(1));
            }
        }
        let sign = select(real(1), real(-1), work(vectors + p * size) < real(0));
        for (var k = vectors + p * size; k < vectors + (p + 1u) * size; k += 1u) {
            set_work(k, sign * work(k));
        }
    }
}

// With eigenvectors V, the adjoint is V M V', where M has the eigenvalues' adjoints on its diagonal and elsewhere
// V' (adjoint of V) over the gaps between eigenvalues (Giles 2008, "Collected matrix derivative results", 3.1).
fn eigen_symmetric_reverse(input: u32, output: u32, input_adjoint: u32, output_adjoint: u32, size: u32) {
    let vectors = output + size;
    let vectors_adjoint = output_adjoint + size;
    let middle = vectors_adjoint + size * size;
    for (var j = 0u; j < size; j += 1u) {
        set_work(middle + j * size + j, work(output_adjoint + j));
        for (var i = 0u; i < j; i += 1u) {
            let gap = work(output + j) - work(output + i);
            let turn = work_dot(vectors + i * size, 1u, vectors_adjoint + j * size, 1u, size)
                - work_dot(vectors + j * size, 1u, vectors_adjoint + i * size, 1u, size);
            let element = select(real(0), real(0.5) * turn / gap, is_real_gap(gap, work(output + j) + work(output + i)));
            set_work(middle + j * size + i, element);
            set_work(middle + i * size + j, element);
        }
    }
    for (var j = 0u; j < size; j += 1u) {
        for (var i = 0u; i < size; i += 1u) {
            set_work(vectors_adjoint + j * size + i, work_dot(vectors + i, size, middle + j * size, 1u, size));
        }
    }
    for (var i = 0u; i < size; i += 1u) {
        for (var j = 0u; j <= i; j += 1u) {
            let element = work_dot(vectors_adjoint + i, size, vectors + j, size, size);
            add_work(input_adjoint + triangle_row(i) + j, select(real(2), real(1), i == j) * element);
        }
    }
}
