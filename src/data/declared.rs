//! Fits a given value to its declaration, accepting what R and Python write where it can mean only one thing.

use std::sync::Arc;

use super::{Data, Error, Value};

/// What a program declares. A shape lists the array sizes, then a vector's length or a matrix's rows and columns.
#[derive(Clone, Debug)]
pub enum Declared {
    /// Ints of this shape.
    Int(Vec<usize>),
    /// Reals of this shape.
    Real(Vec<usize>),
    /// An array of this shape (empty for a lone tuple) of tuples with these fields.
    Tuple(Vec<usize>, Vec<Declared>),
}

/// The elements of a variable, with the last index running fastest: a matrix comes row by row.
#[derive(Clone, Debug, PartialEq)]
pub enum Typed {
    /// For [`Declared::Int`].
    Int(Vec<i32>),
    /// For [`Declared::Real`]. It shares the memory of the [`Data`].
    Real(Arc<Vec<f64>>),
    /// For [`Declared::Tuple`]: each tuple of the array, as its fields.
    Tuple(Vec<Vec<Typed>>),
}

impl Declared {
    fn shape(&self) -> &[usize] {
        match self {
            Declared::Int(shape) | Declared::Real(shape) | Declared::Tuple(shape, _) => shape,
        }
    }

    /// The value, if the sizes leave room for only one.
    fn empty(&self) -> Option<Typed> {
        match self {
            Declared::Tuple(shape, fields) if shape.is_empty() => {
                Some(Typed::Tuple(vec![fields.iter().map(Declared::empty).collect::<Option<_>>()?]))
            }
            _ if !self.shape().contains(&0) => None,
            Declared::Int(_) => Some(Typed::Int(Vec::new())),
            Declared::Real(_) => Some(Typed::Real(Arc::default())),
            Declared::Tuple(..) => Some(Typed::Tuple(Vec::new())),
        }
    }
}

pub(super) fn get(data: &Data, name: &str, declared: &Declared) -> Result<Typed, Error> {
    if let Some(value) = data.value(name) {
        return fit(name, value, declared);
    }
    declared.empty().ok_or_else(|| {
        let near = |given: &&str| given.eq_ignore_ascii_case(name) || strsim::jaro_winkler(given, name) > 0.9;
        let help = data.iter().map(|(given, _)| given).find(near).map(|given| format!("there is one for `{given}`"));
        Error::Mismatch { message: format!("no value is given for `{name}`"), help }
    })
}

fn mismatch(message: String) -> Error {
    Error::Mismatch { message, help: None }
}

fn fit(name: &str, value: &Value, declared: &Declared) -> Result<Typed, Error> {
    if let (Value::Numbers { shape, .. }, Some(empty)) = (value, declared.empty())
        && shape.contains(&0)
    {
        return Ok(empty);
    }
    match declared {
        Declared::Real(shape) => numbers(name, value, shape).map(Typed::Real),
        Declared::Int(shape) => ints(name, &numbers(name, value, shape)?, shape).map(Typed::Int),
        Declared::Tuple(shape, fields) => {
            let mut found = Vec::new();
            tuples(name, value, shape, fields, &mut found)?;
            Ok(Typed::Tuple(found))
        }
    }
}

fn numbers(name: &str, value: &Value, declared: &[usize]) -> Result<Arc<Vec<f64>>, Error> {
    let Value::Numbers { shape, values } = value else { return Err(not_numbers(name, value, declared)) };
    if shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size)) != Some(values.len()) {
        return Err(mismatch(format!("`{name}` has {} elements, but is said to be {}", values.len(), sizes(shape))));
    }
    // R has no scalars: it writes a one-element array as a scalar, or a scalar as a one-element array.
    if shape == declared || shape.iter().chain(declared).all(|&size| size == 1) {
        return Ok(values.clone());
    }
    let transposed = shape.len() == 2 && shape.iter().rev().eq(declared);
    let help = transposed.then(|| "it looks transposed: a matrix is written as a list of its rows".into());
    Err(Error::Mismatch { message: wrong_sizes(name, value, declared), help })
}

