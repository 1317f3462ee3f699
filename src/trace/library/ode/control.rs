//! What both solvers share of step size control.

use crate::graph::{Real, Unary, select};
use crate::trace::Result;
use crate::trace::library::check;

/// A loop's status once it has reached its output time. Until then it is less.
pub(super) const DONE: f64 = 1.0;
/// Its status once it has given up. Every later interval then costs one pass.
pub(super) const FAILED: f64 = 2.0;

/// A loop counts its passes in a real, which may be an f32.
const MOST_PASSES: i64 = (1 << 24) - 1;
/// Passes allowed for each step that the program allows. Some are rejected, and our method may not be Stan's.
const PASSES_PER_STEP: i64 = 100;
/// The least relative tolerance, in machine epsilons. Below it the error estimate is rounding noise.
const NOISE: f64 = 16.0;
/// How many times the tolerance a step may err by when it cannot be made shorter, as at a jump in the derivative.
const SHORTEST_STEP_ALLOWANCE: f64 = 1e4;

pub(super) struct Tolerances<'a> {
    pub relative: Real,
    /// One for all elements of the state, or one for each.
    pub absolute: &'a [Real],
    /// The most steps from one output time to the next.
    pub steps: i64,
    /// Whether our steps are the very ones that Stan takes. If not, the same count means nothing.
    pub steps_as_stan: bool,
}

impl Tolerances<'_> {
    /// The most passes of the loop for one output time.
    pub fn passes(&self) -> u32 {
        self.steps.saturating_mul(PASSES_PER_STEP).min(MOST_PASSES) as u32
    }

    /// Whether Stan would give up after accepting this many steps.
    pub fn is_spent(&self, taken: Real) -> Real {
        if self.steps_as_stan { taken.ge(self.steps as f64) } else { Real::ZERO }
    }

    /// The worst error in units of its tolerance, from each `(element, magnitude, error)`. It is huge, not NaN, if
    /// the step went wrong.
    pub fn measure(&self, errors: impl Iterator<Item = (usize, Real, Real)>) -> Real {
        let (mut worst, mut total) = (Real::ZERO, Real::ZERO);
        for (element, magnitude, error) in errors {
            let (magnitude, error) = (magnitude.detach(), error.detach());
            let relative = (self.relative * magnitude).max(magnitude.unary(Unary::Roundoff) * NOISE);
            // The tolerance must not vanish in f32.
            let absolute = self.absolute[element % self.absolute.len()].max(1e-36);
            worst = worst.max(error.abs() / (relative + absolute));
            total += error + magnitude;
        }
        select(total.is_finite(), worst, 1e30).detach()
    }

    /// Fails unless a loop's last status says that it reached `time`. The point is rejected only where Stan's would be.
    pub fn require_done(&self, status: Real, is_spent: Real, time: Real) -> Result<()> {
        check::require(status.le(DONE), || {
            format!("the solution or its derivative stops being finite before time {time:?}")
        })?;
        let advice = |steps| format!("{steps} steps did not reach time {time:?}; allow more, or change the solver");
        check::require(status.equals(DONE).or(!is_spent), || advice(self.steps))?;
        check::insist(status.equals(DONE), || advice(self.passes().into()))
    }
}

/// The status before the first interval. In a branch that is not taken, there is nothing to solve.
pub(super) fn first_status() -> Real {
    select(check::guard(), DONE, FAILED)
}

/// The status with which an interval starts, given that with which the one before ended.
pub(super) fn restart(status: Real) -> Real {
    select(status.equals(DONE), 0.0, FAILED)
}

/// The shortest step that makes progress from `position`.
pub(super) fn shortest_step(position: Real) -> Real {
    position.unary(Unary::Roundoff) * 2.0 + 1e-30
}

/// Whether a step with this error is accepted, and whether the solver gives up.
pub(super) fn judge(status: Real, error: Real, length: Real, shortest: Real) -> (Real, Real) {
    let stuck = length.le(shortest * 2.0);
    let accepted = error.le(select(stuck, SHORTEST_STEP_ALLOWANCE, 1.0));
    (accepted, status.gt(DONE).or(stuck.and(!accepted)))
}

/// What to multiply a step by: 0.9 error^(-1/order), but at least a fifth and at most 4.5.
pub(super) fn factor(error: Real, order: Real) -> Real {
    ((-error.max(1e-30).ln() / order).exp() * 0.9).max(0.2).min(4.5)
}

/// `yes` where the condition holds, else `no`.
pub(super) fn choose<'a>(condition: Real, yes: &'a [Real], no: &'a [Real]) -> impl Iterator<Item = Real> + 'a {
    yes.iter().zip(no).map(move |(&yes, &no)| select(condition, yes, no))
}
