//! Whole runs through the command line: the commands of `docs/samplers.md`, and models with int parameters.

use crate::support::mean;
use serde_json::Value;
use std::path::Path;
use std::process::Command;

/// Standard errors allowed. Each comparison fails by chance about once in 100,000 runs.
const MARGIN: f64 = 4.5;

/// Runs a shell script in an empty folder, and returns the JSON of each `gpu-hmc` command in it.
fn run(script: &str) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let script = script.replace("\ngpu-hmc ", "\ngpu-hmc --json --seed 1 --device cpu ");
    let binaries = Path::new(env!("CARGO_BIN_EXE_gpu-hmc")).parent().unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &script])
        .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
        .current_dir(&folder);
    let output = shell.output().unwrap();
    let runs: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout).into_iter().flatten().collect();
    assert_eq!(runs.len(), script.matches("--json").count(), "{}", String::from_utf8_lossy(&output.stderr));
    runs
}

/// Runs the commands of one section of the manual.
fn section(heading: &str) -> Vec<Value> {
    let mut sections = include_str!("../../docs/samplers.md").split("\n## ");
    let text = sections.find(|text| text.starts_with(heading)).expect("the manual has the section");
    run(&text.split("```sh").skip(1).flat_map(|block| block.split("```").next()).collect::<String>())
}

fn sample(program: &str, options: &str) -> Value {
    run(&format!("cat > model.stan <<'END'\n{program}\nEND\ngpu-hmc --model model.stan {options}")).remove(0)
}

fn figure(run: &Value, column: &str, name: &str) -> f64 {
    run["summary"][column][name].as_f64().unwrap_or_else(|| panic!("there is no {name} of {column}"))
}

fn acceptance(run: &Value) -> f64 {
    run["accept_rate"].as_f64().unwrap()
}

fn has_problem(run: &Value, kind: &str) -> bool {
    run["problems"].as_array().unwrap().iter().any(|problem| problem["kind"] == kind)
}

/// The error of a standard deviation is taken as a mean's at the tail ESS, which allows for a kurtosis of 5.
fn assert_moments(run: &Value, column: &str, mean: f64, sd: f64) {
    assert_eq!(run["converged"], true, "{}", run["problems"]);
    let summary = &run["summary"][column];
    assert!((figure(run, column, "mean") - mean).abs() < MARGIN * figure(run, column, "mcse"), "{column}: {summary}");
    let error = sd / figure(run, column, "ess_tail").sqrt();
    assert!((figure(run, column, "sd") - sd).abs() < MARGIN * error, "{column}: {summary}");
}

#[test]
fn hmc_outruns_a_random_walk_on_a_ridge() {
    let [hmc, walk] = &section("HMC against a random walk")[..] else { panic!("the commands changed") };
    assert!((acceptance(hmc) - 0.96).abs() < 0.015 && (acceptance(walk) - 0.61).abs() < 0.015);
    assert!(figure(hmc, "x[1]", "ess_bulk") > 200.0 * figure(walk, "x[1]", "ess_bulk"));
}

#[test]
fn fixed_steps_sample_a_standard_normal() {
    let options = "--sampler hmc --adapt none --step-size 0.25 --steps 20 --draws 4000";
    let run = sample("parameters { vector[2] x; } model { x ~ std_normal(); }", options);
    ["x[1]", "x[2]"].into_iter().for_each(|column| assert_moments(&run, column, 0.0, 1.0));
}

#[test]
fn eight_schools_tunes_by_hand_as_the_manual_says() {
    let runs = section("Tuning eight schools by hand");
    for (run, (accepted, median)) in runs.iter().zip([(0.40, 6.6), (0.63, 6.2), (0.62, 6.2), (0.89, 5.7), (0.98, 5.4)])
    {
        assert!((acceptance(run) - accepted).abs() < 0.03, "{}", acceptance(run));
        assert!((figure(run, "tau", "q50") - median).abs() < 0.3, "{}", run["summary"]["tau"]);
        assert!(run["converged"] == false && has_problem(run, "funnel"), "{}", run["problems"]);
    }
    let [centred, non_centred, mapped] = &runs[5..] else { panic!("the commands changed") };
    assert!(centred["divergences"].as_u64() > Some(0) && has_problem(centred, "divergences"));
    for run in [non_centred, mapped] {
        assert_moments(run, "mu", 6.472, 4.191);
        assert_moments(run, "tau", 4.753, 3.684);
    }
}

