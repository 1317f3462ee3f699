//! Stan's algebraic solvers, all by Newton's method within a trust region.
//!
//! A step that the region cuts short either keeps Newton's direction, as in Stan's `solve_newton`, or follows Powell's
//! dogleg, as in `solve_powell`. Each solver tries its own way first. If that finds no root it tries the other, then
//! a region that starts small, and then a few other starts. Only then is the point rejected, as Stan rejects it.
//!
//! The search carries no derivatives. One more Newton step from its result does, and by the implicit function theorem
//! they are the root's own.

use super::reductions::dot_self;
use super::{Call, Library, check, decompose, linalg};
use crate::graph::{self, Real, Unary, select};
use crate::trace::{Matrix, Result, Value};

/// Stan's default tolerance for the norm of the function at a root.
const FUNCTION_TOLERANCE: f64 = 1e-6;
/// Stan's default for the most steps.
const MOST_STEPS: usize = 200;
/// Evaluations allowed for each step, which may be halved many times.
const TRIES_PER_STEP: u32 = 10;
/// A step within this many roundings of the point is as small as steps get.
const ROUNDINGS: f64 = 100.0;
/// A step within this many roundings of the problem's scale may be the function's own noise.
const NOISY_ROUNDINGS: f64 = 1000.0;
/// After a failed step the region is at most this many times the point's size. It is MINPACK's first radius.
const WIDEST_RETREAT: f64 = 100.0;
/// A step this long counts as infinite. It and its reciprocal are in the range of f32.
const NO_LIMIT: f64 = 1e30;

/// The attempts that start with a whole step, one along each path.
const BOLD_ATTEMPTS: usize = 2;
/// The later attempts start this far from the guess, and with this radius, both in units of its size.
const CAUTIOUS_OFFSETS: [f64; 5] = [0.0, -1.5, 2.0, -6.0, 8.0];
const CAUTIOUS_RADIUS: f64 = 0.25;
/// The evaluations allowed for each of those, which are all spent wherever there is no root.
const CAUTIOUS_TRIES: u32 = 80;

/// Where a step goes when the region is too small for Newton's.
#[derive(Clone, Copy, PartialEq)]
enum Path {
    Straight,
    Dogleg,
}

pub(super) fn register(library: &mut Library) {
    for (name, path) in [("solve_newton", Path::Straight), ("solve_powell", Path::Dogleg)] {
        library.add(name, 2..=usize::MAX, move |call| solve(call, path, None, 2..call.arguments.len()));
        library.add(format!("{name}_tol"), 5..=usize::MAX, move |call| {
            solve(call, path, Some(3), 5..call.arguments.len())
        });
    }
    for (name, path) in [("algebra_solver_newton", Path::Straight), ("algebra_solver", Path::Dogleg)] {
        library.add(name, 5..=5, move |call| solve(call, path, None, 2..5));
        library.add(name, 8..=8, move |call| solve(call, path, Some(6), 2..5));
    }
}

/// `controls` is the position of the function tolerance, which the most steps follow. `further` go to the function.
fn solve(call: &mut Call, path: Path, controls: Option<usize>, further: std::ops::Range<usize>) -> Result<Value> {
    let arguments = call.arguments;
    let defaults = [Real::from(FUNCTION_TOLERANCE).into(), Value::count(MOST_STEPS)];
    let controls = controls.map_or(&defaults[..], |at| &arguments[at..]);
    let tolerance = controls[0].real()?;
    check::positive("the most steps", &[controls[1].real()?])?;
    let tries =
        (controls[1].real()?.known().unwrap_or_default() as u32).clamp(MOST_STEPS as u32, 100_000) * TRIES_PER_STEP;
    let guess: Vec<_> = arguments[1].reals().iter().map(|x| x.detach()).collect();
    let size = guess.len();

    let mut linearise = |point: &[Real], further: &[Value]| {
        let (values, jacobian) = graph::jacobian(point, |point| {
            let given = [&[Value::vector(point.iter().copied())], further].concat();
            let values = call.host.invoke(&arguments[0], given)?.reals().into_owned();
            check::same_size("the function's result", values.len(), "the guess", size).map(|()| values)
        })?;
        Probe::new(point, values, &Matrix::new(size, size, jacobian))
    };
    let further = &arguments[further];
    let fixed: Vec<_> =
        further.iter().map(|value| value.refill(&mut value.reals().iter().map(|x| x.detach()))).collect();
    let search = Search { guess: &guess, path, tolerance, tries };
    let near = search.run(|point| linearise(point, &fixed))?;

    let last = linearise(&near, further)?;
    check::require(search.is_root(&last), || {
        format!("no root was found: the search ended where the function's norm is {:?}", last.residual)
    })?;
    // A long step from a point that meets the tolerance lends only its derivative, and an undefined one nothing.
    let polishes = search.is_noise(&last);
    let correct = |step: Real| select(step.is_finite(), step - select(polishes, 0.0, step.detach()), 0.0);
    Ok(Value::vector(near.iter().zip(&last.newton).map(|(&x, &step)| x - correct(step))))
}

