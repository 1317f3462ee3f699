//! Pooling runs that were made apart, as on several machines.

use super::{Fit, Record};
use crate::draws::Draws;
use crate::error::{Error, Result};

impl Fit {
    /// Pools runs of one model and data set that had different seeds, and gives one verdict on all their chains.
    ///
    /// Chains must be equally long, so each keeps as many of its last draws as the shortest run has.
    pub fn combine(fits: &[&Fit]) -> Result<Fit> {
        let refuse = |reason: String| Err(Error::Settings(format!("cannot combine these fits: {reason}")));
        let Some(first) = fits.first() else { return refuse("there are none".into()) };
        let same = |fit: &&Fit| {
            fit.source.fingerprint == first.source.fingerprint && fit.source.columns == first.source.columns
        };
        if !fits.iter().all(same) {
            return refuse("their programs or data differ".into());
        }
        let mut seeds: Vec<u64> = fits.iter().flat_map(|fit| fit.record.seeds.clone()).collect();
        seeds.sort_unstable();
        if let Some(pair) = seeds.windows(2).find(|pair| pair[0] == pair[1]) {
            return refuse(format!("two have seed {}, so their draws are not independent", pair[0]));
        }

        let length = fits.iter().map(|fit| fit.draws.len()).fold(usize::MAX, usize::min);
        let mut draws = Draws::new(fits.iter().map(|fit| fit.draws.chains).sum(), first.source.columns.len());
        let mut sources: Vec<_> = fits.iter().map(|fit| (fit.draws.vectors(), fit.draws.chains)).collect();
        for pooled in draws.vectors_mut() {
            let parts: Vec<_> = sources.iter_mut().filter_map(|(all, chains)| Some((all.next()?, *chains))).collect();
            for remaining in (1..=length).rev() {
                for &(vector, chains) in &parts {
                    pooled.extend_from_slice(&vector[vector.len() - remaining * chains..][..chains]);
                }
            }
        }
        Ok(Fit::new(first.source.clone(), pooled_record(fits, length), draws).judged())
    }
}

/// The first run's record, with the counts of all, as if each had made only `length` draws.
fn pooled_record(fits: &[&Fit], length: usize) -> Record {
    let mut pooled = Record { seeds: Vec::new(), superchains: Vec::new(), notes: Vec::new(), ..fits[0].record.clone() };
    (pooled.accept_rate, pooled.divergences, pooled.gradients, pooled.iterations) = Default::default();
    let chains: usize = fits.iter().map(|fit| fit.record.chains).sum();
    pooled.chains = chains;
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
