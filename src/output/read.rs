//! Reading results back: ours, several of ours pooled, or CmdStan's files.

use std::path::{Path, PathBuf};

use super::disk::no_result;
use super::files::Files;
use super::stan_csv::{self, StanCsv};
use super::zarr::Zarr;
use crate::error::{Error, Result};
use crate::fit::{Fit, Held, Record};
use crate::verdict::{self, Fault, Finding};

/// A result of ours, and the path by which the user named it.
struct Located {
    files: Box<dyn Files>,
    path: PathBuf,
}

/// Reads a stored run: a Zarr store, a folder of Stan CSV files, their common `NAME.csv`, or the files themselves,
/// which may be CmdStan's own. Several runs are [pooled](Fit::combine). Draws beyond `memory` bytes are thinned, with a
/// note.
pub fn read(paths: &[PathBuf], memory: usize) -> Result<Fit> {
    match paths {
        [] => return Err(Error::Settings("name a result to read".into())),
        [path] if let Some(run) = Located::at(path) => return run.read(memory),
        _ => {}
    }
    let mut runs = Vec::new();
    let mut loose = Vec::new();
    for path in paths {
        match Zarr::find(path) {
            Some(zarr) => runs.push(Located { files: Box::new(zarr), path: path.clone() }),
            None => loose.extend(stan_csv::named_by(path)?),
        }
    }
    let (owners, are_whole) = StanCsv::owners(&loose);
    let stored = |files: StanCsv| Located { path: files.name(), files: Box::new(files) };
    let owners: Vec<Located> = owners.into_iter().map(stored).collect();
    if !are_whole {
        return match runs.first() {
            None => read_loose(&loose, &owners),
            Some(Located { path, .. }) => {
                Err(Error::Settings(format!("{} can be pooled only with other whole runs of gpu-hmc", path.display())))
            }
        };
    }
    runs.extend(owners);
    let mut fits = runs.iter().map(|run| run.read(memory / runs.len())).collect::<Result<Vec<_>>>()?;
    if fits.len() == 1 { Ok(fits.remove(0)) } else { Fit::combine(&Vec::from_iter(&fits)) }
}

/// The record of the run stored at `path`, without its draws.
pub fn stored_record(path: &Path) -> Result<Record> {
    let Located { files, .. } = Located::at(path).ok_or_else(|| no_result(path))?;
    Ok(files.describe(path)?.1.record)
}

impl Located {
    fn at(path: &Path) -> Option<Located> {
        let files: Box<dyn Files> = match Zarr::find(path) {
            Some(zarr) => Box::new(zarr),
            None => Box::new(StanCsv::find(path).filter(|_| !path.is_file())?),
        };
        Some(Located { files, path: path.to_owned() })
    }

    fn read(&self, memory: usize) -> Result<Fit> {
        let (mut description, mut state) = self.files.describe(&self.path)?;
        if state.draws == 0 {
            return Err(Error::Store(
                format!("{} has no draws: its run stopped during warm-up", self.path.display()).into(),
            ));
        }
        let mut held = Held::new(&description.source.columns, state.chains, memory);
        held.load(state.draws, |share| self.files.read(&mut description, &state, share))?;
        // What the run itself had room for is no longer of interest.
        state.record.notes.retain(|note| !Held::is_note(note));
        state.record.notes.extend(held.note());
        state.record.interrupted |= state.problems.is_none();
        let (draws, thinned) = held.into_parts();
        let fit = Fit::from_parts(description.source, state.record, draws, thinned);
        Ok(match state.problems {
            Some(problems) => Fit { problems, ..fit },
            None => fit.judged_with(vec![UNFINISHED]),
        })
    }
}

/// A run that left no verdict may have been ended by the very check that its draws would fail.
const UNFINISHED: Finding = Finding { fault: Fault::Unfinished, fatal: true };

/// Reads CSV files that are not whole runs of ours. Any that are part of one keep what is known against it.
fn read_loose(paths: &[PathBuf], owners: &[Located]) -> Result<Fit> {
    let (source, record, draws) = stan_csv::read_foreign(paths)?;
    let mut fit = Fit::new(source, record, draws).judged();
    let runs = owners.iter().map(|run| run.files.describe(&run.path)).collect::<Result<Vec<_>>>()?;
    for (description, state) in &runs {
        description.source.check_poolable(&runs[0].0.source)?;
        let unfinished = || verdict::word(vec![UNFINISHED], &description.source, &state.record);
        verdict::inherit(&mut fit.problems, &state.problems.clone().unwrap_or_else(unfinished), &state.record);
    }
    Ok(fit)
}
