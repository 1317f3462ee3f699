//! A Stan program compiled with its data.

mod atlas;
mod audit;
pub(crate) mod batch;
mod hierarchy;
mod map;
mod outputs;
mod rejections;
mod selection;
mod source;
mod split;
mod variables;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::builtin;
use crate::data::Data;
use crate::draws::{Column, Role};
use crate::error::{Error, Explanation, Result};
use crate::exec::{Device, DeviceKind, ExecError, Precision};
use crate::graph::Arithmetic;
use crate::plan::{self, Code, Density, Split};
use crate::stan::Program;
use crate::threads::lock;
use crate::trace::Instance;
pub use crate::trace::{Options, View};
pub(crate) use atlas::{Atlas, Chart, Factor};
pub(crate) use audit::{Audit, Discrepancy};
use batch::Batch;
use map::Map;
pub(crate) use map::Roles;
use outputs::{Outputs, Points};
pub(crate) use rejections::Rejections;
pub(crate) use variables::column;

/// A Stan program compiled with its data, ready to be sampled any number of times.
pub struct Model {
    name: String,
    data: Arc<Data>,
    options: Options,
    instance: Arc<Instance>,
    /// That of the map's variables, if there is a map.
    density: Arc<Density>,
    roles: OnceLock<Roles>,
    map: Option<Arc<Map>>,
    /// What samplers see the density through, if anything.
    atlas: Option<Atlas>,
    /// The density's code for one invocation a chain.
    plain: Arc<Code>,
    /// The same, through the atlas.
    solo: Arc<Code>,
    /// Other code made so far, by how it is split and whether it has the Hessian.
    variants: Mutex<FxHashMap<(Split, bool), Arc<Code>>>,
    /// The density in f64 on the CPU, which every run consults.
    reference: Mutex<Option<Batch>>,
    /// The code of the density's first failed check, for a point where a kernel reported a fault.
    first_failure: Arc<Mutex<Option<Batch>>>,
    outputs: Arc<Outputs>,
    compile_seconds: f64,
}

/// The log density and its gradient at some points.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Evaluation {
    /// One for each point, with the Jacobian; minus infinity where the program rejects it.
    pub log_density: Vec<f64>,
    /// Laid out `[coordinate][point]`.
    pub gradient: Vec<f64>,
}

/// Reads and checks the built-in model with this name, or else the program in this file. Returns its name too.
#[doc(hidden)]
pub fn read_program(model: &str, include_paths: &[PathBuf]) -> Result<(String, Program)> {
    let path = Path::new(model);
    let (name, program) =
        match builtin::find(model) {
            Some(found) => (model.into(), Program::parse(&format!("{model}.stan"), found.program, &[])),
            None if path.extension().is_none() && !path.exists() => {
                let nearest = builtin::nearest(model).map(|near| format!("did you mean `{}`? ", near.name));
                return Err(Error::Program(format!(
                "there is no built-in model or file called `{model}`; {}`gpu-hmc models` lists the built-in ones",
                nearest.unwrap_or_default()
            ).into()));
            }
            None => (path.file_stem().unwrap_or_default().to_string_lossy().into(), Program::read(path, include_paths)),
        };
    Ok((name, program?))
}

/// The data in this file, or else those of the built-in model with this name, or else none.
pub(crate) fn read_data(model: &str, file: Option<&Path>) -> Result<Data> {
    Ok(match (file, builtin::find(model)) {
        (Some(path), _) => Data::read(path)?,
        (None, Some(found)) => Data::parse(model, found.data.as_bytes())?,
        (None, None) => Data::default(),
    })
}

impl Model {
    /// Compiles a built-in model or a Stan file, with the data in a JSON or R dump file.
    ///
    /// A built-in model has data of its own, which a file replaces.
    pub fn load(model: &str, data: Option<&Path>, include_paths: &[PathBuf], options: Options) -> Result<Self> {
        let (name, program) = read_program(model, include_paths)?;
        Self::compile(&name, program, read_data(model, data)?, options)
    }

    /// Compiles the text of a program with the text of its data.
    pub fn from_text(program: &str, data: &str, options: Options) -> Result<Self> {
        let program = Program::parse("model.stan", program, &[])?;
        let data = Data::parse("data", data.as_bytes())?;
        Self::compile("model", program, data, options)
    }

