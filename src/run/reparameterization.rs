//! When to try a change of variables, and whether to keep it. The driver acts on these rules.

use serde::{Deserialize, Serialize};

use crate::adapt::Prospect;
use crate::diagnostics::{Summary, moments, quantile};
use crate::error::Result;
use crate::model::{Model, Roles};

/// A map is fitted to this many points, and judged on these and as many more.
pub(super) const FITTED_POINTS: usize = 16;
/// A centred prior may have a neck if the log of its scale has this spread. A scale that is 2.75 standard deviations from
/// zero has, and missing all of its neck would move its mean by about two standard errors at the default ESS.
const UNCERTAIN_SCALE: f64 = 0.42;
/// So many windows in a row must show it, or this many while they cost little beside a trial. A scale that is still
/// settling, as those of posteriordb's `rats_model` are, often shows it two or three times.
const UNCERTAIN_WINDOWS: usize = 2;
const UNHURRIED_WINDOWS: usize = 4;
/// A window with this spread counts twice.
const PLAINLY_UNCERTAIN: f64 = 0.8;
/// The prior has a neck if, under the map, moving that log this far lowers the log density by less than this. The move is tried
/// from this many points, for at most this many scales.
const NECK_DISTANCE: f64 = 2.0;
const NECK_FALL: f64 = 7.0;
const NECK_POINTS: usize = 3;
const NECK_SCALES: usize = 16;
/// A neck is cut short if the scale's log has this range, which is 3.4 for a half-normal and 6.9 for its square, and this
/// share of trajectories fails. Under gamma priors whose necks were cut by 2% or more, over 0.1% failed.
const BOTTOMLESS_RANGE: f64 = 10.0;
const BOTTOMLESS_FAILURES: f64 = 5e-4;
/// A run that has gone back to warm-up this often tries a map whatever that costs. Many healthy runs go back once.
const MANY_RETUNES: usize = 2;
/// The distance between the 5% and 95% quantiles of a standard normal, and between the 10% and 90% ones.
const NORMAL_RANGE: f64 = 3.29;
const NORMAL_INNER_RANGE: f64 = 2.56;
/// A trial takes as long as this many operations of a kernel, and this many more for each node of the model's graph.
/// With a third of this, refused trials made posteriordb's `irt_2pl` a quarter slower.
const TRIAL_COST: (f64, f64) = (6e8, 6e4);
/// Where only speed is at stake, a trial that comes to nothing may add this share to a run.
const TRIAL_SHARE: f64 = 0.15;
/// From this many steps a transition, it may add this much: a map then seldom comes to nothing, and can gain tenfold.
const LONG_TRAJECTORY: f64 = 48.0;
const HOPEFUL_TRIAL_SHARE: f64 = 0.45;
/// After one trial, the next waits until the run looks this many times as long. There are at most this many.
const PATIENCE: f64 = 4.0;
const MOST_TRIALS: usize = 4;
/// A map must promise this gain in speed, which repays gathering the chains again.
const LEAST_GAIN: f64 = 1.3;
/// One that removes a neck is kept unless it lengthens trajectories this many times. Chains that have not been down
/// the neck do not show what it will cost.
const MOST_LOSS: f64 = 2.0;
/// An effective draw took about this many of the crossings below, in mapped posteriors of 10 to 300 dimensions.
const CROSSINGS_AN_EFFECTIVE: f64 = 2.0;

/// What a run has done about its variables.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Reparameterization {
    /// The points that the map in use was fitted to. With the model, they determine it.
    pub points: Option<Vec<Vec<f64>>>,
    trials: usize,
    /// How often the draws have sent the run back to warm-up. A neck that was not tried counts as many times.
    retunes: usize,
    /// The operations that the run seemed to need at the last trial.
    length: f64,
    /// What the last offer showed. One window can be far too gloomy, so it takes two in a row to start a trial.
    steps: f64,
    /// The offers in a row at which a scale was uncertain.
    uncertain: usize,
}

