//! Pools the multivariate normal terms of the target that have data for outcomes and share a matrix.
//!
//! Their sum is `-½ Σ q(r)` over the residuals `r`, for one quadratic form `q`. Mixing the residuals by an orthogonal
//! matrix leaves it as it is. Where they are linear in a few nodes, a QR decomposition of their coefficients finds the
//! mixture in which all but a few are zero. A multivariate regression then costs the same at any number of rows.

use rustc_hash::FxHashMap;

use super::factors::MatrixIndex;
use crate::graph::{self, Graph, Operand, Real};
use crate::trace::{Matrix, Result};

/// A location that is a combination of more nodes than this is left as it is.
const MOST_TERMS: usize = 1024;
/// Squares of larger coefficients would overflow.
const LARGEST_COEFFICIENT: f64 = 1e100;
/// Mixing pays when it leaves at most this share of the residuals.
const MOST_KEPT: f64 = 2.0 / 3.0;

/// The part of a density that its matrix decides.
pub(super) struct Form {
    pub factor: Matrix,
    /// `-½ Σ q(r)` over the columns, given the factor.
    pub kernel: fn(&Matrix, &Matrix) -> Real,
    /// What each outcome adds to the density besides.
    pub peak: Real,
}

/// The terms that have yet to join the target.
#[derive(Default)]
pub struct Pools {
    pools: Vec<Pool>,
    /// For each statement's context, its pools by their matrix.
    places: FxHashMap<u32, MatrixIndex>,
}

/// The terms of one statement with one matrix.
pub(super) struct Pool {
    matrix: Vec<Real>,
    form: Form,
    context: u32,
    /// For each element of each residual, in order.
    outcomes: Vec<f64>,
    locations: Vec<Real>,
    /// How many residuals each call had.
    counts: Vec<usize>,
}

impl Pools {
    /// The present statement's pool for a matrix with these elements. If it is new, `form` checks and factors the matrix.
    pub(super) fn of(&mut self, matrix: &[Real], form: impl FnOnce() -> Result<Form>) -> Result<&mut Pool> {
        let context = graph::context();
        let index = self.places.entry(context).or_default();
        if let Some(at) = index.find(matrix, |at| &self.pools[at].matrix) {
            return Ok(&mut self.pools[at]);
        }
        let form = form()?;
        index.insert(matrix, self.pools.len());
        let (outcomes, locations, counts) = Default::default();
        Ok(self.pools.push_mut(Pool { matrix: matrix.to_vec(), form, context, outcomes, locations, counts }))
    }

    /// Records the terms, and forgets them.
    pub fn drain(&mut self) -> Vec<Real> {
        let enclosing = graph::context();
        let terms = std::mem::take(self).pools.iter().flat_map(Pool::terms).collect();
        graph::set_context(enclosing);
        terms
    }
}

impl Pool {
    /// Takes in one call: each outcome, which must be known, with its location.
    pub fn add<'a>(&mut self, pairs: impl ExactSizeIterator<Item = (&'a [Real], &'a [Real])>) {
        self.counts.push(pairs.len());
        for (outcome, location) in pairs {
            self.outcomes.extend(outcome.iter().filter_map(|y| y.known()));
            self.locations.extend(location);
        }
    }

    fn dimension(&self) -> usize {
        self.form.factor.rows()
    }

    fn terms(&self) -> Vec<Real> {
        graph::set_context(self.context);
        let mut terms = self.kernels();
        terms.push(self.form.peak.scale(self.count() as f64));
        terms
    }

    fn count(&self) -> usize {
        self.counts.iter().sum()
    }

    fn kernels(&self) -> Vec<Real> {
        let kernel = |residuals: &Matrix| (self.form.kernel)(&self.form.factor, residuals);
        if let Some(groups) = Graph::inspect(|graph| self.groups(graph)) {
            let residuals: Vec<Real> = groups.iter().flat_map(|group| group.residuals()).collect();
            return vec![kernel(&Matrix::new(self.dimension(), residuals.len() / self.dimension(), residuals))];
        }
        // Calls stay apart, since a Gibbs sweep evaluates only those that an int touches.
        let mut residuals = self.outcomes.iter().zip(&self.locations).map(|(&y, &location)| y - location);
        let of_call = |&count: &usize| {
            let values = residuals.by_ref().take(count * self.dimension()).collect();
            kernel(&Matrix::new(self.dimension(), count, values))
        };
        self.counts.iter().map(of_call).collect()
    }

    /// The residuals, grouped by the nodes that they are linear in and then mixed, if that leaves far fewer.
    fn groups(&self, graph: &Graph) -> Option<Vec<Group>> {
        let dimension = self.dimension();
        let most = (MOST_KEPT * self.count() as f64) as usize;
        let mut groups: Vec<Group> = Vec::new();
        let mut group_of = FxHashMap::default();
        let mut row = Expansion::default();
        for (outcomes, locations) in self.outcomes.chunks(dimension.max(1)).zip(self.locations.chunks(dimension.max(1)))
        {
            row.read(graph, outcomes, locations)?;
            let at = group_of.get(&row.nodes).copied().unwrap_or_else(|| {
                group_of.insert(row.nodes.clone(), groups.len());
                groups.push(Group { nodes: row.nodes.clone(), dimension, coefficients: Vec::new() });
                groups.len() - 1
            });
            // A long group is mixed down to more than one residual for each dimension.
            if groups.len() * dimension > most {
                return None;
            }
            groups[at].coefficients.extend(row.weights.iter().chain(&row.constants));
        }
        groups.iter_mut().for_each(Group::mix);
        (1..=most).contains(&groups.iter().map(Group::rows).sum()).then_some(groups)
    }
}

