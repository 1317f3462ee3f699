//! A compiled model.

use gpu_hmc::error::Error;
use gpu_hmc::fit::{Role, Variable};
use gpu_hmc::internals::data::Data;
use gpu_hmc::internals::exec::{Device, Precision};
use gpu_hmc::internals::stan::{Program, Sources};
use gpu_hmc::model::{self, Options};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::calls::{self, Outcome, Source};
use crate::convert::{self, memory, raise};
use crate::request::Request;
use crate::threads::detached;

/// Fewer points than this are not worth a second thread.
const POINTS_FOR_THREADS: usize = 256;

type Memory<'py> = Bound<'py, PyByteArray>;
/// A variable's name and shape, whether it is an int, and its elements, each at every point.
type Constrained<'py> = (String, Vec<usize>, bool, Memory<'py>);

#[pyclass(frozen, module = "gpu_hmc._core")]
pub struct Model(model::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, source: Source, data: Option<Bound<PyAny>>, seed: u64) -> PyResult<Self> {
        let data = data.as_ref().map(convert::data).transpose()?;
        detached(py, 0, || source.compile(data, Options { seed, ..Options::default() }, &[])).map(Self)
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

    /// The variables at `count` points, laid out `[coordinate][point]`. With a seed, the generated quantities too.
    fn constrain<'py>(
        &self,
        py: Python<'py>,
        points: PyBuffer<f64>,
        count: usize,
        seed: Option<u64>,
    ) -> PyResult<Vec<Constrained<'py>>> {
        let points = points.to_vec(py)?;
        let keys = Vec::from_iter((0..count).map(|point| gpu_hmc::internals::key(seed.unwrap_or(0), point)));
        let last = if seed.is_some() { Role::Generated } else { Role::Transformed };
        let values = detached(py, usize::from(count < POINTS_FOR_THREADS), || self.0.outputs(&points, &keys, last))?;
        let columns = &self.0.columns()[..values.len()];
        let convert = |Variable { name, shape, columns: members }| {
            let elements = Vec::from_iter(members.iter().flat_map(|&column| values[column].iter().copied()));
            (name, shape, columns[members[0]].integer, memory(py, &elements))
        };
        Ok(Variable::group(columns).into_iter().map(convert).collect())
    }

    /// Runs a method, on other data if there are any.
    fn run(&self, data: Option<Bound<PyAny>>, request: Request, listener: Bound<PyAny>) -> PyResult<Outcome> {
        let data = data.as_ref().map(convert::data).transpose()?;
        let job = request.into_job()?;
        calls::watched(&listener, &job, |mut mailbox| {
            let remake =
                |data| self.0.remade(data, calls::options(&job, self.0.options().seed), &job.settings.variables);
            let remade = data.map(remake).transpose()?;
            job.run(remade.as_ref().unwrap_or(&self.0), &mut mailbox)
        })
    }
}
