//! The sum of a density's terms over the elements of a vectorised call.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::graph::{Real, select, sum};
use crate::trace::library::{Call, Library};
use crate::trace::{Failure, Result};

/// One argument of a vectorised call.
pub struct Argument<'a> {
    /// Its elements, or the one value that all elements share.
    pub values: Cow<'a, [Real]>,
    /// Whether it is a scalar.
    pub is_shared: bool,
    /// Whether terms that use it count, even where constants are dropped.
    pub is_kept: bool,
}

impl<'a> Argument<'a> {
    /// The call's argument at this position.
    pub fn of(call: &Call<'a>, at: usize) -> Self {
        let value = &call.arguments[at];
        Self { values: value.reals(), is_shared: value.is_scalar(), is_kept: call.keeps(&[at]) }
    }

    /// Its number of elements, unless it is a scalar.
    pub fn size(&self) -> Option<usize> {
        (!self.is_shared).then_some(self.values.len())
    }

    /// Its value for one element.
    pub fn at(&self, element: usize) -> Real {
        self.values[if self.is_shared { 0 } else { element }]
    }
}

/// The size that all the containers among a call's arguments must share, if there are any.
pub fn common_size(sizes: impl IntoIterator<Item = Option<usize>>) -> Result<Option<usize>> {
    let mut sizes = sizes.into_iter().flatten();
    let first = sizes.next();
    match (first, sizes.find(|&size| Some(size) != first)) {
        (Some(first), Some(other)) => {
            Err(Failure::invalid(format!("the vectorised arguments have sizes {first} and {other}, which must match")))
        }
        _ => Ok(first),
    }
}

/// The number of elements in a call with these arguments.
pub fn element_count<'a>(arguments: impl IntoIterator<Item = &'a Argument<'a>>) -> Result<usize> {
    Ok(common_size(arguments.into_iter().map(Argument::size))?.unwrap_or(1))
}

/// Collects terms. Known ones are summed apart, on the host.
pub struct Terms {
    count: usize,
    keeps_constants: bool,
    constant: f64,
    shared: Real,
    elements: Vec<Real>,
}

/// Adds a term to a density: `term!(terms, |y, sigma| ...)` sees one element of each argument that it names.
macro_rules! term {
    ($terms:ident, |$($argument:ident),+| $value:expr) => {
        $terms.add([$($argument),+], |[$($argument),+]| $value)
    };
}
pub(super) use term;

impl Terms {
    /// An empty sum over `count` elements.
    pub fn new(call: &Call, count: usize) -> Self {
        Self { count, keeps_constants: call.keeps(&[]), constant: 0.0, shared: Real::ZERO, elements: Vec::new() }
    }

    /// Adds a term that uses no argument.
    pub fn constant(&mut self, value: f64) {
        if self.keeps_constants {
            self.constant += value * self.count as f64;
        }
    }

    /// Adds a term of these arguments.
    #[track_caller]
    pub fn add<const N: usize>(&mut self, arguments: [&Argument; N], term: impl Fn([Real; N]) -> Real) {
        if arguments.iter().any(|argument| argument.is_kept) {
            self.accumulate(arguments, term);
        }
    }

    /// Takes back a part of an earlier term where Stan, for which it is a term of just these arguments, drops it.
    pub fn omit<const N: usize>(&mut self, arguments: [&Argument; N], part: impl Fn([Real; N]) -> Real) {
        if !arguments.iter().any(|argument| argument.is_kept) {
            self.accumulate(arguments, |values| -part(values));
        }
    }

    #[track_caller]
    fn accumulate<const N: usize>(&mut self, arguments: [&Argument; N], term: impl Fn([Real; N]) -> Real) {
        let is_shared = arguments.iter().all(|argument| argument.is_shared);
        let (elements, weight) = if is_shared { (1, self.count as f64) } else { (self.count, 1.0) };
        for element in 0..elements {
            let value = term(arguments.map(|argument| argument.at(element)));
            match value.known() {
                Some(value) => self.constant += value * weight,
                None if is_shared => self.shared += value.scale(weight),
                None => *self.element(element) += value,
            }
        }
    }

    /// Adds a costly term of a count and a parameter, once for each distinct count if the parameter is shared.
    #[track_caller]
    pub fn add_tallied(&mut self, [counts, parameter]: [&Argument; 2], term: fn(Real, Real) -> Real) {
        if counts.is_shared || !parameter.is_shared || !parameter.is_kept {
            return self.add([counts, parameter], |[count, parameter]| term(count, parameter));
        }
        let mut tallies: FxHashMap<u64, (Real, f64)> = FxHashMap::default();
        for &count in counts.values.iter() {
            tallies.entry(count.bits()).or_insert((count, 0.0)).1 += 1.0;
        }
        self.shared += sum(tallies.into_values().map(|(count, times)| term(count, parameter.at(0)) * times));
    }

    /// Makes the density zero where a condition fails, whatever the terms so far come to there.
    #[track_caller]
    pub fn support<const N: usize>(&mut self, arguments: [&Argument; N], holds: impl Fn([Real; N]) -> Real) {
        let is_shared = arguments.iter().all(|argument| argument.is_shared);
        for element in 0..if is_shared { 1 } else { self.count } {
            let holds = holds(arguments.map(|argument| argument.at(element)));
            match holds.known() {
                Some(0.0) => self.constant = f64::NEG_INFINITY,
                Some(_) => {}
                None if is_shared => {
                    self.shared = select(holds, sum(self.elements.drain(..)) + self.shared, f64::NEG_INFINITY);
                }
                None => *self.element(element) = select(holds, *self.element(element), f64::NEG_INFINITY),
            }
        }
    }

    fn element(&mut self, element: usize) -> &mut Real {
        self.elements.resize(self.count, Real::ZERO);
        &mut self.elements[element]
    }

    /// The log density.
    pub fn total(self) -> Real {
        if self.constant.is_finite() { sum(self.elements) + self.shared + self.constant } else { self.constant.into() }
    }
}

/// Registers a multivariate density. Its arguments are checked even when all its terms are dropped.
pub fn add_density(
    library: &mut Library,
    name: impl Into<String>,
    arity: usize,
    density: impl Fn(&Call) -> Result<Real> + Send + Sync + 'static,
) {
    library.add(name, arity..=arity, move |call| {
        let value = density(call)?;
        Ok(if (0..arity).any(|at| call.keeps(&[at])) { value } else { Real::ZERO }.into())
    });
}

/// A term of these arguments, unless it is dropped.
pub fn kept(call: &Call, arguments: &[usize], term: impl FnOnce() -> Real) -> Real {
    if call.keeps(arguments) { term() } else { Real::ZERO }
}