/// One residual, as a constant plus weighted nodes in each element.
#[derive(Default)]
struct Expansion {
    /// Each with the element that it is in, in the order of those.
    nodes: Vec<(usize, usize)>,
    weights: Vec<f64>,
    constants: Vec<f64>,
    pending: Vec<(f64, Operand)>,
}

impl Expansion {
    /// `None` if it is too long or too large.
    fn read(&mut self, graph: &Graph, outcomes: &[f64], locations: &[Real]) -> Option<()> {
        let Self { nodes, weights, constants, pending } = self;
        nodes.clear();
        weights.clear();
        constants.clear();
        for (element, (&outcome, &location)) in outcomes.iter().zip(locations).enumerate() {
            let mut constant = outcome - location.known().unwrap_or(0.0);
            pending.extend(location.node().map(|node| (-1.0, Operand::of_node(node))));
            let mut visits = 0..2 * MOST_TERMS;
            while let Some((weight, operand)) = pending.pop() {
                visits.next()?;
                match operand.node() {
                    None => constant += weight * graph.known(operand)?,
                    Some(node) if graph::linear_parts(graph, node, |by, part| pending.push((weight * by, part))) => {}
                    Some(node) => {
                        nodes.push((element, node));
                        weights.push(weight);
                    }
                }
            }
            constants.push(constant);
        }
        weights.iter().chain(&*constants).all(|entry| entry.abs() < LARGEST_COEFFICIENT).then_some(())
    }
}

/// Residuals that are linear in the same nodes.
struct Group {
    nodes: Vec<(usize, usize)>,
    dimension: usize,
    /// For each residual, the weights of the nodes and then the constants.
    coefficients: Vec<f64>,
}

impl Group {
    fn width(&self) -> usize {
        self.nodes.len() + self.dimension
    }

    fn rows(&self) -> usize {
        self.coefficients.len() / self.width()
    }

    /// Leaves no more residuals than there are distinct columns. A predictor's is the same in every element.
    fn mix(&mut self) {
        let width = self.width();
        let mut place_of: FxHashMap<Vec<u64>, usize> = FxHashMap::default();
        let mut distinct = Vec::new();
        let place = |column: usize| {
            let bits = self.coefficients[column..].iter().step_by(width).map(|entry| entry.to_bits());
            *place_of.entry(bits.collect()).or_insert_with(|| {
                distinct.push(column);
                distinct.len() - 1
            })
        };
        let places: Vec<usize> = (0..width).map(place).collect();
        let chosen = |matrix: &[f64], width: usize, columns: &[usize]| -> Vec<f64> {
            matrix.chunks(width).flat_map(|row| columns.iter().map(|&column| row[column])).collect()
        };
        let factor = graph::triangular_factor(&chosen(&self.coefficients, width, &distinct), distinct.len());
        self.coefficients = chosen(&factor, distinct.len(), &places);
    }

    /// Their elements, in order.
    fn residuals(&self) -> Vec<Real> {
        let nodes = Vec::from_iter(self.nodes.iter().map(|&(_, node)| Real::of_node(node)));
        let start = |element: usize| self.nodes.partition_point(|&(own, _)| own < element);
        let mut residuals = Vec::new();
        for row in self.coefficients.chunks(self.width()) {
            let weights = Vec::from_iter(row.iter().map(|&weight| Real::from(weight)));
            for element in 0..self.dimension {
                let terms = start(element)..start(element + 1);
                residuals.push(graph::dot(&weights[terms.clone()], &nodes[terms]) + row[nodes.len() + element]);
            }
        }
        residuals
    }
}
