//! Scalar instructions. Each writes 32 bits and clears the rest, so its result can fill a lane of 64.

use super::encode::{BELOW, EQUAL, NOT_EQUAL, Width, ZERO};
use super::{Emitter, SCRATCH};
use crate::exec::cpu::bytecode::{Operand, Test};
use crate::exec::cpu::op::Op;

const ADD_IMMEDIATE: u32 = 0x1100_0000;
const OR: u32 = 0x2a00_0000;
/// `first | second << 32`, in 64 bits.
const JOIN_HALVES: u32 = 0xaa00_8000;
const AND_NOT: u32 = 0x0a20_0000;
const COMPARE: u32 = 0x6b00_0000;
pub(super) const DIVIDE: u32 = 0x1ac0_0800;
/// These give their first operand if the condition holds; otherwise the second, or its complement.
const CHOOSE: u32 = 0x1a80_0000;
const CHOOSE_OR_INVERT: u32 = 0x5a80_0000;

fn opcode(op: Op) -> u32 {
    match op {
        Op::IntAdd => 0x0b00_0000,
        Op::IntSubtract => 0x4b00_0000,
        Op::IntMultiply => 0x1b00_7c00,
        Op::IntDivide => DIVIDE,
        Op::ShiftLeft => 0x1ac0_2000,
        Op::ShiftRight => 0x1ac0_2400,
        Op::And => 0x0a00_0000,
        Op::Or => OR,
        Op::Xor => 0x4a00_0000,
        _ => unreachable!("{op:?} has no scalar form"),
    }
}

impl Emitter<'_> {
    /// A register that holds the operand: its own, or else `scratch`.
    pub(super) fn in_general(&mut self, operand: Operand, scratch: u8) -> u8 {
        match (self.machine(operand), operand) {
            (Some(own), _) => return own,
            (_, Operand::Constant(bits)) => self.assembler.set(scratch, bits as u32),
            _ => {
                let place = self.place(operand);
                self.assembler.load(Width::Word, scratch, place);
            }
        }
        scratch
    }

    /// Reads the 32 bits at an absolute address.
    pub(super) fn read_word(&mut self, output: Operand, address: u64) {
        let result = self.machine(output).unwrap_or(SCRATCH);
        self.assembler.set(SCRATCH, address as u32);
        self.assembler.set(SCRATCH + 1, (address >> 32) as u32);
        self.assembler.emit(JOIN_HALVES, SCRATCH, SCRATCH, SCRATCH + 1);
        self.assembler.load(Width::Word, result, (SCRATCH, 0));
        self.keep(output, Width::Word, result);
    }

    pub(super) fn compare(&mut self, a: u8, b: u8) {
        self.assembler.emit(COMPARE, ZERO, a, b);
    }

    fn choose(&mut self, opcode: u32, condition: u8, [result, a, b]: [u8; 3]) {
        self.assembler.emit(opcode | u32::from(condition) << 12, result, a, b);
    }

    /// Sets the flags, and returns the condition under which the test holds.
    pub(super) fn test(&mut self, test: Test, a: Operand, b: Operand) -> u8 {
        if test == Test::Any {
            self.greatest_word(SCRATCH, a);
            self.compare(SCRATCH, ZERO);
            return NOT_EQUAL;
        }
        let (a, b) = (self.in_general(a, SCRATCH), self.in_general(b, SCRATCH + 1));
        self.compare(a, b);
        if test == Test::Less { BELOW } else { EQUAL }
    }

    pub(super) fn scalar(&mut self, op: Op, output: Operand, [a, b, c]: [Operand; 3]) {
        let result = self.machine(output).unwrap_or(SCRATCH);
        match (op, b) {
            (Op::Copy, _) => {
                let source = self.in_general(a, result);
                if source != result {
                    self.assembler.emit(OR, result, ZERO, source);
                }
            }
            (Op::IntLess | Op::IntEqual, _) => {
                let holds = self.test(if op == Op::IntLess { Test::Less } else { Test::Equal }, a, b);
                self.choose(CHOOSE_OR_INVERT, holds ^ 1, [result, ZERO, ZERO]);
            }
            (Op::IntAdd, Operand::Constant(small @ ..0x1000)) => {
                let a = self.in_general(a, SCRATCH);
                self.assembler.emit(ADD_IMMEDIATE | (small as u32) << 10, result, a, 0);
            }
            _ => {
                let (a, b) = (self.in_general(a, SCRATCH), self.in_general(b, SCRATCH + 1));
                match op {
                    Op::Select => {
                        let c = self.in_general(c, SCRATCH + 2);
                        self.compare(a, ZERO);
                        self.choose(CHOOSE, NOT_EQUAL, [result, b, c]);
                    }
                    Op::IntMinimum | Op::IntMaximum => {
                        self.compare(a, b);
                        self.choose(CHOOSE, BELOW ^ u8::from(op == Op::IntMaximum), [result, a, b]);
                    }
                    Op::AndNot => self.assembler.emit(AND_NOT, result, b, a),
                    _ => self.assembler.emit(opcode(op), result, a, b),
                }
            }
        }
        self.keep(output, Width::Word, result);
    }
}
