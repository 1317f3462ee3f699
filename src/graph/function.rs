//! Closures traced into graphs of their own: loop bodies and Jacobians.

use std::convert::Infallible;

use rustc_hash::FxHashMap;

use super::array;
use super::builder::{self, input, is_recording, push};
use super::checks::{holding_checks, require_no_failure};
use super::reduce::{sum_by_data, weighted_sum};
use super::{Graph, Op, Operand, Real, Seed, Unary, column_of, gather, is_datum, pullback, routine, select};

/// A graph whose inputs are a closure's arguments, then the numbers that it captured.
///
/// Constants count as captured, so that calls on different data have the same graph.
struct Function {
    graph: Graph,
    captured: Vec<Real>,
}

impl Function {
    /// Traces a closure of `arity` arguments.
    fn trace<E>(arity: usize, closure: impl FnOnce(&[Real]) -> Result<Vec<Real>, E>) -> Result<Self, E> {
        let start = builder::with(|builder| {
            builder.depth += 1;
            builder.graph.nodes.len()
        });
        let arguments: Vec<_> = (0..arity).map(|_| push(Op::Placeholder, &[])).collect();
        let outputs = closure(&arguments);
        builder::with(|builder| {
            builder.depth -= 1;
            Ok(Self::extract(&builder.graph, start, arity, &outputs?))
        })
    }

    /// Copies the nodes that lead from the placeholders at `start` to the outputs.
    fn extract(outer: &Graph, start: usize, arity: usize, outputs: &[Real]) -> Self {
        let local = |node: usize| node.checked_sub(start);
        let mut inside = vec![true; arity];
        for node in start + arity..outer.nodes.len() {
            inside.push(outer.sources(node).filter_map(local).any(|source| inside[source]));
        }
        let mut needed = vec![false; inside.len()];
        outputs.iter().filter_map(|real| local(real.node()?)).for_each(|node| needed[node] = true);
        for node in (0..inside.len()).rev() {
            needed[node] &= inside[node];
            if needed[node] {
                outer.sources(start + node).filter_map(local).for_each(|source| needed[source] = true);
            }
        }

        let mut function = Self { graph: Graph::default(), captured: Vec::new() };
        let mut copies: FxHashMap<usize, Real> =
            (0..arity).map(|at| (start + at, function.graph.push(Op::Input(at as u32), 0, &[]))).collect();
        for node in (start + arity..outer.nodes.len()).filter(|node| needed[node - start]) {
            let operands: Vec<_> =
                outer.operands(node).iter().map(|&o| function.import(outer.real(o), arity, &mut copies)).collect();
            let mut op = outer.nodes[node].op;
            if let Op::Loop(body) = &mut op {
                function.graph.bodies.push(outer.bodies[*body as usize].clone());
                *body = function.graph.bodies.len() as u32 - 1;
            }
            copies.insert(node, function.graph.push(op, outer.nodes[node].site, &operands));
        }
        for &output in outputs {
            let copy = function.import(output, arity, &mut copies);
            function.graph.outputs.push(Operand(copy.index()));
        }
        function
    }

    fn import(&mut self, real: Real, arity: usize, copies: &mut FxHashMap<usize, Real>) -> Real {
        let mut capture = || {
            self.captured.push(real);
            self.graph.push(Op::Input((arity + self.captured.len() - 1) as u32), 0, &[])
        };
        match real.node() {
            Some(node) => *copies.entry(node).or_insert_with(capture),
            None => capture(),
        }
    }
}

/// Repeats `step` on a state until it says to stop or `limit` passes are done, and returns the last state.
///
/// `step` returns the next state and whether to go again, and runs at least once. On known values the loop simply runs.
/// Otherwise `step` is traced once and becomes a loop in the shader, with derivatives carried along.
#[track_caller]
pub fn iterate(limit: u32, state: &[Real], mut step: impl FnMut(&[Real]) -> (Vec<Real>, Real)) -> Vec<Real> {
    let Ok(state) = try_iterate(limit, state, |state| Ok::<_, Infallible>(step(state)));
    state
}

