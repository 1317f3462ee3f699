//! Whole runs of programs that are exact, in error or rejected only here and there, and the audit that ends each run.

use gpu_hmc::error::Error;
use gpu_hmc::internals::exec::Precision;
use gpu_hmc::run::{self, DeviceChoice, SamplerChoice, Settings};

use crate::support::{assert_right, compile, has_note, sample, settings};

fn failure(program: &str, data: &str, settings: &Settings) -> String {
    match run::sample(&compile(program, data), settings, &mut ()) {
        Err(error @ (Error::Program(_) | Error::Sampling(_))) => error.to_string(),
        other => panic!("{program}\ngave {:?}", other.map(|fit| fit.problems)),
    }
}

#[test]
fn a_predictive_p_value_counts_ties_as_stan_does() {
    let program = "
        data { int N; array[N] int y; }
        parameters { real<lower=0, upper=1> theta; }
        model { y ~ bernoulli(theta); }
        generated quantities {
          array[N] int y_rep = bernoulli_rng(rep_vector(theta, N));
          real above = mean(y_rep) > mean(y);
        }";
    let fit = sample(&compile(program, r#"{"N": 10, "y": [1, 1, 1, 0, 0, 0, 0, 0, 0, 0]}"#), &settings());
    // The beta-binomial's upper tail.
    let above = fit.summary_of("above").unwrap();
    assert!(fit.converged() && (above.mean - 0.438_080_5).abs() < 5.0 * above.mcse, "{above:?}");
}

#[test]
fn a_model_with_large_ints_leaves_f32_and_says_so() {
    let program = "parameters { int<lower=0, upper=3> k; real x; }
        model { x ~ std_normal(); if ((16777216 + k) % 2 == 0) reject(\"even\"); }";
    let fit = sample(&compile(program, "{}"), &Settings { precision: Some(Precision::F32), ..settings() });
    assert_right(&fit, &[("k", 2.0, 1.0)]);
    assert!(has_note(&fit, "so it runs in f64") && fit.record.precision == "f64");
}

fn errors_end_the_run(base: &Settings, samplers: &[SamplerChoice]) {
    for (statements, words) in [
        ("if (x > 2.5) fatal_error(\"x is \", x > 0);", "x is 1"),
        ("target += v[1 + 3 * (x > 2.5)];", "index 4 is out of range"),
        ("if (x < 0.3) reject(\"a wall\"); target += v[1 + 3 * (x > 2.5)];", "index 4 is out of range"),
        ("if (abs(x) > 2.9) reject(\"a wall\"); if (x > 2.5) target += v[9];", "index 9 is out of range"),
        ("int big = 2147483647; target += 0.1 * (big + (x > 2.5) > 0);", "overflowed"),
        ("real left = x; while (left > 1) { left -= 1; if (left > 1.5) fatal_error(\"deep\"); }", "deep"),
    ] {
        let program = format!(
            "transformed data {{ vector[3] v = [0, 0, 0]'; }} parameters {{ real x; }}\nmodel {{ x ~ std_normal(); {statements} }}"
        );
        for &sampler in samplers {
            let message = failure(&program, "{}", &Settings { sampler, ..base.clone() });
            assert!(message.contains(words) && message.contains("model.stan:2:"), "{statements}\n{message}");
        }
    }
    let by_int = "transformed data { vector[5] g = rep_vector(0, 5); }
        parameters { int<lower=1, upper=40> k; real m; } model { m ~ normal(g[k < 40 ? 1 : k], 1); }";
    assert!(failure(by_int, "{}", &Settings { chains: Some(2), ..base.clone() }).contains("index 40"));
}

#[test]
fn an_error_in_the_model_ends_the_run_however_rare() {
    errors_end_the_run(&settings(), &[SamplerChoice::Hmc, SamplerChoice::Nuts, SamplerChoice::Rwmh]);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn an_error_in_the_model_ends_the_run_on_wgpu() {
    errors_end_the_run(&Settings { device: DeviceChoice::Gpu, ..settings() }, &[SamplerChoice::Hmc]);
}

#[test]
fn an_error_that_a_rejection_guards_is_no_error() {
    let program = "transformed data { vector[1] v = [0]'; } parameters { real x; }
        model { x ~ std_normal(); if (x < 0) reject(\"negative\"); target += v[1 + (x < 0)]; }";
    assert_right(&sample(&compile(program, "{}"), &settings()), &[("x", 0.797_884_6, 0.602_810_3)]);
}

#[test]
fn a_limit_of_ours_ends_the_run_only_where_the_posterior_meets_it() {
    let program = |edge: f64| {
        format!(
            "parameters {{ real x; }}
             model {{ real left = x > {edge} ? 200000 : 1; x ~ std_normal(); while (left > x * 1e-9) left -= 1; }}"
        )
    };
    let message = failure(&program(2.0), "{}", &settings());
    assert!(message.contains("did not end in 100000 passes") && message.contains("model.stan:2:"), "{message}");
    assert_right(&sample(&compile(&program(12.0), "{}"), &settings()), &[("x", 0.0, 1.0)]);
}

#[test]
fn an_error_in_generated_quantities_ends_the_run() {
    for (statements, words) in [
        ("real pick = v[1 + 3 * bernoulli_rng(0.01)];", "index 4 is out of range"),
        ("if (normal_rng(0, 1) > 2.5) fatal_error(\"drawn\");", "drawn"),
        ("int k = 1; while (bernoulli_rng(0.2)) { k += 1; real pick = v[k]; }", "index is out of range"),
        ("int k = 1 + 3 * bernoulli_rng(0.01); real total = sum(v[1:k]);", "index 4 is out of range"),
    ] {
        let program = format!(
            "transformed data {{ vector[3] v = [0, 0, 0]'; }} parameters {{ real x; }} model {{ x ~ std_normal(); }}
             generated quantities {{ {statements} }}"
        );
        let message = failure(&program, "{}", &settings());
        assert!(message.contains(words) && message.contains("model.stan:2:"), "{statements}\n{message}");
    }
}

#[test]
fn rejections_in_generated_quantities_are_shown_and_counted() {
    // The slice of random length has the second one interpreted.
    for more in ["", "real total = sum([1, 2][1:(1 + bernoulli_rng(0.5))]);"] {
        let program = format!(
            "parameters {{ real x; }} model {{ x ~ std_normal(); }}
             generated quantities {{ real copy = x; {more} if (x > 1) reject(\"high: \", x > 0); if (x < -2) reject(\"low\"); }}"
        );
        let fit = sample(&compile(&program, "{}"), &settings());
        let x = fit.get("x").unwrap().values;
        let count = |holds: fn(&&f64) -> bool| format!("{} of {} draws", x.iter().filter(holds).count(), x.len());
        for (count, text) in [(count(|&&x| x > 1.0), "high: 1"), (count(|&&x| x < -2.0), "low")] {
            let is_shown = |note: &String| note.contains(&count) && note.contains(&format!("The first: {text}"));
            assert!(fit.record.notes.iter().any(is_shown), "{count}, {text}: {:?}", fit.record.notes);
        }
    }
}

#[test]
fn a_nan_in_the_data_is_named_with_its_index() {
    let data = r#"{"X": [[1, 2], [3, "NaN"]], "y": [1, 2]}"#;
    for statement in ["y ~ normal(X * b, 1);", "target += -dot_self(y - X * b);"] {
        let program =
            format!("data {{ matrix[2, 2] X; vector[2] y; }} parameters {{ vector[2] b; }} model {{ {statement} }}");
        let outcome = gpu_hmc::Model::from_text(&program, data, Default::default())
            .and_then(|model| run::sample(&model, &settings(), &mut ()));
        assert!(outcome.is_err_and(|error| error.to_string().contains("`X[2,2]` is NaN")), "{statement}");
    }
}

#[test]
fn an_equality_that_never_holds_is_explained() {
    let program = "parameters { vector[2] v; } transformed parameters { simplex[2] s = exp(v); }";
    assert!(failure(program, "{}", &settings()).contains("must sum to 1"));
}

#[test]
fn print_shows_the_audited_draws() {
    let program = "parameters { real x; } model { x ~ std_normal(); print(\"model \", x); }
        generated quantities { real y = 2 * normal_rng(x, 1); print(\"generated \", y > -99); }";
    let fit = sample(&compile(program, "{}"), &settings());
    let last = fit.get("x").unwrap().values[fit.draws.len() - 1];
    assert!(has_note(&fit, &format!("chain 1:\n    model {last}\n    generated 1")), "{:?}", fit.record.notes);
}

#[test]
fn the_audit_notices_a_wrong_density_but_not_a_delicate_one() {
    let model = compile("parameters { real x; } model { x ~ std_normal(); }", "{}");
    let audit = |log_density| model.audit(&[2.0], log_density, Precision::F64, 0).unwrap().discrepancy;
    assert_eq!(audit(-2.0), None);
    assert!(audit(-2.1).is_some_and(|found| (found.column, found.interpreted) == (None, -2.0)));

    // Both are all rounding error, and the order of a sum is free.
    let program = "parameters { simplex[40] p; } model { p ~ dirichlet(rep_vector(5, 40)); }
        generated quantities { real noise = 1e16 * (sum(p) - 1); int is_one = sum(p) == 1; }";
    let model = compile(program, "{}");
    for seed in 0..20 {
        let point: Vec<f64> = (0..39).map(|at| f64::from(at * 7 + seed).sin()).collect();
        let log_density = model.instance().evaluate(&point).log_density.unwrap();
        assert_eq!(model.audit(&point, log_density, Precision::F64, 0).unwrap().discrepancy, None);
    }
}
