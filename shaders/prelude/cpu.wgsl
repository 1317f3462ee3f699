// What a kernel may call, as the CPU executor provides it. gpu.wgsl has the same functions, and rows.wgsl and
// math/elementary.wgsl have the rest. A function that returns a bare `real()`, `u32()` or `bool()`, or sets nothing, is only
// declared here, for the parser: the executor knows it by name.

// Which chain this is, and which member of its team.
fn chain() -> u32 { return u32(); }
fn member() -> u32 { return 0u; }

// Shared by all chains and uploaded once.
fn data(i: u32) -> real { return real(); }
fn table(i: u32) -> u32 { return u32(); }

// Shared by all chains and given with each dispatch.
fn tuning(i: u32) -> real { return real(); }
fn control(i: u32) -> u32 { return u32(); }

// A chain's own, kept between dispatches and visible to the host.
fn state(i: u32) -> real { return real(); }
fn set_state(i: u32, value: real) {}
fn word(i: u32) -> u32 { return u32(); }
fn set_word(i: u32, value: u32) {}

// A chain's own scratch memory, which holds garbage at the start of a dispatch.
fn work(i: u32) -> real { return real(); }
fn set_work(i: u32, value: real) {}
fn add_work(i: u32, value: real) { set_work(i, work(i) + value); }

// The sum over the team, and a barrier for `work`. Within a dispatch, a slot of `state` or a word may be read only by
// the member that wrote it.
fn team_sum(x: real) -> real { return x; }
fn team_sync() {}

// What every member holds alike, in a form that WGSL knows to be so. A sum or barrier may depend only on these, on
// constants and on `control`. Each costs a team a barrier.
struct Agreed { a: u32, b: u32, c: u32, d: u32 }
fn team_agrees(condition: bool) -> bool { return condition; }
fn team_agrees_on(numbers: Agreed) -> Agreed { return numbers; }

// True if the condition holds for this chain, and perhaps if it holds for another. On the CPU all chains of a block
// get one answer, so what it guards needs no mask. Results must not depend on it.
fn any_chain(condition: bool) -> bool { return bool(); }

// A number under 2^13 that all chains of a block share, in a form that keeps their addresses and branches together.
fn same_in_block(n: u32) -> u32 {
    var same = 0u;
    for (var bit = 0u; bit < 13u; bit++) {
        same |= select(0u, 1u << bit, any_chain(((n >> bit) & 1u) != 0u));
    }
    return same;
}

// Which slice this is; see slices.wgsl.
fn slice() -> u32 { return min(same_in_block(word(0u)), max(SLICES, 1u) - 1u); }

// `slice` and `any_chain` for a slice whose chains share barriers, which may depend only on these.
fn agreed_slice() -> u32 { return slice(); }
fn any_in_block(condition: bool) -> bool { return any_chain(condition); }

// Whether the host has given up on this dispatch. A loop of unknown length should then end.
fn halted() -> bool { return bool(); }

// n, hidden from a driver that would unroll a loop up to it.
fn at_run_time(n: u32) -> u32 { return n; }

fn infinity() -> real { return real(); }
fn not_a_number() -> real { return real(); }
fn is_finite(x: real) -> bool { return abs(x) < infinity(); }
fn is_nan(x: real) -> bool { return x != x; }

// x, hidden from a driver that would rearrange the arithmetic around it.
fn as_computed(x: real) -> real { return real(); }

// The host's own function with this number, in f64. In f32, and on a GPU, it is `formula`.
fn on_host(number: u32, x: real, y: real, formula: real) -> real { return real(); }

// Whether x is negative or -0.
fn sign_bit(x: real) -> bool { return (x < 0.0) | (1.0 / x < 0.0); }

// x * 2^n, for a whole n no larger than twice the largest exponent.
fn scale_by_two(x: real, n: real) -> real { return real(); }

// floor(log2(x)), for finite x > 0.
fn binary_exponent(x: real) -> real { return real(); }

// exp(x), for any x and for x <= 0. In f32 a GPU uses its own instruction, whose error may be 3 + 2 |x| units in the
// last place: the same order as the effect of rounding x.
fn real_exp(x: real) -> real { return elementary_exp(x); }
fn exp_of_negative(x: real) -> real { return elementary_bounded_exp(max(real(ELEMENTARY_EXP_UNDERFLOW), x)); }

// The executor's `min` and `max` return their second argument when either is NaN.
fn clamp_keeping_nan(x: real, low: real, high: real) -> real { return min(high, max(low, x)); }
