//! What every stored format has: a description, a state that counts the draws, and checkpoints.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::{damaged, has_marks, no_result, read_json};
use super::groups::Naming;
use crate::draws::{Draws, Share};
use crate::error::{Error, Result};
use crate::fit::{Problem, Record, Source};

/// Raised whenever an older reader would misread a store.
pub(super) const FORMAT_VERSION: u32 = 1;
pub(super) const DESCRIPTION: &str = "source.json";
/// The first line of a checkpoint.
pub(super) const CHECKPOINT_MARK: &str = "gpu-hmc checkpoint\n";

/// What never changes during a run; it is written once.
#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    pub format_version: u32,
    /// Whether the store was made on a file system that ignores case.
    pub fold_case: bool,
    /// Whether it was made on Windows, where a name such as `aux` is a device's.
    #[serde(default)]
    pub avoids_devices: bool,
    /// The version of gpu-hmc that wrote it. The first release did not say.
    pub written_by: Option<String>,
    pub source: Source,
}

impl Description {
    pub fn new(source: Source) -> Self {
        let written_by = Some(env!("CARGO_PKG_VERSION").into());
        Self { format_version: FORMAT_VERSION, fold_case: false, avoids_devices: cfg!(windows), written_by, source }
    }

    pub fn naming(&self) -> Naming {
        Naming { folds_case: self.fold_case, avoids_devices: self.avoids_devices }
    }

    /// Whether the file is a description, even a damaged one.
    pub fn is_at(path: &Path) -> bool {
        has_marks(path, &["\"format_version\"", "\"fold_case\""])
    }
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
    /// The companion that holds the state. Until it exists, there is no result.
    fn state_path(&self) -> PathBuf;
    /// The same files in another folder.
    fn moved_to(&self, folder: &Path) -> Box<dyn Files>;
    /// The files that are there and that we can prove we wrote, besides the description and the checkpoints.
    fn written(&self) -> Result<Vec<PathBuf>>;
    /// Fails if a run of so many chains would write over something that is not among those.
    fn check_room(&self, description: &Description, chains: usize) -> Result<()>;
    /// Writes `block` after the draws that `state` counts, without committing it.
    fn write(&self, description: &Description, state: &mut State, block: &Draws) -> Result<()>;
    /// Makes `state` the one that readers see.
    fn commit(&self, description: &Description, state: &State) -> Result<()>;
    /// The state last committed.
    fn state(&self) -> Result<State>;
    /// A share of the committed draws. Data that the format keeps go into `description`.
    fn read(&self, description: &mut Description, state: &State, share: &Share) -> Result<Draws>;
    /// A way to read all the committed draws, a block at a time.
    fn cursor(&self, description: Description, state: State) -> Result<Box<dyn Cursor>>;
}

/// A place in a run's draws.
pub(super) trait Cursor: Send {
    /// The next so many draws of each chain: their statistics, and these columns.
    fn next(&mut self, count: usize, columns: &[usize]) -> Result<Draws>;
}

impl dyn Files {
    /// Where the sampler's state after so many draws is kept.
    pub fn checkpoint_path(&self, draws: usize) -> PathBuf {
        self.companion(&format!("checkpoint-{draws}.bin"))
    }

    /// The sampler's state after so many draws.
    pub fn checkpoint(&self, draws: usize) -> Result<Vec<u8>> {
        let path = self.checkpoint_path(draws);
        let bytes = fs::read(&path).map_err(Error::reading(&path))?;
        Ok(bytes.strip_prefix(CHECKPOINT_MARK.as_bytes()).unwrap_or(&bytes).to_vec())
    }

    /// The description and the state of the result that the user calls `path`.
    pub fn describe(&self, path: &Path) -> Result<(Description, State)> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }
        let described = self.companion(DESCRIPTION);
        if !described.exists() {
            return Err(no_result(path));
        }
        let Version { format_version } = read_json(&described)?;
        if format_version > FORMAT_VERSION {
            let path = path.display();
            return Err(Error::Store(
                format!("{path} has format version {format_version}, so it needs a newer gpu-hmc").into(),
            ));
        }
        if !self.state_path().exists() {
            return Err(Error::Store(
                format!(
                    "{} has no draws: its run stopped before finishing a block, so start it again with --force",
                    path.display()
                )
                .into(),
            ));
        }
        let state = self.state()?;
        let labels = &state.record.superchains;
        let labelled = labels.is_empty() || labels.len() == state.chains;
        if state.chains == 0 || !labelled || labels.iter().any(|&label| label as usize >= state.chains) {
            return Err(damaged(path, "its counts of chains disagree"));
        }
        let mut description: Description = read_json(&described)?;
        if description.written_by.is_none() && may_draw_data(&description.source.program) {
            description.source.data_seed = state.record.seeds.first().copied();
        }
        Ok((description, state))
    }
}

/// Whether `transformed data` calls a generator. The first release did not record whether it had drawn from one.
fn may_draw_data(program: &str) -> bool {
    let code = program.lines().map(|line| line.split("//").next().unwrap_or(line));
    let code: String = code.flat_map(str::split_whitespace).collect();
    let Some((_, rest)) = code.split_once("transformeddata{") else { return false };
    let ends = ["}parameters{", "}transformedparameters{", "}model{", "}generatedquantities{"];
    let end = ends.iter().filter_map(|end| rest.find(end)).fold(rest.len(), usize::min);
    rest[..end].contains("_rng(")
}
