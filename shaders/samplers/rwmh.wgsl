// Random-walk Metropolis: one normal step with covariance stride^2 A A^T. It never asks the model for a gradient.

fn ready(now: Now, tick: u32) -> bool {
    return true;
}

fn propose(now: Now) {
    begin_transition();
    drift(stride);
}

fn evaluate(now: Now) -> real {
    return log_density_only();
}

fn absorb(now: Now, log_density: real) {
    let error = energy_error(log_density, start_kinetic);
    // A step that lands somewhere poor or out of bounds is an ordinary rejection: there is no trajectory to diverge.
    let acceptance = select(real(0.0), accept_probability(error), ending_of(error) == COMPLETED);
    if accepts(acceptance) {
        keep(log_density);
    }
    finish_transition(Outcome(acceptance, start_kinetic - kept_log_density, 1u, 0u, COMPLETED));
}
