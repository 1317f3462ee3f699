//! What can go wrong between a kernel's source and its results.

/// The most characters that are quoted of a driver's message.
const LONGEST_GIST: usize = 240;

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
    /// The device got a known answer wrong, so none of its results can be trusted.
    #[error("the device computes wrongly: {0}; use the CPU, and report what `gpu-hmc devices --test` prints")]
    Miscalculation(String),
    /// The driver would not compile a valid kernel.
    #[error("the driver refused the kernel: {} (to keep its whole message, name a folder in GPU_HMC_SHADERS)", gist(.0))]
    Refused(String),
    /// Any other complaint from wgpu or the driver.
    #[error("the device failed: {}", gist(.0))]
    Driver(String),
}

impl ExecError {
    /// Whether the device is to blame, so that the same kernel may yet run on the CPU.
    pub fn is_device_fault(&self) -> bool {
        !matches!(self, Self::InvalidShader(_) | Self::OutOfRange(_))
    }
}

/// One line of a message that may have thousands: a compiler's first error, or else wgpu's last and deepest cause.
fn gist(message: &str) -> String {
    let lines = || message.lines().map(str::trim).filter(|line| !line.is_empty());
    let first_error = lines().find_map(|line| Some(&line[line.find(": error")? + ": ".len()..]));
    first_error.or_else(|| lines().next_back()).unwrap_or_default().chars().take(LONGEST_GIST).collect()
}

#[cfg(test)]
mod tests {
    use super::ExecError;

    #[test]
    fn a_refusal_is_one_line_with_the_compilers_first_error() {
        let log = "Validation Error\n\nCaused by:\n  In Device::create_compute_pipeline\n    \
                   Internal error: FXC D3DCompile error (0x80004005): shader(3,9): warning X3556: slow modulus\n\
                   shader(71,5-38): error X3663: a barrier in varying flow control\nshader(90,5): error X3663: again\n";
        let message = ExecError::Refused(log.into()).to_string();
        assert!(message.starts_with("the driver refused the kernel: error X3663: a barrier in varying flow control ("));
        assert!(!message.contains('\n'));
        let message = ExecError::Driver("Validation Error\n\nCaused by:\n  In Queue::submit\n    Too big\n".into());
        assert_eq!(message.to_string(), "the device failed: Too big");
    }
}
