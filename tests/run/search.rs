//! Mass that warm-up's chains would miss is found, and sampled in proportion.

use gpu_hmc::fit::{Fit, Statistic};
use gpu_hmc::output::{self, Rows, Target};
use gpu_hmc::run::{DeviceChoice, SamplerChoice, SearchChoice, Settings};

use crate::support::{as_written, assert_right, built_in, compile, fatal, has_note, sample, settings};

/// A mixture of two normals in so many dimensions, with `first` for whether a draw is nearer the first.
fn mixture(size: usize, weight: f64, [(first, narrow), (second, wide)]: [(f64, f64); 2]) -> String {
    format!(
        "parameters {{ vector[{size}] x; }}
        transformed parameters {{ real a = normal_lpdf(x | {first}, {narrow}), b = normal_lpdf(x | {second}, {wide}); }}
        model {{ target += log_mix({weight}, a, b); }}
        generated quantities {{ int first = a > b; }}"
    )
}

fn far_apart() -> String {
    mixture(3, 0.3, [(0.5, 0.05), (-400.0, 7.0)])
}

#[track_caller]
fn assert_weighed(fit: &Fit, weight: f64) {
    assert_right(fit, &[("first", weight, (weight * (1.0 - weight)).sqrt())]);
    let [heavy, light] = &fit.record.modes[..] else { panic!("{:?}", fit.record.modes) };
    assert!((heavy.weight - weight.max(1.0 - weight)).abs() < 5.0 * heavy.mcse, "{heavy:?}");
    assert!((heavy.weight + light.weight - 1.0).abs() < 1e-9);
}

#[test]
fn modes_are_sampled_in_proportion_however_far_or_unequal() {
    let programs = [
        (far_apart(), 0.3),
        (mixture(1, 0.5, [(-3.25, 0.1), (6.75, 0.1)]), 0.5),
        (mixture(1, 0.5, [(3.5, 0.1), (-100.0, 5.3)]), 0.5),
        (mixture(20, 0.8, [(-6.0, 0.5), (6.0, 3.0)]), 0.8),
    ];
    for (program, weight) in programs {
        println!("{program}");
        assert_weighed(&sample(&compile(&program, "{}"), &settings()), weight);
    }
}

/// Its rows are enough to be planned in slices, which a run that jumps does without.
#[test]
fn modes_are_weighed_in_a_model_of_many_rows() {
    let program = "
        transformed data { vector[20000] y; for (n in 1:20000) y[n] = 4 + student_t_rng(5, 0, 1); }
        parameters { real x; }
        model { y ~ student_t(5, square(x), 1); target += x > 0 ? log(0.3) : log(0.7); }
        generated quantities { int first = x > 0; }";
    let model = compile(program, "{}");
    assert!(model.code(1, false).unwrap().slices.is_some());
    assert_weighed(&sample(&model, &settings()), 0.3);
}

#[test]
fn the_log_density_that_is_shown_is_the_programs_own() {
    let fit = sample(&compile(&far_apart(), "{}"), &settings());
    let [a, b] = [3, 4].map(|column| &fit.draws.columns[column]);
    for ((a, b), shown) in a.iter().zip(b).zip(fit.draws.statistic(Statistic::LogDensity)) {
        let own = (a + 0.3_f64.ln()).max(b + 0.7_f64.ln());
        assert!((shown - own).abs() < 0.01, "{shown} for {own}");
    }
    assert!(output::table(&fit, Rows::Brief).contains("Mode 2 has"));
}

