//! Cuts a graph into rows.
//!
//! A node joins the row of its consumers if they all have the same one. Otherwise its whole site is *cut*: its nodes get
//! slots in per-chain memory and become rows themselves. A *wide* node (a reduction, a pack, a root) has one row for each
//! of its terms. An array is never cut: it is a row for each of its entries, and whatever else those read has slots.

use rustc_hash::FxHashMap;

use super::sites::Sites;
use super::sums::{self, Spans, Summing};
use crate::graph::{Graph, Op, Operand, Unary};

/// A row past this size with a repeated site is a recurrence or an unrolled loop.
const LARGE_ROW: u32 = 200;
/// No row passes this size, which bounds the size of a shader function.
const LARGEST_ROW: u32 = 800;

const UNCLAIMED: u32 = u32::MAX;
const CONTESTED: u32 = u32::MAX - 1;

/// Which nodes have slots, and which row each of the others is in.
pub struct Cuts<'g> {
    pub graph: &'g Graph,
    pub sites: Sites,
    pub live: Vec<bool>,
    /// The graph's only output: a sum of the target's terms, or a pack of results.
    pub root: usize,
    /// Checks that are evaluated in the row of the node that they test, so that they do not force it into memory.
    pub attached: FxHashMap<usize, Vec<Operand>>,
    /// The other checks, each a row.
    pub loose_checks: Vec<Operand>,
    /// The whole graph is one row.
    pub straight_line: bool,
    /// Whether a product of data with consecutive slots is one step.
    pub with_spans: bool,
    /// Empty unless the graph has arrays.
    lengths: Vec<u32>,
    summing: Vec<Summing>,
    cut_sites: Vec<bool>,
    /// A node's row is named by its node, or by the node count plus the position of a wide node's operand or a check.
    rows: Vec<u32>,
}

impl<'g> Cuts<'g> {
    pub fn new(graph: &'g Graph, straight_line: bool, with_spans: bool) -> Self {
        let (sites, live) = (Sites::new(graph), graph.live());
        let summing = match straight_line {
            true => vec![Summing::Inline(Spans::default()); sites.count],
            false => sums::choose(graph, &sites, &live, with_spans),
        };
        let root = graph.outputs[0].node().expect("the root is a node");
        let (attached, loose_checks, rows) = Default::default();
        let cut_sites = vec![false; sites.count];
        let lengths = if graph.columns.is_empty() { Vec::new() } else { graph.lengths() };
        let mut cuts = Self {
            graph,
            sites,
            live,
            root,
            attached,
            loose_checks,
            straight_line,
            with_spans,
            lengths,
            summing,
            cut_sites,
            rows,
        };
        if straight_line {
            cuts.attached.insert(root, graph.checks.clone());
        } else {
            cuts.attach_checks();
            cuts.cut_addressed_nodes();
            cuts.settle();
        }
        cuts
    }

    /// Whether the node has an entry for each of many rows.
    pub fn is_array(&self, node: usize) -> bool {
        self.lengths.get(node).is_some_and(|&length| length > 0)
    }

    /// The spans of a sum that stays inside a row.
    pub fn spans(&self, node: usize) -> Option<&Spans> {
        match (self.graph.nodes[node].op, &self.summing[self.sites.of(node)]) {
            _ if self.is_array(node) => None,
            (Op::Sum, Summing::Inline(spans)) if node != self.root || self.straight_line => Some(spans),
            _ => None,
        }
    }

    /// Whether each of the node's terms is a row.
    pub fn is_wide(&self, node: usize) -> bool {
        match self.graph.nodes[node].op {
            Op::Pack => true,
            Op::Sum => self.spans(node).is_none() && !self.is_array(node),
            Op::Total => self.cut_sites[self.sites.of(node)],
            _ => false,
        }
    }

    /// Whether the node's value is in a slot.
    pub fn is_cut(&self, node: usize) -> bool {
        match self.graph.nodes[node].op {
            _ if self.is_array(node) => false,
            Op::Input(_) | Op::Routine(_) => true,
            Op::Result(_) => self.is_cut(self.producer(node)),
            _ => self.cut_sites[self.sites.of(node)] || node == self.root || self.is_wide(node),
        }
    }

    /// The node whose row computes this one's value: the call for a result, and otherwise the node itself.
    pub fn producer(&self, node: usize) -> usize {
        match self.graph.nodes[node].op {
            Op::Result(_) => self.graph.sources(node).next().expect("a result has a call"),
            _ => node,
        }
    }

    /// Cuts the commonest site inside the rows that hold these nodes. Returns false if they have no inside.
    pub fn cut_inside(&mut self, nodes: impl Iterator<Item = usize>) -> bool {
        let mut counts = vec![(0, 0); self.sites.count];
        let mut pending: Vec<_> = nodes.collect();
        let mut seen = vec![false; self.graph.nodes.len()];
        while let Some(node) = pending.pop() {
            for source in self.graph.sources(node).filter(|&source| !self.is_cut(source)) {
                if !std::mem::replace(&mut seen[source], true) {
                    let (count, latest) = &mut counts[self.sites.of(source)];
                    (*count, *latest) = (*count + 1, source.max(*latest));
                    pending.push(source);
                }
            }
        }
        let Some((1.., node)) = counts.into_iter().max() else { return false };
        self.cut(node);
        self.settle();
        true
    }

    fn cut(&mut self, node: usize) {
        let site = self.sites.of(self.producer(node));
        self.cut_sites[site] = true;
    }

