//! Assembles the passes over a graph's loops into the functions that a kernel calls.

use std::fmt::Write;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::body::{Columns, Pass};
use super::cut::Cuts;
use super::pass::PassWriter;
use super::rows::{Rows, Sink, Token};
use super::schedule::{NARROWEST_SHARED_LEVEL, Run, Schedule};
use super::slices::Slicing;
use super::slots::{Frame, Slots};
use super::strips::Strips;
use super::tables::Tables;
use super::tiles::Tiles;
use super::{Code, Cost, SUPPORT};
use crate::exec::Slices;
use crate::graph::{Flow, Graph, Op};

/// A site whose rows take more shapes than this is cut further, so that the shader does not grow with the data.
const MOST_SHAPES: usize = 8;
/// A routine that a team shares is priced as this many independent rows.
const SHARED_ROUTINE_ROWS: usize = 256;

/// WGSL and tables under construction.
#[derive(Default)]
pub struct Writer {
    pub(super) team: usize,
    pub(super) tables: Tables,
    pub(super) source: String,
    /// The name of each function of a run, by its statements.
    pub(super) functions: FxHashMap<String, String>,
    /// The slot after the last that is in use.
    pub end: usize,
    pub(super) straight_line: bool,
    pub(super) slices: Option<Slices>,
    pub(super) is_compensated: bool,
    pub(super) cost: Cost,
    pub(super) strips: Vec<Rc<Strips>>,
}

/// A graph as loops.
pub(super) struct Folded {
    pub slots: Slots,
    pub schedule: Schedule,
    pub slicing: Slicing,
    columns: Vec<Columns>,
}

impl Writer {
    pub fn new(team: usize) -> Self {
        Self { team, source: SUPPORT.into(), ..Self::default() }
    }

    /// Declares a `u32` constant.
    pub fn constant(&mut self, name: &str, value: usize) {
        let _ = writeln!(self.source, "const {name} = {value}u;");
    }

    /// Defines a function.
    pub fn function(&mut self, signature: &str, statements: &str) {
        let _ = writeln!(self.source, "\nfn {signature} {{\n{statements}}}");
    }

    pub fn finish(self) -> Code {
        let Self { source, tables, end, team, straight_line, slices, is_compensated, cost, .. } = self;
        let source = format!("{source}const COMPENSATED = {is_compensated};\n");
        let (data, table) = (tables.data.into(), tables.table.into());
        Code { source, data, table, work_slots: end, team, straight_line, slices, is_compensated, cost }
    }

    /// Defines `fn NAME()` for a graph whose root is a pack of results, and returns their first slot.
    ///
    /// The function leaves `is_valid` false where a check failed.
    pub fn results(&mut self, name: &str, graph: &Graph, inputs: Vec<usize>) -> usize {
        self.straight_line = false;
        let folded = self.fold(graph, &Frame { inputs, start: self.end }, Some(1));
        let (slots, pass) = (&folded.slots, Pass { value: true, checks: true, compensates: false, adjoints: None });
        self.end = slots.end();
        let forward = self.stages(graph, &folded, &folded.schedule.stages, pass, slots.end()).0;
        let zero = zero_slots(slots.reductions.start..self.end);
        self.function(&format!("{name}()"), &format!("start_evaluation();\n{zero}{forward}"));
        slots.of(graph.outputs[0].node().expect("the root is a node"))
    }

    pub(super) fn fold(&self, graph: &Graph, frame: &Frame, slices: Option<usize>) -> Folded {
        let mut cuts = Cuts::new(graph, self.straight_line, self.team == 1);
        loop {
            let slots = Slots::new(&cuts, frame);
            let rows = Rows::read(&cuts, &slots);
            if !cut_irregular_sites(&mut cuts, &rows) {
                let mut schedule = Schedule::new(&cuts, &slots, rows, self.team);
                let slicing = Slicing::new(&mut schedule, slots.end(), slices, &self.strips);
                let columns = schedule.loops.iter().map(Columns::new).collect();
                return Folded { slots, schedule, slicing, columns };
            }
        }
    }

    /// The statements that run the stages, and their cost.
    pub(super) fn stages(
        &mut self,
        graph: &Graph,
        folded: &Folded,
        stages: &[Vec<Run>],
        pass: Pass,
        first_replica: usize,
    ) -> (String, Cost) {
        let (mut statements, mut cost) = (String::new(), Cost::default());
        for runs in stages {
            let mut names: FxHashMap<usize, Option<String>> = FxHashMap::default();
            for &(index, _) in runs {
                names.entry(index).or_insert_with(|| self.pass(graph, folded, index, pass, first_replica, &mut cost));
            }
            let calls: Vec<_> = runs.iter().filter_map(|(index, run)| Some((names[index].as_deref()?, *run))).collect();
            statements += &self.calls(&calls);
        }
        (statements, cost)
    }

