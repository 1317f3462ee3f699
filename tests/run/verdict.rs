//! The verdict raises an alarm for each fault, and for nothing else.

use gpu_hmc::fit::{Column, Draws, Role, Statistic};
use gpu_hmc::fit::{Fit, Record, Source};
use gpu_hmc::run::{BoundsChoice, SearchChoice, Settings};
use rand::SeedableRng;
use rand_pcg::Pcg64;

use crate::calibration::normal;
use crate::support::{as_written, assert_right, built_in, compile, fatal, sample, settings};

/// The verdict on made-up draws of one parameter, `x`, given as a function of the chain, the draw and fresh noise.
fn judged(chains: usize, length: usize, value: impl Fn(usize, usize, f64) -> f64, edit: impl Fn(&mut Draws)) -> Fit {
    let mut generator = Pcg64::seed_from_u64(1);
    let mut draws = Draws::new(chains, 1);
    draws.columns[0] = (0..chains * length).map(|at| value(at % chains, at / chains, normal(&mut generator))).collect();
    draws.statistics.fill(vec![0.0; chains * length]);
    draws.statistics[Statistic::LogDensity as usize] = draws.columns[0].iter().map(|x| -x * x / 2.0).collect();
    draws.statistics[Statistic::AcceptRate as usize].fill(0.8);
    edit(&mut draws);
    let columns = vec![Column { name: "x".into(), role: Role::Parameter, integer: false }];
    let superchains = (0..chains).map(|chain| chain as u32 % 16).collect();
    let record = Record { chains, iterations: length, superchains, accept_rate: 0.8, ..Record::default() };
    Fit::new(Source { columns, ..Source::default() }, record, draws).judged()
}

#[test]
fn a_few_divergences_in_a_million_transitions_are_no_problem() {
    let diverge = |draws: &mut Draws| draws.statistics[Statistic::Diverging as usize][..5].fill(1.0);
    assert_eq!(judged(4096, 250, |_, _, noise| noise, diverge).problems, []);
}

#[test]
fn a_few_chains_frozen_far_away_are_caught_though_r_hat_is_low() {
    let fit = judged(4096, 100, |chain, _, noise| if chain < 4 { 50.0 } else { noise }, |_| ());
    assert!(fit.summary[0].rhat < 1.01 && fit.summary[0].rhat_nested < 1.01);
    assert!(fatal(&fit, &["stuck"]).contains("4 of 4096 chains keep `x` above"));
}

#[test]
fn a_mode_that_two_chains_found_is_caught() {
    let fit = judged(4096, 50, |chain, _, noise| if chain < 2 { noise - 9.0 } else { noise }, |_| ());
    assert!(fatal(&fit, &["modes"]).contains("2 of 4096 chains keep `x` below"));
}

#[test]
fn superchains_that_remember_their_start_are_caught() {
    let fit = judged(1024, 20, |chain, _, noise| noise + (chain % 16) as f64 / 16.0, |_| ());
    assert!(fatal(&fit, &["rhat"]).contains("nested R-hat"));
}

#[test]
fn a_few_chains_that_linger_on_a_ridge_are_caught_though_r_hat_is_low() {
    let is_far = |chain: usize| chain.is_multiple_of(16) && chain < 400;
    let place = |chain: usize, _, noise| if is_far(chain) { noise - chain as f64 / 16.0 } else { noise };
    let fit = judged(4096, 20, place, |_| ());
    assert!(fit.summary[0].rhat_nested < 1.01);
    assert!(fatal(&fit, &["drift"]).contains("still far out"));
}

#[test]
fn a_bias_that_all_chains_share_is_caught_as_it_decays() {
    let fit = judged(4096, 40, |_, draw, noise| noise + 0.2 * 0.9_f64.powi(draw as i32), |_| ());
    assert!(fit.summary[0].rhat_nested < 1.01);
    assert!(fatal(&fit, &["drift"]).contains("`x`"));
}

#[test]
fn a_mode_of_equal_mass_is_never_dropped_however_low_or_rarely_found() {
    let programs = [
        // One start in sixteen falls to the right of the divide.
        "parameters { real x; } model { target += log_sum_exp(normal_lpdf(x | -3.25, 0.1), normal_lpdf(x | 6.75, 0.1)); }",
        // One mode is too narrow for the step size that suits the other.
        "parameters { real x; } model { target += log_sum_exp(normal_lpdf(x | -100, 5.3), normal_lpdf(x | 3.5, 0.1)); }",
        // The wider mode's density is lower by e^46.
        "parameters { vector[20] x; } model {
            target += log_sum_exp(normal_lpdf(x[1] | -30, 1) + normal_lpdf(x[2:] | 0, 0.5),
                                  normal_lpdf(x[1] | 30, 1) + normal_lpdf(x[2:] | 0, 5.6)); }",
    ];
    for program in programs {
        let unsearched = Settings { chains: Some(256), max_gradients: 5000, search: SearchChoice::Off, ..settings() };
        let fit = sample(&compile(program, "{}"), &unsearched);
        assert!(fatal(&fit, &["modes", "stuck"]).contains("`x"), "{program}");
    }
}

