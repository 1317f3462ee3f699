//! A model's executable: CmdStan's arguments in, and its console output and files out.

mod arguments;
mod chain_files;
mod console;
mod extras;
mod gradients;
mod job;
mod methods;
mod rows;
mod sample;

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use self::arguments::{Arguments, TREE};
use self::job::Job;
use super::VERSION;
use crate::cli::{Status, terminal};
use crate::error::{Error, Result};
use crate::stan::Sources;

/// The key of the comments in which a CSV file lists the problems of its run.
pub const PROBLEM_KEY: &str = "gpu_hmc_problem";

/// All that an executable carries.
#[derive(Serialize, Deserialize)]
pub struct Executable {
    /// The model's name in its output.
    pub name: String,
    pub sources: Sources,
    /// The `STANCFLAGS` that it was built with.
    pub flags: String,
    /// Whether it was built with `STAN_THREADS`. That changes only how wrappers call it.
    pub has_threads: bool,
}

impl Executable {
    pub(super) fn run(&self, words: &[OsString]) -> Status {
        self.obey(words).unwrap_or_else(|error| {
            console::fail(&error);
            Status::Failure
        })
    }

    fn obey(&self, words: &[OsString]) -> Result<Status> {
        let text = |word: &OsString| {
            word.clone().into_string().map_err(|word| Error::Settings(format!("{word:?} is not UTF-8")))
        };
        let words: Vec<String> = words.iter().map(text).collect::<Result<_>>()?;
        if words == ["info"] {
            return terminal::print(&self.info()).map(|()| Status::Success);
        }
        if words.is_empty() || words.iter().any(|word| word == "help" || word == "help-all") {
            terminal::print(&format!(
                "A Stan model, run by gpu-hmc. Its arguments, with their kinds and defaults:\n\n{TREE}"
            ))?;
            return Ok(if words.is_empty() { Status::Failure } else { Status::Success });
        }
        let job = Job::start(self, Arguments::parse(&words)?)?;
        match job.arguments.text("method") {
            "optimize" => return methods::optimize(&job),
            "diagnose" => return gradients::diagnose(&job),
            "log_prob" => gradients::log_prob(&job)?,
            "laplace" => methods::laplace(&job)?,
            "pathfinder" => methods::pathfinder(&job)?,
            "variational" => methods::variational(&job)?,
            "generate_quantities" => methods::generate_quantities(&job)?,
            _ if job.arguments.text("algorithm") == "fixed_param" => sample::fixed_param(&job)?,
            _ => sample::run(&job)?,
        }
        Ok(Status::Success)
    }

    fn info(&self) -> String {
        format!(
            "{}\nSTAN_THREADS={}\nSTAN_MPI=false\nSTAN_OPENCL=false\nSTAN_NO_RANGE_CHECKS=false\n",
            version_lines().join("\n"),
            self.has_threads
        )
    }
}

fn version_lines() -> Vec<String> {
    ["major", "minor", "patch"]
        .iter()
        .zip(VERSION)
        .map(|(part, number)| format!("stan_version_{part} = {number}"))
        .collect()
}
