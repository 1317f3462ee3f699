//! Additions to a container at positions that are nodes, such as `counts[k] += 1` for a random `k`.
//!
//! Each would be a masked write to every element. They are listed instead, and made by one routine once it is read.

use std::cell::OnceCell;

use super::index::{Selector, position};
use super::library::ints;
use super::{Result, Value};
use crate::graph::{self, Real, Routine};

/// Masked writes to fewer elements than this are as cheap.
const FEWEST_ELEMENTS: usize = 8;

/// A container, and what is to be added to it.
#[derive(Clone)]
pub struct Tally {
    start: Value,
    shape: Vec<usize>,
    /// A position among the scalars, then an amount.
    pairs: Vec<Real>,
    /// The bounds of every element, if they are ints.
    bounds: Option<[f64; 2]>,
    whole: OnceCell<Value>,
}

impl Tally {
    /// An empty list for a container of ints or reals, if it is large enough.
    pub fn new(start: &Value) -> Option<Self> {
        let (shape, scalars) = (start.shape(), start.reals());
        let bounds = start.is_int().then(|| ints::hull(&scalars));
        let is_suited = scalars.len() >= FEWEST_ELEMENTS && scalars.len() == shape.iter().product::<usize>();
        is_suited.then(|| Self { start: start.clone(), shape, pairs: Vec::new(), bounds, whole: OnceCell::new() })
    }

    /// Whether it has been read, after which it takes no more.
    pub fn is_closed(&self) -> bool {
        self.whole.get().is_some()
    }

    /// Lists an addition to one scalar. It declines any other place, and an int that might overflow.
    pub fn add(&mut self, selectors: &[Selector], amount: Real) -> Result<bool> {
        let index = |selector: &Selector| if let Selector::One(index) = selector { Some(*index) } else { None };
        let indices = selectors.iter().map(index).collect::<Option<Vec<_>>>();
        let [least, most] = graph::bounds(amount);
        let bounds = self.bounds.map(|bounds| [bounds[0] + least.min(0.0), bounds[1] + most.max(0.0)]);
        let Some(indices) = indices.filter(|it| it.len() == self.shape.len() && bounds.is_none_or(ints::always_fit))
        else {
            return Ok(false);
        };
        let mut places = Vec::new();
        for (index, &size) in indices.into_iter().zip(&self.shape) {
            places.push((position(index, size)?, size as f64));
        }
        // A matrix is stored column by column.
        if let (Value::Matrix(_), [.., row, column]) = (innermost(&self.start), &mut places[..]) {
            std::mem::swap(row, column);
        }
        let flat = |flat: Real, (place, size): (Real, f64)| flat.scale(size) + place;
        self.pairs.extend([graph::with_exactness(false, || places.into_iter().fold(Real::ZERO, flat)), amount]);
        self.bounds = bounds;
        Ok(true)
    }

    /// The container with all the additions made.
    pub fn whole(&self) -> &Value {
        self.whole.get_or_init(|| {
            if self.pairs.is_empty() {
                return self.start.clone();
            }
            let start = self.start.reals();
            let (size, count) = (start.len() as u32, self.pairs.len() as u32 / 2);
            let cost = u64::from(size + count);
            let routine =
                Routine { name: "add_at_positions", sizes: vec![size, count], results: size, cost, is_shared: false };
            let totals = graph::routine(routine, &[&start, &self.pairs]);
            for (&total, bounds) in totals.iter().zip(self.bounds.iter().cycle()) {
                graph::declare_int(total, *bounds);
            }
            self.start.refill(&mut totals.into_iter())
        })
    }
}

fn innermost(value: &Value) -> &Value {
    match value {
        Value::Array(elements) => elements.first().map_or(value, innermost),
        _ => value,
    }
}
