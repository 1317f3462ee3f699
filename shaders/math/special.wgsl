// Sums in log space and the gamma and error function families, in both precisions.
//
// The gamma family moves a small argument up by the recurrence and then sums Stirling's series
// (Abramowitz and Stegun 6.1.40, 6.3.18 and 6.4.11). Its error is absolute near the functions' zeros.
// The error functions rest on one polynomial for the scaled complement, so their tails keep full
// relative accuracy.

const SPECIAL_DOUBLE = EPSILON < 1e-10;
const SPECIAL_PI = 3.141592653589793;

// log(exp(x) + exp(y)). Equal infinities have no difference.
fn real_log_sum_exp(x: real, y: real) -> real {
    return max(x, y) + real_log1p_exp(select(-abs(x - y), real(0.0), x == y));
}

// log(1 - exp(x))
fn real_log1m_exp(x: real) -> real {
    return select(real_log1p(-real_exp(x)), real_log(-real_expm1(x)), x > -0.6931471805599453);
}

// Four more steps of Horner's rule.
fn horner_four(p: real, t: real, a: real, b: real, c: real, d: real) -> real {
    return (((p * t + a) * t + b) * t + c) * t + d;
}

// Where Stirling's series, as we truncate it, reaches full precision.
fn stirling_start() -> real {
    return select(real(4.0), real(8.0), SPECIAL_DOUBLE);
}

// x (x + 1) (x + 2) (x + 3)
fn rising_four(x: real) -> real {
    let ends = x * (x + 3.0);
    return ends * (ends + 2.0);
}

// 1 / x + 1 / (x + 1) + 1 / (x + 2) + 1 / (x + 3)
fn reciprocals_four(x: real) -> real {
    return (4.0 * x + 6.0) * (x * (x + 3.0) + 1.0) / rising_four(x);
}

// |sin(pi x)|, exactly zero at the integers.
fn abs_sin_pi(x: real) -> real {
    return real_sin(SPECIAL_PI * abs(x - floor(x + 0.5)));
}

fn lgamma_positive(x: real) -> real {
    let small = x < stirling_start();
    let y = select(x, x + stirling_start(), small);
    let r = 1.0 / y;
    let s = r * r;
    var product = rising_four(min(x, stirling_start()));
    var p = real(0.0);
    if SPECIAL_DOUBLE {
        product *= rising_four(min(x, stirling_start()) + 4.0);
        p = horner_four(p, s, -3617.0 / 122400.0, 1.0 / 156.0, -691.0 / 360360.0, 1.0 / 1188.0);
    }
    p = horner_four(p, s, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0);
    // The constant is log(2 pi) / 2 - 1 / 2.
    return (y - 0.5) * (real_log(y) - 1.0) - real_log(select(real(1.0), product, small)) + (0.4189385332046727 + p * r);
}

// log |gamma(x)|
fn real_lgamma(x: real) -> real {
    let reflected = x < 0.0;
    var value = lgamma_positive(select(x, 1.0 - x, reflected));
    if reflected {
        value = 1.1447298858494002 - real_log(abs_sin_pi(x)) - value;
    }
    return value;
}

fn real_digamma(x: real) -> real {
    let reflected = x <= 0.0;
    let positive = select(x, 1.0 - x, reflected);
    let small = positive < stirling_start();
    let y = select(positive, positive + stirling_start(), small);
    let r = 1.0 / y;
    let s = r * r;
    var shift = reciprocals_four(min(positive, stirling_start()));
    var p = real(0.0);
    if SPECIAL_DOUBLE {
        shift += reciprocals_four(min(positive, stirling_start()) + 4.0);
        p = horner_four(43867.0 / 14364.0, s, -3617.0 / 8160.0, 1.0 / 12.0, -691.0 / 32760.0, 1.0 / 132.0);
    }
    p = horner_four(p, s, -1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0);
    var value = real_log(y) - 0.5 * r - p * s - select(real(0.0), shift, small);
    if reflected {
        let angle = SPECIAL_PI * (x - floor(x + 0.5));
        value = select(value - SPECIAL_PI * real_cos(angle) / real_sin(angle), not_a_number(), angle == 0.0);
    }
    return value;
}

