//! Stan's algebraic solvers, all by Newton's method with step halving.
//!
//! The search carries no derivatives. One more Newton step from its result does, and by the implicit function theorem
//! they are the root's own.

use super::reductions::dot_self;
use super::{Call, Library, check, decompose};
use crate::graph::{self, Real, Unary, select};
use crate::trace::{Matrix, Result, Value};

/// Stan's default tolerance for the norm of the function at a root.
const FUNCTION_TOLERANCE: f64 = 1e-6;
/// Stan's default for the most steps.
const MOST_STEPS: usize = 200;
/// Evaluations allowed for each step, which may be halved many times.
const TRIES_PER_STEP: u32 = 10;
/// A search ends when a step has been halved to this fraction in vain.
const LEAST_FRACTION: f64 = 1e-9;
/// A step within this many roundings of the point is as small as steps get.
const ROUNDINGS: f64 = 100.0;

pub(super) fn register(library: &mut Library) {
    for name in ["solve_newton", "solve_powell"] {
        library.add(name, 2..=usize::MAX, |call| solve(call, None, 2..call.arguments.len()));
        library.add(format!("{name}_tol"), 5..=usize::MAX, |call| solve(call, Some(3), 5..call.arguments.len()));
    }
    for name in ["algebra_solver", "algebra_solver_newton"] {
        library.add(name, 5..=5, |call| solve(call, None, 2..5));
        library.add(name, 8..=8, |call| solve(call, Some(6), 2..5));
    }
}

/// `controls` is the position of the function tolerance, which the most steps follow. `further` go to the function.
fn solve(call: &mut Call, controls: Option<usize>, further: std::ops::Range<usize>) -> Result<Value> {
    let arguments = call.arguments;
    let defaults = [Real::from(FUNCTION_TOLERANCE).into(), Value::count(MOST_STEPS)];
    let controls = controls.map_or(&defaults[..], |at| &arguments[at..]);
    let (tolerance, steps) = (controls[0].real()?, controls[1].int()?);
    check::positive("the most steps", &[controls[1].real()?])?;
    let guess: Vec<_> = arguments[1].reals().iter().map(|x| x.detach()).collect();
    let size = guess.len();

    // The squared norm of the function at a point, and Newton's step from there.
    let mut newton = |point: &[Real], further: &[Value]| {
        let (values, jacobian) = graph::jacobian(point, |point| {
            let given = [&[Value::vector(point.iter().copied())], further].concat();
            let values = call.host.invoke(&arguments[0], given)?.reals().into_owned();
            check::same_size("the function's result", values.len(), "the guess", size).map(|()| values)
        })?;
        let squares = dot_self(&values);
        let step = decompose::solve(&Matrix::new(size, size, jacobian).transpose(), &Matrix::new(size, 1, values))?;
        Ok((squares, step.into_values()))
    };
    let further = &arguments[further];
    let fixed: Vec<_> =
        further.iter().map(|value| value.refill(&mut value.reals().iter().map(|x| x.detach()))).collect();
    let tries = (steps as u32).saturating_mul(TRIES_PER_STEP);
    let near = search(&guess, tries, |point| newton(point, &fixed))?;

    let (squares, step) = newton(&near, further)?;
    check::require(squares.sqrt().le(tolerance).or(is_negligible(&step, &near)), || {
        format!("no root was found: the search ended where the function's norm is {:?}", squares.sqrt())
    })?;
    Ok(Value::vector(near.iter().zip(step).map(|(&x, step)| x - step)))
}

fn is_negligible(step: &[Real], point: &[Real]) -> Real {
    dot_self(step).sqrt().le(dot_self(point).sqrt().unary(Unary::Roundoff) * ROUNDINGS)
}

/// The point with the least norm that is found.
fn search(
    guess: &[Real],
    tries: u32,
    mut newton: impl FnMut(&[Real]) -> Result<(Real, Vec<Real>)>,
) -> Result<Vec<Real>> {
    let size = guess.len();
    // The best point, the step from it, the squared norm there, and the fraction of the step to try: none at first.
    let start = [guess, &vec![Real::ZERO; size + 2]].concat();
    let last = graph::try_iterate(tries, &start, |state| {
        let (best, step) = (&state[..size], &state[size..2 * size]);
        let (least, fraction) = (state[2 * size], state[2 * size + 1]);
        let trial: Vec<_> = best.iter().zip(step).map(|(&x, &step)| x - fraction * step).collect();
        let (squares, next_step) = newton(&trial)?;
        let better = fraction.equals(0.0).or(squares.lt(least));
        let found = better.and(is_negligible(&next_step, &trial).or(!squares.is_finite()));
        let accepted = [trial, next_step, vec![squares, Real::ONE]].concat();
        let halved = [&state[..=2 * size], &[fraction * 0.5]].concat();
        let next: Vec<_> = accepted.into_iter().zip(halved).map(|(yes, no)| select(better, yes, no)).collect();
        let again = (!found).and(next[2 * size + 1].gt(LEAST_FRACTION)).and(check::guard());
        Ok((next, again))
    })?;
    Ok(last[..size].iter().map(|x| x.detach()).collect())
}
