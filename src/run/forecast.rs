//! Guesses at how long a job takes on a device, from counts of operations alone.

use super::Settings;
use crate::adapt::{FEWEST_EFFECTIVE, FEWEST_POOLED};
use crate::draws::Statistic;
use crate::exec::{Device, DeviceKind, Precision};
use crate::graph::Arithmetic;
use crate::model::Model;
use crate::threads;

/// Gradients that an easy posterior takes: in each chain, for each effective draw, and in one transition.
const GRADIENTS_A_CHAIN: f64 = 250.0;
const GRADIENTS_AN_EFFECTIVE: f64 = 6.0;
const GRADIENTS_A_TRANSITION: usize = 5;
/// The integrator's operations in a step: for each coordinate, and besides.
const COORDINATE_COST: usize = 10;
const STEP_OVERHEAD: usize = 20;
/// The time to open an adapter and compile a kernel for it, and to load one on the CPU.
const GPU_START_SECONDS: f64 = 1.0;
const CPU_START_SECONDS: f64 = 0.01;
/// The time that one invocation takes over an operation, however idle its GPU is.
const INVOCATION_SECONDS: f64 = 4e-9;
/// How much slower f64 is. Most GPUs have few units for it, and have its functions only from us.
const GPU_F64_SLOWNESS: f64 = 16.0;
const CPU_F64_SLOWNESS: f64 = 2.0;
/// The host's time for one column of one chain: its draws, their summaries, and its moments in warm-up.
const COLUMN_SECONDS: f64 = 2e-6;
/// The chains that a GPU may be given, and that a software adapter is.
const GPU_CHAINS: [usize; 8] = [32, 64, 128, 256, 512, 1024, 2048, 4096];
const SOFTWARE_CHAINS: usize = 64;
/// More chains see more, so a GPU gets the most that take no more than this many times the least time.
const AFFORDABLE_DELAY: f64 = 1.15;
/// The fewest draws of every chain's position that should fit in the memory allowed. This also keeps the host's share of
/// a large model's run small.
const HELD_DRAWS: usize = 128;

/// All that a forecast knows of a device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Hardware {
    pub kind: DeviceKind,
    /// Operations a second in f32: of one core, or of a whole adapter.
    pub rate: f64,
    /// The host's.
    pub cores: usize,
}

impl Hardware {
    pub fn of(device: &Device) -> Self {
        Self { kind: device.kind(), rate: device.rate(), cores: threads::cores() }
    }

    /// The best GPU that this host could have.
    pub fn with_best_gpu(self) -> Self {
        Self { kind: DeviceKind::Gpu, rate: Device::DISCRETE_RATE, ..self }
    }

    pub fn start_seconds(self) -> f64 {
        if self.kind == DeviceKind::Cpu { CPU_START_SECONDS } else { GPU_START_SECONDS }
    }
}

/// The operations in one leapfrog step with a diagonal metric.
pub(super) fn step_cost(model: &Model) -> f64 {
    (model.cost() + COORDINATE_COST * model.dimension() + STEP_OVERHEAD) as f64
}

/// A job.
#[derive(Clone, Copy)]
pub(super) struct Forecast<'a> {
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub precision: Precision,
}

impl<'a> Forecast<'a> {
    /// In the precision that the job would like.
    pub fn new(model: &'a Model, settings: &'a Settings) -> Self {
        let precision = match model.arithmetic() {
            Arithmetic::Any => settings.precision.unwrap_or(Precision::F32),
            _ => Precision::F64,
        };
        Self { model, settings, precision }
    }

    /// The time for one step of all the chains.
    pub fn step_seconds(self, hardware: Hardware, chains: usize) -> f64 {
        let is_double = self.precision == Precision::F64;
        let one_step = step_cost(self.model) / hardware.rate;
        if hardware.kind == DeviceKind::Cpu {
            let blocks = chains as f64 * if is_double { CPU_F64_SLOWNESS } else { 1.0 } / Device::CPU_LANES as f64;
            let busy = (blocks.ceil() as usize * self.model.slices()).min(hardware.cores);
            return blocks.ceil() * Device::CPU_LANES as f64 * one_step / busy as f64;
        }
        let crowded = chains as f64 * one_step * if is_double { GPU_F64_SLOWNESS } else { 1.0 };
        crowded.max(self.model.span_on_gpu(chains) * INVOCATION_SECONDS)
    }

    /// The steps of each chain in a run that goes well.
    pub fn steps(self, chains: usize) -> f64 {
        let Settings { warmup, draws, thin, steps, target_ess, .. } = *self.settings;
        let iterations = warmup.unwrap_or(0) + draws.unwrap_or(0) * thin.unwrap_or(1);
        let asked = (iterations * steps.unwrap_or(GRADIENTS_A_TRANSITION)) as f64;
        match (warmup, draws) {
            (Some(_), Some(_)) => asked,
            _ => asked.max(GRADIENTS_A_CHAIN + GRADIENTS_AN_EFFECTIVE * target_ess / chains as f64),
        }
    }

    /// The time of such a run.
    pub fn seconds(self, hardware: Hardware, chains: usize) -> f64 {
        let columns = self.model.columns().len() + Statistic::ALL.len();
        let host = (chains * columns) as f64 * COLUMN_SECONDS / hardware.cores as f64;
        hardware.start_seconds() + self.steps(chains) * self.step_seconds(hardware, chains) + host
    }

