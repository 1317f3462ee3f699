//! The usual kernel of a sampler, of which the CPU executor parses only once what all others share.

use std::sync::LazyLock;

use super::batch;
use crate::ensemble::{Config, ModelKernel, Sampler, SamplerKernel};
use crate::exec::{Device, Precision, Template};
use crate::graph::{self, Graph};
use crate::plan::Density;

/// HMC on a density that calls the commonest functions.
pub fn template() -> &'static Template {
    static TEMPLATE: LazyLock<Template> = LazyLock::new(|| {
        let Ok(graph) =
            Graph::record(|| Ok::<_, std::convert::Infallible>(vec![graph::input(0).exp().log1p().ln().log1p_exp()]));
        let code = Density::new(graph, 1, Vec::new()).code(1, false).expect("a density of one term has code");
        let kernel = batch::kernel(&code, Precision::F64);
        let model = ModelKernel {
            kernel,
            dimension: 1,
            discrete: 0,
            cost: 1,
            walls: Vec::new(),
            can_fault: false,
            has_inner_copy: true,
        };
        let joined = SamplerKernel::join(model, &Device::cpu(), Config::new(Sampler::Hmc, Precision::F64, 1, 0));
        Template::new(&joined.expect("HMC takes any model").kernel)
    });
    &TEMPLATE
}
