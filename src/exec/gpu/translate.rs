//! Checks, with no device, that a kernel is valid WGSL and that naga can write it for Vulkan, Metal and DX12.

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities as Features, ValidationFlags, Validator};

use super::shader::{Capabilities, Shader};
use crate::exec::{ExecError, Kernel, Precision};

/// A whole shader, as a driver gets it.
pub(super) fn module(source: &str) -> Result<naga::Module, ExecError> {
    let mut module = crate::exec::source::parse(source)?;
    super::prune::prune(&mut module);
    Ok(module)
}

/// Parses and validates a whole shader.
pub(super) fn validate(source: &str) -> Result<(naga::Module, naga::valid::ModuleInfo), ExecError> {
    let module = module(source)?;
    let info = Validator::new(ValidationFlags::all(), Features::all())
        .validate(&module)
        .map_err(|error| ExecError::InvalidShader(error.emit_to_string(source)))?;
    Ok((module, info))
}

/// Validates `kernel` as a GPU would get it, and translates it to SPIR-V and, in f32, to MSL and HLSL. A team kernel
/// is tried with and without subgroup operations.
pub fn check_translations(kernel: &Kernel) -> Result<(), ExecError> {
    let failed =
        |language: &str, error: &dyn std::fmt::Display| ExecError::InvalidShader(format!("{language}: {error}"));
    for &subgroup in if kernel.team > 1 { &[None, Some((4, 4))][..] } else { &[None] } {
        let capabilities =
            Capabilities { name: "naga".into(), limits: wgpu::Limits::default(), has_f64: true, subgroup };
        let (module, info) = validate(&Shader::new(kernel, 64, &capabilities)?.source)?;
        let options = spv::Options { lang_version: (1, 3), ..Default::default() };
        spv::write_vec(&module, &info, &options, None).map_err(|error| failed("SPIR-V", &error))?;
        if kernel.precision == Precision::F32 {
            let options = msl::Options { lang_version: (2, 4), ..Default::default() };
            msl::write_string(&module, &info, &options, &Default::default()).map_err(|error| failed("MSL", &error))?;
            let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
            hlsl::Writer::new(&mut String::new(), &options, &Default::default())
                .write(&module, &info, None)
                .map_err(|error| failed("HLSL", &error))?;
        }
    }
    Ok(())
}
