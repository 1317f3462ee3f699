//! Distributions over covariance and correlation matrices, all computed from Cholesky factors.

use std::f64::consts::{LN_2, PI};

use super::multivariate::{FORMS, Factor, decomposed, gaussians, given_factor, log_determinant};
use super::terms::{add_density, kept};
use super::unbounded::{gaussian, standardise};
use super::{DEGREES, LOCATION, OUTCOME, SCALE, SHAPE, draw};
use crate::graph::{Real, sum};
use crate::trace::library::linalg::{cross_product, multiply, solve_lower};
use crate::trace::library::reductions::dot_self;
use crate::trace::library::special::HALF_LOG_TAU;
use crate::trace::library::special::gamma::{lmgamma, log_rising_factorial};
use crate::trace::library::{Call, Library, check};
use crate::trace::{Failure, Matrix, Result, Value};

/// The largest correlation matrix that is drawn. A draw takes the cube of this in operations.
const LARGEST_DRAWN: i64 = 2000;

pub fn register(library: &mut Library) {
    for (form, factor) in FORMS {
        let is_factor = !form.is_empty();
        let in_form = move |factor: Matrix| if is_factor { factor } else { cross_product(&factor.transpose()) };
        for (name, is_inverse) in [("wishart", false), ("inv_wishart", true)] {
            add_density(library, format!("{name}{form}_lpdf"), 3, move |call| {
                let outcome = factor(OUTCOME, &call.arguments[0])?;
                let jacobian = if is_factor { squaring_jacobian(call, &outcome) } else { Real::ZERO };
                Ok(wishart(call, &outcome, factor, is_inverse)? + jacobian)
            });
            library.pure(format!("{name}{form}_rng"), move |[nu, scale]| {
                let (nu, scale) = wishart_parameters(nu, scale, factor)?;
                Ok(in_form(multiply(&scale, &bartlett(nu, scale.rows(), is_inverse)).lower_triangle()))
            });
        }
    }
    add_density(library, "lkj_corr_cholesky_lpdf", 2, |call| {
        let factor = given_factor(OUTCOME, &call.arguments[0])?;
        let (size, eta) = (factor.rows(), shape(&call.arguments[1])?);
        let powers = (1..size).map(|i| factor[(i, i)].ln().scale(eta * 2.0 + ((size - i) as f64 - 3.0)));
        Ok(sum(powers) + kept(call, &[1], || lkj_normaliser(size, eta)))
    });
    add_density(library, "lkj_corr_lpdf", 2, |call| {
        check::unit_diagonal(OUTCOME, &*call.arguments[0].matrix()?)?;
        lkj(call, 1, Real::ZERO)
    });
    add_density(library, "lkj_cov_lpdf", 4, lkj_covariance);
    library.pure("lkj_corr_cholesky_rng", |[size, eta]| draw_lkj(size, eta));
    library.pure("lkj_corr_rng", |[size, eta]| {
        let product = cross_product(&draw_lkj(size, eta)?.transpose());
        Ok(Matrix::symmetric(product.rows(), |i, j| if i == j { Real::ONE } else { product[(i, j)] }))
    });
}

fn wishart_parameters(nu: &Value, scale: &Value, factor: Factor) -> Result<(Real, Matrix)> {
    let scale = factor("the scale matrix", scale)?;
    let least = scale.rows() as f64 - 1.0;
    check::each(DEGREES.0, &nu.reals(), format_args!("greater than {least}"), |nu| nu.gt(least))?;
    Ok((nu.real()?, scale))
}

fn wishart(call: &Call, outcome: &Matrix, factor: Factor, is_inverse: bool) -> Result<Real> {
    let (nu, scale) = wishart_parameters(&call.arguments[1], &call.arguments[2], factor)?;
    check::same_size("the rows of the outcome", outcome.rows(), "those of the scale matrix", scale.rows())?;
    let size = scale.rows() as f64;
    let (sign, divisor, dividend) = if is_inverse { (-1.0, outcome, &scale) } else { (1.0, &scale, outcome) };
    Ok(kept(call, &[0, 2], || gaussians(&solve_lower(divisor, dividend)))
        + kept(call, &[0, 1], || log_determinant(outcome) * (nu * sign - (size + 1.0)))
        + kept(call, &[1, 2], || log_determinant(&scale) * (nu * -sign))
        + kept(call, &[1], || nu * (-0.5 * size * LN_2) - lmgamma(scale.rows(), nu * 0.5)))
}

