//! The verdict: whether draws can be trusted, and if not, which quantity shows it and what to try.
//!
//! It is a function of the draws and the record alone, so it serves stored and combined runs too. With thousands of
//! columns or chains some statistic is always extreme, so a test fails only when it is both significant and material.
//!
//! A test returns a [`Finding`], which is data. [`word`] turns findings into the problems that users read.

mod advice;
mod agreement;
mod edges;
mod finding;
pub mod methods;
mod pooling;
mod single_chains;
mod wording;

use rayon::prelude::*;

pub use finding::{Doubt, Fault, Finding, Kind, Missed};
use finding::{Side, Tail};
pub use pooling::inherit;
pub use wording::word;

use crate::diagnostics::{self, ROUNDING, Summary, greatest, mean, moments, sum_pairs};
use crate::draws::{Column, Draws, Role, Statistic};
use crate::record::Record;
use crate::threads::SERIAL_VALUES;

/// The least ESS at which R-hat, and ESS itself, can be believed, and the R-hat to stay under (Vehtari and others, 2021).
pub const LEAST_ESS: f64 = 400.0;
pub const RHAT_LIMIT: f64 = 1.01;
/// Stan's threshold, after Betancourt (2016).
const LEAST_E_BFMI: f64 = 0.3;
/// An ESS, as a share of the draws, that thousands of independent columns do not fall to by chance.
const SLOW_THINNED: f64 = 0.2;
/// The share of trees at the greatest depth that is worth a warning.
const SATURATION_RATE: f64 = 0.01;

/// The findings, and what the stopping rule needs besides.
pub struct Verdict {
    pub findings: Vec<Finding>,
    /// The least bulk or tail ESS; infinite if no column varies.
    pub least_ess: f64,
    /// Whether the R-hat that decides is within its limit for every column, significantly or not.
    pub rhat_is_low: bool,
    /// Whether superchains differ by more than chance, materially or not.
    pub remembers: bool,
    /// Whether smaller steps would let the chains farther into a heavy tail.
    pub strained: bool,
    /// The draws judged, over all chains.
    pub draws: usize,
}

impl Verdict {
    pub fn warns_of(&self, kind: Kind) -> bool {
        self.findings.iter().any(|finding| finding.fault.kind() == kind)
    }

    pub fn is_fatal(&self, kind: Kind) -> bool {
        self.findings.iter().any(|finding| finding.fatal && finding.fault.kind() == kind)
    }
}

/// A column that varies.
struct Quantity<'a> {
    name: &'a str,
    column: &'a Column,
    values: &'a [f64],
    summary: &'a Summary,
}

impl Quantity<'_> {
    /// A standard deviation that outliers do not inflate.
    fn spread(&self) -> f64 {
        (self.summary.q95 - self.summary.q5) / 3.29
    }

    fn ess(&self) -> f64 {
        self.summary.ess_bulk.min(self.summary.ess_tail)
    }

    fn tail(&self, side: Side) -> Tail {
        Tail { column: self.name.into(), side }
    }
}

/// What the tests look at.
struct Evidence<'a> {
    draws: &'a Draws,
    record: &'a Record,
    e_bfmi: f64,
    /// The parameters come first.
    quantities: Vec<Quantity<'a>>,
    /// Derived columns of which only a sample is held.
    thinned: Vec<Quantity<'a>>,
}

impl Evidence<'_> {
    /// The transitions of each chain that its draws span.
    fn transitions(&self) -> usize {
        self.record.iterations.max(self.draws.len())
    }

    /// The continuous parameters, or in a file that does not tell them from other columns, all of those.
    fn parameters(&self) -> impl Iterator<Item = &Quantity<'_>> + Clone {
        let parameters = self.quantities.iter().take_while(|quantity| quantity.column.role == Role::Parameter);
        parameters.filter(|quantity| !quantity.column.integer && quantity.summary.non_finite == 0)
    }

    /// Each of those parameters with what `measure` finds in its draws.
    fn measure<T: Send>(&self, measure: impl Fn(&Quantity) -> T + Sync) -> Vec<(&Quantity<'_>, T)> {
        let fewest = SERIAL_VALUES.div_ceil(self.draws.len().max(1) * self.draws.chains);
        let parameters = Vec::from_iter(self.parameters()).into_par_iter().with_min_len(fewest);
        parameters.map(|quantity| (quantity, measure(quantity))).collect()
    }
}

/// Judges the leading columns, those that have a summary. Those that `draws` lacks are in `thinned`.
pub fn examine(
    columns: &[Column],
    draws: &Draws,
    thinned: Option<&Draws>,
    summary: &[Summary],
    record: &Record,
) -> Verdict {
    let vectors = draws.columns.iter().chain(thinned.iter().flat_map(|thinned| &thinned.columns));
    let all = columns.iter().zip(vectors).zip(summary);
    let mut all = all.map(|((column, values), summary)| Quantity { name: &column.name, column, values, summary });
    let varies = |quantity: &Quantity| !is_constant(quantity.column, quantity.summary);
    let quantities = all.by_ref().take(draws.columns.len()).filter(varies).collect();
    let e_bfmi = e_bfmi(columns, draws, record);
    let evidence = Evidence { draws, record, e_bfmi, quantities, thinned: all.filter(varies).collect() };
    let rhat = agreement::rhat(&evidence);
    let rhat_is_low = rhat.is_none();
    let (ess, least_ess) = ess(&evidence);
    let suspects = edges::suspects(&evidence);
    let remembered = agreement::remembered(&evidence);
    let found = [
        not_finite(&evidence),
        frozen(&evidence, columns, summary),
        single_chains::modes(&evidence),
        single_chains::stuck(&evidence),
        edges::funnel(&evidence, &suspects),
        edges::divergences(&evidence),
        rhat,
        agreement::drift(&evidence),
        agreement::lingering(&evidence, &remembered),
        ess,
        tree_depth(&evidence),
        energy(&evidence),
    ];
    Verdict {
        findings: found.into_iter().flatten().collect(),
        least_ess,
        rhat_is_low,
        remembers: !remembered.is_empty(),
        strained: edges::strained(&suspects),
        draws: draws.len() * draws.chains,
    }
}

