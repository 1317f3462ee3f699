//! Bytecode for one block of lanes: jumps, explicit masks, and as many registers as it likes.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use super::op::Op;
use super::ssa::Space;

/// An index into [`Bytecode::classes`].
pub(super) type Register = u32;

/// The lanes that are running. It is never empty, and it is full at the start.
pub(super) const ACTIVE: Register = 0;

/// What a register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// One `u32` or bool for all lanes.
    Scalar,
    /// A real or an integer in each lane.
    Vector,
    /// A bool in each lane.
    Mask,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operand {
    None,
    Register(Register),
    /// The same bits in every lane.
    Constant(u64),
    /// As [`Address`](super::ssa::Address). The base is a scalar, except in a gather or scatter.
    Memory {
        space: Space,
        base: Option<Register>,
        offset: u32,
    },
}

impl Operand {
    pub(super) fn register_mut(&mut self) -> Option<&mut Register> {
        match self {
            Operand::Register(register) | Operand::Memory { base: Some(register), .. } => Some(register),
            _ => None,
        }
    }

    /// The register that holds it, as opposed to one that locates it.
    pub(super) fn holder(self) -> Option<Register> {
        if let Operand::Register(register) = self { Some(register) } else { None }
    }

    pub(super) fn register(mut self) -> Option<Register> {
        self.register_mut().copied()
    }
}

/// The condition of a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Test {
    /// Some lane of a mask is set.
    Any,
    /// Of two scalars.
    Less,
    Equal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// Writes a register in every lane, active or not. A scalar result has only scalar inputs, and the reverse.
    Compute(Op),
    /// Copies a scalar to all lanes, a uniform vector to a scalar, or to a scalar whether any lane of a mask is set.
    Convert,
    /// Writes the first input to memory, in the lanes of the second if there is one.
    Store,
    /// Reads the first input, in the lanes of the second.
    Gather,
    /// Writes the first input to memory, in the lanes of the second.
    Scatter,
    /// Copies [`Bytecode::halt`] to a scalar.
    ReadHalt,
    Label(u32),
    Jump(u32),
    /// Jumps if the test of the inputs comes out as `when`.
    Branch {
        test: Test,
        when: bool,
        label: u32,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub action: Action,
    pub output: Operand,
    pub inputs: [Operand; 3],
}

#[derive(Default)]
pub(super) struct Bytecode {
    pub instructions: Vec<Instruction>,
    pub classes: Vec<Class>,
    pub labels: u32,
    /// The first and last instruction of each loop, inner loops before those around them.
    pub loops: Vec<(usize, usize)>,
    /// If the code reads it, a bool that another thread may set while it runs.
    pub halt: Option<Arc<AtomicU32>>,
}

impl Bytecode {
    pub(super) fn class(&self, register: Register) -> Class {
        self.classes[register as usize]
    }

    /// Where machine code finds [`Bytecode::halt`].
    pub(super) fn halt_address(&self) -> u64 {
        self.halt.as_ref().map_or(0, |halt| halt.as_ptr().expose_provenance() as u64)
    }

    /// What an instruction writes. Memory holds vectors.
    pub(super) fn output_class(&self, output: Operand) -> Class {
        output.holder().map_or(Class::Vector, |register| self.class(register))
    }
}
