//! Forward sensitivities: the system, coupled with the equations that its solution's derivatives obey.
//!
//! A sensitivity s to a parameter θ follows s' = (∂f/∂y) s + ∂f/∂θ. Those that the Jacobian's zeros keep at zero are
//! left out, so passing a parameter that the function never reads costs nothing.

use super::{Problem, System};
use crate::graph::{self, Real};
use crate::trace::Result;

/// The derivatives of the state in one node.
struct Column {
    node: Real,
    /// Its column in the Jacobian, if the system reads it.
    parameter: Option<usize>,
    /// The elements of the state that depend on it.
    rows: Vec<usize>,
}

/// The layout of the coupled state: the system's own, then each column's rows.
pub(super) struct Coupling<'a> {
    problem: &'a Problem<'a>,
    columns: Vec<Column>,
}

/// The system's value, and the rows of its Jacobian in the state and then the parameters.
fn linearise(
    system: &mut System,
    time: Real,
    state: &[Real],
    parameters: &[Real],
) -> Result<(Vec<Real>, Vec<Vec<Real>>)> {
    let point = [state, parameters].concat();
    let (slope, entries) = graph::jacobian(&point, |point| system(time, &point[..state.len()], &point[state.len()..]))?;
    Ok((slope, entries.chunks(point.len()).map(<[Real]>::to_vec).collect()))
}

impl<'a> Coupling<'a> {
    /// The coupling, and its first state.
    pub fn new(system: &mut System, problem: &'a Problem<'a>) -> Result<(Self, Vec<Real>)> {
        let Problem { state, start, parameters, .. } = *problem;
        let (size, mut first, mut columns) = (state.len(), state.to_vec(), Vec::new());
        let mut inputs = state.iter().chain(parameters).chain([&start]);
        let Some(&node) = inputs.find(|input| problem.differentiated && input.node().is_some()) else {
            return Ok((Self { problem, columns }, first));
        };
        // As nodes, known starting values cannot fold an entry of the Jacobian to zero.
        let opaque = |value: Real| value.with_partials(&[(node, Real::ZERO)]);
        let point: Vec<_> = state.iter().copied().map(opaque).collect();
        let (_, jacobian) = linearise(system, opaque(start), &point, parameters)?;
        let mut add = |node, parameter: Option<usize>, initial: Vec<Real>| {
            let is_driven =
                |&row: &usize| !initial[row].is(0.0) || parameter.is_some_and(|at| !jacobian[row][at].is(0.0));
            let rows = reachable(&jacobian, (0..size).filter(is_driven).collect());
            first.extend(rows.iter().map(|&row| initial[row]));
            columns.push(Column { node, parameter, rows });
        };
        for (at, &node) in state.iter().chain(parameters).enumerate().filter(|(_, input)| input.node().is_some()) {
            add(node, (at >= size).then_some(at), (0..size).map(|row| (row == at).into()).collect());
        }
        if start.node().is_some() {
            add(start, None, system(start, state, parameters)?.into_iter().map(|slope| -slope).collect());
        }
        Ok((Self { problem, columns }, first))
    }

    /// For each element of the coupled state, the element of the system's state that it concerns.
    pub fn elements(&self) -> impl Iterator<Item = usize> {
        (0..self.problem.state.len()).chain(self.columns.iter().flat_map(|column| column.rows.iter().copied()))
    }

    /// The derivative of the coupled state.
    pub fn slope(&self, system: &mut System, time: Real, coupled: &[Real]) -> Result<Vec<Real>> {
        let (state, mut rest) = coupled.split_at(self.problem.state.len());
        if rest.is_empty() {
            return system(time, state, self.problem.parameters);
        }
        let (mut slope, jacobian) = linearise(system, time, state, self.problem.parameters)?;
        for column in &self.columns {
            let held;
            (held, rest) = rest.split_at(column.rows.len());
            for entries in column.rows.iter().map(|&row| &jacobian[row]) {
                let direct = column.parameter.map_or(Real::ZERO, |at| entries[at]);
                slope.push(
                    column.rows.iter().zip(held).fold(direct, |total, (&at, &held)| total + entries[at].scale(held)),
                );
            }
        }
        Ok(slope)
    }

    /// The system's state at `time`, with its sensitivities as its derivatives.
    pub fn finish(&self, system: &mut System, time: Real, coupled: &[Real]) -> Result<Vec<Real>> {
        let (state, sensitivities) = coupled.split_at(self.problem.state.len());
        let mut partials = vec![Vec::new(); state.len()];
        let places = self.columns.iter().flat_map(|column| column.rows.iter().map(|&row| (row, column.node)));
        places.zip(sensitivities).for_each(|((row, node), &partial)| partials[row].push((node, partial)));
        if self.problem.differentiated && time.node().is_some() {
            let slope = system(time, state, self.problem.parameters)?;
            partials.iter_mut().zip(slope).for_each(|(partials, slope)| partials.push((time, slope)));
        }
        Ok(state.iter().zip(&partials).map(|(value, partials)| value.with_partials(partials)).collect())
    }
}

/// These rows, and all that they drive.
fn reachable(jacobian: &[Vec<Real>], mut rows: Vec<usize>) -> Vec<usize> {
    let mut unreached: Vec<usize> = (0..jacobian.len()).filter(|row| rows.binary_search(row).is_err()).collect();
    let mut next = 0;
    while let Some(&from) = rows.get(next) {
        rows.extend(unreached.extract_if(.., |row| !jacobian[*row][from].is(0.0)));
        next += 1;
    }
    rows
}
