//! What has no counterpart in Stan's output: rejections under branches, int parameters, kept bounds and messages.

use gpu_hmc::fit::Role;
use gpu_hmc::internals::data::Data;
use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::model::Model;
use gpu_hmc::model::Options;

use crate::{bind, bind_with};

/// The compiled log density at each point, checked against the interpreter's.
fn densities<const N: usize>(program: &str, points: &[[f64; N]]) -> Vec<f64> {
    let model = Model::from_text(program, "{}", Options::default()).unwrap_or_else(|error| panic!("{error}"));
    let density = |point: &[f64; N]| {
        let compiled = model.evaluate(&Device::cpu(), Precision::F64, point, 1).unwrap().log_density[0];
        let known = model.instance().evaluate(point).log_density.unwrap_or(f64::NEG_INFINITY);
        assert!(compiled == known || (compiled - known).abs() < 1e-9, "{compiled} is not {known} at {point:?}");
        compiled
    };
    points.iter().map(density).collect()
}

#[test]
fn a_failure_under_a_branch_rejects_only_where_it_is_taken() {
    for failure in [
        "reject(\"no\");",
        "target += negative_infinity();",
        "target += v[3];",
        "target += v[2 + (x > 0)];",
        "target += normal_lpdf(0 | 0, -x);",
        "target += strict(-x);",
        "while (x > 0) reject(\"no\");",
        "for (i in 1:2) { if (x > 5) continue; target += v[i + 1]; }",
    ] {
        let program = format!(
            "functions {{ real strict(real x) {{ if (x > 0) return x; reject(\"no\"); }} }}
             parameters {{ real x; }}
             model {{ vector[2] v = [1, 2]'; if (x > 1) {{ {failure} }} target += x; }}"
        );
        assert_eq!(densities(&program, &[[0.5], [-2.0], [2.0]]), [0.5, -2.0, f64::NEG_INFINITY], "{failure}");
    }
}

#[test]
fn exits_from_nested_loops_agree_with_the_interpreter_everywhere() {
    let program = "
        functions {
          vector search(real x, real y) {
            vector[2] found = [0, 0]';
            for (i in 1:4) {
              if (x > i * 0.5) continue;
              for (j in 1:3) {
                if (y > j - 2) { found[1] += x; } else break;
                if (x * y > j) return 2 * found;
                if (x < -1) { if (y > 1) break; else continue; }
                found[2] += j * y;
              }
              if (y < -1.5) break; else if (y > 1.5 && i == 3) return -found;
            }
            return found;
          }
          int steps(real x) {
            real left = abs(x);
            for (i in 1:2) while (left > 0.2) {
              if (left < 0.3 * i) return i;
              left *= 0.6;
              if (left > 1) break;
            }
            return 5;
          }
        }
        parameters { real x; real y; }
        model { target += [1, 3] * search(x, y) + 100 * steps(x + y); }";
    let grid: Vec<_> = (0..81).map(|k| [f64::from(k / 9) * 0.57 - 2.2, f64::from(k % 9) * 0.53 - 2.1]).collect();
    assert!(densities(program, &grid).iter().all(|density| density.is_finite()));
}

#[test]
fn an_iteration_to_convergence_is_not_unrolled_to_its_cap() {
    let program = |head: &str, extra: &str| {
        format!(
            "functions {{ real cube_root(real a) {{
               real x = 1;
               int i = 1;
               {head} {{
                 real step = (x ^ 3 - a) / (3 * x ^ 2);
                 x -= step;
                 i += 1;
                 {extra}
                 if (abs(step) < 1e-12) return x;
               }}
               reject(\"too slow\");
             }} }}
             parameters {{ real a; }} model {{ target += cube_root(a); }}"
        )
    };
    for head in ["for (pass in 1:50000)", "while (i < 50000)"] {
        assert!(bind(&program(head, "")).density().unwrap().nodes.len() < 200);
        assert!((densities(&program(head, ""), &[[27.0]])[0] - 3.0).abs() < 1e-12);
    }
    // A size that changes needs the loop unrolled after all.
    for extra in ["", "vector[i] growing;"] {
        assert_eq!(densities(&program("for (pass in 1:30)", extra), &[[1.0], [1e12]]), [1.0, f64::NEG_INFINITY]);
    }
}

#[test]
fn int_parameters_follow_the_reals_and_keep_their_constants() {
    let program = "
        parameters { array[2] int<lower=1, upper={2, 3}> z; vector[3] mu; }
        model {
          target += mu[z[2]];
          if (z[1] == 1) 1 ~ normal(0, 1); else 1 ~ normal(0, 10);
          for (t in 1:z[2]) target += mu[t] ^ 2;
        }";
    let instance = bind(program);
    let layout: Vec<_> = instance.coordinates().iter().map(|c| (c.column, c.upper)).collect();
    assert_eq!((instance.dimension(), instance.discrete()), (3, 2));
    assert_eq!(layout, [(2, f64::INFINITY), (3, f64::INFINITY), (4, f64::INFINITY), (0, 2.0), (1, 3.0)]);
    let found = densities(program, &[[1.0, 2.0, 3.0, 1.0, 1.0], [1.0, 2.0, 3.0, 2.0, 3.0]]);
    assert!((found[1] - found[0] - (15.0 + 0.495 - 10f64.ln())).abs() < 1e-12);
}

