//! Writing a run as it is drawn, and picking it up again.
//!
//! A block is committed in three steps: its draws, then its checkpoint, then the [`State`] that counts them, which
//! replaces the old one by a rename. However a run dies, the state describes draws that are all there.
//!
//! Draws that replace others are first written whole in a temporary folder. Only files that we can prove we wrote are
//! then removed, whatever the options say.

use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::disk::{self, folder_of, in_the_way, names_in, remove, replace, to_json};
use super::files::{CHECKPOINT_MARK, DESCRIPTION, Description, Files, State};
use super::sharing::{self, Lock};
use super::stan_csv::{self, StanCsv};
use super::zarr::Zarr;
use crate::draws::{Draws, Share};
use crate::error::{Error, Result};
use crate::fit::{Fit, Problem, Record, Source};
use crate::verdict::{self, Fault, Finding, Kind};

/// A way to store draws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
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
        let is_stan_csv = stan_csv::is_csv(path) || StanCsv::find(path).is_some();
        if is_stan_csv && Zarr::find(path).is_none() { Format::StanCsv } else { Format::Zarr }
    }
}

/// Where and how to store a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// A folder; or for Stan CSV, `NAME.csv`, which stands for `NAME_1.csv` and so on.
    pub path: PathBuf,
    /// The format.
    pub format: Format,
    /// Whether to replace a result of ours that is there. It stays until the new run has written its first draws.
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

    /// The files of ours that a run of the model with this name may replace.
    pub(crate) fn replaceable(&self, model: &str) -> Result<Vec<PathBuf>> {
        own_files(&*self.files(model))
    }

    /// Makes this target a folder, and gives one inside it for each name. If two names are alike, all are numbered.
    #[doc(hidden)]
    pub fn for_each(&self, names: &[String]) -> Result<Vec<Target>> {
        if self.resume || self.path.extension().is_some_and(|ending| ending == "csv" || ending == "zarr") {
            return Err(Error::Settings(
                "with several data sets, the output is a folder for their results, and is not resumed".into(),
            ));
        }
        fs::create_dir_all(&self.path).map_err(Error::writing(&self.path))?;
        let are_distinct = FxHashSet::from_iter(names.iter().map(|name| name.to_lowercase())).len() == names.len();
        let ending = if self.format == Format::Zarr { ".zarr" } else { "" };
        let name =
            |(number, name)| if are_distinct { format!("{name}{ending}") } else { format!("{name}_{number}{ending}") };
        Ok((1..).zip(names).map(name).map(|name| Target { path: self.path.join(name), ..self.clone() }).collect())
    }

    /// Fails if that would replace one of these inputs.
    pub(crate) fn spare(&self, model: &str, inputs: &[PathBuf]) -> Result<()> {
        disk::spare_inputs(inputs, &self.replaceable(model)?)
    }

    fn files(&self, model: &str) -> Box<dyn Files> {
        match self.format {
            Format::Zarr => Box::new(Zarr::new(&self.path)),
            Format::StanCsv => Box::new(StanCsv::new(&self.path, model)),
        }
    }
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
    /// What this run has committed or goes on from. With none, the next block replaces whatever is there.
    state: Option<State>,
    /// Whether it may.
    replaces: bool,
    /// Held from when this run has files of its own, so that no other run writes them.
    lock: Option<Lock>,
}

/// What one commit adds.
struct Commit<'a> {
    block: &'a Draws,
    record: &'a Record,
    problems: Option<Vec<Problem>>,
    checkpoint: Option<&'a [u8]>,
}

