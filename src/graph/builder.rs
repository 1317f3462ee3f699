//! The graph that this thread is recording.

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::panic::Location;
use std::sync::Arc;

use rand::{RngExt, SeedableRng, distr::Open01};
use rand_pcg::Pcg64;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::array::{ARRAY_SITES, Arrays};
use super::atoms::{Arithmetic, Atoms, UNBOUNDED};
use super::range::Range;
use super::{Graph, Op, Real, Severity, Unary, with_exactness};

const NO_NODE: u32 = u32::MAX;

/// What is known of a node while recording.
#[derive(Clone, Copy)]
pub(super) struct Note {
    range: Range,
    pub atoms: Atoms,
    /// The length of the chain of exact additions that ends in it.
    pub additions: u8,
    /// Whether it is among the graph's checks.
    pub required: bool,
    /// Its length if it is an array, and otherwise zero.
    pub rows: u32,
    /// The unary operations on a node form a list, which finds a repeated one without hashing.
    first_unary: u32,
    next_unary: u32,
}

#[derive(Default)]
pub(super) struct Builder {
    pub graph: Graph,
    pub notes: Vec<Note>,
    /// The bounds of the discrete nodes that have any.
    pub bounds: FxHashMap<u32, [f64; 2]>,
    pub recording: bool,
    /// Present when every repeated operation is shared, and constants are simplified whatever their value.
    shared: Option<FxHashMap<(Op, Vec<u64>), Real>>,
    body_indices: FxHashMap<Vec<u64>, u32>,
    packs: FxHashMap<Vec<u64>, Real>,
    /// Each with how many were known before it.
    facts: FxHashMap<(&'static str, Vec<u64>), usize>,
    pub arrays: Arrays,
    /// The operations that count toward the size, though they were not made.
    unmade: usize,
    streams: u32,
    /// How many functions are being traced.
    pub depth: u32,
    /// Tells the passes of the enclosing loops apart, for random draws.
    pub attempt: Real,
}

/// A point in a recording, to which its checks can be taken back.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    checks: usize,
    facts: usize,
    gravest: Severity,
    needs: Arithmetic,
}

thread_local! {
    static BUILDER: RefCell<Builder> = RefCell::default();
    static CONTEXT: Cell<u32> = const { Cell::new(0) };
    /// How many checks have been made since the context was set.
    static CHECKS: Cell<u32> = const { Cell::new(0) };
    static GENERATOR: RefCell<Pcg64> = RefCell::new(Pcg64::seed_from_u64(0));
}

/// Makes this thread, which must not be recording, as a new one is.
pub fn reset_thread() {
    assert!(!BUILDER.take().recording, "a recording cannot run a program");
    CONTEXT.set(0);
    CHECKS.set(0);
    seed(0);
    super::set_exact(false);
}

pub(super) fn with<T>(use_builder: impl FnOnce(&mut Builder) -> T) -> T {
    BUILDER.with_borrow_mut(use_builder)
}

/// Appends a node whose site is the caller's line.
#[track_caller]
pub(super) fn push(op: Op, operands: &[Real]) -> Real {
    let place = Location::caller();
    let kind = if matches!(op, Op::Unary(_) | Op::Binary(_) | Op::Exact(_)) { op } else { Op::Select };
    let key = (context(), place.line(), place.column(), place.file().len(), std::mem::discriminant(&op), kind);
    let site = FxBuildHasher.hash_one(key) as u32;
    with(|builder| builder.push(op, site, operands))
}

/// The numbers in consecutive slots, shared with any earlier pack of the same ones.
#[track_caller]
pub(super) fn pack(reals: &[Real]) -> Real {
    let key: Vec<_> = reals.iter().map(|real| real.bits()).collect();
    if let Some(found) = with(|builder| builder.packs.get(&key).copied()) {
        return found;
    }
    let made = push(Op::Pack, reals);
    with(|builder| builder.packs.insert(key, made));
    made
}

/// The results of a loop or routine.
#[track_caller]
pub(super) fn results(call: Real, count: usize) -> Vec<Real> {
    let mut results = Vec::with_capacity(count);
    for at in 0..count as u32 {
        results.push(push(Op::Result(at), &[call]));
    }
    results
}

