//! Large matrix routines and pooled normal terms. The reference is the interpreter, which uses faer and pools nothing.

use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::model::Model;

use crate::compile;

/// Each uses a covariance `K` of order `N`, a vector `v`, and a matrix `B` of six columns.
const STATEMENTS: [&str; 12] = [
    "y ~ multi_normal(v, K);",
    "y ~ multi_normal_cholesky(v, cholesky_decompose(K));",
    "y ~ multi_student_t(3 + exp(p[1]), v, K);",
    "y ~ multi_normal_prec(v, K);",
    "y ~ normal(cholesky_decompose(K) * v, 2);",
    "target += sum(sin(cholesky_decompose(K) * B)) + sum(sin(K * B / N));",
    "target += sum(sin(mdivide_left_spd(K, B))) + y' * mdivide_left_spd(K, v);",
    "target += sum(sin(mdivide_left_tri_low(add_diag(K, N), B))) + sum(mdivide_right_tri_low(v', add_diag(K, N)));",
    "if (p[1] > 50) y ~ multi_normal(v, add_diag(K, -3)); else y ~ multi_normal(v, K);",
    "K[2, N] += 1; target += sum(sin(K \\ B)) + log_determinant(K) + sum(inverse(K)[3]);",
    "K[1] = -K[1]; target += determinant(K / exp(p[3] + 0.3)) / exp(0.3 * N) + (p[1] > 50 ? sum((0 * K) \\ v) : 0);",
    "target += sum(square(eigenvectors_sym(K)' * v) ./ eigenvalues_sym(K));",
];

fn with_covariance(size: usize, statement: &str) -> Model {
    compile(&format!(
        "transformed data {{
           int N = {size};
           array[N] real x;
           vector[N] y;
           for (n in 1:N) {{ x[n] = 9 * sin(n * n); y[n] = cos(3 * n); }}
         }}
         parameters {{ vector[4] p; }}
         model {{
           matrix[N, N] K = add_diag(gp_matern32_cov(x, exp(p[1]), exp(p[2])), exp(p[3]));
           vector[N] v = sin(p[4] * to_vector(x));
           matrix[N, 6] B = cos(v * [1, 2, 3, 4, 5, 6]);
           {statement}
         }}"
    ))
}

/// Compares the kernel with the interpreter's value, and with differences of that.
fn check(model: &Model, device: &Device, precision: Precision, what: &str) {
    let point = Vec::from_iter((0..model.dimension()).map(|at| 0.4 * (2.0 * at as f64 + 1.0).sin()));
    let interpret = |at: usize, nudge: f64| {
        let mut point = point.clone();
        point[at] += nudge;
        model.instance().evaluate(&point).log_density.unwrap()
    };
    let found = model.evaluate(device, precision, &point, 1).unwrap();
    let tolerance = if precision == Precision::F32 { 1e-3 } else { 1e-6 };
    let value = interpret(0, 0.0);
    assert!(
        (found.log_density[0] - value).abs() < 0.01 * tolerance * (100.0 + value.abs()),
        "{what}: {found:?}, not {value}"
    );
    let slopes = Vec::from_iter((0..point.len()).map(|at| (interpret(at, 1e-5) - interpret(at, -1e-5)) / 2e-5));
    let steepest = slopes.iter().fold(1.0, |most, slope| slope.abs().max(most));
    let is_near = |(found, slope): (&f64, &f64)| (found - slope).abs() < tolerance * steepest;
    assert!(found.gradient.iter().zip(&slopes).all(is_near), "{what}: {found:?}, not {slopes:?}");
}

#[test]
fn routines_are_right_with_padding_and_across_blocks() {
    for size in [17, 24, 203] {
        for statement in STATEMENTS {
            check(&with_covariance(size, statement), &Device::cpu(), Precision::F64, &format!("{size}: {statement}"));
        }
    }
}

