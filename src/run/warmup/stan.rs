//! Stan's warm-up: a fast interval of 75 iterations, slow windows that double from 25, and a last fast interval of 50.
//!
//! Each chain averages its own step size and estimates its own diagonal metric. A dense or low-rank metric is the one
//! departure: it is pooled over the chains.

use super::{FIXED_WARMUP, Retune, Warmup};
use crate::ensemble::{Advance, Metric, Moments, Recording, StepRule};
use crate::error::Result;
use crate::run::{MetricChoice, precision};

/// With fewer iterations than this, Stan estimates no metric.
const FEWEST_FOR_METRIC: usize = 20;
/// The longest window that is run in one piece; a longer warm-up repeats it.
const LONGEST_WINDOW: usize = 1 << 20;

/// The iterations of the first interval, the slow windows and the last interval.
fn intervals(total: usize) -> (usize, Vec<usize>, usize) {
    if total < FEWEST_FOR_METRIC {
        return (total, Vec::new(), 0);
    }
    let (first, mut size, last) = if total >= 150 { (75, 25, 50) } else { (total * 15 / 100, total, total / 10) };
    let (mut windows, mut left) = (Vec::new(), total - first - last);
    while left > 0 {
        // A window that leaves too little for the next one takes the rest.
        let length = if 3 * size > left { left } else { size };
        windows.push(length);
        (left, size) = (left - length, LONGEST_WINDOW.min(2 * size));
    }
    (first, windows, last)
}

impl Warmup<'_, '_> {
    pub(super) fn stan(&mut self, retune: Option<Retune>) -> Result<()> {
        let settings = self.chains.settings;
        let total = match retune {
            Some(Retune::Longer) => self.tuning.iterations.max(FIXED_WARMUP),
            _ => settings.warmup.unwrap_or(FIXED_WARMUP),
        };
        if retune.is_none() {
            self.chains.set_metric(self.given.as_ref().unwrap_or(&Metric::Unit))?;
            self.chains.set_step_size(settings.step_size.unwrap_or(1.0))?;
        }
        let (first, windows, last) = intervals(total);
        self.restart_averaging()?;
        self.average(first, Recording::default())?;
        precision::check(self.chains)?;
        for length in windows {
            let pooled = matches!(settings.metric, MetricChoice::Dense | MetricChoice::LowRank);
            let record = Recording { positions: pooled, moments: !pooled, ..Recording::default() };
            let window = self.average(length, record)?;
            if self.given.is_some() {
                continue;
            }
            match window {
                Some(window) if pooled => _ = self.fit_metric(&window, &Vec::from_iter(0..window.chains), length)?,
                Some(window) => self.chains.set_metric(&regularized(&window.block.position_moments, length))?,
                None => {}
            }
            self.restart_averaging()?;
        }
        precision::check(self.chains)?;
        self.average(last, Recording::default())?;
        let step_sizes = self.chains.step_sizes()?;
        self.chains.set_step_sizes(&step_sizes)
    }

    /// Runs `iterations` iterations under dual averaging, and returns the last window of them.
    fn average(&mut self, iterations: usize, record: Recording) -> Result<Option<super::Window>> {
        let step_rule = match self.chains.settings.step_size {
            Some(_) => StepRule::Fixed,
            None => StepRule::DualAveraging { target: self.tuning.target(self.chains) },
        };
        let steps = self.tuning.steps(self.chains, iterations);
        // Moments start at the first recorded iteration, so for them the first and the last are recorded.
        let thin = if record.moments { iterations.max(2) - 1 } else { 1 };
        let advance = Advance { step_rule, record, thin, ..self.tuning.advance(&steps) };
        let recorded = if record == Recording::default() { 1 } else { iterations };
        (iterations > 0).then(|| self.window(advance, recorded)).transpose()
    }

    /// Starts dual averaging afresh, from a step size at which one step is accepted about four times in five.
    fn restart_averaging(&mut self) -> Result<()> {
        if self.chains.settings.step_size.is_some() {
            return Ok(());
        }
        let mut saved = self.chains.save()?;
        saved.step_sizes = self.chains.step_sizes()?;
        // The factor that each chain is searching by: 2 or 1/2, and 1 once its acceptance has crossed.
        let mut factors: Vec<Option<f64>> = vec![None; self.chains.count()];
        for _ in 0..40 {
            self.chains.restore(&saved)?;
            let trial = Advance { max_depth: 1, skip: usize::MAX, ..Advance::new(&[1]) };
            let acceptances = self.chains.advance(&trial, false)?.totals.acceptance;
            for ((factor, step_size), acceptance) in factors.iter_mut().zip(&mut saved.step_sizes).zip(acceptances) {
                let wanted = if acceptance > 0.8 { 2.0 } else { 0.5 };
                *step_size *= *factor.insert(if factor.is_none_or(|factor| factor == wanted) { wanted } else { 1.0 });
            }
            saved.iteration += 1;
            if factors.iter().all(|&factor| factor == Some(1.0)) {
                break;
            }
        }
        self.chains.watch.progress.iterations = self.tuning.iterations;
        self.chains.restore(&saved)
    }
}

/// Each chain's variances, shrunk toward 0.001 as in Stan.
fn regularized(moments: &Moments, iterations: usize) -> Metric {
    let count = iterations as f64;
    let scale = |squares: &f64| ((count * squares / (count - 1.0) + 5e-3) / (count + 5.0)).sqrt().min(1e18);
    Metric::PerChain(moments.squares.iter().map(scale).collect())
}
