//! How a run talks to its caller while it lasts.

/// The stage that a run has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Adapting; these draws are discarded.
    Warmup,
    /// Drawing with frozen settings.
    Sampling,
}

/// A report on a run in progress.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// The current stage.
    pub phase: Phase,
    /// How many chains are running.
    pub chains: usize,
    /// Iterations per chain done in this stage.
    pub iterations: usize,
    /// Iterations per chain planned for this stage, if known. The plan may grow.
    pub planned: Option<usize>,
    /// Gradients so far, over all chains and stages.
    pub gradients: u64,
    /// The least ESS at the last look, if there has been one.
    pub ess: Option<f64>,
}

/// Receives news of a run, and may cancel it. `()` ignores everything.
pub trait Observer {
    /// Called after each batch of iterations.
    fn progress(&mut self, _progress: &Progress) {}

    /// A decision that the user should hear of, in one line: a change of precision, device or sampler, or thinning.
    fn note(&mut self, _message: &str) {}

    /// Polled between dispatches. Once it is true, the run returns what it has drawn.
    fn cancelled(&mut self) -> bool {
        false
    }
}

impl Observer for () {}
