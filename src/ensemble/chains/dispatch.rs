//! Turns an advance into dispatches.
//!
//! An advance is cut into *legs*, each with no more recorded draws than the device has rows for, and a leg into
//! dispatches of a bounded number of *ticks*, each one evaluation of the model.

use super::Ensemble;
use crate::ensemble::layout::{ACCEPTANCE_TOTAL, Control, PROGRESS, Part, Row, Rule, Tuning};
use crate::ensemble::pacing::{alignment_mask, tick_cost};
use crate::ensemble::{Advance, Block, EnsembleError, Integrator, Metric, Moments, StepRule, Trajectory, ensure};
use crate::exec::{ExecError, Fetch};
use std::ops::{Index, IndexMut, Range};
use std::time::Instant;

/// Bounds the schedule that each dispatch uploads.
const MOST_ITERATIONS: usize = 1024;
/// Bounds a leg's ticks, which the kernel counts in 32 bits.
const MOST_LEG_TICKS: u64 = 1 << 30;
/// The longest trajectory.
const MOST_STEPS: u32 = 1 << 24;
/// An allowance of loop passes that no evaluation reaches.
const ANY_PASSES: f64 = 1e30;

/// What the kernel reads as `control`.
struct Controls(Vec<u32>);

impl Index<Control> for Controls {
    type Output = u32;

    fn index(&self, slot: Control) -> &u32 {
        &self.0[slot as usize]
    }
}

impl IndexMut<Control> for Controls {
    fn index_mut(&mut self, slot: Control) -> &mut u32 {
        &mut self.0[slot as usize]
    }
}

/// Iterations whose recorded draws fit on the device together.
struct Leg {
    controls: Controls,
    /// The tick on which each iteration ends; for NUTS, the latest on which it can.
    ends: Vec<u32>,
    /// Whether the host will read the moments after it.
    wants_moments: bool,
    rows: Range<usize>,
}

impl Ensemble {
    /// Makes one transition of every chain for each entry of `advance.steps`.
    ///
    /// `cancelled` is asked between dispatches, and during a long one. If it says so, the block holds what every chain had finished. The
    /// chains are then at valid points, but need not all be at the same iteration.
    pub fn advance(&mut self, advance: &Advance, cancelled: &dyn Fn() -> bool) -> Result<Block, EnsembleError> {
        self.check(advance)?;
        self.encode_advance(advance);
        let sizes = self.joined.layout.sizes;
        let mut block = Block::new(self.chains(), sizes, advance.record, advance.watched);
        while block.iterations < advance.steps.len() {
            let mut leg = self.plan_leg(advance, block.iterations);
            let finished = self.run_leg(&mut leg, cancelled)?;
            self.collect(&mut block, advance, finished)?;
            if finished < leg.ends.len() || (block.iterations < advance.steps.len() && cancelled()) {
                break;
            }
        }
        if advance.record.moments {
            let mut vector = |index: usize| {
                let first = self.joined.layout.moments.start + index * sizes.dimension;
                self.executor.read_state(first..first + sizes.dimension)
            };
            block.position_moments = Moments { means: vector(0)?, squares: vector(2)? };
            block.gradient_moments = Moments { means: vector(1)?, squares: vector(3)? };
        }
        let steps: u64 = block.totals.steps.iter().sum();
        let transitions = (block.iterations * self.chains()) as u64;
        block.gradients = steps + u64::from(sizes.discrete > 0) * transitions;
        if transitions > 0 {
            self.mean_steps = steps as f64 / transitions as f64;
        }
        Ok(block)
    }

    /// Evaluates the model at the kept positions, and says whether it got to the end.
    pub(super) fn refresh(&mut self, most_passes: f64, cancelled: &dyn Fn() -> bool) -> Result<bool, EnsembleError> {
        self.tuning[Tuning::PassAllowance as usize] = most_passes.min(ANY_PASSES);
        let mut controls = self.controls();
        controls.0.extend([1, 0]);
        controls[Control::Iterations] = 1;
        controls[Control::LastTick] = 1;
        controls[Control::CursorStale] = 1;
        let fetch = Fetch { state: std::iter::once(0..self.joined.layout.kept.end).collect(), words: vec![] };
        self.executor.allow_waits(1);
        self.executor.submit(&self.tuning, &controls.0, &fetch)?;
        Ok(self.executor.wait_unless(cancelled)?)
    }

    pub(super) fn encode_metric(&mut self) {
        self.tuning.clear();
        self.tuning.resize(Tuning::Lower as usize, 0.0);
        self.tuning.extend(&self.joined.walls);
        self.metric.encode(self.joined.layout.sizes.dimension, &mut self.tuning);
    }

