//! What the modules that share work between threads have in common.

use std::cell::Cell;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{io, panic, thread};

/// Fewer values than this are not worth handing to another thread.
pub const SERIAL_VALUES: usize = 1 << 16;

/// The stack that the parser and the interpreter may use, with enough for their limits on depth in an unoptimised build.
pub const LARGE_STACK: usize = 64 << 20;
/// That, and as much as a main thread has for their callers.
const THREAD_STACK: usize = LARGE_STACK + (8 << 20);

thread_local! {
    static HAS_LARGE_STACK: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` with a [`LARGE_STACK`]: on this thread if it is one of ours, and otherwise on a new one.
pub fn with_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    if HAS_LARGE_STACK.get() {
        return Ok(work());
    }
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(THREAD_STACK).spawn_scoped(scope, || {
            HAS_LARGE_STACK.set(true);
            work()
        })?;
        Ok(thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
    })
}

/// How many threads the machine runs at once.
pub fn cores() -> usize {
    // Asking reads several files.
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// A pool whose threads have large stacks, which spares a run about ten others. Zero threads means one for each core.
pub fn pool(threads: usize) -> rayon::ThreadPoolBuilder {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(THREAD_STACK);
    builder.start_handler(|_| HAS_LARGE_STACK.set(true))
}

/// Our locks guard caches and scratch memory, which a panic on another thread leaves usable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
