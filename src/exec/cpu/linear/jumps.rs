//! Blocks, exits and loops. An exit that only some lanes take parks them: they leave the active mask until the block
//! ends. When no lane is left, control goes to the nearest place where some may be parked.

use super::{ALL_ACTIVE, Linearizer, NO_INPUT, Open};
use crate::exec::cpu::bytecode::{ACTIVE, Action, Class, Operand, Register, Test};
use crate::exec::cpu::op::Op;
use crate::exec::cpu::ssa::{Label, Node, Value};

/// With more phis than this, an exit that no lane takes jumps over their copies.
const UNGUARDED_COPIES: usize = 6;

impl Linearizer<'_> {
    /// The innermost block, from `depth` inwards, at whose end lanes may be parked.
    pub(super) fn waiting(&self, depth: usize) -> Option<Label> {
        self.open[depth..].iter().rev().map(|open| open.label).find(|&label| self.divergence.has_parked(label, self.at))
    }

    fn live_moves(&self, label: Label, edge: u32) -> Vec<(Value, Value)> {
        self.program.moves(label, edge).filter(|&(phi, _)| self.usage.is_live(phi)).collect()
    }

    pub(super) fn make_phis(&mut self, label: Label) {
        for (phi, _) in self.live_moves(label, 0) {
            self.operands[phi as usize] = Operand::Register(self.register(self.class(phi, !self.is_varying(phi))));
        }
    }

    /// A phi's register, and its value along an edge.
    fn phi_move(&mut self, (phi, value): (Value, Value)) -> (Register, Operand) {
        (self.operands[phi as usize].register().unwrap_or(ACTIVE), self.operand(value, self.is_scalar(phi)))
    }

    pub(super) fn copy_phis(&mut self, label: Label, edge: u32, lanes: Option<Operand>) {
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

    pub(super) fn begin(&mut self, label: Label) {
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

    pub(super) fn end(&mut self, label: Label) {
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

    pub(super) fn exit(&mut self, label: Label, edge: u32, condition: Value, when: bool) {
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

    pub(super) fn repeat(&mut self, label: Label) {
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
