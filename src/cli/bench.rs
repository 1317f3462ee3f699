//! `bench`: throughput after warm-up, for each model, sampler and chain count.

use std::time::Instant;

use serde_json::json;

use super::arguments::Bench;
use super::terminal::{print, print_json};
use crate::builtin;
use crate::error::{Error, Result};
use crate::exec::{Device, DeviceKind};
use crate::model::{Model, Options};
use crate::run::{self, Adapt, DeviceChoice, SamplerChoice, Settings};

const CPU_CHAINS: [usize; 3] = [64, 512, 4096];
const GPU_CHAINS: [usize; 4] = [256, 1024, 4096, 16_384];
/// The built-in model on which the two devices are compared. Like most large jobs, it is a long sum over rows.
const TYPICAL: &str = "logistic";

pub(super) fn run(options: &Bench) -> Result<()> {
    super::start_threads(options.hardware.threads)?;
    let started = Instant::now();
    let device = match options.hardware.device.unwrap_or_default() {
        DeviceChoice::Auto
            if Device::gpu().is_ok_and(|gpu| gpu.kind() == DeviceKind::Gpu && !gpu.compiles_slowly()) =>
        {
            DeviceChoice::Gpu
        }
        DeviceChoice::Auto => DeviceChoice::Cpu,
        chosen => chosen,
    };
    let opened = device.open()?;
    opened.prepare();
    let opening_seconds = started.elapsed().as_secs_f64();
    let usual: &[usize] = if opened.kind() == DeviceKind::Gpu { &GPU_CHAINS } else { &CPU_CHAINS };
    let precision = options.hardware.precision.and_then(|choice| choice.fixed());
    if options.sampler.contains(&SamplerChoice::FixedParam) {
        return Err(Error::Settings("fixed_param makes no transitions to measure".into()));
    }
    let mut sweep = Vec::new();
    for &sampler in &options.sampler {
        for &chains in if options.chains.is_empty() { usual } else { &options.chains } {
            let chains = Some(chains);
            let seed = Some(options.seed);
            let steps = options.steps;
            let step_size = options.step_size;
            let adapt = if step_size.is_some() { Adapt::None } else { Adapt::Auto };
            let settings =
                Settings { chains, steps, step_size, adapt, sampler, device, precision, seed, ..Settings::default() };
            settings.validate().map_err(Error::Settings)?;
            sweep.push(settings);
        }
    }
    let names: Vec<&str> = match options.model.is_empty() {
        true => builtin::ALL.iter().map(|model| model.name).collect(),
        false => options.model.iter().map(String::as_str).collect(),
    };
    let load =
        |name| Model::load(name, options.data.as_deref(), &[], Options { seed: options.seed, ..Options::default() });
    let models = names.into_iter().map(load).collect::<Result<Vec<_>>>()?;

    // Rows are printed as they are measured, so the widths are fixed beforehand.
    let width = models.iter().map(|model| model.name().chars().count()).fold(5, usize::max);
    let line = |name: &str, cells: [&str; 6]| {
        let cells: String = cells.iter().map(|cell| format!("{cell:>12}")).collect();
        if options.json { Ok(()) } else { print(&format!("{name:width$}{cells}\n")) }
    };
    if !options.json {
        print(&format!("{}\n\n", opened.name()))?;
    }
    line("model", ["sampler", "precision", "chains", "gradients/s", "ESS/s", "compile ms"])?;
    let mut runs = Vec::new();
    let mut on_gpu = Vec::new();
    for model in &models {
        for settings in &sweep {
            let found = run::measure(model, settings, options.seconds)?;
            let [gradients, ess] = [found.gradients_per_second, found.ess_per_second].map(|rate| format!("{rate:.2e}"));
            let chains = found.chains.to_string();
            let compile = format!("{:.1}", 1e3 * found.compile_seconds);
            line(model.name(), [&found.sampler, &found.precision, &chains, &gradients, &ess, &compile])?;
            runs.push(json!({
                "model": model.name(), "device": found.device, "sampler": found.sampler, "precision": found.precision,
                "chains": found.chains, "gradients_per_second": found.gradients_per_second,
                "ess_per_second": found.ess_per_second, "compile_seconds": found.compile_seconds,
            }));
            on_gpu.extend((opened.kind() == DeviceKind::Gpu && model.name() == TYPICAL).then_some(found));
        }
    }
    if options.json {
        return print_json(&json!({"runs": runs}));
    }
    if !options.model.is_empty() || options.hardware.device.is_some() {
        return Ok(());
    }
    let Some(typical) = models.iter().find(|model| model.name() == TYPICAL).filter(|_| !on_gpu.is_empty()) else {
        return print("\nNo hardware GPU was found, so jobs of every size run on the CPU.\n");
    };
    let settings = Settings { device: DeviceChoice::Cpu, seed: Some(options.seed), ..Settings::default() };
    let race = Race {
        cpu_rate: run::measure(typical, &settings, options.seconds)?.gradients_per_second,
        gpu_rate: on_gpu.iter().map(|found| found.gradients_per_second).fold(0.0, f64::max),
        start_seconds: opening_seconds + on_gpu.iter().map(|found| found.compile_seconds).fold(0.0, f64::max),
    };
    print(&format!("\n{}\n", race.outcome()))
}

/// The two devices on one model.
struct Race {
    /// Gradients a second.
    cpu_rate: f64,
    gpu_rate: f64,
    /// What the GPU takes before its first.
    start_seconds: f64,
}

impl Race {
    fn outcome(&self) -> String {
        let speed = self.gpu_rate / self.cpu_rate;
        if speed <= 1.0 {
            return format!("Your GPU does {speed:.2} of your CPU's gradients a second, so it wins at no size of job.");
        }
        let seconds = self.start_seconds * speed / (speed - 1.0);
        format!(
            "Your GPU beats your CPU on jobs that take the CPU over {seconds:.1} s ({:.0e} gradients of `{TYPICAL}`), by up to {speed:.1} times.",
            seconds * self.cpu_rate
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Race;

    #[test]
    fn the_gpu_wins_from_where_it_has_caught_up() {
        let outcome = |gpu_rate| Race { cpu_rate: 1e6, gpu_rate, start_seconds: 1.5 }.outcome();
        assert!(outcome(4e6).contains("over 2.0 s (2e6 gradients"), "{}", outcome(4e6));
        assert!(outcome(5e5).contains("no size"));
    }
}
