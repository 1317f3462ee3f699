//! How many draws to take, and what to do after looking at them.
//!
//! A run looks at its draws only a few times, at counts fixed in advance from what it knew then, so that stopping on a
//! lucky look hardly biases it.

use serde::{Deserialize, Serialize};

use super::Adapt;
use super::chains::Chains;
use super::placement::{CORE_RATE, step_cost};
use super::warmup::{Retune, Tuning};
use crate::diagnostics::greatest;
use crate::exec::DeviceKind;
use crate::verdict::{Kind, LEAST_ESS, Verdict};

/// The fewest draws from which a chain's autocorrelation and its being stuck can be seen.
const FEWEST_DRAWS: usize = 40;
/// From this many chains, half as many draws do: the error of a mean then shows in the spread of the chains' means.
const MANY_CHAINS: usize = 2048;
/// The fewest effective draws in each chain; with fewer, the estimate of ESS is too hopeful.
const FEWEST_EFFECTIVE: f64 = 8.0;
/// The draws of each chain under Stan's own schedule.
const STAN_DRAWS: usize = 1000;
/// The most that one look may multiply the draws by.
const MOST_GROWTH: f64 = 4.0;
/// Looks at which chains must have stayed apart before the run gives up on their meeting.
const LOOKS_APART: usize = 3;
/// Warm-ups after which a run stops starting over for slow mixing.
const MOST_RETUNES: usize = 6;

const MOST_THINNING: usize = 256;
/// The operations that computing, holding and summarising one value of a column is worth.
const COLUMN_COST: f64 = 300.0;
/// How many times faster than the CPU a GPU is taken to be.
const GPU_SPEED: f64 = 50.0;

/// What a run has tried so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Attempts {
    retunes: usize,
    looks_apart: usize,
    /// Looks that found a fault which smaller steps could no longer cure.
    looks_faulty: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Next {
    Stop,
    /// Go on to this many draws of each chain.
    Extend(usize),
    /// Treat the draws as warm-up.
    Retune(Retune),
}

/// The ESS to stop at. `room` is the most draws that can be held, which bounds the ESS that can be shown.
pub(super) fn wanted_ess(chains: &Chains, room: usize) -> f64 {
    chains.settings.target_ess.min(room as f64 / 3.0).max(LEAST_ESS)
}

fn fewest_draws(chains: &Chains) -> usize {
    match chains.count() {
        ..=4 => STAN_DRAWS,
        MANY_CHAINS.. => FEWEST_DRAWS / 2,
        _ => FEWEST_DRAWS,
    }
}

/// Iterations for each kept draw. A draw's columns and their summaries can cost as much as tens of gradients, and then it
/// is faster to keep only draws that are nearly independent.
pub(super) fn thinning(chains: &Chains, tuning: &Tuning, columns: usize, wanted: f64) -> usize {
    if chains.settings.thin.is_some() || chains.settings.draws.is_some() || chains.settings.adapt == Adapt::Stan {
        return chains.settings.thin.unwrap_or(1);
    }
    let speed = if chains.device.kind() == DeviceKind::Gpu { GPU_SPEED } else { 1.0 };
    let iteration = (tuning.mean_steps + 2.0) * step_cost(chains.model) / speed;
    let draw = COLUMN_COST * (columns + 7) as f64;
    let cost = |thin: usize| {
        let draws = (wanted * thinned_time(tuning, thin)).max((fewest_draws(chains) * chains.count()) as f64);
        draws * (thin as f64 * iteration + draw)
    };
    let best = greatest((1..=MOST_THINNING).map(|thin| (thin, -cost(thin)))).map_or(1, |(thin, _)| thin);
    // Thinning hides transitions from the user, so it must save time that they would notice.
    if cost(1) - cost(best) > (0.15 * cost(1)).max(0.002 * CORE_RATE) { best } else { 1 }
}

/// Kept draws for each effective draw, were the chains autoregressive.
fn thinned_time(tuning: &Tuning, thin: usize) -> f64 {
    let correlation = ((tuning.mixing_time - 1.0) / (tuning.mixing_time + 1.0)).powi(thin as i32);
    (1.0 + correlation) / (1.0 - correlation)
}

/// The draws of each chain before the first look.
pub(super) fn first_goal(chains: &Chains, tuning: &Tuning, wanted: f64) -> usize {
    let time = thinned_time(tuning, tuning.thin);
    let effective = (wanted / chains.count() as f64).max(FEWEST_EFFECTIVE);
    // A long run is first looked at early, in case it is going wrong.
    let early = (8 * tuning.iterations).max(STAN_DRAWS) / tuning.thin;
    let least = fewest_draws(chains);
    chains.settings.draws.unwrap_or(((effective * time) as usize).min(early).max(least).next_multiple_of(2))
}

impl Attempts {
    /// What to do after `draws` draws of each chain.
    pub fn next(&mut self, chains: &Chains, tuning: &Tuning, verdict: &Verdict, draws: usize, wanted: f64) -> Next {
        let can = |retune| chains.watch.can_start_over() && tuning.can(retune, chains);
        let extend = |factor: f64| match chains.settings.draws {
            Some(_) => Next::Stop,
            None => Next::Extend(((draws as f64 * factor.min(MOST_GROWTH)) as usize + 1).next_multiple_of(2)),
        };
        let fresh = self.retunes < MOST_RETUNES && can(Retune::Longer);
        let wanted =
            wanted.max(0.5 * FEWEST_EFFECTIVE * chains.count() as f64).min(verdict.draws as f64 / 3.0).max(wanted);
        let shortfall = wanted / verdict.least_ess;

        let next = if verdict.is_fatal(Kind::NotFinite) {
            Next::Stop
        } else if verdict.is_fatal(Kind::Modes) {
            self.looks_apart += 1;
            match self.looks_apart {
                LOOKS_APART.. => Next::Stop,
                _ if fresh => Next::Retune(Retune::Longer),
                _ => extend(2.0),
            }
        } else if [Kind::Divergences, Kind::Funnel, Kind::Stuck].into_iter().any(|kind| verdict.is_fatal(kind)) {
            if can(Retune::Smaller) {
                Next::Retune(Retune::Smaller)
            } else {
                // More draws cannot cure the fault, but they can show that it was a fluke.
                self.looks_faulty += 1;
                if self.looks_faulty < 2 { extend(2.0) } else { Next::Stop }
            }
        } else if (verdict.strained || (verdict.warns_of(Kind::Funnel) && tuning.caution == 0)) && can(Retune::Smaller)
        {
            Next::Retune(Retune::Smaller)
        } else if (verdict.warns_of(Kind::Drift) || verdict.remembers) && fresh && shortfall < 5.0 {
            Next::Retune(if self.retunes % 3 < 2 { Retune::Nothing } else { Retune::Longer })
        } else if fresh && shortfall > 5.0 && shortfall * (draws * tuning.thin) as f64 > 20.0 * tuning.iterations as f64
        {
            Next::Retune(Retune::Longer)
        } else if shortfall > 1.0 {
            // A great shortfall usually comes from one chain's long stay in a tail, whose weight falls as the square.
            extend((1.15 * shortfall).min(1.5 * shortfall.sqrt()))
        } else if !verdict.rhat_is_low || verdict.findings.iter().any(|finding| finding.fatal) {
            extend(1.5)
        } else {
            Next::Stop
        };
        self.retunes += usize::from(matches!(next, Next::Retune(Retune::Longer | Retune::Nothing)));
        next
    }
}
