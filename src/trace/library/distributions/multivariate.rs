//! The multivariate normal distribution and its relatives.

use std::borrow::Cow;
use std::f64::consts::PI;

use super::terms::{add_density, common_size, kept};
use super::unbounded::gaussian;
use super::{DEGREES, LOCATION, OUTCOME, draw};
use crate::graph::{Real, sum};
use crate::trace::library::domain::Domain::{Finite, Number, Positive};
use crate::trace::library::linalg::{cross_product, in_row, multiply, named_cholesky, solve_lower};
use crate::trace::library::pools::Form;
use crate::trace::library::reductions::dot_self;
use crate::trace::library::special::HALF_LOG_TAU;
use crate::trace::library::special::gamma::log_rising_factorial;
use crate::trace::library::{Call, Library, check};
use crate::trace::{Matrix, Result, Value};

/// Checks a named argument, and returns its Cholesky factor.
pub type Factor = fn(&str, &Value) -> Result<Matrix>;

/// The suffix of a distribution's name, and how that form's matrices give their factors.
pub const FORMS: [(&str, Factor); 2] = [("", decomposed), ("_cholesky", given_factor)];

/// The factor of a positive definite matrix.
pub fn decomposed(name: &str, matrix: &Value) -> Result<Matrix> {
    named_cholesky(name, &*matrix.matrix()?)
}

/// A factor that the program supplies.
pub fn given_factor(name: &str, factor: &Value) -> Result<Matrix> {
    let factor = factor.matrix()?;
    check::square(name, &factor)?;
    check::cholesky_factor(name, &factor)?;
    Ok(factor.lower_triangle())
}

/// The log determinant of a triangular matrix.
#[track_caller]
pub fn log_determinant(factor: &Matrix) -> Real {
    sum(factor.diagonal().into_iter().map(|x| x.ln()))
}

/// The standard normal kernel of all of a matrix's elements.
pub fn gaussians(standardised: &Matrix) -> Real {
    let rows = (0..standardised.rows()).cycle();
    sum(standardised.values().iter().zip(rows).map(|(&z, row)| in_row(standardised, row, || gaussian(z))))
}

/// An argument that is a vector, or an array of vectors of one length.
pub struct Vectors<'a> {
    /// The vectors.
    pub vectors: Vec<Cow<'a, [Real]>>,
    /// The size of the array, if it is one.
    pub size: Option<usize>,
    /// The length of each vector.
    pub length: usize,
}

impl<'a> Vectors<'a> {
    /// Reads an argument.
    pub fn of(value: &'a Value) -> Result<Self> {
        let vectors: Vec<_> = value.elements().iter().map(Value::reals).collect();
        let length = common_size(vectors.iter().map(|vector| Some(vector.len())))?.unwrap_or(0);
        Ok(Self { size: matches!(value, Value::Array(_)).then_some(vectors.len()), vectors, length })
    }

    /// The vector for one element of the call.
    pub fn at(&self, element: usize) -> &[Real] {
        &self.vectors[self.size.map_or(0, |_| element)]
    }

    /// The number of elements in a call with these outcomes and those parameters.
    pub fn paired_with(&self, parameters: &Self, name: &str) -> Result<usize> {
        let count = common_size([self.size, parameters.size])?.unwrap_or(1);
        if count > 0 {
            check::same_size(OUTCOME, self.length, name, parameters.length)?;
        }
        Ok(count)
    }
}

pub fn register(library: &mut Library) {
    for (form, factor) in FORMS {
        let scale = move |matrix: &Value| factor("the scale matrix", matrix);
        let kernel = |factor: &Matrix, residuals: &Matrix| gaussians(&solve_lower(factor, residuals));
        library.add(format!("multi_normal{form}_lpdf"), 3..=3, move |call| multi_normal(call, scale, kernel, -1.0));
        add_density(library, format!("multi_student_t{form}_lpdf"), 4, move |call| {
            student(call, &scale(&call.arguments[3])?)
        });
        add_density(library, format!("multi_gp{form}_lpdf"), 3, move |call| {
            gaussian_processes(call, &scale(&call.arguments[1])?)
        });
        library.pure(format!("multi_normal{form}_rng"), move |[mu, matrix]| draws(mu, &scale(matrix)?, None));
        library.pure(format!("multi_student_t{form}_rng"), move |[nu, mu, matrix]| {
            draws(mu, &scale(matrix)?, Some(degrees(nu)?))
        });
    }
    library.add("multi_normal_prec_lpdf", 3..=3, |call| {
        let kernel = |factor: &Matrix, residuals: &Matrix| gaussians(&multiply(&factor.transpose(), residuals));
        multi_normal(call, |matrix| decomposed("the precision matrix", matrix), kernel, 1.0)
    });
    add_density(library, "gaussian_dlm_obs_lpdf", 7, dynamic_linear_model);
}

