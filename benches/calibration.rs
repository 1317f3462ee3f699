//! Whether default runs are honest: `cargo bench --bench calibration`.
//!
//! For five models with exact answers, at 128 and at 4096 chains, it counts how often the exact mean lies within two
//! reported MCSEs over 200 seeds. Then it runs a simulation-based calibration of a hierarchical model.

#[path = "../tests/run/calibration/studies.rs"]
mod studies;

const SEEDS: u64 = 200;
const SIMULATIONS: u64 = 8000;

fn main() {
    println!("Exact mean within two MCSEs, over {SEEDS} seeds (95.4% ± 1.5% is ideal)");
    println!("{:20} {:>11} {:>11}", "model", "128 chains", "4096 chains");
    for case in &studies::EXACT {
        let [few, many] =
            [128, 4096].map(|chains| 100.0 * studies::coverage(case, chains, SEEDS) as f64 / SEEDS as f64);
        println!("{:20} {few:10.1}% {many:10.1}%", case.name);
    }
    for (form, program) in [("non-centred", studies::NON_CENTRED), ("centred", studies::CENTRED)] {
        println!("\nRanks of the true value in {SIMULATIONS} simulations of the {form} form, by tenths");
        for (name, counts) in studies::ranks(program, SIMULATIONS) {
            println!("{name:9} {counts:?}  p = {:.2}", studies::uniformity(&counts));
        }
    }
}
