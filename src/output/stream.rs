//! An earlier result, read a block at a time.

use std::borrow::Cow;
use std::path::PathBuf;

use super::files::Cursor;
use super::read::{Found, Located, read_loose, read_runs};
use super::stan_csv::Foreign;
use super::store::own_files;
use crate::draws::Draws;
use crate::error::{Error, Result};
use crate::fit::{Fit, Held, Problem, Record, Source};

/// The draws, over all chains, that are read at a time to pass over them.
const SKIPPED_DRAWS: usize = 1 << 16;

/// The result that a method starts from.
#[derive(Clone, Copy)]
pub enum Earlier<'a> {
    /// One in memory.
    Fit(&'a Fit),
    /// Whatever [`read`](super::read) takes.
    Files(&'a [PathBuf]),
}

pub(crate) struct Stream<'a> {
    pub source: Source,
    pub record: Record,
    pub problems: Vec<Problem>,
    pub chains: usize,
    /// In each chain.
    pub draws: usize,
    /// The files that it reads.
    pub files: Vec<PathBuf>,
    /// One for each of the runs that are pooled.
    cursors: Vec<Box<dyn Cursor + 'a>>,
}

struct InMemory<'a> {
    fit: Cow<'a, Fit>,
    next: usize,
}

impl Cursor for InMemory<'_> {
    fn next(&mut self, count: usize, columns: &[usize]) -> Result<Draws> {
        let Fit { draws, source, .. } = &*self.fit;
        if let Some(&thinned) = columns.iter().find(|&&column| column >= draws.columns.len()) {
            let name = source.columns[thinned].variable();
            return Err(Error::Data(
                format!("the fit holds only some draws of `{name}`; use a stored run, which has all").into(),
            ));
        }
        let part = |vector: &Vec<f64>| vector[self.next * draws.chains..][..count * draws.chains].to_vec();
        let columns = columns.iter().map(|&column| part(&draws.columns[column])).collect();
        let block = Draws { chains: draws.chains, columns, statistics: draws.statistics.each_ref().map(part) };
        self.next += count;
        Ok(block)
    }
}

impl<'a> Stream<'a> {
    /// A result that has no verdict of its own is first judged, within `memory`. `every_row` includes those of CmdStan's
    /// rows that are no draws.
    pub fn open(earlier: Earlier<'a>, memory: usize, every_row: bool) -> Result<Self> {
        let mut stream = match earlier {
            Earlier::Fit(fit) => {
                Self { cursors: vec![Box::new(InMemory { fit: Cow::Borrowed(fit), next: 0 })], ..Self::outline(fit) }
            }
            Earlier::Files(paths) => match Found::at(paths)? {
                Found::Runs(runs) => Self::of_runs(&runs, memory)?,
                Found::Loose { paths, owners } => Self::of_loose(paths, &owners, memory, every_row)?,
            },
        };
        if let Earlier::Files(_) = earlier {
            stream.record.notes.retain(|note| !Held::is_note(note));
        }
        Ok(stream)
    }

    fn outline(Fit { source, record, problems, draws, .. }: &Fit) -> Self {
        let (source, record, problems) = (source.clone(), record.clone(), problems.clone());
        Self {
            source,
            record,
            problems,
            chains: draws.chains,
            draws: draws.len(),
            files: Vec::new(),
            cursors: Vec::new(),
        }
    }

    /// The files are parsed for their verdict, and again only if that could not hold all that is wanted.
    fn of_loose(paths: Vec<PathBuf>, owners: &[Located], memory: usize, every_row: bool) -> Result<Self> {
        let fit = read_loose(Foreign::open(&paths, false)?, owners, memory)?;
        let outline = Self::outline(&fit);
        let Foreign { chains, length, .. } = Foreign::open(&paths, every_row)?;
        let cursor: Box<dyn Cursor> = match fit.draws.len() == length && fit.thinned.is_none() {
            true => Box::new(InMemory { fit: Cow::Owned(fit), next: 0 }),
            false => Box::new(chains),
        };
        Ok(Self { draws: length, files: paths, cursors: vec![cursor], ..outline })
    }

    /// As in a pool, each chain keeps as many of its last draws as the shortest has.
    fn of_runs(runs: &[Located], memory: usize) -> Result<Self> {
        let stored = runs.iter().map(|run| run.files.describe(&run.path)).collect::<Result<Vec<_>>>()?;
        let mut stream = match &stored[..] {
            [(description, state)] if let Some(problems) = &state.problems => Self {
                source: description.source.clone(),
                record: state.record.clone(),
                problems: problems.clone(),
                chains: state.chains,
                draws: state.draws,
                files: Vec::new(),
                cursors: Vec::new(),
            },
            _ => Self::outline(&read_runs(runs, memory)?),
        };
        stream.draws = stored.iter().map(|(_, state)| state.draws).fold(usize::MAX, usize::min);
        for (run, (description, state)) in runs.iter().zip(stored) {
            let (surplus, chains) = (state.draws - stream.draws, state.chains);
            let mut cursor = run.files.cursor(description, state)?;
            skip(&mut *cursor, surplus, chains)?;
            stream.cursors.push(cursor);
            stream.files.extend(own_files(&*run.files)?);
        }
        Ok(stream)
    }

    /// The next so many draws of each chain: their statistics, and these columns.
    pub fn next(&mut self, count: usize, columns: &[usize]) -> Result<Draws> {
        Ok(Draws::beside(self.cursors.iter_mut().map(|cursor| cursor.next(count, columns)).collect::<Result<_>>()?))
    }

    /// The last so many draws of each chain, if none has been read yet.
    pub fn last(mut self, count: usize, columns: &[usize]) -> Result<Draws> {
        self.cursors.iter_mut().try_for_each(|cursor| skip(&mut **cursor, self.draws - count, self.chains))?;
        self.next(count, columns)
    }
}

fn skip(cursor: &mut dyn Cursor, draws: usize, chains: usize) -> Result<()> {
    let block = SKIPPED_DRAWS.div_ceil(chains);
    (0..draws).step_by(block).try_for_each(|done| cursor.next(block.min(draws - done), &[]).map(drop))
}
