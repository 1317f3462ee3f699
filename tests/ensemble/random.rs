//! The momenta and uniforms that the kernels draw, read back through a random walk on a flat density.

use crate::support::*;
use gpu_hmc::internals::ensemble::{Advance, Block, Config, Recording, Sampler};
use gpu_hmc::internals::exec::Device;

const CHAINS: usize = 4096;
const DIMENSION: usize = 7;
const ITERATIONS: usize = 64;

/// Passed with probability 6e-7 by each statistic.
const STANDARD_ERRORS: f64 = 5.0;

fn walk(device: &Device, seed: u64) -> Block {
    let config = Config { seed, ..config(Sampler::Rwmh, CHAINS) };
    let flat = program("parameters { vector[7] x; } model { }", device, config);
    let mut ensemble = start(flat, device, &vec![0.0; DIMENSION * CHAINS], 1.0);
    let record = Recording { proposals: true, ..Recording::default() };
    advance(&mut ensemble, &Advance { record, jitter: (0.0, 1.0), ..Advance::new(&[1; ITERATIONS]) })
}

/// `[iteration][coordinate][chain]`.
fn normals(block: &Block) -> Vec<f64> {
    block.draws().flat_map(|draw| draw.momenta()).copied().collect()
}

fn assert_independent(what: &str, first: &[f64], second: &[f64]) {
    let pairs = first.iter().zip(second);
    assert!(standard_errors(pairs.clone().map(|(a, b)| a * b), 0.0) < STANDARD_ERRORS, "{what} are correlated");
    let squares = pairs.map(|(a, b)| (a * a - 1.0) * (b * b - 1.0));
    assert!(standard_errors(squares, 0.0) < STANDARD_ERRORS, "the squares of {what} are correlated");
}

fn draws_have_the_right_moments_and_tails(device: &Device) {
    let block = walk(device, 1);
    let normals = normals(&block);
    for (power, moment) in [(1, 0.0), (2, 1.0), (3, 0.0), (4, 3.0), (6, 15.0)] {
        assert!(standard_errors(normals.iter().map(|x| x.powi(power)), moment) < STANDARD_ERRORS, "moment {power}");
    }
    for edge in [-4.0, -3.0, -2.0, 2.0, 3.0, 4.0_f64] {
        let expected = normal_cdf(-edge.abs()) * normals.len() as f64;
        let beyond = normals.iter().filter(|&&x| x / edge > 1.0).count() as f64;
        assert!((beyond - expected).abs() < STANDARD_ERRORS * expected.sqrt(), "{beyond} draws beyond {edge}");
    }
    assert!(kolmogorov(normals.iter().map(|&x| normal_cdf(x))) < KOLMOGOROV_LIMIT);
    let uniforms = block.draws().flat_map(|draw| draw.step_sizes()).copied();
    assert!(uniforms.clone().all(|uniform| 0.0 < uniform && uniform < 1.0));
    assert!(kolmogorov(uniforms) < KOLMOGOROV_LIMIT);
}

fn chains_coordinates_iterations_and_seeds_are_independent(device: &Device) {
    let block = walk(device, 1);
    let draws = normals(&block);
    for (what, lag) in [
        ("neighbouring chains", 1),
        ("chains a block apart", 64),
        ("neighbouring coordinates", CHAINS),
        ("coordinates of neighbouring pairs", 2 * CHAINS),
        ("successive iterations", DIMENSION * CHAINS),
    ] {
        assert_independent(what, &draws, &draws[lag..]);
    }
    assert_independent("neighbouring seeds", &draws, &normals(&walk(device, 2)));
    let jitters: Vec<f64> = block.draws().flat_map(|draw| draw.step_sizes()).map(|&u| normal_quantile(u)).collect();
    let first: Vec<f64> = block.draws().flat_map(|draw| &draw.momenta()[..CHAINS]).copied().collect();
    assert_independent("jitters and momenta", &jitters, &first);
}

on_both_executors!(draws_have_the_right_moments_and_tails, chains_coordinates_iterations_and_seeds_are_independent);
