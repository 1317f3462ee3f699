//! Performs the operations of arrays again: for each row, for a few rows, or on other columns.

use std::convert::Infallible;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::array::{Column, Multiply, column, product};
use super::builder::{self, push};
use super::reduce::weighted_sum;
use super::{Check, Graph, Op, Operand, Real, as_part, gather, input, perform, with_exactness};

/// One array's definition, apart from its graph, which may be the one that is being recorded.
struct Step {
    op: Op,
    site: u32,
    operands: Vec<Real>,
    column: Option<Column>,
    body: Option<Arc<Graph>>,
    multiply: Option<Multiply>,
}

impl Step {
    fn of(graph: &Graph, node: usize) -> Self {
        let op = graph.nodes[node].op;
        Self {
            op,
            site: graph.nodes[node].site,
            operands: graph.operands(node).iter().map(|&operand| graph.real(operand)).collect(),
            column: graph.column(node).cloned(),
            body: if let Op::Loop(body) = op { Some(graph.bodies[body as usize].clone()) } else { None },
            multiply: graph.multiply,
        }
    }
}

/// The entries of arrays in some rows. A loop or a product has those of each of its results in turn.
#[derive(Default)]
struct Unrolled(FxHashMap<usize, Vec<Real>>);

impl Unrolled {
    /// The entries of a number, if it is an array that has been performed.
    fn entries(&self, real: Real) -> Option<&[Real]> {
        self.0.get(&real.node()?).map(Vec::as_slice)
    }

    /// Performs an array on `rows` rows. `data` gives a column's entries, and `outside` what is no array.
    fn add(
        &mut self,
        node: usize,
        step: &Step,
        rows: usize,
        data: impl FnOnce(&Column) -> Vec<Real>,
        mut outside: impl FnMut(Real) -> Real,
    ) {
        let arrays = Vec::from_iter(step.operands.iter().map(|&operand| self.entries(operand)));
        let shared = step.operands.iter().zip(&arrays).map(|(&it, array)| array.map_or_else(|| outside(it), |_| it));
        let shared = Vec::from_iter(shared);
        let entry = |at: usize, row: usize| arrays[at].map_or(shared[at], |entries| entries[row]);
        let mut operands = Vec::new();
        let mut in_row = |row: usize, work: &dyn Fn(&[Real]) -> Real| {
            operands.clear();
            operands.extend((0..shared.len()).map(|at| entry(at, row)));
            work(&operands)
        };
        let enclosing = builder::context();
        builder::set_context(step.site);
        let entries = with_exactness(false, || match step.op {
            Op::Column(_) => data(step.column.as_ref().expect("it is a column")),
            Op::Lookup => (0..rows).map(|row| gather(entry(0, row), &shared[1..])).collect(),
            Op::Result(at) => arrays[0].expect("its call is an array")[at as usize * rows..][..rows].to_vec(),
            Op::Product(inner) => {
                let left = Vec::from_iter((0..inner as usize * rows).map(|at| entry(at / rows, at % rows)));
                product(step.multiply.expect("a product sets it"), rows, &left, &shared[inner as usize..])
            }
            Op::Loop(_) => {
                let body = step.body.as_ref().expect("it is a loop");
                let run = |row| body.run(&Vec::from_iter((0..shared.len()).map(|at| entry(at, row))));
                let results = Vec::from_iter((0..rows).map(run));
                (0..results[0].len()).flat_map(|at| results.iter().map(move |row| row[at])).collect()
            }
            op => (0..rows).map(|row| in_row(row, &|operands| perform(op, operands))).collect(),
        });
        builder::set_context(enclosing);
        self.0.insert(node, entries);
    }

    /// Makes a check again, for each row if it is an array.
    fn require(&self, Check { holds, code }: Check, mut outside: impl FnMut(Real) -> Real) {
        for row in 0..self.entries(holds).map_or(1, <[_]>::len) {
            let [holds, code] = [holds, code].map(|it| self.entries(it).map_or_else(|| outside(it), |all| all[row]));
            builder::with(|builder| builder.add_check(holds, code));
        }
    }
}

