//! The memory plan: which draws a run holds.
//!
//! Normally that is all of them. When they outgrow the memory allowed, every other one is dropped. When the trouble is
//! a great many derived columns, such as `log_lik`, the parameters are held apart and in full, so that the run is judged
//! on them, and the other columns are computed for a thinned sample only. Stored draws are never thinned.

use super::Settings;
use crate::draws::{Draws, Role};
use crate::error::Result;
use crate::model::Model;

/// Numbers for each draw besides the columns.
const STATISTICS: usize = 7;
/// The parameters are held apart unless every column fits for this many draws of each chain.
const USUAL_DRAWS: usize = 32;

/// Consecutive draws of all chains, not yet turned into columns.
pub(super) struct Raw {
    /// The index of the first, among the kept draws.
    pub first: usize,
    /// The statistics, and as columns the unconstrained coordinates.
    pub draws: Draws,
    /// A seed for the generated quantities of each.
    pub keys: Vec<u64>,
}

/// An evenly thinned sample of the draws of the first chains, with the columns up to the end of one block.
pub(super) struct Sample {
    pub draws: Draws,
    /// Holds the draws whose index is a multiple of this.
    pub every: usize,
    up_to: Role,
    /// The most draws of each chain.
    capacity: usize,
}

impl Sample {
    fn new(chains: usize, columns: usize, up_to: Role, bytes: usize) -> Self {
        let capacity = (bytes / (size_of::<f64>() * (columns + STATISTICS) * chains)).max(1);
        Self { draws: Draws::new(chains, columns), every: 1, up_to, capacity }
    }

    /// The most draws that it can hold, over all chains.
    pub fn room(&self) -> usize {
        self.capacity * self.draws.chains
    }

    fn plan(&mut self, draws: usize) {
        let every = draws.div_ceil(self.capacity).next_power_of_two().max(self.every);
        if every > self.every {
            self.draws.thin(every / self.every);
            self.every = every;
        }
    }

    /// This sample's share of a vector of draws of `chains` chains, the first of which has index `first`.
    fn select<T: Copy>(&self, vector: &[T], chains: usize, first: usize) -> Vec<T> {
        let rows = vector.chunks(chains).skip(first.next_multiple_of(self.every) - first).step_by(self.every);
        rows.map(|row| &row[..self.draws.chains]).collect::<Vec<_>>().concat()
    }

    /// This sample's share of `draws`, with only their first `columns` columns.
    fn share(&self, draws: &Draws, columns: usize, first: usize) -> Draws {
        let select = |vector: &Vec<f64>| self.select(vector, draws.chains, first);
        let columns = draws.columns[..columns].iter().map(select).collect();
        Draws { chains: self.draws.chains, columns, statistics: draws.statistics.each_ref().map(select) }
    }

    fn add(&mut self, model: &Model, raw: &Raw) -> Result<()> {
        let keys = self.select(&raw.keys, raw.draws.chains, raw.first);
        if !keys.is_empty() {
            let share = self.share(&raw.draws, raw.draws.columns.len(), raw.first);
            let columns = model.outputs(&share.columns.concat(), &keys, self.up_to)?;
            self.draws.append(Draws { columns, ..share });
        }
        Ok(())
    }

    fn copy(&mut self, whole: &Draws, first: usize) {
        self.draws.append(self.share(whole, self.draws.columns.len(), first));
    }
}

/// The draws in memory.
pub(super) struct Kept {
    /// What the run is judged on: every chain, and every column unless `wide` has them.
    pub main: Sample,
    /// Every column, when there are too many to hold in `main`.
    pub wide: Option<Sample>,
}

impl Kept {
    pub fn new(model: &Model, settings: &Settings, chains: usize) -> Self {
        let columns = model.columns().len();
        let parameters = model.columns().partition_point(|column| column.role == Role::Parameter);
        let wanted = (chains * settings.draws.unwrap_or(USUAL_DRAWS)).max((4.0 * settings.target_ess) as usize);
        let fits = wanted.saturating_mul(size_of::<f64>() * columns) <= settings.memory;
        if fits || columns <= 2 * (parameters + STATISTICS) {
            return Self { main: Sample::new(chains, columns, Role::Generated, settings.memory), wide: None };
        }
        // A few draws from each of fewer chains can still be diagnosed, unlike one draw from all.
        let bytes = settings.memory / 2;
        let fitting = bytes / (size_of::<f64>() * (columns + STATISTICS));
        let wide = Sample::new((fitting / 16).clamp(1, chains), columns, Role::Generated, bytes);
        Self { main: Sample::new(chains, parameters, Role::Parameter, bytes), wide: Some(wide) }
    }

    fn samples(&mut self) -> impl Iterator<Item = &mut Sample> {
        std::iter::once(&mut self.main).chain(&mut self.wide)
    }

    /// Makes room for this many draws of each chain in all.
    pub fn plan(&mut self, draws: usize) {
        self.samples().for_each(|sample| sample.plan(draws));
    }

    /// Computes and holds the columns of those draws that the plan keeps.
    pub fn add(&mut self, model: &Model, raw: &Raw) -> Result<()> {
        self.samples().try_for_each(|sample| sample.add(model, raw))
    }

    /// Holds what the plan keeps of draws whose columns are already computed.
    pub fn copy(&mut self, whole: &Draws, first: usize) {
        self.samples().for_each(|sample| sample.copy(whole, first));
    }

    /// Refills from a stored run. `read` gives every so many of its draws.
    pub fn reload(&mut self, read: impl FnOnce(usize) -> Result<Draws>) -> Result<()> {
        let every = self.samples().map(|sample| sample.every).max().unwrap_or(1);
        let stored = read(every)?;
        for sample in self.samples() {
            sample.every = 1;
            sample.copy(&stored, 0);
            sample.every = every;
        }
        Ok(())
    }

    /// Says what was left out, if anything was.
    pub fn note(&self) -> Option<String> {
        let share = |sample: &Sample| match (sample.every, sample.draws.chains == self.main.draws.chains) {
            (1, true) => None,
            (every, true) => Some(format!("one draw in {every}")),
            (1, false) => Some(format!("the first {} chains", sample.draws.chains)),
            (every, false) => Some(format!("one draw in {every} of the first {} chains", sample.draws.chains)),
        };
        let main = share(&self.main);
        let held = match self.wide.as_ref().and_then(share) {
            Some(wide) => {
                let main = main.unwrap_or_else(|| "every draw".into());
                format!("{wide}, as do the summaries of derived quantities; those of the parameters use {main}")
            }
            None => format!("{}, as do the summaries", main?),
        };
        Some(format!("to save memory, the fit holds {held}; --output stores all draws"))
    }
}
