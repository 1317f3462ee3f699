//! Runs bytecode on any processor, one instruction at a time.
//!
//! Each operation is a loop over the lanes that the Rust compiler turns into vector instructions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use rustc_hash::FxHashMap;

use super::allocate::{Home, allocate};
use super::bytecode::{Action, Bytecode, Class, Operand, Test};
use super::layout::Layout;
use super::op::{Lane, Op, with_ops};
use super::ssa::Space;

/// On 128-bit vectors, moving this many lanes to and from memory already takes longer than decoding an instruction.
pub(super) const LANES: usize = 16;

type Slot<L> = [L; LANES];

#[derive(Clone, Copy)]
enum Kind {
    Vector(Op),
    Scalar(Op),
    /// `a + b * shared[c + offset]`, the step of every dot product with data.
    AddShared(u32),
    /// Of an integer, or of a bool, which fills the lane.
    Spread(Class),
    Collapse,
    ReadHalt,
    /// These take a base and an offset as their last two operands.
    ScalarLoad,
    Load(Space),
    Gather(Space),
    /// The first operand is the value, and `output` the mask.
    Store(Space, bool),
    Scatter(Space),
    /// These jump to step `output`.
    Branch(Test, bool),
}

/// A vector operand is the index of a slot in the thread's memory, which holds the work slots and then the
/// frame. A scalar operand is an index into a separate array.
#[derive(Clone, Copy)]
struct Step {
    kind: Kind,
    output: u32,
    inputs: [u32; 3],
}

pub(super) struct Interpreter {
    steps: Vec<Step>,
    layout: Layout,
    /// The slots of work and frame, which the constants follow.
    slots: usize,
    constants: Vec<u64>,
    pub halt: Option<Arc<AtomicU32>>,
}

/// The frame starts with this many slots for operands that are loaded from memory.
const TEMPORARIES: usize = 3;

struct Decoder<'a> {
    interpreter: Interpreter,
    homes: &'a [Home],
    layout: &'a Layout,
    constants: FxHashMap<u64, usize>,
}

impl Decoder<'_> {
    fn push(&mut self, kind: Kind, output: u32, inputs: [u32; 3]) {
        self.interpreter.steps.push(Step { kind, output, inputs });
    }

    fn place(&self, slot: usize, scalar: bool) -> u32 {
        (if scalar { slot - self.layout.scratch() } else { slot }) as u32
    }

    /// Where an operand is, after loading it into temporary number `temporary` if need be.
    fn operand(&mut self, operand: Operand, scalar: bool, temporary: usize) -> u32 {
        let slot = match operand {
            Operand::None => return self.operand(Operand::Constant(0), scalar, 0),
            Operand::Register(register) => match self.homes[register as usize] {
                Home::Slot(slot) => self.layout.scratch() + TEMPORARIES + slot as usize,
                Home::Machine(_) => unreachable!("the interpreter offers no machine registers"),
            },
            Operand::Constant(bits) => {
                let constants = &mut self.interpreter.constants;
                self.interpreter.slots
                    + *self.constants.entry(bits).or_insert_with(|| {
                        constants.push(bits);
                        constants.len() - 1
                    })
            }
            Operand::Memory { space: Space::Work, base: None, offset } => offset as usize / self.layout.lanes,
            Operand::Memory { .. } => {
                let place = self.place(self.layout.scratch() + temporary, scalar);
                self.load(place, operand, scalar);
                return place;
            }
        };
        self.place(slot, scalar)
    }

    fn address(&mut self, memory: Operand, first: u32, scalar: bool) -> (Space, [u32; 3]) {
        let Operand::Memory { space, base, offset } = memory else { unreachable!("an access names memory") };
        (space, [first, self.operand(base.map_or(Operand::None, Operand::Register), scalar, 0), offset])
    }

    fn load(&mut self, output: u32, memory: Operand, scalar: bool) {
        let (space, inputs) = self.address(memory, 0, true);
        self.push(if scalar { Kind::ScalarLoad } else { Kind::Load(space) }, output, inputs);
    }

    fn add_shared(&mut self, [a, b, sum]: [Operand; 3]) -> Option<(Kind, [u32; 3])> {
        let is_shared = |operand| matches!(operand, Operand::Memory { space: Space::Shared, .. });
        let (factor, memory) = [(a, b), (b, a)].into_iter().find(|pair| is_shared(pair.1))?;
        let (sum, factor) = (self.operand(sum, false, 0), self.operand(factor, false, 1));
        let [_, base, offset] = self.address(memory, 0, true).1;
        Some((Kind::AddShared(offset), [sum, factor, base]))
    }

    fn operands(&mut self, inputs: [Operand; 3], scalar: bool) -> [u32; 3] {
        [0, 1, 2].map(|index| self.operand(inputs[index], scalar, index))
    }
}

