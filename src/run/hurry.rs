//! Keeps the host's work in pieces short enough that a deadline or a cancellation is soon heeded.

use std::ops::Range;
use std::time::Instant;

use crate::diagnostics::{Summary, summarize};
use crate::fit::Held;

/// The time that computing the columns of one block should take at most. Two blocks are pending when a run stops.
const BLOCK_SECONDS: f64 = 0.2;
/// The draws, over all chains, of a block whose cost is not known yet: one batch of the kernel for the columns.
const TRIAL_DRAWS: usize = 512;
/// The values that are summarised between asking whether to stop.
const BATCH_VALUES: usize = 1 << 24;
/// The time that the rest of the summary may take once the run must stop.
const SUMMARY_SECONDS: f64 = 0.5;
/// The fewest draws of each chain that have a split R-hat.
const FEWEST_DRAWS: usize = 4;

/// The most draws of each chain in a block, when the columns of this many `collected` draws took these `seconds`.
/// The draws do not depend on it.
pub(super) fn block_draws(chains: usize, collected: usize, seconds: f64) -> usize {
    match collected {
        0 => TRIAL_DRAWS.div_ceil(chains),
        _ => ((BLOCK_SECONDS * collected as f64 / seconds) as usize).max(1),
    }
}

/// The summaries of the leading columns.
#[derive(Default)]
pub(super) struct Summaries {
    pub rows: Vec<Summary>,
    /// How many of them, the last ones, are from only the latest draws.
    pub hurried: usize,
}

impl Summaries {
    /// Says how many were hurried, if any were.
    pub fn note(&self) -> Option<String> {
        let hurried = self.hurried;
        (hurried > 0)
            .then(|| format!("to stop in time, the last {hurried} columns were summarised from their latest draws"))
    }

    /// Adds those up to column `end`. Once `stop` says so, they use as many of the latest draws as there is time for.
    pub fn extend(&mut self, held: &Held, end: usize, superchains: &[u32], stop: impl Fn() -> bool) {
        let batch = BATCH_VALUES.div_ceil((held.draws().len() * held.draws().chains).max(1));
        while self.rows.len() < end {
            let started = Instant::now();
            let columns = self.rows.len()..end.min(self.rows.len() + batch);
            let rest = columns.end..end;
            self.rows.extend(held.summarize(columns.clone(), superchains));
            let seconds_left = started.elapsed().as_secs_f64() * values(held, &rest) / values(held, &columns);
            if seconds_left > SUMMARY_SECONDS && stop() {
                self.hurried = rest.len();
                self.rows.extend(from_latest_draws(held, rest, superchains, SUMMARY_SECONDS / seconds_left));
            }
        }
    }
}

fn values(held: &Held, columns: &Range<usize>) -> f64 {
    let vectors = held.draws().columns.iter().chain(held.thinned().into_iter().flat_map(|thinned| &thinned.columns));
    vectors.take(columns.end).skip(columns.start).map(Vec::len).sum::<usize>() as f64
}

fn from_latest_draws(held: &Held, columns: Range<usize>, superchains: &[u32], share: f64) -> Vec<Summary> {
    let mut rows = Vec::new();
    let mut first = 0;
    for draws in std::iter::once(held.draws()).chain(held.thinned()) {
        let kept = ((share * draws.len() as f64) as usize).max(FEWEST_DRAWS);
        let start = draws.len().saturating_sub(kept) * draws.chains;
        let chosen = (first..).zip(&draws.columns).filter(|(column, _)| columns.contains(column));
        let latest: Vec<&[f64]> = chosen.map(|(_, values)| &values[start..]).collect();
        rows.extend(summarize(
            &latest,
            draws.chains,
            if draws.chains == superchains.len() { superchains } else { &[] },
        ));
        first += draws.columns.len();
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::draws::{Column, Draws, Role};

    #[test]
    fn blocks_shrink_when_their_columns_are_slow() {
        assert_eq!([0.001, 0.4, 100.0].map(|seconds| block_draws(32, 16, seconds)), [3200, 8, 1]);
    }

    #[test]
    fn a_hurried_summary_is_of_the_latest_draws() {
        let column = Column { name: String::new(), role: Role::Parameter, integer: false };
        let mut held = Held::new(&vec![column; 3], 2, usize::MAX);
        let mut draws = Draws::new(2, 3);
        draws.vectors_mut().for_each(|vector| vector.extend((0..200).map(f64::from)));
        held.copy(&draws, 0);
        let least = |share| Vec::from_iter(from_latest_draws(&held, 1..3, &[], share).iter().map(|row| row.min));
        assert_eq!([least(0.25), least(0.0)], [[150.0; 2], [192.0; 2]]);
    }
}
