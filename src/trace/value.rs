//! The values of a running Stan program.
//!
//! Every scalar is a [`Real`], so it is either known or a node of the graph; shapes are always known. Containers are
//! shared on clone and copied on the first write, which makes passing them free and assigning an element O(1).

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::failure::{Failure, Result};
use super::matrix::Matrix;
use crate::graph::Real;

/// A value of any Stan type.
#[derive(Clone, Debug)]
pub enum Value {
    /// A whole number. It is a node when it depends on a parameter or on a random number.
    Int(Real),
    /// A real number.
    Real(Real),
    /// A column vector.
    Vector(Arc<Vec<Real>>),
    /// A row vector.
    RowVector(Arc<Vec<Real>>),
    /// A matrix.
    Matrix(Arc<Matrix>),
    /// A one-dimensional array; arrays of more dimensions nest.
    Array(Arc<Vec<Value>>),
    /// A tuple.
    Tuple(Arc<Vec<Value>>),
    /// A user's function passed to a higher-order one, by its index in the program.
    Function(usize),
    /// What a `void` function returns, and what a variable holds before its declaration.
    Void,
}

impl Value {
    /// A known int that counts or indexes something.
    pub fn count(count: usize) -> Self {
        Self::Int(Real::from(count as f64))
    }

    /// A column vector of `elements`.
    pub fn vector(elements: impl IntoIterator<Item = Real>) -> Self {
        Self::Vector(Arc::new(elements.into_iter().collect()))
    }

    /// A row vector of `elements`.
    pub fn row_vector(elements: impl IntoIterator<Item = Real>) -> Self {
        Self::RowVector(Arc::new(elements.into_iter().collect()))
    }

    /// An array of `elements`.
    pub fn array(elements: impl IntoIterator<Item = Value>) -> Self {
        Self::Array(Arc::new(elements.into_iter().collect()))
    }

    /// A tuple of `elements`.
    pub fn tuple(elements: impl IntoIterator<Item = Value>) -> Self {
        Self::Tuple(Arc::new(elements.into_iter().collect()))
    }

    /// An array with these dimensions, holding this value everywhere.
    pub fn repeated(self, dimensions: &[usize]) -> Self {
        dimensions.iter().rfold(self, |element, &size| Self::Array(Arc::new(vec![element; size])))
    }

