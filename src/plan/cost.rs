//! What a gradient costs, alone or shared by a team.

/// What a barrier and a loop's start cost a team, in operations.
const RUN_OVERHEAD: u64 = 30;
/// What a leapfrog step costs for each coordinate.
const INTEGRATOR_COST: u64 = 8;
/// With fewer invocations than this a large GPU waits on memory, and more cost no extra time.
const BUSY_INVOCATIONS: usize = 65_536;
/// Hardware runs 32 invocations in step, so a smaller team would leave some idle.
const TEAMS: [usize; 5] = [1, 32, 64, 128, 256];

/// An estimate of the work in one gradient.
#[derive(Clone, Debug, Default)]
pub struct Cost {
    /// For each set of independent rows: the operations in a row, and how many rows there are.
    runs: Vec<(u64, u64)>,
}

impl Cost {
    pub(super) fn of(parts: impl IntoIterator<Item = Self>) -> Self {
        Self { runs: parts.into_iter().flat_map(|part| part.runs).collect() }
    }

    pub(super) fn add(&mut self, row_cost: u64, level_widths: &[usize], is_serial: bool) {
        let run = |&rows: &usize| if is_serial { (row_cost * rows as u64, 1) } else { (row_cost, rows as u64) };
        self.runs.extend(level_widths.iter().map(run));
    }

    /// Operations in all, each about as dear as a multiplication.
    pub fn operations(&self) -> u64 {
        self.runs.iter().map(|(row_cost, rows)| row_cost * rows).sum()
    }

    /// The team size with which a GPU should finish these chains soonest.
    pub fn best_team(&self, dimension: usize, chains: usize) -> usize {
        let time = |&team: &usize| {
            let overhead = if team == 1 { 0 } else { RUN_OVERHEAD };
            let runs = self.runs.iter().copied().chain([(INTEGRATOR_COST, dimension as u64)]);
            let span: u64 = runs.map(|(row_cost, rows)| row_cost * rows.div_ceil(team as u64) + overhead).sum();
            span * (chains * team).max(BUSY_INVOCATIONS) as u64
        };
        TEAMS.into_iter().min_by_key(time).unwrap_or(1)
    }
}
