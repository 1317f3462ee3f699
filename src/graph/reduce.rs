//! Operations on many numbers at once.

use super::builder::{self, in_loop, push};
use super::{Graph, Op, Real, array_of, column_of, is_datum, is_discrete, is_exact, pinned, select, set_exact};

/// Up to this many choices, a chain of selects beats a read from memory.
const LONGEST_SELECT_CHAIN: usize = 6;

/// The sum of weighted terms.
///
/// Even an exact sum may be taken in any order if its terms are whole, where the order changes nothing, or continuous,
/// where Stan's own depends on the processor.
#[track_caller]
pub(super) fn weighted_sum(terms: impl Iterator<Item = (f64, Real)>) -> Real {
    if !is_exact() {
        return unordered_sum(terms);
    }
    let terms: Vec<_> = terms.collect();
    let is_whole = |x: Real| builder::with(|builder| builder.atoms(x).whole);
    if terms.iter().any(|term| !is_discrete(term.1))
        || terms.iter().all(|term| is_whole(term.0.into()) && is_whole(term.1))
    {
        set_exact(false);
        let total = unordered_sum(terms.into_iter());
        set_exact(true);
        return total;
    }
    terms.into_iter().fold(Real::ZERO, |total, (weight, term)| total + term * weight)
}

/// The sum as one node.
#[track_caller]
fn unordered_sum(terms: impl Iterator<Item = (f64, Real)>) -> Real {
    sum_by_data(terms.map(|(weight, term)| [weight.into(), term]))
}

/// The same, for weights that are any data.
#[track_caller]
pub(super) fn sum_by_data(terms: impl Iterator<Item = [Real; 2]>) -> Real {
    let mut constant = Real::ZERO;
    let mut operands = Vec::new();
    for [weight, term] in terms {
        match is_datum(term) {
            true => constant += weight * term,
            false => operands.extend([weight, term]),
        }
    }
    let total = match operands[..] {
        [] => Real::ZERO,
        [weight, term] => term.scale(weight),
        _ if builder::with(|builder| builder.is_optimising()) => {
            operands.chunks(2).fold(Real::ZERO, |total, pair| total + pair[0] * pair[1])
        }
        _ => push(Op::Sum, &operands),
    };
    total + constant
}

/// The sum of the terms.
#[track_caller]
pub fn sum(terms: impl IntoIterator<Item = Real>) -> Real {
    weighted_sum(terms.into_iter().map(|term| (1.0, term)))
}

/// The inner product. A known zero among nodes is structural, and its term is left out.
#[track_caller]
pub fn dot(left: &[Real], right: &[Real]) -> Real {
    let is_data = |side: &[Real]| side.iter().all(|&real| is_datum(real));
    let (left_is_data, right_is_data) = (is_data(left), is_data(right));
    if left_is_data && right_is_data {
        return left.iter().zip(right).fold(Real::ZERO, |total, (&x, &y)| total + x * y);
    }
    let (data, others) = if left_is_data { (left, right) } else { (right, left) };
    if (left_is_data || right_is_data) && !is_exact() {
        return sum_by_data(data.iter().zip(others).filter(|pair| !pair.1.is(0.0)).map(|(&x, &y)| [x, y]));
    }
    let mut terms = Vec::with_capacity(left.len());
    for (&x, &y) in left.iter().zip(right) {
        if x.is(0.0) && !left_is_data || y.is(0.0) && !right_is_data {
            continue;
        }
        terms.push(match (x.known(), y.known()) {
            (Some(weight), _) => (weight, y),
            (_, Some(weight)) => (weight, x),
            _ if x == y => (1.0, x.square()),
            _ => (1.0, x * y),
        });
    }
    weighted_sum(terms.into_iter())
}

/// The product of a matrix of `rows` rows, whose entries `entry(row, column)` gives, with a vector.
#[track_caller]
pub fn matrix_vector(rows: usize, entry: impl Fn(usize, usize) -> Real, vector: &[Real]) -> Vec<Real> {
    let mut product = Vec::with_capacity(rows);
    let mut entries = Vec::with_capacity(vector.len());
    for row in 0..rows {
        entries.clear();
        entries.extend((0..vector.len()).map(|column| entry(row, column)));
        product.push(dot(&entries, vector));
    }
    product
}

/// The choice at a zero-based index. One out of range gives some other choice, so [`require`](super::require) the range.
#[track_caller]
pub fn gather(index: Real, choices: &[Real]) -> Real {
    let Some((&last, others)) = choices.split_last() else { return f64::NAN.into() };
    if let Some(at) = index.known() {
        return choices.get(at as usize).copied().unwrap_or(last);
    }
    if let Some(column) = column_of(index) {
        let chosen = Vec::from_iter(column.entries().map(|at| gather(at.into(), choices)));
        return array_of(&chosen).unwrap_or_else(|| gather(pinned(index), choices));
    }
    if choices.len() > LONGEST_SELECT_CHAIN && !in_loop() {
        return push(Op::Gather, &[builder::pack(choices), index]);
    }
    let mut chosen = last;
    for (at, &choice) in others.iter().enumerate() {
        chosen = select(index.equals(at as f64), choice, chosen);
    }
    chosen
}

/// A WGSL function over consecutive work slots, for what would make too large a graph.
///
/// A chain calls `NAME(inputs..., output, sizes...)` with the first slot of each, and on the way back
/// `NAME_reverse(inputs..., output, input_adjoints..., output_adjoint, sizes...)`, which adds to the inputs' adjoints and may
/// overwrite the outputs' adjoints. Scratch space is had by asking for more results than are used.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Routine {
    /// The function's name.
    pub name: &'static str,
    /// Its trailing `u32` arguments.
    pub sizes: Vec<u32>,
    /// How many slots it writes.
    pub results: u32,
    /// Roughly how many operations a call takes.
    pub cost: u64,
    /// Whether every member of a team calls it, and it ends with a barrier. Otherwise one member does.
    pub is_shared: bool,
}

/// Calls a routine, and returns its results. It has no host version, so keep it for inputs that hold a node.
#[track_caller]
pub fn routine(routine: Routine, inputs: &[&[Real]]) -> Vec<Real> {
    let results = routine.results;
    let index = builder::with(|builder| {
        let routines = &mut builder.graph.routines;
        routines.iter().position(|known| *known == routine).unwrap_or_else(|| {
            routines.push(routine);
            routines.len() - 1
        })
    });
    let mut operands = Vec::with_capacity(inputs.len());
    for input in inputs {
        // A closure would lose the caller's line.
        operands.push(match call_behind(input) {
            Some(call) => call,
            None => builder::pack(input),
        });
    }
    builder::results(push(Op::Routine(index as u32), &operands), results as usize)
}

/// The call of a routine whose first results these are. They are in consecutive slots already.
fn call_behind(reals: &[Real]) -> Option<Real> {
    Graph::inspect(|graph| {
        let call = graph.sources(reals.first()?.node()?).next()?;
        let is_result = |(at, real): (u32, &Real)| {
            real.node().is_some_and(|node| graph.nodes[node].op == Op::Result(at) && graph.sources(node).eq([call]))
        };
        let is_routine = matches!(graph.nodes[call].op, Op::Routine(_));
        (is_routine && (0..).zip(reals).all(is_result)).then(|| Real::of_node(call))
    })
}
