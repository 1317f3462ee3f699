//! Functions that reduce a container to a number, and their relatives `softmax` and `cumulative_sum`.

use super::ints::fitting;
use super::{Library, check};
use crate::graph::{self, Real, select};
use crate::trace::{Result, Value};

pub(super) fn register(library: &mut Library) {
    library.pure("sum", |[x]| fitting(like(x, graph::sum(x.reals().iter().copied()))));
    library.pure("prod", |[x]| fitting(like(x, product(&x.reals()))));
    library.pure("min", |[x]| extreme(x, f64::INFINITY, Real::min));
    library.pure("max", |[x]| extreme(x, f64::NEG_INFINITY, Real::max));
    library.pure("min", |[x, y]| Ok(like(x, x.real()?.min(y.real()?))));
    library.pure("max", |[x, y]| Ok(like(x, x.real()?.max(y.real()?))));
    library.pure("mean", |[x]| mean(&x.reals()));
    library.pure("variance", |[x]| variance(&x.reals()));
    library.pure("sd", |[x]| Ok(variance(&x.reals())?.sqrt()));
    library.pure("log_sum_exp", |[x]| Ok(log_sum_exp(&x.reals())));
    library.pure("log_mix", |[weights, densities]| log_mix(&weights.reals(), densities));
    library.pure("softmax", |[x]| Ok(x.with_reals(softmax(&x.reals()))));
    library.pure("log_softmax", |[x]| Ok(x.with_reals(log_softmax(&x.reals()))));
    library.pure("cumulative_sum", |[x]| {
        let sums = x.with_reals(cumulative_sum(&x.reals()));
        fitting(if x.is_int() { sums.into_ints() } else { sums })
    });
    library.pure("dot_product", |[x, y]| dot_product(&x.reals(), &y.reals()));
    library.pure("trace_dot", |[x, y]| {
        let (x, y) = (x.matrix()?, y.matrix()?);
        check::same_size("the columns of the first matrix", x.columns(), "the rows of the second", y.rows())?;
        dot_product(x.transpose().values(), y.values())
    });
    library.pure("dot_self", |[x]| Ok(dot_self(&x.reals())));
    library.pure("norm1", |[x]| Ok(graph::sum(x.reals().iter().map(|x| x.abs()))));
    library.pure("norm2", |[x]| Ok(dot_self(&x.reals()).sqrt()));
    library.pure("squared_distance", |[x, y]| squared_distance(&x.reals(), &y.reals()));
    library.pure("distance", |[x, y]| distance(&x.reals(), &y.reals()));
}

/// The scalar as an int if the container holds ints.
fn like(container: &Value, scalar: Real) -> Value {
    if container.is_int() { Value::Int(scalar) } else { Value::Real(scalar) }
}

/// The product of the factors.
pub fn product(factors: &[Real]) -> Real {
    factors.iter().copied().reduce(|product, x| product * x).unwrap_or(Real::ONE)
}

fn extreme(x: &Value, empty: f64, pick: fn(Real, Real) -> Real) -> Result<Value> {
    let values = x.reals();
    if values.iter().any(|x| x.known().is_some_and(f64::is_nan)) {
        return Ok(Value::Real(f64::NAN.into()));
    }
    // An infinity that cannot win is kept out of the graph.
    let best = values.iter().copied().filter(|x| !x.is(empty)).reduce(pick);
    Ok(best.map_or(Value::Real(empty.into()), |best| like(x, best)))
}

fn mean(values: &[Real]) -> Result<Real> {
    check::not_empty("the argument", values.len())?;
    Ok(graph::sum(values.iter().copied()) / values.len() as f64)
}

fn variance(values: &[Real]) -> Result<Real> {
    let mean = mean(values)?;
    if values.len() == 1 {
        return Ok(Real::ZERO);
    }
    Ok(graph::sum(values.iter().map(|&x| (x - mean).square())) / (values.len() - 1) as f64)
}

