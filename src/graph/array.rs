//! Arrays: nodes that stand for one number in each of many rows, so that work on rows is recorded once.
//!
//! An array starts from a [`Column`] of data, or from a lookup of a few nodes by one. Whatever has an array among its
//! operands is an array of the same length, until [`total`] sums it. Arithmetic on columns is done at once, as it is on
//! known values, so a column is as good as a datum.
//!
//! A condition on columns is always *known*. If the rows disagree on one, [`over_rows`] starts again with each side by
//! itself. So every row is recorded by the very branches that it would take alone.

use std::fmt;
use std::hash::Hasher;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};

use super::atoms::Atoms;
use super::builder::{self, Builder, in_loop, push};
use super::{Graph, Op, Real, Unary};

/// A column is stored once an entry would take more steps than this to compute.
const MOST_STEPS: u32 = 4;
/// Each set of rows that take the same branches is a loop in the shader, and finding them takes a trace for each.
const MOST_SETS: usize = 32;
/// Rows may look up one node for this many of them. With more nodes, the graph would not be much smaller.
const ROWS_A_CHOICE: usize = 4;
/// Arrays have sites of their own, since they never get slots.
pub(super) const ARRAY_SITES: u32 = 0x6172_7279;

/// The length that marks a number as [`unavailable`].
const UNAVAILABLE: u32 = u32::MAX;

/// A known number for each row.
#[derive(Clone)]
pub struct Column {
    /// How many there are.
    pub rows: usize,
    entry: Arc<dyn Fn(usize) -> f64 + Send + Sync>,
    steps: u32,
}

impl Column {
    /// A column that reads its entries from elsewhere.
    pub fn new(rows: usize, entry: impl Fn(usize) -> f64 + Send + Sync + 'static) -> Self {
        Self { rows, entry: Arc::new(entry), steps: 1 }
    }

    /// A column that holds them.
    pub fn stored(entries: Vec<f64>) -> Self {
        Self::new(entries.len(), move |row| entries[row])
    }

    /// One row's entry.
    #[inline]
    pub fn at(&self, row: usize) -> f64 {
        (self.entry)(row)
    }

    /// All of them.
    pub fn entries(&self) -> impl Iterator<Item = f64> {
        (0..self.rows).map(|row| self.at(row))
    }

    /// The entries of the rows that `rows` names, counting from zero.
    pub fn select(&self, rows: &Self) -> Self {
        let (entries, chosen) = (self.clone(), rows.clone());
        Self::new(rows.rows, move |row| entries.at(chosen.at(row) as usize)).taking(self.steps + rows.steps)
    }

    fn taking(self, steps: u32) -> Self {
        if steps > MOST_STEPS { Self::stored(self.entries().collect()) } else { Self { steps, ..self } }
    }
}

impl fmt::Debug for Column {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "a column of {}", self.rows)
    }
}

/// Multiplies a matrix of so many rows by another. All three are laid out column by column.
pub type Multiply = fn(rows: usize, left: &[Real], right: &[Real]) -> Vec<Real>;

/// Why some rows cannot be recorded together.
enum Obstacle {
    /// They disagree on a condition. This says which of them side with the first.
    Fork(Vec<bool>),
    /// They need what an array cannot do.
    Unsuited,
}

/// What a recording knows of its arrays.
#[derive(Default)]
pub(super) struct Arrays {
    /// The node of each column, by a hash of its entries.
    columns: FxHashMap<u64, Real>,
    most_choices: usize,
    obstacle: Option<Obstacle>,
}

impl Builder {
    fn column(&self, real: Real) -> Option<&Column> {
        self.graph.column(real.node()?)
    }

    pub(super) fn rows(&self, real: Real) -> u32 {
        real.node().map_or(0, |node| self.notes[node].rows)
    }

    /// The length of a node with these operands, or zero if it is no array.
    pub(super) fn infer_rows(&mut self, op: Op, operands: &[Real]) -> u32 {
        let rows = match op {
            _ if self.graph.columns.is_empty() => return 0,
            Op::Column(column) => return self.graph.columns[column as usize].rows as u32,
            _ => operands.iter().map(|&operand| self.rows(operand)).max().unwrap_or(0),
        };
        if rows == UNAVAILABLE {
            self.arrays.obstacle.get_or_insert(Obstacle::Unsuited);
        }
        if rows == 0 || op == Op::Total {
            return 0;
        }
        let needs_slots = matches!(op, Op::Pack | Op::Gather | Op::Routine(_));
        let is_ragged = operands.iter().any(|&operand| ![0, rows].contains(&self.rows(operand)));
        // The host would have computed it, in f64, for each row by itself.
        let is_data = operands.iter().all(|&operand| operand.known().is_some() || self.column(operand).is_some());
        if needs_slots || is_ragged || is_data {
            self.arrays.obstacle.get_or_insert(Obstacle::Unsuited);
        }
        rows
    }
}

impl Graph {
    /// The node's column, if it is one.
    pub fn column(&self, node: usize) -> Option<&Column> {
        if let Op::Column(column) = self.nodes[node].op { Some(&self.columns[column as usize]) } else { None }
    }

