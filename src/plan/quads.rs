//! Stores a loop's columns of data four abreast, since a GPU fetches four values with each load.
//!
//! A team's members read different rows, straight from the data. The chains of a slice all read the same row, so their
//! workgroup first *stages* a tile of rows in its own memory. On an H100 that made a logistic regression 1.7 times as fast.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::tables::Tables;
use crate::exec::STAGED_QUADS;

/// The loads of one pass over a loop.
#[derive(Default)]
pub struct Quads {
    /// The statements that start each row, and the expression for each node that they cover.
    pub loads: String,
    pub expressions: FxHashMap<usize, String>,
    /// If they are staged, the first quad and how many each row has.
    staged: Option<(usize, usize)>,
}

impl Quads {
    /// For a team. Up to three nodes are left over.
    pub fn direct(nodes: &[usize], column: impl Fn(usize) -> Vec<f64>, tables: &mut Tables) -> Self {
        let mut quads = Self::default();
        for quad in nodes.as_chunks::<4>().0 {
            let first = tables.quads(&quad.map(&column));
            quads.load(quad, &format!("data_quad({first}u + row)"));
        }
        quads
    }

    /// For a slice.
    pub fn staged(nodes: &[usize], column: impl Fn(usize) -> Vec<f64>, tables: &mut Tables) -> Self {
        let width = nodes.len().div_ceil(4);
        if !(1..=STAGED_QUADS).contains(&width) {
            return Self::direct(nodes, column, tables);
        }
        let first = tables.quads(&Vec::from_iter(nodes.iter().copied().map(column)));
        let mut quads = Self { staged: Some((first, width)), ..Self::default() };
        for (at, quad) in nodes.chunks(4).enumerate() {
            quads.load(quad, &format!("staged_quad((row - first) * {width}u + {at}u)"));
        }
        quads
    }

    fn load(&mut self, nodes: &[usize], source: &str) {
        let name = format!("quad{}", nodes[0]);
        let _ = writeln!(self.loads, "let {name} = {source};");
        self.expressions.extend(nodes.iter().zip(0..).map(|(&node, lane)| (node, format!("{name}[{lane}]"))));
    }

    /// Puts a loop over the rows from `first` to `end` inside one over tiles, if they are staged.
    pub fn around(&self, each_row: String) -> String {
        let Some((start, width)) = self.staged else { return each_row };
        let tile = STAGED_QUADS / width;
        format!(
            "for (var tile = first; tile < end; tile += {tile}u) {{\nlet first = tile;\nlet end = min(end, tile + {tile}u);\n\
             stage_quads({start}u + first * {width}u, (end - first) * {width}u);\n{each_row}}}\n"
        )
    }
}
