//! Writing the folder.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::Path;

use super::launcher::{self, Form};
use super::tools::NEEDS_CPP;
use super::{Role, VERSION};
use crate::cli::terminal;
use crate::error::{Error, Result};
use crate::output;

const MAKEFILE: &str = include_str!("makefile");
/// The words by which a makefile is known to be ours.
const MARK: &str = "# Written by `gpu-hmc cmdstan`";

/// Writes the folder, or refreshes one that it wrote before. Its programs are copies of this one if `copies`.
pub fn write(folder: &Path, copies: bool) -> Result<()> {
    let makefile = folder.join("makefile");
    let is_empty = fs::read_dir(folder).map_or(!folder.exists(), |mut entries| entries.next().is_none());
    if !is_empty && !output::has_marks(&makefile, &[MARK]) {
        let reason = "was not written by `gpu-hmc cmdstan`, so it is left alone: name a new or empty folder";
        return Err(Error::Store(format!("{} {reason}", folder.display()).into()));
    }
    let tools = [("stanc", Role::Stanc), ("stansummary", Role::Stansummary), ("diagnose", Role::Diagnose)];
    let tools = tools.map(|(name, role)| (folder.join("bin").join(format!("{name}{EXE_SUFFIX}")), role));
    if let Some((path, _)) = tools.iter().find(|(path, _)| path.exists() && !launcher::is_launcher(path)) {
        return Err(Error::Store(format!("{} was not written by gpu-hmc, so it is left alone", path.display()).into()));
    }

    // The makefile comes first, so that a folder which was left unfinished is known as ours.
    fs::create_dir_all(folder).map_err(Error::writing(folder))?;
    let text = MAKEFILE.replace("@VERSION@", &VERSION.join(".")).replace("@EXE@", EXE_SUFFIX);
    output::replace(&makefile, text.replace("@NEEDS_CPP@", NEEDS_CPP).as_bytes())?;
    for part in ["bin", "make"].map(|name| folder.join(name)) {
        fs::create_dir_all(&part).map_err(Error::writing(&part))?;
    }
    let form = if copies || cfg!(windows) { Form::Copy } else { Form::Script };
    tools.iter().try_for_each(|(path, role)| launcher::write(path, role, form))?;

    let path = std::path::absolute(folder).map_err(Error::reading(folder))?;
    // A JSON string is one in R and Python too.
    let path = serde_json::Value::from(path.to_string_lossy());
    terminal::print(&format!(
        "The folder now stands in for CmdStan {}. Set CMDSTAN to it, or:\n\n  \
         cmdstanr::set_cmdstan_path({path})\n  cmdstanpy.set_cmdstan_path({path})\n\n\
         A model that CmdStan has already compiled keeps its executable until you recompile it.\n",
        VERSION.join(".")
    ))
}
