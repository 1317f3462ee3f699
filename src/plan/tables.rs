//! The constant tables that a kernel reads, and the WGSL expressions that read them.

use std::hash::{BuildHasher, Hasher};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHasher};

/// Long rows leave room for this share more, which costs nothing until it is written, so the next columns move nothing.
const ROOM_TO_GROW: usize = 2;

/// What `data(i)` and `table(i)` hold. Each distinct column is stored once.
#[derive(Default)]
pub struct Tables {
    pub data: Vec<f64>,
    pub table: Vec<u32>,
    data_starts: FxHashMap<u64, usize>,
    table_starts: FxHashMap<u64, usize>,
    quad_starts: FxHashMap<u64, usize>,
}

fn intern<T: bytemuck::Pod>(store: &mut Vec<T>, starts: &mut FxHashMap<u64, usize>, column: &[T]) -> usize {
    let bytes: &[u8] = bytemuck::cast_slice(column);
    let start = starts.entry(FxBuildHasher.hash_one(bytes)).or_insert(store.len());
    if !bytemuck::cast_slice(&store[*start..]).starts_with(bytes) {
        *start = store.len();
        store.extend_from_slice(column);
    }
    *start
}

impl Tables {
    /// Where these reals start.
    pub fn reals(&mut self, column: &[f64]) -> usize {
        intern(&mut self.data, &mut self.data_starts, column)
    }

    /// The same for rows of reals that lie apart, and are stored end to end. They can be too many to copy twice.
    pub fn real_rows<'a>(&mut self, rows: impl Iterator<Item = &'a [f64]> + Clone) -> usize {
        let (mut hasher, mut length) = (FxHasher::default(), 0);
        for row in rows.clone() {
            hasher.write(bytemuck::cast_slice(row));
            length += row.len();
        }
        let start = self.data_starts.entry(hasher.finish()).or_insert(self.data.len());
        let stored: &[u8] = bytemuck::cast_slice(&self.data[*start..]);
        if rows.clone().try_fold(stored, |rest, row| rest.strip_prefix(bytemuck::cast_slice::<_, u8>(row))).is_none() {
            *start = self.data.len();
            self.data.reserve(length + length / ROOM_TO_GROW);
            rows.for_each(|row| self.data.extend_from_slice(row));
        }
        *start
    }

    /// Where these columns start, row by row and padded to whole quads, as `data_quad` counts.
    pub fn quads(&mut self, columns: &[Vec<f64>]) -> usize {
        let width = columns.len().next_multiple_of(4);
        let mut interleaved = vec![0.0; width * columns[0].len()];
        for (row, entries) in interleaved.chunks_exact_mut(width).enumerate() {
            entries.iter_mut().zip(columns).for_each(|(entry, column)| *entry = column[row]);
        }
        self.data.resize(self.data.len().next_multiple_of(4), 0.0);
        intern(&mut self.data, &mut self.quad_starts, &interleaved) / 4
    }

    /// Where these indices start.
    pub fn indices(&mut self, column: impl IntoIterator<Item = usize>) -> usize {
        let column: Vec<_> = column.into_iter().map(|index| index as u32).collect();
        intern(&mut self.table, &mut self.table_starts, &column)
    }

    /// A constant. One that f32 cannot spell comes from the table, so that the text suits both precisions.
    pub fn literal(&mut self, value: f64) -> String {
        match value == 0.0 || (value as f32).is_normal() {
            true => format!("real({value:e})"),
            false => format!("data({}u)", self.reals(&[value])),
        }
    }

    /// The entry of a column of indices at `position`. A constant stride needs no storage.
    pub fn index_at(&mut self, column: &[usize], position: &str) -> String {
        let first = column[0];
        let stride = column.get(1).map_or(0, |&second| second as i64 - first as i64);
        if column.windows(2).any(|pair| pair[1] as i64 - pair[0] as i64 != stride) {
            // Slots and their adjoints differ by a constant, so they share a column.
            let least = column.iter().copied().min().unwrap_or(0);
            return format!(
                "{least}u + table({}u + {position})",
                self.indices(column.iter().map(|index| index - least))
            );
        }
        let sign = if stride < 0 { '-' } else { '+' };
        match stride.abs() {
            0 => format!("{first}u"),
            1 => format!("{first}u {sign} {position}"),
            size => format!("{first}u {sign} {position} * {size}u"),
        }
    }
}
