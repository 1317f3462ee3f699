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
    /// Helpers take slices from the end, so that each tends to stay in one core's cache.
    last_taken: AtomicUsize,
    /// How many of theirs they have finished.
    finished: AtomicUsize,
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
            Ok(Board { inputs: RwLock::default(), states, untaken: 0.into(), last_taken: 0.into(), finished: 0.into() })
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
        let count = board.states.len();
        board.finished.store(0, Ordering::Relaxed);
        board.last_taken.store(count, Ordering::Relaxed);
        board.untaken.store(count, Ordering::Release);
        let mut collect = |slice: usize| {
            let state = lock(&board.states[slice]);
            outputs[slice * self.outputs..][..self.outputs].copy_from_slice(&state[self.inputs..][..self.outputs]);
        };
        let mut own = 0;
        while board.take() {
            self.run_slice(board, own, worker, shared);
            collect(own);
            own += 1;
        }
        spin_while(|| own + board.finished.load(Ordering::Acquire) < count);
        (own..count).for_each(collect);
        true
    }

    /// Takes slices of other threads' blocks for as long as `is_needed`.
    pub(super) fn assist(&self, worker: usize, shared: &RwLock<Vec<L>>, is_needed: impl Fn() -> bool) {
        loop {
            let open = || self.boards.iter().find(|board| board.untaken.load(Ordering::Relaxed) > 0);
            spin_while(|| open().is_none() && is_needed());
            match open() {
                Some(board) if board.take() => {
                    let slice = board.last_taken.fetch_sub(1, Ordering::Relaxed) - 1;
                    self.run_slice(board, slice, worker, &shared.read().unwrap_or_else(PoisonError::into_inner));
                    board.finished.fetch_add(1, Ordering::Release);
                }
                None if !is_needed() => return,
                _ => {}
            }
        }
    }

    fn run_slice(&self, board: &Board<L>, slice: usize, worker: usize, shared: &[L]) {
        let mut state = lock(&board.states[slice]);
        state[..self.inputs].copy_from_slice(&board.inputs.read().unwrap_or_else(PoisonError::into_inner));
        self.engine.run(shared, &mut state, &mut lock(&self.scratch[worker]));
    }
}

impl<L> Board<L> {
    /// Claims one of the slices, if any is left.
    fn take(&self) -> bool {
        self.untaken.fetch_update(Ordering::Acquire, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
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
