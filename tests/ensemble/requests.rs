//! Cancelled and invalid requests.

use crate::support::*;
use gpu_hmc::internals::ensemble::{Advance, Bounds, Config, Ensemble, EnsembleError, Metric, Sampler};
use gpu_hmc::internals::exec::Device;
use std::cell::Cell;

#[test]
fn a_cancelled_advance_keeps_the_draws_that_every_chain_finished() {
    for sampler in [Sampler::Hmc, Sampler::Nuts] {
        let request = Advance::new(&[4; 100]);
        let mut ensembles = [(); 2].map(|()| skewed_ensemble(&Device::cpu(), config(sampler, 9), 0.5));
        let whole = advance(&mut ensembles[0], &request);
        ensembles[1].limit_dispatches(25);
        let asked = Cell::new(0);
        let part = ensembles[1].advance(&request, &|| asked.replace(asked.get() + 1) == 4).unwrap();
        assert!((1..100).contains(&part.iterations));
        let expected = whole.draws().take(part.iterations).map(|draw| draw.positions());
        assert!(part.draws().map(|draw| draw.positions()).eq(expected));
    }
}

fn assert_refused<T>(result: Result<T, EnsembleError>, reason: &str) {
    assert!(matches!(&result, Err(EnsembleError::Refused(message)) if message.contains(reason)), "{:?}", result.err());
}

#[test]
fn invalid_requests_are_refused_with_the_reason() {
    let device = Device::cpu();
    let bouncing = Config { bounds: Bounds::Bounce, ..config(Sampler::Hmc, 2) };
    let mut ensemble = Ensemble::load(program(SKEWED, &device, bouncing), &device).unwrap();
    assert_refused(ensemble.advance(&Advance::new(&[1]), &|| false), "no positions");
    assert_refused(ensemble.set_positions(&[0.0; 5]), "should have 6 values, but has 5");
    ensemble.set_positions(&[0.0; 6]).unwrap();
    assert_refused(ensemble.set_step_sizes(&[1.0, f64::NAN]), "positive and finite");
    assert_refused(ensemble.set_metric(Metric::Diagonal(vec![1.0, f64::INFINITY, 1.0])), "not finite");
    assert_refused(ensemble.set_metric(Metric::Dense(vec![1.0; 9])), "diagonal metric");
    assert_refused(ensemble.advance(&Advance::new(&[0]), &|| false), "steps");
    assert_refused(ensemble.advance(&Advance { thin: 0, ..Advance::new(&[1]) }, &|| false), "thinning");
}

#[test]
fn riemannian_hmc_refuses_walls_and_large_models() {
    let device = Device::cpu();
    let riemannian = config(Sampler::Rmhmc, 2);
    let large = "parameters { vector[65] x; } model { x ~ std_normal(); }";
    assert_refused(team_program(large, &device, riemannian, 1), "at most 64 continuous parameters");
    assert_refused(team_program(SKEWED, &device, Config { bounds: Bounds::Bounce, ..riemannian }, 1), "transformed");
}
