//! Orders rows into runs of one template.
//!
//! Sites that depend on one another form a *stage*, and stages run in dependency order. Most are one site, whose rows are
//! independent. In the others (recurrences) a row's *level* is the length of its longest chain inside the stage, and a run
//! is the rows of one template at one level.

use std::ops::Range;

use super::cut::Cuts;
use super::rows::{Rows, Sink, Template, Token};
use super::slots::Slots;

/// Long sums are taken in blocks of this many rows for each invocation, which keeps their rounding error small.
const SUMMATION_BLOCK: usize = 512;

/// A run is worth its overhead with this many rows for each invocation.
const SHORTEST_RUN: usize = 8;

/// A recurrence with fewer rows than this at a level is quicker for one member of a team than with a barrier at each.
pub const NARROWEST_SHARED_LEVEL: usize = 3;

/// A template whose rows are in running order.
pub struct Loop {
    pub template: Template,
    /// Run `n` is the rows from `bounds[n]` to `bounds[n + 1]`.
    pub bounds: Vec<usize>,
    /// Whether a row may read an earlier one of the same run.
    pub is_recurrent: bool,
}

impl Loop {
    /// Whether every run is one row, and needs no loop.
    pub fn is_single(&self) -> bool {
        self.bounds.len() == self.template.rows() + 1
    }

    /// Whether the rows of each run agree in this cell.
    pub fn shares(&self, cell: usize) -> bool {
        let entry = |row| self.template.row(row)[cell].to_bits();
        !self.template.varies[cell] || self.runs().all(|run| run.clone().all(|row| entry(row) == entry(run.start)))
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.bounds.windows(2).map(|pair| pair[0]..pair[1])
    }
}

/// A loop, and one of its runs.
pub type Run = (usize, usize);

pub struct Schedule {
    pub loops: Vec<Loop>,
    /// Everything before the target's terms.
    pub stages: Vec<Vec<Run>>,
    /// The target's terms, with a stage for each loop.
    pub target: Vec<Vec<Run>>,
    /// For each loop, its rows at each level: what a team could do at once.
    pub level_widths: Vec<Vec<usize>>,
}

impl Schedule {
    pub fn new(cuts: &Cuts, slots: &Slots, rows: Rows, team: usize) -> Self {
        let stage_of = stages_of_sites(cuts, slots, &rows.templates);
        let levels = levels(cuts, slots, &rows, &stage_of);
        let mut schedule = Self { loops: Vec::new(), stages: Vec::new(), target: Vec::new(), level_widths: Vec::new() };
        let (mut pieces, target_stage) = (Vec::new(), stage_of.len());
        for (index, (mut template, mut levels)) in rows.templates.into_iter().zip(levels).enumerate() {
            if template.sink == Sink::Target {
                template.merge_rows();
                levels = vec![0; template.rows()];
            }
            let keys = sort_rows(&mut template, &levels, slots.end(), team);
            schedule.level_widths.push(keys.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len).collect());
            let stage = if template.sink == Sink::Target { target_stage + index } else { stage_of[template.site] };
            for rows in keys.chunk_by(|a, b| a == b) {
                let blocks =
                    if template.sink == Sink::Store { 1 } else { (rows.len() / (SUMMATION_BLOCK * team)).max(1) };
                let size = |block| rows.len() * (block + 1) / blocks - rows.len() * block / blocks;
                pieces.extend((0..blocks).map(|block| ((stage, rows[0].0, index), size(block))));
            }
            schedule.loops.push(Loop { template, bounds: vec![0], is_recurrent: false });
        }
        pieces.sort_by_key(|piece| piece.0);
        for stage in pieces.chunk_by(|a, b| a.0.0 == b.0.0) {
            let mut runs: Vec<Run> = Vec::new();
            for &((_, _, index), count) in stage {
                let Loop { template, bounds, is_recurrent } = &mut schedule.loops[index];
                let end = bounds[bounds.len() - 1] + count;
                // One invocation takes a run's rows in order, so narrow levels need not be told apart.
                let widths = &schedule.level_widths[index];
                let least = if team == 1 { SHORTEST_RUN } else { NARROWEST_SHARED_LEVEL };
                let is_narrow = widths.len() > 1 && widths.len() * least > template.rows();
                if is_narrow && runs.last().is_some_and(|run| run.0 == index) {
                    bounds.pop();
                    *is_recurrent = true;
                } else {
                    runs.push((index, bounds.len() - 1));
                }
                bounds.push(end);
            }
            if stage[0].0.0 < target_stage { &mut schedule.stages } else { &mut schedule.target }.push(runs);
        }
        schedule
    }
}

/// The cells of a template's rows that name slots to be read, with how many consecutive ones, but at most so many of a pack.
pub(super) fn reads_within(template: &Template, most_of_pack: usize) -> Vec<(usize, usize)> {
    let of_step = |(token, cell)| match token {
        Token::Slot => vec![(cell, 1)],
        Token::Span(length) => vec![(cell, length as usize)],
        Token::Gather(length) => vec![(cell, most_of_pack.min(length as usize)), (cell + 1, 1)],
        _ => Vec::new(),
    };
    template.steps().flat_map(of_step).collect()
}

