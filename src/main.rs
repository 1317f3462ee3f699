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

fn main() -> std::process::ExitCode {
    if let Some((name, value)) = gpu_hmc::cli::quieting_variable() {
        // SAFETY: this is the first thing that `main` does, so no other thread exists to read the environment.
        #[expect(unsafe_code, reason = "only the environment controls the driver")]
        unsafe {
            std::env::set_var(name, value);
        }
    }
    gpu_hmc::cli::main(std::env::args_os()).into()
}