    fn attach_checks(&mut self) {
        let graph = self.graph;
        let computed = graph.reach(graph.outputs.iter().copied());
        for &check in &graph.checks {
            let tested = check.node().filter(|&node| !computed[node]).and_then(|node| self.tested(node, &computed));
            match tested {
                Some(tested) => self.attached.entry(tested).or_default().push(check),
                None => self.loose_checks.push(check),
            }
        }
        self.live = graph.reach(graph.outputs.iter().chain(&self.loose_checks).copied());
        // A check that another one builds on has a row already.
        let (live, loose) = (&self.live, &mut self.loose_checks);
        for checks in self.attached.values_mut() {
            loose.extend(checks.extract_if(.., |check| check.node().is_some_and(|node| live[node])));
        }
        loose.sort();
    }

    /// The one computed node that a check tests, perhaps negated, if that node has a row.
    fn tested(&self, check: usize, computed: &[bool]) -> Option<usize> {
        let graph = self.graph;
        let mut sources = graph.sources(check);
        let tested = sources.next().filter(|_| sources.next().is_none() && graph.nodes[check].op.is_condition())?;
        if !computed[tested] && graph.nodes[check].op == Op::Unary(Unary::Not) {
            return self.tested(tested, computed);
        }
        let has_row =
            !matches!(graph.nodes[tested].op, Op::Input(_) | Op::Result(_) | Op::Total) && !self.is_wide(tested);
        (computed[tested] && has_row).then_some(tested)
    }

    /// Spans, gathers and arrays read memory by address. A total needs a slot unless it is a term of the target.
    fn cut_addressed_nodes(&mut self) {
        let (graph, root) = (self.graph, self.root);
        for node in (0..self.lengths.len()).filter(|&node| node != root) {
            let is_live = self.live[node];
            let totals = graph.sources(node).filter(|&source| is_live && graph.nodes[source].op == Op::Total);
            totals.for_each(|total| self.cut(total));
        }
        for node in 0..self.graph.nodes.len() {
            let operands = self.graph.operands(node);
            let addressed: Vec<_> = match (self.graph.nodes[node].op, self.spans(node)) {
                _ if !self.live[node] => continue,
                _ if self.is_array(node) => {
                    self.graph.sources(node).filter(|&source| !self.is_array(source)).map(Operand::of_node).collect()
                }
                (Op::Gather, _) => vec![operands[1]],
                // The terms of a span are of one site, so the first stands for them all.
                (_, Some(spans)) => spans.spans.iter().map(|span| operands[2 * span[0] + 1]).collect(),
                _ => continue,
            };
            addressed.into_iter().filter_map(Operand::node).for_each(|node| self.cut(node));
        }
    }

    fn settle(&mut self) {
        while self.assign_rows() || self.split_large_rows() {}
    }

    /// Returns whether a site had to be cut, which leaves the rows out of date.
    fn assign_rows(&mut self) -> bool {
        let (graph, count) = (self.graph, self.graph.nodes.len());
        let mut rows = vec![UNCLAIMED; count];
        let claim = |rows: &mut [u32], operand: Operand, row: u32| {
            if let Some(held) = operand.node().map(|node| &mut rows[node]) {
                *held = if *held == UNCLAIMED || *held == row { row } else { CONTESTED };
            }
        };
        (1..).zip(&self.loose_checks).for_each(|(at, &check)| claim(&mut rows, check, CONTESTED - at));
        let mut changed = false;
        for node in (0..count).rev() {
            if !self.live[node] || self.is_array(node) {
                continue;
            }
            if rows[node] == CONTESTED && !self.is_cut(node) {
                self.cut(node);
                changed = true;
            }
            if self.is_cut(node) {
                rows[node] = node as u32;
            }
            let (row, is_wide) = (rows[node], self.is_wide(node));
            for (position, &operand) in graph.operand_range(node).zip(graph.operands(node)) {
                claim(&mut rows, operand, if is_wide { (count + position) as u32 } else { row });
            }
        }
        self.rows = rows;
        changed
    }

    /// Cuts, in each row that is too large, the latest of its repeated sites. Returns whether there was one.
    fn split_large_rows(&mut self) -> bool {
        let inside = || {
            (0..self.rows.len())
                .filter(|&node| self.live[node] && !self.is_array(node) && self.rows[node] != node as u32)
        };
        // Nodes of a row are mostly neighbours, so this touches the map once for each stretch of them.
        let mut sizes: FxHashMap<u32, u32> = FxHashMap::default();
        let mut stretch = (UNCLAIMED, 0);
        for row in inside().map(|node| self.rows[node]).chain([UNCLAIMED]) {
            if row != stretch.0 {
                *sizes.entry(stretch.0).or_default() += stretch.1;
                stretch = (row, 0);
            }
            stretch.1 += 1;
        }
        sizes.retain(|_, size| *size > LARGE_ROW);
        if sizes.is_empty() {
            return false;
        }
        let mut members: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
        for node in inside().filter(|&node| sizes.contains_key(&self.rows[node])) {
            members.entry(self.rows[node]).or_default().push(node);
        }
        let mut changed = false;
        for nodes in members.into_values() {
            let mut counts: FxHashMap<usize, (usize, usize)> = FxHashMap::default();
            for &node in nodes.iter().filter(|&&node| self.producer(node) == node) {
                let entry = counts.entry(self.sites.of(node)).or_default();
                *entry = (entry.0 + 1, node);
            }
            // The latest is what a recurrence carries from one step to the next.
            let most = counts.values().map(|entry| entry.0).max().unwrap_or(0);
            let repeated = counts.into_values().filter(|&(count, _)| count >= 3 && count * 64 >= most);
            match repeated.map(|(_, latest)| latest).max() {
                Some(latest) => self.cut(latest),
                _ if nodes.len() > LARGEST_ROW as usize => self.cut(nodes[nodes.len() / 2]),
                _ => continue,
            }
            changed = true;
        }
        changed
    }
}
