//! The few kinds of operation that matter to a map, and how each node depends on the latent coordinates.

use crate::graph::{Binary, Graph, Op, Operand, Unary};
use crate::plan::linear_parts;

#[derive(Clone, Copy)]
pub enum Operation {
    Input(usize),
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
    pub fn of(graph: &Graph, node: usize) -> Self {
        match (graph.nodes[node].op, graph.operands(node)) {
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
    /// `is_latent` covers the continuous coordinates. An int has no part in a map, or each of its moves would redo it.
    pub fn of(graph: &Graph, live: &[bool], is_latent: &[bool]) -> Self {
        let mut degrees = Self(vec![Degree::Other; live.len()]);
        for node in (0..live.len()).filter(|&node| live[node]) {
            degrees.0[node] = degrees.infer(graph, node, is_latent);
        }
        degrees
    }

    fn infer(&self, graph: &Graph, node: usize, is_latent: &[bool]) -> Degree {
        use Degree::*;
        let highest = graph.sources(node).map(|source| self.0[source]).max().unwrap_or(Given);
        match Operation::of(graph, node) {
            Operation::Input(at) => {
                is_latent.get(at).map_or(Other, |&is_latent| if is_latent { Affine } else { Given })
            }
            Operation::Opaque => Other,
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