// The sum over k >= 0 of (x + k)^-s, for a whole s >= 2 and x > 0, by Euler and Maclaurin.
fn hurwitz_zeta(s: real, x: real) -> real {
    var head = real(0.0);
    var power = real(1.0);
    var r = real(0.0);
    for (var k = 0u; k <= select(6u, 14u, SPECIAL_DOUBLE); k++) {
        r = 1.0 / (x + real(k));
        power = r;
        for (var factors = real(1.0); factors < s; factors += 1.0) {
            power *= r;
        }
        head += power;
    }
    // Each coefficient is a Bernoulli number over a factorial.
    let square = r * r;
    var p = -691.0 / 1307674368000.0 + square * (s + 11.0) * (s + 12.0) / 74724249600.0;
    p = 1.0 / 47900160.0 + square * (s + 9.0) * (s + 10.0) * p;
    p = -1.0 / 1209600.0 + square * (s + 7.0) * (s + 8.0) * p;
    p = 1.0 / 30240.0 + square * (s + 5.0) * (s + 6.0) * p;
    p = -1.0 / 720.0 + square * (s + 3.0) * (s + 4.0) * p;
    p = 1.0 / 12.0 + square * (s + 1.0) * (s + 2.0) * p;
    return head + power * (1.0 / (r * (s - 1.0)) - 0.5 + r * s * p);
}

// The derivative of digamma of a whole order >= 1.
fn real_polygamma(x: real, order: real) -> real {
    let s = order + 1.0;
    var factor = real(1.0);
    for (var k = real(2.0); k < s; k += 1.0) {
        factor *= -k;
    }
    let reflected = x <= 0.0;
    let fraction = select(x, x - floor(x), reflected);
    var zeta = hurwitz_zeta(s, fraction);
    if reflected {
        // The terms with x + k < 0 are those of two other sums, with the sign of (-1)^s.
        zeta += sign(factor) * (hurwitz_zeta(s, ceil(x) - x) - hurwitz_zeta(s, 1.0 - x));
    }
    return factor * zeta;
}

// exp(x^2) erfc(x) for x >= 0. The polynomials are Chebyshev fits to that times x + 1/2, in
// (x - 4) / (x + 4), with errors of 3e-8 and 2e-17.
fn real_erfcx(x: real) -> real {
    let t = 1.0 - 8.0 / (x + 4.0);
    var p = real(0.0);
    if SPECIAL_DOUBLE {
        p = horner_four(p, t, 4.827704112741432e-10, 7.856076819159532e-10, -6.272412701927759e-9, -8.178691991062384e-9);
        p = horner_four(p, t, 5.341721463372293e-8, 3.5559562140052115e-8, -4.109010327406522e-7, 1.4902980276613844e-7);
        p = horner_four(p, t, 2.8536197868466286e-6, -5.612570177224829e-6, -1.2199058971039975e-5, 7.531155892581035e-5);
        p = horner_four(p, t, -9.962850206092407e-5, -3.7888685709194423e-4, 2.5159850162743474e-3, -8.09886698996213e-3);
        p = horner_four(p, t, 0.0185837577659216, -0.033165182910251834, 0.04686641749932586, -0.05051953301792647);
        p = horner_four(p, t, 0.0340485271273431, 0.007689826051305081, -0.06981055842028125, 0.6164975593127763);
    } else {
        p = horner_four(p, t, -1.231402022e-4, -1.829541564e-4, 2.538145395e-3, -8.308673130e-3);
        p = horner_four(p, t, 1.857324952e-2, -3.305893189e-2, 4.686876394e-2, -5.054412747e-2);
        p = horner_four(p, t, 3.404833075e-2, 7.691921446e-3, -6.981055571e-2, 6.164975302e-1);
    }
    return p / (x + 0.5);
}

fn real_erfc(x: real) -> real {
    let tail = real_exp(-x * x) * real_erfcx(abs(x));
    return select(tail, 2.0 - tail, x < 0.0);
}

fn real_erf(x: real) -> real {
    // Near zero the complement would cancel, so sum the Taylor series.
    let s = -x * x;
    var p = real(0.0);
    if SPECIAL_DOUBLE {
        p = horner_four(p, s, 1.0 / 918086400.0, 1.0 / 76204800.0, 1.0 / 6894720.0, 1.0 / 685440.0);
    }
    p = horner_four(p, s, 1.0 / 75600.0, 1.0 / 9360.0, 1.0 / 1320.0, 1.0 / 216.0);
    p = horner_four(p, s, 1.0 / 42.0, 1.0 / 10.0, 1.0 / 3.0, 1.0);
    return select(1.0 - real_erfc(x), 1.1283791670955126 * x * p, abs(x) < 0.45);
}
