// What generated model code relies on.

// Each member of a team keeps its own share of these.
var<private> log_density_sum: real;
// What rounding has lost of that sum, where the planner asks for it to be COMPENSATED. After an evaluation, it is what the
// log density that was returned lacks.
var<private> log_density_residue: real;
var<private> is_valid: bool;
// Negative if the first check to fail is worse than a rejection.
var<private> failure_code: real;

// Whether the caller of `log_density_gradient` has no use for the value, which slices may then spare.
var<private> is_value_spared: bool;

// Makes the draws of `keyed_uniform` differ from one evaluation to the next.
var<private> draw_key_low: u32;
var<private> draw_key_high: u32;

// The passes that loops of unknown length have made in this evaluation, and how many they may make.
const ANY_PASSES = 1e30;
var<private> loop_passes: real;
var<private> most_passes: real = ANY_PASSES;

fn may_repeat() -> bool {
    loop_passes += 1.0;
    let allowed = (loop_passes <= most_passes) & !halted();
    is_valid &= allowed;
    return allowed;
}

// A loop that was cut short fails checks that the program does not.
fn report(code: real) -> bool {
    failure_code = select(real(0), code, (loop_passes <= most_passes) & !halted());
    return true;
}

fn start_evaluation() {
    loop_passes = real(0);
    log_density_sum = real(0);
    log_density_residue = real(0);
    is_valid = true;
    failure_code = real(0);
    team_sync();
}

// Dekker's sum, which is exact once the sum has outgrown its terms.
fn add_term(term: real) {
    let sum = as_computed(log_density_sum + term);
    log_density_residue += term - as_computed(sum - log_density_sum);
    log_density_sum = sum;
}

fn finish_log_density() -> real {
    let share = select(-infinity(), log_density_sum, is_valid);
    if !COMPENSATED {
        log_density_residue = real(0);
        return team_sum(share);
    }
    // Whole numbers add exactly, in any order.
    let whole = team_sum(floor(share));
    let rest = team_sum(select(real(0), as_computed(share - floor(share)) + log_density_residue, is_finite(share)));
    let total = as_computed(whole + rest);
    log_density_residue = select(real(0), as_computed(whole - total) + rest, is_finite(total));
    return total;
}

fn zero_work(first: u32, end: u32) {
    for (var slot = first + member(); slot < end; slot += TEAM) {
        set_work(slot, real(0));
    }
    team_sync();
}

// An index out of range has failed a check already, and only has to stay inside the chain's memory.
fn clamped_index(index: real, length: u32) -> u32 {
    return min(u32(select(real(0), index, index > real(0))), length - 1u);
}

// A uniform draw on the open unit interval that depends only on the key and its arguments, so rows can run in any order.
// The hash is pcg4d (Jarzynski and Olano 2020), with a third round because neighbouring arguments are the usual case.
fn keyed_uniform(stream: real, attempt: real) -> real {
    var x = bitcast<u32>(i32(stream)) * 1664525u + 1013904223u;
    var y = u32(attempt) * 1664525u + 1013904223u;
    var z = draw_key_low;
    var w = draw_key_high;
    for (var round = 0u; round < 3u; round++) {
        x += y * w;
        y += z * x;
        z += x * y;
        w += y * z;
        x ^= x >> 16u;
        y ^= y >> 16u;
        z ^= z >> 16u;
        w ^= w >> 16u;
    }
    let unit = real(1.0 / 8388608.0);
    let fine = (real(z >> 9u) + real(0.5)) * unit;
    return min((real(w >> 9u) + fine) * unit, real(1) - real(EPSILON) * real(0.5));
}
