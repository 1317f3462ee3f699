//! What a gradient costs, alone or shared by a team.

use super::Split;
use super::slices::Divisible;
use crate::exec::MOST_SLICES;
use crate::graph::Op;

/// What a barrier and a loop's start cost a team, in operations.
const RUN_OVERHEAD: u64 = 30;
/// What a leapfrog step costs for each coordinate.
const INTEGRATOR_COST: u64 = 8;
/// With fewer invocations than this a large GPU waits on memory, and more cost no extra time.
const BUSY_INVOCATIONS: f64 = 65_536.0;
/// How many slots its workgroup memory holds, over all the teams that run at once.
const WORKGROUP_SLOTS: f64 = 2e6;
/// How much slower a lone invocation is than a team's member, because its slots are in storage.
const STORAGE_PENALTY: f64 = 10.0;
/// Hardware runs 32 invocations in step, so a smaller team would leave some idle.
const TEAMS: [usize; 5] = [1, 32, 64, 128, 256];
/// A slice's chains share each load of data, so its rows take this much of the time that they take a team.
const SLICED_SHARE: f64 = 0.5;
/// What a slice pays for a slot that is not in its registers: to exchange it, and to add to it in a row.
const EXCHANGE_COST: u64 = 16;
const SCATTER_COST: f64 = 40.0;
/// What the two dispatches of a round cost besides.
const ROUND_COST: f64 = 12_000.0;
/// Slices of all chains together. An H100 gained 12% from twice as many, which their joining would lose.
const SLICED_INVOCATIONS: usize = 1 << 18;
/// The fewest slices that are worth having, and the fewest rows in each.
const FEWEST_SLICES: usize = 8;
const SHORTEST_SLICE: usize = 16;

/// An estimate of the work in one gradient.
#[derive(Clone, Debug, Default)]
pub struct Cost {
    /// For each set of independent rows: the operations in a row, and how many rows there are.
    pub(super) runs: Vec<(u64, u64)>,
    pub(super) divisible: Divisible,
}

impl Cost {
    pub(super) fn of(parts: impl IntoIterator<Item = Self>) -> Self {
        Self { runs: parts.into_iter().flat_map(|part| part.runs).collect(), ..Self::default() }
    }

    pub(super) fn add(&mut self, row_cost: u64, level_widths: &[usize]) {
        self.runs.extend(level_widths.iter().map(|&rows| (row_cost, rows as u64)));
    }

    /// The cost of doing it all so many times in turn.
    pub(super) fn times(self, count: usize) -> Self {
        Self { runs: self.runs.into_iter().map(|(row_cost, rows)| (row_cost * count as u64, rows)).collect(), ..self }
    }

    /// With so many more operations, which a team cannot share, and with no slices.
    pub(crate) fn with_serial(&self, operations: usize) -> Self {
        Self { runs: self.runs.iter().copied().chain([(operations as u64, 1)]).collect(), ..Self::default() }
    }

    /// Operations in all, each about as dear as a multiplication.
    pub fn operations(&self) -> u64 {
        self.runs.iter().map(|(row_cost, rows)| row_cost * rows).sum()
    }

    /// The split with which a GPU should finish these chains soonest, and the time of a step with it.
    pub fn best_split(&self, dimension: usize, work_slots: usize, chains: usize) -> (Split, f64) {
        let teams =
            TEAMS.map(|team| (Split { team, slices: Some(1) }, self.team_time(team, dimension, work_slots, chains)));
        let sliced = self.sliced(dimension, work_slots, chains);
        teams.into_iter().chain(sliced).min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are teams")
    }

    /// The time of a step, in operations of one invocation on a busy GPU.
    pub fn team_time(&self, team: usize, dimension: usize, work_slots: usize, chains: usize) -> f64 {
        let overhead = if team == 1 { 0 } else { RUN_OVERHEAD };
        let runs = self.runs.iter().copied().chain([(INTEGRATOR_COST, dimension as u64)]);
        let span: u64 = runs.map(|(row_cost, rows)| row_cost * rows.div_ceil(team as u64) + overhead).sum();
        let waves = (chains * team) as f64 / BUSY_INVOCATIONS;
        match team {
            1 => span as f64 * waves.max(1.0) * STORAGE_PENALTY,
            _ => span as f64 * waves.max((chains * work_slots) as f64 / WORKGROUP_SLOTS).max(1.0),
        }
    }

    /// The split with enough slices to fill a GPU, and its time, if the rows allow any.
    fn sliced(&self, dimension: usize, work_slots: usize, chains: usize) -> Option<(Split, f64)> {
        let Divisible { operations, rows, slots, scattered } = self.divisible;
        let filling = SLICED_INVOCATIONS / chains.next_multiple_of(TEAMS[1]);
        let affordable = (operations / EXCHANGE_COST) as usize / work_slots;
        let slices = filling.max(FEWEST_SLICES).min(affordable).min(rows / SHORTEST_SLICE).min(MOST_SLICES);
        if slices < FEWEST_SLICES {
            return None;
        }
        let team = (work_slots + slices * slots).div_ceil(TEAMS[1]).next_power_of_two().clamp(TEAMS[1], TEAMS[4]);
        let rest = 1.0 - (operations as f64 / self.operations() as f64).min(1.0);
        let slice = (SLICED_SHARE * operations as f64 + SCATTER_COST * scattered as f64) / slices as f64;
        let waves = ((chains * slices) as f64 / BUSY_INVOCATIONS).max(1.0);
        let time = rest * self.team_time(team, dimension, work_slots, chains) + slice * waves + ROUND_COST;
        Some((Split { team, slices: Some(slices) }, time))
    }
}

/// Roughly what an operation that is not a loop costs, in multiplications.
pub(super) fn of_operation(op: Op) -> u64 {
    match op.relaxed() {
        Op::Unary(op) if op.wgsl().starts_with("real_") => 8,
        Op::Binary(op) if op.wgsl().starts_with("real_") => 16,
        Op::Input(_) | Op::Result(_) | Op::Partial => 0,
        _ => 1,
    }
}
