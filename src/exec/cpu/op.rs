//! The operations of the bytecode, and what each does to one lane.
//!
//! A lane is as wide as a real and has no type. An integer occupies its low 32 bits, with zeros above; true is all
//! ones. [`Op::apply`] is the definition that constant folding and the interpreter use, and that machine code matches
//! bit for bit.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use crate::exec::Precision;

/// The bits of one lane: `u32` for an f32 kernel and `u64` for an f64 one.
pub(super) trait Lane:
    bytemuck::Pod
    + Default
    + Eq
    + Send
    + Sync
    + From<u32>
    + Into<u64>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    type Real: Copy
        + PartialOrd
        + Into<f64>
        + Add<Output = Self::Real>
        + Sub<Output = Self::Real>
        + Mul<Output = Self::Real>
        + Div<Output = Self::Real>
        + Neg<Output = Self::Real>;
    /// The stored bits of a real's mantissa.
    const MANTISSA: u32;

    fn truncate(bits: u64) -> Self;
    fn from_f64(value: f64) -> Self;
    fn from_real(value: Self::Real) -> Self;
    fn real(self) -> Self::Real;
    fn multiply_add(a: Self::Real, b: Self::Real, c: Self::Real) -> Self;
    /// One of the square root and the four roundings.
    fn unary(self, op: Op) -> Self;

    #[inline(always)]
    fn int(self) -> u32 {
        self.into() as u32
    }
}

macro_rules! lane {
    ($bits:ty, $real:ty) => {
        impl Lane for $bits {
            type Real = $real;
            const MANTISSA: u32 = <$real>::MANTISSA_DIGITS - 1;

            #[inline(always)]
            fn truncate(bits: u64) -> Self {
                bits as Self
            }
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                (value as $real).to_bits()
            }
            #[inline(always)]
            fn from_real(value: $real) -> Self {
                value.to_bits()
            }
            #[inline(always)]
            fn real(self) -> $real {
                <$real>::from_bits(self)
            }
            #[inline(always)]
            fn multiply_add(a: $real, b: $real, c: $real) -> Self {
                // MinGW's C library does not always round once.
                let is_mingw = cfg!(all(windows, target_env = "gnu"));
                if is_mingw { libm::Libm::<$real>::fma(a, b, c) } else { a.mul_add(b, c) }.to_bits()
            }
            #[inline(always)]
            fn unary(self, op: Op) -> Self {
                Self::from_real(match op {
                    Op::Round => self.real().round_ties_even(),
                    Op::Floor => self.real().floor(),
                    Op::Ceiling => self.real().ceil(),
                    Op::Truncate => self.real().trunc(),
                    _ => self.real().sqrt(),
                })
            }
        }
    };
}
lane!(u32, f32);
lane!(u64, f64);

/// The lane that holds `value`, widened if need be.
pub(super) fn real_bits(value: f64, precision: Precision) -> u64 {
    match precision {
        Precision::F32 => u32::from_f64(value).into(),
        Precision::F64 => value.to_bits(),
    }
}

/// Hands the list of operations to another macro, so that the interpreter can have one loop for each.
macro_rules! with_ops {
    ($then:ident) => {
        $then! {
            Copy,
            Add, Subtract, Multiply, Divide,
            /// The second operand if either is NaN, as on x86.
            Minimum,
            Maximum,
            /// `a * b + c`, rounded once.
            MultiplyAdd,
            /// `a * b - c`.
            MultiplySubtract,
            /// `c - a * b`.
            SubtractProduct,
            SquareRoot, Round, Floor, Ceiling, Truncate,
            /// `a * 2^b`.
            Scale,
            /// `floor(log2(|a|))`.
            Exponent,
            /// The function of `a` and `b` that the host numbers `c`, a constant; f64 only.
            Host,
            Equal, NotEqual, Less, LessEqual,
            And, Or, Xor,
            /// `!a & b`.
            AndNot,
            /// `if a { b } else { c }`.
            Select,
            IntAdd, IntSubtract, IntMultiply,
            /// Unsigned, and `b` is never zero.
            IntDivide,
            IntMinimum, IntMaximum,
            /// `b` is below 32 in active lanes.
            ShiftLeft,
            ShiftRight, IntEqual, IntLess,
            /// From an `i32`; f32 only.
            ToReal,
            /// To an `i32`, which it must fit; f32 only.
            ToInt,
            /// Shifts the whole lane left by the length of a mantissa.
            IntoExponent,
            /// Shifts it right by the same.
            FromExponent,
        }
    };
}
pub(super) use with_ops;

macro_rules! declare {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A pure operation on up to three lanes `a`, `b` and `c`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(super) enum Op {
            $($(#[$doc])* $name,)*
        }
    };
}
with_ops!(declare);

impl Op {
    pub(super) fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | Multiply | Equal | NotEqual | And | Or | Xor)
            || matches!(self, IntAdd | IntMultiply | IntMinimum | IntMaximum | IntEqual)
    }

    #[inline(always)]
    pub(super) fn apply<L: Lane>(self, a: L, b: L, c: L) -> L {
        let truth = |holds: bool| if holds { !L::default() } else { L::default() };
        let either = |first: bool| if first { a } else { b };
        let (x, y, z) = (a.real(), b.real(), c.real());
        let (i, j) = (a.int(), b.int());
        match self {
            Op::Copy => a,
            Op::Add => L::from_real(x + y),
            Op::Subtract => L::from_real(x - y),
            Op::Multiply => L::from_real(x * y),
            Op::Divide => L::from_real(x / y),
            Op::Minimum => either(x < y),
            Op::Maximum => either(x > y),
            Op::MultiplyAdd => L::multiply_add(x, y, z),
            Op::MultiplySubtract => L::multiply_add(x, y, -z),
            Op::SubtractProduct => L::multiply_add(-x, y, z),
            Op::SquareRoot | Op::Round | Op::Floor | Op::Ceiling | Op::Truncate => a.unary(self),
            Op::Scale => L::from_f64(libm::scalbn(x.into(), y.into() as i32)),
            Op::Exponent => L::from_f64(libm::ilogb(x.into()).into()),
            Op::Host => L::from_f64(crate::graph::on_host(c.int(), x.into(), y.into())),
            Op::Equal => truth(x == y),
            Op::NotEqual => truth(x != y),
            Op::Less => truth(x < y),
            Op::LessEqual => truth(x <= y),
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::AndNot => !a & b,
            Op::Select => (a & b) | (!a & c),
            Op::IntAdd => i.wrapping_add(j).into(),
            Op::IntSubtract => i.wrapping_sub(j).into(),
            Op::IntMultiply => i.wrapping_mul(j).into(),
            Op::IntDivide => (i / j.max(1)).into(),
            Op::IntMinimum => i.min(j).into(),
            Op::IntMaximum => i.max(j).into(),
            Op::ShiftLeft => i.wrapping_shl(j).into(),
            Op::ShiftRight => i.wrapping_shr(j).into(),
            Op::IntEqual => truth(i == j),
            Op::IntLess => truth(i < j),
            Op::ToReal => L::from_f64(f64::from(i as i32)),
            Op::ToInt => (Into::<f64>::into(x) as i32 as u32).into(),
            Op::IntoExponent => a << L::MANTISSA,
            Op::FromExponent => a >> L::MANTISSA,
        }
    }
}
