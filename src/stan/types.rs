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

impl Type {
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
            Type::Int => "int",
            Type::Real => "real",
            Type::Complex => "complex",
            Type::Vector => "vector",
            Type::RowVector => "row_vector",
            Type::Matrix => "matrix",
            Type::ComplexVector => "complex_vector",
            Type::ComplexRowVector => "complex_row_vector",
            Type::ComplexMatrix => "complex_matrix",
            Type::Function => "function",
            Type::Void => "void",
            Type::Array(_) => {
                let (element, dimensions) = self.peel();
                return write!(f, "array[{}] {element}", ",".repeat(dimensions - 1));
            }
            Type::Tuple(fields) => return write!(f, "tuple({})", list(fields.iter())),
        })
    }
}

/// Joins items with commas, for messages.
pub(super) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
