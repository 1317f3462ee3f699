//! WGSL's operators, conversions and built-in functions, in terms of the few operations that every target has.

use naga::{BinaryOperator, MathFunction, UnaryOperator};

use super::expression::{Item, Kind};
use super::{Lowering, Result, invalid};
use crate::exec::cpu::builder::Builder;
use crate::exec::cpu::op::Op;
use crate::exec::cpu::ssa::{NONE, Type, Value};
use crate::exec::cpu::unsupported;
use crate::exec::{ExecError, Precision};

type Operand = (Value, Kind);

const SIGN: u32 = 1 << 31;
/// A double from 2^52 to 2^53 holds a whole number in the low bits of its mantissa.
const TWO_TO_52: f64 = (1u64 << 52) as f64;

fn narrow() -> ExecError {
    unsupported("f32 arithmetic in an f64 kernel")
}

impl Lowering<'_> {
    pub(super) fn unary(&mut self, op: UnaryOperator, (a, kind): Operand) -> Result<Operand> {
        let builder = &mut self.flow.builder;
        let value = match (op, kind.ty()) {
            (UnaryOperator::Negate, Type::Real) | (UnaryOperator::LogicalNot, Type::Bool) => builder.negate(a),
            (UnaryOperator::Negate, Type::Int) => builder.binary(Op::IntSubtract, NONE, a),
            (UnaryOperator::BitwiseNot, Type::Int) => builder.with_int(Op::Xor, a, u32::MAX),
            _ => return Err(invalid(format!("`{op:?}` is applied to a {kind:?}"))),
        };
        Ok((value, kind))
    }

    pub(super) fn binary(&mut self, op: BinaryOperator, left: Operand, right: Operand) -> Result<Operand> {
        use BinaryOperator as B;
        let ((a, kind), (b, other)) = (left, right);
        let mismatch = || invalid(format!("`{op:?}` is applied to a {kind:?} and a {other:?}"));
        if other != if matches!(op, B::ShiftLeft | B::ShiftRight) { Kind::Unsigned } else { kind } {
            return Err(mismatch());
        }
        let builder = &mut self.flow.builder;
        let value = match (op, kind.ty()) {
            (B::Greater, _) => return self.binary(B::Less, right, left),
            (B::GreaterEqual, _) => return self.binary(B::LessEqual, right, left),
            (B::Equal, Type::Real) => builder.binary(Op::Equal, a, b),
            (B::NotEqual, Type::Real) => builder.binary(Op::NotEqual, a, b),
            (B::Less, Type::Real) => builder.binary(Op::Less, a, b),
            (B::LessEqual, Type::Real) => builder.binary(Op::LessEqual, a, b),
            _ if kind == Kind::Narrow => return Err(narrow()),
            (B::Add, Type::Real) => builder.binary(Op::Add, a, b),
            (B::Subtract, Type::Real) => builder.binary(Op::Subtract, a, b),
            (B::Multiply, Type::Real) => builder.binary(Op::Multiply, a, b),
            (B::Divide, Type::Real) => builder.binary(Op::Divide, a, b),
            (B::Modulo, Type::Real) => {
                let quotient = builder.binary(Op::Divide, a, b);
                let whole = builder.unary(Op::Truncate, quotient);
                builder.apply(Op::SubtractProduct, [whole, b, a], Type::Real)
            }
            (B::And | B::LogicalAnd, Type::Int | Type::Bool) => builder.binary(Op::And, a, b),
            (B::InclusiveOr | B::LogicalOr, Type::Int | Type::Bool) => builder.binary(Op::Or, a, b),
            (B::ExclusiveOr, Type::Int) | (B::NotEqual, Type::Bool) => builder.binary(Op::Xor, a, b),
            (B::Equal, Type::Int) => builder.binary(Op::IntEqual, a, b),
            (B::Less, Type::Int) => {
                let (a, b) = (ordered(builder, left), ordered(builder, right));
                builder.binary(Op::IntLess, a, b)
            }
            (B::Equal, Type::Bool) => return self.opposite(B::NotEqual, left, right),
            (B::NotEqual, Type::Int) => return self.opposite(B::Equal, left, right),
            (B::LessEqual, Type::Int) => return self.opposite(B::Less, right, left),
            (B::Add, Type::Int) => builder.binary(Op::IntAdd, a, b),
            (B::Subtract, Type::Int) => builder.binary(Op::IntSubtract, a, b),
            (B::Multiply, Type::Int) => builder.binary(Op::IntMultiply, a, b),
            (B::Divide, Type::Int) => divide(builder, left, right),
            (B::Modulo, Type::Int) => remainder(builder, left, right),
            (B::ShiftLeft | B::ShiftRight, Type::Int) => {
                let count = builder.with_int(Op::And, b, 31);
                if op == B::ShiftLeft {
                    builder.binary(Op::ShiftLeft, a, count)
                } else {
                    let sign = sign_mask(builder, left);
                    let positive = builder.binary(Op::Xor, a, sign);
                    let shifted = builder.binary(Op::ShiftRight, positive, count);
                    builder.binary(Op::Xor, shifted, sign)
                }
            }
            _ => return Err(mismatch()),
        };
        Ok((value, if builder.ty(value) == Type::Bool { Kind::Bool } else { kind }))
    }

    fn opposite(&mut self, op: BinaryOperator, left: Operand, right: Operand) -> Result<Operand> {
        let (value, kind) = self.binary(op, left, right)?;
        Ok((self.flow.builder.negate(value), kind))
    }

    pub(super) fn math(&mut self, function: MathFunction, arguments: &[Operand]) -> Result<Item> {
        use MathFunction as M;
        let (a, kind) = arguments[0];
        if kind == Kind::Narrow {
            return Err(narrow());
        }
        if arguments.iter().any(|argument| argument.1 != kind) {
            return Err(invalid(format!("`{function:?}` is given values of two types")));
        }
        let builder = &mut self.flow.builder;
        let value = match (function, kind.ty(), &arguments[1..]) {
            (M::Exp | M::Log | M::Sin | M::Cos | M::Tanh | M::Atan | M::Pow, Type::Real, _) => {
                let items = arguments.iter().map(|&(value, kind)| Item::Scalar(value, kind)).collect();
                return self.call_named(&format!("real_{function:?}").to_lowercase(), items);
            }
            (M::Min | M::Max, Type::Real | Type::Int, &[b]) => extreme(builder, function, (a, kind), b),
            (M::Clamp, Type::Real | Type::Int, &[low, high]) => {
                let raised = extreme(builder, M::Max, (a, kind), low);
                extreme(builder, M::Min, (raised, kind), high)
            }
            (M::Abs, Type::Int, []) => magnitude(builder, (a, kind)),
            (M::Abs, Type::Real, []) => {
                let unsigned = builder.bits(builder.sign_bit() - 1, Type::Real);
                builder.binary(Op::And, a, unsigned)
            }
            (M::Fma, Type::Real, &[(b, _), (c, _)]) => builder.apply(Op::MultiplyAdd, [a, b, c], Type::Real),
            (M::Sqrt, Type::Real, []) => builder.unary(Op::SquareRoot, a),
            (M::Round, Type::Real, []) => builder.unary(Op::Round, a),
            (M::Floor, Type::Real, []) => builder.unary(Op::Floor, a),
            (M::Ceil, Type::Real, []) => builder.unary(Op::Ceiling, a),
            (M::Trunc, Type::Real, []) => builder.unary(Op::Truncate, a),
            (M::InverseSqrt, Type::Real, []) => {
                let (one, root) = (builder.real(1.0), builder.unary(Op::SquareRoot, a));
                builder.binary(Op::Divide, one, root)
            }
            (M::Fract, Type::Real, []) => {
                let whole = builder.unary(Op::Floor, a);
                builder.binary(Op::Subtract, a, whole)
            }
            (M::Sign, Type::Real, []) => {
                let [zero, one, minus_one] = [0.0, 1.0, -1.0].map(|number| builder.real(number));
                let (positive, negative) = (builder.binary(Op::Less, zero, a), builder.binary(Op::Less, a, zero));
                let other = builder.select(negative, minus_one, zero);
                builder.select(positive, one, other)
            }
            (M::CountOneBits, Type::Int, []) => count_ones(builder, a),
            (M::CountTrailingZeros, Type::Int, []) => {
                let (below, inverse) =
                    (builder.with_int(Op::IntSubtract, a, 1), builder.with_int(Op::Xor, a, u32::MAX));
                let trailing = builder.binary(Op::And, below, inverse);
                count_ones(builder, trailing)
            }
            (M::CountLeadingZeros, Type::Int, []) => {
                let smeared = [1, 2, 4, 8, 16].iter().fold(a, |bits, &count| {
                    let shifted = builder.with_int(Op::ShiftRight, bits, count);
                    builder.binary(Op::Or, bits, shifted)
                });
                let leading = builder.with_int(Op::Xor, smeared, u32::MAX);
                count_ones(builder, leading)
            }
            _ => return Err(unsupported(format!("the WGSL function `{function:?}` of a {kind:?}"))),
        };
        Ok(Item::Scalar(value, kind))
    }

    pub(super) fn convert(&mut self, (a, from): Operand, to: Kind) -> Result<Value> {
        let builder = &mut self.flow.builder;
        Ok(match (from.ty(), to.ty()) {
            (Type::Bool, Type::Int) => {
                let one = builder.int(1);
                builder.select(a, one, NONE)
            }
            (Type::Bool, Type::Real) => {
                let (one, zero) = (builder.real(1.0), builder.real(0.0));
                builder.select(a, one, zero)
            }
            _ if to == Kind::Narrow && from != to => return Err(narrow()),
            (Type::Int, Type::Bool) => self.opposite(BinaryOperator::Equal, (a, from), (NONE, from))?.0,
            (Type::Real, Type::Bool) => builder.with_real(Op::NotEqual, a, 0.0),
            (Type::Int, Type::Real) => to_real(builder, (a, from)),
            (Type::Real, Type::Int) => to_int(builder, a, to),
            _ => a,
        })
    }

    pub(super) fn bitcast(&mut self, (a, from): Operand, to: Kind) -> Result<Value> {
        let builder = &mut self.flow.builder;
        if from.ty() == to.ty() {
            Ok(a)
        } else if builder.precision == Precision::F32 {
            Ok(builder.apply(Op::Copy, [a, NONE, NONE], to.ty()))
        } else {
            Err(unsupported("`bitcast` of a float in an f64 kernel"))
        }
    }
}

