// Hamiltonian Monte Carlo (Neal 2011), with a number of steps that all chains share. `stage` counts the steps taken.
//
// Steps pair up into the two-stage scheme of Blanes, Casas and Sanz-Serna (2014): kicks of 2b, 2 - 4b and 2b steps
// round two drifts. At b = 1/4 that is leapfrog, which an odd number of steps always uses.

fn ready(now: Now, tick: u32) -> bool {
    return true;
}

fn outer_kick() -> real {
    return select(real(0.5), tuning(OUTER_KICK), (scheduled_steps & 1u) == 0u);
}

fn propose(now: Now) {
    let outer = outer_kick();
    var weight = select(2.0 - 2.0 * outer, 2.0 * outer, (stage & 1u) == 0u);
    if now.stage == 0u {
        begin_transition();
        weight = outer;
    }
    kick_and_drift(weight * stride, stride);
}

fn is_last_step(now: Now) -> bool {
    return now.stage + 1u >= now.steps;
}

// Only the end of a trajectory needs the density.
fn evaluate(now: Now) -> real {
    let is_inner = now.stale == 0u && !is_last_step(now);
    is_value_spared = is_inner;
    if HAS_INNER_COPY && is_inner {
        gradient_only();
        return 0.0;
    }
    return log_density_gradient();
}

fn absorb(now: Now, log_density: real) {
    stage += 1u;
    if !is_last_step(now) {
        return;
    }
    notice_support(log_density);
    kick(outer_kick() * stride);
    let kinetic = kinetic_energy();
    finish_trajectory(log_density, kinetic, energy_error(log_density, kinetic), stage);
}
