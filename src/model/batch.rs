//! Applies a generated function to many points at once, with one point in the place of each chain.

use crate::exec::{Device, ExecError, Executor, Kernel, Precision};
use crate::plan::Code;

/// Points go to the device in batches of about this many slots.
const BATCH_SLOTS: usize = 1 << 22;

const LIBRARY: [&str; 2] =
    [include_str!("../../shaders/math/special.wgsl"), include_str!("../../shaders/math/linalg.wgsl")];

/// Generated code and the functions that it calls, as a kernel that still lacks `run`.
pub fn kernel(code: &Code, precision: Precision) -> Kernel {
    Kernel {
        data: code.data.clone(),
        table: code.table.clone(),
        work_slots: code.work_slots,
        team: code.team,
        work_in_registers: code.straight_line,
        ..Kernel::new(code.source.clone() + &LIBRARY.concat(), precision)
    }
}

/// A function of generated code, loaded on a device when it is first applied.
pub struct Batch {
    device: Device,
    kernel: Kernel,
    inputs: usize,
    executor: Option<Box<dyn Executor>>,
}

impl Batch {
    /// Maps `inputs` reals to the log density, then the first `dimension` entries of its gradient.
    pub fn density(code: &Code, device: &Device, precision: Precision, inputs: usize, dimension: usize) -> Self {
        let call = "let first = log_density_gradient();";
        Self::new(device, kernel(code, precision), inputs, call, "GRADIENT", dimension)
    }

    /// Maps `inputs` reals to whether every check holds, then the `count` results, in f64 on the CPU.
    pub fn results(code: &Code, inputs: usize, count: usize) -> Self {
        let call = "results();\nlet first = select(real(0), real(1), is_valid);";
        Self::new(&Device::cpu(), kernel(code, Precision::F64), inputs, call, "RESULTS", count)
    }

    /// `call` defines `first`, and leaves `count` more results in the work slots from `slot`.
    fn new(device: &Device, mut kernel: Kernel, inputs: usize, call: &str, slot: &str, count: usize) -> Self {
        kernel.source += &format!(
            "fn run() {{
for (var at = member(); at < {inputs}u; at += TEAM) {{ set_work(at, state(at)); }}
draw_key_low = word(0u);
draw_key_high = word(1u);
{call}
if member() == 0u {{ set_state({inputs}u, first); }}
for (var at = member(); at < {count}u; at += TEAM) {{ set_state({inputs}u + 1u + at, work({slot} + at)); }}
}}\n"
        );
        (kernel.state_slots, kernel.state_words) = (inputs + 1 + count, 2);
        Self { device: device.clone(), kernel, inputs, executor: None }
    }

    /// Each result for each point. `points` is laid out `[coordinate][point]`, and `keys` seeds each point's draws.
    pub fn map(&mut self, points: &[f64], keys: &[u64]) -> Result<Vec<Vec<f64>>, ExecError> {
        let results = self.inputs..self.kernel.state_slots;
        let most = (BATCH_SLOTS / results.end).clamp(32, 2048);
        let size = keys.len().div_ceil(keys.len().div_ceil(most).max(1)).max(1);
        let mut executor = match self.executor.take() {
            Some(loaded) if (size / 4..=size.max(32) * 2).contains(&loaded.chains()) => loaded,
            _ => self.device.load(&self.kernel, size)?,
        };
        let size = executor.chains();
        let mut columns: Vec<_> = results.clone().map(|_| Vec::with_capacity(keys.len())).collect();
        for (batch, batch_keys) in keys.chunks(size).enumerate() {
            // A short batch is filled up with its last point.
            let lanes = || (0..size).map(|lane| batch * size + lane.min(batch_keys.len() - 1));
            let state = points.chunks(keys.len()).flat_map(|values| lanes().map(|point| values[point]));
            let words = [0, 32].into_iter().flat_map(|shift| lanes().map(move |point| (keys[point] >> shift) as u32));
            executor.write_state(0, &state.collect::<Vec<_>>())?;
            executor.write_words(0, &words.collect::<Vec<_>>())?;
            executor.dispatch(&[], &[])?;
            for (column, values) in columns.iter_mut().zip(executor.read_state(results.clone())?.chunks(size)) {
                column.extend_from_slice(&values[..batch_keys.len()]);
            }
        }
        self.executor = Some(executor);
        Ok(columns)
    }
}
