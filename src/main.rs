//! The `gpu-hmc` command.

/// Most runs take milliseconds, of which the system allocator's page faults would be a third.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    quiet_mesa();
    gpu_hmc::cli::main(std::env::args_os()).into()
}

/// Outside a desktop session, the Mesa layer that picks a default adapter prints errors about finding no display.
/// We rank adapters ourselves, so the layer is switched off there, unless the user has given it orders.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "only the environment controls the layer")]
fn quiet_mesa() {
    let orders = ["XDG_RUNTIME_DIR", "NODEVICE_SELECT", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"];
    if orders.iter().all(|name| std::env::var_os(name).is_none()) {
        // SAFETY: this is the first thing that `main` does, so no other thread exists to read the environment.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
}