impl Interpreter {
    pub(super) fn new(code: &Bytecode, layout: &Layout) -> Self {
        let allocation = allocate(code, |_| (0, 0));
        let slots = layout.scratch() + TEMPORARIES + allocation.slots;
        let interpreter =
            Self { steps: Vec::new(), layout: *layout, slots, constants: Vec::new(), halt: code.halt.clone() };
        let mut decoder = Decoder { interpreter, homes: &allocation.homes, layout, constants: FxHashMap::default() };
        let mut labels = vec![0; code.labels as usize];
        for instruction in &code.instructions {
            let (output, inputs) = (instruction.output, instruction.inputs);
            let class = code.output_class(output);
            let scalar = class == Class::Scalar;
            let place = if let Operand::Register(_) = output { decoder.operand(output, scalar, 0) } else { 0 };
            let (kind, output, inputs) = match instruction.action {
                Action::Label(label) => {
                    labels[label as usize] = decoder.interpreter.steps.len() as u32;
                    continue;
                }
                Action::Compute(Op::Copy) if matches!(inputs[0], Operand::Memory { .. }) => {
                    decoder.load(place, inputs[0], scalar);
                    continue;
                }
                Action::Compute(Op::MultiplyAdd) if let Some(step) = decoder.add_shared(inputs) => {
                    (step.0, place, step.1)
                }
                Action::Compute(op) => {
                    (if scalar { Kind::Scalar(op) } else { Kind::Vector(op) }, place, decoder.operands(inputs, scalar))
                }
                Action::Convert => (
                    if scalar { Kind::Collapse } else { Kind::Spread(class) },
                    place,
                    decoder.operands(inputs, !scalar),
                ),
                Action::Gather => {
                    let (space, inputs) = decoder.address(inputs[0], 0, false);
                    (Kind::Gather(space), place, inputs)
                }
                Action::Store | Action::Scatter => {
                    let ([value, mask, _], uniform) =
                        (decoder.operands(inputs, false), instruction.action == Action::Store);
                    let (space, address) = decoder.address(output, value, uniform);
                    (
                        if uniform { Kind::Store(space, inputs[1] != Operand::None) } else { Kind::Scatter(space) },
                        mask,
                        address,
                    )
                }
                Action::ReadHalt => (Kind::ReadHalt, place, [0; 3]),
                Action::Jump(label) => (Kind::Branch(Test::Equal, true), label, [0; 3]),
                Action::Branch { test, when, label } => {
                    (Kind::Branch(test, when), label, decoder.operands(inputs, test != Test::Any))
                }
            };
            decoder.push(kind, output, inputs);
        }
        for step in decoder.interpreter.steps.iter_mut().filter(|step| matches!(step.kind, Kind::Branch(..))) {
            step.output = labels[step.output as usize];
        }
        decoder.interpreter
    }

    /// The slots of memory that a thread needs.
    pub(super) fn slots(&self) -> usize {
        self.slots + self.constants.len()
    }

    pub(super) fn run<L: Lane>(&self, shared: &[L], state: &mut [L], memory: &mut [L]) {
        let layout = self.layout;
        let mut scalars = vec![0; self.slots() - layout.scratch()];
        for (index, &bits) in self.constants.iter().enumerate() {
            scalars[self.slots - layout.scratch() + index] = bits as u32;
            memory[(self.slots + index) * layout.lanes..][..layout.lanes].fill(L::truncate(bits));
        }
        let (state, memory) = (state.as_chunks_mut().0, memory.as_chunks_mut().0);
        // Without this, x86 would call a library function for each multiply-add.
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = fearless_simd::Level::new().as_avx2() {
            return fearless_simd::Simd::vectorize(
                avx2,
                #[inline(always)]
                || self.execute(shared, state, memory, &mut scalars),
            );
        }
        self.execute(shared, state, memory, &mut scalars);
    }

