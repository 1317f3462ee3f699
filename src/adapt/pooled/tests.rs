//! The stages together, on made-up windows.

use super::Pooled;
use crate::adapt::made_up::{CHAINS, follow, healthy, iterations, sluggish, task, window};
use crate::adapt::{Command, Earlier, Plan, Retune, Seen, Strategy, Symptom, Task, Tuning, Window};
use crate::ensemble::{Ending, Sampler, StepRule};

struct Course {
    commands: Vec<Command>,
    tuning: Tuning,
}

fn course(task: Task, show: impl FnMut(&Plan) -> Window) -> Course {
    let mut pooled = Box::new(Pooled::new(task, None));
    Course { commands: follow(&mut *pooled, show), tuning: pooled.freeze() }
}

/// With chains that are healthy until they share a step size.
fn tuning_course(mut show: impl FnMut(&Plan) -> Window) -> Course {
    course(task(), |plan| if plan.step_rule == StepRule::Fixed { show(plan) } else { healthy(plan.iterations) })
}

impl Course {
    fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.commands.iter().filter_map(|command| if let Command::Run(plan) = command { Some(plan) } else { None })
    }

    fn gathering_windows(&self) -> usize {
        self.plans().filter(|plan| plan.step_rule != StepRule::Fixed && !plan.scouts).count()
    }

    fn tuning_windows(&self) -> usize {
        // The last is forgetting's.
        self.plans().filter(|plan| plan.step_rule == StepRule::Fixed).count() - 1
    }
}

#[test]
fn a_normal_takes_one_window_of_gathering_and_two_of_tuning() {
    let Course { commands, tuning } = course(task(), |plan| healthy(plan.iterations));
    assert_eq!(iterations(&commands), [12, 4, 6, 8, 3, 3]);
    assert_eq!(tuning.superchains, Vec::from_iter((0..8).cycle().take(CHAINS)));
    assert_eq!(commands.iter().filter(|&command| *command == Command::CheckPrecision).count(), 2);
}

#[test]
fn a_warm_up_of_fixed_length_has_that_length() {
    for total in [0, 1, 5, 19, 60, 500] {
        let course = course(Task { iterations: Some(total), ..task() }, |plan| healthy(plan.iterations));
        assert_eq!(iterations(&course.commands).iter().sum::<usize>(), total);
    }
}

#[test]
fn the_worst_quarter_of_the_stragglers_restart_from_sound_chains() {
    let mut pooled = Pooled::new(task(), None);
    pooled.next(Seen::Nothing);
    let lagging =
        window(4, |_, chain, made| made.log_density -= if chain < 12 { 1e4 - 100.0 * chain as f64 } else { 0.0 });
    let commands = pooled.next(Seen::Window(Box::new(lagging)));
    let Command::MoveChains(sources) = &commands[0] else { panic!("{commands:?}") };
    assert!(sources[..8].iter().all(|&source| source >= 12) && sources[8..].iter().copied().eq(8..CHAINS));
}

#[test]
fn gathering_lasts_until_unbalanced_chains_stop_climbing() {
    let mut level = 0.0_f64;
    let course = course(task(), |plan| {
        level = (level + 10.0).min(100.0);
        window(plan.iterations, |_, _, made| {
            made.log_density += level;
            made.gradient[0] *= 10.0;
        })
    });
    // Nine windows of climbing, and four that show that it is over.
    assert_eq!(course.gathering_windows(), 13);
}

#[test]
fn gathering_waits_a_little_for_a_chain_with_small_steps() {
    let cramped = |plan: &Plan| {
        let mut window = healthy(plan.iterations);
        window.step_sizes[0] /= 10.0;
        window
    };
    assert_eq!(course(task(), cramped).gathering_windows(), 4);
}

#[test]
fn gathering_goes_on_in_a_higher_precision() {
    let mut pooled = Pooled::new(task(), None);
    pooled.next(Seen::Nothing);
    pooled.next(Seen::Window(Box::new(healthy(12))));
    assert_eq!(pooled.next(Seen::Window(Box::new(healthy(4)))).last(), Some(&Command::CheckPrecision));
    let commands = pooled.next(Seen::PrecisionRaised);
    assert!(matches!(commands[..], [Command::SetStepSize(_), Command::Run(Plan { iterations: 4, .. })]));
}

