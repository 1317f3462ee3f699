// The leapfrog integrator on the position, gradient and momentum in `work`.

// An energy error past this is a divergence, as in Stan.
const DIVERGENCE = 1000.0;

fn draw_momentum() {
    team_sync();
    for (var pair = member(); pair < (extent + 1u) / 2u; pair += TEAM) {
        let normals = random_normals(MOMENTUM_DRAWS + 2u * pair);
        // The momentum has one spare slot when the dimension is odd.
        set_work(MOMENTUM + 2u * pair, normals.first);
        set_work(MOMENTUM + 2u * pair + 1u, normals.second);
    }
    team_sync();
}

fn kinetic_energy() -> real {
    if TEAM == 1u {
        return 0.5 * work_dot(MOMENTUM, 1u, MOMENTUM, 1u, extent);
    }
    var share = real(0.0);
    for (var i = member(); i < extent; i += TEAM) {
        share = fma(work(MOMENTUM + i), work(MOMENTUM + i), share);
    }
    return 0.5 * team_sum(share);
}

// The rise in energy since the transition began: always finite, and past DIVERGENCE at a point that is not. Like terms
// are subtracted first, so that a large log density costs the kinetic energy no digits.
fn energy_error(log_density: real, kinetic: real) -> real {
    var gain = log_density - start_log_density;
    if COMPENSATED {
        gain = as_computed(gain) + (log_density_residue - start_residue);
    }
    let error = (kinetic - start_kinetic) - gain;
    let valid = is_finite(log_density) && is_finite(kinetic) && !is_nan(error);
    return select(real(2.0 * DIVERGENCE), min(max(error, real(-1e30)), real(2.0 * DIVERGENCE)), valid);
}

fn accept_probability(error: real) -> real {
    return real_exp(min(-error, real(0.0)));
}

fn kick(size: real) {
    if is_dense() {
        kick_dense(size);
    } else {
        kick_low_rank(size);
        for (var i = member(); i < extent; i += TEAM) {
            set_work(MOMENTUM + i, fma(size, work(SCALE + i) * work(GRADIENT + i), work(MOMENTUM + i)));
        }
    }
}

fn drift(size: real) {
    if is_dense() {
        drift_dense(size);
    } else {
        for (var i = member(); i < extent; i += TEAM) {
            set_work(POSITION + i, fma(size, work(SCALE + i) * work(MOMENTUM + i), work(POSITION + i)));
        }
        drift_low_rank(size);
    }
    meet_walls();
}

// A kick and then a drift, in one pass over the coordinates.
fn kick_and_drift(kick_size: real, drift_size: real) {
    if is_dense() {
        kick_dense(kick_size);
        drift_dense(drift_size);
    } else {
        kick_low_rank(kick_size);
        for (var i = member(); i < extent; i += TEAM) {
            let scale = work(SCALE + i);
            let momentum = fma(kick_size, scale * work(GRADIENT + i), work(MOMENTUM + i));
            set_work(MOMENTUM + i, momentum);
            set_work(POSITION + i, fma(drift_size, scale * momentum, work(POSITION + i)));
        }
        drift_low_rank(drift_size);
    }
    meet_walls();
}

fn has_ordinary_speed() -> bool {
    let kinetic = kinetic_energy();
    return is_finite(kinetic) && kinetic < 2.0 * start_kinetic + 30.0;
}

// Call before the gradient at a new point is used. A trajectory that the model rejects while its momentum is still
// ordinary has met the edge of the support; one that diverges gathers speed first.
fn notice_support(log_density: real) {
    if team_agrees(!is_finite(log_density)) {
        walls_crossed += u32(has_ordinary_speed());
    }
}

// How a trajectory with this energy error ends, if it ends here.
fn ending_of(error: real) -> u32 {
    return select(select(COMPLETED, DIVERGED, error > DIVERGENCE), OUTSIDE, walls_crossed != 0u);
}
