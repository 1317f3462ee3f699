//! The course of a run: warm up, draw, look, and then stop, draw more or start over.

use std::time::Instant;

use super::chains::Chains;
use super::checkpoint::Checkpoint;
use super::keeper::Keeper;
use super::stopping::{self, Next};
use super::storage::Storage;
use super::warmup::{self, Retune, Tuning};
use super::{Phase, audit, init, precision};
use crate::diagnostics::{Summary, mean};
use crate::draws::Role;
use crate::ensemble::{Advance, Block};
use crate::error::{Error, Result};
use crate::exec::DeviceKind;
use crate::fit::{DeviceUsed, Fit, Gradients, Held, Limit, Record, Seconds, Source};
use crate::verdict::{self, Verdict};

/// The bytes of draws and the operations that one block aims at. Neither affects the draws.
const BLOCK_BYTES: usize = 16 << 20;
/// The CPU has no round trip to amortise, and a block that stays in its cache is faster.
const CPU_BLOCK_BYTES: usize = 1 << 20;
const BLOCK_OPERATIONS: f64 = 4e9;
/// The draws of each chain that a run usually makes at least.
const USUAL_DRAWS: usize = 32;
/// The share of trajectories ending at an undeclared wall that is worth a note.
const WALL_SHARE: f64 = 0.01;

pub(super) struct Run<'a> {
    chains: Chains<'a>,
    state: Checkpoint,
    keeper: Keeper,
    seconds: Seconds,
}

impl<'a> Run<'a> {
    pub fn new(chains: Chains<'a>, state: Checkpoint, storage: Option<Storage>) -> Self {
        let held = Held::new(chains.model.columns(), chains.count(), chains.settings.memory);
        Self {
            chains,
            state,
            keeper: Keeper { held, storage, rejections: Default::default() },
            seconds: Seconds::default(),
        }
    }

    /// Starts the chains and warms them up.
    pub fn begin(&mut self) -> Result<()> {
        if let Some(note) = self.chains.model.instance().program().note() {
            self.chains.watch.note(note);
        }
        let Chains { model, settings, device, watch, .. } = &mut self.chains;
        super::placement::note(model, settings, device).into_iter().for_each(|note| watch.note(note));
        init::initialize(&mut self.chains)?;
        self.warm_up(None)
    }

    /// Goes on from the checkpoint, with the stored draws.
    pub fn resume(&mut self, notes: Vec<String>) -> Result<()> {
        let Self { chains, state, keeper: Keeper { held, storage, .. }, .. } = self;
        chains.restore(&state.saved)?;
        chains.watch.notes = notes;
        chains.watch.progress.gradients = state.warmup_gradients + state.tally.gradients;
        state.goal = chains.settings.draws.unwrap_or(state.goal).max(state.tally.draws);
        storage.as_mut().map_or(Ok(()), |storage| held.load(state.goal, |share| storage.writer.read(share)))
    }

    /// Draws until the run should stop.
    pub fn finish(mut self, source: Source) -> Result<Fit> {
        loop {
            self.draw()?;
            let (summary, verdict, next) = self.look();
            match next {
                Next::Stop => return self.into_fit(source, summary, verdict),
                Next::Extend(goal) => self.state.goal = goal,
                Next::Retune(retune) => self.start_over(retune)?,
            }
        }
    }

    /// Judges the draws. Where most columns are derived, they are summarised only if the parameters would let the run stop.
    fn look(&mut self) -> (Vec<Summary>, Verdict, Next) {
        let (started, record) = (Instant::now(), self.record());
        let Self { chains, state, keeper: Keeper { held, .. }, seconds } = self;
        let columns = chains.model.columns();
        let wanted = stopping::wanted_ess(chains, held.room());
        let over = chains.watch.cancelled() || chains.watch.is_spent(Phase::Sampling);
        let (parameters, all) = (chains.model.columns_up_to(Role::Parameter), columns.len());
        let mut end = if over || all <= 2 * parameters { all } else { parameters };
        let mut summary = Vec::new();
        loop {
            summary.extend(held.summarize(summary.len()..end, &state.tuning.superchains));
            let verdict = verdict::examine(columns, held.draws(), held.thinned(), &summary, &record);
            let mut attempts = state.attempts.clone();
            let next = if over {
                Next::Stop
            } else {
                attempts.next(chains, &state.tuning, &verdict, state.tally.draws, wanted)
            };
            if next != Next::Stop {
                state.attempts = attempts;
            } else if std::mem::replace(&mut end, all) < all {
                continue;
            }
            chains.watch.progress.ess = Some(verdict.least_ess).filter(|ess| ess.is_finite());
            seconds.diagnostics += started.elapsed().as_secs_f64();
            return (summary, verdict, next);
        }
    }

