//! Ints with too many values to weigh them all.

use gpu_hmc::run;

use crate::support::{assert_right, compile, sample, settings};

#[test]
fn a_population_size_is_found_among_a_million_values() {
    // Those not seen are Poisson with mean 3500.
    let program = "parameters { int<lower=0, upper=1000000> n; } model { n ~ poisson(5000); 1450 ~ binomial(n, 0.3); }";
    assert_right(&sample(&compile(program, "{}"), &settings()), &[("n", 4950.0, 3500f64.sqrt())]);
}

#[test]
fn a_change_point_has_its_exact_posterior() {
    let observed = |n: u32| f64::from(n).sin() + if n > 300 { 0.4 } else { 0.0 };
    let program = "parameters { int<lower=1, upper=500> change; }
        model { for (n in 1:500) (sin(n) + (n > 300 ? 0.4 : 0)) ~ normal(n <= change ? 0 : 0.4, 1); }";
    let residual = |n: u32, change: u32| observed(n) - if n <= change { 0.0 } else { 0.4 };
    let weight = |change| (1..=500).map(|n| -0.5 * residual(n, change).powi(2)).sum::<f64>().exp();
    let moment = |power| (1..=500).map(|change| weight(change) * f64::from(change).powi(power)).sum::<f64>();
    let mean = moment(1) / moment(0);
    let sd = (moment(2) / moment(0) - mean * mean).sqrt();
    assert_right(&sample(&compile(program, "{}"), &settings()), &[("change", mean, sd)]);
}

#[test]
fn an_error_at_values_of_no_weight_ends_the_run() {
    for condition in ["k == 1000000", "k == 0", "k > 600000 && k < 700000"] {
        let program = format!(
            "transformed data {{ vector[2] g = [0, 0]'; }} parameters {{ int<lower=0, upper=1000000> k; real m; }}
            model {{ k ~ poisson(50); m ~ normal(g[{condition} ? 3 : 1], 1); }}"
        );
        let error = run::sample(&compile(&program, "{}"), &settings(), &mut ()).unwrap_err();
        assert!(error.to_string().contains("index 3"), "{condition}: {error}");
    }
}