/// E-BFMI, pooled over chains; NaN for a sampler without momenta.
///
/// Between thinned draws the energy has changed many times, which would flatter it. But a transition changes it by
/// drawing a fresh momentum, so the mean square of that change is known: it is the dimension (Betancourt, 2016).
pub fn e_bfmi(columns: &[Column], draws: &Draws, record: &Record) -> f64 {
    let energies = draws.statistic(Statistic::Energy);
    let dimension = record.inverse_metric.len();
    // Draws of ints change the energy too.
    let has_ints = columns.iter().any(|column| column.role == Role::Parameter && column.integer);
    if !record.has_momentum() {
        f64::NAN
    } else if draws.len() < record.iterations && dimension > 0 && !has_ints {
        dimension as f64 / moments(energies).1
    } else {
        diagnostics::e_bfmi(energies, draws.chains)
    }
}

fn not_finite(evidence: &Evidence) -> Option<Finding> {
    let quantity =
        evidence.quantities.iter().chain(&evidence.thinned).find(|quantity| quantity.summary.non_finite > 0)?;
    let count = quantity.summary.non_finite;
    let fault = Fault::NotFinite { column: quantity.name.into(), count, total: quantity.values.len() };
    Some(Finding { fault, fatal: quantity.column.role == Role::Parameter })
}

/// A constraint can make a column constant, but never leaves fewer that vary than there are free coordinates.
fn frozen(evidence: &Evidence, columns: &[Column], summary: &[Summary]) -> Option<Finding> {
    let is_continuous = |column: &Column| column.role == Role::Parameter && !column.integer;
    let varying = evidence.quantities.iter().filter(|quantity| is_continuous(quantity.column)).count();
    if varying >= evidence.record.inverse_metric.len() {
        return None;
    }
    let still =
        columns.iter().zip(summary).filter(|(column, summary)| is_continuous(column) && is_constant(column, summary));
    // The constants of a constraint are 0 or 1.
    let (column, _) = still.min_by_key(|(_, summary)| summary.mean == 0.0 || summary.mean == 1.0)?;
    Some(Finding { fault: Fault::Frozen { column: column.name.clone() }, fatal: true })
}

fn is_constant(column: &Column, summary: &Summary) -> bool {
    let noise = if column.role == Role::Parameter { 0.0 } else { 1.0 };
    summary.non_finite == 0 && summary.max - summary.min <= ROUNDING * summary.mean.abs().max(noise)
}

fn ess(evidence: &Evidence) -> (Option<Finding>, f64) {
    // A thinned column has no more ESS than draws, so it counts only where its own mixing is at fault.
    let is_slow = |quantity: &&Quantity| {
        let draws = quantity.values.len() as f64;
        draws >= LEAST_ESS && quantity.ess() < SLOW_THINNED * draws
    };
    let judged = evidence.quantities.iter().chain(evidence.thinned.iter().filter(is_slow));
    let worst = greatest(judged.map(|quantity| (quantity, -quantity.ess())));
    let Some((quantity, ess)) = worst.map(|(quantity, score)| (quantity, -score)) else {
        // Either every column is constant, or there are too few draws to have an ESS.
        let total = evidence.draws.len() * evidence.draws.chains;
        let finding = Finding { fault: Fault::TooFewDraws { total }, fatal: true };
        return if evidence.draws.len() < 4 { (Some(finding), 0.0) } else { (None, f64::INFINITY) };
    };
    let fault = Fault::Ess { column: quantity.name.into(), ess, total: quantity.values.len() };
    ((ess < LEAST_ESS).then_some(Finding { fault, fatal: true }), ess)
}

fn tree_depth(evidence: &Evidence) -> Option<Finding> {
    let limit = evidence.record.max_depth;
    let depths = evidence.draws.statistic(Statistic::TreeDepth);
    let share = mean(depths.iter().map(|&depth| f64::from(depth >= f64::from(limit.max(1)))));
    (limit > 0 && share > SATURATION_RATE).then_some(Finding { fault: Fault::TreeDepth { share, limit }, fatal: false })
}

fn energy(evidence: &Evidence) -> Option<Finding> {
    (evidence.e_bfmi < LEAST_E_BFMI).then(|| {
        let energies = evidence.draws.statistic(Statistic::Energy);
        let centre = mean(energies.iter().copied());
        let covariance = |quantity: &Quantity| {
            let Summary { mean, sd, .. } = *quantity.summary;
            sum_pairs(quantity.values, energies, |x, energy| (x - mean) * (energy - centre)).abs() / sd
        };
        let culprit = greatest(evidence.parameters().map(|quantity| (quantity, covariance(quantity))));
        // The trouble with a positive parameter is at small values, if it is a scale.
        let side = |quantity: &Quantity| if quantity.summary.min > 0.0 { Side::Low } else { Side::High };
        let tail = culprit.map(|(quantity, _)| quantity.tail(side(quantity)));
        Finding { fault: Fault::Energy { e_bfmi: evidence.e_bfmi, tail }, fatal: false }
    })
}
