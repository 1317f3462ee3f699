//! Scalar instructions, and the loops that take a vector one lane at a time.
//!
//! Every write to a general register is of 32 bits, so its upper half is zero and it can serve as an index.

use super::encode::{ABOVE, BELOW, EQUAL, NEGATIVE, NOT_EQUAL, Place};
use super::{Emitter, RAX, RCX, RDX};
use crate::exec::cpu::bytecode::{Operand, Test};
use crate::exec::cpu::op::Op;
use crate::exec::cpu::ssa::Space;

/// The arithmetic group, numbered as in its opcodes.
const ADD: u8 = 0;
const OR: u8 = 1;
const SUBTRACT_BORROWING: u8 = 3;
const AND: u8 = 4;
const SUBTRACT: u8 = 5;
const XOR: u8 = 6;
const COMPARE: u8 = 7;

const LOAD: &[u8] = &[0x8b];
const STORE: &[u8] = &[0x89];

impl Emitter<'_> {
    /// Leaves the flags alone.
    pub(super) fn load_general(&mut self, register: u8, operand: Operand) {
        if let Operand::Constant(bits) = operand {
            self.assembler.legacy(&[0xc7], false, 0, Place::Register(register));
            self.assembler.bytes(&(bits as u32).to_le_bytes());
        } else if self.machine(operand) != Some(register) {
            let place = self.place(operand);
            self.assembler.legacy(LOAD, false, register, place);
        }
    }

    /// A register that holds the operand: its own, or else `scratch`.
    pub(super) fn in_general(&mut self, operand: Operand, scratch: u8) -> u8 {
        let register = self.machine(operand).unwrap_or(scratch);
        self.load_general(register, operand);
        register
    }

    pub(super) fn keep_general(&mut self, output: Operand, register: u8) {
        if self.machine(output) != Some(register) {
            let place = self.place(output);
            self.assembler.legacy(STORE, false, register, place);
        }
    }

    /// Reads the 32 bits at an absolute address.
    pub(super) fn read_word(&mut self, output: Operand, address: u64) {
        // mov eax, [address]
        self.assembler.bytes(&[0xa1]);
        self.assembler.bytes(&address.to_le_bytes());
        self.keep_general(output, RAX);
    }

    fn arithmetic(&mut self, group: u8, register: u8, operand: Operand) {
        if let Operand::Constant(bits) = operand {
            self.assembler.legacy(&[0x81], false, group, Place::Register(register));
            self.assembler.bytes(&(bits as u32).to_le_bytes());
        } else {
            let place = self.place(operand);
            self.between(group, register, place);
        }
    }

    fn between(&mut self, group: u8, register: u8, place: Place) {
        self.assembler.legacy(&[group << 3 | 3], false, register, place);
    }

    fn move_if(&mut self, condition: u8, register: u8, source: u8) {
        self.assembler.legacy(&[0x0f, 0x40 | condition], false, register, Place::Register(source));
    }

    /// Sets `output` to all ones if the flags meet `condition`, and otherwise to zero.
    pub(super) fn truth(&mut self, output: Operand, condition: u8) {
        let result = self.machine(output).unwrap_or(RAX);
        if condition == BELOW {
            self.between(SUBTRACT_BORROWING, result, Place::Register(result));
        } else {
            self.load_general(result, Operand::Constant(0));
            self.load_general(RDX, Operand::Constant(u64::MAX));
            self.move_if(condition, result, RDX);
        }
        self.keep_general(output, result);
    }

    /// Sets the flags, and returns the condition under which the test holds.
    pub(super) fn test(&mut self, test: Test, a: Operand, b: Operand) -> u8 {
        if test == Test::Any {
            self.test_mask(a);
            return NOT_EQUAL;
        }
        let a = self.in_general(a, RAX);
        self.arithmetic(COMPARE, a, b);
        if test == Test::Less { BELOW } else { EQUAL }
    }

    pub(super) fn scalar(&mut self, op: Op, output: Operand, [a, b, c]: [Operand; 3]) {
        // The result is built in its own register unless `b` still has to be read from there.
        let read_later = b.register().and_then(|register| self.machine(Operand::Register(register)));
        let mut result = self.machine(output).filter(|&own| Some(own) != read_later).unwrap_or(RAX);
        match (op, self.machine(a), b) {
            (Op::IntLess | Op::IntEqual, ..) => {
                let holds = self.test(if op == Op::IntLess { Test::Less } else { Test::Equal }, a, b);
                return self.truth(output, holds);
            }
            (Op::Copy, Some(own), _) => result = own,
            (Op::IntAdd, Some(base), Operand::Constant(bits)) => {
                self.assembler.legacy(
                    &[0x8d],
                    false,
                    result,
                    Place::Memory { base, index: None, displacement: bits as i32 },
                );
            }
            (Op::IntMultiply, _, Operand::Constant(bits)) if !bits.is_power_of_two() => {
                let place = self.place(a);
                self.assembler.legacy(&[0x69], false, result, place);
                self.assembler.bytes(&(bits as u32).to_le_bytes());
            }
            (Op::Select, ..) => {
                result = RAX;
                self.load_general(RAX, c);
                let accepted = self.in_general(b, RDX);
                let condition = self.in_general(a, RCX);
                self.arithmetic(COMPARE, condition, Operand::Constant(0));
                self.move_if(NOT_EQUAL, RAX, accepted);
            }
            (Op::IntDivide, ..) => {
                result = RAX;
                self.load_general(RAX, a);
                let divisor = self.in_general(b, RCX);
                self.divide(Place::Register(divisor));
            }
            _ => {
                self.load_general(result, a);
                self.update(op, result, b);
            }
        }
        self.keep_general(output, result);
    }

    /// `result = op(result, b)`.
    fn update(&mut self, op: Op, result: u8, b: Operand) {
        let (own, direction) = (Place::Register(result), if op == Op::ShiftRight { 5 } else { 4 });
        match (op, b) {
            (Op::Copy, _) => {}
            (Op::IntAdd, _) => self.arithmetic(ADD, result, b),
            (Op::IntSubtract, _) => self.arithmetic(SUBTRACT, result, b),
            (Op::And, _) => self.arithmetic(AND, result, b),
            (Op::Or, _) => self.arithmetic(OR, result, b),
            (Op::Xor, _) => self.arithmetic(XOR, result, b),
            (Op::AndNot, _) => {
                self.arithmetic(XOR, result, Operand::Constant(u64::MAX));
                self.arithmetic(AND, result, b);
            }
            (Op::IntMultiply | Op::ShiftLeft | Op::ShiftRight, Operand::Constant(bits)) => {
                self.assembler.legacy(&[0xc1], false, direction, own);
                self.assembler.bytes(&[if op == Op::IntMultiply { bits.trailing_zeros() as u8 } else { bits as u8 }]);
            }
            (Op::ShiftLeft | Op::ShiftRight, _) => {
                self.load_general(RCX, b);
                self.assembler.legacy(&[0xd3], false, direction, own);
            }
            (Op::IntMultiply, _) => {
                let place = self.place(b);
                self.assembler.legacy(&[0x0f, 0xaf], false, result, place);
            }
            (Op::IntMinimum | Op::IntMaximum, _) => {
                let other = self.in_general(b, RDX);
                self.between(COMPARE, result, Place::Register(other));
                self.move_if(if op == Op::IntMinimum { ABOVE } else { BELOW }, result, other);
            }
            _ => unreachable!("{op:?} has no scalar form"),
        }
    }

    /// `eax /= divisor`.
    fn divide(&mut self, divisor: Place) {
        self.between(XOR, RDX, Place::Register(RDX));
        self.assembler.legacy(&[0xf7], false, 6, divisor);
    }

    /// Repeats `body` with `rcx` at each lane and `eax` holding that lane of the first staging slot. It is given a
    /// label for going on to the next lane.
    fn each_lane(&mut self, body: impl FnOnce(&mut Self, u32)) {
        let (start, next) = (self.assembler.new_label(), self.assembler.new_label());
        self.between(XOR, RCX, Place::Register(RCX));
        self.assembler.bind(start);
        self.assembler.legacy(LOAD, false, RAX, self.below(0, Some(RCX)));
        body(self, next);
        self.assembler.bind(next);
        self.arithmetic(ADD, RCX, Operand::Constant(1));
        self.arithmetic(COMPARE, RCX, Operand::Constant(self.lanes as u64));
        self.assembler.jump(Some(BELOW), start);
    }

    /// Divides the first staging slot by the second, into the second.
    pub(super) fn divide_lanes(&mut self) {
        self.each_lane(|own, _| {
            own.divide(own.below(1, Some(RCX)));
            own.assembler.legacy(STORE, false, RAX, own.below(1, Some(RCX)));
        });
    }

    /// Copies lanes between the second staging slot and memory, at the indices in the first that are not negative.
    pub(super) fn copy_lanes(&mut self, space: Space, offset: u32, to_memory: bool) {
        self.each_lane(|own, next| {
            own.arithmetic(COMPARE, RAX, Operand::Constant(0));
            own.assembler.jump(Some(NEGATIVE), next);
            if space != Space::Shared {
                own.between(ADD, RAX, Place::Register(RCX));
            }
            let (memory, staged) = (own.address(space, Some(RAX), offset), own.below(1, Some(RCX)));
            let ((source, target), wide) =
                (if to_memory { (staged, memory) } else { (memory, staged) }, own.is_double());
            own.assembler.legacy(LOAD, wide, RDX, source);
            own.assembler.legacy(STORE, wide, RDX, target);
        });
    }
}