/// An integer whose unsigned order is the operand's order. Applied twice, it gives the operand back.
fn ordered(builder: &mut Builder, (a, kind): Operand) -> Value {
    if kind == Kind::Signed { builder.with_int(Op::Xor, a, SIGN) } else { a }
}

fn extreme(builder: &mut Builder, function: MathFunction, left: Operand, right: Operand) -> Value {
    let least = function == MathFunction::Min;
    if left.1 == Kind::Real {
        return builder.binary(if least { Op::Minimum } else { Op::Maximum }, left.0, right.0);
    }
    let (a, b) = (ordered(builder, left), ordered(builder, right));
    let value = builder.binary(if least { Op::IntMinimum } else { Op::IntMaximum }, a, b);
    ordered(builder, (value, left.1))
}

/// All ones for a negative integer, and zero otherwise.
fn sign_mask(builder: &mut Builder, (a, kind): Operand) -> Value {
    if kind == Kind::Unsigned {
        return NONE;
    }
    let bit = builder.with_int(Op::ShiftRight, a, 31);
    builder.binary(Op::IntSubtract, NONE, bit)
}

/// `-a` where `sign` is all ones.
fn signed(builder: &mut Builder, a: Value, sign: Value) -> Value {
    let flipped = builder.binary(Op::Xor, a, sign);
    builder.binary(Op::IntSubtract, flipped, sign)
}

