//! Chains that start from exact draws still follow the target after several transitions.

use crate::support::*;
use gpu_hmc::internals::ensemble::{Advance, Bounds, Config, Ensemble, Integrator, Metric, Sampler, SamplerKernel};
use gpu_hmc::internals::exec::Device;

const CHAINS: usize = 100_000;

/// Without this every transition looks as if it had conserved energy, so none is rejected or down-weighted.
const ENERGY_ERROR: &str = "(kinetic - start_kinetic) - gain";

/// Runs the transitions, and returns the worst of Kolmogorov's statistics for the three uniforms behind the positions
/// and for the sum of the last two modulo 1, which strays if they are no longer independent.
fn departure(ensemble: &mut Ensemble, request: Advance, to_uniforms: fn([f64; 3]) -> [f64; 3]) -> f64 {
    let before = ensemble.points().unwrap().positions;
    advance(ensemble, &Advance { skip: usize::MAX, ..request });
    let after = ensemble.points().unwrap().positions;
    let moved = (0..CHAINS).filter(|&chain| before[chain] != after[chain]).count();
    assert!(moved > CHAINS * 3 / 4, "only {moved} chains moved, which proves little");
    let uniforms: Vec<_> = (0..CHAINS).map(|chain| to_uniforms([0, 1, 2].map(|i| after[i * CHAINS + chain]))).collect();
    let margins = (0..3).map(|i| kolmogorov(uniforms.iter().map(|point| point[i])));
    margins.fold(kolmogorov(uniforms.iter().map(|point| (point[1] + point[2]).fract())), f64::max)
}

/// Steps long enough that the accept step matters.
fn skewed_departure(device: &Device, sampler: Sampler, change: fn(SamplerKernel) -> SamplerKernel) -> f64 {
    let (step_size, steps): (f64, &[u32]) = match sampler {
        Sampler::Hmc | Sampler::Nuts => (0.7, &[3, 4, 2, 5, 3]),
        Sampler::Rwmh => (1.0, &[1; 8]),
        Sampler::Rmhmc => (1.1, &[1; 3]),
    };
    let program = change(program(SKEWED, device, config(sampler, CHAINS)));
    let mut ensemble = start(program, device, &exact_draws(CHAINS, skewed_from_uniforms), step_size);
    departure(&mut ensemble, Advance::new(steps), skewed_to_uniforms)
}

fn every_sampler_keeps_the_target(device: &Device) {
    for sampler in SAMPLERS {
        let departure = skewed_departure(device, sampler, |program| program);
        println!("{sampler:?}: {departure:.2}");
        assert!(departure < KOLMOGOROV_LIMIT, "{sampler:?} left the target: {departure}");
    }
}

#[test]
fn no_sampler_keeps_the_target_when_its_accept_step_is_broken() {
    for sampler in SAMPLERS {
        let departure = skewed_departure(&Device::cpu(), sampler, |sound| patched(sound, ENERGY_ERROR, "real(0.0)"));
        println!("{sampler:?}: {departure:.2}");
        assert!(departure > 1.5 * KOLMOGOROV_LIMIT, "the test cannot see {sampler:?}'s fault: {departure}");
    }
}

fn every_metric_keeps_the_target(device: &Device) {
    for sampler in [Sampler::Hmc, Sampler::Nuts] {
        let mut ensemble = skewed_ensemble(device, config(sampler, CHAINS), 0.5);
        for metric in metrics(CHAINS) {
            ensemble.set_metric(metric).unwrap();
            let integrator = Integrator::TwoStage(0.21);
            let request = Advance { jitter: (0.5, 1.5), integrator, max_depth: 3, ..Advance::new(&[4, 3]) };
            let departure = departure(&mut ensemble, request, skewed_to_uniforms);
            assert!(departure < KOLMOGOROV_LIMIT, "{sampler:?} left the target: {departure}");
        }
    }
}

