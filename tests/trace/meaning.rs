//! What an optimisation could change: exact values, checks, and the terms that `~` drops.

use gpu_hmc::fit::Role;
use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::internals::graph::{Arithmetic, Severity};
use gpu_hmc::model::Model;
use gpu_hmc::model::Options;

const REJECTED: f64 = f64::NEG_INFINITY;

fn compile(program: &str) -> Model {
    Model::from_text(program, "{}", Options::default()).unwrap_or_else(|error| panic!("{error}"))
}

/// Both precisions of the kernel and the interpreter must give these log densities, for a model of one coordinate.
#[track_caller]
fn assert_densities(program: &str, wanted: &[(f64, f64)]) {
    let model = compile(program);
    for &(x, wanted) in wanted {
        let kernel = |precision| model.evaluate(&Device::cpu(), precision, &[x], 1).unwrap().log_density[0];
        let interpreted = model.instance().evaluate(&[x]).log_density.unwrap_or(REJECTED);
        for found in [kernel(Precision::F32), kernel(Precision::F64), interpreted] {
            let found = if found.is_nan() { REJECTED } else { found };
            assert!(found == wanted || (found - wanted).abs() < 1e-5, "{found} is not {wanted} at {x}:\n{program}");
        }
    }
}

#[test]
fn whole_results_are_whole_on_every_cpu_target() {
    let program = "
        parameters { int<lower=0, upper=15> k; }
        model {
          target += floor(log10(10.0 ^ k)) + floor(log2(2.0 ^ k)) + floor(cbrt(k * k * k)) + floor(49 * k / 49.0);
          target += (tgamma(k + 2) == (k + 1) * tgamma(k + 1)) + (hypot(3 * k, 4 * k) == 5 * k);
        }";
    let model = compile(program);
    let points: Vec<f64> = (0..16).map(f64::from).collect();
    let wanted: Vec<f64> = points.iter().map(|&k| model.instance().evaluate(&[k]).log_density.unwrap()).collect();
    assert_eq!(wanted[..8], [2.0, 6.0, 10.0, 14.0, 18.0, 22.0, 26.0, 30.0]);
    let code = model.code(1, false).unwrap();
    for device in Device::cpu_targets() {
        let mut batch = gpu_hmc::internals::Batch::density(&code, &device, Precision::F64, 1, 0);
        let found = batch.map(&points, &[0; 16]).unwrap().remove(0);
        assert_eq!(found.iter().map(|x| x + model.density_offset()).collect::<Vec<_>>(), wanted, "{}", device.name());
    }
}

#[test]
fn what_is_written_out_is_the_interpreters_to_the_last_bit() {
    let model = compile(
        "parameters { real<lower=0> x; }
         transformed parameters { real third = x / 3; }
         generated quantities {
           vector[3] v = [x, 2 * x, 7 * x]';
           vector[3] shares = v / max(v);
           array[7] real more = {x * third - x * third, log10(x), cbrt(x), x ^ 1.7, tgamma(x), log(exp(x)), x * 0.7 * 0.1};
         }",
    );
    for x in (-20..20).map(|step| f64::from(step) / 13.0) {
        let compiled = model.outputs(&[x], &[0], Role::Generated).unwrap().concat();
        assert_eq!(compiled, model.instance().evaluate_outputs(&[x], &[0]).unwrap());
    }
}

#[test]
fn a_model_needs_f64_only_where_f32_could_change_a_decision() {
    for (statement, wanted) in [
        ("target += x * (k > 2.7) + (x / 3 > 0.1) + table[k] * x;", Arithmetic::Any),
        ("1 ~ bernoulli(k > 1 ? 0.9 : 0.1); x ~ normal(k / 10.0, 1);", Arithmetic::Any),
        ("target += (k * 1000) % 7 + k %/% 2;", Arithmetic::Any),
        ("target += (k * 16777217) % 7;", Arithmetic::Double),
        ("target += k * 0.1 > 0.3;", Arithmetic::Double),
        ("target += table[k] > 1700000001.0;", Arithmetic::Double),
        ("target += floor(k / 49.0 * 49);", Arithmetic::Host),
        ("1 ~ bernoulli(k / 3.0);", Arithmetic::Host),
    ] {
        let program = format!(
            "transformed data {{ vector[3] table = [1700000000, 1700000001, 1700000002]'; }}
             parameters {{ real x; int<lower=1, upper=3> k; }} model {{ {statement} }}"
        );
        assert_eq!(compile(&program).arithmetic(), wanted, "{statement}");
    }
}

