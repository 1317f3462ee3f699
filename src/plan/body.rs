//! Turns a template into the small graph that one pass over its rows computes: the value, the reverse step, or both.
//!
//! What is the same in every row is computed before the loop. Its adjoint, and anything else that every row adds to one
//! place, gathers in a variable and is dealt with after the loop.

use super::rows::{Sink, Template, Token};
use super::schedule::Loop;
use crate::graph::{self, Binary, Flow, Graph, Op, Real, Seed, Unary, select};

/// What one pass over a template's rows does.
#[derive(Clone, Copy)]
pub struct Pass {
    pub value: bool,
    pub checks: bool,
    /// Whether what rounding loses of each term of the target is kept.
    pub compensates: bool,
    /// If adjoints are wanted, how far past its value each slot's adjoint lies.
    pub adjoints: Option<usize>,
}

/// Slots that a row reads or writes, each `offset` past one that a cell names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub cell: usize,
    pub offset: usize,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Direct,
    /// This many slots, weighted by the cells that follow.
    Span(u32),
    /// One of this many slots, at the index in the slot that the next cell names.
    Gather(u32),
}

/// What an input of the body's graph stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leaf {
    Cell(usize),
    Read(Place),
    /// The sum of this over the rows.
    Total(Real),
}

/// What is done with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Store(Place),
    Add(Place),
    Target,
    /// Like `Target`, with compensation.
    Term,
    Check,
}

/// When a node is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Time {
    Before,
    EachRow,
    After,
}

pub struct Body {
    pub graph: Graph,
    /// A node that can be read instead of computed.
    pub stored: Option<(usize, Place)>,
    pub leaves: Vec<Leaf>,
    pub times: Vec<Time>,
    pub effects: Vec<(Time, Effect, Real)>,
}

/// How often a column changes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Never,
    BetweenRuns,
    BetweenRows,
}

/// For each cell of a template, the first cell whose column is the same, and how often that column changes.
pub struct Columns(Vec<(usize, Change)>);

impl Columns {
    pub fn new(rows: &Loop) -> Self {
        let template = &rows.template;
        let bits = |cell| template.column(cell).map(f64::to_bits);
        let mut twins: rustc_hash::FxHashMap<_, Vec<usize>> = Default::default();
        let classify = |cell: usize| {
            let alike = twins.entry(bits(cell).take(8).collect::<Vec<_>>()).or_default();
            let twin = alike.iter().copied().find(|&other| bits(other).eq(bits(cell))).unwrap_or(cell);
            alike.extend((twin == cell).then_some(cell));
            let entry = |row| template.row(row)[cell].to_bits();
            let change = if !rows.shares(cell) {
                Change::BetweenRows
            } else if rows.runs().any(|run| entry(run.start) != entry(0)) {
                Change::BetweenRuns
            } else {
                Change::Never
            };
            (twin, change)
        };
        Self((0..template.width).map(classify).collect())
    }

    fn direct(&self, cell: usize) -> Place {
        Place { cell: self.0[cell].0, offset: 0, access: Access::Direct }
    }

    /// Whether it differs between the rows of a run.
    fn varies(&self, place: Place) -> bool {
        place.access != Access::Direct || self.0[place.cell].1 == Change::BetweenRows
    }
}

impl Place {
    fn past(self, offset: usize) -> Self {
        Self { offset: self.offset + offset, ..self }
    }
}

struct Tracer<'a> {
    template: &'a Template,
    is_single: bool,
    columns: &'a Columns,
    leaves: Vec<Leaf>,
    inputs: Vec<Real>,
    times: Vec<Time>,
    effects: Vec<(Time, Effect, Real)>,
}

impl Body {
    /// `outer` is the graph that the template came from.
    pub fn new(outer: &Graph, rows: &Loop, columns: &Columns, pass: Pass) -> Self {
        let (leaves, inputs, times, effects) = Default::default();
        let mut tracer =
            Tracer { template: &rows.template, is_single: rows.is_single(), columns, leaves, inputs, times, effects };
        let (graph, stored) = Graph::optimised(|| {
            let (results, checks) = tracer.evaluate(outer);
            checks.into_iter().filter(|_| pass.checks).for_each(|check| tracer.effect(Effect::Check, check));
            if pass.value {
                tracer.deliver(&results, pass);
            }
            if let Some(adjoints) = pass.adjoints {
                tracer.reverse(&results, adjoints);
            }
            tracer.time_new_nodes();
            // On the way back, a row's own value is already in its slot.
            let is_stored = !pass.value && rows.template.sink == Sink::Store && results.len() == 1;
            results[0].node().filter(|_| is_stored).map(|node| (node, columns.direct(0)))
        });
        let stored =
            stored.filter(|&(node, _)| graph.sources(node).next().is_some() && tracer.times[node] == tracer.row_time());
        Self { graph, stored, leaves: tracer.leaves, times: tracer.times, effects: tracer.effects }
    }
}

