// The loop that every sampler runs. Each tick evaluates the model once, at one call site, and a dispatch may end after
// any tick: the next one takes up the same trajectory.
//
// The chain's present point is *kept* in `state`; the point being moved is in `work`. A sampler supplies
//   ready(now, tick)            whether this chain has work to do on this tick,
//   propose(now)                move the position in `work`,
//   evaluate(now) -> real       call the model there,
//   absorb(now, log_density)    use the result, and call `finish_transition` if that was the last of a transition.
// Every member of a team holds the same private variables, but WGSL cannot tell. So a branch that leads to a sum or a
// barrier must test `now`, or go through `team_agrees`. The host generates the variables' declarations, the layout
// constants, `load_variables`, `save_variables`, `meet_walls`, `sweep_discrete` and `notice_fault`.
//
// Loops run to `extent`, which equals DIMENSION but is a constant only where unrolling them is wanted.

// Read once an iteration: a GPU would otherwise wait for it several times on every step.
var<private> scheduled_steps: u32;

// Where the chain stood as the tick began.
struct Now {
    iteration: u32,
    stage: u32,
    stale: u32,
    steps: u32,
}

fn agree_on_now() -> Now {
    let agreed = team_agrees_on(Agreed(iteration, stage, stale, scheduled_steps));
    return Now(agreed.a, agreed.b, agreed.c, agreed.d);
}

fn agree_on_first_tick() -> u32 {
    if SLICES == 0u {
        return control(FIRST_TICK);
    }
    // A tick whose model waits for its slices is taken up in the next round.
    return control(FIRST_TICK) + team_agrees_on(Agreed(round_number - u32(is_resumed), 0u, 0u, 0u)).a;
}

fn open_iteration() {
    scheduled_steps = control(SCHEDULE + 2u * iteration);
    open_stream(word(KEY), word(KEY + 1u), control(FIRST_ITERATION) + iteration);
}

fn recall_position() {
    for (var i = member(); i < extent + DISCRETE; i += TEAM) {
        set_work(POSITION + i, state(KEPT_POSITION + i));
    }
}

// Copies the position and gradient in `work` to a point in `state`.
fn store_point(point: u32) {
    for (var i = member(); i < extent + DISCRETE; i += TEAM) {
        set_state(point + i, work(POSITION + i));
    }
    if USES_GRADIENT {
        for (var i = member(); i < extent; i += TEAM) {
            set_state(point + COORDINATES + i, work(GRADIENT + i));
        }
    }
}

fn keep(log_density: real) {
    store_point(KEPT_POSITION);
    kept_log_density = log_density;
    kept_residue = log_density_residue;
    keep_passes();
}

// Starts from the kept point, with a fresh momentum and this transition's step size in `stride`.
fn begin_transition() {
    recall_position();
    if USES_GRADIENT {
        for (var i = member(); i < extent; i += TEAM) {
            set_work(GRADIENT + i, state(KEPT_GRADIENT + i));
        }
        if control(SCOUT) != 0u {
            scout_scale();
        }
    }
    draw_momentum();
    start_kinetic = kinetic_energy();
    start_log_density = kept_log_density;
    start_residue = kept_residue;
    stride = step_size * fma(tuning(JITTER_SPAN), random_uniform(JITTER_DRAW), tuning(JITTER_LOW));
    walls_crossed = 0u;
}

// The Metropolis rule. `probability` is never NaN, and the uniform is never 0.
fn accepts(probability: real) -> bool {
    return random_uniform(ACCEPT_DRAW) < probability;
}

fn finish_transition(outcome: Outcome) {
    record(outcome);
    adapt_step_size(outcome);
    iteration += 1u;
    stage = 0u;
    stale = u32(DISCRETE > 0u);
    open_iteration();
}

// Accepts or rejects the end of a trajectory, which is in `work`.
fn finish_trajectory(log_density: real, kinetic: real, error: real, steps: u32) {
    let ending = ending_of(error);
    let acceptance = select(real(0.0), accept_probability(error), ending == COMPLETED);
    var energy = start_kinetic - start_log_density;
    if accepts(acceptance) {
        keep(log_density);
        energy = kinetic - log_density;
    }
    finish_transition(Outcome(acceptance, energy, steps, 0u, ending));
}

fn load_cursor() {
    iteration = word(ITERATION_WORD);
    stage = word(STAGE_WORD);
    stale = word(STALE_WORD);
}

// Takes up the `work` that the last dispatch parked, or that a first one needs.
fn unpark() {
    load_scale();
    // Where all chains move in step the host knows the cursor, and reading it from there keeps branches uniform.
    if IN_STEP || control(FIRST_TICK) == 0u {
        iteration = control(CURSOR_ITERATION);
        stage = control(CURSOR_STAGE);
        stale = control(CURSOR_STALE);
    } else {
        load_cursor();
    }
    if control(FIRST_TICK) == 0u {
        clear_totals();
    } else {
        for (var i = member(); i < extent + DISCRETE; i += TEAM) {
            set_work(POSITION + i, state(PARKED_POINT + i));
        }
        for (var i = member(); i < extent; i += TEAM) {
            set_work(GRADIENT + i, state(PARKED_POINT + COORDINATES + i));
        }
        for (var i = member(); i < parked_count; i += TEAM) {
            set_work(MOMENTUM + i, state(PARKED_WORK + i));
        }
    }
}

fn open_chain() {
    load_extents();
    load_variables();
    if is_resumed {
        load_cursor();
    } else {
        unpark();
    }
    open_iteration();
    team_sync();
}

fn close_chain() {
    team_sync();
    if !is_waiting && (!IN_STEP || iteration < control(ITERATIONS)) {
        store_point(PARKED_POINT);
        for (var i = member(); i < parked_count; i += TEAM) {
            set_state(PARKED_WORK + i, work(MOMENTUM + i));
        }
    }
    if member() == 0u {
        save_variables();
    }
}

// The kept log density and gradient are stale after the host moves a chain, and after a Gibbs sweep.
fn before_model(now: Now) {
    if now.stale == 0u {
        propose(now);
        return;
    }
    recall_position();
    if control(SWEEP) != 0u {
        sweep_discrete();
    }
}

fn after_model(now: Now, log_density: real) {
    if now.stale == 0u {
        absorb(now, log_density);
        return;
    }
    keep(log_density);
    stale = 0u;
}

fn run() {
    open_chain();
    for (var tick = agree_on_first_tick(); tick < control(LAST_TICK); tick++) {
        let now = agree_on_now();
        let unfinished = now.iteration < control(ITERATIONS);
        if !any_chain(unfinished) {
            break;
        }
        let busy = IN_STEP || (unfinished && ready(now, tick));
        // On a CPU the model runs for idle lanes too, which is faster than masking them.
        if any_chain(busy) {
            if busy && !was_resumed() {
                before_model(now);
            }
            limit_passes();
            let log_density = evaluate(now);
            most_passes = ANY_PASSES;
            // An evaluation that was cut short is no rejection, and must not move or tune the chain.
            if must_wait() || (LOOP_BODIES > 0u && halted()) {
                break;
            }
            if busy {
                count_passes();
                notice_fault();
                after_model(now, log_density);
            }
        }
    }
    close_chain();
}

fn run_slice() {
    if !USES_GRADIENT {
        slice_density_only();
    } else if IN_STEP && !is_slice_value_wanted() {
        slice_gradient_only();
    } else {
        slice_density_gradient();
    }
}
