//! The complex forms of functions. Each complex argument and result is a tuple of its real and imaginary parts.

use std::f64::consts::{LOG10_E, TAU};
use std::ops::{Div, Mul, RangeInclusive};

use super::special::elementary::{atan2, cosh, hypot, sinh};
use super::{Call, Library, operators};
use crate::graph::{self, Real, select};
use crate::stan::ast::BinaryOperator;
use crate::trace::limits::allow_operations;
use crate::trace::{Result, Value};

/// What sets the name of a complex form apart in the library.
pub(super) const PREFIX: &str = "complex ";

/// Functions that act on each part separately.
const LINEAR: &str = "add add_diag append_array append_col append_row block col cumulative_sum diag_matrix diagonal head \
    minus plus rep_array rep_matrix rep_row_vector rep_vector reverse row segment sub_col sub_row subtract sum \
    symmetrize_from_lower_tri tail to_array_1d to_array_2d to_matrix to_row_vector to_vector trace transpose";
/// Functions that are linear in each of two arguments.
const BILINEAR: [&str; 4] = ["multiply", "elt_multiply", "diag_pre_multiply", "diag_post_multiply"];
const SIZES: [&str; 5] = ["size", "dims", "num_elements", "rows", "cols"];

#[derive(Clone, Copy)]
struct Complex(Real, Real);

type OfOne = fn(Complex) -> Complex;
type OfParts = fn(Real, Real) -> Real;

const ELEMENTWISE: [(&str, OfOne); 11] = [
    ("conj", |z| Complex(z.0, -z.1)),
    ("exp", Complex::exp),
    ("log", Complex::ln),
    ("log10", |z| z.ln() * Complex(LOG10_E.into(), Real::ZERO)),
    ("sqrt", |z| z.pow(Complex(0.5.into(), Real::ZERO))),
    ("sin", Complex::sin),
    ("cos", Complex::cos),
    ("tan", |z| z.sin() / z.cos()),
    ("sinh", Complex::sinh),
    ("cosh", Complex::cosh),
    ("tanh", |z| z.sinh() / z.cosh()),
];

pub(super) fn register(library: &mut Library) {
    let mut add = |name: &str, arity: RangeInclusive<usize>, body: Box<super::Function>| {
        library.add(format!("{PREFIX}{name}"), arity, body);
    };
    for name in LINEAR.split_whitespace() {
        add(
            name,
            1..=5,
            Box::new(move |call| Ok(Value::tuple([on_parts(name, call, |_| 0)?, on_parts(name, call, |_| 1)?]))),
        );
    }
    for name in SIZES {
        add(name, 1..=1, Box::new(move |call| on_parts(name, call, |_| 0)));
    }
    for name in BILINEAR {
        add(name, 2..=2, Box::new(move |call| bilinear(name, call)));
    }
    register_own(library);
}

fn register_own(library: &mut Library) {
    let name = |name: &str| format!("{PREFIX}{name}");
    for (function, f) in ELEMENTWISE {
        library.pure(name(function), move |[z]| Ok(planar(&z.elements()[0], scalars(z).into_iter().map(f))));
    }
    let real_valued: [(&str, OfParts); 5] = [
        ("get_real", |x, _| x),
        ("get_imag", |_, y| y),
        ("abs", hypot),
        ("arg", |x, y| atan2(y, x)),
        ("norm", |x, y| x.square() + y.square()),
    ];
    for (function, f) in real_valued {
        library.pure(name(function), move |[z]| z.elements()[0].zip(&z.elements()[1], f));
    }
    library.pure(name("divide"), |[x, y]| zip(x, y, Complex::div));
    library.pure(name("elt_divide"), |[x, y]| zip(x, y, Complex::div));
    library.pure(name("pow"), |[x, y]| zip(x, y, Complex::pow));
    library.pure(name("prod"), |[z]| {
        Ok(planar(&Real::ZERO.into(), [scalars(z).into_iter().fold(Complex(Real::ONE, Real::ZERO), Complex::mul)]))
    });
    let equal = |x: &Value, y: &Value| x.reals()[0].equals(y.reals()[0]).and(x.reals()[1].equals(y.reals()[1]));
    library.pure(name("logical_eq"), move |[x, y]| Ok(Value::Int(equal(x, y))));
    library.pure(name("logical_neq"), move |[x, y]| Ok(Value::Int(!equal(x, y))));
    library.pure(name("polar"), |[radius, angle]| Ok(planar(radius, [Complex::polar(radius.real()?, angle.real()?)])));
    library.add(name("to_complex"), 0..=2, |call| {
        let zero = Real::ZERO.into();
        let [x, y] = [0, 1].map(|at| call.arguments.get(at).unwrap_or(&zero));
        Ok(Value::tuple([x.zip(y, |x, _| x)?, x.zip(y, |_, y| y)?]))
    });
    for (function, inverse) in [("fft", false), ("inv_fft", true), ("fft2", false), ("inv_fft2", true)] {
        library.pure(name(function), move |[z]| transform_both_ways(z, inverse));
    }
}

/// Calls the real form on one part of each complex argument: `side` says which, given the argument's position.
fn on_parts(name: &str, call: &mut Call, side: impl Fn(usize) -> usize) -> Result<Value> {
    let part = |(at, value): (usize, &Value)| match value {
        Value::Tuple(parts) => parts[side(at)].clone(),
        other => other.clone(),
    };
    let arguments: Vec<_> = call.arguments.iter().enumerate().map(part).collect();
    let function = Library::find(name, arguments.len()).expect("a complex form takes the real form's arguments");
    function(&mut Call { arguments: &arguments, kept: None, host: call.host })
}

