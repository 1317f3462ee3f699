//! The few kinds of operation that matter to a map, and how each node depends on the latent coordinates.

use super::roles::Roles;
use crate::graph::{Binary, Graph, Op, Operand, Unary};
use crate::plan::linear_parts;

#[derive(Clone, Copy)]
pub enum Operation {
    /// The value that could be this coordinate's latent: itself, or for a logit the share that it stands for.
    Input(usize),
    /// A coordinate that is a logit.
    Logit(usize),
    /// A sum with constant weights, whose terms [`linear_parts`] visits.
    Linear,
    Product([Operand; 2]),
    Quotient([Operand; 2]),
    Square(Operand),
    /// This operand inside a density's support, and minus infinity outside.
    Supported(Operand),
    /// Any other function of numbers.
    Scalar,
    /// A loop, a routine or a gather.
    Opaque,
}

impl Operation {
    pub fn of(graph: &Graph, node: usize, is_logit: &[bool]) -> Self {
        let logit = |node: usize| match graph.nodes[node].op {
            Op::Input(at) if is_logit.get(at as usize) == Some(&true) => Some(at as usize),
            _ => None,
        };
        match (graph.nodes[node].op, graph.operands(node)) {
            _ if let Some(at) = logit(node) => Self::Logit(at),
            (Op::Unary(Unary::InvLogit), &[source]) if let Some(at) = source.node().and_then(logit) => Self::Input(at),
            (Op::Input(at), _) => Self::Input(at as usize),
            _ if linear_parts(graph, node, |_, _| ()) => Self::Linear,
            (Op::Binary(Binary::Mul), &[left, right]) => Self::Product([left, right]),
            (Op::Binary(Binary::Div), &[left, right]) => Self::Quotient([left, right]),
            (Op::Unary(Unary::Square), &[base]) => Self::Square(base),
            (Op::Select, &[_, inside, outside]) if graph.known(outside) == Some(f64::NEG_INFINITY) => {
                Self::Supported(inside)
            }
            (Op::Unary(_) | Op::Binary(_) | Op::Exact(_) | Op::Select, _) => Self::Scalar,
            _ => Self::Opaque,
        }
    }
}

/// How a node depends on the latent coordinates, when the others are held still.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Degree {
    /// Not at all.
    Given,
    Affine,
    Quadratic,
    Other,
}

/// The degree of each live node.
pub struct Degrees(Vec<Degree>);

impl Degrees {
    /// An int has no part in a map, or each of its moves would redo it.
    pub fn of(graph: &Graph, live: &[bool], roles: &Roles) -> Self {
        let mut degrees = Self(vec![Degree::Other; live.len()]);
        for node in (0..live.len()).filter(|&node| live[node]) {
            degrees.0[node] = degrees.infer(graph, node, roles);
        }
        degrees
    }

    fn infer(&self, graph: &Graph, node: usize, roles: &Roles) -> Degree {
        use Degree::*;
        let highest = graph.sources(node).map(|source| self.0[source]).max().unwrap_or(Given);
        match Operation::of(graph, node, &roles.is_logit) {
            Operation::Input(at) | Operation::Logit(at) if roles.is_latent.get(at) == Some(&false) => Given,
            Operation::Input(at) if at < roles.is_latent.len() => Affine,
            Operation::Input(_) | Operation::Logit(_) | Operation::Opaque => Other,
            _ if highest == Given => Given,
            Operation::Linear => highest,
            Operation::Product(sides) => match sides.map(|side| self.of_operand(side)) {
                [Given, degree] | [degree, Given] => degree,
                [Affine, Affine] => Quadratic,
                _ => Other,
            },
            Operation::Quotient([_, divisor]) if self.of_operand(divisor) == Given => highest,
            Operation::Square(_) if highest == Affine => Quadratic,
            _ => Other,
        }
    }

    pub fn of_node(&self, node: usize) -> Degree {
        self.0[node]
    }

    pub fn of_operand(&self, operand: Operand) -> Degree {
        operand.node().map_or(Degree::Given, |node| self.0[node])
    }
}
