//! Holds the kernels to the interpreter: at points where they report a fault, and at a few of a run's own draws.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::Model;
use super::outputs::{batch_of, end_of};
use super::variables::Unfolded;
use crate::draws::Role;
use crate::error::Result;
use crate::exec::{Device, Precision};
use crate::graph::{Reason, Severity};
use crate::threads::lock;
use crate::trace::{Objection, Randomness};

/// An error of this size in the log density moves no mean by more than this share of its standard deviation.
const DENSITY_TOLERANCE: f64 = 0.01;
/// Kernels and the interpreter add in different orders, so they share about half of f64's digits after cancellation.
const SHARED_DIGITS: f64 = 1e-7;
/// How far a point is moved, relative to its size, to see how much of a difference its rounding explains.
const NUDGE: f64 = 1e-11;
const NUDGES: usize = 8;

/// A number on which a kernel and the interpreter disagree.
#[derive(Clone, Debug, PartialEq)]
pub struct Discrepancy {
    /// The column, or none for the log density.
    pub column: Option<usize>,
    /// The kernel's value.
    pub compiled: f64,
    /// The interpreter's.
    pub interpreted: f64,
}

/// What interpreting one draw showed.
#[derive(Debug)]
pub struct Audit {
    /// The output of `print`, from `transformed parameters` on.
    pub printed: String,
    /// The first disagreement.
    pub discrepancy: Option<Discrepancy>,
}

impl Model {
    /// Whether a check in the density can be worse than a rejection.
    pub(crate) fn can_fault(&self) -> bool {
        self.density.graph().gravest != Severity::Rejection
    }

    /// What is wrong at a point where a kernel reported a fault, if it is at least this grave.
    ///
    /// It may be nothing, since f32 can fail a check that f64 passes.
    #[doc(hidden)]
    pub fn fault_at(&self, position: &[f64], least: Severity) -> Result<Option<Objection>> {
        let make = || batch_of(self.density.graph().clone().into_first_failure(), &self.instance);
        let code = lock(&self.first_failure).get_or_insert_with(make).map(&self.inputs_at(position), &[0])?[1][0];
        let Some(reason) = Reason::of_code(code).filter(|reason| reason.severity >= least) else { return Ok(None) };
        Ok(match self.instance.evaluate(&self.unfold(position, 1)?.points).log_density {
            Err(objection) => Some(objection).filter(|objection| objection.severity >= least),
            // The interpreter has no limit on the passes of a loop.
            Ok(_) if reason.severity == Severity::Limit => Some(self.instance.explain_density(reason)),
            Ok(_) => None,
        })
    }

    /// What `~` and `_lupdf` leave out of the log density, found by interpreting one draw.
    pub(crate) fn dropped_constants(&self, position: &[f64]) -> Result<f64> {
        self.instance.dropped_constants(&self.unfold(position, 1)?.points)
    }

    /// Interprets one draw, given the log density that a kernel of this precision found there.
    #[doc(hidden)]
    pub fn audit(&self, position: &[f64], log_density: f64, precision: Precision, key: u64) -> Result<Audit> {
        let unfolded = self.unfold(position, 1)?;
        let point = &unfolded.points;
        let evaluation = self.instance.evaluate(point);
        let interpreted = match evaluation.log_density {
            Err(objection) if objection.severity == Severity::Error => return Err(objection.into()),
            outcome => outcome.unwrap_or(f64::NEG_INFINITY),
        };
        let of_density = self.audit_density(position, &unfolded, log_density, precision, interpreted)?;
        let of_columns = self.audit_columns(position, point, key)?;
        Ok(Audit {
            printed: evaluation.printed + &of_columns.printed,
            discrepancy: of_density.or(of_columns.discrepancy),
        })
    }

