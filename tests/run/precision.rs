//! f32 is kept where it is good enough, and left where it is not.

use gpu_hmc::internals::exec::Precision;
use gpu_hmc::run::Settings;

use crate::support::{assert_right, built_in, compile, fatal, has_note, sample, settings};

/// Enough work that the run starts in f32.
fn in_f32() -> Settings {
    Settings { chains: Some(2048), ..settings() }
}

const OFFSET: &str = "parameters { real x; } model { x ~ normal(1e6, 0.01); }";

#[test]
fn an_ordinary_model_stays_in_f32() {
    let fit = sample(&built_in("eight_schools"), &in_f32());
    assert_eq!((fit.record.precision.as_str(), fit.converged()), ("f32", true), "{:?}", fit.record.notes);
}

#[test]
fn each_way_that_f32_falls_short_is_noticed() {
    let cases = [
        (OFFSET, 1e6, 0.01),
        // A constant that depends on a parameter only through a term that cancels.
        (
            "parameters { real x; } model { target += 1e8 * square(sin(x)) + 1e8 * square(cos(x)); x ~ normal(1, 2); }",
            1.0,
            2.0,
        ),
        // The offset is in an intermediate value.
        ("parameters { real x; } model { 1e7 + 0.5 ~ normal(exp(log(1e7) + x / 1e7), 0.1); }", 0.5, 0.1),
        // The density underflows throughout.
        ("parameters { real x; } model { target += log(exp(-200 - 0.5 * square(x - 1))); }", 1.0, 1.0),
        // It underflows only in the tails.
        ("parameters { real x; } model { target += log(exp(-85 - 0.5 * square(x))); }", 0.0, 1.0),
        // A count past 2^24.
        (
            "parameters { real x; } model { 2000000000 ~ poisson(exp(x + 21)); }",
            2e9_f64.ln() - 21.0,
            2e9_f64.powf(-0.5),
        ),
    ];
    for (program, mean, sd) in cases {
        println!("{program}");
        let fit = sample(&compile(program, "{}"), &in_f32());
        assert_right(&fit, &[("x", mean, sd)]);
        assert_eq!(fit.record.precision == "f64", has_note(&fit, "going on in f64"));
    }
}

#[test]
fn generated_quantities_keep_their_digits_in_an_f32_run() {
    let program =
        "parameters { real x; } model { x ~ std_normal(); } generated quantities { real t = 1.7e9 + x / 100; }";
    let fit = sample(&compile(program, "{}"), &Settings { precision: Some(Precision::F32), ..settings() });
    assert_right(&fit, &[("t", 1.7e9, 0.01)]);
}

#[test]
fn insisting_on_f32_where_it_fails_is_flagged() {
    let settings = Settings { precision: Some(Precision::F32), max_gradients: 20_000, ..settings() };
    assert!(fatal(&sample(&compile(OFFSET, "{}"), &settings), &["precision"]).contains("f64"));
}
