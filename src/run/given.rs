//! Settings that users give by name or as data, in the same way from every interface.

use super::{DeviceChoice, Init, MetricChoice};
use crate::data::{Data, Value};
use crate::error::{Error, Result};
use crate::exec::Device;
use crate::model::Model;

impl DeviceChoice {
    /// The device that this names. With no job to weigh, `Auto` is the CPU.
    pub fn open(self) -> Result<Device> {
        match self {
            Self::Auto | Self::Cpu | Self::Index(0) => Ok(Device::cpu()),
            Self::Gpu => Device::gpu().map_err(|error| Error::Device(error.to_string())),
            Self::Index(index) => {
                let devices = Device::list();
                let missing =
                    || format!("there is no device {index}: `gpu-hmc devices` lists 0 to {}", devices.len() - 1);
                devices.get(index).cloned().ok_or_else(|| Error::Device(missing()))
            }
        }
    }
}

impl MetricChoice {
    /// The metric called `auto`, `unit`, `diag`, `low-rank` or `dense`. Stan's `diag_e` and the like work too.
    pub fn named(name: &str) -> Result<Self> {
        match name.trim_end_matches("_e") {
            "auto" => Ok(Self::Auto),
            "unit" => Ok(Self::Unit),
            "diag" => Ok(Self::Diag),
            "low-rank" | "low_rank" => Ok(Self::LowRank),
            "dense" => Ok(Self::Dense),
            _ => Err(Error::Settings(format!(
                "metric must be auto, unit, diag, low-rank, dense or a file, not `{name}`"
            ))),
        }
    }

    /// The metric in a Stan metric file, whose `inv_metric` is a vector or a square matrix.
    pub fn from_data(data: &Data) -> Result<Self> {
        if let Some(Value::Numbers { shape, values }) = data.value("inv_metric") {
            match shape[..] {
                [] | [_] => return Ok(Self::GivenDiag(values.to_vec())),
                [rows, columns] if rows == columns && rows > 0 => {
                    return Ok(Self::GivenDense(values.chunks(rows).map(<[f64]>::to_vec).collect()));
                }
                _ => {}
            }
        }
        Err(Error::Data("a metric file must hold `inv_metric`, a vector or a square matrix".into()))
    }
}

impl Init {
    /// Starts at constrained values, given by parameter name. Parameters that are left out start at random.
    pub fn from_data(model: &Model, starts: &[Data]) -> Result<Self> {
        let missing = vec![f64::NAN; model.coordinates()];
        let mut points = Vec::new();
        for start in starts {
            let point = model.instance().unconstrain(start, &missing)?;
            if !point.is_empty() && point.iter().all(|x| x.is_nan()) {
                return Err(Error::Data("the initial values name none of the model's parameters".into()));
            }
            points.push(point.into_iter().map(|x| (!x.is_nan()).then_some(x)).collect());
        }
        Ok(Self::Points(points))
    }
}
