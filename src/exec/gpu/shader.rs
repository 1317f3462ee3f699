//! Fits a kernel to an adapter's limits, and writes its whole shader.

use crate::exec::{ExecError, Kernel, Precision, STAGED_QUADS, Slices, source};

const PRELUDE: &str = include_str!("../../../shaders/prelude/gpu.wgsl");
const PRELUDE_SOLO: &str = include_str!("../../../shaders/prelude/gpu_solo.wgsl");
const PRELUDE_TEAM: &str = include_str!("../../../shaders/prelude/gpu_team.wgsl");
const PRELUDE_SLICE: &str = include_str!("../../../shaders/prelude/gpu_slice.wgsl");
const PRELUDE_F32: &str = include_str!("../../../shaders/prelude/gpu_f32.wgsl");
const PRELUDE_F64: &str = include_str!("../../../shaders/prelude/gpu_f64.wgsl");

/// The passes of the loop that ends every dispatch.
pub(super) const CANARY_PASSES: u32 = 3;

/// The size of the uniform buffers that hold `control` and the start of `tuning`: the most that every adapter allows.
pub(in crate::exec) const UNIFORM_BYTES: usize = 16_384;

/// Past this, drivers put a private array in memory anyway, and take very long to compile it.
const MOST_REGISTERS: usize = 512;

/// The most chains in the workgroup of a slice.
const SLICE_GROUP: usize = 128;
/// A slice keeps up to this many slots to itself. In storage, each would cost it several waits of half a microsecond.
const MOST_SLICE_REGISTERS: usize = 256;

/// What an adapter offers.
#[derive(Clone, Debug)]
pub(super) struct Capabilities {
    pub name: String,
    pub limits: wgpu::Limits,
    pub has_f64: bool,
    /// The least and greatest size of a subgroup, if there are subgroup operations.
    pub subgroup: Option<(usize, usize)>,
    /// The operations that one submission may do.
    pub most_operations: usize,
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
    /// The module of `run`, and then any of `run_slice`.
    pub stages: Vec<Stage>,
    /// The chains in a full batch.
    pub stride: usize,
    /// The size of the `work` buffer, which batches share.
    pub work_bytes: usize,
}

/// One module, and the grid that it is dispatched on.
pub(super) struct Stage {
    pub source: String,
    /// The chains in a workgroup, and the workgroups that each has.
    pub group_chains: usize,
    pub slices: usize,
}

/// Where `work` is kept.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    Registers,
    Workgroup,
    Storage,
    /// In storage, after so many slots of every chain.
    Slice(usize),
}

impl Home {
    fn of(kernel: &Kernel, limits: &wgpu::Limits) -> Self {
        let team_bytes = (kernel.work_slots + 2 * kernel.team) * kernel.precision.bytes() + 64;
        match kernel.team {
            // Nothing else lasts from one round to the next.
            _ if kernel.slices.is_some() => Self::Storage,
            1 if kernel.work_in_registers && kernel.work_slots <= MOST_REGISTERS => Self::Registers,
            2.. if team_bytes <= limits.max_compute_workgroup_storage_size as usize => Self::Workgroup,
            _ => Self::Storage,
        }
    }