#[test]
fn trapped_chains_start_again_farther_out_unless_their_starts_were_given() {
    let widenings = |task: Task| {
        let trapped = |plan: &Plan| Window {
            step_sizes: vec![1e-5; CHAINS],
            ..window(plan.iterations, |_, _, made| made.gradient[0] *= 10.0)
        };
        let scatters = course(task, trapped).commands.into_iter().filter_map(|command| match command {
            Command::Scatter { chains, widening } => Some((chains.len(), widening)),
            _ => None,
        });
        Vec::from_iter(scatters)
    };
    assert_eq!(widenings(task()), [(24, 2.0), (24, 4.0), (24, 8.0)]);
    assert_eq!(widenings(Task { has_random_starts: false, ..task() }), []);
}

#[test]
fn chains_gather_again_when_one_finds_far_more_mass() {
    let mut gain = 1000.0;
    let course = tuning_course(|plan| {
        let gain = std::mem::take(&mut gain);
        window(plan.iterations, |_, chain, made| made.log_density += if chain == 0 { gain } else { 0.0 })
    });
    assert_eq!((course.gathering_windows(), course.tuning.experience.restarts), (2, CHAINS - 1));
}

#[test]
fn tuning_is_bounded_when_the_step_size_never_settles() {
    let course = tuning_course(|plan| window(plan.iterations, |_, _, made| made.acceptance = 0.1));
    assert_eq!(course.tuning_windows(), 14);
}

#[test]
fn tuning_ends_early_between_modes() {
    let apart = |plan: &Plan| window(plan.iterations, |_, chain, made| made.position[0] += 100.0 * (chain % 2) as f64);
    let course = tuning_course(apart);
    assert_eq!((course.tuning_windows(), course.tuning.mixing_time), (4, 2.0));
}

#[test]
fn walls_and_lasting_divergences_cast_suspicion_on_the_precision() {
    for (ending, symptom) in [(Ending::Outside, Symptom::Walls), (Ending::Diverged, Symptom::Divergences)] {
        let failing = |plan: &Plan| {
            window(plan.iterations, |_, chain, made| {
                made.acceptance = 0.3;
                made.ending = if chain < 4 { ending } else { Ending::Completed };
            })
        };
        assert!(tuning_course(failing).commands.contains(&Command::SuspectPrecision(symptom)));
    }
}

#[test]
fn nuts_is_tried_when_hmc_is_slow_and_kept_only_if_it_is_better() {
    let is_nuts = |plan: &Plan| plan.transition.sampler == Sampler::Nuts;
    let better = tuning_course(|plan| if is_nuts(plan) { healthy(plan.iterations) } else { sluggish(plan.iterations) });
    assert_eq!(better.tuning.transition.sampler, Sampler::Nuts);
    assert!(better.commands.iter().any(|command| matches!(command, Command::Note(_))));
    let no_better = tuning_course(|plan| sluggish(plan.iterations));
    assert_eq!(no_better.plans().filter(|plan| is_nuts(plan)).count(), 1);
    assert_eq!(no_better.tuning.transition.sampler, Sampler::Hmc);
}

#[test]
fn a_later_warm_up_starts_at_tuning_with_smaller_steps_or_a_longer_window() {
    let tuning = course(task(), |plan| healthy(plan.iterations)).tuning;
    let first_plan = |reason| {
        let earlier = Earlier { reason, tuning: tuning.clone(), iterations: 100, step_sizes: Vec::new() };
        match Pooled::new(task(), Some(earlier)).next(Seen::Nothing).pop() {
            Some(Command::Run(plan)) => (plan.iterations, plan.transition.step_size),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(first_plan(Retune::Smaller), (8, tuning.transition.step_size * 0.7));
    assert_eq!(first_plan(Retune::Longer), (16, tuning.transition.step_size));
}

#[test]
fn a_dear_model_climbs_first_and_scouts_only_if_that_fails() {
    let after = |seen: Seen| {
        let mut pooled = Pooled::new(Task { step_cost: 1e6, ..task() }, None);
        assert_eq!(pooled.next(Seen::Nothing), [Command::Climb]);
        matches!(pooled.next(seen).last(), Some(Command::Run(Plan { scouts: true, .. })))
    };
    assert!(after(Seen::Nothing) && !after(Seen::AtMode));
    let given = Task { step_cost: 1e6, has_random_starts: false, ..task() };
    assert!(!Pooled::new(given, None).next(Seen::Nothing).contains(&Command::Climb));
}

#[test]
fn one_pair_of_steps_never_overshoots_the_length() {
    let transition =
        tuning_course(|plan| window(plan.iterations, |_, _, made| made.acceptance = 0.999)).tuning.transition;
    let mean_factor = (transition.jitter.0 + transition.jitter.1) / 2.0;
    assert!(
        transition.two_stage && 2.0 * mean_factor * transition.step_size < 1.001 * transition.length,
        "{transition:?}"
    );
}
