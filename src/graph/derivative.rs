//! Reverse-mode differentiation, as a step from graph to graph.

use std::convert::Infallible;

use rustc_hash::FxHashMap;

use super::builder::{self, push};
use super::function::repeat;
use super::{Binary, Function, Graph, Op, Real, Unary, select};

/// How a node's adjoint reaches an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flow {
    /// It does not.
    None,
    /// Only where a branch is taken. Elsewhere the adjoint is zero and the operand's own partials may be NaN.
    Conditional,
    /// Always.
    Certain,
}

impl Op {
    /// How the adjoint reaches the operand at this position.
    pub fn flow(self, at: usize) -> Flow {
        match (self.relaxed(), at) {
            (Self::Exact(Function::Libm(_)), 0 | 1) => Flow::None,
            (Self::Unary(op), _) if !op.is_differentiable() => Flow::None,
            (Self::Binary(op), _) if op.is_condition() => Flow::None,
            (Self::Random, _) | (Self::Select | Self::Lookup, 0) | (Self::Partial, 2) | (Self::Gather, 1) => Flow::None,
            (Self::Select | Self::Gather | Self::Binary(Binary::Min | Binary::Max), _) => Flow::Conditional,
            _ => Flow::Certain,
        }
    }
}

/// An output and its adjoint.
#[derive(Clone, Copy, Debug)]
pub struct Seed {
    /// The number to differentiate.
    pub output: Real,
    /// Its weight in the result.
    pub adjoint: Real,
    /// Whether the output may belong to a branch that was not taken.
    pub flow: Flow,
}

impl Seed {
    /// A seed whose output always counts.
    pub fn certain(output: Real, adjoint: Real) -> Self {
        Self { output, adjoint, flow: Flow::Certain }
    }
}

/// The derivatives of the seeds' weighted sum with respect to nodes, which are treated as independent.
///
/// The graph between them may hold no gather or routine: those are differentiated by the planner.
pub fn pullback(seeds: &[Seed], nodes: &[Real]) -> Vec<Real> {
    let start = nodes.iter().filter_map(|real| real.node()).min().unwrap_or(usize::MAX);
    let end = seeds.iter().filter_map(|seed| seed.output.node()).max().map_or(0, |last| last + 1);
    let mut sweep = Sweep { start, entries: vec![Entry::default(); end.saturating_sub(start)] };
    for &node in nodes {
        if let Some(entry) = sweep.entry(node) {
            (entry.active, entry.is_leaf) = (true, true);
        }
    }
    Graph::inspect(|graph| {
        for node in start..end {
            let mut operands = graph.operands(node).iter().enumerate();
            let op = graph.nodes[node].op;
            let active = operands.any(|(at, &o)| op.flow(at) != Flow::None && sweep.is_active(graph.real(o)));
            sweep.entries[node - start].active |= active;
        }
    });
    seeds.iter().for_each(|seed| sweep.add(seed.output, seed.adjoint, seed.flow));

    let enclosing = builder::context();
    let mut result_seeds: FxHashMap<usize, Vec<(usize, Entry)>> = FxHashMap::default();
    for node in (start..end).rev() {
        let entry = sweep.entries[node - start];
        if entry.is_leaf || entry.adjoint.is(0.0) {
            continue;
        }
        let (op, site, operands) = Graph::inspect(|graph| {
            let operands: Vec<_> = graph.operands(node).iter().map(|&operand| graph.real(operand)).collect();
            (graph.nodes[node].op, graph.nodes[node].site, operands)
        });
        builder::set_context(enclosing.rotate_left(7) ^ site);
        match op {
            Op::Result(at) => {
                result_seeds.entry(operands[0].index() as usize).or_default().push((at as usize, entry));
                sweep.add(operands[0], Real::ONE, entry.flow);
            }
            Op::Loop(body) => {
                let body = Graph::inspect(|graph| graph.bodies[body as usize].clone());
                let active: Vec<_> = (0..operands.len()).filter(|&at| sweep.is_active(operands[at])).collect();
                let partials = loop_partials(&body, &operands, &active);
                for (result, seed) in &result_seeds[&node] {
                    for (&at, &partial) in active.iter().zip(&partials[*result]) {
                        sweep.add(operands[at], seed.times(partial), seed.flow);
                    }
                }
            }
            _ => {
                // An adjoint that two operands share is computed once, and not left for each to scale.
                let fans_out =
                    op == Op::Binary(Binary::Mul) && operands.iter().all(|&operand| sweep.is_active(operand));
                let is_scaled = matches!(entry.adjoint.definition(), Some((Op::Binary(Binary::Mul), [_, by])) if by.known().is_some());
                let entry = match fans_out && is_scaled {
                    true => Entry { adjoint: entry.adjoint.unary(Unary::Copy), ..entry },
                    false => entry,
                };
                for (at, &operand) in operands.iter().enumerate() {
                    if op.flow(at) != Flow::None && sweep.is_active(operand) {
                        let share = entry.share(op, at, &operands, Real::of_node(node));
                        sweep.add(operand, share, entry.flow.min(op.flow(at)));
                    }
                }
            }
        }
    }
    builder::set_context(enclosing);
    nodes.iter().map(|&node| sweep.entry(node).map_or(Real::ZERO, |entry| entry.adjoint)).collect()
}