#[test]
fn large_ints_are_exact_when_f32_is_asked_for() {
    let program = "parameters { real x; } model { int big = 16777216 + (x > 0); target += big % 2; }";
    assert_densities(program, &[(-1.0, 0.0), (1.0, 1.0)]);
}

#[test]
fn nan_fails_every_check_that_it_fails_in_stan() {
    for statements in [
        "transformed parameters { real<lower=0> z = exp(log(x) / 2); }",
        "transformed parameters { real<lower=0> z = square(sqrt(x)); }",
        "transformed parameters { real<upper=1> z = inv_logit(log(x)); }",
        "transformed parameters { real<lower=negative_infinity(), upper=9> z = log(x); }",
        "model { real unused = normal_lpdf(0 | log(x), 1); }",
        "model { target += fmin(0, 9 + normal_lpdf(sqrt(x) | 0, 1)); }",
        "model { target += fmin(0, log1p(2 * x)); }",
        "model { target += 0 * log(x); }",
    ] {
        assert_densities(&format!("parameters {{ real x; }} {statements}"), &[(1.0, 0.0), (-1.0, REJECTED)]);
    }
}

#[test]
fn a_value_that_lies_on_its_bound_is_not_rounded_past_it() {
    for statements in [
        "transformed parameters { vector<lower=1>[2] ratios = [x, 2 * x]' / x; }",
        "transformed parameters { real<lower=x / 49, upper=x / 49> same = x / 49; } model { target += same > 9; }",
    ] {
        let points: Vec<_> = (1..60).map(|x| (f64::from(x), 0.0)).collect();
        assert_densities(&format!("parameters {{ real x; }} {statements}"), &points);
    }
}

#[test]
fn equalities_are_checked_at_every_point() {
    for statements in [
        "transformed parameters { simplex[2] p = [0.5, 0.5 + fmax(0, x - 5)]'; }",
        "transformed parameters { unit_vector[2] p = [0.6, 0.8 + fmax(0, x - 5)]'; }",
        "transformed parameters { sum_to_zero_vector[2] p = [x, -fmin(x, 5)]'; }",
        "transformed parameters { cov_matrix[2] m = [[9, x / 9], [fmin(x, 5) / 9, 9]]; }",
        "transformed parameters { corr_matrix[2] m = [[1, 0], [0, fmax(1, x - 4)]]; }",
        "transformed parameters { cholesky_factor_cov[2] m = [[1, fmax(0, x - 5)], [0, 1]]; }",
        "model { real unused = categorical_lpmf(1 | [0.5, 0.5 + fmax(0, x - 5)]'); }",
    ] {
        assert_densities(&format!("parameters {{ real x; }} {statements}"), &[(4.0, 0.0), (6.0, REJECTED)]);
    }
}

#[test]
fn what_holds_by_its_making_is_not_checked() {
    let model = compile(
        "parameters { vector[3] v; real<lower=0> a; real<lower=0> b; int<lower=1, upper=3> k; }
         transformed parameters { vector<lower=0>[3] scales = a * exp(v) + b; }
         model { v[k] ~ normal(a * v[1] + b, scales[k]); 1 ~ bernoulli(inv_logit(v[(k + 1) %/% 2])); }",
    );
    assert_eq!(model.instance().density().unwrap().checks.len(), 0);
}

