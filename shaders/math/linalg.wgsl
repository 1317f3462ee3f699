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

// Reflects a symmetric matrix to tridiagonal form, and multiplies `vectors` by the reflections. The diagonal is left in
// `values`, and what is beside it in the matrix's last column.
fn tridiagonalise(matrix: u32, values: u32, vectors: u32, size: u32) {
    let beside = matrix + (size - 1u) * size;
    for (var k = 1u; k < size; k++) {
        let count = size - k;
        let v = matrix + (k - 1u) * size + k;
        let rest = v + size;
        let reflection = make_reflection(v, count);
        // The rest becomes A - v w' - w v' (Golub and Van Loan, Matrix Computations, 8.3.1).
        let w = values;
        for (var j = 0u; j < count; j++) {
            set_work(w + j, reflection.scale * work_dot(rest + j * size, 1u, v, 1u, count));
        }
        work_add(w, 1u, v, 1u, count, real(-0.5) * reflection.scale * work_dot(w, 1u, v, 1u, count));
        for (var j = 0u; j < count; j++) {
            work_add(rest + j * size, 1u, v, 1u, count, -work(w + j));
            work_add(rest + j * size, 1u, w, 1u, count, -work(v + j));
        }
        for (var row = vectors + k * size; row < vectors + (k + 1u) * size; row++) {
            work_add(row, size, v, 1u, count, -reflection.scale * work_dot(row, size, v, 1u, count));
        }
        set_work(beside + k - 1u, reflection.pivot);
    }
    for (var k = 0u; k < size; k++) {
        set_work(values + k, work(matrix + k * size + k));
    }
    set_work(beside + size - 1u, real(0));
}

// The QL method converges cubically, and seldom needs more than three steps for an eigenvalue.
const QL_STEPS = 60u;

// One implicit QL step with Wilkinson's shift, on the unreduced block that starts at `first`. It says whether that was
// more than one element. Where the block ends differs between chains, so no address depends on it.
fn ql_step(values: u32, beside: u32, vectors: u32, size: u32, first: u32) -> bool {
    var last = size - 1u;
    var corner = work(values + size - 1u);
    for (var end = size - 1u; end > first; end--) {
        let scale = abs(work(values + end - 1u)) + abs(work(values + end)) + EPSILON;
        let is_split = !(abs(work(beside + end - 1u)) > real(0.5) * EPSILON * scale);
        last = select(last, end - 1u, is_split);
        corner = select(corner, work(values + end - 1u), is_split);
    }
    if last > first {
        let off = work(beside + first);
        let ratio = (work(values + first + 1u) - work(values + first)) / (real(2) * off);
        let root = sqrt(ratio * ratio + real(1));
        var lead = corner - work(values + first) + off / (ratio + select(root, -root, ratio < real(0)));
        var sine = real(1);
        var cosine = real(1);
        var moved = real(0);
        for (var end = size - 1u; end > first; end--) {
            if end <= last {
                let bulge = sine * work(beside + end - 1u);
                let kept = cosine * work(beside + end - 1u);
                let norm = sqrt(bulge * bulge + lead * lead);
                set_work(beside + end, select(norm, real(0), end == last));
                sine = select(real(0), bulge / norm, norm > real(0));
                cosine = select(real(1), lead / norm, norm > real(0));
                let lower = work(values + end) - moved;
                let turned = (work(values + end - 1u) - lower) * sine + real(2) * cosine * kept;
                moved = sine * turned;
                set_work(values + end, lower + moved);
                lead = cosine * turned - kept;
                rotate_pair(vectors + (end - 1u) * size, vectors + end * size, 1u, size, cosine, sine);
            }
        }
        add_work(values + first, -moved);
        set_work(beside + first, lead);
    }
    return last > first;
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
    // No square overflows at this scale.
    let scale = select(real(1), largest, is_finite(real(1) / largest));
    copy_scaled(matrix, matrix, size * size, real(1) / scale);
    set_identity(vectors, size);
    tridiagonalise(matrix, output, vectors, size);
    var has_converged = true;
    for (var first = 0u; first + 1u < size; first += 1u) {
        var again = true;
        for (var step = 0u; any_chain(again) & (step < QL_STEPS); step += 1u) {
            again = ql_step(output, matrix + (size - 1u) * size, vectors, size, first);
        }
        has_converged &= !again;
    }
    copy_scaled(output, output, size, scale);
    set_work(matrix, select(real(0), real(1), has_converged));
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
