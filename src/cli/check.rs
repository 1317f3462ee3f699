//! `check`: compile a model, then test its gradient or evaluate it at given points.

use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Deserialize;
use serde_json::json;

use super::Status;
use super::arguments::Check;
use super::terminal::{self, print, print_json};
use crate::error::{Error, Result};
use crate::exec::{Device, Precision};
use crate::model::{Model, Options, read_program};
use crate::output::align;

const POINTS: usize = 3;
/// Random points tried, on a shrinking radius, in search of those.
const TRIES: usize = 200;
/// Coordinates tested one by one. A larger model has a random choice of them, and a direction that moves them all.
const COORDINATES: usize = 100;
/// No one step suits every scale, so a derivative passes if a difference with any of these agrees with it.
const STEPS: [f64; 4] = [1e-3, 1e-5, 1e-7, 1e-9];
/// The relative error allowed in f64; f32 is allowed a hundred times more.
const TOLERANCE: f64 = 1e-4;

pub(super) fn run(options: &Check) -> Result<Status> {
    super::start_threads(options.hardware.threads)?;
    let files = &options.model;
    if options.syntax_only {
        let (_, program) = read_program(&files.model, &files.include_paths)?;
        program.note().inspect(|note| terminal::tell(terminal::NOTE, note));
        let text = format!("{}: the syntax and types are valid.\n", files.model);
        return if options.json { print_json(&json!({"valid": true})) } else { print(&text) }.map(|()| Status::Success);
    }
    let model = files.load(Options { seed: options.seed, ..Options::default() })?;
    model.instance().program().note().inspect(|note| terminal::tell(terminal::NOTE, note));
    if options.wgsl {
        return print(&model.code(1, false)?.source).map(|()| Status::Success);
    }
    let device = options.hardware.device.unwrap_or_default().open()?;
    let finest = if device.has_f64() { Precision::F64 } else { Precision::F32 };
    let precision = options.hardware.precision.and_then(|choice| choice.fixed()).unwrap_or(finest);
    let subject = Subject { model: &model, device, precision };
    match &options.at {
        Some(path) => evaluate_at(&subject, path, options.json).map(|()| Status::Success),
        None => test_gradient(&subject, options),
    }
}

/// A model on one device in one precision.
struct Subject<'a> {
    model: &'a Model,
    device: Device,
    precision: Precision,
}

impl Subject<'_> {
    /// The log density and gradient at each point.
    fn evaluate(&self, points: &[Vec<f64>]) -> Result<Vec<(f64, Vec<f64>)>> {
        let Some(first) = points.first() else { return Ok(Vec::new()) };
        let by_coordinate: Vec<f64> = (0..first.len()).flat_map(|at| points.iter().map(move |q| q[at])).collect();
        let found = self.model.evaluate(&self.device, self.precision, &by_coordinate, points.len())?;
        let gradient = |point: usize| found.gradient.iter().skip(point).step_by(points.len()).copied().collect();
        Ok(found.log_density.iter().enumerate().map(|(point, &value)| (value, gradient(point))).collect())
    }

    fn coordinate(&self, index: usize) -> &str {
        &self.model.columns()[self.model.instance().coordinates()[index].column].name
    }

    /// Why the log density is not finite at a point.
    fn rejection(&self, point: &[f64]) -> String {
        match self.model.instance().evaluate(point).log_density {
            Err(reason) => reason.to_string(),
            Ok(value) if value.is_finite() => format!("the log density is {value}, but overflows on the device"),
            Ok(value) => format!("the log density is {value}"),
        }
    }
}