#[derive(Clone, Copy)]
struct Entry {
    adjoint: Real,
    flow: Flow,
    active: bool,
    is_leaf: bool,
}

impl Default for Entry {
    fn default() -> Self {
        Self { adjoint: Real::ZERO, flow: Flow::None, active: false, is_leaf: false }
    }
}

impl Entry {
    /// The adjoint times a partial, which must not matter where a branch was not taken.
    fn times(self, partial: Real) -> Real {
        let product = self.adjoint.scale(partial);
        if self.flow == Flow::Certain || partial.known().is_some_and(f64::is_finite) {
            return product;
        }
        select(self.adjoint.equals(0.0), 0.0, product)
    }

    /// The part of the adjoint that goes to one operand.
    fn share(self, op: Op, at: usize, operands: &[Real], value: Real) -> Real {
        match (op.relaxed(), at) {
            (Op::Select, 1) => select(operands[0], self.adjoint, 0.0),
            (Op::Select, _) => select(operands[0], 0.0, self.adjoint),
            (Op::Partial, 0) | (Op::Exact(_), _) => self.adjoint,
            (Op::Partial, _) => self.times(operands[2]),
            (Op::Sum, _) => self.times(operands[at ^ 1]),
            (Op::Unary(op), _) => self.times(op.derivative(operands[0], value)),
            (Op::Binary(op), _) => self.times(op.derivative(at, [operands[0], operands[1]], value)),
            _ => unreachable!("{op:?} is differentiated by the planner"),
        }
    }
}

struct Sweep {
    start: usize,
    entries: Vec<Entry>,
}

impl Sweep {
    fn entry(&mut self, real: Real) -> Option<&mut Entry> {
        self.entries.get_mut(real.node()?.checked_sub(self.start)?)
    }

    fn is_active(&mut self, real: Real) -> bool {
        self.entry(real).is_some_and(|entry| entry.active)
    }

    fn add(&mut self, real: Real, share: Real, flow: Flow) {
        if let Some(entry) = self.entry(real).filter(|entry| entry.active) {
            entry.adjoint += share;
            entry.flow = entry.flow.max(flow);
        }
    }
}

/// The partials of each of a loop's results in its active operands, from a loop that carries them with the state.
fn loop_partials(body: &Graph, operands: &[Real], active: &[usize]) -> Vec<Vec<Real>> {
    let width = body.outputs.len() - 1;
    let variables: Vec<_> = (0..width).chain(active.iter().copied().filter(|&at| at >= width)).collect();
    // One pass, and its Jacobian in the state and the active captures.
    let linearise = |state: &[Real]| {
        let mut inputs = [state, &operands[width..]].concat();
        variables.iter().for_each(|&at| inputs[at] = push(Op::Unary(Unary::Copy), &[inputs[at]]));
        let next = body.replay(&inputs);
        let variables: Vec<_> = variables.iter().map(|&at| inputs[at]).collect();
        let rows: Vec<_> =
            next[..width].iter().map(|&x| pullback(&[Seed::certain(x, Real::ONE)], &variables)).collect();
        (next, rows)
    };
    let direct = |row: &[Real], at: usize| match variables.binary_search(&at) {
        Ok(column) if at >= width => row[column],
        _ => Real::ZERO,
    };

    // Only partials that can differ from zero are carried.
    let (_, pattern) = linearise(&operands[..width]);
    let mut carried: Vec<(usize, usize)> = Vec::new();
    for &at in active {
        let mut moves: Vec<_> = (0..width).map(|row| row == at || !direct(&pattern[row], at).is(0.0)).collect();
        while let Some(row) =
            (0..width).find(|&row| !moves[row] && (0..width).any(|other| moves[other] && !pattern[row][other].is(0.0)))
        {
            moves[row] = true;
        }
        carried.extend((0..width).filter(|&row| moves[row]).map(|row| (row, at)));
    }

    let first: Vec<_> =
        operands[..width].iter().copied().chain(carried.iter().map(|(row, at)| (row == at).into())).collect();
    let Ok(last) = repeat(&first, |state| {
        let (state, partials) = state.split_at(width);
        let (mut next, rows) = linearise(state);
        let again = next.remove(width);
        for &(row, at) in &carried {
            let chained = carried.iter().zip(partials).filter(|((_, other), _)| *other == at);
            next.push(
                chained.fold(direct(&rows[row], at), |sum, (&(k, _), &partial)| sum + rows[row][k].scale(partial)),
            );
        }
        next.push(again);
        Ok::<_, Infallible>(next)
    });
    let partial = |key| carried.iter().position(|&held| held == key).map_or(Real::ZERO, |at| last[width + at]);
    (0..width).map(|row| active.iter().map(|&at| partial((row, at))).collect()).collect()
}
