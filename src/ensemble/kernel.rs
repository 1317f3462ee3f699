//! Joins a model's WGSL to one sampler's, making a kernel that an executor can load.

use super::layout::{Layout, Sizes};
use super::{Bounds, Config, DEEPEST_TREE, EnsembleError, ensure};
use crate::exec::{Device, DeviceKind, Kernel};

const SHARED: [&str; 7] = [
    include_str!("../../shaders/random.wgsl"),
    include_str!("../../shaders/metric.wgsl"),
    include_str!("../../shaders/integrator.wgsl"),
    include_str!("../../shaders/walls.wgsl"),
    include_str!("../../shaders/adapt.wgsl"),
    include_str!("../../shaders/record.wgsl"),
    include_str!("../../shaders/chain.wgsl"),
];

/// A GPU thread has at most 255 registers, and the model's temporaries need some.
const REGISTER_SLOTS: usize = 160;
/// A software adapter takes too long to compile more.
const EMULATED_REGISTER_SLOTS: usize = 64;

/// Stands for a missing wall: WGSL leaves arithmetic on infinities undefined.
const NO_WALL: f64 = 1e37;

/// What a sampler needs to know of a model.
#[derive(Clone, Debug)]
pub struct ModelKernel {
    /// The model's WGSL, inputs, work slots, team and promise about registers, with no state.
    pub kernel: Kernel,
    /// Continuous parameters.
    pub dimension: usize,
    /// Int parameters.
    pub discrete: usize,
    /// Operations in one gradient.
    pub cost: usize,
    /// The interval of each continuous coordinate.
    pub walls: Vec<(f64, f64)>,
    /// Whether a check can be worse than a rejection.
    pub can_fault: bool,
    /// Whether steps that need no value call a copy of the model without it.
    pub has_inner_copy: bool,
}

/// A model and a sampler as one kernel, ready to load.
#[derive(Clone, Debug)]
pub struct SamplerKernel {
    /// The whole kernel.
    pub kernel: Kernel,
    pub(super) config: Config,
    pub(super) layout: Layout,
    /// Operations in one gradient.
    pub(super) cost: usize,
    /// The lower walls, then the upper ones.
    pub(super) walls: Vec<f64>,
}

impl SamplerKernel {
    /// Adds the sampler that `config` names to `model`.
    pub fn join(model: ModelKernel, device: &Device, config: Config) -> Result<Self, EnsembleError> {
        let sizes = Sizes { dimension: model.dimension, discrete: model.discrete };
        check(&config, sizes, model.kernel.team)?;
        let capabilities = config.sampler.capabilities();
        let mut kernel = model.kernel;
        let layout = Layout::new(&config, sizes, &kernel, model.can_fault, device.kind());
        let register_slots =
            if device.kind() == DeviceKind::Software { EMULATED_REGISTER_SLOTS } else { REGISTER_SLOTS };
        kernel.work_in_registers &=
            kernel.team == 1 && layout.work_slots <= register_slots && !capabilities.uses_curvature;
        kernel.work_slots = layout.work_slots;
        kernel.state_slots = layout.rows.end;
        kernel.state_words = layout.words;

        let switches = [
            ("USES_GRADIENT", capabilities.uses_gradient),
            ("USES_CURVATURE", capabilities.uses_curvature),
            ("IN_STEP", config.is_in_step()),
            ("DIAGONAL_ONLY", config.sampler.needs_diagonal_metric(config.bounds)),
            ("HAS_INNER_COPY", model.has_inner_copy && kernel.slices.is_none()),
            ("WHOLE_ROWS", kernel.work_in_registers && device.kind() != DeviceKind::Cpu),
        ];
        kernel.source.extend(switches.map(|(name, on)| format!("const {name} = {on};\n")));
        kernel.source += &layout.declarations;
        kernel.source += &extents(&kernel, &layout, device.kind());
        // What nothing calls is never parsed, and parsing is most of a small kernel's loading time.
        kernel.source += match config.bounds {
            Bounds::Transform => "fn meet_walls() {}\n",
            Bounds::Bounce => "fn meet_walls() { bounce_off_walls(); }\n",
            Bounds::Reject => "fn meet_walls() { notice_walls(); }\n",
        };
        kernel.source += match sizes.discrete {
            0 => "fn sweep_discrete() {}\n",
            _ => "fn sweep_discrete() { gibbs_sweep(random_bits(GIBBS_DRAWS), random_bits(GIBBS_DRAWS + 1u)); }\n",
        };
        kernel.source += match model.can_fault {
            false => "fn notice_fault() {}\n",
            true => concat!("fn notice_fault() { keep_fault(); }\n", include_str!("../../shaders/faults.wgsl")),
        };
        kernel.source.extend(SHARED);
        kernel.source += config.sampler.definition().source;

        let (lower, upper): (Vec<f64>, Vec<f64>) = model.walls.into_iter().unzip();
        let walls = lower.into_iter().chain(upper).map(|wall| wall.clamp(-NO_WALL, NO_WALL)).collect();
        Ok(Self { kernel, config, layout, cost: model.cost, walls })
    }

    /// The device memory that each chain takes.
    pub fn bytes_per_chain(&self) -> usize {
        let kernel = &self.kernel;
        let sliced = kernel.slices.map_or(0, |slices| slices.count * (slices.work_slots + slices.outputs));
        (kernel.work_slots + kernel.state_slots + sliced) * kernel.precision.bytes() + 4 * kernel.state_words
    }
}

/// Declares the lengths of the sampler's loops. A driver unrolls a loop of constant length, and nested ones over memory
/// then take it minutes to compile, so there the lengths are variables. Registers need constants, and a hardware team's
/// loops have a pass or two.
fn extents(kernel: &Kernel, layout: &Layout, device: DeviceKind) -> String {
    if device == DeviceKind::Cpu || kernel.work_in_registers || (device == DeviceKind::Gpu && kernel.team > 1) {
        format!("const extent = DIMENSION;\nconst parked_count = {}u;\nfn load_extents() {{}}\n", layout.parked)
    } else {
        "var<private> extent: u32;\nvar<private> parked_count: u32;\n\
         fn load_extents() { extent = control(EXTENT); parked_count = control(PARKED_EXTENT); }\n"
            .into()
    }
}

fn check(config: &Config, sizes: Sizes, team: usize) -> Result<(), EnsembleError> {
    ensure(config.chains > 0, || "there must be at least one chain".into())?;
    ensure((1..=DEEPEST_TREE).contains(&config.max_depth), || {
        format!("the maximum tree depth must be from 1 to {DEEPEST_TREE}, not {}", config.max_depth)
    })?;
    let capabilities = config.sampler.capabilities();
    ensure(sizes.dimension <= capabilities.most_dimensions, || {
        format!(
            "{} takes at most {} continuous parameters, and this model has {}; use NUTS, with a non-centred form for \
             any funnel",
            config.sampler.name(),
            capabilities.most_dimensions,
            sizes.dimension
        )
    })?;
    if capabilities.uses_curvature {
        ensure(team == 1, || "Riemannian HMC cannot share a chain among a team".into())?;
        ensure(config.bounds == Bounds::Transform, || {
            "Riemannian HMC needs transformed bounds: its implicit steps can neither bounce nor stop at a wall".into()
        })?;
    }
    Ok(())
}
