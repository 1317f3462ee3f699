//! Rewrites the target's sums over arrays as `linear`, `squares` and `siblings` rewrite its other terms.
//!
//! An array never has slots. Each sum over one computes all of it again, in the row that it adds up.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::affine::{Choice, Part, parts};
use super::linear::{Combination, Linear, Term, count_uses};
use super::sites::derived;
use super::squares;
use crate::graph::{Binary, Graph, Op, Operand, Real};

/// A row of more operations than this would make too large a shader function.
const LARGEST_ROW: usize = 800;
/// Sums over arrays may compute them this many times over, before slots would be better.
const MOST_REPEATS: usize = 4;

/// The parts of the target that are summed over rows.
#[derive(Default)]
pub struct Summands {
    lengths: Vec<u32>,
    parts: Vec<Part>,
}

impl Summands {
    /// Takes the sums over arrays out of the target's terms. What is linear in nodes that are no arrays is summed here
    /// and stays among the terms. Returns the constant that the target gains, too.
    pub fn take(graph: &Graph, linear: &Linear, terms: &mut Vec<Term>) -> (Self, f64) {
        let totals = Vec::from_iter(terms.extract_if(.., |term| graph.nodes[term.1].op == Op::Total));
        if totals.is_empty() {
            return Default::default();
        }
        let (lengths, mut kept) = (graph.lengths(), Vec::new());
        let (mut constant, mut expanded) = (0.0, Combination::default());
        for (weight, total) in totals {
            let array = graph.operands(total)[0];
            let rows = lengths[array.node().expect("a total is of an array")] as usize;
            let is_private = |node: usize| lengths[node] > 0 && linear.uses[node] == 1;
            for part in parts(graph, weight, array, is_private) {
                let coefficient = part.coefficient(graph);
                let Some(node) = part.node else {
                    constant += (0..rows).map(coefficient).sum::<f64>();
                    continue;
                };
                let Some(choice) = Choice::of(graph, &lengths, node).filter(|_| lengths[node] == 0 || is_private(node))
                else {
                    kept.push(part);
                    continue;
                };
                let mut weights = vec![0.0; choice.nodes().len()];
                (0..rows).for_each(|row| weights[choice.place(row)] += coefficient(row));
                for (weight, &node) in weights.into_iter().zip(choice.nodes()) {
                    linear.expand(graph, Operand::of_node(node), &mut expanded);
                    terms.extend(expanded.terms.iter().map(|term| (weight * term.0, term.1)));
                    constant += weight * expanded.constant;
                }
            }
        }
        (Self { lengths, parts: kept }, constant)
    }

    /// Collapses the Gaussian parts into further terms, and returns the constant that the target gains.
    pub fn collapse(&mut self, graph: &mut Graph, terms: &mut Vec<Term>) -> f64 {
        let mut constant = 0.0;
        self.parts.retain(|part| {
            let gained = squares::collapse_array(graph, &self.lengths, part, terms);
            constant += gained.unwrap_or_default();
            gained.is_none()
        });
        constant
    }

    /// A term for each group of parts that share an array.
    pub fn join(self, graph: &mut Graph) -> Vec<Term> {
        let mut groups: Vec<Vec<&Part>> = Vec::new();
        let mut group_of: FxHashMap<usize, usize> = FxHashMap::default();
        for part in &self.parts {
            let cone = cone(graph, &self.lengths, part.node);
            let met = BTreeSet::from_iter(cone.iter().filter_map(|node| group_of.get(node).copied()));
            let joined = met.first().copied().unwrap_or(groups.len());
            groups.resize(groups.len().max(joined + 1), Vec::new());
            for &other in met.iter().skip(1) {
                let moved = std::mem::take(&mut groups[other]);
                groups[joined].extend(moved);
                group_of.values_mut().filter(|group| **group == other).for_each(|group| *group = joined);
            }
            groups[joined].push(part);
            group_of.extend(cone.into_iter().map(|node| (node, joined)));
        }
        groups.into_iter().filter(|group| !group.is_empty()).map(|group| (1.0, total_of(graph, &group))).collect()
    }
}

fn total_of(graph: &mut Graph, group: &[&Part]) -> usize {
    let (mut operands, mut site) = (Vec::new(), 0);
    for part in group {
        let node = part.node.expect("constants have been summed");
        site = derived(site, graph.nodes[node].site);
        let times = |product, &factor: &usize| {
            graph.push(Op::Binary(Binary::Mul), derived(site, 1), &[product, Real::of_node(factor)])
        };
        operands.extend([part.weight.into(), part.factors.iter().fold(Real::of_node(node), times)]);
    }
    let sum = graph.push(Op::Sum, derived(site, 2), &operands);
    graph.push(Op::Total, derived(site, 3), &[sum]).node().expect("just pushed")
}