#[test]
fn a_funnel_is_flagged_with_its_scale_parameter_and_the_remedy() {
    for (model, scale) in [("funnel", "`v`"), ("eight_schools_centered", "`tau`")] {
        let fit = sample(&built_in(model), &Settings { max_gradients: 200_000, ..as_written() });
        let message = fatal(&fit, &["funnel", "divergences"]);
        assert!(message.contains(scale) && message.contains("non-centred"), "{message}");
    }
}

#[test]
fn the_flat_prior_schools_are_right_or_flagged_under_each_treatment_of_bounds() {
    for bounds in [BoundsChoice::Transform, BoundsChoice::Bounce, BoundsChoice::Reject] {
        let fit = sample(&built_in("eight_schools_flat"), &Settings { bounds, ..as_written() });
        if fit.converged() {
            assert_right(&fit, &[("mu", 7.932, 5.178)]);
            // The density at the median is about 0.08.
            let tau = fit.summary_of("tau").unwrap();
            assert!((tau.q50 - 5.239).abs() < 5.0 * 0.5 / (0.08 * tau.ess_bulk.sqrt()), "{bounds:?}: {tau:?}");
        } else {
            assert!(fatal(&fit, &["funnel", "divergences"]).contains("`tau`"), "{bounds:?}: {:?}", fit.problems);
        }
    }
}

#[test]
fn an_improper_posterior_is_flagged() {
    let programs = [
        "parameters { real x; real y; } model { x ~ std_normal(); }",
        "parameters { real a; real b; } model { a + b ~ std_normal(); }",
        "parameters { real b; } model { 1 ~ bernoulli_logit(b); }",
        "parameters { real<lower=0> s; } model { }",
    ];
    for program in programs {
        for chains in [4, 32] {
            let settings = Settings { max_gradients: 100_000, chains: Some(chains), ..settings() };
            assert!(!sample(&compile(program, "{}"), &settings).converged(), "{program}");
        }
    }
}

#[test]
fn a_parameter_too_fine_for_f64_is_flagged() {
    let model =
        compile("parameters { real<offset=1e20> x; real y; } model { x ~ normal(1e20, 1); y ~ std_normal(); }", "{}");
    assert!(!sample(&model, &Settings { max_gradients: 20_000, ..settings() }).converged());
}

#[test]
fn too_few_draws_are_flagged() {
    for draws in [1, 3, 10] {
        let fit = sample(&built_in("eight_schools"), &Settings { draws: Some(draws), ..settings() });
        fatal(&fit, &["ess"]);
    }
}

#[test]
fn an_error_in_a_tail_fails_the_run_and_a_rejection_there_does_not() {
    let run = |statement: &str| {
        let model = compile(&format!("parameters {{ real x; }} model {{ x ~ std_normal(); {statement} }}"), "{}");
        gpu_hmc::sample(&model, &as_written(), &mut ())
    };
    let message = |statement| run(statement).unwrap_err().to_string();
    assert!(message("if (x > 2) fatal_error(\"too far\");").contains("too far"));
    assert!(message("target += [0, 0][x > 2 ? 3 : 1];").contains("index"));
    assert!(run("if (x > 2) reject(\"too far\");").unwrap().converged());
}

/// The messages of the problems, one a line.
fn messages(fit: &Fit) -> String {
    fit.problems.iter().map(|problem| format!("{}\n", problem.message)).collect()
}

#[test]
fn a_limit_that_led_to_problems_comes_first_and_the_model_is_not_blamed() {
    let model =
        compile("parameters { vector[20] x; } model { x ~ normal(1e4, exp(linspaced_vector(20, -3, 3))); }", "{}");
    let limits = [
        (Settings { max_seconds: Some(1e-9), ..settings() }, "--max-seconds"),
        (Settings { max_gradients: 60, ..settings() }, "--max-gradients"),
    ];
    for (settings, option) in limits {
        let fit = sample(&model, &settings);
        let text = messages(&fit);
        assert!(fit.problems[0].kind == "limit" && text.starts_with(option) && fit.problems.len() > 1, "{text}");
        assert!(["prior", "improper", "dentif", "reparameter"].iter().all(|word| !text.contains(word)), "{text}");
    }
    let enough = sample(&model, &Settings { target_ess: 1e9, max_gradients: 20_000, ..settings() });
    assert!(enough.record.limit.is_some() && enough.converged(), "{:?}", enough.problems);
}

