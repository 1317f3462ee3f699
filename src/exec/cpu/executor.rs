//! The memory of a kernel on the CPU, and its dispatch over threads.
//!
//! Spare lanes of the last block copy the last chain, so that a block always starts with every lane active.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::engine::Engine;
use super::layout::{HEADER, Layout};
use super::op::Lane;
use crate::exec::{ExecError, Executor, Fetch, Kernel, Shape};

/// Zeroed lanes that start on a cache line. The system provides their pages only when they are first touched.
struct Aligned<L> {
    lanes: Vec<L>,
    start: usize,
}

impl<L: Lane> Aligned<L> {
    fn new(length: usize) -> Result<Self, ExecError> {
        const LINE: usize = 64;
        let lanes: Vec<L> = bytemuck::allocation::try_zeroed_vec(length.saturating_add(LINE))
            .map_err(|()| ExecError::OutOfMemory(format!("{length} values do not fit in the host's memory")))?;
        Ok(Self { start: lanes.as_ptr().align_offset(LINE).min(LINE), lanes })
    }

    fn get(&mut self, length: usize) -> &mut [L] {
        &mut self.lanes[self.start..][..length]
    }
}

pub(super) struct CpuExecutor<L> {
    engine: Engine,
    layout: Layout,
    shape: Shape,
    shared: Vec<L>,
    state: Aligned<L>,
    /// The work slots and frame of each thread.
    scratch: Vec<Aligned<L>>,
}

impl<L: Lane> CpuExecutor<L> {
    pub(super) fn new(kernel: &Kernel, chains: usize, layout: Layout, engine: Engine) -> Result<Self, ExecError> {
        let mut shared = vec![L::default(); HEADER];
        shared.extend(kernel.data.iter().map(|&value| L::from_f64(value)));
        shared.resize(HEADER + layout.data, L::default());
        shared.extend(kernel.table.iter().map(|&entry| L::from(entry)));
        shared.resize(layout.fixed(), L::default());
        let blocks = chains.div_ceil(layout.lanes);
        let threads = blocks.min(rayon::current_num_threads());
        let scratch = (0..threads).map(|_| Aligned::new(engine.slots() * layout.lanes)).collect::<Result<_, _>>()?;
        let state = Aligned::new(blocks.saturating_mul(layout.persistent() * layout.lanes))?;
        let mut executor = Self { engine, layout, shape: Shape::new(kernel, chains), shared, state, scratch };
        executor.write(layout.persistent() - 1, &(0..chains as u32).collect::<Vec<_>>(), L::from);
        Ok(executor)
    }

    fn blocks(state: &mut Aligned<L>, layout: Layout, chains: usize) -> std::slice::ChunksExactMut<'_, L> {
        let length = layout.persistent() * layout.lanes;
        state.get(chains.div_ceil(layout.lanes) * length).chunks_exact_mut(length)
    }

    fn write<T: Copy>(&mut self, first: usize, values: &[T], convert: impl Fn(T) -> L) {
        let (lanes, chains) = (self.layout.lanes, self.shape.chains);
        for (index, block) in Self::blocks(&mut self.state, self.layout, chains).enumerate() {
            for (slot, row) in block[first * lanes..].chunks_exact_mut(lanes).zip(values.chunks_exact(chains)) {
                let (used, spare) = slot.split_at_mut(lanes.min(chains - index * lanes));
                used.iter_mut().zip(&row[index * lanes..]).for_each(|(lane, &value)| *lane = convert(value));
                spare.fill(convert(row[chains - 1]));
            }
        }
    }

    fn read<T: Copy + Default>(&mut self, first: usize, count: usize, convert: impl Fn(L) -> T) -> Vec<T> {
        let (lanes, chains) = (self.layout.lanes, self.shape.chains);
        let mut values = vec![T::default(); count * chains];
        for (index, block) in Self::blocks(&mut self.state, self.layout, chains).enumerate() {
            for (slot, row) in block[first * lanes..].chunks_exact(lanes).zip(values.chunks_exact_mut(chains)) {
                row[index * lanes..].iter_mut().zip(slot).for_each(|(value, &lane)| *value = convert(lane));
            }
        }
        values
    }

    fn set_inputs(&mut self, tuning: &[f64], control: &[u32]) -> Result<(), ExecError> {
        let (fixed, padded) = (self.layout.fixed(), self.layout.tuning.max(tuning.len()));
        Layout::check_size(fixed + padded + control.len() + 1)?;
        self.shared.truncate(fixed);
        self.shared.extend(tuning.iter().map(|&value| L::from_f64(value)));
        self.shared.resize(fixed + padded, L::default());
        self.shared.extend(control.iter().chain(&[0]).map(|&word| L::from(word)));
        let header = [padded - 1, fixed + padded, control.len().saturating_sub(1)];
        self.shared[..HEADER].copy_from_slice(&header.map(|entry| L::from(entry as u32)));
        Ok(())
    }
}

impl<L: Lane> Executor for CpuExecutor<L> {
    fn chains(&self) -> usize {
        self.shape.chains
    }

    fn write_state(&mut self, first: usize, values: &[f64]) -> Result<(), ExecError> {
        self.shape.check_state(&self.shape.rows(first, values.len())?)?;
        self.write(first, values, L::from_f64);
        Ok(())
    }

    fn read_state(&mut self, slots: Range<usize>) -> Result<Vec<f64>, ExecError> {
        self.shape.check_state(&slots)?;
        Ok(self.read(slots.start, slots.len(), |lane| lane.real().into()))
    }

    fn write_words(&mut self, first: usize, values: &[u32]) -> Result<(), ExecError> {
        self.shape.check_words(&self.shape.rows(first, values.len())?)?;
        self.write(self.layout.state + first, values, L::from);
        Ok(())
    }

    fn read_words(&mut self, words: Range<usize>) -> Result<Vec<u32>, ExecError> {
        self.shape.check_words(&words)?;
        Ok(self.read(self.layout.state + words.start, words.len(), L::int))
    }

    fn submit(&mut self, tuning: &[f64], control: &[u32], fetch: &Fetch) -> Result<(), ExecError> {
        self.shape.check_fetch(fetch)?;
        self.set_inputs(tuning, control)?;
        let (engine, layout, shared) = (&self.engine, &self.layout, &self.shared);
        let blocks = Mutex::new(Self::blocks(&mut self.state, self.layout, self.shape.chains));
        let take = || blocks.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work = |scratch: &mut Aligned<L>| {
            while let Some(block) = take() {
                engine.run(shared, block, scratch.get(engine.slots() * layout.lanes));
            }
        };
        match &mut self.scratch[..] {
            [] => {}
            [own] => work(own),
            [own, others @ ..] => rayon::in_place_scope(|scope| {
                others.iter_mut().for_each(|scratch| scope.spawn(|_| work(scratch)));
                work(own);
            }),
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<(), ExecError> {
        Ok(())
    }
}
