//! Options of gpu-hmc's own. Wrappers have no way to pass them, so they come from the environment.

use clap::Parser;

use crate::cli::arguments::PrecisionChoice;
use crate::error::{Error, Result};
use crate::run::{DeviceChoice, ReparameterizeChoice, SamplerChoice, SearchChoice, Settings};

pub const VARIABLE: &str = "GPU_HMC_OPTIONS";

/// They mean what they do on the command line.
#[derive(Parser)]
#[command(name = VARIABLE, no_binary_name = true, disable_help_flag = true)]
pub struct Extras {
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
    #[arg(long)]
    pub max_seconds: Option<f64>,
    #[arg(long)]
    precision: Option<PrecisionChoice>,
    #[arg(long)]
    chains: Option<usize>,
    #[arg(long)]
    sampler: Option<SamplerChoice>,
    #[arg(long)]
    search: Option<SearchChoice>,
    #[arg(long)]
    reparameterize: Option<ReparameterizeChoice>,
    #[arg(long)]
    max_gradients: Option<u64>,
    #[arg(long)]
    memory: Option<usize>,
}

impl Extras {
    pub fn read() -> Result<Self> {
        let text = std::env::var(VARIABLE).unwrap_or_default();
        Self::try_parse_from(text.split_whitespace()).map_err(|usage| {
            Error::Settings(format!("in {VARIABLE}, {}", usage.to_string().trim_start_matches("error: ")))
        })
    }

    /// `base`, with each option that was given in place of its own.
    pub fn over(&self, base: Settings) -> Settings {
        Settings {
            device: self.device,
            max_seconds: self.max_seconds,
            precision: self.precision.and_then(PrecisionChoice::fixed),
            chains: self.chains,
            sampler: self.sampler.unwrap_or(base.sampler),
            search: self.search.unwrap_or(base.search),
            reparameterize: self.reparameterize.unwrap_or(base.reparameterize),
            max_gradients: self.max_gradients.unwrap_or(base.max_gradients),
            memory: self.memory.map_or(base.memory, |megabytes| megabytes.saturating_mul(1 << 20)),
            ..base
        }
    }
}
