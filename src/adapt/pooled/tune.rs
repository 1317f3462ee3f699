//! Tuning: the chains share one step size, and growing windows refine it, the metric and the trajectory length, for as
//! long as that is cheap beside the sampling that it will shorten.

use std::ops::Range;

use super::forget::{Candidates, Forget};
use super::gather::{self, Gather};
use super::stuck::Stuck;
use super::try_nuts::{self, TryNuts};
use super::{Flow, Stage, Warmup};
use crate::adapt::metric::{Evidence, MetricFitter};
use crate::adapt::step_size::{self, DIVERGENCE_RATE};
use crate::adapt::tuning::USUAL_MIXING_TIME;
use crate::adapt::window::{Mixing, Standing, climbers, outposts};
use crate::adapt::{Command, Retune, Seen, Symptom, Window, length};
use crate::ensemble::{Bounds, Ending};

/// The iterations of the first window, the shortest that shows any mixing, and the longest.
const FIRST_WINDOW: usize = 6;
pub const SHORTEST_WINDOW: usize = 3;
const LONGEST_WINDOW: usize = 4096;
/// Each window is longer than the last by one part in this many. The trial's grew by one in 4.
const GROWTH_ONE_IN: usize = 3;
/// The share of a warm-up of fixed length by which tuning ends.
const ENDS_BY: f64 = 0.85;
/// The factor on the step size when a run comes back for smaller steps.
const RETREAT: f64 = 0.7;

/// Tuning goes on until it has taken this share of the gradients that sampling is expected to.
const TUNING_SHARE: f64 = 0.18;
/// It also waits for a window that changes the step size by a factor in this range, and in which under one chain in this
/// many was stuck or lagging.
const CALM_CHANGE: Range<f64> = 0.75..1.33;
const UNRULY_ONE_IN: usize = 50;
/// It takes at least this many windows, during which chains are stuck because they are still on their way.
const FIRST_ROUNDS: usize = 2;
/// The windows after which it no longer waits for unruly chains, and for anything. In 20 runs of the conformance suites,
/// waiting for them to the end took 3.7 times the gradients; in 21, never waiting for them gave one wrong answer.
const ROUNDS_FOR_CHAINS: usize = 6;
const MOST_ROUNDS: usize = 14;

/// The chains gather again, up to this many times, when over one in this many lags.
const MOST_REGATHERINGS: usize = 6;
const UNSETTLED_ONE_IN: usize = 4;
/// A chain this far below the others in log density is restarted, if it is on a slope or somewhere narrower.
const CLIMB: f64 = 7.0;

/// No tuning will carry chains between modes, and a short run is enough to show that they are apart. So it ends after
/// this many windows in a row with a gap between chains and a jump under this. Without that, eight runs on posteriors with
/// several modes took 14 to 155 times the gradients to the same verdict.
const DIVIDED_ROUNDS: usize = 4;
const DIVIDED_JUMP: f64 = 0.02;

/// Walls that fewer trajectories than this meet hide too little mass to matter, even if rounding made them.
const RARE_WALLS: f64 = 5e-4;
/// The precision is tested at this rate of divergences. It is suspect after this many windows in a row at the next.
const DOUBTFUL_RATE: f64 = 2.0 * DIVERGENCE_RATE;
const TROUBLED_ROUNDS: usize = 3;
const TROUBLED_RATE: f64 = 10.0 * DIVERGENCE_RATE;

pub struct Tune {
    /// The iterations of the next window.
    iterations: usize,
    /// Windows so far.
    rounds: usize,
    /// Each chain's gradients so far.
    spent: f64,
    /// Windows in a row with many divergences.
    troubled: usize,
    /// Windows in a row with the chains in separate places.
    divided: usize,
    stuck: Stuck,
    fitter: MetricFitter,
    /// Those of the last window.
    candidates: Option<Candidates>,
}

impl Tune {
    pub fn new(warmup: &Warmup) -> Self {
        Self {
            iterations: warmup.tuning.experience.window.max(FIRST_WINDOW * warmup.pace() * warmup.stretch()),
            rounds: 0,
            spent: 0.0,
            troubled: 0,
            divided: 0,
            stuck: Stuck::none(warmup.task.chains),
            fitter: MetricFitter::pooling_windows(),
            candidates: None,
        }
    }

    /// Takes up the tuning of an earlier warm-up.
    pub fn again(warmup: &mut Warmup, reason: Retune) -> Self {
        let mut tune = Self::new(warmup);
        if reason == Retune::Smaller {
            warmup.tuning.transition.step_size *= RETREAT;
        } else {
            tune.iterations *= 2;
        }
        tune
    }

