//! The methods `log_prob` and `diagnose`, and the gradients in sampling's `diagnostic_file`.

use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::job::{Job, write_file};
use super::{console, rows};
use crate::cli::Status;
use crate::cli::cmdstan::number;
use crate::data::{Data, Value};
use crate::draws::{Draws, Role};
use crate::error::{Error, Result};
use crate::exec::{Device, Precision};
use crate::model::{Model, View};
use crate::output::{csv_name, read_table};
use crate::run::Init;

/// Stan's tries at a random start, and their distance from 0 when only some values are given.
const TRIES: usize = 100;
const RADIUS: f64 = 2.0;
/// The digits of `diagnose`'s table, unless others are asked for.
const TABLE_DIGITS: usize = 6;

/// The log density, then each element of the gradient, at every point.
pub fn evaluate(model: &Model, points: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
    if points.is_empty() {
        return Ok(vec![Vec::new(); 1 + model.dimension()]);
    }
    let by_coordinate: Vec<f64> = (0..points[0].len()).flat_map(|at| points.iter().map(move |q| q[at])).collect();
    let found = model.evaluate(&Device::cpu(), Precision::F64, &by_coordinate, points.len())?;
    Ok([found.log_density].into_iter().chain(found.gradient.chunks(points.len()).map(<[f64]>::to_vec)).collect())
}

/// The same at two points: a `step` after this one along a coordinate, and a step before it.
pub fn evaluate_around(model: &Model, point: &[f64], coordinate: usize, step: f64) -> Result<Vec<Vec<f64>>> {
    let mut points = [point.to_vec(), point.to_vec()];
    points[0][coordinate] += step;
    points[1][coordinate] -= step;
    evaluate(model, &points)
}

/// The unconstrained coordinates' names, each after `prefix`.
fn names<'a>(model: &'a Model, prefix: &'a str) -> impl Iterator<Item = String> + 'a {
    let coordinates = model.instance().coordinates()[..model.dimension()].iter();
    coordinates.map(move |coordinate| format!("{prefix}{}", csv_name(&model.columns()[coordinate.column])))
}

/// Why the program has no density at a point, if it has none.
fn check_point(model: &Model, point: &[f64]) -> Result<()> {
    let objection = model.instance().evaluate(point).log_density.err();
    objection.map_or(Ok(()), |objection| Err(Error::Data(objection.to_string().into())))
}

pub fn log_prob(job: &Job) -> Result<()> {
    let model = job.model(job.view())?;
    let points = match [job.arguments.text("unconstrained_params"), job.arguments.text("constrained_params")] {
        [path, ""] if !path.is_empty() => read_unconstrained(&model, Path::new(path))?,
        ["", path] if !path.is_empty() => read_constrained(&model, Path::new(path))?,
        _ => return Err(Error::Settings("log_prob needs one of unconstrained_params and constrained_params".into())),
    };
    let found = evaluate(&model, &points)?;
    for (point, _) in points.iter().zip(&found[0]).filter(|(_, log_density)| !log_density.is_finite()) {
        check_point(&model, point)?;
    }
    write_file(&job.outputs[0], |file| {
        let names: Vec<String> = ["lp__".into()].into_iter().chain(names(&model, "g_")).collect();
        writeln!(file, "{}{}", job.header(0, &[]), names.join(","))?;
        (0..points.len()).try_for_each(|point| {
            let row: Vec<String> = found.iter().map(|column| number(column[point], job.digits)).collect();
            writeln!(file, "{}", row.join(","))
        })
    })
}

/// The one point, or the array of points, called `params_r`.
fn read_unconstrained(model: &Model, path: &Path) -> Result<Vec<Vec<f64>>> {
    let length = model.coordinates();
    match Data::read(path)?.value("params_r") {
        Some(Value::Numbers { shape, values })
            if shape.len() <= 2 && length > 0 && *shape.last().unwrap_or(&1) == length =>
        {
            Ok(values.chunks(length).map(<[f64]>::to_vec).collect())
        }
        _ => Err(Error::Data(
            format!("{} must hold `params_r`, with {length} values for each point", path.display()).into(),
        )),
    }
}

