//! The `gpu-hmc` command.

#[cfg(target_os = "linux")]
#[path = "main/allocator.rs"]
mod allocator;

#[cfg(target_os = "linux")]
use allocator::Allocator;
#[cfg(not(target_os = "linux"))]
use mimalloc::MiMalloc as Allocator;

/// Most runs take milliseconds, of which the system allocator's page faults would be a third.
#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// MinGW gives the first thread a wider x87 precision than Windows gives the rest, and its mathematics would then round
/// by the thread that it ran on.
#[cfg(all(windows, target_env = "gnu", target_arch = "x86_64"))]
#[expect(unsafe_code, reason = "no library sets this register")]
fn round_like_other_threads() {
    const DOUBLE_PRECISION: u16 = 0x27f;
    // SAFETY: this is the control word that the system's calling convention prescribes.
    unsafe { std::arch::asm!("fldcw [{}]", in(reg) &DOUBLE_PRECISION, options(nostack, readonly)) };
}

fn main() -> std::process::ExitCode {
    #[cfg(all(windows, target_env = "gnu", target_arch = "x86_64"))]
    round_like_other_threads();
    if let Some((name, value)) = gpu_hmc::cli::quieting_variable() {
        // SAFETY: this is the first thing that `main` does, so no other thread exists to read the environment.
        #[expect(unsafe_code, reason = "only the environment controls the driver")]
        unsafe {
            std::env::set_var(name, value);
        }
    }
    gpu_hmc::cli::main(std::env::args_os()).into()
}