#[test]
fn centred_eight_schools_is_right_or_flagged_under_each_kind_of_bounds() {
    for bounds in ["transform", "bounce", "reject"] {
        let run = run(&format!("\ngpu-hmc --model eight_schools_flat --bounds {bounds}")).remove(0);
        if run["converged"] == true {
            assert_moments(&run, "mu", 7.932, 5.178);
            // The density of tau at its median is 0.08.
            let error = 0.5 / (0.08 * figure(&run, "tau", "ess_bulk").sqrt());
            assert!((figure(&run, "tau", "q50") - 5.239).abs() < MARGIN * error, "{bounds}");
        } else {
            assert!(has_problem(&run, "funnel") || has_problem(&run, "divergences"), "{}", run["problems"]);
        }
    }
}

#[test]
fn nuts_with_stans_warm_up_samples_eight_schools() {
    assert_moments(&section("NUTS")[0], "mu", 4.397, 3.318);
}

/// CmdStan 2.39 with 24 chains of 300 draws gave these means of log step size and tree depth, with these errors.
#[test]
fn stans_warm_up_gives_cmdstans_step_sizes_and_tree_depths() {
    for (model, step_size, depth) in [
        ("eight_schools", (0.4194_f64, 0.030), (3.131, 0.051)),
        ("correlated_gaussian", (0.2265, 0.024), (2.495, 0.020)),
        ("logistic", (0.5560, 0.015), (2.998, 0.001)),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let options = "--sampler nuts --adapt stan --metric diag --chains 32 --warmup 1000 --draws 300";
        run(&format!("\ngpu-hmc --model {model} {options} --output '{}/fit.csv'", folder.path().display()));
        let chain_mean = |chain: usize, column: usize| {
            let text = std::fs::read_to_string(folder.path().join(format!("fit_{chain}.csv"))).unwrap();
            let rows = text.lines().filter(|line| !line.starts_with('#')).skip(1);
            mean(rows.map(|row| row.split(',').nth(column).unwrap().parse().unwrap()))
        };
        let log_step_size = mean((1..=32).map(|chain| chain_mean(chain, 2).ln()));
        let mean_depth = mean((1..=32).map(|chain| chain_mean(chain, 3)));
        // Our own error is about as large as CmdStan's.
        let margin = MARGIN * std::f64::consts::SQRT_2;
        assert!((log_step_size - step_size.0.ln()).abs() < margin * step_size.1, "{model}: {}", log_step_size.exp());
        assert!((mean_depth - depth.0).abs() < margin * depth.1, "{model}: {mean_depth}");
    }
}

#[test]
fn riemannian_hmc_reaches_the_neck_of_a_funnel_where_hmc_is_flagged() {
    let [hmc, riemannian] = &section("Riemannian HMC")[..] else { panic!("the commands changed") };
    assert_eq!(hmc["converged"], false);
    assert_moments(riemannian, "v", 0.0, 3.0);
    let [share, error] = ["mean", "mcse"].map(|name| figure(riemannian, "in_neck", name));
    assert!(share > 0.0 && (share - 0.01).abs() < MARGIN * error, "{share} ± {error}");
}

fn assert_agree(sampled: &Value, marginalised: &Value, columns: &[&str]) {
    for column in columns {
        let runs = [sampled, marginalised];
        assert!(runs.iter().all(|run| run["converged"] == true), "{} {}", runs[0]["problems"], runs[1]["problems"]);
        let [means, errors] = ["mean", "mcse"].map(|name| runs.map(|run| figure(run, column, name)));
        assert!((means[0] - means[1]).abs() < MARGIN * errors[0].hypot(errors[1]), "{column}: {means:?}");
    }
}

