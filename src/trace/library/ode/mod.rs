//! Stan's ODE solvers, under their old and new names.
//!
//! We keep their tolerances, not their methods: `bdf` is a Rosenbrock method and `adams` a Runge-Kutta one. One-step
//! methods need no history, so a step is a small loop body and every chain runs the same code.
//!
//! The gradient is that of the computed solution with its step sizes held fixed. Unlike Stan's, the step sizes answer
//! to the error in the state alone, not to that in its derivatives.

mod control;
mod explicit;
mod stiff;

use control::{Method, Tolerances};

use super::{Call, Library, check};
use crate::graph::Real;
use crate::trace::{Failure, Result, Value};

/// The right-hand side: the derivative of the state, at a time and a state.
type System<'a> = dyn FnMut(Real, &[Real]) -> Result<Vec<Real>> + 'a;

/// The outcome of trying a step.
struct Trial {
    state: Vec<Real>,
    /// An estimate of each element's error, which shrinks as the fifth power of the step.
    error: Vec<Real>,
}

/// The function, the first state, its time, and the times wanted.
const LEADING: usize = 4;

pub(super) fn register(library: &mut Library) {
    let loose = [1e-6, 1e-6, 1e6];
    let tight = [1e-10, 1e-10, 1e8];
    let solvers: [(&str, Method, [f64; 3]); 4] = [
        ("rk45", explicit::step, loose),
        ("ckrk", explicit::step, loose),
        ("adams", explicit::step, tight),
        ("bdf", stiff::step, tight),
    ];
    for (name, method, defaults) in solvers {
        let with_defaults = move |call: &mut Call| {
            let (arguments, controls) = (call.arguments, defaults.map(|value| Value::Real(value.into())));
            solve(call, method, controls.each_ref(), &arguments[LEADING..])
        };
        library.add(format!("ode_{name}"), LEADING..=usize::MAX, with_defaults);
        library.add(format!("ode_{name}_tol"), 7..=usize::MAX, move |call| {
            let arguments = call.arguments;
            solve(call, method, [4, 5, 6].map(|at| &arguments[at]), &arguments[7..])
        });
        if name == "rk45" {
            library.add("integrate_ode", 7..=7, with_defaults);
        }
        if name != "ckrk" {
            library.add(format!("integrate_ode_{name}"), 7..=7, with_defaults);
            library.add(format!("integrate_ode_{name}"), 10..=10, move |call| {
                let arguments = call.arguments;
                solve(call, method, [7, 8, 9].map(|at| &arguments[at]), &arguments[LEADING..7])
            });
        }
    }
    library.add("ode_adjoint_tol_ctl", 15..=usize::MAX, adjoint);
}

/// There is no backward problem to solve, so only the forward controls have an effect.
fn adjoint(call: &mut Call) -> Result<Value> {
    let arguments = call.arguments;
    check::same_size("the absolute tolerance", arguments[5].size(), "the initial state", arguments[1].size())?;
    let method = match arguments[13].int()? {
        1 => explicit::step,
        2 => stiff::step,
        other => return Err(Failure::invalid(format!("the forward solver is {other}, but must be 1 or 2"))),
    };
    solve(call, method, [4, 5, 10].map(|at| &arguments[at]), &arguments[15..])
}

/// `controls` are the relative tolerance, the absolute one and the most steps. `further` go to the user's function.
fn solve(call: &mut Call, method: Method, controls: [&Value; 3], further: &[Value]) -> Result<Value> {
    let arguments = call.arguments;
    let (function, initial) = (&arguments[0], &arguments[1]);
    let (state, start, times) = (initial.reals(), arguments[2].real()?, arguments[3].reals());
    check_problem(&state, start, &times)?;
    let tolerances =
        Tolerances { relative: controls[0].real()?, absolute: &controls[1].reals(), steps: controls[2].int()? };
    check::positive("the relative tolerance", &[tolerances.relative])?;
    check::positive("the absolute tolerance", tolerances.absolute)?;
    check::positive("the most steps", &[controls[2].real()?])?;

    let mut system = |time: Real, state: &[Real]| {
        let leading = [time.into(), initial.with_reals(state.iter().copied())];
        let slope = call.host.invoke(function, leading.into_iter().chain(further.iter().cloned()).collect())?;
        check::same_size("the derivative", slope.size(), "the state", state.len())?;
        Ok(slope.reals().into_owned())
    };
    let states = control::integrate(method, &mut system, &tolerances, &state, start, &times)?;
    Ok(Value::array(states.into_iter().map(|state| initial.with_reals(state))))
}

fn check_problem(state: &[Real], start: Real, times: &[Real]) -> Result<()> {
    check::not_empty("the initial state", state.len())?;
    check::not_empty("the array of times", times.len())?;
    check::each("the initial state", state, "finite", Real::is_finite)?;
    check::each("the initial time", &[start], "finite and before the first time", |t| {
        t.is_finite().and(t.lt(times[0]))
    })?;
    check::each("the last time", &times[times.len() - 1..], "finite", Real::is_finite)?;
    times.windows(2).try_for_each(|pair| {
        check::require(pair[0].le(pair[1]), || {
            format!("the times must be sorted, but {:?} follows {:?}", pair[1], pair[0])
        })
    })
}

/// `base`, plus `scale` times the weighted sum of the stages.
fn combine(base: &[Real], scale: Real, weights: &[f64], stages: &[Vec<Real>]) -> Vec<Real> {
    let element = |(at, &base): (usize, &Real)| {
        let terms = weights.iter().zip(stages).map(|(&weight, stage)| stage[at].scale(weight));
        base + terms.fold(Real::ZERO, |total, term| total + term).scale(scale)
    };
    base.iter().enumerate().map(element).collect()
}
