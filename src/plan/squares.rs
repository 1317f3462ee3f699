//! Collapses Gaussian terms that are linear in a few nodes to their sufficient statistics.
//!
//! Terms `-w ((a·x + c) s)²` with the same nodes `x` and scale `s` add up to `-‖A (x, 1)‖² s²`. The triangular factor of
//! `A` has the same norm, and no more rows than `x` has entries, plus one. It is computed in f64, and unlike the normal
//! equations it does not square the condition number.

use rustc_hash::FxHashMap;

use super::linear::{Combination, Linear, Term, sum_operands};
use super::sites::derived;
use crate::graph::{Binary, Graph, Op, Operand, Real, Unary, triangular_factor};

/// What a residual is multiplied or divided by.
type Scale = Option<(Binary, usize)>;

/// The squares made at one site with one scale.
#[derive(Default)]
struct Family {
    /// Where they are among the target's terms.
    places: Vec<usize>,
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
    for ((site, scale), family) in families(graph, linear, terms).into_iter().filter(|(_, family)| family.shrinks()) {
        family.places.iter().for_each(|&place| replaced[place] = true);
        let square = |graph: &mut Graph, step, mut residual: Real| {
            if let Some((op, by)) = scale {
                residual = graph.push(Op::Binary(op), derived(site, step), &[residual, Real::of_node(by)]);
            }
            graph.push(Op::Unary(Unary::Square), derived(site, step + 1), &[residual]).node().expect("just pushed")
        };
        let mut unexplained = 0.0;
        for Group { nodes, matrix } in family.groups {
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
            None => constant -= unexplained,
        }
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
        let Some((root, scale)) = split_square(graph, linear, term).filter(|_| weight < 0.0) else { continue };
        linear.expand(graph, root, &mut residual);
        let row = residual.terms.iter().map(|term| term.0).chain([residual.constant]).map(|x| x * (-weight).sqrt());
        // Squares of larger entries would overflow.
        if !row.clone().all(|entry| entry.abs() < 1e100) {
            continue;
        }
        let key = (graph.nodes[term].site, scale);
        let at = *family_of.entry(key).or_insert_with(|| {
            families.push((key, Family::default()));
            families.len() - 1
        });
        nodes.clear();
        nodes.extend(residual.terms.iter().map(|term| term.1));
        families[at].1.add(place, &nodes, row);
    }
    families
}

/// The residual and scale of a term that is a square.
fn split_square(graph: &Graph, linear: &Linear, term: usize) -> Option<(Operand, Scale)> {
    let (Op::Unary(Unary::Square), &[inner]) = (graph.nodes[term].op, graph.operands(term)) else { return None };
    let product = inner.node()?;
    if let (Op::Binary(op @ (Binary::Mul | Binary::Div)), &[x, y]) = (graph.nodes[product].op, graph.operands(product))
        && let (Some(left), Some(right)) = (x.node(), y.node())
    {
        let left_is_scale = op == Binary::Mul && linear.uses[left] > linear.uses[right];
        return Some(if left_is_scale { (y, Some((op, left))) } else { (x, Some((op, right))) });
    }
    Some((inner, None))
}

impl Family {
    fn add(&mut self, place: usize, nodes: &[usize], row: impl Iterator<Item = f64>) {
        self.places.push(place);
        let at = self.group_of.get(nodes).copied().unwrap_or_else(|| {
            self.group_of.insert(nodes.to_vec(), self.groups.len());
            self.groups.push(Group { nodes: nodes.to_vec(), matrix: Vec::new() });
            self.groups.len() - 1
        });
        self.groups[at].matrix.extend(row);
    }

    /// Whether collapsing saves a third of the rows.
    fn shrinks(&self) -> bool {
        let kept = |Group { nodes, matrix }: &Group| nodes.len().min(matrix.len() / (nodes.len() + 1));
        3 * (self.groups.iter().map(kept).sum::<usize>() + 1) <= 2 * self.places.len()
    }
}
