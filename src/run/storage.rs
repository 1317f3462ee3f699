//! Streams a run's draws to disk with checkpoints, and picks a stored run up again.

use std::time::{Duration, Instant};

use super::checkpoint::Checkpoint;
use super::state::State;
use super::{Init, Settings};
use crate::draws::{Draws, keep};
use crate::error::{Error, Explanation, Result};
use crate::fit::{Method, Record, Source};
use crate::model::Model;
use crate::output::{Resumed, Target, Writer, check_labels};

/// Draws wait for the disk no longer than this, unless commits are slow, and in no more bytes than this.
const INTERVAL: Duration = Duration::from_secs(1);
const PENDING_BYTES: usize = 64 << 20;
/// The settings that may differ when a run is resumed: none of them changes what a transition does.
const ADJUSTABLE: [&str; 8] =
    ["draws", "target_ess", "target_rhat", "max_seconds", "max_gradients", "device", "memory", "evidence"];

pub(super) struct Storage {
    pub writer: Writer,
    /// Which of the columns that it is given are stored.
    kept: Vec<bool>,
    pending: Option<Draws>,
    due: Instant,
    /// The most bytes that wait for the disk.
    pub room: usize,
}

/// Where a stored run had got to.
pub(super) struct Stored {
    pub state: State,
    pub notes: Vec<String>,
}

/// What is drawn from a model by this method and with these settings.
pub(super) fn source(model: &Model, method: Method, settings: &Settings) -> Result<Source> {
    let source = Source { method, labels: settings.labels.clone(), ..model.source() };
    check_labels(&source, &source.labels).map(|()| source)
}

impl Storage {
    /// Checks the target before anything is sampled.
    pub fn open(target: &Target, source: Source, kept: Vec<bool>) -> Result<(Self, Option<Resumed>)> {
        let (writer, resumed) = Writer::open(target, &source.keeping(&kept))?;
        Ok((Self { writer, kept, pending: None, due: Instant::now() + INTERVAL, room: PENDING_BYTES }, resumed))
    }

    /// Takes draws for the next commit, and says whether that is due.
    pub fn hold(&mut self, mut draws: Draws) -> bool {
        keep(&mut draws.columns, &self.kept);
        let pending = self.pending.get_or_insert_with(|| Draws::new(draws.chains, draws.columns.len()));
        pending.append(draws);
        Instant::now() >= self.due
            || pending.vectors().map(|vector| size_of_val(&vector[..])).sum::<usize>() >= self.room
    }

    /// Writes the draws held, if any, with the checkpoint that follows them. Returns the seconds taken.
    pub fn commit(&mut self, record: &Record, state: &State) -> Result<f64> {
        let encode =
            || serde_json::to_vec(&Checkpoint::of(state)).map_err(|error| Error::Store(Explanation::of(error)));
        self.commit_with(record, || encode().map(Some))
    }

    /// Likewise, with any checkpoint or none.
    pub fn commit_with(
        &mut self,
        record: &Record,
        checkpoint: impl FnOnce() -> Result<Option<Vec<u8>>>,
    ) -> Result<f64> {
        let started = Instant::now();
        if let Some(pending) = self.pending.take() {
            self.writer.append_with(&pending, record, checkpoint()?.as_deref())?;
        }
        self.due = Instant::now() + INTERVAL.max(5 * started.elapsed());
        Ok(started.elapsed().as_secs_f64())
    }

    /// Lets the next draws replace those so far, which stay on the disk until then.
    pub fn discard(&mut self) {
        self.pending = None;
        self.writer.discard();
    }
}

fn damaged(reason: String) -> Error {
    Error::Store(format!("cannot resume: the checkpoint is damaged ({reason})").into())
}

/// The state of a stored run, if it can go on with these settings.
pub(super) fn decode(resumed: Resumed, settings: &Settings) -> Result<Stored> {
    let checkpoint: Checkpoint =
        serde_json::from_slice(&resumed.checkpoint).map_err(|error| damaged(error.to_string()))?;
    if !checkpoint.describes(resumed.chains, resumed.draws) {
        return Err(damaged("it does not match the stored draws".into()));
    }
    check_unchanged(&resumed.record, settings, checkpoint.chains, checkpoint.seed)?;
    Ok(Stored { state: checkpoint.into_state(settings), notes: resumed.record.notes })
}

/// Fails if the settings differ from those of a stored run, which had so many chains and this seed.
pub(super) fn check_unchanged(record: &Record, settings: &Settings, chains: usize, seed: u64) -> Result<()> {
    // What the first run chose for itself may be named now, and what it was told may be left out.
    let stored: Settings =
        serde_json::from_value(record.settings.clone()).map_err(|error| damaged(error.to_string()))?;
    let settled = |settings: &Settings| {
        let chains = settings.chains.or(Some(chains));
        let seed = settings.seed.or(Some(seed));
        let init = match &settings.init {
            Init::PointsWithUnused { points, .. } => Init::Points(points.clone()),
            init => init.clone(),
        };
        serde_json::to_value(Settings { chains, seed, init, ..settings.clone() }).unwrap_or_default()
    };
    let before = settled(&stored);
    let now = settled(settings);
    let mut names = before.as_object().into_iter().flat_map(|fields| fields.keys());
    if let Some(name) = names.find(|&name| before[name] != now[name] && !ADJUSTABLE.contains(&name.as_str())) {
        let name = name.replace('_', "-");
        return Err(Error::Settings(format!("cannot resume with a different {name}: the stored draws depend on it")));
    }
    Ok(())
}
