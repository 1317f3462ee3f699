//! Fits a kernel to an adapter's limits, and writes its whole shader.

use crate::exec::{ExecError, Kernel, Precision, source};

const PRELUDE: &str = include_str!("../../../shaders/prelude/gpu.wgsl");
const PRELUDE_F32: &str = include_str!("../../../shaders/prelude/gpu_f32.wgsl");
const PRELUDE_F64: &str = include_str!("../../../shaders/prelude/gpu_f64.wgsl");

/// The passes of the loop that ends every dispatch.
pub(super) const CANARY_PASSES: u32 = 3;

/// The size of the uniform buffers that hold `control` and the start of `tuning`: the most that every adapter allows.
pub(in crate::exec) const UNIFORM_BYTES: usize = 16_384;

/// Past this, drivers put a private array in memory anyway, and take very long to compile it.
const MOST_REGISTERS: usize = 512;

/// What an adapter offers.
#[derive(Clone, Debug)]
pub(super) struct Capabilities {
    pub name: String,
    pub limits: wgpu::Limits,
    pub has_f64: bool,
    /// The least and greatest size of a subgroup, if there are subgroup operations.
    pub subgroup: Option<(usize, usize)>,
}

impl Capabilities {
    pub(super) fn largest_buffer(&self) -> usize {
        // Indices are 32 bits, and some drivers treat byte offsets as signed.
        self.limits.max_storage_buffer_binding_size.min(self.limits.max_buffer_size).min(i32::MAX as u64) as usize
    }

    pub(super) fn unsupported(&self, what: impl Into<String>) -> ExecError {
        ExecError::Unsupported { device: self.name.clone(), what: what.into() }
    }
}

/// How a kernel is laid out on an adapter.
pub(super) struct Shader {
    pub source: String,
    /// The chains in a workgroup, and in a full batch.
    pub group_chains: usize,
    pub stride: usize,
    /// The size of the `work` buffer, which batches share.
    pub work_bytes: usize,
}

impl Shader {
    pub(super) fn new(kernel: &Kernel, chains: usize, capabilities: &Capabilities) -> Result<Self, ExecError> {
        let (limits, team, real) = (&capabilities.limits, kernel.team, kernel.precision.bytes());
        if kernel.precision == Precision::F64 && !capabilities.has_f64 {
            return Err(capabilities.unsupported("f64"));
        }
        let largest_group = limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
        if !team.is_power_of_two() || team > largest_group as usize {
            return Err(capabilities.unsupported(format!("teams of {team}")));
        }
        // Small workgroups spread a few thousand chains over all of a large GPU.
        let group_chains = if team > 1 { 1 } else { capabilities.subgroup.map_or(0, |sizes| sizes.0).clamp(32, 64) };
        let slots = kernel.work_slots.max(1);
        let in_registers = team == 1 && kernel.work_in_registers && slots <= MOST_REGISTERS;
        let (work, stored) = if in_registers {
            ("prelude_registers[i]", 0)
        } else if team > 1 && (slots + 2 * team) * real + 48 <= limits.max_compute_workgroup_storage_size as usize {
            ("prelude_team_work[i]", 0)
        } else {
            ("prelude_work[prelude_work_index(i)]", slots * real)
        };
        let chain_bytes = stored.max(kernel.state_slots.saturating_mul(real)).max(4 * (kernel.state_words + 1));
        let fitting = capabilities.largest_buffer() / chain_bytes;
        let fitting = fitting.min(limits.max_compute_workgroups_per_dimension as usize * group_chains);
        if fitting == 0 {
            return Err(ExecError::OutOfMemory(format!("one chain needs a buffer of {chain_bytes} bytes")));
        }
        let stride = chains.div_ceil(chains.div_ceil(fitting));
        let full = capabilities.subgroup.filter(|&(least, greatest)| least == greatest && least <= team.min(64));
        let full_subgroup = full.map_or(0, |sizes| sizes.0);
        let sum = match capabilities.subgroup {
            _ if team == 1 => "x",
            Some((least, _)) if team <= least => "prelude_subgroup_sum(x)",
            Some(_) if full.is_some() => "prelude_sum_of_subgroups(x)",
            _ => "prelude_sum_in_memory(x)",
        };
        let choices = format!(
            "const PRELUDE_GROUP_SIZE = {}u;
const PRELUDE_STRIDE = {stride}u;
const PRELUDE_WORK_SLOTS = {slots}u;
const PRELUDE_CANARY_PASSES = {CANARY_PASSES}u;
const PRELUDE_CONTROL_WORDS = {UNIFORM_BYTES}u / 4u;
const PRELUDE_TUNING_HEAD = {UNIFORM_BYTES}u / {real}u;
const PRELUDE_FULL_SUBGROUP = {full_subgroup}u;
const PRELUDE_WORK_IN_REGISTERS = {in_registers};
const PRELUDE_WORK_IN_STORAGE = {};
fn work(i: u32) -> real {{ return {work}; }}
fn set_work(i: u32, value: real) {{ {work} = value; }}
fn team_sum(x: real) -> real {{ return {sum}; }}
@compute @workgroup_size(PRELUDE_GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) index: u32) {{
    prelude_main(group.x, index);
}}",
            group_chains * team,
            stored > 0
        );
        let bits = if kernel.precision == Precision::F32 { PRELUDE_F32 } else { PRELUDE_F64 };
        let source = source::assemble(kernel, &[PRELUDE, bits, &choices], "main");
        Ok(Self { source, group_chains, stride, work_bytes: stored * stride })
    }
}
