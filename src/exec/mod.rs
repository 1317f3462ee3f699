//! Two executors of the same WGSL: wgpu, and our own compiler to the CPU's vector units.
//!
//! A [`Kernel`] defines `fn run()`, which is called once per chain (once per team member on a GPU). The executor
//! prepends a prelude that owns every binding and the memory layout, and the elementary maths; see
//! `shaders/prelude/cpu.wgsl` for what a kernel may call. Nothing here knows about Stan or sampling.

mod cpu;
mod device;
mod error;
mod gpu;
mod probe;
mod shape;
mod slices;
mod source;

use std::ops::Range;
use std::sync::Arc;

pub use device::{Device, DeviceKind, Fault};
pub use error::ExecError;
pub use gpu::{Translation, check_translations, translations};
pub use probe::Probe;
use shape::Shape;
pub use slices::{MOST_ROUNDS, MOST_SLICES, STAGED_QUADS, Slices};

/// The floating-point type that `real` stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// IEEE binary32.
    F32,
    /// IEEE binary64.
    F64,
}

impl Precision {
    /// The WGSL name of the type.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// The size of one real.
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The gap between 1 and the next real.
    pub fn epsilon(self) -> f64 {
        match self {
            Self::F32 => f64::from(f32::EPSILON),
            Self::F64 => f64::EPSILON,
        }
    }
}

impl std::fmt::Display for Precision {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}

/// A WGSL program that defines `fn run()`, with its constant inputs and the memory that each chain needs.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The WGSL, without the prelude.
    pub source: String,
    /// What `real` is.
    pub precision: Precision,
    /// Read by `data(i)`.
    pub data: Arc<Vec<f64>>,
    /// Read by `table(i)`.
    pub table: Arc<Vec<u32>>,
    /// Reals of scratch memory per chain (`work`); garbage at the start of a dispatch.
    pub work_slots: usize,
    /// Persistent reals per chain (`state`); zero after loading.
    pub state_slots: usize,
    /// Persistent `u32`s per chain (`word`); zero after loading.
    pub state_words: usize,
    /// Invocations per chain: a power of two that fits a workgroup, and 1 on the CPU.
    pub team: usize,
    /// Promises that every `work` index is constant once loops with constant bounds are unrolled.
    pub work_in_registers: bool,
    /// The part that runs side by side, if any does.
    pub slices: Option<Slices>,
    /// Roughly the operations of one chain's shortest dispatch, by which a GPU's are kept from its watchdog.
    pub operations: usize,
}

impl Kernel {
    /// A kernel with one invocation per chain, no inputs and no memory; fill in the rest with `..`.
    pub fn new(source: impl Into<String>, precision: Precision) -> Self {
        Self {
            source: source.into(),
            precision,
            data: Arc::default(),
            table: Arc::default(),
            work_slots: 0,
            state_slots: 0,
            state_words: 0,
            team: 1,
            work_in_registers: false,
            slices: None,
            operations: 0,
        }
    }
}

/// What the host will read after a dispatch. A GPU copies it back in the same submission, so that reads inside these
/// ranges cost no further round trip. Reads outside them work too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fetch {
    /// Ranges of state slots.
    pub state: Vec<Range<usize>>,
    /// Ranges of words.
    pub words: Vec<Range<usize>>,
}

/// A kernel loaded on a device, with the persistent memory of all its chains.
///
/// The host sees that memory as `[slot][chain]`. Every method first waits for a dispatch in flight, and reports its
/// failure. After a failure the memory cannot be trusted.
pub trait Executor: Send {
    /// How many chains a dispatch runs.
    fn chains(&self) -> usize;

    /// Overwrites `values.len() / chains` state slots, from slot `first`.
    fn write_state(&mut self, first: usize, values: &[f64]) -> Result<(), ExecError>;

    /// The given state slots of every chain.
    fn read_state(&mut self, slots: Range<usize>) -> Result<Vec<f64>, ExecError> {
        self.read_first(slots, self.chains())
    }

    /// The given state slots of the first `chains` chains, or of all if there are fewer.
    fn read_first(&mut self, slots: Range<usize>, chains: usize) -> Result<Vec<f64>, ExecError>;

    /// Overwrites `values.len() / chains` words, from word `first`.
    fn write_words(&mut self, first: usize, values: &[u32]) -> Result<(), ExecError>;

    /// The given words of every chain.
    fn read_words(&mut self, words: Range<usize>) -> Result<Vec<u32>, ExecError>;

    /// Starts `run()` for every chain. It returns at once, so the host can work until [`Executor::wait`].
    /// `control` may have up to 4094 words.
    fn submit(&mut self, tuning: &[f64], control: &[u32], fetch: &Fetch) -> Result<(), ExecError>;

    /// Says how often a dispatch may wait for its slices, which is once until this is called. A GPU must know beforehand.
    fn allow_waits(&mut self, _waits: usize) {}

    /// Waits for the dispatch in flight, if any, and proves that every chain ran to its end.
    fn wait(&mut self) -> Result<(), ExecError>;

    /// Like [`Executor::wait`], but asks `stop` while a long dispatch lasts, and returns whether it ran to its end.
    ///
    /// If it did not, some chains never began, and the others saw `halted()` turn true. A GPU cannot be halted.
    fn wait_unless(&mut self, _stop: &dyn Fn() -> bool) -> Result<bool, ExecError> {
        self.wait().map(|()| true)
    }

    /// Runs `run()` for every chain, to completion.
    fn dispatch(&mut self, tuning: &[f64], control: &[u32]) -> Result<(), ExecError> {
        self.submit(tuning, control, &Fetch::default())?;
        self.wait()
    }
}
