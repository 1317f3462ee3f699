//! What chains adapt and accumulate on the device, against the same rules applied to their recorded draws.

use crate::support::*;
use gpu_hmc::internals::ensemble::{Advance, Block, Draw, Ending, Metric, Recording, Sampler, StepRule};
use gpu_hmc::internals::exec::Device;

const CHAINS: usize = 20;

fn step_sizes_follow_their_rules(device: &Device) {
    let mut ensemble = skewed_ensemble(device, config(Sampler::Nuts, CHAINS), 0.3);
    let step_rule = StepRule::Gain { target: 0.7, gain: 0.5 };
    let block = advance(&mut ensemble, &Advance { step_rule, ..Advance::new(&[1; 10]) });
    let expected: Vec<f64> = block.totals.acceptance.iter().map(|sum| 0.3 * (0.5 * (sum - 7.0)).exp()).collect();
    assert!(largest_gap(&ensemble.step_sizes().unwrap(), &expected) < 1e-4);

    // Hoffman and Gelman (2014), algorithm 5.
    ensemble.set_step_sizes(&[0.3; CHAINS]).unwrap();
    let step_rule = StepRule::DualAveraging { target: 0.8 };
    let blocks = [(); 2].map(|()| advance(&mut ensemble, &Advance { step_rule, ..Advance::new(&[1; 15]) }));
    let averaged = |chain: usize| {
        let (mut error, mut average) = (0.0, 0.0);
        for (count, draw) in (1..).map(f64::from).zip(blocks.iter().flat_map(|block| block.draws())) {
            error += (0.8 - draw.acceptances()[chain] - error) / (count + 10.0);
            average += (3f64.ln() - error * count.sqrt() / 0.05 - average) * count.powf(-0.75);
        }
        average.exp()
    };
    let expected: Vec<f64> = (0..CHAINS).map(averaged).collect();
    assert!(largest_gap(&ensemble.averaged_step_sizes().unwrap(), &expected) < 1e-4);
}

fn scouting_shrinks_the_scale_of_a_steep_coordinate(device: &Device) {
    let source = "parameters { real x; real y; } model { target += -1e4 * x - 0.1 * y; }";
    let mut ensemble = start(program(source, device, config(Sampler::Hmc, 1)), device, &[0.0; 2], 0.01);
    ensemble.set_metric(Metric::PerChain(vec![1.0; 2])).unwrap();
    advance(&mut ensemble, &Advance { scout: true, ..Advance::new(&[1; 3]) });
    let Metric::PerChain(scales) = ensemble.metric().unwrap() else { panic!("the metric changed its form") };
    assert!(largest_gap(&scales, &[(1e8_f64 * 7.0 / 8.0).powf(-0.25), 1.0]) < 1e-6);
}

/// 700 iterations are more than the device has rows for.
fn moments_totals_and_thinning_agree_with_the_draws(device: &Device) {
    let mut ensemble = skewed_ensemble(device, config(Sampler::Nuts, CHAINS), 0.9);
    let origin = Saved::of(&mut ensemble);
    let record = Recording { gradients: true, moments: true, ..Recording::POSITIONS };
    let request = Advance { record, max_depth: 2, ..Advance::new(&[1; 700]) };
    let all = advance(&mut ensemble, &request);
    assert_eq!(all.draws().len(), 700);
    assert_moments(&all, all.draws());
    for (ending, totals) in [(Ending::Diverged, &all.totals.divergences), (Ending::Saturated, &all.totals.saturations)]
    {
        let count = all.draws().flat_map(|draw| draw.endings()).filter(|&other| other == ending).count() as u64;
        assert!(count > 0 && count == totals.iter().sum::<u64>(), "{ending:?}: {count}");
    }
    assert_eq!(all.draws().flat_map(|draw| draw.steps()).sum::<f64>(), all.gradients as f64);

    origin.restore(&mut ensemble);
    let thinned = advance(&mut ensemble, &Advance { skip: 5, thin: 9, ..request });
    assert!(thinned.draws().map(|draw| draw.positions()).eq(all.draws().skip(5).step_by(9).map(|d| d.positions())));
    assert_moments(&thinned, all.draws().skip(5));

    origin.restore(&mut ensemble);
    let late = advance(&mut ensemble, &Advance { skip: 600, watched: 7, ..request });
    assert_moments(&late, all.draws().skip(600));
    for (part, whole) in late.draws().zip(all.draws().skip(600)) {
        assert_eq!(part.log_densities(), whole.log_densities());
        assert!(part.gradients().chunks(7).eq(whole.gradients().chunks(CHAINS).map(|row| &row[..7])));
    }
}

fn assert_moments<'a>(block: &Block, draws: impl Iterator<Item = Draw<'a>> + Clone) {
    let vectors: [fn(Draw<'a>) -> &'a [f64]; 2] = [Draw::positions, Draw::gradients];
    for (moments, vector) in [&block.position_moments, &block.gradient_moments].into_iter().zip(vectors) {
        for index in 0..3 * CHAINS {
            let values = draws.clone().map(|draw| vector(draw)[index]);
            let centre = mean(values.clone());
            assert!((moments.means[index] - centre).abs() < 1e-4);
            assert!((moments.squares[index] / values.map(|x| (x - centre).powi(2)).sum::<f64>() - 1.0).abs() < 1e-4);
        }
    }
}

/// The density is all but flat, and costs x passes of a loop.
fn only_adapting_chains_give_up_on_costly_points(device: &Device) {
    let source = "parameters { real x; } model { real n = 0; while (n < abs(x)) n += 1; target += 1e-12 * n; }";
    let farthest = |step_rule, iterations| {
        let mut ensemble = start(program(source, device, config(Sampler::Rwmh, 128)), device, &[0.0; 128], 400.0);
        ensemble.limit_dispatches(2);
        advance(&mut ensemble, &Advance { step_rule, ..Advance::new(&vec![1; iterations]) });
        ensemble.points().unwrap().positions.into_iter().map(f64::abs).fold(0.0, f64::max)
    };
    let adapting = StepRule::Gain { target: 0.5, gain: 0.0 };
    assert!(farthest(StepRule::Fixed, 1) > 400.0);
    assert!((150.0..270.0).contains(&farthest(adapting, 1)));
    assert!(farthest(adapting, 5) > 400.0);
}

on_both_executors!(
    step_sizes_follow_their_rules,
    scouting_shrinks_the_scale_of_a_steep_coordinate,
    moments_totals_and_thinning_agree_with_the_draws,
    only_adapting_chains_give_up_on_costly_points,
);
