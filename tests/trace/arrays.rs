//! Long containers and loops, which are recorded once for all their rows. The interpreter runs them row by row.

use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::model::{Model, Options};
use gpu_hmc::run::{self, Settings};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const ROWS: usize = 2400;

/// Every program has these functions, data and parameters.
const HEAD: &str = "
    functions {
      real hurdle_lpmf(int y, real eta, real p) { return y == 0 ? log(p) : log1m(p) + poisson_log_lpmf(y | eta); }
      vector predict(matrix X, vector b) { return inv_logit(X * b); }
      real coins_lpmf(array[] int y, vector p) {
        real total = 0;
        for (n in 1:rows(p)) total += y[n] ? log(p[n]) : log1m(p[n]);
        return total / num_elements(p);
      }
      real part_lpmf(array[] int y, int start, int end, matrix X, vector b) {
        vector[end - start + 1] mu = X[start:end] * b;
        real total = 0;
        for (n in 1:size(y)) total += poisson_log_lupmf(y[n] | mu[n]);
        return total;
      }
    }
    data { int N; matrix[N, 4] X; }
    transformed data {
      vector[N] x = X[, 1], y = X[, 2] + X[, 3], w = 1 + square(X[, 4]);
      array[N] int g, count, coin, level;
      for (n in 1:N) {
        g[n] = 1 + n * n % 11; count[n] = to_int(abs(3 * y[n])); coin[n] = x[n] > y[n]; level[n] = 1 + count[n] % 3;
      }
    }
    parameters { real a; vector[4] b; vector[11] u; real<lower=0> s; ordered[2] c; real<lower=0, upper=1> p; }";

fn design() -> Vec<[f64; 4]> {
    let mut generator = Pcg64::seed_from_u64(1);
    (0..ROWS).map(|_| [(); 4].map(|()| generator.random_range(-1.0..1.0))).collect()
}

