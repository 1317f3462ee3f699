//! An open device, on which every failure comes back as an error.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::translate;
use crate::exec::{ExecError, Precision};
use crate::threads::lock;

/// How many compiled shaders are kept.
const CACHED_PIPELINES: usize = 16;

#[derive(Clone, Debug)]
pub(in crate::exec) struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Why the device was lost, once it has been.
    lost: Arc<OnceLock<String>>,
    /// The latest shaders, the oldest first. Between processes, drivers keep caches of their own.
    pipelines: Arc<Mutex<Vec<(String, wgpu::ComputePipeline)>>>,
    /// Whether the device has passed the probe, in f32 and in f64.
    trusted: Arc<[AtomicBool; 2]>,
}

impl Context {
    pub(super) fn open(adapter: &wgpu::Adapter) -> Result<Self, ExecError> {
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & (super::F64 | wgpu::Features::SUBGROUP),
            required_limits: adapter.limits(),
            // The default allocates memory in blocks of hundreds of megabytes, which slows the start.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))
            .map_err(|error| ExecError::Driver(error.to_string()))?;
        let lost: Arc<OnceLock<String>> = Arc::default();
        let (on_loss, on_error) = (lost.clone(), lost.clone());
        device.set_device_lost_callback(move |reason, message| {
            on_loss.get_or_init(|| if message.is_empty() { format!("{reason:?}").to_lowercase() } else { message });
        });
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            on_error.get_or_init(|| error.to_string());
        }));
        Ok(Self { device, queue, lost, pipelines: Arc::default(), trusted: Arc::default() })
    }

    pub(super) fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    /// Returns what `load` makes, once `probe` has passed on this device. The first time they run side by side, since
    /// a driver compiles the probe in much less time than any sampler.
    pub(super) fn once_trusted<T>(
        &self,
        precision: Precision,
        probe: impl FnOnce() -> Result<(), ExecError> + Send,
        load: impl FnOnce() -> Result<T, ExecError>,
    ) -> Result<T, ExecError> {
        let is_trusted = &self.trusted[usize::from(precision == Precision::F64)];
        if is_trusted.load(Ordering::Relaxed) {
            return load();
        }
        let (loaded, verdict) = std::thread::scope(|scope| {
            let probing = scope.spawn(probe);
            (load(), probing.join().unwrap_or_else(|panic| resume_unwind(panic)))
        });
        is_trusted.store(verdict.is_ok(), Ordering::Relaxed);
        verdict.and(loaded)
    }

    /// Runs calls to wgpu, which reports failure in three ways: error scopes, a callback, and panics.
    pub(super) fn guarded<T>(&self, calls: impl FnOnce() -> Result<T, ExecError>) -> Result<T, ExecError> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let outcome = catch_unwind(AssertUnwindSafe(calls));
        let errors: Vec<wgpu::Error> =
            scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        if !errors.is_empty() {
            // Calls on a lost device fail as invalid, and only a poll delivers the news of the loss.
            drop(catch_unwind(AssertUnwindSafe(|| self.device.poll(wgpu::PollType::wait_indefinitely()))));
        }
        match (errors.first(), self.lost.get(), outcome) {
            (Some(error @ wgpu::Error::OutOfMemory { .. }), ..) => Err(ExecError::OutOfMemory(error.to_string())),
            (_, Some(reason), _) => Err(ExecError::DeviceLost(reason.clone())),
            (Some(error), ..) => Err(ExecError::Driver(error.to_string())),
            (None, None, Ok(result)) => result,
            (None, None, Err(panic)) => {
                Err(ExecError::DeviceLost(panic.downcast_ref::<String>().cloned().unwrap_or_default()))
            }
        }
    }

    /// A zeroed buffer. Bindings may not be empty, so it has at least a few bytes.
    pub(super) fn buffer(&self, bytes: usize, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let (size, usage) = (bytes.max(32) as u64, usage | wgpu::BufferUsages::COPY_DST);
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    pub(super) fn buffer_with(&self, contents: &[u8], usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let buffer = self.buffer(contents.len(), usage);
        self.queue.write_buffer(&buffer, 0, contents);
        buffer
    }

    /// The compiled shader. A run that goes back to a sampler, or a second run of a model, finds it ready.
    pub(super) fn pipeline(&self, source: &str) -> Result<wgpu::ComputePipeline, ExecError> {
        if let Some((_, pipeline)) = lock(&self.pipelines).iter().find(|(held, _)| held == source) {
            return Ok(pipeline.clone());
        }
        translate::save(source);
        let module = translate::module(source)?;
        let pipeline = self.guarded(|| Ok(self.compile(module))).map_err(|error| explain(source, error))?;
        let mut cache = lock(&self.pipelines);
        if cache.len() == CACHED_PIPELINES {
            cache.remove(0);
        }
        cache.push((source.into(), pipeline.clone()));
        Ok(pipeline)
    }

    /// Compiles the entry point `main`, for three uniform buffers, four read-only buffers and three writable ones.
    #[expect(unsafe_code, reason = "wgpu's loop counters make small loops several times slower")]
    fn compile(&self, module: naga::Module) -> wgpu::ComputePipeline {
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Naga(Cow::Owned(module)) };
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: bounds checks stay on. What is given up is the defence against a loop that never ends, and every loop
        // in a kernel that we write or generate has a bound on its passes.
        let module = unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        let entries: Vec<_> = (0..10)
            .map(|binding| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty: match binding {
                        0..=2 => wgpu::BufferBindingType::Uniform,
                        _ => wgpu::BufferBindingType::Storage { read_only: binding <= 6 },
                    },
                    has_dynamic_offset: false,
                    min_binding_size: None,
                },
                count: None,
            })
            .collect();
        let bindings =
            self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let layout = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&bindings)], ..Default::default() };
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&self.device.create_pipeline_layout(&layout)),
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        })
    }
}

/// Why a shader was not compiled. Of an invalid one wgpu would say only that, so naga is asked first.
fn explain(source: &str, error: ExecError) -> ExecError {
    match (translate::validate(source), error) {
        (Err(invalid), _) => invalid,
        (_, ExecError::Driver(message)) => {
            translate::save_beside(source, "txt", &message);
            ExecError::Refused(message)
        }
        (_, other) => other,
    }
}
