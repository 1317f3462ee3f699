//! The memory plan: which draws are held, while a run makes them or as a stored one is read.
//!
//! Normally that is all of them. Otherwise the parameters have first claim on the memory, and lose every other draw
//! only when they alone outgrow it. Derived columns that do not fit beside them, such as a large `log_lik`, are held for
//! a thinned sample of the first chains. Stored draws are never thinned.

use std::ops::Range;

use rayon::prelude::*;

use super::summarize;
use crate::diagnostics::Summary;
use crate::draws::{Column, Draws, Role, Share, Statistic, Thinned};
use crate::error::Result;
use crate::threads::SERIAL_VALUES;

/// Each chain has room for this many draws whatever the memory, so that halving leaves the four that the verdict needs.
const LEAST_ROOM: usize = 8;
/// Derived columns are held for fewer chains, rather than for fewer draws of each than this.
const DERIVED_DRAWS: usize = 16;
/// Derived columns get this fraction of the memory even when the parameters have taken it all.
const DERIVED_FRACTION: usize = 16;
/// Where only their summaries are wanted, they get at most this fraction.
const SUMMARIZED_FRACTION: usize = 2;
/// How many times the planned draws a column has room for, as far as this many bytes go.
const SPARE_ROOM: usize = 4;
const SPARE_BYTES: usize = 64 << 20;
/// The most values for which memory is touched ahead of need.
const TOUCHED_VALUES: usize = 1 << 25;

const NOTE_OPENING: &str = "to save memory";

/// The draws in memory.
pub struct Held {
    /// The leading columns, of every chain.
    main: Sample,
    /// The other columns, if there are any.
    derived: Option<Sample>,
    /// How many columns there are up to the end of each block.
    parameters: usize,
    transformed: usize,
    columns: usize,
    memory: usize,
    /// The most of it that derived columns may take.
    derived_memory: usize,
}

/// The draws of one share.
pub struct Sample {
    pub share: Share,
    pub draws: Draws,
}

/// The bytes in one draw of one chain.
fn draw_bytes(columns: usize) -> usize {
    size_of::<f64>() * (columns + Statistic::COUNT)
}

/// The spacing at which `draws` fit in `room`. A power of two can be reached from any smaller one.
fn spacing(draws: usize, room: usize) -> usize {
    draws.div_ceil(room.max(LEAST_ROOM)).next_power_of_two()
}

impl Held {
    /// No draws yet, with room for `memory` bytes of them.
    pub fn new(columns: &[Column], chains: usize, memory: usize) -> Self {
        let parameters = columns.iter().take_while(|column| column.role == Role::Parameter).count();
        let transformed = columns.iter().take_while(|column| column.role != Role::Generated).count();
        let share = Share { columns: 0..columns.len(), chains, every: 1 };
        Self {
            main: Sample { share, draws: Draws::new(chains, columns.len()) },
            derived: None,
            // A program without parameters is run for its other columns.
            parameters: if parameters == 0 { columns.len() } else { parameters },
            transformed,
            columns: columns.len(),
            memory,
            derived_memory: memory,
        }
    }

    /// The same for a caller that wants only the summaries of derived columns, which need fewer draws than their other uses.
    pub fn for_summaries(self) -> Self {
        Self { derived_memory: self.memory / SUMMARIZED_FRACTION, ..self }
    }

    /// The leading columns of every chain, which always include the parameters.
    pub fn draws(&self) -> &Draws {
        &self.main.draws
    }

    /// The other columns.
    pub fn thinned(&self) -> Option<&Draws> {
        self.derived.as_ref().map(|derived| &derived.draws)
    }

    /// The most draws of the parameters that can be held, over all chains.
    pub fn room(&self) -> usize {
        self.room_in_chain() * self.main.share.chains
    }

    /// The same, of each chain.
    pub fn room_in_chain(&self) -> usize {
        (self.memory / (draw_bytes(self.parameters) * self.main.share.chains)).max(LEAST_ROOM)
    }

    /// How many columns would be held for every chain, at this many draws of each.
    pub fn leading_columns(&self, draws: usize) -> usize {
        self.main_share(draws).columns.end
    }

    fn main_share(&self, draws: usize) -> Share {
        let now = &self.main.share;
        let every = spacing(draws, self.room_in_chain()).max(now.every);
        let bytes = |columns: usize| draw_bytes(columns).saturating_mul(now.chains * draws.div_ceil(every));
        let memory = self.memory.min(bytes(self.parameters).saturating_add(self.derived_memory));
        let leading = if bytes(self.columns) <= memory {
            self.columns
        } else if bytes(self.transformed) <= bytes(self.parameters).midpoint(self.memory) {
            self.transformed.max(self.parameters)
        } else {
            self.parameters
        };
        Share { columns: 0..leading.min(now.columns.end), chains: now.chains, every }
    }

