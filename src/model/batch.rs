//! Applies a generated function to many points at once, with one point in the place of each chain.

use std::iter::repeat_n;
use std::time::Instant;

use rayon::prelude::*;

use super::Model;
use crate::exec::{Device, ExecError, Executor, Fetch, Kernel, Precision};
use crate::graph::Severity;
use crate::plan::Code;
use crate::threads::SERIAL_VALUES;

/// A batch of about this many slots stays in cache on its way to the device and back.
const BATCH_SLOTS: usize = 1 << 16;

/// About the time that loading a small kernel takes. No result depends on how many points a kernel is loaded for.
const LOADING_SECONDS: f64 = 0.002;

/// As in `shaders/model.wgsl`.
pub const ANY_PASSES: f64 = 1e30;

const LIBRARY: [&str; 7] = [
    include_str!("../../shaders/math/special.wgsl"),
    include_str!("../../shaders/math/linalg.wgsl"),
    include_str!("../../shaders/math/tiles.wgsl"),
    include_str!("../../shaders/math/cholesky.wgsl"),
    include_str!("../../shaders/math/householder.wgsl"),
    include_str!("../../shaders/math/matrix_exp.wgsl"),
    include_str!("../../shaders/math/svd.wgsl"),
];

/// Generated code and the functions that it calls, as a kernel that still lacks `run`.
pub fn kernel(code: &Code, precision: Precision) -> Kernel {
    Kernel {
        data: code.data.clone(),
        table: code.table.clone(),
        work_slots: code.work_slots,
        team: code.team,
        work_in_registers: code.straight_line,
        slices: code.slices,
        operations: code.cost.operations() as usize,
        ..Kernel::new(code.source.clone() + &LIBRARY.concat(), precision)
    }
}

/// A function of generated code, loaded on a device when it is first applied.
pub struct Batch {
    device: Device,
    kernel: Kernel,
    inputs: usize,
    /// How many passes the loops of one evaluation may make.
    most_passes: f64,
    executor: Option<Box<dyn Executor>>,
    /// The time that the last dispatch took.
    dispatch_seconds: f64,
}

impl Batch {
    /// Maps `inputs` reals to the log density, then the first `dimension` entries of its gradient.
    pub fn density(code: &Code, device: &Device, precision: Precision, inputs: usize, dimension: usize) -> Self {
        let call = ["let first = log_density_gradient();", "slice_density_gradient();"];
        Self::new(device, kernel(code, precision), inputs, call, ["POSITION", "GRADIENT"], dimension)
    }

    /// Maps `inputs` reals to the log density alone.
    fn level(code: &Code, device: &Device, inputs: usize) -> Self {
        let call = ["let first = log_density_only();", "slice_density_only();"];
        Self::new(device, kernel(code, Precision::F64), inputs, call, ["POSITION", "0u"], 0)
    }

    /// Maps `inputs` reals to whether every check holds, then the `count` results, in f64 on the CPU.
    pub fn results(code: &Code, inputs: usize, count: usize) -> Self {
        let call = ["results();\nlet first = select(real(0), real(1), is_valid);", ""];
        let mut kernel = kernel(code, Precision::F64);
        kernel.source += include_str!("../../shaders/outputs.wgsl");
        Self::new(&Device::cpu(), kernel, inputs, call, ["0u", "RESULTS"], count)
    }

    /// `call` reads the work slots from `source`, defines `first`, and leaves `count` more results in those from `slot`.
    /// Any slices run `slice`.
    fn new(
        device: &Device,
        mut kernel: Kernel,
        inputs: usize,
        [call, slice]: [&str; 2],
        [source, slot]: [&str; 2],
        count: usize,
    ) -> Self {
        kernel.source += &format!(
            "fn run_slice() {{ {slice} }}
fn run() {{
if TEAM == 1u && !any_chain(real(chain()) < tuning(1u)) {{ return; }}
for (var at = member(); at < {inputs}u; at += TEAM) {{ set_work({source} + at, state(at)); }}
draw_key_low = word(0u);
draw_key_high = word(1u);
most_passes = tuning(0u);
{call}
if is_waiting {{ return; }}
if member() == 0u {{ set_state({inputs}u, first); }}
for (var at = member(); at < {count}u; at += TEAM) {{ set_state({inputs}u + 1u + at, work({slot} + at)); }}
}}\n"
        );
        (kernel.state_slots, kernel.state_words) = (inputs + 1 + count, 2);
        Self {
            device: device.clone(),
            kernel,
            inputs,
            most_passes: ANY_PASSES,
            executor: None,
            dispatch_seconds: f64::INFINITY,
        }
    }

    /// The points of a full batch. Where one alone outgrows the cache, more would only take memory.
    fn most_points(&self) -> usize {
        match BATCH_SLOTS / self.kernel.state_slots {
            0 => self.device.lanes(),
            fitting => fitting.min(2048).next_multiple_of(32),
        }
    }

    /// Loads the function for about this many points, unless it is loaded already.
    pub fn load(&mut self, points: usize) -> Result<&mut dyn Executor, ExecError> {
        let size = points.clamp(1, self.most_points());
        let executor = match self.executor.take() {
            Some(loaded) if loaded.chains() >= size / 4 => loaded,
            Some(loaded) if self.dispatch_seconds * ((points / loaded.chains()) as f64) < LOADING_SECONDS => loaded,
            too_small => {
                // Each holds a copy of the data.
                drop(too_small);
                self.device.load(&self.kernel, size)?
            }
        };
        Ok(self.executor.insert(executor).as_mut())
    }

