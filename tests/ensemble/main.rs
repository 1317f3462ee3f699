//! The sampler kernels, on both executors.

/// Runs each `fn(&Device)` as one test on the CPU executor and one on a wgpu adapter.
macro_rules! on_both_executors {
    ($($test:ident),* $(,)?) => {
        mod cpu {
            $(#[test]
            fn $test() {
                super::$test(&gpu_hmc::internals::exec::Device::cpu());
            })*
        }
        mod gpu {
            $(#[test]
            #[ignore = "needs a wgpu adapter"]
            fn $test() {
                super::$test(crate::support::adapter());
            })*
        }
    };
}

mod adaptation;
#[cfg(unix)]
mod command;
mod integrator;
mod invariance;
mod random;
mod repeatability;
mod requests;
mod shaders;
mod slices;
mod support;
