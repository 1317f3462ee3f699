//! Turns a program into bytecode: phis become copies, and exits become jumps or, where lanes disagree, masks.

use super::analysis::{Divergence, Usage};
use super::bytecode::{ACTIVE, Action, Bytecode, Class, Instruction, Operand, Register, Test};
use super::op::Op;
use super::ssa::{Address, Label, NONE, Node, Program, Type, Value};

/// With more phis than this, an exit that no lane takes jumps over their copies.
const UNGUARDED_COPIES: usize = 6;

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
}

pub(super) fn linearize(program: &Program) -> Bytecode {
    let divergence = Divergence::new(program);
    let mut linearizer = Linearizer {
        program,
        divergence: &divergence,
        usage: &Usage::new(program, &divergence),
        code: Bytecode { labels: program.regions.len() as u32, ..Bytecode::default() },
        operands: vec![Operand::None; program.nodes.len()],
        histories: Vec::new(),
        open: Vec::new(),
        innermost: None,
        at: 0,
    };
    linearizer.register(Class::Mask);
    linearizer.copy(ACTIVE, Operand::Constant(u64::MAX));
    for (at, node) in (0..).zip(&program.nodes) {
        linearizer.at = at;
        linearizer.node(*node);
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
            Node::Constant(bits) => self.operands[at] = Operand::Constant(bits),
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
        self.fresh(Action::Compute(op), self.class(self.at, scalar), inputs)
    }

    /// The innermost block, from `depth` inwards, at whose end lanes may be parked.
    fn waiting(&self, depth: usize) -> Option<Label> {
        self.open[depth..].iter().rev().map(|open| open.label).find(|&label| self.divergence.has_parked(label, self.at))
    }

    fn live_moves(&self, label: Label, edge: u32) -> Vec<(Value, Value)> {
        self.program.moves(label, edge).filter(|&(phi, _)| self.usage.is_live(phi)).collect()
    }

    fn make_phis(&mut self, label: Label) {
        for (phi, _) in self.live_moves(label, 0) {
            self.operands[phi as usize] = Operand::Register(self.register(self.class(phi, !self.is_varying(phi))));
        }
    }

    /// A phi's register, and its value along an edge.
    fn phi_move(&mut self, (phi, value): (Value, Value)) -> (Register, Operand) {
        (self.operands[phi as usize].register().unwrap_or(ACTIVE), self.operand(value, self.is_scalar(phi)))
    }

    fn copy_phis(&mut self, label: Label, edge: u32, lanes: Option<Operand>) {
        for pair in self.live_moves(label, edge) {
            let (phi, value) = self.phi_move(pair);
            let old = Operand::Register(phi);
            match lanes {
                None => self.copy(phi, value),
                Some(lanes) if self.code.class(phi) == Class::Mask => {
                    let (set, kept) = (self.mask(Op::And, lanes, value), self.mask(Op::AndNot, lanes, old));
                    self.assign(phi, Op::Or, set, kept);
                }
                Some(lanes) => self.emit(Action::Compute(Op::Select), old, [lanes, value, old]),
            }
        }
    }

    /// Whether a block has one exit, which all lanes take together. Its phis then need no registers.
    fn is_plain(&self, label: Label) -> bool {
        !self.divergence.is_divergent(label) && self.program.regions[label as usize].edges.len() == 1
    }

    fn begin(&mut self, label: Label) {
        let resuming = self.divergence.is_divergent(label).then(|| self.register(Class::Mask));
        if let Some(resuming) = resuming {
            self.copy(
                resuming,
                if self.divergence.escaped[label as usize] { Operand::Constant(0) } else { ALL_ACTIVE },
            );
        }
        if !self.is_plain(label) {
            self.make_phis(label);
        }
        self.open.push(Open { label, resuming, start: None });
    }

    fn end(&mut self, label: Label) {
        self.control(Action::Label(label));
        if let Some(resuming) = self.open.pop().and_then(|open| open.resuming) {
            self.copy(ACTIVE, Operand::Register(resuming));
            if let Some(outer) = self.waiting(0).filter(|_| self.divergence.escaped[label as usize]) {
                self.jump_if_empty(ALL_ACTIVE, outer);
            }
        }
    }

    fn jump_if_empty(&mut self, lanes: Operand, label: u32) {
        self.emit(Action::Branch { test: Test::Any, when: false, label }, Operand::None, [lanes, NO_INPUT, NO_INPUT]);
    }

    /// Jumps if the uniform `condition == when`.
    fn branch(&mut self, condition: Value, when: bool, label: u32) {
        let (test, when, a, b) = match self.program.node(condition) {
            Node::Constant(bits) if (bits != 0) == when => return self.control(Action::Jump(label)),
            Node::Constant(_) => return,
            Node::Apply(op, [a, b, _]) if self.usage.folded[condition as usize] => (
                if op == Op::IntLess { Test::Less } else { Test::Equal },
                when,
                self.operand(a, true),
                self.operand(b, true),
            ),
            _ if self.is_scalar(condition) => (Test::Equal, !when, self.operand(condition, true), Operand::Constant(0)),
            _ => (Test::Any, when, self.operand(condition, false), NO_INPUT),
        };
        self.emit(Action::Branch { test, when, label }, Operand::None, [a, b, NO_INPUT]);
    }

    fn exit(&mut self, label: Label, edge: u32, condition: Value, when: bool) {
        let depth = self.open.iter().rposition(|open| open.label == label).unwrap_or(0);
        let (resuming, moves) = (self.open[depth].resuming, self.live_moves(label, edge));
        if self.is_plain(label) || (resuming.is_none() && moves.is_empty()) {
            for (phi, value) in moves {
                self.operands[phi as usize] = self.operands[value as usize];
                self.note_read(self.operands[value as usize]);
            }
            return self.branch(condition, when, label);
        }
        let (skip, next) = (self.label(), self.waiting(depth).unwrap_or(label));
        let varying = self.is_varying(condition);
        let mut leaving = ALL_ACTIVE;
        if varying {
            let (condition, [leave, stay]) =
                (self.operand(condition, false), if when { [Op::And, Op::AndNot] } else { [Op::AndNot, Op::And] });
            leaving = self.mask(leave, condition, ALL_ACTIVE);
            self.assign(ACTIVE, stay, condition, ALL_ACTIVE);
            if moves.len() > UNGUARDED_COPIES {
                self.jump_if_empty(leaving, skip);
            }
        } else {
            self.branch(condition, !when, skip);
        }
        // No lane is parked before the first exit, unless a loop comes back to it.
        let alone = edge == 0 && self.open[depth..].iter().all(|open| open.start.is_none());
        self.copy_phis(label, edge, Some(leaving).filter(|_| resuming.is_some() && !alone));
        if let Some(resuming) = resuming.filter(|_| self.divergence.escaped[label as usize]) {
            self.assign(resuming, Op::Or, Operand::Register(resuming), leaving);
        }
        if varying {
            self.jump_if_empty(ALL_ACTIVE, next);
        } else {
            self.control(Action::Jump(next));
        }
        if self.program.constant(condition).is_none() {
            self.control(Action::Label(skip));
        }
    }

    fn repeat(&mut self, label: Label) {
        let mut moves: Vec<_> = self.live_moves(label, 1).into_iter().map(|pair| self.phi_move(pair)).collect();
        moves.retain(|&(phi, value)| value != Operand::Register(phi));
        // The copies happen at once, so a phi that feeds another is saved first.
        for index in 0..moves.len() {
            if let Some(&(phi, _)) = moves.iter().find(|&&(phi, _)| moves[index].1 == Operand::Register(phi)) {
                moves[index].1 =
                    self.fresh(Action::Compute(Op::Copy), self.code.class(phi), [moves[index].1, NO_INPUT, NO_INPUT]);
            }
        }
        for (phi, value) in moves {
            // The next value is computed straight into the phi if the old one is not read afterwards.
            let read_at = self.histories[phi as usize].read_at;
            if let Operand::Register(register) = value
                && let history = &mut self.histories[register as usize]
                && history.writes == 1
                && history.written_in == self.innermost
                && history.written_at >= read_at
                && history.renamed.is_none()
            {
                history.renamed = Some(phi);
                self.histories[phi as usize].writes += 1;
            } else {
                self.copy(phi, value);
            }
        }
        self.code.loops.extend(self.innermost.map(|start| (start, self.code.instructions.len())));
        self.control(Action::Jump(label));
        self.open.pop();
        self.innermost = self.open.iter().rev().find_map(|open| open.start);
    }
}
