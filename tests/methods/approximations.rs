use gpu_hmc::fit::{Fit, Statistic};
use gpu_hmc::methods::{Common, Family, Laplace, Pathfinder, Variational, laplace, pathfinder, variational};
use gpu_hmc::model::Model;
use gpu_hmc::run::DeviceChoice;

use crate::{assert_moments, common, compile, faults, on};

const DRAWS: usize = 20_000;
/// A normal posterior on the unconstrained scale, in which `x` and `y` have a correlation of 0.96.
const CORRELATED: &str = "parameters { real x; real y; real<lower=0> s; }
    model { x ~ normal(3, 2); y ~ normal(48 * x, 28); s ~ lognormal(-1, 0.5); }
    generated quantities { real residual = y - 48 * x; real log_s = log(s); real noise = normal_rng(x, 1.5); }";

fn advi(model: &Model, common: Common, family: Family) -> Fit {
    variational(model, &Variational { common, family, draws: DRAWS, ..Variational::default() }, &mut ()).unwrap()
}

fn by_laplace(model: &Model, common: Common) -> Fit {
    laplace(model, &Laplace { common, draws: DRAWS, ..Laplace::default() }, &mut ()).unwrap()
}

fn by_pathfinder(model: &Model, common: Common) -> Fit {
    pathfinder(model, &Pathfinder { common, draws: DRAWS, ..Pathfinder::default() }, &mut ()).unwrap()
}

fn all(model: &Model, common: Common) -> [Fit; 3] {
    [by_laplace(model, common.clone()), by_pathfinder(model, common.clone()), advi(model, common, Family::Fullrank)]
}

fn a_normal_is_fitted_exactly(device: DeviceChoice) {
    for fit in all(&compile(CORRELATED, "{}"), on(device)) {
        assert!(fit.problems.is_empty() && fit.draws.len() == DRAWS, "{fit}");
        assert_eq!(fit.record.device.kind == "gpu", device == DeviceChoice::Gpu);
        let exact =
            [("x", 3.0, 2.0), ("y", 144.0, 100.0), ("residual", 0.0, 28.0), ("log_s", -1.0, 0.5), ("noise", 3.0, 2.5)];
        exact.into_iter().for_each(|(name, mean, sd)| assert_moments(&fit, name, mean, sd, DRAWS as f64));
        // An exact fit's ELBO is the logarithm of the integral. Stan's lognormal keeps its factor of 2 pi.
        let found = fit.record.approximation.unwrap();
        assert!((found.elbo - (2.0 * 28.0 * 0.5 * std::f64::consts::TAU).ln()).abs() < 0.02, "{found:?}");
    }
}

#[test]
fn each_is_exact_on_a_normal_posterior() {
    a_normal_is_fitted_exactly(DeviceChoice::Cpu);
}

#[test]
#[ignore = "needs a wgpu adapter with f64"]
fn each_is_exact_on_an_adapter() {
    a_normal_is_fitted_exactly(DeviceChoice::Gpu);
}

#[test]
fn mean_field_has_the_conditional_spreads_and_is_not_trusted() {
    let fit = advi(&compile(CORRELATED, "{}"), common(), Family::Meanfield);
    assert_moments(&fit, "x", 3.0, 0.56, DRAWS as f64);
    assert_moments(&fit, "y", 144.0, 28.0, DRAWS as f64);
    assert!(!fit.converged(), "{fit}");
}

const GAMMA: &str =
    "parameters { real<lower=0> x; } model { x ~ gamma(4, 2); } generated quantities { real u = log(x); }";