/// [`iterate`], for a step that can fail while it is run or traced.
#[track_caller]
pub fn try_iterate<E>(
    limit: u32,
    state: &[Real],
    mut step: impl FnMut(&[Real]) -> Result<(Vec<Real>, Real), E>,
) -> Result<Vec<Real>, E> {
    let is_known = |reals: &[Real]| reals.iter().all(|real| real.known().is_some());
    let (mut state, mut passes) = (state.to_vec(), 0);
    while is_known(&state) {
        let (outcome, failure) = holding_checks(|| step(&state));
        let (next, again) = outcome?;
        if !is_known(&next) || !is_known(&[again, failure]) {
            break;
        }
        require_no_failure(failure);
        (state, passes) = (next, passes + 1);
        if again.is(0.0) || passes >= limit {
            return Ok(state);
        }
    }

    // The pass count and the code of any failed check travel with the state.
    let width = state.len();
    state.extend([f64::from(passes).into(), Real::ZERO]);
    let mut has_checks = false;
    let mut last = repeat(&state, |carried| {
        let passes = carried[width];
        let enclosing = builder::with(|builder| builder.attempt);
        let attempt = match enclosing.known() {
            Some(_) => passes,
            None => (push(Op::Random, &[-passes - 1.0, enclosing]) * f64::from(1 << 23)).floor(),
        };
        builder::with(|builder| builder.attempt = attempt);
        let (outcome, failure) = holding_checks(|| step(&carried[..width]));
        builder::with(|builder| builder.attempt = enclosing);
        let (mut next, again) = outcome?;
        has_checks = !failure.is(0.0);
        let passes = passes.detach() + 1.0;
        next.extend([passes, failure.detach(), again.and(failure.equals(0.0)).and(passes.lt(f64::from(limit)))]);
        Ok(next)
    })?;
    if has_checks {
        require_no_failure(last[width + 1]);
    }
    last.truncate(width);
    Ok(last)
}

/// Makes a loop node. `step` returns the next state followed by whether to go again.
#[track_caller]
pub(super) fn repeat<E>(state: &[Real], step: impl FnOnce(&[Real]) -> Result<Vec<Real>, E>) -> Result<Vec<Real>, E> {
    let Function { graph, captured } = Function::trace(state.len(), step)?;
    let body = builder::with(|builder| builder.intern(graph));
    Ok(builder::results(push(Op::Loop(body), &[state, &captured].concat()), state.len()))
}

/// The values of `function` at `point`, and its Jacobian there, row by row. It works on known values too.
pub fn jacobian<E>(
    point: &[Real],
    function: impl FnOnce(&[Real]) -> Result<Vec<Real>, E>,
) -> Result<(Vec<Real>, Vec<Real>), E> {
    let trace = || {
        Function::trace(point.len(), |arguments| {
            let (values, failure) = holding_checks(|| function(arguments));
            Ok([values?, vec![failure]].concat())
        })
    };
    let Function { graph, captured } = if is_recording() { trace() } else { Graph::build(false, trace).1 }?;
    let arguments = [point, &captured].concat();
    let count = graph.outputs.len() - 1;
    let derived = Graph::record(|| {
        let inputs: Vec<_> = (0..arguments.len()).map(input).collect();
        let mut outputs = graph.replay(&inputs);
        for row in 0..count {
            outputs.extend(pullback(&[Seed::certain(outputs[row], Real::ONE)], &inputs[..point.len()]));
        }
        Ok(outputs)
    })?;
    let mut values = derived.replay(&arguments);
    let matrix = values.split_off(count + 1);
    require_no_failure(values.remove(count));
    Ok((values, matrix))
}

impl Graph {
    /// Performs the graph's operations on other inputs, known or not, and returns its outputs. Checks are left out.
    pub fn replay(&self, inputs: &[Real]) -> Vec<Real> {
        let values = self.replay_nodes(inputs);
        self.outputs.iter().map(|&output| self.value(output, &values)).collect()
    }

    /// [`Graph::replay`], returning the value of every live node.
    pub fn replay_nodes(&self, inputs: &[Real]) -> Vec<Real> {
        let mut values = vec![Real::ZERO; self.nodes.len()];
        let mut results = FxHashMap::default();
        for (node, _) in self.live().into_iter().enumerate().filter(|&(_, live)| live) {
            values[node] = match self.nodes[node].op {
                Op::Input(at) => inputs[at as usize],
                _ => self.redo(node, |operand| self.value(operand, &values), &mut results),
            };
        }
        values
    }

