//! The methods beside sampling: prediction from an earlier fit, optimisation, and fast approximations.
//!
//! Each takes a [`Model`], its settings and an [`Observer`], and gives a [`Fit`] with a verdict, which is printed, stored
//! and read back as a sampler's is. `docs/methods.md` describes them.

mod approximations;
mod generate;
mod optimize;
mod settings;
mod weighed;

use std::time::Instant;

pub use approximations::{laplace, pathfinder, variational};
pub use generate::{generate, last_values};
pub use optimize::{Optimum, optimize};
pub use settings::{Common, Generate, Laplace, Optimize, Pathfinder, Variational};

pub use crate::approximate::Lbfgs;
pub use crate::approximate::advi::Family;
use crate::error::{Error, Result};
#[cfg(doc)]
use crate::fit::Fit;
use crate::fit::Method;
use crate::model::{Model, Options, View};
pub use crate::output::Earlier;
use crate::run::{Init, Observer, Outlet, Session};

/// Checks what all methods share, compiles the model again if it has another view, and does a method's work.
fn conduct<T>(
    method: Method,
    model: &Model,
    view: View,
    common: &Common,
    observer: &mut dyn Observer,
    work: impl for<'a> FnOnce(&'a Model, &'a Session<'a>) -> Result<T>,
) -> Result<T> {
    let started = Instant::now();
    let settings = common.settings();
    settings.validate().map_err(Error::Settings)?;
    if method != Method::Generate {
        require_gradients(method, model)?;
    }
    let recompiled = model.suited(Options { view, keep_bounds: false, ..model.options() }, &common.variables)?;
    let session = Session::new(&settings, observer, started);
    let session = if method == Method::Optimize { session.only_fitting() } else { session };
    let model = recompiled.as_ref().unwrap_or(model);
    let outcome = rayon::in_place_scope(|scope| {
        scope.spawn(|_| _ = model.preload_outputs(if method == Method::Optimize { 1 } else { Outlet::FIRST_POINTS }));
        work(model, &session)
    });
    outcome.map_err(|error| session.explain(error))
}

fn require_gradients(method: Method, model: &Model) -> Result<()> {
    let name = method.name();
    let refusal = match model.instance().coordinates().get(model.dimension()) {
        Some(int) => format!(
            "{name} needs gradients, but `{}` is an int parameter: sum it out, or sample",
            model.columns()[int.column].variable()
        ),
        None if model.dimension() == 0 => {
            format!("{name} has nothing to fit, since the program has no parameters: sample it to simulate")
        }
        None => return Ok(()),
    };
    Err(Error::Program(refusal.into()))
}

/// The view of a model with or without the Jacobian.
#[doc(hidden)]
pub fn view(jacobian: bool) -> View {
    if jacobian { View::Posterior } else { View::WithoutJacobian }
}

/// The one point that some values give, as [`Laplace::mode`].
#[doc(hidden)]
pub fn mode_of(values: &Init) -> Result<Vec<f64>> {
    let point = if let [point] = values.points() { point.iter().copied().collect() } else { None };
    point.ok_or_else(|| {
        Error::Data("the mode must be one value of every parameter, such as the result of optimize".into())
    })
}
