//! What is given is used, refused or noted, and never passed over.

use gpu_hmc::error::Result;
use gpu_hmc::internals::data::Data;
use gpu_hmc::run::{Init, MetricChoice, SamplerChoice, Settings};

use crate::support::{built_in, compile, has_note, sample, settings};

const PROGRAM: &str = "parameters { real a; matrix[2, 2] b; } transformed parameters { real twice = 2 * a; }
    model { a ~ std_normal(); to_vector(b) ~ std_normal(); } generated quantities { vector[2] rep = b[, 1]; }";

fn init(json: &str) -> Result<Init> {
    Init::from_data(&compile(PROGRAM, "{}"), &[Data::parse("init", json.as_bytes()).unwrap()])
}

#[test]
fn the_row_of_an_earlier_draw_is_a_start() {
    let whole = init(r#"{"a": 5, "b": [[1, 2], [3, 4]]}"#).unwrap();
    assert_eq!(whole, Init::Points(vec![[5.0, 1.0, 3.0, 2.0, 4.0].map(Some).to_vec()]));
    let rows = [
        r#"{"lp__": -3, "a": 5, "b[1,1]": 1, "b[1, 2]": 2, "b[2,1]": 3, "b[2,2]": 4, "twice": 10, "rep[1]": 1}"#,
        r#"{".chain": 1, "a": 5, "b.1.1": 1, "b.1.2": 2, "b.2.1": 3, "b.2.2": 4, "rep": [1, 3]}"#,
    ];
    rows.into_iter().for_each(|row| assert_eq!(init(row).unwrap(), whole));
}

#[test]
fn an_element_that_cannot_be_set_is_refused() {
    let faults = [
        (r#"{"a": 1, "b[1,1]": 1}"#, "`b[1,2]` is not"),
        (r#"{"a": 1, "b[1]": [1, 2]}"#, "`b[1]` is not an element"),
        (r#"{"b": [[1, 2], [3, 4]], "b[2,2]": 0}"#, "both `b` and `b[2,2]`"),
        (r#"{"alpha": 1}"#, "parameters: `a`, `b`"),
    ];
    for (json, words) in faults {
        let message = init(json).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_setting_that_cannot_be_followed_gets_a_note() {
    let model = compile(PROGRAM, "{}");
    let misnamed = init(r#"{"b": [[1, 2], [3, 4]], "alpha": 1, "c[1]": 2, "twice": 3}"#).unwrap();
    let cases = [
        (Settings { init: misnamed, ..settings() }, "cannot set `alpha`, `c`, `twice`"),
        (Settings { init: Init::Points(vec![vec![None; 5]; 40]), ..settings() }, "of the 40 initial points"),
        (Settings { target_ess: 50_000.0, memory: 1 << 20, ..settings() }, "--memory holds only"),
        (Settings { target_ess: 50_000.0, draws: Some(50), ..settings() }, "--draws fixes"),
        (Settings { steps: Some(3), max_depth: 12, ..settings() }, "--max-depth has no effect"),
        (Settings { metric: MetricChoice::Dense, warmup: Some(0), ..settings() }, "too short to fit the --metric"),
        (Settings { metric: MetricChoice::Dense, sampler: SamplerChoice::Rmhmc, ..settings() }, "--metric is diagonal"),
        (Settings { target_accept: Some(0.9999), warmup: Some(0), ..settings() }, "short of the --target-accept"),
    ];
    for (settings, words) in cases {
        let fit = sample(&model, &settings);
        assert!(has_note(&fit, words), "{words}: {:?}", fit.record.notes);
    }
    assert_eq!(sample(&model, &settings()).record.notes, [""; 0]);
}

#[test]
fn a_given_target_acceptance_is_reached() {
    for name in ["eight_schools_centered", "hierarchical"] {
        let model = built_in(name);
        for seed in 1..=6 {
            let settings = Settings { target_accept: Some(0.95), draws: Some(200), seed: Some(seed), ..settings() };
            let record = sample(&model, &settings).record;
            // A run lets a quarter more be rejected than was asked for.
            assert!(record.accept_rate > 0.9375, "{name} {seed}: {}", record.accept_rate);
        }
    }
}
