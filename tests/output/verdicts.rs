//! A verdict survives storing and pooling.

use gpu_hmc::error::Error;
use gpu_hmc::fit::{Fit, Problem};
use gpu_hmc::model::{Model, Options};
use gpu_hmc::output::{Target, Writer, read};
use gpu_hmc::run::{Settings, sample};

use crate::command::Desk;
use crate::store::store;
use crate::synthetic::fit;

fn fatal_kinds(fit: &Fit) -> Vec<&str> {
    fit.problems.iter().filter(|problem| problem.fatal).map(|problem| problem.kind.as_str()).collect()
}

fn with_problem(fit: Fit, kind: &str) -> Fit {
    Fit { problems: vec![Problem { kind: kind.into(), fatal: true, message: "bad".into(), column: None }], ..fit }
}

#[test]
fn good_draws_of_a_run_that_died_or_failed_are_not_trusted() {
    let fit = fit(16, 300, 0, 1).judged();
    assert!(fit.converged());
    let folder = tempfile::tempdir().unwrap();
    for name in ["fit.zarr", "fit.csv"] {
        let target = Target::new(folder.path().join(name));
        let stored = || read(std::slice::from_ref(&target.path), usize::MAX).unwrap();
        let (mut writer, _) = Writer::open(&target, &fit.source).unwrap();
        writer.append(&fit.draws, &fit.record, b"").unwrap();
        writer.fail(&Error::Device("lost".into())).unwrap();
        assert_eq!(fatal_kinds(&stored()), ["unfinished"]);
        writer.fail(&Error::Sampling("index 3 is out of range".into())).unwrap();
        assert_eq!(fatal_kinds(&stored()), ["failed"]);
        drop(writer);
        let resumed = Writer::open(&Target { resume: true, ..target.clone() }, &fit.source);
        assert!(resumed.err().unwrap().to_string().contains("index 3"));
    }
    let some_chains: Vec<_> = (1..=12).map(|chain| folder.path().join(format!("fit_{chain}.csv"))).collect();
    assert_eq!(fatal_kinds(&read(&some_chains, usize::MAX).unwrap()), ["failed"]);
}

#[test]
fn pooling_keeps_the_problems_that_more_draws_cannot_cure() {
    let good = fit(16, 300, 0, 1);
    for kind in ["precision", "failed", "unfinished", "funnel", "divergences", "from_a_later_version"] {
        let pooled = Fit::combine(&[&good, &with_problem(fit(16, 300, 0, 2), kind)]).unwrap();
        assert_eq!(fatal_kinds(&pooled), [kind]);
        let again = Fit::combine(&[&fit(16, 300, 0, 3), &pooled]).unwrap();
        assert_eq!(again.problems[0].message, "with seed 2, bad");
    }
    assert!(Fit::combine(&[&good, &with_problem(fit(16, 300, 0, 2), "ess")]).unwrap().converged());
}

#[test]
fn several_stored_runs_are_pooled_however_they_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    store(&fit(2, 900, 0, 1), &Target::new(path("a.csv")));
    store(&with_problem(fit(2, 900, 0, 2), "precision"), &Target::new(path("b.csv")));
    store(&fit(2, 900, 0, 3), &Target::new(path("c.zarr")));
    for names in ["a.csv b.csv", "a_1.csv b_2.csv a_2.csv b_1.csv", ".", "c.zarr b.csv", "a.csv b_1.csv"] {
        let pooled = read(&Vec::from_iter(names.split(' ').map(path)), usize::MAX).unwrap();
        assert!(pooled.draws.chains > 2 && fatal_kinds(&pooled) == ["precision"], "{names}: {:?}", pooled.problems);
    }
}

const RANDOM: &str = "data { int simulate; } transformed data { real y = simulate ? normal_rng(0, 1) : 0; }
    parameters { real mu; } model { y ~ normal(mu, 1); }";

#[test]
fn runs_are_not_pooled_if_their_random_transformed_data_differ() {
    let files = [("m.stan", RANDOM), ("yes.json", r#"{"simulate": 1}"#), ("no.json", r#"{"simulate": 0}"#)];
    let desk = Desk::new(&files);
    for (data, seed) in [("yes", 1), ("yes", 2), ("no", 1), ("no", 2)] {
        desk.run(&format!("-m m.stan -d {data}.json --chains 2 --draws 2000 --seed {seed} -o {data}{seed}.csv"));
    }
    desk.run("summary no1.csv no2.csv").exits(0);
    let refusal = |names: &str| desk.run(&format!("summary {names}")).exits(2).err;
    assert!(refusal("yes1.csv yes2.csv").contains("transformed data"));
    assert!(refusal("yes1_1.csv yes2_1.csv").contains("transformed data"));

    // The first release stored neither key.
    for path in ["yes1_source.json", "yes2_source.json"].map(|name| desk.path(name)) {
        let text = std::fs::read_to_string(&path).unwrap();
        std::fs::write(path, text.replace("written_by", "unknown").replace("data_seed", "unknown")).unwrap();
    }
    assert!(refusal("yes1.csv yes2.csv").contains("transformed data"));

    let model = Model::from_text(RANDOM, files[1].1, Options::default()).unwrap();
    let run = |seed| sample(&model, &Settings { seed: Some(seed), ..Settings::default() }, &mut ()).unwrap();
    assert!(Fit::combine(&[&run(1), &run(2)]).is_ok());
}

/// The first sitting is too short to meet the error, and is made to look as if it had been killed.
#[test]
fn a_run_that_ends_in_an_error_after_storing_draws_says_so_in_its_store() {
    let program = "parameters { real x; } model { x ~ std_normal(); }
        generated quantities { if (uniform_rng(0, 1) < 1e-5) fatal_error(\"a rare case\"); }";
    let desk = Desk::new(&[("rare.stan", program)]);
    desk.run("-m rare.stan --chains 16 --draws 4 --seed 1 -o fit.csv");
    let mut state: serde_json::Value =
        serde_json::from_slice(&std::fs::read(desk.path("fit_run.json")).unwrap()).unwrap();
    state["problems"].take();
    std::fs::write(desk.path("fit_run.json"), state.to_string()).unwrap();
    assert!(desk.run("-m rare.stan --draws 100000 -o fit.csv --resume").exits(1).err.contains("a rare case"));
    let summary = desk.run("summary fit.csv --json").exits(3);
    assert!(summary.json()["problems"][0]["kind"] == "failed" && summary.err.contains("a rare case"));
}
