//! Scaling by a power of two, and finding an exponent, on targets with no instruction for either.
//!
//! Adding 2^mantissa to a small whole number leaves that number in the low bits.

use super::{Linearizer, NO_INPUT};
use crate::exec::Precision;
use crate::exec::cpu::bytecode::{Action, Class, Operand};
use crate::exec::cpu::op::{Op, real_bits};

/// The length of the mantissa, and the bias of the exponent.
fn format(precision: Precision) -> (i32, i32) {
    match precision {
        Precision::F32 => (23, 127),
        Precision::F64 => (52, 1023),
    }
}

impl Linearizer<'_> {
    fn vector(&mut self, op: Op, a: Operand, b: Operand) -> Operand {
        self.fresh(Action::Compute(op), Class::Vector, [a, b, NO_INPUT])
    }

    /// Multiplies by two halves of the power, each of which is a normal number.
    pub(super) fn scale(&mut self, precision: Precision, x: Operand, n: Operand) -> Operand {
        let (mantissa, bias) = format(precision);
        [0, 1].into_iter().fold(x, |product, rounding| {
            let offset = real_bits(2f64.powi(mantissa) + f64::from(2 * bias + rounding), precision);
            let doubled = self.vector(Op::Add, n, Operand::Constant(offset));
            let biased = self.vector(Op::ShiftRight, doubled, Operand::Constant(1));
            let power = self.vector(Op::IntoExponent, biased, NO_INPUT);
            self.vector(Op::Multiply, product, power)
        })
    }

    pub(super) fn exponent(&mut self, precision: Precision, x: Operand) -> Operand {
        let (mantissa, bias) = format(precision);
        let (magic, real) = (2f64.powi(mantissa), |value| Operand::Constant(real_bits(value, precision)));
        let subnormal = self.mask(Op::Less, x, real(2f64.powi(1 - bias)));
        let raised = self.vector(Op::Multiply, x, real(magic));
        let offsets = [bias + mantissa, bias].map(|offset| real(magic + f64::from(offset)));
        let [normal, offset] = [[raised, x], offsets]
            .map(|[a, b]| self.fresh(Action::Compute(Op::Select), Class::Vector, [subnormal, a, b]));
        let field = self.vector(Op::FromExponent, normal, NO_INPUT);
        let biased = self.vector(Op::Or, field, real(magic));
        self.vector(Op::Subtract, biased, offset)
    }
}
