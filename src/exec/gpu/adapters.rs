//! Asks wgpu for its adapters, with the best compiler of DX12's shaders that there is.

use wgpu::{Backend, Backends, Dx12Compiler, InstanceDescriptor};

/// The compiler behind a DX12 adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HlslCompiler {
    Dxc,
    /// The old one that Windows ships. It takes tens of seconds over a small model.
    Fxc,
}

/// Every adapter, and for DX12's its compiler.
pub(super) fn enumerate() -> Vec<(wgpu::Adapter, Option<HlslCompiler>)> {
    let wanted = descriptor();
    let backends = wanted.backends;
    // Left to itself, wgpu would fall back to FXC without saying so.
    let compiler = match wanted.backend_options.dx12.shader_compiler {
        Dx12Compiler::Fxc => Dx12Compiler::Fxc,
        _ => Dx12Compiler::DynamicDxc { dxc_path: std::env::var("GPU_HMC_DXC").unwrap_or("dxcompiler.dll".into()) },
    };
    let mut adapters = with_compiler(backends, compiler);
    if cfg!(windows) && backends.contains(Backends::DX12) && adapters.iter().all(|(_, compiler)| compiler.is_none()) {
        adapters.extend(with_compiler(Backends::DX12, Dx12Compiler::Fxc));
    }
    adapters
}

fn descriptor() -> InstanceDescriptor {
    let flags = wgpu::InstanceFlags::empty();
    InstanceDescriptor { flags, ..InstanceDescriptor::new_without_display_handle() }.with_env()
}

fn with_compiler(backends: Backends, compiler: Dx12Compiler) -> Vec<(wgpu::Adapter, Option<HlslCompiler>)> {
    let kind = if matches!(compiler, Dx12Compiler::Fxc) { HlslCompiler::Fxc } else { HlslCompiler::Dxc };
    let mut descriptor = InstanceDescriptor { backends, ..descriptor() };
    descriptor.backend_options.dx12.shader_compiler = compiler;
    let labelled = |adapter: wgpu::Adapter| {
        let is_dx12 = adapter.get_info().backend == Backend::Dx12;
        (adapter, is_dx12.then_some(kind))
    };
    pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends)).into_iter().map(labelled).collect()
}