fn magnitude(builder: &mut Builder, operand: Operand) -> Value {
    let sign = sign_mask(builder, operand);
    signed(builder, operand.0, sign)
}

/// WGSL divides by one instead of by zero.
fn divisor(builder: &mut Builder, operand: Operand) -> Value {
    let size = magnitude(builder, operand);
    builder.with_int(Op::IntMaximum, size, 1)
}

fn divide(builder: &mut Builder, left: Operand, right: Operand) -> Value {
    let (a, b) = (magnitude(builder, left), divisor(builder, right));
    let quotient = builder.binary(Op::IntDivide, a, b);
    let signs = builder.binary(Op::Xor, left.0, right.0);
    let sign = sign_mask(builder, (signs, left.1));
    signed(builder, quotient, sign)
}

fn remainder(builder: &mut Builder, left: Operand, right: Operand) -> Value {
    let (a, b) = (magnitude(builder, left), divisor(builder, right));
    let rest = match builder.program.constant(b) {
        Some(b) if b.is_power_of_two() => builder.with_int(Op::And, a, b as u32 - 1),
        _ => {
            let quotient = builder.binary(Op::IntDivide, a, b);
            let whole = builder.binary(Op::IntMultiply, quotient, b);
            builder.binary(Op::IntSubtract, a, whole)
        }
    };
    let sign = sign_mask(builder, left);
    signed(builder, rest, sign)
}

