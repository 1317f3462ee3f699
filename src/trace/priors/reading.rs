//! Reads the target as a sum, and sorts its terms into priors, likelihood, and what is written by hand.

use std::iter::successors;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ledger::Ledger;
use super::mass::Prior;
use crate::graph::{Binary, Graph, Op, Real, Unary};

/// What the target is made of.
pub(super) struct Reading {
    /// The densities of parameters that are added to it just once, and always.
    pub priors: Vec<Prior>,
    /// For each of the ledger's unknowns, the places of its priors.
    pub priors_of: Vec<Vec<usize>>,
    /// For each of them, whether some other term that has no density of data in it may be its prior.
    pub is_by_hand: Vec<bool>,
    /// For each of them, whether all such terms only multiply the density by a power of it, as Jeffreys's prior does.
    pub is_only_raised: Vec<bool>,
    /// What is added outside any density.
    pub constant: f64,
    /// Whether what is dropped depends on the parameters.
    pub drops_unevenly: bool,
    /// An unknown whose prior depends on itself.
    pub circular: Option<usize>,
}

/// A constant plus multiples of nodes that are not sums themselves.
struct Terms {
    constant: f64,
    weights: Vec<f64>,
}

impl Terms {
    /// Looks inside the sealed nodes that are `opened`.
    fn of(graph: &Graph, target: Real, opened: &FxHashSet<usize>) -> Self {
        let mut terms = Self { constant: 0.0, weights: vec![0.0; graph.nodes.len()] };
        terms.add(1.0, target);
        for node in (0..graph.nodes.len()).rev() {
            let weight = terms.weights[node];
            if weight != 0.0
                && let Some(parts) = summands(graph, node, opened)
            {
                terms.weights[node] = 0.0;
                parts.into_iter().for_each(|(factor, part)| terms.add(weight * factor, part));
            }
        }
        terms
    }

    fn add(&mut self, weight: f64, term: Real) {
        match term.node() {
            Some(node) => self.weights[node] += weight,
            None => self.constant += weight * term.known().unwrap_or_default(),
        }
    }

    /// Those that are not simply one of the library's densities.
    fn compound(&self, graph: &Graph) -> Vec<usize> {
        let is_compound = |&node: &usize| self.weights[node] != 0.0 && !matches!(graph.nodes[node].op, Op::Input(_));
        (0..self.weights.len()).filter(is_compound).collect()
    }
}

fn summands(graph: &Graph, node: usize, opened: &FxHashSet<usize>) -> Option<Vec<(f64, Real)>> {
    let operands: Vec<Real> = graph.operands(node).iter().map(|&operand| graph.real(operand)).collect();
    Some(match (graph.nodes[node].op.relaxed(), &operands[..]) {
        (Op::Unary(Unary::Copy), &[x]) if opened.contains(&node) => vec![(1.0, x)],
        (Op::Unary(Unary::Neg), &[x]) => vec![(-1.0, x)],
        (Op::Binary(Binary::Add), &[x, y]) => vec![(1.0, x), (1.0, y)],
        (Op::Binary(Binary::Sub), &[x, y]) => vec![(1.0, x), (-1.0, y)],
        (Op::Binary(Binary::Mul), &[x, y]) => vec![y.known().map(|y| (y, x)).or(x.known().map(|x| (x, y)))?],
        (Op::Sum, pairs) => pairs.chunks(2).map(|pair| Some((pair[0].known()?, pair[1]))).collect::<Option<_>>()?,
        _ => return None,
    })
}

struct Reader<'a> {
    graph: &'a Graph,
    /// The unknown that each parameter's node belongs to.
    owners: FxHashMap<usize, usize>,
}

impl Reading {
    pub fn new(graph: &Graph, ledger: &Ledger, target: Real) -> Self {
        let mut owners = FxHashMap::default();
        for (at, unknown) in ledger.unknowns.iter().enumerate() {
            owners.extend(unknown.scalars.iter().filter_map(|scalar| Some((scalar.node()?, at))));
        }
        let reader = Reader { graph, owners };
        let terms = Terms::of(graph, target, &FxHashSet::default());
        let mut by_hand = terms.compound(graph);
        let is_inside = reader.reach(&by_hand);
        let has_data = reader.users(&ledger.observations);
        by_hand.retain(|&term| !has_data[term]);

        let powers = Vec::from_iter(by_hand.extract_if(.., |term| reader.is_log_of_power(*term)));

        let mut priors = Vec::new();
        for density in &ledger.densities {
            let weight = terms.weights[density.result];
            let is_plain = weight == 1.0 && !is_inside[density.result];
            for prior in Prior::split(density) {
                let nodes: Vec<usize> = prior.outcome.iter().filter_map(|scalar| scalar.node()).collect();
                if is_plain && nodes.iter().all(|node| reader.owners.contains_key(node)) {
                    priors.push(prior);
                } else if weight != 0.0 || is_inside[density.result] {
                    by_hand.extend(nodes);
                }
            }
        }
        let mut priors_of = vec![Vec::new(); ledger.unknowns.len()];
        for (at, prior) in priors.iter().enumerate() {
            prior.outcome.iter().filter_map(|x| x.node()).for_each(|node| priors_of[reader.owners[&node]].push(at));
        }
        // A vector or matrix meets its prior once for each of its scalars.
        for (unknown, places) in ledger.unknowns.iter().zip(&mut priors_of) {
            if unknown.scalars.len() > 1 {
                places.dedup();
            }
        }

        let touched_by = |terms: &[usize]| {
            let is_reached = reader.reach(terms);
            let is_touched = |scalars: &[Real]| scalars.iter().filter_map(|x| x.node()).any(|node| is_reached[node]);
            Vec::from_iter(ledger.unknowns.iter().map(|unknown| is_touched(&unknown.scalars)))
        };
        let is_only_raised = touched_by(&by_hand).into_iter().map(|is_touched| !is_touched).collect();
        by_hand.extend(powers);
        Self {
            is_by_hand: touched_by(&by_hand),
            is_only_raised,
            constant: terms.constant,
            drops_unevenly: reader.drops_unevenly(ledger, target),
            circular: reader.circular(&priors, &priors_of),
            priors,
            priors_of,
        }
    }
}

