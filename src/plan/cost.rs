//! What a gradient costs, alone or shared by a team.

/// What a barrier and a loop's start cost a team, in operations.
const RUN_OVERHEAD: u64 = 30;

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

    /// Operations from start to finish, when a team shares the rows.
    pub fn span(&self, team: usize) -> u64 {
        let overhead = if team == 1 { 0 } else { RUN_OVERHEAD };
        self.runs.iter().map(|(row_cost, rows)| row_cost * rows.div_ceil(team as u64) + overhead).sum()
    }
}
