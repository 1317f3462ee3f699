//! A number that is either known or a node, and its arithmetic.

use std::fmt;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Not, Sub, SubAssign};

use super::array::{self, is_datum};
use super::{Binary, Op, Unary, builder, exact, simplify};

/// A known `f64`, or a node of the graph being recorded. A condition is a `Real` that is 0 or 1.
///
/// `==` is identity: the same node, or equal known values. [`Real::equals`] compares at run time.
#[derive(Clone, Copy, Default, bytemuck::TransparentWrapper)]
#[repr(transparent)]
pub struct Real(f64);

/// A node is stored as a NaN with this upper half, which arithmetic never produces.
const NODE_TAG: u64 = 0x7ffd_0000;

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $method:ident => $op:ident,)*) => {$(
        $(#[$doc])*
        #[inline]
        #[track_caller]
        pub fn $method(self) -> Self {
            self.unary(Unary::$op)
        }
    )*};
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $method:ident => $op:ident,)*) => {$(
        $(#[$doc])*
        #[inline]
        #[track_caller]
        pub fn $method(self, other: impl Into<Self>) -> Self {
            self.binary(Binary::$op, other.into())
        }
    )*};
}

impl Real {
    /// Known zero, and false.
    pub const ZERO: Self = Self(0.0);
    /// Known one, and true.
    pub const ONE: Self = Self(1.0);

    /// The node with this index.
    pub fn of_node(index: usize) -> Self {
        Self(f64::from_bits(NODE_TAG << 32 | index as u64))
    }

    /// The value, unless this is a node.
    #[inline]
    pub fn known(self) -> Option<f64> {
        (self.bits() >> 32 != NODE_TAG).then_some(self.0)
    }

    /// The node's index, unless this is known.
    #[inline]
    pub fn node(self) -> Option<usize> {
        (self.bits() >> 32 == NODE_TAG).then_some(self.index() as usize)
    }

    /// Whether this is known to be exactly `value`.
    #[inline]
    pub fn is(self, value: f64) -> bool {
        self.0 == value
    }

    /// Identifies the node or the value, for hashing.
    #[inline]
    pub fn bits(self) -> u64 {
        self.0.to_bits()
    }

    pub(super) fn index(self) -> u32 {
        self.bits() as u32
    }

    /// The operation that made this node, and its first two operands (zero where it has fewer).
    pub fn definition(self) -> Option<(Op, [Self; 2])> {
        let node = self.node()?;
        builder::with(|builder| {
            let graph = &builder.graph;
            let operand = |at| graph.operands(node).get(at).map_or(Self::ZERO, |&operand| graph.real(operand));
            Some((graph.nodes[node].op, [operand(0), operand(1)]))
        })
    }

    /// Applies a primitive.
    #[inline]
    #[track_caller]
    pub fn unary(self, op: Unary) -> Self {
        match self.known() {
            Some(x) => Self(op.evaluate(x)),
            None => self.unary_of_node(op),
        }
    }

    #[track_caller]
    fn unary_of_node(self, op: Unary) -> Self {
        match array::unary(op, self) {
            Some(array) => array,
            None if exact::is_exact() => exact::unary(op, self),
            None => simplify::unary(op, self),
        }
    }

    /// Applies a primitive.
    #[inline]
    #[track_caller]
    pub fn binary(self, op: Binary, other: Self) -> Self {
        match (self.known(), other.known()) {
            (Some(x), Some(y)) => Self(op.evaluate(x, y)),
            _ => self.binary_of_node(op, other),
        }
    }

    #[track_caller]
    fn binary_of_node(self, op: Binary, other: Self) -> Self {
        match () {
            () if is_datum(self) && is_datum(other) => {
                array::fold(Op::Binary(op), [self, other], move |[x, y]| op.evaluate(x, y))
            }
            () if exact::is_exact() => exact::binary(op, self, other),
            () => simplify::binary(op, self, other),
        }
    }

