//! The covariance functions of Gaussian processes.

use std::f64::consts::PI;

use rustc_hash::FxHashMap;

use super::reductions::{distance, dot_product, squared_distance};
use super::{Library, check};
use crate::graph::Real;
use crate::trace::limits::{allow_container, allow_operations};
use crate::trace::{Matrix, Result, Value};

/// How far apart two points are.
type Separation = fn(&[Real], &[Real]) -> Result<Real>;

pub(super) fn register(library: &mut Library) {
    // Each is a function of the separation, and of the reciprocal of the length scale.
    type Correlation = fn(Real, Real) -> Real;
    let kernels: [(&str, Separation, Correlation); 4] = [
        ("gp_exp_quad_cov", squared_distance, |square, rate| (square * -0.5 * rate.square()).exp()),
        ("gp_exponential_cov", distance, |distance, rate| (-distance * rate).exp()),
        ("gp_matern32_cov", distance, |distance, rate| {
            let scaled = distance * 3f64.sqrt() * rate;
            (scaled + 1.0) * (-scaled).exp()
        }),
        ("gp_matern52_cov", distance, |distance, rate| {
            let scaled = distance * 5f64.sqrt() * rate;
            (scaled + 1.0 + scaled.square() / 3.0) * (-scaled).exp()
        }),
    ];
    for (name, separation, correlation) in kernels {
        library.add(name, 3..=4, move |call| {
            let (inputs, [magnitude, length]) = split(call.arguments, ["magnitude", "length scale"])?;
            let (rates, rate) = match length {
                Value::Array(_) => (Some(length.map(Real::recip)), Real::ONE),
                _ => (None, length.real()?.recip()),
            };
            stationary(&points(inputs, rates.as_ref())?, magnitude.real()?, separation, |gap| correlation(gap, rate))
        });
    }
    library.add("gp_periodic_cov", 4..=5, |call| {
        let (inputs, [magnitude, length, period]) = split(call.arguments, ["magnitude", "length scale", "period"])?;
        let (frequency, decay) = (PI / period.real()?, length.real()?.recip().square() * -2.0);
        let correlation = |distance: Real| ((distance * frequency).sin().square() * decay).exp();
        stationary(&points(inputs, None)?, magnitude.real()?, distance, correlation)
    });
    library.add("gp_dot_prod_cov", 2..=3, |call| {
        let (inputs, offset) = call.arguments.split_at(call.arguments.len() - 1);
        check::each("sigma", &offset[0].reals(), "at least 0", |x| x.ge(0.0))?;
        let variance = offset[0].real()?.square();
        covariance(&points(inputs, None)?, |x, y| Ok(variance + dot_product(x, y)?))
    });
}

/// The one or two arrays of inputs, and the parameters after them, which must be positive.
fn split<'a, const N: usize>(arguments: &'a [Value], names: [&str; N]) -> Result<(&'a [Value], &'a [Value; N])> {
    let (inputs, parameters) = arguments.split_last_chunk().expect("found by its arity");
    names.iter().zip(parameters).try_for_each(|(name, value): (_, &Value)| check::positive(name, &value.reals()))?;
    Ok((inputs, parameters))
}

/// The points of each array, with each coordinate scaled by its own rate if there are any.
fn points(inputs: &[Value], rates: Option<&Value>) -> Result<Vec<Vec<Vec<Real>>>> {
    let rates = rates.map(Value::reals);
    let point = |point: &Value| {
        let point = point.reals();
        let Some(rates) = &rates else { return Ok(point.into_owned()) };
        check::same_size("an input", point.len(), "the length scales", rates.len())?;
        Ok(point.iter().zip(rates.iter()).map(|(&x, &rate)| x.scale(rate)).collect())
    };
    inputs.iter().map(|input| input.elements().iter().map(point).collect()).collect()
}

/// The covariances between two sets of points, or within one.
fn covariance(sets: &[Vec<Vec<Real>>], mut kernel: impl FnMut(&[Real], &[Real]) -> Result<Real>) -> Result<Value> {
    let (left, right) = (&sets[0], &sets[sets.len() - 1]);
    allow_container(&[left.len(), right.len()])?;
    if crate::graph::is_recording() {
        allow_operations(left.len() * right.len() * 2)?;
    }
    let mut matrix = Matrix::zeros(left.len(), right.len());
    for (j, y) in right.iter().enumerate() {
        for (i, x) in left.iter().enumerate() {
            matrix[(i, j)] = if sets.len() == 1 && i < j { matrix[(j, i)] } else { kernel(x, y)? };
        }
    }
    Ok(matrix.into())
}

fn stationary(
    sets: &[Vec<Vec<Real>>],
    magnitude: Real,
    separation: Separation,
    correlation: impl Fn(Real) -> Real,
) -> Result<Value> {
    // On a regular grid, few of the separations differ.
    let mut seen = FxHashMap::default();
    covariance(sets, |x, y| {
        if x == y {
            return Ok(magnitude.square());
        }
        let gap = separation(x, y)?;
        let element = || magnitude.square().scale(correlation(gap));
        Ok(if crate::graph::is_recording() { *seen.entry(gap.bits()).or_insert_with(element) } else { element() })
    })
}
