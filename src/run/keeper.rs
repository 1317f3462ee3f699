//! The host's work on each block of draws: computing its columns, holding them and storing them.
//!
//! It needs nothing of the chains, so it can go on while the device makes the next block.

use std::time::Instant;

use super::checkpoint::Checkpoint;
use super::kept::Raw;
use super::storage::Storage;
use crate::draws::Draws;
use crate::ensemble::Block;
use crate::error::Result;
use crate::fit::{Held, Record, Seconds};
use crate::model::{Model, Rejections};

pub(super) struct Keeper {
    pub held: Held,
    pub storage: Option<Storage>,
    pub rejections: Rejections,
}

impl Keeper {
    /// Takes the block that ends at `state`, and adds the time spent to `seconds`. Storing it needs the run's `record`.
    pub fn keep(
        &mut self,
        model: &Model,
        block: &Block,
        state: &Checkpoint,
        record: Option<Record>,
        seconds: &mut Seconds,
    ) -> Result<()> {
        let (started, rows) = (Instant::now(), Vec::from_iter(block.draws()));
        let raw = Raw { first: state.tally.draws - rows.len(), rows, chains: state.chains, seed: state.seed };
        let Some((storage, record)) = self.storage.as_mut().zip(record) else {
            raw.add_to(&mut self.held, model, &mut self.rejections)?;
            seconds.generated += started.elapsed().as_secs_f64();
            return Ok(());
        };
        let mut whole = Draws::new(state.chains, model.columns().len());
        raw.append_to(&mut whole, model, 1, &mut self.rejections)?;
        self.held.copy(&whole, raw.first);
        seconds.generated += started.elapsed().as_secs_f64();
        if storage.hold(whole) {
            seconds.writing += storage.commit(&record, state)?;
        }
        Ok(())
    }
}
