// Riemannian HMC (Girolami and Calderhead 2011), by the generalised leapfrog:
//   p' = p + (stride / 2) F(q, p'),   q' = q + (stride / 2) (G^-1(q) + G^-1(q')) p',   p'' = p' + (stride / 2) F(q', p').
// The first two are solved by fixed-point iteration. A solution need not be unique, so every step is also taken
// backwards, and the trajectory diverges unless that leads to where the step began (Lelievre, Rousset and Stoltz 2019).
//
// Each direction of a step is SOLVE_TICKS ticks, with at most one eigendecomposition in each: the first *launches* the
// step, the last *lands* it, and those between refine q' for the chains that still need it.

const MOST_KICK_ITERATIONS = 24u;

// How little an iterate must move, in the metric's own norm. In f32 the eigenvectors allow no less.
fn tolerance() -> real {
    return select(real(1e-5), real(1e-3), EPSILON > 1e-10);
}

fn ready(now: Now, tick: u32) -> bool {
    return true;
}

fn launching() -> bool {
    return stage % SOLVE_TICKS == 0u;
}

fn landing() -> bool {
    return stage % SOLVE_TICKS == SOLVE_TICKS - 1u;
}

fn forwards() -> bool {
    return (stage / SOLVE_TICKS) % 2u == 0u;
}

fn propose(now: Now) {
    if stage == 0u {
        begin_transition();
        failed = 0u;
        solving = 0u;
    }
}

fn evaluate(now: Now) -> real {
    if stale != 0u || launching() || landing() {
        return log_density_gradient();
    }
    return 0.0;
}

fn copy_vector(to: u32, source: u32) {
    for (var i = 0u; i < extent; i++) {
        set_work(to + i, work(source + i));
    }
}

// Whether a vector is shorter than `limit`; a NaN is not.
fn is_within(x: u32, is_momentum: bool, limit: real) -> bool {
    let square = squared_length(x, is_momentum);
    return is_finite(square) && square < limit * limit;
}

// Iterates p' = p + (stride / 2) F(q, p') from p' = p, so a single iteration is the explicit kick. True once it settles.
fn kick_implicitly(iterations: u32) -> bool {
    copy_vector(BASE, MOMENTUM);
    var settled = false;
    for (var count = 0u; count < iterations; count++) {
        metric_force();
        for (var i = 0u; i < extent; i++) {
            let force = work(SCALE + i) * (work(GRADIENT + i) + work(HESSIAN_GRADIENT + i));
            let momentum = fma(0.5 * stride, force, work(BASE + i));
            set_work(SPARE + i, momentum - work(MOMENTUM + i));
            set_work(MOMENTUM + i, momentum);
        }
        settled = is_within(SPARE, true, tolerance());
        if settled || !is_finite(work(MOMENTUM)) {
            break;
        }
    }
    return settled;
}

// One iteration for q'. A settled position stays where the metric was last computed.
fn drift_implicitly() {
    resolve_velocity();
    compose(SPARE);
    if launching() {
        for (var i = 0u; i < extent; i++) {
            set_work(BASE + i, fma(0.5 * stride, work(SCALE + i) * work(SPARE + i), work(POSITION + i)));
        }
    }
    for (var i = 0u; i < extent; i++) {
        let position = fma(0.5 * stride, work(SCALE + i) * work(SPARE + i), work(BASE + i));
        set_work(COMPONENTS + i, position);
        set_work(SPARE + i, (position - work(POSITION + i)) / work(SCALE + i));
    }
    solving = u32(launching() || !is_within(SPARE, false, tolerance()));
    if solving != 0u {
        copy_vector(POSITION, COMPONENTS);
    }
    failed |= u32(!is_finite(work(POSITION)));
}

// Notes where a step forwards ended.
fn arrive(log_density: real) {
    copy_vector(ARRIVAL_POSITION, POSITION);
    copy_vector(ARRIVAL_MOMENTUM, MOMENTUM);
    copy_vector(ARRIVAL_GRADIENT, GRADIENT);
    arrival_log_density = log_density;
    arrival_kinetic = riemannian_kinetic();
    failed |= u32(energy_error(log_density, arrival_kinetic) > DIVERGENCE);
}

// Checks that the step backwards came home, and returns to where the step forwards ended.
fn confirm_step() {
    for (var i = 0u; i < extent; i++) {
        set_work(SPARE + i, (work(POSITION + i) - work(ORIGIN_POSITION + i)) / work(SCALE + i));
        set_work(COMPONENTS + i, work(MOMENTUM + i) - work(ORIGIN_MOMENTUM + i));
    }
    // Another solution lies a step's length away, and the same one a few tolerances.
    let limit = 50.0 * tolerance();
    failed |= u32(!is_within(SPARE, false, limit) || !is_within(COMPONENTS, true, limit));
    copy_vector(POSITION, ARRIVAL_POSITION);
    copy_vector(MOMENTUM, ARRIVAL_MOMENTUM);
    copy_vector(GRADIENT, ARRIVAL_GRADIENT);
}

fn work_on_step(log_density: real) {
    let setting_out = launching() && forwards();
    if setting_out {
        // Rounding would wear away the orthogonality of eigenvectors that were carried on for ever.
        forget_eigenvectors();
    }
    if setting_out || (solving != 0u && !landing()) {
        update_metric();
    }
    if stage == 0u {
        colour_momentum();
        start_kinetic = riemannian_kinetic();
    }
    if setting_out {
        copy_vector(ORIGIN_POSITION, POSITION);
        copy_vector(ORIGIN_MOMENTUM, MOMENTUM);
    }
    if launching() || landing() {
        let settled = kick_implicitly(select(1u, MOST_KICK_ITERATIONS, launching()));
        failed |= u32(select(solving != 0u, !settled, launching()));
    }
    if landing() {
        if forwards() {
            arrive(log_density);
        } else {
            confirm_step();
        }
        stride = -stride;
    } else if launching() || solving != 0u {
        drift_implicitly();
    }
}

fn absorb(now: Now, log_density: real) {
    if failed == 0u {
        work_on_step(log_density);
    }
    stage += 1u;
    let steps = scheduled_steps;
    if stage == 2u * SOLVE_TICKS * steps {
        let error = select(energy_error(arrival_log_density, arrival_kinetic), real(2.0 * DIVERGENCE), failed != 0u);
        finish_trajectory(arrival_log_density, arrival_kinetic, error, steps);
    }
}
