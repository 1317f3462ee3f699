//! Vector instructions. Those on integers work on 32 bits, and leave zero the upper half of a lane of 64.

use super::encode::{EQUAL, LOADS, Width, ZERO};
use super::{ADDRESS, Emitter, SCRATCH, VECTOR_BYTES, pointer, scalars};
use crate::exec::cpu::bytecode::{Class, Operand};
use crate::exec::cpu::op::Op;
use crate::exec::cpu::ssa::Space;

/// Scratch registers: one for each operand from here, and one for a result.
const OPERANDS: u8 = 28;
const RESULT: u8 = 31;

/// The bit that makes an instruction on reals, or a comparison, take lanes of 64 bits.
const DOUBLE: u32 = 1 << 22;
const GREATER: u32 = 0x6ea0_e400;
const NEGATE: u32 = 0x6ea0_f800;
const ADD_PRODUCT: u32 = 0x4e20_cc00;
const SUBTRACT_PRODUCT: u32 = 0x4ea0_cc00;

const OR: u32 = 0x4ea0_1c00;
const NOT: u32 = 0x6e20_5800;
/// Each overwrites one of a choice's operands: the mask, what it rejects, or what it accepts.
const SELECT: u32 = 0x6e60_1c00;
const INSERT_IF: u32 = 0x6ea0_1c00;
const INSERT_UNLESS: u32 = 0x6ee0_1c00;

const NEGATE_WORDS: u32 = 0x6ea0_b800;
const SHIFT_BY: u32 = 0x6ea0_4400;
const SHIFT_LEFT: u32 = 0x4f00_5400;
const SHIFT_RIGHT: u32 = 0x6f00_0400;
const GREATEST_WORD: u32 = 0x6eb0_a800;

/// Between a general register and one lane, or all lanes.
const FROM_LANE: u32 = 0x0e00_3c00;
const TO_LANE: u32 = 0x4e00_1c00;
const TO_ALL: u32 = 0x4e00_0c00;
const LOAD_TO_ALL: u32 = 0x4d40_c000;
/// Stores a general register at a pointer plus a scaled index.
const STORE_INDEXED: u32 = 0x3820_5800;

/// How an instruction names a lane.
fn lane_field(width: Width, lane: usize) -> u8 {
    ((2 * lane + 1) * width.bytes()) as u8
}