#[test]
fn kept_bounds_are_reported_and_not_transformed() {
    let program =
        "parameters { real<lower=1> a; array[2] vector<lower=0, upper=2>[2] b; simplex[2] c; } model { target += a; }";
    let instance = bind_with(program, "{}", Options { keep_bounds: true, ..Options::default() }).unwrap();
    let layout: Vec<_> = instance.coordinates().iter().map(|c| (c.column, c.lower, c.upper)).collect();
    let infinity = f64::INFINITY;
    let boxes = [1, 3, 2, 4].map(|column| (column, 0.0, 2.0));
    assert_eq!(layout, [&[(0, 1.0, infinity)], &boxes[..], &[(5, -infinity, infinity)]].concat());
    let point = [3.0, 0.1, 0.2, 0.3, 0.4, 0.0];
    assert_eq!(instance.evaluate_outputs(&point, &[0]).unwrap(), [3.0, 0.1, 0.3, 0.2, 0.4, 0.5, 0.5]);
    assert!(instance.evaluate(&[0.5, 0.1, 0.2, 0.3, 0.4, 0.0]).log_density.is_err());
}

#[test]
fn initial_values_may_be_partial_or_tuples() {
    let instance = bind("parameters { real a; real<lower=a> b; tuple(real<lower=0>, vector[2]) c; }");
    let inits = |text: &str| Data::parse("inits", text.as_bytes()).unwrap();
    let point = instance.unconstrain(&inits(r#"{"b": 3, "c": {"1": 1, "2": [4, 5]}}"#), &[2.0; 5]);
    assert_eq!(point.unwrap(), [2.0, 0.0, 0.0, 4.0, 5.0]);
    let error = |text| instance.unconstrain(&inits(text), &[2.0; 5]).unwrap_err().to_string();
    assert!(error(r#"{"b": 1}"#).contains("`b` is 1, but must be at least 2"));
    assert!(error(r#"{"b": 2}"#).contains("boundary"));
}

#[test]
fn a_rejection_is_explained_by_its_statement_and_its_calls() {
    let instance = bind(
        "functions { void need(real x) {\n if (x < 0) reject(\"x is \", x, \" in \", [x, 1]); } }
         parameters { real x; }
         model { print(\"at \", {x}, (1, 2.5));\n need(x); }",
    );
    let evaluation = instance.evaluate(&[-1.5]);
    let message = evaluation.log_density.unwrap_err().to_string();
    assert!(message.starts_with("x is -1.5 in [-1.5,1]"), "{message}");
    assert!(message.contains("model.stan:2:") && message.contains("called from model.stan:5:"), "{message}");
    assert_eq!(evaluation.printed, "at [-1.5](1,2.5)\n");
}

#[test]
fn transformed_data_is_drawn_once_from_the_seed() {
    let program = "transformed data { real x = normal_rng(0, 1); print(x); } generated quantities { real y = x; }";
    let bound = |seed| bind_with(program, "{}", Options { seed, ..Options::default() }).unwrap();
    let draws = bound(1).evaluate_outputs(&[], &[1, 2]).unwrap();
    assert_eq!(bound(1).printed(), format!("{}\n", draws[1]));
    assert_eq!(draws[0], draws[1]);
    assert_ne!(bound(1).printed(), bound(2).printed());
}

#[test]
fn rejected_generated_quantities_are_not_numbers() {
    let program = "parameters { real x; } generated quantities { real<lower=0> y = x; }";
    let model = Model::from_text(program, "{}", Options::default()).unwrap();
    let compiled = model.outputs(&[1.0, -1.0], &[1, 2], Role::Generated).unwrap();
    assert_eq!(format!("{compiled:?}"), "[[1.0, -1.0], [1.0, NaN]]");
    let interpreted = model.instance().evaluate_outputs(&[1.0, -1.0], &[1, 2]).unwrap();
    assert_eq!(format!("{interpreted:?}"), "[1.0, 1.0, -1.0, NaN]");
}

#[test]
fn generated_quantities_may_be_in_error_far_from_the_posterior() {
    let program = "parameters { real x; } generated quantities { real y = x; if (x < 9) fatal_error(\"far\"); }";
    assert!(bind(program).outputs().is_ok_and(|graph| graph.is_some()));
}

#[test]
fn hidden_states_are_drawn_with_their_smoothed_probabilities() {
    let program = "
        transformed data {
          matrix[2, 3] emission = [[0, -1, 1], [-0.5, 0.7, 0]];
          matrix[2, 2] step = [[0.9, 0.1], [0.3, 0.7]];
        }
        generated quantities {
          array[3] int path = hmm_latent_rng(emission, step, [0.4, 0.6]');
          row_vector[3] expected = 1 + hmm_hidden_state_prob(emission, step, [0.4, 0.6]')[2];
        }";
    let keys: Vec<u64> = (0..10_000).collect();
    let columns =
        Model::from_text(program, "{}", Options::default()).unwrap().outputs(&[], &keys, Role::Generated).unwrap();
    for step in 0..3 {
        let mean = columns[step].iter().sum::<f64>() / 10_000.0;
        assert!((mean - columns[3 + step][0]).abs() < 5.0 * 0.5 / 100.0, "step {step} has mean {mean}");
    }
}
