//! Shares the blocks of a dispatch between the calling thread and rayon's pool.
//!
//! Warm-up makes hundreds of dispatches that are shorter than it takes to wake a thread. So the caller works too, and
//! waits only for blocks that a helper has begun, never for a helper to turn up.

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockWriteGuard, TryLockError};
use std::time::{Duration, Instant};

use super::engine::Engine;
use super::op::Lane;
use super::scratch::Scratch;
use super::slices::Crew;
use crate::exec::ExecError;
use crate::threads::lock;

/// How long the caller polls for a helper's last block before it sleeps, which costs about as much.
const POLLING: Duration = Duration::from_micros(200);
/// A dispatch that ends within this time is never halted, and a longer one is asked about this often.
const PATIENCE: Duration = Duration::from_millis(150);

/// Zeroed lanes that start on a cache line. The system provides their pages only when they are first touched.
pub(super) struct Aligned<L> {
    lanes: Vec<L>,
    start: usize,
}

impl<L: Lane> Aligned<L> {
    pub(super) fn new(length: usize) -> Result<Self, ExecError> {
        const LINE: usize = 64;
        let mut lanes: Vec<L> = bytemuck::allocation::try_zeroed_vec(length + LINE)
            .map_err(|()| ExecError::OutOfMemory(format!("{length} more values do not fit in the host's memory")))?;
        let start = lanes.as_ptr().align_offset(LINE).min(LINE);
        lanes.truncate(start + length);
        Ok(Self { lanes, start })
    }

    pub(super) fn several(count: usize, length: usize) -> Result<Vec<Mutex<Self>>, ExecError> {
        (0..count).map(|_| Self::new(length).map(Mutex::new)).collect()
    }
}

impl<L> Deref for Aligned<L> {
    type Target = [L];

    fn deref(&self) -> &[L] {
        &self.lanes[self.start..]
    }
}

impl<L> DerefMut for Aligned<L> {
    fn deref_mut(&mut self) -> &mut [L] {
        &mut self.lanes[self.start..]
    }
}

pub(super) struct Workers<L> {
    engine: Engine,
    crew: Option<Crew<L>>,
    shared: RwLock<Vec<L>>,
    blocks: Vec<Mutex<Aligned<L>>>,
    /// The work slots and frame of the caller, then of each helper.
    scratch: Vec<Mutex<Scratch<L>>>,
    /// The blocks of this dispatch that nobody has begun.
    waiting: Mutex<Range<usize>>,
    running: AtomicUsize,
}

impl<L: Lane> Workers<L> {
    pub(super) fn new(
        engine: Engine,
        crew: Option<Crew<L>>,
        shared: Vec<L>,
        blocks: Vec<Mutex<Aligned<L>>>,
        scratch: Vec<Mutex<Scratch<L>>>,
    ) -> Self {
        Self { engine, crew, shared: shared.into(), blocks, scratch, waiting: Mutex::new(0..0), running: 0.into() }
    }

    /// The state of each block, once the dispatch in flight has finished with it.
    pub(super) fn blocks(&self) -> impl Iterator<Item = MutexGuard<'_, Aligned<L>>> {
        self.work(0);
        let mut since = None;
        self.blocks.iter().map(move |block| {
            loop {
                match block.try_lock() {
                    Ok(state) => return state,
                    Err(TryLockError::WouldBlock) if since.get_or_insert_with(Instant::now).elapsed() < POLLING => {
                        std::thread::yield_now();
                    }
                    Err(_) => return lock(block),
                }
            }
        })
    }

    pub(super) fn finish(&self) {
        self.blocks().for_each(drop);
    }

    /// Like [`Self::finish`], but halts a long dispatch once `stop` says so. Returns whether it ran to its end.
    pub(super) fn finish_unless(&self, stop: &dyn Fn() -> bool) -> bool {
        if let Some(halt) = self.engine.halt() {
            return self.supervise(halt, stop);
        }
        let started = Instant::now();
        let mut is_whole = true;
        while self.run_block(0) {
            if started.elapsed() > PATIENCE && !lock(&self.waiting).is_empty() && stop() {
                self.cancel();
                is_whole = false;
            }
        }
        self.finish();
        is_whole
    }

    /// One block may take any time, so the caller leaves its share to another thread and stays free to ask `stop`.
    fn supervise(&self, halt: &AtomicU32, stop: &dyn Fn() -> bool) -> bool {
        let (working, finished) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                self.finish();
                drop(working);
            });
            while finished.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                if stop() {
                    self.cancel();
                    halt.store(u32::MAX, Ordering::Relaxed);
                }
            }
        });
        halt.swap(0, Ordering::Relaxed) == 0
    }

    pub(super) fn shared(&self) -> RwLockWriteGuard<'_, Vec<L>> {
        self.shared.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn start(self: &Arc<Self>) {
        *lock(&self.waiting) = 0..self.blocks.len();
        for helper in 1..self.scratch.len() {
            let workers = Arc::clone(self);
            rayon::spawn(move || workers.work(helper));
        }
    }

    pub(super) fn cancel(&self) {
        *lock(&self.waiting) = 0..0;
    }

    /// Runs blocks until none is waiting, and then slices of the others. A helper that comes late joins whichever dispatch
    /// is then in flight.
    fn work(&self, worker: usize) {
        while self.run_block(worker) {}
        if let Some(crew) = &self.crew {
            crew.assist(worker, &self.shared, || self.running.load(Ordering::Relaxed) > 0);
        }
    }

    /// Runs a block if one is waiting, and says whether one was.
    fn run_block(&self, worker: usize) -> bool {
        let mut scratch = lock(&self.scratch[worker]);
        let mut waiting = lock(&self.waiting);
        // From opposite ends, so that a block tends to stay in one core's cache.
        let Some(block) = (if worker == 0 { waiting.next() } else { waiting.next_back() }) else { return false };
        // The block is locked before it leaves the queue, so it is never seen as neither waiting nor running.
        let mut state = lock(&self.blocks[block]);
        self.running.fetch_add(1, Ordering::Relaxed);
        drop(waiting);
        let shared = self.shared.read().unwrap_or_else(PoisonError::into_inner);
        scratch.lend(|scratch| {
            self.engine.run(&shared, &mut state, scratch);
            while self.crew.as_ref().is_some_and(|crew| crew.serve(worker, &shared, &mut state)) {
                self.engine.run(&shared, &mut state, scratch);
            }
        });
        self.running.fetch_sub(1, Ordering::Relaxed);
        true
    }
}