    fn start_over(&mut self, retune: Retune) -> Result<()> {
        self.keeper.storage.as_mut().map(Storage::discard).transpose()?;
        self.keeper.held = Held::new(self.chains.model.columns(), self.chains.count(), self.chains.settings.memory);
        self.keeper.rejections = Default::default();
        self.state.tuning.iterations += std::mem::take(&mut self.state.tally).draws * self.thin();
        self.warm_up(Some(retune))
    }

    fn warm_up(&mut self, retune: Option<Retune>) -> Result<()> {
        let Self { chains, state, .. } = self;
        warmup::run(chains, &mut state.tuning, retune)?;
        let wanted = stopping::wanted_ess(chains, self.keeper.held.room());
        let usual = USUAL_DRAWS.max((4.0 * wanted) as usize / chains.count());
        state.tuning.thin = stopping::thinning(chains, &state.tuning, self.keeper.held.leading_columns(usual), wanted);
        state.saved = chains.save()?;
        (state.sampler, state.precision) = (chains.config().sampler, chains.config().precision);
        state.warmup_gradients = chains.watch.progress.gradients;
        state.goal = stopping::first_goal(chains, &state.tuning, wanted);
        // Draws that were discarded count as warm-up.
        self.seconds = Seconds { warmup: chains.watch.seconds() - chains.load_seconds, ..Seconds::default() };
        Ok(())
    }

    fn thin(&self) -> usize {
        self.state.tuning.thin
    }

