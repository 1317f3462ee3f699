//! Appends pure operations and memory accesses to a program, simplifying as it goes.
//!
//! It folds constants, reuses values, brings integer expressions to the form `base + constant`, and tracks an upper
//! bound for every integer, so that an index needs clamping only where the bound does not prove it in range.

use rustc_hash::FxHashMap;

use super::op::{Lane, Op};
use super::ssa::{Address, NONE, Node, Program, Space, Type, Value};
use crate::exec::Precision;

/// How many loads and stores are remembered for reuse. More would only keep values alive to be spilled.
const REMEMBERED: usize = 24;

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
    remembered: Vec<(Address, Value)>,
}

impl Builder {
    pub(super) fn new(precision: Precision) -> Self {
        let mut builder = Self {
            program: Program::default(),
            precision,
            available: FxHashMap::with_capacity_and_hasher(512, Default::default()),
            bounds: Vec::new(),
            facts: Vec::new(),
            remembered: Vec::new(),
        };
        builder.int(0);
        builder
    }

    pub(super) fn push(&mut self, node: Node, ty: Type, bound: u32) -> Value {
        self.program.nodes.push(node);
        self.program.types.push(ty);
        self.bounds.push(bound);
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
        self.bits(self.real_bits(value), Type::Real)
    }

    pub(super) fn bool(&mut self, value: bool) -> Value {
        self.bits(if value { self.sign_bit() | (self.sign_bit() - 1) } else { 0 }, Type::Bool)
    }

