// The f64 limits and polynomials of elementary.wgsl. The polynomials are Chebyshev fits (mpmath's `chebyfit`), summed
// in pairs of terms to shorten the chain of dependent operations.

const EPSILON: real = 2.220446049250313e-16;

// exp is zero below the first and infinite above the second.
const ELEMENTARY_EXP_UNDERFLOW = -746.0;
const ELEMENTARY_EXP_OVERFLOW = 710.0;

// log 2 and pi / 2 in parts short enough that their products with a whole number are exact (Cody and Waite).
const ELEMENTARY_LN2_HIGH = 0.6931471806019545;
const ELEMENTARY_LN2_LOW = -4.2009150726810846e-11;
const ELEMENTARY_HALF_PI_1 = 1.5707963407039642;
const ELEMENTARY_HALF_PI_2 = -1.3909067675399456e-08;
const ELEMENTARY_HALF_PI_3 = 6.123233932053594e-17;
const ELEMENTARY_HALF_PI_4 = 6.36831716351095e-25;

// (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2.
fn elementary_exp_series(r: real) -> real {
    let square = r * r;
    var sum = real(2.0914707069612355e-09);
    sum = fma(sum, square, fma(r, real(2.510524515390137e-08), real(2.7557273594799413e-07)));
    sum = fma(sum, square, fma(r, real(2.755725533255441e-06), real(2.480158732558584e-05)));
    sum = fma(sum, square, fma(r, real(0.00019841269874873975), real(0.0013888888888883737)));
    sum = fma(sum, square, fma(r, real(0.00833333333332612), real(0.04166666666666667)));
    return fma(sum, square, fma(r, real(0.1666666666666667), real(0.5)));
}

// (2 atanh(s) - 2 s) / s^3 at z = s^2 <= 0.0295.
fn elementary_log_series(z: real) -> real {
    let square = z * z;
    var sum = real(0.14619343453512615);
    sum = fma(sum, square, fma(z, real(0.15331487235865734), real(0.18182896183483085)));
    sum = fma(sum, square, fma(z, real(0.2222221103781659), real(0.28571428626570206)));
    return fma(sum, square, fma(z, real(0.3999999999989819), real(0.666666666666667)));
}

// The same for z <= 1 / 9.
fn elementary_wide_log_series(z: real) -> real {
    let square = z * z;
    var sum = real(0.1563057780092285);
    sum = fma(sum, square, fma(z, real(0.07492143795550767), real(0.10845178394880015)));
    sum = fma(sum, square, fma(z, real(0.11734279061303197), real(0.13335178631449257)));
    sum = fma(sum, square, fma(z, real(0.1538454396486055), real(0.18181819897962714)));
    sum = fma(sum, square, fma(z, real(0.2222222219823677), real(0.285714285716001)));
    return fma(sum, square, fma(z, real(0.39999999999999525), real(0.6666666666666666)));
}

// (sin(r) - r) / r^3 at z = r^2 <= (pi / 4)^2.
fn elementary_sine_series(z: real) -> real {
    let square = z * z;
    var sum = fma(z, real(1.5917412836707387e-10), real(-2.5051121875169608e-08));
    sum = fma(sum, square, fma(z, real(2.755731605459391e-06), real(-0.0001984126983666588)));
    return fma(sum, square, fma(z, real(0.008333333333330887), real(-0.16666666666666666)));
}

// (cos(r) - 1) / r^2 on the same range.
fn elementary_cosine_series(z: real) -> real {
    let square = z * z;
    var sum = real(-1.1367476269782768e-11);
    sum = fma(sum, square, fma(z, real(2.087587785361131e-09), real(-2.7557315510146373e-07)));
    sum = fma(sum, square, fma(z, real(2.4801587293531266e-05), real(-0.0013888888888880567)));
    return fma(sum, square, fma(z, real(0.04166666666666664), real(-0.5)));
}

// (atan(r) - r) / r^3 at z = r^2 <= tan(pi / 8)^2.
fn elementary_atan_series(z: real) -> real {
    let square = z * z;
    var sum = real(-0.019174543572021332);
    sum = fma(sum, square, fma(z, real(0.03922974453661223), real(-0.05085383488842831)));
    sum = fma(sum, square, fma(z, real(0.058581362519061465), real(-0.06664509989818045)));
    sum = fma(sum, square, fma(z, real(0.07692183087342026), real(-0.0909090457366906)));
    sum = fma(sum, square, fma(z, real(0.11111111015146714), real(-0.1428571428466518)));
    return fma(sum, square, fma(z, real(0.19999999999995513), real(-0.3333333333333333)));
}