    /// Whether this is an int or a real.
    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Real(_))
    }

    /// Whether this is an int or an array of ints. An empty array counts.
    pub fn is_int(&self) -> bool {
        match self {
            Self::Array(elements) => elements.first().is_none_or(Self::is_int),
            other => matches!(other, Self::Int(_)),
        }
    }

    /// Whether no scalar in it is a node.
    pub fn is_known(&self) -> bool {
        self.all(|x| x.known().is_some())
    }

    /// Whether every scalar in it is known, or a function of ints and conditions alone.
    pub fn is_discrete(&self) -> bool {
        self.all(crate::graph::is_discrete)
    }

    /// `holds` must treat all known values alike.
    fn all(&self, holds: impl Fn(Real) -> bool + Copy) -> bool {
        match self {
            Self::Array(elements) | Self::Tuple(elements) => elements.iter().all(|element| element.all(holds)),
            Self::Matrix(matrix) if matrix.is_known() => holds(Real::ZERO),
            other => other.reals().iter().all(|&x| holds(x)),
        }
    }

    /// The scalar that this int or real holds.
    #[inline]
    pub fn real(&self) -> Result<Real> {
        match self {
            Self::Int(x) | Self::Real(x) => Ok(*x),
            other => Err(other.unexpected("a scalar")),
        }
    }

    /// The value of an int that must not depend on parameters, such as a size.
    #[inline]
    pub fn int(&self) -> Result<i64> {
        match crate::graph::constant_value(self.real()?) {
            Some(x) => Ok(x as i64),
            None => Err(Failure::untraceable("a size or range depends on a parameter or a random number")),
        }
    }

    /// Every scalar in it: matrices by column, arrays with the last index fastest. Only arrays and tuples are copied.
    pub fn reals(&self) -> Cow<'_, [Real]> {
        match self {
            Self::Int(x) | Self::Real(x) => Cow::Borrowed(std::slice::from_ref(x)),
            Self::Vector(elements) | Self::RowVector(elements) => Cow::Borrowed(elements),
            Self::Matrix(matrix) => Cow::Borrowed(matrix.values()),
            Self::Array(elements) | Self::Tuple(elements) => {
                let mut all = Vec::with_capacity(elements.len());
                elements.iter().for_each(|element| all.extend_from_slice(&element.reals()));
                Cow::Owned(all)
            }
            Self::Function(_) | Self::Void => Cow::Borrowed(&[]),
        }
    }

    /// This matrix; a vector becomes one column and a row vector one row.
    pub fn matrix(&self) -> Result<Cow<'_, Matrix>> {
        match self {
            Self::Matrix(matrix) => Ok(Cow::Borrowed(matrix)),
            Self::Vector(elements) => Ok(Cow::Owned(Matrix::new(elements.len(), 1, elements.to_vec()))),
            Self::RowVector(elements) => Ok(Cow::Owned(Matrix::new(1, elements.len(), elements.to_vec()))),
            other => Err(other.unexpected("a matrix")),
        }
    }

    /// The elements of an array or tuple. Anything else is its own only element, which suits arguments that may be
    /// a vector or an array of vectors.
    pub fn elements(&self) -> &[Value] {
        match self {
            Self::Array(elements) | Self::Tuple(elements) => elements,
            other => std::slice::from_ref(other),
        }
    }

    /// Stan's `size`: the length of an array, the number of scalars in anything else.
    pub fn size(&self) -> usize {
        match self {
            Self::Array(elements) | Self::Tuple(elements) => elements.len(),
            Self::Matrix(matrix) => matrix.rows() * matrix.columns(),
            other => other.reals().len(),
        }
    }

    /// The array dimensions, then a vector's length or a matrix's rows and columns.
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Vector(elements) | Self::RowVector(elements) => vec![elements.len()],
            Self::Matrix(matrix) => vec![matrix.rows(), matrix.columns()],
            Self::Array(elements) => {
                let mut shape = elements.first().map(Self::shape).unwrap_or_default();
                shape.insert(0, elements.len());
                shape
            }
            _ => Vec::new(),
        }
    }

    /// The same shape with `f` applied to every scalar, in the order of [`Self::reals`]. Ints become reals.
    pub fn map(&self, mut f: impl FnMut(Real) -> Real) -> Self {
        self.map_scalars(&mut f)
    }

    fn map_scalars<F: FnMut(Real) -> Real>(&self, f: &mut F) -> Self {
        match self {
            Self::Int(x) | Self::Real(x) => Self::Real(f(*x)),
            Self::Vector(elements) => Self::vector(elements.iter().map(|&x| f(x))),
            Self::RowVector(elements) => Self::row_vector(elements.iter().map(|&x| f(x))),
            Self::Matrix(matrix) => matrix.map(f).into(),
            Self::Array(elements) => Self::array(elements.iter().map(|element| element.map_scalars(f))),
            Self::Tuple(elements) => Self::tuple(elements.iter().map(|element| element.map_scalars(f))),
            Self::Function(_) | Self::Void => self.clone(),
        }
    }

    /// The same shape holding `scalars`, given in the order of [`Self::reals`]. Ints become reals.
    pub fn with_reals(&self, scalars: impl IntoIterator<Item = Real>) -> Self {
        let mut scalars = scalars.into_iter();
        self.map(|old| scalars.next().unwrap_or(old))
    }

    /// [`Self::with_reals`], except that ints stay ints.
    pub fn refill(&self, scalars: &mut dyn Iterator<Item = Real>) -> Self {
        match self {
            Self::Int(old) => Self::Int(scalars.next().unwrap_or(*old)),
            Self::Array(elements) => Self::array(elements.iter().map(|element| element.refill(scalars))),
            Self::Tuple(elements) => Self::tuple(elements.iter().map(|element| element.refill(scalars))),
            other => other.with_reals(scalars),
        }
    }

    /// Whether `other` has the same sizes throughout, even inside tuples and ragged arrays.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Array(left), Self::Array(right)) | (Self::Tuple(left), Self::Tuple(right)) => {
                left.len() == right.len() && left.iter().zip(right.iter()).all(|(x, y)| x.has_shape_of(y))
            }
            (Self::Matrix(left), Self::Matrix(right)) => {
                (left.rows(), left.columns()) == (right.rows(), right.columns())
            }
            _ => self.size() == other.size(),
        }
    }

    /// Applies `f` to corresponding scalars, repeating a side that is a scalar. Ints become reals.
    pub fn zip(&self, other: &Self, mut f: impl FnMut(Real, Real) -> Real) -> Result<Self> {
        match (self, other) {
            (_, Self::Int(y) | Self::Real(y)) => Ok(self.map(|x| f(x, *y))),
            (Self::Int(x) | Self::Real(x), _) => Ok(other.map(|y| f(*x, y))),
            _ => {
                self.check_same_shape(other)?;
                let (left, right) = (self.reals(), other.reals());
                // An array of ints may be paired with a vector or matrix, which then gives the result its type.
                let (array, algebraic) = if matches!(self, Self::Array(_)) { (self, other) } else { (other, self) };
                if !array.is_int() || array.size() == 0 || algebraic.is_int() {
                    return Ok(algebraic.with_reals(left.iter().zip(right.iter()).map(|(&x, &y)| f(x, y))));
                }
                let ints = array.arranged_like(algebraic);
                let (left, right) = if std::ptr::eq(array, self) { (&ints[..], &*right) } else { (&*left, &ints[..]) };
                Ok(algebraic.with_reals(left.iter().zip(right).map(|(&x, &y)| f(x, y))))
            }
        }
    }

    /// The scalars of this array of ints in the order of `other`'s, which differs where `other` holds matrices.
    fn arranged_like(&self, other: &Self) -> Vec<Real> {
        match other {
            Self::Matrix(matrix) => {
                Matrix::new(matrix.columns(), matrix.rows(), self.reals().into_owned()).transpose().into_values()
            }
            Self::Array(others) => {
                self.elements().iter().zip(others.iter()).flat_map(|(a, b)| a.arranged_like(b)).collect()
            }
            _ => self.reals().into_owned(),
        }
    }

    /// Fails unless `other` has the same dimensions.
    pub fn check_same_shape(&self, other: &Self) -> Result<()> {
        let (left, right) = (self.shape(), other.shape());
        if left == right {
            Ok(())
        } else {
            Err(Failure::invalid(format!("the sizes {left:?} and {right:?} must match")))
        }
    }

    /// The same value with its reals, which must be whole, relabelled as ints.
    pub fn into_ints(self) -> Self {
        match self {
            Self::Real(x) => Self::Int(x),
            Self::Array(elements) => Self::array(elements.iter().cloned().map(Self::into_ints)),
            other => other,
        }
    }

    /// The failure for a value that is not of the type `wanted`. The type checker lets only unsupported types through.
    #[cold]
    pub fn unexpected(&self, wanted: &str) -> Failure {
        let found = match self {
            Self::Int(_) => "an int",
            Self::Real(_) => "a real",
            Self::Vector(_) => "a vector",
            Self::RowVector(_) => "a row vector",
            Self::Matrix(_) => "a matrix",
            Self::Array(_) => "an array",
            Self::Tuple(_) => "a tuple",
            Self::Function(_) => "a function",
            Self::Void => "no value",
        };
        Failure::unsupported(format!("expected {wanted}, but found {found}"))
    }
}