    fn derived_share(&self, main: &Share, draws: usize) -> Share {
        let now = self.derived.as_ref().map_or(main, |derived| &derived.share);
        let columns = main.columns.end..self.columns;
        let taken = draw_bytes(main.columns.len()).saturating_mul(main.chains * draws.div_ceil(main.every));
        let bytes = self.memory.saturating_sub(taken).clamp(self.memory / DERIVED_FRACTION, self.derived_memory);
        let fitting = bytes / draw_bytes(columns.len());
        let chains = (fitting / draws.clamp(1, DERIVED_DRAWS)).clamp(1, now.chains);
        Share { columns, chains, every: spacing(draws, fitting / chains).max(now.every).max(main.every) }
    }

    /// Lets go of whatever would not fit at this many draws of each chain.
    fn narrow(&mut self, draws: usize) {
        let main = self.main_share(draws);
        if main.columns.end < self.columns {
            let share = self.derived_share(&main, draws);
            let mut derived = self.main.split_off(main.columns.end);
            derived.narrow(&share);
            if let Some(mut earlier) = self.derived.take() {
                earlier.narrow(&share);
                derived.draws.columns.append(&mut earlier.draws.columns);
            }
            self.derived = Some(derived);
        }
        self.main.narrow(&main);
    }

    /// Makes room for this many draws of each chain in all.
    pub fn plan(&mut self, draws: usize) {
        self.narrow(draws);
        let most = self.memory.min(SPARE_BYTES);
        self.samples().for_each(|sample| sample.reserve(draws, most));
    }

    /// What is held, for whoever adds to it.
    pub fn samples(&mut self) -> impl Iterator<Item = &mut Sample> {
        std::iter::once(&mut self.main).chain(&mut self.derived)
    }

    /// Holds what the plan keeps of a block that has every chain and column, and starts at draw `first`.
    pub fn copy(&mut self, block: &Draws, first: usize) {
        self.samples().for_each(|sample| sample.copy(block, first));
    }

    /// Fills itself from a stored run, with room for `draws` draws of each chain in all.
    pub fn load(&mut self, draws: usize, mut read: impl FnMut(&Share) -> Result<Draws>) -> Result<()> {
        self.narrow(draws);
        self.samples().try_for_each(|sample| read(&sample.share).map(|draws| sample.draws = draws))
    }

    /// The summaries of these columns, each from the draws that are held of it.
    pub fn summarize(&self, columns: Range<usize>, superchains: &[u32]) -> Vec<Summary> {
        let mut summary = Vec::new();
        for Sample { share, draws } in std::iter::once(&self.main).chain(&self.derived) {
            let place = |column: usize| column.clamp(share.columns.start, share.columns.end) - share.columns.start;
            let chosen = &draws.columns[place(columns.start)..place(columns.end)];
            summary.extend(summarize(chosen, draws.chains, superchains));
        }
        summary
    }

    /// Says what was left out, if anything was.
    pub fn note(&self) -> Option<String> {
        let describe = |share: &Share| match (share.every, share.chains == self.main.share.chains) {
            (1, true) => None,
            (every, true) => Some(format!("one draw in {every}")),
            (1, false) => Some(format!("the first {} chains", share.chains)),
            (every, false) => Some(format!("one draw in {every} of the first {} chains", share.chains)),
        };
        let main = describe(&self.main.share);
        let held = match self.derived.as_ref().and_then(|derived| describe(&derived.share)) {
            Some(derived) => {
                let (leading, rest) = match self.main.share.columns.end == self.transformed {
                    true if self.transformed > self.parameters => {
                        ("parameters and transformed parameters", "generated quantities")
                    }
                    true => ("parameters", "generated quantities"),
                    false => ("parameters", "derived columns"),
                };
                format!("{} of the {leading}, and for the {rest} {derived}", main.as_deref().unwrap_or("every draw"))
            }
            None => main?,
        };
        Some(format!("{NOTE_OPENING}, the fit and its summaries hold {held}; a stored run has all draws"))
    }

    /// Whether a note is one that [`Held::note`] gave.
    pub fn is_note(note: &str) -> bool {
        note.starts_with(NOTE_OPENING)
    }

    /// The leading columns, and the others.
    pub fn into_parts(self) -> (Draws, Option<Thinned>) {
        let Sample { share: main, mut draws } = self.main;
        let Some(Sample { share, draws: mut derived }) = self.derived else { return (draws, None) };
        if share.chains == main.chains && share.every == main.every {
            draws.columns.append(&mut derived.columns);
            return (draws, None);
        }
        (draws, Some(Thinned { draws: derived, chains: (0..share.chains).collect(), every: share.every / main.every }))
    }
}

