// The factor A of the inverse metric, A A^T. Momentum is whitened, so it is standard normal: a kick adds A^T times the
// gradient to it, and a drift adds A times it to the position.
//
// A is either diag(scale) + sum over r of image_r direction_r^T, or dense and lower triangular. Member m of a team owns
// coordinates m, m + TEAM, ..., so only a dense factor needs barriers.

fn is_dense() -> bool {
    return !DIAGONAL_ONLY && control(DENSE) != 0u;
}

fn load_scale() {
    if control(OWN_SCALES) != 0u {
        for (var i = member(); i < extent; i += TEAM) {
            set_work(SCALE + i, state(OWN_SCALE + i));
        }
    } else {
        for (var i = member(); i < extent; i += TEAM) {
            set_work(SCALE + i, tuning(POOLED_SCALE + i));
        }
    }
}

// work[to] += size * sum over r of along_r (across_r . work[source]), where `across` and `along` locate the first pair.
fn add_low_rank(to: u32, along: u32, across: u32, source: u32, size: real) {
    if DIAGONAL_ONLY {
        return;
    }
    for (var r = 0u; r < control(RANK); r++) {
        let pair = 2u * DIMENSION * r;
        if TEAM == 1u {
            tuning_add(along + pair, 1u, to, extent, size * tuning_dot(across + pair, 1u, source, extent));
        } else {
            var share = real(0.0);
            for (var i = member(); i < extent; i += TEAM) {
                share = fma(tuning(across + pair + i), work(source + i), share);
            }
            let weight = size * team_sum(share);
            for (var i = member(); i < extent; i += TEAM) {
                add_work(to + i, weight * tuning(along + pair + i));
            }
        }
    }
}

fn kick_low_rank(size: real) {
    add_low_rank(MOMENTUM, FACTOR, FACTOR + DIMENSION, GRADIENT, size);
}

fn drift_low_rank(size: real) {
    add_low_rank(POSITION, FACTOR + DIMENSION, FACTOR, MOMENTUM, size);
}

// Entries start..end of row i of a square matrix, times the same entries of work[source]. A team reads the transpose
// instead, so that neighbouring members read neighbouring addresses. Registers need a loop of constant length.
fn row_times(matrix: u32, transpose: u32, i: u32, start: u32, end: u32, source: u32) -> real {
    if WHOLE_ROWS {
        return tuning_dot(matrix + i * DIMENSION, 1u, source, extent);
    } else if TEAM == 1u {
        return tuning_dot(matrix + i * DIMENSION + start, 1u, source + start, end - start);
    } else {
        return tuning_dot(transpose + i, DIMENSION, source, extent);
    }
}

const FACTOR_TRANSPOSE = FACTOR + DIMENSION * DIMENSION;

fn kick_dense(size: real) {
    team_sync();
    for (var i = member(); i < extent; i += TEAM) {
        let force = row_times(FACTOR_TRANSPOSE, FACTOR, i, i, extent, GRADIENT);
        set_work(MOMENTUM + i, fma(size, force, work(MOMENTUM + i)));
    }
}

fn drift_dense(size: real) {
    team_sync();
    for (var i = member(); i < extent; i += TEAM) {
        let velocity = row_times(FACTOR, FACTOR_TRANSPOSE, i, 0u, i + 1u, MOMENTUM);
        set_work(POSITION + i, fma(size, velocity, work(POSITION + i)));
    }
}
