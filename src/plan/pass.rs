//! Writes one pass over a loop as the body of a WGSL function, whose argument `run` says which of the loop's runs to do.

use std::fmt::Write;

use super::body::{Access, Body, Columns, Effect, Leaf, Pass, Place, Time};
use super::print::{Printer, needed};
use super::quads::Quads;
use super::rows::Token;
use super::scan::{Scan, ScanTexts};
use super::scatter::Scatter;
use super::schedule::Loop;
use super::tables::Tables;
use super::tiles::Tiles;
use crate::graph::{self, Graph, Op, Real, Routine, Unary};

/// What all the passes of one plan share.
pub struct PassWriter<'a> {
    pub graph: &'a Graph,
    pub tables: &'a mut Tables,
    pub team: usize,
    /// Whether the code is for a GPU, which loads four values at a time.
    pub has_quads: bool,
    pub first_replica: usize,
    /// The most replicas that any pass needs.
    pub replicas: usize,
    /// No slot is added to twice, so none needs zeroing first.
    pub adds_once: bool,
    /// Only a lone invocation has spans, and it needs no replicas, so these take their place.
    pub tiles: Tiles,
}

/// A pass in WGSL.
#[derive(Default)]
pub struct Text {
    pub statements: String,
    /// Roughly how many operations each row takes.
    pub row_cost: u64,
    /// Whether the rows are a recurrence that a team can share.
    pub is_scan: bool,
}