/// What is known when warm-up offers a change.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub prospect: Prospect,
    /// The chains' greatest spread among the centred priors' scales.
    pub spread: f64,
    /// Whether there are such scales, and the run will not be able to come back if its draws show a neck.
    pub is_last_chance: bool,
    /// The operations in one step of all chains, and the steps so far.
    pub step_cost: f64,
    pub spent: f64,
    /// The size of the model's graph.
    pub nodes: usize,
}

/// A decision to try a map, and what the run has seen without it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Trial {
    /// The gradients for an effective draw.
    steps: f64,
    has_failed: bool,
}

impl Reparameterization {
    /// A map is never fitted again: on five posteriors, a second fit changed the trajectories by under 2%.
    pub fn may_try(&self) -> bool {
        !self.is_mapped() && self.trials < MOST_TRIALS
    }

    pub fn is_mapped(&self) -> bool {
        self.points.is_some()
    }

    pub fn has_tried(&self) -> bool {
        self.trials > 0
    }

    pub fn count_retune(&mut self, has_untried_neck: bool) {
        self.retunes += if has_untried_neck { MANY_RETUNES } else { 1 };
    }

    /// The trial to make now, which is then counted.
    pub fn consider(&mut self, offer: &Offer) -> Option<Trial> {
        let Prospect { steps, effective_draws, .. } = offer.prospect;
        let has_failed = self.retunes >= MANY_RETUNES;
        let steps = steps.min(self.steps);
        self.steps = offer.prospect.steps;
        self.uncertain = match offer.spread {
            PLAINLY_UNCERTAIN.. => self.uncertain + 2,
            UNCERTAIN_SCALE.. => self.uncertain + 1,
            _ => 0,
        };
        let trial_cost = TRIAL_COST.0 + TRIAL_COST.1 * offer.nodes as f64;
        let can_wait = offer.spent * offer.step_cost < TRIAL_SHARE * trial_cost;
        let needed = if can_wait { UNHURRIED_WINDOWS } else { UNCERTAIN_WINDOWS };
        let is_uncertain = self.uncertain >= needed;
        let length = (offer.spent + steps * effective_draws) * offer.step_cost;
        let share = if steps < LONG_TRAJECTORY { TRIAL_SHARE } else { HOPEFUL_TRIAL_SHARE };
        let is_long = share * length > trial_cost;
        let is_due = length > PATIENCE * self.length;
        if !is_uncertain && !offer.is_last_chance && !(is_due && (is_long || has_failed)) {
            return None;
        }
        *self = Self { trials: self.trials + 1, retunes: self.retunes, length, ..Self::default() };
        Some(Trial { steps, has_failed })
    }
}

/// The standard deviation of one coordinate of the chains' points, but for a few that have yet to arrive.
pub(super) fn spread(points: &[Vec<f64>], at: usize) -> f64 {
    let values = Vec::from_iter(points.iter().map(|point| point[at]));
    (quantile(&values, 0.9) - quantile(&values, 0.1)) / NORMAL_INNER_RANGE
}

/// The distance between the 5% and 95% quantiles of a scale's log. One that can be negative is a log already.
fn log_range(scale: &Summary) -> f64 {
    if scale.min > 0.0 { (scale.q95 / scale.q5).ln() } else { scale.q95 - scale.q5 }
}

/// Whether a scale with this summary may have a neck that its draws have missed.
pub(super) fn is_uncertain(scale: &Summary) -> bool {
    log_range(scale) > NORMAL_RANGE * UNCERTAIN_SCALE
}

/// Whether a mapped scale has mass beyond the reach of the map's numbers, given the share of trajectories that failed.
pub(super) fn is_bottomless(scale: &Summary, failures: f64) -> bool {
    log_range(scale) > BOTTOMLESS_RANGE && failures > BOTTOMLESS_FAILURES
}

