//! Appends pure operations and memory accesses to a program, simplifying as it goes.
//!
//! It folds constants, reuses values, brings integer expressions to the form `base + constant`, and tracks an upper
//! bound for every integer, so that an index needs clamping only where the bound does not prove it in range.

mod memory;
mod simplify;

use rustc_hash::FxHashMap;

use self::memory::Memory;
use super::op::{Op, real_bits};
use super::ssa::{NONE, Node, Program, Type, Value};
use crate::exec::Precision;

/// Something learnt that holds only until the end of the block in which it was learnt.
enum Fact {
    Available(Node, Type),
    /// An integer, and the bound that it had before.
    Bounded(Value, u32),
}

pub(super) struct Builder {
    pub program: Program,
    pub precision: Precision,
    available: FxHashMap<(Node, Type), Value>,
    /// For each integer, a value that it cannot exceed in an active lane.
    bounds: Vec<u32>,
    facts: Vec<Fact>,
    memory: Memory,
    /// Counts the statements lowered, and gives the count at which each node was made.
    pub clock: u32,
    times: Vec<u32>,
}

impl Builder {
    pub(super) fn new(precision: Precision) -> Self {
        let mut builder = Self {
            program: Program::default(),
            precision,
            available: FxHashMap::with_capacity_and_hasher(512, Default::default()),
            bounds: Vec::new(),
            facts: Vec::new(),
            memory: Memory::default(),
            clock: 0,
            times: Vec::new(),
        };
        builder.int(0);
        builder
    }

    pub(super) fn push(&mut self, node: Node, ty: Type, bound: u32) -> Value {
        self.program.nodes.push(node);
        self.program.types.push(ty);
        self.bounds.push(bound);
        self.times.push(self.clock);
        self.program.order.push(self.program.order.len() as Value);
        self.program.nodes.len() as Value - 1
    }

    /// Appends a node that has no value.
    pub(super) fn effect(&mut self, node: Node) -> Value {
        self.push(node, Type::Int, u32::MAX)
    }

    /// The value of a pure node, reusing an earlier one where possible.
    fn intern(&mut self, node: Node, ty: Type, bound: u32) -> Value {
        if let Some(&value) = self.available.get(&(node, ty)) {
            self.limit(value, bound);
            return value;
        }
        let value = self.push(node, ty, bound);
        self.available.insert((node, ty), value);
        if !matches!(node, Node::Constant(_)) {
            self.facts.push(Fact::Available(node, ty));
        }
        value
    }

    pub(super) fn bits(&mut self, bits: u64, ty: Type) -> Value {
        self.intern(Node::Constant(bits), ty, bits as u32)
    }

    pub(super) fn int(&mut self, value: u32) -> Value {
        self.bits(value.into(), Type::Int)
    }

    pub(super) fn real(&mut self, value: f64) -> Value {
        self.bits(real_bits(value, self.precision), Type::Real)
    }

    pub(super) fn bool(&mut self, value: bool) -> Value {
        self.bits(if value { self.sign_bit() | (self.sign_bit() - 1) } else { 0 }, Type::Bool)
    }

    pub(super) fn sign_bit(&self) -> u64 {
        1 << (8 * self.precision.bytes() - 1)
    }

    pub(super) fn ty(&self, value: Value) -> Type {
        self.program.types[value as usize]
    }

    pub(super) fn bound(&self, value: Value) -> u32 {
        self.bounds[value as usize]
    }

    fn limit(&mut self, value: Value, bound: u32) {
        if bound < self.bound(value) && self.program.constant(value).is_none() {
            self.facts.push(Fact::Bounded(value, self.bound(value)));
            self.bounds[value as usize] = bound;
        }
    }

    /// Notes that `condition == holds` from here on.
    pub(super) fn assume(&mut self, condition: Value, holds: bool) {
        match self.program.node(condition) {
            Node::Apply(Op::IntLess, [a, b, _]) if holds => self.limit(a, self.bound(b).saturating_sub(1)),
            Node::Apply(Op::IntLess, [a, b, _]) => self.limit(b, self.bound(a)),
            _ => {}
        }
    }

    /// Notes that `counter + k < end` for each `k` below `count`, without overflow.
    pub(super) fn assume_room(&mut self, counter: Value, count: u32, end: Value) {
        self.limit(counter, self.bound(end).saturating_sub(count));
        let holds = self.bool(true);
        for k in 0..count {
            let test = Node::Apply(Op::IntLess, [self.with_int(Op::IntAdd, counter, k), end, NONE]);
            self.available.insert((test, Type::Bool), holds);
            self.facts.push(Fact::Available(test, Type::Bool));
        }
    }

