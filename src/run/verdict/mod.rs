//! The verdict: whether draws can be trusted, and if not, which quantity shows it and what to try.
//!
//! It is a function of the draws alone, so it serves stored and combined runs too. With thousands of columns or chains
//! some statistic is always extreme, so a test fails only when it is both significant and material.

mod agreement;
mod apart;
mod edges;

use rayon::prelude::*;

use super::numbers::{greatest, mean};
use crate::diagnostics::{Summary, e_bfmi};
use crate::draws::{Column, Draws, Role, Statistic};
use crate::fit::{Fit, Problem, Record};
use crate::threads::SERIAL_VALUES;

/// The least ESS at which R-hat, and ESS itself, can be believed (Vehtari and others, 2021).
pub(super) const LEAST_ESS: f64 = 400.0;
const LEAST_E_BFMI: f64 = 0.3;
/// The share of trees at the greatest depth that is worth a warning.
const SATURATION_RATE: f64 = 0.01;
/// A derived column that varies by less than this, relatively, is constant but for rounding.
const ROUNDING: f64 = 1e-13;

/// The kinds of problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    NotFinite,
    Modes,
    Stuck,
    Funnel,
    Divergences,
    Rhat,
    Drift,
    Ess,
    TreeDepth,
    Energy,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::NotFinite => "not_finite",
            Self::Modes => "modes",
            Self::Stuck => "stuck",
            Self::Funnel => "funnel",
            Self::Divergences => "divergences",
            Self::Rhat => "rhat",
            Self::Drift => "drift",
            Self::Ess => "ess",
            Self::TreeDepth => "tree_depth",
            Self::Energy => "e_bfmi",
        }
    }

    fn problem(self, fatal: bool, about: Option<&Quantity>, message: String) -> Problem {
        Problem { kind: self.name().into(), fatal, message, column: about.map(|quantity| quantity.name.into()) }
    }
}

/// The problems, and what the stopping rule needs besides.
pub(super) struct Verdict {
    pub problems: Vec<Problem>,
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
        self.problems.iter().any(|problem| problem.kind == kind.name())
    }
    pub fn is_fatal(&self, kind: Kind) -> bool {
        self.problems.iter().any(|problem| problem.fatal && problem.kind == kind.name())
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
}

/// What the tests look at.
struct Evidence<'a> {
    draws: &'a Draws,
    record: &'a Record,
    e_bfmi: f64,
    /// The parameters come first.
    quantities: Vec<Quantity<'a>>,
}

impl Evidence<'_> {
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

/// What casts doubt on a fit's draws, the fatal problems first. [`sample`](super::sample) has already put these in
/// [`Fit::problems`]; this is for fits that were read or combined.
pub fn judge(fit: &Fit) -> Vec<Problem> {
    examine(&fit.source.columns, &fit.draws, &fit.summary, &fit.record).problems
}

/// Judges the leading columns, those that have draws.
pub(super) fn examine(columns: &[Column], draws: &Draws, summary: &[Summary], record: &Record) -> Verdict {
    let all = columns.iter().zip(&draws.columns).zip(summary);
    let all = all.map(|((column, values), summary)| Quantity { name: &column.name, column, values, summary });
    let varies = |quantity: &Quantity| !is_constant(quantity.column, quantity.summary);
    let e_bfmi = e_bfmi(draws.statistic(Statistic::Energy), draws.chains);
    let evidence = Evidence { draws, record, e_bfmi, quantities: all.filter(varies).collect() };
    let (rhat, remembers) = (agreement::rhat(&evidence), agreement::remembers(&evidence));
    let rhat_is_low = rhat.is_none();
    let (ess, least_ess) = ess(&evidence);
    let suspects = edges::suspects(&evidence);
    let found = [
        not_finite(&evidence),
        frozen(&evidence, columns, summary),
        apart::modes(&evidence),
        apart::stuck(&evidence),
        edges::funnel(&evidence, &suspects),
        edges::divergences(&evidence),
        rhat,
        agreement::drift(&evidence),
        ess,
        tree_depth(&evidence),
        energy(&evidence),
    ];
    let mut problems: Vec<Problem> = found.into_iter().flatten().collect();
    problems.sort_by_key(|problem| !problem.fatal);
    edges::advise_once(&mut problems);
    Verdict {
        problems,
        least_ess,
        rhat_is_low,
        remembers,
        strained: edges::strained(&suspects),
        draws: draws.len() * draws.chains,
    }
}