impl Sample {
    /// Gives up the columns from `column` on.
    fn split_off(&mut self, column: usize) -> Sample {
        let columns = self.draws.columns.split_off(column - self.share.columns.start);
        let draws = Draws { chains: self.draws.chains, columns, statistics: self.draws.statistics.clone() };
        Sample { share: Share { columns: column..self.share.columns.end, ..self.share }, draws }
    }

    /// Keeps only the chains and draws of `share`.
    fn narrow(&mut self, share: &Share) {
        if share.chains < self.share.chains || share.every > self.share.every {
            self.draws.narrow(share.chains, share.every / self.share.every);
            // Where only the spacing has grown, the next draws will fill the room again.
            if share.chains < self.share.chains || share.columns != self.share.columns {
                self.draws.vectors_mut().for_each(Vec::shrink_to_fit);
            }
        }
        self.share = share.clone();
    }

    /// Spare room is added while the whole is within `memory`, since a run often draws more than it first planned to.
    fn reserve(&mut self, draws: usize, memory: usize) {
        let wanted = draws.div_ceil(self.share.every) * self.draws.chains;
        let room = (SPARE_ROOM * wanted).min(memory / draw_bytes(self.draws.columns.len())).max(wanted);
        let cramped = self.draws.vectors_mut().filter(|vector| vector.capacity() < wanted);
        cramped.for_each(|vector| vector.reserve_exact(room - vector.len()));
        // Most of the time that it takes to hold a draw goes on the first touch of its memory, which threads can share.
        let touched = wanted.min(TOUCHED_VALUES / self.draws.vector_count());
        let vectors = Vec::from_iter(self.draws.vectors_mut()).into_par_iter();
        vectors.with_min_len(SERIAL_VALUES / touched.max(1)).for_each(|vector| {
            let held = vector.len();
            vector.resize(touched.max(held), 0.0);
            vector.truncate(held);
        });
    }

    fn copy(&mut self, block: &Draws, first: usize) {
        let Share { columns, chains, every } = self.share.clone();
        for (vector, more) in self.draws.vectors_mut().zip(block.statistics.iter().chain(&block.columns[columns])) {
            let rows = more.chunks(block.chains).zip(first..);
            rows.filter(|(_, index)| index.is_multiple_of(every)).for_each(|(row, _)| vector.extend(&row[..chains]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHAINS: usize = 8;

    fn columns(parameters: usize, transformed: usize, generated: usize) -> Vec<Column> {
        let roles = [(Role::Parameter, parameters), (Role::Transformed, transformed), (Role::Generated, generated)];
        let roles = roles.into_iter().flat_map(|(role, count)| std::iter::repeat_n(role, count));
        roles.map(|role| Column { name: String::new(), role, integer: false }).collect()
    }

    fn value(column: usize, draw: usize, chain: usize) -> f64 {
        ((column * 10_000 + draw) * CHAINS + chain) as f64
    }

    fn block(columns: usize, draws: Range<usize>) -> Draws {
        let vector =
            |column| draws.clone().flat_map(|draw| (0..CHAINS).map(move |at| value(column, draw, at))).collect();
        Draws { chains: CHAINS, columns: (0..columns).map(vector).collect(), statistics: std::array::from_fn(vector) }
    }

    /// Every value is in its place, however the plan changed as the run grew.
    #[test]
    fn parameters_are_thinned_only_when_they_alone_outgrow_the_memory() {
        let columns = columns(3, 20, 200);
        for memory in [0, 20_000, 100_000, 300_000, 1_000_000, 5_000_000, usize::MAX] {
            let mut held = Held::new(&columns, CHAINS, memory);
            let mut done = 0;
            for goal in [10, 37, 150, 380] {
                held.plan(goal);
                held.copy(&block(columns.len(), done..goal), done);
                done = goal;
            }
            let fits = draw_bytes(3) * CHAINS * done <= memory;
            assert_eq!(held.draws().len() == done, fits, "{memory}");
            let mut bytes = 0;
            for Sample { share, draws } in held.samples() {
                assert_eq!((draws.len(), draws.columns.len()), (done.div_ceil(share.every), share.columns.len()));
                for (column, vector) in share.columns.clone().zip(&draws.columns) {
                    let expected = |at: usize| value(column, at / share.chains * share.every, at % share.chains);
                    assert_eq!(*vector, Vec::from_iter((0..draws.len() * share.chains).map(expected)));
                }
                bytes += draw_bytes(share.columns.len()) * draws.len() * share.chains;
            }
            assert!(memory < 300_000 || bytes <= memory, "{bytes} of {memory}");
        }
    }
}
