//! A faulty device never yields draws: the run moves to the CPU, or fails with the cause.

use gpu_hmc::error::Error;
use gpu_hmc::internals::exec::{Device, Fault};
use gpu_hmc::run::{self, DeviceChoice, Settings};

use crate::support::{EIGHT_SCHOOLS, assert_right, built_in, has_note, settings};

const FAULTS: [(Fault, &str); 4] = [
    (Fault::DeviceLost, "lost"),
    (Fault::OutOfMemory, "memory"),
    (Fault::CutShort, "cut short"),
    (Fault::LoopCap, "caps"),
];

#[test]
#[ignore = "needs a wgpu adapter"]
fn under_auto_a_run_survives_each_fault_in_each_phase() {
    let model = built_in("eight_schools");
    // Each block of draws takes a dispatch, so the last of these comes while sampling.
    let settings = Settings { device: DeviceChoice::Auto, warmup: Some(100), draws: Some(20_000), ..settings() };
    for ((fault, cause), dispatch) in FAULTS.into_iter().cycle().zip([0, 1, 4, 25, 25, 9, 26, 2]) {
        let fit =
            run::sample_on(Device::gpu().unwrap().with_fault(fault, dispatch), &model, &settings, &mut ()).unwrap();
        assert!(fit.record.device.kind == "cpu" && has_note(&fit, cause), "{fault:?}: {:?}", fit.record.notes);
        assert_eq!((fit.record.warmup, fit.draws.len()), (100, 20_000));
        assert_right(&fit, &EIGHT_SCHOOLS);
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn an_adapter_that_fails_the_probe_is_never_used() {
    let model = built_in("eight_schools");
    let sample = |device| {
        let adapter = Device::gpu().unwrap().with_fault(Fault::FoldedGuards, 0);
        run::sample_on(adapter, &model, &Settings { device, ..settings() }, &mut ())
    };
    let fit = sample(DeviceChoice::Auto).unwrap();
    assert!(fit.record.device.kind == "cpu" && has_note(&fit, "computes wrongly"), "{:?}", fit.record.notes);
    assert_right(&fit, &EIGHT_SCHOOLS);
    assert!(matches!(sample(DeviceChoice::Gpu), Err(Error::Device(error)) if error.message.contains("is_nan")));
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_a_named_device_each_fault_ends_the_run_with_its_cause() {
    let (model, settings) = (built_in("eight_schools"), Settings { device: DeviceChoice::Gpu, ..settings() });
    for (fault, cause) in FAULTS {
        let outcome = run::sample_on(Device::gpu().unwrap().with_fault(fault, 3), &model, &settings, &mut ());
        assert!(matches!(outcome, Err(Error::Device(error)) if error.message.contains(cause)), "{fault:?}");
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_run_that_leaves_its_adapter_in_warm_up_takes_the_cpus_chain_count() {
    let model = built_in("eight_schools");
    // This ESS keeps the CPU's count at its least, however many cores there are.
    let settings = Settings { device: DeviceChoice::Auto, chains: None, target_ess: 400.0, ..settings() };
    for dispatch in [0, 3] {
        let adapter = Device::gpu().unwrap().with_fault(Fault::DeviceLost, dispatch);
        let fit = run::sample_on(adapter, &model, &settings, &mut ()).unwrap();
        assert!(has_note(&fit, "lost") && has_note(&fit, "starting again"), "{:?}", fit.record.notes);
        assert_eq!((fit.record.device.kind.as_str(), fit.record.chains), ("cpu", 32));
        assert_right(&fit, &EIGHT_SCHOOLS);
    }
}