    fn check(&self, advance: &Advance) -> Result<(), EnsembleError> {
        ensure(self.placed, || "the chains have no positions yet".into())?;
        ensure(advance.thin > 0, || "the thinning must be at least 1".into())?;
        let counts_steps = self.config().sampler.capabilities().trajectory == Trajectory::Scheduled;
        ensure(!counts_steps || advance.steps.iter().all(|steps| (1..=MOST_STEPS).contains(steps)), || {
            format!("a trajectory must have from 1 to {MOST_STEPS} steps")
        })?;
        ensure(!advance.scout || matches!(self.metric, Metric::PerChain(_)), || {
            "scouting needs a metric for each chain".into()
        })
    }

    fn encode_advance(&mut self, advance: &Advance) {
        let (target, gain) = match advance.step_rule {
            StepRule::Fixed => (0.0, 0.0),
            StepRule::Gain { target, gain } => (target, gain),
            StepRule::DualAveraging { target } => (target, 0.0),
        };
        self.tuning[Tuning::TargetAccept as usize] = target;
        self.tuning[Tuning::Gain as usize] = gain;
        self.tuning[Tuning::PassAllowance as usize] = ANY_PASSES;
        self.tuning[Tuning::JitterLow as usize] = advance.jitter.0;
        self.tuning[Tuning::JitterSpan as usize] = advance.jitter.1 - advance.jitter.0;
        self.tuning[Tuning::OuterKick as usize] = match advance.integrator {
            Integrator::Leapfrog => 0.5,
            Integrator::TwoStage(outer) => 2.0 * outer,
        };
    }

    /// The controls that do not depend on the advance.
    fn controls(&self) -> Controls {
        let mut controls = Controls(vec![0; Control::Schedule as usize]);
        controls[Control::FirstIteration] = self.iteration as u32;
        controls[Control::Extent] = self.dimension() as u32;
        controls[Control::ParkedExtent] = self.joined.layout.parked as u32;
        controls[Control::Dense] = matches!(self.metric, Metric::Dense(_)).into();
        controls[Control::Rank] = self.metric.rank() as u32;
        controls[Control::OwnScales] = matches!(self.metric, Metric::PerChain(_)).into();
        controls
    }

    /// The longest leg that starts at iteration `first` of the advance.
    fn plan_leg(&self, advance: &Advance, first: usize) -> Leg {
        let layout = &self.joined.layout;
        let record = advance.record;
        let mut controls = self.controls();
        controls[Control::FirstMoment] = advance.skip.saturating_sub(first).min(MOST_ITERATIONS) as u32;
        controls[Control::MomentCount] = first.saturating_sub(advance.skip) as u32;
        controls[Control::Sweep] = (layout.sizes.discrete > 0).into();
        controls[Control::Scout] = advance.scout.into();
        controls[Control::MaxDepth] = advance.max_depth.clamp(1, self.config().max_depth);
        controls[Control::AlignmentMask] = alignment_mask(&self.joined, &self.metric, self.mean_steps);
        controls[Control::StepRule] = match advance.step_rule {
            StepRule::Fixed => Rule::Fixed,
            StepRule::Gain { .. } => Rule::Gain,
            StepRule::DualAveraging { .. } => Rule::DualAveraging,
        } as u32;
        controls[Control::Parts] = u32::from(record.positions) << Part::Positions as u32
            | u32::from(record.gradients) << Part::Gradients as u32
            | u32::from(record.proposals) << Part::Proposals as u32
            | u32::from(record.moments) << Part::Moments as u32;

        let mut leg =
            Leg { controls, ends: Vec::new(), wants_moments: false, rows: layout.rows.start..layout.rows.start };
        let mut end = 0;
        for (iteration, &steps) in advance.steps.iter().enumerate().skip(first).take(MOST_ITERATIONS) {
            let width = if advance.records(iteration) { layout.sizes.row_slots(record) } else { 0 };
            end += u64::from(leg.controls[Control::Sweep] + self.ticks_of(steps, &leg.controls));
            if iteration > first && (leg.rows.end + width > layout.rows.end || end > MOST_LEG_TICKS) {
                break;
            }
            leg.controls.0.extend([steps, if width > 0 { leg.rows.end as u32 } else { 0 }]);
            leg.rows.end += width;
            leg.ends.push(end as u32);
        }
        leg.controls[Control::Iterations] = leg.ends.len() as u32;
        leg.wants_moments = record.moments && first + leg.ends.len() == advance.steps.len();
        leg
    }

