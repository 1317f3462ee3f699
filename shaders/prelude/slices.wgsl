// Lets a kernel hand part of its work to *slices*, which run side by side on other threads or workgroups.
//
// A dispatch then has *rounds*. If `run` ends with `is_waiting` set, `run_slice` is called for each slice of the chain,
// and then `run` again, with `work` as it was left and its private variables forgotten. A slice has a `work` of its own,
// and sees nothing of the chain but the inputs. The executor declares where those and the outputs lie in `state`.

// How many rounds of this dispatch have gone before.
var<private> round_number: u32;
var<private> is_resumed: bool;
var<private> is_waiting: bool;

// The same, where a sum or barrier depends on them.
fn was_resumed() -> bool { return SLICES > 0u && team_agrees(is_resumed); }
fn must_wait() -> bool { return SLICES > 0u && team_agrees(is_waiting); }

fn slice_input(i: u32) -> real { return state(PRELUDE_INPUTS + 1u + i); }
fn set_slice_input(i: u32, value: real) { set_state(PRELUDE_INPUTS + 1u + i, value); }

fn slice_output(slice: u32, i: u32) -> real { return state(PRELUDE_OUTPUTS + slice * PRELUDE_OUTPUT_STRIDE + i); }
fn set_slice_output(i: u32, value: real) { set_state(PRELUDE_OUTPUTS + slice() * PRELUDE_OUTPUT_STRIDE + i, value); }

// The slot before the inputs holds the number of the next round, or 0 if there is to be none.
fn prelude_round() {
    round_number = same_in_block(u32(state(PRELUDE_INPUTS)));
    is_resumed = round_number > 0u;
    run();
    team_sync();
    if member() == 0u {
        set_state(PRELUDE_INPUTS, select(real(0.0), real(round_number + 1u), is_waiting));
    }
}