/// With `GPU_HMC_TEAM` set, teams share them.
#[test]
#[ignore = "needs a wgpu adapter"]
fn routines_are_right_on_an_adapter() {
    let device = Device::gpu().unwrap();
    // Mesa 22 refuses the loop passes of the larger size, and the smaller still goes to the routines.
    let size = if device.loop_cap().is_some() { 18 } else { 37 };
    for statement in [STATEMENTS[1], STATEMENTS[4], STATEMENTS[6], STATEMENTS[8], STATEMENTS[9], STATEMENTS[11]] {
        check(&with_covariance(size, statement), &device, Precision::F32, statement);
    }
}

#[test]
fn a_large_matrix_that_is_not_definite_is_rejected() {
    let model = with_covariance(110, "K[N - 3, N - 3] = p[4]; y ~ multi_normal(v, K);");
    let points = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -1.0, 9.0];
    let found = model.evaluate(&Device::cpu(), Precision::F64, &points, 2).unwrap().log_density;
    assert!(found[0] == f64::NEG_INFINITY && found[1].is_finite(), "{found:?}");
    let rejection = model.instance().evaluate(&[0.0, 0.0, 0.0, -1.0]).log_density.unwrap_err();
    assert!(rejection.to_string().contains("not positive definite"), "{rejection}");
}

fn with_rows(rows: usize, dimension: usize, statement: &str) -> Model {
    compile(&format!(
        "transformed data {{
           int N = {rows};
           int K = {dimension};
           array[N] vector[K] y;
           array[N] vector[2] x;
           array[N] int g;
           for (n in 1:N) {{
             for (k in 1:K) y[n, k] = 3 + sin(n * n + k * n);
             x[n] = [cos(n), n % 2]';
             g[n] = 1 + n % 3;
           }}
         }}
         parameters {{ array[3] vector[K] mu; matrix[K, 2] B; vector<lower=0>[K] tau; real r; }}
         model {{
           matrix[K, K] R = add_diag(rep_matrix(inv_logit(r), K, K), 1);
           matrix[K, K] S = quad_form_diag(R, tau);
           array[3] matrix[K, K] each = {{S, R, S + R}};
           {statement}
         }}"
    ))
}

#[test]
fn pooled_rows_keep_their_density_and_cost_the_same_at_any_number() {
    let statements = [
        "for (n in 1:N) y[n] ~ multi_normal(mu[1], S);",
        "y ~ multi_normal_prec(mu[1], S);",
        "for (n in 1:N) y[n] ~ multi_normal(mu[g[n]] + B * x[n], quad_form_diag(R, tau));",
        "for (n in 1:N) target += multi_normal_cholesky_lpdf(y[n] | exp(mu[1]), cholesky_decompose(each[g[n]]));",
        "for (n in 1:N) y[n] ~ multi_normal(mu[1], S); target += 0.5 * target();",
    ];
    for dimension in [3, 18] {
        for statement in statements {
            let [few, many] = [150, 300].map(|rows| with_rows(rows, dimension, statement));
            check(&many, &Device::cpu(), Precision::F64, statement);
            let slots = |model: &Model| model.code(1, false).unwrap().work_slots;
            assert_eq!(slots(&few), slots(&many), "{dimension}: {statement}");
        }
    }
}

#[test]
fn rows_that_cannot_be_pooled_keep_their_density() {
    let statements = [
        "for (n in 1:N) y[n] ~ multi_normal(tanh(B * x[n]), S);",
        "for (n in 1:N) y[n] ~ multi_normal(mu[1], S + n * R);",
        "for (n in 1:N) if (r * x[n, 1] > 0) target += multi_normal_lpdf(y[n] | mu[1], S);",
        "for (n in 1:N) target += log_mix(0.3, multi_normal_lpdf(y[n] | mu[1], S), multi_normal_lpdf(y[n] | mu[2], R));",
    ];
    for dimension in [3, 18] {
        for statement in statements {
            check(&with_rows(40, dimension, statement), &Device::cpu(), Precision::F64, statement);
        }
    }
}
