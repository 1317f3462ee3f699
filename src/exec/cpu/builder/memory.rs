//! Loads and stores: forwarding values between them, dropping stores that are overwritten, and reordering them.

use rustc_hash::FxHashMap;

use super::Builder;
use crate::exec::cpu::op::Op;
use crate::exec::cpu::ssa::{Address, Node, Space, Type, Value};

/// How many accesses are remembered. More would only keep values alive to be spilled, except in passes of a loop that
/// are to be interleaved, where each value is reused at once.
const REMEMBERED: usize = 12;
const REMEMBERED_ACROSS_PASSES: usize = 512;

/// An access, with the least and greatest element that it may start at.
#[derive(Clone, Copy)]
struct Reach {
    address: Address,
    least: u32,
    greatest: u32,
}

impl Reach {
    fn may_meet(&self, other: &Self) -> bool {
        let (a, b) = (self.address, other.address);
        a.space == b.space
            && if a.base == b.base { a == b } else { self.least <= other.greatest && other.least <= self.greatest }
    }
}

struct Known {
    reach: Reach,
    value: Value,
    /// The store that put it there, as long as nothing can have seen it in memory.
    unseen: Option<Value>,
}

#[derive(Default)]
pub(super) struct Memory {
    known: Vec<Known>,
    /// The least value of each load from `table`.
    floors: FxHashMap<Value, u32>,
    across_passes: bool,
}

impl Memory {
    pub(super) fn forget(&mut self) {
        self.known.clear();
    }

    fn remember(&mut self, known: Known) {
        let most = if self.across_passes { REMEMBERED_ACROSS_PASSES } else { REMEMBERED };
        self.known.drain(..(self.known.len() + 1).saturating_sub(most));
        self.known.push(known);
    }
}

impl Builder {
    fn reach(&self, address: Address) -> Reach {
        let (floor, bound) = (self.floor(address.base), self.bound(address.base));
        Reach { address, least: floor.saturating_add(address.offset), greatest: bound.saturating_add(address.offset) }
    }

    fn floor(&self, value: Value) -> u32 {
        match self.program.node(value) {
            Node::Constant(bits) => bits as u32,
            Node::Apply(Op::IntMultiply, [a, b, _]) if self.bound(value) < u32::MAX => {
                self.floor(a).saturating_mul(self.floor(b))
            }
            Node::Load(_) => self.memory.floors.get(&value).copied().unwrap_or(0),
            _ => 0,
        }
    }

    /// Loads a shared integer that is known to lie from `least` to `greatest`.
    pub(in crate::exec::cpu) fn load_between(&mut self, address: Address, least: u32, greatest: u32) -> Value {
        let value = self.intern(Node::Load(address), Type::Int, greatest);
        self.memory.floors.entry(value).or_insert(least);
        value
    }

    pub(in crate::exec::cpu) fn load(&mut self, address: Address, ty: Type) -> Value {
        if address.space == Space::Shared {
            return self.intern(Node::Load(address), ty, u32::MAX);
        }
        if let Some(known) =
            self.memory.known.iter().find(|known| known.reach.address == address && self.ty(known.value) == ty)
        {
            return known.value;
        }
        let (reach, value) = (self.reach(address), self.push(Node::Load(address), ty, u32::MAX));
        self.memory.known.iter_mut().filter(|known| known.reach.may_meet(&reach)).for_each(|known| known.unseen = None);
        self.memory.remember(Known { reach, value, unseen: None });
        value
    }

    pub(in crate::exec::cpu) fn store(&mut self, address: Address, value: Value) {
        let reach = self.reach(address);
        for known in self.memory.known.extract_if(.., |known| known.reach.may_meet(&reach)) {
            if let Some(store) = known.unseen.filter(|_| known.reach.address == address) {
                self.program.nodes[store as usize] = Node::Nothing;
            }
        }
        let unseen = Some(self.effect(Node::Store(address, value)));
        self.memory.remember(Known { reach, value, unseen });
    }

    /// Notes that lanes may leave here, and so see every store made so far.
    pub(in crate::exec::cpu) fn expose_stores(&mut self) {
        self.memory.known.iter_mut().for_each(|known| known.unseen = None);
    }

    /// Marks the start of a pass for [`Builder::interleave`].
    pub(in crate::exec::cpu) fn begin_pass(&mut self) -> Value {
        (self.memory.across_passes, self.clock) = (true, 0);
        self.program.nodes.len() as Value
    }

    /// Reorders the passes of a loop from node `start` on, so that they advance in step as far as their dependencies
    /// allow. One pass is mostly a chain of dependent operations, and the processor cannot look far enough ahead to
    /// overlap several.
    pub(in crate::exec::cpu) fn interleave(&mut self, start: Value) {
        self.memory.across_passes = false;
        if self.program.straight_length(start).is_none() {
            return;
        }
        let mut accesses: Vec<(Reach, bool, u32)> = Vec::new();
        for at in start..self.program.nodes.len() as Value {
            let node = self.program.node(at);
            let inside =
                node.inputs().into_iter().filter(|&input| input >= start && self.program.constant(input).is_none());
            let mut time = inside.chain([at]).map(|input| self.times[input as usize]).max().unwrap_or(0);
            if let Node::Load(address) | Node::Store(address, _) = node
                && address.space != Space::Shared
            {
                let (reach, writes) = (self.reach(address), matches!(node, Node::Store(..)));
                let earlier = accesses.iter().filter(|(other, wrote, _)| (writes || *wrote) && other.may_meet(&reach));
                time = earlier.fold(time, |time, access| time.max(access.2));
                accesses.push((reach, writes, time));
            }
            self.times[at as usize] = time;
        }
        self.program.order[start as usize..].sort_by_key(|&at| self.times[at as usize]);
    }
}
