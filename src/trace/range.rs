//! Bounds on an int that is a node, from the bounds of the int parameters and the operations since.

use super::Coordinate;
use crate::graph::{Binary, Graph, Op, Real, Unary};

/// How many nodes one question may look at.
const MOST_VISITS: usize = 1000;

const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// Finds ranges in the graph being recorded.
#[derive(Default)]
pub struct Ranges<'a> {
    /// The graph's inputs.
    pub inputs: &'a [Coordinate],
}

impl Ranges<'_> {
    /// The least and the greatest value that `x` can have, or infinities.
    #[inline]
    pub fn of(&self, x: Real) -> [f64; 2] {
        x.known().map_or_else(|| Graph::inspect(|graph| self.search(graph, x, &mut 0)), |known| [known; 2])
    }

    fn search(&self, graph: &Graph, x: Real, visits: &mut usize) -> [f64; 2] {
        let Some(node) = x.node() else { return self.of(x) };
        *visits += 1;
        if *visits > MOST_VISITS {
            return UNBOUNDED;
        }
        let operands = graph.operands(node);
        let mut operand = |at: usize| self.search(graph, graph.real(operands[at]), visits);
        match graph.nodes[node].op {
            Op::Input(at) => self.inputs.get(at as usize).map_or(UNBOUNDED, |input| [input.lower, input.upper]),
            Op::Unary(op) if op.is_condition() => [0.0, 1.0],
            Op::Binary(op) if op.is_condition() => [0.0, 1.0],
            Op::Unary(Unary::Neg) => corners(Binary::Sub, [0.0; 2], operand(0)),
            Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul | Binary::Min | Binary::Max)) => {
                corners(op, operand(0), operand(1))
            }
            Op::Select => hull([operand(1), operand(2)].concat()),
            Op::Sum => (0..operands.len()).step_by(2).fold([0.0; 2], |total, at| {
                corners(Binary::Add, total, corners(Binary::Mul, operand(at), operand(at + 1)))
            }),
            _ => UNBOUNDED,
        }
    }
}

/// The range of an operation that is monotone in each operand.
fn corners(op: Binary, left: [f64; 2], right: [f64; 2]) -> [f64; 2] {
    hull(left.iter().flat_map(|&x| right.map(|y| op.evaluate(x, y))).collect())
}

fn hull(values: Vec<f64>) -> [f64; 2] {
    if values.iter().any(|x| x.is_nan()) {
        return UNBOUNDED;
    }
    values.into_iter().fold([f64::INFINITY, f64::NEG_INFINITY], |[least, most], x| [least.min(x), most.max(x)])
}
