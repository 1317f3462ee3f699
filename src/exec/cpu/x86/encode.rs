//! The encodings of the x86-64 instructions that we use: legacy, VEX and EVEX (Intel's manual, volume 2, chapter 2).

use rustc_hash::FxHashMap;

/// The register-or-memory operand of an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Register(u8),
    /// `base + index * lane size + displacement`.
    Memory {
        base: u8,
        index: Option<u8>,
        displacement: i32,
    },
    /// A constant, at this offset in the pool that follows the code.
    Pool(usize),
}

/// What tells one VEX or EVEX instruction from another.
#[derive(Clone, Copy)]
pub(super) struct Opcode {
    /// None, 66, F3 or F2, as 0 to 3.
    pub prefix: u8,
    /// 0F, 0F38 or 0F3A, as 1 to 3.
    pub map: u8,
    pub byte: u8,
    pub wide: bool,
}

/// The optional parts of a vector instruction.
#[derive(Clone, Copy, Default)]
pub(super) struct Extras {
    pub immediate: Option<u8>,
    /// The mask register of an EVEX instruction; 0 for none.
    pub mask: u8,
    /// The memory operand is one lane, to be repeated by the operand decoder.
    pub broadcast: bool,
    /// The memory operand is one lane by the nature of the instruction.
    pub single: bool,
    /// The instruction exists only at 128 bits.
    pub short: bool,
}

/// The conditions of jumps and conditional moves. Flipping the lowest bit gives the opposite.
pub(super) const BELOW: u8 = 2;
pub(super) const EQUAL: u8 = 4;
pub(super) const NOT_EQUAL: u8 = 5;
pub(super) const ABOVE: u8 = 7;
pub(super) const NEGATIVE: u8 = 8;

pub(super) struct Assembler {
    code: Vec<u8>,
    /// Whether vector instructions are EVEX and 64 bytes wide, or VEX and 32.
    pub evex: bool,
    pub lane_bytes: usize,
    pool: Vec<u8>,
    pooled: FxHashMap<u64, usize>,
    /// Where a displacement is to go, and what it lacks of the pool's start.
    pool_uses: Vec<(usize, isize)>,
    labels: Vec<usize>,
    jumps: Vec<(usize, u32)>,
}

impl Place {
    /// The bits of the index and base registers that do not fit the ModRM and SIB bytes. EVEX uses the first for the
    /// top bit of a vector register.
    fn extensions(self) -> (u8, u8) {
        match self {
            Place::Register(number) => (number >> 4, number >> 3 & 1),
            Place::Memory { base, index, .. } => (index.unwrap_or(0) >> 3, base >> 3),
            Place::Pool(_) => (0, 0),
        }
    }
}

impl Assembler {
    pub(super) fn new(evex: bool, lane_bytes: usize, labels: u32) -> Self {
        let (pool, pooled, labels) = (Vec::new(), FxHashMap::default(), vec![0; labels as usize]);
        Self { code: Vec::new(), evex, lane_bytes, pool, pooled, pool_uses: Vec::new(), labels, jumps: Vec::new() }
    }

    pub(super) fn vector_bytes(&self) -> usize {
        if self.evex { 64 } else { 32 }
    }

