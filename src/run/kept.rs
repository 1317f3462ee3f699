//! Computes the columns of a block's draws, for the store or for as many of them as are held.

use crate::draws::{Draws, Share};
use crate::ensemble::{Draw, Ending};
use crate::error::Result;
use crate::fit::{Held, Sample};
use crate::model::{Model, Rejections};

/// Consecutive draws of all chains, as the kernel made them.
pub(super) struct Raw<'a> {
    /// The index of the first, among the kept draws.
    pub first: usize,
    pub rows: Vec<Draw<'a>>,
    pub chains: usize,
    pub seed: u64,
}

impl Raw<'_> {
    /// Computes and holds those that the memory plan keeps.
    pub fn add_to(&self, held: &mut Held, model: &Model, rejections: &mut Rejections) -> Result<()> {
        for Sample { share: Share { columns, every, .. }, draws } in held.samples() {
            if columns.start == 0 {
                self.append_to(draws, model, *every, rejections)?;
                continue;
            }
            // The kernel computes a column only with all that come before it.
            let mut block = Draws::new(draws.chains, columns.end);
            self.append_to(&mut block, model, *every, rejections)?;
            block.columns.drain(..columns.start);
            draws.vectors_mut().zip(block.vectors()).for_each(|(vector, more)| vector.extend(more));
        }
        Ok(())
    }

    /// Adds those whose index is a multiple of `every` to `draws`, for as many chains and columns as it has.
    pub fn append_to(&self, draws: &mut Draws, model: &Model, every: usize, rejections: &mut Rejections) -> Result<()> {
        let chosen = self.rows.iter().zip(self.first..).filter(|(_, index)| index.is_multiple_of(every));
        let (rows, indices): (Vec<Draw>, Vec<usize>) = chosen.unzip();
        let (chains, offset) = (draws.chains, model.density_offset());
        for row in &rows {
            let [log_density, acceptance, step_size, depth, steps, diverging, energy] = &mut draws.statistics;
            log_density.extend(row.log_densities()[..chains].iter().map(|value| value + offset));
            acceptance.extend(&row.acceptances()[..chains]);
            step_size.extend(&row.step_sizes()[..chains]);
            depth.extend(&row.depths()[..chains]);
            steps.extend(&row.steps()[..chains]);
            diverging.extend(row.endings().take(chains).map(|ending| f64::from(ending == Ending::Diverged)));
            energy.extend(row.energies()[..chains].iter().map(|value| value - offset));
        }
        let coordinates = model.coordinates();
        let mut positions = Vec::with_capacity(coordinates * rows.len() * chains);
        for index in 0..coordinates {
            rows.iter().for_each(|row| positions.extend(&row.positions()[index * self.chains..][..chains]));
        }
        let points = indices.iter().flat_map(|index| (index * self.chains..).take(chains));
        let keys: Vec<u64> = points.map(|point| key(self.seed, point)).collect();
        if keys.is_empty() { Ok(()) } else { model.append_outputs(&positions, &keys, &mut draws.columns, rejections) }
    }
}

/// The seed of one draw's generated quantities, by SplitMix64.
fn key(seed: u64, point: usize) -> u64 {
    let mix = |z: u64| {
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    };
    mix(mix(seed).wrapping_add((point as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}
