//! Which nodes take some values with positive probability, as ints and all that is computed from them do.
//!
//! Rounding a continuous number differently changes a comparison almost nowhere. Rounding an atom differently, as in
//! `k / 10.0 > 0.3`, changes it for a whole value of `k`. So the graph notes what arithmetic its atoms need.

use super::builder::{self, Builder};
use super::{Binary, Op, Real, Unary};

/// Whole numbers up to this size, and their quotients, are exact in f32 on any device.
const SMALL: f64 = 2_097_152.0;
/// Numbers that differ by this share of their size stay apart on any device.
const CLEAR_GAP: f64 = 1e-4;

pub(super) const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// What a kernel must compute in for its comparisons and roundings to come out as the interpreter's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arithmetic {
    /// Either precision, on any device.
    #[default]
    Any,
    /// f64.
    Double,
    /// f64 on the CPU, whose division and functions are the host's own.
    Host,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Spread {
    /// It has no atoms.
    #[default]
    Continuous,
    /// It may have some, as `fmax(x, 0)` does.
    Mixed,
    /// It has nothing else.
    Discrete,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Atoms {
    pub spread: Spread,
    /// Whether it is discrete and all its values are whole.
    pub whole: bool,
    /// What gives its atoms the interpreter's values.
    needs: Arithmetic,
}

impl Atoms {
    const WHOLE: Self = Self { spread: Spread::Discrete, whole: true, needs: Arithmetic::Any };

    pub fn of(value: f64) -> Self {
        let needs = if f64::from(value as f32) == value { Arithmetic::Any } else { Arithmetic::Double };
        Self { spread: Spread::Discrete, whole: value == value.floor(), needs }
    }

    /// Of data that also have this value.
    pub fn with(self, value: f64) -> Self {
        if self.whole || self.needs == Arithmetic::Any { self.and(Self::of(value)) } else { self }
    }

    /// Of a choice between the two.
    fn or(self, other: Self) -> Self {
        let spread = if self.spread == other.spread { self.spread } else { Spread::Mixed };
        Self { spread, ..self.and(other) }
    }

    /// Of a function of the two, but for its own rounding.
    fn and(self, other: Self) -> Self {
        Self {
            spread: self.spread.min(other.spread),
            whole: self.whole && other.whole,
            needs: self.needs.max(other.needs),
        }
    }
}

impl Builder {
    pub(super) fn atoms(&self, real: Real) -> Atoms {
        real.known().map_or_else(|| self.notes[real.index() as usize].atoms, Atoms::of)
    }

    /// The least and the greatest value of a discrete number, or infinities.
    pub(super) fn bounds(&self, real: Real) -> [f64; 2] {
        match real.node() {
            None => [real.known().unwrap_or_default(); 2],
            Some(node) if self.graph.nodes[node].op.is_condition() => [0.0, 1.0],
            Some(node) if self.notes[node].atoms.spread != Spread::Discrete => UNBOUNDED,
            Some(_) => self.bounds.get(&real.index()).copied().unwrap_or(UNBOUNDED),
        }
    }

    /// The atoms of a node with these operands, and its bounds if it is discrete.
    pub(super) fn infer_atoms(&self, op: Op, operands: &[Real]) -> (Atoms, [f64; 2]) {
        use {Binary::*, Unary::*};
        let choice = |choices: &[Real]| choices.iter().map(|&x| self.atoms(x)).reduce(Atoms::or).unwrap_or_default();
        let relaxed = op.relaxed();
        let atoms = match (relaxed, operands) {
            (op, _) if op.is_condition() => return (Atoms::WHOLE, UNBOUNDED),
            (Op::Input(_) | Op::Random | Op::Placeholder | Op::Column(_), _) => Atoms::default(),
            (Op::Unary(Floor), _) => Atoms::WHOLE,
            (Op::Select | Op::Lookup, [_, choices @ ..]) | (Op::Pack | Op::Binary(Min | Max), choices) => {
                choice(choices)
            }
            (Op::Gather | Op::Partial | Op::Unary(Copy | Detach | Neg | Abs), &[source, ..]) => self.atoms(source),
            _ => return self.infer_function(relaxed, operands),
        };
        (atoms, if atoms.spread == Spread::Discrete { self.infer_bounds(relaxed, operands) } else { UNBOUNDED })
    }

    fn infer_function(&self, op: Op, operands: &[Real]) -> (Atoms, [f64; 2]) {
        use Binary::{Add, Mul, Sub};
        if operands.iter().any(|x| x.node().is_some_and(|node| self.notes[node].atoms.spread == Spread::Continuous)) {
            return (Atoms::default(), UNBOUNDED);
        }
        let atoms = operands.iter().fold(Atoms::WHOLE, |all, &x| all.and(self.atoms(x)));
        if !matches!(op, Op::Binary(Add | Sub | Mul) | Op::Unary(Unary::Square) | Op::Sum) {
            return (Atoms { whole: false, needs: Arithmetic::Host, ..atoms }, UNBOUNDED);
        }
        let bounds = self.infer_bounds(op, operands);
        let own = if atoms.whole && are_small(bounds) { Arithmetic::Any } else { Arithmetic::Double };
        (Atoms { needs: atoms.needs.max(own), ..atoms }, bounds)
    }

    fn infer_bounds(&self, op: Op, operands: &[Real]) -> [f64; 2] {
        use Binary::{Add, Max, Min, Mul, Sub};
        let of = |at: usize| self.bounds(operands[at]);
        match op {
            Op::Gather | Op::Partial | Op::Unary(Unary::Copy | Unary::Detach) => of(0),
            Op::Unary(Unary::Floor) => of(0).map(f64::floor),
            Op::Unary(Unary::Neg) => corners(Sub, [0.0; 2], of(0)),
            Op::Unary(Unary::Abs) => hull([0.0].into_iter().chain(of(0).map(f64::abs))),
            Op::Unary(Unary::Square) => hull([0.0].into_iter().chain(of(0).map(|x| x * x))),
            Op::Binary(op @ (Add | Sub | Mul | Min | Max)) => corners(op, of(0), of(1)),
            Op::Select | Op::Lookup => hull((1..operands.len()).flat_map(of)),
            Op::Pack => hull((0..operands.len()).flat_map(of)),
            Op::Sum => (0..operands.len())
                .step_by(2)
                .fold([0.0; 2], |total, at| corners(Add, total, corners(Mul, of(at), of(at + 1)))),
            _ => UNBOUNDED,
        }
    }

    /// Notes what a comparison or a rounding needs, for its outcome to be the interpreter's.
    pub(super) fn note_decision(&mut self, op: Op, operands: &[Real]) {
        match (op, operands) {
            (Op::Binary(Binary::Less | Binary::LessEqual | Binary::Equal), &[x, y])
                if !self.are_apart(x, y) && !self.are_apart(y, x) => {}
            (Op::Unary(Unary::Floor), _) => {}
            _ => return,
        }
        let atoms = operands.iter().fold(Atoms::WHOLE, |all, &x| all.and(self.atoms(x)));
        if atoms.spread != Spread::Continuous {
            self.graph.needs = self.graph.needs.max(atoms.needs);
        }
    }

    /// Whether no rounding can bring `x` up to `y`, or make a whole `x` of a known `y`.
    fn are_apart(&self, x: Real, y: Real) -> bool {
        let ([_, greatest], [least, _]) = (self.bounds(x), self.bounds(y));
        let atoms = self.atoms(x);
        let is_between_wholes = y.known().is_some_and(|y| (y as f32).fract() != 0.0);
        least - greatest > CLEAR_GAP * (least.abs() + greatest.abs())
            || atoms.whole && atoms.needs == Arithmetic::Any && is_between_wholes
    }
}

fn are_small([least, most]: [f64; 2]) -> bool {
    least >= -SMALL && most <= SMALL
}

/// The bounds of an operation that is monotone in each operand.
fn corners(op: Binary, left: [f64; 2], right: [f64; 2]) -> [f64; 2] {
    hull(left.into_iter().flat_map(|x| right.map(|y| op.evaluate(x, y))))
}

fn hull(mut values: impl Iterator<Item = f64>) -> [f64; 2] {
    let widen = |[least, most]: [f64; 2], x: f64| (!x.is_nan()).then(|| [least.min(x), most.max(x)]);
    values.try_fold([f64::INFINITY, f64::NEG_INFINITY], widen).unwrap_or(UNBOUNDED)
}

/// The least and the greatest value of a number that is known or discrete. Otherwise they are infinite.
#[inline]
pub fn bounds(x: Real) -> [f64; 2] {
    x.known().map_or_else(|| builder::with(|builder| builder.bounds(x)), |known| [known; 2])
}

/// Whether a number is known, or a function of ints and conditions alone.
#[inline]
pub fn is_discrete(x: Real) -> bool {
    x.node().is_none_or(|node| builder::with(|builder| builder.notes[node].atoms.spread == Spread::Discrete))
}

/// Notes that a number is an int within these bounds.
#[inline]
pub fn declare_int(x: Real, [least, most]: [f64; 2]) {
    let Some(node) = x.node() else { return };
    builder::with(|builder| {
        let [known_least, known_most] = builder.bounds(x);
        let atoms = &mut builder.notes[node].atoms;
        *atoms = Atoms { needs: atoms.needs, ..Atoms::WHOLE };
        builder.set_bounds(node, [least.max(known_least), most.min(known_most)]);
    });
}

/// Notes that a number may have atoms of which nothing is known, as one that a program's loop carries may.
pub fn declare_unknown(x: Real) {
    let Some(node) = x.node() else { return };
    builder::with(|builder| {
        if matches!(builder.graph.nodes[node].op, Op::Placeholder | Op::Result(_)) {
            builder.notes[node].atoms = Atoms { spread: Spread::Mixed, whole: false, needs: Arithmetic::Double };
        }
    });
}

/// Notes that the kernel must get every digit of an int.
#[inline]
pub fn rely_on_int(x: Real) {
    if x.node().is_some() && !are_small(bounds(x)) {
        builder::with(|builder| builder.graph.needs = builder.graph.needs.max(Arithmetic::Double));
    }
}
