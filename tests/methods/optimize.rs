use gpu_hmc::Error;
use gpu_hmc::fit::Statistic;
use gpu_hmc::methods::{Common, Lbfgs, Optimize, Optimum, optimize};
use gpu_hmc::model::{Model, Options};
use gpu_hmc::run::{DeviceChoice, Init, Observer, Progress};

use crate::{common, compile, faults, on};

fn usual() -> Optimize {
    Optimize { common: common(), ..Optimize::default() }
}

fn solve(program: &str, settings: &Optimize) -> Optimum {
    optimize(&compile(program, "{}"), settings, &mut ()).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn assert_at(found: &Optimum, name: &str, exact: f64, tolerance: f64) {
    assert!(found.converged() && (found.value(name).unwrap() - exact).abs() < tolerance, "{}", found.fit);
}

fn finds_the_modes_of_a_beta_and_a_gamma(device: DeviceChoice) {
    // The second is transformed by hand.
    let program = "parameters { real<lower=0, upper=1> p; real u; }
        transformed parameters { real x = exp(u); jacobian += u; }
        model { p ~ beta(3, 9); x ~ gamma(5, 2); } generated quantities { real odds = p / (1 - p); }";
    for (jacobian, extra) in [(false, 0.0), (true, 1.0)] {
        let found = solve(program, &Optimize { common: on(device), jacobian, ..usual() });
        let p = (2.0 + extra) / (10.0 + 2.0 * extra);
        let x = (4.0 + extra) / 2.0;
        assert_at(&found, "p", p, 1e-5);
        assert_at(&found, "x", x, 1e-5);
        assert_at(&found, "odds", p / (1.0 - p), 1e-5);
        let lp = (2.0 + extra) * f64::ln(p) + (8.0 + extra) * f64::ln(1.0 - p) + (4.0 + extra) * f64::ln(x) - 2.0 * x;
        assert!((found.lp - lp).abs() < 1e-8 && found.others.is_empty() && found.fit.problems.is_empty());
        assert_eq!(found.fit.record.device.kind == "gpu", device == DeviceChoice::Gpu);
    }
}

#[test]
fn it_finds_the_mode_with_and_without_the_jacobian() {
    finds_the_modes_of_a_beta_and_a_gamma(DeviceChoice::Cpu);
}

#[test]
#[ignore = "needs a wgpu adapter with f64"]
fn it_does_so_on_an_adapter() {
    finds_the_modes_of_a_beta_and_a_gamma(DeviceChoice::Gpu);
}

#[test]
fn scales_that_are_twelve_orders_apart_do_not_stop_it_early() {
    let program = "parameters { real a; real b; real<lower=0> c; real<multiplier=1e-3> d; }
        model { a ~ normal(1e6, 1e6); b ~ normal(a * 1e-12, 1e-6); c ~ lognormal(-46, 0.01); d ~ normal(1, 1e-7); }";
    let found = solve(program, &Optimize { jacobian: true, ..usual() });
    assert_at(&found, "a", 1e6, 1e4);
    assert_at(&found, "b", 1e-6, 2e-8);
    assert_at(&found, "c", f64::exp(-46.0), 1e-24);
    assert!(found.fit.problems.is_empty(), "{}", found.fit);
}

const TWO_PEAKS: &str = "parameters { real x; }
    model { target += log_mix(0.3, normal_lpdf(x | -1.5, 0.2), normal_lpdf(x | 1.5, 0.2)); }";

#[test]
fn it_returns_the_highest_optimum_and_reports_the_other() {
    let found = solve(TWO_PEAKS, &Optimize { starts: Some(32), ..usual() });
    assert_at(&found, "x", 1.5, 1e-5);
    let [other] = &found.others[..] else { panic!("{}", found.fit) };
    assert!((other.near["x"] + 1.5).abs() < 1e-5 && (found.lp - other.lp - f64::ln(7.0 / 3.0)).abs() < 1e-8);
}

#[test]
fn a_given_start_is_the_only_one_and_its_steps_can_be_kept() {
    let common = Common { init: Init::Points(vec![vec![Some(-0.5)]]), ..common() };
    let found = solve(TWO_PEAKS, &Optimize { common, save_iterations: true, ..usual() });
    assert_at(&found, "x", -1.5, 1e-5);
    let levels = found.fit.draws.statistic(Statistic::LogDensity);
    assert!(found.others.is_empty() && levels.len() > 2 && levels.is_sorted() && levels.last() == Some(&found.lp));
    assert_eq!(found.fit.get("x").unwrap().values[0], -0.5);
}

#[test]
fn it_says_when_the_density_is_unbounded() {
    let centred = Model::load("eight_schools_centered", None, &[], Options::default()).unwrap();
    let fit = optimize(&centred, &usual(), &mut ()).unwrap().fit;
    assert_eq!((faults(&fit), fit.problems[0].column.as_deref()), (vec!["unbounded"], Some("tau")));
    for program in [
        "parameters { real x; } model { target += x; }",
        "parameters { real x; real y; } model { y ~ std_normal(); target += 0.1 * log1p(square(x)); }",
        "parameters { real<lower=0> x; } model { target += log(x); }",
        "parameters { real<lower=0> x; } model { x ~ gamma(0.5, 1); }",
        "parameters { real<lower=0, upper=1> x; } model { x ~ beta(2, 0.5); }",
        "parameters { real mu; real<lower=0> sigma; } model { 1.3 ~ normal(mu, sigma); }",
        "parameters { simplex[3] x; } model { x ~ dirichlet([0.5, 2, 2]); }",
    ] {
        let fit = solve(program, &usual()).fit;
        assert_eq!(faults(&fit).first(), Some(&"unbounded"), "{program}\n{fit}");
    }
}

#[test]
fn a_boundary_a_kink_and_a_wall_are_optima() {
    let edge = solve("parameters { real<lower=0> x; } model { x ~ exponential(1); }", &usual());
    assert_at(&edge, "x", 0.0, 1e-6);
    assert_eq!(edge.fit.problems[0].kind, "boundary");
    let kink = "parameters { real x; real y; } model { x ~ double_exponential(0.7, 1); y ~ normal(x, 1); }";
    assert_at(&solve(kink, &usual()), "y", 0.7, 0.01);
    let wall = "parameters { real x; } model { if (x > 1000) reject(x); target += x; }";
    assert_at(&solve(wall, &usual()), "x", 1000.0, 1e-4);
}

#[test]
fn too_few_iterations_or_a_cancellation_give_the_best_so_far_as_no_optimum() {
    struct Impatient(usize);
    impl Observer for Impatient {
        fn progress(&mut self, progress: &Progress) {
            self.0 = progress.iterations;
        }

        fn cancelled(&mut self) -> bool {
            self.0 >= 3
        }
    }
    let valley = "parameters { real x; real y; } model { x ~ normal(30, 1); y ~ normal(square(x), 0.01); }";
    let short = solve(valley, &Optimize { lbfgs: Lbfgs { iterations: 5, ..Lbfgs::default() }, ..usual() });
    assert_eq!((faults(&short.fit), short.iterations), (vec!["limit"], 5));
    let cancelled = optimize(&compile(valley, "{}"), &usual(), &mut Impatient(0)).unwrap();
    assert!(cancelled.fit.record.interrupted && !cancelled.converged());
    assert_at(&solve(valley, &usual()), "x", 30.0, 0.01);
}

#[test]
fn what_cannot_be_optimised_is_refused_by_name() {
    for (program, words) in [
        ("parameters { int<lower=0, upper=1> z; } model { z ~ bernoulli(0.3); }", "`z` is an int"),
        ("generated quantities { real x = 1; }", "no parameters"),
        ("parameters { real x; } model { reject(\"never\"); }", "never"),
        ("parameters { real x; } model { x ~ normal(9, 1); if (x > 5) fatal_error(\"too far\"); }", "too far"),
    ] {
        let outcome =
            Model::from_text(program, "{}", Options::default()).and_then(|model| optimize(&model, &usual(), &mut ()));
        let error = outcome.unwrap_err();
        assert!(error.to_string().contains(words) && !matches!(error, Error::Settings(_)), "{error}");
    }
}
