//! When a precise climb is over. The tests and their names are Stan's.

use serde::{Deserialize, Serialize};

/// The options of L-BFGS. They mean what CmdStan's do, and by default are stricter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lbfgs {
    /// The most steps from each start.
    pub iterations: usize,
    /// How many steps are remembered.
    pub history_size: usize,
    /// It has converged when a step gains less than this.
    pub tol_obj: f64,
    /// Or less than this many roundings of the log density.
    pub tol_rel_obj: f64,
    /// Or when the gradient is shorter than this.
    pub tol_grad: f64,
    /// Or when the next step promises less than this many roundings.
    pub tol_rel_grad: f64,
    /// Or when a step is shorter than this.
    pub tol_param: f64,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self {
            iterations: 10_000,
            history_size: 15,
            tol_obj: 1e-12,
            tol_rel_obj: 10.0,
            tol_grad: 1e-10,
            tol_rel_grad: 1e4,
            tol_param: 1e-14,
        }
    }
}

/// What ended a climb, with the code that Stan writes for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Termination {
    Step = 10,
    Gain = 20,
    RelativeGain = 21,
    Gradient = 30,
    RelativeGradient = 31,
    Iterations = 40,
    LineSearch = -1,
}

/// What a step did.
pub struct Progress {
    pub value: f64,
    pub gain: f64,
    pub moved: f64,
    /// The length of the gradient.
    pub steepness: f64,
    /// What the gradient says that the next step will gain.
    pub slope: f64,
}

impl Lbfgs {
    /// Says which option is out of range, if one is.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let tolerances = [self.tol_obj, self.tol_rel_obj, self.tol_grad, self.tol_rel_grad, self.tol_param];
        match () {
            _ if self.iterations == 0 => Err("iterations must be positive".into()),
            _ if !(1..=1000).contains(&self.history_size) => Err("history-size must be from 1 to 1000".into()),
            _ if !tolerances.iter().all(|x| (0.0..f64::INFINITY).contains(x)) => {
                Err("a tolerance must be 0 or more".into())
            }
            _ => Ok(()),
        }
    }

    /// The first test that a step passes.
    pub(super) fn passed(&self, progress: &Progress) -> Option<Termination> {
        let rounding = f64::EPSILON * progress.value.abs().max(1.0);
        let tests = [
            (progress.steepness < self.tol_grad, Termination::Gradient),
            (progress.slope < self.tol_rel_grad * rounding, Termination::RelativeGradient),
            (progress.gain < self.tol_obj, Termination::Gain),
            (progress.gain < self.tol_rel_obj * rounding, Termination::RelativeGain),
            (progress.moved < self.tol_param, Termination::Step),
        ];
        tests.into_iter().find_map(|(passes, termination)| passes.then_some(termination))
    }
}
