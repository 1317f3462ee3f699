//! DX12 with FXC, which is all that Wine can run. `WGPU_BACKEND=dx12` must hide Vulkan.

use std::process::Command;

use gpu_hmc::internals::builtin;
use serde_json::Value;

/// The Monte Carlo errors by which two runs' means may differ, for each of about a thousand columns.
const STANDARD_ERRORS: f64 = 6.0;

/// A software adapter takes many minutes over these with the teams that suit hardware.
const LONG: [&str; 2] = ["stochastic_volatility", "mixture"];

fn gpu_hmc(line: &str, variables: &[(&str, &str)]) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpu-hmc"));
    let output = command.args(line.split(' ')).arg("--json").envs(variables.iter().copied()).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

#[test]
fn auto_never_chooses_fxc() {
    let adapter = &gpu_hmc("devices", &[])["devices"][1];
    assert!(adapter["kind"] == "gpu" && adapter["backend"].as_str().unwrap().ends_with("fxc"), "{adapter}");
    let run = gpu_hmc("--model hierarchical --chains 256 --warmup 5 --draws 1000000 --max-gradients 20000", &[]);
    assert_eq!(run["device"]["kind"], "cpu");
}

#[test]
fn the_adapter_passes_its_test() {
    let report = gpu_hmc("devices --test", &[]);
    assert!(report["ok"] == true && report["devices"][1].is_object(), "{report:#}");
}

#[test]
fn the_short_built_in_models_agree_with_the_cpu() {
    builtin::ALL.iter().filter(|model| !LONG.contains(&model.name)).for_each(|model| compare(model.name, &[]));
}

#[test]
fn the_long_built_in_models_agree_with_the_cpu() {
    LONG.into_iter().for_each(|name| compare(name, &[("GPU_HMC_TEAM", "8")]));
}

fn compare(name: &str, variables: &[(&str, &str)]) {
    let run = |device| gpu_hmc(&format!("-m {name} --chains 32 --seed 1 --device {device}"), variables);
    let [gpu, cpu] = ["gpu", "cpu"].map(run);
    println!("{name}: {} s on {}", gpu["seconds"]["total"], gpu["device"]["name"]);
    assert!(gpu["device"]["kind"] == "gpu" && gpu["converged"] == true, "{name}: {}", gpu["problems"]);
    for (column, reference) in cpu["summary"].as_object().unwrap() {
        let found = &gpu["summary"][column];
        let [means, errors] = ["mean", "mcse"].map(|key| [found, reference].map(|it| it[key].as_f64().unwrap_or(0.0)));
        let allowed = STANDARD_ERRORS * errors[0].hypot(errors[1]);
        assert!((means[0] - means[1]).abs() <= allowed, "{name}, {column}: {found} and {reference}");
    }
}
