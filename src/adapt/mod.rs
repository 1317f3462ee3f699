//! Warm-up strategies: bringing the chains to the posterior, and tuning the transition that is then frozen.
//!
//! A [`Strategy`] only decides. It is told what was [`Seen`], and answers with [`Command`]s, on which the run's driver
//! acts. It knows no device, model, observer or clock, so each rule can be tested on a made-up [`Window`]. The
//! [`Tuning`] that it freezes is all that sampling sees of it.
//!
//! [`metric`], [`step_size`] and [`length`] hold the rules that strategies share.
//!
//! A threshold names its source where it has one. *The trial* is a run of the pooled schedule with 64 chains, one seed
//! and Stan's gradients on 99 of posteriordb's posteriors. Other thresholds were set by hand, and say what they trade.

mod command;
mod fixed;
mod length;
#[cfg(test)]
mod made_up;
mod metric;
mod pooled;
mod rescale;
mod stan;
mod step_size;
mod task;
mod tuning;
mod window;

use serde::{Deserialize, Serialize};

pub(crate) use command::{Command, Plan, Prospect, Seen, Symptom};
pub(crate) use step_size::misses_given_target;
pub(crate) use task::{FEWEST_EFFECTIVE, FEWEST_POOLED, MetricForm, MetricRule, Task};
pub(crate) use tuning::{Experience, Transition, Tuning};
pub(crate) use window::{Window, straggling_depth};

/// A way to warm up.
pub(crate) trait Strategy {
    /// What to do next, given what the last command showed. It is asked until it says [`Command::Freeze`].
    fn next(&mut self, seen: Seen) -> Vec<Command>;

    /// What it has learnt. A run that is out of time or gradients asks for this early.
    fn freeze(self: Box<Self>) -> Tuning;
}

/// Declares [`Adapt`], with a variant for each type that has a `new(Task, Option<Earlier>)` and is a [`Strategy`].
macro_rules! strategies {
    ($($(#[$doc:meta])* $name:ident => $strategy:ty,)*) => {
        /// The warm-up schedule.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
        #[serde(rename_all = "kebab-case")]
        pub enum Adapt {
            /// Pooled across chains when there are enough of them, and otherwise Stan's.
            #[default]
            Auto,
            $($(#[$doc])* $name,)*
        }

        impl Adapt {
            fn begin(self, task: &Task, earlier: Option<Earlier>) -> Box<dyn Strategy> {
                match self {
                    Self::Auto => task.schedule().begin(task, earlier),
                    $(Self::$name => Box::new(<$strategy>::new(task.clone(), earlier)),)*
                }
            }
        }
    };
}

strategies! {
    /// Short windows that pool all chains.
    Ensemble => pooled::Pooled,
    /// Stan's windows and dual averaging, chain by chain.
    Stan => stan::Stan,
    /// Adapt nothing: warm-up iterations are only discarded. Needs a step size.
    None => fixed::Fixed,
}

/// Why a run goes back to warm-up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Retune {
    /// Steps are too long for some part of the posterior.
    Smaller,
    /// The chains had not converged, or mix worse than it seemed.
    Longer,
    /// The draws had this mean acceptance, which is short of the target that was given.
    Rescale { acceptance: f64 },
}

/// Where the last warm-up left off, and why it was not enough.
pub(crate) struct Earlier {
    pub reason: Retune,
    pub tuning: Tuning,
    /// Iterations so far, those of discarded draws included.
    pub iterations: usize,
    /// Each chain's step size.
    pub step_sizes: Vec<f64>,
}

/// The strategy for a first warm-up, or for one that follows an `earlier` one.
pub(crate) fn strategy(task: &Task, earlier: Option<Earlier>) -> Box<dyn Strategy> {
    let schedule = if task.dimension == 0 { Adapt::None } else { task.adapt };
    let Some(mut earlier) = earlier else { return schedule.begin(task, None) };
    match earlier.reason {
        Retune::Rescale { acceptance } => return Box::new(rescale::Rescale::new(task, earlier, acceptance)),
        Retune::Smaller => earlier.tuning.experience.caution += 1,
        Retune::Longer => {}
    }
    schedule.begin(task, Some(earlier))
}

/// Whether going back to warm-up for this reason could change anything.
pub(crate) fn can_retune(task: &Task, tuning: &Tuning, reason: Retune) -> bool {
    let adapts = task.iterations.is_none() && task.adapt != Adapt::None && task.dimension > 0;
    adapts && (reason != Retune::Smaller || step_size::can_be_more_cautious(task, tuning))
}
