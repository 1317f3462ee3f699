//! The stiff solver: Rosenbrock steps that end on each output time. The gradient is that of the steps taken.
//!
//! A loop counts its progress through its interval from 0 to 1, and that is also its status. This keeps its precision
//! when times are large, and lets derivatives in the times pass through the steps' lengths.

use super::control::{self, DONE, FAILED};
use super::{Problem, System, rosenbrock};
use crate::graph::{self, Real, select};
use crate::trace::Result;

/// The state at each of the times.
pub(super) fn integrate(system: &mut System, problem: &Problem) -> Result<Vec<Vec<Real>>> {
    let (tolerances, mut start) = (&problem.tolerances, problem.start);
    let mut system = |time, state: &[Real]| system(time, state, problem.parameters);
    // The loop's state: the progress, the length to try next, then the system's state.
    let mut carried = [&[control::first_status(), (problem.times[0] - start).detach() / 8.0], problem.state].concat();
    let mut states = Vec::with_capacity(problem.times.len());
    for &end in problem.times {
        carried[0] = control::restart(carried[0]);
        let span = end - start;
        carried = graph::try_iterate(tolerances.passes(), &carried, |carried| {
            let (progress, proposed, state) = (carried[0].detach(), carried[1].detach(), &carried[2..]);
            // Dividing what is left evenly avoids a last step that is a sliver.
            let steps = (-((progress - 1.0) * span.detach() / proposed).floor()).max(1.0);
            let shortest = control::shortest_step(progress);
            let reached =
                select(steps.equals(1.0), DONE, (progress + ((1.0 - progress) / steps).max(shortest)).min(DONE));
            let share = reached - progress;
            let (next, errors) = rosenbrock::step(&mut system, start + progress * span, state, share * span)?;

            let error =
                tolerances.measure((0..state.len()).map(|at| (at, state[at].abs().max(next[at].abs()), errors[at])));
            let (accepted, failed) = control::judge(progress, error, share, shortest);
            let progress = select(failed, FAILED, select(accepted, reached, progress));
            let factor = control::factor(error, 4.0.into());
            let length = share * span.detach() * factor;
            // A step that was cut short to end the interval says nothing against the longer one proposed.
            let length = select(factor.lt(1.0), length, length.max(proposed));
            Ok((
                [progress, length].into_iter().chain(control::choose(accepted, &next, state)).collect(),
                progress.lt(DONE),
            ))
        })?;
        tolerances.require_done(carried[0], Real::ZERO, end)?;
        states.push(carried[2..].to_vec());
        start = end;
    }
    Ok(states)
}
