//! What Windows and macOS do differently. `.ci/windows` runs these under Wine.

use std::fs::{self, File};
use std::time::Duration;

use serde_json::Value;

use crate::command::Desk;

const RUN: &str = "--model coin.stan --chains 4 --draws 400 --seed 1 --json";
const COIN: &str = "parameters { real<lower=0, upper=1> p; } model { 3 ~ binomial(10, p); }";

fn summary(desk: &Desk, line: &str) -> Value {
    let outcome = desk.run(line);
    assert!(!outcome.out.is_empty(), "{line}: {}", outcome.err);
    outcome.json()["summary"].take()
}

#[test]
fn names_that_differ_in_case_are_one_result_just_where_the_file_system_says_so() {
    for (lower, upper) in [("fit.csv", "Fit.csv"), ("fit.zarr", "Fit.zarr")] {
        let desk = Desk::new(&[("coin.stan", COIN)]);
        let first = summary(&desk, &format!("{RUN} --output {lower}"));
        let second = format!("--model coin.stan --chains 2 --draws 500 --seed 2 --json --output {upper}");
        let folds_case = desk.path("COIN.stan").exists();
        if folds_case {
            assert!(desk.run(&second).exits(1).err.contains("already holds a result"));
            assert_eq!(summary(&desk, &format!("summary {lower} --json")), first);
        }
        let second = summary(&desk, &format!("{second} --force"));
        assert_eq!(summary(&desk, &format!("summary {upper} --json")), second);
        assert_eq!(summary(&desk, &format!("summary {lower} --json")), if folds_case { second } else { first });
        assert!(!(folds_case && desk.path("fit_3.csv").exists()));
    }
}