impl Reader<'_> {
    /// Which nodes these are computed from, as far back as the parameters.
    fn reach(&self, roots: &[usize]) -> Vec<bool> {
        let mut is_reached = vec![false; self.graph.nodes.len()];
        roots.iter().for_each(|&root| is_reached[root] = true);
        for node in (0..is_reached.len()).rev() {
            if is_reached[node] && !self.owners.contains_key(&node) {
                self.graph.sources(node).for_each(|source| is_reached[source] = true);
            }
        }
        is_reached
    }

    /// Whether a term is the logarithm of a constant times a power of one parameter.
    fn is_log_of_power(&self, term: usize) -> bool {
        use {Binary::*, Unary::*};
        let op = |node: usize| self.graph.nodes[node].op.relaxed();
        let only_source =
            |&node: &usize| self.graph.sources(node).next().filter(|_| self.graph.sources(node).count() == 1);
        let is_power = |&node: &usize| matches!(op(node), Op::Unary(Square | Sqrt | Recip) | Op::Binary(Mul | Div));
        let base = successors(only_source(&term), only_source).find(|node| !is_power(node));
        op(term) == Op::Unary(Log) && base.is_some_and(|node| self.owners.contains_key(&node))
    }

    /// Which nodes are computed from these.
    fn users(&self, sources: &[usize]) -> Vec<bool> {
        let mut is_user = vec![false; self.graph.nodes.len()];
        sources.iter().for_each(|&source| is_user[source] = true);
        for node in 0..is_user.len() {
            is_user[node] |= self.graph.sources(node).any(|source| is_user[source]);
        }
        is_user
    }

    fn drops_unevenly(&self, ledger: &Ledger, target: Real) -> bool {
        let terms = Terms::of(self.graph, target, &ledger.own_likelihoods.iter().copied().collect());
        let is_inside = self.reach(&terms.compound(self.graph));
        ledger.drops_chosen_data || ledger.unnormalized.iter().any(|&density| is_inside[density])
    }

    /// Searches depth first. The vertices are the nodes, and then the priors.
    fn circular(&self, priors: &[Prior], priors_of: &[Vec<usize>]) -> Option<usize> {
        #[derive(Clone, Copy)]
        enum Step {
            Enter(usize),
            Leave(usize),
        }
        let nodes = self.graph.nodes.len();
        let mut is_open = vec![false; nodes + priors.len()];
        let mut is_done = is_open.clone();
        let mut steps: Vec<Step> = (nodes..is_open.len()).map(Step::Enter).collect();
        while let Some(step) = steps.pop() {
            let vertex = match step {
                Step::Leave(vertex) => {
                    is_done[vertex] = true;
                    continue;
                }
                Step::Enter(vertex) if is_done[vertex] => continue,
                Step::Enter(vertex) => vertex,
            };
            if is_open[vertex] {
                return steps.iter().rev().find_map(|step| match step {
                    Step::Leave(vertex) => self.owners.get(vertex).copied(),
                    Step::Enter(_) => None,
                });
            }
            is_open[vertex] = true;
            steps.push(Step::Leave(vertex));
            if let Some(prior) = vertex.checked_sub(nodes) {
                for parameter in &priors[prior].parameters {
                    steps.extend(parameter.reals().iter().filter_map(|x| x.node()).map(Step::Enter));
                }
            } else if let Some(&unknown) = self.owners.get(&vertex) {
                let is_own = |&&prior: &&usize| priors[prior].outcome.contains(&Real::of_node(vertex));
                steps.extend(priors_of[unknown].iter().filter(is_own).map(|prior| Step::Enter(nodes + prior)));
            } else {
                steps.extend(self.graph.sources(vertex).map(Step::Enter));
            }
        }
        None
    }
}
