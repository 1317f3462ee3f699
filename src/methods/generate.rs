//! The generated quantities of a program, at the draws of an earlier result.

use rustc_hash::FxHashMap;

use super::{Earlier, Generate, conduct};
use crate::approximate::Landscape;
use crate::data::{Data, Value};
use crate::draws::{Column, Draws, Role, Statistic, Variable};
use crate::error::{Error, Explanation, Result};
use crate::fit::{Approximation, Fit, Method, Problem, Record};
use crate::model::{Model, Options, View, column};
use crate::output::Stream;
use crate::run::{Observer, Outlet, Settings};
use crate::stan::ast::declarations;
use crate::verdict::Kind;
use crate::verdict::methods::Shortcoming;

/// Runs a model's transformed parameters and generated quantities at each draw of an earlier result, a block at a time.
///
/// The program and its data may be other than those that were fitted. Each of its parameters must be among the result's
/// variables, with the same shape. The chains, the order of the draws and the verdict carry over.
pub fn generate(model: &Model, earlier: Earlier, settings: &Generate, observer: &mut dyn Observer) -> Result<Fit> {
    let common = &settings.common;
    let mut stream = Stream::open(earlier, common.memory, settings.every_row)?;
    if let Some(target) = &common.output {
        target.spare(model.name(), &stream.files)?;
    }
    // The parameters were fitted to those random numbers.
    let seed = stream.source.data_seed.filter(|_| model.instance().has_random_data).unwrap_or(model.options().seed);
    let reseeded = model.suited(Options { seed, view: View::GivenDraws, keep_bounds: false }, &common.variables)?;
    conduct(
        Method::Generate,
        reseeded.as_ref().unwrap_or(model),
        View::GivenDraws,
        common,
        observer,
        |model, session| {
            let sources = matching(model, &stream.source.columns)?;
            let (mut outlet, _) = Outlet::open(model, Method::Generate, session)?;
            let mut landscape = session.landscape_for_outputs(model)?;
            let mut record = carried_over(&stream, session.record(model, &stream.record.sampler, settings));
            let has_transitions = matches!(stream.source.method, Method::Sample | Method::Generate);
            let whole = stream.draws;
            outlet.pour(&mut record, whole, |draws| {
                let mut block = stream.next(draws.len(), &sources)?;
                if !has_transitions {
                    block.statistics[Statistic::LogDensity as usize + 1..]
                        .iter_mut()
                        .for_each(|statistic| statistic.fill(0.0));
                }
                check_draws(&mut landscape, &block, draws.start).map(|()| block)
            })?;
            let mut problems =
                Vec::from_iter(std::mem::take(&mut stream.problems).into_iter().filter(concerns_the_draws));
            problems
                .extend((outlet.done < whole).then(|| Shortcoming::CutShort { done: outlet.done, whole }.problem()));
            outlet.finish(record, problems)
        },
    )
}

/// The earlier record's account of its chains, in the record of this run.
fn carried_over(stream: &Stream, own: Record) -> Record {
    let Record {
        superchains, warmup, thin, max_depth, step_size, accept_rate, divergences, modes, approximation, ..
    } = stream.record.clone();
    let approximation = approximation.map(|found| Approximation { centre: Vec::new(), ..found });
    Record {
        chains: stream.chains,
        superchains,
        warmup,
        thin,
        max_depth,
        step_size,
        accept_rate,
        divergences,
        modes,
        approximation,
        ..own
    }
}

/// The earlier evidence and generated quantities are no part of this result.
fn concerns_the_draws(problem: &Problem) -> bool {
    problem.fatal || [Kind::NotFinite, Kind::Evidence].iter().all(|kind| kind.name() != problem.kind)
}

fn by_variable(columns: &[Column]) -> FxHashMap<&str, Vec<Column>> {
    let mut variables = FxHashMap::<_, Vec<_>>::default();
    columns.iter().for_each(|column| variables.entry(column.variable()).or_default().push(column.clone()));
    variables
}

