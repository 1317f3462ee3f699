//! Stored runs: writing one as it is drawn, picking it up again, and reading it back.
//!
//! A block is committed in three steps: its draws, then its checkpoint, then the [`State`] that counts them, which
//! replaces the old one by a rename. However a run dies, the state describes draws that are all there.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::stan_csv::{self, StanCsv};
use super::zarr::Zarr;
use crate::draws::{Draws, Share};
use crate::error::{Error, Result};
use crate::fit::{Fit, Held, Problem, Record, Source};

/// Raised whenever an older reader would misread a store.
pub(super) const FORMAT_VERSION: u32 = 1;
pub(super) const DESCRIPTION: &str = "source.json";

/// A way to store draws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// A Zarr v3 folder, for ArviZ.
    #[default]
    Zarr,
    /// One Stan CSV file for each chain, for CmdStanPy, CmdStanR and stansummary.
    StanCsv,
}

impl Format {
    /// The format of the result at `path`; failing that, Stan CSV for a name that ends in `.csv`, else Zarr.
    pub fn of(path: &Path) -> Format {
        if stan_csv::is_csv(path) || StanCsv::find(path).is_some() { Format::StanCsv } else { Format::Zarr }
    }
}

/// Where and how to store a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// A folder; or for Stan CSV, `NAME.csv`, which stands for `NAME_1.csv` and so on.
    pub path: PathBuf,
    /// The format.
    pub format: Format,
    /// Whether to replace a result that is there. It stays until the new run has something to write.
    pub force: bool,
    /// Whether to continue the run that is there.
    pub resume: bool,
}

impl Target {
    /// A new result at `path`, in the format that its name suggests.
    pub fn new(path: impl Into<PathBuf>) -> Target {
        let path = path.into();
        Target { format: Format::of(&path), path, force: false, resume: false }
    }
}

/// What never changes during a run; it is written once.
#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    pub format_version: u32,
    /// Whether the store was made on a file system that ignores case.
    pub fold_case: bool,
    pub source: Source,
}

/// What has been committed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    pub chains: usize,
    pub draws: usize,
    pub record: Record,
    /// The verdict, once the run has ended.
    pub problems: Option<Vec<Problem>>,
    /// For Stan CSV, the byte at which each file's draws end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ends: Vec<u64>,
}

/// The files of one format.
pub(super) trait Files: Send {
    /// The path of a file of our own that goes with the draws.
    fn companion(&self, name: &str) -> PathBuf;
    /// Whether a result, whole or partial, is there. Fails if something is there that must not be replaced.
    fn occupied(&self) -> Result<bool>;
    /// Removes that result.
    fn clear(&self) -> Result<()>;
    /// Writes `block` after the draws that `state` counts, without committing it.
    fn write(&self, description: &Description, state: &mut State, block: &Draws) -> Result<()>;
    /// Makes `state` the one that readers see.
    fn commit(&self, description: &Description, state: &State) -> Result<()>;
    /// The state last committed.
    fn state(&self) -> Result<State>;
    /// A share of the committed draws. Data that the format keeps go into `description`.
    fn read(&self, description: &mut Description, state: &State, share: &Share) -> Result<Draws>;
}

/// Where a stored run had got to.
pub struct Resumed {
    /// Its record when the last block was committed.
    pub record: Record,
    /// What the sampler gave with that block.
    pub checkpoint: Vec<u8>,
    /// The number of chains.
    pub chains: usize,
    /// The stored draws in each; [`Writer::read`] loads them.
    pub draws: usize,
}

/// Streams a run to disk.
pub struct Writer {
    files: Box<dyn Files>,
    description: Description,
    state: State,
    /// Held from when this run has files of its own, so that no other run writes them.
    lock: Option<File>,
}

