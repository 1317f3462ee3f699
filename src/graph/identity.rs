//! Proves small identities: that two nodes are equal, or that an int such as `(i + 1) - i` is a constant.

use super::{Binary, Graph, Op, Operand, Real, Unary};

/// How many nodes one question may look at.
const MOST_VISITS: usize = 200;

/// A constant plus multiples of nodes, of which no two are computed alike.
#[derive(Default)]
struct Form {
    constant: f64,
    terms: Vec<(f64, Operand)>,
    visits: usize,
}

/// The value of an int, if it is the same at every point.
#[inline]
pub fn constant_value(int: Real) -> Option<f64> {
    let int = super::pinned(int);
    let Some(node) = int.node() else { return int.known() };
    let mut form = Form::default();
    Graph::inspect(|graph| form.add(graph, 1.0, Operand::of_node(node)));
    form.terms.iter().all(|&(weight, _)| weight == 0.0).then_some(form.constant)
}

/// Whether two numbers are equal because they are computed in the same way from the same numbers.
pub fn are_equal(x: Real, y: Real) -> bool {
    let (Some(left), Some(right)) = (x.node(), y.node()) else { return x == y };
    Graph::inspect(|graph| are_alike(graph, Operand::of_node(left), Operand::of_node(right), &mut 0))
}

impl Form {
    fn add(&mut self, graph: &Graph, weight: f64, operand: Operand) {
        let Some(node) = operand.node() else {
            self.constant += weight * graph.known(operand).unwrap_or_default();
            return;
        };
        self.visits += 1;
        match (graph.nodes[node].op, graph.operands(node)) {
            _ if self.visits > MOST_VISITS => self.terms.push((weight, operand)),
            (Op::Unary(Unary::Neg), &[x]) => self.add(graph, -weight, x),
            (Op::Binary(op @ (Binary::Add | Binary::Sub)), &[x, y]) => {
                self.add(graph, weight, x);
                self.add(graph, if op == Binary::Add { weight } else { -weight }, y);
            }
            (Op::Binary(Binary::Mul), &[x, factor]) if let Some(factor) = graph.known(factor) => {
                self.add(graph, weight * factor, x);
            }
            _ => match self.terms.iter_mut().find(|term| are_alike(graph, term.1, operand, &mut 0)) {
                Some(term) => term.0 += weight,
                None => self.terms.push((weight, operand)),
            },
        }
    }
}

fn are_alike(graph: &Graph, first: Operand, second: Operand, visits: &mut usize) -> bool {
    let (Some(left), Some(right)) = (first.node(), second.node()) else {
        return graph.real(first) == graph.real(second);
    };
    if left == right {
        return true;
    }
    *visits += 1;
    let (op, ours, theirs) = (graph.nodes[left].op, graph.operands(left), graph.operands(right));
    if *visits > MOST_VISITS || op == Op::Placeholder || op != graph.nodes[right].op || ours.len() != theirs.len() {
        return false;
    }
    let mut alike = |(&ours, &theirs)| are_alike(graph, ours, theirs, visits);
    let commutes = matches!(op.relaxed(), Op::Binary(Binary::Add | Binary::Mul));
    ours.iter().zip(theirs).all(&mut alike) || commutes && ours.iter().rev().zip(theirs).all(alike)
}
