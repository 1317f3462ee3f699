//! The log marginal likelihood: right within its error, or else refused or doubted.

mod exact;

use gpu_hmc::fit::{Estimate, Fit};
use gpu_hmc::output::{self, Target};
use gpu_hmc::run::{self, BoundsChoice, Settings};

use crate::support::{compile, fatal, has_note, sample, settings};
use exact::{EXACT, log_normal};

fn asking() -> Settings {
    Settings { evidence: true, ..settings() }
}

fn program(parameters: &str, model: &str) -> String {
    format!("parameters {{ {parameters} }} model {{ {model} }}")
}

#[track_caller]
fn assert_near(fit: &Fit, exact: f64) {
    let program = &fit.source.program;
    let Estimate { estimate, mcse } =
        fit.record.log_evidence.unwrap_or_else(|| panic!("{program}: {:?}", fit.problems));
    assert!((estimate - exact).abs() < 5.0 * mcse + 1e-9 && mcse < 0.03, "{program}: {estimate} ± {mcse}, not {exact}");
}

fn doubt(fit: &Fit) -> Option<&str> {
    fit.problems.iter().find(|problem| problem.kind == "evidence").map(|problem| &problem.message[..])
}

#[test]
fn estimates_are_within_their_errors_of_exact_answers() {
    const SEEDS: u64 = 4;
    let mut squares = 0.0;
    for case in &EXACT {
        let errors = case.errors(32, SEEDS);
        assert_eq!(errors.len() as u64, SEEDS, "{}", case.name);
        for Estimate { estimate, mcse } in errors {
            assert!(estimate.abs() < 5.0 * mcse && mcse < 0.05, "{} is off by {estimate} ± {mcse}", case.name);
            squares += (estimate / mcse).powi(2);
        }
    }
    // With 24 degrees of freedom or more, a chi-square over them leaves this range less than once in 10,000 times.
    let mean_square = squares / (SEEDS as usize * EXACT.len()) as f64;
    assert!((0.2..2.7).contains(&mean_square), "{mean_square}");
}

/// Without data, the evidence is one.
#[test]
fn priors_are_normalised_over_what_is_declared() {
    let priors = [
        (
            "real<lower=1> a; real<upper=0> b; real<lower=3, upper=4> c;",
            "a ~ normal(0, 2); b ~ logistic(1, 1); c ~ std_normal();",
        ),
        ("real<lower=-2, upper=5> a; int<lower=2, upper=6> k; simplex[4] p; unit_vector[9] u;", ""),
        ("real<lower=0> s; vector<lower=0>[2] x;", "s ~ gamma(20, 20); x ~ student_t(9, 0, s);"),
        (
            "real m; real<lower=0> x; real<lower=0> y;",
            "m ~ normal(1, 0.3); x ~ normal(m, 1) T[0,]; y ~ normal(1, 1) T[-1,];",
        ),
        ("real<lower=0> s;", "target += normal_lpdf(s | 1, 2) - normal_lccdf(0 | 1, 2);"),
        ("real<lower=0, upper=1> a; real<lower=a, upper=2> b;", "a ~ beta(3, 3); b ~ uniform(a, 2);"),
        (
            "ordered[3] a; positive_ordered[2] b; sum_to_zero_vector[4] c;",
            "a ~ normal(1, 2); b ~ normal(1, 1); c ~ normal(0, 3);",
        ),
        ("corr_matrix[3] a; cholesky_factor_corr[3] b; row_stochastic_matrix[2, 3] c;", ""),
        (
            "corr_matrix[3] a; cholesky_factor_corr[3] b; simplex[3] p;",
            "a ~ lkj_corr(4); b ~ lkj_corr_cholesky(3); p ~ dirichlet([2, 3, 4]');",
        ),
        (
            "cov_matrix[2] a; cholesky_factor_cov[2] b; array[2] vector[2] x;",
            "a ~ inv_wishart(20, identity_matrix(2)); b ~ wishart_cholesky(9, identity_matrix(2)); x ~ multi_normal([0, 0]', a);",
        ),
        ("int<lower=2, upper=7> n; real<lower=0, upper=2 * pi()> t;", "n ~ poisson(3); t ~ von_mises(3, 2);"),
        ("real m; matrix<offset=m, multiplier=2>[2, 2] x;", "m ~ std_normal(); to_vector(x) ~ normal(m, 2);"),
        ("vector[4] x;", "x[1] ~ std_normal(); x[2:] ~ normal(0.5 * x[:3], 1);"),
    ];
    for (parameters, model) in priors {
        let fit = sample(&compile(&program(parameters, model), "{}"), &asking());
        assert_near(&fit, 0.0);
        assert_eq!(doubt(&fit), None, "{model}");
    }
}

