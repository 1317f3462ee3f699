//! One graph after another.

use super::{Graph, Op, Operand, Real, Unary};

impl Graph {
    /// This graph, with the first `count` outputs of `front` for its first inputs. The other outputs of `front` come
    /// after its own. `front` has only scalar nodes, and checks that only reject, which come first.
    pub fn after(&self, front: &Self, count: usize) -> Self {
        let mut joined = self.without_nodes();
        let mut inputs = joined.append(front, &[]);
        let further_outputs = inputs.split_off(count);
        let outputs = [joined.append(self, &inputs), further_outputs].concat();
        joined.outputs = outputs.into_iter().map(|output| joined.operand(output)).collect();
        joined
    }

    /// Copies the live nodes of `other` and its checks, and returns its outputs.
    fn append(&mut self, other: &Self, inputs: &[Real]) -> Vec<Real> {
        let codes = other.codes.iter().filter_map(|code| code.node()).map(Operand::of_node);
        let is_kept = other.reach(other.outputs.iter().chain(&other.checks).copied().chain(codes));
        let mut nodes = vec![Real::ZERO; other.nodes.len()];
        let mut operands = Vec::new();
        for (at, node) in other.nodes.iter().enumerate().filter(|&(at, _)| is_kept[at]) {
            operands.clear();
            operands.extend(other.operands(at).iter().map(|&operand| other.value(operand, &nodes)));
            nodes[at] = match node.op {
                // Copies have consecutive slots, as inputs do, which fused products need.
                Op::Input(input) if let Some(&value) = inputs.get(input as usize) => {
                    self.push(Op::Unary(Unary::Copy), node.site, &[value])
                }
                op => self.push(op, node.site, &operands),
            };
        }
        for (&check, &code) in other.checks.iter().zip(&other.codes) {
            let check = self.operand(other.value(check, &nodes));
            self.checks.push(check);
            self.codes.push(code.node().map_or(code, |node| nodes[node]));
        }
        other.outputs.iter().map(|&output| other.value(output, &nodes)).collect()
    }
}
