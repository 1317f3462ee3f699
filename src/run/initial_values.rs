//! Initial values as users give them: whole variables, or the row of an earlier draw with one key for each element.

use std::collections::BTreeMap;

use super::Init;
use crate::data::{Data, Value};
use crate::draws::{Role, Variable};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::stan::ast::{Statement, declarations};

impl Init {
    /// Starts at constrained values, given by parameter name, or by the name of every element, as `b[1]` or `b.1`.
    ///
    /// Parameters that are left out start at random. What else an earlier draw holds is passed over, and the run has a
    /// note on any other name.
    #[doc(hidden)]
    pub fn from_data(model: &Model, starts: &[Data]) -> Result<Self> {
        let missing = vec![f64::NAN; model.coordinates()];
        let mut points = Vec::new();
        let mut unused = Vec::new();
        for start in starts {
            let point = model.instance().unconstrain(&assemble(model, start)?, &missing)?;
            let is_complete = point.iter().all(|x| !x.is_nan());
            unused.extend(unused_names(model, start, is_complete));
            if !is_complete && point.iter().all(|x| x.is_nan()) {
                let parameters = list(declared(&model.instance().program().parameters));
                return Err(Error::Data(
                    format!("the initial values name none of the model's parameters: {parameters}").into(),
                ));
            }
            points.push(point.into_iter().map(|x| (!x.is_nan()).then_some(x)).collect());
        }
        unused.sort();
        unused.dedup();
        Ok(if unused.is_empty() { Self::Points(points) } else { Self::PointsWithUnused { points, unused } })
    }
}

/// The first few names, for a message.
pub(super) fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 8;
    let names: Vec<String> = names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    match names.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

fn declared(block: &[Statement]) -> impl Iterator<Item = &str> {
    declarations(block).map(|declaration| declaration.name.as_str())
}

/// The variable that a key is about: `L` for `L[2,1]` and `L.2.1`.
fn stem(key: &str) -> &str {
    key.split(['[', '.', ':']).next().unwrap_or(key)
}

/// A key as the model names its columns.
fn column_name(key: &str) -> String {
    match key.split_once('.') {
        Some((name, indices)) => format!("{name}[{}]", indices.replace('.', ",")),
        None => key.replace(' ', ""),
    }
}

/// The values, with each parameter that was given element by element put together.
fn assemble(model: &Model, start: &Data) -> Result<Data> {
    let parameters: Vec<&str> = declared(&model.instance().program().parameters).collect();
    let elements = start.iter().filter(|&(key, _)| stem(key) != key && parameters.contains(&stem(key)));
    let mut elements: BTreeMap<String, &Value> = elements.map(|(key, value)| (column_name(key), value)).collect();
    let mut whole = start.clone();
    if elements.is_empty() {
        return Ok(whole);
    }
    let refuse = |fault: String| Error::Data(format!("in the initial values, {fault}").into());
    let columns = &model.columns()[..model.columns_up_to(Role::Parameter)];
    for Variable { name, shape, columns: members } in Variable::group(columns) {
        let keys = || members.iter().map(|&column| &columns[column].name);
        // The members of a tuple cannot be given apart.
        let Some(given) = keys().find(|&key| elements.contains_key(key) && stem(&name) == name) else { continue };
        if start.value(&name).is_some() {
            return Err(refuse(format!("both `{name}` and `{given}` are given; give one or the other")));
        }
        let number = |key: &String| match elements.remove(key) {
            Some(Value::Numbers { values, .. }) if values.len() == 1 => Ok(values[0]),
            Some(_) => Err(refuse(format!("`{key}` must be one number"))),
            None => Err(refuse(format!("`{given}` is given but `{key}` is not; give all of `{name}`, or none of it"))),
        };
        whole.insert(&name, Value::array(shape, keys().map(number).collect::<Result<_>>()?));
    }
    match elements.keys().next() {
        Some(key) => Err(refuse(format!("`{key}` is not an element that can be set; give `{}` whole", stem(key)))),
        None => Ok(whole),
    }
}

/// The names that have no effect though they may be meant to. Beside a value for every parameter, a transformed
/// parameter is only part of an earlier draw. Otherwise it may stand where its parameter should.
fn unused_names(model: &Model, start: &Data, is_complete: bool) -> Vec<String> {
    let program = model.instance().program();
    let mut expected: Vec<&str> =
        declared(&program.parameters).chain(declared(&program.generated_quantities)).collect();
    expected.extend(declared(&program.transformed_parameters).filter(|_| is_complete));
    let is_statistic = |key: &str| key.ends_with("__") || key.starts_with('.');
    let keys = start.iter().map(|(key, _)| key).filter(|key| !is_statistic(key));
    keys.map(stem).filter(|name| !expected.contains(name)).map(String::from).collect()
}