    /// Retunes everything after a window, and says whether that is now good enough.
    fn learn(&mut self, window: Window, standing: Standing, warmup: &mut Warmup) -> bool {
        self.rounds += 1;
        self.spent += window.iterations() as f64 * window.mean_steps();
        let sound = self.restart_lost(&window, standing, warmup);
        let doubt = self.doubt_precision(&window, warmup.task.bounds);
        warmup.commands.extend(doubt);

        let stuck_before: Vec<usize> = sound.iter().copied().filter(|&chain| self.stuck.has_stuck(chain)).collect();
        let ordinary = self.stuck.loosen(&window, &sound);
        let mixing = Mixing::of(&window, &ordinary);
        warmup.tuning.mixing_time = mixing.time() * warmup.pace() as f64;
        let is_divided = mixing.jump < DIVIDED_JUMP && !outposts(&window, &ordinary, 2).is_empty();
        self.divided = if is_divided { self.divided + 1 } else { 0 };

        let Warmup { task, tuning, .. } = warmup;
        let evidence = Evidence { window: &window, chains: &ordinary, draws: window.iterations() };
        let estimate = self.fitter.fit(task, tuning.transition.sampler, &evidence);
        let judges = if self.rounds > FIRST_ROUNDS { &sound } else { &ordinary };
        step_size::heed_divergences(task, tuning, &window, judges);
        let change = step_size::correct(task, tuning, &window, judges, 1.0);
        length::adjust(task, tuning, &window, mixing, estimate.widest);
        warmup.issue(Command::SetMetric(estimate.metric));

        // A step size that is far off needs more windows, not longer ones.
        if change < CALM_CHANGE.end {
            let longest = LONGEST_WINDOW * warmup.pace() * warmup.stretch();
            self.iterations = (self.iterations + self.iterations / GROWTH_ONE_IN).min(longest);
        }
        let is_done = self.is_done(&window, change, ordinary.len(), warmup);
        // A chain that has only just stuck would found a stuck superchain. One that needed smaller steps before, whether
        // or not they freed it, may be alone in a narrow mode.
        let confined = stuck_before.iter().filter(|chain| ordinary.binary_search(chain).is_err());
        self.candidates = Some(Candidates { chains: ordinary.iter().chain(confined).copied().collect(), window });
        is_done
    }

    /// After a window that changed the step size by the factor `change`, and had this many `ordinary` chains.
    fn is_done(&self, window: &Window, change: f64, ordinary: usize, warmup: &Warmup) -> bool {
        let chains = warmup.task.chains;
        let share = TUNING_SHARE * warmup.task.effective_draws() * warmup.tuning.mixing_time * window.mean_steps();
        let has_had_its_share = self.spent > share;
        let is_orderly = UNRULY_ONE_IN * (chains - ordinary) < chains || self.rounds >= ROUNDS_FOR_CHAINS;
        let is_tuned = self.rounds >= FIRST_ROUNDS && CALM_CHANGE.contains(&change) && is_orderly && has_had_its_share;
        is_tuned || self.rounds >= MOST_ROUNDS || self.divided >= DIVIDED_ROUNDS
    }

    /// Restarts the lagging chains, and those of the sound ones that are surely not in a mode with mass: they are on a
    /// slope, or somewhere both narrower and lower than the rest. Returns the remaining sound ones.
    fn restart_lost(&mut self, window: &Window, standing: Standing, warmup: &mut Warmup) -> Vec<usize> {
        let Standing { mut lagging, sound } = standing;
        let climbing = climbers(window, &sound, CLIMB);
        let low = window.median_log_density(&sound) - CLIMB;
        let is_lost = |&chain: &usize| {
            let is_cornered = self.stuck.is_confined(chain) && window.log_densities()[chain] < low;
            is_cornered || climbing.binary_search(&chain).is_ok()
        };
        let (lost, sound): (Vec<usize>, Vec<usize>) = sound.into_iter().partition(is_lost);
        lagging.extend(lost);
        lagging.iter().for_each(|&chain| self.stuck.pardon(chain));
        warmup.restart(window, &lagging, &sound);
        sound
    }

    /// Rounding can make a density fail in part of its range, where no step size helps.
    fn doubt_precision(&mut self, window: &Window, bounds: Bounds) -> Option<Command> {
        let diverged = window.share(Ending::Diverged);
        self.troubled = if diverged > TROUBLED_RATE { self.troubled + 1 } else { 0 };
        if window.share(Ending::Outside) > RARE_WALLS && bounds == Bounds::Transform {
            Some(Command::SuspectPrecision(Symptom::Walls))
        } else if self.troubled >= TROUBLED_ROUNDS {
            Some(Command::SuspectPrecision(Symptom::Divergences))
        } else {
            (diverged > DOUBTFUL_RATE).then_some(Command::CheckPrecision)
        }
    }

    fn finish(&mut self, warmup: &mut Warmup) -> Flow {
        if self.divided >= DIVIDED_ROUNDS {
            warmup.tuning.mixing_time = USUAL_MIXING_TIME * warmup.pace() as f64;
        }
        match self.candidates.take() {
            Some(candidates) if try_nuts::is_worthwhile(warmup) => Flow::to(TryNuts::new(candidates, warmup)),
            candidates => Flow::to(Forget::new(candidates, warmup)),
        }
    }
}

impl Stage for Tune {
    fn step(&mut self, seen: Seen, warmup: &mut Warmup) -> Flow {
        let mut is_done = false;
        if let Seen::Window(window) = seen {
            let standing = Standing::of(&window, 1.0);
            warmup.tuning.experience.window = window.iterations();
            warmup.tuning.experience.restarts += standing.lagging.len();
            // Some chains have found far more mass, and what was learnt elsewhere no longer holds.
            let is_unsettled = UNSETTLED_ONE_IN * standing.lagging.len() > warmup.task.chains;
            if is_unsettled && warmup.regatherings < MOST_REGATHERINGS && warmup.room(gather::ENDS_BY) > 0 {
                warmup.regatherings += 1;
                return Flow::to(Gather::around(1.0, warmup));
            }
            is_done = self.learn(*window, standing, warmup) && warmup.task.iterations.is_none();
        }
        warmup.offer_change_of_variables();
        let iterations = self.iterations.min(warmup.room(ENDS_BY));
        if is_done || iterations < SHORTEST_WINDOW * warmup.pace() {
            return self.finish(warmup);
        }
        warmup.run_shared_steps(iterations, &self.stuck.factors)
    }
}
