//! What the approximations share once they are fitted: the verdict from their importance ratios, and their draws.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::optimize::{as_draws, name_of};
use super::settings::DRAWS;
use crate::approximate::{Landscape, Mixture, Normal, Watch, Weighing};
use crate::diagnostics::{Smoothed, greatest, mean, smooth};
use crate::draws::Statistic;
use crate::error::{Error, Result};
use crate::fit::{Approximation, Fit, Record};
use crate::model::Model;
use crate::run::{Outlet, Session};
use crate::verdict::methods::{Shortcoming, heavy_tail};

/// Up to this many operations, a density is judged by four times the usual draws, which halves k's variance.
const CHEAP: usize = 10_000;
/// The share of draws outside the support that spoils them.
const FATAL_OUTSIDE: f64 = 0.01;
/// A shift of a mean, in standard deviations, that is worth a warning, and one that spoils the draws. Either must also be
/// this many standard errors.
const NOTABLE_BIAS: f64 = 0.25;
const FATAL_BIAS: f64 = 0.5;
const SURE: f64 = 4.0;
/// A change in the logarithm of a standard deviation counts as this times as large a shift: it moves a 90% interval so.
const SPREAD_WEIGHT: f64 = 1.645;
/// The fewest effective draws to resample from: their mean then errs by a tenth of a standard deviation.
const LEAST_ESS: f64 = 100.0;
/// Keeps an approximation's draws apart from the random numbers of the generated quantities.
const STREAM: u64 = 0x6472_6177;

/// A fitted approximation, and what is known against it.
pub(super) struct Proposal {
    mixture: Mixture,
    shortcomings: Vec<Shortcoming>,
    figures: Approximation,
}

impl Proposal {
    pub fn new(normals: Vec<Normal>, session: &Session, shortcomings: Vec<Shortcoming>) -> Self {
        Self {
            mixture: Mixture { normals, seed: session.seed ^ STREAM },
            shortcomings,
            figures: Approximation::default(),
        }
    }

    /// Weighs at least so many draws, and enough for a verdict, unless the time runs out.
    pub fn weigh(&mut self, landscape: &mut Landscape, session: &Session, draws: usize) -> Result<Weighing> {
        let is_cheap = landscape.model.cost() + landscape.model.dimension().pow(2) < CHEAP;
        let count = draws.max(if is_cheap { 4 * DRAWS } else { DRAWS });
        // Past the draws that a verdict needs, it leaves time to deliver them.
        let is_late = |done: usize| if done < DRAWS { session.is_over() } else { session.is_late() };
        let weighing = self.mixture.weigh(landscape, count, &is_late)?;
        let done = weighing.posterior.len();
        if done < count && !session.is_cancelled() {
            session.note(format!("--max-seconds left time to weigh only {done} of {count} draws"));
        }
        self.shortcomings.extend((done < count.min(DRAWS)).then_some(Shortcoming::FewWeighed { done }));
        Ok(weighing)
    }

    fn is_spoilt(&self) -> bool {
        self.shortcomings.iter().any(|shortcoming| shortcoming.clone().problem().fatal)
    }

    fn judge(&mut self, weighing: &Weighing) -> Smoothed {
        let ratios = weighing.log_ratios();
        let smoothed = smooth(&ratios);
        self.figures =
            Approximation { pareto_k: smoothed.k, elbo: mean(ratios), centre: Vec::new(), centre_lp: f64::NAN };
        self.shortcomings.extend(heavy_tail(&smoothed));
        smoothed
    }

    /// A small k shows only that weights could mend the draws. These will have none, so the weights must change little.
    pub fn judge_unweighted(&mut self, model: &Model, weighing: &Weighing) {
        // Around a point that is no mode, anything may happen.
        let has_mode = !self.is_spoilt();
        let smoothed = self.judge(weighing);
        let total = weighing.posterior.len();
        let count = weighing.posterior.iter().filter(|level| !level.is_finite()).count();
        let fatal = count as f64 > FATAL_OUTSIDE * total as f64;
        self.shortcomings.extend((count > 0 && has_mode).then_some(Shortcoming::Outside { count, total, fatal }));
        let sizes = weighing
            .distortions()
            .enumerate()
            .map(|(at, found)| ((at, found), found.shift.abs().max(SPREAD_WEIGHT * found.ratio.ln().abs())));
        let least = NOTABLE_BIAS.max(SURE / smoothed.ess().sqrt());
        if let Some(((at, found), size)) = greatest(sizes).filter(|(_, size)| *size > least && !self.is_spoilt()) {
            let column = name_of(model, at);
            self.shortcomings.push(Shortcoming::Bias {
                column,
                shift: found.shift,
                ratio: found.ratio,
                fatal: size > FATAL_BIAS,
            });
        }
    }