#[test]
fn a_variable_may_have_the_name_of_a_device() {
    let program = "data { real nul; } parameters { real aux; vector[2] con; real aux_; tuple(real, real) Com1; }
        model { aux ~ normal(nul, 1); con ~ normal(2, 1); aux_ ~ normal(3, 1); [Com1.1, Com1.2] ~ normal(4, 1); }";
    let desk = Desk::new(&[("coin.stan", program), ("data.json", r#"{"nul": 1}"#)]);
    let drawn = summary(&desk, &format!("{RUN} --data data.json --output fit.zarr"));
    assert_eq!(summary(&desk, "summary fit.zarr --json"), drawn);
    assert_eq!(desk.path("fit.zarr/posterior/con_").is_dir(), cfg!(windows));
    desk.run("--model coin.stan --data data.json --draws 500 --output fit.zarr --resume");
    assert_eq!(desk.run("summary fit.zarr --json").json()["draws"], 500);
}

#[test]
fn dimensions_that_cannot_have_folders_of_their_own_are_refused() {
    let program = "parameters { matrix[2, 3] m; } model { to_vector(m) ~ std_normal(); }";
    let desk = Desk::new(&[("coin.stan", program)]);
    let folds_case = desk.path("COIN.stan").exists();
    for (names, is_refused) in [(r#"["site", "Site"]"#, folds_case), (r#"["pro", "con"]"#, cfg!(windows))] {
        fs::write(desk.path("labels.json"), format!(r#"{{"dims": {{"m": {names}}}}}"#)).unwrap();
        let outcome = desk.run(&format!("{RUN} --labels labels.json --output fit.zarr --force"));
        assert_eq!(outcome.err.contains("dims cannot use the name"), is_refused, "{names}: {}", outcome.err);
    }
}

#[test]
fn utf16_files_give_the_same_result() {
    let files = [
        ("coin.stan", "// caf\u{e9}\r\n#include blocks.stan\r\nmodel { k ~ binomial(10, p[1]); }"),
        ("blocks.stan", "data { int k; } parameters { vector<lower=0, upper=1>[1] p; }"),
        ("data.json", r#"{"k": 3}"#),
        ("labels.json", r#"{"dims": {"p": ["coin"]}}"#),
    ];
    let line = format!("{RUN} --data data.json --labels labels.json --output fit.zarr");
    let plain = summary(&Desk::new(&files), &line);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let desk = Desk::new(&[]);
        for (name, text) in files {
            let bytes = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(unit));
            fs::write(desk.path(name), bytes).unwrap();
        }
        assert_eq!(summary(&desk, &line), plain);
    }
}

#[test]
#[cfg(windows)]
fn wildcards_are_expanded() {
    let desk = Desk::new(&[("coin.stan", COIN)]);
    let drawn = summary(&desk, &format!("{RUN} --output fit[a].csv"));
    assert_eq!(summary(&desk, "summary fit[a]_*.csv --json"), drawn);
    assert_eq!(summary(&desk, r"summary .\fit[a]_?.CSV --json"), drawn);
    assert!(desk.run("summary none_*.csv").exits(1).err.contains("none_*.csv"));
}

/// Opens a file. On Windows others may then do only what `share` allows: 1 to read, and 2 to write.
#[cfg_attr(not(windows), expect(unused_variables))]
fn hold(desk: &Desk, name: &str, share: u32) -> File {
    let mut options = File::options();
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, share);
    options.read(true).open(desk.path(name)).unwrap()
}

#[test]
fn a_reader_that_keeps_the_state_open_does_not_end_a_run() {
    for (name, state) in [("fit.zarr", "fit.zarr/zarr.json"), ("fit.csv", "fit_run.json")] {
        let desk = Desk::new(&[("coin.stan", COIN)]);
        desk.run(&format!("{RUN} --output {name}"));
        let _as_python_does = hold(&desk, state, 1 | 2);
        for line in ["--model coin.stan --draws 500 --json --resume", &format!("{RUN} --force")] {
            let drawn = summary(&desk, &format!("{line} --output {name}"));
            assert_eq!(summary(&desk, &format!("summary {name} --json")), drawn);
        }
    }
}

#[test]
fn a_run_waits_for_a_reader_that_forbids_writing() {
    let desk = Desk::new(&[("coin.stan", COIN)]);
    desk.run(&format!("{RUN} --output fit.zarr"));
    let scanner = hold(&desk, "fit.zarr/zarr.json", 1);
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(2));
        drop(scanner);
    });
    desk.run("--model coin.stan --draws 500 --output fit.zarr --resume");
    assert_eq!(desk.run("summary fit.zarr --json").json()["draws"], 500);
}

/// Like a hardened service, it forbids making memory executable, by `prctl(PR_SET_MDWE)`. That came with Linux 6.3.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Linux 6.3"]
#[expect(unsafe_code, reason = "only the system call sets it")]
fn a_run_says_when_executable_memory_is_refused() {
    use std::ffi::{c_int, c_ulong};
    use std::os::unix::process::CommandExt;
    unsafe extern "C" {
        safe fn prctl(option: c_int, ...) -> c_int;
    }
    const PR_SET_MDWE: c_int = 65;
    const REFUSE_EXEC_GAIN: c_ulong = 1;
    const NONE: c_ulong = 0;
    let desk = Desk::new(&[("coin.stan", COIN)]);
    let mut command = desk.command(RUN);
    let harden = || match prctl(PR_SET_MDWE, REFUSE_EXEC_GAIN, NONE, NONE, NONE) {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    };
    // SAFETY: between fork and exec it makes one system call.
    let hardened = crate::command::Outcome::from(unsafe { command.pre_exec(harden) }.output().unwrap()).json();
    let free = desk.run(RUN).json();
    let is_told = |run: &Value| run["device"].to_string().contains("interpreted, since executable memory is refused");
    assert!(is_told(&hardened) && !is_told(&free), "{}", hardened["device"]);
    assert_eq!(hardened["summary"], free["summary"]);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn every_device_passes_its_test() {
    let report = Desk::new(&[]).run("devices --test --json").exits(0).json();
    let checks = |device: &Value| device["checks"].as_array().unwrap().iter().filter(|it| it["ok"] == true).count();
    assert!(checks(&report["devices"][0]) == 6 && checks(&report["devices"][1]) >= 6, "{report}");
}
