// The parts of gpu.wgsl that look at the bits of an f32. Drivers fold `x != x` away, so NaN is found by its bits.

fn infinity() -> real { return bitcast<f32>(0x7f800000u | prelude_batch.zero); }
fn not_a_number() -> real { return bitcast<f32>(0x7fc00000u | prelude_batch.zero); }
fn is_finite(x: real) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) < 0x7f800000u; }
fn is_nan(x: real) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
fn as_computed(x: real) -> real { return bitcast<f32>(bitcast<u32>(x) ^ prelude_batch.zero); }
fn sign_bit(x: real) -> bool { return bitcast<i32>(x) < 0; }

fn prelude_power_of_two(n: i32) -> real { return bitcast<f32>(u32(n + 127) << 23u); }

fn binary_exponent(x: real) -> real {
    let subnormal = bitcast<u32>(x) < 0x00800000u;
    let field = bitcast<u32>(select(x, x * 8388608.0, subnormal)) >> 23u;
    return real(i32(field) - select(127, 150, subnormal));
}

// WGSL leaves the result open past the largest x whose exponential is finite.
fn real_exp(x: real) -> real { return select(exp_of_negative(x), infinity(), (x > 88.72283) & !is_nan(x)); }
fn exp_of_negative(x: real) -> real { return select(exp(max(x, ELEMENTARY_EXP_UNDERFLOW)), x, is_nan(x)); }
