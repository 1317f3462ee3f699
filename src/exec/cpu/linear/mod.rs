//! Turns a program into bytecode: phis become copies, and exits become jumps or, where lanes disagree, masks.

mod exponents;
mod jumps;

use super::analysis::{Divergence, Usage};
use super::bytecode::{ACTIVE, Action, Bytecode, Class, Instruction, Operand, Register};
use super::op::Op;
use super::ssa::{Address, Label, NONE, Node, Program, Type, Value};
use crate::exec::Precision;

const NO_INPUT: Operand = Operand::None;
const ALL_ACTIVE: Operand = Operand::Register(ACTIVE);

/// A block or loop that has begun and not ended.
#[derive(Clone, Copy)]
struct Open {
    label: Label,
    /// For a divergent block, the lanes that will run at its end.
    resuming: Option<Register>,
    /// For a loop, its first instruction.
    start: Option<usize>,
}

/// What decides whether a register can share with a loop's phi.
#[derive(Clone, Copy, Default)]
struct History {
    writes: u32,
    written_at: usize,
    written_in: Option<usize>,
    read_at: usize,
    renamed: Option<Register>,
}

struct Linearizer<'a> {
    program: &'a Program,
    divergence: &'a Divergence,
    usage: &'a Usage,
    code: Bytecode,
    /// Where each value that has been computed is.
    operands: Vec<Operand>,
    histories: Vec<History>,
    open: Vec<Open>,
    /// The start of the innermost open loop.
    innermost: Option<usize>,
    at: Value,
    expanded: Option<Precision>,
}

/// With `expanded`, [`Op::Scale`] and [`Op::Exponent`] are spelled out for that precision.
pub(super) fn linearize(program: &Program, expanded: Option<Precision>) -> Bytecode {
    let divergence = Divergence::new(program);
    let mut linearizer = Linearizer {
        program,
        divergence: &divergence,
        usage: &Usage::new(program, &divergence),
        code: Bytecode { labels: program.regions.len() as u32, ..Bytecode::default() },
        operands: (0..program.nodes.len() as Value)
            .map(|at| program.constant(at).map_or(Operand::None, Operand::Constant))
            .collect(),
        histories: Vec::new(),
        open: Vec::new(),
        innermost: None,
        at: 0,
        expanded,
    };
    linearizer.register(Class::Mask);
    linearizer.copy(ACTIVE, Operand::Constant(u64::MAX));
    for &at in &program.order {
        linearizer.at = at;
        linearizer.node(program.node(at));
    }
    let Linearizer { mut code, histories, .. } = linearizer;
    for instruction in &mut code.instructions {
        for register in instruction.inputs.iter_mut().chain([&mut instruction.output]).filter_map(Operand::register_mut)
        {
            *register = histories[*register as usize].renamed.unwrap_or(*register);
        }
    }
    code
}

