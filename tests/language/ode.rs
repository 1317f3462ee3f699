//! The ODE solvers, against closed forms and published solutions.

use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::model::{Model, Options};

/// A model whose log density is `target`, with the parameters `a`, `b`, `c` and `d`.
fn model(functions: &str, target: &str) -> Model {
    let program =
        format!("functions {{ {functions} }} parameters {{ real a, b, c, d; }} model {{ target += {target}; }}");
    Model::from_text(&program, "{}", Options::default()).unwrap_or_else(|error| panic!("{error}"))
}

/// The log density, then its gradient.
fn evaluate(model: &Model, device: &Device, precision: Precision, point: [f64; 4]) -> Vec<f64> {
    let found = model.evaluate(device, precision, &point, 1).unwrap();
    [found.log_density, found.gradient].concat()
}

/// Compares a solution with its closed form: compiled in both precisions, and run on known values.
#[track_caller]
fn agree(device: &Device, functions: &str, solution: &str, exact: &str, point: [f64; 4], tolerance: f64) {
    let solved = model(functions, solution);
    let expected = evaluate(&model("", exact), &Device::cpu(), Precision::F64, point);
    let known = vec![solved.instance().evaluate(&point).log_density.unwrap()];
    let double = if device.has_f64() { evaluate(&solved, device, Precision::F64, point) } else { Vec::new() };
    let single = evaluate(&solved, device, Precision::F32, point);
    for (found, tolerance) in [(known, tolerance), (double, tolerance), (single, tolerance.max(3e-4))] {
        let close = found.iter().zip(&expected).all(|(x, y)| (x - y).abs() <= tolerance * (1.0 + y.abs()));
        assert!(close, "{solution}: {found:?}, but expected {expected:?}");
    }
}

/// y' = -k t y², whose solution from y(s) = y₀ is 1 / (1/y₀ + k (t² - s²) / 2).
const DECAY: &str = "
    vector decay(real t, vector y, real k) { return -k * t * square(y); }
    array[] real old(real t, array[] real y, array[] real k, array[] real x_r, array[] int x_i) {
      return {-k[x_i[1]] * x_r[1] * t * square(y[1])};
    }";
const POINT: [f64; 4] = [1.3, 0.7, 0.2, 2.5];

fn every_input_has_its_derivative(device: &Device, solvers: &[(&str, f64)]) {
    let exact = "inv(1 / a + b * (1 - c^2) / 2) + 2 * inv(1 / a + b * (d^2 - c^2) / 2)";
    for &(call, tolerance) in solvers {
        let call = call
            .replace("NEW", "decay, [a]', c, {1, d, d}")
            .replace("OLD", "old, {a}, c, {1, d, d}, {9, b}, {1.0}, {2}");
        agree(device, DECAY, &call, exact, POINT, tolerance);
    }
}

#[test]
fn every_solver_has_derivatives_in_the_state_the_parameters_and_the_times() {
    let solvers = [
        ("ode_rk45(NEW, b)", 2e-5),
        ("ode_ckrk_tol(NEW, 1e-9, 1e-9, 1000, b)", 2e-8),
        ("ode_adams(NEW, b)", 2e-9),
        ("ode_bdf(NEW, b)", 2e-9),
        ("ode_bdf_tol(NEW, 1e-6, 1e-6, 100, b)", 2e-5),
        ("ode_adjoint_tol_ctl(NEW, 1e-8, [1e-8]', 1, [1]', 1, 1, 1000, 10, 1, 2, 2, b)", 2e-7),
        ("integrate_ode(OLD)", 2e-5),
        ("integrate_ode_rk45(OLD, 1e-9, 1e-9, 1e3)", 2e-8),
        ("integrate_ode_bdf(OLD)", 2e-9),
    ];
    every_input_has_its_derivative(&Device::cpu(), &solvers);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn both_methods_run_on_an_adapter() {
    every_input_has_its_derivative(&Device::gpu().unwrap(), &[("ode_rk45(NEW, b)", 2e-5), ("ode_bdf(NEW, b)", 2e-9)]);
}

#[test]
fn a_state_that_starts_at_zero_and_parameters_in_containers_keep_their_derivatives() {
    let functions = "vector chain(real t, vector y, tuple(int, vector) p, array[] real unused) {
                       return [-p.2[p.1] * y[1], p.2[p.1] * y[1] - p.2[2] * y[2], y[2]^1.5]';
                     }";
    for solver in ["ode_adams", "ode_bdf"] {
        let solution = format!("{solver}(chain, [1, 0, 0]', 0, {{2}}, (1, [a, b]'), {{c, d}})[1, 2]");
        agree(&Device::cpu(), functions, &solution, "a / (b - a) * (exp(-2 * a) - exp(-2 * b))", POINT, 2e-9);
    }
}

