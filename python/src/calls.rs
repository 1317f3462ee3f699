//! Calls that compile a program for just one job, and so compile no more than that needs.

use std::path::PathBuf;
use std::sync::Arc;

use gpu_hmc::error::Result;
use gpu_hmc::internals::data::Data;
use gpu_hmc::internals::stan::Program;
use gpu_hmc::model::{self, Model, Options};
use gpu_hmc::run::{self, BoundsChoice, Settings};
use gpu_hmc::{Error, internals};
use pyo3::prelude::*;

use crate::convert::{self, raise};
use crate::fit::Fit;
use crate::request::{Job, Request};
use crate::threads::{Mailbox, observed};

/// What came of a job: its fit, and the exception that ended it early. At least one is present.
pub type Outcome = (Option<Fit>, Option<PyErr>);

/// A program, as `gpu_hmc._model.source` passes it.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Source {
    /// The program's text if `is_code`, and otherwise a built-in name or a path.
    source: String,
    is_code: bool,
    include_paths: Vec<PathBuf>,
}

impl Source {
    fn read(&self) -> Result<(String, Arc<Program>)> {
        let (name, program) = match self.is_code {
            true => ("model".into(), Program::parse("model.stan", &self.source, &self.include_paths)?),
            false => model::read_program(&self.source, &self.include_paths)?,
        };
        Ok((name, program.into()))
    }

    /// Without data, a built-in model has its own.
    pub fn compile(&self, data: Option<Data>, options: Options, variables: &[String]) -> Result<Model> {
        let (name, program) = self.read()?;
        let data = data.map_or_else(|| internals::read_data(&self.source, None), Ok)?;
        Model::compile_only(&name, program, data, options, variables)
    }
}

/// How a model is compiled for a job.
pub fn options(job: &Job, seed: u64) -> Options {
    Options { seed, view: job.view(), keep_bounds: job.settings.bounds != BoundsChoice::Transform }
}

/// Does work that reports to a listener.
pub fn watched(
    listener: &Bound<PyAny>,
    job: &Job,
    work: impl FnOnce(&Mailbox) -> Result<gpu_hmc::Fit> + Send,
) -> PyResult<Outcome> {
    match observed(listener, job.threads, work) {
        (Err(error), None) => Err(raise(error)),
        (fit, exception) => Ok((fit.ok().map(Fit), exception)),
    }
}

fn seeded(mut job: Job) -> (Job, u64) {
    let seed = job.settings.seed_or_random();
    job.settings.seed = Some(seed);
    (job, seed)
}

/// Compiles a program with the job's own seed, and runs the job.
#[pyfunction]
pub fn call(source: Source, data: Option<Bound<PyAny>>, request: Request, listener: Bound<PyAny>) -> PyResult<Outcome> {
    let data = data.as_ref().map(convert::data).transpose()?;
    let (job, seed) = seeded(request.into_job()?);
    watched(&listener, &job, |mut mailbox| {
        let model = source.compile(data, options(&job, seed), &job.settings.variables)?;
        mailbox.relay(model.instance().printed());
        job.run(&model, &mut mailbox)
    })
}

/// Samples a program with each data set, and gives each one's fit or error.
#[pyfunction]
pub fn sample_each(
    source: Source,
    datasets: Vec<Bound<PyAny>>,
    request: Request,
    listener: Bound<PyAny>,
) -> PyResult<(Vec<Outcome>, Option<PyErr>)> {
    let datasets = datasets.iter().map(convert::data).collect::<PyResult<Vec<_>>>()?;
    let (job, first_seed) = seeded(request.into_job()?);
    let (outcomes, exception) = observed(&listener, job.threads, |mut mailbox| {
        job.settings.validate().map_err(Error::Settings)?;
        let (name, program) = source.read()?;
        let names = Vec::from_iter((0..datasets.len()).map(|index| index.to_string()));
        let targets = job.settings.output.as_ref().map(|folder| folder.for_each(&names)).transpose()?;
        let prepare = |index: usize| {
            let seed = first_seed.wrapping_add(index as u64);
            let model = Model::compile_only(
                &name,
                program.clone(),
                datasets[index].clone(),
                options(&job, seed),
                &job.settings.variables,
            )?;
            let output = targets.as_ref().map(|targets| targets[index].clone());
            let settings = Settings { seed: Some(seed), output, ..job.settings_for(&model)? };
            Ok((model, settings))
        };
        let mut outcomes = Vec::new();
        run::sample_each(
            datasets.len(),
            job.settings.max_seconds,
            prepare,
            |index, fit| outcomes.push((index, fit)),
            &mut mailbox,
        )?;
        outcomes.sort_by_key(|(index, _)| *index);
        Ok(outcomes)
    });
    let outcome = |(_, fit): (usize, Result<_>)| {
        fit.map_or_else(|error| (None, Some(raise(error))), |fit| (Some(Fit(fit)), None))
    };
    Ok((outcomes.map_err(raise)?.into_iter().map(outcome).collect(), exception))
}