fn not_finite(evidence: &Evidence) -> Option<Problem> {
    let quantity = evidence.quantities.iter().find(|quantity| quantity.summary.non_finite > 0)?;
    let (name, count, total) = (quantity.name, quantity.summary.non_finite, quantity.values.len());
    let fatal = quantity.column.role == Role::Parameter;
    let advice = match fatal {
        true => "The posterior may be improper: give it a proper prior.",
        false => "Check the expression for overflow, and for arguments that a function rejects.",
    };
    let message = format!("`{name}` is infinite or NaN in {count} of {total} draws. {advice}");
    Some(Kind::NotFinite.problem(fatal, Some(quantity), message))
}

/// A constraint can make a column constant, but never leaves fewer that vary than there are free coordinates.
fn frozen(evidence: &Evidence, columns: &[Column], summary: &[Summary]) -> Option<Problem> {
    let is_continuous = |column: &Column| column.role == Role::Parameter && !column.integer;
    let varying = evidence.quantities.iter().filter(|quantity| is_continuous(quantity.column)).count();
    if varying >= evidence.record.inverse_metric.len() {
        return None;
    }
    let still =
        columns.iter().zip(summary).filter(|(column, summary)| is_continuous(column) && is_constant(column, summary));
    // The constants of a constraint are 0 or 1.
    let (column, _) = still.min_by_key(|(_, summary)| summary.mean == 0.0 || summary.mean == 1.0)?;
    let message = format!(
        "`{}` has the same value in every draw. Its spread may be too small beside its size for floating point: shift \
         or rescale it.",
        column.name
    );
    Some(Problem { column: Some(column.name.clone()), ..Kind::Stuck.problem(true, None, message) })
}

fn is_constant(column: &Column, summary: &Summary) -> bool {
    let noise = if column.role == Role::Parameter { 0.0 } else { 1.0 };
    summary.non_finite == 0 && summary.max - summary.min <= ROUNDING * summary.mean.abs().max(noise)
}

fn ess(evidence: &Evidence) -> (Option<Problem>, f64) {
    let total = evidence.draws.len() * evidence.draws.chains;
    let worst = greatest(evidence.quantities.iter().map(|quantity| (quantity, -quantity.ess())));
    let Some((quantity, ess)) = worst.map(|(quantity, score)| (quantity, -score)) else {
        // Either every column is constant, or there are too few draws to have an ESS.
        let problem = Kind::Ess.problem(true, None, format!("{total} draws are too few to judge. Draw more."));
        return if evidence.draws.len() < 4 { (Some(problem), 0.0) } else { (None, f64::INFINITY) };
    };
    let advice = match ess > 0.05 * total as f64 {
        true => "Draw more.",
        false => "The chains mix slowly: draw more, or reparameterise to weaken its dependence on other parameters.",
    };
    let name = quantity.name;
    let message = format!("`{name}` has an ESS of {:.0} from {total} draws, under {LEAST_ESS}. {advice}", ess.floor());
    ((ess < LEAST_ESS).then(|| Kind::Ess.problem(true, Some(quantity), message)), ess)
}

fn tree_depth(evidence: &Evidence) -> Option<Problem> {
    let limit = evidence.record.max_depth;
    let depths = evidence.draws.statistic(Statistic::TreeDepth);
    let rate = mean(depths.iter().map(|&depth| f64::from(depth >= f64::from(limit.max(1)))));
    (limit > 0 && rate > SATURATION_RATE).then(|| {
        let message = format!(
            "{:.0}% of trees reached the greatest depth, {limit}, which costs efficiency but not correctness. Raise \
             --max-depth, or try --metric dense.",
            100.0 * rate
        );
        Kind::TreeDepth.problem(false, None, message)
    })
}

fn energy(evidence: &Evidence) -> Option<Problem> {
    let fraction = evidence.e_bfmi;
    (fraction < LEAST_E_BFMI && evidence.record.sampler != "rwmh").then(|| {
        let energies = evidence.draws.statistic(Statistic::Energy);
        let centre = mean(energies.iter().copied());
        let covariance = |quantity: &Quantity| {
            let Summary { mean, sd, .. } = *quantity.summary;
            super::numbers::sum_pairs(quantity.values, energies, |x, energy| (x - mean) * (energy - centre)).abs() / sd
        };
        let culprit = greatest(evidence.parameters().map(|quantity| (quantity, covariance(quantity))));
        let culprit = culprit.map(|(quantity, _)| quantity);
        let advice = culprit.map(|quantity| {
            format!(
                " It moves most with `{}`.{}",
                quantity.name,
                edges::advice(quantity.name, quantity.summary.min > 0.0)
            )
        });
        let advice = advice.unwrap_or_default();
        let message = format!("E-BFMI is {fraction:.2}, under {LEAST_E_BFMI}: the energy is explored slowly.{advice}");
        Kind::Energy.problem(false, culprit, message)
    })
}
