//! Runs that are interrupted, killed or short of disk keep their draws, and resume to the same ones.

#[cfg(unix)]
use std::process::Command;
use std::process::{Child, Stdio};
use std::time::Duration;

use gpu_hmc::fit::Draws;
use gpu_hmc::output::read;

use crate::command::Desk;
#[cfg(unix)]
use crate::command::Outcome;

/// Heavily thinned, so that it writes little however long it runs.
const RUN: &str = "--model correlated_gaussian --chains 16 --seed 1 --thin 2000 --device cpu --json";
const ENDLESS: &str = "--draws 100000 --max-gradients 100000000000";

fn stored(desk: &Desk, name: &str) -> Option<Draws> {
    read(&[desk.path(name)], usize::MAX).ok().map(|fit| fit.draws)
}

/// Starts a run that would go on for very long, and waits for its first block.
fn start(desk: &Desk, name: &str) -> Child {
    let mut command = desk.command(&format!("{RUN} {ENDLESS} --output {name}"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while stored(desk, name).is_none() {
        assert!(child.try_wait().unwrap().is_none(), "the run ended early");
        std::thread::sleep(Duration::from_millis(20));
    }
    child
}

/// Extends the stored run, and compares it with one that was never stopped.
fn resumes_to_the_same_draws(desk: &Desk, name: &str) {
    let draws = stored(desk, name).unwrap().len() + 5;
    assert_eq!(desk.run(&format!("summary {name} --json")).json()["interrupted"], true);
    let resumed = desk.run(&format!("--model correlated_gaussian --draws {draws} --output {name} --resume --json"));
    let whole = desk.run(&format!("{RUN} --draws {draws} --max-gradients 100000000000 --output whole.zarr"));
    assert_eq!(resumed.json()["summary"], whole.json()["summary"]);
    assert_eq!(resumed.json()["interrupted"], false);
    assert!(stored(desk, name).unwrap() == stored(desk, "whole.zarr").unwrap());
}

#[test]
#[cfg(unix)]
fn ctrl_c_summarises_and_keeps_what_was_drawn() {
    let desk = Desk::new(&[]);
    let child = start(&desk, "fit.csv");
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let summary = Outcome::from(child.wait_with_output().unwrap()).exits(130).json();
    assert_eq!(summary["draws"], stored(&desk, "fit.csv").unwrap().len());
    resumes_to_the_same_draws(&desk, "fit.csv");
}

#[test]
fn a_killed_run_opens_and_resumes() {
    let desk = Desk::new(&[]);
    let mut child = start(&desk, "fit.zarr");
    let rival = desk.run(&format!("{RUN} --output fit.zarr --force"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(rival.exits(1).err.contains("another run"));
    resumes_to_the_same_draws(&desk, "fit.zarr");
}

#[test]
fn a_finished_run_is_extended_but_not_changed() {
    let desk = Desk::new(&[]);
    let line = "--model eight_schools --chains 32 --seed 1 --json --output";
    desk.run(&format!("{line} fit.zarr --draws 50"));
    let before = stored(&desk, "fit.zarr").unwrap();
    assert!(desk.run(&format!("{line} fit.zarr --resume --sampler rwmh")).exits(2).err.contains("sampler"));
    assert!(desk.run("--model funnel --output fit.zarr --resume").exits(1).err.contains("program changed"));
    desk.run(&format!("{line} fit.zarr --draws 80 --resume"));
    let after = stored(&desk, "fit.zarr").unwrap();
    assert!(after.len() == 80 && after.columns[0].starts_with(&before.columns[0]));
}

#[test]
#[cfg(unix)]
fn a_full_disk_is_an_error_that_leaves_the_finished_blocks() {
    for name in ["fit.zarr", "fit.csv"] {
        let desk = Desk::new(&[]);
        let line = format!("--model correlated_gaussian --chains 16 --seed 1 --output {name}");
        desk.run(&format!("{line} --draws 200"));
        let before = stored(&desk, name).unwrap();
        for more in ["--resume", "--force"] {
            // Writes past a small size fail, as they do when the disk is full.
            let script = format!("trap '' XFSZ; ulimit -f 16; exec \"$0\" {line} --draws 300 {more}");
            let mut command = Command::new("sh");
            command.args(["-c", &script, env!("CARGO_BIN_EXE_gpu-hmc")]).current_dir(desk.path(""));
            assert!(Outcome::from(command.output().unwrap()).exits(1).err.contains("cannot write"));
            assert!(stored(&desk, name).unwrap() == before);
        }
        desk.run(&format!("{line} --draws 300 --resume"));
        assert_eq!(stored(&desk, name).unwrap().len(), 300);
    }
}
