//! Finds linear combinations: pushes the target down to its terms, and turns chains of additions into sums.

use super::sites::Sites;
pub use crate::graph::linear_parts;
use crate::graph::{Graph, Op, Operand, Real};

/// A weighted node.
pub type Term = (f64, usize);

/// Which nodes may be dissolved into the linear combination that uses them.
pub struct Linear {
    pub uses: Vec<u32>,
    /// Used once, as are most nodes of its site. Dissolving the odd one out would give its row a shape of its own.
    private: Vec<bool>,
}

/// A constant plus weighted nodes.
#[derive(Default)]
pub struct Combination {
    pub terms: Vec<Term>,
    pub constant: f64,
    dissolved: Vec<usize>,
    pending: Vec<(f64, Operand, u32)>,
}

impl Linear {
    pub fn new(graph: &Graph) -> Self {
        let uses = count_uses(graph, graph.outputs.iter().chain(&graph.checks).filter_map(|root| root.node()));
        let sites = Sites::new(graph);
        let mut tallies = vec![(0u32, 0u32); sites.count];
        for node in (0..uses.len()).filter(|&node| uses[node] > 0) {
            let (all, shared) = &mut tallies[sites.of(node)];
            (*all, *shared) = (*all + 1, *shared + u32::from(uses[node] > 1));
        }
        let rarely_shared = |(all, shared)| shared * 4 <= all;
        let private = (0..uses.len()).map(|node| uses[node] == 1 && rarely_shared(tallies[sites.of(node)])).collect();
        Self { uses, private }
    }

    /// Writes `root` as a combination, in source order. The root itself is dissolved whoever else uses it.
    pub fn expand(&self, graph: &Graph, root: Operand, into: &mut Combination) {
        let Combination { terms, constant, dissolved, pending } = into;
        terms.clear();
        dissolved.clear();
        *constant = 0.0;
        pending.push((1.0, root, 0));
        while let Some((weight, operand, user_site)) = pending.pop() {
            let Some(node) = operand.node() else {
                *constant += weight * graph.known(operand).expect("not a node");
                continue;
            };
            let site = graph.nodes[node].site;
            let free = operand == root || self.private[node] || self.uses[node] == 1 && site == user_site;
            if free && linear_parts(graph, node, |factor, part| pending.push((weight * factor, part, site))) {
                dissolved.push(node);
            } else {
                terms.push((weight, node));
            }
        }
    }
}

/// How often each node is used on the way to the roots.
pub fn count_uses(graph: &Graph, roots: impl Iterator<Item = usize>) -> Vec<u32> {
    let mut uses = vec![0; graph.nodes.len()];
    roots.for_each(|root| uses[root] += 1);
    for node in (0..uses.len()).rev() {
        if uses[node] > 0 {
            graph.sources(node).for_each(|source| uses[source] += 1);
        }
    }
    uses
}

/// The operands of a sum node.
pub fn sum_operands(terms: &[Term], constant: Option<f64>) -> Vec<Real> {
    let weighted = terms.iter().flat_map(|&(weight, node)| [weight.into(), Real::of_node(node)]);
    weighted.chain(constant.into_iter().flat_map(|constant| [constant.into(), Real::ONE])).collect()
}

/// The target's terms, and its constant.
pub fn target_terms(graph: &Graph, linear: &Linear) -> (Vec<Term>, f64) {
    let mut target = Combination::default();
    linear.expand(graph, graph.outputs[0], &mut target);
    (target.terms, target.constant)
}

/// The terms with each node once.
pub fn merged(graph: &Graph, repeated: Vec<Term>) -> Vec<Term> {
    let mut places = vec![u32::MAX; graph.nodes.len()];
    let mut terms: Vec<Term> = Vec::new();
    for (weight, node) in repeated {
        match terms.get_mut(places[node] as usize) {
            Some(term) => term.0 += weight,
            None => {
                places[node] = terms.len() as u32;
                terms.push((weight, node));
            }
        }
    }
    terms
}

/// Replaces each linear tree of three terms or more, below the node `end`, by one sum.
pub fn flatten(graph: &mut Graph, end: usize) {
    const LONG_CHAIN: usize = 8;
    let linear = Linear::new(graph);
    let mut gone = vec![false; end];
    let mut tree = Combination::default();
    for node in (0..end).rev() {
        if linear.uses[node] == 0 || gone[node] {
            continue;
        }
        linear.expand(graph, Operand::of_node(node), &mut tree);
        if tree.terms.len() >= 3 && tree.dissolved.len() > 1 || tree.dissolved.len() >= LONG_CHAIN {
            tree.dissolved.iter().for_each(|&dissolved| gone[dissolved] = true);
            graph.replace(node, Op::Sum, &sum_operands(&tree.terms, Some(tree.constant)));
        }
    }
}
