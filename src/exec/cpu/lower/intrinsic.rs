//! The functions that `shaders/prelude/cpu.wgsl` only declares.

use super::Lowering;
use super::expression::{Item, Kind};
use crate::exec::Precision;
use crate::exec::cpu::builder::Builder;
use crate::exec::cpu::layout::Array;
use crate::exec::cpu::op::Op;
use crate::exec::cpu::ssa::{NONE, Type, Value};

impl Lowering<'_> {
    /// The result of the call, if `name` is one of them.
    pub(super) fn intrinsic(&mut self, name: &str, arguments: &[Item]) -> Option<Item> {
        let [a, b] =
            [0, 1].map(|index| if let Some(Item::Scalar(value, _)) = arguments.get(index) { *value } else { NONE });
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
            ("infinity", _) => builder.real(f64::INFINITY),
            ("not_a_number", _) => builder.real(f64::NAN),
            ("scale_by_two", _) if self.scales => builder.binary(Op::Scale, a, b),
            ("scale_by_two", _) => scale(builder, a, b),
            ("binary_exponent", _) if self.scales => builder.unary(Op::Exponent, a),
            ("binary_exponent", _) => exponent(builder, a),
            _ => return None,
        };
        Some(Item::Scalar(value, if builder.ty(value) == Type::Real { Kind::Real } else { Kind::Unsigned }))
    }
}

/// The length of the mantissa, and the bias of the exponent.
fn format(precision: Precision) -> (i32, i32) {
    match precision {
        Precision::F32 => (23, 127),
        Precision::F64 => (52, 1023),
    }
}

/// Multiplies by two halves of the power, each of which is a normal number.
fn scale(builder: &mut Builder, x: Value, n: Value) -> Value {
    let (mantissa, bias) = format(builder.precision);
    let half = builder.with_real(Op::Multiply, n, 0.5);
    let first = builder.unary(Op::Floor, half);
    [first, builder.binary(Op::Subtract, n, first)].iter().fold(x, |product, &part| {
        let biased = builder.with_real(Op::Add, part, 2f64.powi(mantissa) + f64::from(bias));
        let power = builder.unary(Op::IntoExponent, biased);
        builder.binary(Op::Multiply, product, power)
    })
}

fn exponent(builder: &mut Builder, x: Value) -> Value {
    let (mantissa, bias) = format(builder.precision);
    let magic = 2f64.powi(mantissa);
    let subnormal = builder.with_real(Op::Less, x, 2f64.powi(1 - bias));
    let raised = builder.with_real(Op::Multiply, x, magic);
    let normal = builder.select(subnormal, raised, x);
    let field = builder.unary(Op::FromExponent, normal);
    let biased = builder.with_real(Op::Or, field, magic);
    let [large, small] = [bias + mantissa, bias].map(|offset| builder.real(magic + f64::from(offset)));
    let offset = builder.select(subnormal, large, small);
    builder.binary(Op::Subtract, biased, offset)
}