#[test]
fn on_a_skewed_posterior_each_gives_what_its_definition_says() {
    let model = compile(GAMMA, "{}");
    assert_moments(&by_laplace(&model, common()), "u", f64::ln(2.0), 0.5, DRAWS as f64);
    let settings = Laplace { common: common(), draws: DRAWS, jacobian: false, ..Laplace::default() };
    assert_moments(
        &laplace(&model, &settings, &mut ()).unwrap(),
        "u",
        f64::ln(1.5),
        f64::sqrt(1.0 / 3.0),
        DRAWS as f64,
    );
    let given = Laplace { mode: Some(vec![0.0]), jacobian: true, ..settings };
    assert_moments(&laplace(&model, &given, &mut ()).unwrap(), "u", 0.0, f64::sqrt(0.5), DRAWS as f64);
    // The ELBO is 4 m - 2 exp(m + s^2 / 2) + log s. The fixed draws add a little error.
    assert_moments(&advi(&model, common(), Family::Meanfield), "u", f64::ln(2.0) - 0.125, 0.5, DRAWS as f64 / 2.0);
    // Weights recover the posterior itself, at a cost in variance.
    assert_moments(&by_pathfinder(&model, common()), "x", 2.0, 1.0, DRAWS as f64 / 4.0);
}

#[test]
fn a_funnel_and_a_heavy_tail_are_not_trusted() {
    let funnel = "parameters { real y; vector[9] x; } model { y ~ normal(0, 3); x ~ normal(0, exp(y / 2)); }";
    for program in [funnel, "parameters { vector[3] x; } model { x ~ cauchy(0, 1); }"] {
        for fit in all(&compile(program, "{}"), common()) {
            assert!(!fit.converged(), "{fit}");
        }
    }
}

#[test]
fn draws_that_are_too_wide_or_outside_the_support_are_not_trusted_though_k_is_small() {
    let wide =
        by_laplace(&compile("parameters { real x; } model { x ~ normal(0, 3); target += -x^4; }", "{}"), common());
    assert!(faults(&wide) == ["bias"] && wide.record.approximation.unwrap().pareto_k < 0.7);
    let walled = compile("parameters { real x; } model { x ~ std_normal(); if (x < -1.5) reject(x); }", "{}");
    assert_eq!(faults(&by_laplace(&walled, common())), ["support"]);
    assert!(by_pathfinder(&walled, common()).summary_of("x").unwrap().min >= -1.5);
}

#[test]
fn pathfinder_weighs_two_modes_and_the_others_say_that_they_miss_one() {
    let program = "parameters { real x; } model { target += log_mix(0.3, normal_lpdf(x | -1.5, 0.2), normal_lpdf(x | 1.5, 0.2)); }
        generated quantities { int is_low = x < 0; }";
    let [at_mode, paths, fitted] = all(&compile(program, "{}"), common());
    assert_eq!([faults(&at_mode), faults(&paths), faults(&fitted)], [vec!["modes"], vec![], vec!["modes"]]);
    assert_moments(&paths, "is_low", 0.3, f64::sqrt(0.21), DRAWS as f64);
    assert!(paths.draws.statistic(Statistic::PATH).iter().all(|path| [1.0, 2.0, 3.0, 4.0].contains(path)));
}

#[test]
fn a_flat_direction_has_no_laplace_approximation() {
    let fit = by_laplace(&compile("parameters { real a; real b; } model { a + b ~ std_normal(); }", "{}"), common());
    assert!(faults(&fit).contains(&"curvature"), "{fit}");
}

#[test]
fn past_the_reach_of_a_hessian_pathfinder_still_fits_a_normal_of_low_rank() {
    let program = "parameters { vector[600] x; } model { x ~ normal(1, 3); mean(x) ~ normal(1, 0.01); }
        generated quantities { real centre = mean(x); }";
    let fit = pathfinder(&compile(program, "{}"), &Pathfinder { common: common(), ..Pathfinder::default() }, &mut ())
        .unwrap();
    let centre = fit.summary_of("centre").unwrap();
    assert!((centre.mean - 1.0).abs() < 0.03 && (fit.summary_of("x[7]").unwrap().mean - 1.0).abs() < 9.0, "{fit}");
    if fit.converged() {
        assert_moments(&fit, "centre", 1.0, (1e4 + 600.0 / 9.0f64).powf(-0.5), 100.0);
    }
}

#[test]
fn the_draws_depend_on_the_seed_and_not_on_the_threads() {
    let model = compile(CORRELATED, "{}");
    let with = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| all(&model, common()))
    };
    let other = all(&model, Common { seed: common().seed.map(|seed| seed + 1), ..common() });
    for ((one, three), other) in with(1).iter().zip(with(3)).zip(other) {
        assert!(one.draws == three.draws && one.draws != other.draws);
    }
}
