//! Optimisation, the approximations, prediction and simulation, against exact answers.

mod approximations;
mod generate;
mod optimize;
mod sampling;

use gpu_hmc::fit::Fit;
use gpu_hmc::methods::Common;
use gpu_hmc::model::{Model, Options};
use gpu_hmc::run::DeviceChoice;

fn compile(program: &str, data: &str) -> Model {
    Model::from_text(program, data, Options::default()).unwrap_or_else(|error| panic!("{error}"))
}

/// The seed comes from the variable `SEED` if that is set, to show that the tests hold for others.
fn on(device: DeviceChoice) -> Common {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    Common { seed: Some(seed), device, ..Common::default() }
}

fn common() -> Common {
    on(DeviceChoice::Cpu)
}

/// The kinds of its problems that are fatal.
fn faults(fit: &Fit) -> Vec<&str> {
    fit.problems.iter().filter(|problem| problem.fatal).map(|problem| problem.kind.as_str()).collect()
}

/// A column has this mean and sd, within five standard errors of so many independent draws, whose kurtosis is up to 5.
#[track_caller]
fn assert_moments(fit: &Fit, name: &str, mean: f64, sd: f64, draws: f64) {
    let found = fit.summary_of(name).unwrap();
    assert!((found.mean - mean).abs() < 5.0 * sd / draws.sqrt(), "{name}: {found:?} should have mean {mean}");
    assert!((found.sd / sd - 1.0).abs() < 5.0 / draws.sqrt(), "{name}: {found:?} should have sd {sd}");
}