    /// The number of chains. Every chain pays for its own warm-up, so only those that cost little are added.
    pub fn chains(self, hardware: Hardware) -> usize {
        let fewest = 2 * FEWEST_POOLED;
        let wanted = || match hardware.kind {
            DeviceKind::Gpu => {
                let seconds = |chains: usize| self.seconds(hardware, chains);
                let least = GPU_CHAINS.map(seconds).into_iter().fold(f64::INFINITY, f64::min);
                GPU_CHAINS.into_iter().rfind(|&chains| seconds(chains) <= AFFORDABLE_DELAY * least).unwrap_or(fewest)
            }
            DeviceKind::Software => SOFTWARE_CHAINS,
            // Cores that can share a block's rows need no chains of their own, and those beyond what the ESS can keep busy
            // would only add warm-up.
            DeviceKind::Cpu => {
                let blocks = hardware.cores.div_ceil(self.model.slices());
                (Device::CPU_LANES * blocks)
                    .min((self.settings.target_ess / FEWEST_EFFECTIVE) as usize / fewest * fewest)
            }
        };
        let draw_bytes = size_of::<f64>() * (self.model.dimension() + Statistic::ALL.len());
        let fitting = self.settings.memory / (HELD_DRAWS * draw_bytes);
        self.settings.chains.unwrap_or_else(|| wanted().min(1 << fitting.max(1).ilog2()).max(fewest))
    }

    /// Whether the job should start on `other`, with each device at the chain count that suits it.
    pub fn prefers(self, other: Hardware, present: Hardware) -> bool {
        let present_seconds = self.seconds(present, self.chains(present));
        present_seconds > other.start_seconds() && present_seconds > self.seconds(other, self.chains(other))
    }

    /// Whether so many steps of these chains would repay moving them to `other`.
    pub fn repays(self, other: Hardware, present: Hardware, chains: usize, steps: f64) -> bool {
        let present_seconds = steps * self.step_seconds(present, chains);
        present_seconds > other.start_seconds()
            && present_seconds > other.start_seconds() + steps * self.step_seconds(other, chains)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Options;

    const LAPTOP: Hardware = Hardware { kind: DeviceKind::Cpu, rate: 3.2e10, cores: 8 };
    const INTEGRATED: Hardware = Hardware { kind: DeviceKind::Gpu, rate: Device::INTEGRATED_RATE, cores: 8 };
    const DISCRETE: Hardware = Hardware { kind: DeviceKind::Gpu, rate: Device::DISCRETE_RATE, cores: 8 };

    fn logistic(rows: usize) -> Model {
        let program = format!(
            "transformed data {{
               matrix[{rows}, 20] X; array[{rows}] int y;
               for (n in 1:{rows}) {{ y[n] = bernoulli_rng(0.5); for (k in 1:20) X[n, k] = normal_rng(0, 1); }}
             }}
             parameters {{ vector[20] b; }}
             model {{ y ~ bernoulli_logit(X * b); }}"
        );
        Model::from_text(&program, "{}", Options::default()).unwrap()
    }

    #[test]
    fn a_small_job_starts_on_the_cpu_and_moves_only_once_it_has_proved_long() {
        let (model, settings) = (logistic(20_000), Settings::default());
        let job = Forecast::new(&model, &settings);
        assert!(!job.prefers(DISCRETE, LAPTOP));
        let chains = job.chains(LAPTOP);
        assert!(!job.repays(DISCRETE, LAPTOP, chains, job.steps(chains)));
        assert!(job.repays(DISCRETE, LAPTOP, chains, 100.0 * job.steps(chains)));
        assert!(!job.repays(LAPTOP, DISCRETE, chains, 100.0 * job.steps(chains)));
    }

    #[test]
    fn a_long_job_goes_to_a_discrete_gpu_but_not_to_an_integrated_one_or_in_f64() {
        let model = logistic(20_000);
        let long = Settings { chains: Some(256), warmup: Some(500), draws: Some(500), ..Settings::default() };
        let job = Forecast::new(&model, &long);
        assert!(job.prefers(DISCRETE, LAPTOP));
        assert!(!job.prefers(INTEGRATED, Hardware { cores: 16, ..LAPTOP }));
        assert!(!Forecast { precision: Precision::F64, ..job }.prefers(INTEGRATED, LAPTOP));
    }

    #[test]
    fn few_chains_of_a_tiny_model_never_move_to_a_gpu() {
        let (model, settings) =
            (Model::load("eight_schools", None, &[], Options::default()).unwrap(), Settings::default());
        assert!(!Forecast::new(&model, &settings).repays(DISCRETE, LAPTOP, 32, 1e12));
    }

    #[test]
    fn dear_gradients_get_few_chains_on_any_device() {
        let settings = Settings::default();
        let [small, large] = [100, 100_000].map(logistic);
        let chains = |model, hardware| Forecast::new(model, &settings).chains(hardware);
        assert_eq!([DISCRETE, LAPTOP].map(|hardware| chains(&small, hardware)), [4096, 96]);
        assert_eq!(chains(&large, LAPTOP), 32);
        assert!(chains(&large, INTEGRATED) < chains(&large, DISCRETE) && chains(&large, DISCRETE) <= 1024);
    }
}
