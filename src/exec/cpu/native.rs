//! Holds a kernel's machine code, and calls it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use memmap2::{Mmap, MmapMut};

use super::layout::Layout;
use super::op::Lane;

/// Machine code takes the shared space, the state space and the work space.
#[cfg(target_arch = "x86_64")]
type Function<L> = extern "sysv64" fn(*const L, *mut L, *mut L);
#[cfg(not(target_arch = "x86_64"))]
type Function<L> = extern "C" fn(*const L, *mut L, *mut L);

/// The room for each argument of [`on_each_lane`]: the widest vector.
pub(super) const ARGUMENT_BYTES: usize = 64;

macro_rules! on_each_lane {
    ($abi:literal) => {
        /// Machine code calls this for `Op::Host`. The results replace the first argument.
        #[expect(unsafe_code, reason = "its arguments lie on the stack of generated code")]
        pub(super) unsafe extern $abi fn on_each_lane(arguments: *mut f64, number: u32, lanes: u32) {
            for lane in 0..lanes as usize {
                // SAFETY: the caller has stored `lanes` reals there, and as many `ARGUMENT_BYTES` further on.
                unsafe {
                    let x = arguments.add(lane);
                    *x = crate::graph::on_host(number, *x, *x.byte_add(ARGUMENT_BYTES));
                }
            }
        }
    };
}
#[cfg(target_arch = "x86_64")]
on_each_lane!("sysv64");
#[cfg(not(target_arch = "x86_64"))]
on_each_lane!("C");

/// What a translator makes of bytecode.
pub(super) struct Translation {
    /// A [`Function`], which may lie at any page.
    pub bytes: Vec<u8>,
    /// The slots that it uses below the work space.
    pub frame: usize,
    /// The flag whose address is in the code, if there is one.
    pub halt: Option<Arc<AtomicU32>>,
}

/// Whether any kernel has been left to the interpreter.
static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

/// Whether the system has refused, or would refuse, to let memory be executed.
pub(super) fn is_refused() -> bool {
    static WOULD_REFUSE: LazyLock<bool> = LazyLock::new(|| executable(&[0; 4]).is_none());
    WAS_REFUSED.load(Ordering::Relaxed) || *WOULD_REFUSE
}

fn executable(bytes: &[u8]) -> Option<Mmap> {
    let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
    memory.copy_from_slice(bytes);
    let code = memory.make_exec().ok()?;
    #[cfg(target_arch = "aarch64")]
    #[expect(unsafe_code, reason = "Arm fetches instructions through a cache that writes do not reach")]
    // SAFETY: the range is one live mapping.
    if !unsafe { clear_cache::clear_cache(code.as_ptr_range().start, code.as_ptr_range().end) } {
        return None;
    }
    Some(code)
}

pub(super) struct Native {
    code: Mmap,
    frame: usize,
    layout: Layout,
    pub halt: Option<Arc<AtomicU32>>,
}

impl Native {
    /// None if the system will not let memory be executed. The translation must be for this processor.
    pub(super) fn new(Translation { bytes, frame, halt }: Translation, layout: Layout) -> Option<Self> {
        let code = executable(&bytes);
        WAS_REFUSED.fetch_or(code.is_none(), Ordering::Relaxed);
        Some(Self { code: code?, frame, layout, halt })
    }

    /// The slots of memory that a thread needs.
    pub(super) fn slots(&self) -> usize {
        self.frame + self.layout.scratch()
    }

    #[expect(unsafe_code, reason = "it calls generated code")]
    pub(super) fn run<L: Lane>(&self, shared: &[L], state: &mut [L], memory: &mut [L]) {
        let lanes = self.layout.lanes;
        assert!(self.layout.describes(shared), "the shared space does not match its header");
        assert!(state.len() >= self.layout.persistent() * lanes && memory.len() >= self.slots() * lanes);
        // SAFETY: the code is a `Function` that saves the registers it must, and uses only instructions that
        // `Target::available` found. It touches its frame, and the three spaces at addresses that `Layout::address`
        // proved or clamped to lie within the lengths checked above. It does not write `shared`. It reads
        // `halt`, which lives as long as the code, by one aligned load.
        unsafe {
            let function: Function<L> = std::mem::transmute(self.code.as_ptr());
            function(shared.as_ptr(), state.as_mut_ptr(), memory.as_mut_ptr().add(self.frame * lanes));
        }
    }
}