impl Writer {
    /// Checks that the target can be written, and changes nothing. When resuming, also says where the run had got to.
    pub fn open(target: &Target, source: &Source) -> Result<(Writer, Option<Resumed>)> {
        let files = target.files(&source.name);
        let described = files.companion(DESCRIPTION);
        disk::check_writable(if target.path.is_dir() { &described } else { &target.path })?;
        let description = Description::new(source.clone());
        let mut writer = Writer { files, description, state: None, replaces: target.force, lock: None };
        let lock = Description::is_at(&described).then(|| disk::lock(&described)).transpose()?;
        if !target.resume {
            writer.check_room(1)?;
            return if own_files(&*writer.files)?.is_empty() || target.force {
                Ok((writer, None))
            } else {
                Err(occupied(&target.path))
            };
        }

        let (stored, state) = writer.files.describe(&target.path)?;
        let refusal = |reason: &str| Error::Store(format!("cannot resume {}: {reason}", target.path.display()).into());
        // The first release's seed of the data is only a guess.
        let data_seed = if stored.written_by.is_some() { stored.source.data_seed } else { source.data_seed };
        if let Some(what) = source.difference(&Source { data_seed, ..stored.source }) {
            return Err(refusal(&format!("the {what} changed since it was written")));
        }
        if let Some(failure) = state.problems.iter().flatten().find(|problem| problem.kind == Kind::Failed.name()) {
            return Err(refusal(&failure.message));
        }
        if source.omits_parameters {
            return Err(refusal("the verdict needs every parameter, and --variables left some out of the store"));
        }
        writer.description.fold_case = stored.fold_case;
        writer.description.avoids_devices = stored.avoids_devices;
        writer.check_room(state.chains)?;
        let checkpoint = writer.files.checkpoint(state.draws)?;
        let resumed = Resumed { record: state.record.clone(), checkpoint, chains: state.chains, draws: state.draws };
        Ok((Writer { state: Some(state), lock, ..writer }, Some(resumed)))
    }

    /// Fails if a run of so many chains would write over a file that is not ours.
    pub fn check_room(&self, chains: usize) -> Result<()> {
        self.files.check_room(&self.description, chains)
    }

    /// A share of the stored draws.
    pub fn read(&mut self, share: &Share) -> Result<Draws> {
        match &self.state {
            Some(state) => self.files.read(&mut self.description, state, share),
            None => Ok(Draws::new(share.chains, share.columns.len())),
        }
    }

    /// Commits a block of draws, which may be empty, with all that the sampler needs to go on from its end.
    pub fn append(&mut self, block: &Draws, record: &Record, checkpoint: &[u8]) -> Result<()> {
        self.append_with(block, record, Some(checkpoint))
    }

    /// Likewise. A run that gives no checkpoint cannot be resumed.
    pub(crate) fn append_with(&mut self, block: &Draws, record: &Record, checkpoint: Option<&[u8]>) -> Result<()> {
        self.commit(Commit { block, record, problems: None, checkpoint })
    }

    /// Lets the next block replace the draws so far, which have become warm-up. Until then they stay as they are.
    pub fn discard(&mut self) {
        self.replaces |= self.state.take().is_some();
    }

    /// Stores the final record and the verdict. The last checkpoint stays, so that the run can be extended.
    pub fn finish(&mut self, fit: &Fit) -> Result<()> {
        let block = &Draws::new(fit.draws.chains, self.description.source.columns.len());
        self.commit(Commit { block, record: &fit.record, problems: Some(fit.problems.clone()), checkpoint: None })
    }

    /// Stores the error that ended the run as the verdict on its draws, if it was the model's. After any other, such as
    /// a full disk, the run can be resumed.
    pub fn fail(&mut self, error: &Error) -> Result<()> {
        if self.lock.is_none() || !error.is_of_the_model() {
            return Ok(());
        }
        let state = self.files.state()?;
        // Draws that have a verdict are an earlier sitting's, and were whole before this one began.
        if state.problems.is_some() {
            return Ok(());
        }
        let finding = Finding { fault: Fault::Failed { error: error.to_string() }, fatal: true };
        let problems = Some(verdict::word(vec![finding], &self.description.source, &state.record));
        self.files.commit(&self.description, &State { problems, ..state })
    }

    fn commit(&mut self, commit: Commit) -> Result<()> {
        let state = match &self.state {
            Some(state) => commit.add_to(&*self.files, &self.description, state)?,
            None => self.begin(commit)?,
        };
        self.state = Some(state);
        Ok(())
    }

