//! Initialisation and warm-up reach posteriors of every shape, under each schedule and sampler.

use gpu_hmc::fit::Statistic;
use gpu_hmc::run::{self, Adapt, BoundsChoice, Init, MetricChoice, SamplerChoice, SearchChoice, Settings};

use crate::support::{EIGHT_SCHOOLS, assert_right, built_in, compile, sample, settings};

#[test]
fn every_chain_count_gives_eight_schools() {
    let model = built_in("eight_schools");
    for chains in [1, 4, 7, 17, 4097, 100_000] {
        let draws = (chains > 10_000).then_some(10);
        let fit = sample(&model, &Settings { chains: Some(chains), draws, ..settings() });
        assert_eq!(fit.record.chains, chains);
        assert_right(&fit, &EIGHT_SCHOOLS);
    }
}

#[test]
fn every_sampler_adapts_under_each_schedule() {
    let model =
        compile("parameters { real<lower=0> x; real y; } model { x ~ gamma(9, 3); y ~ normal(20 * x, 15); }", "{}");
    for sampler in [SamplerChoice::Hmc, SamplerChoice::Nuts, SamplerChoice::Rwmh, SamplerChoice::Rmhmc] {
        for (adapt, chains) in [(Adapt::Ensemble, 32), (Adapt::Auto, 4), (Adapt::Stan, 16)] {
            println!("{sampler:?} {adapt:?}");
            let fit = sample(&model, &Settings { sampler, adapt, chains: Some(chains), ..settings() });
            assert_right(&fit, &[("x", 3.0, 1.0), ("y", 60.0, 25.0)]);
        }
    }
}

#[test]
fn every_metric_gives_the_same_posterior() {
    let model = built_in("correlated_gaussian");
    let given =
        [MetricChoice::GivenDiag(vec![1.0, 2.0]), MetricChoice::GivenDense(vec![vec![1.0, 0.9], vec![0.9, 1.0]])];
    for metric in
        [MetricChoice::Unit, MetricChoice::Diag, MetricChoice::LowRank, MetricChoice::Dense].into_iter().chain(given)
    {
        for chains in [4, 32] {
            let fit = sample(&model, &Settings { metric: metric.clone(), chains: Some(chains), ..settings() });
            assert_right(&fit, &[("x[1]", 0.0, 1.0), ("x[2]", 0.0, 1.0)]);
        }
    }
}

#[test]
fn a_metric_that_does_not_fit_is_refused() {
    let indefinite = MetricChoice::GivenDense(vec![vec![1.0, 2.0], vec![2.0, 1.0]]);
    for metric in [MetricChoice::GivenDiag(vec![1.0]), MetricChoice::GivenDiag(vec![1.0, -1.0]), indefinite] {
        let error =
            run::sample(&built_in("correlated_gaussian"), &Settings { metric, ..settings() }, &mut ()).unwrap_err();
        assert!(error.to_string().contains("inverse metric must be"), "{error}");
    }
}

#[test]
fn extreme_scales_and_correlations_take_few_gradients() {
    let program = "parameters { real a; real b; real c; }
        model { a ~ normal(3e4, 1e4); b ~ normal(a * 1e-8, 1e-7); c ~ normal(-50, 1e-3); }";
    let fit = sample(&compile(program, "{}"), &settings());
    assert_right(&fit, &[("a", 3e4, 1e4), ("b", 3e-4, 1e-4), ("c", -50.0, 1e-3)]);
    // Stan takes over a hundred thousand.
    assert!(fit.record.gradients.warmup + fit.record.gradients.sampling < 32 * 1000, "{:?}", fit.record.gradients);
}

#[test]
fn ten_thousand_parameters_are_sampled() {
    let program = "parameters { vector[10000] x; } model { x ~ normal(1, linspaced_vector(10000, 0.01, 100)); }";
    assert_right(&sample(&compile(program, "{}"), &settings()), &[("x[1]", 1.0, 0.01), ("x[10000]", 1.0, 100.0)]);
}

#[test]
fn undeclared_walls_are_no_divergences() {
    let program = "parameters { real x; real y; } model { x ~ exponential(2); y ~ uniform(-1, 1); }";
    let fit = sample(&compile(program, "{}"), &settings());
    assert_right(&fit, &[("x", 0.5, 0.5), ("y", 0.0, 3_f64.powf(-0.5))]);
}

#[test]
fn every_treatment_of_bounds_gives_the_same_posterior() {
    let model =
        compile("parameters { real<lower=0> x; real<lower=2, upper=5> y; } model { x ~ exponential(2); }", "{}");
    for bounds in [BoundsChoice::Transform, BoundsChoice::Bounce, BoundsChoice::Reject] {
        println!("{bounds:?}");
        let fit = sample(&model, &Settings { bounds, ..settings() });
        assert_right(&fit, &[("x", 0.5, 0.5), ("y", 3.5, 0.75_f64.sqrt())]);
        // The integrator is exact here, which must not send the step size or the trajectory length astray.
        assert!(fit.record.gradients.sampling < 32 * 5000, "{:?}", fit.record.gradients);
    }
}

