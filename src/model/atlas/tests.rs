//! Whatever the charts are, chains that see a model through them sample its posterior.

use super::{Atlas, Chart, Factor};
use crate::diagnostics::moments;
use crate::ensemble::{Advance, Chains, Config, OnFault, Sampler};
use crate::exec::{Device, Precision};
use crate::model::{Model, Options, column};

/// The rungs, and whether a chart is dense.
const KINDS: [(usize, bool); 3] = [(1, true), (1, false), (4, true)];
const CHAINS: usize = 8192;
/// `k` is 1 in three tenths of the mass, and then `x` is twice as wide and far away.
const PROGRAM: &str = "parameters { vector[2] x; int<lower=0, upper=1> k; }
    model { k ~ bernoulli(0.3); x ~ normal(20 * k, 1 + k); }";

/// Off centre, of the wrong shapes and masses, and overlapping.
fn poor_charts(is_dense: bool) -> Vec<Chart> {
    let first =
        if is_dense { Factor::Dense(vec![vec![1.3], vec![0.4, 0.8]]) } else { Factor::Diagonal(vec![1.3, 0.8]) };
    let chart = |centre: [f64; 3], factor, log_mass, mode| Chart { centre: centre.into(), factor, log_mass, mode };
    vec![
        chart([0.4, -0.3, 0.0], first, 0.0, 0),
        chart([19.5, 20.5, 1.0], Factor::Permuted(vec![(1, 1.6), (0, -2.5)]), 0.5, 1),
        chart([0.0, 0.0, 0.0], Factor::Diagonal(vec![2.0, 1.0]), -1.0, 0),
    ]
}

fn check(device: &Device, precision: Precision, (rungs, is_dense): (usize, bool)) {
    let atlas = Atlas { charts: poor_charts(is_dense), rungs, tempered_step: 0.7 };
    let model = Model::from_text(PROGRAM, "{}", Options::default()).unwrap().with_atlas(atlas.clone());
    let config = Config::new(Sampler::Hmc, precision, CHAINS, 1);
    let source = Box::new(|config: &Config, _: &Device| model.target(config, 1));
    let mut chains = Chains::load(source, device.clone(), config, OnFault::Fail).unwrap();
    chains.set_positions(&vec![0.0; 4 * CHAINS]).unwrap();
    chains.set_step_sizes(&vec![0.4; CHAINS]).unwrap();
    chains.advance(&Advance { skip: usize::MAX, ..Advance::new(&[3; 80]) }, &|| false).unwrap();
    let positions = chains.points().unwrap().positions;
    let points = Vec::from_iter((0..CHAINS).map(|chain| atlas.unfold(&column(&positions, CHAINS, chain))));
    let assert_mean = |exact: f64, statistic: &dyn Fn(&Vec<f64>) -> f64| {
        let (mean, variance) = moments(&Vec::from_iter(points.iter().map(statistic)));
        assert!((mean - exact).abs() < 5.0 * (variance / CHAINS as f64).sqrt(), "{mean} for {exact}, {rungs} rungs");
    };
    let standard = |point: &[f64], at: usize| (point[at] - 20.0 * point[2]) / (1.0 + point[2]);
    assert_mean(0.3, &|point| point[2]);
    assert_mean(0.0, &|point| standard(point, 0) * standard(point, 1));
    for at in 0..2 {
        assert_mean(0.0, &|point| standard(point, at));
        assert_mean(1.0, &|point| standard(point, at).powi(2));
    }
}

#[test]
fn jumps_and_tempering_leave_the_posterior_as_it_is() {
    for kind in KINDS {
        check(&Device::cpu(), Precision::F32, kind);
        check(&Device::cpu(), Precision::F64, kind);
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn they_do_so_on_an_adapter() {
    let device = Device::gpu().unwrap();
    for kind in KINDS {
        check(&device, Precision::F32, kind);
    }
}
