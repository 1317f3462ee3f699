// What a chain leaves for the host after each transition: totals, running moments and the rows of a block of draws.

struct Outcome {
    acceptance: real,
    energy: real,
    steps: u32,
    depth: u32,
    ending: u32,
}

fn wants(part: u32) -> bool {
    return (control(PARTS) & part) != 0u;
}

fn clear_totals() {
    acceptance_total = 0.0;
    steps_total = 0u;
    divergences_total = 0u;
    saturations_total = 0u;
}

fn add_to_totals(outcome: Outcome) {
    acceptance_total += outcome.acceptance;
    steps_total += outcome.steps;
    divergences_total += u32(outcome.ending == DIVERGED);
    saturations_total += u32(outcome.ending == SATURATED);
}

// Welford's update, which never subtracts two large sums: first of the position, and then of the gradient.
fn add_to_moments(earlier: u32) {
    let weight = 1.0 / real(earlier + 1u);
    for (var part = 0u; part < at_run_time(2u); part++) {
        for (var i = member(); i < extent; i += TEAM) {
            let value = state(KEPT_POSITION + part * COORDINATES + i);
            let at = part * DIMENSION + i;
            let mean = select(state(MEAN + at), value, earlier == 0u);
            let squares = select(state(SQUARES + at), real(0.0), earlier == 0u);
            let gap = value - mean;
            set_state(MEAN + at, fma(weight, gap, mean));
            set_state(SQUARES + at, fma((1.0 - weight) * gap, gap, squares));
        }
    }
}

fn write_row(row: u32, outcome: Outcome) {
    if member() == 0u {
        set_state(row + ROW_LOG_DENSITY, kept_log_density);
        set_state(row + ROW_ACCEPTANCE, outcome.acceptance);
        set_state(row + ROW_ENERGY, outcome.energy);
        set_state(row + ROW_STEP_SIZE, abs(stride));
        set_state(row + ROW_STEPS, real(outcome.steps));
        set_state(row + ROW_DEPTH, real(outcome.depth));
        set_state(row + ROW_ENDING, real(outcome.ending));
    }
    var at = row + ROW_VECTORS;
    if wants(WANT_POSITIONS) {
        for (var i = member(); i < extent + DISCRETE; i += TEAM) {
            set_state(at + i, state(KEPT_POSITION + i));
        }
        at += COORDINATES;
    }
    if wants(WANT_GRADIENTS) {
        for (var i = member(); i < extent; i += TEAM) {
            set_state(at + i, state(KEPT_GRADIENT + i));
        }
        at += DIMENSION;
    }
    if wants(WANT_PROPOSALS) {
        for (var i = member(); i < extent; i += TEAM) {
            set_state(at + i, work(POSITION + i));
            set_state(at + DIMENSION + i, work(MOMENTUM + i));
        }
    }
}

fn record(outcome: Outcome) {
    add_to_totals(outcome);
    if wants(WANT_MOMENTS) && iteration >= control(FIRST_MOMENT) {
        add_to_moments(control(MOMENT_COUNT) + iteration - control(FIRST_MOMENT));
    }
    let row = control(SCHEDULE + 2u * iteration + 1u);
    if row != 0u {
        write_row(row, outcome);
    }
}
