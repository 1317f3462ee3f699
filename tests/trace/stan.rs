//! Comparisons with Stan 2.39. `reference.py` wrote its answers beside the programs.

use std::fs;
use std::path::{Path, PathBuf};

use gpu_hmc::fit::Role;
use gpu_hmc::internals::data::Data;
use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::model::Model;
use gpu_hmc::model::Options;
use serde::Deserialize;

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn point(size: usize, which: usize) -> Vec<f64> {
    (0..size).map(|i| 0.9 * (((3 + which) * i + 1 + which) as f64).sin()).collect()
}

fn tolerance(precision: Precision) -> f64 {
    if precision == Precision::F32 { 3e-4 } else { 1e-8 }
}

/// Fails unless the numbers agree to the tolerance, relative to the largest of them or to one.
fn agree(what: &str, found: &[f64], wanted: &[f64], tolerance: f64) -> Outcome {
    let allowed = tolerance * wanted.iter().fold(1.0, |largest, x| x.abs().max(largest));
    if allowed.is_finite()
        && found.len() == wanted.len()
        && found.iter().zip(wanted).all(|(x, y)| (x - y).abs() <= allowed)
    {
        return Ok(());
    }
    Err(format!("{what} is {found:?}, but Stan has {wanted:?}").into())
}

/// Runs every case, and reports all that fail.
fn check_all<T>(cases: Vec<(String, T)>, check: impl Fn(&str, T) -> Outcome) {
    assert!(cases.len() > 20);
    let failures: Vec<_> =
        cases.into_iter().filter_map(|(name, case)| Some(format!("{name}: {}", check(&name, case).err()?))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

/// Each expression, with Stan's log density and its slope along a fixed direction.
fn expressions() -> Vec<(String, Vec<f64>)> {
    let lines = include_str!("expressions.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let parse = |line: &str| {
        let (expression, answers) = line.split_once("  # ").unwrap_or_else(|| panic!("`{line}` has no answers"));
        (expression.into(), answers.split(' ').map(|answer| answer.parse().unwrap()).collect())
    };
    lines.map(parse).collect()
}

fn check_expression(device: &Device, precisions: &[Precision], expression: &str, wanted: &[f64]) -> Outcome {
    let program = include_str!("expressions.stan").replace("EXPRESSION", expression);
    let model = Model::from_text(&program, "{}", Options::default())?;
    let point = point(model.dimension(), 0);
    agree("on known values, the value", &[model.instance().evaluate(&point).log_density?], &wanted[..1], 1e-9)?;
    for &precision in precisions {
        let found = model.evaluate(device, precision, &point, 1)?;
        let slope = found.gradient.iter().enumerate().map(|(i, partial)| partial * (2.0 * i as f64).cos()).sum();
        agree(precision.name(), &[found.log_density[0], slope], wanted, tolerance(precision))?;
    }
    Ok(())
}

#[test]
fn functions_match_stan_in_both_precisions() {
    check_all(expressions(), |expression, wanted| {
        check_expression(&Device::cpu(), &[Precision::F64, Precision::F32], expression, &wanted)
    });
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn linear_algebra_routines_match_stan_on_wgpu() {
    let device = Device::gpu().unwrap();
    let large = ["cholesky_decompose(H)", "H * (", "mdivide_left_tri_low(H", "square(eigenvectors_sym"];
    for start in large {
        let (expression, wanted) = expressions().into_iter().find(|(line, _)| line.starts_with(start)).unwrap();
        check_expression(&device, &[Precision::F32], &expression, &wanted).unwrap();
    }
}

#[derive(Deserialize)]
struct Stored {
    reference: Reference,
}

#[derive(Deserialize)]
struct Reference {
    log_density: [f64; 2],
    gradient: [Vec<f64>; 2],
    /// Where the columns were computed.
    point: Vec<f64>,
    /// By their names in Stan CSV; null if random.
    columns: serde_json::Map<String, serde_json::Value>,
}

fn programs() -> Vec<(String, PathBuf)> {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/trace/programs")).unwrap();
    let paths = folder.map(|entry| entry.unwrap().path()).filter(|path| path.extension().unwrap() == "stan");
    paths.map(|path| (path.file_stem().unwrap().to_string_lossy().into(), path)).collect()
}

fn load(path: &Path) -> Result<(Model, Reference), Box<dyn std::error::Error>> {
    let data = fs::read_to_string(path.with_extension("json"))?;
    let model = Model::from_text(&fs::read_to_string(path)?, &data, Options::default())?;
    Ok((model, serde_json::from_str::<Stored>(&data)?.reference))
}

#[test]
fn gradients_of_programs_match_stan_in_both_precisions() {
    check_all(programs(), |_, path| {
        let (model, Reference { log_density, gradient, .. }) = load(&path)?;
        let least = if fs::read_to_string(&path)?.contains("Stan only approximates") { 1e-5 } else { 0.0 };
        for precision in [Precision::F64, Precision::F32] {
            let mut values = [0.0; 2];
            for which in 0..2 {
                let found = model.evaluate(&Device::cpu(), precision, &point(model.dimension(), which), 1)?;
                agree(precision.name(), &found.gradient, &gradient[which], tolerance(precision).max(least))?;
                values[which] = found.log_density[0];
            }
            // Constants may differ.
            let second = values[1] - values[0] + log_density[0];
            agree("the log density", &[log_density[0], second], &log_density, tolerance(precision))?;
        }
        Ok(())
    });
}

#[test]
fn outputs_of_programs_match_stan_whether_traced_or_interpreted() {
    check_all(programs(), |_, path| {
        let (model, Reference { point, columns, .. }) = load(&path)?;
        let names = model.columns().iter().map(|column| column.name.replace(['[', ','], ".").replace(']', ""));
        assert_eq!(names.collect::<Vec<_>>(), columns.keys().cloned().collect::<Vec<_>>());
        let compiled = model.outputs(&point, &[1], Role::Generated)?.concat();
        for found in [compiled, model.instance().evaluate_outputs(&point, &[1])?] {
            for (&found, (name, wanted)) in found.iter().zip(&columns) {
                agree(name, &[found], &[wanted.as_f64().unwrap_or(found)], 1e-8)?;
            }
        }
        Ok(())
    });
}

#[test]
fn the_outputs_of_programs_serve_as_initial_values() {
    // Tuples and complex numbers cannot be rebuilt from rectangular variables.
    let cases = programs().into_iter().filter(|(name, _)| name != "tuples" && name != "complex_numbers").collect();
    check_all(cases, |_, path| {
        let (model, Reference { point, .. }) = load(&path)?;
        let instance = model.instance();
        let outputs = instance.evaluate_outputs(&point, &[1])?;
        let mut inits = Data::default();
        for variable in gpu_hmc::fit::Variable::group(model.columns()) {
            let values = variable.columns.iter().map(|&column| outputs[column]).collect();
            inits.insert(variable.name, gpu_hmc::internals::data::Value::array(variable.shape, values));
        }
        let again = instance.evaluate_outputs(&instance.unconstrain(&inits, &vec![f64::NAN; point.len()])?, &[1])?;
        agree("the outputs", &again, &outputs, 1e-9)
    });
}
