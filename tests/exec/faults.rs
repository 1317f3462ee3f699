//! A dispatch that did not run to its end never passes for one that did.

use gpu_hmc::internals::exec::{ExecError, Fault, Kernel, Precision};

use crate::adapter;

fn counter() -> Kernel {
    let source = "fn run() {
        var x = word(0u);
        for (var i = 0u; i < control(0u); i++) { x = (x ^ i) * 3u + 1u; }
        set_word(0u, x);
    }";
    Kernel { state_words: 1, ..Kernel::new(source, Precision::F32) }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn each_injected_fault_is_reported_and_is_final() {
    for fault in [Fault::DeviceLost, Fault::OutOfMemory, Fault::CutShort, Fault::LoopCap] {
        let mut executor = adapter().with_fault(fault, 1).load(&counter(), 100).unwrap();
        executor.dispatch(&[], &[5]).unwrap();
        let error = executor.dispatch(&[], &[5]).unwrap_err();
        let expected = match fault {
            Fault::DeviceLost => matches!(error, ExecError::DeviceLost(_)),
            Fault::OutOfMemory => matches!(error, ExecError::OutOfMemory(_)),
            Fault::CutShort => matches!(error, ExecError::CutShort { unfinished: 1..=64, chains: 100 }),
            _ => error == ExecError::LoopCap,
        };
        assert!(expected && error.is_device_fault(), "{fault:?} gave {error:?}");
        assert_eq!(executor.read_words(0..1), Err(error));
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_lost_device_is_named_wherever_the_loss_shows() {
    let device = adapter().with_fault(Fault::DeviceLost, 0);
    let [mut first, mut second] = [(); 2].map(|()| device.load(&counter(), 100).unwrap());
    let errors = [
        first.dispatch(&[1.0; 9], &[5; 9]).err(),
        second.write_words(0, &[0; 100]).err(),
        device.load(&counter(), 1).err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(ExecError::DeviceLost(_)))), "{errors:?}");
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_long_loop_is_right_or_refused() {
    let adapter = adapter();
    for passes in [60_000, 65_530, 65_535, 65_540, 200_000] {
        let mut executor = adapter.load(&counter(), 1).unwrap();
        match executor.dispatch(&[], &[passes]) {
            Ok(()) => {
                let expected = (0..passes).fold(0u32, |x, i| (x ^ i).wrapping_mul(3).wrapping_add(1));
                assert_eq!(executor.read_words(0..1).unwrap(), [expected]);
            }
            Err(error) => {
                assert_eq!(error, ExecError::LoopCap);
                assert!(adapter.loop_cap().is_some_and(|cap| passes as usize + 100 > cap));
            }
        }
    }
}
