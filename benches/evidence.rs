//! Whether the error of `--evidence` is honest: `cargo bench --bench evidence [CHAINS]`.
//!
//! For models with exact answers, it compares the estimates' errors over 100 seeds with the MCSEs that they state.

#[path = "../tests/run/evidence/exact.rs"]
mod exact;

const SEEDS: u64 = 100;

fn main() {
    let chains = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(128);
    println!(
        "{SEEDS} seeds of {chains} chains. Ideally 95 ± 2 are within two MCSEs, and z has mean 0 ± 0.1 and RMS 1 ± 0.07."
    );
    println!(
        "{:20} {:>9} {:>8} {:>7} {:>7} {:>7} {:>6} {:>9}",
        "model", "exact", "trusted", "MCSE", "within", "mean z", "RMS z", "worst |z|"
    );
    for case in &exact::EXACT {
        let errors = case.errors(chains, SEEDS);
        let trusted = errors.len();
        let mcse = errors.iter().map(|error| error.mcse).sum::<f64>() / trusted as f64;
        let scores = Vec::from_iter(errors.iter().map(|error| error.estimate / error.mcse));
        let within = scores.iter().filter(|z| z.abs() < 2.0).count();
        let mean = scores.iter().sum::<f64>() / trusted as f64;
        let rms = (scores.iter().map(|z| z * z).sum::<f64>() / trusted as f64).sqrt();
        let worst = scores.iter().map(|z| z.abs()).fold(0.0, f64::max);
        let exact = (case.log_evidence)();
        println!("{:20} {exact:9.4} {trusted:8} {mcse:7.4} {within:7} {mean:7.2} {rms:6.2} {worst:9.1}", case.name);
    }
}
