//! Reading results back: ours, several of ours pooled, or CmdStan's files.

use std::path::{Path, PathBuf};

use super::disk::no_result;
use super::files::Files;
use super::stan_csv::{self, Foreign, StanCsv};
use super::zarr::Zarr;
use crate::error::{Error, Result};
use crate::fit::{Fit, Held, Record};
use crate::verdict::{self, Fault, Finding};

/// A result of ours, and the path by which the user named it.
pub(super) struct Located {
    pub files: Box<dyn Files>,
    pub path: PathBuf,
}

/// Reads a stored run: a Zarr store, a folder of Stan CSV files, their common `NAME.csv`, or the files themselves,
/// which may be CmdStan's own. Several runs are [pooled](Fit::combine). Draws beyond `memory` bytes are thinned, with a
/// note.
pub fn read(paths: &[PathBuf], memory: usize) -> Result<Fit> {
    match Found::at(paths)? {
        Found::Runs(runs) => read_runs(&runs, memory),
        Found::Loose { paths, owners } => {
            let foreign = Foreign::open(&paths, false)?;
            foreign.check_origin()?;
            read_loose(foreign, &owners, memory)
        }
    }
}

/// What some paths stand for.
pub(super) enum Found {
    /// Whole runs of ours.
    Runs(Vec<Located>),
    /// Other CSV files, and the runs of ours that any of them are part of.
    Loose { paths: Vec<PathBuf>, owners: Vec<Located> },
}

impl Found {
    pub fn at(paths: &[PathBuf]) -> Result<Found> {
        match paths {
            [] => return Err(Error::Settings("name a result to read".into())),
            [path] if let Some(run) = Located::at(path) => return Ok(Found::Runs(vec![run])),
            _ => {}
        }
        let mut runs = Vec::new();
        let mut loose = Vec::new();
        for path in paths {
            match Located::at(path)
                .filter(|_| Zarr::find(path).is_some() || StanCsv::find(path).is_some_and(|run| run.wrote_lone()))
            {
                Some(run) => runs.push(run),
                None => loose.extend(stan_csv::named_by(path)?),
            }
        }
        let (owners, are_whole) = StanCsv::owners(&loose);
        let stored = |files: StanCsv| Located { path: files.name(), files: Box::new(files) };
        let owners: Vec<Located> = owners.into_iter().map(stored).collect();
        match runs.first() {
            _ if are_whole => Ok(Found::Runs(runs.into_iter().chain(owners).collect())),
            None => Ok(Found::Loose { paths: loose, owners }),
            Some(Located { path, .. }) => {
                Err(Error::Settings(format!("{} can be pooled only with other whole runs of gpu-hmc", path.display())))
            }
        }
    }
}

pub(super) fn read_runs(runs: &[Located], memory: usize) -> Result<Fit> {
    let mut fits = runs.iter().map(|run| run.read(memory / runs.len())).collect::<Result<Vec<_>>>()?;
    if fits.len() == 1 { Ok(fits.remove(0)) } else { Fit::combine(&Vec::from_iter(&fits)) }
}

/// Whether a path can only be meant as a result, and not as a file of data.
pub fn is_result(path: &Path) -> bool {
    path.is_dir() || stan_csv::is_csv(path)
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
            None => Box::new(StanCsv::find(path).filter(|run| !path.is_file() || run.wrote_lone())?),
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
pub(super) fn read_loose(foreign: Foreign, owners: &[Located], memory: usize) -> Result<Fit> {
    let (source, mut record, held) = foreign.read(memory)?;
    record.notes.extend(held.note());
    let (draws, thinned) = held.into_parts();
    let mut fit = Fit::from_parts(source, record, draws, thinned).judged();
    let runs = owners.iter().map(|run| run.files.describe(&run.path)).collect::<Result<Vec<_>>>()?;
    for (description, state) in &runs {
        description.source.check_poolable(&runs[0].0.source)?;
        let unfinished = || verdict::word(vec![UNFINISHED], &description.source, &state.record);
        verdict::inherit(&mut fit.problems, &state.problems.clone().unwrap_or_else(unfinished), &state.record);
    }
    Ok(fit)
}
