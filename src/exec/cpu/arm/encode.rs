//! AArch64's encodings, from the Arm Architecture Reference Manual. Each constant is an instruction with all of its
//! register fields zero.

use rustc_hash::FxHashMap;

use super::{ADDRESS, CONSTANTS, VECTOR_BYTES};

/// Conditions. Flipping the low bit gives the opposite.
pub(super) const EQUAL: u8 = 0;
pub(super) const NOT_EQUAL: u8 = 1;
pub(super) const BELOW: u8 = 3;

/// As an operand of most scalar instructions, this register is zero.
pub(super) const ZERO: u8 = 31;

const JUMP: u32 = 0x1400_0000;
const JUMP_IF: u32 = 0x5400_0000;
const RETURN: u32 = 0xd65f_03c0;
const ADDRESS_OF: u32 = 0x1000_0000;
const ADD_IMMEDIATE: u32 = 0x9100_0000;
const ADD_EXTENDED: u32 = 0x8b20_4000;
const SUBTRACT_EXTENDED: u32 = 0xcb20_4000;
const MOVE_LOW: u32 = 0x5280_0000;
const MOVE_HIGH: u32 = 0x72a0_0000;
/// The bit that turns a store into a load.
pub(super) const LOADS: u32 = 1 << 22;

/// The size of an access. The first two are to general registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Width {
    Word = 2,
    Double = 3,
    Vector = 4,
}

impl Width {
    pub(super) fn bytes(self) -> usize {
        1 << self as u32
    }
}

/// How far a conditional jump can go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// 1 MB, in one instruction.
    Near,
    /// 128 MB: the opposite condition skips a plain jump.
    Far,
}

pub(super) struct Assembler {
    reach: Reach,
    words: Vec<u32>,
    labels: Vec<usize>,
    /// Each jump's position and label.
    jumps: Vec<(usize, u32)>,
    constants: Vec<[u64; 2]>,
    offsets: FxHashMap<u64, usize>,
}

impl Assembler {
    pub(super) fn new(labels: u32, reach: Reach) -> Self {
        let (words, jumps, constants, offsets) = Default::default();
        Self { reach, words, labels: vec![0; labels as usize], jumps, constants, offsets }
    }

    /// An instruction with its registers in the usual fields.
    pub(super) fn emit(&mut self, opcode: u32, result: u8, first: u8, second: u8) {
        self.words.push(opcode | u32::from(second) << 16 | u32::from(first) << 5 | u32::from(result));
    }

    pub(super) fn store(&mut self, width: Width, register: u8, place: (u8, usize)) {
        self.access(0, width, register, place);
    }

    pub(super) fn load(&mut self, width: Width, register: u8, place: (u8, usize)) {
        self.access(LOADS, width, register, place);
    }

    fn access(&mut self, direction: u32, width: Width, register: u8, (base, offset): (u8, usize)) {
        let store = match width {
            Width::Word => 0xb900_0000,
            Width::Double => 0xf900_0000,
            Width::Vector => 0x3d80_0000,
        };
        assert!(offset.is_multiple_of(width.bytes()), "an access is aligned to its size");
        self.emit(store | direction | ((offset / width.bytes()) as u32) << 10, register, base, 0);
    }

    pub(super) fn set(&mut self, register: u8, value: u32) {
        self.emit(MOVE_LOW | (value & 0xffff) << 5, register, 0, 0);
        if value > 0xffff {
            self.emit(MOVE_HIGH | (value >> 16) << 5, register, 0, 0);
        }
    }

    /// `result = pointer + bytes`. It may overwrite [`ADDRESS`], which must not be the pointer.
    pub(super) fn step(&mut self, result: u8, pointer: u8, bytes: usize) {
        match bytes as u32 {
            0 if result == pointer => {}
            low @ ..0x1000 => self.emit(ADD_IMMEDIATE | low << 10, result, pointer, 0),
            pages @ ..0x100_0000 if pages.is_multiple_of(0x1000) => {
                self.emit(ADD_IMMEDIATE | 1 << 22 | (pages >> 12) << 10, result, pointer, 0);
            }
            far => {
                self.set(ADDRESS, far);
                self.emit(ADD_EXTENDED, result, pointer, ADDRESS);
            }
        }
    }

    /// `result = pointer - bytes`.
    pub(super) fn step_back(&mut self, result: u8, pointer: u8, bytes: usize) {
        self.set(result, bytes as u32);
        self.emit(SUBTRACT_EXTENDED, result, pointer, result);
    }

    /// `result = pointer + index * width`, for an index of 32 bits.
    pub(super) fn step_by(&mut self, result: u8, pointer: u8, index: u8, width: Width) {
        self.emit(ADD_EXTENDED | (width as u32) << 10, result, pointer, index);
    }

    /// The offset, among the constants, of a vector with these bits in every lane.
    pub(super) fn constant(&mut self, bits: u64, lane: Width) -> usize {
        let half = if lane == Width::Double { bits } else { u64::from(bits as u32) * 0x1_0000_0001 };
        *self.offsets.entry(half).or_insert_with(|| {
            self.constants.push([half; 2]);
            (self.constants.len() - 1) * VECTOR_BYTES
        })
    }

    pub(super) fn new_label(&mut self) -> u32 {
        self.labels.push(0);
        self.labels.len() as u32 - 1
    }

    pub(super) fn bind(&mut self, label: u32) {
        self.labels[label as usize] = self.words.len();
    }

    pub(super) fn jump(&mut self, condition: Option<u8>, label: u32) {
        if let (Reach::Far, Some(condition)) = (self.reach, condition) {
            self.words.push(JUMP_IF | 2 << 5 | u32::from(condition ^ 1));
            return self.jump(None, label);
        }
        self.jumps.push((self.words.len(), label));
        self.words.push(condition.map_or(JUMP, |condition| JUMP_IF | u32::from(condition)));
    }

    /// The whole function: a head that points to the constants and jumps over them, and then the code.
    pub(super) fn finish(mut self) -> Option<Vec<u8>> {
        const HEAD_WORDS: u32 = 4;
        for &(at, label) in &self.jumps {
            let distance = self.labels[label as usize] as i64 - at as i64;
            let (bits, shift) = if self.words[at] == JUMP { (26, 0) } else { (19, 5) };
            let field = (distance.unsigned_abs() < 1 << (bits - 1)).then_some(distance as u32 & ((1 << bits) - 1))?;
            self.words[at] |= field << shift;
        }
        let constants: &[u32] = bytemuck::cast_slice(&self.constants);
        let over = JUMP | (HEAD_WORDS - 1 + constants.len() as u32);
        let head = [ADDRESS_OF | HEAD_WORDS << 5 | u32::from(CONSTANTS), over, 0, 0];
        Some(bytemuck::cast_slice(&[&head, constants, &self.words, &[RETURN]].concat()).to_vec())
    }
}
