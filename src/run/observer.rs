//! How a run talks to its caller while it lasts.

use std::cell::{Cell, RefCell};

/// The stage that a run has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Adapting; these draws are discarded.
    Warmup,
    /// Drawing with frozen settings.
    Sampling,
    /// Optimising, or fitting an approximation.
    Fitting,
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

    /// Polled often, on the calling thread. Once it is true, the run returns what it has drawn.
    fn cancelled(&mut self) -> bool {
        false
    }
}

impl Observer for () {}

/// The run's side of the conversation.
pub(super) struct Reporter<'a> {
    observer: RefCell<&'a mut dyn Observer>,
    is_cancelled: Cell<bool>,
    pub progress: Progress,
    pub notes: Vec<String>,
}

impl<'a> Reporter<'a> {
    pub fn new(observer: &'a mut dyn Observer, chains: usize) -> Self {
        let progress = Progress { phase: Phase::Warmup, chains, iterations: 0, planned: None, gradients: 0, ess: None };
        Self { observer: RefCell::new(observer), is_cancelled: Cell::new(false), progress, notes: Vec::new() }
    }

    /// Starts counting the iterations of a phase from `done`.
    pub fn enter(&mut self, phase: Phase, done: usize, planned: Option<usize>) {
        self.progress = Progress { phase, iterations: done, planned, ..self.progress };
    }

    /// Reports some more `iterations`, and the `gradients` of the whole run.
    pub fn advanced(&mut self, iterations: usize, gradients: u64) {
        self.progress.iterations += iterations;
        self.progress.gradients = gradients;
        self.observer.get_mut().progress(&self.progress);
    }

    pub fn note(&mut self, message: String) {
        self.observer.get_mut().note(&message);
        self.notes.push(message);
    }

    pub fn cancelled(&self) -> bool {
        self.is_cancelled.set(self.is_cancelled.get() || self.observer.borrow_mut().cancelled());
        self.is_cancelled.get()
    }
}