impl Builder {
    pub fn is_optimising(&self) -> bool {
        self.shared.is_some()
    }

    pub fn mark(&self) -> Mark {
        let Graph { checks, gravest, needs, .. } = &self.graph;
        Mark { checks: checks.len(), facts: self.facts.len(), gravest: *gravest, needs: *needs }
    }

    /// The nodes that were made since the mark stay, and may still be used.
    pub fn rewind(&mut self, mark: Mark) {
        self.take_checks(mark.checks);
        self.facts.retain(|_, earlier| *earlier < mark.facts);
        (self.graph.gravest, self.graph.needs) = (mark.gravest, mark.needs);
    }

    pub fn range(&self, real: Real) -> Range {
        real.known().map_or_else(|| self.notes[real.index() as usize].range, |value| Range::between([value; 2]))
    }

    pub fn additions(&self, real: Real) -> u8 {
        real.node().map_or(0, |node| self.notes[node].additions)
    }

    pub fn set_bounds(&mut self, node: usize, bounds: [f64; 2]) {
        if bounds != UNBOUNDED {
            self.bounds.insert(node as u32, bounds);
            self.notes[node].range = Range::between(bounds);
        }
    }

    fn push(&mut self, op: Op, site: u32, operands: &[Real]) -> Real {
        if op == Op::Placeholder || op == Op::Unary(Unary::Copy) {
            return self.append(op, site, operands);
        }
        if let Some(shared) = &self.shared {
            let key = (op, operands.iter().map(|real| real.bits()).collect());
            if let Some(&found) = shared.get(&key) {
                return found;
            }
            let made = self.append(op, site, operands);
            self.shared.get_or_insert_default().insert(key, made);
            return made;
        }
        let (Op::Unary(_), Some(source)) = (op.relaxed(), operands.first().and_then(|real| real.node())) else {
            return self.append(op, site, operands);
        };
        let mut user = self.notes[source].first_unary;
        while user != NO_NODE {
            if self.graph.nodes[user as usize].op == op {
                return Real::of_node(user as usize);
            }
            user = self.notes[user as usize].next_unary;
        }
        let made = self.append(op, site, operands);
        let next = std::mem::replace(&mut self.notes[source].first_unary, made.index());
        self.notes[made.index() as usize].next_unary = next;
        made
    }

    fn append(&mut self, op: Op, site: u32, operands: &[Real]) -> Real {
        let range = Range::infer(op, operands, |real| self.range(real));
        let (atoms, bounds) = self.infer_atoms(op, operands);
        let rows = self.infer_rows(op, operands);
        let site = if rows > 0 { site ^ ARRAY_SITES } else { site };
        self.notes.push(Note {
            range,
            atoms,
            additions: 0,
            required: false,
            rows,
            first_unary: NO_NODE,
            next_unary: NO_NODE,
        });
        self.set_bounds(self.notes.len() - 1, bounds);
        self.graph.push(op, site, operands)
    }

    /// The index of a loop body, shared with every body of the same structure.
    pub fn intern(&mut self, body: Graph) -> u32 {
        let nested: Vec<_> = body.bodies.iter().map(|inner| Arc::as_ptr(inner) as u64).collect();
        let nodes = body.nodes.iter().map(|node| FxBuildHasher.hash_one((node.op, node.count)));
        let operands = body.operands.iter().chain(&body.outputs).map(|operand| u64::from(operand.0));
        let bodies = &mut self.graph.bodies;
        *self.body_indices.entry(nodes.chain(operands).chain(nested).collect()).or_insert_with(|| {
            bodies.push(Arc::new(body));
            bodies.len() as u32 - 1
        })
    }
}

/// Puts the enclosing recording back, after a panic too.
struct Enclosing(Builder, u32);

impl Drop for Enclosing {
    fn drop(&mut self) {
        with(|builder| std::mem::swap(builder, &mut self.0));
        set_context(self.1);
    }
}

