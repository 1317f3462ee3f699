//! Notes on the settings that a run could not follow, so that none is passed over in silence.

use super::draw_counts::{DRAWS_AN_EFFECTIVE, wanted_ess};
use super::initial_values::list;
use super::state::State;
use super::{Init, Settings};
use crate::adapt::{self, Task};
use crate::ensemble::{Metric, Trajectory};

/// Those on the initial values of so many chains.
pub(super) fn of_init(settings: &Settings, chains: usize) -> Vec<String> {
    let mut notes = Vec::new();
    if let Init::PointsWithUnused { unused, .. } = &settings.init {
        notes.push(format!("only parameters take initial values, so --init cannot set {}", list(unused)));
    }
    let starts = settings.init.points().len();
    if starts > chains {
        notes.push(format!("there are {chains} chains, so only as many of the {starts} initial points are used"));
    }
    notes
}

/// Those that are plain from the start.
pub(super) fn at_start(settings: &Settings, task: &Task) -> Vec<String> {
    let sampler = task.first_sampler();
    let capabilities = sampler.capabilities();
    let mut notes = of_init(settings, task.chains);
    let has_fixed_steps = task.steps.is_some() || capabilities.trajectory == Trajectory::OneStep;
    if has_fixed_steps && settings.max_depth != Settings::default().max_depth {
        notes.push("--max-depth has no effect, since the number of steps is fixed".into());
    }
    if capabilities.uses_curvature && settings.metric.is_correlated() {
        notes.push(format!("{} finds correlations itself, so its --metric is diagonal", sampler.name()));
    }
    notes
}

/// Those that show at the end of a run which reached an ESS of `least_ess`, and has `room` for so many draws.
pub(super) fn at_end(settings: &Settings, task: &Task, state: &State, least_ess: f64, room: usize) -> Vec<String> {
    let mut notes = Vec::new();
    let target_ess = settings.target_ess;
    if least_ess < target_ess {
        let missed = format!("the least ESS is {:.0}, short of the --target-ess of {target_ess}", least_ess.floor());
        if settings.draws.is_none() && wanted_ess(settings, room) < target_ess {
            let megabytes = (settings.memory as f64 / MEGABYTE * DRAWS_AN_EFFECTIVE * target_ess / room as f64).ceil();
            notes.push(format!("{missed}: --memory holds only {room} draws, and about {megabytes} MB would be needed"));
        } else if settings.draws == Some(state.tally.draws) && target_ess != Settings::default().target_ess {
            notes.push(format!("{missed}: --draws fixes the length of the run"));
        }
    }
    if let Some(target) = task.target_accept
        && let Some(reached) = missed_acceptance(task, state)
    {
        notes.push(format!("the mean acceptance is {reached:.3}, short of the --target-accept of {target}"));
    }
    if settings.metric.names_a_form() && state.snapshot.metric == Metric::Unit && task.dimension > 0 {
        notes.push("warm-up was too short to fit the --metric, which is still the unit one".into());
    }
    notes
}

const MEGABYTE: f64 = (1 << 20) as f64;

/// The mean acceptance of the draws, if it falls short of a target that was given. No step size would keep a trajectory
/// off a wall, so those that met one are left out.
pub(super) fn missed_acceptance(task: &Task, state: &State) -> Option<f64> {
    let draws = (state.tally.draws * task.chains) as f64 - state.tally.outside as f64;
    let acceptance = state.tally.acceptance / state.thin as f64 / draws;
    adapt::misses_given_target(task, acceptance, draws).then_some(acceptance)
}
