//! Sorting, ranks and quantiles. Nodes are sorted by a fixed network of comparisons.

use super::domain::Domain;
use super::{Call, Library, check, ints};
use crate::graph::{self, Real, Routine, select};
use crate::trace::index::{Selector, read};
use crate::trace::limits::allow_operations;
use crate::trace::{Result, Value};

/// The network for more values than this is not traced, unless it must be differentiated.
const MOST_TRACED: usize = 32;

/// What is wanted of a sort.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Values,
    /// The first position of each, from one.
    Indices,
}

pub(super) fn register(library: &mut Library) {
    for (order, descending) in [("asc", false), ("desc", true)] {
        library.add(format!("sort_{order}"), 1..=1, move |call| {
            Ok(call.arguments[0].refill(&mut sorted(call, descending, Wanted::Values)?.into_iter()))
        });
        library.add(format!("sort_indices_{order}"), 1..=1, move |call| {
            Ok(Value::array(sorted(call, descending, Wanted::Indices)?.into_iter().map(Value::Int)))
        });
    }
    library.pure("rank", |[x, index]| {
        let chosen = read(x, &[Selector::One(index.real()?)])?.real()?;
        Ok(Value::Int(graph::sum(x.reals().iter().map(|x| x.lt(chosen)))))
    });
    library.add("quantile", 2..=2, |call| {
        let levels = &call.arguments[1];
        check::each("p", &levels.reals(), "in the interval [0, 1]", |p| p.ge(0.0).and(p.le(1.0)))?;
        let values = sorted(call, false, Wanted::Values)?;
        Ok(match values.len() {
            0 if levels.is_scalar() => Real::ZERO.into(),
            0 => Value::array([]),
            count => levels.map(|level| {
                let place = level * (count - 1) as f64;
                let (below, part) = (graph::gather(place.floor(), &values), place - place.floor());
                select(part.gt(0.0), below + (graph::gather(place.floor() + 1.0, &values) - below) * part, below)
            }),
        })
    });
}

/// Sorts the call's first argument. Ties keep their order.
fn sorted(call: &Call, descending: bool, wanted: Wanted) -> Result<Vec<Real>> {
    let (container, values) = (&call.arguments[0], call.arguments[0].reals());
    Domain::Number.check("the container", &values)?;
    if container.is_known() || values.len() <= MOST_TRACED || call.host.differentiates() || graph::in_loop() {
        return Ok(with_indices(&values, descending)?.into_iter().map(|item| item[wanted as usize]).collect());
    }
    let oriented = |x: Real| if descending { -x } else { x };
    let count = values.len() as u32;
    let (results, cost) = (count * (1 + wanted as u32), u64::from(count) * u64::from(count.ilog2()).pow(2));
    let routine =
        Routine { name: "sort_ascending", sizes: vec![count, wanted as u32], results, cost, is_shared: false };
    let mut sorted = graph::routine(routine, &[&Vec::from_iter(values.iter().copied().map(oriented))]);
    let bounds = match wanted {
        Wanted::Values => {
            sorted.iter_mut().for_each(|x| *x = oriented(*x));
            container.is_int().then(|| ints::hull(&values))
        }
        Wanted::Indices => {
            sorted.drain(..values.len());
            Some([1.0, f64::from(count)])
        }
    };
    bounds.inspect(|&bounds| sorted.iter().for_each(|&int| graph::declare_int(int, bounds)));
    Ok(sorted)
}

/// The values in order, each with its first index.
fn with_indices(values: &[Real], descending: bool) -> Result<Vec<[Real; 2]>> {
    let mut items: Vec<_> = values.iter().enumerate().map(|(at, &x)| [x, (at as f64 + 1.0).into()]).collect();
    let oriented = |x, y| if descending { (y, x) } else { (x, y) };
    if values.iter().all(|x| x.known().is_some()) {
        items.sort_by(|x, y| {
            let (x, y) = oriented(x[0], y[0]);
            x.known().partial_cmp(&y.known()).expect("none is NaN")
        });
        return Ok(items);
    }
    let count = items.len();
    allow_operations(2 * count * (count.ilog2() as usize + 1).pow(2))?;
    for (low, high) in merge_network(count) {
        let (first, second) = (items[low], items[high]);
        let (x, y) = oriented(first[0], second[0]);
        // Values that tie need no second look, so the values' network does not depend on the indices'.
        let swaps = [y.lt(x), y.lt(x).or(x.equals(y).and(second[1].lt(first[1])))];
        items[low] = [0, 1].map(|part| select(swaps[part], second[part], first[part]));
        items[high] = [0, 1].map(|part| select(swaps[part], first[part], second[part]));
    }
    Ok(items)
}

/// The pairs that Batcher's odd-even merge sort compares, in order.
fn merge_network(count: usize) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    for level in 0..count.next_power_of_two().ilog2() {
        let run = 1 << level;
        for gap in (0..=level).rev().map(|power| 1 << power) {
            let lows = (gap % run..count).step_by(2 * gap).flat_map(|start| start..start + gap);
            let within = |&low: &usize| low + gap < count && low / (2 * run) == (low + gap) / (2 * run);
            pairs.extend(lows.filter(within).map(|low| (low, low + gap)));
        }
    }
    pairs
}
