//! The executors: memory, control flow, maths and faults.

mod faults;
mod generated;
mod halting;
mod long_code;
mod maths;
mod memory;
mod refusals;

use gpu_hmc::internals::exec::{Device, Kernel, Precision};

const PRECISIONS: [Precision; 2] = [Precision::F32, Precision::F64];

fn adapter() -> Device {
    Device::gpu().expect("an adapter")
}

fn precisions(device: &Device) -> impl Iterator<Item = Precision> + '_ {
    PRECISIONS.into_iter().filter(|&precision| precision == Precision::F32 || device.has_f64())
}

/// The state and words after one dispatch from the given ones.
fn run(device: &Device, kernel: &Kernel, chains: usize, state: &[f64], words: &[u32]) -> (Vec<f64>, Vec<u32>) {
    let mut executor = device.load(kernel, chains).unwrap_or_else(|error| panic!("{error}\n{}", kernel.source));
    executor.write_state(0, state).unwrap();
    executor.write_words(0, words).unwrap();
    executor.dispatch(&[3.0, -2.0, 5.0, 1.0, 4.0], &[2, 7, 0, 5]).unwrap();
    (executor.read_state(0..kernel.state_slots).unwrap(), executor.read_words(0..kernel.state_words).unwrap())
}

/// Declares a test that runs on every CPU target, and an ignored one that runs on the adapter.
macro_rules! on_both_executors {
    ($($check:ident),*) => {$(
        mod $check {
            #[test]
            fn cpu() {
                gpu_hmc::internals::exec::Device::cpu_targets().iter().for_each(super::$check);
            }

            #[test]
            #[ignore = "needs a wgpu adapter"]
            fn wgpu() {
                super::$check(&crate::adapter());
            }
        }
    )*};
}
use on_both_executors;
