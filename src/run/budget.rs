//! What a run may spend, and what it has spent.

use std::time::Instant;

use super::{Phase, Settings};
use crate::record::Limit;

/// The share of the time and of the gradients that warm-up may take, so that there are always draws to judge.
const WARMUP_SHARE: f64 = 0.6;
/// How long after its time a run may still take to find its starts and make one draw.
const GRACE_SECONDS: f64 = 1.0;

pub(super) struct Budget {
    pub started: Instant,
    max_seconds: f64,
    /// Over all chains.
    max_gradients: f64,
    /// Gradients so far, over all chains.
    pub gradients: u64,
}

impl Budget {
    pub fn new(settings: &Settings, chains: usize, started: Instant) -> Self {
        // Iterations that were asked for by number are never cut short by the default budget.
        let is_default = settings.max_gradients == Settings::default().max_gradients;
        let is_unlimited = is_default && settings.warmup.is_some() && settings.draws.is_some();
        Self {
            started,
            max_seconds: settings.max_seconds.unwrap_or(f64::INFINITY),
            max_gradients: if is_unlimited { f64::INFINITY } else { settings.max_gradients as f64 * chains as f64 },
            gradients: 0,
        }
    }

    pub fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// Whether `phase` has used up its time.
    pub fn is_late(&self, phase: Phase) -> bool {
        self.reached_share(share(phase)) == Some(Limit::Seconds)
    }

    /// Whether it is too late even for a first draw.
    pub fn is_overdue(&self) -> bool {
        self.seconds() >= self.max_seconds + GRACE_SECONDS
    }

    /// Over all chains.
    pub fn gradients_left(&self) -> f64 {
        self.max_gradients - self.gradients as f64
    }

    /// The limit that `phase` has reached, if any.
    pub fn reached(&self, phase: Phase) -> Option<Limit> {
        self.reached_share(share(phase))
    }

    /// Whether there is room to throw the draws away and warm up again, which costs about as much as all so far.
    pub fn can_start_over(&self) -> bool {
        self.reached_share(WARMUP_SHARE / 2.0).is_none()
    }

    fn reached_share(&self, share: f64) -> Option<Limit> {
        if self.seconds() >= share * self.max_seconds {
            return Some(Limit::Seconds);
        }
        (self.gradients as f64 >= share * self.max_gradients).then_some(Limit::Gradients)
    }
}

fn share(phase: Phase) -> f64 {
    if phase == Phase::Sampling { 1.0 } else { WARMUP_SHARE }
}
