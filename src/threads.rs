//! What the modules that share work between threads have in common.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Fewer values than this are not worth handing to another thread.
pub const SERIAL_VALUES: usize = 1 << 16;

/// Our locks guard caches and scratch memory, which a panic on another thread leaves usable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