    /// Each result for each point. `points` is laid out `[coordinate][point]`, and `keys` seeds each point's draws.
    pub fn map(&mut self, points: &[f64], keys: &[u64]) -> Result<Vec<Vec<f64>>, ExecError> {
        let mut columns = vec![Vec::new(); self.kernel.state_slots - self.inputs];
        columns[0] = self.append(points, keys, &mut columns[1..])?;
        Ok(columns)
    }

    /// Like [`Batch::map`], but cuts each point's loops short after so many passes.
    pub fn map_within(&mut self, points: &[f64], keys: &[u64], most_passes: f64) -> Result<Vec<Vec<f64>>, ExecError> {
        self.most_passes = most_passes;
        let columns = self.map(points, keys);
        self.most_passes = ANY_PASSES;
        columns
    }

    /// Like [`Batch::map`], but returns only the first result, and appends the next ones to `columns`.
    pub fn append(&mut self, points: &[f64], keys: &[u64], columns: &mut [Vec<f64>]) -> Result<Vec<f64>, ExecError> {
        let results = self.inputs..self.inputs + 1 + columns.len();
        let most_passes = self.most_passes;
        let executor = self.load(keys.len())?;
        let started = Instant::now();
        let size = executor.chains();
        let mut firsts = Vec::with_capacity(keys.len());
        columns.iter_mut().for_each(|column| column.reserve(keys.len()));
        let (mut state, mut words) = (Vec::new(), Vec::new());
        for (batch, batch_keys) in keys.chunks(size).enumerate() {
            // A short batch is filled up with its first point.
            let (first, spare) = (batch * size, size - batch_keys.len());
            state.clear();
            for values in points.chunks(keys.len()) {
                state.extend_from_slice(&values[first..][..batch_keys.len()]);
                state.extend(repeat_n(values[first], spare));
            }
            words.clear();
            for shift in [0, 32] {
                words.extend(batch_keys.iter().map(|key| (key >> shift) as u32).chain(repeat_n(0, spare)));
            }
            executor.write_state(0, &state)?;
            executor.write_words(0, &words)?;
            // Blocks that hold only spare points do nothing.
            executor.dispatch(&[most_passes, batch_keys.len() as f64], &[])?;
            let values = executor.read_first(results.clone(), batch_keys.len())?;
            let (first_values, values) = values.split_at(batch_keys.len());
            firsts.extend_from_slice(first_values);
            let pieces = columns.par_iter_mut().zip(values.par_chunks(batch_keys.len()));
            let pieces = pieces.with_min_len(SERIAL_VALUES.div_ceil(batch_keys.len()));
            pieces.for_each(|(column, values)| column.extend_from_slice(values));
        }
        self.dispatch_seconds = started.elapsed().as_secs_f64() / keys.len().div_ceil(size) as f64;
        Ok(firsts)
    }
}

/// The log density in f64, loaded for a fixed number of points that each lie in a slice of their own.
pub struct Lanes {
    executor: Box<dyn Executor>,
    inputs: usize,
    /// The log density, and any gradient.
    results: usize,
    offset: f64,
}

/// A log density, and any gradient.
pub type Sloped = (f64, Vec<f64>);

impl Lanes {
    pub fn count(&self) -> usize {
        self.executor.chains()
    }

    /// The log density and any gradient at each of up to [`Lanes::count`] points, unless `stop` halts the dispatch.
    pub fn apply(
        &mut self,
        points: &[Vec<f64>],
        most_passes: f64,
        stop: &dyn Fn() -> bool,
    ) -> Result<Option<Vec<Sloped>>, ExecError> {
        let lanes = self.count();
        let mut state = Vec::with_capacity(self.inputs * lanes);
        for at in 0..self.inputs {
            state.extend(points.iter().map(|point| point[at]));
            state.extend(repeat_n(points[0][at], lanes - points.len()));
        }
        let results = self.inputs..self.inputs + self.results;
        self.executor.write_state(0, &state)?;
        self.executor.submit(
            &[most_passes, self.executor.chains() as f64],
            &[],
            &Fetch { state: vec![results.clone()], words: Vec::new() },
        )?;
        if !self.executor.wait_unless(stop)? {
            return Ok(None);
        }
        let values = self.executor.read_first(results, points.len())?;
        let (levels, gradients) = values.split_at(points.len());
        let result = |at: usize| (levels[at] + self.offset, super::column(gradients, points.len(), at));
        Ok(Some((0..points.len()).map(result).collect()))
    }
}

impl Model {
    /// Loads the log density for so many points, with or without its gradient.
    pub(crate) fn lanes(&self, device: &Device, count: usize, has_gradient: bool) -> crate::Result<Lanes> {
        let code = self.code(self.split(device, count), false)?;
        let inputs = self.coordinates();
        let batch = match has_gradient {
            true => Batch::density(&code, device, Precision::F64, inputs, self.dimension()),
            false => Batch::level(&code, device, inputs),
        };
        let results = batch.kernel.state_slots - inputs;
        Ok(Lanes { executor: device.load(&batch.kernel, count)?, inputs, results, offset: self.density_offset() })
    }

    /// The worst that can follow from a failed check in the density.
    pub(crate) fn gravest_check(&self) -> Severity {
        self.density.graph().gravest
    }
}