/// The arrays that some numbers of the present recording are made from.
pub struct Cone<'a> {
    numbers: &'a [Real],
    steps: Vec<(usize, Step)>,
}

impl<'a> Cone<'a> {
    /// Finds them.
    pub fn of(numbers: &'a [Real]) -> Self {
        let steps = builder::with(|builder| steps_to(&builder.graph, numbers.to_vec(), |it| builder.rows(it) > 0));
        Self { numbers, steps }
    }

    /// About how many operations each row takes.
    pub fn operations(&self) -> usize {
        let is_work = |step: &&Step| !matches!(step.op, Op::Column(_) | Op::Lookup | Op::Product(_));
        self.steps.iter().map(|step| &step.1).filter(is_work).map(|step| step.operands.len().div_ceil(2)).sum()
    }

    /// The numbers in each of their `rows` rows, with the row running fastest.
    pub fn unroll(&self, rows: usize) -> Vec<Real> {
        self.perform(rows, |column| column.entries().map(Real::from).collect())
    }

    /// The numbers as arrays over the rows that a column names, counting from zero.
    pub fn select(&self, rows: &Column) -> Vec<Real> {
        self.perform(1, |whole| vec![column(whole.select(rows))])
    }

    fn perform(&self, rows: usize, data: impl Fn(&Column) -> Vec<Real>) -> Vec<Real> {
        let mut unrolled = Unrolled::default();
        for (node, step) in &self.steps {
            unrolled.add(*node, step, rows, &data, |real| real);
        }
        let entries = |&number: &Real| unrolled.entries(number).map_or_else(|| vec![number; rows], <[_]>::to_vec);
        self.numbers.iter().flat_map(entries).collect()
    }
}

impl Graph {
    /// The same graph with a node for each row of some arrays. For a length, `rows` says how many rows to have, if those
    /// arrays are to be unrolled. With fewer than all it is an estimate, from rows that are spread evenly.
    pub fn unrolled(&self, rows: impl Fn(usize) -> Option<usize>) -> Self {
        let lengths = self.lengths();
        let codes = self.codes.iter().filter_map(|code| code.node()).map(Operand::of_node);
        let is_kept = self.reach(self.outputs.iter().chain(&self.checks).copied().chain(codes));
        let rows_of = |node: usize| Some(lengths[node] as usize).filter(|&length| length > 0).and_then(&rows);
        let Ok(graph) = Self::record(|| {
            builder::with(|builder| builder.graph = self.without_nodes());
            let (mut values, mut unrolled) = (vec![Real::ZERO; lengths.len()], Unrolled::default());
            for node in (0..lengths.len()).filter(|&node| is_kept[node]) {
                let outside = |real: Real| real.node().map_or(real, |node| values[node]);
                let operands = Vec::from_iter(self.operands(node).iter().map(|&operand| self.real(operand)));
                builder::set_context(self.nodes[node].site);
                values[node] = match (rows_of(node), self.nodes[node].op) {
                    (Some(rows), _) => {
                        unrolled.add(node, &Step::of(self, node), rows, |column| spread(column, rows), outside);
                        continue;
                    }
                    (_, Op::Total) if let Some(terms) = unrolled.entries(operands[0]) => {
                        let weight = f64::from(lengths[operands[0].index() as usize]) / terms.len() as f64;
                        weighted_sum(terms.iter().map(|&term| (weight, term)))
                    }
                    (_, op) => push(op, &Vec::from_iter(operands.into_iter().map(outside))),
                };
            }
            for at in 0..self.checks.len() {
                unrolled.require(self.check(at), |real| real.node().map_or(real, |node| values[node]));
            }
            Ok::<_, Infallible>(self.outputs.iter().map(|&output| self.value(output, &values)).collect())
        });
        graph
    }