#[test]
fn the_estimate_does_not_depend_on_how_the_run_is_made() {
    let case = &EXACT[1];
    let model = compile(case.program, "{}");
    let variants = [
        Settings { chains: Some(1), ..asking() },
        Settings { chains: Some(2048), ..asking() },
        Settings { bounds: BoundsChoice::Bounce, ..asking() },
    ];
    variants.iter().for_each(|settings| assert_near(&sample(&model, settings), (case.log_evidence)()));
    assert!(sample(&model, &asking()).draws == sample(&model, &settings()).draws);
}

#[test]
fn the_programs_own_densities_and_mixtures_of_data_are_likelihood() {
    let text = "functions { real own_lpdf(real y, real x) { return normal_lupdf(y | x, 1); } }
        parameters { real x; }
        model { x ~ std_normal(); 1 ~ own(x); target += log_mix(0.3, normal_lpdf(0 | x, 1), normal_lpdf(1 | x, 1)); }";
    let fit = sample(&compile(text, "{}"), &asking());
    assert_near(&fit, log_normal(1.0, 2.0) + log_normal(0.5, 1.5));
    assert_eq!(doubt(&fit), None);
}

#[test]
fn a_prior_without_a_known_mass_is_refused_by_name() {
    let refused = [
        (
            "real a; vector[2] b;",
            "a ~ std_normal(); b[1] ~ std_normal(); 1 ~ normal(a + b[2], 1);",
            "`b[2]` is improper",
        ),
        ("real<lower=0> s; cov_matrix[2] c;", "[1, 2] ~ multi_normal([0, 0], s * c);", "`s`, `c` is improper"),
        ("real<lower=0> s;", "target += -log(square(s)); [1, 2] ~ normal(0, s);", "`s` is improper"),
        ("real t;", "t ~ von_mises(0, 1);", "`t` is improper"),
        ("real m;", "target += log_mix(0.5, normal_lpdf(1 | m, 1), normal_lpdf(1 | m, 2));", "`m` is improper"),
        ("real m; real<lower=0> x;", "m ~ std_normal(); x ~ normal(m, 1);", "`x` does not integrate to 1"),
        ("ordered[2] x;", "x ~ normal([0, 1], 1);", "`x` does not integrate to 1"),
        ("real<lower=0, upper=1> a; real<lower=0, upper=a> b;", "", "`b` does not integrate to 1"),
        ("real x; real y;", "x ~ normal(y, 1); y ~ normal(x, 1);", "does not integrate to 1"),
        ("real x;", "x ~ std_normal(); if (x > 0) 1 ~ normal(x, 1); else 1 ~ normal(x, 2);", "drops constants"),
    ];
    for (parameters, model, words) in refused {
        let error = run::sample(&compile(&program(parameters, model), "{}"), &asking(), &mut ()).unwrap_err();
        assert!(error.to_string().contains(words), "{model}: {error}");
    }
}

