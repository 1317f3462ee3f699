//! Takes the long spans of a run as matrix products, a tile of rows at a time.
//!
//! Row by row, each multiply-add would load its own slot, and on the way back store one too. In a product, one load
//! serves eight of them. The rows of a tile find their spans' values in scratch slots, and leave their adjoints there.

use std::fmt::Write;

use super::body::{Access, Place};
use super::schedule::Loop;

/// A shorter span stays in registers through a run.
const SHORTEST_SPAN: u32 = 48;
/// With fewer rows than this in a run, most would be left over from the products' groups of eight.
const SHORTEST_RUN: usize = 16;
/// A tile's scratch slots stay in the fastest cache, and its data in the next.
const TILE: usize = 128;

/// The products of one pass over a loop.
#[derive(Default)]
pub struct Tiles {
    first_scratch: usize,
    /// The cell of each span that has scratch slots.
    cells: Vec<usize>,
    before: String,
    after: String,
}

impl Tiles {
    pub fn new(first_scratch: usize) -> Self {
        Self { first_scratch, ..Self::default() }
    }

    /// Whether a place is a long span that all the rows of each run share.
    pub fn suit(rows: &Loop, place: Place) -> bool {
        matches!(place.access, Access::Span(SHORTEST_SPAN..))
            && !rows.is_recurrent
            && rows.runs().count() * SHORTEST_RUN <= rows.template.rows()
            && rows.shares(place.cell)
    }

    /// How many scratch slots they take.
    pub fn slots(&self) -> usize {
        TILE * self.cells.len()
    }

    /// The expression for a row's span, whose `weights` start at that index of the data and whose slots at `address`.
    pub fn read(&mut self, place: Place, weights: &str, length: u32, address: &str) -> String {
        let scratch = self.scratch(place);
        let _ = writeln!(
            self.before,
            "data_product({weights}, {length}u, 1u, {address}, {length}u, {scratch}u, count, false);"
        );
        format!("work({scratch}u + (row - first))")
    }

    /// The statement that adds a row's weights, times `scale`, to the slots at `address`.
    pub fn add(&mut self, place: Place, weights: &str, length: u32, address: &str, scale: &str) -> String {
        let scratch = self.scratch(place);
        let _ = writeln!(
            self.after,
            "data_product({weights}, 1u, {length}u, {scratch}u, count, {address}, {length}u, true);"
        );
        format!("set_work({scratch}u + (row - first), {scale})")
    }

    /// Puts a loop over the rows from `first` to `end` inside one over tiles, if there are products.
    pub fn around(&self, each_row: String) -> String {
        let Self { before, after, .. } = self;
        if self.cells.is_empty() {
            return each_row;
        }
        format!(
            "for (var row = first; row < end; row += {TILE}u) {{\nlet first = row;\nlet count = min(end - row, {TILE}u);\n\
             let end = row + count;\n{before}{each_row}{after}}}\n"
        )
    }

    fn scratch(&mut self, place: Place) -> usize {
        if !self.cells.contains(&place.cell) {
            self.cells.push(place.cell);
        }
        self.first_scratch + TILE * self.cells.iter().take_while(|&&cell| cell != place.cell).count()
    }
}
