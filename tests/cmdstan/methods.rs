//! The methods other than `sample`, on a posterior whose answers are known.

use crate::support::{COIN, Desk, assert_near};

#[test]
fn log_prob_takes_either_scale_with_or_without_the_jacobian() {
    let desk = Desk::with_model(COIN);
    desk.write("free.json", r#"{"params_r": [[0, 1, 2], [0, 0, 0]]}"#);
    desk.run("model log_prob unconstrained_params=free.json");
    let half = 0.5f64.ln();
    assert_near(
        &desk.csv("output.csv").rows.concat(),
        &[12.0 * half, -3.0, 0.0, 0.0, 12.0 * half - 2.5, -3.0, 1.0, 2.0],
        1e-6,
    );
    desk.write("own.json", r#"{"theta": 0.2, "b": [1, 2]}"#);
    desk.run("model log_prob constrained_params=own.json jacobian=0");
    assert_near(&desk.csv("output.csv").rows[0], &[2.0 * 0.2f64.ln() + 8.0 * 0.8f64.ln(), 0.0, 0.0, 0.0], 1e-6);
    desk.write("part.json", r#"{"b": [1, 2]}"#);
    desk.fails("model log_prob constrained_params=part.json", 1, "`theta`");
}

#[test]
fn diagnose_fails_where_the_gradient_is_not_the_slope() {
    let desk = Desk::with_model("parameters { real x; } model { target += floor(x) - square(x); }");
    desk.write("smooth.json", r#"{"x": 0.5}"#);
    assert!(desk.run("model diagnose init=smooth.json").contains("Log probability=-0.25"));
    desk.fails("model diagnose test=gradient init=0", 1, "finite diff");
}

#[test]
fn laplace_starts_from_the_mode_that_optimize_wrote() {
    let desk = Desk::with_model(COIN);
    assert!(desk.run("model optimize jacobian=1 output file=mode.csv").contains("Optimization terminated normally"));
    assert_near(&desk.csv("mode.csv").column("theta"), &[0.25], 1e-5);
    desk.run("model laplace mode=mode.csv draws=30 output diagnostic_file=curvature.json");
    assert_eq!(desk.csv("output.csv").rows.len(), 30);
    let hessian: Vec<Vec<f64>> = serde_json::from_value(desk.json("curvature.json")["Hessian"].take()).unwrap();
    assert_near(&hessian.concat(), &[-2.25, 0.0, 0.0, 0.0, -1.0, 0.0, 0.0, 0.0, -1.0], 1e-4);
}

#[test]
fn optimize_fails_on_a_density_without_a_top() {
    let desk = Desk::with_model("parameters { real<lower=0> s; } model { 0 ~ normal(0, s); }");
    desk.fails("model optimize", 1, "Optimization terminated with error");
}

#[test]
fn the_approximations_have_as_many_rows_as_cmdstans() {
    let desk = Desk::with_model(COIN);
    let cases = [
        ("variational output_samples=30", 31),
        ("pathfinder num_draws=200 num_paths=1", 200),
        ("pathfinder num_draws=200 psis_resample=0", 800),
        ("pathfinder num_draws=200 num_psis_draws=30 save_single_paths=1", 30),
    ];
    for (arguments, rows) in cases {
        desk.run(&format!("model {arguments}"));
        assert_eq!(desk.csv("output.csv").rows.len(), rows, "{arguments}");
    }
    assert_eq!(desk.csv("output_path_4.csv").column("path__"), [4.0; 200]);
}

#[test]
fn pathfinder_leaves_out_the_column_that_brms_cannot_read() {
    let desk = Desk::with_model(&format!("// generated with brms 2.23.0\n{COIN}"));
    desk.run("model pathfinder");
    let output = desk.csv("output.csv");
    assert!(output.text.contains("\nlp_approx__,lp__,theta,"));
    assert_near(&output.column("doubled"), &Vec::from_iter(output.column("theta").iter().map(|p| 2.0 * p)), 1e-7);
}

#[test]
fn generated_quantities_follow_each_chains_own_values() {
    let desk = Desk::with_model(COIN);
    desk.write("start_1.json", r#"{"theta": 0.1, "b": [0, 0]}"#);
    desk.write("start_2.json", r#"{"theta": 0.2, "b": [0, 0]}"#);
    desk.run("model sample num_samples=5 algorithm=fixed_param num_chains=2 init=start.json output file=fixed.csv");
    desk.run("model generate_quantities fitted_params=fixed.csv num_chains=2");
    for name in ["fixed", "output"] {
        let [first, second] = [1, 2].map(|id| desk.csv(&format!("{name}_{id}.csv")));
        assert_near(
            &[first.column("doubled"), second.column("doubled")].concat(),
            &[[0.2; 5], [0.4; 5]].concat(),
            1e-7,
        );
        assert_ne!(first.column("noise"), second.column("noise"));
    }
}
