//! Streams a run's draws to disk with checkpoints, and picks a stored run up again.

use std::time::{Duration, Instant};

use super::checkpoint::Checkpoint;
use super::state::State;
use super::{Init, Settings};
use crate::draws::Draws;
use crate::error::{Error, Explanation, Result};
use crate::fit::{Record, Source};
use crate::output::{Resumed, Target, Writer};

/// Draws wait for the disk no longer than this, unless commits are slow, and in no more bytes than this.
const INTERVAL: Duration = Duration::from_secs(1);
const PENDING_BYTES: usize = 64 << 20;
/// The settings that may differ when a run is resumed: none of them changes what a transition does.
const ADJUSTABLE: [&str; 7] = ["draws", "target_ess", "max_seconds", "max_gradients", "device", "memory", "evidence"];

pub(super) struct Storage {
    pub writer: Writer,
    pending: Option<Draws>,
    due: Instant,
}

/// Where a stored run had got to.
pub(super) struct Stored {
    pub state: State,
    pub notes: Vec<String>,
}

impl Storage {
    /// Checks the target before anything is sampled.
    pub fn open(target: &Target, source: &Source, settings: &Settings) -> Result<(Self, Option<Stored>)> {
        let (writer, resumed) = Writer::open(target, source)?;
        let earlier = resumed.map(|resumed| decode(resumed, settings)).transpose()?;
        Ok((Self { writer, pending: None, due: Instant::now() + INTERVAL }, earlier))
    }

    /// Takes draws for the next commit, and says whether that is due.
    pub fn hold(&mut self, draws: Draws) -> bool {
        let pending = self.pending.get_or_insert_with(|| Draws::new(draws.chains, draws.columns.len()));
        pending.append(draws);
        Instant::now() >= self.due
            || pending.vectors().map(|vector| size_of_val(&vector[..])).sum::<usize>() >= PENDING_BYTES
    }

    /// Writes the draws held, if any, with the checkpoint that follows them. Returns the seconds taken.
    pub fn commit(&mut self, record: &Record, state: &State) -> Result<f64> {
        let started = Instant::now();
        if let Some(pending) = self.pending.take() {
            let encoded =
                serde_json::to_vec(&Checkpoint::of(state)).map_err(|error| Error::Store(Explanation::of(error)))?;
            self.writer.append(&pending, record, &encoded)?;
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

fn decode(resumed: Resumed, settings: &Settings) -> Result<Stored> {
    let damaged = |reason: String| Error::Store(format!("cannot resume: the checkpoint is damaged ({reason})").into());
    let checkpoint: Checkpoint =
        serde_json::from_slice(&resumed.checkpoint).map_err(|error| damaged(error.to_string()))?;
    if !checkpoint.describes(resumed.chains, resumed.draws) {
        return Err(damaged("it does not match the stored draws".into()));
    }
    // What the first run chose for itself may be named now, and what it was told may be left out.
    let stored: Settings =
        serde_json::from_value(resumed.record.settings).map_err(|error| damaged(error.to_string()))?;
    let settled = |settings: &Settings| {
        let chains = settings.chains.or(Some(checkpoint.chains));
        let seed = settings.seed.or(Some(checkpoint.seed));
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
    Ok(Stored { state: checkpoint.into_state(settings), notes: resumed.record.notes })
}
