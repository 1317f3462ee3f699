//! What a gradient costs, alone or shared by a team.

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

    pub(super) fn add(&mut self, row_cost: u64, level_widths: &[usize]) {
        self.runs.extend(level_widths.iter().map(|&rows| (row_cost, rows as u64)));
    }

    /// With so many more operations, which a team cannot share.
    pub(crate) fn with_serial(&self, operations: usize) -> Self {
        Self { runs: self.runs.iter().copied().chain([(operations as u64, 1)]).collect() }
    }

    /// Operations in all, each about as dear as a multiplication.
    pub fn operations(&self) -> u64 {
        self.runs.iter().map(|(row_cost, rows)| row_cost * rows).sum()
    }

    /// The team size with which a GPU should finish these chains soonest.
    pub fn best_team(&self, dimension: usize, work_slots: usize, chains: usize) -> usize {
        let time = |team: usize| {
            let overhead = if team == 1 { 0 } else { RUN_OVERHEAD };
            let runs = self.runs.iter().copied().chain([(INTEGRATOR_COST, dimension as u64)]);
            let span: u64 = runs.map(|(row_cost, rows)| row_cost * rows.div_ceil(team as u64) + overhead).sum();
            let waves = (chains * team) as f64 / BUSY_INVOCATIONS;
            match team {
                1 => span as f64 * waves.max(1.0) * STORAGE_PENALTY,
                _ => span as f64 * waves.max((chains * work_slots) as f64 / WORKGROUP_SLOTS).max(1.0),
            }
        };
        TEAMS.into_iter().min_by(|&a, &b| time(a).total_cmp(&time(b))).unwrap_or(1)
    }
}
