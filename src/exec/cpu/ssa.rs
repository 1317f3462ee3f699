//! A kernel with every call inlined, as one list of nodes in single-assignment form.
//!
//! Control flow is structured as in WebAssembly. A block runs from `Begin` to `End`, and an `Exit` leaves an enclosing
//! block; nothing falls through to an `End`. A loop runs from `Loop` to `Repeat`, which is its only back edge, and is
//! left by exits alone. A value that differs between ways into a place is a `Phi` of that block or loop. A value made
//! in a loop is used after it only through a phi, since lanes may leave the loop at different times.

use super::op::Op;

/// The index of the node that computes a value.
pub(super) type Value = u32;
/// The index of a block or loop in [`Program::regions`].
pub(super) type Label = u32;

/// Stands for an operand that an operation lacks, and for an address with no variable part. It is the constant 0.
pub(super) const NONE: Value = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Type {
    Real,
    Int,
    Bool,
}

/// An array of lanes. `Shared` has one element for all chains, and the others one for each chain of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Space {
    Shared,
    Work,
    State,
}

/// Element `base + offset` of a space, plus the lane's number unless the space is shared. It is always in bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub space: Space,
    pub base: Value,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// Constants belong to no block, wherever they stand in the list.
    Constant(u64),
    Apply(Op, [Value; 3]),
    Load(Address),
    Store(Address, Value),
    /// Whether a bool holds in any active lane.
    Any(Value),
    /// Whether the host has halted the dispatch. It is read afresh each time.
    Halted,
    Phi,
    Begin(Label),
    End(Label),
    /// Lanes in which `condition == when` leave, as edge number `edge` of the block.
    Exit {
        label: Label,
        edge: u32,
        condition: Value,
        when: bool,
    },
    Loop(Label),
    Repeat(Label),
    /// What is left of a block that turned out to be straight-line code.
    Nothing,
}

impl Node {
    /// The values that it reads, padded with [`NONE`].
    pub(super) fn inputs(self) -> [Value; 3] {
        match self {
            Node::Apply(_, inputs) => inputs,
            Node::Load(address) => [address.base, NONE, NONE],
            Node::Store(address, value) => [address.base, value, NONE],
            Node::Exit { condition, .. } | Node::Any(condition) => [condition, NONE, NONE],
            _ => [NONE; 3],
        }
    }

    pub(super) fn is_control(self) -> bool {
        matches!(self, Node::Begin(_) | Node::End(_) | Node::Exit { .. } | Node::Loop(_) | Node::Repeat(_))
    }
}

/// The phis of a block or loop.
#[derive(Default)]
pub(super) struct Region {
    pub phis: Vec<Value>,
    /// The phis' values along each edge: a block's exits in order, or a loop's entry and then its back edge.
    pub edges: Vec<Vec<Value>>,
}

#[derive(Default)]
pub(super) struct Program {
    pub nodes: Vec<Node>,
    pub types: Vec<Type>,
    pub regions: Vec<Region>,
    /// The order in which nodes run. It differs from theirs only within straight-line code.
    pub order: Vec<Value>,
}

impl Program {
    pub(super) fn node(&self, value: Value) -> Node {
        self.nodes[value as usize]
    }

    pub(super) fn constant(&self, value: Value) -> Option<u64> {
        if let Node::Constant(bits) = self.node(value) { Some(bits) } else { None }
    }

    /// The number of operations from node `start` on, if they are straight-line code.
    pub(super) fn straight_length(&self, start: Value) -> Option<usize> {
        let nodes = &self.nodes[start as usize..];
        let operations = nodes.iter().filter(|node| !matches!(node, Node::Nothing | Node::Constant(_)));
        (!nodes.iter().any(|node| node.is_control())).then(|| operations.count())
    }

    /// Each phi of `label` with its value along `edge`.
    pub(super) fn moves(&self, label: Label, edge: u32) -> impl Iterator<Item = (Value, Value)> + '_ {
        let region = &self.regions[label as usize];
        region.phis.iter().copied().zip(region.edges[edge as usize].iter().copied())
    }
}
