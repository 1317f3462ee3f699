//! Arguments at which a plainer method would give up or lose its digits. The function is right there, or fails by name.

use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::model::Model;
use gpu_hmc::run::{self, DeviceChoice, Settings};

use crate::compile;

const FUNCTIONS: &str = "
    // The amount that has passed from the first compartment to the last of n.
    real chain(int n, real fast, real slow) {
      matrix[n, n] K = rep_matrix(0, n, n);
      for (i in 1:(n - 1)) { K[i, i] = -fast; K[i + 1, i] = fast; }
      K[n, n] = -slow;
      return matrix_exp(K)[n, 1];
    }
    matrix padded(matrix m) { matrix[4, 4] big = rep_matrix(m[1, 1] - m[1, 1], 4, 4); big[2:3, 2:3] = m; return big; }
    matrix turn(real t) { return [[cos(t), -sin(t)], [sin(t), cos(t)], [0, 0]]; }
    matrix graded(real t, real large, real small) { return turn(t) * diag_matrix([large, small]') * turn(1)[1:2]; }
    matrix root(matrix m) { return eigenvectors_sym(m) * diag_matrix(sqrt(eigenvalues_sym(m))) * eigenvectors_sym(m)'; }
    vector sigmoid(vector x, real m, real p) { return inv_logit(4 * (x - m)) - p; }
    vector coupled(vector x, real a, real b) { return inv_logit([3 * (x[1] - a) + x[2], 3 * (x[2] - b) - x[1]]') - 0.5; }
    vector singular(vector x, real a, real b) { return [x[1] - a, x[1] * x[2] - b]'; }
    vector folded(vector x, real a) { return x .^ 3 - 2 * x + a; }
    real power(real x, real xc, real a) { return x ^ (a - 1); }
    real kink(real x, real xc) { return exp(-abs(x)); }";

/// A model of the parameters `a` and `b`.
fn model(statement: &str) -> Model {
    compile(&format!("functions {{ {FUNCTIONS} }} parameters {{ real a, b; }} model {{ {statement}; }}"))
}

/// The log density, then its gradient.
fn evaluate(model: &Model, device: &Device, precision: Precision, point: [f64; 2]) -> Vec<f64> {
    let found = model.evaluate(device, precision, &point, 1).unwrap();
    [found.log_density, found.gradient].concat()
}

/// Compares the interpreter and a kernel with what is wanted. An f32 kernel is tried if it has a tolerance.
#[track_caller]
fn assert_gives(device: &Device, statement: &str, point: [f64; 2], wanted: &[f64], single: Option<f64>) {
    let model = model(statement);
    let mut trials = vec![(vec![model.instance().evaluate(&point).log_density.unwrap()], 1e-8)];
    trials.extend(device.has_f64().then(|| (evaluate(&model, device, Precision::F64, point), 1e-8)));
    trials.extend(single.map(|tolerance| (evaluate(&model, device, Precision::F32, point), tolerance)));
    for (found, tolerance) in trials {
        let is_close = found.iter().zip(wanted).all(|(x, y)| (x - y).abs() <= tolerance * (1.0 + y.abs()));
        assert!(is_close, "{statement} at {point:?} gives {found:?}, not {wanted:?}");
    }
}

#[track_caller]
fn assert_agree(device: &Device, expression: &str, closed_form: &str, point: [f64; 2], single: Option<f64>) {
    let wanted = evaluate(&model(&format!("target += {closed_form}")), &Device::cpu(), Precision::F64, point);
    assert_gives(device, &format!("target += {expression}"), point, &wanted, single);
}

fn matrix_exponentials_are_right(device: &Device, chain_lengths: &[usize]) {
    let stiff = "log(matrix_exp(padded([[-exp(a), 0], [exp(a), -exp(b)]]))[3, 2])";
    assert_agree(device, stiff, "-exp(b) - log1m(exp(b - a))", [25.0, 3.5], Some(1e-4));
    for n in chain_lengths {
        let exact = format!("-exp(b) - {} * log1m(exp(b - a))", n - 1);
        for point in [[15.0, -5.0], [50.0, 3.5]] {
            assert_agree(device, &format!("log(chain({n}, exp(a), exp(b)))"), &exact, point, Some(1e-4));
        }
    }
    for expression in ["matrix_exp([[b, -a], [a, b]])[2, 1]", "matrix_exp(padded([[b, -a], [a, b]]))[3, 2]"] {
        assert_agree(device, expression, "exp(b) * sin(a)", [2.0, 0.5], Some(1e-5));
        assert_agree(device, expression, "exp(b) * sin(a)", [1e6, 0.5], None);
    }
    assert_agree(device, "a > 0 ? chain(7, sqrt(a), b) : a * b", "a * b", [-1.0, 2.0], Some(1e-6));
}

fn decompositions_are_right(device: &Device) {
    for (expression, exact, point, single) in [
        ("log(singular_values(graded(a, 1, exp(b)))[2])", "b", [0.7, -14.0], None),
        ("(svd_U(graded(a, 2, b)) * svd_V(graded(a, 2, b))')[2, 1]", "sin(a + 1)", [0.7, 2.0], Some(1e-5)),
        ("square(svd_U(graded(a, 2, b))[2, 1])", "square(sin(a))", [0.7, 0.5], Some(1e-5)),
        ("sum(singular_values([a, b, 1]' * [b, 2]))", "sqrt((a^2 + b^2 + 1) * (b^2 + 4))", [0.7, 0.5], Some(1e-5)),
        ("sum(crossprod(svd_U([[a, 0], [b, 0], [0, 0]])))", "2", [0.7, 0.5], Some(1e-5)),
        (
            "generalized_inverse([a, b, 1]' * [b, 2])[2, 1]",
            "2 * a / (a^2 + b^2 + 1) / (b^2 + 4)",
            [0.7, 0.5],
            Some(1e-5),
        ),
        ("generalized_inverse([[a, b], [0, 1]])[1, 2]", "-b / a", [1.0, 0.0], Some(1e-5)),
        ("root(add_diag(rep_matrix(b, 4, 4), a))[1, 2]", "(sqrt(a + 4 * b) - sqrt(a)) / 4", [2.1, 0.7], Some(1e-5)),
    ] {
        assert_agree(device, expression, exact, point, single);
    }
}

#[test]
fn the_matrix_exponential_is_right_at_any_norm() {
    matrix_exponentials_are_right(&Device::cpu(), &[2, 5, 7]);
}

#[test]
fn decompositions_need_neither_full_rank_nor_distinct_values() {
    decompositions_are_right(&Device::cpu());
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn the_matrix_routines_are_right_on_an_adapter() {
    let device = Device::gpu().unwrap();
    // A longer chain takes more loop passes than some drivers allow.
    matrix_exponentials_are_right(&device, &[2, 5]);
    decompositions_are_right(&device);
}

#[test]
fn roots_are_found_from_flat_singular_and_misleading_guesses() {
    for solver in ["solve_newton", "solve_powell"] {
        for (call, exact, point) in [
            ("(sigmoid, [0]', a, b)[1]", "a + logit(b) / 4", [1.5, 0.7]),
            ("(sigmoid, [0]', a, b)[1]", "a + logit(b) / 4", [-9.0, 0.5]),
            ("(coupled, [0, 0]', a, b)[1]", "0.9 * a - 0.3 * b", [2.0, -2.5]),
            ("(singular, [0, 0]', a, b)[2]", "b / a", [2.0, 3.0]),
            ("(folded, [0]', 2 * a - a^3)[1]", "a", [-2.0, 0.0]),
        ] {
            assert_agree(&Device::cpu(), &format!("{solver}{call}"), exact, point, Some(1e-4));
        }
        let rootless = model(&format!("target += {solver}(sigmoid, [0]', a, b)[1]"));
        assert_eq!(evaluate(&rootless, &Device::cpu(), Precision::F64, [0.0, 1.5])[0], f64::NEG_INFINITY);
    }
}

#[test]
fn integrals_reach_singular_ends_heavy_tails_and_limits_that_vary() {
    for (arguments, exact, point, single) in [
        ("power, 0, b, a", "b^a / a", [0.08, 2.0], None),
        ("power, b, positive_infinity(), a", "-b^a / a", [-0.1, 2.0], None),
        ("kink, a, b", "2 - exp(a) - exp(-b)", [-3.0, 6.0], Some(1e-5)),
        ("kink, a, b", "exp(-a) - exp(-b)", [1.0, 6.0], Some(1e-5)),
        ("kink, a, b > 0 ? positive_infinity() : 1", "2 - exp(a)", [-1.0, 1.0], Some(1e-5)),
    ] {
        assert_agree(&Device::cpu(), &format!("integrate_1d_double_exponential({arguments})"), exact, point, single);
    }
}

#[test]
fn far_tails_and_huge_counts_match_mpmath() {
    // `~` drops a constant, so its own density is taken away and the whole one added.
    let truncated = |y: &str, family: &str, kind: &str, rest: &str, bounds: &str| {
        format!(
            "{y} ~ {family}({rest}) T[{bounds}]; target += {family}_lp{kind}({y} | {rest}) - {family}_lup{kind}({y} | {rest})"
        )
    };
    for (statement, point, wanted) in [
        (
            truncated("300", "normal", "df", "a, b", "299, 310"),
            [250.0, 1.0],
            [-45.6077636415, 0.979608801162, 97.0008312569],
        ),
        (
            truncated("309", "normal", "df", "a, b", "299, 310"),
            [360.0, 1.0],
            [-46.5875773938, -0.980015968094, 99.0007984047],
        ),
        (
            truncated("901", "gamma", "df", "a, b", "900, 910"),
            [2.0, 1.0],
            [-0.999954095133, -1.08767503966e-7, 6.5081926458e-4],
        ),
        (
            truncated("301", "poisson", "mf", "a * b", "300, 310"),
            [2.0, 1.0],
            [-5.02062962741, 0.496655667519, 0.993311335038],
        ),
        (
            "target += beta_binomial_lcdf(5 | 1000000000, a, b * 1e8)".into(),
            [2.0, 3.0],
            [-0.681288924864, -0.538979103409, 0.305283791535],
        ),
        (
            "target += beta_binomial_lccdf(20 | 1000000000, a, b * 1e9)".into(),
            [0.5, 3.0],
            [-31.0763628578, 4.73528392442, -5.28922774612],
        ),
        (
            "target += hypergeometric_pFq([a]', [b]', -900)".into(),
            [0.5, 3.0],
            [0.0501084108046, -0.305678851855, 0.0109773799645],
        ),
    ] {
        assert_gives(&Device::cpu(), &statement, point, &wanted, Some(1e-3));
    }
}

#[test]
fn a_parameter_that_scales_sparse_data_leaves_it_sparse() {
    let sparse = "csr_extract_w(a * [[1, 0], [0, 2]] + [[0, 0], [3, 0]] * b)";
    assert_agree(&Device::cpu(), &format!("[1, 10, 100] * {sparse}"), "201 * a + 30 * b", [0.5, 2.0], Some(1e-6));
}

#[test]
fn what_cannot_be_computed_fails_the_run_by_name() {
    for (expression, name) in [
        ("hypergeometric_pFq([1]', [2, 3]', a > 2 ? -1e4 : 1)", "hypergeometric_pFq: the series cancels"),
        (
            "beta_binomial_lcdf(1 + 30000000 * (a > 2) | 100000000, 2, 3)",
            "beta_binomial_lcdf: it needs over ten million",
        ),
        ("sum(csr_extract_w([[fdim(2, a) * 2]]))", "csr_extract_w: which elements are zero"),
    ] {
        let model = model(&format!("[a, b] ~ std_normal(); target += 1e-9 * {expression}"));
        let settings = Settings { seed: Some(1), chains: Some(32), device: DeviceChoice::Cpu, ..Settings::default() };
        let error =
            run::sample(&model, &settings, &mut ()).err().unwrap_or_else(|| panic!("{expression} was cut short"));
        assert!(error.to_string().contains(name), "{error}");
    }
}
