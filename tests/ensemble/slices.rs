//! Long loops that run in slices, on other threads or workgroups, give what they give whole.

use crate::support::*;
use gpu_hmc::internals::ensemble::{Advance, Block, Config, Ensemble, Recording, Sampler, SamplerKernel, StepRule};
use gpu_hmc::internals::exec::{Device, DeviceKind, Precision};
use gpu_hmc::internals::plan::Split;
use gpu_hmc::model::{Model, Options};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const SAMPLERS: [Sampler; 3] = [Sampler::Hmc, Sampler::Nuts, Sampler::Rwmh];
/// Not a whole number of blocks.
const CHAINS: usize = 21;
const STEPS: [u32; 4] = [3, 1, 4, 2];
const WHOLE: Split = Split { team: 1, slices: Some(1) };

/// A stage before the long loops, slots that rows share and that they do not, and a wall that only a row knows of.
fn regression(rows: usize) -> Model {
    let program = format!(
        "transformed data {{
           int N = {rows};
           matrix[N, 5] X; array[N] int g; array[N] int y; vector[N] w;
           for (n in 1:N) {{
             for (k in 1:5) X[n, k] = normal_rng(0, 1);
             g[n] = discrete_range_rng(1, 7); y[n] = bernoulli_logit_rng(X[n, 1]); w[n] = normal_rng(0, 1);
           }}
         }}
         parameters {{ vector[5] b; vector[7] z; real s; }}
         model {{
           vector[7] effect = exp(s - 2) * z;
           b ~ std_normal(); z ~ std_normal(); s ~ std_normal();
           y ~ bernoulli_logit(X * b + effect[g]);
           w ~ student_t(4, b[2], 1 + 0.1 * s * X[, 3]);
         }}"
    );
    Model::from_text(&program, "{}", Options::default()).unwrap()
}

fn points(model: &Model, width: f64) -> Vec<f64> {
    let mut generator = Pcg64::seed_from_u64(3);
    (0..model.dimension() * CHAINS).map(|_| generator.random_range(-width..width)).collect()
}

fn ensemble(model: &Model, device: &Device, config: Config, split: Split) -> Ensemble {
    let target = model.target(&config, split).unwrap();
    assert_eq!(target.kernel.slices.map_or(1, |slices| slices.count), split.slices.unwrap());
    start(SamplerKernel::join(target, device, config).unwrap(), device, &points(model, 0.3), 0.02)
}

fn sliced(device: &Device) -> Vec<Split> {
    // With 20 slices and few slots, a team joins each slot together.
    let splits = [(1, 3), (4, 5), (8, 20)].map(|(team, slices)| Split { team, slices: Some(slices) });
    splits.into_iter().filter(|split| split.team == 1 || device.kind() != DeviceKind::Cpu).collect()
}

fn run(ensemble: &mut Ensemble) -> Block {
    let request = Advance {
        jitter: (0.7, 1.1),
        max_depth: 3,
        step_rule: StepRule::Gain { target: 0.8, gain: 0.2 },
        record: Recording { moments: true, ..Recording::POSITIONS },
        ..Advance::new(&STEPS)
    };
    advance(ensemble, &request)
}

fn slices_give_the_density_and_its_walls(device: &Device) {
    let model = regression(300);
    let config = config(Sampler::Hmc, CHAINS);
    let mut far = points(&model, 1.0);
    far[12 * CHAINS..][..3].fill(9.0);
    let whole = ensemble(&model, &Device::cpu(), config, WHOLE).set_positions(&far).unwrap();
    assert_eq!(whole.unusable_chains(), [0, 1, 2]);
    for split in sliced(device) {
        let parts = ensemble(&model, device, config, split).set_positions(&far).unwrap();
        assert_eq!(parts.log_densities[..3], [f64::NEG_INFINITY; 3]);
        assert!(largest_gap(&whole.log_densities[3..], &parts.log_densities[3..]) < 1e-2, "{split:?}");
        for (whole, parts) in whole.gradients.chunks(CHAINS).zip(parts.gradients.chunks(CHAINS)) {
            assert!(largest_gap(&whole[3..], &parts[3..]) < 1e-2, "{split:?}");
        }
    }
}

/// Rounding may tip one decision, after which that chain goes its own way.
fn slices_follow_the_same_trajectories_however_dispatches_are_cut(device: &Device) {
    let model = regression(300);
    for sampler in SAMPLERS {
        let config = config(sampler, CHAINS);
        let mut whole = ensemble(&model, &Device::cpu(), config, WHOLE);
        run(&mut whole);
        let expected = whole.points().unwrap().positions;
        for split in sliced(device) {
            let mut parts = ensemble(&model, device, config, split);
            let origin = Saved::of(&mut parts);
            let [long, short] = [usize::MAX, 2].map(|ticks| {
                origin.restore(&mut parts);
                parts.limit_dispatches(ticks);
                run(&mut parts)
            });
            assert!(long == short, "{sampler:?} {split:?}");
            let found = parts.points().unwrap().positions;
            let apart = expected.iter().zip(found).filter(|&(&a, b)| largest_gap(&[a], &[b]) > 1e-3).count();
            assert!(apart <= model.dimension(), "{sampler:?} {split:?}: {apart} values differ");
        }
    }
}

/// The density is near -70,000, where f32's numbers are 0.008 apart.
fn a_long_sum_is_finer_than_f32(device: &Device) {
    let model = regression(30_000);
    let at = points(&model, 0.3).into_iter().map(|value| f64::from(value as f32)).collect::<Vec<_>>();
    let exact = model.evaluate(&Device::cpu(), Precision::F64, &at, CHAINS).unwrap().log_density;
    let team = if device.kind() == DeviceKind::Cpu { 1 } else { 8 };
    let mut parts = ensemble(&model, device, config(Sampler::Hmc, CHAINS), Split { team, slices: Some(16) });
    let rough = parts.set_positions(&at).unwrap().log_densities;
    let errors = Vec::from_iter(exact.iter().zip(rough).map(|(exact, rough)| exact - model.density_offset() - rough));
    let centre = mean(errors.iter().copied());
    let spread = mean(errors.iter().map(|error| (error - centre).powi(2))).sqrt();
    assert!(spread < 0.008 / 12f64.sqrt(), "{spread}");
}

on_both_executors!(
    slices_give_the_density_and_its_walls,
    slices_follow_the_same_trajectories_however_dispatches_are_cut,
    a_long_sum_is_finer_than_f32
);

#[test]
fn draws_do_not_depend_on_how_many_threads_share_the_slices() {
    let model = regression(3000);
    for sampler in SAMPLERS {
        let [one, two, five] = [1, 2, 5].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let split = Split { team: 1, slices: Some(7) };
            pool.install(|| run(&mut ensemble(&model, &Device::cpu(), config(sampler, CHAINS), split)))
        });
        assert!(one == two && one == five, "{sampler:?}");
    }
}
