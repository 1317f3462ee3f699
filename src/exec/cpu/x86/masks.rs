//! Comparisons and masks, which AVX-512 keeps in registers of their own and AVX2 in vectors.

use super::encode::{Extras, NOT_EQUAL, Opcode, Place};
use super::host::Direction;
use super::vectors::{integer, with_immediate};
use super::{Emitter, RAX};
use crate::exec::cpu::bytecode::{Class, Operand};
use crate::exec::cpu::op::Op;

/// `k0` cannot mask an instruction, so it is only ever the second scratch register.
const SCRATCH: u8 = 7;
const SECOND_SCRATCH: u8 = 0;

const LOAD: u8 = 0x90;
const STORE: u8 = 0x91;
const FROM_GENERAL: u8 = 0x92;
const TEST: u8 = 0x98;
const XNOR: u8 = 0x46;
const XOR: u8 = 0x47;

/// The predicate of a comparison, in the numbering that reals and integers share.
pub(super) fn predicate(op: Op) -> Option<u8> {
    match op {
        Op::Equal | Op::IntEqual => Some(0),
        Op::Less | Op::IntLess => Some(1),
        Op::LessEqual => Some(2),
        Op::NotEqual => Some(4),
        _ => None,
    }
}

impl Emitter<'_> {
    /// An instruction on masks of 16 bits, or of 8 for doubles.
    fn on_masks(&mut self, byte: u8, register: u8, second: Option<u8>, place: Place) {
        let opcode = Opcode { prefix: self.is_double().into(), map: 1, byte, wide: false };
        self.assembler.vex(
            opcode,
            register,
            second.unwrap_or(0),
            place,
            Extras { short: second.is_none(), ..Extras::default() },
        );
    }

    pub(super) fn move_mask(&mut self, direction: Direction, register: u8, place: Place) {
        self.on_masks(if direction == Direction::Save { STORE } else { LOAD }, register, None, place);
    }

    fn load_mask(&mut self, register: u8, operand: Operand) {
        if let Operand::Constant(bits) = operand {
            self.on_masks(
                if bits == 0 { XOR } else { XNOR },
                register,
                Some(SECOND_SCRATCH),
                Place::Register(SECOND_SCRATCH),
            );
        } else if self.machine(operand) != Some(register) {
            let place = self.place(operand);
            self.on_masks(LOAD, register, None, place);
        }
    }

    /// A mask register that holds the operand and can mask an instruction.
    pub(super) fn in_mask(&mut self, operand: Operand) -> u8 {
        let register = self.machine(operand).unwrap_or(SCRATCH);
        self.load_mask(register, operand);
        register
    }

    fn keep_mask(&mut self, output: Operand, register: u8) {
        if self.machine(output).is_none() {
            let place = self.place(output);
            self.on_masks(STORE, register, None, place);
        }
    }

    /// An operation whose result is an AVX-512 mask.
    pub(super) fn mask(&mut self, op: Op, output: Operand, [a, b, _]: [Operand; 3]) {
        let result = self.machine(output).unwrap_or(SCRATCH);
        match (op, predicate(op)) {
            (Op::IntEqual | Op::IntLess, Some(predicate)) => {
                self.binary(
                    Opcode { wide: self.is_double(), ..integer(3, 0x1e) },
                    result,
                    a,
                    b,
                    with_immediate(predicate),
                );
            }
            (_, Some(predicate)) => self.binary(self.real(0xc2), result, a, b, with_immediate(predicate)),
            (Op::Copy, _) => self.load_mask(result, a),
            _ => {
                let (first, second) = (self.in_mask(a), self.machine(b).unwrap_or(SECOND_SCRATCH));
                self.load_mask(second, b);
                let byte = match op {
                    Op::And => 0x41,
                    Op::AndNot => 0x42,
                    Op::Or => 0x45,
                    _ => XOR,
                };
                self.on_masks(byte, result, Some(first), Place::Register(second));
            }
        }
        self.keep_mask(output, result);
    }

    /// An integer comparison whose result is an AVX2 mask. AVX2 compares only signed integers.
    pub(super) fn compare_integers(&mut self, op: Op, result: u8, a: Operand, b: Operand) {
        let (plain, equal) = (Extras::default(), integer(1, 0x76));
        match (op, self.is_double()) {
            (Op::IntEqual, false) => self.binary(equal, result, a, b, plain),
            (Op::IntEqual, true) => self.binary(integer(2, 0x29), result, a, b, plain),
            (_, true) => self.binary(integer(2, 0x37), result, b, a, plain),
            (_, false) => {
                // a < b unless a is their maximum.
                let (a, larger) = (self.in_vector(a, 1), self.scratch(2));
                self.with_operand(integer(2, 0x3f), larger, a, b, plain);
                self.assembler.vector(equal, result, a, Place::Register(larger), plain);
                self.with_operand(self.real(0x57), result, result, Operand::Constant(u64::MAX), plain);
            }
        }
    }

    /// Clears the zero flag if any lane is set.
    pub(super) fn test_mask(&mut self, mask: Operand) {
        if self.assembler.evex {
            let register = self.in_mask(mask);
            self.on_masks(TEST, register, None, Place::Register(register));
        } else {
            let register = self.in_vector(mask, 0);
            self.assembler.vector(integer(2, 0x0e), register, 0, Place::Register(register), Extras::default());
        }
    }

    /// Makes a scalar of a uniform vector, or of whether any lane of a mask is set.
    pub(super) fn collapse(&mut self, output: Operand, input: Operand) {
        if input.register().is_some_and(|register| self.code.class(register) == Class::Mask) {
            self.test_mask(input);
            return self.truth(output, NOT_EQUAL);
        }
        let (vector, result) = (self.in_vector(input, 0), self.machine(output).unwrap_or(RAX));
        self.assembler.vector(
            integer(1, 0x7e),
            vector,
            0,
            Place::Register(result),
            Extras { short: true, ..Extras::default() },
        );
        self.keep_general(output, result);
    }

    /// Copies a scalar to every lane.
    pub(super) fn spread(&mut self, class: Class, output: Operand, input: Operand) {
        let source = Place::Register(self.in_general(input, RAX));
        if class == Class::Mask && self.assembler.evex {
            let result = self.machine(output).unwrap_or(SCRATCH);
            self.on_masks(FROM_GENERAL, result, None, source);
            return self.keep_mask(output, result);
        }
        let (result, plain) = (self.result(output), Extras::default());
        let wide = self.is_double() && class == Class::Vector;
        if self.assembler.evex {
            self.assembler.vector(Opcode { wide, ..integer(2, 0x7c) }, result, 0, source, plain);
        } else {
            self.assembler.vector(integer(1, 0x6e), result, 0, source, Extras { short: true, ..plain });
            self.assembler.vector(integer(2, 0x58 + u8::from(wide)), result, 0, Place::Register(result), plain);
        }
        self.keep_vector(output, result);
    }
}
