// What a kernel may call, as the wgpu executor provides it; cpu.wgsl says what each function is for.
//
// The host adds the `PRELUDE_` constants (the stride is the number of chains in a full batch), and gpu_solo.wgsl or
// gpu_team.wgsl, and picks one of the arrays below to stand behind `work`. Per-chain buffers are laid out [slot][chain].

struct PreludeBatch {
    first_chain: u32,
    chains: u32,
    // Zero, which no compiler can know. It keeps infinities and NaN away from constant folding.
    zero: u32,
}

@group(0) @binding(0) var<uniform> prelude_batch: PreludeBatch;
// The dispatch's number, the canary's passes, then the kernel's own words. A GPU reads these on every step, and a
// uniform buffer costs it no wait.
@group(0) @binding(1) var<uniform> prelude_control: array<vec4<u32>, PRELUDE_CONTROL_WORDS / 4u>;
// Two views of one buffer.
@group(0) @binding(2) var<uniform> prelude_tuning_head: array<vec4<real>, PRELUDE_TUNING_HEAD / 4u>;
@group(0) @binding(3) var<storage, read> prelude_tuning: array<real>;
@group(0) @binding(4) var<storage, read> prelude_table: array<u32>;
// Two views of one buffer.
@group(0) @binding(5) var<storage, read> prelude_data: array<real>;
@group(0) @binding(6) var<storage, read> prelude_quads: array<vec4<real>>;
@group(0) @binding(7) var<storage, read_write> prelude_state: array<real>;
// The proof of completion, then the kernel's own words.
@group(0) @binding(8) var<storage, read_write> prelude_words: array<u32>;
@group(0) @binding(9) var<storage, read_write> prelude_work: array<real>;

// The chain's place in its batch, and the invocation's in its team.
var<private> prelude_column: u32;
var<private> prelude_member: u32;

fn chain() -> u32 { return prelude_batch.first_chain + prelude_column; }
fn member() -> u32 { return select(prelude_member, 0u, TEAM == 1u); }

fn data(i: u32) -> real { return prelude_data[i]; }
fn table(i: u32) -> u32 { return prelude_table[i]; }
fn control(i: u32) -> u32 { return prelude_control[(i + 2u) / 4u][(i + 2u) % 4u]; }

// In a kernel that is all unrolled, an entry of a uniform buffer is simply an operand of the instruction that uses it.
fn tuning(i: u32) -> real {
    if PRELUDE_WORK_IN_REGISTERS && i < PRELUDE_TUNING_HEAD {
        return prelude_tuning_head[i / 4u][i % 4u];
    }
    return prelude_tuning[i];
}

// Entries 4 i to 4 i + 3 of `data`, in one load. It is for teams, so the CPU executor lacks it.
fn data_quad(i: u32) -> vec4<real> { return prelude_quads[i]; }

fn at_run_time(n: u32) -> u32 { return n | prelude_batch.zero; }

fn state(i: u32) -> real { return prelude_state[i * PRELUDE_STRIDE + prelude_column]; }
fn set_state(i: u32, value: real) { prelude_state[i * PRELUDE_STRIDE + prelude_column] = value; }
fn word(i: u32) -> u32 { return prelude_words[(i + 1u) * PRELUDE_STRIDE + prelude_column]; }
fn set_word(i: u32, value: u32) { prelude_words[(i + 1u) * PRELUDE_STRIDE + prelude_column] = value; }

var<private> prelude_registers: array<real, PRELUDE_WORK_SLOTS>;
var<workgroup> prelude_team_work: array<real, PRELUDE_WORK_SLOTS>;

// Neighbouring invocations are neighbouring chains, or else neighbouring slots of one chain.
fn prelude_work_index(i: u32) -> u32 {
    return select(prelude_column * PRELUDE_WORK_SLOTS + i, i * PRELUDE_STRIDE + prelude_column, TEAM == 1u);
}

fn add_work(i: u32, value: real) { set_work(i, work(i) + value); }

fn any_chain(condition: bool) -> bool { return condition; }

fn same_in_block(n: u32) -> u32 { return n; }

fn halted() -> bool { return false; }

struct Agreed { a: u32, b: u32, c: u32, d: u32 }

fn on_host(number: u32, x: real, y: real, formula: real) -> real { return as_computed(formula); }
fn clamp_keeping_nan(x: real, low: real, high: real) -> real { return select(clamp(x, low, high), x, is_nan(x)); }

// Each half of the power is a normal number.
fn scale_by_two(x: real, n: real) -> real {
    let whole = i32(n);
    let first = whole >> 1u;
    return (x * prelude_power_of_two(first)) * prelude_power_of_two(whole - first);
}

// A driver that has run out of loop passes runs each further loop at most once, and so fails this count. So does one
// whose team sums are wrong.
fn prelude_canary_lives() -> bool {
    var passes = 0u;
    while passes < prelude_control[0].y {
        passes++;
    }
    return team_sum(real(passes * (member() + 1u))) == real(PRELUDE_CANARY_PASSES * TEAM * (TEAM + 1u) / 2u);
}

// The proof also ends a chain's rounds.
fn prelude_prove(is_whole: bool) {
    prelude_words[prelude_column] = 2u * prelude_control[0].x + u32(is_whole);
}

fn prelude_has_ended() -> bool {
    return prelude_words[prelude_column] / 2u == prelude_control[0].x;
}

fn prelude_main(group: vec3<u32>, index: u32) {
    prelude_member = index;
    prelude_column = select(group.x, group.x * PRELUDE_GROUP_SIZE + index, TEAM == 1u);
    if team_agrees(prelude_column >= prelude_batch.chains || (SLICES > 0u && prelude_has_ended())) {
        return;
    }
    prelude_open_team();
    prelude_run();
    let is_whole = prelude_canary_lives();
    if member() == 0u && !(is_whole && is_waiting) {
        prelude_prove(is_whole);
    }
}