fn degrees(nu: &Value) -> Result<Real> {
    DEGREES.1.check(DEGREES.0, &nu.reals())?;
    nu.real()
}

fn locations(mu: &Value, dimension: usize) -> Result<Vectors<'_>> {
    let mu = Vectors::of(mu)?;
    for vector in &mu.vectors {
        check::same_size(LOCATION.0, vector.len(), "the rows of the matrix", dimension)?;
        Finite.check(LOCATION.0, vector)?;
    }
    Ok(mu)
}

/// The checked outcomes and locations of a call.
struct Pairs<'a> {
    outcomes: Vectors<'a>,
    locations: Vectors<'a>,
    count: usize,
    dimension: usize,
}

impl<'a> Pairs<'a> {
    fn of(arguments: &'a [Value], location_at: usize, dimension: usize) -> Result<Self> {
        let outcomes = Vectors::of(&arguments[0])?;
        let locations = locations(&arguments[location_at], dimension)?;
        let count = outcomes.paired_with(&locations, LOCATION.0)?;
        outcomes.vectors.iter().try_for_each(|y| Number.check(OUTCOME, y))?;
        Ok(Self { outcomes, locations, count, dimension })
    }

    /// The outcomes less their locations, a column for each.
    fn residuals(&self) -> Matrix {
        Matrix::from_fn(self.dimension, self.count, |i, at| self.outcomes.at(at)[i] - self.locations.at(at)[i])
    }
}

/// Any form of the normal density. It has the determinant of the matrix's factor to the given `power`.
fn multi_normal(
    call: &mut Call,
    factor: impl Fn(&Value) -> Result<Matrix>,
    kernel: fn(&Matrix, &Matrix) -> Real,
    power: f64,
) -> Result<Value> {
    let arguments = call.arguments;
    let [keeps_kernel, keeps_determinant, keeps_constant] = [&[0, 1, 2][..], &[2], &[]].map(|at| call.keeps(at));
    let form = || {
        let factor = factor(&arguments[2])?;
        let determinant = if keeps_determinant { log_determinant(&factor).scale(power) } else { Real::ZERO };
        let constant = if keeps_constant { -HALF_LOG_TAU * factor.rows() as f64 } else { 0.0 };
        Ok(Form { factor, kernel, peak: determinant + constant })
    };
    let matrix = arguments[2].matrix()?;
    let is_likelihood = arguments[0].is_known() && !arguments[1..].iter().all(Value::is_known);
    let may_pool = keeps_kernel && is_likelihood && matrix.rows() == matrix.columns();
    if let Some(pools) = call.host.pools().filter(|_| may_pool) {
        let pool = pools.of(matrix.values(), form)?;
        let Pairs { outcomes, locations, count, .. } = Pairs::of(arguments, 1, matrix.rows())?;
        pool.add((0..count).map(|at| (outcomes.at(at), locations.at(at))));
        return Ok(Real::ZERO.into());
    }
    let Form { factor, peak, .. } = form()?;
    let pairs = Pairs::of(arguments, 1, factor.rows())?;
    Ok(if keeps_kernel { kernel(&factor, &pairs.residuals()) + peak.scale(pairs.count as f64) } else { Real::ZERO }
        .into())
}

/// The normal density of columns that a map with this log determinant has standardised.
fn normal(call: &Call, standardised: &Matrix, log_determinant: Real) -> Real {
    let constant = || (-HALF_LOG_TAU * standardised.values().len() as f64).into();
    gaussians(standardised) + log_determinant.scale(standardised.columns() as f64) + kept(call, &[], constant)
}

fn student(call: &Call, factor: &Matrix) -> Result<Real> {
    let (nu, dimension) = (degrees(&call.arguments[1])?, factor.rows() as f64);
    let standardised = solve_lower(factor, &Pairs::of(call.arguments, 2, factor.rows())?.residuals());
    let kernels = sum((0..standardised.columns()).map(|at| (dot_self(standardised.column(at)) * nu.recip()).log1p()));
    let peak =
        kept(call, &[1], || log_rising_factorial(nu * 0.5, (dimension * 0.5).into()) - nu.ln() * dimension * 0.5)
            + kept(call, &[3], || -log_determinant(factor))
            + kept(call, &[], || (-0.5 * dimension * PI.ln()).into());
    Ok(kernels * ((nu + dimension) * -0.5) + peak.scale(standardised.columns() as f64))
}