    /// The length of each node that is an array, and zero for the others.
    pub fn lengths(&self) -> Vec<u32> {
        let mut lengths = vec![0; self.nodes.len()];
        for node in (0..lengths.len()).filter(|_| !self.columns.is_empty()) {
            lengths[node] = match self.column(node) {
                Some(column) => column.rows as u32,
                None if self.nodes[node].op == Op::Total => 0,
                None => self.sources(node).map(|source| lengths[source]).max().unwrap_or(0),
            };
        }
        lengths
    }

    /// Whether an output or a check depends on an array.
    pub fn has_arrays(&self) -> bool {
        !self.columns.is_empty() && (0..).zip(self.live()).any(|(node, live)| live && self.column(node).is_some())
    }
}

/// Records the rows that `counter` numbers. `record` is given a part of the counter and its length, once for each set
/// of rows that agree on every condition. If it declines, or the sets are too many, nothing is left of it.
pub fn over_rows<T>(counter: Column, mut record: impl FnMut(Real, usize) -> Option<T>) -> Option<Vec<T>> {
    let start = builder::with(|builder| {
        builder.arrays.most_choices = counter.rows / ROWS_A_CHOICE;
        builder.mark()
    });
    let (mut pending, mut recorded) = (vec![counter], Vec::new());
    while let Some(counter) = pending.pop() {
        let before = builder::with(|builder| builder.mark());
        let outcome = record(column(counter.clone()), counter.rows);
        match (builder::with(|builder| builder.arrays.obstacle.take()), outcome) {
            (None, Some(outcome)) => recorded.push(outcome),
            (Some(Obstacle::Fork(sides)), _) if recorded.len() + pending.len() + 2 <= MOST_SETS => {
                builder::with(|builder| builder.rewind(before));
                let side = |side| counter.entries().zip(&sides).filter(|row| *row.1 == side).map(|row| row.0).collect();
                pending.extend([false, true].map(side).map(Column::stored));
            }
            _ => {
                builder::with(|builder| builder.rewind(start));
                return None;
            }
        }
    }
    Some(recorded)
}

/// Whether what [`over_rows`] is recording will be thrown away. From then on, columns are only their first entry.
pub fn is_obstructed() -> bool {
    builder::with(|builder| builder.arrays.obstacle.is_some())
}

/// Says that the rows cannot be recorded together.
pub fn decline_rows() {
    builder::with(|builder| _ = builder.arrays.obstacle.get_or_insert(Obstacle::Unsuited));
}

/// What an earlier row would have left behind. The rows are declined if anything is computed from it.
pub fn unavailable() -> Real {
    let made = push(Op::Placeholder, &[]);
    builder::with(|builder| builder.notes[made.index() as usize].rows = UNAVAILABLE);
    made
}

/// Whether a number is [`unavailable`].
pub fn is_unavailable(real: Real) -> bool {
    builder::with(|builder| builder.rows(real) == UNAVAILABLE)
}

/// Parts the rows whose `key` is not the first row's from the others, and returns that row's entry.
pub fn agreed<K: PartialEq>(column: &Column, key: impl Fn(f64) -> K) -> Real {
    let first = column.at(0);
    let agrees = |entry: f64| key(entry) == key(first);
    if !is_obstructed() && !column.entries().all(agrees) {
        let sides = column.entries().map(agrees).collect();
        builder::with(|builder| builder.arrays.obstacle = Some(Obstacle::Fork(sides)));
    }
    first.into()
}

/// The column as a number. It is known if all its entries are the same, and otherwise they are all finite.
pub fn column(column: Column) -> Real {
    let first = column.at(0);
    if is_obstructed() || column.entries().all(|entry| entry.to_bits() == first.to_bits()) {
        return first.into();
    }
    let (mut hasher, mut atoms, mut bounds) = (FxHasher::default(), Atoms::of(first), [first; 2]);
    for entry in column.entries() {
        if !entry.is_finite() {
            return agreed(&column, |entry| (!entry.is_finite()).then_some(entry.to_bits()));
        }
        hasher.write_u64(entry.to_bits());
        atoms = atoms.with(entry);
        bounds = [bounds[0].min(entry), bounds[1].max(entry)];
    }
    let twin = builder::with(|builder| builder.arrays.columns.get(&hasher.finish()).copied());
    let is_same = |other: Column| other.entries().map(f64::to_bits).eq(column.entries().map(f64::to_bits));
    if let Some(twin) = twin.filter(|&twin| column_of(twin).is_some_and(is_same)) {
        return twin;
    }
    let made = node_of(column);
    builder::with(|builder| {
        builder.arrays.columns.insert(hasher.finish(), made);
        builder.notes[made.index() as usize].atoms = atoms;
        builder.set_bounds(made.index() as usize, bounds);
    });
    made
}

pub(super) fn node_of(column: Column) -> Real {
    let index = builder::with(|builder| {
        builder.graph.columns.push(column);
        builder.graph.columns.len() as u32 - 1
    });
    push(Op::Column(index), &[])
}