impl Tracer<'_> {
    fn leaf(&mut self, leaf: Leaf) -> Real {
        let at = self.leaves.iter().position(|&held| held == leaf).unwrap_or_else(|| {
            self.inputs.push(graph::input(self.leaves.len()));
            self.leaves.push(leaf);
            self.leaves.len() - 1
        });
        self.inputs[at]
    }

    /// The row's results (one, unless it is a loop), and its checks.
    fn evaluate(&mut self, outer: &Graph) -> (Vec<Real>, Vec<Real>) {
        // A loop's value is all its results.
        let (mut stack, mut values, mut checks) = (Vec::<Vec<Real>>::new(), Vec::new(), Vec::new());
        for (token, cell) in self.template.steps() {
            let mut read = |access| vec![self.leaf(Leaf::Read(Place { cell, offset: 0, access }))];
            let value = match token {
                Token::Span(length) => read(Access::Span(length)),
                Token::Gather(length) => read(Access::Gather(length)),
                Token::Slot => vec![self.leaf(Leaf::Read(self.columns.direct(cell)))],
                Token::Constant => match self.columns.0[cell] {
                    (_, Change::Never) => vec![self.template.cells[cell].into()],
                    (twin, _) => vec![self.leaf(Leaf::Cell(twin))],
                },
                Token::Halves(halves) => vec![(f64::from(halves) / 2.0).into()],
                Token::Again(at) => Vec::clone(&values[at as usize]),
                Token::Check => {
                    checks.extend(stack.pop().expect("a condition"));
                    continue;
                }
                Token::Apply(op, count) => {
                    let operands = stack.split_off(stack.len() - count as usize).concat();
                    match op {
                        Op::Result(at) => vec![operands[at as usize]],
                        Op::Loop(body) => outer.bodies[body as usize].run(&operands),
                        Op::Sum => vec![self.sum(&operands)],
                        Op::Binary(Binary::Mul) => vec![product_keeping_nan(operands[0], operands[1])],
                        _ => vec![graph::perform(op, &operands)],
                    }
                }
            };
            if matches!(token, Token::Apply(..) | Token::Gather(_)) {
                values.push(value.clone());
            }
            stack.push(value);
        }
        (stack.concat(), checks)
    }

    /// Adds the fixed terms first, so that their sum leaves the loop.
    fn sum(&mut self, operands: &[Real]) -> Real {
        self.time_new_nodes();
        let mut pairs: Vec<_> = operands.chunks(2).collect();
        pairs.sort_by_key(|pair| self.time(pair[0]).max(self.time(pair[1])));
        pairs.into_iter().fold(Real::ZERO, |total, pair| total + product_keeping_nan(pair[0], pair[1]))
    }

    fn deliver(&mut self, results: &[Real], pass: Pass) {
        for (at, &result) in results.iter().enumerate() {
            let place = self.columns.direct(0).past(at);
            match self.template.sink {
                Sink::Store => self.effect(Effect::Store(place), result),
                Sink::Check => self.effect(Effect::Check, result),
                Sink::Add if self.columns.varies(place) => self.effect(Effect::Add(place), result),
                Sink::Add => self.total_effect(Effect::Add(place), result),
                Sink::Target if pass.compensates => self.effect(Effect::Term, result),
                Sink::Target => self.total_effect(Effect::Target, result),
            }
        }
    }

    fn reverse(&mut self, results: &[Real], adjoints: usize) {
        self.time_new_nodes();
        let read =
            |(leaf, input): (&Leaf, &Real)| if let Leaf::Read(place) = *leaf { Some((place, *input)) } else { None };
        let reads = self.leaves.iter().zip(&self.inputs).filter_map(read);
        let (varying, fixed): (Vec<_>, Vec<_>) = reads.partition(|&(_, input)| self.time(input) == Time::EachRow);
        let hoisted = (0..self.times.len()).filter(|&node| self.times[node] == Time::Before).map(Real::of_node);
        let frontier: Vec<_> = varying.iter().map(|read| read.1).chain(hoisted).collect();

        // Not every result of a loop is used.
        let flow = if results.len() > 1 { Flow::Conditional } else { self.template.flows.0.max(Flow::Conditional) };
        let mut seeds = Vec::new();
        for (at, &output) in results.iter().enumerate() {
            let adjoint = match self.template.sink {
                Sink::Target => Real::ONE,
                _ => self.leaf(Leaf::Read(self.columns.direct(0).past(adjoints + at))),
            };
            seeds.push(Seed { output, adjoint, flow });
        }
        if !self.is_single {
            let shares = graph::pullback(&seeds, &frontier);
            for (&(place, _), &share) in varying.iter().zip(&shares) {
                self.effect(Effect::Add(place.past(adjoints)), share);
            }
            let has_branch = |token: &Token| matches!(token, Token::Apply(op, _) if op.flow(1) == Flow::Conditional);
            let flow = if self.template.tokens.iter().any(has_branch) { Flow::Conditional } else { flow };
            let reached = frontier.iter().zip(shares).skip(varying.len()).filter(|(_, share)| !share.is(0.0));
            seeds = reached.map(|(&output, share)| Seed { output, adjoint: self.total(share), flow }).collect();
        }
        let inputs: Vec<_> = fixed.iter().map(|read| read.1).collect();
        for ((place, _), share) in fixed.into_iter().zip(graph::pullback(&seeds, &inputs)) {
            self.last_effect(Effect::Add(place.past(adjoints)), share);
        }
    }

    fn effect(&mut self, effect: Effect, value: Real) {
        self.effect_at(Time::EachRow, effect, value);
    }

    fn last_effect(&mut self, effect: Effect, value: Real) {
        self.effect_at(Time::After, effect, value);
    }

    fn total_effect(&mut self, effect: Effect, value: Real) {
        let total = self.total(value);
        self.last_effect(effect, total);
    }

    fn effect_at(&mut self, time: Time, effect: Effect, value: Real) {
        if !(matches!(effect, Effect::Add(_)) && value.is(0.0) || effect == Effect::Check && value.is(1.0)) {
            self.effects.push((time, effect, value));
        }
    }

    /// The sum of a value over the rows, with fixed factors taken outside.
    fn total(&mut self, value: Real) -> Real {
        if self.is_single {
            return value;
        }
        self.time_new_nodes();
        match value.definition() {
            Some((Op::Unary(Unary::Neg), [x, _])) => -self.total(x),
            Some((Op::Binary(Binary::Mul), [x, y])) if y.known().is_some_and(f64::is_finite) => self.total(x) * y,
            _ => self.leaf(Leaf::Total(value)),
        }
    }

    fn row_time(&self) -> Time {
        if self.is_single { Time::Before } else { Time::EachRow }
    }

    fn time(&self, real: Real) -> Time {
        real.node().map_or(Time::Before, |node| self.times[node])
    }

    fn time_new_nodes(&mut self) {
        Graph::inspect(|graph| {
            for node in self.times.len()..graph.nodes.len() {
                let time = match graph.nodes[node].op {
                    Op::Input(leaf) => match self.leaves[leaf as usize] {
                        Leaf::Total(_) => Time::After,
                        Leaf::Read(place) if self.columns.varies(place) => self.row_time(),
                        Leaf::Cell(cell) if self.columns.varies(self.columns.direct(cell)) => Time::EachRow,
                        Leaf::Read(_) | Leaf::Cell(_) => Time::Before,
                    },
                    _ => graph.sources(node).map(|source| self.times[source]).max().unwrap_or(Time::Before),
                };
                self.times.push(time);
            }
        });
    }
}

/// The product. Simplifying one with a known zero would forget that `0 * NaN` is NaN, which rejects the point.
fn product_keeping_nan(x: Real, y: Real) -> Real {
    match (x, y) {
        (zero, other) | (other, zero) if zero.is(0.0) => select(other.is_finite(), 0.0, f64::NAN),
        _ => x * y,
    }
}
