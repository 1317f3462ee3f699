//! The interpreter is the oracle: it rules on the faults that kernels report, and repeats a few of every run's draws.

use rayon::prelude::*;

use super::Phase;
use crate::ensemble::{Points, Suspect};
use crate::error::Result;
use crate::exec::Precision;
use crate::graph::Severity;
use crate::model::{Audit, Discrepancy, Model};
use crate::verdict::{Fault, Finding};

/// How many draws are interpreted. A miscompiled density is wrong at almost every point, and each draw costs about a
/// third of the time that compiling took.
const AUDITED_DRAWS: usize = 2;
/// How many lines of each draw's `print` output are shown.
const SHOWN_LINES: usize = 100;

/// Fails if the program is in error at one of these points, or if a limit of ours keeps sampling from one.
///
/// Warm-up visits wild points, and need not be exact, so there a limit only rejects.
pub(super) fn rule_on(model: &Model, suspects: &[Suspect], phase: Phase) -> Result<()> {
    for Suspect { position, is_wild } in suspects {
        let least = if phase == Phase::Sampling && !is_wild { Severity::Limit } else { Severity::Error };
        if let Some(objection) = model.fault_at(position, least)? {
            return Err(objection.into());
        }
    }
    Ok(())
}

/// What interpreting a few draws showed.
pub(super) struct Report {
    /// Where a kernel disagreed with the interpreter.
    pub finding: Option<Finding>,
    /// What the program printed.
    pub note: Option<String>,
}

/// Interprets the last draws of the first few chains.
pub(super) fn last_draws(model: &Model, points: &Points, precision: Precision, seed: u64) -> Result<Report> {
    draws(model, points, precision, seed, "last")
}

/// Interprets one draw of each of the first few chains. `which` says which.
pub(super) fn draws(model: &Model, points: &Points, precision: Precision, seed: u64, which: &str) -> Result<Report> {
    let chains = points.log_densities.len();
    let audit = |chain: usize| {
        let position: Vec<f64> = points.positions.iter().skip(chain).step_by(chains).copied().collect();
        let log_density = points.log_densities[chain] + model.density_offset();
        model.audit(&position, log_density, precision, seed.wrapping_add(chain as u64))
    };
    let audits = (0..chains.min(AUDITED_DRAWS)).into_par_iter().map(audit).collect::<Result<Vec<_>>>()?;
    let discrepancy = audits.iter().find_map(|audit| audit.discrepancy.clone());
    let finding = discrepancy.map(|Discrepancy { column, compiled, interpreted }| {
        let column = column.map(|column| model.columns()[column].name.clone());
        Finding { fault: Fault::Miscompiled { column, compiled, interpreted }, fatal: true }
    });
    Ok(Report { finding, note: printed(&audits, which) })
}

fn printed(audits: &[Audit], which: &str) -> Option<String> {
    let mut note = String::from("print runs only where a draw is interpreted");
    for (chain, audit) in (1..).zip(audits) {
        note += &format!("\n  at the {which} draw of chain {chain}:");
        audit.printed.lines().take(SHOWN_LINES).for_each(|line| note.extend(["\n    ", line]));
        if let Some(more @ 1..) = audit.printed.lines().count().checked_sub(SHOWN_LINES) {
            note += &format!("\n    ({more} more lines)");
        }
    }
    audits.iter().any(|audit| !audit.printed.is_empty()).then_some(note)
}
