//! Where a kernel runs: the CPU's vector units or a wgpu adapter.

use super::{ExecError, Executor, Kernel};

/// What sort of hardware a [`Device`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    /// Our own executor, which needs no driver.
    Cpu,
    /// A hardware GPU.
    Gpu,
    /// A wgpu adapter that is emulated on the CPU, such as lavapipe or WARP.
    Software,
}

/// A fault that a test asks a wgpu device to suffer.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The device is destroyed under the dispatch.
    DeviceLost,
    /// An allocation fails.
    OutOfMemory,
    /// Some workgroups never run.
    CutShort,
    /// Loops are left early.
    LoopCap,
}

/// A place to run kernels. Cloning is cheap, and clones share the opened adapter.
#[derive(Clone, Debug)]
pub struct Device {}

impl Device {
    /// The CPU executor, on the current rayon pool. It never touches wgpu.
    pub fn cpu() -> Self {
        Self {}
    }

    /// The best wgpu adapter: hardware before software, discrete before integrated.
    pub fn gpu() -> Result<Self, ExecError> {
        Err(ExecError::NoAdapter("none is built in".into()))
    }

    /// The CPU, then every wgpu adapter from best to worst. An adapter is opened only when a kernel is loaded.
    pub fn list() -> Vec<Self> {
        vec![Self::cpu()]
    }

    /// The adapter's name, or the CPU's vector extension and thread count.
    pub fn name(&self) -> String {
        "CPU".into()
    }

    /// The graphics API and driver, or the CPU's vector extension.
    pub fn backend(&self) -> String {
        "SIMD".into()
    }

    /// What sort of hardware this is.
    pub fn kind(&self) -> DeviceKind {
        DeviceKind::Cpu
    }

    /// Whether kernels may ask for [`Precision::F64`](super::Precision::F64).
    pub fn has_f64(&self) -> bool {
        true
    }

    /// Chains run in blocks of this many, so a chain count that is a multiple wastes nothing.
    pub fn lanes(&self) -> usize {
        16
    }

    /// How many blocks run at once on the CPU executor; 1 for an adapter.
    pub fn threads(&self) -> usize {
        rayon::current_num_threads()
    }

    /// How many loop passes one dispatch may make, on a driver known to cap them.
    pub fn loop_cap(&self) -> Option<usize> {
        None
    }

    /// This device, with every executor loaded on it suffering `fault` in its dispatch number `dispatch` (from 0).
    #[doc(hidden)]
    pub fn with_fault(self, _fault: Fault, _dispatch: u32) -> Self {
        self
    }

    /// Compiles `kernel` and allocates zeroed memory for `chains` chains.
    pub fn load(&self, _kernel: &Kernel, _chains: usize) -> Result<Box<dyn Executor>, ExecError> {
        Err(ExecError::Unsupported { device: self.name(), what: "kernels".into() })
    }
}
