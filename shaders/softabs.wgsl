// The SoftAbs metric (Betancourt 2013): G = Q diag(l coth l) Q^T, where Q diag(l) Q^T is the Hessian of
// -log p in the coordinates that SCALE whitens. One invocation does all of it.
//
// So no eigenvalue of G is under 1, and G is never wider than the diagonal metric. The paper's far sharper floor makes G
// nearly singular wherever an eigenvalue changes sign: with it, a banana and a Student t did not converge.

// Jacobi's method converges quadratically; from a cold start it takes about six sweeps.
const MOST_SWEEPS = 16u;

fn eigenvector(r: u32) -> u32 {
    return EIGENVECTORS + r * DIMENSION;
}

fn clear_work(first: u32, count: u32) {
    for (var i = 0u; i < count; i++) {
        set_work(first + i, 0.0);
    }
}

// Multiplies entry (i, j) of a square matrix by factor scale_i scale_j.
fn whiten_matrix(matrix: u32, factor: real) {
    for (var i = 0u; i < extent; i++) {
        let row_factor = factor * work(SCALE + i);
        for (var j = 0u; j < extent; j++) {
            let entry = matrix + i * DIMENSION + j;
            set_work(entry, row_factor * work(SCALE + j) * work(entry));
        }
    }
}

fn forget_eigenvectors() {
    clear_work(EIGENVECTORS, extent * DIMENSION);
    for (var r = 0u; r < extent; r++) {
        set_work(eigenvector(r) + r, 1.0);
    }
}

// Diagonalises HESSIAN, starting from the last eigenvectors: near the last position they leave a sweep or two to do.
fn diagonalise() {
    for (var r = 0u; r < extent; r++) {
        for (var i = 0u; i < extent; i++) {
            set_work(SPARE + i, work_dot(HESSIAN + i * DIMENSION, 1u, eigenvector(r), 1u, extent));
        }
        for (var s = 0u; s <= r; s++) {
            let entry = work_dot(SPARE, 1u, eigenvector(s), 1u, extent);
            set_work(ROTATED + r * DIMENSION + s, entry);
            set_work(ROTATED + s * DIMENSION + r, entry);
        }
    }
    for (var sweep = 0u; sweep < MOST_SWEEPS; sweep++) {
        var rotations = 0u;
        for (var q = 1u; q < extent; q++) {
            for (var p = 0u; p < q; p++) {
                let size = abs(work(ROTATED + p * (DIMENSION + 1u))) + abs(work(ROTATED + q * (DIMENSION + 1u)));
                let negligible = 4.0 * EPSILON * (size + 1.0);
                rotations += u32(jacobi_rotation(ROTATED, EIGENVECTORS, extent, p, q, negligible));
            }
        }
        if rotations == 0u {
            break;
        }
    }
}

// Sets the metric at the position in `work`: the Hessian's EIGENVECTORS and CURVATURES, G's eigenvalues in SOFTENED,
// and their derivatives by the curvatures in SLOPES.
fn update_metric() {
    hessian();
    whiten_matrix(HESSIAN, -1.0);
    diagonalise();
    for (var r = 0u; r < extent; r++) {
        let x = work(ROTATED + r * (DIMENSION + 1u));
        let square = x * x;
        let small = abs(x) < 0.05;
        let coth = 1.0 / real_tanh(select(x, real(1.0), small));
        let value_series = 1.0 + square * (1.0 / 3.0 - square * (1.0 / 45.0 - square * (2.0 / 945.0)));
        let slope_series = x * (2.0 / 3.0 - square * (4.0 / 45.0 - square * (12.0 / 945.0)));
        let bend = select(x * (coth * coth - 1.0), real(0.0), abs(x) > 20.0);
        set_work(CURVATURES + r, x);
        set_work(SOFTENED + r, select(x * coth, value_series, small));
        set_work(SLOPES + r, select(coth - bend, slope_series, small));
    }
}

// x^T G x for a displacement, or x^T G^-1 x for a momentum.
fn squared_length(x: u32, is_momentum: bool) -> real {
    var sum = real(0.0);
    for (var r = 0u; r < extent; r++) {
        let along = work_dot(eigenvector(r), 1u, x, 1u, extent);
        let weight = work(SOFTENED + r);
        sum += along * along * select(weight, 1.0 / weight, is_momentum);
    }
    return sum;
}

// All of the Hamiltonian but -log p.
fn riemannian_kinetic() -> real {
    var log_determinant = real(0.0);
    for (var r = 0u; r < extent; r++) {
        log_determinant += real_log(work(SOFTENED + r));
    }
    return 0.5 * (squared_length(MOMENTUM, true) + log_determinant);
}

// COMPONENTS = Q^T G^-1 p.
fn resolve_velocity() {
    for (var r = 0u; r < extent; r++) {
        set_work(COMPONENTS + r, work_dot(eigenvector(r), 1u, MOMENTUM, 1u, extent) / work(SOFTENED + r));
    }
}

// to = Q COMPONENTS.
fn compose(to: u32) {
    clear_work(to, extent);
    for (var r = 0u; r < extent; r++) {
        work_add(to, 1u, eigenvector(r), 1u, extent, work(COMPONENTS + r));
    }
}

// Turns a standard normal momentum into one with covariance G.
fn colour_momentum() {
    for (var r = 0u; r < extent; r++) {
        set_work(COMPONENTS + r, sqrt(work(SOFTENED + r)) * work(MOMENTUM + r));
    }
    compose(MOMENTUM);
}

// The divided difference of the softened eigenvalues r and s, or its limit where they nearly coincide.
fn divided_difference(r: u32, s: u32) -> real {
    let gap = work(CURVATURES + r) - work(CURVATURES + s);
    let close = abs(gap) < select(real(1e-6), real(1e-2), EPSILON > 1e-10) * work(SOFTENED + r);
    let quotient = (work(SOFTENED + r) - work(SOFTENED + s)) / select(gap, real(1.0), close);
    return select(quotient, 0.5 * (work(SLOPES + r) + work(SLOPES + s)), close);
}

// Leaves minus the derivative of `riemannian_kinetic` by the position in HESSIAN_GRADIENT. With u = Q^T G^-1 p and J
// the divided differences, that energy changes by tr(M dH), where M = Q (diag(slope / softened) - J o u u^T) Q^T / 2.
fn metric_force() {
    resolve_velocity();
    clear_work(WEIGHTS, extent * DIMENSION);
    for (var r = 0u; r < extent; r++) {
        clear_work(SPARE, extent);
        work_add(SPARE, 1u, eigenvector(r), 1u, extent, work(SLOPES + r) / work(SOFTENED + r));
        for (var s = 0u; s < extent; s++) {
            let weight = divided_difference(r, s) * work(COMPONENTS + r) * work(COMPONENTS + s);
            work_add(SPARE, 1u, eigenvector(s), 1u, extent, -weight);
        }
        for (var i = 0u; i < extent; i++) {
            work_add(WEIGHTS + i * DIMENSION, 1u, SPARE, 1u, extent, work(eigenvector(r) + i));
        }
    }
    whiten_matrix(WEIGHTS, 0.5);
    hessian_gradient();
}