/// For each of the model's coordinates, the earlier column of the same name.
fn matching(model: &Model, earlier: &[Column]) -> Result<Vec<usize>> {
    let places: FxHashMap<&str, usize> = earlier.iter().map(|column| &column.name[..]).zip(0..).collect();
    let wanted = by_variable(&model.columns()[..model.columns_up_to(Role::Parameter)]);
    let found = by_variable(earlier);
    let mismatch = |name: &str| {
        let [wanted, found] = [&wanted, &found].map(|variables| variables.get(name).map_or(&[][..], Vec::as_slice));
        match found.len() {
            count if count == wanted.len() && wanted.iter().all(|column| places.contains_key(&column.name[..])) => None,
            0 => Some(format!("`{name}` is not in the fit")),
            _ => Some(format!("`{name}` has {} in the program, but {} in the fit", shape(wanted), shape(found))),
        }
    };
    let mismatches = Vec::from_iter(
        declarations(&model.instance().program().parameters).filter_map(|declared| mismatch(&declared.name)),
    );
    if !mismatches.is_empty() {
        let mut explanation: Box<Explanation> =
            format!("the fit does not match the program's parameters: {}", mismatches.join("; ")).into();
        explanation.help =
            Some("declare the parameters as they were fitted, and give new data sizes of their own".into());
        return Err(Error::Data(explanation));
    }
    Ok(model
        .instance()
        .coordinates()
        .iter()
        .map(|coordinate| places[&model.columns()[coordinate.column].name[..]])
        .collect())
}

/// The shape of one variable's columns, in words.
fn shape(columns: &[Column]) -> String {
    match &Variable::group(columns)[..] {
        [Variable { shape, name, .. }] if shape.is_empty() && !name.contains('[') => "no dimensions".into(),
        [Variable { shape, .. }] if !shape.is_empty() => format!("shape {shape:?}"),
        _ => format!("{} elements", columns.len()),
    }
}

/// Fails if a draw breaks the declaration of a parameter or of a transformed one. The block starts at draw `first`.
fn check_draws(landscape: &mut Landscape, block: &Draws, first: usize) -> Result<()> {
    let model = landscape.model;
    let count = block.len() * block.chains;
    let positions = block.columns.concat();
    let points = Vec::from_iter((0..count).map(|at| column(&positions, count, at)));
    let opening = |at: usize| {
        format!("in draw {} of chain {} of the fit, ", first + at / block.chains + 1, at % block.chains + 1)
    };
    for (values, int) in block.columns.iter().zip(model.instance().coordinates()).skip(model.dimension()) {
        if let Some(at) = values.iter().position(|x| x.fract() != 0.0 || !(int.lower..=int.upper).contains(x)) {
            let name = &model.columns()[int.column].name;
            let fault = format!("`{name}` is {}, but must be an int from {} to {}", values[at], int.lower, int.upper);
            return Err(Error::Data((opening(at) + &fault).into()));
        }
    }
    for (at, _) in landscape.levels(&points, true)?.iter().enumerate().filter(|(_, level)| !level.is_finite()) {
        if let Err(objection) = model.instance().evaluate(&points[at]).log_density {
            return Err(Error::Data(objection.explanation.after(&opening(at))));
        }
    }
    Ok(())
}

/// The values of a model's parameters at the last draw of each chain of an earlier result, as initial values. A result
/// without chains gives its last few draws, or its optimum. Parameters that it lacks are left out.
#[doc(hidden)]
pub fn last_values(model: &Model, earlier: Earlier) -> Result<Vec<Data>> {
    /// As many as a run usually has chains.
    const LAST_DRAWS: usize = 64;
    let stream = Stream::open(earlier, Settings::default().memory, false)?;
    let parameters =
        Vec::from_iter(declarations(&model.instance().program().parameters).map(|declared| declared.name.clone()));
    let is_wanted = |(_, column): &(usize, &Column)| parameters.iter().any(|name| name == column.variable());
    let (places, columns): (Vec<usize>, Vec<Column>) =
        stream.source.columns.iter().enumerate().filter(is_wanted).map(|(at, column)| (at, column.clone())).unzip();
    let count = if stream.source.method.is_approximation() { LAST_DRAWS.min(stream.draws) } else { 1 };
    let last = stream.last(count, &places)?;
    let variables = Variable::group(&columns);
    let values = |at: usize| {
        let mut data = Data::default();
        for Variable { name, shape, columns } in &variables {
            data.insert(
                name,
                Value::array(shape.clone(), columns.iter().map(|&column| last.columns[column][at]).collect()),
            );
        }
        data
    };
    Ok((0..count * last.chains).map(values).collect())
}
