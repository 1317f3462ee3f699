//! Stan's types without their sizes, and the promotions between them.

use std::fmt;
use std::sync::Arc;

/// The type of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// `int`
    Int,
    /// `real`
    Real,
    /// `complex`
    Complex,
    /// `vector`
    Vector,
    /// `row_vector`
    RowVector,
    /// `matrix`
    Matrix,
    /// `complex_vector`
    ComplexVector,
    /// `complex_row_vector`
    ComplexRowVector,
    /// `complex_matrix`
    ComplexMatrix,
    /// One array dimension; `array[,] real` is an array of arrays.
    Array(Arc<Type>),
    /// A tuple.
    Tuple(Arc<[Type]>),
    /// A function passed by name.
    Function,
    /// What a function without a result returns.
    Void,
}

const NAMED: [(&str, Type); 9] = [
    ("int", Type::Int),
    ("real", Type::Real),
    ("complex", Type::Complex),
    ("vector", Type::Vector),
    ("row_vector", Type::RowVector),
    ("matrix", Type::Matrix),
    ("complex_vector", Type::ComplexVector),
    ("complex_row_vector", Type::ComplexRowVector),
    ("complex_matrix", Type::ComplexMatrix),
];

impl Type {
    /// The scalar, vector or matrix type that a keyword names.
    pub(super) fn named(keyword: &str) -> Option<Type> {
        NAMED.into_iter().find(|(name, _)| *name == keyword).map(|(_, ty)| ty)
    }

    /// How many steps of promotion (int to real to complex) turn this type into `wanted`, if any do.
    pub(super) fn promotions(&self, wanted: &Type) -> Option<usize> {
        match (self, wanted) {
            (Type::Array(given), Type::Array(wanted)) => given.promotions(wanted),
            (Type::Tuple(given), Type::Tuple(wanted)) if given.len() == wanted.len() => {
                given.iter().zip(wanted.iter()).map(|(given, wanted)| given.promotions(wanted)).sum()
            }
            (Type::Int, Type::Complex) => Some(2),
            (Type::Int, Type::Real)
            | (Type::Real, Type::Complex)
            | (Type::Vector, Type::ComplexVector)
            | (Type::RowVector, Type::ComplexRowVector)
            | (Type::Matrix, Type::ComplexMatrix) => Some(1),
            _ => (self == wanted).then_some(0),
        }
    }

    /// The least type that both promote to.
    pub(super) fn common(&self, other: &Type) -> Option<Type> {
        match (self, other) {
            (Type::Array(a), Type::Array(b)) => Some(a.common(b)?.array(1)),
            (Type::Tuple(a), Type::Tuple(b)) if a.len() == b.len() => {
                a.iter().zip(b.iter()).map(|(a, b)| a.common(b)).collect::<Option<_>>().map(Type::Tuple)
            }
            _ if self.promotions(other).is_some() => Some(other.clone()),
            _ => other.promotions(self).map(|_| self.clone()),
        }
    }

    /// This type inside `dimensions` levels of array.
    pub fn array(self, dimensions: usize) -> Type {
        (0..dimensions).fold(self, |element, _| Type::Array(Arc::new(element)))
    }

    /// The type inside all levels of array, and their number.
    pub fn peel(&self) -> (&Type, usize) {
        let (mut element, mut dimensions) = (self, 0);
        while let Type::Array(inner) = element {
            (element, dimensions) = (inner, dimensions + 1);
        }
        (element, dimensions)
    }

    /// Whether this is `int`, `real` or `complex`.
    pub fn is_scalar(&self) -> bool {
        matches!(self, Type::Int | Type::Real | Type::Complex)
    }

    /// Whether this is an int or an array of ints.
    pub fn is_discrete(&self) -> bool {
        *self.peel().0 == Type::Int
    }

    /// Whether any part of a value is complex.
    pub fn has_complex(&self) -> bool {
        self.any_leaf(&|leaf| {
            matches!(leaf, Type::Complex | Type::ComplexVector | Type::ComplexRowVector | Type::ComplexMatrix)
        })
    }

    /// Whether `test` holds for any type inside the arrays and tuples.
    pub fn any_leaf(&self, test: &impl Fn(&Type) -> bool) -> bool {
        match self.peel().0 {
            Type::Tuple(fields) => fields.iter().any(|field| field.any_leaf(test)),
            leaf => test(leaf),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Type::Function => "function",
            Type::Void => "void",
            Type::Array(_) => {
                let (element, dimensions) = self.peel();
                return write!(f, "array[{}] {element}", ",".repeat(dimensions - 1));
            }
            Type::Tuple(fields) => return write!(f, "tuple({})", list(fields.iter())),
            _ => NAMED.iter().find(|(_, ty)| ty == self).map_or("", |(name, _)| name),
        })
    }
}

/// Joins items with commas, for messages.
pub(super) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
