//! Holds the CPU executor against leapfrog loops written by hand in SIMD Rust, on one thread:
//! `cargo bench --bench simd_limit`. Set `GPU_HMC_SIMD=avx2` to keep both off AVX-512.
//!
//! The hand-written loops are a limit, not a sampler: they draw no momentum and accept nothing. Their gradients are
//! checked against the compiled model's before they are timed.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use gpu_hmc::internals::ensemble::{Advance, Config, Ensemble, Sampler, SamplerKernel};
use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::model::Model;
use serde_json::Value;

const STEP_SIZE: f32 = 1e-4;
const STEPS: u32 = 32;

trait Gradient<const N: usize> {
    fn at<S: Simd>(&self, simd: S, position: &[S::f32s; N]) -> [S::f32s; N];
}

#[inline(always)]
fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let x = x.max(-87.0).min(88.0);
    let n = (x * std::f32::consts::LOG2_E).round_ties_even();
    let r = n.mul_add(-std::f32::consts::LN_2, x);
    let mut series = S::f32s::splat(simd, 1.0 / 720.0);
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(r, coefficient);
    }
    series * ((n.to_int::<S::i32s>() + 127) << 23).bitcast::<S::f32s>()
}

struct EightSchools {
    effects: [f32; 8],
    precisions: [f32; 8],
}

impl Gradient<10> for EightSchools {
    #[inline(always)]
    fn at<S: Simd>(&self, simd: S, position: &[S::f32s; 10]) -> [S::f32s; 10] {
        let (mu, tau) = (position[0], exp(simd, position[1]));
        let mut gradient = [S::f32s::splat(simd, 0.0); 10];
        let (mut by_mu, mut by_tau) = (mu * -0.04, tau * -2.0 / tau.mul_add(tau, 25.0));
        for school in 0..8 {
            let eta = position[2 + school];
            let pull = (tau.mul_add(eta, mu) - self.effects[school]) * -self.precisions[school];
            (by_mu, by_tau) = (by_mu + pull, pull.mul_add(eta, by_tau));
            gradient[2 + school] = pull.mul_add(tau, -eta);
        }
        (gradient[0], gradient[1]) = (by_mu, by_tau.mul_add(tau, 1.0));
        gradient
    }
}

struct Logistic {
    rows: Vec<([f32; 25], f32)>,
}

impl Gradient<25> for Logistic {
    #[inline(always)]
    fn at<S: Simd>(&self, simd: S, position: &[S::f32s; 25]) -> [S::f32s; 25] {
        // Eight rows at a time share each load of a coefficient and each store of its gradient.
        const ROWS: usize = 8;
        let one = S::f32s::splat(simd, 1.0);
        let mut gradient = *position;
        for slope in &mut gradient {
            *slope *= -0.16;
        }
        for rows in self.rows.as_chunks::<ROWS>().0 {
            let mut sums = [S::f32s::splat(simd, 0.0); ROWS];
            for (column, beta) in position.iter().enumerate() {
                for (sum, (x, _)) in sums.iter_mut().zip(rows) {
                    *sum = beta.mul_add(x[column], *sum);
                }
            }
            for (sum, (_, y)) in sums.iter_mut().zip(rows) {
                *sum = -(one / (exp(simd, -*sum) + 1.0)) + *y;
            }
            for (column, slope) in gradient.iter_mut().enumerate() {
                for (residual, (x, _)) in sums.iter().zip(rows) {
                    *slope = residual.mul_add(x[column], *slope);
                }
            }
        }
        gradient
    }
}

/// The best rate of several tries, each long enough to time. `job` does that many trajectories, and returns the
/// gradients that they took.
fn rate(mut job: impl FnMut(usize) -> usize) -> f64 {
    let (start, mut trajectories, mut best) = (Instant::now(), 1, 0.0f64);
    while start.elapsed().as_secs_f64() < 1.0 {
        let began = Instant::now();
        let gradients = job(trajectories);
        let seconds = began.elapsed().as_secs_f64();
        best = best.max(gradients as f64 / seconds);
        trajectories *= if seconds < 0.002 { 2 } else { 1 };
    }
    best
}

