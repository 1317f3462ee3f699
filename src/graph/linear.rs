//! Linear combinations of nodes: reading them, and shortening a sum of their squares.

use super::{Binary, Graph, Op, Operand, Unary};

/// If the node is linear, visits its weighted operands from last to first.
pub fn linear_parts(graph: &Graph, node: usize, mut visit: impl FnMut(f64, Operand)) -> bool {
    let finite = |operand| graph.known(operand).filter(|value| value.is_finite());
    match (graph.nodes[node].op, graph.operands(node)) {
        (Op::Unary(Unary::Neg), &[x]) => visit(-1.0, x),
        (Op::Binary(op @ (Binary::Add | Binary::Sub)), &[x, y]) => {
            visit(if op == Binary::Add { 1.0 } else { -1.0 }, y);
            visit(1.0, x);
        }
        (Op::Binary(Binary::Mul), &[x, factor]) if let Some(factor) = finite(factor) => visit(factor, x),
        (Op::Sum, pairs) if pairs.iter().step_by(2).all(|&weight| finite(weight).is_some()) => {
            pairs.chunks(2).rev().for_each(|pair| visit(finite(pair[0]).expect("checked"), pair[1]));
        }
        _ => return false,
    }
    true
}

/// R of the QR decomposition of a row-major matrix, which is taken in blocks that stay in cache.
///
/// Modified Gram-Schmidt gives a backward-stable R (Björck and Paige 1992). Library routines truncate nearly dependent
/// columns, such as time stamps beside an intercept, which would change the posterior.
pub fn triangular_factor(matrix: &[f64], width: usize) -> Vec<f64> {
    if matrix.len() < width * width {
        return matrix.to_vec();
    }
    let mut factor = Vec::new();
    for block in matrix.chunks(width * (4 * width).max(256)) {
        let column =
            |at| factor.iter().skip(at).step_by(width).chain(block[at..].iter().step_by(width)).copied().collect();
        let mut columns: Vec<Vec<f64>> = (0..width).map(column).collect();
        factor = vec![0.0; width * width];
        for (at, row) in factor.chunks_mut(width).enumerate() {
            let (pivot, later) = columns[at..].split_first_mut().expect("at is below the width");
            let norm = inner_product(pivot, pivot).sqrt();
            row[at] = norm;
            for (column, entry) in later.iter_mut().zip(&mut row[at + 1..]).filter(|_| norm > 0.0) {
                *entry = inner_product(pivot, column) / norm;
                let share = *entry / norm;
                column.iter_mut().zip(&*pivot).for_each(|(x, p)| *x -= share * p);
            }
        }
    }
    factor
}

fn inner_product(left: &[f64], right: &[f64]) -> f64 {
    faer::RowRef::from_slice(left) * faer::ColRef::from_slice(right)
}
