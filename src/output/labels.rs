//! Checks a user's names for dimensions, and their labels, before anything is drawn.

use rustc_hash::FxHashMap;

use super::groups::{Content, Naming, arrange};
use crate::draws::Variable;
use crate::error::{Error, Result};
use crate::fit::{Labels, Source};

/// Names that a store has already.
const RESERVED: [&str; 4] = ["chain", "draw", "superchain", "zarr.json"];

/// Fails unless the labels fit the variables that they name. As in ArviZ, those of other variables are passed over.
pub fn check_labels(source: &Source, labels: &Labels) -> Result<()> {
    if *labels == Labels::default() {
        return Ok(());
    }
    check_names(source, labels).and_then(|()| check_sizes(source, labels)).map_err(Error::Settings)
}

fn check_names(source: &Source, labels: &Labels) -> Result<(), String> {
    let variables = Variable::group(&source.columns).into_iter().map(|variable| (variable.name, variable.shape.len()));
    let ranks =
        FxHashMap::from_iter(variables.chain(source.observed.iter().map(|data| (data.name.clone(), data.shape.len()))));
    for (variable, dimensions) in &labels.dims {
        if let Some(rank) = ranks.get(variable).filter(|&&rank| dimensions.len() > rank) {
            return Err(format!("dims names {} dimensions of `{variable}`, which has {rank}", dimensions.len()));
        }
        for (at, name) in dimensions.iter().enumerate() {
            // It becomes the name of a folder.
            let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_-. ".contains(c));
            if !is_plain || !name.starts_with(char::is_alphanumeric) || RESERVED.contains(&name.as_str()) {
                return Err(format!(
                    "dims cannot use the name {name:?}: use letters, digits and `_`, but not chain or draw"
                ));
            }
            if dimensions[..at].contains(name) {
                return Err(format!(
                    "dims gives `{variable}` the dimension `{name}` twice; call the second `{name}_2`"
                ));
            }
        }
    }
    Ok(())
}

fn check_sizes(source: &Source, labels: &Labels) -> Result<(), String> {
    let mut sizes = FxHashMap::default();
    for array in arrange(source, labels, Naming::default()) {
        let shape = match &array.array {
            Content::Draws(shape, _) => shape,
            Content::Observed(data) => &data.shape,
            Content::Saturated => continue,
        };
        for (dimension, &size) in array.dimensions.iter().rev().zip(shape.iter().rev()) {
            let given = labels.coords.get(dimension);
            let known = *sizes.entry(dimension.clone()).or_insert(given.map_or(size, Vec::len));
            if known != size {
                return Err(format!(
                    "the dimension `{dimension}` has {known} positions, but {size} in `{}`",
                    array.name
                ));
            }
            if given.is_some_and(|all| !(all.iter().all(|x| x.is_number()) || all.iter().all(|x| x.is_string()))) {
                return Err(format!("the coords of `{dimension}` must be all numbers or all text"));
            }
        }
    }
    Ok(())
}
