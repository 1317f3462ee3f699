//! Step size control: one loop for each interval between output times.
//!
//! The loop counts its progress through the interval from 0 to 1. That keeps its precision when times are large, and
//! lets derivatives in the times pass through the steps' lengths while the control itself is detached.

use super::{System, Trial};
use crate::graph::{self, Real, Unary, select};
use crate::trace::Result;
use crate::trace::library::check;

/// Tries one step, given the time, the state and the step's length.
pub(super) type Method = fn(&mut System, Real, &[Real], Real) -> Result<Trial>;

pub(super) struct Tolerances<'a> {
    pub relative: Real,
    /// One for all elements, or one for each.
    pub absolute: &'a [Real],
    /// The most steps from one output time to the next.
    pub steps: i64,
}

/// The progress of a solver that has given up.
const FAILED: f64 = 2.0;
/// The loop counts its passes in a real, which may be an f32.
const MOST_PASSES: i64 = (1 << 24) - 1;
/// The least relative tolerance, in machine epsilons. Below it the error estimate is rounding noise.
const NOISE: f64 = 16.0;
/// How many times the tolerance a step may err by when it cannot be made shorter, as at a jump in the derivative.
const SHORTEST_STEP_ALLOWANCE: f64 = 1e4;

/// The state at each of the times.
pub(super) fn integrate(
    method: Method,
    system: &mut System,
    tolerances: &Tolerances,
    state: &[Real],
    mut start: Real,
    times: &[Real],
) -> Result<Vec<Vec<Real>>> {
    // Stan counts only accepted steps, and about as many again may be rejected.
    let passes = (tolerances.steps.min(MOST_PASSES) * 2).min(MOST_PASSES) as u32;
    let first_step = (times[0] - start).detach() / 8.0;
    // The loop's state: the progress, the length to try next, then the system's state.
    let mut carried = [&[select(check::guard(), 1.0, FAILED), first_step], state].concat();
    let mut states = Vec::with_capacity(times.len());
    for &end in times {
        // After a failure, or in a branch not taken, each interval costs one pass.
        carried[0] = select(carried[0].equals(1.0), 0.0, FAILED);
        let span = end - start;
        carried = graph::try_iterate(passes, &carried, |carried| {
            let (progress, proposed, state) = (carried[0].detach(), carried[1].detach(), &carried[2..]);
            // Dividing what is left evenly avoids a last step that is a sliver.
            let steps = (-((progress - 1.0) * span.detach() / proposed).floor()).max(1.0);
            let shortest = progress.unary(Unary::Roundoff) * 2.0 + 1e-30;
            let reached =
                select(steps.equals(1.0), 1.0, (progress + ((1.0 - progress) / steps).max(shortest)).min(1.0));
            let share = reached - progress;
            let trial = method(system, start + progress * span, state, share * span)?;

            let error = tolerances.squared_error(state, &trial);
            let stuck = share.le(shortest * 2.0);
            let accepted = error.le(select(stuck, SHORTEST_STEP_ALLOWANCE.powi(2), 1.0));
            let failed = progress.gt(1.0).or(stuck.and(!accepted));
            let progress = select(failed, FAILED, select(accepted, reached, progress));
            // The usual rule, 0.9 error^(-1/5), kept between a fifth and five times.
            let factor = ((error.max(1e-30).ln() * -0.1).exp() * 0.9).max(0.2).min(5.0);
            let next = share * span.detach() * factor;
            // A step that was cut short to end the interval says nothing against the longer one proposed.
            let next = select(factor.lt(1.0), next, next.max(proposed));
            let state = trial.state.iter().zip(state).map(|(&new, &old)| select(accepted, new, old));
            Ok(([progress, next].into_iter().chain(state).collect(), progress.lt(1.0)))
        })?;
        check::require(carried[0].equals(1.0), || match carried[0].is(FAILED) {
            true => format!("the solution or its derivative is not finite between times {start:?} and {end:?}"),
            false => format!(
                "{} steps did not lead from time {start:?} to {end:?}; the system may be stiff",
                tolerances.steps
            ),
        })?;
        states.push(carried[2..].to_vec());
        start = end;
    }
    Ok(states)
}

impl Tolerances<'_> {
    /// The squared length of the error, in units of the tolerance. It is huge, not NaN, if the step went wrong.
    fn squared_error(&self, state: &[Real], trial: &Trial) -> Real {
        let (mut total, mut size) = (Real::ZERO, Real::ZERO);
        for (at, &absolute) in (0..state.len()).zip(self.absolute.iter().cycle()) {
            let magnitude = state[at].detach().abs().max(trial.state[at].detach().abs());
            let relative = (self.relative * magnitude).max(magnitude.unary(Unary::Roundoff) * NOISE);
            // The tolerance must not vanish in f32.
            total += (trial.error[at].detach() / (relative + absolute.max(1e-36))).square();
            size += trial.state[at].detach();
        }
        select((total + size).is_finite(), total, 1e30).detach()
    }
}
