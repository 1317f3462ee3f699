//! The command line, run as users run it.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

/// A scratch folder in which commands run.
pub struct Desk(tempfile::TempDir);

pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Outcome {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { status: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Outcome {
        assert_eq!(self.status, Some(status), "{}\n{}", self.out, self.err);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).expect("standard output should be one JSON document")
    }
}

impl Desk {
    pub fn new(files: &[(&str, &str)]) -> Desk {
        let desk = Desk(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| std::fs::write(desk.path(name), text).unwrap());
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpu-hmc"));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        self.command(line).output().unwrap().into()
    }
}

const NORMAL: &str = "data { int<lower=1> N; vector[N] y; } parameters { real mu; real<lower=0> sigma; }
model { sigma ~ exponential(1); y ~ normal(mu, sigma); }
generated quantities { array[N] real y_rep = normal_rng(rep_vector(mu, N), sigma); }";
const FILES: [(&str, &str); 13] = [
    ("normal.stan", NORMAL),
    ("data.json", r#"{"N": 6, "y": [1.1, 0.2, 2.3, 1.7, 0.8, 1.4]}"#),
    ("short.json", r#"{"N": 6, "y": [1, 2]}"#),
    ("bounds.json", r#"{"N": 0, "y": []}"#),
    ("syntax.stan", "parameters {\n  real x\n}"),
    ("types.stan", "parameters { real x; }\nmodel { x ~ normal(0, sd); }"),
    ("index.stan", "parameters { vector[2] x; }\nmodel { x[3] ~ normal(0, 1); }"),
    ("never.stan", "parameters { real x; }\nmodel { 1 ~ normal(0, -exp(x)); }"),
    ("points.json", r#"{"points": [{"q": [0, 0]}, {"q": [1, 0]}]}"#),
    ("init.json", r#"{"mu": 50, "sigma": 2}"#),
    ("negative.json", r#"{"sigma": -1}"#),
    ("metric.json", r#"{"inv_metric": [0.1, 0.1]}"#),
    ("wide.json", r#"{"inv_metric": [1, 1, 1]}"#),
];
const MODEL: &str = "--model normal.stan --data data.json";

#[test]
fn the_first_command_prints_the_exact_posterior_of_eight_schools() {
    let text = Desk::new(&[]).run("--chains 4096 --model eight_schools --device cpu --seed 1").exits(0).out;
    // By quadrature.
    for (name, mean) in [("mu ", 4.397), ("tau ", 3.598)] {
        let row = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        let cells: Vec<f64> = row.split_whitespace().take(3).map(|cell| cell.parse().unwrap()).collect();
        assert!((cells[0] - mean).abs() < 5.0 * cells[2] + 0.001, "{text}");
    }
    assert!(text.lines().last().unwrap().starts_with("Converged"), "{text}");
}

#[test]
fn json_has_every_promised_key_and_its_seed_repeats_the_run_on_any_thread_count() {
    let desk = Desk::new(&FILES);
    let line = format!("sample {MODEL} --json --chains 64 --draws 20");
    let first = desk.run(&line).json();
    let keys = "converged problems device/name device/kind precision sampler seed chains warmup draws accept_rate \
                divergences gradients/warmup gradients/sampling seconds/compile seconds/warmup seconds/sampling \
                seconds/total summary/mu/mcse summary/y_rep[6]/q95 summary/mu/rhat summary/mu/rhat_nested";
    for key in keys.split(' ') {
        assert!(first.pointer(&format!("/{key}")).is_some_and(|value| !value.is_null()), "{key}");
    }
    assert_eq!((&first["chains"], &first["draws"]), (&64.into(), &20.into()));
    assert_eq!(desk.run(&format!("{line} --seed {} --threads 3", first["seed"])).json()["summary"], first["summary"]);
}

#[test]
fn a_run_too_short_to_trust_exits_with_3_and_still_writes_everything() {
    let desk = Desk::new(&FILES);
    let run =
        desk.run(&format!("{MODEL} --chains 4 --warmup 20 --draws 10 --output fit.zarr --report fit.html")).exits(3);
    assert!(run.out.contains("Do not trust") && run.err.contains("problem: "), "{}{}", run.out, run.err);
    assert!(std::fs::read_to_string(desk.path("fit.html")).unwrap().contains("Predictive check"));
    assert_eq!(desk.run("summary fit.zarr").exits(3).out.lines().last(), run.out.lines().last());
}

#[test]
fn summary_repeats_a_runs_figures_from_each_format() {
    let desk = Desk::new(&FILES);
    for (output, result) in [("a.zarr", "a.zarr"), ("b.csv", "b_2.csv b_1.csv"), ("c --format stan-csv", "c")] {
        let run = desk.run(&format!("{MODEL} --chains 2 --draws 200 --json --output {output}")).json();
        let stored = desk.run(&format!("summary {result} --json")).json();
        for key in ["summary", "problems", "seed", "draws", "divergences"] {
            assert_eq!(stored[key], run[key], "{output}: {key}");
        }
    }
}

#[test]
fn bad_input_gets_one_message_and_its_exit_status() {
    let desk = Desk::new(&FILES);
    let cases = [
        (1, "--model absent.stan", "absent.stan"),
        (1, "--model eight_scools", "`eight_schools`"),
        (1, "models funel", "`funnel`"),
        (1, "--model syntax.stan", "syntax.stan:"),
        (1, "check --model types.stan --syntax-only", "types.stan:2"),
        (1, "--model index.stan", "index.stan:2"),
        (1, "--model never.stan", "never.stan:2"),
        (1, "check --model never.stan", "never.stan:2"),
        (1, "--model normal.stan", "`N`"),
        (1, "--model normal.stan --data absent.json", "absent.json"),
        (1, "--model normal.stan --data short.json", "`y`"),
        (1, "--model normal.stan --data bounds.json", "N"),
        (1, "MODEL --init negative.json", "sigma"),
        (1, "MODEL --init data.json", "none of the model's parameters"),
        (1, "MODEL --metric data.json", "inv_metric"),
        (1, "MODEL --metric wide.json", "metric"),
        (1, "MODEL --device 99", "no device 99"),
        (1, "MODEL --output absent/fit.zarr", "cannot write"),
        (1, "MODEL --report absent/fit.html", "cannot write"),
        (1, "MODEL --report data.json", "left alone"),
        (1, "MODEL --output fit.zarr --resume", "no stored run"),
        (1, "check MODEL --at data.json", "points"),
        (1, "check --model eight_schools --at points.json", "needs 10"),
        (1, "summary absent.zarr", "no stored run"),
        (1, "summary normal.stan", "no Stan CSV"),
        (2, "MODEL --chains 0", "chains"),
        (2, "MODEL --chains -1", "--chains"),
        (2, "MODEL --target-accept 1.5", "target-accept"),
        (2, "MODEL --step-size nan", "step-size"),
        (2, "MODEL --metric desne", "dense"),
        (2, "MODEL --sampler gibs", "nuts"),
        (2, "MODEL --chanes 4", "--chains"),
        (2, "MODEL --resume", "--output"),
        (2, "--chains 4", "--model"),
        (2, "bench --chains 4,0", "chains"),
    ];
    for (status, line, words) in cases {
        let run = desk.run(&line.replace("MODEL", MODEL));
        let one_message = run.err.starts_with("error: ") && !run.err.contains("\nerror") && run.out.is_empty();
        assert!(
            run.status == Some(status) && one_message && run.err.contains(words),
            "{line}: {:?} {}",
            run.status,
            run.err
        );
    }
    assert_eq!(std::fs::read_dir(desk.path("")).unwrap().count(), FILES.len());
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_driver_the_gpu_is_refused_and_auto_works() {
    let desk = Desk::new(&[]);
    let run = |line: &str| {
        let absent = ["VK_ICD_FILENAMES", "VK_DRIVER_FILES"].map(|key| (key, desk.path("absent.json")));
        Outcome::from(desk.command(line).envs(absent).output().unwrap())
    };
    assert!(run("--model eight_schools --device gpu").exits(1).err.contains("adapter"));
    assert_eq!(run("devices --json").exits(0).json()["devices"].as_array().unwrap().len(), 1);
    run("--model correlated_gaussian --seed 1").exits(0);
}

#[test]
fn initial_values_and_a_metric_come_from_files() {
    let line = format!("{MODEL} --init init.json --metric metric.json --step-size 1e-6 --steps 1 --warmup 0 --draws 4");
    let run = Desk::new(&FILES).run(&format!("{line} --chains 2 --json")).exits(3).json();
    assert!((run["summary"]["mu"]["mean"].as_f64().unwrap() - 50.0).abs() < 1e-3, "{run}");
}

#[test]
fn check_tests_the_gradient_and_evaluates_given_points() {
    let desk = Desk::new(&FILES);
    let tested = desk.run(&format!("check {MODEL} --json")).exits(0).json();
    assert!(tested["ok"] == true && tested["comparisons"] == 6 && tested["error"].as_f64().unwrap() < 1e-7, "{tested}");
    desk.run("check --model normal.stan --syntax-only").exits(0);
    let at = desk.run(&format!("check {MODEL} --at points.json --json")).exits(0).json();
    let number = |pointer: &str| at.pointer(pointer).unwrap().as_f64().unwrap();
    // With sigma = 1, the gradient in mu is sum(y) - N mu.
    assert!((number("/points/1/grad/0") - 1.5).abs() < 1e-12 && number("/dim") == 2.0);
    assert!((number("/points/1/lp") - number("/points/0/lp") - 4.5).abs() < 1e-12);
}

#[test]
fn check_fails_on_a_density_that_its_gradient_does_not_describe() {
    let stairs = "parameters { real x; } model { target += floor(x * 1e12) / 1e12 - x^2; }";
    assert!(Desk::new(&[("stairs.stan", stairs)]).run("check --model stairs.stan").exits(1).err.contains("along x"));
}

#[test]
fn bench_models_and_completions_print_what_they_promise() {
    let desk = Desk::new(&[]);
    let bench =
        desk.run("bench --model eight_schools --chains 16,64 --seconds 0.01 --device cpu --json").exits(0).json();
    assert_eq!(bench["runs"][1]["chains"], 64);
    assert!(["gradients_per_second", "ess_per_second"].iter().all(|key| bench["runs"][0][key].as_f64().unwrap() > 0.0));
    assert!(desk.run("models").exits(0).out.contains("stochastic_volatility"));
    std::fs::write(desk.path("copy.stan"), desk.run("models eight_schools").out).unwrap();
    std::fs::write(desk.path("copy.json"), desk.run("models eight_schools --data").out).unwrap();
    desk.run("check --model copy.stan --data copy.json").exits(0);
    assert!(desk.run("completions bash").exits(0).out.contains("--target-ess"));
}

#[test]
fn every_option_is_in_the_manual() {
    let manual = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/cli.md")).unwrap();
    for command in ["", "check", "bench", "summary", "models"] {
        let help = Desk::new(&[]).run(&format!("{command} -h")).exits(0).out;
        for option in help.split([' ', ',', '\n']).filter(|word| word.starts_with("--")) {
            assert!(manual.contains(option) || ["--help", "--version"].contains(&option), "{option}");
        }
    }
}

#[test]
fn a_closed_pipe_changes_neither_the_status_nor_the_files() {
    let desk = Desk::new(&[]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = desk.command("--model funnel --chains 4 --warmup 10 --draws 10 --report fit.html");
    assert_eq!(command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code(), Some(3));
    assert!(desk.path("fit.html").exists());
}
