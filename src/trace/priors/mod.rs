//! Whether a program's prior is proper, and what makes it integrate to one.
//!
//! Stan does not tell the prior from the likelihood, so we go by each density's outcome. If every parameter is the
//! outcome of one of the library's densities, and none depends on itself, the prior's mass is the product of what each
//! density gives to its parameter's declared space. Any other term is taken as it stands, and reported.

mod ledger;
mod mass;
mod reading;

pub use ledger::Ledger;

use super::library::Host;
use super::{Failure, Result};
use crate::graph::{Graph, Real};
use crate::stan::ast::Structure;
use ledger::{Space, Unknown};
use mass::{Mass, Scales, volume};
use reading::Reading;

/// Logarithms of masses that differ by less than this are the same.
const TOLERANCE: f64 = 1e-6;

/// What is known of a prior's mass. Each list names a variable at most once.
#[derive(Clone, Debug, Default)]
pub struct Normalisation {
    /// What must be added to the log density, with all its constants, for the prior to integrate to one.
    pub correction: f64,
    /// The parameters whose prior is, or may be, written by hand.
    pub by_hand: Vec<String>,
    /// Those whose prior has a mass that is not known, and that the program may have divided by.
    pub unweighed: Vec<String>,
    /// A constant that the program adds, and that may be a part of the correction.
    pub loose_constant: Option<f64>,
    /// Whether `reject`, or the bounds of a transformed parameter, may cut the prior off.
    pub may_reject: bool,
}

impl Normalisation {
    /// Reads the `target` of the graph that is being recorded. Fails if there is no evidence, or it would be wrong.
    pub(super) fn of(ledger: &Ledger, target: Real, host: &mut dyn Host) -> Result<Self> {
        let reading = Graph::inspect(|graph| Reading::new(graph, ledger, target));
        let mut found = Self::default();
        let mut improper = Vec::new();
        // The logarithms of the masses of the priors that are stated, and of the flat ones that are implied.
        let mut stated = 0.0;
        let mut implied = 0.0;
        for (at, unknown) in ledger.unknowns.iter().enumerate() {
            let priors: Vec<_> = reading.priors_of[at].iter().map(|&prior| &reading.priors[prior]).collect();
            let is_repeated = priors.len() > unknown.scalars.len();
            let is_by_hand = reading.is_by_hand[at] || is_repeated;
            if is_by_hand {
                list(&mut found.by_hand, unknown);
            }
            let is_direction = matches!(unknown.space, Space::Structured(Structure::UnitVector));
            let is_scale =
                matches!(unknown.space, Space::Interval([lower, upper]) if lower.is(0.0) && upper.is(f64::INFINITY));
            let (mass, total) = match priors[..] {
                _ if is_repeated => continue,
                [] if is_scale && reading.is_only_raised[at] => (Mass::Infinite, &mut implied),
                [] if is_by_hand && !is_direction => continue,
                [] => (volume(unknown), &mut implied),
                _ if reading.circular == Some(at) => (Mass::Unknown, &mut stated),
                _ => (Scales(host).weigh(unknown, &priors), &mut stated),
            };
            match mass {
                Mass::Log(mass) => *total += mass,
                Mass::Infinite => list(&mut improper, unknown),
                Mass::Unknown => list(&mut found.unweighed, unknown),
            }
        }
        let has_constant = reading.constant.abs() > TOLERANCE;
        let may_divide = has_constant || ledger.has_tails || !found.by_hand.is_empty();
        refuse(&improper, if may_divide { &[] } else { &found.unweighed }, reading.drops_unevenly)?;

        // Some programs, such as those that brms writes, divide by the masses themselves.
        let is_divided_by = |mass: f64| has_constant && (reading.constant + mass).abs() < TOLERANCE;
        found.correction = match stated + implied {
            all if is_divided_by(all) => 0.0,
            _ if is_divided_by(stated) => -implied,
            all => {
                found.loose_constant = (has_constant && all.abs() > TOLERANCE).then_some(reading.constant);
                -all
            }
        };
        Ok(found)
    }
}

/// Adds an unknown's name, unless the last is of the same variable.
fn list(names: &mut Vec<String>, unknown: &Unknown) {
    let variable = unknown.name.split('[').next();
    if names.last().is_none_or(|last| last.split('[').next() != variable) {
        names.push(unknown.name.clone());
    }
}

fn refuse(improper: &[String], unweighed: &[String], drops_unevenly: bool) -> Result<()> {
    let reason = if !improper.is_empty() {
        format!(
            "the prior of `{}` is improper; give each parameter a proper prior, or both bounds",
            improper.join("`, `")
        )
    } else if !unweighed.is_empty() {
        format!(
            "the prior of `{}` does not integrate to 1 over what is declared, and its mass cannot be worked out; write \
             the truncation as `T[lower, upper]`, or subtract the log of the mass from the target",
            unweighed.join("`, `")
        )
    } else if drops_unevenly {
        "`~` or `_lupdf` drops constants under a branch on a parameter, or in a mixture, which changes the posterior; \
         write `target +=` with `_lpdf` there"
            .into()
    } else {
        return Ok(());
    };
    Err(Failure::unsupported(format!("cannot estimate the evidence: {reason}")))
}
