//! The programs in `cases/`, one for each kind of fault that many chains in f32 are prone to.

use std::fs;
use std::path::{Path, PathBuf};

use gpu_hmc::model::{Model, Options};
use gpu_hmc::run::{self, DeviceChoice, Settings};
use gpu_hmc::{error::Error, fit::Fit};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use crate::calibration::normal;
use crate::support::{assert_right, compile, fatal, has_note, sample, settings};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/run/cases")
}

fn program(case: &str) -> String {
    fs::read_to_string(folder().join(case).join("model.stan")).unwrap()
}

/// `L.2.1` as `L[2,1]`.
fn column(dotted: &str) -> String {
    dotted.split_once('.').map_or(dotted.into(), |(name, index)| format!("{name}[{}]", index.replace('.', ",")))
}

fn check(case: &Path, settings: &Settings) {
    let expect: Value = serde_json::from_str(&fs::read_to_string(case.join("expect.json")).unwrap()).unwrap();
    let model =
        Model::load(case.join("model.stan").to_str().unwrap(), Some(&case.join("data.json")), &[], Options::default());
    let outcome: Result<Fit, Error> = model.and_then(|model| run::sample(&model, settings, &mut ()));
    println!("{}", case.display());
    match (outcome, expect["refuse"].as_array()) {
        (Err(error), Some(words)) => {
            let message = error.to_string().replace(case.to_str().unwrap(), "").to_lowercase();
            assert!(words.iter().all(|word| message.contains(word.as_str().unwrap())), "{message} lacks {words:?}");
        }
        (Ok(_), Some(_)) => panic!("it should have been refused"),
        // A driver that caps loops may refuse a model, but never gets it wrong.
        (Err(Error::Device(cause)), None) if cause.message.contains("caps") => {}
        (Err(error), None) => panic!("{error}"),
        (Ok(fit), None) if expect["may_be_flagged"] == true && !fit.converged() => {
            // The alarm must be for what is hard about the case, and name a column.
            let message = fatal(&fit, &["modes", "stuck", "funnel", "divergences"]);
            assert!(
                fit.source.columns.iter().any(|column| message.contains(&format!("`{}`", column.name))),
                "{message}"
            );
        }
        (Ok(fit), None) => {
            for (name, exact) in expect["posterior"].as_object().unwrap() {
                assert_right(&fit, &[(&column(name), exact["mean"].as_f64().unwrap(), exact["sd"].as_f64().unwrap())]);
            }
        }
    }
}

fn check_all(settings: &Settings, wanted: impl Fn(&str) -> bool) {
    let cases = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<PathBuf> = cases.filter(|case| case.join("expect.json").exists()).collect();
    assert_eq!(cases.len(), 16);
    cases
        .iter()
        .filter(|case| wanted(case.file_name().unwrap().to_str().unwrap()))
        .for_each(|case| check(case, settings));
}

#[test]
fn every_case_is_right_or_refused() {
    check_all(&settings(), |_| true);
}

#[test]
fn the_quick_cases_are_right_with_4096_chains() {
    // Among so many chains, one can stay far out on the truncated normal's narrow ridge, and widen the sd by up to 5%.
    let slow = ["funnel", "gp", "truncation"];
    check_all(&Settings { chains: Some(4096), ..settings() }, |case| !slow.iter().any(|name| case.contains(name)));
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn every_case_is_right_or_refused_on_an_adapter() {
    let settings = Settings { device: DeviceChoice::Gpu, max_gradients: 20_000, ..settings() };
    check_all(&settings, |_| true);
}

/// Data for `count` observations near 3, with their mean and sample standard deviation.
fn observations(count: usize) -> (String, f64, f64) {
    let mut generator = Pcg64::seed_from_u64(1);
    let y: Vec<f64> = (0..count).map(|_| 3.0 + 2.0 * normal(&mut generator)).collect();
    let mean = y.iter().sum::<f64>() / count as f64;
    let variance = y.iter().map(|y| (y - mean).powi(2)).sum::<f64>() / (count - 1) as f64;
    (json!({"N": count, "y": y}).to_string(), mean, variance.sqrt())
}

#[test]
fn a_sum_of_a_million_rows_keeps_its_digits() {
    let (data, mean, sd) = observations(1_000_000);
    let fit = sample(&compile(&program("f32_million_row_sum"), &data), &settings());
    assert_right(&fit, &[("mu", mean, sd / 1e3), ("sigma", sd, sd / 2e6_f64.sqrt())]);
}

#[test]
fn a_huge_log_lik_is_thinned_and_the_parameters_are_not() {
    let (data, mean, _) = observations(20_000);
    let settings = Settings { chains: Some(4096), memory: 64 << 20, ..settings() };
    let fit = sample(&compile(&program("oom_log_lik"), &data), &settings);
    let precision = 20_000.0 / 4.0 + 0.01;
    assert_right(&fit, &[("mu", mean * 5000.0 / precision, precision.powf(-0.5))]);
    assert!(fit.summary[0].ess_bulk > 10_000.0 && fit.summary.len() == 20_001);
    assert!(fit.draws.vectors().map(|vector| 8 * vector.len()).sum::<usize>() <= settings.memory);
    assert!(has_note(&fit, "to save memory"), "{:?}", fit.record.notes);
}

#[test]
fn generated_quantities_have_a_stream_for_each_chain_draw_and_seed() {
    let model = compile(&program("seed_streams"), "{}");
    let uniforms = |seed| sample(&model, &Settings { seed: Some(seed), ..settings() }).get("u").unwrap().values;
    let mut all = [uniforms(1), uniforms(2)].concat();
    assert_eq!(uniforms(1), all[..uniforms(1).len()]);
    let count = all.len();
    all.sort_by(f64::total_cmp);
    all.dedup();
    // Uniforms of 23 bits or more coincide less than once in a few thousand.
    assert!(all.len() + 8 > count);
}
