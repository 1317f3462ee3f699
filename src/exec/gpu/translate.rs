//! Checks, with no device, that a kernel is valid WGSL and that naga can write it for Vulkan, Metal and DX12.
//!
//! While `GPU_HMC_SHADERS` names a folder, every shader is also saved there, for other compilers and for bug reports.

use std::path::PathBuf;

use naga::back::{hlsl, msl, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities as Features, ModuleInfo, ValidationFlags, Validator};

use super::shader::{Capabilities, Shader, Stage};
use crate::exec::{ExecError, Kernel, Precision};

/// The least and greatest sizes of a subgroup, as wgpu reports them for Metal.
pub(super) const METAL_SUBGROUPS: (usize, usize) = (4, 64);
/// Likewise without any, on NVIDIA's cards, and there.
const SUBGROUPS: [Option<(usize, usize)>; 3] = [None, Some((32, 32)), Some(METAL_SUBGROUPS)];
/// The chains that a translation is laid out for.
const CHAINS: usize = 64;

/// A whole shader, in the languages of the systems that have no f64.
pub struct Translation {
    /// What the others were made from.
    pub wgsl: String,
    /// For Metal.
    pub msl: String,
    /// For DX12.
    pub hlsl: String,
}

/// A whole shader, as a driver gets it.
pub(super) fn module(source: &str) -> Result<naga::Module, ExecError> {
    let mut module = crate::exec::source::parse(source)?;
    super::prune::prune(&mut module);
    Ok(module)
}

/// Parses and validates a whole shader.
pub(super) fn validate(source: &str) -> Result<(naga::Module, ModuleInfo), ExecError> {
    let module = module(source)?;
    let info = Validator::new(ValidationFlags::all(), Features::all())
        .validate(&module)
        .map_err(|error| ExecError::InvalidShader(error.emit_to_string(source)))?;
    Ok((module, info))
}

/// Validates `kernel` as a GPU would get it, and translates it to SPIR-V and, in f32, to MSL and HLSL. A team kernel
/// is tried with each kind of subgroup.
pub fn check_translations(kernel: &Kernel) -> Result<(), ExecError> {
    translations(kernel).map(drop)
}

/// Likewise, and returns the texts; there are none in f64.
pub fn translations(kernel: &Kernel) -> Result<Vec<Translation>, ExecError> {
    let mut translations = Vec::new();
    for &subgroup in if kernel.team > 1 { &SUBGROUPS[..] } else { &[None] } {
        let capabilities = Capabilities {
            name: "naga".into(),
            limits: wgpu::Limits::default(),
            has_f64: true,
            subgroup,
            most_operations: usize::MAX,
        };
        for Stage { source, .. } in Shader::new(kernel, CHAINS, &capabilities)?.stages {
            let (module, info) = validate(&source)?;
            let options = spv::Options { lang_version: (1, 3), ..Default::default() };
            spv::write_vec(&module, &info, &options, None).map_err(failed("SPIR-V"))?;
            if kernel.precision == Precision::F32 {
                save(&source);
                translations.push(Translation::new(source, &module, &info)?);
            }
        }
    }
    Ok(translations)
}

impl Translation {
    /// The options are those that wgpu takes from [`Context`](super::context::Context).
    fn new(wgsl: String, module: &naga::Module, info: &ModuleInfo) -> Result<Self, ExecError> {
        let policy = BoundsCheckPolicy::Restrict;
        let options = msl::Options {
            lang_version: (2, 4),
            bounds_check_policies: BoundsCheckPolicies { index: policy, buffer: policy, ..Default::default() },
            zero_initialize_workgroup_memory: false,
            force_loop_bounding: false,
            ..Default::default()
        };
        let (msl, _) = msl::write_string(module, info, &options, &Default::default()).map_err(failed("MSL"))?;
        let options = hlsl::Options {
            shader_model: hlsl::ShaderModel::V6_0,
            zero_initialize_workgroup_memory: false,
            force_loop_bounding: false,
            ..Default::default()
        };
        let mut hlsl = String::new();
        hlsl::Writer::new(&mut hlsl, &options, &Default::default())
            .write(module, info, None)
            .map_err(failed("HLSL"))?;
        Ok(Self { wgsl, msl, hlsl })
    }
}

fn failed<E: std::fmt::Display>(language: &str) -> impl Fn(E) -> ExecError {
    move |error| ExecError::InvalidShader(format!("{language}: {error}"))
}

/// Saves a shader, if that has been asked for.
pub(super) fn save(source: &str) {
    save_beside(source, "wgsl", source);
}

/// Saves a text under the name of its shader, with this ending. It is only an aid, so a failure ends nothing.
pub(super) fn save_beside(source: &str, ending: &str, text: &str) {
    let Some(folder) = std::env::var_os("GPU_HMC_SHADERS").map(PathBuf::from) else { return };
    let path = folder.join(format!("{:016x}.{ending}", xxhash_rust::xxh3::xxh3_64(source.as_bytes())));
    std::fs::create_dir_all(folder).and_then(|()| std::fs::write(path, text)).ok();
}