/// The running totals.
pub fn cumulative_sum(values: &[Real]) -> Vec<Real> {
    let add = |total: &mut Real, &x: &Real| {
        *total += x;
        Some(*total)
    };
    values.iter().scan(Real::ZERO, add).collect()
}

/// exp(x - shift) for each term, and the shift: the greatest term, without its derivative, which would cancel anyway.
/// A known minus infinity gives a structural zero.
pub(super) fn shifted_exponentials(terms: &[Real]) -> (Vec<Real>, Real) {
    let possible = terms.iter().copied().filter(|x| !x.is(f64::NEG_INFINITY));
    let shift = possible.reduce(|greatest, x| greatest.max(x)).map_or(f64::NEG_INFINITY.into(), Real::detach);
    (terms.iter().map(|&x| if x.is(f64::NEG_INFINITY) { Real::ZERO } else { (x - shift).exp() }).collect(), shift)
}

/// The logarithm of the sum of exponentials, without overflow.
pub fn log_sum_exp(terms: &[Real]) -> Real {
    let mut possible = terms.iter().copied().filter(|x| !x.is(f64::NEG_INFINITY));
    match (possible.next(), possible.next()) {
        (None, _) => return f64::NEG_INFINITY.into(),
        (Some(only), None) => return only,
        _ => {}
    }
    let (weights, shift) = shifted_exponentials(terms);
    // Where every term is minus infinity, so is the result, and the differences are NaN.
    select(shift.is_finite(), shift + graph::sum(weights).ln(), shift)
}

/// The exponentials, scaled to sum to one.
pub fn softmax(values: &[Real]) -> Vec<Real> {
    let (weights, _) = shifted_exponentials(values);
    let scale = graph::sum(weights.iter().copied()).recip();
    let shares: Vec<_> =
        weights.into_iter().map(|weight| if weight.is(0.0) { weight } else { weight * scale }).collect();
    check::note_unit_sum(&shares);
    shares
}

/// The logarithms of [`softmax`].
pub fn log_softmax(values: &[Real]) -> Vec<Real> {
    let total = log_sum_exp(values);
    values.iter().map(|&x| if x.is(f64::NEG_INFINITY) { x } else { x - total }).collect()
}

/// The log density of a mixture, summed over an array of observations if there is one.
fn log_mix(weights: &[Real], densities: &Value) -> Result<Real> {
    check::each("theta", weights, "in the interval [0, 1]", |x| x.ge(0.0).and(x.le(1.0)))?;
    let observations = match densities.elements() {
        [first, ..] if first.is_scalar() => std::slice::from_ref(densities),
        vectors => vectors,
    };
    let mix = |densities: &Value| {
        let densities = densities.reals();
        check::same_size("theta", weights.len(), "lambda", densities.len())?;
        let possible = weights.iter().zip(densities.iter()).filter(|(weight, _)| !weight.is(0.0));
        Ok(log_sum_exp(&possible.map(|(weight, &density)| weight.ln() + density).collect::<Vec<_>>()))
    };
    Ok(graph::sum(observations.iter().map(mix).collect::<Result<Vec<_>>>()?))
}

/// The inner product of two sequences, which must be as long as each other.
pub fn dot_product(x: &[Real], y: &[Real]) -> Result<Real> {
    check::same_size("the first vector", x.len(), "the second", y.len())?;
    Ok(graph::dot(x, y))
}

/// The sum of squares.
pub fn dot_self(values: &[Real]) -> Real {
    graph::dot(values, values)
}

/// The squared Euclidean distance.
pub fn squared_distance(x: &[Real], y: &[Real]) -> Result<Real> {
    check::same_size("the first vector", x.len(), "the second", y.len())?;
    Ok(graph::sum(x.iter().zip(y).map(|(&x, &y)| (x - y).square())))
}

/// The Euclidean distance.
pub fn distance(x: &[Real], y: &[Real]) -> Result<Real> {
    match (x, y) {
        (&[x], &[y]) => Ok((x - y).abs()),
        _ => Ok(squared_distance(x, y)?.sqrt()),
    }
}
