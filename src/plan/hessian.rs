//! Second and third derivatives for Riemannian HMC, by differentiating the density's graph again and again.

use super::writer::Writer;
use super::{Density, LARGEST_DERIVED_GRAPH, Refusal, packed};
use crate::graph::{self, Graph, Op, Real, Seed};

/// Defines `hessian()`, which fills the slots from `HESSIAN` row by row, and `hessian_gradient()`, which reads a
/// symmetric matrix M from `WEIGHTS` and fills those from `HESSIAN_GRADIENT` with the gradient of tr(M H).
pub fn write(density: &Density, writer: &mut Writer) -> Result<(), Refusal> {
    let rows: usize = density.graph.lengths().into_iter().map(|length| length as usize).sum();
    if 4 * rows > LARGEST_DERIVED_GRAPH {
        return Err(Refusal::LargeHessian);
    }
    let unrolled = density.unrolled(usize::MAX);
    let density = unrolled.as_ref().unwrap_or(density);
    let mut nodes = density.graph.nodes.iter().zip(density.graph.live());
    if nodes.any(|(node, live)| live && node.op == Op::Pack) {
        return Err(Refusal::NoHessian);
    }
    let (dimension, inputs) = (density.dimension, density.inputs());
    let weights = writer.end..writer.end + dimension * dimension;
    writer.end = weights.end;
    writer.constant("WEIGHTS", weights.start);

    let second = Graph::record(|| Ok(hessian(density)?.1))?;
    let first = writer.results("hessian", &packed(second), (0..inputs).collect());
    writer.constant("HESSIAN", first);

    let third = Graph::record(|| {
        let (position, hessian) = hessian(density)?;
        let seed = |(at, &entry)| Seed::certain(entry, graph::input(inputs + at));
        let seeds: Vec<_> = hessian.iter().enumerate().map(seed).collect();
        graph::set_context(3);
        Ok(graph::pullback(&seeds, &position))
    })?;
    let first = writer.results("hessian_gradient", &packed(third), (0..inputs).chain(weights).collect());
    writer.constant("HESSIAN_GRADIENT", first);
    Ok(())
}

/// Records the position and the Hessian there.
fn hessian(density: &Density) -> Result<(Vec<Real>, Vec<Real>), Refusal> {
    let dimension = density.dimension;
    let mut position: Vec<_> = (0..density.inputs()).map(graph::input).collect();
    let log_density = density.graph.replay(&position)[0];
    position.truncate(dimension);
    graph::set_context(1);
    let gradient = graph::pullback(&[Seed::certain(log_density, Real::ONE)], &position);
    graph::set_context(2);
    let mut hessian = vec![Real::ZERO; dimension * dimension];
    for (row, &partial) in gradient.iter().enumerate() {
        for (column, entry) in (row..).zip(graph::pullback(&[Seed::certain(partial, Real::ONE)], &position[row..])) {
            (hessian[row * dimension + column], hessian[column * dimension + row]) = (entry, entry);
        }
        // The third derivatives take about three times as much again.
        if 4 * graph::size() > LARGEST_DERIVED_GRAPH {
            return Err(Refusal::LargeHessian);
        }
    }
    Ok((position, hessian))
}
