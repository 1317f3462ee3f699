//! Checks the host's reads and writes against the memory that a kernel declared.

use std::ops::Range;

use super::{ExecError, Fetch, Kernel};

/// A GPU keeps `control` in a uniform buffer, with two words of its own.
const MOST_CONTROL_WORDS: usize = super::gpu::UNIFORM_BYTES / 4 - 2;

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub chains: usize,
    pub slots: usize,
    pub words: usize,
}

impl Shape {
    pub(super) fn new(kernel: &Kernel, chains: usize) -> Self {
        Self { chains, slots: kernel.state_slots, words: kernel.state_words }
    }

    /// The slots or words that `values` values fill, from `first`.
    pub(super) fn rows(&self, first: usize, values: usize) -> Result<Range<usize>, ExecError> {
        if values.is_multiple_of(self.chains) {
            return Ok(first..first.saturating_add(values / self.chains));
        }
        Err(ExecError::OutOfRange(format!("{values} values do not divide among {} chains", self.chains)))
    }

    pub(super) fn check_state(&self, slots: &Range<usize>) -> Result<(), ExecError> {
        check("state slots", slots, self.slots)
    }

    pub(super) fn check_dispatch(&self, control: &[u32], fetch: &Fetch) -> Result<(), ExecError> {
        check("control words", &(0..control.len()), MOST_CONTROL_WORDS)?;
        fetch.state.iter().try_for_each(|slots| self.check_state(slots))?;
        fetch.words.iter().try_for_each(|words| self.check_words(words))
    }

    pub(super) fn check_words(&self, words: &Range<usize>) -> Result<(), ExecError> {
        check("words", words, self.words)
    }
}

fn check(what: &str, range: &Range<usize>, length: usize) -> Result<(), ExecError> {
    if range.start <= range.end && range.end <= length {
        return Ok(());
    }
    Err(ExecError::OutOfRange(format!("{what} {range:?} of {length}")))
}