impl Graph {
    /// Records the computation of the outputs that `trace` returns. Nodes mean nothing outside their recording.
    pub fn record<E>(trace: impl FnOnce() -> Result<Vec<Real>, E>) -> Result<Self, E> {
        let (mut graph, outputs) = Self::build(false, trace);
        graph.outputs = outputs?.into_iter().map(|real| graph.operand(real)).collect();
        Ok(graph)
    }

    /// Records a small graph as tightly as possible: repeats are shared, and zeros and ones are simplified away.
    pub fn optimised<T>(trace: impl FnOnce() -> T) -> (Self, T) {
        Self::build(true, trace)
    }

    pub(super) fn build<T>(optimise: bool, trace: impl FnOnce() -> T) -> (Self, T) {
        let fresh = Builder { recording: true, shared: optimise.then(FxHashMap::default), ..Builder::default() };
        let _enclosing = Enclosing(BUILDER.replace(fresh), context());
        let result = with_exactness(false, trace);
        (with(|builder| std::mem::take(&mut builder.graph)), result)
    }

    /// Looks at the graph that is being recorded.
    pub fn inspect<T>(look: impl FnOnce(&Self) -> T) -> T {
        with(|builder| look(&builder.graph))
    }
}

/// The graph's argument with this index. Ask for each once.
pub fn input(index: usize) -> Real {
    push(Op::Input(index as u32), &[])
}

/// Sets the part of a site that the tracer owns: a hash of the expression and its call stack.
pub fn set_context(context: u32) {
    CONTEXT.set(context);
    CHECKS.set(0);
}

/// Counts a check, and returns how many came before it in this context.
pub(super) fn count_check() -> u32 {
    CHECKS.replace(CHECKS.get().saturating_add(1))
}

/// Records with sites of their own for each `part`, as if the code had been written out once for each.
pub fn as_part<T>(part: usize, record: impl FnOnce() -> T) -> T {
    let outer = CONTEXT.replace(FxBuildHasher.hash_one((context(), part)) as u32);
    let result = record();
    set_context(outer);
    result
}

/// What [`set_context`] last set.
pub fn context() -> u32 {
    CONTEXT.get()
}

/// Whether this thread is inside [`Graph::record`].
pub fn is_recording() -> bool {
    with(|builder| builder.recording)
}

/// Whether a loop body or other function is being traced. A [`routine`](super::routine) cannot be called there.
pub fn in_loop() -> bool {
    with(|builder| builder.depth > 0)
}

/// The nodes and operands recorded so far. Each takes about 16 bytes.
pub fn size() -> usize {
    with(|builder| builder.graph.nodes.len() + builder.graph.operands.len() + builder.unmade)
}

/// Notes that some operations were too many to make. The [`size`] is then past any limit.
pub fn overflow() {
    with(|builder| builder.unmade = u32::MAX as usize);
}

/// Whether the recording has yet to learn that these numbers are what `fact` names. With `learn`, it then does.
pub fn is_new_fact(fact: &'static str, numbers: &[Real], learn: bool) -> bool {
    let key = (fact, numbers.iter().map(|real| real.bits()).collect());
    with(|builder| {
        let is_new = !builder.facts.contains_key(&key);
        if is_new && learn {
            builder.facts.insert(key, builder.facts.len());
        }
        is_new
    })
}

/// Seeds the generator that [`uniform`] uses outside a recording.
pub fn seed(seed: u64) {
    GENERATOR.set(Pcg64::seed_from_u64(seed));
}

/// Whether [`uniform`] has drawn a known value since it was given this seed.
pub fn has_drawn_since(seed: u64) -> bool {
    GENERATOR.with_borrow(|generator| *generator != Pcg64::seed_from_u64(seed))
}

/// A fresh draw from the open unit interval: a node while recording, and otherwise a known value.
///
/// Inside [`iterate`](super::iterate) it differs from pass to pass.
#[track_caller]
pub fn uniform() -> Real {
    if !is_recording() {
        return GENERATOR.with_borrow_mut(|generator| generator.sample::<f64, _>(Open01)).into();
    }
    let operands = with(|builder| {
        builder.streams += 1;
        [f64::from(builder.streams).into(), builder.attempt]
    });
    push(Op::Random, &operands)
}
