//! Where a kernel's arrays lie in the CPU executor's three spaces, and how an index becomes an address.
//!
//! | Space | Contents |
//! |---|---|
//! | shared | a header, `data`, `table`, `tuning`, `control` |
//! | work | `[slot][lane]`, one copy for each thread |
//! | state | `[slot][lane]`, one copy for each block: the state slots, the words, then the chain's number |
//!
//! An index past the end reads or writes the last element, as WGSL allows. Machine code relies on that for safety.

use super::builder::Builder;
use super::op::Op;
use super::ssa::{Address, NONE, Space, Type, Value};
use crate::exec::{ExecError, Kernel};

/// The header holds what is known only at a dispatch: the last index of `tuning`, and the start and last index of
/// `control`.
pub(super) const HEADER: usize = 3;

/// A `tuning` index that is proved smaller than this is not clamped: the array is padded to hold it.
const PADDED_TUNING: u32 = 1 << 20;

/// An array that a kernel can index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Array {
    Data,
    Table,
    Tuning,
    Control,
    Work,
    State,
    Word,
    Chain,
}

/// Lengths in elements or slots. No array is empty, so that there is always a last element.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub lanes: usize,
    pub data: usize,
    pub table: usize,
    /// The least length to which `tuning` must be padded.
    pub tuning: usize,
    pub work: usize,
    pub state: usize,
    pub words: usize,
}

impl Layout {
    pub(super) fn new(kernel: &Kernel, lanes: usize) -> Result<Self, ExecError> {
        let layout = Self {
            lanes,
            data: kernel.data.len().max(1),
            table: kernel.table.len().max(1),
            tuning: 1,
            work: kernel.work_slots.max(1),
            state: kernel.state_slots.max(1),
            words: kernel.state_words.max(1),
        };
        let slots = layout.work.max(layout.state.saturating_add(layout.words));
        Self::check_size(slots.saturating_mul(lanes).max(layout.fixed()))?;
        Ok(layout)
    }

    /// Byte offsets into a space must fit an `i32`, with room to spare for the frame.
    pub(super) fn check_size(elements: usize) -> Result<(), ExecError> {
        const MOST: usize = 200_000_000;
        if elements <= MOST {
            return Ok(());
        }
        Err(ExecError::OutOfMemory(format!("an array of {elements} values is over the CPU executor's limit of {MOST}")))
    }

    /// The elements of the shared space that never change.
    pub(super) fn fixed(&self) -> usize {
        HEADER + self.data + self.table
    }

    /// Whether every index that the layout and the header allow lies within `shared`.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn describes(&self, shared: &[impl super::op::Lane]) -> bool {
        let [last_tuning, control, last_control] = [0, 1, 2].map(|entry| shared[entry].int() as usize);
        (self.fixed() + self.tuning.max(last_tuning + 1)).max(control + last_control + 1) <= shared.len()
    }

    /// The slots of a block's state space.
    pub(super) fn persistent(&self) -> usize {
        self.state + self.words + 1
    }

    pub(super) fn load(&mut self, builder: &mut Builder, array: Array, index: Value, table: &[u32]) -> Value {
        let address = self.address(builder, array, index);
        match array {
            Array::Data | Array::Tuning | Array::Work | Array::State => builder.load(address, Type::Real, u32::MAX),
            Array::Table => {
                let first = address.offset as usize - HEADER - self.data;
                let reach = table.iter().skip(first).take(builder.bound(address.base) as usize + 1);
                let largest = reach.copied().max().unwrap_or(0);
                if address.base == NONE { builder.int(largest) } else { builder.load(address, Type::Int, largest) }
            }
            _ => builder.load(address, Type::Int, u32::MAX),
        }
    }

    pub(super) fn address(&mut self, builder: &mut Builder, array: Array, index: Value) -> Address {
        let (space, start, length) = match array {
            Array::Data => (Space::Shared, HEADER, self.data),
            Array::Table => (Space::Shared, HEADER + self.data, self.table),
            Array::Tuning => (Space::Shared, self.fixed(), PADDED_TUNING as usize),
            Array::Control => {
                let (start, last) = (header(builder, 1), header(builder, 2));
                let index = builder.binary(Op::IntMinimum, index, last);
                return Address { space: Space::Shared, base: builder.binary(Op::IntAdd, start, index), offset: 0 };
            }
            Array::Work => (Space::Work, 0, self.work),
            Array::State => (Space::State, 0, self.state),
            Array::Word => (Space::State, self.state, self.words),
            Array::Chain => (Space::State, self.state + self.words, 1),
        };
        let (mut base, mut offset) = builder.affine(index);
        let reach = builder.bound(base) as usize + offset as usize + 1;
        if reach > length {
            let last = if array == Array::Tuning { header(builder, 0) } else { builder.int(length as u32 - 1) };
            base = builder.binary(Op::IntMinimum, index, last);
            (base, offset) = builder.program.constant(base).map_or((base, 0), |known| (NONE, known as u32));
        } else if array == Array::Tuning {
            self.tuning = self.tuning.max(reach);
        }
        let stride = if space == Space::Shared { 1 } else { self.lanes as u32 };
        Address {
            space,
            base: builder.with_int(Op::IntMultiply, base, stride),
            offset: (start as u32 + offset) * stride,
        }
    }
}

fn header(builder: &mut Builder, offset: u32) -> Value {
    builder.load(Address { space: Space::Shared, base: NONE, offset }, Type::Int, u32::MAX)
}