fn try_compile(rest: &str) -> gpu_hmc::error::Result<Model> {
    let rest = if rest.contains("model {") { rest.into() } else { format!("model {{ {rest} }}") };
    let data = format!(r#"{{"N": {ROWS}, "X": {:?}}}"#, design());
    Model::from_text(&format!("{HEAD} {rest}"), &data, Options::default())
}

fn compile(rest: &str) -> Model {
    try_compile(rest).unwrap_or_else(|error| panic!("{error}"))
}

fn nodes(model: &Model) -> usize {
    model.instance().density().unwrap().nodes.len()
}

/// The kernel must have the interpreter's log density, and its slope along a random direction.
#[track_caller]
fn assert_agrees(model: &Model, device: &Device, label: &str) {
    const STEP: f64 = 1e-5;
    let mut generator = Pcg64::seed_from_u64(2);
    let mut draw = || Vec::from_iter((0..model.dimension()).map(|_| generator.random_range(-0.5..0.5f64)));
    let (point, direction) = (draw(), draw());
    let interpreted = |step: f64| {
        let moved = Vec::from_iter(point.iter().zip(&direction).map(|(x, along)| x + step * along));
        model.instance().evaluate(&moved).log_density.unwrap_or_else(|error| panic!("{error}: {label}"))
    };
    let (precision, slack) = if device.has_f64() { (Precision::F64, 1.0) } else { (Precision::F32, 1e4) };
    let found = model.evaluate(device, precision, &point, 1).unwrap();
    let (value, wanted) = (found.log_density[0], interpreted(0.0));
    assert!((value - wanted).abs() < 1e-9 * slack * wanted.abs(), "{value} is not {wanted}: {label}");
    let slope: f64 = found.gradient.iter().zip(&direction).map(|(x, y)| x * y).sum();
    let difference = (interpreted(STEP) - interpreted(-STEP)) / (2.0 * STEP);
    assert!((slope - difference).abs() < 1e-7 * slack * wanted.abs(), "{slope} is not {difference}: {label}");
}

const AS_ARRAYS: [&str; 26] = [
    "coin ~ bernoulli_logit(a + X * b);",
    "target += poisson_log_glm_lpmf(count | X, u[g], b);",
    "y ~ normal(u[g] + X * b, s);",
    "y ~ normal(a + x * b[1], exp(u[g]));",
    "y ~ normal(a + x * b[1], w);",
    "y ~ student_t(4, rows_dot_product(X[, 1:2], append_col(u, -u)[g]), s);",
    "level ~ ordered_logistic(X * b, c);",
    "level ~ categorical_logit_glm(X, b[1:3], rep_matrix(b, 3) .* to_matrix(append_row(u, a), 4, 3));",
    "w ~ exponential(s); y ~ normal(append_row(0, b)[level], s);",
    "target += -log1p_exp(X * b); target += -dot_self(y - X * b) + dot_product(w, sin(X * b));",
    "vector[N] mu = exp(X * b); y ~ normal(mu - sum(mu) / N, s);",
    "if (a > -1) coin ~ bernoulli_logit(X * b);",
    "vector[N] mu = rep_vector(0, N); mu += a + X * b; for (n in 1:N) mu[n] += u[g[n]] * w[n];
     target += neg_binomial_2_log_lpmf(count | mu, s);",
    "for (n in 1:N) { real eta = a; for (k in 1:4) eta += X[n, k] * b[k]; coin[n] ~ bernoulli(inv_logit(eta)); }",
    "vector[N] mu = X * b; for (n in 1:N) target += w[n] * normal_lpdf(y[n] | mu[n], s);",
    "vector[N] mu = X * b; for (n in 1:N) count[n] ~ hurdle(mu[n], p);",
    "vector[N] mu = X * b; for (n in 2:N) y[n] ~ cauchy(mu[n] + p * (y[n - 1] - mu[n - 1]), s);",
    "for (n in 1:N) { if (x[n] < 0) continue; for (k in 1:level[n]) y[n] ~ logistic(b[k], s); }",
    "for (n in 1:N) if (X[n] * b > y[n]) target += -square(X[n] * b - y[n]); else target += a;",
    "vector[2] parts; for (n in 1:N) { for (k in 1:2) parts[k] = normal_lpdf(y[n] | c[k], s); target += log_sum_exp(parts); }
     target += parts[1];",
    "array[N] vector[2] z; array[N, 2] int k; for (n in 1:N) { z[n] = X[n, 2:3]'; k[n] = {g[n], level[n]}; }
     z[1, 1] = 0; k[1, 1] = 3; for (n in 1:N) y[n] ~ logistic(dot_product(z[n], c) + sum(u[k[n]]) * z[n, 2], s);",
    "vector[N] mu; for (n in 1:N) mu[n] = x[n] > 0 ? a * x[n] : b[1]; y ~ normal(exp(mu) + mu, s); target += sin(mu);",
    "vector[N] mu = X * b; for (n in 1:N) mu[n] += sum(u[1:level[n]]); for (n in 2:N) count[n] ~ hurdle(mu[n - 1], p);",
    "coin ~ coins(p * predict(X, b));",
    "target += reduce_sum(part_lupmf, count, 1, X, b);",
    "transformed parameters { vector<lower=0>[N] mu = 9 + X * b; } model { w ~ gamma(s, s ./ mu); }",
];

#[test]
fn the_graph_does_not_grow_with_rows_that_are_alike() {
    for program in AS_ARRAYS {
        let model = compile(program);
        assert!(nodes(&model) < ROWS, "{} nodes: {program}", nodes(&model));
        assert_agrees(&model, &Device::cpu(), program);
    }
}

#[test]
fn rows_that_depend_on_one_another_are_recorded_one_by_one() {
    for program in [
        "vector[N] e; e[1] = a; for (n in 2:N) e[n] = p * e[n - 1] + x[n]; y ~ normal(e, s);",
        "real e = a; for (n in 1:N) { y[n] ~ normal(e, s); e = p * y[n]; }",
        "real e = a; for (n in 1:N) { if (coin[n]) e = p * x[n]; y[n] ~ normal(e, s); }",
        "real e = 0; for (n in 1:N) { e += a * x[n] / N; y[n] ~ normal(e, s); }",
        "vector[11] sums = u; for (n in 1:N) sums[g[n]] += a * x[n] / N; sums ~ normal(0, s);",
        "matrix[N, 2] m; for (n in 1:N) m[n] = coin[n] ? [a, x[n]] : [p * x[n], s]; y ~ normal(m[, 1] - m[5, 2], s);",
        "vector[N] mu = X * b; mu[7] = a; y ~ normal(mu - mu[N], s);",
        "for (n in 1:N) { y[n] ~ normal(a, s); if (n == 2100) break; }",
        "for (n in 1:N) { y[n] ~ normal(a, s); target += 1e-9 * target(); }",
        "target += -rows_dot_self((X * b)')[1] - sum(rows_dot_self(a * x'));",
    ] {
        assert_agrees(&compile(program), &Device::cpu(), program);
    }
}

const NETWORK: &str = "
    matrix[4, 80] A = sin(b * linspaced_row_vector(80, 1, 9));
    matrix[80, 20] B = cos(linspaced_vector(80, 0, 7) * linspaced_row_vector(20, 1, 3) + a) / 20;
    vector[N] eta = tanh(tanh(X * A) * B) * linspaced_vector(20, -1, 1) * p + u[g];
    coin ~ bernoulli_logit(eta); w ~ exponential(9 + eta);";

#[test]
fn rows_too_large_for_one_loop_agree_too() {
    let many_uses = "vector[N] mu = tanh(X * b); for (k in 1:11) if (u[k] < 9) y ~ logistic(mu + u[k], s);";
    for program in [NETWORK, many_uses] {
        assert_agrees(&compile(program), &Device::cpu(), program);
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn arrays_agree_on_an_adapter() {
    let adapter = Device::gpu().unwrap();
    let mut tried = 0;
    for program in AS_ARRAYS.into_iter().step_by(3).chain([NETWORK]) {
        let model = compile(program);
        // Mesa 22 refuses a gradient of more loop passes than its cap, and no pass does less than an operation.
        if adapter.loop_cap().is_none_or(|cap| model.code(1, false).unwrap().cost.operations() < cap as u64) {
            assert_agrees(&model, &adapter, program);
            tried += 1;
        }
    }
    assert!(tried > 0);
}

#[test]
fn a_check_that_one_row_fails_rejects_the_point() {
    for program in [
        "y ~ normal(0, a + w);",
        "for (n in 1:N) if (a + w[n] < 0) reject(\"no\");",
        "transformed parameters { vector<lower=0>[N] v = a + w; } model { }",
        &format!("{NETWORK} w ~ exponential(a + w + 0 * eta);"),
    ] {
        let model = compile(program);
        let mut w = Vec::from_iter(design().iter().map(|row| 1.0 + row[3] * row[3]));
        w.sort_by(f64::total_cmp);
        for (a, is_valid) in [(-0.5 - 0.5 * w[0], true), (-w[0].midpoint(w[1]), false)] {
            let mut point = vec![0.0; model.dimension()];
            point[0] = a;
            let found = model.evaluate(&Device::cpu(), Precision::F64, &point, 1).unwrap().log_density[0];
            assert_eq!(found.is_finite(), is_valid, "{found} at {a}: {program}");
        }
    }
}

#[test]
fn an_error_in_one_row_names_that_row() {
    for (program, wanted) in [
        ("for (n in 1:N) y[n] ~ normal(u[g[n] + (n == 2000) * 20], s);", "index 25 is out of range"),
        ("vector[N] t = w; t[1234] = -1; t ~ lognormal(X * b, s);", "[1234] is -1"),
        ("vector[N] t = y; t[99] = not_a_number(); t ~ normal(X * b, s);", "[99] is nan"),
        ("vector[N + 1] mu = X * b;", "size 2400 to a place of size 2401"),
    ] {
        let message = try_compile(program).err().expect(program).to_string();
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn a_change_point_among_arrays_has_its_exact_posterior() {
    let program = |bounds: &str, change: &str| {
        format!(
            "transformed data {{ vector[3000] y; for (n in 1:3000) y[n] = sin(n * n) + 0.5 * (n > 1500); }}
             parameters {{ int<{bounds}> k; real z; }}
             model {{ z ~ std_normal(); for (n in 1:3000) y[n] ~ normal(n > {change} ? 0.5 : 0, 1); }}"
        )
    };
    // The first has few enough values to weigh them all.
    for (bounds, change, most) in [("lower=1, upper=9", "1475 + 5 * k", 9), ("lower=1, upper=3000", "k", 3000)] {
        let model = Model::from_text(&program(bounds, change), "{}", Options::default()).unwrap();
        assert!(nodes(&model) < 100);
        let points = [vec![0.0; most], Vec::from_iter((1..=most).map(|k| k as f64))].concat();
        let logs = model.evaluate(&Device::cpu(), Precision::F64, &points, most).unwrap().log_density;
        let weights = Vec::from_iter(logs.iter().map(|log| (log - logs[most / 2]).exp()));
        let mean =
            (1..).zip(&weights).map(|(k, weight)| f64::from(k) * weight).sum::<f64>() / weights.iter().sum::<f64>();
        let settings = Settings { seed: Some(1), ..Settings::default() };
        let fit = run::sample_on(Device::cpu(), &model, &settings, &mut ()).unwrap();
        let summary = fit.summary_of("k").unwrap();
        assert!((summary.mean - mean).abs() < 5.0 * summary.mcse, "{} is not {mean}", summary.mean);
    }
}
