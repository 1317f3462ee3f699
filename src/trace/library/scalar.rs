//! Stan's functions of scalars, which apply to each element of a container, and its constants.

use std::f64::consts::{E, FRAC_1_SQRT_2, LN_2, LN_10, LOG2_E, LOG10_E, PI, SQRT_2};

use super::domain::Domain::{self, Any, AtLeast, Number, Positive, Probability};
use super::ints::{as_ints, fitting, without_negative_zero};
use super::special::elementary::{self, log_inv_logit, log_sum_exp, multiply_log, trunc};
use super::special::gamma::{self, factorial_power, lbeta, lchoose, lgamma, log_rising_factorial};
use super::special::incomplete::{beta_quantile, beta_tails, gamma_tails};
use super::special::numerics::fold;
use super::special::{bessel, branch, hypergeometric, negate_if, normal};
use super::{Library, check};
use crate::graph::{self, Binary, Libm, Real, Unary, select};
use crate::trace::{Result, Value};

type OfOne = fn(Real) -> Real;
type OfTwo = fn(Real, Real) -> Real;

const NON_NEGATIVE: Domain = Domain::NON_NEGATIVE;

const CONSTANTS: [(&str, f64); 9] = [
    ("pi", PI),
    ("e", E),
    ("sqrt2", SQRT_2),
    ("log2", LN_2),
    ("log10", LN_10),
    ("not_a_number", f64::NAN),
    ("positive_infinity", f64::INFINITY),
    ("negative_infinity", f64::NEG_INFINITY),
    ("machine_precision", f64::EPSILON),
];

/// Functions that are NaN outside their domains.
const OF_ONE: &[(&str, OfOne)] = &[
    ("step", |x| !x.lt(0.0)),
    ("floor", |x| x.floor()),
    ("ceil", |x| -(-x).floor()),
    ("round", elementary::round),
    ("trunc", trunc),
    ("sqrt", |x| x.sqrt()),
    ("cbrt", |x| Libm::Cbrt.of(x, |x| negate_if(x.lt(0.0), x.abs().pow(1.0 / 3.0)))),
    ("square", |x| x.square()),
    ("inv", |x| x.recip()),
    ("inv_sqrt", |x| x.sqrt().recip()),
    ("inv_square", |x| x.square().recip()),
    ("exp", |x| x.exp()),
    ("exp2", exp2),
    ("expm1", |x| x.expm1()),
    ("log", |x| x.ln()),
    ("log2", |x| Libm::Log2.of(x, |x| x.ln() * LOG2_E)),
    ("log10", |x| Libm::Log10.of(x, |x| x.ln() * LOG10_E)),
    ("log1p_exp", |x| x.log1p_exp()),
    ("log1m_exp", elementary::log1m_exp),
    ("sin", |x| x.sin()),
    ("cos", |x| x.cos()),
    ("tan", |x| Libm::Tan.of(x, |x| x.sin() / x.cos())),
    ("asin", |x| Libm::Asin.of(x, elementary::asin)),
    ("acos", |x| Libm::Acos.of(x, elementary::acos)),
    ("atan", |x| x.atan()),
    ("sinh", |x| Libm::Sinh.of(x, elementary::sinh)),
    ("cosh", |x| Libm::Cosh.of(x, elementary::cosh)),
    ("tanh", |x| x.tanh()),
    ("asinh", |x| Libm::Asinh.of(x, elementary::asinh)),
    ("logit", elementary::logit),
    ("inv_logit", |x| x.inv_logit()),
    ("log_inv_logit", log_inv_logit),
    ("log1m_inv_logit", |x| -x.log1p_exp()),
    ("inv_cloglog", |x| -(-x.exp()).expm1()),
    ("erf", |x| x.unary(Unary::Erf)),
    ("erfc", |x| x.unary(Unary::Erfc)),
    ("Phi", normal::cdf),
    ("Phi_approx", |x| (x * (x.square() * 0.07056 + 1.5976)).inv_logit()),
    ("tgamma", |x| Libm::Tgamma.of(x, gamma::tgamma)),
    ("lgamma", lgamma),
    ("digamma", |x| x.unary(Unary::Digamma)),
    ("trigamma", |x| x.binary(Binary::Polygamma, Real::ONE)),
];

