// The parts of gpu.wgsl that look at the bits of an f32. Drivers fold `x != x` away, so NaN is found by its bits.
//
// Under fast-math, which Metal always has, a compiler also knows what a test of the bits means, and folds that too.
// So bits pass both ways through an exclusive or with a zero that it cannot see. `| zero` would leave set bits known.

fn prelude_bits(x: real) -> u32 { return bitcast<u32>(x) ^ prelude_batch.zero; }
fn prelude_from_bits(bits: u32) -> real { return bitcast<f32>(bits ^ prelude_batch.zero); }

fn infinity() -> real { return prelude_from_bits(0x7f800000u); }
fn not_a_number() -> real { return prelude_from_bits(0x7fc00000u); }
fn is_finite(x: real) -> bool { return (prelude_bits(x) & 0x7fffffffu) < 0x7f800000u; }
fn is_nan(x: real) -> bool { return (prelude_bits(x) & 0x7fffffffu) > 0x7f800000u; }
fn as_computed(x: real) -> real { return bitcast<f32>(prelude_bits(x)); }
fn sign_bit(x: real) -> bool { return prelude_bits(x) >= 0x80000000u; }

fn prelude_power_of_two(n: i32) -> real { return bitcast<f32>(u32(n + 127) << 23u); }

fn binary_exponent(x: real) -> real {
    let subnormal = bitcast<u32>(x) < 0x00800000u;
    let field = bitcast<u32>(select(x, x * 8388608.0, subnormal)) >> 23u;
    return real(i32(field) - select(127, 150, subnormal));
}

// WGSL leaves the result open past the largest x whose exponential is finite.
fn real_exp(x: real) -> real { return select(exp_of_negative(x), infinity(), (x > 88.72283) & !is_nan(x)); }
fn exp_of_negative(x: real) -> real { return select(exp(max(x, ELEMENTARY_EXP_UNDERFLOW)), x, is_nan(x)); }
