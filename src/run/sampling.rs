//! The course of a run: warm up, draw, look, and then stop, draw more or start over.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::chains::{Chains, Saved};
use super::kept::{Kept, Raw};
use super::numbers::mean;
use super::stopping::{self, Attempts, Next};
use super::storage::Storage;
use super::verdict::{self, Verdict};
use super::warmup::{self, Retune, Tuning};
use super::{Phase, init, precision};
use crate::diagnostics::{Summary, summarize};
use crate::draws::Role;
use crate::error::{Error, Result};
use crate::exec::{DeviceKind, Precision};
use crate::fit::{DeviceUsed, Fit, Gradients, Record, Seconds, Source};
use crate::kernel::{Advance, Block, Draw, Ending, Sampler};

/// The bytes of draws and the operations that one block aims at. Neither affects the draws.
const BLOCK_BYTES: usize = 16 << 20;
/// The CPU has no round trip to amortise, and a block that stays in its cache is faster.
const CPU_BLOCK_BYTES: usize = 1 << 20;
const BLOCK_OPERATIONS: f64 = 4e9;
/// The share of trajectories ending at an undeclared wall that is worth a note.
const WALL_SHARE: f64 = 0.01;

/// All that a run needs to go on from the end of a block, besides the draws so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub chains: usize,
    pub seed: u64,
    pub sampler: Sampler,
    pub precision: Precision,
    pub tuning: Tuning,
    saved: Saved,
    attempts: Attempts,
    tally: Tally,
    /// The draws of each chain at the next look.
    goal: usize,
    /// Gradients before the first kept draw.
    warmup_gradients: u64,
}

/// Sums over the transitions since the last warm-up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Tally {
    /// Kept draws of each chain.
    draws: usize,
    acceptance: f64,
    divergences: u64,
    /// Kept draws whose trajectory hit a wall.
    outside: u64,
    gradients: u64,
}

impl Checkpoint {
    /// The state of a run that has not begun.
    pub fn new(chains: usize, seed: u64, sampler: Sampler, precision: Precision, tuning: Tuning) -> Self {
        let (saved, attempts, tally) = Default::default();
        Self { chains, seed, sampler, precision, tuning, saved, attempts, tally, goal: 0, warmup_gradients: 0 }
    }

    /// Whether it belongs after this many draws of this many chains.
    pub fn describes(&self, chains: usize, draws: usize) -> bool {
        let labels = &self.tuning.superchains;
        let labelled = labels.is_empty() || (labels.len() == chains && labels.iter().all(|&k| (k as usize) < chains));
        self.chains == chains && self.tuning.thin > 0 && self.tally.draws == draws && labelled
    }
}

pub(super) struct Run<'a> {
    chains: Chains<'a>,
    state: Checkpoint,
    kept: Kept,
    storage: Option<Storage>,
    seconds: Seconds,
}

impl<'a> Run<'a> {
    pub fn new(chains: Chains<'a>, state: Checkpoint, storage: Option<Storage>) -> Self {
        let kept = Kept::new(chains.model, chains.settings, chains.count());
        Self { chains, state, kept, storage, seconds: Seconds::default() }
    }

    /// Starts the chains and warms them up.
    pub fn begin(&mut self) -> Result<()> {
        init::initialize(&mut self.chains)?;
        self.warm_up(None)
    }

    /// Goes on from the checkpoint, with the stored draws.
    pub fn resume(&mut self, notes: Vec<String>) -> Result<()> {
        let Self { chains, state, kept, storage, .. } = self;
        chains.restore(&state.saved)?;
        chains.watch.notes = notes;
        chains.watch.progress.gradients = state.warmup_gradients + state.tally.gradients;
        state.goal = chains.settings.draws.unwrap_or(state.goal).max(state.tally.draws);
        kept.plan(state.goal);
        storage.as_mut().map_or(Ok(()), |storage| kept.reload(|every| storage.writer.read(every)))
    }

    /// Draws until the run should stop.
    pub fn finish(mut self, source: Source) -> Result<Fit> {
        loop {
            self.draw()?;
            let started = Instant::now();
            let draws = &self.kept.main.draws;
            let summary = summarize(&draws.columns, draws.chains, &self.state.tuning.superchains);
            let verdict = verdict::examine(&source.columns, draws, &summary, &self.record());
            self.seconds.diagnostics += started.elapsed().as_secs_f64();
            self.chains.watch.progress.ess = Some(verdict.least_ess).filter(|ess| ess.is_finite());

            let Self { chains, state, kept, .. } = &mut self;
            let wanted = stopping::wanted_ess(chains, kept.main.room());
            let mut attempts = state.attempts.clone();
            let next = match chains.watch.cancelled() || chains.watch.is_spent(Phase::Sampling) {
                true => Next::Stop,
                false => attempts.next(chains, &state.tuning, &verdict, state.tally.draws, wanted),
            };
            match next {
                Next::Stop => {
                    if state.tally.outside > 0 && !chains.watch.cancelled() {
                        chains.model.look_for_errors(&chains.points()?.positions, chains.count())?;
                    }
                    return self.into_fit(source, summary, verdict);
                }
                Next::Extend(goal) => (state.goal, state.attempts) = (goal, attempts),
                Next::Retune(retune) => {
                    state.attempts = attempts;
                    self.start_over(retune)?;
                }
            }
        }
    }

