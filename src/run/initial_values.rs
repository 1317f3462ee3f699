//! Initial values as users give them.

use super::Init;
use crate::data::Data;
use crate::error::{Error, Result};
use crate::model::Model;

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