impl Writer {
    /// Checks that the target can be written, and changes nothing. When resuming, also says where the run had got to.
    pub fn open(target: &Target, source: &Source) -> Result<(Writer, Option<Resumed>)> {
        let files: Box<dyn Files> = match target.format {
            Format::Zarr => Box::new(Zarr::new(&target.path)),
            Format::StanCsv => Box::new(StanCsv::new(&target.path, &source.name)),
        };
        let (path, described) = (target.path.display(), files.companion(DESCRIPTION));
        check_writable(if target.path.is_dir() { &described } else { &target.path })?;
        let occupied = files.occupied()?;
        let lock = described.exists().then(|| lock(&described)).transpose()?;
        let description = Description { format_version: FORMAT_VERSION, fold_case: false, source: source.clone() };
        let mut writer = Writer { files, description, state: State::default(), lock: None };
        if !target.resume {
            let advice = "give --force to replace it, or --resume to continue it";
            let refusal = || Error::Store(format!("{path} already holds a result: {advice}"));
            return if occupied && !target.force { Err(refusal()) } else { Ok((writer, None)) };
        }

        let (stored, state) = describe(&*writer.files, &target.path)?;
        if stored.source.fingerprint != source.fingerprint || stored.source.columns != source.columns {
            let what = if stored.source.program == source.program { "data" } else { "program" };
            return Err(Error::Store(format!("cannot resume {path}: the {what} changed since it was written")));
        }
        let checkpoint = writer.checkpoint(state.draws);
        let checkpoint = fs::read(&checkpoint).map_err(Error::reading(&checkpoint))?;
        let resumed = Resumed { record: state.record.clone(), checkpoint, chains: state.chains, draws: state.draws };
        (writer.description.fold_case, writer.state, writer.lock) = (stored.fold_case, state, lock);
        Ok((writer, Some(resumed)))
    }

    /// A share of the stored draws.
    pub fn read(&mut self, share: &Share) -> Result<Draws> {
        self.files.read(&mut self.description, &self.state, share)
    }

    /// Commits a block of draws, which may be empty, with all that the sampler needs to go on from its end.
    pub fn append(&mut self, block: &Draws, record: &Record, checkpoint: &[u8]) -> Result<()> {
        self.commit(block, record, None, Some(checkpoint))
    }

    /// Forgets the draws so far, because they have become warm-up. There is no checkpoint until the next block.
    pub fn discard(&mut self) -> Result<()> {
        if self.state.draws == 0 {
            return Ok(());
        }
        let stale = self.checkpoint(self.state.draws);
        self.state = State { draws: 0, problems: None, ends: Vec::new(), ..self.state.clone() };
        // The state goes first here, since the files are about to lose what the old one counts.
        self.files.commit(&self.description, &self.state)?;
        let none = Draws::new(self.state.chains, self.description.source.columns.len());
        self.files.write(&self.description, &mut self.state, &none)?;
        remove(&stale)
    }

    /// Stores the final record and the verdict. The last checkpoint stays, so that the run can be extended.
    pub fn finish(&mut self, fit: &Fit) -> Result<()> {
        let none = Draws::new(fit.draws.chains, fit.source.columns.len());
        self.commit(&none, &fit.record, Some(fit.problems.clone()), None)
    }

    fn commit(
        &mut self,
        block: &Draws,
        record: &Record,
        problems: Option<Vec<Problem>>,
        checkpoint: Option<&[u8]>,
    ) -> Result<()> {
        if self.lock.is_none() {
            self.begin()?;
        }
        let before = self.state.draws;
        let mut state = State { chains: block.chains, record: record.clone(), problems, ..self.state.clone() };
        self.files.write(&self.description, &mut state, block)?;
        state.draws += block.len();
        if let Some(checkpoint) = checkpoint {
            replace(&self.checkpoint(state.draws), checkpoint)?;
        }
        self.files.commit(&self.description, &state)?;
        self.state = state;
        if block.is_empty() { Ok(()) } else { remove(&self.checkpoint(before)) }
    }

    fn begin(&mut self) -> Result<()> {
        let path = self.files.companion(DESCRIPTION);
        if path.exists() {
            lock(&path)?;
        }
        if self.files.occupied()? {
            self.files.clear()?;
        }
        let folder = folder_of(&path);
        fs::create_dir_all(folder).and_then(|()| File::create(&path)).map_err(Error::writing(&path))?;
        self.description.fold_case = self.files.companion(&DESCRIPTION.to_uppercase()).exists();
        fs::write(&path, to_json(&self.description)).map_err(Error::writing(&path))?;
        self.lock = Some(lock(&path)?);
        Ok(())
    }

    fn checkpoint(&self, draws: usize) -> PathBuf {
        self.files.companion(&format!("checkpoint-{draws}.bin"))
    }
}