/// Each row of the outcome has the kernel matrix over its own weight as covariance.
fn gaussian_processes(call: &Call, factor: &Matrix) -> Result<Real> {
    let (y, weights) = (call.arguments[0].matrix()?, call.arguments[2].reals());
    check::same_size("the rows of the outcome", y.rows(), "the weights", weights.len())?;
    check::same_size("the columns of the outcome", y.columns(), "the rows of the matrix", factor.rows())?;
    Finite.check(OUTCOME, y.values())?;
    Positive.check("the weight", &weights)?;
    let weighted = Matrix::from_fn(y.columns(), y.rows(), |point, row| y[(row, point)] * weights[row].sqrt());
    let weighting = kept(call, &[2], || sum(weights.iter().map(|w| w.ln())) * (0.5 * y.columns() as f64));
    Ok(normal(call, &solve_lower(factor, &weighted), kept(call, &[1], || -log_determinant(factor))) + weighting)
}

/// A draw about each location: of Student's t if there are degrees of freedom, and otherwise normal.
fn draws(mu: &Value, factor: &Matrix, degrees: Option<Real>) -> Result<Value> {
    let mu = locations(mu, factor.rows())?;
    let noise = multiply(factor, &Matrix::from_fn(factor.rows(), mu.vectors.len(), |_, _| draw::normal()));
    let one = |element| {
        let scale = degrees.map_or(Real::ONE, draw::student_scale);
        Value::vector(mu.at(element).iter().zip(noise.column(element)).map(|(&mu, noise)| mu + noise.scale(scale)))
    };
    Ok(mu.size.map_or_else(|| one(0), |size| Value::array((0..size).map(one))))
}

/// The Kalman filter's likelihood.
fn dynamic_linear_model(call: &Call) -> Result<Real> {
    let (y, design) = (call.arguments[0].matrix()?, call.arguments[1].matrix()?);
    let (observed, hidden) = (y.rows(), design.rows());
    check::same_size("the columns of F", design.columns(), "the rows of y", observed)?;
    let sized = |name: &str, at: usize, rows: usize, columns: usize| {
        let matrix = call.arguments[at].matrix()?.into_owned();
        check::same_size(&format!("the rows of {name}"), matrix.rows(), "those that y and F imply", rows)?;
        check::same_size(&format!("the columns of {name}"), matrix.columns(), "those that y and F imply", columns)?;
        Finite.check(name, matrix.values()).map(|()| matrix)
    };
    let variance = |name: &str, matrix: Matrix| {
        check::symmetric(name, &matrix)?;
        check::each(&format!("the diagonal of {name}"), &matrix.diagonal(), "at least 0", |x| x.ge(0.0))
            .map(|()| matrix)
    };
    let noise = if matches!(call.arguments[3], Value::Matrix(_)) {
        sized("V", 3, observed, observed)?
    } else {
        let diagonal = sized("V", 3, observed, 1)?;
        Matrix::symmetric(observed, |i, j| if i == j { diagonal[(i, 0)] } else { Real::ZERO })
    };
    let (noise, drift) = (variance("V", noise)?, variance("W", sized("W", 4, hidden, hidden)?)?);
    let (transition, mut mean) = (sized("G", 2, hidden, hidden)?, sized("m0", 5, hidden, 1)?);
    let mut covariance = variance("C0", sized("C0", 6, hidden, hidden)?)?;
    let plus = |left: &Matrix, right: &Matrix| Matrix::symmetric(left.rows(), |i, j| left[(i, j)] + right[(i, j)]);

    let mut densities = Vec::with_capacity(y.columns());
    for time in 0..y.columns() {
        mean = multiply(&transition, &mean);
        covariance = plus(&multiply(&multiply(&transition, &covariance), &transition.transpose()), &drift);
        let (forecast, cross) = (multiply(&design.transpose(), &mean), multiply(&design.transpose(), &covariance));
        let factor = named_cholesky("the forecast's covariance", &plus(&multiply(&cross, &design), &noise))?;
        let surprise = solve_lower(&factor, &Matrix::from_fn(observed, 1, |i, _| y[(i, time)] - forecast[(i, 0)]));
        let gain = solve_lower(&factor, &cross);
        let (step, learned) = (multiply(&gain.transpose(), &surprise), cross_product(&gain));
        mean = Matrix::from_fn(hidden, 1, |i, _| mean[(i, 0)] + step[(i, 0)]);
        covariance = Matrix::symmetric(hidden, |i, j| covariance[(i, j)] - learned[(i, j)]);
        densities.push(normal(call, &surprise, -log_determinant(&factor)));
    }
    Ok(sum(densities))
}
