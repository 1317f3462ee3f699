//! Simulation, a choice of variables, a target for R-hat, and many runs at once.

use gpu_hmc::fit::Fit;
use gpu_hmc::model::{Model, Options};
use gpu_hmc::output::{self, Target};
use gpu_hmc::run::{Init, SamplerChoice, Settings, sample, sample_each};

use crate::{assert_moments, common, compile, faults};

fn settings() -> Settings {
    Settings { seed: common().seed, device: common().device, chains: Some(32), ..Settings::default() }
}

fn only(variables: &[&str]) -> Settings {
    Settings { variables: variables.iter().map(|&name| name.into()).collect(), ..settings() }
}

fn run(model: &Model, settings: &Settings) -> Fit {
    sample(model, settings, &mut ()).unwrap_or_else(|error| panic!("{error}"))
}

const DICE: &str = "generated quantities { real x = normal_rng(1, 2); int n = poisson_rng(9); }";

#[test]
fn a_program_without_parameters_gives_independent_draws_and_no_complaint() {
    let fit = run(&compile(DICE, "{}"), &Settings { chains: None, ..settings() });
    assert_moments(&fit, "x", 1.0, 2.0, 4000.0);
    assert_moments(&fit, "n", 9.0, 3.0, 4000.0);
    assert!(fit.problems.is_empty() && fit.record.warmup == 0 && fit.summary_of("x").unwrap().ess_bulk > 2500.0);
    assert!(run(&compile(DICE, "{}"), &Settings { chains: Some(1), draws: Some(1), ..settings() }).problems.is_empty());
}

#[test]
fn fixed_param_keeps_each_chain_at_its_initial_values() {
    let model = compile(
        "parameters { real mu; } model { mu ~ std_normal(); } generated quantities { real y = normal_rng(mu, 1) - mu; }",
        "{}",
    );
    let init = Init::Points(vec![vec![Some(5.0)], vec![Some(-7.0)]]);
    let fit = run(
        &model,
        &Settings { sampler: SamplerChoice::FixedParam, chains: Some(2), draws: Some(500), init, ..settings() },
    );
    assert_eq!(fit.get("mu").unwrap().values, [[5.0; 500], [-7.0; 500]].concat());
    assert_moments(&fit, "y", 0.0, 1.0, 1000.0);
    assert!(fit.problems.is_empty());
}

#[test]
fn a_simulation_is_resumed_to_the_draws_of_a_whole_one() {
    let folder = tempfile::tempdir().unwrap();
    let model = compile(DICE, "{}");
    for path in ["dice.zarr", "dice.csv"].map(|name| folder.path().join(name)) {
        let stored = |draws, resume| Settings {
            draws: Some(draws),
            output: Some(Target { resume, ..Target::new(&path) }),
            ..settings()
        };
        run(&model, &stored(10, false));
        let whole = run(&model, &Settings { output: None, ..stored(25, false) });
        assert_eq!(run(&model, &stored(25, true)).draws, whole.draws);
        assert_eq!(output::read(std::slice::from_ref(&path), usize::MAX).unwrap().draws, whole.draws);
    }
}

const DERIVED: &str = "parameters { real a; vector[2] b; } transformed parameters { real twice = 2 * a; }
    model { a ~ std_normal(); b ~ std_normal(); }
    generated quantities {
        real hidden = twice + 1; vector[2] shown; vector[2] endless;
        for (i in 1:2) { real local = hidden * i; endless[i] = normal_rng(0, -exp(a)); shown[i] = local; }
    }";

#[test]
fn only_the_chosen_variables_are_held_stored_and_computed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fit.zarr");
    let model = compile(DERIVED, "{}");
    let stored = Settings { output: Some(Target::new(&path)), ..only(&["shown", "a"]) };
    let fit = run(&model, &stored);
    assert_eq!(Vec::from_iter(fit.variables().into_iter().map(|variable| variable.name)), ["a", "shown"]);
    // Had `endless` been computed, it would have made every generated quantity NaN.
    assert!(run(&model, &settings()).summary_of("shown[2]").unwrap().mean.is_nan());
    let pairs = fit.get("a").unwrap().values.into_iter().zip(fit.get("shown[2]").unwrap().values);
    assert!(pairs.into_iter().all(|(a, shown)| shown == (2.0 * a + 1.0) * 2.0));
    assert_eq!(output::read(std::slice::from_ref(&path), usize::MAX).unwrap().draws, fit.draws);

    let resumed = Settings { output: Some(Target { resume: true, ..Target::new(&path) }), ..stored };
    assert!(sample(&model, &resumed, &mut ()).unwrap_err().to_string().contains("needs every parameter"));
    assert!(sample(&model, &only(&["local"]), &mut ()).unwrap_err().to_string().contains("`local` is not one of"));
}

#[test]
fn the_verdict_sees_a_parameter_that_is_left_out_and_so_does_a_pool() {
    let model = compile("parameters { real good; real adrift; } model { good ~ std_normal(); }", "{}");
    let seeded =
        |seed| run(&model, &Settings { seed: Some(seed), warmup: Some(100), draws: Some(100), ..only(&["good"]) });
    let fits = [seeded(1), seeded(2)];
    for fit in [&fits[0], &Fit::combine(&[&fits[0], &fits[1]]).unwrap()] {
        assert_eq!(fit.summary.len(), 1);
        assert!(
            fit.problems.iter().any(|problem| problem.fatal && problem.column.as_deref() == Some("adrift")),
            "{fit}"
        );
    }
}

#[test]
fn a_target_for_split_rhat_is_reached_or_the_run_is_not_trusted() {
    let model = Model::load("eight_schools", None, &[], Options::default()).unwrap();
    let greatest = |fit: &Fit| fit.summary.iter().map(|summary| summary.rhat).fold(0.0, f64::max);
    let plain = run(&model, &settings());
    let strict = Settings { target_rhat: Some(1.002), ..settings() };
    let reached = run(&model, &strict);
    assert!(greatest(&plain) > 1.002 && greatest(&reached) < 1.002 && reached.converged(), "{reached}");
    assert_eq!(faults(&run(&model, &Settings { draws: Some(100), ..strict })), ["rhat"]);
}

#[test]
fn each_data_set_gets_the_fit_of_a_run_of_its_own_and_a_bad_one_spoils_no_other() {
    let program = "data { real<lower=0> y; } parameters { real mu; } model { y ~ normal(mu, 1); }";
    let prepare = |index: usize| {
        let model =
            Model::from_text(program, &format!("{{\"y\": {}}}", [4, -1, 9, 20, 30][index]), Options::default())?;
        Ok((model, Settings { seed: Some(index as u64), ..settings() }))
    };
    let mut seen = Vec::new();
    let receive = |index, outcome: gpu_hmc::Result<Fit>| {
        seen.push(index);
        match prepare(index) {
            Ok((model, settings)) => assert_eq!(outcome.unwrap().draws, run(&model, &settings).draws),
            Err(error) => assert_eq!(outcome.unwrap_err().to_string(), gpu_hmc::Error::to_string(&error)),
        }
    };
    sample_each(5, None, prepare, receive, &mut ()).unwrap();
    seen.sort_unstable();
    assert_eq!(seen, [0, 1, 2, 3, 4]);
}
