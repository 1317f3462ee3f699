//! How many draws to make before the first look, how far apart, and how many at a time.

use super::forecast::step_cost;
use super::placement::CORE_RATE;
use super::state::State;
use super::{Adapt, Settings};
use crate::adapt::FEWEST_EFFECTIVE;
use crate::diagnostics::greatest;
use crate::draws::Statistic;
use crate::exec::DeviceKind;
use crate::model::Model;
use crate::verdict::LEAST_ESS;

/// The fewest draws from which a chain's autocorrelation and its being stuck can be seen.
const FEWEST_DRAWS: usize = 40;
/// From this many chains, half as many draws do: the error of a mean then shows in the spread of the chains' means.
const MANY_CHAINS: usize = 2048;
/// Stan's own chain count, and its draws of each.
const STAN_CHAINS: usize = 4;
const STAN_DRAWS: usize = 1000;
/// A long run is first looked at after this many times its warm-up, in case it is going wrong.
const EARLY_LOOK: usize = 8;
/// Draws can be relied on to show an ESS of their number over this.
pub(super) const DRAWS_AN_EFFECTIVE: f64 = 3.0;
/// The draws that a run usually makes at least: of each chain, and for each effective draw.
const USUAL_DRAWS: usize = 32;
const USUAL_DRAWS_AN_EFFECTIVE: f64 = 4.0;

/// The least ESS of as many columns as fill the memory is about this share of a typical one's.
const UNLUCKIEST_SHARE: f64 = 0.5;

const MOST_THINNING: usize = 256;
/// Thinning hides transitions from the user, so it must save this share of the time, and this many seconds.
const NOTICEABLE_SHARE: f64 = 0.15;
const NOTICEABLE_SECONDS: f64 = 0.002;
/// The operations that computing, holding and summarising one value of a column is worth.
const COLUMN_COST: f64 = 300.0;
/// The steps that drawing a momentum and accepting are worth.
const TRANSITION_STEPS: f64 = 2.0;
/// How many times faster than the CPU a GPU is taken to be.
const GPU_SPEED: f64 = 50.0;

/// The bytes of draws that a block aims at. The CPU has no round trip to amortise, and is faster within its cache.
const BLOCK_BYTES: usize = 16 << 20;
const CPU_BLOCK_BYTES: usize = 1 << 20;
/// Its most operations, over a number of chains in this range: fewer leave lanes idle, and more run in parallel.
const BLOCK_OPERATIONS: f64 = 4e9;
const SERIAL_CHAINS: (usize, usize) = (16, 256);
/// The draws, over all chains, that fill the lanes which compute their columns, and the most of each chain.
const FILLING_DRAWS: usize = 128;
const MOST_BLOCK_DRAWS: usize = 4096;
/// A block is copied a few times on its way, so even to fill the lanes it has no more bytes than this.
const MOST_BLOCK_BYTES: usize = 32 << 20;

/// The ESS to stop at. `room` is the most draws that can be held, which bounds the ESS that can be shown.
pub(super) fn wanted_ess(settings: &Settings, room: usize) -> f64 {
    settings.target_ess.min(room as f64 / DRAWS_AN_EFFECTIVE).max(LEAST_ESS)
}

/// At least so many `draws` of each chain. Beyond the `room` for them only every second, fourth or eighth is held, and
/// then it is a number that leaves none of the room empty.
pub(super) fn filling(draws: usize, room: usize) -> usize {
    if draws <= room { draws } else { room * draws.div_ceil(room).next_power_of_two() }
}

/// What the counts depend on.
pub(super) struct DrawCounts<'a> {
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub state: &'a State,
    pub device: DeviceKind,
    pub wanted_ess: f64,
    /// The most draws of each chain that can be held.
    pub room: usize,
}