    unary_methods! {
        /// 1 / x.
        recip => Recip,
        /// x².
        square => Square,
        /// The square root.
        sqrt => Sqrt,
        /// The absolute value.
        abs => Abs,
        /// The greatest integer not above x.
        floor => Floor,
        /// eˣ.
        exp => Exp,
        /// eˣ - 1.
        expm1 => Expm1,
        /// The natural logarithm.
        ln => Log,
        /// log(1 + x).
        log1p => Log1p,
        /// log(1 + eˣ).
        log1p_exp => Log1pExp,
        /// 1 / (1 + e⁻ˣ).
        inv_logit => InvLogit,
        /// The hyperbolic tangent.
        tanh => Tanh,
        /// The sine.
        sin => Sin,
        /// The cosine.
        cos => Cos,
        /// The arc tangent.
        atan => Atan,
        /// The same value, with no derivative.
        detach => Detach,
        /// Whether x is NaN.
        is_nan => IsNan,
        /// Whether x is neither infinite nor NaN.
        is_finite => IsFinite,
    }

    binary_methods! {
        /// xʸ.
        pow => Pow,
        /// The lesser. With a NaN the result depends on the device.
        min => Min,
        /// The greater. With a NaN the result depends on the device.
        max => Max,
        /// Whether x < y.
        lt => Less,
        /// Whether x ≤ y.
        le => LessEqual,
        /// Whether x = y.
        equals => Equal,
        /// Whether both conditions hold.
        and => And,
        /// Whether either condition holds.
        or => Or,
    }

    /// Whether x > y.
    #[track_caller]
    pub fn gt(self, other: impl Into<Self>) -> Self {
        other.into().lt(self)
    }

    /// Whether x ≥ y.
    #[track_caller]
    pub fn ge(self, other: impl Into<Self>) -> Self {
        other.into().le(self)
    }

    /// log(1 - x).
    #[track_caller]
    pub fn log1m(self) -> Self {
        (-self).log1p()
    }

    /// The product, simplified when either side is a known 0 or 1. For structural constants, not for data.
    #[track_caller]
    pub fn scale(self, factor: impl Into<Self>) -> Self {
        match factor.into() {
            factor if factor.is(0.0) || self.is(0.0) => Self::ZERO,
            factor if factor.is(1.0) => self,
            factor if self.is(1.0) => factor,
            factor => self * factor,
        }
    }

    /// This value, with the given `(argument, partial derivative)` pairs in place of its own derivative.
    #[track_caller]
    pub fn with_partials(self, partials: &[(Self, Self)]) -> Self {
        let mut value = self.detach();
        for &(argument, partial) in partials.iter().filter(|&&(argument, _)| !is_datum(argument)) {
            value = builder::push(Op::Partial, &[value, argument, partial]);
        }
        value
    }
}

/// `yes` where the condition is not zero, and `no` elsewhere. The other side contributes no value, NaN or gradient.
#[track_caller]
pub fn select(condition: Real, yes: impl Into<Real>, no: impl Into<Real>) -> Real {
    let (yes, no) = (yes.into(), no.into());
    match condition.known() {
        Some(0.0) => no,
        Some(_) => yes,
        None if yes.bits() == no.bits() => yes,
        None if is_datum(condition) => select(condition.equals(0.0), no, yes),
        None => builder::push(Op::Select, &[condition, yes, no]),
    }
}

impl From<f64> for Real {
    #[inline]
    fn from(value: f64) -> Self {
        Self(if value.is_nan() { f64::NAN } else { value })
    }
}

impl From<bool> for Real {
    fn from(value: bool) -> Self {
        Self(f64::from(value))
    }
}

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.bits() == other.bits()
    }
}

impl fmt::Debug for Real {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.known() {
            Some(value) => write!(formatter, "{value}"),
            None => write!(formatter, "#{}", self.index()),
        }
    }
}

impl Neg for Real {
    type Output = Self;
    #[inline]
    #[track_caller]
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl Not for Real {
    type Output = Self;
    #[inline]
    #[track_caller]
    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident $assign:ident $assign_method:ident,)*) => {$(
        impl<T: Into<Real>> $op<T> for Real {
            type Output = Real;
            #[inline]
            #[track_caller]
            fn $method(self, other: T) -> Real {
                self.binary(Binary::$op, other.into())
            }
        }

        impl $op<Real> for f64 {
            type Output = Real;
            #[inline]
            #[track_caller]
            fn $method(self, other: Real) -> Real {
                Real::from(self).binary(Binary::$op, other)
            }
        }

        impl<T: Into<Real>> $assign<T> for Real {
            #[inline]
            #[track_caller]
            fn $assign_method(&mut self, other: T) {
                *self = self.binary(Binary::$op, other.into());
            }
        }
    )*};
}

operators! {
    Add add AddAssign add_assign,
    Sub sub SubAssign sub_assign,
    Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign,
}
