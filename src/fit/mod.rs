//! The result of a run: its draws, their summary, and the verdict on them.

mod bytes;
mod combine;

use crate::diagnostics::{self, Summary};
use crate::draws::{Draws, Statistic, Variable};
pub use crate::record::{DeviceUsed, Gradients, Limit, Problem, Record, Seconds, Source, Window};
use crate::verdict;

/// Draws from a posterior, with all that is needed to judge them.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The program and its outputs.
    pub source: Source,
    /// How the run went.
    pub record: Record,
    /// The draws after warm-up. A very large run holds a thinned copy here, and says so in its notes.
    pub draws: Draws,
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
    pub fn new(source: Source, mut record: Record, draws: Draws) -> Fit {
        record.chains = record.chains.max(draws.chains);
        let summary = diagnostics::summarize(&draws.columns, draws.chains, &record.superchains);
        Fit { source, record, draws, summary, problems: Vec::new() }
    }

    /// The same fit, with the problems that its draws show.
    pub fn judged(self) -> Fit {
        let findings = verdict::examine(&self.source.columns, &self.draws, &self.summary, &self.record).findings;
        Fit { problems: verdict::word(findings, &self.source, &self.record), ..self }
    }

    /// Whether the draws can be trusted: no problem is fatal.
    pub fn converged(&self) -> bool {
        !self.problems.iter().any(|problem| problem.fatal)
    }

    /// E-BFMI, pooled over chains. It needs consecutive transitions with momenta, so it is NaN for thinned draws and
    /// for random-walk Metropolis.
    pub fn e_bfmi(&self) -> f64 {
        let defined = self.draws.len() >= self.record.iterations && self.record.has_momentum();
        if defined { diagnostics::e_bfmi(self.draws.statistic(Statistic::Energy), self.draws.chains) } else { f64::NAN }
    }

    /// The parameters, transformed parameters and generated quantities, with their shapes.
    pub fn variables(&self) -> Vec<Variable> {
        Variable::group(&self.source.columns)
    }

    /// The summary of one column, such as `mu` or `theta[2]`.
    pub fn summary_of(&self, name: &str) -> Option<&Summary> {
        self.column(name).map(|column| &self.summary[column])
    }

    /// The draws of a variable such as `theta`, or of one column such as `theta[2]`.
    pub fn get(&self, name: &str) -> Option<Array> {
        let (shape, columns) = match self.column(name) {
            Some(column) => (Vec::new(), vec![column]),
            None => self.variables().into_iter().find(|v| v.name == name).map(|v| (v.shape, v.columns))?,
        };
        let vectors: Vec<&[f64]> = columns.iter().map(|&column| &self.draws.columns[column][..]).collect();
        Some(self.by_chain(&vectors, &shape))
    }

    /// Rearranges vectors of [`Draws`], the elements of an array of the given shape, chain by chain.
    pub fn by_chain(&self, vectors: &[&[f64]], shape: &[usize]) -> Array {
        let (chains, draws) = (self.draws.chains, self.draws.len());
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

    fn column(&self, name: &str) -> Option<usize> {
        self.source.columns.iter().position(|column| column.name == name)
    }
}