#[test]
fn a_jump_in_the_derivative_is_crossed() {
    let functions = "vector dose(real t, vector y, real rate) { return [t > 0.7 ? rate : 0]'; }";
    for solver in ["ode_adams", "ode_bdf"] {
        agree(&Device::cpu(), functions, &format!("{solver}(dose, [0]', 0, {{2}}, a)"), "1.3 * a", POINT, 1e-7);
    }
}

#[test]
fn the_stiff_solver_takes_few_steps_where_the_explicit_one_runs_out() {
    let functions = "vector robertson(real t, vector y, real a, real b, real c) {
                       real fast = b * y[2] * y[3] - a * y[1];
                       return [fast, -fast - c * square(y[2]), c * square(y[2])]';
                     }";
    let solve = |solver| {
        let model =
            model(functions, &format!("{solver}(robertson, [1, 0, 0]', 0, {{40}}, 1e-8, 1e-12, 500, a, b, c)[1, 1]"));
        [Precision::F64, Precision::F32]
            .map(|precision| evaluate(&model, &Device::cpu(), precision, [0.04, 1e4, 3e7, 0.0])[0])
    };
    // From SciPy's Radau at a tolerance of 1e-13.
    let [double, single] = solve("ode_bdf_tol").map(|found| (found - 0.7158270687).abs());
    assert!(double < 1e-7 && single < 1e-4, "{double} {single}");
    assert_eq!(solve("ode_rk45_tol"), [f64::NEG_INFINITY; 2]);
}

#[test]
fn steps_are_limited_only_as_stan_counts_them() {
    let functions = "vector spring(real t, vector y, real a) { return [y[2], -a * y[1]]'; }";
    let solve = |solver: &str, steps: u32| {
        let model =
            model(functions, &format!("{solver}(spring, [1, 0]', 0, {{1, 2, 10}}, 1e-6, 1e-6, {steps}, a)[3, 1]"));
        evaluate(&model, &Device::cpu(), Precision::F64, [4.0, 0.0, 0.0, 0.0])[0]
    };
    // From stanli, which needs 67 steps.
    assert_eq!(solve("ode_rk45_tol", 66), f64::NEG_INFINITY);
    for (solver, steps) in [("ode_rk45_tol", 67), ("ode_bdf_tol", 10), ("ode_adams_tol", 10)] {
        assert!((solve(solver, steps) - 20f64.cos()).abs() < 1e-4, "{solver}");
    }
}

#[test]
fn a_failure_rejects_the_point_unless_its_branch_is_not_taken() {
    for solver in ["ode_rk45", "ode_bdf"] {
        // The solution is 1 / (1 - a t).
        let model = model(
            "vector f(real t, vector y, real a) { return a * square(y); }",
            &format!("b > 0 ? {solver}(f, [1]', 0, {{1, 2}}, a)[2, 1] : c"),
        );
        let at = |point| evaluate(&model, &Device::cpu(), Precision::F64, point);
        assert!((at([0.25, 1.0, 0.0, 0.0])[0] - 2.0).abs() < 1e-4);
        assert_eq!(at([3.0, 1.0, 0.0, 0.0])[0], f64::NEG_INFINITY, "{solver}");
        assert_eq!(at([3.0, -1.0, 5.0, 0.0]), [5.0, 0.0, 0.0, 1.0, 0.0]);
        let reason = model.instance().evaluate(&[3.0, 1.0, 0.0, 0.0]).log_density.unwrap_err().to_string();
        assert!(reason.contains("stops being finite"), "{reason}");
    }
}

#[test]
fn bad_arguments_are_named() {
    for (call, expected) in [
        ("ode_rk45(f, [1, 2]', 0, {2, 1})", "must be sorted"),
        ("ode_rk45(f, [1, 2]', 1, {1})", "before the first time"),
        ("ode_bdf(f, [1, 2]', 0, zeros_array(0))", "size 0"),
        ("ode_bdf(f, [1]', 0, {1})", "must match in size"),
        ("ode_rk45_tol(f, [1, 2]', 0, {1}, 0, 1e-6, 10)", "must be positive"),
    ] {
        let program = format!(
            "functions {{ vector f(real t, vector y) {{ return [1, 2]'; }} }} transformed data {{ print({call}); }}"
        );
        let message = Model::from_text(&program, "{}", Options::default()).err().expect(call).to_string();
        assert!(message.contains(expected), "{message}");
    }
}
