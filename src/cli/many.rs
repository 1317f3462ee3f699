//! Sampling one program with each of many data files.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::arguments::{ModelFiles, Sample};
use super::files::initial_values;
use super::progress::Watcher;
use super::sample::other_inputs;
use super::{Status, terminal};
use crate::data::Data;
use crate::error::{Error, Result};
use crate::fit::Fit;
use crate::model::{Model, Options, read_program};
use crate::output::{self, Rows};
use crate::run::{self, Settings};

/// What is kept of one run once its draws are let go.
struct Outcome {
    status: Status,
    /// Its JSON document, or else its verdict.
    shown: String,
    /// Its notes and problems, or its error.
    details: String,
}

/// The data set in place `i`, from 0, gets the seed plus `i`.
pub(super) fn run(files: &ModelFiles, options: &Sample, settings: &Settings) -> Result<Status> {
    let (name, program) = read_program(&files.model, &files.include_paths)?;
    let program = Arc::new(program);
    // A mistyped name is found before any work is done.
    files.data.iter().try_for_each(|path| path.metadata().map(drop).map_err(Error::reading(path)))?;
    let stems =
        Vec::from_iter(files.data.iter().map(|path| path.file_stem().unwrap_or_default().to_string_lossy().into()));
    let targets =
        options.keep.target(options.show.force, false).map_or(Ok(Vec::new()), |folder| folder.for_each(&stems))?;
    let prepare = |index: usize| {
        let seed = settings.seed.unwrap_or_default().wrapping_add(index as u64);
        let how = Options { seed, keep_bounds: settings.keeps_bounds(), ..Options::default() };
        let model =
            Model::compile_only(&name, program.clone(), Data::read(&files.data[index])?, how, &settings.variables)?;
        terminal::relay(model.instance().printed());
        let init = initial_values(&model, &options.init)?.unwrap_or_else(|| settings.init.clone());
        let output = targets.get(index).cloned();
        files.spare(&model, &other_inputs(options), output.as_ref(), &options.show)?;
        Ok((model, Settings { seed: Some(seed), init, output, ..settings.clone() }))
    };
    let mut outcomes = Vec::new();
    let receive = |index: usize, result| outcomes.push((index, Outcome::of(result, &files.data[index], options)));
    run::sample_each(files.data.len(), settings.max_seconds, prepare, receive, &mut Watcher::start(options.quiet))?;
    outcomes.sort_by_key(|(index, _)| *index);
    let outcomes = Vec::from_iter(outcomes.into_iter().map(|(_, outcome)| outcome));

    let count = |status: Status| outcomes.iter().filter(|outcome| outcome.status as u8 == status as u8).count();
    let trusted = count(Status::Success);
    outcomes.iter().for_each(|outcome| terminal::relay(&outcome.details));
    let shown = Vec::from_iter(outcomes.iter().map(|outcome| &outcome.shown[..]));
    terminal::print(&match options.show.json {
        true => format!("{{\"converged\":{},\"fits\":[{}]}}\n", trusted == outcomes.len(), shown.join(",")),
        false => format!(
            "{}\n{trusted} of {} fits can be trusted; seeds from {}.\n",
            shown.join("\n"),
            outcomes.len(),
            settings.seed.unwrap_or_default()
        ),
    })?;
    Ok([Status::Interrupted, Status::Failure, Status::Untrusted]
        .into_iter()
        .find(|&status| count(status) > 0)
        .unwrap_or(Status::Success))
}

impl Outcome {
    fn of(result: Result<Fit>, data: &Path, options: &Sample) -> Self {
        let name = data.display().to_string();
        let status = match &result {
            Ok(fit) if fit.record.interrupted => Status::Interrupted,
            Ok(fit) if fit.converged() => Status::Success,
            Ok(_) => Status::Untrusted,
            Err(Error::Interrupted) => Status::Interrupted,
            Err(_) => Status::Failure,
        };
        let details = match &result {
            Ok(fit) => {
                let label = |fatal| if fatal { "problem" } else { "warning" };
                let notes = fit.record.notes.iter().filter(|_| !options.quiet).map(|note| ("note", note));
                let problems = fit.problems.iter().map(|problem| (label(problem.fatal), &problem.message));
                notes.chain(problems).map(|(label, message)| format!("{label}: {name}: {message}\n")).collect()
            }
            Err(error) => format!("error: {name}: {error}\n"),
        };
        let shown = match (result, options.show.json) {
            (Ok(fit), true) => output::json(&fit).replacen('{', &format!("{{\"data\":{},", Value::from(name)), 1),
            (Ok(fit), false) if options.show.all => {
                format!("{}{name}: {}\n", output::table(&fit, Rows::All), output::verdict(&fit))
            }
            (Ok(fit), false) => format!("{name}: {}", output::verdict(&fit)),
            (Err(error), true) => json!({"data": name, "converged": false, "error": error.to_string()}).to_string(),
            (Err(_), false) => format!("{name}: No result."),
        };
        Self { status, shown, details }
    }
}