    fn start_over(&mut self, retune: Retune) -> Result<()> {
        self.storage.as_mut().map(Storage::discard).transpose()?;
        self.kept = Kept::new(self.chains.model, self.chains.settings, self.chains.count());
        self.state.tuning.iterations += std::mem::take(&mut self.state.tally).draws * self.thin();
        self.seconds.sampling = 0.0;
        self.warm_up(Some(retune))
    }

    fn warm_up(&mut self, retune: Option<Retune>) -> Result<()> {
        let Self { chains, state, .. } = self;
        warmup::run(chains, &mut state.tuning, retune)?;
        let wanted = stopping::wanted_ess(chains, self.kept.main.room());
        state.tuning.thin = stopping::thinning(chains, &state.tuning, self.kept.main.draws.columns.len(), wanted);
        state.saved = chains.save()?;
        state.warmup_gradients = chains.watch.progress.gradients;
        state.goal = stopping::first_goal(chains, &state.tuning, wanted);
        Ok(())
    }

    fn thin(&self) -> usize {
        self.state.tuning.thin
    }

    /// Draws until the goal, a cancellation, or the end of the time or the budget.
    fn draw(&mut self) -> Result<()> {
        let (thin, model) = (self.thin(), self.chains.model);
        self.kept.plan(self.state.goal);
        self.chains.watch.enter(Phase::Sampling, self.state.tally.draws * thin, Some(self.state.goal * thin));
        let columns = if self.storage.is_some() { model.columns().len() } else { self.kept.main.draws.columns.len() };
        let bytes = if self.chains.device.kind() == DeviceKind::Cpu { CPU_BLOCK_BYTES } else { BLOCK_BYTES };
        let fitting = bytes / (size_of::<f64>() * self.chains.count() * (columns + self.chains.coordinates() + 8));
        // Enough draws at a time to fill the lanes that compute their columns.
        let fitting = fitting.max(128 / self.chains.count());
        let steps = self.state.tuning.mean_steps * (thin * self.chains.count().clamp(16, 256)) as f64;
        let affordable = (BLOCK_OPERATIONS / (steps * super::placement::step_cost(model))) as usize;
        while self.state.tally.draws < self.state.goal {
            let watch = &self.chains.watch;
            let empty = self.state.tally.draws == 0;
            if watch.cancelled() {
                return if empty { Err(Error::Interrupted) } else { Ok(()) };
            }
            if watch.is_spent(Phase::Sampling) && !empty {
                break;
            }
            // A run that is out of time still makes one draw, so that there is something to give a verdict on.
            let late = watch.is_late(Phase::Sampling);
            let most = if late { 1 } else { fitting.min(affordable).clamp(1, 4096) };
            let draws = most.min(self.state.goal - self.state.tally.draws);
            let steps = self.state.tuning.steps(&self.chains, draws * thin);
            let first_iteration = self.chains.iteration();
            let started = Instant::now();
            let advance = Advance { skip: thin - 1, thin, ..self.state.tuning.advance(&steps) };
            let block = self.chains.advance(&advance, !late)?;
            self.seconds.sampling += started.elapsed().as_secs_f64();
            self.keep(&block, block.iterations == steps.len(), first_iteration)?;
        }
        Ok(())
    }

    /// Counts, holds and stores a block's draws.
    fn keep(&mut self, block: &Block, complete: bool, first_iteration: u64) -> Result<()> {
        let (count, thin, model) = (self.chains.count(), self.thin(), self.chains.model);
        let Some(last) = block.draws().next_back() else { return Ok(()) };
        let started = Instant::now();
        let Checkpoint { tally, saved, seed, .. } = &mut self.state;
        let raw = Raw { first: tally.draws, rows: block.draws().collect(), chains: count, seed: *seed };
        let ended = |ending| block.draws().flat_map(Draw::endings).filter(|&found| found == ending).count() as u64;
        if complete {
            tally.acceptance += block.totals.acceptance.iter().sum::<f64>();
            tally.divergences += block.totals.divergences.iter().sum::<u64>();
        } else {
            // The totals include transitions that some chains made after the last draw.
            tally.acceptance += thin as f64 * block.draws().flat_map(Draw::acceptances).sum::<f64>();
            tally.divergences += thin as u64 * ended(Ending::Diverged);
        }
        tally.outside += ended(Ending::Outside);
        tally.gradients += block.gradients;
        tally.draws += raw.rows.len();
        saved.positions = last.positions().to_vec();
        saved.iteration = first_iteration + (raw.rows.len() * thin) as u64;

        let Some(storage) = &mut self.storage else {
            self.kept.add(model, &raw)?;
            self.seconds.generated += started.elapsed().as_secs_f64();
            return Ok(());
        };
        let whole = raw.convert(model, Role::Generated, count, 1)?;
        self.kept.copy(&whole, raw.first);
        self.seconds.generated += started.elapsed().as_secs_f64();
        if storage.hold(whole) { self.commit() } else { Ok(()) }
    }

