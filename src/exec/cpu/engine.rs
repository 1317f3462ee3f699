//! Chooses how bytecode is run on this processor.

use std::sync::atomic::AtomicU32;

use super::interpreter::{Interpreter, LANES};
use super::layout::Layout;
use super::native::{self, Native};
use super::op::Lane;
use super::{arm, linear, lower, x86};
use crate::exec::{ExecError, Kernel};

/// A way to run bytecode. All give the same results, bit for bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::exec) struct Target {
    /// The bytes of a vector register, which tell the three extensions apart; None for the interpreter.
    vector_bytes: Option<usize>,
}

impl Target {
    const PORTABLE: Self = Self { vector_bytes: None };

    /// Those that this processor has, best first.
    pub(in crate::exec) fn available() -> Vec<Self> {
        let native = [64, 32, 16]
            .into_iter()
            .filter(|&bytes| has_vectors(bytes))
            .map(|bytes| Self { vector_bytes: Some(bytes) });
        native.chain([Self::PORTABLE]).collect()
    }

    /// The best, or the one that the environment variable `GPU_HMC_SIMD` names.
    pub(in crate::exec) fn preferred() -> Self {
        let (targets, wanted) = (Self::available(), std::env::var("GPU_HMC_SIMD").unwrap_or_default());
        *targets.iter().find(|target| target.name().eq_ignore_ascii_case(&wanted)).unwrap_or(&targets[0])
    }

    /// A guess at one core's operations a second. AVX-512 measured 5e10 to 9e10 on the built-in models.
    pub(in crate::exec) fn rate(self) -> f64 {
        self.vector_bytes.map_or(3e9, |bytes| 1e9 * bytes as f64)
    }

    /// What really runs the kernels.
    pub(in crate::exec) fn description(self) -> &'static str {
        let is_refused = self != Self::PORTABLE && native::is_refused();
        if is_refused { "interpreted, since executable memory is refused" } else { self.name() }
    }

    fn name(self) -> &'static str {
        match self.vector_bytes {
            Some(64) => "AVX-512",
            Some(32) => "AVX2",
            Some(_) => "NEON",
            None => "portable",
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn has_vectors(bytes: usize) -> bool {
    let avx512 = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq");
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && (bytes == 32 || (bytes == 64 && avx512))
}

#[cfg(not(target_arch = "x86_64"))]
fn has_vectors(bytes: usize) -> bool {
    bytes == 16 && cfg!(all(target_arch = "aarch64", target_endian = "little"))
}

pub(super) enum Engine {
    Interpreter(Interpreter),
    Native(Native),
}

impl Engine {
    pub(super) fn compile(
        module: &naga::Module,
        entry: &str,
        kernel: &Kernel,
        target: Target,
    ) -> Result<(Self, Layout), ExecError> {
        let lane_bytes = kernel.precision.bytes();
        let mut layout = Layout::new(kernel, target.vector_bytes.map_or(LANES, |bytes| bytes / lane_bytes))?;
        let expanded = (target.vector_bytes != Some(64)).then_some(kernel.precision);
        let code = linear::linearize(&lower::lower(module, entry, kernel, &mut layout)?, expanded);
        let translation = match target.vector_bytes {
            None => return Ok((Self::Interpreter(Interpreter::new(&code, &layout)), layout)),
            Some(16) => arm::translate(&code, lane_bytes).ok_or_else(|| super::unsupported("128 MB of code"))?,
            Some(_) => x86::translate(&code, layout.lanes, lane_bytes),
        };
        match Native::new(translation, layout) {
            Some(native) => Ok((Self::Native(native), layout)),
            None => Self::compile(module, entry, kernel, Target::PORTABLE),
        }
    }

    /// The slots of memory that a thread needs.
    pub(super) fn slots(&self) -> usize {
        match self {
            Self::Interpreter(interpreter) => interpreter.slots(),
            Self::Native(native) => native.slots(),
        }
    }

    /// The bool behind `halted()`, if the kernel calls that.
    pub(super) fn halt(&self) -> Option<&AtomicU32> {
        match self {
            Self::Interpreter(interpreter) => interpreter.halt.as_deref(),
            Self::Native(native) => native.halt.as_deref(),
        }
    }

    /// Runs one block.
    pub(super) fn run<L: Lane>(&self, shared: &[L], state: &mut [L], memory: &mut [L]) {
        match self {
            Self::Interpreter(interpreter) => interpreter.run(shared, state, memory),
            Self::Native(native) => native.run(shared, state, memory),
        }
    }
}
