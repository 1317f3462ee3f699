//! Looks for errors in the program that a kernel can only treat as rejections.
//!
//! An index out of range or a `fatal_error` that depends on a parameter would stop Stan. A kernel has one validity flag,
//! so there it would silently cut off part of the posterior.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::Model;
use crate::error::{Error, Result};
use crate::exec::{Device, Precision};

const CANDIDATES: usize = 512;
/// How many of the rejected candidates the interpreter explains.
const EXPLAINED: usize = 8;
/// The farthest step, in units of the distance between two chains.
const REACH: f64 = 3.0;

impl Model {
    /// Fails if the nearest rejected points around these positions, laid out `[coordinate][chain]`, are errors.
    pub fn look_for_errors(&self, positions: &[f64], chains: usize) -> Result<()> {
        let mut random = Pcg64::seed_from_u64(0);
        let trios: Vec<[usize; 3]> = (0..CANDIDATES).map(|_| [(); 3].map(|_| random.random_range(0..chains))).collect();
        let mut candidates = Vec::with_capacity(positions.len() / chains * CANDIDATES);
        for (coordinate, values) in positions.chunks(chains).enumerate() {
            let reach = if coordinate < self.dimension() { REACH / CANDIDATES as f64 } else { 0.0 };
            let step = |(at, &[a, b, c]): (usize, &[usize; 3])| values[a] + reach * at as f64 * (values[b] - values[c]);
            candidates.extend(trios.iter().enumerate().map(step));
        }
        let densities = self.evaluate(&Device::cpu(), Precision::F64, &candidates, CANDIDATES)?.log_density;
        for at in (0..CANDIDATES).filter(|&at| densities[at] == f64::NEG_INFINITY).take(EXPLAINED) {
            let point: Vec<_> = candidates.iter().skip(at).step_by(CANDIDATES).copied().collect();
            if let Err(error @ Error::Program(_)) = self.instance.evaluate(&point).log_density {
                return Err(error);
            }
        }
        Ok(())
    }
}