/// The arrays that must be computed for some nodes. Columns need no computing.
fn cone(graph: &Graph, lengths: &[u32], roots: impl IntoIterator<Item = usize>) -> FxHashSet<usize> {
    let (mut pending, mut cone) = (Vec::from_iter(roots), FxHashSet::default());
    while let Some(node) = pending.pop() {
        if lengths[node] > 0 && graph.column(node).is_none() && cone.insert(node) {
            pending.extend(graph.sources(node));
        }
    }
    cone
}

/// Makes a column the weight of the term of a sum that it multiplies, as it is in a product with a matrix of data.
pub fn absorb_columns(graph: &mut Graph) {
    if graph.columns.is_empty() {
        return;
    }
    let uses = count_uses(graph, graph.outputs.iter().chain(&graph.checks).filter_map(|root| root.node()));
    for (node, length) in graph.lengths().into_iter().enumerate() {
        if length == 0 || uses[node] == 0 || graph.nodes[node].op != Op::Sum {
            continue;
        }
        let absorbed = |pair: &[Operand]| match pair[1].node().map(|it| (it, graph.nodes[it].op, graph.operands(it))) {
            Some((term, Op::Binary(Binary::Mul), &[x, factor]))
                if pair[0] == Operand::ONE && uses[term] == 1 && is_column(graph, factor) =>
            {
                [factor, x]
            }
            _ => [pair[0], pair[1]],
        };
        let operands = Vec::from_iter(graph.operands(node).chunks(2).flat_map(absorbed).map(|it| graph.real(it)));
        graph.replace(node, Op::Sum, &operands);
    }
}

fn is_column(graph: &Graph, operand: Operand) -> bool {
    operand.node().is_some_and(|node| graph.column(node).is_some())
}

/// The lengths of the arrays that do not fit rows of a loop, each with about how many operations all their rows have.
///
/// With `spans`, a product of data with nodes that are no arrays counts as one operation.
pub fn unwieldy(graph: &Graph, spans: bool) -> BTreeMap<usize, usize> {
    #[derive(Default)]
    struct Tally {
        distinct: FxHashSet<usize>,
        computed: usize,
        is_large: bool,
    }
    if graph.columns.is_empty() {
        return BTreeMap::new();
    }
    let (lengths, live) = (graph.lengths(), graph.live());
    let size = |node: usize, spans: bool| size(graph, &lengths, node, spans);
    let totals = (0..live.len()).filter(|&node| live[node] && graph.nodes[node].op == Op::Total);
    let summed = totals.flat_map(|total| graph.sources(total)).map(|array| (array, true));
    let checked = graph.checks.iter().filter_map(|check| Some((check.node()?, false)));
    let mut tallies: BTreeMap<usize, Tally> = BTreeMap::new();
    for (array, is_summed) in summed.chain(checked).filter(|&(node, _)| lengths[node] > 0) {
        let (tally, cone) = (tallies.entry(lengths[array] as usize).or_default(), cone(graph, &lengths, [array]));
        tally.is_large |= cone.iter().map(|&node| size(node, spans)).sum::<usize>() > LARGEST_ROW;
        tally.computed += if is_summed { cone.iter().map(|&node| size(node, false)).sum() } else { 0 };
        tally.distinct.extend(cone);
    }
    let unwieldy = |(length, tally): (usize, Tally)| {
        let distinct: usize = tally.distinct.iter().map(|&node| size(node, false)).sum();
        (tally.is_large || tally.computed > MOST_REPEATS * distinct).then_some((length, length * distinct))
    };
    tallies.into_iter().filter_map(unwieldy).collect()
}

/// About how many operations a row of some totals has.
pub fn row_operations(graph: &Graph, totals: impl Iterator<Item = usize>) -> usize {
    let lengths = graph.lengths();
    let cone = cone(graph, &lengths, totals.flat_map(|total| graph.sources(total)));
    cone.into_iter().map(|node| size(graph, &lengths, node, false)).sum()
}

fn size(graph: &Graph, lengths: &[u32], node: usize, spans: bool) -> usize {
    let is_fused = |pair: &[Operand]| is_column(graph, pair[0]) && pair[1].node().is_some_and(|it| lengths[it] == 0);
    match (graph.nodes[node].op, graph.operands(node)) {
        (Op::Sum, pairs) => 1 + pairs.chunks(2).filter(|pair| !(spans && is_fused(pair))).count(),
        // A row cannot do a product.
        (Op::Product(_), operands) => operands.len().max(LARGEST_ROW + 1),
        _ => 1,
    }
}