    /// A mark for [`Builder::forget`].
    pub(super) fn knowledge(&self) -> usize {
        self.facts.len()
    }

    /// Forgets what was learnt since `mark`, and all of memory, because control may come here another way.
    pub(super) fn forget(&mut self, mark: usize) {
        self.memory.forget();
        for fact in self.facts.drain(mark.min(self.facts.len())..).rev() {
            match fact {
                Fact::Available(node, ty) => drop(self.available.remove(&(node, ty))),
                Fact::Bounded(value, bound) => self.bounds[value as usize] = bound,
            }
        }
    }

    /// An integer as `base + constant`, modulo 2^32.
    pub(super) fn affine(&self, value: Value) -> (Value, u32) {
        match self.program.node(value) {
            Node::Constant(bits) => (NONE, bits as u32),
            Node::Apply(Op::IntAdd, [a, b, _]) => self.program.constant(b).map_or((value, 0), |b| (a, b as u32)),
            _ => (value, 0),
        }
    }

    /// The `x` of which `value` is the negative, or the logical opposite.
    pub(super) fn negated(&self, value: Value) -> Option<Value> {
        let Node::Apply(Op::Xor, [a, b, _]) = self.program.node(value) else { return None };
        let flipped = self.program.constant(b)?;
        match self.ty(value) {
            Type::Real => (flipped == self.sign_bit()).then_some(a),
            Type::Bool => Some(a),
            Type::Int => None,
        }
    }

    /// `-value` for a real, and `!value` for a bool.
    pub(super) fn negate(&mut self, value: Value) -> Value {
        if let Some(original) = self.negated(value) {
            return original;
        }
        let flipped =
            if self.ty(value) == Type::Bool { self.bool(true) } else { self.bits(self.sign_bit(), Type::Real) };
        self.binary(Op::Xor, value, flipped)
    }

    pub(super) fn unary(&mut self, op: Op, a: Value) -> Value {
        self.apply(op, [a, NONE, NONE], self.ty(a))
    }

    pub(super) fn binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        use Op::*;
        let compares = matches!(op, Equal | NotEqual | Less | LessEqual | IntEqual | IntLess);
        self.apply(op, [a, b, NONE], if compares { Type::Bool } else { self.ty(a) })
    }

    pub(super) fn with_int(&mut self, op: Op, a: Value, b: u32) -> Value {
        let b = self.int(b);
        self.binary(op, a, b)
    }

    pub(super) fn with_real(&mut self, op: Op, a: Value, b: f64) -> Value {
        let b = self.real(b);
        self.binary(op, a, b)
    }

    pub(super) fn select(&mut self, condition: Value, accept: Value, reject: Value) -> Value {
        if let Some(bits) = self.program.constant(condition) {
            return if bits == 0 { reject } else { accept };
        }
        if let Some(opposite) = self.negated(condition) {
            return self.select(opposite, reject, accept);
        }
        if accept == reject {
            accept
        } else if self.ty(accept) == Type::Bool {
            let accepted = self.binary(Op::And, condition, accept);
            let rejected = self.binary(Op::AndNot, condition, reject);
            self.binary(Op::Or, accepted, rejected)
        } else {
            self.apply(Op::Select, [condition, accept, reject], self.ty(accept))
        }
    }

    pub(super) fn apply(&mut self, op: Op, mut inputs: [Value; 3], ty: Type) -> Value {
        let constants = inputs.map(|input| self.program.constant(input));
        if let [Some(a), Some(b), Some(c)] = constants {
            let bits = match self.precision {
                Precision::F32 => op.apply(a as u32, b as u32, c as u32).into(),
                Precision::F64 => op.apply(a, b, c),
            };
            return self.bits(bits, ty);
        }
        if op.is_commutative() && (constants[0].is_some(), inputs[0]) > (constants[1].is_some(), inputs[1]) {
            inputs.swap(0, 1);
        }
        let simpler = match self.ty(inputs[0]) {
            _ if ty != self.ty(inputs[0]) && ty != Type::Bool => None,
            Type::Real => self.simplify_real(op, inputs),
            Type::Int => self.simplify_int(op, inputs[0], inputs[1]),
            Type::Bool => self.simplify_bool(op, inputs[0], inputs[1]),
        };
        simpler.unwrap_or_else(|| self.intern(Node::Apply(op, inputs), ty, self.bound_of(op, inputs)))
    }
}
