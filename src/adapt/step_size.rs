//! The step size that chains share: the acceptance that it aims at, and how a window corrects it.

use super::{Adapt, Task, Tuning, Window};
use crate::diagnostics::normal_quantile;
use crate::ensemble::Ending;

/// The targets of the gradient samplers, each tried when the one before leaves divergences. The first is Stan's.
const TARGETS: [f64; 4] = [0.8, 0.93, 0.98, 0.995];
/// HMC's first targets. One step size serves all chains, so it needs a margin that NUTS's trees do not; the two-stage
/// integrator needs more, because its acceptance falls off a cliff.
const HMC_TARGET: f64 = 0.85;
const TWO_STAGE_TARGET: f64 = 0.88;
/// A random walk's best acceptance in many dimensions, and what one dimension adds to reach 0.44 (Gelman, Roberts and
/// Gilks, 1996).
const WALK_TARGET: f64 = 0.234;
const WALK_EXCESS: f64 = 0.206;

/// A divergence rate that calls for a higher target: half of what the verdict holds fatal.
pub const DIVERGENCE_RATE: f64 = 0.005;
/// One chain's run of divergences is one accident, so each counts for at most two and this many times the rate.
const MOST_FROM_ONE_CHAIN: f64 = 4.0;
/// An acceptance this far under the target has missed it. Divergences are then put down to the step size.
const OFF_TARGET: f64 = 0.03;
/// A target near 1 is missed sooner: by rejecting this share more than it allows.
const EXCESS_REJECTION: f64 = 0.25;

/// Acceptance is `2 Φ(-c stepᵏ)`, where `k` is 1 for a random walk, and for leapfrog 2 or near instability more.
/// This is `1 / k` for leapfrog.
const LEAPFROG_POWER: f64 = 0.4;
/// Outside this range, an acceptance says little about `c`.
const TELLING_ACCEPTANCES: (f64, f64) = (0.001, 0.9999);
/// The most that one window may shrink the step size, and grow it. Too long a step wastes the next window.
const MOST_SHRINKING: f64 = 0.3;
const MOST_GROWTH: f64 = 1.4;
/// Over each of these acceptances, instability is far enough off to allow this growth.
const BOLDER_GROWTH: [(f64, f64); 2] = [(0.995, 3.0), (0.97, 1.8)];
/// Between walls the integrator may be exact. When this share of trajectories meets one, a step is kept within the
/// trajectory's length.
const WALLED: f64 = 0.02;
/// Keeps the step size a normal number in f32, on a flat density or a hopeless one.
const STEP_SIZES: (f64, f64) = (1e-16, 1e16);

/// The acceptance probability aimed at.
pub fn target(task: &Task, tuning: &Tuning) -> f64 {
    let transition = &tuning.transition;
    let sampler = transition.sampler.capabilities();
    let needs_margin = tuning.experience.caution == 0 && transition.jitter.0 < 1.0 && !sampler.uses_curvature;
    match task.target_accept {
        Some(given) => given,
        None if !sampler.uses_gradient => WALK_TARGET + WALK_EXCESS / task.dimension.max(1) as f64,
        None if needs_margin && transition.two_stage => TWO_STAGE_TARGET,
        None if needs_margin => HMC_TARGET,
        None => TARGETS[tuning.experience.caution.min(TARGETS.len() - 1)],
    }
}

/// Whether the mean `acceptance` of this many `draws` is short of a target that was given, materially and beyond chance.
pub fn misses_given_target(task: &Task, acceptance: f64, draws: f64) -> bool {
    task.target_accept.is_some_and(|target| {
        let material = OFF_TARGET.min(EXCESS_REJECTION * (1.0 - target));
        let chance = 2.0 * (target * (1.0 - target) / draws).sqrt();
        task.dimension > 0 && acceptance < target - material.max(chance)
    })
}

/// Whether the target may be raised.
pub fn can_be_more_cautious(task: &Task, tuning: &Tuning) -> bool {
    // Asking for Stan's adaptation by name asks for its target too.
    let is_free = task.step_size.is_none() && task.target_accept.is_none() && task.adapt != Adapt::Stan;
    is_free && tuning.transition.uses_gradient() && tuning.experience.caution + 1 < TARGETS.len()
}

/// Raises the target if the given chains reached it, and still diverged too often to be chance.
pub fn heed_divergences(task: &Task, tuning: &mut Tuning, window: &Window, chains: &[usize]) {
    let most = 2.0 + window.iterations() as f64 * MOST_FROM_ONE_CHAIN * DIVERGENCE_RATE;
    let diverged: f64 = chains.iter().map(|&chain| most.min(window.block.totals.divergences[chain] as f64)).sum();
    let allowed = DIVERGENCE_RATE * (window.iterations() * chains.len()) as f64;
    let is_on_target = window.acceptance(chains) > target(task, tuning) - OFF_TARGET;
    if diverged > allowed + 2.0 * allowed.sqrt() && is_on_target && can_be_more_cautious(task, tuning) {
        tuning.experience.caution += 1;
    }
}

