//! The graph, and [`Real`], the number that records it.
//!
//! Code written over `Real` runs on known values and traces on nodes, so each function exists once. Nodes are
//! appended to a graph that belongs to the thread, between the start and end of [`Graph::record`]. A node's operands
//! always precede it.
//!
//! Every node has a *site*: the tracer's context, the line of Rust that made it, and its operation. The planner folds
//! nodes of one site into loops, so a recording avoids simplifying on the value of a datum, which would multiply shapes.
//! Where the tracer can tell beforehand that many rows are alike, it records them once, as arrays.

mod array;
mod atoms;
mod builder;
mod checks;
mod compose;
mod derivative;
mod exact;
mod function;
mod identity;
mod linear;
mod primitive;
mod range;
mod real;
mod reduce;
mod simplify;
mod unroll;

use std::sync::Arc;

pub use array::{
    Column, agreed, array_of, as_node, column, column_of, decline_rows, is_array, is_datum, is_obstructed,
    is_unavailable, over_rows, pinned, product, total, unavailable,
};
pub use atoms::{Arithmetic, bounds, declare_int, declare_unknown, is_discrete, rely_on_int};
pub use builder::{
    as_part, context, has_drawn_since, in_loop, input, is_new_fact, is_recording, overflow, reset_thread, seed,
    set_context, size, uniform,
};
pub use checks::{Check, Reason, Severity, first_failure, forget_checks, require};
pub use derivative::{Flow, Seed, pullback};
pub use exact::{Function, Libm, is_exact, on_host, set_exact, with_exactness};
pub use function::{iterate, jacobian, perform, try_iterate};
pub use identity::{are_equal, constant_value};
pub use linear::{linear_parts, triangular_factor};
pub use primitive::{Binary, Unary};
pub use range::{is_below, is_surely_finite};
pub use real::{Real, select};
pub use reduce::{Routine, dot, gather, matrix_vector, routine, sum};
pub use unroll::{Cone, Strip};

/// A node or a constant of one graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Operand(u32);

impl Operand {
    const CONSTANT: u32 = 1 << 31;
    /// The constant 1, which every graph has.
    pub const ONE: Self = Self(Self::CONSTANT);

    /// Refers to the node with this index.
    pub fn of_node(index: usize) -> Self {
        Self(index as u32)
    }

    /// The node's index, unless this is a constant.
    pub fn node(self) -> Option<usize> {
        (self.0 < Self::CONSTANT).then_some(self.0 as usize)
    }
}

/// What a node computes from its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// An argument of the graph.
    Input(u32),
    /// An argument of a function that is still being traced.
    Placeholder,
    /// A function of one operand.
    Unary(Unary),
    /// A function of two operands.
    Binary(Binary),
    /// A function that is computed just as the interpreter computes it.
    Exact(Function),
    /// Operands: condition, value if it holds, value otherwise.
    Select,
    /// Operands: value, argument, partial. Equals the value, whose derivative in the argument gains the partial.
    Partial,
    /// Operands: stream, attempt. A uniform draw that is a pure function of them and of the kernel's key.
    Random,
    /// Operands alternate: constant weight, term.
    Sum,
    /// Its operands in consecutive slots.
    Pack,
    /// Operands: pack, zero-based index.
    Gather,
    /// Repeats `bodies[n]`. Operands: the first state, then what the body captured. Its results are the last state.
    Loop(u32),
    /// Calls `routines[n]` on a pack.
    Routine(u32),
    /// One result of a loop, routine or product.
    Result(u32),
    /// An array of data: `columns[n]`.
    Column(u32),
    /// An array. Operands: a column of zero-based indices, then the nodes that it chooses among.
    Lookup,
    /// A row of arrays times a matrix. Operands: so many arrays, then the matrix column by column.
    Product(u32),
    /// The sum of an array over its rows.
    Total,
    /// The sum of a few rows' terms, which the planner has a graph for. Operands: a column that numbers them, a pack.
    Strip(u32),
}

impl Op {
    /// The same function, without the promise to be exact.
    pub fn relaxed(self) -> Self {
        match self {
            Self::Exact(Function::Unary(op)) => Self::Unary(op),
            Self::Exact(Function::Binary(op)) => Self::Binary(op),
            _ => self,
        }
    }

    /// Whether the result is true or false.
    pub fn is_condition(self) -> bool {
        match self {
            Self::Unary(op) => op.is_condition(),
            Self::Binary(op) => op.is_condition(),
            _ => false,
        }
    }
}

