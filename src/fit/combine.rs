//! Pooling runs that were made apart, as on several machines.

use std::ops::Range;

use super::{Estimate, Fit, Method, Record, Source};
use crate::diagnostics::moments;
use crate::draws::{Draws, Statistic, Thinned};
use crate::error::{Error, Result};
use crate::record::Difference;
use crate::verdict;

impl Fit {
    /// Pools runs of one model and data set that had different seeds, and gives one verdict on all their chains.
    ///
    /// Chains must be equally long, so each keeps as many of its last draws as the shortest run has. A
    /// problem of one run that more draws cannot cure is a problem of the pool.
    pub fn combine<'a>(fits: &[&'a Fit]) -> Result<Fit> {
        let first = fits.first().ok_or_else(|| refusal("there are none"))?;
        fits.iter().try_for_each(|fit| fit.source.check_poolable(&first.source))?;
        if !matches!(first.source.method, Method::Sample | Method::FixedParam) {
            return Err(refusal(&format!(
                "they come from {}, and only sampling can be pooled",
                first.source.method.name()
            )));
        }
        let mut seeds: Vec<u64> = fits.iter().flat_map(|fit| fit.record.seeds.clone()).collect();
        seeds.sort_unstable();
        if let Some(pair) = seeds.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(refusal(&format!("two have seed {}, so their draws are not independent", pair[0])));
        }

        let length = fits.iter().map(|fit| fit.draws.len()).fold(usize::MAX, usize::min);
        let leading = fits.iter().map(|fit| fit.draws.columns.len()).fold(usize::MAX, usize::min);
        let every = fits.iter().flat_map(|fit| &fit.thinned).map(|thinned| thinned.every).fold(1, usize::max);
        // Each run's draws start at one that has its thinned columns too.
        let part = |fit: &'a Fit| Part::new(fit, (fit.draws.len() - length) / every * every);
        let parts: Vec<Part> = fits.iter().copied().map(part).collect();
        let draws = pool(&parts, 0..leading, length);
        let columns = leading..first.source.columns.len();
        let thinned = (!columns.is_empty()).then(|| pool_thinned(&parts, columns, length, every));
        let mut pooled = Fit::from_parts(first.source.clone(), pooled_record(fits, length), draws, thinned).judged();
        fits.iter().for_each(|fit| verdict::inherit(&mut pooled.problems, &fit.problems, &fit.record));
        if first.source.omits_parameters {
            // The pool cannot show that it has cured what was found in a parameter that it lacks.
            let is_hidden = |name: &String| pooled.source.columns.iter().all(|column| column.name != *name);
            let problems = fits.iter().flat_map(|fit| &fit.problems);
            let lasting = problems.filter(|problem| problem.fatal && problem.column.as_ref().is_some_and(is_hidden));
            pooled.problems.splice(0..0, lasting.take(1).cloned());
            pooled.record.notes.push("the runs are compared only in the variables that they kept".into());
        }
        pooled.record.log_evidence = pooled_evidence(fits, pooled.converged());
        Ok(pooled)
    }
}

impl Source {
    /// Fails unless runs of both sample one posterior.
    pub(crate) fn check_poolable(&self, other: &Source) -> Result<()> {
        let Some(what) = self.difference(other) else { return Ok(()) };
        let advice = match what {
            Difference::RandomData => ". Draw those once and give them as data, or sample one `Model` with each seed",
            _ => "",
        };
        Err(refusal(&format!("they differ in their {what}{advice}")))
    }
}

fn refusal(reason: &str) -> Error {
    Error::Settings(format!("cannot combine these fits: {reason}"))
}

/// One run's contribution.
struct Part<'a> {
    fit: &'a Fit,
    /// Its first draw that is kept.
    start: usize,
    /// The chains that have every column.
    whole_chains: Vec<usize>,
}

impl<'a> Part<'a> {
    fn new(fit: &'a Fit, start: usize) -> Self {
        let all = || (0..fit.draws.chains).collect();
        Self { fit, start, whole_chains: fit.thinned.as_ref().map_or_else(all, |thinned| thinned.chains.clone()) }
    }

    /// One draw of a vector, counted as in [`Draws::vectors`], for the chains that are held.
    fn row(&self, vector: usize, draw: usize) -> &'a [f64] {
        let Fit { draws, thinned, .. } = self.fit;
        let draw = self.start + draw;
        let (values, chains, draw) = match (vector.checked_sub(draws.vector_count()), thinned) {
            (Some(column), Some(Thinned { draws, every, .. })) => {
                (&draws.columns[column][..], draws.chains, draw / every)
            }
            _ => (draws.vector(vector), draws.chains, draw),
        };
        &values[draw * chains..][..chains]
    }
}