    /// Defines the function for one pass over a loop, unless it has nothing to do.
    pub(super) fn pass(
        &mut self,
        graph: &Graph,
        folded: &Folded,
        index: usize,
        pass: Pass,
        first_replica: usize,
        cost: &mut Cost,
    ) -> Option<String> {
        let rows = &folded.schedule.loops[index];
        let template = &rows.template;
        if template.sink == Sink::Check && !pass.checks || !pass.value && template.flows.1 == Flow::None {
            return None;
        }
        let team = if folded.slicing.has(index) { 1 } else { self.team };
        if let Some(strips) = template.strips(&self.strips).cloned() {
            let (statements, own_cost) = self.strip_pass(&strips, rows, pass, [team, first_replica]);
            *cost = Cost::of([std::mem::take(cost), own_cost]);
            return Some(self.function_of_run(statements));
        }
        let (tables, has_quads, adds_once) = (&mut self.tables, self.team > 1, self.straight_line);
        let mut writer = PassWriter {
            graph,
            tables,
            team,
            has_quads,
            first_replica,
            replicas: 0,
            adds_once,
            tiles: Tiles::new(first_replica),
        };
        let text = writer.write(rows, &folded.columns[index], pass);
        self.end = self.end.max(first_replica + writer.replicas + writer.tiles.slots());
        if text.statements.is_empty() {
            return None;
        }
        let is_serial = |token: &Token| matches!(token, Token::Gather(_) | Token::Apply(Op::Routine(_), _));
        let is_shared =
            |token: &Token| matches!(*token, Token::Apply(Op::Routine(at), _) if graph.routines[at as usize].is_shared);
        let widths = &folded.schedule.level_widths[index];
        let is_narrow = rows.is_recurrent && widths.len() * NARROWEST_SHARED_LEVEL > template.rows();
        match is_narrow || template.tokens.iter().any(is_serial) {
            _ if template.tokens.iter().any(is_shared) => cost.add(
                (text.row_cost * template.rows() as u64).div_ceil(SHARED_ROUTINE_ROWS as u64),
                &[SHARED_ROUTINE_ROWS],
            ),
            _ if text.is_scan => cost.add(text.row_cost, &[template.rows()]),
            true => cost.add(text.row_cost * template.rows() as u64, &[1]),
            false => cost.add(text.row_cost, widths),
        }
        Some(self.function_of_run(text.statements))
    }

    /// The name of the function of a run that has these statements.
    fn function_of_run(&mut self, statements: String) -> String {
        if let Some(name) = self.functions.get(&statements) {
            return name.clone();
        }
        let name = format!("rows_{}", self.functions.len());
        self.function(&format!("{name}(run: u32)"), &statements);
        self.functions.insert(statements, name.clone());
        name
    }

    /// Each function is called from one place, since every back end inlines it.
    fn calls(&mut self, calls: &[(&str, usize)]) -> String {
        let mut names: Vec<_> = calls.iter().map(|call| call.0).collect();
        names.sort_unstable();
        names.dedup();
        if names.len() == calls.len() {
            return calls.iter().map(|(name, run)| format!("{name}({run}u);\n")).collect();
        }
        let run = self.tables.index_at(&calls.iter().map(|call| call.1).collect::<Vec<_>>(), "step");
        let body = match names[..] {
            [name] => format!("{name}({run});\n"),
            _ => {
                let cases: Vec<_> = calls.iter().map(|call| names.partition_point(|&name| name < call.0)).collect();
                let arms: String =
                    (0..).zip(&names).map(|(at, name)| format!("case {at}u: {{ {name}(run); }}\n")).collect();
                format!(
                    "let run = {run};\nswitch {} {{\n{arms}default: {{}}\n}}\n",
                    self.tables.index_at(&cases, "step")
                )
            }
        };
        format!("for (var step = 0u; step < {}u; step++) {{\n{body}}}\n", calls.len())
    }
}

pub(super) fn zero_slots(slots: Range<usize>) -> String {
    if slots.is_empty() { String::new() } else { format!("zero_work({}u, {}u);\n", slots.start, slots.end) }
}

/// Returns whether a site had too many shapes and was cut further.
fn cut_irregular_sites(cuts: &mut Cuts, rows: &Rows) -> bool {
    let mut shapes: Vec<_> =
        rows.templates.iter().filter_map(|t| Some((cuts.sites.of(*t.tops.first()? as usize), t))).collect();
    shapes.sort_by_key(|shape| shape.0);
    let mut changed = false;
    for shapes in shapes.chunk_by(|a, b| a.0 == b.0).filter(|shapes| shapes.len() > MOST_SHAPES) {
        changed |= cuts.cut_inside(shapes.iter().flat_map(|shape| &shape.1.tops).map(|&top| top as usize));
    }
    changed
}
