//! Hierarchical models run as they are written, and users see only their own variables.

use gpu_hmc::fit::Statistic;
use gpu_hmc::run::{Adapt, DeviceChoice, MetricChoice, SamplerChoice, Settings};

use crate::support::{EIGHT_SCHOOLS, as_written, assert_right, built_in, compile, fatal, has_note, sample, settings};

const CHANGED: &str = "changed variables";

/// A centred hierarchy whose likelihood is not normal.
pub const COUNTS: &str = "parameters { real<lower=0> tau; vector[5] x; }
    model { tau ~ std_normal(); x ~ normal(1, tau); {2, 4, 1, 3, 5} ~ poisson_log(x); }
    generated quantities { real log_tau = log(tau); }";
/// By quadrature over `tau` and each `x`.
const OF_COUNTS: [(&str, f64, f64); 2] = [("log_tau", -1.45217, 1.12832), ("x[5]", 1.1731, 0.3117)];

/// With no data the scale keeps its prior, whose log has this mean and sd.
const HALF_NORMAL: (&str, f64, f64) = ("log_s", -0.63518, 1.11072);

fn check_priors(settings: &Settings) {
    let priors = [
        ("vector[8] x;", "for (j in 1:8) target += normal_lpdf(x[j] | m, s);"),
        ("vector[8] x;", "x ~ normal(m, inv_sqrt(s));"),
        ("vector[8] x;", "x ~ student_t(5, m, sqrt(s));"),
        ("vector<lower=-100, upper=100>[8] x;", "x ~ normal(m, s);"),
        ("vector<lower=0>[8] x;", "x ~ lognormal(m, s);"),
        ("array[6] vector[2] x;", "x ~ multi_normal([m, 0], s * [[1, 0.7], [0.7, 1]]);"),
        ("vector[3] w; matrix[3, 4] x;", "w ~ normal(m, s); for (j in 1:3) x[j] ~ normal(w[j], s);"),
        ("vector[40] x;", "x[1] ~ normal(m, s); x[2:] ~ normal(0.9 * x[:39], s);"),
        ("vector<lower=0>[8] l; vector[8] x;", "l ~ cauchy(0, 1); x ~ normal(0, s * l);"),
        (
            "vector[30] x;",
            "target += -29 * log(s) - 0.5 * (dot_self(x[2:] - x[:29]) + dot_self(x[7:] - x[:24])) / s^2;
            sum(x) ~ normal(0, 0.03);",
        ),
    ];
    for (parameters, prior) in priors {
        let program = format!(
            "parameters {{ real m; real<lower=0> s; {parameters} }} model {{ m ~ std_normal(); s ~ std_normal(); {prior} }}
            generated quantities {{ real log_s = log(s); }}"
        );
        println!("{prior}");
        let fit = sample(&compile(&program, "{}"), settings);
        assert!(has_note(&fit, CHANGED), "{:?}", fit.record.notes);
        assert_right(&fit, &[HALF_NORMAL]);
    }
}

