//! Our shaders under compilers other than naga. `.ci/shaders` and `.ci/windows` install those, and run this.

#[cfg(windows)]
mod dx12;
mod kernels;
mod metal;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// An empty folder, which stays for whoever has a failure to look into.
fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("shaders").join(name);
    fs::remove_dir_all(&folder).ok();
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// A file beside this one.
fn beside(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/shaders").join(name)
}

/// What a command printed, if it succeeded; otherwise its complaints.
fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

fn tint(folder: &Path) -> Result<String, String> {
    let packages = std::env::var_os("NODE_PACKAGES").expect("NODE_PACKAGES should name a folder that has `webgpu`");
    output(Command::new("node").arg(beside("tint.mjs")).arg(packages).arg(folder))
}

#[test]
fn tint_accepts_every_kernel() {
    let folder = kernels::save("wgsl", |translation| &translation.wgsl);
    println!("{}", tint(&folder).unwrap_or_else(|complaints| panic!("{complaints}")));
}

#[test]
fn tint_refuses_a_barrier_that_some_invocations_miss() {
    let folder = folder("divergent");
    let source = "@compute @workgroup_size(32)
        fn main(@builtin(local_invocation_index) index: u32) { if index > 0u { workgroupBarrier(); } }";
    fs::write(folder.join("divergent.wgsl"), source).unwrap();
    assert!(tint(&folder).unwrap_err().contains("uniform control flow"));
}

/// `.ci/windows` then compiles them with DXC.
#[test]
fn every_kernel_is_saved_as_hlsl() {
    let folder = kernels::save("hlsl", |translation| &translation.hlsl);
    assert_eq!(fs::read_dir(folder).unwrap().count(), kernels::ALL.len());
}
