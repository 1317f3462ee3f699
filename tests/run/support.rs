//! Compiling, sampling and comparing with exact answers.

use gpu_hmc::fit::Fit;
use gpu_hmc::model::{Model, Options};
use gpu_hmc::run::{self, DeviceChoice, ReparameterizeChoice, Settings};

pub fn compile(program: &str, data: &str) -> Model {
    Model::from_text(program, data, Options::default()).unwrap_or_else(|error| panic!("{error}"))
}

pub fn built_in(name: &str) -> Model {
    Model::load(name, None, &[], Options::default()).unwrap()
}

/// The defaults, with a seed and a chain count that do not depend on the machine.
pub fn settings() -> Settings {
    Settings { seed: Some(1), chains: Some(32), device: DeviceChoice::Cpu, ..Settings::default() }
}

/// The same, without a change of variables.
pub fn as_written() -> Settings {
    Settings { reparameterize: ReparameterizeChoice::Off, ..settings() }
}

pub fn sample(model: &Model, settings: &Settings) -> Fit {
    run::sample(model, settings, &mut ()).unwrap_or_else(|error| panic!("{error}"))
}

/// The run was trusted, and each column has its exact mean and sd within five Monte Carlo errors.
#[track_caller]
pub fn assert_right(fit: &Fit, exact: &[(&str, f64, f64)]) {
    assert!(fit.converged(), "{:?}", fit.problems);
    for &(name, mean, sd) in exact {
        let found = fit.summary_of(name).unwrap_or_else(|| panic!("no column {name}"));
        if sd == 0.0 {
            assert!((found.mean - mean).abs() < 1e-9, "{name} is {}, not {mean}", found.mean);
            continue;
        }
        // Exact values are quoted to about a thousandth of an sd.
        assert!((found.mean - mean).abs() < 5.0 * found.mcse + 1e-3 * sd, "{name}: {found:?} should have mean {mean}");
        // The relative error of an sd is sqrt((kurtosis - 1) / 4 ESS); this allows an exponential's kurtosis of 9.
        let error = (2.0 / found.ess_tail.min(found.ess_bulk)).sqrt();
        assert!((found.sd / sd - 1.0).abs() < 5.0 * error, "{name}: {found:?} should have sd {sd}");
    }
}

/// The message of the fatal problem of one of these kinds.
#[track_caller]
pub fn fatal<'a>(fit: &'a Fit, kinds: &[&str]) -> &'a str {
    let found = fit.problems.iter().find(|problem| problem.fatal && kinds.contains(&problem.kind.as_str()));
    &found.unwrap_or_else(|| panic!("no fatal {kinds:?} in {:?}", fit.problems)).message
}

pub fn has_note(fit: &Fit, words: &str) -> bool {
    fit.record.notes.iter().any(|note| note.contains(words))
}

pub const EIGHT_SCHOOLS: [(&str, f64, f64); 2] = [("mu", 4.397, 3.318), ("tau", 3.598, 3.220)];