/// Functions that refuse an argument outside these bounds, though not NaN.
const BOUNDED: &[(&str, f64, f64, OfOne)] = &[
    ("log1p", -1.0, f64::INFINITY, |x| x.log1p()),
    ("log1m", f64::NEG_INFINITY, 1.0, |x| x.log1m()),
    ("acosh", 1.0, f64::INFINITY, elementary::acosh),
    ("atanh", -1.0, 1.0, |x| (x.log1p() - x.log1m()) * 0.5),
    ("inv_Phi", 0.0, 1.0, normal::quantile),
    ("std_normal_qf", 0.0, 1.0, normal::quantile),
    ("std_normal_log_qf", f64::NEG_INFINITY, 0.0, normal::log_quantile),
    ("inv_erfc", 0.0, 2.0, |x| normal::quantile(x * 0.5) * -FRAC_1_SQRT_2),
    ("lambert_w0", -1.0 / E, f64::INFINITY, elementary::lambert_w0),
    ("lambert_wm1", -1.0 / E, 0.0, elementary::lambert_wm1),
];

const OF_TWO: &[(&str, [Domain; 2], OfTwo)] = &[
    ("pow", [Any, Any], |x, y| x.pow(y)),
    ("fdim", [Any, Any], |x, y| select(x.le(y), 0.0, x - y)),
    ("fmin", [Any, Any], |x, y| select(x.le(y).or(y.is_nan()), x, y)),
    ("fmax", [Any, Any], |x, y| select(x.ge(y).or(y.is_nan()), x, y)),
    ("fmod", [Any, Any], |x, y| Libm::Fmod.of_two(x, y, |x, y| x - trunc(x / y) * y)),
    ("hypot", [Any, Any], |x, y| Libm::Hypot.of_two(x, y, elementary::hypot)),
    ("atan2", [Any, Any], |y, x| Libm::Atan2.of_two(y, x, elementary::atan2)),
    ("ldexp", [Any, Any], |x, n| x * exp2(n)),
    ("lmultiply", [Any, Any], lmultiply),
    ("log_sum_exp", [Any, Any], log_sum_exp),
    ("log_diff_exp", [Any, Any], elementary::log_diff_exp),
    ("log_inv_logit_diff", [Any, Any], elementary::log_inv_logit_diff),
    ("binary_log_loss", [Any, Any], |y, p| -branch(y, || p.ln(), || p.log1m())),
    ("owens_t", [Any, Any], normal::owens_t),
    ("beta", [NON_NEGATIVE, NON_NEGATIVE], |a, b| lbeta(a, b).exp()),
    ("lbeta", [NON_NEGATIVE, NON_NEGATIVE], lbeta),
    ("lmgamma", [Any, Any], lmgamma),
    ("gamma_p", [Positive, NON_NEGATIVE], |a, x| gamma_tails(a, x).lower.exp()),
    ("gamma_q", [Positive, NON_NEGATIVE], |a, x| gamma_tails(a, x).upper.exp()),
    ("rising_factorial", [Number, NON_NEGATIVE], |x, n| factorial_power(x, n, 1.0)),
    ("falling_factorial", [Number, NON_NEGATIVE], |x, n| factorial_power(x, n, -1.0)),
    ("log_rising_factorial", [Positive, Any], log_rising_factorial),
    ("log_falling_factorial", [Positive, Any], |x, n| log_rising_factorial(x - n + 1.0, n)),
    ("bessel_first_kind", [Any, Number], bessel::first_kind),
    ("bessel_second_kind", [Any, NON_NEGATIVE], bessel::second_kind),
    ("modified_bessel_first_kind", [Any, Number], bessel::modified_first_kind),
    ("modified_bessel_second_kind", [Any, NON_NEGATIVE], bessel::modified_second_kind),
    ("log_modified_bessel_first_kind", [AtLeast(-1.0), NON_NEGATIVE], bessel::log_modified_first_kind),
];

/// Adds the scalar functions and constants.
pub fn register(library: &mut Library) {
    for (name, value) in CONSTANTS {
        library.pure(name, move |[]| Ok(Real::from(value)));
    }
    for &(name, function) in OF_ONE {
        library.pure(name, move |[x]| Ok(x.map(function)));
    }
    for &(name, low, high, function) in BOUNDED {
        let must = format!("between {low} and {high}");
        library.pure(name, move |[x]| {
            let is_below = |x: Real, y: Real| if graph::is_below(y, x, false) { Real::ZERO } else { x.lt(y) };
            let above = |x: Real| if low.is_finite() { !is_below(x, low.into()) } else { Real::ONE };
            let below = |x: Real| if high.is_finite() { !is_below(high.into(), x) } else { Real::ONE };
            check::each("the argument", &x.reals(), &must, |x| above(x).and(below(x)))?;
            Ok(x.map(function))
        });
    }
    for &(name, domains, function) in OF_TWO {
        library.pure(name, move |arguments| elementwise(arguments, domains, function));
    }
    library.pure("lchoose", |arguments| {
        let value = elementwise(arguments, [AtLeast(-1.0); 2], lchoose)?;
        AtLeast(-1.0).check("the arguments' difference", &arguments[0].zip(&arguments[1], |n, k| n - k)?.reals())?;
        Ok(value)
    });
    library.pure("fma", |[x, y, z]| x.zip(y, |x, y| x * y)?.zip(z, |product, z| product + z));
    library.pure("log_mix", |[weight, first, second]| log_mix(weight.real()?, first.real()?, second.real()?));
    library.pure("inc_beta", |arguments| of_beta(arguments, |a, b, x| beta_tails(a, b, x, 1.0 - x).lower.exp()));
    library.pure("inv_inc_beta", |arguments| of_beta(arguments, beta_quantile));
    register_ints(library);
    register_hypergeometric(library);
}

