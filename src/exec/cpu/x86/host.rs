//! Calls a function of the host's on each lane. The callee may change any vector or mask register, so all are saved.

use super::encode::Place;
use super::{Emitter, RAX, RDI, RDX, RSI};
use crate::exec::cpu::bytecode::Operand;
use crate::exec::cpu::native::{ARGUMENT_BYTES, on_each_lane};

const RSP: u8 = 4;
/// The general registers that we use and the callee need not keep. The last holds the stack pointer from before.
const GENERAL: [u8; 7] = [RDI, RSI, 8, 9, 10, 11, RAX];
const MASKS: std::ops::Range<u8> = 1..7;

/// Where things lie on the stack, after the two arguments.
const SAVED_GENERAL: usize = 2 * ARGUMENT_BYTES;
const SAVED_MASKS: usize = SAVED_GENERAL + 64;
const SAVED_VECTORS: usize = SAVED_MASKS + 64;
/// It is under a page, so the stack needs no probing.
const STACK_BYTES: u32 = SAVED_VECTORS as u32 + 32 * 64;

const LOAD: u8 = 0x8b;
const STORE: u8 = 0x89;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Save,
    Restore,
}

fn on_stack(offset: usize) -> Place {
    Place::Memory { base: RSP, index: None, displacement: offset as i32 }
}

impl Emitter<'_> {
    pub(super) fn call_host(&mut self, result: u8, [a, b, number]: [Operand; 3]) {
        let arguments = [self.in_vector(a, 1), self.in_vector(b, 2)];
        // mov rax, rsp; sub rsp, STACK_BYTES; and rsp, -64
        self.assembler.bytes(&[0x48, 0x89, 0xe0, 0x48, 0x81, 0xec]);
        self.assembler.bytes(&STACK_BYTES.to_le_bytes());
        self.assembler.bytes(&[0x48, 0x83, 0xe4, 0xc0]);
        self.move_vector(Direction::Save, arguments[0], on_stack(0));
        self.move_vector(Direction::Save, arguments[1], on_stack(ARGUMENT_BYTES));
        self.move_registers(Direction::Save);

        self.assembler.legacy(&[LOAD], true, RDI, Place::Register(RSP));
        self.load_general(RSI, number);
        self.load_general(RDX, Operand::Constant(self.lanes as u64));
        // vzeroupper; mov rax, on_each_lane; call rax
        self.assembler.bytes(&[0xc5, 0xf8, 0x77, 0x48, 0xb8]);
        self.assembler.bytes(&(on_each_lane as *const () as u64).to_le_bytes());
        self.assembler.bytes(&[0xff, 0xd0]);

        self.move_registers(Direction::Restore);
        self.move_vector(Direction::Restore, result, on_stack(0));
        self.assembler.legacy(&[LOAD], true, RSP, Place::Register(RAX));
    }

    fn move_registers(&mut self, direction: Direction) {
        let opcode = if direction == Direction::Save { STORE } else { LOAD };
        for (at, register) in GENERAL.into_iter().enumerate() {
            self.assembler.legacy(&[opcode], true, register, on_stack(SAVED_GENERAL + 8 * at));
        }
        if self.assembler.evex {
            MASKS.for_each(|mask| self.move_mask(direction, mask, on_stack(SAVED_MASKS + 8 * usize::from(mask))));
        }
        for register in 0..self.scratch(0) {
            self.move_vector(direction, register, on_stack(SAVED_VECTORS + 64 * usize::from(register)));
        }
    }
}