impl From<Real> for Value {
    fn from(x: Real) -> Self {
        Self::Real(x)
    }
}

impl From<Matrix> for Value {
    fn from(matrix: Matrix) -> Self {
        Self::Matrix(Arc::new(matrix))
    }
}

/// As Stan's `print` shows it. A node is a question mark.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list(f: &mut fmt::Formatter<'_>, ends: [char; 2], items: impl Iterator<Item = Value>) -> fmt::Result {
            let items: Vec<String> = items.map(|item| item.to_string()).collect();
            write!(f, "{}{}{}", ends[0], items.join(","), ends[1])
        }
        match self {
            Self::Int(x) | Self::Real(x) => match x.known() {
                None => f.write_str("?"),
                Some(x) if x.is_nan() => f.write_str("nan"),
                Some(x) if x != 0.0 && !(1e-5..1e15).contains(&x.abs()) => write!(f, "{x:e}"),
                Some(x) => write!(f, "{x}"),
            },
            Self::Vector(elements) | Self::RowVector(elements) => {
                list(f, ['[', ']'], elements.iter().map(|&x| x.into()))
            }
            Self::Matrix(matrix) => list(f, ['[', ']'], (0..matrix.rows()).map(|i| Self::row_vector(matrix.row(i)))),
            Self::Array(elements) => list(f, ['[', ']'], elements.iter().cloned()),
            Self::Tuple(elements) => list(f, ['(', ')'], elements.iter().cloned()),
            Self::Function(_) | Self::Void => Ok(()),
        }
    }
}
