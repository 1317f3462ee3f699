//! The `gpu-hmc` command.

fn main() -> std::process::ExitCode {
    gpu_hmc::cli::main(std::env::args_os()).into()
}