/// The places among [`Draws::vectors`] of the statistics and of these columns.
fn vectors(columns: Range<usize>) -> impl Iterator<Item = usize> {
    let statistics = Statistic::COUNT;
    (0..statistics).chain(columns.map(move |column| statistics + column))
}

/// The first `length` kept draws of all chains.
fn pool(parts: &[Part], columns: Range<usize>, length: usize) -> Draws {
    let mut draws = Draws::new(parts.iter().map(|part| part.fit.draws.chains).sum(), columns.len());
    for (pooled, vector) in draws.vectors_mut().zip(vectors(columns)) {
        for draw in 0..length {
            parts.iter().for_each(|part| pooled.extend_from_slice(part.row(vector, draw)));
        }
    }
    draws
}

/// Every `every`th of those draws, for the chains that have every column.
fn pool_thinned(parts: &[Part], columns: Range<usize>, length: usize, every: usize) -> Thinned {
    let mut chains = Vec::new();
    let mut earlier = 0;
    for part in parts {
        chains.extend(part.whole_chains.iter().map(|chain| earlier + chain));
        earlier += part.fit.draws.chains;
    }
    let mut draws = Draws::new(chains.len(), columns.len());
    for (pooled, vector) in draws.vectors_mut().zip(vectors(columns)) {
        for draw in (0..length).step_by(every) {
            for part in parts {
                match part.row(vector, draw) {
                    row if row.len() == part.whole_chains.len() => pooled.extend_from_slice(row),
                    row => pooled.extend(part.whole_chains.iter().map(|&chain| row[chain])),
                }
            }
        }
    }
    Thinned { draws, chains, every }
}

/// The mean of the runs' estimates. Its error is no less than their spread implies.
fn pooled_evidence(fits: &[&Fit], can_be_trusted: bool) -> Option<Estimate> {
    let runs = Vec::from_iter(fits.iter().filter_map(|fit| fit.record.log_evidence));
    let count = runs.len() as f64;
    let (estimate, variance) = moments(&Vec::from_iter(runs.iter().map(|run| run.estimate)));
    let stated = runs.iter().map(|run| run.mcse.powi(2)).sum::<f64>().sqrt() / count;
    let mcse = stated.max((variance / (count - 1.0)).sqrt());
    (can_be_trusted && !runs.is_empty()).then_some(Estimate { estimate, mcse })
}

/// The first run's record, with the counts of all, as if each had made only `length` draws.
fn pooled_record(fits: &[&Fit], length: usize) -> Record {
    let chains: usize = fits.iter().map(|fit| fit.record.chains).sum();
    let mut pooled = Record {
        seeds: Vec::new(),
        // Runs number their modes differently.
        modes: if let [only] = fits { only.record.modes.clone() } else { Vec::new() },
        chains,
        superchains: Vec::new(),
        accept_rate: 0.0,
        divergences: 0,
        gradients: Default::default(),
        notes: Vec::new(),
        ..fits[0].record.clone()
    };
    if fits[0].source.omits_parameters {
        // The verdict would expect as many columns that vary.
        pooled.inverse_metric.clear();
    }
    let nested = fits.iter().any(|fit| !fit.record.superchains.is_empty());
    let mut transitions = 0.0;
    for Fit { record, draws, .. } in fits {
        let start = pooled.superchains.iter().max().map_or(0, |last| last + 1);
        if nested {
            let label = |chain: usize| start + record.superchains.get(chain).copied().unwrap_or(chain as u32);
            pooled.superchains.extend((0..draws.chains).map(label));
        }
        let kept = length as f64 / draws.len().max(1) as f64;
        transitions += kept * (record.iterations * record.chains) as f64;
        pooled.divergences += (kept * record.divergences as f64).ceil() as u64;
        pooled.accept_rate += record.accept_rate * record.chains as f64 / chains as f64;
        pooled.gradients.warmup += record.gradients.warmup;
        pooled.gradients.sampling += record.gradients.sampling;
        pooled.seconds.total = pooled.seconds.total.max(record.seconds.total);
        pooled.interrupted |= record.interrupted;
        pooled.limit = pooled.limit.or(record.limit);
        pooled.seeds.extend(&record.seeds);
        let fresh: Vec<String> = record.notes.iter().filter(|note| !pooled.notes.contains(note)).cloned().collect();
        pooled.notes.extend(fresh);
    }
    pooled.iterations = (transitions / chains as f64).round() as usize;
    if fits.iter().any(|fit| fit.draws.len() > length) {
        pooled.notes.push(format!("the runs differ in length, so every chain keeps its last {length} draws"));
    }
    pooled
}