/// The log Jacobian of the map from a Cholesky factor to its matrix.
fn squaring_jacobian(call: &Call, factor: &Matrix) -> Real {
    let size = factor.rows();
    kept(call, &[0], || sum((0..size).map(|i| factor[(i, i)].ln() * (size - i) as f64)))
        + kept(call, &[1], || (size as f64 * LN_2).into())
}

/// The Cholesky factor of a draw with the identity as its scale, by Bartlett's decomposition.
fn bartlett(nu: Real, size: usize, is_inverse: bool) -> Matrix {
    // With the degrees of freedom reversed, the transpose times the triangle is Wishart, so its inverse is a factor.
    let lost = |i: usize| if is_inverse { size - 1 - i } else { i } as f64;
    let triangle = random_triangle(size, |i| nu - lost(i));
    if is_inverse { solve_lower(&triangle, &Matrix::identity(size)) } else { triangle }
}

/// Normal draws below the diagonal, and on it the roots of chi-square draws with these degrees of freedom.
fn random_triangle(size: usize, degrees: impl Fn(usize) -> Real) -> Matrix {
    Matrix::from_fn(size, size, |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Less => Real::ZERO,
        std::cmp::Ordering::Equal => ((draw::log_gamma(degrees(i) * 0.5) + LN_2) * 0.5).exp(),
        std::cmp::Ordering::Greater => draw::normal(),
    })
}

fn shape(eta: &Value) -> Result<Real> {
    SHAPE.1.check(SHAPE.0, &eta.reals())?;
    eta.real()
}

/// Lewandowski, Kurowicka and Joe (2009), theorem 5.
fn lkj_normaliser(size: usize, eta: Real) -> Real {
    sum((1..size).map(|k| {
        let half = k as f64 * 0.5;
        log_rising_factorial(eta + (size - 1 - k) as f64 * 0.5, half.into()) - half * PI.ln()
    }))
}

/// The LKJ density of the outcome, once divided by standard deviations whose logs have this sum.
fn lkj(call: &Call, shape_at: usize, log_deviations: Real) -> Result<Real> {
    let (factor, eta) = (decomposed(OUTCOME, &call.arguments[0])?, shape(&call.arguments[shape_at])?);
    let power = (log_determinant(&factor) - log_deviations).scale((eta - 1.0) * 2.0);
    Ok(kept(call, &[0, shape_at], || power) + kept(call, &[shape_at], || lkj_normaliser(factor.rows(), eta)))
}

/// Lognormal standard deviations and LKJ correlations. As in Stan, there is no Jacobian.
fn lkj_covariance(call: &Call) -> Result<Real> {
    let logs: Vec<_> = call.arguments[0].matrix()?.diagonal().into_iter().map(|variance| variance.ln() * 0.5).collect();
    let (mu, sigma) = (call.arguments[1].reals(), call.arguments[2].reals());
    for ((name, domain), values) in [(LOCATION, &mu), (SCALE, &sigma)] {
        check::same_size("the rows of the outcome", logs.len(), name, values.len())?;
        domain.check(name, values)?;
    }
    let log_deviations = sum(logs.iter().copied());
    Ok(lkj(call, 3, log_deviations)?
        + kept(call, &[0, 1, 2], || sum((0..logs.len()).map(|i| gaussian(standardise(logs[i], mu[i], sigma[i])))))
        - kept(call, &[0], || log_deviations)
        - kept(call, &[2], || sum(sigma.iter().map(|sigma| sigma.ln())))
        - kept(call, &[], || (HALF_LOG_TAU * logs.len() as f64).into()))
}

/// The onion method: each row of the factor is a row of Bartlett's triangle, scaled to length one.
fn draw_lkj(size: &Value, eta: &Value) -> Result<Matrix> {
    let (size, eta) = (size.int()?, shape(eta)?);
    if !(0..=LARGEST_DRAWN).contains(&size) {
        return Err(Failure::invalid(format!("the size is {size}, but must be from 0 to {LARGEST_DRAWN}")));
    }
    let size = size as usize;
    let triangle = random_triangle(size, |i| eta * 2.0 + (size - 1 - i) as f64);
    let scales: Vec<_> = (0..size).map(|i| dot_self(&triangle.row(i)[..=i]).sqrt().recip()).collect();
    Ok(Matrix::from_fn(size, size, |i, j| if i + j == 0 { Real::ONE } else { triangle[(i, j)].scale(scales[i]) }))
}