    fn place(self) -> &'static str {
        match self {
            Self::Registers => "prelude_registers[i]",
            Self::Workgroup => "prelude_team_work[i]",
            Self::Storage => "prelude_work[prelude_work_index(i)]",
            Self::Slice(_) => "prelude_work[prelude_slice_index(i)]",
        }
    }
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
        let narrowest = capabilities.subgroup.map_or(0, |sizes| sizes.0).clamp(32, 64);
        let group_chains = if team > 1 { 1 } else { narrowest };
        let home = Home::of(kernel, limits);
        let own_slots = if home == Home::Storage { kernel.work_slots.max(1) } else { 0 };
        let is_stored = |slices: &Slices| slices.work_slots > MOST_SLICE_REGISTERS;
        let sliced_slots = kernel.slices.filter(is_stored).map_or(0, |slices| slices.count * slices.work_slots);
        let stored = real * (own_slots + sliced_slots);
        let chain_bytes = stored.max(kernel.all_state_slots().saturating_mul(real)).max(4 * (kernel.state_words + 1));
        let fitting = capabilities.largest_buffer() / chain_bytes;
        if fitting == 0 {
            return Err(ExecError::OutOfMemory(format!("one chain needs a buffer of {chain_bytes} bytes")));
        }
        let in_grid = limits.max_compute_workgroups_per_dimension as usize * group_chains;
        let in_time = (capabilities.most_operations / kernel.operations.max(1)).max(group_chains);
        let most = fitting.min(in_grid).min(in_time);
        // A batch has room for whole workgroups of slices.
        let widest = SLICE_GROUP.min(1 << most.ilog2());
        let slice_group = kernel.slices.map_or(1, |_| chains.next_power_of_two().max(narrowest).min(widest));
        let stride = chains.div_ceil(chains.div_ceil(most - most % slice_group)).next_multiple_of(slice_group);

        let exchange = kernel.own_exchange();
        let module = Module { kernel, exchange: &exchange, home, is_slice: false, group_chains, stride };
        let mut stages = vec![Stage { source: module.write(capabilities), group_chains, slices: 1 }];
        if let Some(slices) = &kernel.slices {
            let home = if is_stored(slices) { Home::Slice(own_slots) } else { Home::Registers };
            let group_chains = slice_group;
            let module = Module { kernel: &kernel.slice(slices), home, is_slice: true, group_chains, ..module };
            stages.push(Stage { source: module.write(capabilities), group_chains, slices: slices.count });
        }
        Ok(Self { stages, stride, work_bytes: stored * stride })
    }
}

/// What decides the text of a module.
struct Module<'a> {
    kernel: &'a Kernel,
    exchange: &'a str,
    home: Home,
    is_slice: bool,
    group_chains: usize,
    stride: usize,
}

impl Module<'_> {
    fn write(&self, capabilities: &Capabilities) -> String {
        let Self { kernel, home, stride, .. } = *self;
        let team = kernel.team;
        let full = capabilities.subgroup.filter(|&(least, greatest)| least == greatest && least <= team.min(64));
        let (sum, opening) = match capabilities.subgroup {
            Some((least, _)) if team <= least => ("prelude_subgroup_sum", ""),
            Some(_) if full.is_some() => ("prelude_sum_of_subgroups", ""),
            Some(_) => ("prelude_sum_of_found_subgroups", "prelude_find_subgroups();"),
            None => ("prelude_sum_in_memory", ""),
        };
        let teamwork = match team {
            1 => PRELUDE_SOLO.to_owned(),
            _ => format!(
                "{PRELUDE_TEAM}fn team_sum(x: real) -> real {{ return {sum}(x); }}\nfn prelude_open_team() {{ {opening} }}"
            ),
        };
        let (main, entry) =
            if self.is_slice { ("prelude_slice_main", "run_slice") } else { ("prelude_main", kernel.entry()) };
        let first_slice_slot = if let Home::Slice(first) = home { first } else { 0 };
        let choices = format!(
            "const PRELUDE_GROUP_SIZE = {group_size}u;
const PRELUDE_STRIDE = {stride}u;
const PRELUDE_WORK_SLOTS = {slots}u;
const PRELUDE_FIRST_SLICE_SLOT = {first_slice_slot}u;
const PRELUDE_STAGED_QUADS = {STAGED_QUADS}u;
const PRELUDE_CANARY_PASSES = {CANARY_PASSES}u;
const PRELUDE_CONTROL_WORDS = {UNIFORM_BYTES}u / 4u;
const PRELUDE_TUNING_HEAD = {UNIFORM_BYTES}u / {real}u;
const PRELUDE_FULL_SUBGROUP = {full_subgroup}u;
const PRELUDE_WORK_IN_REGISTERS = {in_registers};
const PRELUDE_WORK_IN_STORAGE = {in_storage};
fn work(i: u32) -> real {{ return {work}; }}
fn set_work(i: u32, value: real) {{ {work} = value; }}
fn prelude_run() {{ {entry}(); }}
@compute @workgroup_size(PRELUDE_GROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) index: u32) {{
    {main}(group, index);
}}",
            group_size = self.group_chains * team,
            slots = kernel.work_slots.max(1),
            real = kernel.precision.bytes(),
            full_subgroup = full.map_or(0, |sizes| sizes.0),
            in_registers = home == Home::Registers,
            in_storage = home == Home::Storage,
            work = home.place(),
        );
        let bits = if kernel.precision == Precision::F32 { PRELUDE_F32 } else { PRELUDE_F64 };
        source::assemble(kernel, &[PRELUDE, PRELUDE_SLICE, bits, &teamwork, self.exchange, &choices], "main")
    }
}
