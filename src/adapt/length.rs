//! The length of HMC's trajectories: a quarter turn of the widest coordinate, times a learnt *reach*.
//!
//! The reach climbs the slope of ESS for each operation. Trajectories already vary in length from one iteration to the
//! next, so every window is an experiment: it shows how much farther the slowest quantity moves in the longer ones.

use super::window::Mixing;
use super::{Task, Tuning, Window, step_size};
use crate::ensemble::Ending;

/// A quarter turn of a standard normal, less a little so that its square mixes too. From the trial.
pub const QUARTER_TURN: f64 = 1.45;

/// `d log cost / d log steps` for an iteration: under 1, since a part of its cost is fixed.
const COST_ELASTICITY: f64 = 0.8;
/// The slope is noisy, so it is clamped, and followed with this gain at most.
const SLOPES: (f64, f64) = (-0.5, 1.0);
const GAIN: f64 = 0.6;
/// The gain falls as this power of the autocorrelation: there is little to win where the chains mix well already.
const GAIN_POWER: i32 = 4;
/// When all trajectories had one length, a jump under this makes them longer by this factor, to show a slope.
const SHORT_JUMP: f64 = 0.3;
const BLIND_GROWTH: f64 = 1.5;
/// When over this share of trajectories ends at a wall, they are shortened by this factor.
const WALL_RATE: f64 = 0.45;
const WALL_SHRINKING: f64 = 0.7;
/// The widest coordinate may only span separate modes, so steps beyond this many must be earned: they may grow by this
/// factor in a window whose elasticity is over this.
const FREE_STEPS: f64 = 32.0;
const EARNED_GROWTH: f64 = 2.5;
const EARNING_ELASTICITY: f64 = 0.5;

/// Sets the length after a window, in which the widest coordinate's deviation was `widest` units of the metric.
pub fn adjust(task: &Task, tuning: &mut Tuning, window: &Window, mixing: Mixing, widest: f64) {
    let is_walled = window.share(Ending::Outside) > WALL_RATE;
    let hardly_moves = window.block.mean_acceptance() < step_size::target(task, tuning) / 2.0;
    let Tuning { transition, experience, .. } = tuning;
    if hardly_moves && !is_walled {
        // Such chains say nothing about length.
        transition.length = transition.length.min(2.0 * window.mean_steps() * transition.step_size);
        return;
    }
    experience.reach *= if is_walled { WALL_SHRINKING } else { reach_factor(mixing) };

    let growth = if mixing.elasticity < EARNING_ELASTICITY { 1.0 } else { EARNED_GROWTH };
    let most_steps = (growth * window.mean_steps()).max(FREE_STEPS).min(transition.most_steps() / 2.0);
    let turn = QUARTER_TURN * widest.max(1.0);
    transition.length = (experience.reach * turn).min(most_steps * transition.step_size);
    if is_walled {
        transition.step_size = transition.step_size.min(transition.length);
    }
    transition.length = transition.length.max(transition.step_size / 2.0);
    // A reach that the limits keep from being used must not pile up.
    experience.reach = experience.reach.min(2.0 * transition.length / turn);
}

fn reach_factor(Mixing { jump, elasticity }: Mixing) -> f64 {
    // ESS goes as jump / (2 - jump).
    let slope = elasticity * 2.0 / (2.0 - jump) - COST_ELASTICITY;
    if slope.is_finite() {
        let gain = GAIN * (1.0 - jump).powi(GAIN_POWER);
        (gain * slope.clamp(SLOPES.0, SLOPES.1)).exp()
    } else if jump < SHORT_JUMP {
        BLIND_GROWTH
    } else {
        1.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::{healthy, task, window};

    const MIXED: Mixing = Mixing { jump: 1.0, elasticity: 0.0 };

    fn length_after(window: &Window, mixing: Mixing, widest: f64) -> f64 {
        let mut tuning = Tuning::new(&task());
        adjust(&task(), &mut tuning, window, mixing, widest);
        tuning.transition.length
    }

    #[test]
    fn it_is_a_quarter_turn_of_the_widest_coordinate_as_far_as_steps_are_free() {
        assert_eq!(length_after(&healthy(4), MIXED, 2.0), 2.0 * QUARTER_TURN);
        assert_eq!(length_after(&healthy(4), MIXED, 1000.0), FREE_STEPS * 0.25);
    }

    #[test]
    fn slow_chains_follow_the_slope() {
        let length = |elasticity| length_after(&healthy(4), Mixing { jump: 0.1, elasticity }, 1.0);
        assert!(length(0.0) < QUARTER_TURN && length(2.0) > QUARTER_TURN);
        assert_eq!(length(f64::NAN), BLIND_GROWTH * QUARTER_TURN);
    }

    #[test]
    fn walls_shorten_it_and_rejections_keep_it_to_the_steps_taken() {
        let walled = window(4, |_, _, made| made.ending = Ending::Outside);
        assert_eq!(length_after(&walled, MIXED, 1.0), WALL_SHRINKING * QUARTER_TURN);
        let rejected = window(4, |_, _, made| made.acceptance = 0.1);
        assert_eq!(length_after(&rejected, MIXED, 1000.0), 2.0 * 4.0 * 0.25);
    }
}