impl PassWriter<'_> {
    /// The statements are empty if the pass has nothing to do.
    pub fn write(&mut self, rows: &Loop, columns: &Columns, pass: Pass) -> Text {
        if let Some(&Token::Apply(Op::Routine(routine), _)) = rows.template.tokens.last() {
            return self.call(rows, &self.graph.routines[routine as usize], pass);
        }
        let body = Body::new(self.graph, rows, columns, pass);
        if body.effects.is_empty() { Text::default() } else { self.compute(rows, &body, pass) }
    }

    fn call(&mut self, rows: &Loop, routine: &Routine, pass: Pass) -> Text {
        // The first cell names the output, and the others the inputs.
        let places = |offset| {
            (1..rows.template.width).chain([0]).map(move |cell| Place { cell, offset, access: Access::Direct })
        };
        let offsets = [0].into_iter().chain(pass.adjoints);
        let mut arguments: Vec<_> = offsets.flat_map(places).map(|at| self.address(rows, at)).collect();
        arguments.extend(routine.sizes.iter().map(|size| format!("{size}u")));
        let suffix = if pass.adjoints.is_some() { "_reverse" } else { "" };
        let call = format!("{}{suffix}({});\n", routine.name, arguments.join(", "));
        let calls = self.run_start(rows) + &each_row(rows, &call, true, pass);
        let statements = if routine.is_shared { calls } else { self.by_one_member(calls) };
        Text { statements, row_cost: routine.cost, is_scan: false }
    }

    fn compute(&mut self, rows: &Loop, body: &Body, pass: Pass) -> Text {
        let (graph, is_single) = (&body.graph, rows.is_single());
        let gathers =
            |(_, effect, _): &(_, Effect, _)| matches!(effect, Effect::Add(at) if at.access != Access::Direct);
        let from_data = depends_on_data_alone(body);
        let totals = |needed: &[bool]| -> Vec<(usize, Real)> {
            let total = |node: usize| if let Some(Leaf::Total(of)) = body.leaf(node) { Some((node, of)) } else { None };
            (0..needed.len()).filter(|&node| needed[node]).filter_map(total).collect()
        };
        let roots = || body.effects.iter().filter_map(|effect| effect.2.node());
        let is_given = |node: usize| from_data[node] || body.leaf(node).is_some();
        let totals = totals(&needed(graph, roots(), is_given));
        let needed = needed(graph, roots().chain(totals.iter().filter_map(|total| total.1.node())), is_given);

        let scan = Scan::find(rows, body, &needed, !pass.value);
        let (is_scan, scan) = (scan.is_some(), scan.filter(|_| self.team > 1));
        let is_serial =
            self.team == 1 || is_single || (rows.is_recurrent && !is_scan) || body.effects.iter().any(gathers);

        let mut printer = Printer::new(graph, &needed);
        let mut parts = [const { String::new() }; 3];
        let mut before_last = String::new();
        let mut row_cost = 0;
        let has_quads = self.has_quads && (self.team == 1 || !is_serial) && !is_single;
        let shared = |&node: &usize| has_quads && needed[node] && from_data[node] && body.times[node] == Time::EachRow;
        let in_quads = Vec::from_iter((0..needed.len()).filter(shared));
        let column = |node| data_column(rows, body, node);
        let quads = if is_serial {
            Quads::staged(&in_quads, column, self.tables)
        } else {
            Quads::direct(&in_quads, column, self.tables)
        };
        parts[Time::EachRow as usize] += &quads.loads;
        for node in (0..needed.len()).filter(|&node| needed[node]) {
            let out = &mut parts[body.times[node] as usize];
            row_cost += if is_single || body.times[node] == Time::EachRow { cost(body, node) } else { 0 };
            let expression = match body.leaf(node) {
                _ if let Some(expression) = quads.expressions.get(&node) => expression.clone(),
                _ if scan.as_ref().is_some_and(|scan| scan.read.0 == node) => "carry".into(),
                _ if from_data[node] => format!("data({}u + row)", self.tables.reals(&data_column(rows, body, node))),
                Some(Leaf::Read(place)) => self.read(rows, place),
                Some(_) if is_serial => format!("total{node}"),
                Some(_) => {
                    printer.define(node, &format!("team_sum(total{node})"), false, &mut before_last);
                    continue;
                }
                None => {
                    printer.node(node, self.tables, out);
                    continue;
                }
            };
            printer.define(node, &expression, false, out);
        }
        let values_end = parts[Time::EachRow as usize].len();
        for &(node, of) in &totals {
            let _ = writeln!(parts[Time::Before as usize], "var total{node} = real(0);");
            let _ = writeln!(parts[Time::EachRow as usize], "total{node} += {};", printer.real(of, self.tables));
        }
        let collect = self.effects(rows, body, &printer, is_serial, scan.as_ref(), &mut parts);
        row_cost += (totals.len() + body.effects.len()) as u64;

        let [before, each_row, after] = parts;
        let before = self.run_start(rows) + &before;
        let each_row = match &scan {
            Some(scan) => {
                let row = if pass.value { "at" } else { "first + end - 1u - at" };
                let addresses = [scan.read.1, scan.write].map(|place| self.address(rows, place));
                scan.print(
                    body,
                    &printer,
                    self.tables,
                    ScanTexts { row, addresses, values: &each_row[..values_end], whole: &each_row },
                )
            }
            None => quads.around(self.tiles.around(self::each_row(rows, &each_row, is_serial, pass))),
        };
        let statements = match is_serial {
            true => self.by_one_member(before + &each_row + &after),
            false if after.is_empty() => format!("{before}{each_row}team_sync();\n{collect}"),
            false => format!("{before}{each_row}{before_last}team_sync();\n{}{collect}", self.by_one_member(after)),
        };
        Text { statements, row_cost, is_scan }
    }

    /// Appends the effects to the parts, and returns the statements that collect a team's replicas.
    fn effects(
        &mut self,
        rows: &Loop,
        body: &Body,
        printer: &Printer,
        is_serial: bool,
        scan: Option<&Scan>,
        parts: &mut [String],
    ) -> String {
        let scattered = |&(time, effect, _): &(Time, Effect, Real)| match effect {
            Effect::Add(place) if time == Time::EachRow && !is_serial && scan.is_none() => Some(place),
            _ => None,
        };
        let mut columns: Vec<_> = body.effects.iter().filter_map(scattered).map(|place| slots(rows, place)).collect();
        let scatter = Scatter::new(rows, &mut columns, self.team, self.first_replica, self.tables);
        self.replicas = self.replicas.max(scatter.replicas);
        let mut columns = columns.iter();
        for entry @ &(time, effect, value) in &body.effects {
            let real = printer.real(value, self.tables);
            let statement = match effect {
                _ if let Some(scan) = scan.filter(|scan| (Time::EachRow, scan.effect) == (time, effect)) => {
                    let address = self.address(rows, scan.write);
                    format!("carry = {};\nset_work({address}, carry)", scan.next(&real, &address))
                }
                Effect::Check => format!("is_valid &= {}", printer.condition(value, self.tables)),
                Effect::Target => format!("log_density_sum += {real}"),
                Effect::Term => format!("add_term({real})"),
                Effect::Store(place) => format!("set_work({}, {real})", self.address(rows, place)),
                Effect::Add(place) => match (place.access, scattered(entry).and_then(|_| columns.next())) {
                    (_, Some(column)) => format!("add_work({}, {real})", self.tables.index_at(column, "row")),
                    (Access::Span(length), _) => match self.span(rows, place, length) {
                        [weights, address] if Tiles::suit(rows, place) => {
                            self.tiles.add(place, &weights, length, &address, &real)
                        }
                        [weights, address] => format!("data_add({weights}, 1u, {address}, {length}u, {real})"),
                    },
                    _ if self.adds_once => format!("set_work({}, {real})", self.address(rows, place)),
                    _ => format!("add_work({}, {real})", self.address(rows, place)),
                },
            };
            let _ = writeln!(parts[time as usize], "{statement};");
        }
        scatter.collect
    }

    /// Outside the loop, `row` is the run's first, which serves for whatever its rows have in common.
    fn run_start(&mut self, rows: &Loop) -> String {
        let first = self.tables.index_at(&rows.bounds[..rows.bounds.len() - 1], "run");
        match rows.is_single() {
            true => format!("let row = {first};\n"),
            // NVIDIA's driver would unroll a loop of hundreds of rows, and run it four times slower.
            false => format!(
                "let row = {first};\nlet first = row;\nlet end = at_run_time({});\n",
                self.tables.index_at(&rows.bounds[1..], "run")
            ),
        }
    }

    fn by_one_member(&self, statements: String) -> String {
        if self.team == 1 { statements } else { format!("if member() == 0u {{\n{statements}}}\nteam_sync();\n") }
    }

    fn read(&mut self, rows: &Loop, place: Place) -> String {
        match place.access {
            Access::Span(length) => match self.span(rows, place, length) {
                [weights, address] if Tiles::suit(rows, place) => self.tiles.read(place, &weights, length, &address),
                [weights, address] => format!("data_dot({weights}, 1u, {address}, {length}u)"),
            },
            _ => format!("work({})", self.address(rows, place)),
        }
    }

    /// Where a row's weights start in the data, and its slots in the work.
    fn span(&mut self, rows: &Loop, place: Place, length: u32) -> [String; 2] {
        let cells = rows.template.cells.chunks(rows.template.width);
        let weights = cells.map(|row| &row[place.cell + 1..][..length as usize]);
        // An address that is plainly the same through a run lets neighbouring rows share their loads and stores.
        let position = if rows.shares(place.cell) && !rows.is_single() { "first" } else { "row" };
        let address = self.slot_at(rows, place, position);
        [format!("{}u + row * {length}u", self.tables.real_rows(weights)), address]
    }

    fn slot_at(&mut self, rows: &Loop, place: Place, position: &str) -> String {
        let slots = Vec::from_iter(rows.template.short_column(place.cell).map(|slot| slot as usize + place.offset));
        self.tables.index_at(&slots, position)
    }

    fn address(&mut self, rows: &Loop, place: Place) -> String {
        let first = self.slot_at(rows, place, "row");
        let Access::Gather(length) = place.access else { return first };
        let index = self.read(rows, Place { cell: place.cell + 1, offset: 0, access: Access::Direct });
        format!("{first} + clamped_index({index}, {length}u)")
    }
}

