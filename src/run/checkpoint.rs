//! The form in which a run's [`State`] is stored with its draws. Only this file knows it.

use serde::{Deserialize, Serialize};

use super::Settings;
use super::exploration::Exploration;
use super::reparameterization::Reparameterization;
use super::state::{State, Tally, WarmupLog};
use super::stopping::Attempts;
use crate::adapt::{Experience, Transition, Tuning};
use crate::ensemble::{Sampler, Snapshot};
use crate::exec::Precision;
use crate::fit::{self, Limit};

#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub chains: usize,
    pub seed: u64,
    sampler: Sampler,
    precision: Precision,
    tuning: StoredTuning,
    #[serde(default)]
    reparameterization: Reparameterization,
    #[serde(default)]
    exploration: Exploration,
    saved: Snapshot,
    attempts: Attempts,
    tally: Tally,
    goal: usize,
    warmup_gradients: u64,
}

#[derive(Serialize, Deserialize)]
struct StoredTuning {
    step_size: f64,
    length: f64,
    jitter: (f64, f64),
    two_stage: bool,
    mixing_time: f64,
    superchains: Vec<u32>,
    caution: usize,
    reach: f64,
    window: usize,
    restarts: usize,
    thin: usize,
    iterations: usize,
    history: Vec<fit::Window>,
    limit: Option<Limit>,
}

impl Checkpoint {
    pub fn of(state: &State) -> Self {
        let Tuning { transition, mixing_time, ref superchains, experience } = state.tuning;
        let tuning = StoredTuning {
            step_size: transition.step_size,
            length: transition.length,
            jitter: transition.jitter,
            two_stage: transition.two_stage,
            mixing_time,
            superchains: superchains.clone(),
            caution: experience.caution,
            reach: experience.reach,
            window: experience.window,
            restarts: experience.restarts,
            thin: state.thin,
            iterations: state.warmup.iterations,
            history: state.warmup.history.clone(),
            limit: state.warmup.limit,
        };
        Self {
            chains: state.config.chains,
            seed: state.config.seed,
            sampler: state.config.sampler,
            precision: state.config.precision,
            tuning,
            reparameterization: state.reparameterization.clone(),
            exploration: state.exploration.clone(),
            saved: state.snapshot.clone(),
            attempts: state.attempts,
            tally: state.tally,
            goal: state.goal,
            warmup_gradients: state.warmup.gradients,
        }
    }

    /// Whether it belongs after this many draws of this many chains.
    pub fn describes(&self, chains: usize, draws: usize) -> bool {
        let labels = &self.tuning.superchains;
        let labelled = labels.is_empty() || (labels.len() == chains && labels.iter().all(|&k| (k as usize) < chains));
        self.chains == chains && self.tuning.thin > 0 && self.tally.draws == draws && labelled
    }

    /// What it leaves out is in the settings.
    pub fn into_state(self, settings: &Settings) -> State {
        let StoredTuning { step_size, length, jitter, two_stage, mixing_time, superchains, .. } = self.tuning;
        let StoredTuning { caution, reach, window, restarts, thin, iterations, history, limit, .. } = self.tuning;
        let config = settings.config(self.sampler, self.precision, self.chains, self.seed);
        let transition = Transition {
            sampler: self.sampler,
            step_size,
            jitter,
            length,
            fixed_steps: settings.steps.map(|steps| steps as u32),
            max_depth: config.max_depth,
            two_stage,
        };
        let experience = Experience { caution, reach, window, restarts };
        State {
            config,
            tuning: Tuning { transition, mixing_time, superchains, experience },
            warmup: WarmupLog { iterations, gradients: self.warmup_gradients, history, limit },
            reparameterization: self.reparameterization,
            exploration: self.exploration,
            snapshot: self.saved,
            attempts: self.attempts,
            tally: self.tally,
            thin,
            goal: settings.draws.unwrap_or(self.goal).max(self.tally.draws),
        }
    }
}
