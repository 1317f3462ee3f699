//! `devices` and `models`.

use serde_json::{Value, json};

use super::terminal::{print, print_json};
use crate::builtin::{self, Builtin};
use crate::error::{Error, Result};
use crate::exec::Device;
use crate::output::align;

pub(super) fn devices(as_json: bool) -> Result<()> {
    let describe = |(index, device): (usize, Device)| {
        json!({
            "index": index, "kind": device.kind(), "name": device.name(), "backend": device.backend(),
            "f64": device.has_f64(),
        })
    };
    let devices: Vec<Value> = Device::list().into_iter().enumerate().map(describe).collect();
    if as_json {
        return print_json(&json!({"devices": devices}));
    }
    let mut lines = vec![["index", "kind", "name", "back end", "precision"].map(String::from).to_vec()];
    for device in &devices {
        let [kind, name, backend] = ["kind", "name", "backend"].map(|key| device[key].as_str().unwrap_or_default());
        let precision = if device["f64"] == true { "f32, f64" } else { "f32" };
        lines.push([&device["index"].to_string(), kind, name, backend, precision].map(String::from).to_vec());
    }
    print(&align(&lines, usize::MAX))
}

pub(super) fn models(name: Option<&str>, data: bool, as_json: bool) -> Result<()> {
    let Some(name) = name else {
        let describe = |model: &Builtin| json!({"name": model.name, "description": model.description});
        let line = |model: &Builtin| vec![model.name.into(), model.description.into()];
        return match as_json {
            true => print_json(&json!({"models": builtin::ALL.iter().map(describe).collect::<Value>()})),
            false => print(&align(&builtin::ALL.iter().map(line).collect::<Vec<_>>(), usize::MAX)),
        };
    };
    let model = builtin::find(name).ok_or_else(|| {
        let hint = builtin::nearest(name).map_or(String::new(), |near| format!("; did you mean `{}`?", near.name));
        Error::Program(format!("there is no built-in model called `{name}`{hint}").into())
    })?;
    if as_json {
        let data: Value = serde_json::from_str(model.data).unwrap_or_default();
        return print_json(
            &json!({"name": name, "description": model.description, "program": model.program, "data": data}),
        );
    }
    print(&format!("{}\n", if data { model.data } else { model.program }.trim_end()))
}
