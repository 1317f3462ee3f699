//! Collapses Gaussian terms that are linear in a few nodes to their sufficient statistics.
//!
//! Terms `-w ((a·x + c) s)²` with the same nodes `x` and scale `s` add up to `-‖A (x, 1)‖² s²`. The triangular factor of
//! `A` has the same norm, and no more rows than `x` has entries, plus one. It is computed in f64, and unlike the normal
//! equations it does not square the condition number.

use rustc_hash::FxHashMap;

use super::affine::{Choice, Part, parts};
use super::linear::{Combination, Linear, Term, sum_operands};
use super::sites::derived;
use crate::graph::{Binary, Graph, Op, Operand, Real, Unary, triangular_factor};

/// Squares of larger entries would overflow.
const LARGEST_ENTRY: f64 = 1e100;

/// What a residual is multiplied or divided by.
type Scale = Option<(Binary, usize)>;

/// The squares made at one site with one scale.
#[derive(Default)]
struct Family {
    /// Where they are among the target's terms.
    places: Vec<usize>,
    rows: usize,
    groups: Vec<Group>,
    group_of: FxHashMap<Vec<usize>, usize>,
}

/// The residuals that are linear in the same nodes.
struct Group {
    nodes: Vec<usize>,
    /// Row by row, with the constant last.
    matrix: Vec<f64>,
}

/// Rewrites the target's terms, and returns the constant that the target gains.
pub fn collapse(graph: &mut Graph, linear: &Linear, terms: &mut Vec<Term>) -> f64 {
    let mut constant = 0.0;
    let mut replaced = vec![false; terms.len()];
    let mut made = Vec::new();
    for ((site, scale), family) in families(graph, linear, terms).into_iter().filter(|(_, family)| shrinks([family])) {
        family.places.iter().for_each(|&place| replaced[place] = true);
        constant += family.collapse(graph, site, scale, &mut made);
    }
    let mut replaced = replaced.into_iter();
    terms.retain(|_| replaced.next() == Some(false));
    terms.extend(made);
    constant
}

fn families(graph: &Graph, linear: &Linear, terms: &[Term]) -> Vec<((u32, Scale), Family)> {
    let mut families: Vec<(_, Family)> = Vec::new();
    let mut family_of = FxHashMap::default();
    let (mut residual, mut nodes) = (Combination::default(), Vec::new());
    for (place, &(weight, term)) in terms.iter().enumerate() {
        let Some((root, scale)) = split_square(graph, term, |node| linear.uses[node]).filter(|_| weight < 0.0) else {
            continue;
        };
        linear.expand(graph, root, &mut residual);
        let row = residual.terms.iter().map(|term| term.0).chain([residual.constant]).map(|x| x * (-weight).sqrt());
        if !row.clone().all(|entry| entry.abs() < LARGEST_ENTRY) {
            continue;
        }
        let key = (graph.nodes[term].site, scale);
        let at = *family_of.entry(key).or_insert_with(|| {
            families.push((key, Family::default()));
            families.len() - 1
        });
        nodes.clear();
        nodes.extend(residual.terms.iter().map(|term| term.1));
        families[at].1.places.push(place);
        families[at].1.add(&nodes, row);
    }
    families
}

/// Adds to `terms` those that stand for a part that is summed over rows, if it is such a square and they are fewer.
/// Returns the constant that the target gains.
pub fn collapse_array(graph: &mut Graph, lengths: &[u32], square: &Part, terms: &mut Vec<Term>) -> Option<f64> {
    let families = array_families(graph, lengths, square).filter(|families| shrinks(families.values()))?;
    let site = graph.nodes[square.node?].site;
    Some(families.into_iter().map(|(scale, family)| family.collapse(graph, site, scale, terms)).sum())
}

fn array_families(graph: &Graph, lengths: &[u32], square: &Part) -> Option<FxHashMap<Scale, Family>> {
    let term = square.node?;
    let sharing = |node: usize| u32::from(lengths[node] == 0) + u32::from(Choice::of(graph, lengths, node).is_some());
    let (root, scale) = split_square(graph, term, sharing)?;
    let scale = match scale {
        Some((op, by)) => Some((op, Choice::of(graph, lengths, by)?)),
        None => None,
    };
    // Each part adds to the entry of its node, and the constant's comes last.
    let mut parts = parts(graph, 1.0, root, |node| lengths[node] > 0);
    parts.sort_by_key(|part| part.node.unwrap_or(usize::MAX));
    let entries = Vec::from_iter(parts.chunk_by(|a, b| a.node == b.node));
    let choices = entries.iter().filter_map(|parts| parts[0].node).map(|node| Choice::of(graph, lengths, node));
    let choices = choices.collect::<Option<Vec<_>>>()?;
    let places = entries.iter().enumerate().flat_map(|(at, parts)| parts.iter().map(move |part| (at, part)));
    let coefficients = Vec::from_iter(places.map(|(at, part)| (at, part.coefficient(graph))));

    let (weight, mut families) = (square.coefficient(graph), FxHashMap::<Scale, Family>::default());
    let (mut nodes, mut residual) = (Vec::new(), vec![0.0; choices.len() + 1]);
    for row in 0..lengths[term] as usize {
        let root_weight = (-weight(row)).sqrt();
        residual.fill(0.0);
        coefficients.iter().for_each(|(at, coefficient)| residual[*at] += coefficient(row) * root_weight);
        if !residual.iter().all(|entry| entry.abs() < LARGEST_ENTRY) {
            return None;
        }
        nodes.clear();
        nodes.extend(choices.iter().map(|choice| choice.at(row)));
        let scale = scale.as_ref().map(|(op, by)| (*op, by.at(row)));
        families.entry(scale).or_default().add(&nodes, residual.iter().copied());
    }
    Some(families)
}

