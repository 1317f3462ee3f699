//! Turns assignments and structured jumps into blocks, loops and phis.

use crate::exec::cpu::builder::Builder;
use crate::exec::cpu::ssa::{Label, Node, Region, Value};

/// An `if` with no effects and at most this many nodes becomes selects.
const FLATTENED_NODES: usize = 24;

/// A block that has begun and not ended.
struct Block {
    label: Label,
    begin: Value,
    /// How many variables were in scope, and how many loops were open, at its start.
    height: usize,
    loops: usize,
    /// The variables at each exit so far.
    exits: Vec<Vec<Value>>,
    /// What the builder knew on every way to the end.
    knowledge: usize,
    /// The start of the first loop that an exit leaves; values from there on need a phi.
    looped_from: Value,
}

struct Loop {
    label: Label,
    start: Value,
    knowledge: usize,
    carried: Vec<usize>,
}

/// The position of an open block on the stack of them.
pub(super) type Depth = usize;

pub(super) struct Flow {
    pub builder: Builder,
    /// The current value of every scalar variable: the private ones, then those of each function being inlined.
    pub variables: Vec<Value>,
    pub reachable: bool,
    blocks: Vec<Block>,
    loops: Vec<Loop>,
}

impl Flow {
    pub(super) fn new(builder: Builder) -> Self {
        Self { builder, variables: Vec::new(), reachable: true, blocks: Vec::new(), loops: Vec::new() }
    }

    fn label(&mut self) -> Label {
        self.builder.program.regions.push(Region::default());
        self.builder.program.regions.len() as Label - 1
    }

    pub(super) fn begin(&mut self) -> Depth {
        let label = self.label();
        self.blocks.push(Block {
            label,
            begin: self.builder.effect(Node::Begin(label)),
            height: self.variables.len(),
            loops: self.loops.len(),
            exits: Vec::new(),
            knowledge: usize::MAX,
            looped_from: Value::MAX,
        });
        self.blocks.len() - 1
    }

    pub(super) fn exit(&mut self, depth: Depth) {
        let always = self.builder.bool(true);
        self.exit_if(depth, always, true);
    }

    /// Leaves the block at `depth` in the lanes where `condition == when`.
    pub(super) fn exit_if(&mut self, depth: Depth, condition: Value, when: bool) {
        if let Some(opposite) = self.builder.negated(condition) {
            return self.exit_if(depth, opposite, !when);
        }
        let taken = self.builder.program.constant(condition).map(|bits| (bits != 0) == when);
        if !self.reachable || taken == Some(false) {
            return;
        }
        let block = &mut self.blocks[depth];
        block.knowledge = block.knowledge.min(self.builder.knowledge());
        if let Some(outermost) = self.loops.get(block.loops) {
            block.knowledge = block.knowledge.min(outermost.knowledge);
            block.looped_from = block.looped_from.min(outermost.start);
        }
        self.builder.effect(Node::Exit { label: block.label, edge: block.exits.len() as u32, condition, when });
        block.exits.push(self.variables[..block.height].to_vec());
        self.builder.assume(condition, !when);
        if taken.is_none() {
            self.builder.expose_stores();
        }
        self.reachable = taken.is_none();
    }

    /// Ends the innermost block.
    pub(super) fn end(&mut self) {
        let depth = self.blocks.len() - 1;
        let block = &self.blocks[depth];
        let nodes = &mut self.builder.program.nodes;
        // A lone exit at the very end, such as a final `return`, is no jump at all.
        if !self.reachable
            && block.exits.len() == 1
            && let Some(last @ Node::Exit { .. }) = nodes.last_mut()
            && matches!(*last, Node::Exit { label, .. } if label == block.label)
        {
            *last = Node::Nothing;
            self.reachable = true;
        } else if !block.exits.is_empty() {
            self.exit(depth);
            return self.merge();
        }
        nodes[block.begin as usize] = Node::Nothing;
        self.blocks.pop();
    }

    fn merge(&mut self) {
        let Some(block) = self.blocks.pop() else { return };
        self.builder.effect(Node::End(block.label));
        self.builder.forget(block.knowledge);
        // What is learnt next did not hold at the exits that outer blocks already have.
        for outer in self.blocks.iter_mut().filter(|outer| !outer.exits.is_empty()) {
            outer.knowledge = outer.knowledge.min(block.knowledge);
        }
        let mut region = Region { phis: Vec::new(), edges: vec![Vec::new(); block.exits.len()] };
        for (slot, &first) in block.exits[0].iter().enumerate() {
            let from_loop = first >= block.looped_from && self.builder.program.constant(first).is_none();
            self.variables[slot] = first;
            if from_loop || block.exits[1..].iter().any(|exit| exit[slot] != first) {
                let bound = block.exits.iter().fold(0, |bound, exit| bound.max(self.builder.bound(exit[slot])));
                self.variables[slot] = self.builder.push(Node::Phi, self.builder.ty(first), bound);
                region.phis.push(self.variables[slot]);
                region.edges.iter_mut().zip(&block.exits).for_each(|(edge, exit)| edge.push(exit[slot]));
            }
        }
        self.builder.program.regions[block.label as usize] = region;
        self.reachable = true;
    }

    /// Ends the innermost block, an `if` whose one exit so far is taken where `exited`. Where both sides are short
    /// and pure, they both run.
    pub(super) fn end_branch(&mut self, exited: Value, knowledge: usize) {
        let Some(Block { begin, label, exits, .. }) = self.blocks.last() else { return };
        let nodes = &mut self.builder.program.nodes[*begin as usize..];
        let pure = |node: &Node| match *node {
            Node::Exit { label: target, .. } => target >= *label,
            Node::Load(_) | Node::Store(..) | Node::Any(_) | Node::Halted | Node::Phi | Node::Loop(_) => false,
            _ => true,
        };
        if !self.reachable || exits.len() != 1 || nodes.len() > FLATTENED_NODES || !nodes.iter().all(pure) {
            return self.end();
        }
        for node in nodes.iter_mut().filter(|node| !matches!(node, Node::Constant(_) | Node::Apply(..))) {
            *node = Node::Nothing;
        }
        self.builder.forget(knowledge);
        for (variable, &other) in self.variables.iter_mut().zip(&exits[0]) {
            if other != *variable {
                *variable = self.builder.select(exited, other, *variable);
            }
        }
        self.blocks.pop();
    }

    /// Starts a loop that may assign to the variables `carried`.
    pub(super) fn begin_loop(&mut self, carried: Vec<usize>) {
        let (label, knowledge) = (self.label(), self.builder.knowledge());
        let start = self.builder.effect(Node::Loop(label));
        self.builder.forget(knowledge);
        let initial: Vec<Value> = carried.iter().map(|&slot| self.variables[slot]).collect();
        for &slot in &carried {
            let ty = self.builder.ty(self.variables[slot]);
            self.variables[slot] = self.builder.push(Node::Phi, ty, u32::MAX);
        }
        let phis = carried.iter().map(|&slot| self.variables[slot]).collect();
        self.builder.program.regions[label as usize] = Region { phis, edges: vec![initial] };
        self.loops.push(Loop { label, start, knowledge, carried });
    }

    pub(super) fn end_loop(&mut self) {
        let Some(Loop { label, carried, .. }) = self.loops.pop() else { return };
        let region = &mut self.builder.program.regions[label as usize];
        let next = if self.reachable {
            carried.iter().map(|&slot| self.variables[slot]).collect()
        } else {
            region.phis.clone()
        };
        region.edges.push(next);
        self.builder.effect(Node::Repeat(label));
        self.reachable = false;
    }
}