    /// Runs the program's `transformed data`, and compiles the rest. Whatever cannot be run is refused here.
    #[doc(hidden)]
    pub fn compile(name: &str, program: impl Into<Arc<Program>>, data: Data, options: Options) -> Result<Self> {
        Self::compile_only(name, program.into(), data, options, &[])
    }

    /// Likewise, with columns for only the parameters and these variables, unless there are none.
    #[doc(hidden)]
    pub fn compile_only(
        name: &str,
        program: Arc<Program>,
        data: Data,
        options: Options,
        variables: &[String],
    ) -> Result<Self> {
        let start = Instant::now();
        let instance = selection::bind(program, &data, options, variables)?;
        let compile_density = || -> Result<_> {
            let ints = instance.coordinates()[instance.dimension()..].iter();
            let bounds = ints.map(|int| (int.lower as i64, int.upper as i64)).collect();
            let density = Density::new(instance.density()?, instance.dimension(), bounds);
            Ok((Arc::new(density.code(split::for_threads(), false)?), density))
        };
        let (density, outputs) = rayon::join(compile_density, || instance.outputs());
        let (solo, density) = density?;
        Ok(Self {
            name: name.into(),
            data: data.into(),
            options,
            instance: instance.into(),
            density: density.into(),
            roles: OnceLock::new(),
            map: None,
            atlas: None,
            plain: solo.clone(),
            solo,
            variants: Mutex::default(),
            reference: Mutex::default(),
            first_failure: Arc::default(),
            outputs: Outputs::new(outputs?).into(),
            compile_seconds: start.elapsed().as_secs_f64(),
        })
    }

    /// The same program and data, compiled with other options.
    pub fn with_options(&self, options: Options) -> Result<Self> {
        self.remade(self.data().clone(), options, &self.instance.variables)
    }

    /// The built-in name, or the stem of the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The program bound to its data: its coordinates, what `transformed data` printed, and the interpreter.
    #[doc(hidden)]
    pub fn instance(&self) -> &Instance {
        &self.instance
    }

    /// The data, as given.
    #[doc(hidden)]
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// What it was compiled with.
    pub fn options(&self) -> Options {
        self.options
    }

    /// How long compiling took, once the program and data were read.
    pub(crate) fn compile_seconds(&self) -> f64 {
        self.compile_seconds
    }

    /// The number of unconstrained continuous parameters.
    pub fn dimension(&self) -> usize {
        self.instance.dimension()
    }

    /// The number of int parameters, and one for an atlas's chart. In a position they follow the continuous ones.
    #[doc(hidden)]
    pub fn discrete(&self) -> usize {
        self.instance.discrete() + usize::from(self.atlas.is_some())
    }

    /// The length of a position: the continuous parameters, then the ints.
    #[doc(hidden)]
    pub fn coordinates(&self) -> usize {
        self.dimension() + self.discrete()
    }

    /// The parameters, transformed parameters and generated quantities, in Stan's order.
    pub fn columns(&self) -> &[Column] {
        self.instance.columns()
    }

    /// How many columns this block and the earlier ones have.
    pub(crate) fn columns_up_to(&self, role: Role) -> usize {
        outputs::end_of(&self.instance, role)
    }

    /// Roughly how many multiplications a gradient is worth.
    pub(crate) fn cost(&self) -> usize {
        self.solo.cost.operations() as usize
    }

    /// What must be added to a kernel's log density to give the program's.
    #[doc(hidden)]
    pub fn density_offset(&self) -> f64 {
        self.density.offset
    }

    /// What a kernel must compute in, for the program's ints, comparisons and roundings to be Stan's.
    #[doc(hidden)]
    pub fn arithmetic(&self) -> Arithmetic {
        self.density.graph().needs
    }

    /// The nearest to this device and precision that has the model's [arithmetic](Self::arithmetic).
    pub(crate) fn exact_enough(&self, device: &Device, precision: Precision) -> (Device, Precision) {
        match self.arithmetic() {
            Arithmetic::Any => (device.clone(), precision),
            Arithmetic::Double if device.has_f64() => (device.clone(), Precision::F64),
            _ if device.kind() == DeviceKind::Cpu => (device.clone(), Precision::F64),
            _ => (Device::cpu(), Precision::F64),
        }
    }