/// The Euclidean norm, whose squares cannot leave the range of f32.
fn norm(vector: &[Real]) -> Real {
    if let [x] = vector {
        return x.abs();
    }
    let unit = vector.iter().fold(Real::from(1e-30), |largest, x| largest.max(x.abs()));
    dot_self(&scaled(vector, unit.recip())).sqrt() * unit
}

/// The sum of the magnitudes, which measures points and steps more cheaply.
fn extent(vector: &[Real]) -> Real {
    graph::sum(vector.iter().map(|x| x.abs()))
}

fn scaled(vector: &[Real], factor: Real) -> Vec<Real> {
    vector.iter().map(|&x| x * factor).collect()
}

/// What is known of the function at a point. Steps are subtracted from the point.
struct Probe {
    point: Vec<Real>,
    newton: Vec<Real>,
    /// The direction of steepest descent, of extent 1.
    descent: Vec<Real>,
    /// How far along that the linearised function is least.
    descent_length: Real,
    /// The function's norm.
    residual: Real,
}

impl Probe {
    fn new(point: &[Real], values: Vec<Real>, transposed_jacobian: &Matrix) -> Result<Self> {
        let jacobian = transposed_jacobian.transpose();
        let residual = norm(&values);
        let values = Matrix::new(point.len(), 1, values);
        let gradient = linalg::multiply(transposed_jacobian, &values).into_values();
        let descent = scaled(&gradient, extent(&gradient).recip());
        let slope = graph::dot(&gradient, &descent);
        let response = norm(linalg::multiply(&jacobian, &Matrix::new(point.len(), 1, descent.clone())).values());
        let newton = decompose::solve(&jacobian, &values)?.into_values();
        Ok(Self { point: point.to_vec(), newton, descent, descent_length: slope / response / response, residual })
    }

    fn pack(&self) -> Vec<Real> {
        [&self.point[..], &self.newton, &self.descent, &[self.descent_length, self.residual]].concat()
    }

    fn unpack(state: &[Real]) -> Self {
        let size = (state.len() - 2) / 3;
        let [point, newton, descent] = [0, 1, 2].map(|part| state[part * size..][..size].to_vec());
        Self { point, newton, descent, descent_length: state[3 * size], residual: state[3 * size + 1] }
    }

    /// Whether there is a way on from here. There is none where the function is flat to the last digit.
    fn has_step(&self) -> Real {
        extent(&self.newton).lt(NO_LIMIT).or(self.descent_length.lt(NO_LIMIT))
    }

    /// Newton's step, or as much as the radius allows. A dogleg starts with steepest descent.
    fn step(&self, radius: Real, is_dogleg: Real) -> Vec<Real> {
        let length = extent(&self.newton);
        let descends = is_dogleg.and(length.gt(radius)).and(self.descent_length.lt(NO_LIMIT)).or(!length.lt(NO_LIMIT));
        let first_length = select(descends, self.descent_length.min(radius), 0.0);
        let first: Vec<_> = self.descent.iter().map(|&x| select(descends, x * first_length, 0.0)).collect();
        let second: Vec<_> = self.newton.iter().zip(&first).map(|(&newton, &first)| newton - first).collect();
        let share = ((radius - first_length) / extent(&second)).min(1.0);
        let goes_on = length.lt(NO_LIMIT).and(first_length.lt(radius));
        first.iter().zip(&second).map(|(&first, &second)| first + select(goes_on, share * second, 0.0)).collect()
    }
}

struct Search<'a> {
    guess: &'a [Real],
    /// The path that is tried first.
    path: Path,
    tolerance: Real,
    /// The most evaluations in a bold attempt.
    tries: u32,
}