#[test]
fn tempering_can_be_asked_for() {
    let fit = sample(&compile(&far_apart(), "{}"), &Settings { search: SearchChoice::Temper, ..settings() });
    assert!(has_note(&fit, "tempering"));
    assert_weighed(&fit, 0.3);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn modes_are_weighed_on_an_adapter() {
    assert_weighed(&sample(&compile(&far_apart(), "{}"), &Settings { device: DeviceChoice::Gpu, ..settings() }), 0.3);
}

#[test]
fn a_wide_tail_has_its_share() {
    let program = "parameters { real x; }
        model { target += log_mix(0.9, normal_lpdf(x | 0, 1), normal_lpdf(x | 0, 300)); }
        generated quantities { int far = abs(x) > 6; }";
    assert_right(&sample(&compile(program, "{}"), &settings()), &[("far", 0.0984, 0.2979)]);
}

#[test]
fn an_int_that_a_real_pins_down_moves_with_it() {
    let program = "parameters { real b; int<lower=0, upper=1> z; }
        model { b ~ normal(0, 500); 0.09 ~ normal(z * b, 0.02); }";
    let odds = 0.02 / 500.0 * (0.5 * 4.5_f64.powi(2)).exp();
    let share = odds / (1.0 + odds);
    for seed in 1..=20 {
        let fit = sample(&compile(program, "{}"), &Settings { seed: Some(seed), ..settings() });
        assert_right(&fit, &[("z", share, (share * (1.0 - share)).sqrt())]);
    }
}

#[test]
fn a_sign_that_can_be_swapped_is_sampled_as_written_with_a_warning() {
    let program = "parameters { real y, x; } model { y ~ std_normal(); square(x) ~ normal(9, 0.3); }";
    let fit = sample(&compile(program, "{}"), &settings());
    assert_right(&fit, &[("x", 0.0, 3.0)]);
    assert!(fit.problems.iter().any(|problem| problem.kind == "labels" && problem.message.contains("`x`")));
}

#[test]
fn labels_are_swapped_in_many_skewed_dimensions() {
    let program = "transformed data { vector[150] shape = linspaced_vector(150, 1, 3); }
        parameters { array[2] vector<lower=0>[150] x; }
        model {
          target += log_sum_exp(gamma_lpdf(x[1] | shape, 1) + gamma_lpdf(x[2] | 40, 1),
                                gamma_lpdf(x[2] | shape, 1) + gamma_lpdf(x[1] | 40, 1));
        }";
    let fit = sample(&compile(program, "{}"), &settings());
    // Half of gamma(1, 1), and half of gamma(40, 1).
    assert_right(&fit, &[("x[1,1]", 20.5, 20.0187)]);
    assert!(has_note(&fit, "2 modes, between which the chains jump"), "{:?}", fit.record.notes);
}

#[test]
fn endless_modes_are_not_trusted() {
    let fit = sample(&compile("parameters { real x; } model { target += 8 * sin(3 * x); }", "{}"), &settings());
    assert!(fatal(&fit, &["search"]).contains("improper"));
}

#[test]
fn modes_that_the_settings_keep_out_of_reach_are_flagged() {
    let model = compile(&mixture(1, 0.5, [(0.0, 1.0), (30.0, 1.0)]), "{}");
    assert!(fatal(&sample(&model, &Settings { step_size: Some(0.5), ..settings() }), &["search"]).contains("2 modes"));
}

#[test]
fn a_few_dear_gradients_are_flagged_in_place_of_being_searched() {
    let was_searched = |rows: usize| {
        let program = format!(
            "transformed data {{ vector[{rows}] y = linspaced_vector({rows}, -1, 1); }} parameters {{ real m; }}
             model {{ for (k in 1:10) y ~ logistic(m, k); }}"
        );
        let few = Settings { warmup: Some(0), draws: Some(4), steps: Some(2), step_size: Some(1e-3), ..settings() };
        let fit = sample(&compile(&program, "{}"), &Settings { sampler: SamplerChoice::Hmc, ..few });
        !fit.problems.iter().any(|problem| problem.fatal && problem.kind == "search")
    };
    assert_eq!([100, 100_000].map(was_searched), [true, false]);
}

#[test]
fn the_chains_are_never_moved_down_a_funnels_neck() {
    let model = built_in("eight_schools_centered");
    for seed in 1..=12 {
        let fit = sample(&model, &Settings { draws: Some(200), seed: Some(seed), ..as_written() });
        // Nine tenths of the posterior have tau over 0.5.
        assert!(fit.summary_of("tau").unwrap().q50 > 0.5, "seed {seed}: {:?}", fit.record.notes);
    }
}

#[test]
fn a_search_that_finds_nothing_changes_no_draw() {
    let model = built_in("eight_schools");
    let searched = sample(&model, &settings());
    assert!(searched.record.modes.is_empty());
    assert!(searched.draws == sample(&model, &Settings { search: SearchChoice::Off, ..settings() }).draws);
}

#[test]
fn a_run_with_several_modes_resumes_to_the_same_draws_and_weights() {
    let model = compile(&far_apart(), "{}");
    let folder = tempfile::tempdir().unwrap();
    let of = |draws, resume| {
        let output = Some(Target { resume, ..Target::new(folder.path().join("fit.zarr")) });
        Settings { draws: Some(draws), warmup: Some(100), output, ..settings() }
    };
    let whole = sample(&model, &Settings { output: None, ..of(200, false) });
    sample(&model, &of(80, false));
    let resumed = sample(&model, &of(200, true));
    assert!(resumed.draws == whole.draws);
    assert_eq!(resumed.record.modes, whole.record.modes);
    assert_weighed(&resumed, 0.3);
}