impl Emitter<'_> {
    fn sized(&self, opcode: u32) -> u32 {
        if self.lane == Width::Double { opcode | DOUBLE } else { opcode }
    }

    /// A register that holds the operand: its own, or else `scratch`.
    fn in_vector(&mut self, operand: Operand, scratch: u8) -> u8 {
        if let Some(own) = self.machine(operand) {
            return own;
        }
        let (base, offset) = self.place(operand);
        if matches!(operand, Operand::Memory { space: Space::Shared, .. }) {
            let address = if offset == 0 { base } else { ADDRESS };
            self.assembler.step(address, base, offset);
            self.assembler.emit(LOAD_TO_ALL | (self.lane as u32) << 10, scratch, address, 0);
        } else {
            self.assembler.load(Width::Vector, scratch, (base, offset));
        }
        scratch
    }

    fn in_vectors<const N: usize>(&mut self, operands: [Operand; N]) -> [u8; N] {
        std::array::from_fn(|at| self.in_vector(operands[at], OPERANDS + at as u8))
    }

    fn copy(&mut self, to: u8, from: u8) {
        if to != from {
            self.assembler.emit(OR, to, from, from);
        }
    }

    /// Moves a result from wherever it was computed to its home.
    fn keep_vector(&mut self, output: Operand, register: u8) {
        self.copy(self.machine(output).unwrap_or(register), register);
        self.keep(output, Width::Vector, register);
    }

    pub(super) fn compute(&mut self, op: Op, output: Operand, [a, b, c]: [Operand; 3]) {
        let wanted = self.machine(output).unwrap_or(RESULT);
        let (bits, mantissa) = if self.lane == Width::Double { (64, 52) } else { (32, 23) };
        let result = match (op, b) {
            (Op::Copy, _) => self.in_vector(a, wanted),
            (Op::MultiplyAdd | Op::MultiplySubtract | Op::SubtractProduct, _) => self.fused(op, wanted, [a, b, c]),
            (Op::Select, _) => {
                let inputs = self.in_vectors([a, b, c]);
                self.select(wanted, inputs)
            }
            (Op::Host, _) => {
                let arguments = self.in_vectors([a, b]);
                self.call_host(wanted, arguments, c)
            }
            (Op::SquareRoot, _) => self.unary(self.sized(0x6ea1_f800), wanted, a),
            (Op::Round, _) => self.unary(self.sized(0x4e21_8800), wanted, a),
            (Op::Floor, _) => self.unary(self.sized(0x4e21_9800), wanted, a),
            (Op::Ceiling, _) => self.unary(self.sized(0x4ea1_8800), wanted, a),
            (Op::Truncate, _) => self.unary(self.sized(0x4ea1_9800), wanted, a),
            (Op::ToReal, _) => self.unary(0x4e21_d800, wanted, a),
            (Op::ToInt, _) => self.unary(0x4ea1_b800, wanted, a),
            (Op::ShiftLeft, Operand::Constant(by @ ..32)) => self.unary(SHIFT_LEFT | (32 + by as u32) << 16, wanted, a),
            (Op::ShiftRight, Operand::Constant(by @ 1..32)) => {
                self.unary(SHIFT_RIGHT | (64 - by as u32) << 16, wanted, a)
            }
            (Op::IntoExponent, _) => self.unary(SHIFT_LEFT | (bits + mantissa) << 16, wanted, a),
            (Op::FromExponent, _) => self.unary(SHIFT_RIGHT | (2 * bits - mantissa) << 16, wanted, a),
            _ => {
                let [a, b] = self.in_vectors([a, b]);
                self.binary(op, wanted, a, b)
            }
        };
        self.keep_vector(output, result);
    }

    fn unary(&mut self, opcode: u32, result: u8, a: Operand) -> u8 {
        let a = self.in_vector(a, OPERANDS);
        self.assembler.emit(opcode, result, a, 0);
        result
    }

    /// Like the next two, it returns the register that has the result, which is `wanted` where that is free.
    fn binary(&mut self, op: Op, wanted: u8, a: u8, b: u8) -> u8 {
        let (opcode, first, second) = match op {
            Op::Add => (self.sized(0x4e20_d400), a, b),
            Op::Subtract => (self.sized(0x4ea0_d400), a, b),
            Op::Multiply => (self.sized(0x6e20_dc00), a, b),
            Op::Divide => (self.sized(0x6e20_fc00), a, b),
            Op::Equal | Op::NotEqual => (self.sized(0x4e20_e400), a, b),
            Op::Less => (self.sized(GREATER), b, a),
            Op::LessEqual => (self.sized(0x6e20_e400), b, a),
            Op::IntEqual => (self.sized(0x6ea0_8c00), a, b),
            Op::IntLess => (self.sized(0x6ea0_3400), b, a),
            Op::And => (0x4e20_1c00, a, b),
            Op::AndNot => (0x4e60_1c00, b, a),
            Op::Or => (OR, a, b),
            Op::Xor => (0x6e20_1c00, a, b),
            Op::IntAdd => (0x4ea0_8400, a, b),
            Op::IntSubtract => (0x6ea0_8400, a, b),
            Op::IntMultiply => (0x4ea0_9c00, a, b),
            Op::IntMinimum => (0x6ea0_6c00, a, b),
            Op::IntMaximum => (0x6ea0_6400, a, b),
            Op::ShiftLeft => (SHIFT_BY, a, b),
            Op::ShiftRight => {
                self.assembler.emit(NEGATE_WORDS, RESULT, b, 0);
                (SHIFT_BY, a, RESULT)
            }
            // Arm's own minimum and maximum treat NaN otherwise.
            Op::Minimum | Op::Maximum => {
                let mask = if wanted == a || wanted == b { RESULT } else { wanted };
                let (larger, smaller) = if op == Op::Maximum { (a, b) } else { (b, a) };
                self.assembler.emit(self.sized(GREATER), mask, larger, smaller);
                return self.select(wanted, [mask, a, b]);
            }
            Op::IntDivide => return self.divide(a, b),
            _ => unreachable!("{op:?} is not an instruction of two operands"),
        };
        self.assembler.emit(opcode, wanted, first, second);
        if op == Op::NotEqual {
            self.assembler.emit(NOT, wanted, wanted, 0);
        }
        wanted
    }

    /// A multiply-add overwrites its addend.
    fn fused(&mut self, op: Op, wanted: u8, [a, b, c]: [Operand; 3]) -> u8 {
        let [a, b] = self.in_vectors([a, b]);
        let result = if wanted == a || wanted == b { RESULT } else { wanted };
        match self.in_vector(c, result) {
            c if op == Op::MultiplySubtract => self.assembler.emit(self.sized(NEGATE), result, c, 0),
            c => self.copy(result, c),
        }
        self.assembler.emit(
            self.sized(if op == Op::SubtractProduct { SUBTRACT_PRODUCT } else { ADD_PRODUCT }),
            result,
            a,
            b,
        );
        result
    }

    fn select(&mut self, wanted: u8, [mask, accept, reject]: [u8; 3]) -> u8 {
        if wanted == reject {
            self.assembler.emit(INSERT_IF, wanted, accept, mask);
        } else if wanted == accept {
            self.assembler.emit(INSERT_UNLESS, wanted, reject, mask);
        } else {
            self.copy(wanted, mask);
            self.assembler.emit(SELECT, wanted, accept, reject);
        }
        wanted
    }

    fn read_lane(&mut self, width: Width, general: u8, vector: u8, lane: usize) {
        let wide = u32::from(width == Width::Double) << 30;
        self.assembler.emit(FROM_LANE | wide, general, vector, lane_field(width, lane));
    }

    fn lanes(&self) -> std::ops::Range<usize> {
        0..VECTOR_BYTES / self.lane.bytes()
    }

    fn divide(&mut self, a: u8, b: u8) -> u8 {
        for lane in self.lanes() {
            self.read_lane(self.lane, SCRATCH, a, lane);
            self.read_lane(self.lane, SCRATCH + 1, b, lane);
            self.assembler.emit(scalars::DIVIDE, SCRATCH, SCRATCH, SCRATCH + 1);
            self.assembler.emit(TO_LANE, RESULT, SCRATCH, lane_field(self.lane, lane));
        }
        RESULT
    }

    /// Of a mask, this says whether any lane is set. Of an integer that all lanes share, it is that integer.
    pub(super) fn greatest_word(&mut self, general: u8, vector: Operand) {
        self.unary(GREATEST_WORD, RESULT, vector);
        self.read_lane(Width::Word, general, RESULT, 0);
    }

    pub(super) fn collapse(&mut self, output: Operand, input: Operand) {
        let result = self.machine(output).unwrap_or(SCRATCH);
        self.greatest_word(result, input);
        self.keep(output, Width::Word, result);
    }

    /// Copies a scalar to every lane.
    pub(super) fn spread(&mut self, class: Class, output: Operand, input: Operand) {
        let (source, result) = (self.in_general(input, SCRATCH), self.machine(output).unwrap_or(RESULT));
        let width = if class == Class::Mask { Width::Word } else { self.lane };
        self.assembler.emit(TO_ALL, result, source, lane_field(width, 0));
        self.keep_vector(output, result);
    }

    pub(super) fn store(&mut self, memory: Operand, value: Operand, mask: Operand) {
        let register = if mask == Operand::None {
            self.in_vector(value, RESULT)
        } else {
            let inputs = self.in_vectors([mask, value, memory]);
            self.select(inputs[2], inputs)
        };
        self.keep_vector(memory, register);
    }

    /// Moves the active lanes between [`RESULT`] and memory.
    fn transfer(&mut self, memory: Operand, mask: Operand, to_memory: bool) {
        let Operand::Memory { space, base: Some(base), offset } = memory else { unreachable!("a gather has indices") };
        let ([mask, indices], [value, index]) =
            (self.in_vectors([mask, Operand::Register(base)]), [SCRATCH, SCRATCH + 1]);
        for lane in self.lanes() {
            let (next, own) = (self.assembler.new_label(), if space == Space::Shared { 0 } else { lane });
            self.read_lane(self.lane, value, mask, lane);
            self.compare(value, ZERO);
            self.assembler.jump(Some(EQUAL), next);
            self.read_lane(self.lane, index, indices, lane);
            self.assembler.step(ADDRESS, pointer(space), (offset as usize + own) * self.lane.bytes());
            let store = STORE_INDEXED | (self.lane as u32) << 30;
            if to_memory {
                self.read_lane(self.lane, value, RESULT, lane);
                self.assembler.emit(store, value, ADDRESS, index);
            } else {
                self.assembler.emit(store | LOADS, value, ADDRESS, index);
                self.assembler.emit(TO_LANE, RESULT, value, lane_field(self.lane, lane));
            }
            self.assembler.bind(next);
        }
    }

    pub(super) fn gather(&mut self, output: Operand, memory: Operand, mask: Operand) {
        self.in_vector(Operand::Constant(0), RESULT);
        self.transfer(memory, mask, false);
        self.keep_vector(output, RESULT);
    }

    pub(super) fn scatter(&mut self, memory: Operand, value: Operand, mask: Operand) {
        let value = self.in_vector(value, RESULT);
        self.copy(RESULT, value);
        self.transfer(memory, mask, true);
    }
}
