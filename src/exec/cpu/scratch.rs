//! A thread's work slots and frame. They hold garbage between blocks, so kernels with large ones share them.
//!
//! A run keeps its sampler and the density in f64 loaded, and they never run at once.

use std::sync::{Arc, Mutex, Weak};

use super::op::Lane;
use super::threads::Aligned;
use crate::exec::ExecError;
use crate::threads::lock;

/// A space of this many bytes is shared. Its size is rounded up to a multiple, so that it suits both precisions.
const LARGE: usize = 8 << 20;

/// The spaces that are not in use, the last to be used last. Those that never were have no pages yet.
type Spares = Mutex<Vec<Aligned<u64>>>;

/// They are freed with the last kernel that shares them.
static SPARES: Mutex<Weak<Spares>> = Mutex::new(Weak::new());

pub(super) enum Scratch<L> {
    Own(Aligned<L>),
    Shared { spares: Arc<Spares>, length: usize },
}

fn words<L>(length: usize) -> usize {
    (length * size_of::<L>()).next_multiple_of(LARGE) / size_of::<u64>()
}

impl<L: Lane> Scratch<L> {
    pub(super) fn several(count: usize, length: usize) -> Result<Vec<Mutex<Self>>, ExecError> {
        (0..count).map(|_| Self::new(length).map(Mutex::new)).collect()
    }

    fn new(length: usize) -> Result<Self, ExecError> {
        if length * size_of::<L>() < LARGE {
            return Aligned::new(length).map(Self::Own);
        }
        let space = Aligned::new(words::<L>(length))?;
        let mut known = lock(&SPARES);
        let spares = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&spares);
        lock(&spares).insert(0, space);
        Ok(Self::Shared { spares, length })
    }

    pub(super) fn lend(&mut self, work: impl FnOnce(&mut [L])) {
        let (spares, length) = match self {
            Self::Own(space) => return work(space),
            Self::Shared { spares, length } => (spares, *length),
        };
        let mut idle = lock(spares);
        let at = idle.iter().rposition(|space| space.len() == words::<L>(length));
        let mut space = idle.remove(at.expect("each user brought a space of its size, and holds at most one"));
        drop(idle);
        work(&mut bytemuck::cast_slice_mut::<u64, L>(&mut space)[..length]);
        lock(spares).push(space);
    }
}

impl<L> Drop for Scratch<L> {
    fn drop(&mut self) {
        if let Self::Shared { spares, length } = self {
            let mut idle = lock(spares);
            if let Some(at) = idle.iter().position(|space| space.len() == words::<L>(*length)) {
                idle.remove(at);
            }
        }
    }
}
