//! Reads a part of a Zarr store's draws.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{MISSING, Node, Values, Zarr, variables};
use crate::draws::{Draws, Statistic};
use crate::error::{Error, Result};
use crate::output::disk::damaged;
use crate::output::files::{Cursor, Description, State};
use crate::output::groups::{Content, ElementType};

/// Every so many of some draws of the first chains.
pub struct Wanted {
    pub chains: usize,
    pub draws: Range<usize>,
    pub every: usize,
}

/// A store that is being read from start to end.
pub struct Reading {
    zarr: Zarr,
    /// The arrays of draws, each with the place of each element among a whole run's vectors.
    arrays: Vec<(Node<'static>, Vec<usize>)>,
    chains: usize,
    next: usize,
}

impl Cursor for Reading {
    fn next(&mut self, count: usize, columns: &[usize]) -> Result<Draws> {
        let wanted = Wanted { chains: self.chains, draws: self.next..self.next + count, every: 1 };
        self.next += count;
        self.read(columns, &wanted)
    }
}

impl Reading {
    pub fn new(zarr: &Zarr, description: &Description, state: &State) -> Self {
        let of_draws = |Node { key, dimensions, shape, kind, values }| match values {
            Values::Variable(Content::Draws(_, elements)) => {
                Some((Node { key, dimensions, shape, kind, values: Values::DrawIndex }, elements))
            }
            _ => None,
        };
        let arrays = variables(description, state).into_iter().filter_map(of_draws).collect();
        Self { zarr: Zarr::new(&zarr.root), arrays, chains: state.chains, next: 0 }
    }

    /// The statistics and these columns.
    pub fn read(&self, columns: &[usize], wanted: &Wanted) -> Result<Draws> {
        let stored = (0..Statistic::COUNT).chain(columns.iter().map(|column| Statistic::COUNT + column));
        let places: FxHashMap<usize, usize> = stored.zip(0..).collect();
        let mut draws = Draws::new(wanted.chains, columns.len());
        let mut vectors: Vec<&mut Vec<f64>> = draws.vectors_mut().collect();
        let mut bytes = Vec::new();
        for (node, elements) in &self.arrays {
            let elements = Vec::from_iter(elements.iter().map(|element| places.get(element).copied()));
            if elements.iter().all(Option::is_none) {
                continue;
            }
            let chunk_draws = node.chunk_draws();
            let mut loaded = 0..0;
            for draw in wanted.draws.clone().step_by(wanted.every) {
                if !loaded.contains(&draw) {
                    loaded = draw..wanted.draws.end.min((draw + 1).next_multiple_of(chunk_draws));
                    let offset = draw % chunk_draws;
                    self.zarr.read_chunk(node, draw / chunk_draws, offset..offset + loaded.len(), &mut bytes)?;
                }
                let row = &bytes[(draw - loaded.start) * node.draw_bytes()..][..node.draw_bytes()];
                for (place, chains) in elements.iter().zip(row.chunks_exact(row.len() / elements.len())) {
                    let first = &chains[..chains.len() / self.chains * wanted.chains];
                    place.iter().for_each(|&place| decode(first, node.kind, vectors[place]));
                }
            }
        }
        draws.fill_statistics(wanted.draws.len().div_ceil(wanted.every) * wanted.chains);
        Ok(draws)
    }
}

impl Zarr {
    /// The bytes of some draws of a chunk, if it has the size that the metadata promises.
    fn read_chunk(&self, node: &Node, index: usize, draws: Range<usize>, bytes: &mut Vec<u8>) -> Result<()> {
        let path = self.chunk(node, index);
        let size = node.draw_bytes().saturating_mul(if node.draw_axis().is_some() { node.chunk_draws() } else { 1 });
        let mut file = File::open(&path).map_err(Error::reading(&path))?;
        if file.metadata().map_err(Error::reading(&path))?.len() != size as u64 {
            return Err(damaged(&path, format!("it should have {size} bytes")));
        }
        bytes.resize(draws.len() * node.draw_bytes(), 0);
        let start = SeekFrom::Start((draws.start * node.draw_bytes()) as u64);
        file.seek(start).and_then(|_| file.read_exact(bytes)).map_err(Error::reading(&path))
    }

    /// Puts the values of the data into the description, unless it has them.
    pub(super) fn read_data(&self, description: &mut Description, state: &State) -> Result<()> {
        let mut observed = Vec::new();
        let mut bytes = Vec::new();
        for node in variables(description, state) {
            if let Values::Variable(Content::Observed(data)) = &node.values
                && data.values.is_empty()
            {
                let mut values = Vec::new();
                self.read_chunk(&node, 0, 0..1, &mut bytes)?;
                decode(&bytes, node.kind, &mut values);
                observed.push((data.name.clone(), values));
            }
        }
        for (name, values) in observed {
            if let Some(data) = description.source.observed.iter_mut().find(|data| data.name == name) {
                data.values = values.into();
            }
        }
        Ok(())
    }
}

fn decode(bytes: &[u8], kind: ElementType, values: &mut Vec<f64>) {
    let words = bytes.as_chunks().0.iter().copied();
    let real = |integer: i64| if integer == MISSING { f64::NAN } else { integer as f64 };
    match kind {
        ElementType::Real => values.extend(words.map(f64::from_le_bytes)),
        ElementType::Integer => values.extend(words.map(i64::from_le_bytes).map(real)),
        ElementType::Boolean => values.extend(bytes.iter().map(|&byte| f64::from(byte))),
    }
}
