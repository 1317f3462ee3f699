//! Limits and cancellation take hold in every phase. Each model here would take hours if they did not.

use gpu_hmc::error::Error;
use gpu_hmc::fit::Limit;
use gpu_hmc::run::{self, Adapt, Init, Observer, Phase, Progress, Settings};

use crate::support::{assert_right, built_in, compile, has_note, sample, settings};

/// Cancels once it has been asked this often.
struct After(usize);

impl Observer for After {
    fn cancelled(&mut self) -> bool {
        self.0 = self.0.saturating_sub(1);
        self.0 == 0
    }
}

/// A standard normal, but over `costly` one gradient takes 10^9 steps of a solver.
fn costly_above(costly: f64) -> gpu_hmc::Model {
    let program = format!(
        "functions {{ vector f(real t, vector y, real k) {{ return -k * (y - 1); }} }}
        parameters {{ real x; }}
        model {{
            x ~ std_normal();
            for (i in 1:2000) target += 1e-12 * ode_rk45(f, [i]', 0, {{1}}, x > {costly} ? 1.5e6 : 1e-3)[1, 1];
        }}"
    );
    compile(&program, "{}")
}

fn starting_at(start: f64) -> Settings {
    Settings { init: Init::Points(vec![vec![Some(start)]]), ..settings() }
}

#[test]
fn one_endless_gradient_is_cancelled_or_timed_out() {
    let model = costly_above(0.5);
    assert!(matches!(run::sample(&model, &starting_at(1.0), &mut After(1)), Err(Error::Interrupted)));
    let late = run::sample(&model, &Settings { max_seconds: Some(1e-9), ..starting_at(1.0) }, &mut ());
    assert!(late.unwrap_err().to_string().contains("--max-seconds"));

    // In warm-up, and then in sampling, a trajectory strays to where it is costly.
    let unadapted = Settings { adapt: Adapt::None, step_size: Some(1.0), steps: Some(1), ..starting_at(0.0) };
    for warmup in [1000, 0] {
        let settings = Settings { warmup: Some(warmup), ..unadapted.clone() };
        assert!(matches!(run::sample(&model, &settings, &mut After(8)), Err(Error::Interrupted)));
    }
}

#[test]
fn costly_starts_are_drawn_again() {
    let still = Settings { adapt: Adapt::None, step_size: Some(1e-9), steps: Some(1), ..settings() };
    let fit = sample(&costly_above(1.0), &Settings { warmup: Some(0), draws: Some(1), ..still });
    assert!(fit.summary[0].max < 1.0 && fit.summary[0].min < -1.0, "{:?}", fit.summary);
}

#[test]
fn the_first_block_is_short_whatever_its_columns_cost() {
    struct FirstBlock(Option<usize>);
    impl Observer for FirstBlock {
        fn progress(&mut self, progress: &Progress) {
            self.0 = self.0.or((progress.phase == Phase::Sampling).then_some(progress.iterations));
        }
        fn cancelled(&mut self) -> bool {
            self.0.is_some()
        }
    }
    let settings = Settings { draws: Some(100_000), ..settings() };
    let fit = run::sample(&built_in("eight_schools"), &settings, &mut FirstBlock(None)).unwrap();
    assert_eq!(fit.draws.len() * fit.draws.chains, 512);
}

#[test]
fn a_limit_on_gradients_is_kept_closely_even_when_the_counts_are_fixed() {
    let fixed = Settings { warmup: Some(100), draws: Some(100_000), max_gradients: 3000, ..settings() };
    let record = sample(&built_in("eight_schools"), &fixed).record;
    let spent = (record.gradients.warmup + record.gradients.sampling) / 32;
    assert!((3000..3100).contains(&spent) && record.limit == Some(Limit::Gradients), "{spent}");
}

#[test]
fn starts_that_fail_are_retried_nearer_zero() {
    let program = "parameters { vector[30] x; } model { if (max(abs(x)) > 0.4) reject(\"far\"); x ~ normal(0, 0.05); }";
    let fit = sample(&compile(program, "{}"), &settings());
    assert_right(&fit, &[("x[1]", 0.0, 0.05)]);
    assert!(has_note(&fit, "radius was reduced"), "{:?}", fit.record.notes);

    let far = compile("parameters { real x; } model { x ~ uniform(50, 60); }", "{}");
    let message = run::sample(&far, &settings(), &mut ()).unwrap_err().to_string();
    assert!(message.contains("down to a radius") && message.ends_with("--init."), "{message}");
}

/// At every usual start, the solution is under the solver's tolerance, and its logarithm is noise or NaN.
#[test]
fn chains_that_start_in_a_solvers_noise_escape() {
    let decay = compile(include_str!("traps/decay.stan"), include_str!("traps/decay.json"));
    let absorption = compile(include_str!("traps/absorption.stan"), include_str!("traps/absorption.json"));
    for seed in 1..=2 {
        let settings = Settings { seed: Some(seed), ..settings() };
        // By quadrature.
        assert_right(&sample(&decay, &settings), &[("k", 0.020258, 0.000601), ("c0", 50.197, 2.830)]);
        assert_right(&sample(&absorption, &settings), &[("lke", -4.97378, 0.017732)]);
    }
}
