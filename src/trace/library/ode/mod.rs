//! Stan's ODE solvers, under their old and new names.
//!
//! `rk45` is Stan's own method. For the others we keep the tolerances, not the methods: `ckrk` and `adams` are `rk45`
//! too, and `bdf` is a Rosenbrock method. One-step methods need no history, so a step is a small loop body and every
//! chain runs the same code.

mod control;
mod explicit;
mod rosenbrock;
mod sensitivity;
mod stiff;

use control::Tolerances;

use super::{Call, Library, check};
use crate::graph::Real;
use crate::trace::{Failure, Result, Value};

/// The right-hand side: the derivative of the state, given the time, the state and the parameters.
type System<'a> = dyn FnMut(Real, &[Real], &[Real]) -> Result<Vec<Real>> + 'a;

/// How a problem is solved.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// Stan's own, step for step.
    Rk45,
    /// The same method, in place of another of Stan's.
    Explicit,
    Stiff,
}

struct Problem<'a> {
    /// The state at `start`.
    state: &'a [Real],
    start: Real,
    /// When the state is wanted, in order.
    times: &'a [Real],
    /// The reals among the function's further arguments that are nodes.
    parameters: &'a [Real],
    /// Whether the solution's derivatives may be needed.
    differentiated: bool,
    tolerances: Tolerances<'a>,
}

/// The function, the first state, its time, and the times wanted.
const LEADING: usize = 4;

pub(super) fn register(library: &mut Library) {
    let loose = [1e-6, 1e-6, 1e6];
    let tight = [1e-10, 1e-10, 1e8];
    let solvers: [(&str, Method, [f64; 3]); 4] = [
        ("rk45", Method::Rk45, loose),
        ("ckrk", Method::Explicit, loose),
        ("adams", Method::Explicit, tight),
        ("bdf", Method::Stiff, tight),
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
        1 => Method::Explicit,
        2 => Method::Stiff,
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
    let tolerances = Tolerances {
        relative: controls[0].real()?,
        absolute: &controls[1].reals(),
        steps: controls[2].int()?,
        steps_as_stan: method == Method::Rk45,
    };
    check::positive("the relative tolerance", &[tolerances.relative])?;
    check::positive("the absolute tolerance", tolerances.absolute)?;
    check::positive("the most steps", &[controls[2].real()?])?;

    let mut parameters = Vec::new();
    for argument in further {
        map_nodes(argument, &mut |node| {
            parameters.push(node);
            node
        });
    }
    let differentiated = call.host.differentiates();
    let problem = Problem { state: &state, start, times: &times, parameters: &parameters, differentiated, tolerances };

    let mut system = |time: Real, state: &[Real], given: &[Real]| {
        let mut all = vec![time.into(), initial.with_reals(state.iter().copied())];
        let mut given = given.iter().copied();
        all.extend(further.iter().map(|argument| map_nodes(argument, &mut |node| given.next().unwrap_or(node))));
        let slope = call.host.invoke(function, all)?;
        check::same_size("the derivative", slope.size(), "the state", state.len())?;
        Ok(slope.reals().into_owned())
    };
    let integrate = if method == Method::Stiff { stiff::integrate } else { explicit::integrate };
    let states = integrate(&mut system, &problem)?;
    Ok(Value::array(states.into_iter().map(|state| initial.with_reals(state))))
}

/// The value with each real that is a node replaced. Ints stay as they are.
fn map_nodes(value: &Value, replace: &mut impl FnMut(Real) -> Real) -> Value {
    match value {
        _ if value.is_known() || value.is_int() => value.clone(),
        Value::Array(elements) => Value::array(elements.iter().map(|element| map_nodes(element, replace))),
        Value::Tuple(fields) => Value::tuple(fields.iter().map(|field| map_nodes(field, replace))),
        _ => value.map(|real| if real.node().is_some() { replace(real) } else { real }),
    }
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
