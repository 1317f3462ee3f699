//! Chains that the shared step size does not suit. They get smaller steps until they work loose.

use crate::adapt::Window;
use crate::diagnostics::mean;

/// A chain that accepts less than this share of what the others do is stuck.
const STUCK: f64 = 0.2;
/// Its steps shrink by this factor in each such window, down to the least, and recover as fast.
const LOOSENING: f64 = 4.0;
const LEAST_FACTOR: f64 = 1e-6;
/// A chain that was stuck in this many windows is somewhere narrower than the others are.
const CONFINING_STRIKES: usize = 2;

pub struct Stuck {
    /// Each chain's step size, as a share of the shared one.
    pub factors: Vec<f64>,
    /// The windows in which each was stuck.
    strikes: Vec<usize>,
}

impl Stuck {
    pub fn none(chains: usize) -> Self {
        Self { factors: vec![1.0; chains], strikes: vec![0; chains] }
    }

    /// Shrinks the steps of stuck chains, and lets the others' recover. Returns the `sound` chains that moved with the
    /// shared step size, or all of them if none did.
    pub fn loosen(&mut self, window: &Window, sound: &[usize]) -> Vec<usize> {
        let acceptances = &window.block.totals.acceptance;
        let least = STUCK * mean(sound.iter().map(|&chain| acceptances[chain]));
        let is_ordinary = |&chain: &usize| acceptances[chain] >= least && self.factors[chain] == 1.0;
        let ordinary: Vec<usize> = sound.iter().copied().filter(is_ordinary).collect();
        for ((factor, strikes), &acceptance) in self.factors.iter_mut().zip(&mut self.strikes).zip(acceptances) {
            if acceptance < least {
                *factor = (*factor / LOOSENING).max(LEAST_FACTOR);
                *strikes += 1;
            } else {
                *factor = (*factor * LOOSENING).min(1.0);
            }
        }
        if ordinary.is_empty() { sound.to_vec() } else { ordinary }
    }

    pub fn has_stuck(&self, chain: usize) -> bool {
        self.strikes[chain] > 0
    }

    pub fn is_confined(&self, chain: usize) -> bool {
        self.strikes[chain] >= CONFINING_STRIKES
    }

    /// Clears the record of a chain that has been moved.
    pub fn pardon(&mut self, chain: usize) {
        self.strikes[chain] = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::{CHAINS, all_chains, healthy, window};

    #[test]
    fn a_stuck_chain_gets_smaller_steps_until_it_moves() {
        let mut stuck = Stuck::none(CHAINS);
        let sticking = window(6, |_, chain, made| made.acceptance *= f64::from(chain > 0));
        assert_eq!(stuck.loosen(&sticking, &all_chains()), all_chains()[1..]);
        assert!(stuck.has_stuck(0) && !stuck.is_confined(0));
        stuck.loosen(&sticking, &all_chains());
        assert!(stuck.is_confined(0) && stuck.factors[..2] == [1.0 / 16.0, 1.0]);
        let ordinary = [(); 3].map(|()| stuck.loosen(&healthy(6), &all_chains()).len());
        assert_eq!(ordinary, [CHAINS - 1, CHAINS - 1, CHAINS]);
    }
}
