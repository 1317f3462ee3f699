//! The memory plan: which draws a run holds.
//!
//! Normally that is all of them. When they outgrow the memory allowed, every other one is dropped. When the trouble is
//! a great many derived columns, such as `log_lik`, the parameters are held apart and in full, so that the run is judged
//! on them, and the other columns are computed for a thinned sample only. Stored draws are never thinned.

use rayon::prelude::*;

use super::Settings;

use crate::draws::{Draws, Role};
use crate::ensemble::{Draw, Ending};
use crate::error::Result;
use crate::model::Model;
use crate::threads::SERIAL_VALUES;

/// Numbers for each draw besides the columns.
const STATISTICS: usize = 7;
/// The parameters are held apart unless every column fits for this many draws of each chain.
const USUAL_DRAWS: usize = 32;
/// How many times the planned draws a column has room for.
const SPARE_ROOM: usize = 4;
/// The most values for which memory is touched ahead of need.
const TOUCHED_VALUES: usize = 1 << 25;

/// Consecutive draws of all chains, as the kernel made them.
pub(super) struct Raw<'a> {
    /// The index of the first, among the kept draws.
    pub first: usize,
    pub rows: Vec<Draw<'a>>,
    pub chains: usize,
    pub seed: u64,
}

impl Raw<'_> {
    /// Adds those whose index is a multiple of `every` to `draws`, for as many chains and columns as it has.
    pub fn append_to(&self, draws: &mut Draws, model: &Model, every: usize) -> Result<()> {
        let chosen = self.rows.iter().zip(self.first..).filter(|(_, index)| index.is_multiple_of(every));
        let (rows, indices): (Vec<Draw>, Vec<usize>) = chosen.unzip();
        let (chains, offset) = (draws.chains, model.density_offset());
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
        if keys.is_empty() { Ok(()) } else { model.append_outputs(&positions, &keys, &mut draws.columns) }
    }
}

/// The seed of one draw's generated quantities, by SplitMix64.
fn key(seed: u64, point: usize) -> u64 {
    let mix = |z: u64| {
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    };
    mix(mix(seed).wrapping_add((point as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

/// An evenly thinned sample of the draws of the first chains, with the leading columns.
pub(super) struct Sample {
    pub draws: Draws,
    /// Holds the draws whose index is a multiple of this.
    pub every: usize,
    /// The most draws of each chain.
    capacity: usize,
}

impl Sample {
    fn new(chains: usize, columns: usize, bytes: usize) -> Self {
        let capacity = (bytes / (size_of::<f64>() * (columns + STATISTICS) * chains)).max(1);
        Self { draws: Draws::new(chains, columns), every: 1, capacity }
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
        // Room that is never touched costs nothing, and a run often draws more than it first planned to.
        let (wanted, chains) = (draws.div_ceil(every), self.draws.chains);
        let room = (SPARE_ROOM * wanted).min(self.capacity).max(wanted) * chains;
        let cramped = self.draws.vectors_mut().filter(|vector| vector.capacity() < wanted * chains);
        cramped.for_each(|vector| vector.reserve_exact(room - vector.len()));
        // Most of the time that it takes to hold a draw goes on the first touch of its memory, which threads can share.
        let touched = (wanted * chains).min(TOUCHED_VALUES / (self.draws.columns.len() + STATISTICS));
        let vectors = Vec::from_iter(self.draws.vectors_mut()).into_par_iter();
        vectors.with_min_len(SERIAL_VALUES / touched.max(1)).for_each(|vector| {
            let held = vector.len();
            vector.resize(touched.max(held), 0.0);
            vector.truncate(held);
        });
    }

    /// Takes its share of `block`, whose draws are `spacing` apart from index `first`.
    fn copy(&mut self, block: &Draws, first: usize, spacing: usize) {
        let (chains, every) = (self.draws.chains, self.every);
        for (vector, more) in self.draws.vectors_mut().zip(block.vectors()) {
            let rows = more.chunks(block.chains).zip((first..).step_by(spacing));
            rows.filter(|(_, index)| index.is_multiple_of(every)).for_each(|(row, _)| vector.extend(&row[..chains]));
        }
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
        let parameters = model.columns_up_to(Role::Parameter);
        let wanted = (chains * settings.draws.unwrap_or(USUAL_DRAWS)).max((4.0 * settings.target_ess) as usize);
        let fits = wanted.saturating_mul(size_of::<f64>() * columns) <= settings.memory;
        if fits || columns <= 2 * (parameters + STATISTICS) {
            return Self { main: Sample::new(chains, columns, settings.memory), wide: None };
        }
        // A few draws from each of fewer chains can still be diagnosed, unlike one draw from all.
        let bytes = settings.memory / 2;
        let fitting = bytes / (size_of::<f64>() * (columns + STATISTICS));
        let wide = Sample::new((fitting / 16).clamp(1, chains), columns, bytes);
        Self { main: Sample::new(chains, parameters, bytes), wide: Some(wide) }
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
        self.samples().try_for_each(|sample| raw.append_to(&mut sample.draws, model, sample.every))
    }

    /// Holds what the plan keeps of draws whose columns are already computed.
    pub fn copy(&mut self, whole: &Draws, first: usize) {
        self.samples().for_each(|sample| sample.copy(whole, first, 1));
    }

    /// Refills from a stored run. `read` gives every so many of its draws.
    pub fn reload(&mut self, read: impl FnOnce(usize) -> Result<Draws>) -> Result<()> {
        let every = self.samples().map(|sample| sample.every).max().unwrap_or(1);
        let stored = read(every)?;
        for sample in self.samples() {
            sample.every = every;
            sample.copy(&stored, 0, every);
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
