// Elementary functions in both precisions, with C's results at zero, negatives, infinities and NaN.
//
// WGSL has none of them in f64, and drivers' f32 versions lose all accuracy near log(1) and tanh(0). The polynomials
// and limits are in elementary_f32.wgsl and elementary_f64.wgsl. The prelude supplies what needs a real's bits.

const ELEMENTARY_LN2 = 0.6931471805599453;
const ELEMENTARY_LOG2E = 1.4426950408889634;
const ELEMENTARY_SQRT_HALF = 0.7071067811865476;
const ELEMENTARY_HALF_PI = 1.5707963267948966;

// exp(x - n log 2) - 1, where n is the whole number nearest to x / log 2.
fn elementary_reduced_expm1(x: real, n: real) -> real {
    let r = fma(n, real(-ELEMENTARY_LN2_LOW), as_computed(fma(n, real(-ELEMENTARY_LN2_HIGH), x)));
    return fma(r * r, elementary_exp_series(r), r);
}

// exp(x) for x between the limits of underflow and overflow.
fn elementary_bounded_exp(x: real) -> real {
    let n = round(x * ELEMENTARY_LOG2E);
    return scale_by_two(1.0 + elementary_reduced_expm1(x, n), n);
}

// Behind `real_exp`, except in f32 on a GPU.
fn elementary_exp(x: real) -> real {
    return elementary_bounded_exp(clamp_keeping_nan(x, ELEMENTARY_EXP_UNDERFLOW, ELEMENTARY_EXP_OVERFLOW));
}

fn real_expm1(x: real) -> real {
    let held = clamp_keeping_nan(x, -60.0, ELEMENTARY_EXP_OVERFLOW);
    let n = round(held * ELEMENTARY_LOG2E);
    let reduced = elementary_reduced_expm1(held, n);
    // 2^n overflows slightly before exp(x) does.
    let half_power = scale_by_two(0.5, n);
    return select(2.0 * fma(half_power, reduced, half_power - 0.5), reduced, abs(held) < 0.34);
}

// The power of two that brings x into [sqrt(1/2), sqrt(2)).
fn elementary_centred_exponent(x: real) -> real {
    return binary_exponent(x * ELEMENTARY_SQRT_HALF) + 1.0;
}

// log(1 + f) = 2 atanh(f / (2 + f)), for 1 + f in [sqrt(1/2), sqrt(2)].
fn elementary_reduced_log1p(f: real) -> real {
    let s = f / (2.0 + f);
    let z = s * s;
    return fma(s, fma(z, elementary_log_series(z), -f), f);
}

// `value` where x is positive and finite, and log(x) elsewhere.
fn elementary_log_limits(x: real, value: real) -> real {
    let beyond = select(infinity(), not_a_number(), is_nan(x) | (x < 0.0));
    let edge = select(beyond, -infinity(), is_finite(x) & (x == 0.0));
    return select(edge, value, is_finite(x) & (x > 0.0));
}

fn real_log(x: real) -> real {
    let n = elementary_centred_exponent(x);
    return elementary_log_limits(x, fma(n, real(ELEMENTARY_LN2), elementary_reduced_log1p(scale_by_two(x, -n) - 1.0)));
}

fn real_log1p(x: real) -> real {
    let rounded = 1.0 + x;
    let n = elementary_centred_exponent(rounded);
    let f = select(scale_by_two(x, -n) + (scale_by_two(1.0, -n) - 1.0), x, n == 0.0);
    return elementary_log_limits(rounded, fma(n, real(ELEMENTARY_LN2), elementary_reduced_log1p(f)));
}

// A row that needs both this and `real_inv_logit` computes their exponential once.
fn real_log1p_exp(x: real) -> real {
    let y = exp_of_negative(-abs(x));
    let s = y / (2.0 + y);
    let z = s * s;
    return max(x, 0.0) + fma(s, fma(z, elementary_wide_log_series(z), -y), y);
}

fn real_inv_logit(x: real) -> real {
    let y = exp_of_negative(-abs(x));
    return select(y, real(1.0), x > 0.0) / (1.0 + y);
}