/// The one point in a file of values, or those in a CSV file of draws.
pub fn read_constrained(model: &Model, path: &Path) -> Result<Vec<Vec<f64>>> {
    let missing = |name: &str| Error::Data(format!("{} has no value for `{name}`", path.display()).into());
    if path.extension().is_some_and(|extension| extension == "csv") {
        let table = read_table(path)?;
        let column = |name: String| match table.names.iter().position(|other| *other == name) {
            Some(at) => Ok(table.columns[at].clone()),
            None => Err(missing(&name)),
        };
        let parameters = model.columns()[..model.columns_up_to(Role::Parameter)].iter();
        return rows::unconstrained(model, &parameters.map(csv_name).map(column).collect::<Result<Vec<_>>>()?);
    }
    let point = model.instance().unconstrain(&Data::read(path)?, &vec![f64::NAN; model.coordinates()])?;
    match point.iter().position(|x| x.is_nan()) {
        Some(at) => Err(missing(&model.columns()[model.instance().coordinates()[at].column].name)),
        None => Ok(vec![point]),
    }
}

/// Compares the gradient at the initial values with central differences.
pub fn diagnose(job: &Job) -> Result<Status> {
    let model = job.model(View::Posterior)?;
    let point = start(job, &model)?;
    let epsilon: f64 = job.arguments.get("epsilon");
    let found = evaluate(&model, std::slice::from_ref(&point))?;
    let digits = job.arguments.given("sig_figs").unwrap_or(TABLE_DIGITS);
    let mut lines = vec![
        String::new(),
        format!(" Log probability={}", number(found[0][0], digits)),
        String::new(),
        " param idx           value           model     finite diff           error".into(),
    ];
    let mut agrees = true;
    for at in 0..model.dimension() {
        let densities = &evaluate_around(&model, &point, at, epsilon)?[0];
        let difference = (densities[0] - densities[1]) / (2.0 * epsilon);
        let derivative = found[1 + at][0];
        agrees &= (derivative - difference).abs() <= job.arguments.get("error");
        let cells =
            [point[at], derivative, difference, derivative - difference].map(|x| format!(" {:>15}", number(x, digits)));
        lines.push(format!("{at:10}{}", cells.concat()));
    }
    console::say(&format!("TEST GRADIENT MODE\n{}", lines.join("\n")));
    write_file(&job.outputs[0], |file| writeln!(file, "{}# {}", job.header(0, &[]), lines.join("\n# ")))?;
    Ok(if agrees { Status::Success } else { Status::Failure })
}

/// The initial values, with random ones where none are given.
fn start(job: &Job, model: &Model) -> Result<Vec<f64>> {
    let (radius, given) = match job.init(model, 1)? {
        Init::Radius(radius) => (radius, vec![None; model.coordinates()]),
        Init::Points(mut points) | Init::PointsWithUnused { mut points, .. } => (RADIUS, points.swap_remove(0)),
    };
    let mut random = Pcg64::seed_from_u64(job.stream());
    let mut point = Vec::new();
    for _ in 0..TRIES {
        let coordinates = model.instance().coordinates().iter().zip(&given);
        point = coordinates
            .map(|(coordinate, given)| match given {
                Some(value) => *value,
                // Only an int has bounds here.
                None if coordinate.lower.is_finite() => coordinate.lower,
                None => radius * random.random_range(-1.0..1.0),
            })
            .collect();
        if evaluate(model, std::slice::from_ref(&point))?[0][0].is_finite() {
            return Ok(point);
        }
    }
    check_point(model, &point)?;
    Err(Error::Sampling("the log density is not finite at the initial values".into()))
}

/// The columns of a `diagnostic_file`: the unconstrained draws, their momenta, and the gradients of the potential.
/// Momenta never leave the device, so they are NaN.
pub fn latent(model: &Model, draws: &Draws) -> Result<(Vec<String>, Draws)> {
    let points = rows::unconstrained(model, &draws.columns[..model.columns_up_to(Role::Parameter)])?;
    let dimension = model.dimension();
    let mut columns: Vec<Vec<f64>> = (0..dimension).map(|at| points.iter().map(|point| point[at]).collect()).collect();
    columns.extend(vec![vec![f64::NAN; points.len()]; dimension]);
    columns.extend(evaluate(model, &points)?[1..].iter().map(|gradient| gradient.iter().map(|x| -x).collect()));
    let names = ["", "p_", "g_"].into_iter().flat_map(|prefix| names(model, prefix)).collect();
    Ok((names, Draws { chains: draws.chains, columns, statistics: draws.statistics.clone() }))
}
