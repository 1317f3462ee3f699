//! Writing a report, over nothing but another.

use std::fs;
use std::path::Path;

use super::{TITLE_END, report};
use crate::error::{Error, Result};
use crate::fit::Fit;
use crate::output::disk::{check_writable, has_marks, in_the_way, replace};

/// Fails unless a report can be written at `path`. An earlier one, or an empty file, may be there only if `replaces`.
pub(crate) fn check_report(path: &Path, replaces: bool) -> Result<()> {
    match path.metadata() {
        Err(_) => check_writable(path),
        Ok(found) if found.is_dir() => {
            Err(Error::Store(format!("{} is a folder; name a file for the report", path.display()).into()))
        }
        // A pipe or a device holds nothing to lose.
        Ok(found) if !found.is_file() => Ok(()),
        Ok(found) if found.len() > 0 && !has_marks(path, &["<!doctype html>", TITLE_END]) => Err(in_the_way(path)),
        Ok(_) if !replaces => {
            Err(Error::Store(format!("{} already exists: give --force to replace it", path.display()).into()))
        }
        Ok(_) => check_writable(path),
    }
}

/// Writes [the report](report) to a file. It replaces an earlier report, and refuses to replace anything else.
pub fn save_report(fit: &Fit, path: &Path) -> Result<()> {
    check_report(path, true)?;
    match path.canonicalize() {
        Ok(earlier) if earlier.is_file() => replace(&earlier, report(fit).as_bytes()),
        _ => fs::write(path, report(fit)).map_err(Error::writing(path)),
    }
}
