//! A fit that has no room for all its columns keeps every draw of its parameters.

use gpu_hmc::fit::Fit;
use gpu_hmc::model::{Model, Options};
use gpu_hmc::output::{self, Target};
use gpu_hmc::run::{DeviceChoice, Settings, sample};

const MEMORY: usize = 1 << 20;

fn model() -> Model {
    let program = "parameters { real alpha; } transformed parameters { real twice = 2 * alpha; }
        model { alpha ~ std_normal(); }
        generated quantities { vector[100] log_lik = alpha + linspaced_vector(100, 1, 100); real thrice = 3 * alpha; }";
    Model::from_text(program, "{}", Options::default()).unwrap()
}

fn settings(seed: u64, draws: usize, memory: usize) -> Settings {
    let device = DeviceChoice::Cpu;
    Settings { chains: Some(128), draws: Some(draws), seed: Some(seed), memory, device, ..Settings::default() }
}

/// The parameters have this many chains and draws, and each thinned draw belongs to the one that the fit says.
#[track_caller]
fn assert_whole_and_aligned(fit: &Fit, chains: usize, draws: usize) {
    let alpha = fit.get("alpha").unwrap();
    assert_eq!(alpha.shape, [chains, draws]);
    assert_eq!(fit.get("twice").unwrap().shape, [chains, draws]);
    let thinned = fit.thinned.as_ref().unwrap();
    let row = |chain: &usize| alpha.values[chain * draws..][..draws].iter().step_by(thinned.every).map(|x| 3.0 * x);
    assert_eq!(fit.get("thrice").unwrap().values, Vec::from_iter(thinned.chains.iter().flat_map(row)));
    assert!(thinned.draws.len() < draws && fit.summary.len() == 103 && fit.converged(), "{:?}", fit.problems);
}

#[test]
fn parameters_stay_whole_in_a_run_its_bytes_and_its_groups() {
    let fit = sample(&model(), &settings(1, 80, MEMORY), &mut ()).unwrap();
    assert_whole_and_aligned(&fit, 128, 80);
    assert_eq!(fit.get("alpha"), sample(&model(), &settings(1, 80, usize::MAX), &mut ()).unwrap().get("alpha"));
    assert_whole_and_aligned(&Fit::from_bytes(&fit.to_bytes()).unwrap(), 128, 80);
    for array in output::groups(&fit) {
        let is_whole = ["posterior", "sample_stats"].contains(&array.group);
        assert_eq!((array.array.shape[..2] == [128, 80], array.thinned), (is_whole, !is_whole), "{}", array.name);
    }
    assert!(output::report(&fit).contains("thrice"));
}

#[test]
fn parameters_stay_whole_when_a_store_is_read_or_resumed() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["fit.zarr", "fit.csv"] {
        let target = Target::new(folder.path().join(name));
        sample(&model(), &Settings { output: Some(target.clone()), ..settings(1, 40, MEMORY) }, &mut ()).unwrap();
        assert_whole_and_aligned(&output::read(std::slice::from_ref(&target.path), MEMORY).unwrap(), 128, 40);
        let output = Some(Target { resume: true, ..target });
        let resumed = sample(&model(), &Settings { output, ..settings(1, 80, MEMORY) }, &mut ()).unwrap();
        assert_whole_and_aligned(&resumed, 128, 80);
    }
}

#[test]
fn parameters_stay_whole_when_runs_of_other_lengths_and_memories_are_pooled() {
    let runs = [settings(1, 80, MEMORY), settings(2, 93, usize::MAX), settings(3, 101, 2 * MEMORY)];
    let [first, second, third] = runs.map(|settings| sample(&model(), &settings, &mut ()).unwrap());
    let pooled = Fit::combine(&[&first, &second]).unwrap();
    assert_whole_and_aligned(&pooled, 256, 80);
    assert_whole_and_aligned(&Fit::combine(&[&third, &pooled]).unwrap(), 384, 80);
}

#[test]
fn a_thinned_column_that_is_not_finite_is_reported() {
    let program = "parameters { real x; } model { x ~ std_normal(); }
        generated quantities { vector[100] wide = rep_vector(x, 100); real root = sqrt(x); }";
    let model = Model::from_text(program, "{}", Options::default()).unwrap();
    let fit = sample(&model, &settings(1, 80, MEMORY), &mut ()).unwrap();
    assert!(fit.thinned.is_some() && fit.problems.iter().any(|problem| problem.column.as_deref() == Some("root")));
}