/// Reads a stored run: a Zarr store, a folder of Stan CSV files, their common `NAME.csv`, or the files themselves,
/// which may be CmdStan's own. Draws beyond `memory` bytes are thinned, with a note.
pub fn read(paths: &[PathBuf], memory: usize) -> Result<Fit> {
    let Some(files) = locate(paths)? else {
        let (source, record, draws) = stan_csv::read_foreign(paths)?;
        return Ok(judged(Fit::new(source, record, draws), None));
    };
    let (mut description, mut state) = describe(&*files, &paths[0])?;
    if state.draws == 0 {
        return Err(Error::Store(format!("{} has no draws: its run stopped during warm-up", paths[0].display())));
    }
    let mut held = Held::new(&description.source.columns, state.chains, memory);
    held.load(state.draws, |share| files.read(&mut description, &state, share))?;
    // What the run itself had room for is no longer of interest.
    state.record.notes.retain(|note| !note.starts_with("to save memory"));
    state.record.notes.extend(held.note());
    state.record.interrupted |= state.problems.is_none();
    let (draws, thinned) = held.into_parts();
    Ok(judged(Fit::from_parts(description.source, state.record, draws, thinned), state.problems))
}

/// The record of the run stored at `path`, without its draws.
pub fn stored_record(path: &Path) -> Result<Record> {
    let files = locate(&[path.to_owned()])?.ok_or_else(|| no_result(path))?;
    Ok(describe(&*files, path)?.1.record)
}

fn judged(fit: Fit, problems: Option<Vec<Problem>>) -> Fit {
    match problems {
        Some(problems) => Fit { problems, ..fit },
        None => fit.judged(),
    }
}

/// The result of ours that `paths` name; `None` for CSV files that are not exactly one run of ours.
fn locate(paths: &[PathBuf]) -> Result<Option<Box<dyn Files>>> {
    match paths {
        [] => Err(Error::Settings("name a result to read".into())),
        [path] if Zarr::new(path).companion(DESCRIPTION).exists() => Ok(Some(Box::new(Zarr::new(path)))),
        [path] if !path.is_file() => Ok(StanCsv::find(path).map(|files| Box::new(files) as _)),
        _ => Ok(StanCsv::of_chains(paths).map(|files| Box::new(files) as _)),
    }
}

fn describe(files: &dyn Files, path: &Path) -> Result<(Description, State)> {
    #[derive(Deserialize)]
    struct Version {
        format_version: u32,
    }
    let described = files.companion(DESCRIPTION);
    if !described.exists() {
        return Err(no_result(path));
    }
    let Version { format_version } = read_json(&described)?;
    if format_version > FORMAT_VERSION {
        let path = path.display();
        return Err(Error::Store(format!("{path} has format version {format_version}, so it needs a newer gpu-hmc")));
    }
    let state = files.state().map_err(|error| match error {
        Error::File { source, .. } if source.kind() == std::io::ErrorKind::NotFound => Error::Store(format!(
            "{} has no draws: its run stopped before finishing a block, so start it again with --force",
            path.display()
        )),
        other => other,
    })?;
    let labels = &state.record.superchains;
    let labelled = labels.is_empty() || labels.len() == state.chains;
    if state.chains == 0 || !labelled || labels.iter().any(|&label| label as usize >= state.chains) {
        return Err(damaged(path, "its counts of chains disagree"));
    }
    Ok((read_json(&described)?, state))
}

pub(super) fn no_result(path: &Path) -> Error {
    Error::Store(format!("there is no stored run at {}", path.display()))
}

pub(super) fn damaged(path: &Path, reason: impl std::fmt::Display) -> Error {
    Error::Store(format!("{} is damaged: {reason}", path.display()))
}

/// Fails unless a file can be made at `path`. It leaves nothing behind.
pub fn check_writable(path: &Path) -> Result<()> {
    let probe = folder_of(path).join(format!(".gpu-hmc-probe-{}", std::process::id()));
    let written = fs::write(&probe, b"\n").map_err(Error::writing(path));
    remove(&probe).ok();
    written
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn lock(path: &Path) -> Result<File> {
    let file = File::open(path).map_err(Error::reading(path))?;
    // Windows enforces locks, which would shut out readers. A file system without locks is no reason to refuse.
    if cfg!(unix) && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        return Err(Error::Store(format!("another run is writing to {}", folder_of(path).display())));
    }
    Ok(file)
}

/// Writes a file so that it is at every moment wholly old or wholly new.
pub(super) fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let written = File::create(&partial).and_then(|mut file| file.write_all(contents));
    written.and_then(|()| fs::rename(&partial, path)).map_err(Error::writing(path)).inspect_err(|_| {
        remove(&partial).ok();
    })
}

/// Removes a file if it exists.
pub(super) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::writing(path)(error)),
        _ => Ok(()),
    }
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our documents have only strings for keys")
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).map_err(Error::reading(path))?).map_err(|error| damaged(path, error))
}