#[test]
fn advice_on_a_funnel_fits_the_program() {
    let advice = |model: &str| {
        let program = format!("parameters {{ real<lower=0> x; vector[2] z; }} model {{ {model} }}");
        let diverge = |draws: &mut Draws| {
            draws.statistics[Statistic::Diverging as usize] =
                draws.columns[0].iter().map(|&x| f64::from(x < -2.0)).collect();
        };
        let mut fit = judged(64, 100, |_, _, noise| noise, diverge);
        fit.source.hierarchy = compile(&program, "{}").source().hierarchy;
        fatal(&fit.judged(), &["divergences"]).to_owned()
    };
    assert!(advice("z ~ normal(0, x);").contains("`x` sets the scale of `z`, so use the non-centred form"));
    assert!(!advice("z ~ std_normal(); 1 ~ normal(x * z, 1);").contains("non-centred"));
    assert!(!advice("z ~ std_normal(); 1 ~ normal(z, x);").contains("centred"));
}

/// The scale of 40 normals gives the energy a variance of about 440, from 41 dimensions.
#[test]
fn thinning_does_not_hide_a_low_e_bfmi() {
    let program = "parameters { real v; vector[40] x; } model { v ~ std_normal(); x ~ normal(0, exp(v / 2)); }";
    let model = compile(program, "{}");
    let run = |thin, draws, memory| {
        sample(&model, &Settings { thin: Some(thin), draws: Some(draws), memory, ..as_written() })
    };
    let whole = run(1, 3000, usize::MAX);
    for thinned in [run(30, 100, usize::MAX), run(1, 3000, 1 << 20)] {
        assert!(thinned.draws.len() <= 100 && thinned.problems.iter().any(|problem| problem.kind == "e_bfmi"));
        // Each is inverse to a variance, which is mostly that of v.
        let error = (4.0 / thinned.summary[0].ess_bulk).sqrt();
        assert!(
            (thinned.e_bfmi() / whole.e_bfmi() - 1.0).abs() < 5.0 * error,
            "{} {}",
            thinned.e_bfmi(),
            whole.e_bfmi()
        );
    }
}

#[test]
fn thinning_does_not_hide_chains_that_are_stuck_or_in_another_mode() {
    let thinned = |mut fit: Fit| {
        fit.draws.thin(16);
        Fit::new(fit.source, fit.record, fit.draws).judged()
    };
    let modes = judged(4096, 80, |chain, _, noise| if chain < 2 { noise - 12.0 } else { noise }, |_| ());
    fatal(&thinned(modes), &["modes"]);
    let reject = |draws: &mut Draws| {
        draws.statistics[Statistic::AcceptRate as usize].chunks_mut(4096).for_each(|row| row[..30].fill(0.0));
    };
    fatal(&thinned(judged(4096, 80, |chain, _, noise| if chain < 30 { 0.5 } else { noise }, reject)), &["stuck"]);
}

#[test]
fn a_column_that_is_constant_but_for_rounding_is_summarised_as_a_constant() {
    let program = "parameters { simplex[7] p; sum_to_zero_vector[9] z; } model { z ~ std_normal(); }
        generated quantities {
            real one = sum(p); real tenth = sum(p / 10); real zero = sum(z); real level = mean(z);
            real tiny = 1e-20 * z[1]; real small = 1e-20 * p[1]; real count = 1e15 + (z[1] > 0);
        }";
    let fit = sample(&compile(program, "{}"), &settings());
    for (name, value) in [("one", 1.0), ("tenth", 0.1), ("zero", 0.0), ("level", 0.0)] {
        let summary = fit.summary_of(name).unwrap();
        assert!(summary.mean == value && summary.sd == 0.0 && summary.rhat.is_nan(), "{name}: {summary:?}");
    }
    assert!(["tiny", "small", "count"].iter().all(|name| fit.summary_of(name).unwrap().sd > 0.0));
}

#[test]
fn thinning_does_not_excuse_rare_divergences_in_a_neck() {
    let diverge = |draws: &mut Draws| {
        draws.statistics[Statistic::Diverging as usize] =
            draws.columns[0].iter().map(|&x| f64::from(x < -3.3)).collect();
    };
    let Fit { source, record, mut draws, .. } = judged(64, 640, |_, _, noise| noise, diverge);
    let divergences = draws.statistic(Statistic::Diverging).iter().sum::<f64>() as u64;
    let record = Record { accept_rate: 0.99, divergences, ..record };
    for every in [1, 64] {
        draws.thin(every);
        fatal(&Fit::new(source.clone(), record.clone(), draws.clone()).judged(), &["divergences"]);
    }
}