/// The number as a node, even if it is known.
#[track_caller]
pub fn as_node(real: Real) -> Real {
    if real.known().is_some() { push(Op::Unary(Unary::Copy), &[real]) } else { real }
}

/// The column that a number is, if it is one.
pub fn column_of(real: Real) -> Option<Column> {
    real.node().and_then(|_| builder::with(|builder| builder.column(real).cloned()))
}

/// Whether a number is known, or a column.
#[inline]
pub fn is_datum(real: Real) -> bool {
    real.node().is_none() || builder::with(|builder| builder.column(real).is_some())
}

/// Whether a number differs from row to row.
pub fn is_array(real: Real) -> bool {
    real.node().is_some() && builder::with(|builder| builder.rows(real) > 0)
}

/// The value of a datum, for which the rows of a column are parted until they agree.
pub fn pinned(real: Real) -> Real {
    column_of(real).map_or(real, |column| agreed(&column, f64::to_bits))
}

/// A function of data, of which at least one is a column.
pub(super) fn fold<const N: usize>(
    op: Op,
    data: [Real; N],
    function: impl Fn([f64; N]) -> f64 + Send + Sync + 'static,
) -> Real {
    use super::Binary::{Add, Mul, Sub};
    let (columns, known) = (data.map(column_of), data.map(|datum| datum.known().unwrap_or_default()));
    let rows = columns.iter().flatten().map(|column| column.rows).min().expect("one is a column");
    let steps = match op {
        Op::Unary(Unary::Neg) | Op::Binary(Add | Sub | Mul) => columns.iter().flatten().map(|it| it.steps + 1).sum(),
        _ => u32::MAX,
    };
    let entry = move |row| function(std::array::from_fn(|at| columns[at].as_ref().map_or(known[at], |it| it.at(row))));
    match Column::new(rows, entry) {
        folded if op.is_condition() || is_obstructed() => agreed(&folded, f64::to_bits),
        folded => column(folded.taking(steps)),
    }
}

/// The array whose entries are given row by row. Unless they are data, they must be a few nodes that are no arrays.
#[track_caller]
pub fn array_of(entries: &[Real]) -> Option<Real> {
    if let Some(known) = entries.iter().map(|entry| entry.known()).collect() {
        return Some(column(Column::stored(known)));
    }
    if entries.iter().all(|entry| entry.bits() == entries[0].bits()) {
        return Some(entries[0]);
    }
    let most = builder::with(|builder| builder.arrays.most_choices);
    let (mut places, mut choices) = (FxHashMap::default(), Vec::new());
    let mut index = Vec::with_capacity(entries.len());
    for &entry in entries {
        index.push(*places.entry(entry.bits()).or_insert_with(|| {
            choices.push(entry);
            (choices.len() - 1) as f64
        }));
        if choices.len() > most {
            decline_rows();
            return Some(entries[0]);
        }
    }
    if in_loop() || choices.iter().any(|&choice| is_array(choice)) {
        return None;
    }
    Some(lookup(column(Column::stored(index)), choices))
}

#[track_caller]
pub(super) fn lookup(index: Real, mut choices: Vec<Real>) -> Real {
    if let Some(at) = index.known() {
        return choices[at as usize];
    }
    // Each choice is read from a slot.
    for choice in &mut choices {
        *choice = as_node(*choice);
    }
    choices.insert(0, index);
    push(Op::Lookup, &choices)
}

/// A function of an array that can be had without a node for it: of a column, or of each choice of a lookup.
#[track_caller]
pub(super) fn unary(op: Unary, x: Real) -> Option<Real> {
    let node = x.node()?;
    match builder::with(|builder| builder.graph.nodes[node].op) {
        Op::Column(_) => Some(fold(Op::Unary(op), [x], move |[x]| op.evaluate(x))),
        Op::Lookup if !op.is_condition() && !matches!(op, Unary::Neg | Unary::Copy | Unary::Detach) => {
            let mut choices = Graph::inspect(|graph| Vec::from_iter(graph.sources(node).map(Real::of_node)));
            let index = choices.remove(0);
            for choice in &mut choices {
                *choice = choice.unary(op);
            }
            Some(lookup(index, choices))
        }
        _ => None,
    }
}

/// The sum of a number over so many rows.
#[track_caller]
pub fn total(term: Real, rows: usize) -> Real {
    match column_of(term) {
        Some(column) => column.entries().sum::<f64>().into(),
        None if is_array(term) => push(Op::Total, &[term]),
        None => term.scale(rows as f64),
    }
}

/// `multiply(rows, left, right)`. If `left` is one row of arrays, the product is left until it can have many rows.
#[track_caller]
pub fn product(multiply: Multiply, rows: usize, left: &[Real], right: &[Real]) -> Vec<Real> {
    if rows > 1 || !left.iter().any(|&entry| is_array(entry)) || right.iter().any(|&entry| is_array(entry)) {
        return multiply(rows, left, right);
    }
    builder::with(|builder| builder.graph.multiply = Some(multiply));
    builder::results(push(Op::Product(left.len() as u32), &[left, right].concat()), right.len() / left.len())
}
