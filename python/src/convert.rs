//! Errors, data, settings and arrays, on their way between the languages.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use gpu_hmc::error::{Error, Result};
use gpu_hmc::internals::data::{Data, Value};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict, PyList, PyString};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The exception of `gpu_hmc.errors` for an error, with the command line's message.
pub fn raise(error: Error) -> PyErr {
    let class = match error {
        Error::Program(_) => "ProgramError",
        Error::Data(_) => "DataError",
        Error::Settings(_) => "SettingsError",
        Error::Device(_) => "DeviceError",
        Error::Sampling(_) | Error::Interrupted => "SamplingError",
        Error::Store(_) | Error::File { .. } => "StoreError",
    };
    let exception = |py: Python| -> PyResult<PyErr> {
        let exception = py.import("gpu_hmc.errors")?.call_method1(class, (error.to_string(),))?;
        if let Some(place) = error.explanation().and_then(|explanation| explanation.place.as_ref()) {
            exception.setattr("file", &place.file)?;
            exception.setattr("line", place.line)?;
            exception.setattr("column", place.column)?;
        }
        let exception = PyErr::from_value(exception);
        if let Some(cause) = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<io::Error>()) {
            exception.set_cause(py, Some(io::Error::new(cause.kind(), cause.to_string()).into()));
        }
        Ok(exception)
    };
    Python::attach(exception).unwrap_or_else(|failure| failure)
}

/// A data file, or the variables that `gpu_hmc._data.prepare` made.
pub fn data(given: &Bound<PyAny>) -> PyResult<Data> {
    let Ok(variables) = given.cast::<PyDict>() else {
        let path: PathBuf = given.extract()?;
        return given.py().detach(|| Data::read(&path)).map_err(|error| raise(error.into()));
    };
    let mut data = Data::default();
    fields(variables)?.into_iter().for_each(|(name, value)| data.insert(name, value));
    Ok(data)
}

fn fields(given: &Bound<PyDict>) -> PyResult<BTreeMap<String, Value>> {
    given.iter().map(|(key, item)| Ok((key.extract()?, value(&item)?))).collect()
}

fn value(given: &Bound<PyAny>) -> PyResult<Value> {
    Ok(if let Ok(tuple) = given.cast::<PyDict>() {
        Value::from_fields(fields(tuple)?)
    } else if let Ok(items) = given.cast::<PyList>() {
        Value::List(items.iter().map(|item| value(&item)).collect::<PyResult<_>>()?)
    } else if given.is_instance_of::<PyString>() {
        Value::Other(given.extract()?)
    } else {
        let (shape, numbers): (Vec<usize>, PyBuffer<f64>) = given.extract()?;
        Value::array(shape, numbers.to_vec(given.py())?)
    })
}

/// Settings with some of their fields replaced, each by JSON.
pub fn overlaid<T: Serialize + DeserializeOwned>(mut settings: T, fields: &BTreeMap<String, String>) -> Result<T> {
    let mut all = serde_json::to_value(&settings).unwrap_or_default();
    // Adding one field at a time shows which is at fault.
    for (name, text) in fields {
        let invalid = |reason: String| Error::Settings(format!("{name} cannot be {text}: {reason}"));
        all[name] = serde_json::from_str(text).map_err(|_| invalid("it must be finite".into()))?;
        settings = T::deserialize(&all).map_err(|error| invalid(error.to_string()))?;
    }
    Ok(settings)
}

/// Numbers as writable memory that NumPy can adopt.
pub fn memory<'py>(py: Python<'py>, numbers: &[f64]) -> Bound<'py, PyByteArray> {
    PyByteArray::new(py, bytemuck::cast_slice(numbers))
}
