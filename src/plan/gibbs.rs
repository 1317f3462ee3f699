//! A Gibbs sweep over the int parameters, as a graph derived from the density's.
//!
//! For each int in turn, the nodes that depend on it are computed again for each of its values. The terms among them give
//! its full conditional, so a sweep costs in proportion to the terms that each int touches. Where there are too many values
//! for that, the int makes Metropolis steps instead, whose number grows with the logarithm of its range.

use std::iter::{once, successors};

use rustc_hash::FxHashMap;

use super::writer::Writer;
use super::{Density, LARGEST_DERIVED_GRAPH, Refusal, packed};
use crate::graph::{self, Check, Graph, Op, Operand, Real, Severity, select};

/// A sum with more terms than this is updated by the change in those that moved.
const LONGEST_REDONE_SUM: usize = 8;
/// The log weight of an impossible value. Being finite, it leaves a uniform draw if all are impossible.
const IMPOSSIBLE: f64 = -1e30;
/// An int with no more values than this is drawn exactly, since steps would save little.
const FEW_VALUES: f64 = 24.0;
/// So is one whose values cost no more operations than this in all.
const CHEAP_DRAW: f64 = 2048.0;
/// The ratio of the longest of one step's lengths to the shortest, which is the next step's longest.
const BAND: f64 = 4.0;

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
    /// The coordinates before the sweep.
    position: Vec<Real>,
    /// Each node's value, given the ints drawn so far.
    values: Vec<Real>,
    has_arrays: bool,
}

/// The nodes that depend on one int, in order, each with the positions of its operands that do.
type Cone = std::collections::BTreeMap<usize, Vec<usize>>;

/// One int parameter.
struct Int {
    lowest: f64,
    highest: f64,
    /// Without the root.
    cone: Cone,
    /// The positions, among the root's operands, of the terms that depend on it.
    terms: Vec<usize>,
    /// How many it takes to compute the cone again.
    operations: usize,
}

impl Int {
    /// How many values it has.
    fn range(&self) -> f64 {
        self.highest - self.lowest + 1.0
    }

