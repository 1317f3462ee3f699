//! The functions that `shaders/prelude/cpu.wgsl` only declares.

use super::Lowering;
use super::expression::{Item, Kind};
use crate::exec::Precision;
use crate::exec::cpu::layout::Array;
use crate::exec::cpu::op::Op;
use crate::exec::cpu::ssa::{NONE, Node, Type};

impl Lowering<'_> {
    /// The result of the call, if `name` is one of them.
    pub(super) fn intrinsic(&mut self, name: &str, arguments: &[Item]) -> Option<Item> {
        let [a, b, c, d] = [0, 1, 2, 3]
            .map(|index| if let Some(Item::Scalar(value, _)) = arguments.get(index) { *value } else { NONE });
        let builder = &mut self.flow.builder;
        let array = match name.strip_prefix("set_").unwrap_or(name) {
            "work" => Some(Array::Work),
            "state" => Some(Array::State),
            "word" => Some(Array::Word),
            _ => None,
        };
        let mut load = |array| self.layout.load(builder, array, a, self.table);
        let value = match (name, array) {
            ("work" | "state" | "word", Some(array)) => load(array),
            ("data", _) => load(Array::Data),
            ("table", _) => load(Array::Table),
            ("tuning", _) => load(Array::Tuning),
            ("control", _) => load(Array::Control),
            ("chain", _) => load(Array::Chain),
            (_, Some(array)) => {
                let address = self.layout.address(builder, array, a);
                builder.store(address, b);
                return Some(Item::Unknown);
            }
            ("any_chain", _) if builder.program.constant(a).is_some() => return Some(Item::Scalar(a, Kind::Bool)),
            ("any_chain", _) => {
                return Some(Item::Scalar(builder.push(Node::Any(a), Type::Bool, u32::MAX), Kind::Bool));
            }
            ("halted", _) => return Some(Item::Scalar(builder.push(Node::Halted, Type::Bool, u32::MAX), Kind::Bool)),
            ("infinity", _) => builder.real(f64::INFINITY),
            ("not_a_number", _) => builder.real(f64::NAN),
            // A copy keeps a product from being fused with a sum.
            ("as_computed", _) if matches!(builder.program.node(a), Node::Apply(Op::Multiply, _)) => {
                builder.unary(Op::Copy, a)
            }
            ("as_computed", _) => a,
            ("on_host", _) if builder.precision == Precision::F32 => d,
            ("on_host", _) => {
                builder.program.constant(a)?;
                builder.apply(Op::Host, [b, c, a], Type::Real)
            }
            ("scale_by_two", _) => builder.binary(Op::Scale, a, b),
            ("binary_exponent", _) => builder.unary(Op::Exponent, a),
            _ => return None,
        };
        Some(Item::Scalar(value, if builder.ty(value) == Type::Real { Kind::Real } else { Kind::Unsigned }))
    }
}