/// One operation. Its operands are held by the graph.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// A hash of where it was made.
    pub site: u32,
    first: u32,
    count: u32,
}

/// A recorded computation.
#[derive(Clone, Debug)]
pub struct Graph {
    /// The operations, in an order in which they can run.
    pub nodes: Vec<Node>,
    /// The results.
    pub outputs: Vec<Operand>,
    /// Conditions that must all hold for the results to be valid.
    pub checks: Vec<Operand>,
    /// The worst that can follow when one of them fails.
    pub gravest: Severity,
    /// What a kernel must compute it in.
    pub needs: Arithmetic,
    /// Loop bodies. One maps its inputs to the next state, then a last output that says whether to go again.
    pub bodies: Vec<Arc<Graph>>,
    /// The routines that nodes call.
    pub routines: Vec<Routine>,
    /// The data of its arrays.
    pub columns: Vec<Column>,
    /// What multiplies the rows of an [`Op::Product`], once there are several.
    multiply: Option<array::Multiply>,
    /// The code of each check's [`Reason`].
    codes: Vec<Real>,
    operands: Vec<Operand>,
    constants: Vec<f64>,
}

impl Default for Graph {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            outputs: Vec::new(),
            checks: Vec::new(),
            gravest: Severity::Rejection,
            needs: Arithmetic::Any,
            bodies: Vec::new(),
            routines: Vec::new(),
            columns: Vec::new(),
            multiply: None,
            codes: Vec::new(),
            operands: Vec::new(),
            constants: vec![1.0],
        }
    }
}

impl Graph {
    /// A graph that has yet to be given this one's nodes.
    fn without_nodes(&self) -> Self {
        Self {
            gravest: self.gravest,
            needs: self.needs,
            bodies: self.bodies.clone(),
            routines: self.routines.clone(),
            columns: self.columns.clone(),
            multiply: self.multiply,
            ..Self::default()
        }
    }

    /// The operands of a node.
    pub fn operands(&self, node: usize) -> &[Operand] {
        &self.operands[self.operand_range(node)]
    }

    /// Where a node's operands lie among those of all nodes.
    pub fn operand_range(&self, node: usize) -> std::ops::Range<usize> {
        let Node { first, count, .. } = self.nodes[node];
        first as usize..(first + count) as usize
    }

    /// The operands of a node that are nodes themselves.
    pub fn sources(&self, node: usize) -> impl Iterator<Item = usize> {
        self.operands(node).iter().filter_map(|operand| operand.node())
    }

    /// The operand as a number of this graph.
    pub fn real(&self, operand: Operand) -> Real {
        match operand.node() {
            Some(node) => Real::of_node(node),
            None => Real::from(self.constants[(operand.0 - Operand::CONSTANT) as usize]),
        }
    }

    /// The operand's value, if it is a constant.
    pub fn known(&self, operand: Operand) -> Option<f64> {
        self.real(operand).known()
    }

    /// The number as an operand of this graph.
    pub fn operand(&mut self, real: Real) -> Operand {
        match real.known() {
            None => Operand(real.index()),
            Some(1.0) => Operand::ONE,
            Some(value) => {
                self.constants.push(value);
                Operand(Operand::CONSTANT + self.constants.len() as u32 - 1)
            }
        }
    }

    /// Appends a node.
    pub fn push(&mut self, op: Op, site: u32, operands: &[Real]) -> Real {
        let node = self.nodes.len();
        self.nodes.push(Node { op, site, first: 0, count: 0 });
        self.replace(node, op, operands);
        Real::of_node(node)
    }

    /// Redefines a node in place. The operands must precede it.
    pub fn replace(&mut self, node: usize, op: Op, operands: &[Real]) {
        let first = self.operands.len() as u32;
        for &real in operands {
            let operand = self.operand(real);
            self.operands.push(operand);
        }
        self.nodes[node] = Node { op, first, count: operands.len() as u32, ..self.nodes[node] };
    }

    /// Which nodes the roots depend on.
    pub fn reach(&self, roots: impl IntoIterator<Item = Operand>) -> Vec<bool> {
        let mut reached = vec![false; self.nodes.len()];
        roots.into_iter().filter_map(Operand::node).for_each(|node| reached[node] = true);
        for node in (0..self.nodes.len()).rev() {
            if reached[node] {
                self.sources(node).for_each(|source| reached[source] = true);
            }
        }
        reached
    }

    /// Which nodes an output or a check depends on.
    pub fn live(&self) -> Vec<bool> {
        self.reach(self.outputs.iter().chain(&self.checks).copied())
    }
}
