//! The command's allocator: mimalloc, with a small dense heap in front of it for blocks of middling size.
//!
//! A third of a short run would go on page faults. mimalloc gives each size of block on each thread its own pages, so it
//! touches several times the memory that is ever in use. Blocks that share one heap fit in a few megabytes.

#![expect(unsafe_code, reason = "an allocator deals in raw memory")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::{Range, RangeInclusive};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use memmap2::{MmapMut, MmapRaw};
use mimalloc::MiMalloc;
use talc::DefaultBinning;
use talc::base::Talc;
use talc::source::Manual;

/// Smaller blocks are too many to take a lock for, and larger ones would leave no room.
const DENSE_SIZES: RangeInclusive<usize> = 512..=4 << 20;
/// A run that needs more is long enough for its page faults not to matter as much.
const DENSE_BYTES: usize = 32 << 20;
/// Blocks from this size on are the system's, which takes them back at once. mimalloc would keep a freed copy of large
/// data for a second, while the next is made.
const SYSTEM_SIZE: usize = 64 << 20;

struct Dense {
    heap: Mutex<Talc<Manual, DefaultBinning>>,
    addresses: Range<usize>,
    _memory: MmapRaw,
}

/// Absent if the system refuses the memory. Making it allocates nothing.
static DENSE: LazyLock<Option<Dense>> = LazyLock::new(|| {
    let memory = MmapRaw::from(MmapMut::map_anon(DENSE_BYTES).ok()?);
    let mut heap = Talc::new(Manual);
    let base = memory.as_mut_ptr();
    // SAFETY: the range lies in the mapping, which is never unmapped, and which only this heap uses.
    let end = unsafe { heap.claim(base, DENSE_BYTES) }?;
    Some(Dense { heap: heap.into(), addresses: base.addr()..end.addr().get(), _memory: memory })
});

/// The dense heap, if this block came from it.
fn home_of(block: *mut u8, layout: Layout) -> Option<MutexGuard<'static, Talc<Manual, DefaultBinning>>> {
    let dense = DENSE_SIZES.contains(&layout.size()).then(|| DENSE.as_ref())??;
    dense.addresses.contains(&block.addr()).then(|| dense.heap.lock().unwrap_or_else(PoisonError::into_inner))
}

/// A block of the dense heap, unless it has no such room or another thread is using it.
fn dense_block(layout: Layout) -> Option<*mut u8> {
    let dense = DENSE_SIZES.contains(&layout.size()).then(|| DENSE.as_ref())??;
    // SAFETY: the size is not zero.
    unsafe { dense.heap.try_lock().ok()?.allocate(layout) }.map(|block| block.as_ptr())
}

/// The allocator of the other blocks of this size.
#[inline]
fn other(size: usize) -> &'static dyn GlobalAlloc {
    if size < SYSTEM_SIZE { &MiMalloc } else { &System }
}

pub struct Allocator;

// SAFETY: each block goes back, with its layout, to the allocator that its address and size show it came from. A block
// of the dense heap always has one of `DENSE_SIZES`.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        dense_block(layout).unwrap_or_else(|| unsafe { other(layout.size()).alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let zeroed = dense_block(layout).inspect(|block| unsafe { block.write_bytes(0, layout.size()) });
        zeroed.unwrap_or_else(|| unsafe { other(layout.size()).alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match home_of(block, layout) {
            Some(mut heap) => unsafe { heap.deallocate(block, layout) },
            None => unsafe { other(layout.size()).dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let is_dense_size = DENSE_SIZES.contains(&size);
        let stays = home_of(block, layout)
            .map(|mut heap| is_dense_size && unsafe { heap.try_realloc_in_place(block, layout, size) });
        match stays {
            Some(true) => block,
            None if !is_dense_size && (size < SYSTEM_SIZE) == (layout.size() < SYSTEM_SIZE) => unsafe {
                other(layout.size()).realloc(block, layout, size)
            },
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test binary has this allocator too.
    #[test]
    fn blocks_keep_their_contents_as_they_move_between_the_heaps() {
        let churn = |thread: usize| {
            let mut held = vec![Vec::<u32>::new(); 24];
            for round in 0..400 {
                let length = 3 << ((7 * round + thread) % 20);
                assert!(vec![0u8; length].iter().all(|&byte| byte == 0));
                let vector = &mut held[round % 24];
                vector.truncate(length);
                vector.extend(vector.len() as u32..length as u32);
                vector.shrink_to_fit();
                assert!(vector.iter().copied().eq(0..length as u32));
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|thread| drop(scope.spawn(move || churn(thread)))));
        let is_dense = |block: Vec<u8>| DENSE.as_ref().unwrap().addresses.contains(&block.as_ptr().addr());
        assert_eq!([8, 4096, 8 << 20].map(|size| is_dense(Vec::with_capacity(size))), [false, true, false]);
    }
}