#[test]
fn the_neck_of_each_kind_of_prior_has_its_mass() {
    check_priors(&settings());
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn an_adapter_changes_variables_too() {
    let on_adapter = Settings { device: DeviceChoice::Gpu, ..settings() };
    assert_right(&sample(&built_in("eight_schools_centered"), &on_adapter), &EIGHT_SCHOOLS);
    assert_right(&sample(&compile(COUNTS, "{}"), &on_adapter), &OF_COUNTS);
}

#[test]
fn every_sampler_and_schedule_gains_it() {
    let variants = [
        settings(),
        Settings { chains: Some(4), ..settings() },
        Settings { chains: Some(1024), ..settings() },
        Settings { warmup: Some(400), ..settings() },
        Settings { sampler: SamplerChoice::Nuts, ..settings() },
        Settings { sampler: SamplerChoice::Rwmh, ..settings() },
    ];
    for settings in variants {
        let fit = sample(&built_in("eight_schools_centered"), &settings);
        let notes = fit.record.notes.iter().filter(|note| note.contains(CHANGED));
        assert!(matches!(Vec::from_iter(notes)[..], [note] if note.contains("theta given tau")), "{settings:?}");
        assert_right(&fit, &EIGHT_SCHOOLS);
    }
}

#[test]
fn a_badly_fitted_map_leaves_the_posterior_as_it_is() {
    let model = compile(COUNTS, "{}");
    assert_right(&sample(&model, &settings()), &OF_COUNTS);
    // There the likelihood's curvature is 7 times too low, or 4 times too high, and its slope is wrong too.
    for level in [-1.0, 2.4] {
        let points = Vec::from_iter([-0.1, 0.1].map(|step| vec![level + step; 6]));
        let mapped = model.with_map(&points).unwrap().unwrap();
        assert_right(&sample(&mapped, &Settings { target_ess: 10_000.0, ..as_written() }), &OF_COUNTS);
    }
}

#[test]
fn an_offset_that_its_term_undoes_does_not_spoil_the_fit() {
    // The dispersion is so large that the counts are Poisson, whatever its log is.
    let program = COUNTS.replace("x; }", "x; real<lower=0> phi; }");
    let program = program.replace("poisson_log(x);", "neg_binomial_2_log(x, phi); phi ~ lognormal(14, 2);");
    assert_right(&sample(&compile(&program, "{}"), &settings()), &OF_COUNTS);
}

#[test]
fn a_neck_too_deep_for_any_numbers_is_flagged() {
    // A fifth of this prior is under 1e-14.
    let program = "parameters { real m; real<lower=0> s; vector[8] x; }
        model { m ~ normal(5, 1); s ~ gamma(0.05, 1); x ~ normal(m, s); }";
    for seed in 1..=3 {
        let fit = sample(&compile(program, "{}"), &Settings { seed: Some(seed), ..settings() });
        assert!(fatal(&fit, &["precision"]).contains("`s`"));
    }
}

#[test]
fn the_log_density_is_the_programs_own() {
    let fit = sample(&compile(COUNTS, "{}"), &settings());
    assert!(has_note(&fit, CHANGED));
    for (draw, found) in fit.draws.statistics[Statistic::LogDensity as usize].iter().enumerate() {
        let tau = fit.draws.columns[0][draw];
        let term = |(at, count): (usize, f64)| {
            let x = fit.draws.columns[at][draw];
            count * x - x.exp() - 0.5 * ((x - 1.0) / tau).powi(2) - tau.ln()
        };
        let exact = (1..).zip([2.0, 4.0, 1.0, 3.0, 5.0]).map(term).sum::<f64>() + tau.ln() - 0.5 * tau * tau;
        assert!((found - exact).abs() < 0.05, "{found} {exact}");
    }
}

#[test]
fn it_is_switched_off_by_name_or_by_what_is_given_in_the_programs_units() {
    let short = Settings { max_gradients: 5000, ..settings() };
    let variants = [
        Settings { max_gradients: 5000, ..as_written() },
        Settings { step_size: Some(0.1), ..short.clone() },
        Settings { metric: MetricChoice::Unit, ..short.clone() },
        Settings { adapt: Adapt::None, step_size: Some(0.1), metric: MetricChoice::Unit, ..short },
    ];
    for settings in variants {
        assert!(!has_note(&sample(&built_in("funnel"), &settings), CHANGED), "{settings:?}");
    }
}

#[test]
fn a_stiff_field_with_no_scale_gets_a_sparse_metric() {
    let program = "parameters { vector[1000] x; } model { x[2:] ~ normal(x[:999], 0.01); x ~ normal(0, 10); }";
    let fit = sample(&compile(program, "{}"), &settings());
    assert!(has_note(&fit, "sparse"), "{:?}", fit.record.notes);
    // The first diagonal entry of the inverse of the precision matrix.
    assert_right(&fit, &[("x[1]", 0.0, 0.36229)]);
}