    fn commit(&mut self) -> Result<()> {
        let (record, config) = (self.record(), self.chains.config());
        (self.state.sampler, self.state.precision) = (config.sampler, config.precision);
        if let Some(storage) = &mut self.storage {
            self.seconds.writing += storage.commit(&record, &self.state)?;
        }
        Ok(())
    }

    fn record(&self) -> Record {
        let (chains, config) = (&self.chains, self.chains.config());
        let Checkpoint { tuning, tally, saved, warmup_gradients, .. } = &self.state;
        let iterations = tally.draws * self.thin();
        let (elapsed, spent) = (chains.watch.seconds(), self.seconds);
        let accounted = chains.load_seconds + spent.sampling + spent.generated + spent.diagnostics + spent.writing;
        Record {
            seeds: vec![config.seed],
            settings: serde_json::to_value(chains.settings).unwrap_or_default(),
            device: device_used(chains),
            precision: config.precision.name().into(),
            sampler: sampler_name(config.sampler),
            chains: chains.count(),
            superchains: tuning.superchains.clone(),
            warmup: tuning.iterations,
            iterations,
            thin: self.thin(),
            max_depth: config.max_depth,
            step_size: mean(saved.step_sizes.iter().map(|size| size.ln())).exp(),
            inverse_metric: warmup::variances(&saved.metric, chains.dimension()),
            accept_rate: tally.acceptance / (iterations * chains.count()) as f64,
            divergences: tally.divergences,
            gradients: Gradients { warmup: *warmup_gradients, sampling: tally.gradients },
            seconds: Seconds {
                compile: chains.model.compile_seconds() + chains.load_seconds,
                warmup: (elapsed - accounted).max(0.0),
                total: chains.model.compile_seconds() + elapsed,
                ..spent
            },
            history: tuning.history.clone(),
            notes: chains.watch.notes.clone(),
            interrupted: chains.watch.cancelled(),
        }
    }

    /// Notes on how the run ended.
    fn closing_notes(&self, verdict: &Verdict) -> impl Iterator<Item = String> + use<> {
        let (watch, settings, tally) = (&self.chains.watch, self.chains.settings, &self.state.tally);
        let limit = if watch.is_late(Phase::Sampling) { "--max-seconds" } else { "--max-gradients" };
        let short = settings.draws.map_or(verdict.least_ess < settings.target_ess, |draws| tally.draws < draws);
        let stopped = short && watch.is_spent(Phase::Sampling);
        let outside = tally.outside as f64 / (tally.draws * self.chains.count()) as f64;
        let walled = outside > WALL_SHARE && settings.bounds == super::BoundsChoice::Transform;
        let restarts = self.state.tuning.restarts;
        let notes = [
            self.kept.note(),
            (restarts > 0).then(|| format!("warm-up restarted chains {restarts} times from places of negligible mass")),
            stopped.then(|| format!("stopped at {limit}, after {} draws of each chain", tally.draws)),
            walled.then(|| {
                let percent = 100.0 * outside;
                format!("{percent:.0}% of trajectories left the support; bounds on the parameters would be faster")
            }),
        ];
        notes.into_iter().flatten()
    }

    fn into_fit(mut self, source: Source, mut summary: Vec<Summary>, verdict: Verdict) -> Result<Fit> {
        self.commit()?;
        self.closing_notes(&verdict).for_each(|note| self.chains.watch.note(note));
        let mut problems = verdict.problems;
        problems.extend(precision::problem(&mut self.chains)?);
        let mut record = self.record();
        let draws = match self.kept.wide {
            Some(wide) => {
                record.superchains.truncate(wide.draws.chains);
                // Nested R-hat means nothing unless each superchain is left with several chains.
                let whole = wide.draws.chains == record.chains;
                let superchains = if whole { &record.superchains[..] } else { &[] };
                summary.extend(summarize(&wide.draws.columns[summary.len()..], wide.draws.chains, superchains));
                wide.draws
            }
            None => self.kept.main.draws,
        };
        let fit = Fit { source, record, draws, summary, problems };
        self.storage.map(|mut storage| storage.writer.finish(&fit)).transpose()?;
        Ok(fit)
    }

    /// The chains as warm-up left them.
    pub fn into_parts(self) -> (Chains<'a>, Tuning) {
        (self.chains, self.state.tuning)
    }
}

pub(super) fn device_used(chains: &Chains) -> DeviceUsed {
    let kind = if chains.device.kind() == DeviceKind::Cpu { "cpu" } else { "gpu" };
    DeviceUsed { name: chains.device.name(), kind: kind.into() }
}

pub(super) fn sampler_name(sampler: Sampler) -> String {
    format!("{sampler:?}").to_lowercase()
}