/// One node writes all of a pack, so its first slot stands for the rest.
fn reads(template: &Template) -> Vec<(usize, usize)> {
    reads_within(template, 1)
}

fn writers<'a>(slots: &'a Slots, first: f64, count: usize) -> impl Iterator<Item = usize> + 'a {
    slots.writers[first as usize..][..count].iter().flatten().map(|&node| node as usize)
}

/// Numbers the strongly connected components of the sites, so that each reads only from itself and earlier ones.
fn stages_of_sites(cuts: &Cuts, slots: &Slots, templates: &[Template]) -> Vec<usize> {
    let mut sources = vec![Vec::new(); cuts.sites.count + 1];
    for template in templates.iter().filter(|template| template.sink != Sink::Target) {
        let sources = &mut sources[template.site];
        for (cell, count) in reads(template) {
            for writer in template.short_column(cell).flat_map(|first| writers(slots, first, count)) {
                if !sources.iter().rev().any(|&site| site == cuts.sites.of(writer)) {
                    sources.push(cuts.sites.of(writer));
                }
            }
        }
    }
    components(&sources)
}

/// Kosaraju's algorithm, without recursion. A vertex's edges lead to its own component or an earlier one.
fn components(edges: &[Vec<usize>]) -> Vec<usize> {
    let mut reversed = vec![Vec::new(); edges.len()];
    edges.iter().enumerate().for_each(|(from, ends)| ends.iter().for_each(|&to| reversed[to].push(from)));
    let (mut finished, mut seen) = (Vec::new(), vec![false; edges.len()]);
    let mut pending: Vec<_> = (0..edges.len()).map(|vertex| (vertex, false)).collect();
    while let Some((vertex, is_done)) = pending.pop() {
        if is_done {
            finished.push(vertex);
        } else if !std::mem::replace(&mut seen[vertex], true) {
            pending.push((vertex, true));
            pending.extend(reversed[vertex].iter().map(|&next| (next, false)));
        }
    }
    let mut component = vec![usize::MAX; edges.len()];
    for (number, &root) in finished.iter().rev().enumerate() {
        let mut pending = vec![root];
        while let Some(vertex) = pending.pop() {
            if component[vertex] == usize::MAX {
                component[vertex] = number;
                pending.extend(&edges[vertex]);
            }
        }
    }
    component
}

/// The level of each row of each template.
fn levels(cuts: &Cuts, slots: &Slots, rows: &Rows, stage_of: &[usize]) -> Vec<Vec<u32>> {
    let reads: Vec<_> = rows.templates.iter().map(reads).collect();
    let mut levels = vec![Vec::new(); rows.templates.len()];
    let mut written_at = vec![0; cuts.graph.nodes.len()];
    for index in rows.order.iter().map(|&index| index as usize) {
        let template = &rows.templates[index];
        if template.sink == Sink::Target {
            continue;
        }
        let row = template.row(levels[index].len());
        let sources = reads[index].iter().flat_map(|&(cell, count)| writers(slots, row[cell], count));
        let in_stage = sources.filter(|&node| stage_of[cuts.sites.of(node)] == stage_of[template.site]);
        let level = in_stage.map(|node| written_at[node] + 1).max().unwrap_or(0);
        levels[index].push(level);
        if template.sink != Sink::Check {
            writers(slots, row[0], 1).for_each(|node| written_at[node] = written_at[node].max(level));
        }
    }
    levels
}

/// Sorts rows by level, and then by the slot that many of them share, if there is one. That slot and its adjoint can then
/// stay in registers through a run. Returns each row's level and slot.
fn sort_rows(template: &mut Template, levels: &[u32], slots: usize, team: usize) -> Vec<(u32, u32)> {
    let mut order: Vec<_> = (0..levels.len()).collect();
    order.sort_by_key(|&row| levels[row]);
    let level_count = order.chunk_by(|&a, &b| levels[a] == levels[b]).count();
    let most_runs = levels.len() / (SHORTEST_RUN * team);
    let runs = |cell: usize| {
        let mut seen_at = vec![u32::MAX; slots];
        let is_new = |&&row: &&usize| {
            std::mem::replace(&mut seen_at[template.row(row)[cell] as usize], levels[row]) != levels[row]
        };
        order.iter().filter(is_new).take(most_runs + 1).count()
    };
    let cells = template.steps().filter(|step| matches!(step.0, Token::Slot | Token::Span(_))).map(|step| step.1);
    let cells = cells
        .chain((template.sink == Sink::Add).then_some(0))
        .filter(|&cell| most_runs > level_count && template.varies[cell]);
    let best = cells.map(|cell| (runs(cell), cell)).filter(|&(runs, _)| level_count < runs && runs <= most_runs).min();

    let key = |row: usize| (levels[row], best.map_or(0, |(_, cell)| template.row(row)[cell] as u32));
    order.sort_by_key(|&row| key(row));
    let keys = order.iter().map(|&row| key(row)).collect();
    if !order.is_sorted() {
        template.cells = order.into_iter().flat_map(|row| template.row(row)).copied().collect();
    }
    keys
}