/// Moves the step size `trust` of the way to the target, judging by the given chains, and returns the factor.
pub fn correct(task: &Task, tuning: &mut Tuning, window: &Window, chains: &[usize], trust: f64) -> f64 {
    let acceptance = window.acceptance(chains);
    if task.step_size.is_some() || acceptance.is_nan() {
        return 1.0;
    }
    let factor = factor(task, tuning, acceptance, trust);
    let transition = &mut tuning.transition;
    let before = transition.step_size;
    let longest = if window.share(Ending::Outside) > WALLED { transition.length } else { STEP_SIZES.1 };
    transition.step_size = (before * factor).min(longest).min(transition.longest_step()).max(STEP_SIZES.0);
    transition.step_size / before
}

/// The factor on the step size that should take `acceptance` `trust` of the way to the target.
pub fn factor(task: &Task, tuning: &Tuning, acceptance: f64, trust: f64) -> f64 {
    let (least, greatest) = TELLING_ACCEPTANCES;
    let error = |acceptance: f64| normal_quantile(acceptance.clamp(least, greatest) / 2.0);
    let power = trust * if tuning.transition.uses_gradient() { LEAPFROG_POWER } else { 1.0 };
    let most = BOLDER_GROWTH.into_iter().find(|&(over, _)| acceptance > over).map_or(MOST_GROWTH, |(_, most)| most);
    (error(target(task, tuning)) / error(acceptance)).powf(power).clamp(MOST_SHRINKING, most)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::{all_chains, task, window};
    use crate::ensemble::Sampler;

    fn factor_after(task: &Task, acceptance: f64) -> f64 {
        let window = window(10, |_, _, made| made.acceptance = acceptance);
        correct(task, &mut Tuning::new(task), &window, &all_chains(), 1.0)
    }

    #[test]
    fn the_step_size_moves_toward_the_target_within_bounds() {
        assert!((factor_after(&task(), 0.8) - 1.0).abs() < 1e-9);
        assert!((0.5..1.0).contains(&factor_after(&task(), 0.6)));
        assert_eq!([0.96, 0.99, 1.0].map(|acceptance| factor_after(&task(), acceptance)), [1.4, 1.8, 3.0]);
        assert_eq!(factor_after(&Task { target_accept: Some(0.99), ..task() }, 0.0), 0.3);
        assert_eq!(factor_after(&Task { step_size: Some(0.1), ..task() }, 0.0), 1.0);
    }

    #[test]
    fn trajectories_that_meet_a_wall_do_not_shrink_it() {
        let window = window(10, |draw, _, made| {
            made.acceptance = if draw < 5 { 0.0 } else { 0.8 };
            made.ending = if draw < 5 { Ending::Outside } else { Ending::Completed };
        });
        assert!((correct(&task(), &mut Tuning::new(&task()), &window, &all_chains(), 1.0) - 1.0).abs() < 1e-9);
    }

    #[test]
    fn divergences_raise_the_target_if_they_are_widespread_and_it_was_reached() {
        let target_after = |task: Task, acceptance: f64, diverges: fn(usize, usize) -> bool| {
            let window = window(20, |draw, chain, made| {
                made.acceptance = acceptance;
                made.ending = if diverges(draw, chain) { Ending::Diverged } else { Ending::Completed };
            });
            let mut tuning = Tuning::new(&task);
            heed_divergences(&task, &mut tuning, &window, &all_chains());
            target(&task, &tuning)
        };
        assert_eq!(target_after(task(), 0.8, |draw, _| draw == 0), 0.93);
        assert_eq!(target_after(task(), 0.8, |_, chain| chain == 0), 0.8);
        assert_eq!(target_after(task(), 0.5, |draw, _| draw == 0), 0.8);
        assert_eq!(target_after(Task { target_accept: Some(0.7), ..task() }, 0.8, |draw, _| draw == 0), 0.7);
    }

    #[test]
    fn a_random_walk_has_its_own_target() {
        let task = Task { sampler: Some(Sampler::Rwmh), dimension: 1, ..task() };
        assert!((target(&task, &Tuning::new(&task)) - 0.44).abs() < 1e-9);
    }

    #[test]
    fn only_a_sure_and_material_shortfall_misses_a_given_target() {
        let given = Task { target_accept: Some(0.95), ..task() };
        assert!(misses_given_target(&given, 0.88, 1e4) && !misses_given_target(&task(), 0.5, 1e4));
        assert!(!misses_given_target(&given, 0.88, 10.0) && !misses_given_target(&given, 0.945, 1e8));
    }
}