fn bilinear(name: &str, call: &mut Call) -> Result<Value> {
    let mut product = |sides: [usize; 2]| on_parts(name, call, |at| sides[at]);
    let real = operators::binary(BinaryOperator::Subtract, &product([0, 0])?, &product([1, 1])?)?;
    let imaginary = operators::binary(BinaryOperator::Add, &product([0, 1])?, &product([1, 0])?)?;
    Ok(Value::tuple([real, imaginary]))
}

fn scalars(z: &Value) -> Vec<Complex> {
    let [real, imaginary] = [0, 1].map(|side| z.elements()[side].reals());
    real.iter().zip(imaginary.iter()).map(|(&x, &y)| Complex(x, y)).collect()
}

/// The value whose parts have this shape.
fn planar(shape: &Value, scalars: impl IntoIterator<Item = Complex>) -> Value {
    let (real, imaginary): (Vec<_>, Vec<_>) = scalars.into_iter().map(|z| (z.0, z.1)).unzip();
    Value::tuple([shape.with_reals(real), shape.with_reals(imaginary)])
}

/// Applies `f` to corresponding elements, repeating a side that is a scalar.
fn zip(left: &Value, right: &Value, f: fn(Complex, Complex) -> Complex) -> Result<Value> {
    let shape = left.elements()[0].zip(&right.elements()[0], |x, _| x)?;
    let (left, right) = (scalars(left), scalars(right));
    Ok(planar(&shape, left.iter().cycle().zip(right.iter().cycle()).take(shape.reals().len()).map(|(&x, &y)| f(x, y))))
}

/// The discrete Fourier transform of each column, and then of each row. A vector is one column.
fn transform_both_ways(z: &Value, inverse: bool) -> Result<Value> {
    let shape = &z.elements()[0];
    let (mut elements, matrix) = (scalars(z), shape.matrix()?);
    for (length, count) in [(matrix.rows(), matrix.columns()), (matrix.columns(), matrix.rows())] {
        let lines = elements.chunks(length.max(1)).map(|line| fourier(line, if inverse { TAU } else { -TAU }));
        let lines = lines.collect::<Result<Vec<_>>>()?;
        elements = (0..length * count).map(|at| lines[at % count][at / count]).collect();
    }
    let scale = if inverse { (elements.len() as f64).recip() } else { 1.0 };
    Ok(planar(shape, elements.into_iter().map(|z| Complex(z.0.scale(scale), z.1.scale(scale)))))
}

/// Cooley and Tukey's algorithm, splitting by the least prime factor. `turn` is a full turn, with the exponent's sign.
fn fourier(line: &[Complex], turn: f64) -> Result<Vec<Complex>> {
    let length = line.len();
    let Some(factor) = (2..=length).find(|factor| length.is_multiple_of(*factor)) else { return Ok(line.to_vec()) };
    if graph::is_recording() {
        allow_operations(length * factor * 2)?;
    }
    let part = |offset| fourier(&line.iter().skip(offset).step_by(factor).copied().collect::<Vec<_>>(), turn);
    let parts = (0..factor).map(part).collect::<Result<Vec<_>>>()?;
    let output = |k: usize| {
        let terms = parts.iter().map(|part| part[k % part.len()]).flat_map(|z| [z.0, z.1]).collect::<Vec<_>>();
        let turns: Vec<_> = (0..factor).map(|r| (turn * (r * k % length) as f64 / length as f64).sin_cos()).collect();
        let mix = |weights: fn(f64, f64) -> [f64; 2]| {
            let weights: Vec<_> = turns.iter().flat_map(|&(sin, cos)| weights(sin, cos)).map(Real::from).collect();
            graph::dot(&weights, &terms)
        };
        Complex(mix(|sin, cos| [cos, -sin]), mix(|sin, cos| [sin, cos]))
    };
    Ok((0..length).map(output).collect())
}

impl Complex {
    fn polar(radius: Real, angle: Real) -> Self {
        Self(radius * angle.cos(), radius * angle.sin())
    }

    fn exp(self) -> Self {
        Self::polar(self.0.exp(), self.1)
    }

    fn ln(self) -> Self {
        Self(hypot(self.0, self.1).ln(), atan2(self.1, self.0))
    }

    fn pow(self, exponent: Self) -> Self {
        let (is_zero, power) = (self.0.equals(0.0).and(self.1.equals(0.0)), (self.ln() * exponent).exp());
        Self(select(is_zero, 0.0, power.0), select(is_zero, 0.0, power.1))
    }

    fn sin(self) -> Self {
        Self(self.0.sin() * cosh(self.1), self.0.cos() * sinh(self.1))
    }

    fn cos(self) -> Self {
        Self(self.0.cos() * cosh(self.1), -self.0.sin() * sinh(self.1))
    }

    fn sinh(self) -> Self {
        Self(sinh(self.0) * self.1.cos(), cosh(self.0) * self.1.sin())
    }

    fn cosh(self) -> Self {
        Self(cosh(self.0) * self.1.cos(), sinh(self.0) * self.1.sin())
    }
}

impl Mul for Complex {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0 - self.1 * other.1, self.0 * other.1 + self.1 * other.0)
    }
}

impl Div for Complex {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let (product, norm) = (self * Self(other.0, -other.1), other.0.square() + other.1.square());
        Self(product.0 / norm, product.1 / norm)
    }
}
