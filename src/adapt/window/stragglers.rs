//! Which chains have so little mass around them that they should restart from others.

use super::{Slope, Window};
use crate::diagnostics::mean;

/// A normal's log density varies by `√(d/2)` about a level `d/2` under its peak. A straggler is that far down, and this
/// many of those deviations, and this margin. From the trial.
const DEVIATIONS: f64 = 5.0;
const MARGIN: f64 = 10.0;
/// The most that one coordinate's flatness may add to a chain's log volume. More would forgive a chain on a plateau.
const MOST_VOLUME: f64 = 7.0;
/// The usual widths are those of this many chains on each side of the leader.
const PEERS: usize = 2;

/// The chains, divided in two.
#[derive(Debug, PartialEq)]
pub struct Standing {
    /// Those with little mass around them, from the worst.
    pub lagging: Vec<usize>,
    /// The others, in order. There is always one.
    pub sound: Vec<usize>,
}

impl Standing {
    /// Compares each chain with a *leader*, the one at `fraction` of the way up the log densities.
    ///
    /// A low density alone proves nothing, as in a wide mode or a funnel's mouth, so it is forgiven where the gradients
    /// show room to make up for it.
    pub fn of(window: &Window, fraction: f64) -> Self {
        let levels = window.levels();
        let order = window.ranking();
        let leader = ((1.0 - fraction) * order.len() as f64) as usize;
        let floor = levels[order[leader]] - straggling_depth(window.dimension());
        if levels.iter().all(|&level| level >= floor) {
            return Self { lagging: Vec::new(), sound: (0..window.chains()).collect() };
        }

        let peers = &order[leader.saturating_sub(PEERS)..order.len().min(leader + PEERS)];
        let usual_width = |index| mean(peers.iter().map(|&peer| log_width(window.slope(index, peer))));
        let usual_widths: Vec<f64> = (0..window.dimension()).map(usual_width).collect();
        let log_volume = |chain: usize| -> f64 {
            let excess = |(index, usual)| f64::min(log_width(window.slope(index, chain)) - usual, MOST_VOLUME);
            usual_widths.iter().enumerate().map(excess).sum()
        };
        let is_sound = |&chain: &usize| {
            // The widths hold for the whole window, so a chain that is only visiting a low place gets its usual level.
            let level = levels[chain].max(mean(window.block.draws().map(|draw| draw.log_densities()[chain])));
            level >= floor || level + log_volume(chain) >= floor
        };
        let (mut sound, mut lagging): (Vec<usize>, Vec<usize>) = order.iter().copied().partition(is_sound);
        lagging.reverse();
        sound.sort_unstable();
        Self { lagging, sound }
    }
}

/// How far under the leader's log density a chain lags.
pub fn straggling_depth(dimension: usize) -> f64 {
    let half = dimension as f64 / 2.0;
    MARGIN + half + DEVIATIONS * half.sqrt()
}

/// A normal's width is the reciprocal of its gradient's root mean square.
fn log_width(Slope { mean, variance }: Slope) -> f64 {
    -(mean * mean + variance).clamp(f64::MIN_POSITIVE, f64::MAX).ln() / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::{healthy, window};

    #[test]
    fn low_chains_lag_from_the_worst() {
        assert!(Standing::of(&healthy(4), 1.0).lagging.is_empty());
        let window = window(4, |_, chain, made| made.log_density -= if chain < 3 { 100.0 * chain as f64 } else { 0.0 });
        assert_eq!(Standing::of(&window, 0.75).lagging, [2, 1]);
    }

    #[test]
    fn a_low_chain_is_forgiven_where_it_has_room() {
        let window = window(8, |_, chain, made| {
            if chain < 2 {
                made.log_density = -22.0;
                made.gradient = vec![if chain == 0 { 1e-3 } else { 1.0 }; 2];
            }
        });
        assert_eq!(Standing::of(&window, 1.0).lagging, [1]);
    }

    #[test]
    fn some_chain_is_sound_whatever_the_log_densities() {
        for odd in [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            for count in [1, 20, 32] {
                let window = window(4, |_, chain, made| made.log_density = if chain < count { odd } else { 0.0 });
                assert!([0.75, 1.0].iter().all(|&fraction| !Standing::of(&window, fraction).sound.is_empty()), "{odd}");
            }
        }
    }
}
