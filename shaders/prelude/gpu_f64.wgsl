// The parts of gpu.wgsl that look at the bits of an f64. Arithmetic makes only quiet NaNs, which the high word shows.
// gpu_f32.wgsl says why the bits pass through `^ zero`.

fn prelude_from_high(high: u32) -> real { return bitcast<f64>(u64(high ^ prelude_batch.zero) << 32u); }
fn prelude_high(x: real) -> u32 { return u32(bitcast<u64>(x) >> 32u) ^ prelude_batch.zero; }

fn infinity() -> real { return prelude_from_high(0x7ff00000u); }
fn not_a_number() -> real { return prelude_from_high(0x7ff80000u); }
fn is_finite(x: real) -> bool { return (prelude_high(x) & 0x7fffffffu) < 0x7ff00000u; }
fn is_nan(x: real) -> bool { return (prelude_high(x) & 0x7fffffffu) > 0x7ff00000u; }
fn as_computed(x: real) -> real { return bitcast<f64>(bitcast<u64>(x) ^ u64(prelude_batch.zero)); }
fn sign_bit(x: real) -> bool { return prelude_high(x) >= 0x80000000u; }

fn prelude_power_of_two(n: i32) -> real { return prelude_from_high(u32(n + 1023) << 20u); }

fn binary_exponent(x: real) -> real {
    let subnormal = prelude_high(x) < 0x00100000u;
    let field = prelude_high(select(x, x * 4503599627370496.0, subnormal)) >> 20u;
    return real(i32(field) - select(1023, 1075, subnormal));
}

fn real_exp(x: real) -> real { return elementary_exp(x); }
fn exp_of_negative(x: real) -> real { return elementary_exp(x); }
