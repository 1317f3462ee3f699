//! A run's clock, budget and voice.

use std::cell::RefCell;
use std::time::Instant;

use super::{Observer, Phase, Progress, Settings};
use crate::record::Limit;

/// The share of the time and of the gradient budget that warm-up may take, so that there are always draws to judge.
const WARMUP_SHARE: f64 = 0.6;

/// Counts what a run has spent, and passes its news to the observer.
pub(super) struct Watch<'a> {
    observer: RefCell<&'a mut dyn Observer>,
    started: Instant,
    max_seconds: f64,
    max_gradients: f64,
    pub progress: Progress,
    pub notes: Vec<String>,
}

impl<'a> Watch<'a> {
    pub fn new(observer: &'a mut dyn Observer, settings: &Settings, chains: usize, started: Instant) -> Self {
        // Iterations that were asked for by number are never cut short by the default budget.
        let unlimited = settings.warmup.is_some() && settings.draws.is_some();
        Self {
            observer: RefCell::new(observer),
            started,
            max_seconds: settings.max_seconds.unwrap_or(f64::INFINITY),
            max_gradients: if unlimited { f64::INFINITY } else { settings.max_gradients as f64 * chains as f64 },
            progress: Progress { phase: Phase::Warmup, chains, iterations: 0, planned: None, gradients: 0, ess: None },
            notes: Vec::new(),
        }
    }

    /// Starts counting the iterations of a phase from `done`.
    pub fn enter(&mut self, phase: Phase, done: usize, planned: Option<usize>) {
        self.progress = Progress { phase, iterations: done, planned, ..self.progress };
    }

    pub fn advanced(&mut self, iterations: usize, gradients: u64) {
        self.progress.iterations += iterations;
        self.progress.gradients += gradients;
        self.observer.get_mut().progress(&self.progress);
    }

    pub fn note(&mut self, message: String) {
        self.observer.get_mut().note(&message);
        self.notes.push(message);
    }

    pub fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    pub fn cancelled(&self) -> bool {
        self.observer.borrow_mut().cancelled()
    }

    /// Whether `phase` has used up its time.
    pub fn is_late(&self, phase: Phase) -> bool {
        self.seconds() >= share(phase) * self.max_seconds
    }

    /// The gradients, over all chains, that `phase` may still take.
    pub fn gradients_left(&self, phase: Phase) -> f64 {
        share(phase) * self.max_gradients - self.progress.gradients as f64
    }

    /// Whether `phase` has used up its time or its gradients.
    pub fn is_spent(&self, phase: Phase) -> bool {
        self.is_late(phase) || self.gradients_left(phase) <= 0.0
    }

    /// The limit that `phase` has reached, if any.
    pub fn reached(&self, phase: Phase) -> Option<Limit> {
        self.is_spent(phase).then(|| if self.is_late(phase) { Limit::Seconds } else { Limit::Gradients })
    }

    /// Whether there is room to throw the draws away and warm up again, which costs about as much as all so far.
    pub fn can_start_over(&self) -> bool {
        let room = WARMUP_SHARE / 2.0;
        self.seconds() < room * self.max_seconds && (self.progress.gradients as f64) < room * self.max_gradients
    }
}

fn share(phase: Phase) -> f64 {
    if phase == Phase::Warmup { WARMUP_SHARE } else { 1.0 }
}
