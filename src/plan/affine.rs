//! Writes an array as a sum of parts, each a product of data and one node.

use super::linear::linear_parts;
use crate::graph::{Binary, Column, Graph, Op, Operand};

/// A sum that uses its terms again and again has exponentially many parts, so no more than this are taken apart.
const MOST_PARTS: usize = 100_000;

/// A constant, times some columns, times a node or 1.
#[derive(Clone)]
pub struct Part {
    pub weight: f64,
    /// The nodes of the columns.
    pub factors: Vec<usize>,
    pub node: Option<usize>,
}

impl Part {
    /// What multiplies the node in a row.
    pub fn coefficient<'a>(&self, graph: &'a Graph) -> impl Fn(usize) -> f64 + use<'a> {
        let (weight, columns) = (self.weight, Vec::from_iter(self.factors.iter().filter_map(|&it| graph.column(it))));
        move |row| columns.iter().fold(weight, |product, column| product * column.at(row))
    }

    fn times(mut self, graph: &Graph, operand: Operand) -> Self {
        match operand.node() {
            None => self.weight *= graph.known(operand).expect("not a node"),
            Some(node) if graph.column(node).is_some() => self.factors.push(node),
            node => self.node = node,
        }
        self
    }
}

/// The parts of `weight` times `root`, in source order. Only the nodes that `may_dissolve` are taken apart.
pub fn parts(graph: &Graph, weight: f64, root: Operand, may_dissolve: impl Fn(usize) -> bool) -> Vec<Part> {
    let is_datum = |operand: Operand| operand.node().is_none_or(|node| graph.column(node).is_some());
    let mut pending = vec![Part { weight, factors: Vec::new(), node: None }.times(graph, root)];
    let mut parts = Vec::new();
    while let Some(part) = pending.pop() {
        let Some(node) = part.node.filter(|&node| may_dissolve(node) && parts.len() < MOST_PARTS) else {
            parts.push(part);
            continue;
        };
        let outer = |weight: f64| Part { weight: part.weight * weight, factors: part.factors.clone(), node: None };
        match (graph.nodes[node].op, graph.operands(node)) {
            _ if linear_parts(graph, node, |weight, term| pending.push(outer(weight).times(graph, term))) => {}
            (Op::Sum | Op::Binary(Binary::Mul), pairs) if pairs.chunks(2).all(|it| it.iter().any(|&x| is_datum(x))) => {
                pending.extend(pairs.chunks(2).rev().map(|it| outer(1.0).times(graph, it[0]).times(graph, it[1])));
            }
            _ => parts.push(part),
        }
    }
    parts
}

/// The node that is no array which a node stands for in each row.
pub struct Choice<'a> {
    index: Option<&'a Column>,
    nodes: Vec<usize>,
}

impl<'a> Choice<'a> {
    /// Only a lookup has one, and whatever is no array.
    pub fn of(graph: &'a Graph, lengths: &[u32], node: usize) -> Option<Self> {
        let mut sources = graph.sources(node);
        match graph.nodes[node].op {
            Op::Lookup => Some(Self { index: graph.column(sources.next()?), nodes: sources.collect() }),
            _ => (lengths[node] == 0).then(|| Self { index: None, nodes: vec![node] }),
        }
    }

    /// All that it may be.
    pub fn nodes(&self) -> &[usize] {
        &self.nodes
    }

    /// Which of them it is in a row.
    pub fn place(&self, row: usize) -> usize {
        self.index.map_or(0, |index| index.at(row) as usize)
    }

    pub fn at(&self, row: usize) -> usize {
        self.nodes[self.place(row)]
    }
}