/// Finds the first element to blame in a value that is not a rectangular array of numbers.
fn not_numbers(name: &str, value: &Value, declared: &[usize]) -> Error {
    if let (Value::List(items), [size, inner @ ..]) = (value, declared)
        && items.len() == *size
    {
        let misfit = |item: &Value| !matches!(item, Value::Numbers { shape, .. } if shape == inner);
        if let Some(index) = items.iter().position(misfit) {
            return not_numbers(&indexed(name, index), &items[index], inner);
        }
    }
    let is_quoted_number = |what: &str| {
        what.starts_with("the text")
            && what.split(['"', '\'']).nth(1).is_some_and(|text| text.trim().parse::<f64>().is_ok())
    };
    let help = match value {
        Value::Other(what) if is_quoted_number(what) => Some("write numbers without quotes".into()),
        Value::Other(_) => {
            Some("Stan takes only numbers, and has no missing values: drop them, or model them as parameters".into())
        }
        _ => None,
    };
    Error::Mismatch { message: wrong_sizes(name, value, declared), help }
}

fn ints(name: &str, values: &[f64], shape: &[usize]) -> Result<Vec<i32>, Error> {
    let Some(at) = values.iter().position(|&value| f64::from(value as i32) != value) else {
        return Ok(values.iter().map(|&value| value as i32).collect());
    };
    let mut stride = values.len();
    let element = shape.iter().fold(name.to_owned(), |element, size| {
        stride /= size;
        indexed(&element, at / stride % size)
    });
    let value = values[at];
    let help =
        if value.fract() == 0.0 { "an int has 32 bits; declare it `real`" } else { "round it, or declare it `real`" };
    Err(Error::Mismatch {
        message: format!("`{element}` is declared an int, but is {value:?}"),
        help: Some(help.into()),
    })
}

fn tuples(
    name: &str,
    value: &Value,
    shape: &[usize],
    fields: &[Declared],
    found: &mut Vec<Vec<Typed>>,
) -> Result<(), Error> {
    match (value, shape) {
        (Value::Tuple(items), _) if shape.iter().all(|&size| size == 1) && items.len() == fields.len() => {
            let fit_field = |index: usize| fit(&format!("{name}.{}", index + 1), &items[index], &fields[index]);
            found.push((0..fields.len()).map(fit_field).collect::<Result<_, _>>()?);
            Ok(())
        }
        (_, []) => Err(Error::Mismatch {
            message: format!("`{name}` is declared as a tuple of {}, but is {}", fields.len(), describe(value)),
            help: Some(r#"a tuple is written {"1": ..., "2": ...}"#.into()),
        }),
        (Value::List(items), [size, inner @ ..]) if items.len() == *size => items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| tuples(&indexed(name, index), item, inner, fields, found)),
        _ => Err(mismatch(format!("`{name}` is declared as tuples in {}, but is {}", sizes(shape), describe(value)))),
    }
}

/// Appends an index, counted from zero, to a name such as `y` or `y[2]`.
fn indexed(name: &str, index: usize) -> String {
    match name.strip_suffix(']') {
        Some(open) => format!("{open},{}]", index + 1),
        None => format!("{name}[{}]", index + 1),
    }
}

fn wrong_sizes(name: &str, value: &Value, declared: &[usize]) -> String {
    format!("`{name}` is declared as {}, but is {}", sizes(declared), describe(value))
}

fn sizes(shape: &[usize]) -> String {
    if shape.is_empty() {
        return "a single number".into();
    }
    format!("an array of size {}", shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" x "))
}

fn describe(value: &Value) -> String {
    match value {
        Value::Numbers { shape, .. } => sizes(shape),
        Value::List(items) => sizes(&[items.len()]),
        Value::Tuple(items) => format!("a tuple of {}", items.len()),
        Value::Other(what) => what.clone(),
    }
}
