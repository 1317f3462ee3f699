//! Algebraic rules, and the upper bound of each integer operation.

use super::Builder;
use crate::exec::cpu::op::{Op, real_bits};
use crate::exec::cpu::ssa::{NONE, Node, Type, Value};

impl Builder {
    /// These are exact, but for the sign of a zero, which WGSL leaves open.
    pub(super) fn simplify_real(&mut self, op: Op, [a, b, c]: [Value; 3]) -> Option<Value> {
        let is = |number: f64| self.program.constant(b) == Some(real_bits(number, self.precision));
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
            (Op::Xor, ..) if self.program.constant(b) == Some(self.sign_bit()) => {
                // -|x| only sets the sign.
                let Node::Apply(Op::And, [x, mask, _]) = self.program.node(a) else { return None };
                (self.program.constant(mask)? == self.sign_bit() - 1).then(|| self.binary(Op::Or, x, b))?
            }
            (Op::MultiplyAdd, ..) if self.negated(c).is_some() => {
                self.apply(Op::MultiplySubtract, [a, b, self.negated(c)?], Type::Real)
            }
            _ => return None,
        })
    }

    pub(super) fn simplify_bool(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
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

    pub(super) fn simplify_int(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let ((x, i), (y, j)) = (self.affine(a), self.affine(b));
        if y != NONE {
            return self.simplify_affine(op, (x, i), (y, j));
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

    /// An operation on `x + i` and `y + j`, where `y` is not a constant.
    fn simplify_affine(&mut self, op: Op, (x, i): (Value, u32), (y, j): (Value, u32)) -> Option<Value> {
        let (base, constant) = match op {
            Op::IntLess if x == y && self.bound(x).checked_add(i.max(j)).is_some() => return Some(self.bool(i < j)),
            Op::IntSubtract if x == y => (NONE, 0),
            // Counting down from the bound of `y` keeps the base from going negative.
            Op::IntSubtract if x == NONE && self.bound(y) < u32::MAX / 2 && (i, j) != (self.bound(y), 0) => {
                let (top, bound) = (self.int(self.bound(y)), self.bound(y));
                (self.binary(op, top, y), bound)
            }
            Op::IntAdd | Op::IntSubtract if x != NONE && (i, j) != (0, 0) => (self.binary(op, x, y), 0),
            _ => return None,
        };
        Some(self.with_int(Op::IntAdd, base, op.apply(i, j, 0).wrapping_sub(constant)))
    }

    pub(super) fn bound_of(&self, op: Op, inputs: [Value; 3]) -> u32 {
        // A real's bits may be reinterpreted, and its bound says nothing about them.
        let [a, b, c] = inputs.map(|input| if self.ty(input) == Type::Int { self.bound(input) } else { u32::MAX });
        match (op, self.program.constant(inputs[1])) {
            (Op::IntAdd, _) => a.saturating_add(b),
            (Op::IntSubtract, _) if self.program.constant(inputs[0]).is_some() && b <= a => a,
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
