//! Shares the slices of one block among threads.
//!
//! The thread that runs the block copies the inputs to a board. Whoever takes a slice runs it on a state of its own, whose
//! outputs are then copied back. So no memory is written by two threads, and results do not depend on who ran what.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};

use super::engine::Engine;
use super::layout::Layout;
use super::op::Lane;
use super::threads::Aligned;
use crate::exec::{ExecError, Slices};
use crate::threads::lock;

/// How often a waiting thread looks before it lets another have its core.
const SPINS: u32 = 2000;

/// Where a block's slices are offered.
struct Board<L> {
    inputs: RwLock<Vec<L>>,
    /// The state of each slice: the inputs, its outputs, and its number.
    states: Vec<Mutex<Aligned<L>>>,
    untaken: AtomicUsize,
    unfinished: AtomicUsize,
}

/// The code of a kernel's slices, with a board for each thread that may run a block and scratch memory for every thread.
pub(super) struct Crew<L> {
    engine: Engine,
    boards: Vec<Board<L>>,
    scratch: Vec<Mutex<Aligned<L>>>,
    /// Where the exchange starts in a block's state, and the lengths of the inputs and of one slice's outputs, in lanes.
    start: usize,
    inputs: usize,
    outputs: usize,
}

impl<L: Lane> Crew<L> {
    /// For a block whose exchange starts at slot `start`.
    pub(super) fn new(
        (engine, layout): (Engine, Layout),
        slices: &Slices,
        start: usize,
        threads: usize,
    ) -> Result<Self, ExecError> {
        let lanes = layout.lanes;
        let state = |slice: usize| {
            let mut state = Aligned::new(layout.persistent() * lanes)?;
            state[layout.state * lanes..][..lanes].fill(L::from(slice as u32));
            Ok(Mutex::new(state))
        };
        let board = |_| {
            let states = (0..slices.count).map(state).collect::<Result<_, ExecError>>()?;
            Ok(Board { inputs: RwLock::default(), states, untaken: 0.into(), unfinished: 0.into() })
        };
        Ok(Self {
            boards: (0..threads).map(board).collect::<Result<_, ExecError>>()?,
            scratch: Aligned::several(threads, engine.slots() * lanes)?,
            engine,
            start: start * lanes,
            inputs: slices.input_slots() * lanes,
            outputs: slices.outputs * lanes,
        })
    }

    /// Runs the slices of the block with this `state`, if it is waiting for them, and says whether it was.
    pub(super) fn serve(&self, worker: usize, shared: &[L], state: &mut [L]) -> bool {
        let (inputs, outputs) = state[self.start..].split_at_mut(self.inputs);
        if Into::<f64>::into(inputs[0].real()) == 0.0 {
            return false;
        }
        let board = &self.boards[worker];
        inputs[..].clone_into(&mut board.inputs.write().unwrap_or_else(PoisonError::into_inner));
        board.unfinished.store(board.states.len(), Ordering::Relaxed);
        board.untaken.store(board.states.len(), Ordering::Release);
        while self.run_slice(board, worker, shared) {}
        spin_while(|| board.unfinished.load(Ordering::Acquire) > 0);
        for (slice, outputs) in board.states.iter().zip(outputs.chunks_exact_mut(self.outputs)) {
            outputs.copy_from_slice(&lock(slice)[self.inputs..][..self.outputs]);
        }
        true
    }

    /// Takes slices of other threads' blocks for as long as `is_needed`.
    pub(super) fn assist(&self, worker: usize, shared: &RwLock<Vec<L>>, is_needed: impl Fn() -> bool) {
        loop {
            let open = || self.boards.iter().find(|board| board.untaken.load(Ordering::Relaxed) > 0);
            spin_while(|| open().is_none() && is_needed());
            match open() {
                Some(board) => {
                    _ = self.run_slice(board, worker, &shared.read().unwrap_or_else(PoisonError::into_inner))
                }
                None if is_needed() => {}
                None => return,
            }
        }
    }

    /// Runs a slice if one is left, and says whether one was.
    fn run_slice(&self, board: &Board<L>, worker: usize, shared: &[L]) -> bool {
        let take = |left: usize| left.checked_sub(1);
        let Ok(left) = board.untaken.fetch_update(Ordering::Acquire, Ordering::Relaxed, take) else { return false };
        let mut state = lock(&board.states[left - 1]);
        state[..self.inputs].copy_from_slice(&board.inputs.read().unwrap_or_else(PoisonError::into_inner));
        self.engine.run(shared, &mut state, &mut lock(&self.scratch[worker]));
        drop(state);
        board.unfinished.fetch_sub(1, Ordering::Release);
        true
    }
}

/// The waits between slices are shorter than it takes to wake a thread.
fn spin_while(waits: impl Fn() -> bool) {
    for _ in (0..SPINS).take_while(|_| waits()) {
        std::hint::spin_loop();
    }
    while waits() {
        std::thread::yield_now();
    }
}