    /// An operand's value, given those of the nodes.
    pub fn value(&self, operand: Operand, values: &[Real]) -> Real {
        operand.node().map_or_else(|| self.real(operand), |node| values[node])
    }

    /// Performs one node again, with `value` for its operands. `results` holds those of the loops and routines so far.
    ///
    /// An array is copied as it is, so each node that it reads must stay a node.
    pub fn redo(
        &self,
        node: usize,
        value: impl Fn(Operand) -> Real,
        results: &mut FxHashMap<usize, Vec<Real>>,
    ) -> Real {
        let values = |node| self.operands(node).iter().map(|&operand| value(operand)).collect::<Vec<_>>();
        let source = || self.sources(node).next().expect("a pack or a call comes first");
        let enclosing = builder::context();
        builder::set_context(enclosing ^ self.nodes[node].site);
        let operands = values(node);
        let input = |source| results.get(&source).cloned().unwrap_or_else(|| values(source));
        let is_routine = matches!(self.nodes[node].op, Op::Routine(_));
        let inputs = Vec::from_iter(self.sources(node).filter(|_| is_routine).map(input));
        let mut keep = |made| {
            results.insert(node, made);
            Real::ZERO
        };
        let made = match self.nodes[node].op {
            Op::Pack => Real::ZERO,
            Op::Gather => gather(operands[1], &values(source())),
            Op::Routine(index) => {
                let inputs = Vec::from_iter(inputs.iter().map(Vec::as_slice));
                keep(routine(self.routines[index as usize].clone(), &inputs))
            }
            Op::Loop(body) => keep(self.bodies[body as usize].run(&operands)),
            Op::Result(at) => results[&source()][at as usize],
            Op::Column(column) => array::node_of(self.columns[column as usize].clone()),
            Op::Lookup => array::lookup(operands[0], operands[1..].to_vec()),
            op if operands.iter().any(|&operand| array::is_array(operand)) => push(op, &operands),
            op => perform(op, &operands),
        };
        builder::set_context(enclosing);
        made
    }

    /// Runs this loop body on a loop node's operands, and returns the last state.
    pub fn run(&self, operands: &[Real]) -> Vec<Real> {
        let width = self.outputs.len() - 1;
        let (state, captured) = operands.split_at(width);
        let step = |state: &[Real]| self.replay(&[state, captured].concat());
        if is_recording() {
            let Ok(last) = repeat(state, |state| Ok::<_, Infallible>(step(state)));
            return last;
        }
        let mut next = step(state);
        while !next[width].is(0.0) {
            next = step(&next[..width]);
        }
        next[..width].to_vec()
    }
}

/// Performs an operation that has one result and reads nothing but its operands.
pub fn perform(op: Op, operands: &[Real]) -> Real {
    match (op, operands) {
        (Op::Unary(Unary::Copy), &[x]) => x,
        // Its effect is wanted even where its argument is known.
        (Op::Unary(Unary::Report), _) => push(op, operands),
        (Op::Unary(op), &[x]) => x.unary(op),
        (Op::Binary(op), &[x, y]) => x.binary(op, y),
        (Op::Exact(function), _) if operands.iter().all(|operand| operand.known().is_some()) => {
            let argument = |at: usize| operands.get(at).and_then(|operand| operand.known()).unwrap_or_default();
            function.evaluate(argument(0), argument(1)).into()
        }
        (Op::Select, &[condition, yes, no]) => select(condition, yes, no),
        (Op::Partial, &[value, argument, _]) if is_datum(argument) => value,
        (Op::Sum, _) if operands.iter().step_by(2).any(|&weight| column_of(weight).is_some()) => {
            sum_by_data(operands.chunks(2).map(|pair| [pair[0], pair[1]]))
        }
        (Op::Sum, _) => weighted_sum(operands.chunks(2).map(|pair| match pair[0].known() {
            Some(weight) => (weight, pair[1]),
            None => (1.0, pair[0] * pair[1]),
        })),
        _ => push(op, operands),
    }
}