/// The residual and scale of a term that is a square. Of two factors, the scale is the one with more `sharing`.
fn split_square(graph: &Graph, term: usize, sharing: impl Fn(usize) -> u32) -> Option<(Operand, Scale)> {
    let (Op::Unary(Unary::Square), &[inner]) = (graph.nodes[term].op, graph.operands(term)) else { return None };
    let product = inner.node()?;
    if let (Op::Binary(op @ (Binary::Mul | Binary::Div)), &[x, y]) = (graph.nodes[product].op, graph.operands(product))
        && let (Some(left), Some(right)) = (x.node(), y.node())
        && (op == Binary::Div || graph.column(right).is_none())
    {
        let left_is_scale = op == Binary::Mul && sharing(left) > sharing(right);
        return Some(if left_is_scale { (y, Some((op, left))) } else { (x, Some((op, right))) });
    }
    Some((inner, None))
}

impl Family {
    fn add(&mut self, nodes: &[usize], row: impl Iterator<Item = f64>) {
        self.rows += 1;
        let latest = self.groups.len().checked_sub(1).filter(|&last| self.groups[last].nodes == nodes);
        let at = latest.or_else(|| self.group_of.get(nodes).copied()).unwrap_or_else(|| {
            self.group_of.insert(nodes.to_vec(), self.groups.len());
            self.groups.push(Group { nodes: nodes.to_vec(), matrix: Vec::new() });
            self.groups.len() - 1
        });
        let (matrix, width) = (&mut self.groups[at].matrix, nodes.len() + 1);
        matrix.extend(row);
        // The rows so far are worth no more than their factor, which takes less memory.
        if matrix.len() >= width * (4 * width).max(256) {
            *matrix = triangular_factor(matrix, width);
        }
    }

    /// Adds the terms that stand for its squares to `made`, and returns the constant that the target gains.
    fn collapse(self, graph: &mut Graph, site: u32, scale: Scale, made: &mut Vec<Term>) -> f64 {
        let square = |graph: &mut Graph, step, mut residual: Real| {
            if let Some((op, by)) = scale {
                residual = graph.push(Op::Binary(op), derived(site, step), &[residual, Real::of_node(by)]);
            }
            graph.push(Op::Unary(Unary::Square), derived(site, step + 1), &[residual]).node().expect("just pushed")
        };
        let mut unexplained = 0.0;
        for Group { nodes, matrix } in self.groups {
            for row in triangular_factor(&matrix, nodes.len() + 1).chunks(nodes.len() + 1) {
                let (&offset, weights) = row.split_last().expect("rows end with a constant");
                if weights.iter().all(|&weight| weight == 0.0) {
                    unexplained += offset * offset;
                    continue;
                }
                let weighted: Vec<_> = weights.iter().copied().zip(nodes.iter().copied()).collect();
                let residual = graph.push(Op::Sum, derived(site, 0), &sum_operands(&weighted, Some(offset)));
                made.push((-1.0, square(graph, 1, residual)));
            }
        }
        match scale {
            Some(_) => made.push((-unexplained, square(graph, 3, Real::ONE))),
            None => return -unexplained,
        }
        0.0
    }

    /// How many rows collapsing leaves.
    fn collapsed_rows(&self) -> usize {
        let kept = |Group { nodes, matrix }: &Group| nodes.len().min(matrix.len() / (nodes.len() + 1));
        self.groups.iter().map(kept).sum::<usize>() + 1
    }
}

/// Whether collapsing saves a third of the rows.
fn shrinks<'a>(families: impl IntoIterator<Item = &'a Family>) -> bool {
    let tally = |(left, all), family: &Family| (left + family.collapsed_rows(), all + family.rows);
    let (left, all) = families.into_iter().fold((0, 0), tally);
    3 * left <= 2 * all
}