    /// Draws until the goal, a cancellation, or the end of the time or the budget.
    fn draw(&mut self) -> Result<()> {
        let (thin, model, most) = (self.thin(), self.chains.model, self.block_draws());
        self.seconds.generated += timed(|| self.keeper.held.plan(self.state.goal)).1;
        self.chains.watch.enter(Phase::Sampling, self.state.tally.draws * thin, Some(self.state.goal * thin));
        // The CPU's threads are busy with the chains, and gain only when there is a disk to wait for.
        let overlaps = self.chains.device.kind() != DeviceKind::Cpu || self.keeper.storage.is_some();
        let mut pending: Option<Block> = None;
        loop {
            // A run that is out of time still makes one draw, so that there is something to give a verdict on.
            let late = self.chains.watch.is_late(Phase::Sampling);
            let steps =
                self.state.tuning.steps(&self.chains, self.draws_left().min(if late { 1 } else { most }) * thin);
            let (first_iteration, record) =
                (self.chains.iteration(), self.keeper.storage.as_ref().map(|_| self.record()));
            let Self { chains, state, keeper, seconds } = self;
            let advance = Advance { skip: thin - 1, thin, ..state.tuning.advance(&steps) };
            let keep = || pending.take().map_or(Ok(()), |block| keeper.keep(model, &block, state, record, seconds));
            let make = || (!steps.is_empty()).then(|| timed(|| chains.advance(&advance, !late)));
            let Some((block, spent)) = beside(keep, make, overlaps)? else { break };
            let block = block?;
            seconds.sampling += spent;
            state.count(&block, block.iterations == steps.len(), first_iteration);
            // Storing a block without draws would replace an earlier result with nothing.
            pending = Some(block).filter(|block| block.draws().len() > 0);
        }
        if self.state.tally.draws == 0 { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// The draws of each chain that may yet be made before the next look.
    fn draws_left(&self) -> usize {
        let (watch, made) = (&self.chains.watch, self.state.tally.draws);
        if watch.cancelled() || (made > 0 && watch.is_spent(Phase::Sampling)) { 0 } else { self.state.goal - made }
    }

    /// The most draws of each chain in one block.
    fn block_draws(&self) -> usize {
        let (model, count) = (self.chains.model, self.chains.count());
        let columns =
            if self.keeper.storage.is_some() { model.columns().len() } else { self.keeper.held.draws().columns.len() };
        let bytes = if self.chains.device.kind() == DeviceKind::Cpu { CPU_BLOCK_BYTES } else { BLOCK_BYTES };
        let fitting = bytes / (size_of::<f64>() * count * (columns + self.chains.coordinates() + 8));
        // Enough draws at a time to fill the lanes that compute their columns.
        let fitting = fitting.max(128 / count);
        let steps = self.state.tuning.mean_steps * (self.thin() * count.clamp(16, 256)) as f64;
        let affordable = (BLOCK_OPERATIONS / (steps * super::placement::step_cost(model))) as usize;
        fitting.min(affordable).clamp(1, 4096)
    }

    fn record(&self) -> Record {
        let (chains, config) = (&self.chains, self.chains.config());
        let Checkpoint { tuning, tally, saved, warmup_gradients, .. } = &self.state;
        let iterations = tally.draws * self.thin();
        Record {
            seeds: vec![config.seed],
            settings: serde_json::to_value(chains.settings).unwrap_or_default(),
            device: device_used(chains),
            precision: config.precision.name().into(),
            sampler: config.sampler.name().into(),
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
                total: chains.model.compile_seconds() + chains.watch.seconds(),
                ..self.seconds
            },
            history: tuning.history.clone(),
            notes: chains.watch.notes.clone(),
            interrupted: chains.watch.cancelled(),
            limit: tuning.limit,
        }
    }

    /// The limit that ended sampling before its goal, if one did.
    fn sampling_limit(&self, verdict: &Verdict) -> Option<Limit> {
        let settings = self.chains.settings;
        let unfinished = verdict.least_ess < settings.target_ess || !verdict.rhat_is_low;
        let short = settings.draws.map_or(unfinished, |draws| self.state.tally.draws < draws);
        self.chains.watch.reached(Phase::Sampling).filter(|_| short)
    }

    /// Notes on how the run ended.
    fn closing_notes(&self, verdict: &Verdict) -> impl Iterator<Item = String> + use<> {
        let (watch, settings, tally) = (&self.chains.watch, self.chains.settings, &self.state.tally);
        let limit = if watch.is_late(Phase::Sampling) { "--max-seconds" } else { "--max-gradients" };
        let stopped = self.sampling_limit(verdict).is_some();
        let outside = tally.outside as f64 / (tally.draws * self.chains.count()) as f64;
        let walled = outside > WALL_SHARE && settings.bounds == super::BoundsChoice::Transform;
        let restarts = self.state.tuning.restarts;
        let notes = [
            self.keeper.held.note(),
            (restarts > 0).then(|| format!("warm-up restarted chains {restarts} times from places of negligible mass")),
            stopped.then(|| format!("stopped at {limit}, after {} draws of each chain", tally.draws)),
            walled.then(|| {
                let percent = 100.0 * outside;
                format!("{percent:.0}% of trajectories left the support; bounds on the parameters would be faster")
            }),
        ];
        notes.into_iter().flatten()
    }

    fn into_fit(mut self, source: Source, summary: Vec<Summary>, verdict: Verdict) -> Result<Fit> {
        let limit = self.sampling_limit(&verdict).or(self.state.tuning.limit);
        let record = Record { limit, ..self.record() };
        if let Some(storage) = &mut self.keeper.storage {
            self.seconds.writing += storage.commit(&record, &self.state)?;
        }
        self.closing_notes(&verdict).for_each(|note| self.chains.watch.note(note));
        let mut findings = verdict.findings;
        findings.extend(precision::problem(&mut self.chains)?);
        let (points, config) = (self.chains.points()?, self.chains.config());
        let report = audit::last_draws(self.chains.model, &points, config.precision, config.seed)?;
        findings.extend(report.finding);
        self.keeper.rejections.notes().chain(report.note).for_each(|note| self.chains.watch.note(note));
        let record = Record { limit, ..self.record() };
        let problems = verdict::word(findings, &source, &record);
        let (draws, thinned) = self.keeper.held.into_parts();
        let fit = Fit { source, record, draws, thinned, summary, problems };
        self.keeper.storage.map(|mut storage| storage.writer.finish(&fit)).transpose()?;
        Ok(fit)
    }

    /// The chains as warm-up left them.
    pub fn into_parts(self) -> (Chains<'a>, Tuning) {
        (self.chains, self.state.tuning)
    }
}

/// Does both jobs: the first on another thread if `overlap`, and otherwise before the second.
fn beside<T>(job: impl FnOnce() -> Result<()> + Send, own: impl FnOnce() -> T, overlap: bool) -> Result<T> {
    if !overlap {
        return job().map(|()| own());
    }
    let mut outcome = Ok(());
    let value = rayon::in_place_scope(|scope| {
        scope.spawn(|_| outcome = job());
        own()
    });
    outcome.map(|()| value)
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    (work(), started.elapsed().as_secs_f64())
}

pub(super) fn device_used(chains: &Chains) -> DeviceUsed {
    let kind = if chains.device.kind() == DeviceKind::Cpu { "cpu" } else { "gpu" };
    DeviceUsed { name: chains.device.name(), kind: kind.into() }
}
