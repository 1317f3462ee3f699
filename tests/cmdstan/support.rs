//! A scratch folder with the stand-in in it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

/// The posterior of theta is Beta(3, 9).
pub const COIN: &str = "parameters { real<lower=0, upper=1> theta; vector[2] b; }
model { 2 ~ binomial(10, theta); b ~ normal([1, 2], 1); }
generated quantities { real doubled = 2 * theta; real noise = std_normal_rng(); }";

pub struct Desk(tempfile::TempDir);

/// A CSV file.
pub struct Csv {
    pub text: String,
    names: Vec<String>,
    pub rows: Vec<Vec<f64>>,
}

/// Runs a command, checks its exit status, and returns all that it printed.
#[track_caller]
pub fn console(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(status), "{text}");
    text
}

/// The name of a program's file.
pub fn executable(name: &str) -> String {
    format!("{name}{}", std::env::consts::EXE_SUFFIX)
}

impl Desk {
    pub fn empty() -> Desk {
        Desk(tempfile::tempdir().unwrap())
    }

    /// With the stand-in at `folder`, and this program built as `model`.
    pub fn with_model(program: &str) -> Desk {
        let desk = Desk::empty();
        console(&mut desk.gpu_hmc("cmdstan folder"), 0);
        desk.write("model.stan", program);
        console(&mut desk.make("model"), 0);
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A path as wrappers give it to make, which knows no backslashes.
    pub fn slashed(&self, name: &str) -> String {
        self.path(name).to_str().unwrap().replace(std::path::MAIN_SEPARATOR, "/")
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn gpu_hmc(&self, arguments: &str) -> Command {
        self.command(&format!("gpu-hmc {arguments}"))
    }

    pub fn make(&self, target: &str) -> Command {
        let mut command = Command::new("make");
        command.arg(self.slashed(&executable(target))).current_dir(self.path("folder"));
        command
    }

    /// The first word is `gpu-hmc`, or a file here.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = match words.next().unwrap() {
            "gpu-hmc" => Command::new(env!("CARGO_BIN_EXE_gpu-hmc")),
            file => Command::new(self.path(&executable(file))),
        };
        command.args(words).current_dir(self.0.path());
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        console(&mut self.command(line), 0)
    }

    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, reason: &str) {
        let text = console(&mut self.command(line), status);
        assert!(text.contains(reason), "{text}");
    }

    pub fn csv(&self, name: &str) -> Csv {
        let text = self.read(name);
        let mut lines = text.lines().filter(|line| !line.starts_with('#'));
        let names = lines.next().unwrap().split(',').map(String::from).collect();
        let rows = lines.map(|line| line.split(',').map(|field| field.parse().unwrap()).collect()).collect();
        Csv { names, rows, text }
    }
}

impl Csv {
    pub fn column(&self, name: &str) -> Vec<f64> {
        let at = self.names.iter().position(|other| other == name).unwrap();
        self.rows.iter().map(|row| row[at]).collect()
    }
}

#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "{found:?} is not {expected:?}");
}