    fn audit_density(
        &self,
        position: &[f64],
        Unfolded { points: point, changes }: &Unfolded,
        log_density: f64,
        precision: Precision,
        interpreted: f64,
    ) -> Result<Option<Discrepancy>> {
        let mut compiled = log_density - changes[0];
        let agrees = |compiled: f64| are_close(compiled, interpreted, DENSITY_TOLERANCE);
        // A solver that also finds derivatives takes other steps, and agrees only to the tolerances that it was given.
        if agrees(compiled) || self.solves_odes() {
            return Ok(None);
        }
        // How far f32 may stray from f64 is for the run's check of precision to say.
        if precision == Precision::F32 {
            compiled = self.evaluate(&Device::cpu(), Precision::F64, position, 1)?.log_density[0] - changes[0];
        }
        let nearby =
            self.nudged(point).map(|point| self.instance.evaluate(&point).log_density.unwrap_or(f64::NEG_INFINITY));
        let is_explained = agrees(compiled) || is_within_spread(compiled, interpreted, nearby);
        Ok((!is_explained).then_some(Discrepancy { column: None, compiled, interpreted }))
    }

    fn solves_odes(&self) -> bool {
        let mut names = self.instance.program().library.iter().map(|function| &function.name);
        names.any(|name| name.starts_with("ode_") || name.starts_with("integrate_ode"))
    }

    fn audit_columns(&self, position: &[f64], point: &[f64], key: u64) -> Result<Audit> {
        let compiled = match self.outputs.is_compiled() {
            true => self.outputs(position, &[key], Role::Generated)?.concat(),
            false => Vec::new(),
        };
        let randomness = self.outputs.randomness(&self.instance, point, key)?;
        let compared = if randomness.is_some() { compiled.len() } else { end_of(&self.instance, Role::Transformed) };
        let randomness = randomness.unwrap_or(Randomness::Seed(key));
        let generated = self.instance.generate(point, vec![randomness.clone()])?.remove(0);
        if let Some(objection) = generated.objection.filter(|objection| objection.severity == Severity::Error) {
            return Err(objection.into());
        }
        let interpreted = generated.columns;
        let mut doubtful: Vec<usize> =
            (0..compared).filter(|&column| !are_close(compiled[column], interpreted[column], SHARED_DIGITS)).collect();
        if !doubtful.is_empty() {
            let points: Vec<f64> = self.nudged(point).flatten().collect();
            let nearby = self.instance.generate(&points, vec![randomness; NUDGES])?;
            doubtful.retain(|&column| {
                let values = nearby.iter().map(|draw| draw.columns[column]);
                !is_within_spread(compiled[column], interpreted[column], values)
            });
        }
        let discrepancy = doubtful.first().map(|&column| Discrepancy {
            column: Some(column),
            compiled: compiled[column],
            interpreted: interpreted[column],
        });
        Ok(Audit { printed: generated.printed, discrepancy })
    }

    /// Points that differ from this one only in their last digits.
    fn nudged(&self, point: &[f64]) -> impl Iterator<Item = Vec<f64>> {
        let mut generator = Pcg64::seed_from_u64(0);
        (0..NUDGES).map(move |_| {
            let mut moved = point.to_vec();
            moved[..self.dimension()].iter_mut().for_each(|x| *x *= 1.0 + generator.random_range(-NUDGE..NUDGE));
            moved
        })
    }
}

/// Whether two numbers agree to within `slack` and their rounding. Infinities and NaN agree with one another, since which
/// of them an overflow gives depends on the order of operations.
fn are_close(first: f64, second: f64, slack: f64) -> bool {
    match (first.is_finite(), second.is_finite()) {
        (true, true) => (first - second).abs() <= slack + SHARED_DIGITS * first.abs().max(second.abs()),
        (first_is_finite, second_is_finite) => first_is_finite == second_is_finite,
    }
}

/// Whether the interpreter's own value moves about as far as the kernel's is from it, between neighbouring points.
fn is_within_spread(compiled: f64, interpreted: f64, mut nearby: impl Iterator<Item = f64>) -> bool {
    const ALLOWANCE: f64 = 10.0;
    let gap = (compiled - interpreted).abs();
    nearby.any(|value| are_close(value, compiled, 0.0) || ALLOWANCE * (value - interpreted).abs() >= gap)
}
