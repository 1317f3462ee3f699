//! The integrators reverse, are of second order, and never let a NaN through.

use crate::support::*;
use gpu_hmc::internals::ensemble::{Advance, Config, Ending, Integrator, Metric, Recording, Sampler};
use gpu_hmc::internals::exec::{Device, DeviceKind, Precision};

const CHAINS: usize = 64;
const PROPOSALS: Recording = Recording { proposals: true, ..Recording::POSITIONS };

fn a_trajectory_retraces_itself_when_its_momentum_is_reversed(device: &Device) {
    // The host has no way to give a momentum, so this kernel takes it from the slots of the per-chain scales.
    let given = "for (var i = 0u; i < DIMENSION; i++) { set_work(MOMENTUM + i, state(OWN_SCALE + i)); }";
    let program = patched(program(SKEWED, device, config(Sampler::Hmc, CHAINS)), "draw_momentum();", given);
    let positions = exact_draws(CHAINS, skewed_from_uniforms);
    let momenta: Vec<f64> = (0..3 * CHAINS).map(|index| (index as f64).sin()).collect();
    let mut ensemble = start(program, device, &positions, 0.1);
    for metric in metrics(CHAINS).into_iter().filter(|metric| !matches!(metric, Metric::PerChain(_))) {
        for integrator in [Integrator::Leapfrog, Integrator::TwoStage(0.2)] {
            let mut there_and_reversed = |positions: &[f64], momenta: &[f64]| {
                ensemble.set_positions(positions).unwrap();
                ensemble.set_metric(Metric::PerChain(momenta.to_vec())).unwrap();
                ensemble.set_metric(metric.clone()).unwrap();
                let block = advance(&mut ensemble, &Advance { record: PROPOSALS, integrator, ..Advance::new(&[12]) });
                let end = block.draws().next().unwrap();
                (end.proposals().to_vec(), end.momenta().iter().map(|momentum| -momentum).collect::<Vec<_>>())
            };
            let end = there_and_reversed(&positions, &momenta);
            let home = there_and_reversed(&end.0, &end.1);
            assert!(largest_gap(&end.0, &positions) > 1.0);
            assert!(largest_gap(&home.0, &positions) < 1e-4, "{metric:?}");
            assert!(largest_gap(&home.1, &momenta) < 1e-4, "{metric:?}");
        }
    }
}

/// For Riemannian HMC this also checks the force against the energy: a wrong term would leave an error of order 1.
fn the_energy_error_falls_as_the_step_size_squared(device: &Device) {
    let chains = 1024;
    let positions = exact_draws(chains, skewed_from_uniforms);
    for (sampler, forms) in [(Sampler::Hmc, 4), (Sampler::Rmhmc, 2)] {
        // In f32 the implicit steps are solved no more closely than these errors.
        let precision = if sampler == Sampler::Rmhmc { Precision::F64 } else { Precision::F32 };
        if precision == Precision::F64 && device.kind() != DeviceKind::Cpu {
            continue;
        }
        let mut ensemble = skewed_ensemble(device, Config { precision, ..config(sampler, chains) }, 1.0);
        for metric in metrics(chains).into_iter().take(forms) {
            ensemble.set_metric(metric).unwrap();
            // The same momenta and duration each time; only rises in energy lower the acceptance.
            let [coarse, fine] = [6, 12].map(|steps| {
                ensemble.set_iteration(0);
                ensemble.set_positions(&positions).unwrap();
                ensemble.set_step_sizes(&vec![0.9 / f64::from(steps); chains]).unwrap();
                let block = advance(&mut ensemble, &Advance::new(&[steps]));
                let mut errors: Vec<f64> = block.totals.acceptance.iter().map(|accept| -accept.ln()).collect();
                errors.sort_by(f64::total_cmp);
                errors[chains * 4 / 5]
            });
            assert!((3.6..4.4).contains(&(coarse / fine)), "{sampler:?}: errors of {coarse} and {fine}");
        }
    }
}

fn the_metric_is_the_factor_that_was_given(device: &Device) {
    let flat = program("parameters { vector[3] x; } model { }", device, config(Sampler::Hmc, CHAINS));
    let mut ensemble = start(flat, device, &[0.0; 3 * CHAINS], 0.5);
    let [diagonal, _, low_rank, dense] = metrics(CHAINS);
    for (metric, factor) in [
        (diagonal, [[1.2, 0.0, 0.0], [0.0, 0.9, 0.0], [0.0, 0.0, 1.6]]),
        (low_rank, [[1.3296, 0.0, 0.1728], [0.0, 0.63, 0.0], [0.2304, 0.0, 1.9072]]),
        (dense, [[1.2, 0.0, 0.0], [0.6, 0.8, 0.0], [0.5, 0.7, 1.7]]),
    ] {
        ensemble.set_positions(&[0.0; 3 * CHAINS]).unwrap();
        ensemble.set_metric(metric).unwrap();
        let block = advance(&mut ensemble, &Advance { record: PROPOSALS, ..Advance::new(&[2]) });
        let draw = block.draws().next().unwrap();
        let times = |row: [f64; 3], chain| (0..3).map(|i| row[i] * draw.momenta()[i * CHAINS + chain]).sum::<f64>();
        let expected: Vec<f64> = factor.iter().flat_map(|&row| (0..CHAINS).map(move |c| times(row, c))).collect();
        assert!(largest_gap(draw.positions(), &expected) < 1e-5);
    }
}

fn a_trajectory_that_overflows_is_rejected(device: &Device) {
    for sampler in SAMPLERS {
        let mut ensemble = skewed_ensemble(device, config(sampler, CHAINS), 1e15);
        let before = ensemble.points().unwrap();
        let block = advance(&mut ensemble, &Advance::new(&[5, 5]));
        assert_eq!(ensemble.points().unwrap(), before, "{sampler:?}");
        assert_eq!(block.mean_acceptance(), 0.0, "{sampler:?}");
        let expected = if sampler == Sampler::Rwmh { Ending::Completed } else { Ending::Diverged };
        assert!(block.draws().flat_map(|draw| draw.endings()).all(|ending| ending == expected), "{sampler:?}");
    }
}

fn leaving_the_support_is_not_a_divergence(device: &Device) {
    let source = r#"parameters { real x; } model { x ~ std_normal(); if (x < 0) reject("negative"); }"#;
    for sampler in [Sampler::Hmc, Sampler::Nuts] {
        let mut ensemble = start(program(source, device, config(sampler, CHAINS)), device, &[0.5; CHAINS], 0.3);
        let block = advance(&mut ensemble, &Advance::new(&[5; 10]));
        assert!(block.draws().flat_map(|draw| draw.positions()).all(|&x| x >= 0.0));
        assert!(block.draws().flat_map(|draw| draw.endings()).any(|ending| ending == Ending::Outside));
        assert_eq!(block.totals.divergences, [0; CHAINS]);
    }
}

on_both_executors!(
    a_trajectory_retraces_itself_when_its_momentum_is_reversed,
    the_energy_error_falls_as_the_step_size_squared,
    the_metric_is_the_factor_that_was_given,
    a_trajectory_that_overflows_is_rejected,
    leaving_the_support_is_not_a_divergence,
);
