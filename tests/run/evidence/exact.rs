//! Models whose marginal likelihood is known.

use std::f64::consts::{LN_2, PI, TAU};

use gpu_hmc::fit::Estimate;
use gpu_hmc::model::{Model, Options};
use gpu_hmc::run::{self, DeviceChoice, Settings};
use libm::{erfc, lgamma};

pub struct Exact {
    pub name: &'static str,
    pub program: &'static str,
    pub log_evidence: fn() -> f64,
}

pub const EXACT: [Exact; 7] = [
    Exact {
        name: "beta-binomial",
        program: "parameters { real<lower=0, upper=1> p; } model { p ~ beta(2, 3); 7 ~ binomial(20, p); }",
        log_evidence: || lgamma(21.0) - lgamma(8.0) - lgamma(14.0) + log_beta(9.0, 16.0) - log_beta(2.0, 3.0),
    },
    Exact {
        name: "half-normal mean",
        program: "parameters { real<lower=0> mu; } model { mu ~ normal(0, 2); 1 ~ normal(mu, 1); }",
        log_evidence: || LN_2 + log_normal(1.0, 5.0) + (0.5 * erfc(-0.4f64.sqrt())).ln(),
    },
    Exact {
        name: "eight schools",
        program: "parameters { real mu; real<lower=0> tau; vector[8] z; }
            model {
                mu ~ normal(0, 5); tau ~ cauchy(0, 5); z ~ std_normal();
                [28, 8, -3, 7, -1, 1, 18, 12]' ~ normal(mu + tau * z, [15, 10, 16, 11, 9, 11, 10, 18]');
            }",
        log_evidence: eight_schools,
    },
    Exact {
        name: "100 Poisson rates",
        program: "parameters { vector<lower=0>[100] rate; }
            model { rate ~ gamma(2, 1); for (j in 1:100) (j % 5) ~ poisson(rate[j]); }",
        // Each count is negative binomial.
        log_evidence: || (0..5).map(f64::from).map(|count| 20.0 * ((count + 1.0).ln() - (count + 2.0) * LN_2)).sum(),
    },
    Exact {
        name: "two modes",
        program: "parameters { vector[2] x; }
            model {
                x ~ normal(0, 5);
                target += log_mix(0.3, normal_lpdf([-6, -6] | x, 0.5), normal_lpdf([8, 2] | x, 1));
            }",
        log_evidence: || {
            let narrow = 2.0 * log_normal(6.0, 25.25);
            let wide = log_normal(8.0, 26.0) + log_normal(2.0, 26.0);
            (0.3 * narrow.exp() + 0.7 * wide.exp()).ln()
        },
    },
    Exact {
        name: "int labels",
        program:
            "parameters { real mu; array[3] int<lower=0, upper=1> shifted; }
            model { mu ~ std_normal(); shifted ~ bernoulli(0.3); for (j in 1:3) (j - 1) ~ normal(mu + shifted[j], 1); }",
        log_evidence: || {
            let term = |labels: u32| {
                let residuals = [0, 1, 2].map(|j| f64::from(j) - f64::from(labels >> j & 1));
                let ones = labels.count_ones() as i32;
                0.3f64.powi(ones) * 0.7f64.powi(3 - ones) * log_shared_mean(&residuals, &[1.0; 3], 1.0).exp()
            };
            (0..8).map(term).sum::<f64>().ln()
        },
    },
    Exact {
        name: "population size",
        program: "parameters { int<lower=0, upper=1000000> n; } model { n ~ poisson(5000); 1450 ~ binomial(n, 0.3); }",
        log_evidence: || 1450.0 * 1500f64.ln() - 1500.0 - lgamma(1451.0),
    },
];

fn log_beta(a: f64, b: f64) -> f64 {
    lgamma(a) + lgamma(b) - lgamma(a + b)
}

pub fn log_normal(x: f64, variance: f64) -> f64 {
    -0.5 * (x * x / variance + (TAU * variance).ln())
}

/// Of normal observations about one mean, whose prior is normal about zero.
fn log_shared_mean(observed: &[f64], variances: &[f64], prior_variance: f64) -> f64 {
    let mut mean = 0.0;
    let mut variance = prior_variance;
    let mut total = 0.0;
    for (y, noise) in observed.iter().zip(variances) {
        total += log_normal(y - mean, variance + noise);
        let gain = variance / (variance + noise);
        mean += gain * (y - mean);
        variance *= 1.0 - gain;
    }
    total
}

/// By the midpoint rule over the quantiles of tau.
fn eight_schools() -> f64 {
    const POINTS: u32 = 10_000;
    let given = |at: u32| {
        let tau = 5.0 * (0.5 * PI * (f64::from(at) + 0.5) / f64::from(POINTS)).tan();
        let variances = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0].map(|sigma| sigma * sigma + tau * tau);
        log_shared_mean(&[28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0], &variances, 25.0).exp()
    };
    ((0..POINTS).map(given).sum::<f64>() / f64::from(POINTS)).ln()
}

impl Exact {
    /// The estimates of default runs with so many seeds, less the exact value. A run that has none is left out.
    pub fn errors(&self, chains: usize, seeds: u64) -> Vec<Estimate> {
        let model = Model::from_text(self.program, "{}", Options::default()).expect("the program is valid");
        let exact = (self.log_evidence)();
        let error = |seed| {
            let settings = Settings {
                evidence: true,
                chains: Some(chains),
                seed: Some(seed),
                device: DeviceChoice::Cpu,
                ..Settings::default()
            };
            let fit = run::sample(&model, &settings, &mut ()).expect("the model can be sampled");
            let found = fit.record.log_evidence.filter(|_| fit.converged())?;
            Some(Estimate { estimate: found.estimate - exact, ..found })
        };
        (1..=seeds).filter_map(error).collect()
    }
}
