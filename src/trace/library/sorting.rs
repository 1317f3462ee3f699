//! Sorting, ranks and quantiles. Nodes are sorted by a fixed network of comparisons.

use super::{Library, check};
use crate::graph::{self, Real, select};
use crate::trace::index::{Selector, read};
use crate::trace::limits::allow_operations;
use crate::trace::{Result, Value};

pub(super) fn register(library: &mut Library) {
    for (order, descending) in [("asc", false), ("desc", true)] {
        library.pure(format!("sort_{order}"), move |[x]| {
            Ok(x.refill(&mut sorted(&x.reals(), descending)?.into_iter().map(|[value, _]| value)))
        });
        library.pure(format!("sort_indices_{order}"), move |[x]| {
            Ok(Value::array(sorted(&x.reals(), descending)?.into_iter().map(|[_, index]| Value::Int(index))))
        });
    }
    library.pure("rank", |[x, index]| {
        let chosen = read(x, &[Selector::One(index.real()?)])?.real()?;
        Ok(Value::Int(graph::sum(x.reals().iter().map(|x| x.lt(chosen)))))
    });
    library.pure("quantile", |[x, levels]| {
        check::each("p", &levels.reals(), "in the interval [0, 1]", |p| p.ge(0.0).and(p.le(1.0)))?;
        let values: Vec<_> = sorted(&x.reals(), false)?.into_iter().map(|[value, _]| value).collect();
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

/// The values in order, each with its first index. Ties keep their order.
fn sorted(values: &[Real], descending: bool) -> Result<Vec<[Real; 2]>> {
    let mut items: Vec<_> = values.iter().enumerate().map(|(at, &x)| [x, (at as f64 + 1.0).into()]).collect();
    let oriented = |x, y| if descending { (y, x) } else { (x, y) };
    if values.iter().all(|x| x.known().is_some()) {
        check::each("the container", values, "a number", |x| !x.is_nan())?;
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
