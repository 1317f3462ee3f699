//! The elementary functions against `libm`'s in f64, in units in the last place.

use gpu_hmc::internals::exec::{Device, DeviceKind, Kernel, Precision};
use rand::{RngExt, SeedableRng};

use crate::{on_both_executors, precisions, run};

on_both_executors!(unary_functions_are_accurate, powers_are_accurate, conversions_round_and_saturate);

const SPECIAL: [f64; 15] =
    [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 3.0, -3.0, 1e30, -1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

fn rounded(x: f64, precision: Precision) -> f64 {
    if precision == Precision::F32 { f64::from(x as f32) } else { x }
}

fn least_normal(precision: Precision) -> f64 {
    if precision == Precision::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
}

/// The error in units in the last place of `exact`, or of `floor` if that is larger.
fn ulps(found: f64, exact: f64, floor: f64, precision: Precision) -> f64 {
    if found == rounded(exact, precision) || (found.is_nan() && exact.is_nan()) {
        return 0.0;
    }
    let unit = exact.abs().max(floor).log2().floor().exp2() * precision.epsilon();
    let error = (found - exact).abs() / unit;
    if error.is_nan() { f64::INFINITY } else { error }
}

/// A GPU may flush what is below the normal range.
fn floor(device: &Device, precision: Precision) -> f64 {
    least_normal(precision) / if device.kind() == DeviceKind::Cpu { 1.0 } else { precision.epsilon() }
}

fn evaluate(device: &Device, precision: Precision, expression: &str, x: &[f64], y: &[f64]) -> Vec<f64> {
    let source = format!("fn run() {{ let x = state(0u); let y = state(1u); set_state(0u, {expression}); }}");
    run(device, &Kernel { state_slots: 2, ..Kernel::new(source, precision) }, x.len(), &[x, y].concat(), &[]).0
}

/// Points of both signs: evenly spread up to several sizes, over all exponents, and close to one.
fn points(precision: Precision) -> Vec<f64> {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
    let range = -least_normal(precision).ln();
    let mut points = SPECIAL.to_vec();
    for _ in 0..2000 {
        let [u, v] = [(); 2].map(|()| rng.random_range(-1.0..1.0f64));
        points.extend([u, 4.0 * u, 40.0 * u, 1.2 * range * u, (range * v).exp().copysign(u), u.signum() + v.powi(7)]);
    }
    points.into_iter().map(|x| rounded(x, precision)).collect()
}

fn unary_functions_are_accurate(device: &Device) {
    type Reference = fn(f64) -> f64;
    let functions: [(&str, Reference, f64); 9] = [
        ("exp", libm::exp, 2.0),
        ("expm1", libm::expm1, 3.0),
        ("log", libm::log, 2.5),
        ("log1p", libm::log1p, 3.0),
        ("log1p_exp", |x| x.max(0.0) + libm::log1p(libm::exp(-x.abs())), 4.0),
        ("inv_logit", |x| libm::exp(x.min(0.0)) / (1.0 + libm::exp(-x.abs())), 4.0),
        ("tanh", libm::tanh, 4.0),
        ("atan", libm::atan, 3.0),
        ("sin", libm::sin, 3.0),
    ];
    for precision in precisions(device) {
        let x = points(precision);
        for (name, reference, limit) in functions.into_iter().chain([("cos", libm::cos as Reference, 3.0)]) {
            let periodic = matches!(name, "sin" | "cos");
            let floor = if periodic { 1e-3 } else { floor(device, precision) };
            for (&x, found) in x.iter().zip(evaluate(device, precision, &format!("real_{name}(x)"), &x, &x)) {
                if periodic && x.is_finite() && x.abs() > 1e4 {
                    assert!(found.abs() <= 1.0, "{name}({x:e}) = {found:e}");
                    continue;
                }
                let is_native = device.kind() != DeviceKind::Cpu && precision == Precision::F32;
                let uses_it = matches!(name, "exp" | "log1p_exp" | "inv_logit");
                let limit = limit + if is_native && uses_it { 3.0 + 2.0 * x.abs().min(100.0) } else { 0.0 };
                let error = ulps(found, reference(x), floor, precision);
                assert!(error <= limit, "{precision} {name}({x:e}) = {found:e} is {error} ULP out");
            }
        }
    }
}

fn powers_are_accurate(device: &Device) {
    for precision in precisions(device) {
        let points = points(precision);
        let special = SPECIAL.iter().flat_map(|&x| SPECIAL.map(|y| (rounded(x, precision), rounded(y, precision))));
        let others = points.iter().zip(points.iter().rev()).flat_map(|(&x, &y)| [(x.abs(), y), (x, y.round())]);
        let (x, y): (Vec<f64>, Vec<f64>) = special.chain(others).unzip();
        for ((&x, &y), found) in x.iter().zip(&y).zip(evaluate(device, precision, "real_pow(x, y)", &x, &y)) {
            // The error grows with the power, as it would if the base had been rounded once. A driver may split `fma`,
            // and then it grows with the logarithm of the result.
            let size = (3.0 * y * x.abs().ln()).abs().min(1e4);
            let limit = 3.0 + if device.kind() == DeviceKind::Cpu { size.min(y.abs()) } else { size };
            let error = ulps(found, libm::pow(x, y), floor(device, precision), precision);
            assert!(error <= limit, "{precision} pow({x:e}, {y:e}) = {found:e} is {error} ULP out");
        }
        assert_eq!(evaluate(device, precision, "real_pow(x, y)", &[2.0, 0.25], &[10.0, -0.5])[..2], [1024.0, 2.0]);
    }
}

#[test]
fn every_cpu_target_gives_the_same_bits() {
    let expression =
        "real_exp(x) * real_log1p(y) + real_pow(abs(y), x) - real_inv_logit(x) * real_log(y) + real_sin(x)";
    for precision in crate::PRECISIONS {
        let x = points(precision);
        let y: Vec<f64> = x.iter().rev().copied().collect();
        let bits = |device| {
            evaluate(device, precision, expression, &x, &y).into_iter().map(|z| (!z.is_nan()).then(|| z.to_bits()))
        };
        let targets = Device::cpu_targets();
        assert!(targets.iter().all(|target| bits(target).eq(bits(&targets[0]))), "{precision}");
    }
}

fn conversions_round_and_saturate(device: &Device) {
    let x = [0.0, 0.75, -0.75, 1.5, -2.5, 16_777_216.0, 3e9, -1e9, 1e20, -1e20].map(|x| rounded(x, Precision::F32));
    for precision in precisions(device) {
        let check = |expression, exact: fn(f64) -> f64| {
            for (&x, found) in x.iter().zip(evaluate(device, precision, expression, &x, &x)) {
                assert!(ulps(found, exact(x), 0.0, precision) <= 1.0, "{precision} {expression} at {x} is {found}");
            }
        };
        check("real(u32(x))", |x| f64::from(x as u32));
        check("real(i32(x))", |x| f64::from(x as i32));
        check("round(x)", f64::round_ties_even);
        check("floor(x) + ceil(x) + trunc(x)", |x| x.floor() + x.ceil() + x.trunc());
        check("real(select(0.0, 1.0, x > 0.0))", |x| f64::from(x > 0.0));
        check("real(is_finite(x)) + real(is_finite(x * infinity())) + real(is_nan(x + not_a_number()))", |_| 2.0);
    }
}
