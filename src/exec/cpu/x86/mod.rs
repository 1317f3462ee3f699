//! Translates bytecode, one instruction at a time, to x86-64 machine code for AVX-512 or AVX2.
//!
//! A block is one vector register of lanes, so values stay in registers and nothing is spent on decoding.
//!
//! | Registers | Use |
//! |---|---|
//! | `rdi`, `rsi` | the shared and state spaces |
//! | `rbp` | the work space; below it lie two staging slots and then the frame |
//! | `rax`, `rdx`, `rcx` | scratch; `rcx` also holds the base of an address that has no register |
//! | `rbx`, `r8` to `r15` | scalars |
//! | the last three vector registers, `k0` and `k7` | scratch |
//! | the other vector and mask registers | vectors and masks; AVX2 keeps masks in vector registers |

mod encode;
mod host;
mod masks;
mod scalars;
mod vectors;

use self::encode::{Assembler, Place};
use super::allocate::{Home, allocate, machine};
use super::bytecode::{Action, Bytecode, Class, Instruction, Operand, Register};
use super::native::Translation;
use super::ssa::Space;

const RAX: u8 = 0;
const RCX: u8 = 1;
const RDX: u8 = 2;
const RBP: u8 = 5;
const RSI: u8 = 6;
const RDI: u8 = 7;

/// The slots through which vectors pass to code that takes one lane at a time.
const STAGING: usize = 2;

struct Emitter<'a> {
    assembler: Assembler,
    code: &'a Bytecode,
    homes: &'a [Home],
    lanes: usize,
}

pub(super) fn translate(code: &Bytecode, lanes: usize, lane_bytes: usize) -> Translation {
    let evex = lanes * lane_bytes == 64;
    let allocation = allocate(code, |class| match class {
        Class::Scalar => (0, 0xff08),
        Class::Mask if evex => (1, 0x7e),
        _ => (2, if evex { (1 << 29) - 1 } else { (1 << 13) - 1 }),
    });
    let assembler = Assembler::new(evex, lane_bytes, code.labels);
    let mut emitter = Emitter { assembler, code, homes: &allocation.homes, lanes };
    // push rbx, rbp, r12 to r15; mov rbp, rdx
    emitter.assembler.bytes(&[0x53, 0x55, 0x41, 0x54, 0x41, 0x55, 0x41, 0x56, 0x41, 0x57, 0x48, 0x89, 0xd5]);
    code.instructions.iter().for_each(|instruction| emitter.instruction(instruction));
    // pop them; vzeroupper; ret
    emitter.assembler.bytes(&[0x41, 0x5f, 0x41, 0x5e, 0x41, 0x5d, 0x41, 0x5c, 0x5d, 0x5b, 0xc5, 0xf8, 0x77, 0xc3]);
    Translation { bytes: emitter.assembler.finish(), frame: STAGING + allocation.slots, halt: code.halt.clone() }
}

impl Emitter<'_> {
    fn instruction(&mut self, &Instruction { action, output, inputs }: &Instruction) {
        let class = self.code.output_class(output);
        match action {
            Action::Compute(op) if class == Class::Scalar => self.scalar(op, output, inputs),
            Action::Compute(op) if class == Class::Mask && self.assembler.evex => self.mask(op, output, inputs),
            Action::Compute(op) => self.compute(op, output, inputs),
            Action::Convert if class == Class::Scalar => self.collapse(output, inputs[0]),
            Action::Convert => self.spread(class, output, inputs[0]),
            Action::Store => self.store(output, inputs[0], inputs[1]),
            Action::Gather => self.gather(output, inputs[0], inputs[1]),
            Action::Scatter => self.scatter(output, inputs[0], inputs[1]),
            Action::ReadHalt => self.read_word(output, self.code.halt_address()),
            Action::Label(label) => self.assembler.bind(label),
            Action::Jump(label) => self.assembler.jump(None, label),
            Action::Branch { test, when, label } => {
                let holds = self.test(test, inputs[0], inputs[1]);
                self.assembler.jump(Some(holds ^ u8::from(!when)), label);
            }
        }
    }

    fn machine(&self, operand: Operand) -> Option<u8> {
        machine(self.homes, operand)
    }

    /// The slot that is `depth` slots below the first one under the work space.
    fn below(&self, depth: usize, index: Option<u8>) -> Place {
        Place::Memory { base: RBP, index, displacement: -(((depth + 1) * self.assembler.vector_bytes()) as i32) }
    }

    fn home(&self, register: Register) -> Place {
        match self.homes[register as usize] {
            Home::Machine(number) => Place::Register(number),
            Home::Slot(slot) => self.below(STAGING + slot as usize, None),
        }
    }

    fn address(&self, space: Space, index: Option<u8>, offset: u32) -> Place {
        let base = match space {
            Space::Shared => RDI,
            Space::Work => RBP,
            Space::State => RSI,
        };
        Place::Memory { base, index, displacement: (offset as usize * self.assembler.lane_bytes) as i32 }
    }

    /// Where an operand is. The answer holds until `rcx` is next used.
    fn place(&mut self, operand: Operand) -> Place {
        match operand {
            Operand::None => self.assembler.constant(0),
            Operand::Constant(bits) => self.assembler.constant(bits),
            Operand::Register(register) => self.home(register),
            Operand::Memory { space, base, offset } => {
                let index = base.map(|base| self.in_general(Operand::Register(base), RCX));
                self.address(space, index, offset)
            }
        }
    }
}