    /// Commits a run's first block, in the place of any earlier result.
    fn begin(&mut self, commit: Commit) -> Result<State> {
        let described = self.files.companion(DESCRIPTION);
        let folder = folder_of(&described);
        // Much may have happened during warm-up.
        if self.lock.is_none() && Description::is_at(&described) {
            disk::lock(&described)?;
        }
        fs::create_dir_all(folder).map_err(Error::writing(folder))?;
        self.description.fold_case = disk::folds_case(folder)?;
        self.check_room(commit.block.chains)?;
        let old = own_files(&*self.files)?;
        if old.is_empty() {
            self.lock = Some(introduce(&*self.files, &self.description)?);
            return commit.add_to(&*self.files, &self.description, &State::default());
        }
        if !self.replaces {
            return Err(occupied(folder));
        }
        let staging = disk::temporary_in(folder);
        fs::create_dir(&staging).map_err(Error::writing(folder))?;
        let staged = self.files.moved_to(&staging);
        let written = introduce(&*staged, &self.description)
            .and_then(|lock| Ok((lock, commit.add_to(&*staged, &self.description, &State::default())?)));
        let (lock, state) = written.inspect_err(|_| _ = fs::remove_dir_all(&staging))?;
        self.exchange(&old, &*staged)?;
        self.lock = Some(lock);
        Ok(state)
    }

    /// Puts a staged result in the place of the `old` files. The old state goes first and the new one comes last, so no
    /// state ever counts the wrong draws.
    fn exchange(&mut self, old: &[PathBuf], staged: &dyn Files) -> Result<()> {
        let state = self.files.state_path();
        let described = self.files.companion(DESCRIPTION);
        let staged_state = staged.state_path();
        let folder = folder_of(&described);
        sharing::withdraw(&state).map_err(Error::writing(&state))?;
        // The description stays until the new one takes its place, since it proves whose the rest are.
        for path in old.iter().filter(|&path| *path != described && *path != state) {
            remove(path)?;
            let emptied = path.ancestors().skip(1).take_while(|&above| above != folder && above.starts_with(folder));
            emptied.for_each(|above| _ = fs::remove_dir(above));
        }
        // Windows cannot replace a file that we hold. The new description comes with its own lock.
        self.lock = None;
        disk::move_contents(folder_of(&staged_state), folder, &staged_state)?;
        sharing::rename(&staged_state, &state).map_err(Error::writing(&state))?;
        fs::remove_dir_all(folder_of(&staged_state)).map_err(Error::writing(folder))
    }
}

impl Commit<'_> {
    /// Returns the state that follows `before`.
    fn add_to(self, files: &(dyn Files + 'static), description: &Description, before: &State) -> Result<State> {
        let Commit { block, record, problems, checkpoint } = self;
        let mut state = State { chains: block.chains, record: record.clone(), problems, ..before.clone() };
        files.write(description, &mut state, block)?;
        state.draws += block.len();
        if let Some(checkpoint) = checkpoint {
            let path = files.checkpoint_path(state.draws);
            if !block.is_empty() && disk::is_taken(&path) && !is_checkpoint(&path) {
                return Err(in_the_way(&path));
            }
            replace(&path, &[CHECKPOINT_MARK.as_bytes(), checkpoint].concat())?;
        }
        files.commit(description, &state)?;
        let stale = files.checkpoint_path(before.draws);
        if checkpoint.is_some() && !block.is_empty() && (before.draws > 0 || is_checkpoint(&stale)) {
            remove(&stale)?;
        }
        Ok(state)
    }
}

/// Writes the description of a new result, and locks it.
fn introduce(files: &dyn Files, description: &Description) -> Result<Lock> {
    let path = files.companion(DESCRIPTION);
    replace(&path, to_json(description).as_bytes())?;
    disk::lock(&path)
}

/// All the files of a result that we can prove we wrote.
pub(super) fn own_files(files: &(dyn Files + 'static)) -> Result<Vec<PathBuf>> {
    let described = files.companion(DESCRIPTION);
    let mut own = files.written()?;
    let current = files.state().ok().map(|state| state.draws);
    let draws = |name: String| name.strip_suffix(".bin")?.rsplit_once('-')?.1.parse::<usize>().ok();
    for draws in names_in(folder_of(&described)).filter_map(draws) {
        let path = files.checkpoint_path(draws);
        if is_checkpoint(&path) || (current == Some(draws) && path.is_file()) {
            own.push(path);
        }
    }
    own.extend(Description::is_at(&described).then_some(described));
    Ok(own)
}

fn is_checkpoint(path: &Path) -> bool {
    disk::has_marks(path, &[CHECKPOINT_MARK])
}

fn occupied(path: &Path) -> Error {
    let advice = "give --force to replace it, or --resume to continue it";
    Error::Store(format!("{} already holds a result: {advice}", path.display()).into())
}