const PRECISE: &str = "--chains 256 --target-ess 20000";

#[test]
fn a_mixture_agrees_with_its_marginalised_form() {
    let marginalised = "
        data { int N; vector[N] y; }
        parameters { real<lower=0, upper=1> weight; ordered[2] mu; real<lower=0> sigma; }
        model {
          weight ~ beta(5, 5); mu ~ normal(0, 3); sigma ~ normal(0, 2);
          for (n in 1:N) target += log_mix(weight, normal_lpdf(y[n] | mu[1], sigma), normal_lpdf(y[n] | mu[2], sigma));
        }";
    let marginalised =
        sample(marginalised, &format!("{PRECISE} --data '{}/models/mixture.json'", env!("CARGO_MANIFEST_DIR")));
    let precise = run(&format!("\ngpu-hmc --model mixture --sampler nuts {PRECISE}"));
    for sampled in [&section("Int parameters")[0], &precise[0]] {
        assert_agree(sampled, &marginalised, &["weight", "mu[1]", "mu[2]", "sigma"]);
    }
}

#[test]
fn a_change_point_agrees_with_its_marginalised_form() {
    let data = "transformed data { array[16] int y = {4, 6, 3, 5, 7, 4, 3, 4, 2, 3, 1, 0, 2, 1, 0, 1}; }";
    let priors = "early ~ exponential(0.3); late ~ exponential(0.3);";
    let sampled = format!(
        "{data} parameters {{ real<lower=0> early; real<lower=0> late; int<lower=4, upper=14> change; }}
        model {{ {priors} for (t in 1:16) y[t] ~ poisson(t < change ? early : late); }}"
    );
    let marginalised = format!(
        "{data} parameters {{ real<lower=0> early; real<lower=0> late; }}
        transformed parameters {{
          vector[11] fit;
          for (s in 4:14) fit[s - 3] = poisson_lpmf(y[:s - 1] | early) + poisson_lpmf(y[s:] | late);
        }}
        model {{ {priors} target += log_sum_exp(fit); }}
        generated quantities {{ real change = dot_product(softmax(fit), linspaced_vector(11, 4, 14)); }}"
    );
    assert_agree(&sample(&sampled, PRECISE), &sample(&marginalised, PRECISE), &["early", "late", "change"]);
}

#[test]
fn a_spike_and_slab_regression_agrees_with_its_marginalised_form() {
    let data = "transformed data {
          matrix[24, 3] x; vector[24] y;
          for (n in 1:24) { x[n] = [sin(n), cos(2.3 * n), sin(0.4 * n)]; y[n] = x[n] * [1.2, 0.4, 0]' + sin(n * n); }
        }";
    let sampled = format!(
        "{data} parameters {{ vector[3] beta; real<lower=0> sigma; array[3] int<lower=0, upper=1> included; }}
        model {{
          sigma ~ normal(0, 2); included ~ bernoulli(0.4);
          for (k in 1:3) beta[k] ~ normal(0, included[k] ? 1.5 : 0.2);
          y ~ normal(x * beta, sigma);
        }}"
    );
    let marginalised = format!(
        "{data} parameters {{ vector[3] beta; real<lower=0> sigma; }}
        transformed parameters {{
          vector[3] slab; vector[3] spike;
          for (k in 1:3) {{ slab[k] = normal_lpdf(beta[k] | 0, 1.5); spike[k] = normal_lpdf(beta[k] | 0, 0.2); }}
        }}
        model {{ sigma ~ normal(0, 2); for (k in 1:3) target += log_mix(0.4, slab[k], spike[k]); y ~ normal(x * beta, sigma); }}
        generated quantities {{ vector[3] included = inv_logit(logit(0.4) + slab - spike); }}"
    );
    let columns = ["beta[1]", "beta[2]", "beta[3]", "sigma", "included[1]", "included[2]", "included[3]"];
    assert_agree(&sample(&sampled, PRECISE), &sample(&marginalised, PRECISE), &columns);
}