    /// The ticks of one transition, or for NUTS the most that it can take.
    fn ticks_of(&self, steps: u32, controls: &Controls) -> u32 {
        let sampler = self.config().sampler;
        let steps = match sampler.capabilities().trajectory {
            Trajectory::OneStep => 1,
            Trajectory::Scheduled => steps,
            Trajectory::Tree => (1 << controls[Control::MaxDepth]) + controls[Control::AlignmentMask],
        };
        steps * sampler.definition().ticks_per_step
    }

    /// Dispatches until the leg ends or is cancelled, and returns how many iterations every chain finished.
    fn run_leg(&mut self, leg: &mut Leg, cancelled: &dyn Fn() -> bool) -> Result<usize, EnsembleError> {
        let in_step = self.config().is_in_step();
        let cost = tick_cost(&self.joined, &self.metric);
        let last_tick = leg.ends.last().copied().unwrap_or(0);
        let likely_ticks = if in_step { last_tick } else { (self.mean_steps * leg.ends.len() as f64) as u32 };
        let mut tick = 0;
        let mut finished = 0;
        loop {
            let ticks = self.pacer.ticks(cost);
            leg.start_at(tick);
            self.executor.allow_waits(ticks.min(last_tick - tick) as usize);
            tick = last_tick.min(tick + ticks);
            leg.controls[Control::LastTick] = tick;
            let fetch = self.fetch(leg, tick >= likely_ticks);
            let started = Instant::now();
            self.executor.submit(&self.tuning, &leg.controls.0, &fetch)?;
            if !self.executor.wait_unless(cancelled)? {
                return Ok(finished);
            }
            let elapsed = started.elapsed();
            let reached = self.executor.read_words(PROGRESS.start..PROGRESS.start + 1)?;
            finished = reached.iter().copied().min().unwrap_or(0) as usize;
            if finished == leg.ends.len() {
                return Ok(finished);
            }
            if tick == last_tick || (in_step && finished != leg.ends.partition_point(|&end| end <= tick)) {
                let unfinished = reached.iter().filter(|&&iteration| iteration as usize == finished).count();
                return Err(ExecError::CutShort { unfinished, chains: self.chains() }.into());
            }
            // Once some chains have finished, a dispatch says little about the cost of a tick.
            if reached.iter().all(|&iteration| (iteration as usize) < leg.ends.len()) {
                self.pacer.observe(ticks, cost, elapsed);
            }
            if cancelled() {
                return Ok(finished);
            }
        }
    }

    /// What to copy back with a dispatch, to save round trips.
    fn fetch(&self, leg: &Leg, likely_last: bool) -> Fetch {
        let layout = &self.joined.layout;
        let mut state = Vec::new();
        if likely_last {
            state.extend([0..ACCEPTANCE_TOTAL.end, leg.rows.clone()]);
            state.extend(leg.wants_moments.then(|| layout.moments.clone()));
            state.retain(|slots| !slots.is_empty());
        }
        Fetch { state, words: vec![PROGRESS] }
    }

    /// Adds the first `finished` iterations of a leg to `block`.
    fn collect(&mut self, block: &mut Block, advance: &Advance, finished: usize) -> Result<(), EnsembleError> {
        let layout = &self.joined.layout;
        let draws = (block.iterations..block.iterations + finished).filter(|&index| advance.records(index)).count();
        let width = layout.sizes.row_slots(advance.record);
        for start in layout.rows.clone().step_by(width).take(draws) {
            let vectors = start + Row::Vectors as usize;
            let statistics = self.executor.read_state(start..vectors)?;
            block.rows.push([statistics, self.executor.read_first(vectors..start + width, advance.watched)?]);
        }
        let totals = &mut block.totals;
        for (total, more) in totals.acceptance.iter_mut().zip(self.executor.read_state(ACCEPTANCE_TOTAL)?) {
            *total += more;
        }
        let counts = self.executor.read_words(PROGRESS.start + 1..PROGRESS.end)?;
        let sums = totals.steps.iter_mut().chain(&mut totals.divergences).chain(&mut totals.saturations);
        for (total, more) in sums.zip(counts) {
            *total += u64::from(more);
        }
        block.iterations += finished;
        self.iteration += finished as u64;
        Ok(())
    }
}

impl Leg {
    /// Points the cursor at `tick`, for chains that move in step. With a sweep, an iteration's first tick is that.
    fn start_at(&mut self, tick: u32) {
        let iteration = self.ends.partition_point(|&end| end <= tick);
        let within = tick - iteration.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        let sweep = self.controls[Control::Sweep];
        self.controls[Control::FirstTick] = tick;
        self.controls[Control::CursorIteration] = iteration as u32;
        self.controls[Control::CursorStage] = within.saturating_sub(sweep);
        self.controls[Control::CursorStale] = if within == 0 { sweep } else { 0 };
    }
}
