//! Whether the errors of modes' weights are honest: `cargo bench --bench weights [CHAINS]`.

use gpu_hmc::run::{DeviceChoice, Settings};
use gpu_hmc::{Model, Options, sample};

const SEEDS: u64 = 100;
/// Each has two modes, of which the heavier has this weight.
const MIXTURES: [(&str, usize, f64, &str); 3] = [
    ("Far apart", 3, 0.7, "normal_lpdf(x | -400, 7), normal_lpdf(x | 0.5, 0.05)"),
    ("Light and narrow", 10, 0.95, "normal_lpdf(x | 2, 0.5), normal_lpdf(x | -2, 0.1)"),
    ("Unlike in shape", 5, 0.6, "gumbel_lpdf(x | 15, 1), student_t_lpdf(x | 8, -15, 0.5)"),
];

fn main() -> gpu_hmc::Result<()> {
    let chains = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(32);
    println!("{SEEDS} seeds of {chains} chains. Ideally 95 ± 2 are within two MCSEs, and z has an RMS of 1 ± 0.07.");
    println!("{:20} {:>8} {:>7} {:>6}", "mixture", "weighed", "within", "RMS z");
    for (name, size, weight, parts) in MIXTURES {
        let program = format!("parameters {{ vector[{size}] x; }} model {{ target += log_mix({weight}, {parts}); }}");
        let model = Model::from_text(&program, "{}", Options::default())?;
        let mut scores = Vec::new();
        for seed in 1..=SEEDS {
            let settings =
                Settings { chains: Some(chains), seed: Some(seed), device: DeviceChoice::Cpu, ..Settings::default() };
            let fit = sample(&model, &settings, &mut ())?;
            let heaviest = fit.record.modes.first().filter(|_| fit.converged());
            scores.extend(heaviest.map(|mode| (mode.weight - weight) / mode.mcse));
        }
        let within = scores.iter().filter(|z| z.abs() < 2.0).count();
        let rms = (scores.iter().map(|z| z * z).sum::<f64>() / scores.len() as f64).sqrt();
        println!("{name:20} {:8} {within:7} {rms:6.2}", scores.len());
    }
    Ok(())
}