impl Body {
    pub(super) fn leaf(&self, node: usize) -> Option<Leaf> {
        match (self.graph.nodes[node].op, self.stored) {
            (Op::Input(leaf), _) => Some(self.leaves[leaf as usize]),
            (_, Some((stored, place))) if stored == node => Some(Leaf::Read(place)),
            _ => None,
        }
    }
}

fn each_row(rows: &Loop, statements: &str, is_serial: bool, pass: Pass) -> String {
    let head = match is_serial {
        _ if rows.is_single() => return statements.into(),
        false => "for (var row = first + member(); row < end; row += TEAM) {",
        true if rows.is_recurrent && !pass.value => {
            "let last = first + end - 1u;\nfor (var at = first; at < end; at++) {\nlet row = last - at;"
        }
        true => "for (var row = first; row < end; row++) {",
    };
    format!("{head}\n{statements}}}\n")
}

/// The slot that a place stands for in each row.
pub fn slots(rows: &Loop, place: Place) -> Vec<usize> {
    rows.template.column(place.cell).map(|slot| slot as usize + place.offset).collect()
}

/// The nodes that the host can compute for each row, in f64, in place of the kernel.
fn depends_on_data_alone(body: &Body) -> Vec<bool> {
    let mut from_data = Vec::new();
    for node in 0..body.graph.nodes.len() {
        from_data.push(match body.graph.nodes[node].op {
            Op::Unary(Unary::Report) => false,
            Op::Unary(_) | Op::Binary(_) | Op::Exact(_) | Op::Select => {
                body.leaf(node).is_none() && body.graph.sources(node).all(|source| from_data[source])
            }
            _ => matches!(body.leaf(node), Some(Leaf::Cell(_))),
        });
    }
    from_data
}

fn data_column(rows: &Loop, body: &Body, node: usize) -> Vec<f64> {
    if let Some(Leaf::Cell(cell)) = body.leaf(node) {
        return rows.template.column(cell).collect();
    }
    let graph = &body.graph;
    let column = |&operand: &graph::Operand| match operand.node() {
        Some(source) => data_column(rows, body, source),
        None => vec![graph.known(operand).expect("not a node"); rows.template.rows()],
    };
    let columns: Vec<_> = graph.operands(node).iter().map(column).collect();
    let mut operands = Vec::new();
    let value = |row: usize| {
        operands.clear();
        operands.extend(columns.iter().map(|column| Real::from(column[row])));
        graph::perform(graph.nodes[node].op, &operands).known().expect("its operands are known")
    };
    (0..rows.template.rows()).map(value).collect()
}

/// Roughly what a node costs, in multiplications.
fn cost(body: &Body, node: usize) -> u64 {
    match body.leaf(node) {
        Some(Leaf::Read(Place { access: Access::Span(length), .. })) => length.into(),
        _ => operation_cost(&body.graph, node),
    }
}

fn operation_cost(graph: &Graph, node: usize) -> u64 {
    const TYPICAL_PASSES: u64 = 10;
    match graph.nodes[node].op.relaxed() {
        Op::Loop(body) => {
            let body = &graph.bodies[body as usize];
            TYPICAL_PASSES * (0..body.nodes.len()).map(|node| operation_cost(body, node)).sum::<u64>()
        }
        op => super::cost::of_operation(op),
    }
}