/// Whether the posterior has mass far along some centred prior's scale. `levels` gives the log densities under a map.
pub(super) fn has_neck(
    roles: &Roles,
    positions: &[Vec<f64>],
    levels: impl FnOnce(&[Vec<f64>]) -> Result<Vec<f64>>,
) -> Result<bool> {
    let starts = &positions[..NECK_POINTS];
    let mut points = starts.to_vec();
    for &scale in roles.centred_scales.iter().step_by(roles.centred_scales.len() / NECK_SCALES + 1) {
        for distance in [-NECK_DISTANCE, NECK_DISTANCE] {
            points.extend_from_slice(starts);
            points.iter_mut().rev().take(NECK_POINTS).for_each(|point| point[scale] += distance);
        }
    }
    let levels = levels(&points)?;
    let (usual, moved) = levels.split_at(NECK_POINTS);
    let fall = |moved: &[f64]| quantile(&Vec::from_iter(usual.iter().zip(moved).map(|(from, to)| from - to)), 0.5);
    Ok(moved.chunks(NECK_POINTS).any(|moved| fall(moved) < NECK_FALL))
}

/// The same points in some variables, with the gradients there.
pub(super) struct Geometry {
    /// For each coordinate, the standard deviations of the points and of the gradients.
    deviations: Vec<[f64; 2]>,
    step_cost: f64,
}

impl Geometry {
    /// From values laid out `[coordinate][point]`.
    pub fn new(positions: &[f64], gradients: &[f64], count: usize, step_cost: f64) -> Self {
        let of_coordinate = |(x, g): (&[f64], &[f64])| [x, g].map(|values| moments(values).1.sqrt());
        Self {
            deviations: positions.chunks(count).zip(gradients.chunks(count)).map(of_coordinate).collect(),
            step_cost,
        }
    }

    /// The diagonal metric that has the least Fisher divergence.
    pub fn scales(&self) -> Vec<f64> {
        let scale = |&[of_points, of_gradients]: &[f64; 2]| (of_points / of_gradients).sqrt();
        self.deviations.iter().map(scale).map(|scale| if scale.is_normal() { scale } else { 1.0 }).collect()
    }

    /// Roughly the steps that cross the posterior under that metric. In its units a coordinate's variance and that of
    /// its gradient are equal, and 1 for a standard normal. The energy error goes as the sum of the latter's squares.
    fn crossing(&self) -> f64 {
        let variances = self.deviations.iter().map(|[of_points, of_gradients]| of_points * of_gradients);
        let variances = Vec::from_iter(variances.map(|variance| if variance < 1.0 { 1.0 } else { variance }));
        let stiffness = variances.iter().map(|variance| variance * variance).sum::<f64>().powf(0.25);
        stiffness * variances.iter().copied().fold(1.0, f64::max).sqrt()
    }

    /// Whether these variables should replace the `present` ones. It is false if a gradient is not finite.
    pub fn is_better(&self, present: &Self, trial: Trial, has_neck: bool) -> bool {
        let shown = present.crossing() / self.crossing();
        // Chains that mix slowly have not yet spread along the widest directions, so the gain is more than they show.
        let shortening = shown.max(trial.steps / CROSSINGS_AN_EFFECTIVE / self.crossing());
        if has_neck {
            shortening * MOST_LOSS > 1.0
        } else {
            shown > LEAST_GAIN && (trial.has_failed || shortening * present.step_cost / self.step_cost > LEAST_GAIN)
        }
    }
}

