// An evaluation of a model whose long loops run in slices. It takes two rounds: one up to those loops, and one after.
//
// The planner declares `exchanged_slot(i)` for the EXCHANGED slots that the loops read. Slices are given their values,
// and give back their adjoints, which are joined in a fixed order.

// The inputs are whether the value is wanted, then the slots. The outputs are the density and its residue, then theirs.
const FIRST_SLOT_INPUT = 1u;
const FIRST_SLOT_OUTPUT = 2u;

// The sum of one output over many slices is worth a team's barriers.
const JOINS_TOGETHER = TEAM > 1u && SLICES > EXCHANGED;

fn wait_for_slices() {
    for (var i = member(); i < EXCHANGED; i += TEAM) {
        set_slice_input(FIRST_SLOT_INPUT + i, work(exchanged_slot(i)));
    }
    let failures = team_sum(select(real(1), real(0), is_valid));
    let code = team_sum(failure_code);
    let passes = team_sum(loop_passes);
    if member() == 0u {
        set_slice_input(0u, select(real(1), real(0), is_value_spared));
        set_work(PAUSED, failures);
        set_work(PAUSED + 1u, code);
        set_work(PAUSED + 2u, passes);
    }
    is_waiting = true;
}

fn open_slice() {
    start_evaluation();
    for (var i = 0u; i < EXCHANGED; i++) {
        set_work(exchanged_slot(i), slice_input(FIRST_SLOT_INPUT + i));
        set_work(GRADIENT + exchanged_slot(i), real(0));
    }
}

fn is_slice_value_wanted() -> bool {
    return any_in_block(slice_input(0u) != real(0));
}

fn close_slice() {
    set_slice_output(0u, finish_log_density());
    set_slice_output(1u, log_density_residue);
    for (var i = 0u; i < EXCHANGED; i++) {
        set_slice_output(FIRST_SLOT_OUTPUT + i, work(GRADIENT + exchanged_slot(i)));
    }
}

fn join_values() {
    is_resumed = false;
    if member() == 0u {
        is_valid = work(PAUSED) == real(0);
        failure_code = work(PAUSED + 1u);
        loop_passes = work(PAUSED + 2u);
    }
    for (var slice = member(); slice < SLICES; slice += TEAM) {
        add_term(slice_output(slice, 0u));
        log_density_residue += slice_output(slice, 1u);
    }
}

fn sum_of_slices(output: u32, first: u32, step: u32) -> real {
    var sum = real(0);
    for (var slice = first; slice < SLICES; slice += step) {
        sum += slice_output(slice, output);
    }
    return sum;
}

fn join_adjoints() {
    if JOINS_TOGETHER {
        for (var i = 0u; i < at_run_time(EXCHANGED); i++) {
            let sum = team_sum(sum_of_slices(FIRST_SLOT_OUTPUT + i, member(), TEAM));
            if member() == 0u {
                add_work(GRADIENT + exchanged_slot(i), sum);
            }
        }
    } else {
        for (var i = member(); i < EXCHANGED; i += TEAM) {
            add_work(GRADIENT + exchanged_slot(i), sum_of_slices(FIRST_SLOT_OUTPUT + i, 0u, 1u));
        }
    }
    team_sync();
}