    /// A constant: one lane of it under EVEX, which can broadcast an operand, and a whole vector under VEX.
    pub(super) fn constant(&mut self, bits: u64) -> Place {
        let copies = if self.evex { 1 } else { self.vector_bytes() / self.lane_bytes };
        Place::Pool(*self.pooled.entry(bits).or_insert_with(|| {
            let at = self.pool.len();
            (0..copies).for_each(|_| self.pool.extend(&bits.to_le_bytes()[..self.lane_bytes]));
            at
        }))
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    /// ModRM, SIB and displacement. A short displacement counts in `unit`s, and `trailing` bytes follow.
    fn operands(&mut self, register: u8, place: Place, unit: i32, trailing: isize) {
        let register = (register & 7) << 3;
        match place {
            Place::Register(number) => self.code.push(0xc0 | register | number & 7),
            Place::Pool(offset) => {
                self.bytes(&[register | 5, 0, 0, 0, 0]);
                self.pool_uses.push((self.code.len() - 4, offset as isize - trailing));
            }
            Place::Memory { base, index, displacement } => {
                let short = i8::try_from(displacement / unit).ok().filter(|_| displacement % unit == 0);
                let mode = if short.is_some() { 0x40 } else { 0x80 };
                if index.is_some() || base & 7 == 4 {
                    let scale = self.lane_bytes.trailing_zeros() as u8;
                    self.bytes(&[mode | register | 4, scale << 6 | (index.unwrap_or(4) & 7) << 3 | base & 7]);
                } else {
                    self.code.push(mode | register | base & 7);
                }
                match short {
                    Some(short) => self.code.push(short as u8),
                    None => self.bytes(&displacement.to_le_bytes()),
                }
            }
        }
    }

    /// An instruction on general registers, of 64 bits if `wide` and otherwise 32. `place` is not in the pool.
    pub(super) fn legacy(&mut self, opcode: &[u8], wide: bool, register: u8, place: Place) {
        let (x, b) = place.extensions();
        let rex = u8::from(wide) << 3 | (register >> 3) << 2 | x << 1 | b;
        if rex != 0 {
            self.code.push(0x40 | rex);
        }
        self.bytes(opcode);
        self.operands(register, place, 1, 0);
    }

    pub(super) fn vex(&mut self, opcode: Opcode, register: u8, second: u8, place: Place, extras: Extras) {
        let (x, b) = place.extensions();
        let first = !((register >> 3) << 7 | x << 6 | b << 5) & 0xe0 | opcode.map;
        let last = u8::from(opcode.wide) << 7 | (!second & 15) << 3 | u8::from(!extras.short) << 2 | opcode.prefix;
        self.bytes(&[0xc4, first, last, opcode.byte]);
        self.operands(register, place, 1, extras.immediate.is_some().into());
        self.code.extend(extras.immediate);
    }

    /// A vector instruction in the target's encoding. `second` is 0 for one that has no such operand.
    pub(super) fn vector(&mut self, opcode: Opcode, register: u8, second: u8, place: Place, extras: Extras) {
        if !self.evex {
            return self.vex(opcode, register, second, place, extras);
        }
        let (x, b) = place.extensions();
        let length = if extras.short { 0 } else { 0x40 };
        self.bytes(&[
            0x62,
            !((register >> 3 & 1) << 7 | x << 6 | b << 5 | (register >> 4) << 4) & 0xf0 | opcode.map,
            u8::from(opcode.wide) << 7 | (!second & 15) << 3 | 4 | opcode.prefix,
            length | u8::from(extras.broadcast) << 4 | (!second >> 4 & 1) << 3 | extras.mask,
            opcode.byte,
        ]);
        let unit = if extras.broadcast || extras.single { self.lane_bytes as i32 } else { 64 };
        self.operands(register, place, unit, extras.immediate.is_some().into());
        self.code.extend(extras.immediate);
    }

    pub(super) fn new_label(&mut self) -> u32 {
        self.labels.push(0);
        self.labels.len() as u32 - 1
    }

    pub(super) fn bind(&mut self, label: u32) {
        self.labels[label as usize] = self.code.len();
    }

    pub(super) fn jump(&mut self, condition: Option<u8>, label: u32) {
        match condition {
            Some(condition) => self.bytes(&[0x0f, 0x80 | condition, 0, 0, 0, 0]),
            None => self.bytes(&[0xe9, 0, 0, 0, 0]),
        }
        self.jumps.push((self.code.len() - 4, label));
    }

    /// The code and its pool, which may be placed at any address aligned to 64 bytes.
    pub(super) fn finish(mut self) -> Vec<u8> {
        let pool = self.code.len().next_multiple_of(64);
        let jumps = self.jumps.iter().map(|&(at, label)| (at, self.labels[label as usize] as isize));
        for (at, target) in jumps.chain(self.pool_uses.iter().map(|&(at, offset)| (at, pool as isize + offset))) {
            self.code[at..at + 4].copy_from_slice(&((target - at as isize - 4) as i32).to_le_bytes());
        }
        self.code.resize(pool, 0xcc);
        self.code.append(&mut self.pool);
        self.code
    }
}