fn real_tanh(x: real) -> real {
    let t = real_expm1(-2.0 * abs(x));
    let magnitude = -t / (t + 2.0);
    return select(magnitude, -magnitude, x < 0.0);
}

// sin(x + quarters * pi / 2). Accurate while x / (pi / 2) fits in half a mantissa, and bounded beyond.
fn elementary_sine(x: real, quarters: real) -> real {
    let n = round(x * (1.0 / ELEMENTARY_HALF_PI));
    var r = as_computed(fma(n, real(-ELEMENTARY_HALF_PI_1), x));
    r = as_computed(fma(n, real(-ELEMENTARY_HALF_PI_2), r));
    r = as_computed(fma(n, real(-ELEMENTARY_HALF_PI_3), r));
    r = clamp(fma(n, real(-ELEMENTARY_HALF_PI_4), r), -1.0, 1.0);
    let z = r * r;
    let turns = (n + quarters) * 0.25;
    let quadrant = turns - floor(turns);
    let odd = (quadrant == 0.25) | (quadrant == 0.75);
    let value = select(fma(r * z, elementary_sine_series(z), r), fma(z, elementary_cosine_series(z), real(1.0)), odd);
    return select(not_a_number(), select(value, -value, quadrant >= 0.5), is_finite(x));
}

fn real_sin(x: real) -> real {
    return elementary_sine(x, 0.0);
}

fn real_cos(x: real) -> real {
    return elementary_sine(x, 1.0);
}

fn real_atan(x: real) -> real {
    // Split at tan(pi / 8) and tan(3 pi / 8).
    let a = abs(x);
    let middle = a > 0.41421356237309503;
    let large = a > 2.414213562373095;
    let r = select(select(a, a - 1.0, middle), real(-1.0), large) / select(select(real(1.0), a + 1.0, middle), a, large);
    let base = select(select(real(0.0), real(0.5 * ELEMENTARY_HALF_PI), middle), real(ELEMENTARY_HALF_PI), large);
    let z = r * r;
    let magnitude = base + fma(r * z, elementary_atan_series(z), r);
    return select(select(magnitude, -magnitude, x < 0.0), x, is_nan(x));
}

// x^y for finite x > 0 and finite y. The exponent of x is kept apart from its logarithm, so powers of two are exact.
fn elementary_power(x: real, y: real) -> real {
    let e = elementary_centred_exponent(x);
    let log_mantissa = elementary_reduced_log1p(scale_by_two(x, -e) - 1.0);
    let size = y * fma(log_mantissa, real(ELEMENTARY_LOG2E), e);
    let n = round(clamp(size, ELEMENTARY_EXP_UNDERFLOW * ELEMENTARY_LOG2E, ELEMENTARY_EXP_OVERFLOW * ELEMENTARY_LOG2E));
    let r = clamp(fma(fma(y, e, -n), real(ELEMENTARY_LN2), y * log_mantissa), -0.5, 0.5);
    let value = scale_by_two(1.0 + fma(r * r, elementary_exp_series(r), r), n);
    return select(value, select(real(0.0), infinity(), size > 0.0), abs(size - n) > 0.75);
}

fn real_pow(x: real, y: real) -> real {
    let a = abs(x);
    let regular = is_finite(x) & is_finite(y) & (a > 0.0);
    let limit = select(real(0.0), infinity(), (a > 1.0) == (y > 0.0));
    let magnitude = select(select(limit, real(1.0), a == 1.0), elementary_power(a, y), regular);
    let whole = floor(y) == y;
    let odd = whole & (floor(0.5 * y) != 0.5 * y);
    let invalid = is_nan(x) | is_nan(y) | (regular & (x < 0.0) & !whole);
    let value = select(select(magnitude, -magnitude, odd & sign_bit(x)), not_a_number(), invalid);
    return select(value, real(1.0), (is_finite(y) & (y == 0.0)) | (is_finite(x) & (x == 1.0)));
}
