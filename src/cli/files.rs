//! The files that a command reads and writes: its model, initial values and labels, and its result.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::arguments::{Keep, ModelFiles, Show};
use super::terminal;
use crate::data::Data;
use crate::error::{Error, Explanation, Result};
use crate::fit::Labels;
use crate::methods::{Earlier, last_values};
use crate::model::{Model, Options, read_data, read_program};
use crate::output::{self, Format, Target};
use crate::run::Init;

impl ModelFiles {
    /// Compiles the model, and shows what its `transformed data` printed.
    pub fn load(&self, options: Options) -> Result<Model> {
        self.load_only(options, &[])
    }

    /// Likewise, with columns for only the parameters and these variables, unless there are none.
    pub fn load_only(&self, options: Options, variables: &[String]) -> Result<Model> {
        if self.data.len() > 1 {
            return Err(Error::Settings("only sampling takes several data files".into()));
        }
        let (name, program) = read_program(&self.model, &self.include_paths)?;
        let data = read_data(&self.model, self.data.first().map(PathBuf::as_path))?;
        let model = Model::compile_only(&name, program.into(), data, options, variables)?;
        terminal::relay(model.instance().printed());
        Ok(model)
    }

    /// Fails if the result or the report would replace the model's files, or one of the `others` that the command reads.
    pub fn spare(&self, model: &Model, others: &[String], target: Option<&Target>, show: &Show) -> Result<()> {
        let named = others.iter().chain([&self.model]).map(PathBuf::from);
        let mut inputs = Vec::from_iter(named.chain(self.data.clone()));
        let folders =
            Path::new(&self.model).parent().into_iter().chain(self.include_paths.iter().map(PathBuf::as_path));
        for folder in folders {
            inputs.extend(model.instance().program().sources.files[1..].iter().map(|file| folder.join(&file.name)));
        }
        output::spare_inputs(&inputs, show.report.as_slice())?;
        target.map_or(Ok(()), |target| target.spare(model.name(), &inputs))
    }
}

impl Keep {
    pub fn target(&self, force: bool, resume: bool) -> Option<Target> {
        let path = self.output.clone()?;
        let format = self.format.filter(|_| !resume).unwrap_or_else(|| Format::of(&path));
        Some(Target { path, format, force, resume })
    }

    /// The variables, without the spaces that may follow commas.
    pub fn variables(&self) -> Vec<String> {
        self.variables.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
    }

    pub fn labels(&self) -> Result<Option<Labels>> {
        let Some(path) = &self.labels else { return Ok(None) };
        let bytes = std::fs::read(path).map_err(Error::reading(path))?;
        let refusal = |reason: &dyn Display| format!("{} does not hold coords and dims: {reason}", path.display());
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            return Err(Error::Data(refusal(&"it is neither UTF-8 nor UTF-16").into()));
        }
        serde_json::from_str(&text).map(Some).map_err(|error| Error::Data(Explanation::because(refusal(&error), error)))
    }
}

/// The files that an argument with `*` or `?` stands for, or else the argument. Windows' shells leave this to us.
pub(super) fn expand_wildcards(argument: OsString) -> Vec<OsString> {
    let Some(text) = argument.to_str().filter(|text| cfg!(windows) && text.contains(['*', '?'])) else {
        return vec![argument];
    };
    let options = glob::MatchOptions { case_sensitive: false, ..Default::default() };
    // There, a bracket is only part of a name.
    let matches = glob::glob_with(&text.replace('[', "[[]"), options).into_iter().flatten().flatten();
    let files = Vec::from_iter(matches.map(OsString::from));
    if files.is_empty() { vec![argument] } else { files }
}

/// The radius that `--init` gives, if it gives one.
pub(super) fn radius(init: &[String]) -> Option<Init> {
    if let [text] = init { text.parse().ok().map(Init::Radius) } else { None }
}

/// The points that `--init` gives, if it names files.
pub(super) fn initial_values(model: &Model, init: &[String]) -> Result<Option<Init>> {
    if init.is_empty() || radius(init).is_some() {
        return Ok(None);
    }
    let values = init.iter().map(|path| read_values(model, Path::new(path))).collect::<Result<Vec<_>>>()?;
    Init::from_data(model, &values.concat()).map(Some)
}

/// The values in a data file, or those of an earlier result's last draws.
pub(super) fn read_values(model: &Model, path: &Path) -> Result<Vec<Data>> {
    match output::is_result(path) {
        true => last_values(model, Earlier::Files(&[path.to_owned()])),
        false => Ok(vec![Data::read(path)?]),
    }
}