#[test]
fn chains_start_when_nearly_every_start_fails() {
    // One start in 20, and then one in 400, lies inside the support.
    for (lower, mean, sd) in [(1.8, 2.8, 1.0), (1.99, 2.99, 1.0)] {
        let model = compile(&format!("parameters {{ real x; }} model {{ x - {lower} ~ exponential(1); }}"), "{}");
        assert_right(&sample(&model, &settings()), &[("x", mean, sd)]);
    }
}

#[test]
fn given_starts_are_used_or_refused() {
    let model = compile("parameters { real top; } model { top ~ normal(100, 1); 90 ~ uniform(0, top); }", "{}");
    let from =
        |start| run::sample(&model, &Settings { init: Init::Points(vec![vec![Some(start)]]), ..settings() }, &mut ());
    assert_right(&from(95.0).unwrap(), &[("top", 99.99, 1.0)]);
    let message = from(5.0).unwrap_err().to_string();
    assert!(message.contains("initial values were rejected") && message.contains("uniform"), "{message}");
}

#[test]
fn given_values_are_not_adapted() {
    for adapt in [Adapt::Auto, Adapt::Stan, Adapt::None] {
        let fixed =
            Settings { step_size: Some(0.18), steps: Some(20), metric: MetricChoice::Unit, adapt, ..settings() };
        let fit = sample(&built_in("correlated_gaussian"), &Settings { warmup: Some(150), draws: Some(200), ..fixed });
        assert!(fit.draws.statistic(Statistic::StepSize).iter().all(|size| (size - 0.18).abs() < 1e-7));
        assert!(fit.draws.statistic(Statistic::Steps).iter().all(|&steps| steps == 20.0));
        assert_eq!((fit.record.warmup, fit.draws.len(), &fit.record.inverse_metric[..]), (150, 200, &[1.0, 1.0][..]));
    }
}

#[test]
fn any_fixed_warm_up_has_exactly_that_length() {
    let model = built_in("eight_schools");
    for (warmup, chains) in
        [0, 1, 2, 5, 19, 21, 60, 149, 500].into_iter().flat_map(|warmup| [(warmup, 3), (warmup, 32)])
    {
        let fixed =
            Settings { warmup: Some(warmup), draws: Some(7), thin: Some(3), chains: Some(chains), ..settings() };
        let fit = sample(&model, &fixed);
        assert_eq!((fit.record.warmup, fit.record.iterations, fit.draws.len()), (warmup, 21, 7));
    }
}

#[test]
fn stans_schedule_has_stans_windows() {
    let fit = sample(&built_in("eight_schools"), &Settings { adapt: Adapt::Stan, ..settings() });
    let ends: Vec<usize> = fit.record.history.iter().map(|window| window.iteration).collect();
    assert_eq!((ends, fit.record.sampler.as_str()), (vec![75, 100, 150, 250, 450, 950, 1000], "nuts"));
}

#[test]
fn a_program_without_continuous_parameters_runs() {
    let fit = sample(&compile("generated quantities { real z = normal_rng(1, 2); }", "{}"), &settings());
    assert_right(&fit, &[("z", 1.0, 2.0)]);
    let fit =
        sample(&compile("parameters { int<lower=0, upper=9> k; } model { k ~ binomial(9, 0.5); }", "{}"), &settings());
    assert_right(&fit, &[("k", 4.5, 1.5)]);
}

/// About 2% of the starts lead to the narrow mode, which holds half the mass and where the shared step size sticks.
#[test]
fn a_narrow_mode_survives_warming_up_again() {
    for (width, seed) in [0.05_f64, 0.02, 0.005].into_iter().zip(1..) {
        let centre = 1.9 + 19.0 * width;
        let modes = format!("normal_lpdf(x | 0, 0.1), normal_lpdf(x | {centre}, {width})");
        let model =
            format!("parameters {{ real x, y; }} model {{ y ~ std_normal(); target += log_sum_exp({modes}); }}");
        let model = compile(&model, "{}");
        let searched = Settings { chains: Some(4096), seed: Some(seed), ..settings() };
        let fit = sample(&model, &Settings { search: SearchChoice::Off, ..searched.clone() });
        assert!(crate::support::fatal(&fit, &["modes", "stuck"]).contains("`x`"));
        assert_right(&sample(&model, &searched), &[("x", centre / 2.0, centre / 2.0)]);
    }
}