/// Returns the gradient at `start`, and how many gradients the leapfrog steps from there took.
#[inline(always)]
fn by_hand<S: Simd, const N: usize>(simd: S, model: &impl Gradient<N>, start: f32, steps: usize) -> ([f32; N], usize) {
    let mut position = black_box([S::f32s::splat(simd, start); N]);
    let (first, mut momentum) = (model.at(simd, &position), [S::f32s::splat(simd, 0.0); N]);
    for _ in 0..steps {
        let gradient = model.at(simd, &position);
        for index in 0..N {
            momentum[index] = gradient[index].mul_add(STEP_SIZE, momentum[index]);
            position[index] = momentum[index].mul_add(STEP_SIZE, position[index]);
        }
    }
    black_box(position);
    (first.map(|slope| slope.as_slice()[0]), steps * S::f32s::LEN)
}

fn compare<const N: usize>(name: &str, limit: &impl Gradient<N>) -> Result<(), Box<dyn std::error::Error>> {
    const START: f32 = 0.125;
    let (device, model) = (Device::cpu(), Model::load(name, None, &[], Default::default())?);
    let level = Level::new();
    #[cfg(target_arch = "x86_64")]
    let level = level.as_avx2().filter(|_| device.backend() != "AVX-512").map_or(level, Level::Avx2);
    let hand = |steps| dispatch!(level, simd => by_hand(simd, limit, START, steps));
    let compiled = model.evaluate(&device, Precision::F64, &[START.into(); N], 1)?.gradient;
    assert!(hand(0).0.iter().zip(compiled).all(|(&ours, theirs)| (f64::from(ours) - theirs).abs() < 1e-2));

    let config = Config::new(Sampler::Hmc, Precision::F32, 64, 1);
    let mut ensemble = Ensemble::load(SamplerKernel::join(model.target(&config, 1)?, &device, config)?, &device)?;
    ensemble.set_positions(&vec![START.into(); N * config.chains])?;
    ensemble.set_step_sizes(&vec![STEP_SIZE.into(); config.chains])?;
    let executor = rate(|trajectories| {
        let steps = vec![STEPS; trajectories];
        ensemble.advance(&Advance { skip: usize::MAX, ..Advance::new(&steps) }, &|| false).expect("the CPU runs it");
        trajectories * STEPS as usize * config.chains
    });
    let limit = rate(|trajectories| hand(trajectories * STEPS as usize).1);
    println!("{name:<14} {:<8} {executor:>10.2e} {limit:>10.2e} {:>6.2}", device.backend(), limit / executor);
    Ok(())
}

fn numbers(array: &Value) -> Vec<f32> {
    array.as_array().into_iter().flatten().filter_map(Value::as_f64).map(|number| number as f32).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;
    println!(
        "gradients a second on one thread\n{:<14} {:<8} {:>10} {:>10} {:>6}",
        "model", "target", "executor", "by hand", "ratio"
    );
    let schools: Value = serde_json::from_str(include_str!("../models/eight_schools.json"))?;
    let effects = numbers(&schools["y"])[..].try_into()?;
    let errors: [f32; 8] = numbers(&schools["sigma"])[..].try_into()?;
    compare("eight_schools", &EightSchools { effects, precisions: errors.map(|error| error.powi(-2)) })?;

    let logistic: Value = serde_json::from_str(include_str!("../models/logistic.json"))?;
    let rows = numbers(&logistic["y"])
        .into_iter()
        .enumerate()
        .map(|(row, y)| Ok((numbers(&logistic["X"][row])[..].try_into()?, y)));
    compare("logistic", &Logistic { rows: rows.collect::<Result<_, std::array::TryFromSliceError>>()? })
}
