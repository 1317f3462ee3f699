//! WGSL that is wrong, or that the CPU executor does not run, is refused by name.

use gpu_hmc::internals::exec::{Device, ExecError, Kernel, Precision};

use crate::on_both_executors;

on_both_executors!(invalid_wgsl_is_refused);

fn refusal(device: &Device, source: &str, precision: Precision) -> ExecError {
    device.load(&Kernel::new(source, precision), 1).err().unwrap_or_else(|| panic!("accepted: {source}"))
}

fn invalid_wgsl_is_refused(device: &Device) {
    for source in [
        "",
        "fn run() { let x = ; }",
        "fn run() { missing(); }",
        "fn run() {} fn run() {}",
        "fn run() { set_state(0u, word(0u)); }",
        "fn run() { set_word(0u, word(0u) + state(0u)); }",
        "fn run() { if word(0u) { set_word(0u, 1u); } }",
    ] {
        assert!(matches!(refusal(device, source, Precision::F32), ExecError::InvalidShader(_)), "{source}");
    }
}

#[test]
fn unsupported_wgsl_is_named() {
    for (source, name) in [
        ("fn run() { var v = vec2(word(0u), 1u); set_word(0u, v.x); }", "Vector"),
        ("fn run() { workgroupBarrier(); }", "ControlBarrier"),
        ("fn run() { set_word(0u, reverseBits(word(0u))); }", "ReverseBits"),
        ("var<workgroup> w: u32; fn run() { w = 1u; }", "var<private>"),
        ("fn run() { var a: array<u32, 4>; a[word(0u)] = 1u; }", "run-time index"),
        ("fn run() { let tenth = 0.1; set_state(0u, real(tenth * f32(word(0u)))); }", "f32 arithmetic"),
    ] {
        let error = refusal(&Device::cpu(), source, Precision::F64);
        assert!(matches!(error, ExecError::Unsupported { .. }) && error.to_string().contains(name), "{error}");
    }
}
