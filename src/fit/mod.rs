//! The result of a run: its draws, their summary, and the verdict on them.

mod bytes;
mod combine;
mod held;

pub(crate) use held::{Held, Sample};

use crate::diagnostics;
pub use crate::diagnostics::{HISTOGRAM_BINS, Summary};
use crate::draws::keep;
pub use crate::draws::{Column, Draws, Observed, Role, Statistic, Thinned, Variable};
pub use crate::record::{
    Approximation, DeviceUsed, Estimate, Gradients, Labels, Level, Limit, Method, Mode, OtherOptimum, Problem, Record,
    Seconds, Source, Window,
};
use crate::verdict::{self, Finding, methods};

/// Draws from a posterior, with all that is needed to judge them.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The program and its outputs.
    pub source: Source,
    /// How the run went.
    pub record: Record,
    /// The draws after warm-up, of every column that is not `thinned`. If the parameters alone outgrow the memory
    /// allowed, this is every few draws, and a note says so.
    pub draws: Draws,
    /// The last columns, if there was no room for all their draws. A parameter is never among them.
    pub thinned: Option<Thinned>,
    /// One summary for each column.
    pub summary: Vec<Summary>,
    /// What casts doubt on the draws.
    pub problems: Vec<Problem>,
}

/// The draws of one variable, with dimensions (chain, draw, ...) and the last varying fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The size of each dimension.
    pub shape: Vec<usize>,
    /// The elements.
    pub values: Vec<f64>,
}

impl Fit {
    /// Summarises draws. The fit has no problems until it is [judged](Fit::judged).
    pub fn new(source: Source, record: Record, draws: Draws) -> Fit {
        Fit::from_parts(source, record, draws, None)
    }

    pub(crate) fn from_parts(source: Source, mut record: Record, draws: Draws, thinned: Option<Thinned>) -> Fit {
        record.chains = record.chains.max(draws.chains);
        let parts = std::iter::once(&draws).chain(thinned.as_ref().map(|thinned| &thinned.draws));
        let summary = parts.flat_map(|part| summarize(&part.columns, part.chains, &record.superchains)).collect();
        Fit { source, record, draws, thinned, summary, problems: Vec::new() }
    }

    /// The same fit, with the problems that its draws show.
    pub fn judged(self) -> Fit {
        self.judged_with(Vec::new())
    }

    /// Likewise, after some `findings` that draws do not show.
    pub(crate) fn judged_with(self, mut findings: Vec<Finding>) -> Fit {
        if !matches!(self.source.method, Method::Sample | Method::Generate) {
            findings.extend(self.not_finite());
            let mut problems = verdict::word(findings, &self.source, &self.record);
            problems.extend(methods::in_statistics(self.source.method, &self.draws).map(methods::Shortcoming::problem));
            return Fit { problems, ..self };
        }
        let thinned = self.thinned.as_ref().map(|thinned| &thinned.draws);
        let verdict = verdict::examine(&self.source.columns, &self.draws, thinned, &self.summary, &self.record);
        findings.extend(verdict.findings);
        Fit { problems: verdict::word(findings, &self.source, &self.record), ..self }
    }

    /// The first column that is not finite in every draw.
    pub(crate) fn not_finite(&self) -> Option<Finding> {
        methods::not_finite(&self.source.columns, &self.summary, |column| self.values(column).len())
    }

    /// The same fit and verdict, with only the columns of these variables, or with all if there are none.
    pub(crate) fn showing(mut self, variables: &[String]) -> Fit {
        let kept = Vec::from_iter(self.source.columns.iter().map(|column| column.is_among(variables)));
        let (leading, derived) = kept.split_at(self.draws.columns.len());
        keep(&mut self.draws.columns, leading);
        self.thinned.iter_mut().for_each(|thinned| keep(&mut thinned.draws.columns, derived));
        self.thinned = self.thinned.filter(|thinned| !thinned.draws.columns.is_empty());
        keep(&mut self.summary, &kept);
        Fit { source: self.source.keeping(&kept), ..self }
    }

    /// Whether the draws can be trusted: no problem is fatal.
    pub fn converged(&self) -> bool {
        !self.problems.iter().any(|problem| problem.fatal)
    }

    /// E-BFMI, pooled over chains. It is NaN for random-walk Metropolis, which has no momenta.
    pub fn e_bfmi(&self) -> f64 {
        match self.source.method {
            Method::Sample => verdict::e_bfmi(&self.source.columns, &self.draws, &self.record),
            _ => f64::NAN,
        }
    }

    /// The parameters, transformed parameters and generated quantities, with their shapes.
    pub fn variables(&self) -> Vec<Variable> {
        Variable::group(&self.source.columns)
    }

    /// The summary of one column, such as `mu` or `theta[2]`.
    pub fn summary_of(&self, name: &str) -> Option<&Summary> {
        self.column(name).map(|column| &self.summary[column])
    }

    /// The draws of a variable such as `theta`, or of one column such as `theta[2]`. One that is
    /// [thinned](Fit::thinned) has fewer chains or draws than the parameters.
    pub fn get(&self, name: &str) -> Option<Array> {
        let (shape, columns) = match self.column(name) {
            Some(column) => (Vec::new(), vec![column]),
            None => self.variables().into_iter().find(|v| v.name == name).map(|v| (v.shape, v.columns))?,
        };
        let vectors: Vec<&[f64]> = columns.iter().map(|&column| self.values(column)).collect();
        Some(Array::by_chain(&vectors, self.draws_with(columns[0]).chains, &shape))
    }

    /// The draws that have this column.
    pub(crate) fn draws_with(&self, column: usize) -> &Draws {
        let thinned = self.thinned.as_ref().filter(|_| column >= self.draws.columns.len());
        thinned.map_or(&self.draws, |thinned| &thinned.draws)
    }

    /// All that is held of one column.
    pub(crate) fn values(&self, column: usize) -> &[f64] {
        &self.draws_with(column).columns[column.checked_sub(self.draws.columns.len()).unwrap_or(column)]
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.source.columns.iter().position(|column| column.name == name)
    }
}

impl Array {
    /// Rearranges vectors of [`Draws`], the elements of an array of the given shape, chain by chain.
    pub(crate) fn by_chain(vectors: &[&[f64]], chains: usize, shape: &[usize]) -> Array {
        let draws = vectors[0].len() / chains;
        let mut values = vec![0.0; chains * draws * vectors.len()];
        // Eight chains at a time use the whole of each cache line that is read.
        for first in (0..chains).step_by(8) {
            for draw in 0..draws {
                for (element, vector) in vectors.iter().enumerate() {
                    for chain in first..chains.min(first + 8) {
                        values[(chain * draws + draw) * vectors.len() + element] = vector[draw * chains + chain];
                    }
                }
            }
        }
        Array { shape: [&[chains, draws], shape].concat(), values }
    }
}

/// Summarises columns of the first chains. Nested R-hat means nothing unless the superchains are whole.
fn summarize(columns: &[Vec<f64>], chains: usize, superchains: &[u32]) -> Vec<Summary> {
    diagnostics::summarize(columns, chains, if chains == superchains.len() { superchains } else { &[] })
}
