//! Vector instructions. Scratch register 0 is for the result, 1 and 2 for operands that are in memory.

use super::Emitter;
use super::encode::{Extras, Opcode, Place};
use super::host::Direction;
use super::masks::predicate;
use crate::exec::cpu::bytecode::Operand;
use crate::exec::cpu::op::Op;
use crate::exec::cpu::ssa::Space;

const LOAD: u8 = 0x10;
const STORE: u8 = 0x11;

/// An instruction on 32-bit integers. In a lane of 64 bits it leaves the upper half zero.
pub(super) fn integer(map: u8, byte: u8) -> Opcode {
    Opcode { prefix: 1, map, byte, wide: false }
}

pub(super) fn with_immediate(immediate: u8) -> Extras {
    Extras { immediate: Some(immediate), ..Extras::default() }
}

impl Emitter<'_> {
    pub(super) fn is_double(&self) -> bool {
        self.assembler.lane_bytes == 8
    }

    /// One of the original instructions on reals, whose prefix gives the precision.
    pub(super) fn real(&self, byte: u8) -> Opcode {
        Opcode { prefix: self.is_double().into(), map: 1, byte, wide: self.is_double() }
    }

    /// A later instruction, whose W bit gives it.
    fn sized(&self, map: u8, byte: u8) -> Opcode {
        Opcode { wide: self.is_double(), ..integer(map, byte) }
    }

    pub(super) fn scratch(&self, number: u8) -> u8 {
        number + if self.assembler.evex { 29 } else { 13 }
    }

    /// The register in which to compute `output`.
    pub(super) fn result(&self, output: Operand) -> u8 {
        self.machine(output).unwrap_or(self.scratch(0))
    }

    /// Whether memory holds only one lane of the operand.
    fn is_single(&self, operand: Operand) -> bool {
        match operand {
            Operand::Constant(_) | Operand::None => self.assembler.evex,
            Operand::Memory { space, .. } => space == Space::Shared,
            Operand::Register(_) => false,
        }
    }

    fn load_vector(&mut self, register: u8, operand: Operand) {
        if self.machine(operand) == Some(register) {
            return;
        }
        let (place, single) = (self.place(operand), self.is_single(operand));
        let broadcast =
            Opcode { wide: self.is_double() && self.assembler.evex, ..integer(2, 0x18 + u8::from(self.is_double())) };
        self.assembler.vector(
            if single { broadcast } else { self.real(LOAD) },
            register,
            0,
            place,
            Extras { single, ..Extras::default() },
        );
    }

    /// A register that holds the operand: its own, or else that scratch register.
    pub(super) fn in_vector(&mut self, operand: Operand, scratch: u8) -> u8 {
        let register = self.machine(operand).unwrap_or(self.scratch(scratch));
        self.load_vector(register, operand);
        register
    }

    pub(super) fn move_vector(&mut self, direction: Direction, register: u8, place: Place) {
        let byte = if direction == Direction::Save { STORE } else { LOAD };
        self.assembler.vector(self.real(byte), register, 0, place, Extras::default());
    }

    fn write(&mut self, place: Place, register: u8) {
        self.move_vector(Direction::Save, register, place);
    }

    pub(super) fn keep_vector(&mut self, output: Operand, register: u8) {
        if self.machine(output).is_none() {
            let place = self.place(output);
            self.write(place, register);
        }
    }

    /// An instruction whose last operand is used where it lies, if the encoding allows.
    pub(super) fn with_operand(&mut self, opcode: Opcode, register: u8, second: u8, last: Operand, extras: Extras) {
        let single = self.is_single(last);
        let broadcast = single && self.assembler.evex && opcode.wide == self.is_double();
        let place = if single && !broadcast { Place::Register(self.in_vector(last, 2)) } else { self.place(last) };
        self.assembler.vector(opcode, register, second, place, Extras { broadcast, ..extras });
    }

    pub(super) fn binary(&mut self, opcode: Opcode, result: u8, a: Operand, b: Operand, extras: Extras) {
        let a = self.in_vector(a, 1);
        self.with_operand(opcode, result, a, b, extras);
    }

    pub(super) fn compute(&mut self, op: Op, output: Operand, [mut a, mut b, c]: [Operand; 3]) {
        let (mut result, plain) = (self.result(output), Extras::default());
        if op.is_commutative() && self.machine(a).is_none() && self.machine(b).is_some() {
            std::mem::swap(&mut a, &mut b);
        }
        let mantissa = if self.is_double() { 52 } else { 23 };
        match (op, b) {
            (Op::Copy, _) if self.machine(output).is_none() => result = self.in_vector(a, 0),
            (Op::Copy, _) => self.load_vector(result, a),
            (Op::MultiplyAdd, _) => self.fused(0x98, result, [a, b, c]),
            (Op::MultiplySubtract, _) => self.fused(0x9a, result, [a, b, c]),
            (Op::SubtractProduct, _) => self.fused(0x9c, result, [a, b, c]),
            (Op::Select, _) => self.select(result, [a, b, c]),
            (Op::Host, _) => self.call_host(result, [a, b, c]),
            (Op::SquareRoot, _) => self.with_operand(self.real(0x51), result, 0, a, plain),
            (Op::Exponent, _) => self.with_operand(self.sized(2, 0x42), result, 0, a, plain),
            (Op::ToReal, _) => self.with_operand(self.real(0x5b), result, 0, a, plain),
            (Op::ToInt, _) => self.with_operand(Opcode { prefix: 2, ..self.real(0x5b) }, result, 0, a, plain),
            (Op::Round, _) => self.round(result, a, 0),
            (Op::Floor, _) => self.round(result, a, 1),
            (Op::Ceiling, _) => self.round(result, a, 2),
            (Op::Truncate, _) => self.round(result, a, 3),
            (Op::ShiftLeft | Op::ShiftRight, Operand::Constant(count)) => {
                self.shift(op == Op::ShiftLeft, false, result, a, count as u8)
            }
            (Op::IntoExponent | Op::FromExponent, _) => {
                self.shift(op == Op::IntoExponent, self.is_double(), result, a, mantissa)
            }
            (Op::IntEqual | Op::IntLess, _) => self.compare_integers(op, result, a, b),
            (Op::IntDivide, _) => {
                self.stage(0, a);
                self.stage(1, b);
                self.divide_lanes();
                self.unstage(result);
            }
            _ => self.binary(self.opcode(op), result, a, b, predicate(op).map_or(plain, with_immediate)),
        }
        self.keep_vector(output, result);
    }

    fn opcode(&self, op: Op) -> Opcode {
        match op {
            Op::And => self.real(0x54),
            Op::AndNot => self.real(0x55),
            Op::Or => self.real(0x56),
            Op::Xor => self.real(0x57),
            Op::Add => self.real(0x58),
            Op::Multiply => self.real(0x59),
            Op::Subtract => self.real(0x5c),
            Op::Minimum => self.real(0x5d),
            Op::Divide => self.real(0x5e),
            Op::Maximum => self.real(0x5f),
            Op::Equal | Op::NotEqual | Op::Less | Op::LessEqual => self.real(0xc2),
            Op::Scale => self.sized(2, 0x2c),
            Op::IntAdd => integer(1, 0xfe),
            Op::IntSubtract => integer(1, 0xfa),
            Op::IntMultiply => integer(2, 0x40),
            Op::IntMinimum => integer(2, 0x3b),
            Op::IntMaximum => integer(2, 0x3f),
            Op::ShiftLeft => integer(2, 0x47),
            Op::ShiftRight => integer(2, 0x45),
            _ => unreachable!("{op:?} is not a plain instruction of two operands"),
        }
    }

    fn round(&mut self, result: u8, a: Operand, mode: u8) {
        self.with_operand(self.sized(3, 8 + u8::from(self.is_double())), result, 0, a, with_immediate(8 | mode));
    }

    fn shift(&mut self, left: bool, wide: bool, result: u8, a: Operand, count: u8) {
        let (opcode, a) = (Opcode { wide, ..integer(1, 0x72 + u8::from(wide)) }, Place::Register(self.in_vector(a, 1)));
        self.assembler.vector(opcode, if left { 6 } else { 2 }, result, a, with_immediate(count));
    }

    /// A multiply-add overwrites one of its operands. `byte` is the form 132; 213 and 231 follow in steps of 16.
    fn fused(&mut self, byte: u8, result: u8, inputs: [Operand; 3]) {
        let homes = inputs.map(|input| self.machine(input));
        let find = |wanted| [2, 0, 1].into_iter().find(|&index| homes[index] == wanted);
        let overwritten = find(Some(result)).or(find(None)).unwrap_or(2);
        self.load_vector(result, inputs[overwritten]);
        let (form, second, last) = match overwritten {
            2 if homes[0].is_some() => (0x20, 0, 1),
            2 => (0x20, 1, 0),
            factor if homes[2].is_some() => (0, 2, 1 - factor),
            factor => (0x10, 1 - factor, 2),
        };
        self.binary(self.sized(2, byte + form), result, inputs[second], inputs[last], Extras::default());
    }

    fn select(&mut self, result: u8, [condition, accept, reject]: [Operand; 3]) {
        if self.assembler.evex {
            let extras = Extras { mask: self.in_mask(condition), ..Extras::default() };
            self.binary(self.sized(2, 0x65), result, reject, accept, extras);
        } else {
            let extras = with_immediate(self.in_vector(condition, 0) << 4);
            self.binary(integer(3, 0x4a), result, reject, accept, extras);
        }
    }

    pub(super) fn store(&mut self, memory: Operand, value: Operand, mask: Operand) {
        // A blend and a whole store, unlike a masked store, can be forwarded to the next load.
        let register = if mask == Operand::None {
            self.in_vector(value, 0)
        } else {
            self.select(self.scratch(0), [mask, value, memory]);
            self.scratch(0)
        };
        self.keep_vector(memory, register);
    }

    fn stage(&mut self, slot: usize, operand: Operand) {
        let register = self.in_vector(operand, 0);
        self.write(self.below(slot, None), register);
    }

    fn unstage(&mut self, result: u8) {
        self.move_vector(Direction::Restore, result, self.below(1, None));
    }

    /// Moves the active lanes between the second staging slot and memory.
    fn transfer(&mut self, memory: Operand, mask: Operand, to_memory: bool) {
        let Operand::Memory { space, base: Some(base), offset } = memory else { unreachable!("a gather has indices") };
        self.select(self.scratch(0), [mask, Operand::Register(base), Operand::Constant(u64::MAX)]);
        self.write(self.below(0, None), self.scratch(0));
        self.copy_lanes(space, offset, to_memory);
    }

    pub(super) fn gather(&mut self, output: Operand, memory: Operand, mask: Operand) {
        self.stage(1, Operand::Constant(0));
        self.transfer(memory, mask, false);
        self.unstage(self.result(output));
        self.keep_vector(output, self.result(output));
    }

    pub(super) fn scatter(&mut self, memory: Operand, value: Operand, mask: Operand) {
        self.stage(1, value);
        self.transfer(memory, mask, true);
    }
}
