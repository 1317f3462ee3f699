//! What can go wrong between a kernel's source and its results.

/// A failure to find a device, load a kernel or run it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExecError {
    /// No adapter answers to the request.
    #[error("no GPU adapter: {0}")]
    NoAdapter(String),
    /// The WGSL does not compile, which is a bug in whatever wrote it.
    #[error("the kernel is not valid WGSL (this is a bug in gpu-hmc):\n{0}")]
    InvalidShader(String),
    /// The kernel needs something that this executor or adapter lacks.
    #[error("{device} does not support {what}")]
    Unsupported {
        /// The executor or adapter.
        device: String,
        /// The feature, by name.
        what: String,
    },
    /// A read or write outside the memory that the kernel declared.
    #[error("out of range: {0}")]
    OutOfRange(String),
    /// The buffers do not fit.
    #[error("the device is out of memory: {0}")]
    OutOfMemory(String),
    /// The driver reset or dropped the device.
    #[error("the device was lost: {0}")]
    DeviceLost(String),
    /// A dispatch ended before every chain had finished, as when a watchdog kills it.
    #[error("a dispatch was cut short: {unfinished} of {chains} chains did not finish")]
    CutShort {
        /// Chains without proof of completion.
        unfinished: usize,
        /// Chains dispatched.
        chains: usize,
    },
    /// The driver silently left loops early, as Mesa 22's software adapter does after 65,535 passes in a dispatch.
    #[error("the driver caps the loop passes of a dispatch, and this one needs more; use a newer driver or the CPU")]
    LoopCap,
    /// Any other complaint from wgpu or the driver.
    #[error("the device failed: {0}")]
    Driver(String),
}

impl ExecError {
    /// Whether the device is to blame, so that the same kernel may yet run on the CPU.
    pub fn is_device_fault(&self) -> bool {
        !matches!(self, Self::InvalidShader(_) | Self::OutOfRange(_))
    }
}
