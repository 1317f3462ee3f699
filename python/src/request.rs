//! The options of a call, as `gpu_hmc._options.request` passes them, and what they come to for a model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gpu_hmc::error::{Error, Result};
use gpu_hmc::fit::{Fit, Method};
use gpu_hmc::internals::data::Data;
use gpu_hmc::methods::{self, Common, Earlier, Generate, Laplace, Optimize, Pathfinder, Variational};
use gpu_hmc::model::{Model, View};
use gpu_hmc::output::{self, Format, Target};
use gpu_hmc::run::{self, Init, MetricChoice, Observer, Settings};
use pyo3::prelude::*;

use crate::convert::{self, overlaid, raise};
use crate::fit;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request<'py> {
    method: String,
    /// The fields of a sampler's settings, and those of another method's own.
    settings: BTreeMap<String, String>,
    own: BTreeMap<String, String>,
    device: Option<String>,
    metric_name: Option<String>,
    metric: Option<Bound<'py, PyAny>>,
    starts: Vec<Bound<'py, PyAny>>,
    /// What `generate` starts from, or the mode of `laplace`.
    earlier: Vec<Bound<'py, PyAny>>,
    output: Option<PathBuf>,
    format: Option<String>,
    force: bool,
    resume: bool,
    threads: usize,
}

/// Where values of the parameters come from.
enum Values {
    Data(Data),
    Fit(Py<fit::Fit>),
    File(PathBuf),
}

impl Values {
    fn extract(given: &Bound<PyAny>) -> PyResult<Self> {
        Ok(match (given.extract(), given.extract()) {
            (Ok(fit), _) => Self::Fit(fit),
            (_, Ok(path)) => Self::File(path),
            _ => Self::Data(convert::data(given)?),
        })
    }

    fn read(&self, model: &Model) -> Result<Vec<Data>> {
        match self {
            Self::Data(data) => Ok(vec![data.clone()]),
            Self::Fit(fit) => methods::last_values(model, Earlier::Fit(&fit.get().0)),
            Self::File(path) if output::is_result(path) => {
                methods::last_values(model, Earlier::Files(std::slice::from_ref(path)))
            }
            Self::File(path) => Ok(vec![Data::read(path)?]),
        }
    }
}

/// A request that no longer needs the interpreter's lock.
pub struct Job {
    method: Method,
    pub settings: Settings,
    own: BTreeMap<String, String>,
    starts: Vec<Values>,
    earlier: Vec<Values>,
    pub threads: usize,
}

fn named<T: serde::de::DeserializeOwned>(option: &str, name: &str) -> Result<T> {
    serde_json::from_value(name.into()).map_err(|error| Error::Settings(format!("{option}: {error}")))
}

impl Request<'_> {
    pub fn into_job(self) -> PyResult<Job> {
        let metric = self.metric.as_ref().map(convert::data).transpose()?;
        let values = |given: &[Bound<PyAny>]| given.iter().map(Values::extract).collect::<PyResult<_>>();
        Ok(Job {
            method: named("method", &self.method).map_err(raise)?,
            settings: self.settings(metric).map_err(raise)?,
            starts: values(&self.starts)?,
            earlier: values(&self.earlier)?,
            own: self.own,
            threads: self.threads,
        })
    }

    fn settings(&self, metric: Option<Data>) -> Result<Settings> {
        let Self { force, resume, .. } = *self;
        let mut base = match &self.output {
            Some(path) if resume => Settings::stored(path)?,
            None if resume => return Err(Error::Settings("resume needs the output of the run to continue".into())),
            _ => Settings::default(),
        };
        if ["target_ess", "target_rhat"].iter().any(|&target| self.settings.contains_key(target)) {
            base.draws = None;
        }
        let mut settings = overlaid(base, &self.settings)?;
        if let Some(device) = &self.device {
            settings.device = device.parse().map_err(|reason| Error::Settings(format!("device: {reason}")))?;
        }
        settings.metric = match (metric, &self.metric_name) {
            (Some(given), _) => MetricChoice::from_data(&given)?,
            (None, Some(name)) => MetricChoice::named(name)?,
            (None, None) => settings.metric,
        };
        let format: Option<Format> =
            self.format.as_ref().filter(|_| !resume).map(|name| named("format", name)).transpose()?;
        let target =
            |path: PathBuf| Target { format: format.unwrap_or_else(|| Format::of(&path)), path, force, resume };
        Ok(Settings { output: self.output.clone().map(target), ..settings })
    }
}

impl Job {
    /// The view of a model that the method needs.
    pub fn view(&self) -> View {
        let jacobian = self.own.get("jacobian").map(|text| text == "true");
        match self.method {
            Method::Generate => View::GivenDraws,
            Method::Optimize => View::Optimum { jacobian: jacobian.unwrap_or(Optimize::default().jacobian) },
            Method::Laplace => methods::view(jacobian.unwrap_or(Laplace::default().jacobian)),
            _ => View::Posterior,
        }
    }

    fn init(model: &Model, values: &[Values]) -> Result<Option<Init>> {
        let read = values.iter().map(|values| values.read(model)).collect::<Result<Vec<_>>>()?;
        (!values.is_empty()).then(|| Init::from_data(model, &read.concat())).transpose()
    }

    /// The settings, with initial values that are unconstrained by this model.
    pub fn settings_for(&self, model: &Model) -> Result<Settings> {
        let init = Self::init(model, &self.starts)?.unwrap_or_else(|| self.settings.init.clone());
        Ok(Settings { init, ..self.settings.clone() })
    }

    pub fn run(&self, model: &Model, observer: &mut dyn Observer) -> Result<Fit> {
        let common = || self.settings_for(model).map(Common::of);
        let own = &self.own;
        match self.method {
            Method::Sample | Method::FixedParam => {
                let bounded = self.settings.recompile(model)?;
                let model = bounded.as_ref().unwrap_or(model);
                run::sample(model, &self.settings_for(model)?, observer)
            }
            Method::Generate => self.generate(model, &Generate { common: common()?, every_row: false }, observer),
            Method::Optimize => {
                let settings = Optimize { common: common()?, ..overlaid(Optimize::default(), own)? };
                Ok(methods::optimize(model, &settings, observer)?.fit)
            }
            Method::Laplace => {
                let mode = Self::init(model, &self.earlier)?.as_ref().map(methods::mode_of).transpose()?;
                methods::laplace(
                    model,
                    &Laplace { common: common()?, mode, ..overlaid(Laplace::default(), own)? },
                    observer,
                )
            }
            Method::Pathfinder => methods::pathfinder(
                model,
                &Pathfinder { common: common()?, ..overlaid(Pathfinder::default(), own)? },
                observer,
            ),
            Method::Variational => methods::variational(
                model,
                &Variational { common: common()?, ..overlaid(Variational::default(), own)? },
                observer,
            ),
        }
    }

    fn generate(&self, model: &Model, settings: &Generate, observer: &mut dyn Observer) -> Result<Fit> {
        if let [Values::Fit(fit)] = &self.earlier[..] {
            return methods::generate(model, Earlier::Fit(&fit.get().0), settings, observer);
        }
        let path = |values: &Values| if let Values::File(path) = values { Some(path.clone()) } else { None };
        let paths: Option<Vec<PathBuf>> = self.earlier.iter().map(path).collect();
        let paths = paths.ok_or_else(|| Error::Settings("fit must be one Fit, or the paths of stored ones".into()))?;
        methods::generate(model, Earlier::Files(&paths), settings, observer)
    }
}
