//! The result of a run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gpu_hmc::fit;
use gpu_hmc::output::{self, ElementType};
use gpu_hmc::run::Settings;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::convert::{memory, overlaid};
use crate::threads::detached;

/// A shape, and elements with the last index running fastest.
type Array<'py> = (Vec<usize>, Bound<'py, PyByteArray>);

/// An array's group in ArviZ, its name, its dimensions' names, NumPy's name for its type, whether it is
/// thinned, and its elements.
type Grouped<'py> = (&'static str, String, Vec<String>, &'static str, bool, Array<'py>);

#[pyclass(frozen, module = "gpu_hmc._core")]
pub struct Fit(pub fit::Fit);

fn array(py: Python<'_>, array: fit::Array) -> Array<'_> {
    (array.shape, memory(py, &array.values))
}

#[pymethods]
impl Fit {
    #[staticmethod]
    fn read(py: Python, paths: Vec<PathBuf>) -> PyResult<Self> {
        detached(py, 0, || output::read(&paths, Settings::default().memory)).map(Self)
    }

    #[staticmethod]
    fn combine(py: Python, fits: Vec<Bound<Self>>) -> PyResult<Self> {
        let fits: Vec<_> = fits.iter().map(|fit| &fit.get().0).collect();
        detached(py, 0, || fit::Fit::combine(&fits)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        detached(py, 0, || fit::Fit::from_bytes(bytes)).map(Self)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        detached(py, 0, || Ok(self.0.to_bytes()))
    }

    #[getter]
    fn converged(&self) -> bool {
        self.0.converged()
    }

    #[getter]
    fn problems(&self) -> Vec<(&str, bool, &str)> {
        self.0.problems.iter().map(|problem| (&*problem.kind, problem.fatal, &*problem.message)).collect()
    }

    #[getter]
    fn log_evidence(&self) -> Option<(f64, f64)> {
        self.0.record.log_evidence.map(|found| (found.estimate, found.mcse))
    }

    #[getter]
    fn method(&self) -> String {
        self.0.source.method.name()
    }

    #[getter]
    fn pareto_k(&self) -> Option<f64> {
        self.0.record.approximation.as_ref().map(|found| found.pareto_k)
    }

    /// The coords and dims, as JSON.
    #[getter]
    fn labels(&self) -> String {
        serde_json::json!(self.0.source.labels).to_string()
    }

    #[getter]
    fn variables(&self) -> Vec<String> {
        self.0.variables().into_iter().map(|variable| variable.name).collect()
    }

    #[getter]
    fn superchains(&self) -> Vec<usize> {
        self.0.record.superchains.iter().map(|&superchain| superchain as usize).collect()
    }

    /// The variables that are thinned, with the chains and the draws that they have.
    #[getter]
    fn thinned(&self) -> Option<(Vec<String>, Vec<usize>, Vec<usize>)> {
        let fit::Fit { draws, thinned, .. } = &self.0;
        let thinned = thinned.as_ref()?;
        let variables = self.0.variables().into_iter().filter(|variable| variable.columns[0] >= draws.columns.len());
        let indices = (0..draws.len()).step_by(thinned.every).collect();
        Some((variables.map(|variable| variable.name).collect(), thinned.chains.clone(), indices))
    }

    fn get<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Array<'py>>> {
        Ok(detached(py, 1, || Ok(self.0.get(name)))?.map(|found| array(py, found)))
    }

    /// Whether a variable or a column is declared `int`.
    fn is_integer(&self, name: &str) -> bool {
        let variable = self.0.variables().into_iter().find(|variable| variable.name == name);
        let columns = &self.0.source.columns;
        let column = variable
            .map_or_else(|| columns.iter().find(|column| column.name == name), |found| columns.get(found.columns[0]));
        column.is_some_and(|column| column.integer)
    }

    /// `labels` has the fields of the coords and dims, as JSON.
    fn groups<'py>(&self, py: Python<'py>, labels: BTreeMap<String, String>) -> PyResult<Vec<Grouped<'py>>> {
        let convert = |grouped: output::Grouped| {
            let kind = match grouped.kind {
                ElementType::Real => "float64",
                ElementType::Integer => "int64",
                ElementType::Boolean => "bool",
            };
            (grouped.group, grouped.name, grouped.dimensions, kind, grouped.thinned, array(py, grouped.array))
        };
        let arrange = || {
            let labels = overlaid(fit::Labels::default(), &labels)?;
            output::check_labels(&self.0.source, &labels).map(|()| output::labelled_groups(&self.0, &labels))
        };
        Ok(detached(py, 0, arrange)?.into_iter().map(convert).collect())
    }

    fn json(&self, py: Python) -> PyResult<String> {
        detached(py, 0, || Ok(output::json(&self.0)))
    }

    fn report(&self, py: Python, path: PathBuf) -> PyResult<()> {
        detached(py, 0, || output::save_report(&self.0, &path))
    }

    fn table(&self, py: Python) -> PyResult<String> {
        detached(py, 0, || Ok(self.0.to_string()))
    }
}