    fn real_bits(&self, value: f64) -> u64 {
        match self.precision {
            Precision::F32 => u32::from_f64(value).into(),
            Precision::F64 => value.to_bits(),
        }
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

    /// A mark for [`Builder::forget`].
    pub(super) fn knowledge(&self) -> usize {
        self.facts.len()
    }

    /// Forgets what was learnt since `mark`, and all of memory, because control may come here another way.
    pub(super) fn forget(&mut self, mark: usize) {
        self.remembered.clear();
        for fact in self.facts.drain(mark.min(self.facts.len())..).rev() {
            match fact {
                Fact::Available(node, ty) => drop(self.available.remove(&(node, ty))),
                Fact::Bounded(value, bound) => self.bounds[value as usize] = bound,
            }
        }
    }

    pub(super) fn load(&mut self, address: Address, ty: Type, bound: u32) -> Value {
        if address.space == Space::Shared {
            return self.intern(Node::Load(address), ty, bound);
        }
        if let Some(&(_, value)) = self.remembered.iter().find(|&&(at, value)| at == address && self.ty(value) == ty) {
            return value;
        }
        let value = self.push(Node::Load(address), ty, bound);
        self.remember(address, value);
        value
    }

    pub(super) fn store(&mut self, address: Address, value: Value) {
        self.remembered.retain(|(at, _)| at.space != address.space || (at.base == address.base && *at != address));
        self.remember(address, value);
        self.effect(Node::Store(address, value));
    }

    fn remember(&mut self, address: Address, value: Value) {
        if self.remembered.len() == REMEMBERED {
            self.remembered.remove(0);
        }
        self.remembered.push((address, value));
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

    /// These are exact, but for the sign of a zero, which WGSL leaves open.
    fn simplify_real(&mut self, op: Op, [a, b, c]: [Value; 3]) -> Option<Value> {
        let is = |number: f64| self.program.constant(b) == Some(self.real_bits(number));
        Some(match (op, self.negated(a), self.negated(b)) {
            (Op::Add | Op::Subtract, ..) if is(0.0) => a,
            (Op::Multiply | Op::Divide, ..) if is(1.0) => a,
            (Op::Multiply, ..) if is(-1.0) => self.negate(a),
            (Op::Add, _, Some(b)) => self.binary(Op::Subtract, a, b),
            (Op::Add, Some(a), _) => self.binary(Op::Subtract, b, a),
            (Op::Subtract, _, Some(b)) => self.binary(Op::Add, a, b),
            (Op::Multiply, Some(a), Some(b)) => self.binary(Op::Multiply, a, b),
            (Op::Multiply, Some(a), _) if self.program.constant(b).is_some() => {
                let b = self.negate(b);
                self.binary(Op::Multiply, a, b)
            }
            (Op::MultiplyAdd, ..) if self.negated(c).is_some() => {
                self.apply(Op::MultiplySubtract, [a, b, self.negated(c)?], Type::Real)
            }
            _ => return None,
        })
    }

    fn simplify_bool(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let known = |value| self.program.constant(value).map(|bits| bits != 0);
        Some(match (op, known(a), known(b)) {
            (Op::And, _, Some(true)) | (Op::Or | Op::Xor, _, Some(false)) => a,
            (Op::And | Op::AndNot, _, Some(false)) | (Op::Or, _, Some(true)) | (Op::AndNot, Some(false), _) => b,
            (Op::AndNot, _, Some(true)) => self.negate(a),
            (Op::And, ..) if self.negated(a).is_some() => self.binary(Op::AndNot, self.negated(a)?, b),
            (Op::And, ..) if self.negated(b).is_some() => self.binary(Op::AndNot, self.negated(b)?, a),
            _ => return None,
        })
    }

    fn simplify_int(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let ((x, i), (y, j)) = (self.affine(a), self.affine(b));
        if y != NONE {
            if !matches!(op, Op::IntAdd | Op::IntSubtract) || x == NONE || (i, j) == (0, 0) {
                return None;
            }
            let base = self.binary(op, x, y);
            return Some(self.with_int(Op::IntAdd, base, op.apply(i, j, 0)));
        }
        Some(match op {
            Op::IntAdd | Op::Or | Op::Xor | Op::ShiftLeft | Op::ShiftRight if j == 0 => a,
            Op::IntMultiply | Op::And if j == 0 => b,
            Op::IntMultiply if j == 1 => a,
            Op::IntMinimum if self.bound(a) <= j => a,
            Op::And if self.bound(a) <= j && j.wrapping_add(1).is_power_of_two() => a,
            Op::IntLess if j == 0 || self.bound(a) < j => self.bool(j != 0),
            Op::IntAdd if i != 0 => self.with_int(Op::IntAdd, x, i.wrapping_add(j)),
            Op::IntSubtract => self.with_int(Op::IntAdd, a, j.wrapping_neg()),
            Op::IntDivide if j.is_power_of_two() => self.with_int(Op::ShiftRight, a, j.trailing_zeros()),
            Op::IntMultiply if i != 0 => {
                let base = self.binary(op, x, b);
                self.with_int(Op::IntAdd, base, i.wrapping_mul(j))
            }
            Op::IntMultiply => {
                let Node::Apply(Op::IntMultiply, [factor, scale, _]) = self.program.node(a) else { return None };
                self.with_int(op, factor, (self.program.constant(scale)? as u32).wrapping_mul(j))
            }
            _ => return None,
        })
    }

    fn bound_of(&self, op: Op, inputs: [Value; 3]) -> u32 {
        // A real's bits may be reinterpreted, and its bound says nothing about them.
        let [a, b, c] = inputs.map(|input| if self.ty(input) == Type::Int { self.bound(input) } else { u32::MAX });
        match (op, self.program.constant(inputs[1])) {
            (Op::IntAdd, _) => a.saturating_add(b),
            (Op::IntMultiply, _) => a.saturating_mul(b),
            (Op::And | Op::IntMinimum, _) => a.min(b),
            (Op::IntMaximum, _) => a.max(b),
            (Op::Select, _) => b.max(c),
            (Op::Or | Op::Xor, _) => u32::MAX >> (a | b | 1).leading_zeros(),
            (Op::ShiftRight, shift) => a >> (shift.unwrap_or(0) % 32),
            (Op::IntDivide, divisor) => a / (divisor.unwrap_or(1) as u32).max(1),
            _ => u32::MAX,
        }
    }
}
