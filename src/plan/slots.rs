//! Gives each cut node its place in per-chain memory.

use std::ops::Range;

use super::cut::Cuts;
use crate::graph::Op;

/// Where a graph's inputs are, and where its own slots may start.
pub struct Frame {
    pub inputs: Vec<usize>,
    pub start: usize,
}

impl Frame {
    /// The inputs come first.
    pub fn leading(inputs: usize) -> Self {
        Self { inputs: (0..inputs).collect(), start: inputs }
    }
}

/// The slots of one graph. A site's nodes are consecutive, so that most columns of slots have a constant stride.
pub struct Slots {
    first_of_node: Vec<u32>,
    /// The node whose rows write each slot, if any do.
    pub writers: Vec<Option<u32>>,
    /// The slots that rows add to, which must start at zero. They come last.
    pub reductions: Range<usize>,
}

impl Slots {
    pub fn new(cuts: &Cuts, frame: &Frame) -> Self {
        let graph = cuts.graph;
        let is_reduction = |node| graph.nodes[node as usize].op != Op::Pack && cuts.is_wide(node as usize);
        let mut nodes: Vec<u32> = (0..graph.nodes.len() as u32).collect();
        nodes.retain(|&node| cuts.live[node as usize] && cuts.is_cut(node as usize));
        nodes.sort_by_cached_key(|&node| (is_reduction(node), cuts.sites.of(node as usize)));

        let mut first_of_node = vec![0; graph.nodes.len()];
        let mut writers = vec![None; frame.start];
        let mut reductions = 0;
        for &node in &nodes {
            let at = node as usize;
            first_of_node[at] = writers.len() as u32;
            let width = match graph.nodes[at].op {
                Op::Input(input) => {
                    first_of_node[at] = frame.inputs[input as usize] as u32;
                    0
                }
                Op::Result(_) => 0,
                Op::Sum if at == cuts.root => 0,
                Op::Pack => graph.operands(at).len(),
                Op::Loop(body) => graph.bodies[body as usize].outputs.len() - 1,
                Op::Routine(routine) => graph.routines[routine as usize].results as usize,
                _ => 1,
            };
            writers.resize(writers.len() + width, Some(node));
            reductions += if is_reduction(node) { width } else { 0 };
        }
        for node in nodes.into_iter().map(|node| node as usize) {
            if let Op::Result(at) = graph.nodes[node].op {
                first_of_node[node] = first_of_node[cuts.producer(node)] + at;
            }
        }
        Self { first_of_node, reductions: writers.len() - reductions..writers.len(), writers }
    }

    /// The first slot of a cut node.
    pub fn of(&self, node: usize) -> usize {
        self.first_of_node[node] as usize
    }

    /// The slot after the last.
    pub fn end(&self) -> usize {
        self.writers.len()
    }
}
