//! The `gpu-hmc` command.

/// Most runs take milliseconds, of which the system allocator's page faults would be a third.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
