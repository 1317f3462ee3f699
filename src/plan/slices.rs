//! Cuts the long loops at the end of a density into *slices* of rows, for other threads or workgroups to run.
//!
//! Only terms of the target and checks are cut, since no row reads what they make. `shaders/slices.wgsl` has the exchange.

use std::rc::Rc;

use super::rows::{Sink, Template, Token};
use super::schedule::{Loop, Run, Schedule, reads_within};
use super::strips::{PACK_CELL, Strips};
use crate::graph::{Op, Unary};

/// A loop is left whole unless it does this many operations for each slot that it reads.
const OPERATIONS_A_SLOT: u64 = 32;
/// A thread's slice takes at least this many operations, which are some ten microseconds, and this many for each slot
/// that it exchanges. Exchanging then takes under a twentieth of the time.
const SHORTEST_SLICE: u64 = 100_000;
const OPERATIONS_AN_EXCHANGE: u64 = 600;
/// More threads than this would wait for the one that joins their slices.
const MOST_THREADS: usize = 64;
/// Every chain keeps the adjoints that its slices hand back. This many take half a megabyte in f64.
const MOST_EXCHANGED: usize = 1 << 16;
const FEWEST_THREADS: usize = 8;

/// The part of a gradient that slices can share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Divisible {
    /// Roughly its operations, and its rows.
    pub operations: u64,
    pub rows: usize,
    /// How many slots it reads.
    pub slots: usize,
    /// How many times a row reads a slot that the row before it did not.
    pub scattered: u64,
}

impl Divisible {
    /// How many slices suit threads. It depends on the model alone, so that the draws do too.
    fn for_threads(self) -> usize {
        let shortest = SHORTEST_SLICE.max(OPERATIONS_AN_EXCHANGE * self.slots as u64);
        let most = (MOST_EXCHANGED / self.slots.max(1)).clamp(FEWEST_THREADS, MOST_THREADS);
        1 << ((self.operations / shortest) as usize).clamp(1, most).ilog2()
    }
}

/// The loops that slices run.
#[derive(Default)]
pub struct Slicing {
    pub count: usize,
    /// Each loop, with the first run of each slice, and then the number of runs.
    pub loops: Vec<(usize, Vec<usize>)>,
    /// The slots that they read, in order.
    pub slots: Vec<usize>,
    pub divisible: Divisible,
}

impl Slicing {
    /// Cuts loops into `count` slices, or as many as suit threads. With one slice, nothing is cut.
    pub fn new(schedule: &mut Schedule, slots: usize, count: Option<usize>, strips: &[Rc<Strips>]) -> Self {
        let mut is_read = vec![false; slots];
        let mut divisible = Divisible::default();
        let mut long = Vec::new();
        for (index, rows) in schedule.loops.iter().enumerate().filter(|(_, rows)| can_be_cut(rows)) {
            let (row_cost, read) = match rows.template.strips(strips) {
                Some(strips) if strips.has_loops() => continue,
                Some(strips) => {
                    (strips.operations, (rows.template.cells[PACK_CELL] as usize..).take(strips.shared).collect())
                }
                None => (row_cost(&rows.template), slots_read(&rows.template)),
            };
            let operations = row_cost * rows.template.rows() as u64;
            if operations >= OPERATIONS_A_SLOT * read.len() as u64 {
                read.into_iter().for_each(|slot| is_read[slot] = true);
                divisible.operations += operations;
                divisible.rows = divisible.rows.max(rows.template.rows());
                divisible.scattered += scattered_reads(rows);
                long.push(index);
            }
        }
        let slots: Vec<_> = (0..slots).filter(|&slot| is_read[slot]).collect();
        divisible.slots = slots.len();
        let count = count.unwrap_or_else(|| divisible.for_threads());
        if count == 1 || slots.is_empty() {
            return Self { divisible, ..Self::default() };
        }
        let loops = long.into_iter().map(|index| (index, cut(schedule, index, count))).collect();
        Self { count, loops, slots, divisible }
    }

    pub fn has(&self, index: usize) -> bool {
        self.loops.iter().any(|sliced| sliced.0 == index)
    }

    /// The stages without the runs that slices take.
    pub fn rest_of(&self, stages: &[Vec<Run>]) -> Vec<Vec<Run>> {
        stages.iter().map(|runs| runs.iter().copied().filter(|run| !self.has(run.0)).collect()).collect()
    }
}

/// A slice cannot be halted, and has no way to report a fault.
fn can_be_cut(rows: &Loop) -> bool {
    let is_barred =
        |token: &Token| matches!(token, Token::Apply(Op::Loop(_) | Op::Routine(_) | Op::Unary(Unary::Report), _));
    matches!(rows.template.sink, Sink::Target | Sink::Check)
        && !rows.is_recurrent
        && !rows.is_single()
        && !rows.template.tokens.iter().any(is_barred)
}

/// Roughly the operations of a row, forward and back.
fn row_cost(template: &Template) -> u64 {
    let cost = |token: &Token| match *token {
        Token::Span(length) => 2 * u64::from(length),
        Token::Apply(Op::Sum, operands) => operands.into(),
        Token::Apply(op, _) => 2 * super::cost::of_operation(op),
        _ => 0,
    };
    template.tokens.iter().map(cost).sum()
}

fn slots_read(template: &Template) -> Vec<usize> {
    let mut spans = rustc_hash::FxHashSet::default();
    for (cell, length) in reads_within(template, usize::MAX) {
        spans.extend(template.short_column(cell).map(|first| (first as usize, length)));
    }
    let mut slots: Vec<_> = spans.into_iter().flat_map(|(first, length)| first..first + length).collect();
    slots.sort_unstable();
    slots.dedup();
    slots
}

fn scattered_reads(rows: &Loop) -> u64 {
    let varies = |&(token, cell): &(Token, usize)| match token {
        Token::Slot => !rows.shares(cell),
        _ => matches!(token, Token::Gather(_)),
    };
    (rows.template.steps().filter(varies).count() * rows.template.rows()) as u64
}

/// Ends a run of one loop wherever a slice ends, and returns the run at which each slice starts.
fn cut(schedule: &mut Schedule, index: usize, count: usize) -> Vec<usize> {
    let Loop { template, bounds, .. } = &mut schedule.loops[index];
    let starts = (0..=count).map(|slice| template.rows() * slice / count);
    let whole = bounds.clone();
    bounds.extend(starts.clone());
    bounds.sort_unstable();
    bounds.dedup();
    let run_at = |row: usize| bounds.partition_point(|&bound| bound < row);
    let pieces = |(of, run): Run| if of == index { run_at(whole[run])..run_at(whole[run + 1]) } else { run..run + 1 };
    for runs in schedule.stages.iter_mut().chain(&mut schedule.target) {
        *runs = runs.iter().flat_map(|&run| pieces(run).map(move |piece| (run.0, piece))).collect();
    }
    starts.map(run_at).collect()
}
