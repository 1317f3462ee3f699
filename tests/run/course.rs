//! Stopping, cancellation, repeatability and throughput.

use gpu_hmc::error::Error;
use gpu_hmc::fit::Limit;
use gpu_hmc::run::{self, Observer, Phase, Progress, Settings};

use crate::support::{EIGHT_SCHOOLS, assert_right, built_in, compile, has_note, sample, settings};

/// Cancels at its first report from `phase`.
pub struct Impatient {
    phase: Phase,
    done: bool,
}

impl Impatient {
    pub fn new(phase: Phase) -> Self {
        Self { phase, done: false }
    }
}

impl Observer for Impatient {
    fn progress(&mut self, progress: &Progress) {
        self.done |= progress.phase == self.phase;
    }

    fn cancelled(&mut self) -> bool {
        self.done
    }
}

#[test]
fn every_column_reaches_the_target_ess() {
    for target_ess in [400.0, 4000.0, 40_000.0] {
        let fit = sample(&built_in("eight_schools"), &Settings { target_ess, ..settings() });
        assert_right(&fit, &EIGHT_SCHOOLS);
        assert!(fit.summary.iter().all(|row| row.ess_bulk.min(row.ess_tail) >= target_ess && row.rhat_nested <= 1.01));
    }
}

/// The run looks at the parameters first, but the square of an antithetic one mixes far worse than it does.
#[test]
fn derived_columns_reach_the_target_too() {
    let program = "parameters { real x; } model { x ~ std_normal(); }
        generated quantities { real square_x = x^2; real far = abs(x) > 1; real twice = 2 * x; }";
    let settings = Settings { steps: Some(10), step_size: Some(0.27), target_ess: 3000.0, ..settings() };
    let fit = sample(&compile(program, "{}"), &Settings { metric: run::MetricChoice::Unit, ..settings });
    assert_right(&fit, &[("x", 0.0, 1.0), ("twice", 0.0, 2.0)]);
    assert!(fit.summary.len() == 4 && fit.summary.iter().all(|row| row.ess_bulk >= 3000.0), "{:?}", fit.summary);
}

#[test]
fn draws_depend_on_the_seed_and_not_on_the_threads() {
    let model = built_in("hierarchical");
    let draws = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| sample(&model, &Settings { seed: Some(seed), chains: None, ..settings() }).draws)
    };
    let first = draws(1, 1);
    assert!(first == draws(3, 1) && first != draws(1, 2));
}

#[test]
fn cancelling_keeps_what_was_drawn() {
    let (model, long) = (built_in("eight_schools"), Settings { draws: Some(1_000_000), ..settings() });
    assert!(matches!(run::sample(&model, &long, &mut Impatient::new(Phase::Warmup)), Err(Error::Interrupted)));
    let fit = run::sample(&model, &long, &mut Impatient::new(Phase::Sampling)).unwrap();
    assert!(fit.record.interrupted && (1..1_000_000).contains(&fit.record.iterations));
}

#[test]
fn a_run_out_of_time_or_budget_gives_a_verdict() {
    let late = sample(&built_in("funnel"), &Settings { max_seconds: Some(1e-9), ..settings() });
    assert!(!late.converged() && !late.draws.is_empty() && has_note(&late, "--max-seconds"));
    // The map can solve the funnel in 300 gradients, but no run reaches this ESS in so few.
    let poor = sample(&built_in("funnel"), &Settings { max_gradients: 300, target_ess: 1e6, ..settings() });
    assert!(!poor.converged() && has_note(&poor, "--max-gradients"));
    assert_eq!((late.record.limit, poor.record.limit), (Some(Limit::Seconds), Some(Limit::Gradients)));
    assert_eq!(sample(&built_in("eight_schools"), &settings()).record.limit, None);
}

#[test]
fn a_run_too_long_for_memory_is_thinned_evenly() {
    let model = compile("parameters { real x; } model { x ~ std_normal(); }", "{}");
    let whole = Settings { draws: Some(1000), ..settings() };
    let thinned = sample(&model, &Settings { memory: 300 * 32 * 8 * 8, ..whole.clone() });
    let mut expected = sample(&model, &whole).draws;
    expected.thin(4);
    assert!(thinned.draws == expected && has_note(&thinned, "one draw in 4"));
}

#[test]
fn settings_out_of_range_are_refused() {
    let bad = [
        Settings { chains: Some(0), ..settings() },
        Settings { step_size: Some(f64::NAN), ..settings() },
        Settings { target_accept: Some(1.0), ..settings() },
        Settings { bounds: run::BoundsChoice::Bounce, metric: run::MetricChoice::Dense, ..settings() },
    ];
    for settings in bad {
        assert!(matches!(run::sample(&built_in("funnel"), &settings, &mut ()), Err(Error::Settings(_))));
    }
}

#[test]
fn throughput_counts_more_gradients_than_effective_draws() {
    let measured = run::measure(&built_in("eight_schools"), &settings(), 0.01).unwrap();
    assert!(measured.gradients_per_second > measured.ess_per_second && measured.ess_per_second > 0.0);
    assert_eq!((measured.chains, measured.precision.as_str()), (32, "f32"));
}

#[test]
fn an_older_program_runs_with_one_note() {
    let model = compile("parameters { real y[2]; } # old\n model { increment_log_prob(normal_log(y, 1, 2)); }", "{}");
    let fit = sample(&model, &settings());
    assert_right(&fit, &[("y[1]", 1.0, 2.0), ("y[2]", 1.0, 2.0)]);
    assert_eq!(fit.record.notes.iter().filter(|note| note.contains("older syntax")).count(), 1);
}
