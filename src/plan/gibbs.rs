//! A Gibbs sweep over the int parameters, as a graph derived from the density's.
//!
//! For each int in turn, the nodes that depend on it are computed again for each of its values. The terms among them give
//! its full conditional, so a sweep costs in proportion to the terms that each int touches.

use rustc_hash::FxHashMap;

use super::writer::Writer;
use super::{Density, LARGEST_DERIVED_GRAPH, Refusal, packed};
use crate::graph::{self, Check, Graph, Op, Operand, Real, Severity, select};

/// A sum with more terms than this is updated by the change in those that moved.
const LONGEST_REDONE_SUM: usize = 8;
/// The log weight of an impossible value. Being finite, it leaves a uniform draw if all are impossible.
const IMPOSSIBLE: f64 = -1e30;

/// Defines `gibbs_sweep`.
pub fn write(density: &Density, writer: &mut Writer) -> Result<(), Refusal> {
    let sweep = Graph::record(|| Sweep::new(density).run())?;
    let first = writer.results("draw_discrete", &packed(sweep), (0..density.inputs()).collect());
    let statements = format!(
        "draw_key_low = key_low;
draw_key_high = key_high;
draw_discrete();
for (var at = member(); at < DISCRETE; at += TEAM) {{ set_work(DIMENSION + at, work({first}u + at)); }}
team_sync();\n"
    );
    writer.function("gibbs_sweep(key_low: u32, key_high: u32)", &statements);
    Ok(())
}

struct Sweep<'a> {
    density: &'a Density,
    /// Each use of each node, as the user and the operand's position.
    uses: Vec<Vec<(usize, usize)>>,
    /// The position of each node that is a check.
    checks: FxHashMap<usize, usize>,
    /// Each node's value, given the ints drawn so far.
    values: Vec<Real>,
}

/// The nodes that depend on one int, in order, each with the positions of its operands that do.
type Cone = std::collections::BTreeMap<usize, Vec<usize>>;

impl<'a> Sweep<'a> {
    fn new(density: &'a Density) -> Self {
        let graph = &density.graph;
        let mut uses = vec![Vec::new(); graph.nodes.len()];
        for (user, _) in graph.live().into_iter().enumerate().filter(|&(_, live)| live) {
            for (at, operand) in graph.operands(user).iter().enumerate() {
                operand.node().into_iter().for_each(|source| uses[source].push((user, at)));
            }
        }
        let checks = graph.checks.iter().enumerate().filter_map(|(at, check)| Some((check.node()?, at))).collect();
        let values = graph.replay_nodes(&(0..density.inputs()).map(graph::input).collect::<Vec<_>>());
        Self { density, uses, checks, values }
    }

    fn run(mut self) -> Result<Vec<Real>, Refusal> {
        let mut inputs = vec![None; self.density.inputs()];
        for (node, definition) in self.density.graph.nodes.iter().enumerate() {
            if let Op::Input(at) = definition.op {
                inputs[at as usize] = Some(node);
            }
        }
        let mut drawn = Vec::new();
        for (&input, &(lowest, highest)) in inputs[self.density.dimension..].iter().zip(&self.density.discrete) {
            let mut cone = self.cone(input);
            let terms = cone.remove(&self.root()).unwrap_or_default();
            let mut weights = Vec::new();
            graph::set_context(1);
            for value in lowest..=highest {
                weights.push(self.log_weight(&cone, &terms, &self.redo(&cone, (value as f64).into())));
                if graph::size() + weights.len() * 16 > LARGEST_DERIVED_GRAPH {
                    return Err(Refusal::LargeSweep);
                }
            }
            let draw = categorical(&weights) + lowest as f64;
            graph::set_context(2);
            self.redo(&cone, draw).into_iter().for_each(|(node, value)| self.values[node] = value);
            drawn.push(draw);
        }
        Ok(drawn)
    }

    fn root(&self) -> usize {
        self.density.graph.outputs[0].node().expect("the root is a node")
    }

    fn cone(&self, input: Option<usize>) -> Cone {
        let mut cone: Cone = input.map(|input| (input, Vec::new())).into_iter().collect();
        let mut pending = Vec::from_iter(input);
        while let Some(node) = pending.pop() {
            for &(user, at) in &self.uses[node] {
                pending.extend((!cone.contains_key(&user)).then_some(user));
                cone.entry(user).or_default().push(at);
            }
        }
        cone
    }

    /// The values of the cone's nodes when its int has this value.
    fn redo(&self, cone: &Cone, int: Real) -> FxHashMap<usize, Real> {
        let graph = &self.density.graph;
        let (mut changed, mut results) = (FxHashMap::default(), FxHashMap::default());
        for (&node, moved) in cone {
            let old = |operand: Operand| graph.value(operand, &self.values);
            let new =
                |operand: Operand| operand.node().and_then(|at| changed.get(&at).copied()).unwrap_or(old(operand));
            let operands = graph.operands(node);
            let value = match graph.nodes[node].op {
                Op::Input(_) => int,
                Op::Sum if operands.len() > 2 * LONGEST_REDONE_SUM => {
                    let change = |&at: &usize| old(operands[at - 1]) * (new(operands[at]) - old(operands[at]));
                    self.values[node] + graph::sum(moved.iter().map(change))
                }
                _ => graph.redo(node, new, &mut results),
            };
            changed.insert(node, value);
        }
        changed
    }

    fn log_weight(&self, cone: &Cone, terms: &[usize], changed: &FxHashMap<usize, Real>) -> Real {
        let graph = &self.density.graph;
        let operands = graph.operands(self.root());
        let term =
            |&at: &usize| changed[&operands[at].node().expect("terms are nodes")].scale(graph.real(operands[at - 1]));
        let total = graph::sum(terms.iter().map(term));
        let mut checks: Vec<usize> = cone.keys().filter_map(|node| self.checks.get(node).copied()).collect();
        checks.sort_unstable();
        let redone =
            |real: Real| real.node().map_or(real, |node| changed.get(&node).copied().unwrap_or(self.values[node]));
        let redo = |check: Check| Check { holds: redone(check.holds), code: redone(check.code) };
        let checks: Vec<Check> = checks.into_iter().map(|at| redo(graph.check(at))).collect();
        let failures = graph::sum(checks.iter().map(|check| !check.holds));
        let log_weight = select(total.is_finite().and(failures.equals(0.0)), total, IMPOSSIBLE);
        if graph.gravest == Severity::Rejection {
            return log_weight;
        }
        // A value at which the program is at fault is made certain, so that the next evaluation reports the point.
        select(graph::first_failure(&checks).lt(0.0), -IMPOSSIBLE, log_weight)
    }
}

/// A zero-based draw with these log weights.
fn categorical(log_weights: &[Real]) -> Real {
    let largest = log_weights.iter().copied().reduce(|a, b| a.max(b)).unwrap_or_default();
    let mut total = Real::ZERO;
    let mut cumulative = Vec::with_capacity(log_weights.len());
    for &log_weight in log_weights {
        total += (log_weight - largest).exp();
        cumulative.push(total);
    }
    cumulative.pop();
    let threshold = graph::uniform() * total;
    graph::sum(cumulative.into_iter().map(|below| below.lt(threshold)))
}