#[test]
fn what_cannot_be_read_is_taken_as_written_with_a_warning() {
    let doubted = [
        ("real x;", "target += -0.5 * square(x);", -log_normal(0.0, 1.0), "terms in `x`"),
        ("real x;", "target += log_mix(0.3, normal_lpdf(x | 0, 1), normal_lpdf(x | 1, 1));", 0.0, "terms in `x`"),
        ("real<lower=0> x;", "log(x) ~ std_normal(); target += -log(x);", 0.0, "terms in `x`"),
        ("real<lower=0> x;", "x ~ std_normal(); target += 2;", 2.0, "keeps the 2.0000"),
        ("real x;", "x ~ std_normal(); if (x > 9) reject(\"far\");", 0.0, "`reject`"),
        (
            "real m; real<lower=0> x;",
            "m ~ normal(1, 0.3); x ~ normal(m, 1); target += -normal_lccdf(0 | m, 1);",
            0.0,
            "prior of `x`",
        ),
    ];
    for (parameters, model, exact, words) in doubted {
        let fit = sample(&compile(&program(parameters, model), "{}"), &asking());
        assert_near(&fit, exact);
        assert!(
            fit.converged() && doubt(&fit).is_some_and(|doubt| doubt.contains(words)),
            "{model}: {:?}",
            fit.problems
        );
    }
}

#[test]
fn an_estimate_that_cannot_be_trusted_is_fatal_or_absent() {
    // A thousand skewed coordinates share almost nothing with a normal distribution.
    let skewed = compile(&program("vector[1100] x;", "x ~ gumbel(0, 1);"), "{}");
    let fit = sample(&skewed, &Settings { target_ess: 500.0, ..asking() });
    assert!(fatal(&fit, &["evidence"]).contains("cannot be relied on"));

    let brief = sample(&compile(EXACT[0].program, "{}"), &Settings { draws: Some(4), ..asking() });
    assert!(brief.record.log_evidence.is_none() && has_note(&brief, "evidence is not estimated"));
    assert!(output::json(&brief).contains("\"log_evidence\""));
}

#[test]
fn the_estimate_is_shown_stored_resumed_and_pooled() {
    let model = compile(EXACT[0].program, "{}");
    let exact = (EXACT[0].log_evidence)();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fit.zarr");
    // A run of fixed length cannot go back for smaller steps, so it begins with them.
    let fixed = |draws| Settings { draws: Some(draws), warmup: Some(100), target_accept: Some(0.95), ..settings() };
    let stored = |draws, evidence, resume| {
        let output = Some(Target { resume, ..Target::new(&path) });
        let fit = sample(&model, &Settings { evidence, output, ..fixed(draws) });
        assert_eq!(
            output::read(std::slice::from_ref(&path), usize::MAX).unwrap().record.log_evidence,
            fit.record.log_evidence
        );
        fit
    };
    let first = stored(200, true, false);
    let Estimate { estimate, mcse } = first.record.log_evidence.unwrap();
    let document: serde_json::Value = serde_json::from_str(&output::json(&first)).unwrap();
    assert_eq!(document["log_evidence"], serde_json::json!({"estimate": estimate, "mcse": mcse}));
    assert!(first.to_string().contains("Log evidence -2.") && output::report(&first).contains("Log evidence -2."));

    assert!(!output::json(&stored(300, false, true)).contains("log_evidence"));
    let resumed = stored(400, true, true);
    assert_near(&resumed, exact);
    assert!(resumed.draws == sample(&model, &fixed(400)).draws);

    let mut other = sample(&model, &Settings { seed: Some(2), ..asking() });
    assert_near(&Fit::combine(&[&first, &other]).unwrap(), exact);
    other.record.log_evidence = Some(Estimate { estimate: estimate + 1.0, mcse });
    let disputed = Fit::combine(&[&first, &other]).unwrap().record.log_evidence.unwrap();
    assert!((disputed.mcse - 0.5).abs() < 1e-9, "{disputed:?}");
}
