//! Prints the nodes of a small graph as WGSL statements.

use std::fmt::Write;

use super::tables::Tables;
use crate::graph::{Binary, Graph, Op, Operand, Real, Unary};

/// The nodes that must be computed for the roots. Derivative annotations and unread loop state do not count.
pub fn needed(graph: &Graph, roots: impl IntoIterator<Item = usize>, is_given: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut needed = vec![false; graph.nodes.len()];
    roots.into_iter().for_each(|root| needed[root] = true);
    for node in (0..needed.len()).rev() {
        if !needed[node] || is_given(node) {
            continue;
        }
        let used: Vec<bool> = match graph.nodes[node].op {
            Op::Partial => vec![true],
            Op::Loop(body) => {
                let body = &graph.bodies[body as usize];
                used_inputs(body, &needed_in_loop(graph, node, &needed), graph.operands(node).len())
            }
            _ => vec![true; graph.operands(node).len()],
        };
        let sources = graph.operands(node).iter().zip(used).filter(|&(_, used)| used);
        sources.filter_map(|(operand, _)| operand.node()).for_each(|source| needed[source] = true);
    }
    needed
}

fn used_inputs(body: &Graph, needed: &[bool], count: usize) -> Vec<bool> {
    let mut used = vec![false; count];
    for (node, _) in body.nodes.iter().zip(needed).filter(|&(_, &needed)| needed) {
        if let Op::Input(at) = node.op {
            used[at as usize] = true;
        }
    }
    used
}

/// The nodes of a loop's body that its needed results depend on. The body's first nodes are its state.
fn needed_in_loop(graph: &Graph, call: usize, outer: &[bool]) -> Vec<bool> {
    let Op::Loop(body) = graph.nodes[call].op else { unreachable!("only loops have bodies") };
    let body = &graph.bodies[body as usize];
    let width = body.outputs.len() - 1;
    let mut state = vec![false; width];
    for node in (call + 1..graph.nodes.len()).filter(|&node| outer[node]) {
        if let (Op::Result(at), true) = (graph.nodes[node].op, graph.operands(node) == [Operand::of_node(call)]) {
            state[at as usize] = true;
        }
    }
    loop {
        let kept = (0..width).filter(|&at| state[at]);
        let outputs = kept.clone().chain([width]).filter_map(|at| body.outputs[at].node());
        let inner = needed(body, outputs.chain(kept), |_| false);
        if inner[..width] == state {
            return inner;
        }
        state.copy_from_slice(&inner[..width]);
    }
}

/// A WGSL expression that needs no parentheses.
#[derive(Clone, Default)]
struct Value {
    text: String,
    is_bool: bool,
}

/// Holds the name of each node printed so far.
pub struct Printer<'a> {
    graph: &'a Graph,
    needed: &'a [bool],
    prefix: String,
    values: Vec<Value>,
}

impl<'a> Printer<'a> {
    pub fn new(graph: &'a Graph, needed: &'a [bool]) -> Self {
        Self { graph, needed, prefix: "v".into(), values: vec![Value::default(); graph.nodes.len()] }
    }

    /// The number as an expression of type `real`.
    pub fn real(&self, real: Real, tables: &mut Tables) -> String {
        match self.value(real, tables) {
            Value { text, is_bool: true } => format!("select(real(0), real(1), {text})"),
            Value { text, .. } => text,
        }
    }

    /// The number as an expression of type `bool`.
    pub fn condition(&self, real: Real, tables: &mut Tables) -> String {
        match self.value(real, tables) {
            Value { text, is_bool: false } => format!("({text} != real(0))"),
            Value { text, .. } => text,
        }
    }

    fn value(&self, real: Real, tables: &mut Tables) -> Value {
        match real.node() {
            Some(node) => self.values[node].clone(),
            None => Value { text: tables.literal(real.known().expect("not a node")), is_bool: false },
        }
    }

    /// Prints a node whose expression is given.
    pub fn define(&mut self, node: usize, expression: &str, is_bool: bool, out: &mut String) {
        let text = format!("{}{node}", self.prefix);
        let _ = writeln!(out, "let {text} = {expression};");
        self.values[node] = Value { text, is_bool };
    }

    /// Prints a node from its operands.
    pub fn node(&mut self, node: usize, tables: &mut Tables, out: &mut String) {
        let operands: Vec<_> = self.graph.operands(node).iter().map(|&operand| self.graph.real(operand)).collect();
        // `?` marks an operand that is read as a condition.
        let (pattern, is_bool) = match self.graph.nodes[node].op {
            Op::Partial | Op::Unary(Unary::Copy | Unary::Detach) => {
                return self.values[node] = self.value(operands[0], tables);
            }
            Op::Result(at) => {
                let call = operands[0].node().expect("a call");
                return self.values[node].text = format!("{}{call}_s{at}", self.prefix);
            }
            Op::Loop(body) => return self.repeat(node, &self.graph.bodies[body as usize], &operands, tables, out),
            Op::Unary(op @ Unary::Not) => (op.wgsl().replace('$', "?"), true),
            Op::Binary(op @ (Binary::And | Binary::Or)) => (op.wgsl().replace('$', "?"), true),
            Op::Unary(op) => (op.wgsl().into(), op.is_condition()),
            Op::Binary(op) => (op.wgsl().into(), op.is_condition()),
            Op::Exact(function) => (function.wgsl(), false),
            Op::Select => ("select($2, $1, ?0)".into(), false),
            Op::Random => ("keyed_uniform($0, $1)".into(), false),
            op => unreachable!("{op:?} does not survive into a body"),
        };
        let mut expression = String::new();
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            let mut operand = || operands[characters.next().and_then(|c| c.to_digit(10)).expect("a digit") as usize];
            match character {
                '$' => expression += &self.real(operand(), tables),
                '?' => expression += &self.condition(operand(), tables),
                other => expression.push(other),
            }
        }
        self.define(node, &expression, is_bool, out);
    }

    fn repeat(&self, call: usize, body: &Graph, operands: &[Real], tables: &mut Tables, out: &mut String) {
        let needed = needed_in_loop(self.graph, call, self.needed);
        let name = format!("{}{call}_", self.prefix);
        let mut inner = Printer { prefix: name.clone(), ..Printer::new(body, &needed) };
        let width = body.outputs.len() - 1;
        let state = || (0..width).filter(|&at| needed[at]);
        for at in state() {
            let _ = writeln!(out, "var {name}s{at} = {};", self.real(operands[at], tables));
        }
        out.push_str("loop {\n");
        for node in (0..body.nodes.len()).filter(|&node| needed[node]) {
            match body.nodes[node].op {
                Op::Input(_) if node < width => inner.define(node, &format!("{name}s{node}"), false, out),
                Op::Input(at) => inner.values[node] = self.value(operands[at as usize], tables),
                _ => inner.node(node, tables, out),
            }
        }
        for at in state() {
            let _ = writeln!(out, "{name}s{at} = {};", inner.real(body.real(body.outputs[at]), tables));
        }
        let again = inner.condition(body.real(body.outputs[width]), tables);
        let _ = writeln!(out, "if !({again} & may_repeat()) {{ break; }}\n}}");
    }
}