impl DrawCounts<'_> {
    fn chains(&self) -> usize {
        self.state.config.chains
    }

    fn fewest(&self) -> usize {
        match self.chains() {
            ..=STAN_CHAINS => STAN_DRAWS,
            MANY_CHAINS.. => FEWEST_DRAWS / 2,
            _ => FEWEST_DRAWS,
        }
    }

    /// A guess at the draws of each chain in the whole run.
    pub fn usual(&self) -> usize {
        USUAL_DRAWS.max((USUAL_DRAWS_AN_EFFECTIVE * self.wanted_ess) as usize / self.chains())
    }

    /// Kept draws for each effective draw, were the chains autoregressive.
    fn thinned_time(&self, thin: usize) -> f64 {
        let time = self.state.tuning.mixing_time;
        let correlation = ((time - 1.0) / (time + 1.0)).powi(thin as i32);
        (1.0 + correlation) / (1.0 - correlation)
    }

    /// Iterations for each kept draw. A draw's `columns` and their summaries can cost as much as tens of gradients, and
    /// then it is faster to keep only draws that are nearly independent.
    pub fn thinning(&self, columns: usize) -> usize {
        let settings = self.settings;
        // A warm-up that was cut short leaves no time to spare, and has not measured the mixing.
        let is_pressed = self.state.warmup.limit.is_some();
        // Once steps have had to be made smaller, the verdict needs to see where each divergence falls.
        let is_wary = self.state.tuning.experience.caution > 0;
        if is_pressed || is_wary || settings.thin.is_some() || settings.draws.is_some() || settings.adapt == Adapt::Stan
        {
            return settings.thin.unwrap_or(1);
        }
        let speed = if self.device == DeviceKind::Gpu { GPU_SPEED } else { 1.0 };
        let iteration = (self.state.mean_steps() + TRANSITION_STEPS) * step_cost(self.model) / speed;
        let draw = COLUMN_COST * (columns + Statistic::ALL.len()) as f64;
        let cost = |thin: usize| {
            let draws = (self.wanted_ess * self.thinned_time(thin)).max((self.fewest() * self.chains()) as f64);
            draws * (thin as f64 * iteration + draw)
        };
        let least = self.thinning_for_room();
        let best = greatest((least..=MOST_THINNING).map(|thin| (thin, -cost(thin)))).map_or(least, |(thin, _)| thin);
        let noticeable = (NOTICEABLE_SHARE * cost(least)).max(NOTICEABLE_SECONDS * CORE_RATE);
        if cost(least) - cost(best) > noticeable { best } else { least }
    }

    /// The least thinning at which the draws that can be held should show the wanted ESS. Others would be computed and
    /// summarised only to be dropped. Where none is enough, or the run is never likely to fill its memory, it is 1.
    fn thinning_for_room(&self) -> usize {
        let held = (self.room * self.chains()) as f64;
        let is_enough = |&thin: &usize| UNLUCKIEST_SHARE * held >= self.wanted_ess * self.thinned_time(thin);
        let is_cramped = self.wanted_ess < self.settings.target_ess;
        (1..=MOST_THINNING).find(is_enough).filter(|_| is_cramped).unwrap_or(1)
    }

    /// The draws of each chain before the first look.
    pub fn first_goal(&self) -> usize {
        let effective = (self.wanted_ess / self.chains() as f64).max(FEWEST_EFFECTIVE);
        let expected = (effective * self.thinned_time(self.state.thin)) as usize;
        let early = (EARLY_LOOK * self.state.warmup.iterations).max(STAN_DRAWS) / self.state.thin;
        let goal = expected.min(early).max(self.fewest().min(self.room.max(FEWEST_DRAWS / 2)));
        self.settings.draws.unwrap_or(filling(goal.next_multiple_of(2), self.room))
    }

    /// The most draws of each chain in one block.
    pub fn block(&self) -> usize {
        let bytes = if self.device == DeviceKind::Cpu { CPU_BLOCK_BYTES } else { BLOCK_BYTES };
        let values = self.chains() * (self.model.columns().len() + self.model.coordinates() + Statistic::ALL.len());
        let within = |bytes: usize| bytes / (size_of::<f64>() * values);
        let fitting = within(bytes).max(FILLING_DRAWS / self.chains()).min(within(MOST_BLOCK_BYTES));
        let transitions = self.state.thin * self.chains().clamp(SERIAL_CHAINS.0, SERIAL_CHAINS.1);
        let operations = self.state.mean_steps() * transitions as f64 * step_cost(self.model);
        fitting.min((BLOCK_OPERATIONS / operations) as usize).clamp(1, MOST_BLOCK_DRAWS)
    }
}
