//! Where a kernel's arrays lie in the CPU executor's three spaces, and how an index becomes an address.
//!
//! | Space | Contents |
//! |---|---|
//! | shared | a header, the first words of `control`, `data`, `table`, `tuning`, all of `control` |
//! | work | `[slot][lane]`, one copy for each thread |
//! | state | `[slot][lane]`, one copy for each block: the state slots, the words, then the chain's number |
//!
//! An index that is out of range reaches some other element of its space, as WGSL allows, and never leaves the space.
//! Machine code relies on that for safety.

use super::builder::Builder;
use super::op::{Lane, Op};
use super::ssa::{Address, NONE, Space, Type, Value};
use crate::exec::{ExecError, Kernel};

/// The header starts with what is known only at a dispatch: the length of `tuning` plus [`SLACK`], and the start and
/// last index of `control`.
const LENGTHS: usize = 3;
const HEADER: usize = 64;

/// Indices that differ by a constant below this share one clamp, so `data`, `tuning` and `work` have this much room
/// on each side.
const SLACK: usize = 32;

/// A `tuning` index that is proved smaller than this is not clamped: the array is padded to hold it.
const PADDED_TUNING: usize = 1 << 20;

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
    data: usize,
    table: usize,
    /// The least length to which `tuning` must be padded.
    tuning: usize,
    work: usize,
    pub state: usize,
    words: usize,
}

impl Layout {
    pub(super) fn new(kernel: &Kernel, lanes: usize) -> Result<Self, ExecError> {
        let layout = Self {
            lanes,
            data: kernel.data.len().max(1),
            table: kernel.table.len().max(1),
            tuning: 1,
            work: kernel.work_slots.max(1),
            state: kernel.all_state_slots().max(1),
            words: kernel.state_words.max(1),
        };
        let slots = layout.work.max(layout.state.saturating_add(layout.words));
        Self::check_size(slots.saturating_mul(lanes).max(layout.fixed()))?;
        Ok(layout)
    }

    /// Byte offsets into a space must fit an `i32`, with room to spare for the frame.
    fn check_size(elements: usize) -> Result<(), ExecError> {
        const MOST: usize = 200_000_000;
        if elements <= MOST {
            return Ok(());
        }
        Err(ExecError::OutOfMemory(format!("an array of {elements} values is over the CPU executor's limit of {MOST}")))
    }

    /// The elements of the shared space before `tuning`.
    fn fixed(&self) -> usize {
        HEADER + self.data + self.table
    }

    /// The slots of a thread's work space.
    pub(super) fn scratch(&self) -> usize {
        self.work + 2 * SLACK + 1
    }

    /// The slots of a block's state space.
    pub(super) fn persistent(&self) -> usize {
        self.state + self.words + 1
    }

    /// The shared space, as far as it is known before a dispatch.
    pub(super) fn shared<L: Lane>(&self, kernel: &Kernel) -> Vec<L> {
        // Room for a dispatch's inputs costs nothing until it is written, and saves moving large data.
        let mut shared = Vec::with_capacity(2 * self.fixed());
        shared.resize(HEADER, L::default());
        shared.extend(kernel.data.iter().map(|&value| L::from_f64(value)));
        shared.resize(HEADER + self.data, L::default());
        shared.extend(kernel.table.iter().map(|&entry| L::from(entry)));
        shared.resize(self.fixed(), L::default());
        shared
    }

    /// Completes the shared space for a dispatch.
    pub(super) fn set_inputs<L: Lane>(
        &self,
        shared: &mut Vec<L>,
        tuning: &[f64],
        control: &[u32],
    ) -> Result<(), ExecError> {
        let start = self.fixed() + self.tuning.max(tuning.len() + SLACK + 1);
        Self::check_size(start + control.len() + 1)?;
        shared.truncate(self.fixed());
        shared.extend(tuning.iter().map(|&value| L::from_f64(value)));
        shared.resize(start, L::default());
        shared.extend(control.iter().chain(&[0]).map(|&word| L::from(word)));
        let lengths: [u32; LENGTHS] = [tuning.len() + SLACK, start, control.len()].map(|length| length as u32);
        shared[..HEADER].iter_mut().zip(lengths.iter().chain(control)).for_each(|(entry, &word)| *entry = word.into());
        Ok(())
    }

    /// Whether every index that the layout and the header allow lies within `shared`.
    pub(super) fn describes(&self, shared: &[impl Lane]) -> bool {
        let [tuning, control, last_control] = [0, 1, 2].map(|entry| shared[entry].int() as usize);
        (self.fixed() + self.tuning.max(tuning.max(SLACK) + 1)).max(control + last_control + 1) <= shared.len()
    }

    pub(super) fn load(&mut self, builder: &mut Builder, array: Array, index: Value, table: &[u32]) -> Value {
        let address = self.address(builder, array, index);
        match array {
            Array::Data | Array::Tuning | Array::Work | Array::State => builder.load(address, Type::Real),
            Array::Control | Array::Word | Array::Chain => builder.load(address, Type::Int),
            Array::Table => {
                let first = address.offset as usize - HEADER - self.data;
                let reach = table.iter().skip(first).take(builder.bound(address.base) as usize + 1).copied();
                let (least, greatest) = (reach.clone().min().unwrap_or(0), reach.max().unwrap_or(0));
                if least == greatest { builder.int(least) } else { builder.load_between(address, least, greatest) }
            }
        }
    }

    pub(super) fn address(&mut self, builder: &mut Builder, array: Array, index: Value) -> Address {
        let (space, start, length) = match array {
            Array::Data => (Space::Shared, HEADER, self.data),
            Array::Table => (Space::Shared, HEADER + self.data, self.table),
            Array::Tuning => (Space::Shared, self.fixed(), PADDED_TUNING),
            Array::Control => (Space::Shared, LENGTHS, HEADER - LENGTHS),
            Array::Work => (Space::Work, SLACK, self.work),
            Array::State => (Space::State, 0, self.state),
            Array::Word => (Space::State, self.state, self.words),
            Array::Chain => (Space::State, self.state + self.words, 1),
        };
        let (base, offset) = builder.affine(index);
        let reach = builder.bound(base) as usize + offset as usize + 1;
        let (base, offset) = match array {
            _ if reach <= length => {
                self.tuning = self.tuning.max(if array == Array::Tuning { reach } else { 0 });
                (base, start + offset as usize)
            }
            Array::Control => {
                let (start, last) = (header(builder, 1), header(builder, 2));
                let index = builder.binary(Op::IntMinimum, index, last);
                (builder.binary(Op::IntAdd, start, index), 0)
            }
            Array::Data | Array::Tuning | Array::Work => {
                let rounded = offset | (SLACK as u32 - 1);
                let most =
                    if array == Array::Tuning { header(builder, 0) } else { builder.int((length + SLACK) as u32) };
                let raised = builder.with_int(Op::IntAdd, base, rounded);
                (builder.binary(Op::IntMinimum, raised, most), start - (rounded - offset) as usize)
            }
            _ => (builder.with_int(Op::IntMinimum, index, length as u32 - 1), start),
        };
        let stride = if space == Space::Shared { 1 } else { self.lanes as u32 };
        let (base, offset) = match builder.program.constant(base) {
            Some(known) => (NONE, offset as u32 + known as u32),
            None => (builder.with_int(Op::IntMultiply, base, stride), offset as u32),
        };
        Address { space, base, offset: offset * stride }
    }
}

fn header(builder: &mut Builder, offset: u32) -> Value {
    builder.load(Address { space: Space::Shared, base: NONE, offset }, Type::Int)
}
