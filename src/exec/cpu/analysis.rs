//! What is known about each value and block of a program before it becomes bytecode.

use super::op::Op;
use super::ssa::{Label, NONE, Node, Program, Space, Type, Value};

/// Which values differ between lanes, and which blocks lanes leave at different times.
///
/// Lanes that leave a block early are *parked* at its end while the others go on. A value is uniform if it is the
/// same in all lanes that are not parked, so a loop counter stays uniform however lanes come and go.
pub(super) struct Divergence {
    pub varying: Vec<bool>,
    /// For each block, the node after which lanes may be parked at its end.
    parked_from: Vec<Value>,
    /// For each block, whether some of the lanes that enter it may skip its end.
    pub escaped: Vec<bool>,
}

impl Divergence {
    pub(super) fn new(program: &Program) -> Self {
        let regions = program.regions.len();
        let mut divergence = Self {
            varying: vec![false; program.nodes.len()],
            parked_from: vec![Value::MAX; regions],
            escaped: vec![false; regions],
        };
        while divergence.spread(program) {}
        divergence
    }

    pub(super) fn is_divergent(&self, label: Label) -> bool {
        self.parked_from[label as usize] != Value::MAX
    }

    pub(super) fn has_parked(&self, label: Label, at: Value) -> bool {
        self.parked_from[label as usize] < at
    }

    /// One pass in program order. Returns whether it found something that flows backwards, round a loop.
    fn spread(&mut self, program: &Program) -> bool {
        let mut again = false;
        // Each open block, and each open loop with its start.
        let mut open: Vec<(Label, Option<Value>)> = Vec::new();
        for (at, node) in (0..).zip(&program.nodes) {
            let varying = |value: Value| self.varying[value as usize];
            match *node {
                Node::Apply(_, inputs) => self.varying[at as usize] = inputs.into_iter().any(varying),
                Node::Load(address) => {
                    self.varying[at as usize] = address.space != Space::Shared || varying(address.base)
                }
                Node::Begin(label) => open.push((label, None)),
                Node::Loop(label) => {
                    open.push((label, Some(at)));
                    self.join(program, label);
                }
                Node::End(label) | Node::Repeat(label) => {
                    open.pop();
                    again |= self.join(program, label) && matches!(node, Node::Repeat(_));
                }
                Node::Exit { label, condition, .. } => {
                    let inside =
                        &open[open.iter().rposition(|region| region.0 == label).map_or(0, |found| found + 1)..];
                    if varying(condition) || inside.iter().any(|region| self.has_parked(region.0, at)) {
                        let from = inside.iter().find_map(|region| region.1).unwrap_or(at);
                        let parked_from = &mut self.parked_from[label as usize];
                        again |= from < at.min(*parked_from);
                        *parked_from = from.min(*parked_from);
                        inside.iter().for_each(|region| self.escaped[region.0 as usize] = true);
                    }
                }
                _ => {}
            }
        }
        again
    }

    /// Marks the phis of a region that have become varying, and returns whether there were any.
    fn join(&mut self, program: &Program, label: Label) -> bool {
        let (region, mut changed) = (&program.regions[label as usize], false);
        for (index, &phi) in region.phis.iter().enumerate() {
            let varying =
                self.is_divergent(label) || region.edges.iter().any(|edge| self.varying[edge[index] as usize]);
            changed |= varying && !std::mem::replace(&mut self.varying[phi as usize], true);
        }
        changed
    }
}

/// Which values are needed, and which are better computed as part of their one user.
pub(super) struct Usage {
    uses: Vec<u32>,
    /// Loads that become a memory operand, products that join a sum, and comparisons that join a branch.
    pub folded: Vec<bool>,
}

impl Usage {
    pub(super) fn new(program: &Program, divergence: &Divergence) -> Self {
        let mut usage = Self { uses: count_uses(program), folded: vec![false; program.nodes.len()] };
        usage.fold(program, divergence);
        usage
    }

    pub(super) fn is_live(&self, value: Value) -> bool {
        self.uses[value as usize] > 0
    }

    /// Whether the node needs instructions of its own.
    pub(super) fn stands_alone(&self, value: Value) -> bool {
        self.is_live(value) && !self.folded[value as usize]
    }

    fn fold(&mut self, program: &Program, divergence: &Divergence) {
        // How many jumps and labels, and how many stores, come before the place where each value is computed.
        let mut places = vec![(0u32, 0u32); program.nodes.len()];
        let (mut jumps, mut stores) = (0, 0);
        for &at in &program.order {
            places[at as usize] = (jumps, stores);
            jumps += u32::from(program.node(at).is_control());
            stores += u32::from(matches!(program.node(at), Node::Store(..)));
        }
        // The uses of each value that come before the next jump or label.
        let mut near = vec![0; program.nodes.len()];
        for &at in program.order.iter().rev() {
            let (node, at) = (program.node(at), at as usize);
            match node {
                Node::Apply(..) if self.uses[at] == 0 => continue,
                Node::Apply(..) | Node::Exit { .. } | Node::Store(..) => {}
                // Reading a shared real again is cheaper than holding a register for it.
                Node::Load(address) if address.space == Space::Shared && !divergence.varying[at] => {
                    self.folded[at] |=
                        address.base == NONE || (program.types[at] == Type::Real && near[at] == self.uses[at]);
                    continue;
                }
                _ => continue,
            }
            let mut sums = matches!(node, Node::Apply(Op::Add | Op::Subtract, _));
            // The later of two products joins a sum, as the earlier has had time to finish.
            let mut inputs = node.inputs().map(|input| input as usize);
            inputs.sort_unstable_by(|a, b| b.cmp(a));
            for input in inputs {
                near[input] += u32::from(places[input].0 == places[at].0);
                if (self.uses[input], near[input]) != (1, 1) || matches!(node, Node::Store(..)) {
                    continue;
                }
                self.folded[input] = match program.nodes[input] {
                    Node::Apply(Op::Multiply, _) => std::mem::take(&mut sums),
                    Node::Apply(Op::IntLess | Op::IntEqual, _) => node.is_control() && !divergence.varying[input],
                    Node::Load(address) if divergence.varying[address.base as usize] => false,
                    Node::Load(address) => address.space == Space::Shared || places[input].1 == places[at].1,
                    _ => false,
                };
                if self.folded[input] {
                    places[input] = places[at];
                }
            }
        }
    }
}

fn count_uses(program: &Program) -> Vec<u32> {
    let mut owners = vec![(0, 0); program.nodes.len()];
    for (label, region) in (0u32..).zip(&program.regions) {
        (0u32..).zip(&region.phis).for_each(|(index, &phi)| owners[phi as usize] = (label, index));
    }
    let mut uses = vec![0; program.nodes.len()];
    let mut pending = Vec::new();
    for node in &program.nodes {
        if matches!(node, Node::Store(..) | Node::Exit { .. }) {
            pending.extend(node.inputs());
        }
        while let Some(value) = pending.pop() {
            uses[value as usize] += 1;
            match program.node(value) {
                _ if uses[value as usize] > 1 => {}
                Node::Phi => {
                    let (label, index) = owners[value as usize];
                    pending.extend(program.regions[label as usize].edges.iter().map(|edge| edge[index as usize]));
                }
                other => pending.extend(other.inputs().into_iter().filter(|&input| input != NONE)),
            }
        }
    }
    uses
}
