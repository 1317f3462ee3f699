// The f32 limits and polynomials of elementary.wgsl. The polynomials are Chebyshev fits (mpmath's `chebyfit`), summed
// in pairs of terms to shorten the chain of dependent operations.

const EPSILON: real = 1.1920928955078125e-7;

// exp is zero below the first and infinite above the second.
const ELEMENTARY_EXP_UNDERFLOW = -104.0;
const ELEMENTARY_EXP_OVERFLOW = 89.0;

// log 2 and pi / 2 in parts short enough that their products with a whole number are exact (Cody and Waite).
const ELEMENTARY_LN2_HIGH = 0.693115234375;
const ELEMENTARY_LN2_LOW = 3.194618329871446e-05;
const ELEMENTARY_HALF_PI_1 = 1.5703125;
const ELEMENTARY_HALF_PI_2 = 0.0004839897155761719;
const ELEMENTARY_HALF_PI_3 = -1.6298145055770874e-07;
const ELEMENTARY_HALF_PI_4 = 6.07710062827671e-11;

// (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2.
fn elementary_exp_series(r: real) -> real {
    let square = r * r;
    var sum = real(0.0013926203361634337);
    sum = fma(sum, square, fma(r, real(0.008363194882419041), real(0.0416665544984137)));
    return fma(sum, square, fma(r, real(0.166665768946066), real(0.5)));
}

// (2 atanh(s) - 2 s) / s^3 at z = s^2 <= 0.0295.
fn elementary_log_series(z: real) -> real {
    let square = z * z;
    var sum = real(0.2958215894676855);
    return fma(sum, square, fma(z, real(0.3998873183116415), real(0.6666668515877068)));
}

// The same for z <= 1 / 9.
fn elementary_wide_log_series(z: real) -> real {
    let square = z * z;
    var sum = real(0.2322432922402335);
    sum = fma(sum, square, fma(z, real(0.21706575800880373), real(0.28592357994302836)));
    return fma(sum, square, fma(z, real(0.3999970633192972), real(0.6666666732052742)));
}

// (sin(r) - r) / r^3 at z = r^2 <= (pi / 4)^2.
fn elementary_sine_series(z: real) -> real {
    let square = z * z;
    var sum = real(-0.00019586605280816265);
    return fma(sum, square, fma(z, real(0.008332742304978094), real(-0.16666664631541184)));
}

// (cos(r) - 1) / r^2 on the same range.
fn elementary_cosine_series(z: real) -> real {
    let square = z * z;
    var sum = fma(z, real(2.4462074565392734e-05), real(-0.0013887575904836982));
    return fma(sum, square, fma(z, real(0.041666650398591784), real(-0.4999999996848524)));
}

// (atan(r) - r) / r^3 at z = r^2 <= tan(pi / 8)^2.
fn elementary_atan_series(z: real) -> real {
    let square = z * z;
    var sum = real(-0.06451597258952992);
    sum = fma(sum, square, fma(z, real(0.10743631627144574), real(-0.1426394635791234)));
    return fma(sum, square, fma(z, real(0.19999540216937534), real(-0.3333333176000804)));
}
