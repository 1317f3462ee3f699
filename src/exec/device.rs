//! Where a kernel runs: the CPU's vector units or a wgpu adapter.

use super::cpu::Target;
use super::gpu::Adapter;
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
    /// The compiler assumes that nothing is NaN. This one strikes the probe, before any dispatch.
    FoldedGuards,
}

/// A place to run kernels. Cloning is cheap, and clones share the opened adapter.
#[derive(Clone, Debug)]
pub struct Device(Place);

#[derive(Clone, Debug)]
enum Place {
    Cpu(Target),
    Adapter(Box<Adapter>),
}

impl Device {
    /// Operations a second that our kernels reach on an ordinary graphics card. An H100 does four times as many.
    pub const DISCRETE_RATE: f64 = 3e12;
    /// The same on a GPU that shares the processor's memory, guessed from a third of the peak of a laptop's.
    pub const INTEGRATED_RATE: f64 = 4e11;

    /// The chains in a block of the CPU.
    pub const CPU_LANES: usize = 16;

    /// The CPU executor, on the current rayon pool. It never touches wgpu.
    ///
    /// It uses the widest vectors that there are, unless `GPU_HMC_SIMD` is set to `avx2` or `portable`.
    pub fn cpu() -> Self {
        Self(Place::Cpu(Target::preferred()))
    }

    /// The CPU executor with each vector extension that this processor has, best first.
    pub fn cpu_targets() -> Vec<Self> {
        Target::available().into_iter().map(|target| Self(Place::Cpu(target))).collect()
    }

    /// The best wgpu adapter: hardware before software, discrete before integrated.
    pub fn gpu() -> Result<Self, ExecError> {
        let none = || ExecError::NoAdapter("no Vulkan, Metal or DX12 driver offers one".into());
        Self::list().into_iter().nth(1).ok_or_else(none)
    }

    /// The CPU, then every wgpu adapter from best to worst. An adapter is opened only when a kernel is loaded.
    pub fn list() -> Vec<Self> {
        std::iter::once(Self::cpu()).chain(Adapter::list().into_iter().map(Self::on)).collect()
    }

    fn on(adapter: Adapter) -> Self {
        Self(Place::Adapter(Box::new(adapter)))
    }

    fn adapter(&self) -> Option<&Adapter> {
        if let Place::Adapter(adapter) = &self.0 { Some(adapter) } else { None }
    }

    /// The adapter's name, or the CPU's vector extension and thread count.
    pub fn name(&self) -> String {
        let plural = if self.threads() == 1 { "" } else { "s" };
        let cpu = || format!("CPU ({}, {} thread{plural})", self.backend(), self.threads());
        self.adapter().map_or_else(cpu, Adapter::name)
    }

    /// The graphics API and driver, or the CPU's vector extension.
    pub fn backend(&self) -> String {
        match &self.0 {
            Place::Cpu(target) => target.description().into(),
            Place::Adapter(adapter) => adapter.backend(),
        }
    }

    /// What sort of hardware this is.
    pub fn kind(&self) -> DeviceKind {
        self.adapter().map_or(DeviceKind::Cpu, Adapter::kind)
    }

    /// Whether its driver takes so long over a kernel that it is used only when asked for.
    pub fn compiles_slowly(&self) -> bool {
        self.adapter().is_some_and(Adapter::compiles_slowly)
    }

    /// Whether kernels may ask for [`Precision::F64`](super::Precision::F64).
    pub fn has_f64(&self) -> bool {
        self.adapter().is_none_or(Adapter::has_f64)
    }

    /// A guess at the operations a second in f32: of one core, or of a whole adapter.
    pub fn rate(&self) -> f64 {
        match &self.0 {
            Place::Cpu(target) => target.rate(),
            Place::Adapter(adapter) if adapter.is_discrete() => Self::DISCRETE_RATE,
            Place::Adapter(_) => Self::INTEGRATED_RATE,
        }
    }

    /// Opens an adapter now, and not when the first kernel is loaded. A failure is left for then.
    pub fn prepare(&self) {
        self.adapter().map(Adapter::open);
    }

    /// A chain count that is a multiple of this wastes no lanes.
    pub fn lanes(&self) -> usize {
        if self.adapter().is_some() { 32 } else { Self::CPU_LANES }
    }

    /// How many blocks run at once on the CPU executor; 1 for an adapter.
    pub fn threads(&self) -> usize {
        if self.adapter().is_some() { 1 } else { rayon::current_num_threads() }
    }

    /// How many loop passes one dispatch may make, on a driver known to cap them.
    pub fn loop_cap(&self) -> Option<usize> {
        self.adapter().and_then(Adapter::loop_cap)
    }

    /// This adapter, with every executor loaded on it suffering `fault` in its dispatch number `dispatch` (from 0).
    #[doc(hidden)]
    pub fn with_fault(self, fault: Fault, dispatch: u32) -> Self {
        self.adapter().cloned().map_or(self, |adapter| Self::on(adapter.with_fault(fault, dispatch)))
    }

    /// This adapter as a poorer one, with no subgroup operations and no buffer over `buffer_bytes`.
    #[doc(hidden)]
    pub fn with_limits(self, buffer_bytes: usize) -> Self {
        self.adapter().cloned().map_or(self, |adapter| Self::on(adapter.with_limits(buffer_bytes)))
    }

    /// This adapter as one that, like Metal's, does not say which size its subgroups have.
    #[doc(hidden)]
    pub fn with_varying_subgroups(self) -> Self {
        self.adapter().cloned().map_or(self, |adapter| Self::on(adapter.with_varying_subgroups()))
    }

    /// Compiles `kernel` and allocates zeroed memory for `chains` chains.
    pub fn load(&self, kernel: &Kernel, chains: usize) -> Result<Box<dyn Executor>, ExecError> {
        if chains == 0 || chains > u32::MAX as usize {
            return Err(ExecError::OutOfRange(format!("{chains} chains")));
        }
        match &self.0 {
            Place::Cpu(target) => super::cpu::load(kernel, chains, *target),
            Place::Adapter(adapter) => adapter.load(kernel, chains),
        }
    }
}