impl Linearizer<'_> {
    fn register(&mut self, class: Class) -> Register {
        self.code.classes.push(class);
        self.histories.push(History::default());
        self.code.classes.len() as Register - 1
    }

    fn label(&mut self) -> u32 {
        self.code.labels += 1;
        self.code.labels - 1
    }

    fn note_read(&mut self, operand: Operand) {
        if let Some(register) = operand.register() {
            self.histories[register as usize].read_at = self.code.instructions.len();
        }
    }

    fn emit(&mut self, action: Action, output: Operand, inputs: [Operand; 3]) {
        inputs.into_iter().for_each(|input| self.note_read(input));
        if let Operand::Register(register) = output {
            let history = &mut self.histories[register as usize];
            (history.written_at, history.written_in) = (self.code.instructions.len(), self.innermost);
            history.writes += 1;
        } else {
            self.note_read(output);
        }
        self.code.instructions.push(Instruction { action, output, inputs });
    }

    fn control(&mut self, action: Action) {
        if let (Action::Label(label), Some(last)) = (action, self.code.instructions.last_mut())
            && last.action == Action::Jump(label)
        {
            last.action = action;
            return;
        }
        self.emit(action, Operand::None, [NO_INPUT; 3]);
    }

    fn assign(&mut self, output: Register, op: Op, a: Operand, b: Operand) {
        self.emit(Action::Compute(op), Operand::Register(output), [a, b, NO_INPUT]);
    }

    fn copy(&mut self, output: Register, input: Operand) {
        self.assign(output, Op::Copy, input, NO_INPUT);
    }

    fn fresh(&mut self, action: Action, class: Class, inputs: [Operand; 3]) -> Operand {
        let output = Operand::Register(self.register(class));
        self.emit(action, output, inputs);
        output
    }

    fn mask(&mut self, op: Op, a: Operand, b: Operand) -> Operand {
        self.fresh(Action::Compute(op), Class::Mask, [a, b, NO_INPUT])
    }

    fn class(&self, value: Value, scalar: bool) -> Class {
        match self.program.types[value as usize] {
            Type::Int | Type::Bool if scalar => Class::Scalar,
            Type::Bool => Class::Mask,
            _ => Class::Vector,
        }
    }

    fn is_varying(&self, value: Value) -> bool {
        self.divergence.varying[value as usize]
    }

    /// Whether a value is at hand as a scalar. Uniform values that come from reals are not.
    fn is_scalar(&self, value: Value) -> bool {
        match self.operands[value as usize] {
            Operand::Register(register) => self.code.class(register) == Class::Scalar,
            _ => !self.is_varying(value) && self.program.types[value as usize] != Type::Real,
        }
    }

    /// A value as a scalar, or else in all lanes.
    fn operand(&mut self, value: Value, scalar: bool) -> Operand {
        match self.operands[value as usize] {
            _ if value == NONE => Operand::Constant(0),
            input @ Operand::Register(_) if self.is_scalar(value) != scalar => {
                self.fresh(Action::Convert, self.class(value, scalar), [input, NO_INPUT, NO_INPUT])
            }
            operand => operand,
        }
    }

    fn memory(&mut self, Address { space, base, offset }: Address) -> Operand {
        let scalar = !self.is_varying(base);
        let base = (base != NONE).then(|| match self.operand(base, scalar) {
            Operand::Register(register) => register,
            other => {
                let register = self.register(self.class(base, scalar));
                self.copy(register, other);
                register
            }
        });
        Operand::Memory { space, base, offset }
    }

    fn node(&mut self, node: Node) {
        let at = self.at as usize;
        match node {
            Node::Apply(op, inputs) if self.usage.stands_alone(self.at) => self.operands[at] = self.apply(op, inputs),
            Node::Load(address) if self.usage.is_live(self.at) => {
                let memory = self.memory(address);
                self.operands[at] = if self.usage.folded[at] {
                    memory
                } else if self.is_varying(address.base) {
                    self.fresh(Action::Gather, Class::Vector, [memory, ALL_ACTIVE, NO_INPUT])
                } else {
                    let class = self.class(self.at, !self.is_varying(self.at));
                    self.fresh(Action::Compute(Op::Copy), class, [memory, NO_INPUT, NO_INPUT])
                };
            }
            Node::Store(address, value) => {
                let (memory, value) = (self.memory(address), self.operand(value, false));
                if self.is_varying(address.base) {
                    self.emit(Action::Scatter, memory, [value, ALL_ACTIVE, NO_INPUT]);
                } else {
                    let mask = if self.waiting(0).is_some() { ALL_ACTIVE } else { NO_INPUT };
                    self.emit(Action::Store, memory, [value, mask, NO_INPUT]);
                }
            }
            Node::Any(condition) if self.usage.is_live(self.at) => {
                let condition = self.operand(condition, false);
                let lanes = self.mask(Op::And, condition, ALL_ACTIVE);
                self.operands[at] = self.fresh(Action::Convert, Class::Scalar, [lanes, NO_INPUT, NO_INPUT]);
            }
            Node::Halted if self.usage.is_live(self.at) => {
                self.code.halt.get_or_insert_default();
                self.operands[at] = self.fresh(Action::ReadHalt, Class::Scalar, [NO_INPUT; 3]);
            }
            Node::Begin(label) => self.begin(label),
            Node::Exit { label, edge, condition, when } => self.exit(label, edge, condition, when),
            Node::End(label) => self.end(label),
            Node::Loop(label) => {
                self.make_phis(label);
                self.copy_phis(label, 0, None);
                self.innermost = Some(self.code.instructions.len());
                self.open.push(Open { label, resuming: None, start: self.innermost });
                self.emit(Action::Label(label), Operand::None, [NO_INPUT; 3]);
            }
            Node::Repeat(label) => self.repeat(label),
            _ => {}
        }
    }

    fn apply(&mut self, op: Op, [a, b, c]: [Value; 3]) -> Operand {
        let product = |value: Value| match self.program.node(value) {
            Node::Apply(Op::Multiply, [x, y, _]) if self.usage.folded[value as usize] => Some((x, y)),
            _ => None,
        };
        let (op, inputs) = match (op, product(a), product(b)) {
            (Op::Add, Some((x, y)), _) => (Op::MultiplyAdd, [x, y, b]),
            (Op::Add, _, Some((x, y))) => (Op::MultiplyAdd, [x, y, a]),
            (Op::Subtract, Some((x, y)), _) => (Op::MultiplySubtract, [x, y, b]),
            (Op::Subtract, _, Some((x, y))) => (Op::SubtractProduct, [x, y, a]),
            _ => (op, [a, b, c]),
        };
        let scalar =
            self.program.types[self.at as usize] != Type::Real && inputs.iter().all(|&input| self.is_scalar(input));
        let inputs = inputs.map(|input| self.operand(input, scalar));
        match (op, self.expanded) {
            (Op::Scale, Some(precision)) => self.scale(precision, inputs[0], inputs[1]),
            (Op::Exponent, Some(precision)) => self.exponent(precision, inputs[0]),
            _ => self.fresh(Action::Compute(op), self.class(self.at, scalar), inputs),
        }
    }
}
