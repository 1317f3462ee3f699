//! Lets a team share a linear recurrence: an autoregression, a running sum, or the reverse of any recurrence in one
//! variable.
//!
//! Each member takes a stretch of rows, which maps the value carried in to `slope * value + offset`. A first pass finds
//! the slope and offset, `team_carry` composes those of the members before, and a second pass does the rows' work.

use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Access, Body, Effect, Leaf, Place, Time};
use super::pass::slots;
use super::print::{Printer, needed};
use super::schedule::Loop;
use super::tables::Tables;
use crate::graph::{Binary, Op, Operand, Real, Unary};

/// With fewer rows than this in a run, two passes and a barrier take longer than one member does.
const FEWEST_ROWS: usize = 48;

/// How one row of a loop hands a value to the next.
pub struct Scan {
    /// The node that reads the value, and where.
    pub read: (usize, Place),
    /// The effect that writes it, where, and the value written or added.
    pub effect: Effect,
    pub write: Place,
    value: Real,
    /// The nodes from the read to that value, each of them linear in the read.
    path: Vec<usize>,
}

impl Scan {
    /// The scan that a pass amounts to, if its rows affect one another in no other way.
    pub fn find(rows: &Loop, body: &Body, needed: &[bool], backwards: bool) -> Option<Self> {
        if !rows.is_recurrent || rows.runs().any(|run| run.len() < FEWEST_ROWS) {
            return None;
        }
        let read = |node: usize| if let Some(Leaf::Read(place)) = body.leaf(node) { Some((node, place)) } else { None };
        let reads: Vec<_> = (0..needed.len()).filter(|&node| needed[node]).filter_map(read).collect();
        let writes = body.effects.iter().filter_map(|&(time, effect, value)| match effect {
            Effect::Store(place) | Effect::Add(place) if time == Time::EachRow => Some((effect, place, value)),
            _ => None,
        });
        let mut places = reads.iter().map(|read| read.1).chain(writes.clone().map(|write| write.1));
        let mut written = FxHashSet::default();
        if places.any(|place| place.access != Access::Direct)
            || !writes.clone().flat_map(|write| slots(rows, write.1)).all(|slot| written.insert(slot))
        {
            return None;
        }
        let mut carried = reads.iter().filter(|read| slots(rows, read.1).iter().any(|slot| written.contains(slot)));
        let (Some(&read), None) = (carried.next(), carried.next()) else { return None };
        let from = slots(rows, read.1);
        let (effect, write, value) = writes.clone().find(|write| {
            let to = slots(rows, write.1);
            let (earlier, later) = if backwards { (&from, &to) } else { (&to, &from) };
            rows.runs().all(|run| earlier[run.start..run.end - 1] == later[run.start + 1..run.end])
        })?;
        let path = linear_path(body, read.0, value.node()?)?;
        Some(Self { read, effect, write, value, path })
    }

    /// The statements of both passes.
    pub fn print(&self, body: &Body, printer: &Printer, tables: &mut Tables, texts: ScanTexts) -> String {
        let ScanTexts { row, addresses: [read, write], values, whole } = texts;
        let mut names = FxHashMap::from_iter([(self.read.0, "slope".to_string())]);
        let mut slopes = String::new();
        for &node in &self.path {
            let operands: Vec<Real> =
                body.graph.operands(node).iter().map(|&operand| body.graph.real(operand)).collect();
            let is_product = matches!(body.graph.nodes[node].op, Op::Binary(Binary::Mul | Binary::Div));
            let mut term = |at: usize| match operands[at].node().and_then(|source| names.get(&source)) {
                Some(name) => name.clone(),
                None if is_product => printer.real(operands[at], tables),
                None => "real(0)".into(),
            };
            let expression = match body.graph.nodes[node].op {
                Op::Binary(op) => op.wgsl().replace("$0", &term(0)).replace("$1", &term(1)),
                Op::Unary(Unary::Neg) => format!("-{}", term(0)),
                _ => term(0),
            };
            let _ = writeln!(slopes, "let slope{node} = {expression};");
            names.insert(node, format!("slope{node}"));
        }
        let slope = self.value.node().map_or("", |node| &names[&node]);
        let next = self.next(&printer.real(self.value, tables), &write);
        // An odd length keeps members on different banks of workgroup memory.
        format!(
            "let stretch = ((end - first + TEAM - 1u) / TEAM) | 1u;
let start = min(first + member() * stretch, end);
let stop = min(start + stretch, end);
var slope = real(1);
var carry = real(0);
if member() == 0u {{ let at = first; let row = {row}; carry = work({read}); }}
let initial = carry;
for (var at = start; at < stop; at++) {{\nlet row = {row};\n{values}{slopes}slope = {slope};\ncarry = {next};\n}}
carry = team_carry(slope, carry) + initial;
for (var at = start; at < stop; at++) {{\nlet row = {row};\n{whole}}}\n"
        )
    }

    /// What the slot at `address` holds after the effect, given the text of its value.
    pub fn next(&self, value: &str, address: &str) -> String {
        if matches!(self.effect, Effect::Add(_)) { format!("work({address}) + {value}") } else { value.into() }
    }
}

/// The pieces of a pass that [`Scan::print`] puts together.
pub struct ScanTexts<'a> {
    /// The row that the pass does `at`-th.
    pub row: &'a str,
    /// Where a row reads the carried value, and where it writes it.
    pub addresses: [String; 2],
    /// A row's nodes, computed from `carry`.
    pub values: &'a str,
    /// The same, followed by the row's effects, which set `carry`.
    pub whole: &'a str,
}

/// The nodes after `read` that lead from it to `value`, unless one of them is not linear in it.
fn linear_path(body: &Body, read: usize, value: usize) -> Option<Vec<usize>> {
    let graph = &body.graph;
    let leads = needed(graph, [value], |node| body.leaf(node).is_some());
    let mut path = vec![read];
    for node in (read + 1..=value).filter(|&node| leads[node] && body.leaf(node).is_none()) {
        let on_path = |operand: &Operand| operand.node().is_some_and(|source| path.contains(&source));
        let depends: Vec<bool> = graph.operands(node).iter().map(on_path).collect();
        match (graph.nodes[node].op, &depends[..]) {
            _ if !depends.contains(&true) => continue,
            (Op::Unary(Unary::Neg | Unary::Copy) | Op::Binary(Binary::Add | Binary::Sub), _) => {}
            (Op::Binary(Binary::Mul), [true, false] | [false, true]) | (Op::Binary(Binary::Div), [true, false]) => {}
            _ => return None,
        }
        path.push(node);
    }
    (path.last() == Some(&value)).then(|| path.split_off(1))
}