/// The density is largest at the walls, and steps cross the narrow interval several times.
fn bouncing_and_rejecting_keep_a_target_with_walls(device: &Device) {
    const WALLED: &str = "
        parameters { real<lower=1> x; real<upper=0> y; real<lower=0, upper=0.5> z; }
        model { target += -x - 0.5 * square(y) + 4 * z; }";
    let positions = exact_draws(CHAINS, |[u, v, w]| {
        [1.0 - (-u).ln_1p(), normal_quantile(0.5 * v), 0.25 * (w * 2f64.exp_m1()).ln_1p()]
    });
    let to_uniforms =
        |[x, y, z]: [f64; 3]| [-(1.0 - x).exp_m1(), 2.0 * normal_cdf(y), (4.0 * z).exp_m1() / 2f64.exp_m1()];
    for (bounds, narrow_scale) in [(Bounds::Bounce, 0.8), (Bounds::Reject, 0.15)] {
        for sampler in [Sampler::Hmc, Sampler::Nuts, Sampler::Rwmh] {
            let program = program(WALLED, device, Config { bounds, ..config(sampler, CHAINS) });
            let mut ensemble = start(program, device, &positions, 0.5);
            ensemble.set_metric(Metric::Diagonal(vec![1.0, 0.6, narrow_scale])).unwrap();
            let departure = departure(&mut ensemble, Advance { max_depth: 3, ..Advance::new(&[2; 8]) }, to_uniforms);
            assert!(departure < KOLMOGOROV_LIMIT, "{sampler:?} with {bounds:?} left the target: {departure}");
        }
    }
}

fn gibbs_sweeps_keep_a_target_with_an_int_parameter(device: &Device) {
    let positions = exact_draws(CHAINS, mixed_from_uniforms);
    // The first real's uniform spreads each value of the int over its share of the interval.
    let to_uniforms = |[x, y, k]: [f64; 3]| {
        let v = normal_cdf((x - k) / (0.5 + 0.2 * k));
        let (below, share) = [(0.0, 0.2), (0.2, 0.5), (0.7, 0.3)][k as usize - 1];
        [below + share * v, v, 1.0 / (1.0 + (if k == 2.0 { x } else { -0.5 } - y).exp())]
    };
    for sampler in [Sampler::Hmc, Sampler::Nuts, Sampler::Rwmh] {
        let mut ensemble = start(program(MIXED, device, config(sampler, CHAINS)), device, &positions, 0.7);
        let departure = departure(&mut ensemble, Advance { max_depth: 3, ..Advance::new(&[3; 5]) }, to_uniforms);
        assert!(departure < KOLMOGOROV_LIMIT, "{sampler:?} left the target: {departure}");
        let ints = ensemble.points().unwrap().positions.split_off(2 * CHAINS);
        assert!(ints.iter().zip(&positions[2 * CHAINS..]).filter(|(now, before)| now != before).count() > CHAINS / 4);
    }
}

/// The first int has much of its mass against a bound. The second's conditional is narrow, and moves with the first.
fn metropolis_steps_keep_a_target_with_wide_ints(device: &Device) {
    const WIDE: &str = "
        parameters { real x; int<lower=-5, upper=1000000> n; int<lower=-5, upper=1000100> k; }
        model { target += -0.1 * n - 0.5 * (k - n); if (k < n) reject(\"below\"); x ~ normal(0.1 * k, 1); }";
    let positions = exact_draws(CHAINS, |[u, v, w]| {
        let n = (-(-u).ln_1p() / 0.1).floor() - 5.0;
        let k = n + (-(-v).ln_1p() / 0.5).floor();
        [0.1 * k + normal_quantile(w), n, k]
    });
    let mut ensemble = start(program(WIDE, device, config(Sampler::Hmc, CHAINS)), device, &positions, 0.7);
    let departure = departure(&mut ensemble, Advance::new(&[3; 6]), wide_to_uniforms);
    assert!(departure < KOLMOGOROV_LIMIT, "the steps left the target: {departure}");
    let after = ensemble.points().unwrap().positions;
    for int in [CHAINS..2 * CHAINS, 2 * CHAINS..3 * CHAINS] {
        assert!(int.filter(|&at| after[at] != positions[at]).count() > CHAINS / 3);
    }
}

/// The real's uniform spreads each value of a geometric count over its share of the interval, and its later digits
/// spread the other's.
fn wide_to_uniforms([x, n, k]: [f64; 3]) -> [f64; 3] {
    let spread = |count: f64, rate: f64, u: f64| 1.0 - (-rate * count).exp() * (1.0 + u * (-rate).exp_m1());
    let u = normal_cdf(x - 0.1 * k);
    [u, spread(n + 5.0, 0.1, u), spread(k - n, 0.5, (64.0 * u).fract())]
}

on_both_executors!(
    metropolis_steps_keep_a_target_with_wide_ints,
    gibbs_sweeps_keep_a_target_with_an_int_parameter,
    every_sampler_keeps_the_target,
    every_metric_keeps_the_target,
    bouncing_and_rejecting_keep_a_target_with_walls,
);
