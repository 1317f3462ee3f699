//! The wgpu executor, for Vulkan, Metal and DX12.
//!
//! Drivers fail silently: watchdogs kill dispatches and Mesa 22 leaves loops early. So each chain ends by writing the
//! dispatch's number and the result of a canary loop, and the host checks both before it believes anything else.

mod adapters;
mod context;
mod executor;
mod prune;
mod shader;
mod translate;

use std::sync::{Arc, LazyLock, Mutex};

use self::adapters::HlslCompiler;
use self::context::Context;
use self::executor::GpuExecutor;
use self::shader::Capabilities;
pub(super) use self::shader::UNIFORM_BYTES;
pub use self::translate::{Translation, check_translations, translations};
use super::{DeviceKind, ExecError, Executor, Fault, Kernel, Probe};
use crate::threads::lock;

/// Mesa's software adapter allowed a dispatch this many loop passes. Version 22 has the cap and 25 does not.
const MESA_LOOP_CAP: usize = 65_535;

/// What a slow GPU of each kind does in a quarter of a second. The strictest watchdog known allows 640 ms.
const DISCRETE_OPERATIONS: usize = 125_000_000_000;
const INTEGRATED_OPERATIONS: usize = 25_000_000_000;

/// naga reaches the bits of an f64 only through a u64.
const F64: wgpu::Features = wgpu::Features::SHADER_F64.union(wgpu::Features::SHADER_INT64);

/// A wgpu adapter, which is opened when the first kernel is loaded.
#[derive(Clone, Debug)]
pub(super) struct Adapter {
    adapter: wgpu::Adapter,
    info: wgpu::AdapterInfo,
    compiler: Option<HlslCompiler>,
    capabilities: Capabilities,
    context: Arc<Mutex<Option<Context>>>,
    fault: Option<(Fault, u32)>,
}

impl Adapter {
    /// Every adapter, from best to worst.
    pub(super) fn list() -> Vec<Self> {
        // NVIDIA's driver can deadlock when threads make and destroy instances and devices side by side, so a process
        // has one instance, and one device for each adapter.
        static ADAPTERS: LazyLock<Vec<Adapter>> = LazyLock::new(Adapter::find);
        ADAPTERS.clone()
    }

    fn find() -> Vec<Self> {
        let mut adapters: Vec<Self> = adapters::enumerate().into_iter().map(Self::new).collect();
        adapters.sort_by_key(|adapter| {
            use wgpu::DeviceType::*;
            let order = [DiscreteGpu, IntegratedGpu, VirtualGpu, Other, Cpu];
            // DX12 has no f64.
            (
                adapter.kind() == DeviceKind::Software,
                adapter.compiles_slowly(),
                order.iter().position(|&kind| kind == adapter.info.device_type),
                adapter.info.backend == wgpu::Backend::Dx12,
            )
        });
        adapters
    }

    fn new((adapter, compiler): (wgpu::Adapter, Option<HlslCompiler>)) -> Self {
        let (info, features) = (adapter.get_info(), adapter.features());
        let capabilities = Capabilities {
            name: info.name.clone(),
            limits: adapter.limits(),
            has_f64: features.contains(F64),
            subgroup: features
                .contains(wgpu::Features::SUBGROUP)
                .then_some((info.subgroup_min_size as usize, info.subgroup_max_size as usize)),
            most_operations: match info.device_type {
                wgpu::DeviceType::DiscreteGpu => DISCRETE_OPERATIONS,
                _ => INTEGRATED_OPERATIONS,
            },
        };
        Self { adapter, info, compiler, capabilities, context: Arc::default(), fault: None }
    }

    pub(super) fn name(&self) -> String {
        self.info.name.clone()
    }

    pub(super) fn backend(&self) -> String {
        let backend = format!("{:?} {} {}", self.info.backend, self.info.driver, self.info.driver_info);
        let compiler = self.compiler.map(|compiler| format!(", with {compiler:?}").to_lowercase());
        backend.trim_end().to_owned() + &compiler.unwrap_or_default()
    }

    pub(super) fn compiles_slowly(&self) -> bool {
        self.compiler == Some(HlslCompiler::Fxc)
    }

    pub(super) fn kind(&self) -> DeviceKind {
        if self.info.device_type == wgpu::DeviceType::Cpu { DeviceKind::Software } else { DeviceKind::Gpu }
    }

    pub(super) fn is_discrete(&self) -> bool {
        self.info.device_type == wgpu::DeviceType::DiscreteGpu
    }

    pub(super) fn has_f64(&self) -> bool {
        self.capabilities.has_f64
    }

    pub(super) fn loop_cap(&self) -> Option<usize> {
        let major: u32 = self.info.driver_info.strip_prefix("Mesa ")?.split('.').next()?.parse().ok()?;
        (self.info.driver == "llvmpipe" && major < 25).then_some(MESA_LOOP_CAP)
    }

    /// The fault gets a device of its own to break.
    pub(super) fn with_fault(self, fault: Fault, dispatch: u32) -> Self {
        Self { context: Arc::default(), fault: Some((fault, dispatch)), ..self }
    }

    pub(super) fn with_limits(mut self, buffer_bytes: usize) -> Self {
        self.capabilities.limits.max_storage_buffer_binding_size = buffer_bytes as u64;
        self.capabilities.subgroup = None;
        self
    }

    pub(super) fn with_varying_subgroups(mut self) -> Self {
        self.capabilities.subgroup = self.capabilities.subgroup.and(Some(translate::METAL_SUBGROUPS));
        self
    }

    /// The shared device, or a new one if that was lost.
    pub(super) fn open(&self) -> Result<Context, ExecError> {
        let mut shared = lock(&self.context);
        match &*shared {
            Some(context) if !context.is_lost() || self.fault.is_some() => Ok(context.clone()),
            _ => Ok(shared.insert(Context::open(&self.adapter)?).clone()),
        }
    }

    pub(super) fn load(&self, kernel: &Kernel, chains: usize) -> Result<Box<dyn Executor>, ExecError> {
        let context = self.open()?;
        let load = |kernel: &Kernel, chains, fault| -> Result<Box<dyn Executor>, ExecError> {
            Ok(Box::new(GpuExecutor::new(context.clone(), &self.capabilities, kernel, chains, fault)?))
        };
        let load_probe = |probe: &Kernel, chains| match self.fault {
            Some((Fault::FoldedGuards, _)) => {
                load(&Kernel { source: probe.source.replace("is_nan(x)", "false"), ..probe.clone() }, chains, None)
            }
            _ => load(probe, chains, None),
        };
        let probe = || Probe(kernel.precision).run(load_probe);
        context.once_trusted(kernel.precision, probe, || load(kernel, chains, self.fault))
    }
}