/// Tells the user which variables were standardised, and by what.
pub(super) fn announcement(model: &Model, roles: &Roles) -> String {
    if !roles.is_hierarchical() {
        return "changed variables, by a sparse factor of the precision matrix; the results are in the program's own"
            .into();
    }
    let list = |side: usize| {
        let name = |level: &[usize; 2]| model.columns()[model.instance().coordinates()[level[side]].column].variable();
        let mut names: Vec<&str> = Vec::new();
        for name in roles.levels.iter().map(name) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        names.join(", ")
    };
    format!("changed variables, to standardise {} given {}; the results are in the program's own", list(0), list(1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::Transition;
    use crate::ensemble::Sampler;

    fn offer(steps: f64, spread: f64) -> Offer {
        let transition = Transition {
            sampler: Sampler::Hmc,
            step_size: 0.5,
            jitter: (1.0, 1.0),
            length: 2.0,
            fixed_steps: None,
            max_depth: 10,
            two_stage: false,
        };
        let prospect = Prospect { transition, steps, effective_draws: 30.0 };
        Offer { prospect, spread, is_last_chance: false, step_cost: 1e5, spent: 100.0, nodes: 1000 }
    }

    fn trials<const N: usize>(offers: [Offer; N]) -> [bool; N] {
        let mut state = Reparameterization::default();
        offers.map(|offer| state.consider(&offer).is_some())
    }

    #[test]
    fn it_takes_windows_in_a_row_to_start_a_trial() {
        let [calm, uncertain, slow] = [offer(8.0, 0.1), offer(8.0, 0.6), offer(1e4, 0.0)];
        assert_eq!(trials([uncertain, calm, slow, calm]), [false; 4]);
        assert_eq!(trials([Offer { spent: 5000.0, ..uncertain }; 2]), [false, true]);
        assert_eq!(trials([uncertain; 4]), [false, false, false, true]);
        assert_eq!(trials([slow, slow]), [false, true]);
        assert_eq!(trials([offer(8.0, 1.0); 2]), [false, true]);
        assert_eq!(trials([Offer { is_last_chance: true, ..calm }]), [true]);
    }

    #[test]
    fn two_stragglers_do_not_make_a_scale_uncertain() {
        let points = |stragglers| {
            Vec::from_iter((0..32).map(|at| vec![if at < stragglers { -6.0 } else { 0.01 * f64::from(at) }]))
        };
        assert!(spread(&points(2), 0) < UNCERTAIN_SCALE && spread(&points(6), 0) > PLAINLY_UNCERTAIN);
    }

    #[test]
    fn long_trajectories_start_a_trial_in_a_shorter_run() {
        let equally_long = |steps: f64| Offer { spent: 20_000.0 - 30.0 * steps, ..offer(steps, 0.0) };
        assert_eq!(trials([equally_long(20.0); 2]), [false, false]);
        assert_eq!(trials([equally_long(80.0); 2]), [false, true]);
    }

    #[test]
    fn a_second_retune_or_an_untried_neck_starts_one_at_once() {
        for (necks, expected) in [(&[false][..], false), (&[false, false], true), (&[true], true)] {
            let mut state = Reparameterization::default();
            necks.iter().for_each(|&neck| state.count_retune(neck));
            assert_eq!(state.consider(&offer(8.0, 0.0)).is_some(), expected);
        }
    }

    #[test]
    fn a_refused_map_is_tried_again_only_when_the_run_looks_much_longer() {
        let [slow, slower] = [1e4, 1e5].map(|steps| offer(steps, 0.0));
        assert_eq!(trials([slow, slow, slow, slow, slower, slower]), [false, true, false, false, false, true]);
    }

    #[test]
    fn a_dear_map_is_kept_only_for_a_neck_or_after_a_failure() {
        let geometry = |variance: f64, step_cost| Geometry { deviations: vec![[variance, 1.0]; 10], step_cost };
        let (present, dear) = (geometry(3.0, 100.0), geometry(1.0, 1000.0));
        let trial = Trial { steps: 0.0, has_failed: false };
        assert!(!dear.is_better(&present, trial, false) && geometry(1.0, 150.0).is_better(&present, trial, false));
        assert!(dear.is_better(&present, trial, true));
        assert!(dear.is_better(&present, Trial { has_failed: true, ..trial }, false));
        assert!(!geometry(f64::NAN, 1.0).is_better(&present, trial, true));
    }
}