fn evaluate_at(subject: &Subject, path: &Path, as_json: bool) -> Result<()> {
    #[derive(Deserialize)]
    struct Points {
        points: Vec<Point>,
    }
    #[derive(Deserialize)]
    struct Point {
        q: Vec<f64>,
    }
    let refuse = |reason: String| Error::Data(format!("{}: {reason}", path.display()).into());
    let file = std::io::BufReader::new(std::fs::File::open(path).map_err(Error::reading(path))?);
    let Points { points } = serde_json::from_reader(file)
        .map_err(|error| refuse(format!(r#"{error}; the form is {{"points": [{{"q": [...]}}, ...]}}"#)))?;
    let points: Vec<Vec<f64>> = points.into_iter().map(|point| point.q).collect();
    let dimension = subject.model.dimension();
    let inputs = subject.model.instance().coordinates().len();
    if let Some((number, point)) = (1..).zip(&points).find(|(_, point)| point.len() != inputs) {
        return Err(refuse(format!("point {number} has {} values, and the model needs {inputs}", point.len())));
    }
    let found = subject.evaluate(&points)?;
    for (number, (point, _)) in (1..).zip(points.iter().zip(&found)).filter(|(_, (_, at))| !at.0.is_finite()) {
        terminal::tell(terminal::WARNING, &format!("point {number} is rejected: {}", subject.rejection(point)));
    }
    if as_json {
        let points: Vec<_> = found.iter().map(|(value, gradient)| json!({"lp": value, "grad": gradient})).collect();
        return print_json(&json!({"dim": dimension, "points": points}));
    }
    let line = |name: String, cell: &dyn Fn(usize) -> String| {
        [name].into_iter().chain((0..found.len()).map(cell)).collect::<Vec<_>>()
    };
    let mut lines = vec![line(String::new(), &|point| format!("point {}", point + 1))];
    lines.push(line("log density".into(), &|point| format!("{:?}", found[point].0)));
    for index in 0..dimension {
        lines.push(line(format!("gradient, {}", subject.coordinate(index)), &|point| {
            format!("{:?}", found[point].1[index])
        }));
    }
    print(&align(&lines, 1))
}

/// A derivative, and the central difference that came nearest to it.
struct Comparison {
    /// `None` for a random direction.
    coordinate: Option<usize>,
    derivative: f64,
    difference: f64,
    /// Their gap, relative to their size and to the difference's own uncertainty.
    error: f64,
}

fn test_gradient(subject: &Subject, options: &Check) -> Result<Status> {
    let model = subject.model;
    let reference = Subject { model, device: Device::cpu(), precision: Precision::F64 };
    let mut random = Pcg64::seed_from_u64(options.seed);
    let points = valid_points(&reference, &mut random)?;
    let mut comparisons = Vec::new();
    for (point, (_, gradient)) in points.iter().zip(subject.evaluate(&points)?) {
        comparisons.extend(compare(&reference, point, &gradient, &mut random)?);
    }
    let tolerance = if subject.precision == Precision::F64 { TOLERANCE } else { 100.0 * TOLERANCE };
    let worst = comparisons.iter().max_by(|a, b| a.error.total_cmp(&b.error));
    let error = worst.map_or(0.0, |worst| worst.error);
    let dimension = model.dimension();
    let columns = model.columns().len();
    let seconds = model.compile_seconds();
    let device = subject.device.name();
    let precision = json!(subject.precision);
    if options.json {
        print_json(&json!({
            "ok": error <= tolerance, "dim": dimension, "discrete": model.discrete(), "columns": columns,
            "device": {"name": device, "kind": subject.device.kind()}, "precision": precision,
            "compile_seconds": seconds, "comparisons": comparisons.len(), "error": error, "tolerance": tolerance,
        }))?;
    } else {
        let name = model.name();
        let precision = precision.as_str().unwrap_or_default();
        let milliseconds = 1e3 * seconds;
        print(&format!(
            "{name}: compiled in {milliseconds:.1} ms; dimension {dimension}, output columns {columns}.\n"
        ))?;
        if worst.is_some() && error <= tolerance {
            print(&format!(
                "The gradient in {precision} on {device} agrees with central differences: the greatest relative \
                 error among {} derivatives is {error:.1e}.\n",
                comparisons.len()
            ))?;
        }
    }
    let Some(Comparison { coordinate, derivative, difference, .. }) = worst.filter(|_| error > tolerance) else {
        return Ok(Status::Success);
    };
    let along = coordinate.map_or("a random direction", |index| subject.coordinate(index));
    Err(Error::Program(format!(
        "the derivative along {along} is {derivative:e}, but a central difference gives {difference:e}. The density \
         may have a jump or a kink there, or need f64 or tighter solver tolerances; otherwise this is a bug in gpu-hmc"
    ).into()))
}

/// Random points at which the log density is finite.
fn valid_points(reference: &Subject, random: &mut Pcg64) -> Result<Vec<Vec<f64>>> {
    let coordinates = reference.model.instance().coordinates();
    let dimension = reference.model.dimension();
    let mut valid = Vec::new();
    let mut rejected = None;
    for batch in (0..TRIES).step_by(POINTS) {
        let radius = 2.0 * (1.0 - batch as f64 / TRIES as f64);
        let mut draw = |(index, coordinate): (usize, &crate::trace::Coordinate)| match index < dimension {
            true => random.random_range(-radius..radius),
            false => random.random_range(coordinate.lower as i64..=coordinate.upper as i64) as f64,
        };
        let points: Vec<Vec<f64>> =
            (0..POINTS).map(|_| coordinates.iter().enumerate().map(&mut draw).collect()).collect();
        for ((value, _), point) in reference.evaluate(&points)?.into_iter().zip(points) {
            if value.is_finite() { valid.push(point) } else { rejected = rejected.or(Some(point)) }
        }
        if valid.len() >= POINTS {
            break;
        }
    }
    match rejected.filter(|_| valid.is_empty()) {
        Some(point) => Err(Error::Sampling(
            format!("the model rejected all of {TRIES} random points. At the first: {}", reference.rejection(&point))
                .into(),
        )),
        None => Ok(valid),
    }
}

/// Compares `gradient` with central differences of the reference about `point`.
fn compare(reference: &Subject, point: &[f64], gradient: &[f64], random: &mut Pcg64) -> Result<Vec<Comparison>> {
    let dimension = gradient.len();
    let chosen = rand::seq::index::sample(random, dimension, dimension.min(COORDINATES));
    // A derivative that is tiny beside the rest is judged on their scale.
    let floor = 1e-3 * gradient.iter().map(|g| g.abs() / dimension as f64).sum::<f64>().max(1.0);
    let mut comparisons = Vec::new();
    for coordinate in chosen.into_iter().map(Some).chain((dimension > COORDINATES).then_some(None)) {
        let component = |index| coordinate.map_or_else(|| random.random_range(-1.0..1.0), |at| f64::from(at == index));
        let direction: Vec<f64> = (0..dimension).map(component).collect();
        let derivative: f64 = gradient.iter().zip(&direction).filter(|(_, d)| **d != 0.0).map(|(g, d)| g * d).sum();
        let moved =
            |step: f64| point.iter().enumerate().map(|(at, q)| q + step * direction.get(at).unwrap_or(&0.0)).collect();
        let values =
            reference.evaluate(&STEPS.iter().flat_map(|&step| [moved(step), moved(-step)]).collect::<Vec<_>>())?;
        let mut differences: Vec<(f64, f64)> = Vec::new();
        for (step, pair) in STEPS.iter().zip(values.chunks(2)) {
            differences.push(((pair[0].0 - pair[1].0) / (2.0 * step), 4.0 * f64::EPSILON * pair[0].0.abs() / step));
        }
        // A step that crosses into a rejected region tells nothing.
        differences.retain(|(difference, _)| difference.is_finite());
        // Differences that disagree among themselves, as through an adaptive solver, are trusted no further than that.
        let unrest = differences.windows(2).map(|pair| (pair[0].0 - pair[1].0).abs()).reduce(f64::min).unwrap_or(0.0);
        let tried = differences.into_iter().map(|(difference, rounding)| {
            let scale = derivative.abs().max(floor) + (rounding + 2.0 * unrest) / TOLERANCE;
            let error = if derivative.is_finite() { (derivative - difference).abs() / scale } else { f64::INFINITY };
            Comparison { coordinate, derivative, difference, error }
        });
        comparisons.extend(tried.min_by(|a, b| a.error.total_cmp(&b.error)));
    }
    Ok(comparisons)
}