    /// Whether it is worth weighing every value.
    fn is_cheap(&self) -> bool {
        self.range() <= FEW_VALUES || self.range() * self.operations as f64 <= CHEAP_DRAW
    }
}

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
        let position: Vec<Real> = (0..density.inputs()).map(graph::input).collect();
        let values = graph.replay_nodes(&position);
        Self { density, uses, checks, position, values, has_arrays: graph.has_arrays() }
    }

    fn run(mut self) -> Result<Vec<Real>, Refusal> {
        let mut inputs = vec![None; self.density.inputs()];
        for (node, definition) in self.density.graph.nodes.iter().enumerate() {
            if let Op::Input(at) = definition.op {
                inputs[at as usize] = Some(node);
            }
        }
        let (mut drawn, lengths) = (Vec::new(), self.density.graph.lengths());
        for (&input, &(lowest, highest)) in inputs[self.density.dimension..].iter().zip(&self.density.discrete) {
            let mut cone = self.cone(input);
            let terms = cone.remove(&self.root()).unwrap_or_default();
            let operations = cone.iter().map(|(&node, moved)| moved.len() * lengths[node].max(1) as usize);
            let int = Int {
                lowest: lowest as f64,
                highest: highest as f64,
                operations: 1 + operations.sum::<usize>(),
                cone,
                terms,
            };
            let present = self.position[self.density.dimension + drawn.len()];
            graph::set_context(1);
            let draw = if int.is_cheap() { self.draw(&int)? } else { self.walk(&int, present)? };
            graph::set_context(2);
            self.redo(&int.cone, draw).into_iter().for_each(|(node, value)| self.values[node] = value);
            drawn.push(draw);
        }
        Ok(drawn)
    }

    /// A draw from the int's full conditional.
    fn draw(&self, int: &Int) -> Result<Real, Refusal> {
        let weight = |offset: usize| self.log_weight(int, (int.lowest + offset as f64).into());
        Ok(categorical(&(0..int.range() as usize).map(weight).collect::<Result<Vec<_>, _>>()?) + int.lowest)
    }

    /// Metropolis steps from the `present` value. The first goes anywhere, and each of the others is shorter than the
    /// last, down to a length of one. So one or two suit the conditional's width, whatever that is.
    ///
    /// A step is as likely to go up as down, and wraps round at the bounds, so it is symmetric however it is rounded.
    fn walk(&self, int: &Int, mut present: Real) -> Result<Real, Refusal> {
        let range = int.range();
        let bands =
            successors(Some(range / BAND), |longest| Some(longest / BAND)).take_while(|&longest| longest >= 0.5);
        let in_band = |longest: f64| (graph::uniform() * -BAND.ln()).exp() * longest;
        let lengths: Vec<Real> = once(graph::uniform() * range).chain(bands.map(in_band)).collect();
        let mut weight = self.log_weight(int, present)?;
        for length in lengths {
            let length = (length.floor() + 1.0).min(range);
            let moved = present + select(graph::uniform().lt(0.5), length, -length);
            let proposed = moved + select(moved.lt(int.lowest), range, 0.0) - select(moved.gt(int.highest), range, 0.0);
            let proposed_weight = self.log_weight(int, proposed)?;
            let is_accepted = graph::uniform().ln().lt(proposed_weight - weight);
            present = select(is_accepted, proposed, present);
            weight = select(is_accepted, proposed_weight, weight);
        }
        // Steps seldom land on a bound, which is where an index is likeliest to be out of range.
        if self.density.graph.gravest != Severity::Rejection {
            graph::set_context(3);
            for bound in [int.lowest, int.highest] {
                let checks = self.checks(&int.cone, &self.redo(&int.cone, bound.into()));
                present = select(is_at_fault(&checks), bound, present);
            }
        }
        Ok(present)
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
                Op::Input(_) if self.has_arrays => graph::as_node(int),
                Op::Input(_) => int,
                Op::Sum if operands.len() > 2 * LONGEST_REDONE_SUM && !graph::is_array(self.values[node]) => {
                    let change = |&at: &usize| old(operands[at - 1]) * (new(operands[at]) - old(operands[at]));
                    self.values[node] + graph::sum(moved.iter().map(change))
                }
                _ => graph.redo(node, new, &mut results),
            };
            changed.insert(node, value);
        }
        changed
    }

    /// The log of the int's full conditional at a value, but for a constant.
    fn log_weight(&self, int: &Int, value: Real) -> Result<Real, Refusal> {
        if graph::size() > LARGEST_DERIVED_GRAPH {
            return Err(Refusal::LargeSweep);
        }
        let graph = &self.density.graph;
        let changed = self.redo(&int.cone, value);
        let operands = graph.operands(self.root());
        let term =
            |&at: &usize| changed[&operands[at].node().expect("terms are nodes")].scale(graph.real(operands[at - 1]));
        let total = graph::sum(int.terms.iter().map(term));
        let checks = self.checks(&int.cone, &changed);
        let failures = graph::sum(checks.iter().map(|check| graph::total(!check.holds, 1)));
        let log_weight = select(total.is_finite().and(failures.equals(0.0)), total, IMPOSSIBLE);
        if graph.gravest == Severity::Rejection {
            return Ok(log_weight);
        }
        // A value at which the program is at fault is made certain, so that the next evaluation reports the point.
        Ok(select(is_at_fault(&checks), -IMPOSSIBLE, log_weight))
    }

    /// The checks in a cone, in order, once its nodes have `changed`.
    fn checks(&self, cone: &Cone, changed: &FxHashMap<usize, Real>) -> Vec<Check> {
        let mut checks: Vec<usize> = cone.keys().filter_map(|node| self.checks.get(node).copied()).collect();
        checks.sort_unstable();
        let redone =
            |real: Real| real.node().map_or(real, |node| changed.get(&node).copied().unwrap_or(self.values[node]));
        let redo = |check: Check| Check { holds: redone(check.holds), code: redone(check.code) };
        checks.into_iter().map(|at| redo(self.density.graph.check(at))).collect()
    }
}

/// Whether the first check to fail is worse than a rejection.
fn is_at_fault(checks: &[Check]) -> Real {
    graph::first_failure(checks).lt(0.0)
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
