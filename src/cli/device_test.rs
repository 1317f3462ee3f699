//! `devices --test`: each device against known answers, in a form to paste into a bug report.

use std::env::consts::{ARCH, OS};
use std::time::Instant;

use serde_json::json;

use super::Status;
use super::terminal::{print, print_json};
use crate::error::{Error, Result};
use crate::exec::{Device, DeviceKind, Precision, Probe};
use crate::model::batch::Batch;
use crate::model::{Model, Options};
use crate::run::{self, DeviceChoice, SamplerChoice, Settings};

/// Each `rate` is gamma(2 + rows, 3 + rows).
const PROGRAM: &str = "data { int rows; }
parameters { vector<lower=0>[4] rate; }
model {
  rate ~ gamma(2, 3);
  for (group in 1:4) {
    for (row in 1:rows) {
      real expected = rate[group] * 2 * row / (rows + 1.0);
      target += log(expected) - expected;
    }
  }
}";
/// With these a GPU shares each chain among a team. With none it keeps a chain in registers.
const ROWS: usize = 128;

/// Teams of one, of a subgroup, and of several.
const TEAMS: [usize; 3] = [1, 32, 128];
/// The points at which gradients are compared.
const POINTS: usize = 8;
/// Their error, relative to their terms, in units of epsilon. Rounding gives about ten.
const GRADIENT_TOLERANCE: f64 = 1000.0;
/// The Monte Carlo errors by which an estimate may miss. A sound device should never seem to.
const STANDARD_ERRORS: f64 = 6.0;
const CHAINS: usize = 64;

/// What is tested, and how.
type Check<'a> = (String, Box<dyn Fn() -> Result<()> + 'a>);

pub(super) fn run(as_json: bool) -> Result<Status> {
    let version = env!("CARGO_PKG_VERSION");
    // Each line comes when it is known, since a bad driver may hang or crash in the next check.
    let say = |line: String| if as_json { Ok(()) } else { print(&(line + "\n")) };
    say(format!("gpu-hmc {version} on {OS}, {ARCH}"))?;
    let mut devices = Vec::new();
    let mut failures = 0;
    for (index, device) in Device::list().iter().enumerate() {
        say(format!("\ndevice {index}: {} [{}]", device.name(), device.backend()))?;
        let mut results = Vec::new();
        for (name, check) in checks(device, index) {
            let start = Instant::now();
            let error = check().err().map(|error| error.to_string());
            let seconds = start.elapsed().as_secs_f64();
            let outcome = error.as_ref().map_or("ok".into(), |error| format!("FAILED: {error}"));
            say(format!("  {name:<30}{seconds:>6.2} s  {outcome}"))?;
            failures += usize::from(error.is_some());
            results.push(json!({"name": name, "ok": error.is_none(), "error": error, "seconds": seconds}));
        }
        devices.push(json!({
            "index": index, "kind": device.kind(), "name": device.name(), "backend": device.backend(),
            "f64": device.has_f64(), "checks": results,
        }));
    }
    say(if failures == 0 { "\nAll checks passed.".into() } else { format!("\nChecks that failed: {failures}.") })?;
    if as_json {
        print_json(&json!({"version": version, "os": OS, "arch": ARCH, "ok": failures == 0, "devices": devices}))?;
    }
    Ok(if failures == 0 { Status::Success } else { Status::Failure })
}

fn checks(device: &Device, index: usize) -> Vec<Check<'_>> {
    let mut checks: Vec<Check> = Vec::new();
    for precision in [Precision::F32].into_iter().chain(device.has_f64().then_some(Precision::F64)) {
        let probe = move || Ok(Probe(precision).run(|kernel, chains| device.load(kernel, chains))?);
        checks.push((format!("guards and functions, {precision}"), Box::new(probe)));
        for team in TEAMS.into_iter().filter(|&team| team == 1 || device.kind() != DeviceKind::Cpu) {
            let check = move || compare_gradients(device, precision, team);
            checks.push((format!("gradient, {precision}, team of {team}"), Box::new(check)));
        }
    }
    checks.push(("HMC, a small model".into(), Box::new(move || sample(index, SamplerChoice::Hmc, 0))));
    checks.push(("NUTS, a model with rows".into(), Box::new(move || sample(index, SamplerChoice::Nuts, ROWS))));
    checks
}

/// The model, and the shape and inverse scale of its posterior.
fn gamma_model(rows: usize) -> Result<(Model, f64, f64)> {
    let model = Model::from_text(PROGRAM, &json!({"rows": rows}).to_string(), Options::default())?;
    Ok((model, 2.0 + rows as f64, 3.0 + rows as f64))
}

fn compare_gradients(device: &Device, precision: Precision, team: usize) -> Result<()> {
    let (model, shape, inverse_scale) = gamma_model(ROWS)?;
    let dimension = model.dimension();
    let points = Vec::from_iter((0..dimension * POINTS).map(|index| (index as f64).sin()));
    let mut batch = Batch::density(&*model.code(team, false)?, device, precision, dimension, dimension);
    let gradient = batch.map(&points, &[0; POINTS])?[1..].concat();
    let allowed = GRADIENT_TOLERANCE * precision.epsilon() * shape;
    let compare = |(log_rate, &found): (&f64, &f64)| {
        expect("a derivative", found, shape - inverse_scale * log_rate.exp(), allowed)
    };
    points.iter().zip(&gradient).try_for_each(compare)
}

fn sample(index: usize, sampler: SamplerChoice, rows: usize) -> Result<()> {
    let (model, shape, inverse_scale) = gamma_model(rows)?;
    let settings = Settings {
        device: DeviceChoice::Index(index),
        sampler,
        chains: Some(CHAINS),
        seed: Some(1),
        ..Settings::default()
    };
    let fit = run::sample(&model, &settings, &mut ())?;
    if let Some(problem) = fit.problems.iter().find(|problem| problem.fatal) {
        return Err(Error::Device(problem.message.clone().into()));
    }
    let sd = shape.sqrt() / inverse_scale;
    let kurtosis = 3.0 + 6.0 / shape;
    fit.summary.iter().try_for_each(|found| {
        let sd_error = sd * ((kurtosis - 1.0) / (4.0 * found.ess_tail.min(found.ess_bulk))).sqrt();
        expect("a mean", found.mean, shape / inverse_scale, STANDARD_ERRORS * found.mcse)?;
        expect("a standard deviation", found.sd, sd, STANDARD_ERRORS * sd_error)
    })
}

fn expect(what: &str, found: f64, exact: f64, allowed: f64) -> Result<()> {
    if (found - exact).abs() <= allowed {
        return Ok(());
    }
    Err(Error::Device(format!("{what} is {found}, and should be within {allowed:.1e} of {exact}").into()))
}
