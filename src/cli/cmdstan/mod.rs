//! A folder that brms, cmdstanr and CmdStanPy take for an installation of CmdStan. `docs/cmdstan.md` is its manual.
//!
//! `folder` writes it. Each of its programs is a `launcher`, which starts this command in one of the roles below. The
//! `tools` are those in `bin`, and `model` is the executable that `make` builds from a Stan program.

mod folder;
mod launcher;
mod model;
mod tools;

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

pub(super) use self::folder::write as write_folder;
use super::{Status, fail};

/// The release of CmdStan whose arguments and files these are: major, minor and patch.
const VERSION: [&str; 3] = ["2", "39", "0"];

/// The program that a launcher stands for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    Stanc,
    Stansummary,
    Diagnose,
    Model(model::Executable),
}

/// Plays the role of the launcher that started this process, if one did. `arguments` begin with the command's name.
pub(super) fn stand_in(arguments: &[OsString]) -> Option<Status> {
    let outcome = launcher::started_by(arguments).transpose()?.and_then(|(role, arguments)| match role {
        Role::Stanc => tools::stanc(arguments),
        Role::Stansummary => tools::stansummary(arguments),
        Role::Diagnose => tools::diagnose(arguments),
        Role::Model(executable) => Ok(executable.run(arguments)),
    });
    Some(outcome.unwrap_or_else(|error| fail(&error)))
}

/// A number to so many significant figures, as in a CSV file.
fn number(value: f64, digits: usize) -> String {
    let mut text = Vec::new();
    crate::output::push_number(&mut text, value, Some(digits));
    String::from_utf8_lossy(&text).into()
}
