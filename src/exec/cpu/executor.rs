//! The host's view of a kernel's memory on the CPU.
//!
//! Spare lanes of the last block copy the last chain, so that a block always starts with every lane active.

use std::ops::Range;
use std::sync::Arc;

use super::engine::Engine;
use super::layout::Layout;
use super::op::Lane;
use super::scratch::Scratch;
use super::slices::Crew;
use super::threads::{Aligned, Workers};
use crate::exec::{ExecError, Executor, Fetch, Kernel, Shape};

pub(super) struct CpuExecutor<L: Lane> {
    layout: Layout,
    shape: Shape,
    workers: Arc<Workers<L>>,
}

impl<L: Lane> CpuExecutor<L> {
    /// `slice` is the code of the kernel's slices, if it has any.
    pub(super) fn new(
        kernel: &Kernel,
        chains: usize,
        (engine, layout): (Engine, Layout),
        slice: Option<(Engine, Layout)>,
    ) -> Result<Self, ExecError> {
        let blocks = chains.div_ceil(layout.lanes);
        let tasks = blocks * kernel.slices.map_or(1, |slices| slices.count);
        // Asking for the number of threads starts them, which one task does not need.
        let threads = if tasks > 1 { tasks.min(rayon::current_num_threads()) } else { 1 };
        let crew = slice.zip(kernel.slices).map(|(code, slices)| Crew::new(code, &slices, kernel.state_slots, threads));
        let blocks = Aligned::several(blocks, layout.persistent() * layout.lanes)?;
        let scratch = Scratch::several(threads, engine.slots() * layout.lanes)?;
        let workers = Workers::new(engine, crew.transpose()?, layout.shared(kernel), blocks, scratch);
        let executor = Self { layout, shape: Shape::new(kernel, chains), workers: Arc::new(workers) };
        executor.write(layout.persistent() - 1, &(0..chains as u32).collect::<Vec<_>>(), L::from);
        Ok(executor)
    }

    fn write<T: Copy>(&self, first: usize, values: &[T], convert: impl Fn(T) -> L) {
        let (lanes, chains) = (self.layout.lanes, self.shape.chains);
        for (index, mut block) in self.workers.blocks().enumerate() {
            for (slot, row) in block[first * lanes..].chunks_exact_mut(lanes).zip(values.chunks_exact(chains)) {
                let (used, spare) = slot.split_at_mut(lanes.min(chains - index * lanes));
                used.iter_mut().zip(&row[index * lanes..]).for_each(|(lane, &value)| *lane = convert(value));
                spare.fill(convert(row[chains - 1]));
            }
        }
    }

    fn read<T>(&self, slots: Range<usize>, chains: usize, convert: impl Fn(L) -> T) -> Vec<T> {
        let (lanes, chains) = (self.layout.lanes, chains.min(self.shape.chains));
        let blocks: Vec<_> = self.workers.blocks().take(chains.div_ceil(lanes)).collect();
        let mut values = Vec::with_capacity(slots.len() * chains);
        for slot in slots {
            for (block, first) in blocks.iter().zip((0..).step_by(lanes)) {
                values.extend(block[slot * lanes..][..lanes.min(chains - first)].iter().map(|&lane| convert(lane)));
            }
        }
        values
    }
}

impl<L: Lane> Drop for CpuExecutor<L> {
    fn drop(&mut self) {
        self.workers.cancel();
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

    fn read_first(&mut self, slots: Range<usize>, chains: usize) -> Result<Vec<f64>, ExecError> {
        self.shape.check_state(&slots)?;
        Ok(self.read(slots, chains, |lane| lane.real().into()))
    }

    fn write_words(&mut self, first: usize, values: &[u32]) -> Result<(), ExecError> {
        self.shape.check_words(&self.shape.rows(first, values.len())?)?;
        self.write(self.layout.state + first, values, L::from);
        Ok(())
    }

    fn read_words(&mut self, words: Range<usize>) -> Result<Vec<u32>, ExecError> {
        self.shape.check_words(&words)?;
        Ok(self.read(self.layout.state + words.start..self.layout.state + words.end, self.shape.chains, L::int))
    }

    fn submit(&mut self, tuning: &[f64], control: &[u32], fetch: &Fetch) -> Result<(), ExecError> {
        self.shape.check_dispatch(control, fetch)?;
        self.workers.finish();
        self.layout.set_inputs(&mut self.workers.shared(), tuning, control)?;
        self.workers.start();
        Ok(())
    }

    fn wait(&mut self) -> Result<(), ExecError> {
        self.workers.finish();
        Ok(())
    }

    fn wait_unless(&mut self, stop: &dyn Fn() -> bool) -> Result<bool, ExecError> {
        Ok(self.workers.finish_unless(stop))
    }
}
