//! Every variant of the kernels is valid WGSL, and translates for every back end.

use crate::support::*;
use gpu_hmc::internals::ensemble::{Bounds, Config, Sampler};
use gpu_hmc::internals::exec::{Device, Precision, check_translations};

#[test]
fn every_variant_translates_to_spirv_msl_and_hlsl() {
    for sampler in SAMPLERS {
        let plain = config(sampler, 1);
        let mut variants =
            vec![(SKEWED, plain, 1), (SKEWED, Config { precision: Precision::F64, ..plain }, 1), (MIXED, plain, 1)];
        if sampler != Sampler::Rmhmc {
            variants.extend([Bounds::Bounce, Bounds::Reject].map(|bounds| (SKEWED, Config { bounds, ..plain }, 1)));
            variants.extend([(SKEWED, plain, 32), (MIXED, plain, 32)]);
        }
        for (source, config, team) in variants {
            let program = team_program(source, &Device::cpu(), config, team).unwrap();
            check_translations(&program.kernel).unwrap_or_else(|error| panic!("{config:?}, team {team}: {error}"));
        }
    }
}
