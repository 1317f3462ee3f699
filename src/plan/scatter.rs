//! Lets a team's members add to the same slots. WGSL has no portable float atomics, and their order would vary anyway.
//!
//! Where two members would meet in a slot, each adds to a *replica* of its own. After the run, each slot collects its
//! replicas and zeroes them for the next.

use rustc_hash::FxHashMap;

use super::schedule::Loop;
use super::tables::Tables;

/// How the additions of one pass over a loop are kept apart.
pub struct Scatter {
    /// Statements that collect the replicas of the run numbered `run`.
    pub collect: String,
    /// How many replicas that takes.
    pub replicas: usize,
}

impl Scatter {
    /// Redirects columns of slots to replicas, from `first_replica` on, where they would conflict.
    pub fn new(
        rows: &Loop,
        columns: &mut [Vec<usize>],
        team: usize,
        first_replica: usize,
        tables: &mut Tables,
    ) -> Self {
        let members = |column: &[usize]| -> Vec<_> {
            let of_run = |(run, range): (usize, std::ops::Range<usize>)| {
                range.zip(0..).map(move |(row, at)| (run, row, at % team))
            };
            rows.runs().enumerate().flat_map(of_run).map(|(run, row, member)| (run, column[row], member)).collect()
        };
        let mut owners = FxHashMap::default();
        let mut is_clear = |column: &[usize]| {
            let mut trial = owners.clone();
            let clear =
                members(column).into_iter().all(|(run, slot, me)| *trial.entry((run, slot)).or_insert(me) == me);
            if clear {
                owners = trial;
            }
            clear
        };
        let contested: Vec<_> = columns.iter_mut().filter(|column| !is_clear(column)).collect();
        if contested.is_empty() {
            return Self { collect: String::new(), replicas: 0 };
        }

        let mut replicas: Vec<_> = contested.iter().flat_map(|column| members(column)).collect();
        replicas.sort_unstable();
        replicas.dedup();
        let run_starts: Vec<_> =
            (0..rows.bounds.len()).map(|run| replicas.partition_point(|key| key.0 < run)).collect();
        let slot_of = |at: usize| first_replica + at - run_starts[replicas[at].0];
        for column in contested {
            *column = members(column).iter().map(|key| slot_of(replicas.partition_point(|held| held < key))).collect();
        }

        // One entry for each run and slot.
        let starts: Vec<_> = (0..replicas.len())
            .filter(|&at| at == 0 || (replicas[at].0, replicas[at].1) != (replicas[at - 1].0, replicas[at - 1].1))
            .collect();
        let ends = starts[1..].iter().copied().chain([replicas.len()]);
        let entry_bounds: Vec<_> = run_starts.iter().map(|&start| starts.partition_point(|&at| at < start)).collect();
        let mut entries = |column: Vec<usize>| tables.index_at(&column, "entry");
        let slot = entries(starts.iter().map(|&at| replicas[at].1).collect());
        let first = entries(starts.iter().map(|&at| slot_of(at)).collect());
        let end = entries(ends.map(|end| slot_of(end - 1) + 1).collect());
        let first_entry = tables.index_at(&entry_bounds[..entry_bounds.len() - 1], "run");
        let end_entry = tables.index_at(&entry_bounds[1..], "run");
        let collect = format!(
            "for (var entry = {first_entry} + member(); entry < {end_entry}; entry += TEAM) {{
var sum = real(0);
let end = {end};
for (var at = {first}; at < end; at++) {{ sum += work(at); set_work(at, real(0)); }}
add_work({slot}, sum);
}}
team_sync();\n"
        );
        Self { collect, replicas: run_starts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0) }
    }
}
