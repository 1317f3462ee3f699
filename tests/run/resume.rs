//! A stored run goes on to the draws that it would have made.

use std::path::Path;

use gpu_hmc::error::Error;
use gpu_hmc::output::{self, Target};
use gpu_hmc::run::{self, Phase, SamplerChoice, Settings};

use crate::course::Impatient;
use crate::support::{as_written, built_in, compile, has_note, sample, settings};
use crate::variables::COUNTS;

fn storing(path: &Path, resume: bool, settings: &Settings) -> Settings {
    Settings { output: Some(Target { resume, ..Target::new(path) }), ..settings.clone() }
}

const PROGRAM: &str = "parameters { real<lower=0> x; vector[2] y; } model { x ~ gamma(9, 3); y ~ normal(x, 1); }
    generated quantities { real z = normal_rng(x, 1); }";

#[test]
fn an_interrupted_run_resumes_to_the_same_draws() {
    let model = compile(PROGRAM, "{}");
    let variants = [
        Settings { target_ess: 60_000.0, ..settings() },
        Settings { draws: Some(5000), thin: Some(3), chains: Some(3), ..settings() },
        Settings { draws: Some(5000), sampler: SamplerChoice::Rwmh, ..settings() },
    ];
    for settings in variants {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("fit.zarr");
        let whole = sample(&model, &settings);
        let part =
            run::sample(&model, &storing(&path, false, &settings), &mut Impatient::new(Phase::Sampling)).unwrap();
        assert!(part.draws.len() < whole.draws.len());
        let resumed = sample(&model, &storing(&path, true, &settings));
        assert!(resumed.draws == whole.draws && resumed.problems == whole.problems);
        assert!(output::read(&[path], usize::MAX).unwrap().draws == whole.draws);
    }
}

#[test]
fn a_run_resumes_in_the_variables_that_it_had_changed_to() {
    let model = compile(COUNTS, "{}");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fit.zarr");
    let of = |draws| Settings { draws: Some(draws), warmup: Some(300), ..settings() };
    assert!(has_note(&sample(&model, &storing(&path, false, &of(50))), "changed variables"));
    assert!(sample(&model, &storing(&path, true, &of(120))).draws == sample(&model, &of(120)).draws);
}

#[test]
fn a_finished_run_is_extended_but_not_changed() {
    let (model, folder) = (built_in("eight_schools"), tempfile::tempdir().unwrap());
    let path = folder.path().join("fit.zarr");
    let of = |draws| Settings { draws: Some(draws), warmup: Some(100), ..settings() };
    sample(&model, &storing(&path, false, &of(50)));
    assert!(sample(&model, &storing(&path, true, &of(120))).draws == sample(&model, &of(120)).draws);
    let changed = storing(&path, true, &Settings { seed: Some(2), ..of(200) });
    assert!(
        matches!(run::sample(&model, &changed, &mut ()), Err(Error::Settings(message)) if message.contains("seed"))
    );
}

#[test]
fn a_run_cancelled_before_its_first_draw_replaces_nothing() {
    /// Lets the run get into its first block, and then holds it up until a commit is due.
    struct Late(usize);
    impl run::Observer for Late {
        fn cancelled(&mut self) -> bool {
            self.0 += 1;
            if self.0 == 50 {
                std::thread::sleep(std::time::Duration::from_millis(1100));
            }
            self.0 >= 50
        }
    }
    let (model, folder) = (compile(PROGRAM, "{}"), tempfile::tempdir().unwrap());
    let path = folder.path().join("fit.zarr");
    let earlier = sample(&model, &storing(&path, false, &settings()));
    let output = Some(Target { force: true, ..Target::new(&path) });
    let slow = Settings { warmup: Some(0), step_size: Some(0.1), thin: Some(1 << 20), output, ..settings() };
    let outcome = run::sample(&model, &Settings { adapt: run::Adapt::None, ..slow }, &mut Late(0));
    assert!(matches!(outcome, Err(Error::Interrupted)));
    assert!(output::read(&[path], usize::MAX).unwrap().draws == earlier.draws);
}

#[test]
fn stored_draws_are_never_thinned() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fit.zarr");
    let (model, whole) = (compile(PROGRAM, "{}"), Settings { draws: Some(400), ..settings() });
    let held = sample(&model, &storing(&path, false, &Settings { memory: 400_000, ..whole.clone() }));
    assert!(held.draws.len() < 400 && output::read(&[path], usize::MAX).unwrap().draws == sample(&model, &whole).draws);
}

#[test]
fn stored_draws_outlast_a_resumed_run_that_goes_back_to_warm_up() {
    let model = built_in("funnel");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fit.zarr");
    // Cut short before its first look, which will find the neck.
    let long = Settings { draws: Some(2000), max_gradients: 100_000_000, ..as_written() };
    let first = run::sample(&model, &storing(&path, false, &long), &mut Impatient::new(Phase::Sampling)).unwrap();
    let stored = || output::read(std::slice::from_ref(&path), usize::MAX).unwrap().draws;

    let outcome = run::sample(&model, &storing(&path, true, &long), &mut Impatient::new(Phase::Warmup));
    assert!(matches!(outcome, Err(Error::Interrupted)));
    assert!(stored().columns[0].starts_with(&first.draws.columns[0]));

    let resumed = sample(&model, &storing(&path, true, &long));
    assert!(has_note(&resumed, "stored draws of each chain become warm-up"), "{:?}", resumed.record.notes);
    assert!(stored() == resumed.draws);
}
