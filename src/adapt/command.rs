//! All that passes between a strategy and the driver.

use super::{Transition, Window};
use crate::ensemble::{Metric, Recording, StepRule};

/// Something for the driver to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// Make a window of transitions. It shows [`Seen::Window`].
    Run(Plan),
    /// Make this many transitions, whose draws nobody looks at.
    Discard(Transition, usize),
    /// Take one step, and put the chains back where they were. It shows [`Seen::Acceptances`].
    Probe(Transition),
    SetMetric(Metric),
    /// Give every chain this step size.
    SetStepSize(f64),
    /// Give each chain its own.
    SetStepSizes(Vec<f64>),
    /// Move each chain to where the chain with this number is.
    MoveChains(Vec<usize>),
    /// Give these chains new random starts, within this many times the usual radius.
    Scatter {
        chains: Vec<usize>,
        widening: f64,
    },
    /// Look for the mode. It may show [`Seen::AtMode`], and otherwise leaves the chains where they are.
    Climb,
    /// This is a good moment to test the working precision. It may show [`Seen::PrecisionRaised`].
    CheckPrecision,
    /// Rounding may be the cause of this, though no test can show it. It may show [`Seen::PrecisionRaised`].
    SuspectPrecision(Symptom),
    /// This is a good moment to change variables, if that would help. It may show [`Seen::VariablesChanged`], and the
    /// commands after it are then dropped.
    ChangeVariables(Prospect),
    /// Tell the user of a decision.
    Note(String),
    /// End the warm-up.
    Freeze,
}

/// What the last of a list of commands showed.
#[derive(Default)]
pub enum Seen {
    #[default]
    Nothing,
    Window(Box<Window>),
    /// Each chain's probability of acceptance.
    Acceptances(Vec<f64>),
    /// The chains are spread around a mode that is nearly normal, and the metric is its covariance.
    AtMode,
    /// The chains have gone on in a higher precision.
    PrecisionRaised,
    /// They have gone on in other variables, with a diagonal metric, in which a step takes this many operations.
    VariablesChanged {
        step_cost: f64,
    },
}

/// How the run looks in its present variables.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prospect {
    pub transition: Transition,
    /// The gradients that an effective draw takes, and the effective draws that each chain is to make.
    pub steps: f64,
    pub effective_draws: f64,
}

/// Trouble that no step size would cure if rounding caused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// Trajectories end where the density is not finite.
    Walls,
    /// They keep diverging.
    Divergences,
}

/// A window to run. Start from [`Plan::new`] and fill in the rest with `..`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub transition: Transition,
    pub iterations: usize,
    /// How each chain adapts its own step size.
    pub step_rule: StepRule,
    /// Whether each chain adapts its own scales.
    pub scouts: bool,
    /// A lower limit on the depth of trees than the transition's.
    pub depth_limit: u32,
    /// What to record of each draw.
    pub recording: Recording,
    /// The most draws to record, which are the last ones.
    pub draws: usize,
    /// The iterations from one of them to the next.
    pub spacing: usize,
}

impl Plan {
    /// Adapts nothing, and records only the statistics of the last draw.
    pub fn new(transition: Transition, iterations: usize) -> Self {
        Self {
            transition,
            iterations,
            step_rule: StepRule::Fixed,
            scouts: false,
            depth_limit: u32::MAX,
            recording: Recording::default(),
            draws: 1,
            spacing: 1,
        }
    }
}
