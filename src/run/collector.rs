//! The host's work on each block of draws: computing its columns, holding them and storing them.
//!
//! It needs nothing of the chains, so it can go on while the device makes the next block.

use std::time::Instant;

use super::state::State;
use super::storage::Storage;
use super::{Settings, hurry};
use crate::draws::{Draws, Share, Statistic, Thinned, key};
use crate::ensemble::{Block, Draw, Ending};
use crate::error::Result;
use crate::fit::{Fit, Held, Record, Sample, Seconds};
use crate::model::{Model, Rejections};

pub(super) struct Collector<'a> {
    pub held: Held,
    /// The draws whose generated quantities were rejected.
    pub rejections: Rejections,
    storage: Option<&'a mut Storage>,
    /// The draws of each chain in the last block, and the time that their columns took.
    last_draws: usize,
    last_seconds: f64,
}

impl<'a> Collector<'a> {
    pub fn new(model: &Model, chains: usize, settings: &Settings, storage: Option<&'a mut Storage>) -> Self {
        Self {
            held: nothing_held(model, chains, settings),
            rejections: Rejections::default(),
            storage,
            last_draws: 0,
            last_seconds: 0.0,
        }
    }

    pub fn stores(&self) -> bool {
        self.storage.is_some()
    }

    /// The most draws of each chain that it should be given at once.
    pub fn block_draws(&self) -> usize {
        hurry::block_draws(self.held.draws().chains, self.last_draws, self.last_seconds)
    }

    /// Takes up the stored draws, with room for `goal` draws of each chain in all.
    pub fn load(&mut self, goal: usize) -> Result<()> {
        self.storage.as_mut().map_or(Ok(()), |storage| self.held.load(goal, |share| storage.writer.read(share)))
    }

    /// Takes the block that ends at `state`, and adds the time spent to `seconds`. Storing it needs the run's `record`.
    pub fn collect(
        &mut self,
        model: &Model,
        block: &Block,
        state: &State,
        record: Option<Record>,
        seconds: &mut Seconds,
    ) -> Result<()> {
        let started = Instant::now();
        let rows = Vec::from_iter(block.draws());
        let first = state.tally.draws - rows.len();
        let raw = RawDraws { first, rows, chains: state.config.chains, seed: state.config.seed };
        let mut is_due = false;
        if let Some(storage) = &mut self.storage {
            let mut whole = Draws::new(raw.chains, model.columns().len());
            raw.append_to(&mut whole, model, 1, &mut self.rejections)?;
            self.held.copy(&whole, first);
            is_due = storage.hold(whole);
        } else {
            raw.add_to(&mut self.held, model, &mut self.rejections)?;
        }
        self.last_draws = raw.rows.len();
        self.last_seconds = started.elapsed().as_secs_f64();
        seconds.generated += self.last_seconds;
        if let Some(record) = record.filter(|_| is_due) {
            seconds.writing += self.commit(&record, state)?;
        }
        Ok(())
    }

    /// Stores the draws that are waiting, and returns the seconds taken.
    pub fn commit(&mut self, record: &Record, state: &State) -> Result<f64> {
        self.storage.as_mut().map_or(Ok(0.0), |storage| storage.commit(record, state))
    }

    /// Forgets the draws so far.
    pub fn discard(&mut self, model: &Model, settings: &Settings) {
        self.held = nothing_held(model, self.held.draws().chains, settings);
        self.rejections = Rejections::default();
        self.storage.iter_mut().for_each(|storage| storage.discard());
    }

    /// Makes room for another number of chains, before any has drawn.
    pub fn recount(&mut self, model: &Model, chains: usize, settings: &Settings) {
        *self = Self::new(model, chains, settings, self.storage.take());
    }

    /// Hands the draws over to a fit, and stores its verdict.
    pub fn finish(self, fit: impl FnOnce(Draws, Option<Thinned>) -> Fit) -> Result<Fit> {
        let (draws, thinned) = self.held.into_parts();
        let fit = fit(draws, thinned);
        self.storage.map(|storage| storage.writer.finish(&fit)).transpose()?;
        Ok(fit)
    }
}

fn nothing_held(model: &Model, chains: usize, settings: &Settings) -> Held {
    let held = Held::new(model.columns(), chains, settings.memory);
    if settings.summaries_only { held.for_summaries() } else { held }
}

/// Consecutive draws of all chains, as the kernel made them.
struct RawDraws<'a> {
    /// The index of the first, among the kept draws.
    first: usize,
    rows: Vec<Draw<'a>>,
    chains: usize,
    seed: u64,
}

impl RawDraws<'_> {
    /// Computes and holds those that the memory plan keeps.
    fn add_to(&self, held: &mut Held, model: &Model, rejections: &mut Rejections) -> Result<()> {
        for Sample { share: Share { columns, every, .. }, draws } in held.samples() {
            if columns.start == 0 {
                self.append_to(draws, model, *every, rejections)?;
                continue;
            }
            // The kernel computes a column only with all that come before it.
            let mut block = Draws::new(draws.chains, columns.end);
            self.append_to(&mut block, model, *every, rejections)?;
            block.columns.drain(..columns.start);
            draws.vectors_mut().zip(block.vectors()).for_each(|(vector, more)| vector.extend(more));
        }
        Ok(())
    }

    /// Adds those whose index is a multiple of `every` to `draws`, for as many chains and columns as it has.
    fn append_to(&self, draws: &mut Draws, model: &Model, every: usize, rejections: &mut Rejections) -> Result<()> {
        let chosen = self.rows.iter().zip(self.first..).filter(|(_, index)| index.is_multiple_of(every));
        let (rows, indices): (Vec<Draw>, Vec<usize>) = chosen.unzip();
        let chains = draws.chains;
        let offset = model.density_offset();
        for row in &rows {
            let [log_density, acceptance, step_size, depth, steps, diverging, energy] = &mut draws.statistics;
            log_density.extend(row.log_densities()[..chains].iter().map(|value| value + offset));
            acceptance.extend(&row.acceptances()[..chains]);
            step_size.extend(&row.step_sizes()[..chains]);
            depth.extend(&row.depths()[..chains]);
            steps.extend(&row.steps()[..chains]);
            diverging.extend(row.endings().take(chains).map(|ending| f64::from(ending == Ending::Diverged)));
            energy.extend(row.energies()[..chains].iter().map(|value| value - offset));
        }
        let coordinates = model.coordinates();
        let mut positions = Vec::with_capacity(coordinates * rows.len() * chains);
        for index in 0..coordinates {
            rows.iter().for_each(|row| positions.extend(&row.positions()[index * self.chains..][..chains]));
        }
        let points = indices.iter().flat_map(|index| (index * self.chains..).take(chains));
        let keys: Vec<u64> = points.map(|point| key(self.seed, point)).collect();
        if !keys.is_empty() {
            let changes = model.append_outputs(&positions, &keys, &mut draws.columns, rejections)?;
            let log_densities = draws.statistics[Statistic::LogDensity as usize].iter_mut();
            log_densities.rev().zip(changes.iter().rev()).for_each(|(log_density, change)| *log_density -= change);
        }
        Ok(())
    }
}