#[test]
fn only_the_first_check_to_fail_counts() {
    let model = compile(
        "parameters { real x; }
         model {
           vector[2] v = [1, 2]';
           int k = 1 + (x > 1) + (x > 2) - (x < -1);
           if (x > 2) reject(\"guarded\");
           target += v[k];
           if (x < -1) reject(\"too late\");
         }",
    );
    let fault = |x| model.fault_at(&[x], Severity::Error).unwrap().map(|objection| objection.to_string());
    assert_eq!([fault(0.0), fault(3.0)], [None, None]);
    assert!(fault(-2.0).is_some_and(|message| message.contains("index 0") && message.contains("model.stan:6:")));
}

/// The values are CmdStan 2.39's, as are those of the next test.
#[test]
fn tilde_drops_terms_by_the_types_of_its_arguments() {
    let model = |statements: &str| {
        format!(
            "functions {{
               real wrapped_lpdf(real y, real scale) {{ return normal_lupdf(y | 0, scale); }}
               real copied_lpdf(real y, real scale) {{ real copy = scale; return normal_lupdf(y | 0, copy); }}
               real part_lpdf(array[] real y, int first, int last, real scale) {{ return normal_lupdf(y | 0, scale); }}
             }}
             transformed data {{ vector[2] s = [1, 2]'; }}
             parameters {{ real x; }}
             model {{ int k = 1 + (x > 0); {statements} }}"
        )
    };
    let (dropped, kept) = (-0.5, -0.5 - 2f64.ln());
    for (statements, wanted) in [
        ("x ~ normal(0, s[k]);", dropped),
        ("x ~ normal(0, k > 1 ? s[2] : s[1]);", dropped),
        ("x ~ normal(0, s[1 + (x > 0)]);", dropped),
        ("x ~ normal(0, x > 0 ? s[2] : s[1]);", kept),
        ("x ~ normal(0, k);", dropped),
        ("x ~ wrapped(s[k]);", dropped),
        ("for (scale in s[2:2]) x ~ normal(0, scale);", dropped),
        ("target += reduce_sum(part_lupdf, {x}, 1, s[k]);", dropped),
        ("real local = s[k]; x ~ normal(0, local);", kept),
        ("real local = 2; x ~ normal(0, local);", kept),
        ("x ~ copied(s[k]);", kept),
    ] {
        assert_densities(&model(statements), &[(2.0, wanted)]);
    }
}

#[test]
fn a_loop_sees_changes_to_its_end_and_to_its_elements() {
    for (statements, wanted) in [
        ("int n = 6; for (i in 1:n) { n -= 1; target += 1; }", [3.0, 3.0]),
        ("int n = 2; for (i in 1:n) { if (n < 4) n += 1; target += 1; }", [4.0, 4.0]),
        ("int n = 6; for (i in 1:n) { if (x > 0) n = 2; target += i; }", [21.0, 3.0]),
        ("vector[2] v = [1, 2]'; for (element in v) { v[2] = 10; target += element; }", [11.0, 11.0]),
    ] {
        let program = format!("parameters {{ real x; }} model {{ {statements} }}");
        assert_densities(&program, &[(-1.0, wanted[0]), (1.0, wanted[1])]);
    }
}

#[test]
fn a_slice_of_fixed_length_may_start_anywhere() {
    for slice in ["v[k:(k + 1)]", "v[(2 * k - k):(1 + k)]", "v[at[k]:(at[k] + 1)]", "v[k:(k + 2)][1:2]"] {
        let program = format!(
            "transformed data {{ vector[9] v = linspaced_vector(9, 1, 9); array[9] int at = linspaced_int_array(9, 1, 9); }}
             parameters {{ real x; }}
             model {{ int k = 1 + 3 * (x > 0); target += [1, 10] * {slice}; }}"
        );
        assert_densities(&program, &[(-1.0, 21.0), (1.0, 54.0)]);
    }
    let assigned = "parameters { real x; }
        model { int k = 1 + (x > 0); vector[3] v = [0, 0, 0]'; v[k:(k + 1)] = [1, 2]'; target += [1, 10, 100] * v; }";
    assert_densities(assigned, &[(-1.0, 21.0), (1.0, 210.0)]);
}
