//! A compiled model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gpu_hmc::error::Error;
use gpu_hmc::internals::data::Data;
use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::internals::stan::{Program, Sources};
use gpu_hmc::model::{self, Options};
use gpu_hmc::output::Target;
use gpu_hmc::run::{self, Init, MetricChoice};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::convert::{self, memory, raise};
use crate::fit::Fit;
use crate::threads::{detached, observed};

/// Fewer points than this are not worth a second thread.
const POINTS_FOR_THREADS: usize = 256;

type Memory<'py> = Bound<'py, PyByteArray>;

#[pyclass(frozen, module = "gpu_hmc._core")]
pub struct Model(model::Model);

/// The options of a run, as `gpu_hmc.Model.sample` passes them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Request<'py> {
    settings: BTreeMap<String, String>,
    device: String,
    metric_name: Option<String>,
    metric: Option<Bound<'py, PyAny>>,
    starts: Vec<Bound<'py, PyAny>>,
    output: Option<PathBuf>,
    force: bool,
    threads: usize,
}

#[pymethods]
impl Model {
    /// `source` is the program's text if `is_code`, and otherwise a built-in name or a path.
    #[new]
    fn new(
        py: Python,
        source: &str,
        is_code: bool,
        data: Option<Bound<PyAny>>,
        include_paths: Vec<PathBuf>,
        seed: u64,
    ) -> PyResult<Self> {
        let data = data.as_ref().map(convert::data).transpose()?;
        let options = Options { seed, ..Options::default() };
        let compile = || {
            let (name, program) = match (is_code, &data) {
                (true, _) => ("model".into(), Program::parse("model.stan", source, &include_paths)?),
                (false, Some(_)) => model::read_program(source, &include_paths)?,
                (false, None) => return model::Model::load(source, None, &include_paths, options),
            };
            model::Model::compile(&name, program, data.unwrap_or_default(), options)
        };
        detached(py, 0, compile).map(Self)
    }

    /// All that is needed to compile the model again, with no files.
    fn to_json(&self, py: Python) -> PyResult<String> {
        let state = (self.0.name(), &self.0.instance().program().sources, self.0.data(), self.0.options().seed);
        py.detach(|| serde_json::to_string(&state)).map_err(|error| raise(Error::Store(error.to_string().into())))
    }

    #[staticmethod]
    fn from_json(py: Python, text: &str) -> PyResult<Self> {
        detached(py, 0, || {
            let (name, sources, data, seed): (String, Sources, Data, u64) = serde_json::from_str(text)
                .map_err(|error| Error::Store(format!("this is not a pickled model: {error}").into()))?;
            let program = Program::from_sources(sources)?;
            model::Model::compile(&name, program, data, Options { seed, ..Options::default() }).map(Self)
        })
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn printed(&self) -> &str {
        self.0.instance().printed()
    }

    #[getter]
    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    #[getter]
    fn discrete(&self) -> usize {
        self.0.discrete()
    }

    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.0.columns().iter().map(|column| column.name.as_str()).collect()
    }

    /// The log densities and gradients at `count` points. Points and gradients are laid out `[coordinate][point]`.
    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        points: PyBuffer<f64>,
        count: usize,
    ) -> PyResult<(Memory<'py>, Memory<'py>)> {
        let points = points.to_vec(py)?;
        let threads = usize::from(count < POINTS_FOR_THREADS);
        let found = detached(py, threads, || self.0.evaluate(&Device::cpu(), Precision::F64, &points, count))?;
        Ok((memory(py, &found.log_density), memory(py, &found.gradient)))
    }

    fn unconstrain(&self, py: Python, values: Bound<PyAny>) -> PyResult<Vec<f64>> {
        let values = convert::data(&values)?;
        let missing = vec![f64::NAN; self.0.dimension() + self.0.discrete()];
        detached(py, 1, || self.0.instance().unconstrain(&values, &missing))
    }

    /// The fit, and the exception that ended the run early. At least one is present.
    fn sample(&self, request: Request, listener: Bound<PyAny>) -> PyResult<(Option<Fit>, Option<PyErr>)> {
        let mut settings = convert::settings(&request.settings).map_err(raise)?;
        settings.device =
            request.device.parse().map_err(|reason| raise(Error::Settings(format!("device: {reason}"))))?;
        settings.output = request.output.map(|path| Target { force: request.force, ..Target::new(path) });
        settings.metric = match (request.metric, request.metric_name) {
            (Some(given), _) => MetricChoice::from_data(&convert::data(&given)?),
            (None, name) => MetricChoice::named(name.as_deref().unwrap_or("auto")),
        }
        .map_err(raise)?;
        let starts = request.starts.iter().map(convert::data).collect::<PyResult<Vec<_>>>()?;

        let outcome = observed(&listener, request.threads, |mut mailbox| {
            // Initial values are unconstrained by the model that will be sampled.
            let bounded = settings.recompile(&self.0)?;
            let model = bounded.as_ref().unwrap_or(&self.0);
            if !starts.is_empty() {
                settings.init = Init::from_data(model, &starts)?;
            }
            run::sample(model, &settings, &mut mailbox).map(Fit)
        });
        match outcome {
            (Err(error), None) => Err(raise(error)),
            (fit, exception) => Ok((fit.ok(), exception)),
        }
    }
}
