//! The host can halt a dispatch on the CPU, however long a chain would take.

use gpu_hmc::internals::exec::{Device, Fetch, Kernel};

use crate::PRECISIONS;

#[test]
fn an_endless_loop_is_halted_and_the_next_dispatch_is_not() {
    let source = "fn run() {
        var passes = 0u;
        while !halted() && (control(0u) == 0u || passes < control(0u)) { passes++; }
        set_word(0u, passes);
    }";
    for device in Device::cpu_targets() {
        for precision in PRECISIONS {
            let mut executor = device.load(&Kernel { state_words: 1, ..Kernel::new(source, precision) }, 100).unwrap();
            executor.submit(&[], &[0], &Fetch::default()).unwrap();
            assert_eq!(executor.wait_unless(&|| true), Ok(false));
            executor.submit(&[], &[7], &Fetch::default()).unwrap();
            assert_eq!(executor.wait_unless(&|| false), Ok(true));
            assert_eq!(executor.read_words(0..1).unwrap(), [7; 100]);
        }
    }
}
