//! The solver for systems that are not stiff: the Runge-Kutta pair of orders 5 and 4 of Dormand and Prince (1980).
//!
//! It chooses its steps as Stan's `rk45` does, so the two agree even where the tolerances are too loose for the
//! problem: the error control covers the sensitivities, steps run on past the output times, and the outputs are
//! interpolated. Each output has a loop, which ends on the step that covers it. If that covers the next output too,
//! the next loop takes it again, which costs less than carrying its stages.

use super::control::{self, DONE, FAILED};
use super::sensitivity::Coupling;
use super::{Problem, System, combine};
use crate::graph::{self, Real, select};
use crate::trace::Result;

const FIRST_STEP: f64 = 0.1;

/// For each stage after the first, its time as a share of the step, and the weights of the earlier stages.
const STAGES: [(f64, &[f64]); 6] = [
    (1.0 / 5.0, &[1.0 / 5.0]),
    (3.0 / 10.0, &[3.0 / 40.0, 9.0 / 40.0]),
    (4.0 / 5.0, &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0]),
    (8.0 / 9.0, &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0]),
    (1.0, &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0]),
    (1.0, &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0]),
];

/// The weights of order 5, less those of order 4.
const ERROR: [f64; 7] =
    [71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -1.0 / 40.0];

/// The weights of the quartic term that Shampine (1986) adds to the cubic through a step's ends.
const QUARTIC: [f64; 7] = [
    -12715105075.0 / 11282082432.0,
    0.0,
    87487479700.0 / 32700410799.0,
    -10690763975.0 / 1880347072.0,
    701980252875.0 / 199316789632.0,
    -1453857185.0 / 822651844.0,
    69997945.0 / 29380423.0,
];

/// A step that has been tried.
struct Step<'a> {
    from: &'a [Real],
    to: Vec<Real>,
    length: Real,
    slopes: Vec<Vec<Real>>,
}

impl<'a> Step<'a> {
    fn new(
        mut slope: impl FnMut(Real, &[Real]) -> Result<Vec<Real>>,
        time: Real,
        from: &'a [Real],
        length: Real,
    ) -> Result<Self> {
        let (mut to, mut slopes) = (Vec::new(), vec![slope(time, from)?]);
        for (stage, (share, weights)) in (1..).zip(STAGES) {
            // The step's end is rounded only once, since those errors add up.
            to = match stage == STAGES.len() {
                true => combine(from, length, weights, &slopes),
                false => add_weighted(from, weights.iter().map(|&weight| length.scale(weight)), &slopes),
            };
            slopes.push(slope(time + length.scale(share), &to)?);
        }
        Ok(Self { from, to, length, slopes })
    }

    fn error(&self) -> Vec<Real> {
        add_weighted(&vec![Real::ZERO; self.from.len()], ERROR.map(|weight| self.length.scale(weight)), &self.slopes)
    }

    /// The state at this share of the way: the cubic through the step's ends and their slopes, plus the quartic term.
    fn interpolate(&self, share: Real) -> Vec<Real> {
        let rest = 1.0 - share;
        let of_change = share.square() * (3.0 - share * 2.0);
        let of_quartic = (share * rest).square();
        let change = STAGES[STAGES.len() - 1].1.iter().chain(&[0.0]);
        let mut weights = Vec::from_iter(change.zip(QUARTIC).map(|(&b, q)| of_change.scale(b) + of_quartic.scale(q)));
        weights[0] += share * rest.square();
        weights[STAGES.len()] += -share.square() * rest;
        add_weighted(self.from, weights.into_iter().map(|weight| weight.scale(self.length)), &self.slopes)
    }
}

/// `base` plus the weighted stages, in one multiply-add for each term.
fn add_weighted(base: &[Real], weights: impl IntoIterator<Item = Real>, stages: &[Vec<Real>]) -> Vec<Real> {
    let terms = Vec::from_iter(weights.into_iter().zip(stages).filter(|(weight, _)| !weight.is(0.0)));
    let element = |at: usize| terms.iter().fold(base[at], |total, (weight, stage)| total + stage[at].scale(*weight));
    (0..base.len()).map(element).collect()
}

/// The state at each of the times.
pub(super) fn integrate(system: &mut System, problem: &Problem) -> Result<Vec<Vec<Real>>> {
    let Problem { start, times, ref tolerances, .. } = *problem;
    let (coupling, first) = Coupling::new(system, problem)?;
    let (size, last) = (first.len(), (times[times.len() - 1] - start).detach());
    // The loop's state: its status, the time since the start, the length to try next, the steps taken since the last
    // output, the coupled state, the output.
    let mut carried = [&[control::first_status(), Real::ZERO, FIRST_STEP.into(), Real::ZERO][..], &first].concat();
    let mut states = Vec::with_capacity(times.len());
    for (at, &time) in times.iter().enumerate() {
        carried[0] = control::restart(carried[0]);
        carried.resize(4 + 2 * size, Real::ZERO);
        let wanted = time - start;
        let next_wanted = times[(at + 1).min(times.len() - 1)] - start;
        carried = graph::try_iterate(tolerances.passes(), &carried, |carried| {
            let [status, elapsed, proposed, taken] = [0, 1, 2, 3].map(|at| carried[at].detach());
            let state = &carried[4..4 + size];
            let shortest = control::shortest_step(elapsed);
            let reached = (elapsed + proposed.max(shortest)).min(last);
            let length = reached - elapsed;
            let step = Step::new(|time, state| coupling.slope(system, time, state), start + elapsed, state, length)?;

            let magnitudes = state.iter().zip(&step.slopes[0]).map(|(value, slope)| value.abs() + length * slope.abs());
            let errors = coupling.elements().zip(magnitudes).zip(step.error());
            let error = tolerances.measure(errors.map(|((element, magnitude), error)| (element, magnitude, error)));
            let (accepted, failed) = control::judge(status, error, length, shortest);
            let advances = accepted.and(reached.lt(next_wanted));
            let done = accepted.and(reached.ge(wanted));
            let resizes = (!accepted).or(advances.and(error.lt(0.5)));
            let proposed = select(resizes, length * control::factor(error, select(accepted, 5.0, 3.0)), proposed);

            let status = select(failed, FAILED, select(done, DONE, 0.0));
            let taken = taken + accepted;
            let again = status.lt(DONE).and(!tolerances.is_spent(taken));
            let control = [status, select(advances, reached, elapsed), proposed, taken].into_iter();
            let output = step.interpolate((wanted - elapsed) / length);
            Ok((control.chain(control::choose(advances, &step.to, state)).chain(output).collect(), again))
        })?;
        tolerances.require_done(carried[0], tolerances.is_spent(carried[3]), time)?;
        // A step that is taken again has been counted.
        carried[3] = select(carried[1].ge(wanted), 0.0, -1.0);
        states.push(coupling.finish(system, time, &carried.split_off(4 + size))?);
    }
    Ok(states)
}
