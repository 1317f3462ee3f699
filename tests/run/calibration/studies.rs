//! Two studies of honesty: whether error bars cover exact means, and simulation-based calibration (Talts and others,
//! 2018).

use gpu_hmc::fit::Fit;
use gpu_hmc::model::{Model, Options};
use gpu_hmc::run::{self, DeviceChoice, Settings};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use statrs::distribution::{ChiSquared, ContinuousCDF};

/// A model, one of its columns, and that column's exact mean.
pub struct Exact {
    pub name: &'static str,
    /// The program; empty for the built-in model of this name.
    program: &'static str,
    column: &'static str,
    mean: f64,
}

pub const EXACT: [Exact; 5] = [
    // By quadrature over tau, with mu and theta integrated in closed form.
    Exact { name: "eight_schools", program: "", column: "tau", mean: 3.597705 },
    Exact { name: "correlated_gaussian", program: "", column: "x[1]", mean: 0.0 },
    Exact {
        name: "gamma",
        program: "parameters { real<lower=0> x; } model { x ~ gamma(2, 0.01); }",
        column: "x",
        mean: 200.0,
    },
    Exact {
        name: "dirichlet",
        program: "parameters { simplex[5] p; } model { p ~ dirichlet([1, 2, 3, 4, 40]'); }",
        column: "p[1]",
        mean: 0.02,
    },
    Exact {
        name: "centred_scale",
        program: "parameters { real<lower=0> s; vector[10] x; } model { s ~ gamma(20, 20); x ~ normal(3, s); }",
        column: "s",
        mean: 1.0,
    },
];

/// A standard normal number.
pub fn normal(generator: &mut Pcg64) -> f64 {
    gpu_hmc::internals::diagnostics::normal_quantile(generator.random_range(f64::EPSILON..1.0))
}

fn sample(model: &Model, chains: usize, seed: u64) -> Fit {
    let settings =
        Settings { chains: Some(chains), seed: Some(seed), device: DeviceChoice::Cpu, ..Settings::default() };
    run::sample(model, &settings, &mut ()).expect("the model can be sampled")
}

/// In how many of `seeds` default runs the exact mean lies within two reported MCSEs of the estimate.
pub fn coverage(case: &Exact, chains: usize, seeds: u64) -> usize {
    let model = match case.program {
        "" => Model::load(case.name, None, &[], Options::default()),
        program => Model::from_text(program, "{}", Options::default()),
    };
    let model = model.expect("the model compiles");
    let covers = |&seed: &u64| {
        let summary = *sample(&model, chains, seed).summary_of(case.column).expect("the column exists");
        (summary.mean - case.mean).abs() <= 2.0 * summary.mcse
    };
    (1..=seeds).filter(covers).count()
}

pub const NON_CENTRED: &str = "data { vector[8] y; }
    parameters { real mu; real<lower=0> tau; vector[8] z; }
    transformed parameters { vector[8] theta = mu + tau * z; }
    model { mu ~ normal(0, 2); tau ~ std_normal(); z ~ std_normal(); y ~ normal(theta, 1.5); }";
/// The same model, in the form that needs a change of variables.
pub const CENTRED: &str = "data { vector[8] y; }
    parameters { real mu; real<lower=0> tau; vector[8] theta; }
    model { mu ~ normal(0, 2); tau ~ std_normal(); theta ~ normal(mu, tau); y ~ normal(theta, 1.5); }";

/// For three quantities of one of those, how often the value that made the data fell in each tenth of its posterior.
pub fn ranks(program: &str, simulations: u64) -> [(&'static str, [usize; 10]); 3] {
    let mut generator = Pcg64::seed_from_u64(1);
    let mut histograms = ["mu", "tau", "theta[1]"].map(|name| (name, [0; 10]));
    for seed in 1..=simulations {
        let (mu, tau) = (2.0 * normal(&mut generator), normal(&mut generator).abs());
        let theta = [(); 8].map(|()| mu + tau * normal(&mut generator));
        let data = serde_json::json!({"y": theta.map(|theta| theta + 1.5 * normal(&mut generator))});
        let model = Model::from_text(program, &data.to_string(), Options::default()).expect("the model compiles");
        let fit = sample(&model, 32, seed);
        for ((name, counts), truth) in histograms.iter_mut().zip([mu, tau, theta[0]]) {
            let draws = fit.get(name).expect("the column exists").values;
            counts[10 * draws.iter().filter(|&&draw| draw < truth).count() / (draws.len() + 1)] += 1;
        }
    }
    histograms
}

/// The p-value of Pearson's test that the counts are uniform.
pub fn uniformity(counts: &[usize]) -> f64 {
    let expected = counts.iter().sum::<usize>() as f64 / counts.len() as f64;
    let statistic = counts.iter().map(|&count| (count as f64 - expected).powi(2) / expected).sum();
    ChiSquared::new(counts.len() as f64 - 1.0).expect("there are several counts").sf(statistic)
}