    /// Records `rows` rows of the weighted totals of arrays of one length, and moves all checks of that length there.
    pub fn take_strip(&mut self, length: usize, totals: &[(f64, usize)], rows: usize) -> Strip {
        let lengths = self.lengths();
        let has_length = |real: Real| real.node().is_some_and(|node| lengths[node] as usize == length);
        let (checks, others): (Vec<_>, _) =
            (0..self.checks.len()).map(|at| self.check(at)).partition(|it| has_length(it.holds));
        self.checks = others.iter().map(|check| self.operand(check.holds)).collect();
        self.codes = others.iter().map(|check| check.code).collect();

        let terms = Vec::from_iter(totals.iter().map(|&(weight, total)| (weight, self.real(self.operands(total)[0]))));
        let roots = terms.iter().map(|term| term.1).chain(checks.iter().map(|check| check.holds));
        let steps = steps_to(self, roots.collect(), has_length);
        let read = steps.iter().flat_map(|(_, step)| &step.operands).filter(|&&real| !has_length(real));
        let mut shared = Vec::from_iter(read.filter_map(|real| real.node()));
        shared.sort_unstable();
        shared.dedup();

        // The last strip is filled up with the last row, at no weight.
        let padded = |column: Column| Column::new(length, move |row| column.at(row.min(length - 1)));
        let mut columns = Vec::from_iter(steps.iter().filter_map(|(_, step)| step.column.clone()).map(padded));
        columns.push(Column::new(length, move |row| f64::from(row < length)));
        let Ok(graph) = Self::record(|| {
            let given = Vec::from_iter((0..shared.len()).map(input));
            let data = Vec::from_iter((shared.len()..).take(columns.len() * rows).map(input));
            let mut data = data.chunks(rows).map(<[_]>::to_vec);
            let outside = |real: Real| real.node().map_or(real, |node| given[shared.partition_point(|&it| it < node)]);
            let mut unrolled = Unrolled::default();
            for (node, step) in &steps {
                unrolled.add(*node, step, rows, |_| data.next().expect("each column has inputs"), outside);
            }
            // Nothing reads the code of a rejection.
            checks.iter().for_each(|check| unrolled.require(Check { code: Real::ONE, ..*check }, outside));
            let (weights, mut weighted) = (data.next().expect("the weights come last"), Vec::new());
            for (part, &(weight, term)) in terms.iter().enumerate() {
                let entries = unrolled.entries(term).expect("a total is of an array").iter().zip(&weights);
                weighted.extend(entries.map(|(&entry, &counts)| (weight, as_part(part, || entry * counts))));
            }
            Ok::<_, Infallible>(vec![weighted_sum(weighted.into_iter())])
        });
        Strip { graph, shared: shared.into_iter().map(Real::of_node).collect(), columns }
    }
}

/// A few rows of some arrays, as a graph that serves for any of them.
pub struct Strip {
    /// Its inputs are the shared nodes, and then the rows of each column in turn. Its output is the sum of their terms.
    pub graph: Graph,
    /// The nodes that the arrays read.
    pub shared: Vec<Real>,
    /// They go on past their last row. The last of them is the rows' weights.
    pub columns: Vec<Column>,
}

/// The definitions of the arrays that some numbers are made from, in order.
fn steps_to(graph: &Graph, mut pending: Vec<Real>, is_array: impl Fn(Real) -> bool) -> Vec<(usize, Step)> {
    let (mut seen, mut steps) = (FxHashSet::default(), Vec::new());
    while let Some(real) = pending.pop() {
        if let Some(node) = real.node().filter(|&node| is_array(real) && seen.insert(node)) {
            let step = Step::of(graph, node);
            pending.extend(&step.operands);
            steps.push((node, step));
        }
    }
    steps.sort_unstable_by_key(|step| step.0);
    steps
}

/// So many of a column's entries, one from each equal stretch of it. Their places vary, since data often have a period.
fn spread(column: &Column, count: usize) -> Vec<Real> {
    const GOLDEN: f64 = 0.618_033_988_749_895;
    let start = |stretch: usize| stretch * column.rows / count;
    let row = |at: usize| start(at) + ((at as f64 * GOLDEN).fract() * (start(at + 1) - start(at)) as f64) as usize;
    (0..count).map(|at| column.at(row(at)).into()).collect()
}