impl Search<'_> {
    fn is_noise(&self, probe: &Probe) -> Real {
        let guessed = extent(self.guess);
        let scale = extent(&probe.point) + select(guessed.equals(0.0), 1.0, guessed);
        extent(&probe.newton).le(scale.unary(Unary::Roundoff) * NOISY_ROUNDINGS)
    }

    /// Rounding, in f32 above all, can keep the function from its tolerance.
    fn is_root(&self, probe: &Probe) -> Real {
        probe.residual.le(self.tolerance).or(self.is_noise(probe))
    }

    /// The state in which an attempt starts. It has no step yet, so its first trial is the point itself.
    fn start(&self, attempt: Real) -> Vec<Real> {
        let element = |(at, &guess): (usize, &Real)| {
            // The golden angle keeps the elements from moving together.
            let offsets = CAUTIOUS_OFFSETS.iter().map(|offset| (offset * (2.4 * at as f64 * offset).cos()).into());
            let offsets: Vec<Real> = [Real::ZERO; BOLD_ATTEMPTS].into_iter().chain(offsets).collect();
            guess + graph::gather(attempt, &offsets).scale(guess.abs().max(1.0))
        };
        let mut state = vec![attempt, Real::ZERO, Real::ZERO];
        state.extend(self.guess.iter().enumerate().map(element));
        state.resize(5 + 3 * self.guess.len(), Real::ZERO);
        state
    }

    /// The point at which the search ends.
    fn run(&self, mut linearise: impl FnMut(&[Real]) -> Result<Probe>) -> Result<Vec<Real>> {
        // The state: the attempt, its tries so far, the radius, then the best probe.
        let last = graph::try_iterate(u32::MAX, &self.start(Real::ZERO), |state| {
            let [attempt, tries, radius] = [0, 1, 2].map(|at| state[at]);
            let best = Probe::unpack(&state[3..]);
            let step = best.step(radius, attempt.equals(f64::from(self.path == Path::Straight)));
            let trial = linearise(&best.point.iter().zip(&step).map(|(&x, &step)| x - step).collect::<Vec<_>>())?;

            let is_first = tries.equals(0.0);
            let is_bold = attempt.lt(BOLD_ATTEMPTS as f64);
            let is_exact = trial.residual.equals(0.0);
            let gains = is_first.or(trial.residual.lt(best.residual));
            // An equal residual is accepted, to cross a stretch where the function is flat to rounding.
            let accepts = is_first.or(is_exact).or(trial.residual.le(best.residual).and(trial.has_step()));
            let widens = trial.residual.lt(best.residual * 0.5).or(!graph::dot(&step, &trial.newton).lt(0.0));
            let length = extent(&step);
            let size = extent(&best.point).max(1.0);
            let narrower = (length * 0.5).min(size * WIDEST_RETREAT);
            let radius = select(accepts.and(widens), radius.max(length * 2.0), narrower);
            let radius = select(is_first, select(is_bold, NO_LIMIT, size * CAUTIOUS_RADIUS), radius);
            let kept = choose(accepts, &trial.pack(), &state[3..]);

            let best = Probe::unpack(&kept);
            let least = extent(&best.point).unary(Unary::Roundoff) * ROUNDINGS;
            let found = is_exact.or(extent(&best.newton).le(least)).or((!gains).and(self.is_noise(&best)));
            let can_move = radius.gt(least.max(NO_LIMIT.recip())).and(best.has_step()).and(best.residual.is_finite());
            let is_spent = tries.ge(select(is_bold, f64::from(self.tries), f64::from(CAUTIOUS_TRIES)));
            let stalls = (!found).and((!can_move).or(is_spent));
            let has_more = attempt.lt((BOLD_ATTEMPTS + CAUTIOUS_OFFSETS.len() - 1) as f64);
            let restarts = stalls.and(has_more).and(!self.is_root(&best));
            let going = [&[attempt, tries + 1.0, radius][..], &kept].concat();
            let again = restarts.or(!found.or(stalls)).and(check::guard());
            Ok((choose(restarts, &self.start(attempt + 1.0), &going), again))
        })?;
        Ok(last[3..][..self.guess.len()].iter().map(|x| x.detach()).collect())
    }
}

fn choose(condition: Real, yes: &[Real], no: &[Real]) -> Vec<Real> {
    yes.iter().zip(no).map(|(&yes, &no)| select(condition, yes, no)).collect()
}
