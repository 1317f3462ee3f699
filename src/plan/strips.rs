//! Rows that are too large for one loop, such as those of a neural network.
//!
//! A few of them, a *strip*, are unrolled into a graph of their own, whose data are inputs. That is planned like any
//! other, with its own slots and matrix products, and it runs forward and back for each strip in turn. So neither the
//! graph nor a chain's memory grows with the rows. To the rest of the plan, the strips are one loop of the target.

use super::body::Pass;
use super::linear::{Term, count_uses, sum_operands};
use super::schedule::Loop;
use super::slots::Frame;
use super::writer::{Writer, zero_slots};
use super::{Cost, arrays, with_terms};
use crate::graph::{Column, Graph, Op, Real, Strip};

/// Rows of fewer operations than this in all are unrolled, which is then quick, and lets the planner see their data.
const FEWEST_OPERATIONS: usize = 2_000_000;
/// Each strip copies the nodes that it reads, and this many rows make that a tenth of a product with them.
const ROWS: usize = 32;
const STRIP_SITE: u32 = 0x7374_7269;
/// Where the row of a strip has its number and the slot of its pack. The first two cells are those of any term.
const NUMBER_CELL: usize = 2;
pub const PACK_CELL: usize = 3;

/// The strips of all the arrays of one length.
pub struct Strips {
    /// Its inputs are the shared nodes, and then the data of a strip.
    graph: Graph,
    /// How many shared nodes there are.
    pub shared: usize,
    /// The last is 1 in each row, and 0 in those that fill up the last strip.
    columns: Vec<Column>,
    /// Roughly the operations of a strip, forward and back.
    pub operations: u64,
}

/// The totals of the arrays of this length, if they are many operations and nothing but the target reads them.
pub fn terms(graph: &Graph, length: usize, operations: usize) -> Option<Vec<Term>> {
    let uses = count_uses(graph, graph.outputs.iter().chain(&graph.checks).filter_map(|root| root.node()));
    let lengths = graph.lengths();
    let is_total = |node: usize| {
        uses[node] > 0
            && graph.nodes[node].op == Op::Total
            && graph.sources(node).all(|it| lengths[it] as usize == length)
    };
    let pairs = graph.operands(graph.outputs[0].node()?).chunks(2);
    let terms = pairs.filter_map(|pair| Some((graph.known(pair[0])?, pair[1].node()?)));
    let terms = Vec::from_iter(terms.filter(|&(_, node)| is_total(node) && uses[node] == 1));
    let are_all = terms.len() == (0..uses.len()).filter(|&node| is_total(node)).count();
    (are_all && operations >= FEWEST_OPERATIONS).then_some(terms)
}

impl Strips {
    /// Takes these terms out of a density's graph, with the checks on their arrays, and leaves [`Op::Strip`] `number`.
    pub fn take(graph: &mut Graph, length: usize, terms: &[Term], number: usize) -> Self {
        let Strip { graph: body, shared, columns } = graph.take_strip(length, terms, ROWS);
        let operations = 3 * ROWS * arrays::row_operations(graph, terms.iter().map(|term| term.1));

        graph.columns.push(Column::new(length.div_ceil(ROWS), |strip| strip as f64));
        let numbers = graph.push(Op::Column(graph.columns.len() as u32 - 1), STRIP_SITE, &[]);
        let pack = graph.push(Op::Pack, STRIP_SITE + 1, &shared);
        let strip = graph.push(Op::Strip(number as u32), STRIP_SITE + 2, &[numbers, pack]);
        let total = graph.push(Op::Total, STRIP_SITE + 3, &[strip]);

        let root = graph.outputs[0].node().expect("the root is a node");
        let is_kept = |pair: &&[_]| !terms.iter().any(|term| graph.real(pair[1]) == Real::of_node(term.1));
        let kept = graph.operands(root).chunks(2).filter(is_kept).flatten().map(|&operand| graph.real(operand));
        let operands = Vec::from_iter(kept.chain(sum_operands(&[(1.0, total.node().expect("just pushed"))], None)));
        let root = graph.push(Op::Sum, graph.nodes[root].site, &operands);
        graph.outputs = vec![graph.operand(root)];
        Self { graph: with_terms(body), shared: shared.len(), columns, operations: operations as u64 }
    }

    /// Whether a strip has a loop of unknown length.
    pub fn has_loops(&self) -> bool {
        self.graph.nodes.iter().any(|node| matches!(node.op, Op::Loop(_)))
    }

    /// The rows in a strip.
    pub fn rows(&self) -> usize {
        ROWS
    }

    /// The data of one strip after another.
    fn data(&self, rows: &Loop) -> Vec<f64> {
        let of_strip = |strip: f64| {
            let rows = (0..ROWS).map(move |row| strip as usize * ROWS + row);
            self.columns.iter().flat_map(move |column| rows.clone().map(|row| column.at(row)))
        };
        rows.template.column(NUMBER_CELL).flat_map(of_strip).collect()
    }
}

impl Writer {
    /// The statements of a pass over a run of strips, by a team of this size. They use the slots from `start` on, and
    /// leave them at zero.
    pub(super) fn strip_pass(
        &mut self,
        strips: &Strips,
        rows: &Loop,
        pass: Pass,
        [team, start]: [usize; 2],
    ) -> (String, Cost) {
        let (shared, count) = (strips.shared, strips.columns.len() * ROWS);
        let data = start + shared;
        let whole_team = std::mem::replace(&mut self.team, team);
        let folded =
            self.fold(&strips.graph, &Frame { inputs: (start..data + count).collect(), start: data + count }, Some(1));
        let adjoints = folded.slots.end();
        self.end = self.end.max(2 * adjoints);
        let passes = self.passes(&strips.graph, &folded, &folded.schedule.stages, &folded.schedule.target);
        self.team = whole_team;

        let zero_sums = zero_slots(folded.slots.reductions.clone());
        let zero = zero_sums.clone() + &zero_slots(adjoints + data..2 * adjoints);
        let work = match (pass.value, pass.adjoints) {
            (_, None) => [zero_sums, passes.checked, passes.value].concat(),
            (true, _) => [zero, passes.checked, passes.both, passes.backward].concat(),
            (false, _) => [zero, passes.forward, passes.gradient, passes.backward].concat(),
        };
        let each = |count: usize, statement: String| {
            format!("for (var at = member(); at < {count}u; at += TEAM) {{ {statement}; }}\nteam_sync();\n")
        };
        let (pack, stored) = (rows.template.cells[PACK_CELL] as usize, self.tables.reals(&strips.data(rows)));
        let copy_in = each(shared, format!("set_work({start}u + at, work({pack}u + at))"));
        let load = each(count, format!("set_work({data}u + at, data({stored}u + strip * {count}u + at))"));
        let add_out =
            |outer| each(shared, format!("add_work({}u + at, work({}u + at))", pack + outer, start + adjoints));
        let add_out = pass.adjoints.map(add_out).unwrap_or_default();
        let bounds = &rows.bounds;
        let [first, end] = [&bounds[..bounds.len() - 1], &bounds[1..]].map(|ends| self.tables.index_at(ends, "run"));
        let clear = zero_slots(start..2 * adjoints);
        let statements = format!(
            "{clear}{copy_in}for (var strip = {first}; strip < {end}; strip++) {{\n{load}{work}}}\n{add_out}{clear}"
        );
        (statements, passes.cost.times(rows.template.rows()))
    }
}