fn count_ones(builder: &mut Builder, a: Value) -> Value {
    let steps = [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0f0f_0f0f), (8, 0x00ff_00ff), (16, 0x0000_ffff)];
    steps.iter().fold(a, |counts, &(width, mask)| {
        let shifted = builder.with_int(Op::ShiftRight, counts, width);
        let (low, high) = (builder.with_int(Op::And, counts, mask), builder.with_int(Op::And, shifted, mask));
        builder.binary(Op::IntAdd, low, high)
    })
}

fn to_real(builder: &mut Builder, (a, kind): Operand) -> Value {
    if builder.precision == Precision::F64 {
        let (unsigned, magic) = (ordered(builder, (a, kind)), builder.real(TWO_TO_52));
        let shifted = builder.apply(Op::Or, [magic, unsigned, NONE], Type::Real);
        return builder.with_real(
            Op::Subtract,
            shifted,
            TWO_TO_52 + if kind == Kind::Signed { SIGN.into() } else { 0.0 },
        );
    }
    if kind == Kind::Signed || builder.bound(a) < SIGN {
        return builder.apply(Op::ToReal, [a, NONE, NONE], Type::Real);
    }
    let halves = [builder.with_int(Op::ShiftRight, a, 16), builder.with_int(Op::And, a, 0xffff)];
    let [high, low] = halves.map(|half| to_real(builder, (half, Kind::Signed)));
    let scale = builder.real(65536.0);
    builder.apply(Op::MultiplyAdd, [high, scale, low], Type::Real)
}

/// Rounds towards zero and saturates. NaN gives the least integer.
fn to_int(builder: &mut Builder, a: Value, kind: Kind) -> Value {
    let (low, limit) =
        if kind == Kind::Signed { (-f64::from(SIGN), f64::from(SIGN)) } else { (0.0, 2.0 * f64::from(SIGN)) };
    let double = builder.precision == Precision::F64;
    let raised = builder.with_real(Op::Maximum, a, low);
    let held =
        builder.with_real(Op::Minimum, raised, if double { limit - 1.0 } else { (limit as f32).next_down().into() });
    if double {
        let whole = builder.unary(Op::Truncate, held);
        let (shifted, low_bits) = (builder.with_real(Op::Add, whole, 1.5 * TWO_TO_52), builder.int(u32::MAX));
        return builder.apply(Op::And, [shifted, low_bits, NONE], Type::Int);
    }
    let small = builder.with_real(Op::Less, held, SIGN.into());
    let wrapped = builder.with_real(Op::Subtract, held, limit);
    let fitting = if kind == Kind::Signed { held } else { builder.select(small, held, wrapped) };
    builder.apply(Op::ToInt, [fitting, NONE, NONE], Type::Int)
}
