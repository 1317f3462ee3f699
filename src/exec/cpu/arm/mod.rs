//! Translates bytecode, one instruction at a time, to AArch64 machine code for NEON. A block is one vector register.
//!
//! | Registers | Use |
//! |---|---|
//! | `x0`, `x1`, `x2` | the shared, state and work spaces |
//! | `x3`, `x4` | the constants, and the frame, which starts with the caller's registers |
//! | `x5` to `x8` | scratch: three operands and an address |
//! | `x9` to `x12` | anchors |
//! | `x13` to `x17`, `x19` to `x28` | scalars; `x18` belongs to the system |
//! | `v0` to `v27` | vectors and masks |
//! | `v28` to `v31` | scratch: three operands and a result |
//!
//! A load takes a register plus either an index or a short offset, and the bytecode's addresses have both. So an
//! *anchor* holds a space plus an index plus whole pages, for as long as neighbouring accesses can use it.

mod encode;
mod host;
mod scalars;
mod vectors;

use self::encode::{Assembler, Reach, Width};
use super::allocate::{Home, allocate, machine};
use super::bytecode::{Action, Bytecode, Class, Instruction, Operand, Register};
use super::native::Translation;
use super::ssa::Space;

const SHARED: u8 = 0;
const STATE: u8 = 1;
const WORK: u8 = 2;
const CONSTANTS: u8 = 3;
const FRAME: u8 = 4;
const SCRATCH: u8 = 5;
const ADDRESS: u8 = 8;
const FIRST_ANCHOR: u8 = 9;
const ANCHORS: usize = 4;

const VECTOR_BYTES: usize = 16;
/// What a load's own offset can span, at any width.
const PAGE: usize = 4096;
/// The slots that hold `x19` to `x28` and `v8` to `v15` for the caller.
const SAVED: usize = 18;

/// A pointer's register, an index, and a multiple of [`PAGE`].
type Anchor = (u8, Option<Register>, usize);

struct Emitter<'a> {
    assembler: Assembler,
    code: &'a Bytecode,
    homes: &'a [Home],
    lane: Width,
    anchors: [Option<Anchor>; ANCHORS],
    /// The anchor to give up next.
    oldest: usize,
}

/// None if the code is too long even for far jumps, at 128 MB.
pub(super) fn translate(code: &Bytecode, lane_bytes: usize) -> Option<Translation> {
    let allocation = allocate(code, |class| if class == Class::Scalar { (0, 0x1ffb_e000) } else { (1, (1 << 28) - 1) });
    let (frame, lane) = (SAVED + allocation.slots, if lane_bytes == 8 { Width::Double } else { Width::Word });
    let homes = &allocation.homes;
    let assemble = |reach| {
        let assembler = Assembler::new(code.labels, reach);
        let mut emitter = Emitter { assembler, code, homes, lane, anchors: [None; ANCHORS], oldest: 0 };
        emitter.assembler.step_back(FRAME, WORK, frame * VECTOR_BYTES);
        emitter.move_saved(Assembler::store);
        code.instructions.iter().for_each(|instruction| emitter.instruction(instruction));
        emitter.move_saved(Assembler::load);
        emitter.assembler.finish()
    };
    let bytes = assemble(Reach::Near).or_else(|| assemble(Reach::Far))?;
    Some(Translation { bytes, frame, halt: code.halt.clone() })
}

impl Emitter<'_> {
    fn move_saved(&mut self, access: fn(&mut Assembler, Width, u8, (u8, usize))) {
        let saved =
            (19..=28).map(|number| (Width::Double, number)).chain((8..=15).map(|number| (Width::Vector, number)));
        for (slot, (width, number)) in saved.enumerate() {
            access(&mut self.assembler, width, number, (FRAME, slot * VECTOR_BYTES));
        }
    }

    fn instruction(&mut self, &Instruction { action, output, inputs }: &Instruction) {
        let class = self.code.output_class(output);
        match action {
            Action::Compute(op) if class == Class::Scalar => self.scalar(op, output, inputs),
            Action::Compute(op) => self.compute(op, output, inputs),
            Action::Convert if class == Class::Scalar => self.collapse(output, inputs[0]),
            Action::Convert => self.spread(class, output, inputs[0]),
            Action::Store => self.store(output, inputs[0], inputs[1]),
            Action::Gather => self.gather(output, inputs[0], inputs[1]),
            Action::Scatter => self.scatter(output, inputs[0], inputs[1]),
            Action::ReadHalt => self.read_word(output, self.code.halt_address()),
            Action::Label(label) => {
                self.anchors = [None; ANCHORS];
                self.assembler.bind(label);
            }
            Action::Jump(label) => self.assembler.jump(None, label),
            Action::Branch { test, when, label } => {
                let holds = self.test(test, inputs[0], inputs[1]);
                self.assembler.jump(Some(holds ^ u8::from(!when)), label);
            }
        }
        for anchor in &mut self.anchors {
            anchor.take_if(|&mut (_, index, _)| index.is_some() && index == output.holder());
        }
    }

    fn machine(&self, operand: Operand) -> Option<u8> {
        machine(self.homes, operand)
    }

    /// Where an operand that has no machine register lies, as a register and an offset within a page.
    fn place(&mut self, operand: Operand) -> (u8, usize) {
        let (pointer, index, bytes) = match operand {
            Operand::None => return self.place(Operand::Constant(0)),
            Operand::Constant(bits) => (CONSTANTS, None, self.assembler.constant(bits, self.lane)),
            Operand::Register(register) => match self.homes[register as usize] {
                Home::Slot(slot) => (FRAME, None, (SAVED + slot as usize) * VECTOR_BYTES),
                Home::Machine(_) => unreachable!("it is not in memory"),
            },
            Operand::Memory { space, base, offset } => (pointer(space), base, offset as usize * self.lane.bytes()),
        };
        let is_near = index.is_none() && bytes < PAGE;
        (if is_near { pointer } else { self.anchor((pointer, index, bytes / PAGE * PAGE)) }, bytes % PAGE)
    }

    fn anchor(&mut self, wanted @ (pointer, index, pages): Anchor) -> u8 {
        if let Some(found) = self.anchors.iter().position(|&held| held == Some(wanted)) {
            return FIRST_ANCHOR + found as u8;
        }
        // An index that is in the frame may need an anchor of its own first.
        let index = index.map(|index| self.in_general(Operand::Register(index), ADDRESS));
        let number = FIRST_ANCHOR + self.oldest as u8;
        self.anchors[self.oldest] = Some(wanted);
        self.oldest = (self.oldest + 1) % ANCHORS;
        index.inspect(|&index| self.assembler.step_by(number, pointer, index, self.lane));
        self.assembler.step(number, if index.is_some() { number } else { pointer }, pages);
        number
    }

    /// Writes a result to its place, unless it is in its own register.
    fn keep(&mut self, output: Operand, width: Width, register: u8) {
        if self.machine(output).is_none() {
            let place = self.place(output);
            self.assembler.store(width, register, place);
        }
    }
}

fn pointer(space: Space) -> u8 {
    match space {
        Space::Shared => SHARED,
        Space::State => STATE,
        Space::Work => WORK,
    }
}
