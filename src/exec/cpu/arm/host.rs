//! Calls a function of the host's on each lane. The callee may change any vector register, so all are saved.

use super::encode::{Assembler, Width};
use super::{ADDRESS, Emitter, VECTOR_BYTES};
use crate::exec::cpu::bytecode::Operand;
use crate::exec::cpu::native::{ARGUMENT_BYTES, on_each_lane};

const STACK: u8 = 31;
const LINK: u8 = 30;
/// The callee keeps the general registers after these.
const GENERAL: u8 = 18;
const VECTORS: u8 = 28;

/// Where things lie on the stack, after the two arguments.
const SAVED_GENERAL: usize = 2 * ARGUMENT_BYTES;
const SAVED_VECTORS: usize = SAVED_GENERAL + 256;
const STACK_BYTES: usize = SAVED_VECTORS + VECTORS as usize * VECTOR_BYTES;

const ADD_IMMEDIATE: u32 = 0x9100_0000;
const SUBTRACT_IMMEDIATE: u32 = 0xd100_0000;
const MOVE_QUARTER: u32 = 0xf280_0000;
const CALL: u32 = 0xd63f_0000;

impl Emitter<'_> {
    pub(super) fn call_host(&mut self, result: u8, arguments: [u8; 2], number: Operand) -> u8 {
        let Operand::Constant(number) = number else { unreachable!("a function's number is a constant") };
        self.assembler.emit(SUBTRACT_IMMEDIATE | (STACK_BYTES as u32) << 10, STACK, STACK, 0);
        self.assembler.store(Width::Vector, arguments[0], (STACK, 0));
        self.assembler.store(Width::Vector, arguments[1], (STACK, ARGUMENT_BYTES));
        self.move_registers(Assembler::store);

        self.assembler.emit(ADD_IMMEDIATE, 0, STACK, 0);
        self.assembler.set(1, number as u32);
        self.assembler.set(2, (VECTOR_BYTES / self.lane.bytes()) as u32);
        for quarter in 0..4 {
            let bits = (on_each_lane as *const () as u64 >> (16 * quarter)) as u32 & 0xffff;
            self.assembler.emit(MOVE_QUARTER | quarter << 21 | bits << 5, ADDRESS, 0, 0);
        }
        self.assembler.emit(CALL, 0, ADDRESS, 0);

        self.move_registers(Assembler::load);
        self.assembler.load(Width::Vector, result, (STACK, 0));
        self.assembler.emit(ADD_IMMEDIATE | (STACK_BYTES as u32) << 10, STACK, STACK, 0);
        result
    }

    fn move_registers(&mut self, access: fn(&mut Assembler, Width, u8, (u8, usize))) {
        for register in (0..GENERAL).chain([LINK]) {
            access(&mut self.assembler, Width::Double, register, (STACK, SAVED_GENERAL + 8 * usize::from(register)));
        }
        for register in 0..VECTORS {
            let offset = SAVED_VECTORS + VECTOR_BYTES * usize::from(register);
            access(&mut self.assembler, Width::Vector, register, (STACK, offset));
        }
    }
}