fn register_ints(library: &mut Library) {
    library.pure("abs", |[x]| fitting(if x.is_int() { x.map(|x| x.abs()).into_ints() } else { x.map(|x| x.abs()) }));
    library.pure("is_nan", |[x]| Ok(Value::Int(x.real()?.is_nan())));
    library.pure("is_inf", |[x]| Ok(Value::Int(x.real().map(|x| !x.is_finite().or(x.is_nan()))?)));
    library.pure("int_step", |[x]| Ok(Value::Int(x.real()?.gt(0.0))));
    library.pure("to_int", |[x]| as_ints(x.map(|x| without_negative_zero(trunc(x)))));
    library.pure("choose", |arguments| {
        let choose = |n, k: Real| branch(k.gt(n), || Real::ZERO, || (lchoose(n, k).exp() + 0.5).floor());
        as_ints(elementwise(arguments, [NON_NEGATIVE; 2], choose)?)
    });
}

fn register_hypergeometric(library: &mut Library) {
    let converged = |upper: &[Real], lower: &[Real], z: &Value| hypergeometric::generalised(upper, lower, z.real()?);
    library.pure("hypergeometric_1F0", move |[a, z]| {
        check::each("z", &z.reals(), "strictly between -1 and 1", |z| z.abs().lt(1.0))?;
        converged(&a.reals(), &[], z)
    });
    library.pure("hypergeometric_2F1", move |[a, b, c, z]| converged(&[a.real()?, b.real()?], &c.reals(), z));
    library.pure("hypergeometric_3F2", move |[upper, lower, z]| {
        check::same_size("a", upper.size(), "the upper parameters", 3)?;
        check::same_size("b", lower.size(), "the lower parameters", 2)?;
        converged(&upper.reals(), &lower.reals(), z)
    });
    library.pure("hypergeometric_pFq", move |[upper, lower, z]| converged(&upper.reals(), &lower.reals(), z));
}

fn elementwise([x, y]: &[Value; 2], [first, second]: [Domain; 2], function: OfTwo) -> Result<Value> {
    first.check("the first argument", &x.reals())?;
    second.check("the second argument", &y.reals())?;
    x.zip(y, function)
}

fn exp2(x: Real) -> Real {
    Libm::Exp2.of(x, |x| (x * LN_2).exp())
}

/// As in Stan, zero times the log of a negative number is NaN.
fn lmultiply(x: Real, y: Real) -> Real {
    if graph::is_datum(y) && y.ge(0.0).is(0.0) { f64::NAN.into() } else { multiply_log(x, y) }
}

fn lmgamma(dimension: Real, x: Real) -> Real {
    let [total] = fold(dimension, [Real::ZERO], |[total], j| [total + lgamma(x - j * 0.5)]);
    total + dimension * (dimension - 1.0) * (0.25 * PI.ln())
}

fn log_mix(weight: Real, first: Real, second: Real) -> Result<Real> {
    Probability.check("the weight", &[weight])?;
    Number.check("the log density", &[first, second])?;
    let weighted = |log_weight: Real, density: Real| {
        let is_void = log_weight.is(f64::NEG_INFINITY) || density.is(f64::NEG_INFINITY);
        if is_void { f64::NEG_INFINITY.into() } else { log_weight + density }
    };
    Ok(log_sum_exp(weighted(weight.ln(), first), weighted(weight.log1m(), second)))
}

fn of_beta([a, b, x]: &[Value; 3], function: fn(Real, Real, Real) -> Real) -> Result<Real> {
    let (a, b, x) = (a.real()?, b.real()?, x.real()?);
    Positive.check("the shape", &[a, b])?;
    Probability.check("the third argument", &[x])?;
    Ok(function(a, b, x))
}
