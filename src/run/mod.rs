//! Initialisation, warm-up, sampling, stopping and the verdict.

mod observer;
mod settings;

pub use observer::{Observer, Phase, Progress};
pub use settings::{Adapt, BoundsChoice, DeviceChoice, Init, MetricChoice, SamplerChoice, Settings};
