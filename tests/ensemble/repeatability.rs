//! The draws depend on the seed, and not on how the work is divided or where it runs.

use crate::support::*;
use gpu_hmc::internals::ensemble::{Advance, Block, Config, Ensemble, Recording, Sampler, StepRule};
use gpu_hmc::internals::exec::{Device, Precision};

/// Not a whole number of blocks.
const CHAINS: usize = 150;
const STEPS: [u32; 6] = [3, 1, 4, 2, 5, 2];

/// Uses everything that a kernel carries from one tick to the next.
fn request(steps: &[u32]) -> Advance<'_> {
    Advance {
        jitter: (0.7, 1.1),
        step_rule: StepRule::Gain { target: 0.8, gain: 0.2 },
        record: Recording { positions: true, gradients: true, proposals: true, moments: true },
        ..Advance::new(steps)
    }
}

fn positions(block: &Block) -> Vec<f64> {
    block.draws().flat_map(|draw| draw.positions()).copied().collect()
}

fn draws_do_not_depend_on_the_size_of_a_dispatch(device: &Device) {
    let mixed = exact_draws(CHAINS, mixed_from_uniforms);
    let with_ints = [Sampler::Hmc, Sampler::Nuts]
        .map(|sampler| start(program(MIXED, device, config(sampler, CHAINS)), device, &mixed, 0.2));
    let without = SAMPLERS.map(|sampler| skewed_ensemble(device, config(sampler, CHAINS), 0.2));
    for mut ensemble in without.into_iter().chain(with_ints) {
        let sampler = ensemble.config().sampler;
        let origin = Saved::of(&mut ensemble);
        // The first advance also changes the alignment that NUTS's chains then start their trees on.
        let [whole, ones, sevens] = [usize::MAX, 1, 7].map(|ticks| {
            origin.restore(&mut ensemble);
            ensemble.limit_dispatches(ticks);
            advance(&mut ensemble, &request(&STEPS))
        });
        assert!(whole == ones && whole == sevens, "{sampler:?}");
    }
}

fn another_ensemble_goes_on_to_the_same_draws(device: &Device) {
    for sampler in [Sampler::Hmc, Sampler::Nuts] {
        let [mut first, mut second] = [(); 2].map(|()| skewed_ensemble(device, config(sampler, CHAINS), 0.1));
        first.set_metric(metrics(CHAINS)[1].clone()).unwrap();
        let origin = Saved::of(&mut first);
        let whole = positions(&advance(&mut first, &request(&STEPS)));

        origin.restore(&mut first);
        let mut parts = positions(&advance(&mut first, &request(&STEPS[..2])));
        Saved::of(&mut first).restore(&mut second);
        parts.extend(positions(&advance(&mut second, &request(&STEPS[2..]))));
        assert!(whole == parts, "{sampler:?}");
    }
}

on_both_executors!(draws_do_not_depend_on_the_size_of_a_dispatch, another_ensemble_goes_on_to_the_same_draws);

#[test]
fn draws_do_not_depend_on_the_thread_count() {
    for sampler in SAMPLERS {
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| {
                advance(&mut skewed_ensemble(&Device::cpu(), config(sampler, CHAINS), 0.2), &request(&STEPS))
            })
        });
        assert!(one == three, "{sampler:?}");
    }
}

/// Rounding may tip one accept or U-turn decision, after which that chain goes its own way.
fn assert_same_trajectories(first: &mut Ensemble, second: &mut Ensemble) {
    let forms = if first.config().sampler.needs_diagonal_metric(first.config().bounds) { 2 } else { 4 };
    for metric in metrics(CHAINS).into_iter().take(forms) {
        first.set_metric(metric.clone()).unwrap();
        Saved::of(first).restore(second);
        let ends = [&mut *first, second].map(|ensemble| positions(&advance(ensemble, &request(&STEPS[..2]))));
        let apart = ends[0].iter().zip(&ends[1]).filter(|&(&a, &b)| largest_gap(&[a], &[b]) > 5e-3).count();
        assert!(apart <= 12, "{:?} with {metric:?}: {apart} values differ", first.config().sampler);
    }
}

#[test]
fn both_precisions_follow_the_same_trajectories() {
    for sampler in SAMPLERS {
        let [mut single, mut double] = [Precision::F32, Precision::F64]
            .map(|precision| skewed_ensemble(&Device::cpu(), Config { precision, ..config(sampler, CHAINS) }, 0.2));
        assert_same_trajectories(&mut single, &mut double);
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn both_executors_follow_the_same_trajectories() {
    for sampler in SAMPLERS {
        let [mut cpu, mut gpu] =
            [&Device::cpu(), adapter()].map(|device| skewed_ensemble(device, config(sampler, CHAINS), 0.2));
        assert_same_trajectories(&mut cpu, &mut gpu);
    }
}

/// Three coordinates among two members leave one of them a coordinate short, and among eight leave most idle.
#[test]
#[ignore = "needs a wgpu adapter"]
fn a_team_follows_the_same_trajectories_as_one_invocation() {
    let positions = exact_draws(CHAINS, skewed_from_uniforms);
    for (sampler, team) in [(Sampler::Hmc, 2), (Sampler::Nuts, 2), (Sampler::Nuts, 8), (Sampler::Rwmh, 8)] {
        let program = team_program(SKEWED, adapter(), config(sampler, CHAINS), team).unwrap();
        let mut shared = start(program, adapter(), &positions, 0.2);
        shared.limit_dispatches(3);
        assert_same_trajectories(&mut skewed_ensemble(&Device::cpu(), config(sampler, CHAINS), 0.2), &mut shared);
    }
}
