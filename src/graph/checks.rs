//! Conditions that a computation must meet, each with the reason that its failure is reported by.
//!
//! Checks are kept in the order in which they are made, since only the first to fail counts: an index that is out of
//! range after a rejection is no error.

use super::builder::{self, Builder};
use super::range::is_implied;
use super::{Binary, Graph, Op, Real, Unary, select};

const CHAIN_SITE: u32 = 0x6661_696c;
/// Later checks at one site share this ordinal. With it a [`Reason`] still fits the digits of an f64.
const LAST_ORDINAL: u32 = u16::MAX as u32;

/// What follows when a check fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// The point has zero density.
    #[default]
    Rejection,
    /// The point may have a density, but we cannot compute it.
    Limit,
    /// The program is wrong.
    Error,
}

/// Names a check, in a way that is the same whenever the program is traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reason {
    /// The tracer's context.
    pub site: u32,
    /// How many checks were made there before it.
    ordinal: u32,
    /// What follows from its failure.
    pub severity: Severity,
}

impl Reason {
    /// The reason for a check that is about to be made.
    pub fn next(severity: Severity) -> Self {
        Self { site: builder::context(), ordinal: builder::count_check().min(LAST_ORDINAL), severity }
    }

    /// As a number that is not zero. It is negative unless it is a rejection, which is all that survives in f32.
    fn code(self) -> f64 {
        let place = u64::from(self.site) << 16 | u64::from(self.ordinal);
        let size = (2 * place + 1 + u64::from(self.severity == Severity::Error)) as f64;
        if self.severity == Severity::Rejection { size } else { -size }
    }

    /// The reason that a kernel in f64 gave, unless it gave zero.
    pub fn of_code(code: f64) -> Option<Self> {
        let bits = (code.abs() as u64).checked_sub(1)?;
        let severity = match bits & 1 {
            1 => Severity::Error,
            _ if code < 0.0 => Severity::Limit,
            _ => Severity::Rejection,
        };
        Some(Self { site: (bits >> 17) as u32, ordinal: (bits >> 1) as u32 & LAST_ORDINAL, severity })
    }
}

/// A condition, and the code of its [`Reason`].
#[derive(Clone, Copy)]
pub struct Check {
    /// What must hold.
    pub holds: Real,
    /// It is a node where the check stands for those inside a loop.
    pub code: Real,
}

/// The code of the first check that fails, or zero.
#[track_caller]
pub fn first_failure(checks: &[Check]) -> Real {
    let mut code = Real::ZERO;
    for check in checks.iter().rev() {
        code = select(check.holds, code, check.code);
    }
    code
}

/// Marks the results invalid wherever the condition fails. It is free when the operands' ranges imply it.
pub fn require(condition: Real, reason: Reason) {
    if add(condition, reason.code().into()) {
        builder::with(|builder| builder.graph.gravest = builder.graph.gravest.max(reason.severity));
    }
}

/// Forgets the checks made so far.
pub fn forget_checks() {
    builder::with(|builder| builder.take_checks(0));
}

/// Requires a result of [`holding_checks`] to be zero.
pub(super) fn require_no_failure(code: Real) {
    add(code.equals(0.0), code);
}

/// Says whether the check was needed.
fn add(condition: Real, code: Real) -> bool {
    if let Some((Op::Binary(Binary::And), [left, right])) = condition.definition() {
        return add(left, code) | add(right, code);
    }
    !is_implied(condition) && builder::with(|builder| builder.add_check(condition, code))
}

/// Runs a closure, and returns with its result the code of the first check that failed there. Its checks are not kept.
pub(super) fn holding_checks<T>(closure: impl FnOnce() -> T) -> (T, Real) {
    let count = builder::with(|builder| builder.graph.checks.len());
    let result = closure();
    let checks = builder::with(|builder| builder.take_checks(count));
    (result, first_failure(&checks))
}

impl Builder {
    pub(super) fn add_check(&mut self, condition: Real, code: Real) -> bool {
        let is_needed = match condition.node() {
            Some(node) => !self.notes[node].required,
            None => condition.is(0.0) && self.recording,
        };
        if is_needed {
            condition.node().into_iter().for_each(|node| self.notes[node].required = true);
            let check = self.graph.operand(condition);
            self.graph.checks.push(check);
            self.graph.codes.push(code);
        }
        is_needed
    }

    /// Removes and returns the checks made since there were `count`.
    pub(super) fn take_checks(&mut self, count: usize) -> Vec<Check> {
        let taken: Vec<_> = (count..self.graph.checks.len()).map(|at| self.graph.check(at)).collect();
        self.graph.checks.truncate(count);
        self.graph.codes.truncate(count);
        taken.iter().filter_map(|check| check.holds.node()).for_each(|node| self.notes[node].required = false);
        taken
    }
}

impl Graph {
    /// The check at this position.
    pub fn check(&self, at: usize) -> Check {
        Check { holds: self.real(self.checks[at]), code: self.codes[at] }
    }

    /// Rejects every point.
    pub fn reject_all(&mut self) {
        let never = self.operand(Real::ZERO);
        self.checks.push(never);
        self.codes.push(Real::ONE);
    }

    /// Forgets the checks.
    pub fn drop_checks(&mut self) {
        self.checks.clear();
        self.codes.clear();
        self.gravest = Severity::Rejection;
    }

    /// Makes the code of the first failure the only output, in place of the checks.
    pub fn into_first_failure(mut self) -> Self {
        let code = self.chain(self.checks.len());
        self.outputs = vec![self.operand(code)];
        self.drop_checks();
        self
    }

    /// Adds a check that tells the kernel the code of the first failure, if that may be graver than a rejection.
    pub fn report_faults(&mut self) {
        let Some(last) = self.codes.iter().rposition(|code| code.known().is_none_or(|code| code < 0.0)) else { return };
        let code = self.chain(last + 1);
        let report = self.push(Op::Unary(Unary::Report), !CHAIN_SITE, &[code]);
        let report = self.operand(report);
        self.checks.push(report);
        self.codes.push(code);
    }

    /// [`first_failure`] of the first `count` checks, in a graph that is no longer being recorded.
    fn chain(&mut self, count: usize) -> Real {
        (0..count).rev().fold(Real::ZERO, |later, at| {
            let Check { holds, code } = self.check(at);
            self.push(Op::Select, CHAIN_SITE, &[holds, later, code])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_survives_as_its_code() {
        for severity in [Severity::Rejection, Severity::Limit, Severity::Error] {
            for (site, ordinal) in [(0, 0), (u32::MAX, LAST_ORDINAL), (12345, 7)] {
                let reason = Reason { site, ordinal, severity };
                assert_eq!(Reason::of_code(reason.code()), Some(reason));
                assert_eq!((reason.code() as f32) < 0.0, severity != Severity::Rejection);
            }
        }
        assert_eq!(Reason::of_code(0.0), None);
    }
}
