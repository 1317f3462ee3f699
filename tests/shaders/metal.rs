//! MSL is C++, so with a stand-in for Metal's library clang can check its types, and run it under the same fast-math.
//! Apple's compiler is a clang too, but none of this has met it.

use std::fs;
use std::process::Command;

use gpu_hmc::internals::exec::{ExecError, Precision, Probe, translations};

use crate::{beside, folder, kernels, output};

/// The chains that a translation is laid out for.
const STRIDE: usize = 64;

fn clang() -> Command {
    let mut command = Command::new(std::env::var_os("CLANG").unwrap_or("clang++".into()));
    // Metal has no double, so `0.5` is a float.
    command.args(["-Xclang", "-cl-single-precision-constant"]);
    command.args(["-x", "c++", "-std=c++17", "-w", "-I"]).arg(beside("metal"));
    command
}

#[test]
fn the_msl_of_every_kernel_type_checks() {
    let files = fs::read_dir(kernels::save("metal", |translation| &translation.msl)).unwrap();
    let files = files.map(|entry| entry.unwrap().path());
    output(clang().arg("-fsyntax-only").args(files)).unwrap_or_else(|complaints| panic!("{complaints}"));
}

/// Runs the probe's MSL, after `change`, and judges it as an adapter is judged.
fn probe_under_fast_math(name: &str, change: impl Fn(&str) -> String) -> Result<(), ExecError> {
    let probe = Probe(Precision::F32);
    let kernel = probe.kernel();
    let msl = change(&translations(&kernel)?[0].msl);
    let folder = folder(name);
    fs::write(folder.join("kernel.metal"), &msl).unwrap();
    let program = folder.join("run");
    let mut command = clang();
    command.args(["-O2", "-ffast-math", "-I"]).arg(&folder).arg(format!("-DARGUMENTS={}", arguments(&msl)));
    output(command.arg(beside("metal/run.cpp")).arg("-o").arg(&program)).unwrap_or_else(|text| panic!("{text}"));

    let mut state = vec![0.0f32; kernel.state_slots * STRIDE];
    for (slot, inputs) in state.chunks_mut(STRIDE).zip(probe.inputs().chunks(Probe::CHAINS)) {
        slot.iter_mut().zip(inputs).for_each(|(place, &input)| *place = input as f32);
    }
    let file = folder.join("state.bin");
    fs::write(&file, bytemuck::cast_slice(&state)).unwrap();
    output(Command::new(program).arg(&file).arg(Probe::CHAINS.to_string())).unwrap();
    let state: Vec<f32> = bytemuck::pod_collect_to_vec(&fs::read(file).unwrap());
    probe.judge(&Vec::from_iter(state.chunks(STRIDE).flat_map(|slot| &slot[..Probe::CHAINS]).map(|&x| f64::from(x))))
}

/// The arguments of the entry point, as `run.cpp` finds them by name.
fn arguments(msl: &str) -> String {
    let parameters = msl.split_once("void main_(").expect("an entry point").1.split_once(") {").unwrap().0;
    let names = parameters.lines().filter_map(|line| line.split(" [[").next()?.split_whitespace().next_back());
    Vec::from_iter(names.map(|name| format!("named(\"{name}\")"))).join(",")
}

#[test]
fn the_guards_hold_under_fast_math() {
    assert_eq!(probe_under_fast_math("guarded", str::to_owned), Ok(()));
}

#[test]
fn the_probe_catches_guards_that_fast_math_has_folded() {
    let outcome = probe_under_fast_math("folded", |msl| msl.replace("prelude_batch.zero", "0u"));
    assert!(matches!(outcome, Err(ExecError::Miscalculation(_))), "{outcome:?}");
}
