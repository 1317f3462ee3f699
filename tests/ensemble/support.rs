//! Targets with exact draws, and the statistics that the tests share.

use gpu_hmc::internals::ensemble::{
    Advance, Block, Bounds, Config, Ensemble, EnsembleError, Metric, Sampler, SamplerKernel,
};
use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::model::{Model, Options};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use statrs::distribution::{ContinuousCDF, Normal};
use std::sync::LazyLock;

pub const SAMPLERS: [Sampler; 4] = Sampler::ALL;

/// Skewed, correlated, and with a scale that varies. [`skewed_from_uniforms`] draws from it exactly.
pub const SKEWED: &str = "
    parameters { real x; real y; real z; }
    model { target += x - exp(x); y ~ normal(0.5 * x, exp(0.25 * x)); z ~ logistic(y, 1); }";

/// A mixture with its component as an int parameter, and a second real that depends on both.
pub const MIXED: &str = "
    parameters { real x; real y; int<lower=1, upper=3> k; }
    model { k ~ categorical([0.2, 0.5, 0.3]'); x ~ normal(k, 0.5 + 0.2 * k); y ~ logistic(k == 2 ? x : -0.5, 1); }";

/// Kolmogorov's statistic passes this with probability 7e-6.
pub const KOLMOGOROV_LIMIT: f64 = 2.5;

pub fn adapter() -> &'static Device {
    static ADAPTER: LazyLock<Device> = LazyLock::new(|| Device::gpu().expect("a wgpu adapter"));
    &ADAPTER
}

pub fn config(sampler: Sampler, chains: usize) -> Config {
    Config::new(sampler, Precision::F32, chains, 1)
}

pub fn program(source: &str, device: &Device, config: Config) -> SamplerKernel {
    team_program(source, device, config, 1).unwrap()
}

pub fn team_program(
    source: &str,
    device: &Device,
    config: Config,
    team: usize,
) -> Result<SamplerKernel, EnsembleError> {
    let options = Options { keep_bounds: config.bounds != Bounds::Transform, ..Options::default() };
    let model = Model::from_text(source, "{}", options).unwrap();
    SamplerKernel::join(model.target(&config, team).unwrap(), device, config)
}

/// Replaces one piece of a kernel's WGSL.
pub fn patched(mut program: SamplerKernel, old: &str, new: &str) -> SamplerKernel {
    assert_eq!(program.kernel.source.matches(old).count(), 1, "the shaders no longer have exactly one `{old}`");
    program.kernel.source = program.kernel.source.replace(old, new);
    program
}

pub fn start(program: SamplerKernel, device: &Device, positions: &[f64], step_size: f64) -> Ensemble {
    let mut ensemble = Ensemble::load(program, device).unwrap();
    ensemble.set_positions(positions).unwrap();
    ensemble.set_step_sizes(&vec![step_size; ensemble.chains()]).unwrap();
    ensemble
}

/// Chains at exact draws of [`SKEWED`].
pub fn skewed_ensemble(device: &Device, config: Config, step_size: f64) -> Ensemble {
    start(program(SKEWED, device, config), device, &exact_draws(config.chains, skewed_from_uniforms), step_size)
}

/// What a checkpoint holds.
pub struct Saved(Vec<f64>, Vec<f64>, Metric, u64);

impl Saved {
    pub fn of(ensemble: &mut Ensemble) -> Self {
        let positions = ensemble.points().unwrap().positions;
        Self(positions, ensemble.step_sizes().unwrap(), ensemble.metric().unwrap(), ensemble.iteration())
    }

    pub fn restore(&self, ensemble: &mut Ensemble) {
        ensemble.set_positions(&self.0).unwrap();
        ensemble.set_step_sizes(&self.1).unwrap();
        ensemble.set_metric(self.2.clone()).unwrap();
        ensemble.set_iteration(self.3);
    }
}

pub fn advance(ensemble: &mut Ensemble, advance: &Advance) -> Block {
    ensemble.advance(advance, &|| false).unwrap()
}

/// One metric of each form, for three dimensions.
pub fn metrics(chains: usize) -> [Metric; 4] {
    let scales = vec![1.2, 0.9, 1.6];
    [
        Metric::Diagonal(scales.clone()),
        Metric::PerChain((0..3 * chains).map(|index| 0.8 + 0.1 * (index % 7) as f64).collect()),
        Metric::LowRank { scales, directions: vec![0.6, 0.0, 0.8, 0.0, 1.0, 0.0], stretches: vec![1.3, 0.7] },
        Metric::Dense(vec![1.2, 9.0, 9.0, 0.6, 0.8, 9.0, 0.5, 0.7, 1.7]),
    ]
}

pub fn normal_cdf(x: f64) -> f64 {
    Normal::standard().cdf(x)
}

pub fn normal_quantile(probability: f64) -> f64 {
    Normal::standard().inverse_cdf(probability)
}

pub fn skewed_from_uniforms([u, v, w]: [f64; 3]) -> [f64; 3] {
    let x = (-(-u).ln_1p()).ln();
    let y = 0.5 * x + (0.25 * x).exp() * normal_quantile(v);
    [x, y, y + (w / (1.0 - w)).ln()]
}

pub fn skewed_to_uniforms([x, y, z]: [f64; 3]) -> [f64; 3] {
    [-(-x.exp()).exp_m1(), normal_cdf((y - 0.5 * x) / (0.25 * x).exp()), 1.0 / (1.0 + (y - z).exp())]
}

pub fn mixed_from_uniforms([u, v, w]: [f64; 3]) -> [f64; 3] {
    let k = 1.0 + f64::from(u > 0.2) + f64::from(u > 0.7);
    let x = k + (0.5 + 0.2 * k) * normal_quantile(v);
    [x, if k == 2.0 { x } else { -0.5 } + (w / (1.0 - w)).ln(), k]
}

/// Positions as `[coordinate][chain]`, each made from three independent uniforms.
pub fn exact_draws(chains: usize, from_uniforms: fn([f64; 3]) -> [f64; 3]) -> Vec<f64> {
    let mut generator = Pcg64::seed_from_u64(2);
    let points: Vec<_> = (0..chains).map(|_| from_uniforms([(); 3].map(|()| generator.random()))).collect();
    (0..3).flat_map(|coordinate| points.iter().map(move |point| point[coordinate])).collect()
}

/// The largest gap between the sample's distribution function and the uniform one, times the root of its size.
pub fn kolmogorov(uniforms: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = uniforms.collect();
    assert!(sorted.iter().all(|u| (0.0..=1.0).contains(u)), "a draw is outside the support");
    sorted.sort_unstable_by(f64::total_cmp);
    let count = sorted.len() as f64;
    let gaps = sorted.iter().enumerate().map(|(rank, u)| (u - (rank as f64 + 0.5) / count).abs());
    gaps.fold(0.0, f64::max) * count.sqrt()
}

pub fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// How many standard errors the mean of independent `values` is from `expected`.
pub fn standard_errors(values: impl Iterator<Item = f64> + Clone, expected: f64) -> f64 {
    let centre = mean(values.clone());
    let variance = mean(values.clone().map(|value| (value - centre).powi(2)));
    (centre - expected).abs() / (variance / values.count() as f64).sqrt()
}

/// The largest difference between two arrays, or infinity if one holds a NaN.
pub fn largest_gap(first: &[f64], second: &[f64]) -> f64 {
    assert_eq!(first.len(), second.len());
    first.iter().zip(second).map(|(a, b)| (a - b).abs()).fold(0.0, |most, gap| match gap.is_nan() {
        true => f64::INFINITY,
        false => gap.max(most),
    })
}