    /// The log density and its gradient at `count` unconstrained points, laid out `[coordinate][point]`.
    #[doc(hidden)]
    pub fn evaluate(&self, device: &Device, precision: Precision, points: &[f64], count: usize) -> Result<Evaluation> {
        let inputs = self.coordinates();
        if points.len() != inputs * count {
            let given = points.len() / count.max(1);
            return Err(Error::Data(
                format!("a point has {inputs} unconstrained values in this model, not {given}").into(),
            ));
        }
        let keys = vec![0; count];
        let (device, precision) = &self.exact_enough(device, precision);
        let precision = *precision;
        let results = if device.kind() == DeviceKind::Cpu && precision == Precision::F64 {
            self.with_reference(|reference| reference.map(points, &keys))?
        } else {
            let code = self.code(self.split(device, count), false)?;
            Batch::density(&code, device, precision, inputs, self.dimension()).map(points, &keys)?
        };
        Ok(self.evaluation(results))
    }

    /// Like [`Model::evaluate`] in f64, but rejects a point whose loops would make more than `most_passes` passes.
    pub(crate) fn evaluate_within(&self, points: &[f64], count: usize, most_passes: f64) -> Result<Evaluation> {
        let results = self.with_reference(|reference| reference.map_within(points, &vec![0; count], most_passes))?;
        Ok(self.evaluation(results))
    }

    fn evaluation(&self, mut results: Vec<Vec<f64>>) -> Evaluation {
        let log_density = results.remove(0).into_iter().map(|value| value + self.density.offset).collect();
        Evaluation { log_density, gradient: results.concat() }
    }

    /// Whether a gradient's cost depends on the point, as a solver's does.
    pub(crate) fn has_loops(&self) -> bool {
        self.plain.has_open_loops()
    }

    fn with_reference<T>(&self, work: impl FnOnce(&mut Batch) -> T) -> T {
        let inputs = self.coordinates();
        let make = || Batch::density(&self.solo, &Device::cpu(), Precision::F64, inputs, self.dimension());
        work(lock(&self.reference).get_or_insert_with(make))
    }

    /// Loads the f64 kernel behind [`Model::evaluate`], which otherwise happens on first use.
    pub(crate) fn load_reference(&self) -> Result<()> {
        Ok(self.with_reference(|batch| batch.load(32).map(drop))?)
    }

    /// Frees that kernel if it is large, until it is next used.
    pub(crate) fn unload_large_reference(&self) {
        /// Its memory is then some tens of megabytes.
        const LARGE_DIMENSION: usize = 1 << 15;
        lock(&self.reference).take_if(|_| self.dimension() > LARGE_DIMENSION);
    }

    /// Does `work` while another thread loads the kernel behind [`Model::outputs`], and with `reference` the f64 one behind
    /// [`Model::evaluate`]. That otherwise happens on first use, which is also when a failure is reported.
    pub(crate) fn preloading<T>(&self, reference: bool, work: impl FnOnce() -> T) -> T {
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| _ = self.preload(reference));
            work()
        })
    }

    fn preload(&self, reference: bool) -> Result<()> {
        if reference {
            self.load_reference()?;
        }
        self.map.as_ref().map_or(Ok(()), |map| map.preload())?;
        self.outputs.preload(&self.instance)
    }

    /// The columns up to the end of one block, at positions laid out `[coordinate][point]`.
    ///
    /// `keys` holds a seed for each point's generated quantities.
    #[doc(hidden)]
    pub fn outputs(&self, positions: &[f64], keys: &[u64], up_to: Role) -> Result<Vec<Vec<f64>>> {
        let mut columns = vec![Vec::new(); self.columns_up_to(up_to)];
        self.append_outputs(positions, keys, &mut columns, &mut Rejections::default()).map(|_| columns)
    }

    /// Like [`Model::outputs`], but adds to the first so many columns, and counts what is rejected. Returns what each
    /// position's log density has more than the program's.
    pub(crate) fn append_outputs(
        &self,
        positions: &[f64],
        keys: &[u64],
        columns: &mut [Vec<f64>],
        rejections: &mut Rejections,
    ) -> Result<Vec<f64>> {
        let unfolded = self.unfold(positions, keys.len())?;
        self.outputs.append(&self.instance, Points { positions: &unfolded.points, keys }, columns, rejections)?;
        Ok(unfolded.changes)
    }
}

impl From<plan::Refusal> for Error {
    fn from(refusal: plan::Refusal) -> Self {
        Self::Program(Explanation::of(refusal))
    }
}

impl From<ExecError> for Error {
    fn from(error: ExecError) -> Self {
        Self::Device(Explanation::of(error))
    }
}