    /// Chooses so many draws by their weights, in a random order. One comb of equal spacing picks them all, which repeats
    /// fewer than independent choices would.
    pub fn judge_and_resample(&mut self, weighing: &Weighing, count: usize) -> Result<Vec<usize>> {
        let smoothed = self.judge(weighing);
        let ess = smoothed.ess();
        let last = smoothed.weights.iter().rposition(|&weight| weight > 0.0);
        let last = last.ok_or_else(|| Error::Sampling("the program rejects every draw of the approximation".into()))?;
        if ess < LEAST_ESS && !self.is_spoilt() {
            self.shortcomings.push(Shortcoming::FewEffective { ess, total: smoothed.weights.len() });
        }
        let mut generator = Pcg64::seed_from_u64(self.mixture.seed);
        let offset: f64 = generator.random();
        // Neighbours come from different paths in a fixed cycle, which a comb could keep step with.
        let mut order = Vec::from_iter(0..smoothed.weights.len());
        order.sort_by_key(|index| index % self.mixture.normals.len());
        let mut chosen = Vec::with_capacity(count);
        let mut reached = 0.0;
        for index in order {
            reached += smoothed.weights[index] * count as f64;
            chosen.resize(((reached - offset).ceil() as usize).clamp(chosen.len(), count), index);
        }
        chosen.resize(count, last);
        chosen.shuffle(&mut generator);
        Ok(chosen)
    }

    /// Delivers the first draws of a single normal, with its centre. As in Stan, its log density is 0 there.
    pub fn pour_centred(
        mut self,
        outlet: Outlet,
        landscape: &mut Landscape,
        record: Record,
        weighing: &Weighing,
        draws: usize,
    ) -> Result<Fit> {
        let normal = &self.mixture.normals[0];
        let peak = normal.log_peak();
        self.figures.centre = outlet.columns_at(&normal.mean)?;
        self.figures.centre_lp = landscape.levels(std::slice::from_ref(&normal.mean), false)?[0];
        let indices = Vec::from_iter(0..draws.min(weighing.posterior.len()));
        self.pour(outlet, landscape, record, weighing, &indices, |index| [weighing.approximate[index] - peak, 0.0])
    }

    /// Delivers these draws of normals that came from these paths.
    pub fn pour_paths(
        self,
        outlet: Outlet,
        landscape: &Landscape,
        record: Record,
        weighing: &Weighing,
        indices: &[usize],
        paths: &[usize],
    ) -> Result<Fit> {
        self.pour(outlet, landscape, record, weighing, indices, |index| {
            [weighing.approximate[index], paths[index % paths.len()] as f64]
        })
    }

    /// `statistics` gives a draw's log density under the approximation, and its path.
    fn pour(
        self,
        mut outlet: Outlet,
        landscape: &Landscape,
        mut record: Record,
        weighing: &Weighing,
        indices: &[usize],
        statistics: impl Fn(usize) -> [f64; 2],
    ) -> Result<Fit> {
        // Draws that cannot be trusted may be at the edge of what f64 holds, where the interpreter may well differ.
        outlet.audits = !self.is_spoilt();
        let problems = Vec::from_iter(self.shortcomings.into_iter().map(Shortcoming::problem));
        record.approximation = Some(self.figures);
        record.gradients.warmup = landscape.spent;
        record.seconds.warmup = outlet.seconds();
        outlet.pour(&mut record, indices.len(), |draws| {
            let points = self.mixture.points(indices, draws.clone());
            let indices = &indices[draws];
            let mut block = as_draws(&points, indices.iter().map(|&at| weighing.posterior[at]).collect());
            for (place, statistic) in [Statistic::LOG_APPROXIMATION, Statistic::PATH].into_iter().enumerate() {
                block.statistics[statistic as usize] = indices.iter().map(|&at| statistics(at)[place]).collect();
            }
            Ok(block)
        })?;
        outlet.finish(record, problems)
    }
}
