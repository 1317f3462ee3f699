//! The log marginal likelihood: the integral of the density that was sampled, by bridge sampling, and then the constants
//! that this density lacks.
//!
//! A proposal is fitted to one sample and bridged to another. With the same draws for both, it would lie closer to them
//! than to the posterior, and the estimate would be too low by more than its error.

mod bridge;
mod proposal;

use rand::Rng;

use crate::error::Result;
use crate::exec::{Device, Precision};
use crate::model::Model;
use crate::trace::Normalisation;
use crate::verdict::{Doubt, Fault, Finding};
pub use bridge::Bridge;
use proposal::Proposal;

/// Points are evaluated this many at a time, and a run can stop in between.
const BATCH: usize = 1024;

/// Positions of a model.
pub struct Sample {
    /// Laid out `[coordinate][point]`. Draws of chains are in the order `[draw][chain]`.
    pub coordinates: Vec<Vec<f64>>,
    pub count: usize,
}

/// Draws of the posterior, in two samples that are independent of each other.
pub struct Samples<'a> {
    pub for_fitting: &'a Sample,
    pub for_bridging: &'a Sample,
    /// How many chains made the second.
    pub chains: usize,
}

/// Estimates the integral of the model's density, unless it is told to `stop`.
pub fn integrate(
    model: &Model,
    samples: &Samples,
    generator: &mut impl Rng,
    stop: &dyn Fn() -> bool,
) -> Result<Option<Bridge>> {
    let proposal = Proposal::fit(samples.for_fitting, model.dimension());
    let proposed = proposal.draw(samples.for_bridging.count, generator);
    let log_ratios = |sample: &Sample| -> Result<Vec<f64>> {
        let mut ratios = Vec::with_capacity(sample.count);
        for (batch, proposed) in proposal.log_densities(sample).chunks(BATCH).enumerate().take_while(|_| !stop()) {
            let values = sample.coordinates.iter().flat_map(|values| &values[batch * BATCH..][..proposed.len()]);
            let points = Vec::from_iter(values.copied());
            let found = model.evaluate(&Device::cpu(), Precision::F64, &points, proposed.len())?.log_density;
            // The samplers reject a density that is not finite, so it is no part of the posterior.
            let ratio = |(density, proposed): (&f64, &f64)| match density.is_finite() {
                true => density - proposed,
                false => f64::NEG_INFINITY,
            };
            ratios.extend(found.iter().zip(proposed).map(ratio));
        }
        Ok(ratios)
    };
    let at_posterior = log_ratios(samples.for_bridging)?;
    let at_proposal = log_ratios(&proposed)?;
    let is_whole = at_posterior.len() + at_proposal.len() == 2 * proposed.count;
    Ok(is_whole.then(|| Bridge::new(&at_posterior, &at_proposal, samples.chains)))
}

/// What casts doubt on an estimate, if anything does.
pub fn finding(bridge: &Bridge, normalisation: Normalisation) -> Option<Finding> {
    let Normalisation { by_hand, unweighed, loose_constant, may_reject, .. } = normalisation;
    let fatal = !bridge.is_reliable();
    let doubts = [
        fatal.then_some(Doubt::Overlap { shared: bridge.overlap, draws: bridge.draws }),
        (!unweighed.is_empty()).then_some(Doubt::Unweighed(unweighed)),
        (!by_hand.is_empty()).then_some(Doubt::ByHand(by_hand)),
        loose_constant.map(Doubt::Constant),
        may_reject.then_some(Doubt::Rejections),
    ];
    let doubts: Vec<Doubt> = doubts.into_iter().flatten().collect();
    (!doubts.is_empty()).then_some(Finding { fault: Fault::Evidence(doubts), fatal })
}