    #[inline(always)]
    fn execute<L: Lane>(&self, shared: &[L], state: &mut [Slot<L>], memory: &mut [Slot<L>], scalars: &mut [u32]) {
        let mut next = 0;
        while let Some(step) = self.steps.get(next) {
            next += 1;
            let (output, [a, b, c]) = (step.output as usize, step.inputs.map(|input| input as usize));
            macro_rules! compute {
                ($($(#[$doc:meta])* $name:ident,)*) => {
                    match step.kind {
                        $(Kind::Vector(Op::$name) => memory[output] = each(Op::$name, &memory[a], &memory[b], &memory[c]),)*
                        _ => {}
                    }
                };
            }
            match step.kind {
                Kind::Vector(_) => with_ops!(compute),
                Kind::Scalar(op) => scalars[output] = op.apply(scalars[a], scalars[b], scalars[c]),
                Kind::AddShared(offset) => {
                    let factor = [shared[scalars[c] as usize + offset as usize]; LANES];
                    memory[output] = each(Op::MultiplyAdd, &memory[b], &factor, &memory[a]);
                }
                Kind::Spread(Class::Mask) if scalars[a] != 0 => memory[output] = [!L::default(); LANES],
                Kind::Spread(_) => memory[output] = [scalars[a].into(); LANES],
                Kind::Collapse => scalars[output] = union(&memory[a]),
                Kind::ReadHalt => scalars[output] = self.halt.as_ref().map_or(0, |halt| halt.load(Ordering::Relaxed)),
                Kind::ScalarLoad => scalars[output] = shared[scalars[b] as usize + c].int(),
                Kind::Load(Space::Shared) => memory[output] = [shared[scalars[b] as usize + c]; LANES],
                Kind::Load(Space::Work) => memory[output] = memory[(scalars[b] as usize + c) / LANES],
                Kind::Load(Space::State) => memory[output] = state[(scalars[b] as usize + c) / LANES],
                Kind::Store(space, masked) => {
                    let (value, mask, at) = (memory[a], memory[output], (scalars[b] as usize + c) / LANES);
                    let target = if space == Space::Work { &mut memory[at] } else { &mut state[at] };
                    *target = if masked { each(Op::Select, &mask, &value, target) } else { value };
                }
                Kind::Gather(_) | Kind::Scatter(_) => each_lane(step, shared, state.as_flattened_mut(), memory),
                Kind::Branch(test, when) => {
                    let holds = match test {
                        Test::Any => union(&memory[a]) != 0,
                        Test::Less => scalars[a] < scalars[b],
                        Test::Equal => scalars[a] == scalars[b],
                    };
                    if holds == when {
                        next = output;
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn each<L: Lane>(op: Op, a: &Slot<L>, b: &Slot<L>, c: &Slot<L>) -> Slot<L> {
    let mut result = *a;
    for lane in 0..LANES {
        result[lane] = op.apply(a[lane], b[lane], c[lane]);
    }
    result
}

#[inline(always)]
fn union<L: Lane>(lanes: &Slot<L>) -> u32 {
    lanes.iter().fold(0, |bits, lane| bits | lane.int())
}

fn each_lane<L: Lane>(step: &Step, shared: &[L], state: &mut [L], memory: &mut [Slot<L>]) {
    let [mask, values, indices] = [step.output, step.inputs[0], step.inputs[1]].map(|slot| memory[slot as usize]);
    for lane in 0..LANES {
        let (at, work) = (indices[lane].int() as usize + step.inputs[2] as usize, memory.as_flattened_mut());
        match step.kind {
            // An inactive lane may hold any index.
            Kind::Gather(space) => {
                let found = match space {
                    Space::Shared => shared.get(at),
                    Space::Work => work.get(at + lane),
                    Space::State => state.get(at + lane),
                };
                memory[step.output as usize][lane] = found.copied().unwrap_or_default();
            }
            _ if mask[lane] == L::default() => {}
            Kind::Scatter(Space::Work) => work[at + lane] = values[lane],
            _ => state[at + lane] = values[lane],
        }
    }
}
