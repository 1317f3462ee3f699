//! The driver under `--evidence`: once the draws can be trusted, the chains go on, to make samples for a bridge.
//!
//! These are no part of the result or of a checkpoint, so a run that is resumed estimates the evidence anew.

use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::Driver;
use crate::ensemble::Advance;
use crate::error::Result;
use crate::evidence::{self, Bridge, Sample, Samples};
use crate::record::Estimate;
use crate::run::Phase;
use crate::verdict::Finding;

/// The first sample's draws, for each effective draw that was asked for, and at least.
const DRAWS_PER_ESS: f64 = 4.0;
const LEAST_DRAWS: usize = 1024;
/// The most numbers in a sample, unless it would then have too few draws.
const MOST_VALUES: usize = 1 << 23;
/// A chain's part of a sample must be long enough to split.
const LEAST_CHAIN_DRAWS: usize = 4;
/// The mixing times between two samples, which leave them a correlation of e^-6.
const GAP: f64 = 3.0;
/// Each round has four times the draws of the last, and so settles for a greater standard error.
const GROWTH: usize = 4;
const ENOUGH: [f64; 3] = [0.01, 0.05, f64::INFINITY];
/// Keeps the proposal's random numbers apart from the chains' keys.
const STREAM: u64 = 0x6272_6964_6765;

impl Driver<'_> {
    /// The log evidence, if it was asked for and can be had. Doubts about it are added to the run's `findings`.
    pub(super) fn log_evidence(&mut self, least_ess: f64, findings: &mut Vec<Finding>) -> Result<Option<Estimate>> {
        if !self.settings.evidence {
            return Ok(None);
        }
        if findings.iter().any(|finding| finding.fatal) {
            self.reporter.note("the evidence is not estimated from draws that cannot be trusted".into());
            return Ok(None);
        }
        let mixing_time = (self.state.iterations() * self.chains.count()) as f64 / least_ess;
        let Some(bridge) = self.bridge(mixing_time.max(1.0))? else {
            self.reporter.note("the run stopped before it had estimated the evidence".into());
            return Ok(None);
        };
        let position = Vec::from_iter(self.state.snapshot.positions.iter().step_by(self.chains.count()).copied());
        let normalisation = self.model.instance().normalisation()?;
        let estimate = bridge.log_integral + self.model.dropped_constants(&position)? + normalisation.correction;
        findings.extend(evidence::finding(&bridge, normalisation));
        Ok(Some(Estimate { estimate, mcse: bridge.mcse }))
    }

    /// The last bridge that there was time for. Each round's proposal is fitted to the sample of the round before.
    fn bridge(&mut self, mixing_time: f64) -> Result<Option<Bridge>> {
        self.reporter.enter(Phase::Sampling, self.state.iterations(), None);
        let mut generator = Pcg64::seed_from_u64(self.state.config.seed ^ STREAM);
        let most = (MOST_VALUES / self.model.coordinates().max(1)).max(LEAST_DRAWS);
        let mut count = ((DRAWS_PER_ESS * self.settings.target_ess) as usize).clamp(LEAST_DRAWS, most);
        let Some(mut for_fitting) = self.further_draws(count, mixing_time)? else { return Ok(None) };
        let mut last = None;
        for enough in ENOUGH {
            let Some(for_bridging) = self.further_draws(count, mixing_time)? else { break };
            let samples =
                Samples { for_fitting: &for_fitting, for_bridging: &for_bridging, chains: self.watched(count) };
            let Some(bridge) = evidence::integrate(self.model, &samples, &mut generator, &|| self.must_stop())? else {
                break;
            };
            last = Some(bridge);
            if bridge.mcse <= enough && bridge.is_reliable() || for_fitting.count >= most {
                break;
            }
            for_fitting = for_bridging;
            count = most.min(count * GROWTH);
        }
        Ok(last)
    }

    /// How many chains make a sample of this size.
    fn watched(&self, count: usize) -> usize {
        self.chains.count().min(count / LEAST_CHAIN_DRAWS)
    }

    /// At least `count` draws that are independent of all so far, unless the run must stop.
    fn further_draws(&mut self, count: usize, mixing_time: f64) -> Result<Option<Sample>> {
        if self.must_stop() {
            return Ok(None);
        }
        let watched = self.watched(count);
        let draws = count.div_ceil(watched);
        let skip = (GAP * mixing_time).ceil() as usize;
        let thin = (mixing_time / 2.0).ceil() as usize;
        let transition = self.state.tuning.transition;
        let steps = transition.steps(self.chains.iteration(), skip + 1 + (draws - 1) * thin);
        let stop = || self.reporter.cancelled() || self.budget.is_late(Phase::Sampling);
        let block = self.chains.advance(&Advance { skip, thin, watched, ..transition.advance(&steps) }, &stop)?;
        self.account_for(&block)?;
        let values =
            |at: usize| block.draws().flat_map(|draw| &draw.positions()[at * watched..][..watched]).copied().collect();
        let coordinates = (0..self.model.coordinates()).map(values).collect();
        Ok((block.draws().len() == draws).then_some(Sample { coordinates, count: draws * watched }))
    }
}
