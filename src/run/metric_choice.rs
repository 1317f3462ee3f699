//! The metric as users give it: by name, or as numbers.

use faer::Mat;
use serde::{Deserialize, Serialize};

use crate::adapt::{MetricForm, MetricRule};
use crate::data::{Data, Value};
use crate::ensemble::Metric;
use crate::error::{Error, Result};

/// How far a given matrix may be from symmetric, relatively. Stan writes six digits.
const ASYMMETRY: f64 = 1e-6;

/// The inverse metric, which ideally is the posterior covariance of the unconstrained parameters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MetricChoice {
    /// Adapted, with as high a rank as repays its cost.
    #[default]
    Auto,
    /// The identity.
    Unit,
    /// An adapted diagonal.
    Diag,
    /// An adapted diagonal with a low-rank correction.
    LowRank,
    /// An adapted full matrix.
    Dense,
    /// This diagonal, not adapted.
    GivenDiag(Vec<f64>),
    /// This symmetric positive definite matrix, by rows, not adapted.
    GivenDense(Vec<Vec<f64>>),
}

impl MetricChoice {
    /// The metric called `auto`, `unit`, `diag`, `low-rank` or `dense`. Stan's `diag_e` and the like work too.
    #[doc(hidden)]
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
    #[doc(hidden)]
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

    /// What it asks of a model with this many continuous coordinates.
    pub(crate) fn rule(&self, dimension: usize) -> Result<MetricRule> {
        Ok(match self {
            Self::Auto => MetricRule::Fitted(MetricForm::Cheapest),
            Self::Diag => MetricRule::Fitted(MetricForm::Diagonal),
            Self::LowRank => MetricRule::Fitted(MetricForm::LowRank),
            Self::Dense => MetricRule::Fitted(MetricForm::Dense),
            Self::Unit => MetricRule::Given(Metric::Unit),
            Self::GivenDiag(variances) => MetricRule::Given(diagonal(variances, dimension)?),
            Self::GivenDense(rows) => MetricRule::Given(dense(rows, dimension)?),
        })
    }

    /// Whether it asks for more than a diagonal.
    pub(super) fn is_correlated(&self) -> bool {
        matches!(self, Self::LowRank | Self::Dense | Self::GivenDense(_))
    }

    /// Whether it names a form for warm-up to fit.
    pub(super) fn names_a_form(&self) -> bool {
        matches!(self, Self::Diag | Self::LowRank | Self::Dense)
    }
}

fn refusal(wanted: &str) -> Error {
    Error::Data(format!("the inverse metric must be {wanted}").into())
}

fn diagonal(variances: &[f64], dimension: usize) -> Result<Metric> {
    let found = variances.len();
    if found != dimension || !variances.iter().all(|&variance| variance > 0.0 && variance.is_finite()) {
        let wanted = format!("{dimension} positive numbers, one for each unconstrained parameter, and it has {found}");
        return Err(refusal(&wanted));
    }
    Ok(Metric::Diagonal(variances.iter().map(|variance| variance.sqrt()).collect()))
}

fn dense(rows: &[Vec<f64>], dimension: usize) -> Result<Metric> {
    if rows.len() != dimension || rows.iter().any(|row| row.len() != dimension) {
        return Err(refusal(&format!("{dimension} by {dimension}, for the unconstrained parameters")));
    }
    let mirrored = |i: usize, j: usize| (rows[i][j] - rows[j][i]).abs() <= ASYMMETRY * (rows[i][i] * rows[j][j]).sqrt();
    let is_symmetric = (0..dimension).all(|row| (0..row).all(|column| mirrored(row, column)));
    let matrix = Mat::from_fn(dimension, dimension, |row, column| rows[row][column]);
    let metric = Metric::dense(matrix.as_ref(), &vec![1.0; dimension]).filter(|_| is_symmetric);
    metric.ok_or_else(|| refusal("symmetric and positive definite"))
}
