//! Draws and fits made without a sampler.

use gpu_hmc::fit::{Column, Draws, Observed, Role};
use gpu_hmc::fit::{Fit, Record, Source, Window};

/// Autoregressive chains that repeat a fifth of their draws, as rejections do. `arviz_reference.py` makes the same.
pub fn series(chains: usize, draws: usize, correlation: f64, mut seed: u64) -> Vec<f64> {
    let mut uniform = || {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 11) as f64 / (1u64 << 53) as f64
    };
    let mut values: Vec<f64> = Vec::with_capacity(chains * draws);
    for place in 0..chains * draws {
        let noise = 2.0 * (uniform() + uniform() + uniform() - 1.5);
        let rejected = uniform() < 0.2;
        values.push(match place.checked_sub(chains).map(|last| values[last]) {
            None => noise,
            Some(last) if rejected => last,
            Some(last) => correlation * last + (1.0 - correlation * correlation).sqrt() * noise,
        });
    }
    values
}

/// A fit with a scalar, a matrix, a tuple, a predictive int, a likelihood, and `extra` more columns.
/// Element `[i,j]` of the matrix has mean `10 i + j`.
pub fn fit(chains: usize, draws: usize, extra: usize, seed: u64) -> Fit {
    let mut named: Vec<(String, Role, f64)> = vec![("mu".into(), Role::Parameter, 1.7e9)];
    for (j, i) in (1..=3).flat_map(|j| (1..=2).map(move |i| (j, i))) {
        named.push((format!("m[{i},{j}]"), Role::Parameter, f64::from(10 * i + j)));
    }
    named.extend((1..=extra).map(|i| (format!("z[{i}]"), Role::Parameter, 0.0)));
    named.extend(["pair:1", "pair:2[1]", "pair:2[2]", "chain"].map(|name| (name.into(), Role::Transformed, 0.0)));
    named.extend((1..=3).map(|i| (format!("y_rep[{i}]"), Role::Generated, 4.0)));
    named.extend((1..=3).map(|i| (format!("log_lik[{i}]"), Role::Generated, -4.0)));

    let noise = |stream: usize| series(chains, draws, 0.2, seed << 32 | stream as u64);
    let (mut all, mut columns) = (Draws::new(chains, 0), Vec::new());
    for (stream, (name, role, mean)) in named.into_iter().enumerate() {
        let integer = name.starts_with("y_rep");
        all.columns
            .push(noise(stream + 7).iter().map(|x| if integer { (mean + x).round() } else { mean + x }).collect());
        columns.push(Column { name, role, integer });
    }
    let statistics: [fn(f64) -> f64; 7] =
        [|x| x - 9.0, |x| 0.8 + x / 20.0, |_| 0.4, |x| (7.0 + x).ceil(), |_| 7.0, |x| f64::from(x > 2.8), |x| x + 14.0];
    all.statistics = std::array::from_fn(|stream| noise(stream).into_iter().map(statistics[stream]).collect());

    let data = |name: &str, shape: &[usize], values: &[f64]| Observed {
        name: name.into(),
        shape: shape.into(),
        integer: true,
        values: values.to_vec().into(),
    };
    let observed = vec![data("N", &[], &[3.0]), data("y", &[3], &[4.0, 3.0, 6.0])];
    let source = Source {
        name: "toy".into(),
        program: "// toy".into(),
        fingerprint: "abc".into(),
        columns,
        observed,
        ..Source::default()
    };
    let window = |at: usize| {
        let fade = 1.0 / at as f64;
        Window {
            iteration: 5 * at,
            step_size: 0.4 - fade / 4.0,
            steps: 7.0,
            accept_rate: 0.8,
            log_density: -99.0 * fade,
        }
    };
    let record = Record {
        seeds: vec![seed],
        sampler: "nuts".into(),
        superchains: (0..chains as u32).map(|chain| chain / 2).collect(),
        warmup: 50,
        iterations: draws,
        max_depth: 10,
        step_size: 0.4,
        inverse_metric: vec![1.0; 7],
        history: (1..=10).map(window).collect(),
        ..Record::default()
    };
    Fit::new(source, record, all)
}

/// Draws `from..to` of every chain.
pub fn block(draws: &Draws, from: usize, to: usize) -> Draws {
    let mut block = draws.clone();
    block.vectors_mut().for_each(|vector| *vector = vector[from * draws.chains..to * draws.chains].to_vec());
    block
}
