//! Chains that keep away from the others: those on their way up a slope, and those that may be in another mode.

use super::{Slope, Window};
use crate::diagnostics::quantile;
use crate::ensemble::Draw;

/// A chain is on a slope when its mean gradient is this many of that gradient's deviations from 0.
const STEEP: f64 = 5.0;
/// The gradient of a chain that hardly moved is steady for that reason alone. So it must have moved this often, and in
/// half its transitions.
const FEWEST_MOVES: usize = 3;
/// At most one chain in this many is taken to be climbing. With more, the ensemble's centre is itself in doubt.
const CLIMBERS_ONE_IN: usize = 4;
/// A chain on a slope that rises by this much log density marks no mode.
const SLIGHT_CLIMB: f64 = 2.0;
/// A gap of this many within-chain deviations between chains' means may divide two modes.
const GAP: f64 = 3.0;
/// That deviation is this quantile of the chains' own, so that stuck chains do not shrink it.
const WIDE_CHAIN: f64 = 0.75;
/// Means that span fewer gaps than this spread no more than the draws of one chain do.
const LEAST_SPAN: f64 = 1.5;

/// Each chain's mean position in one coordinate.
fn places(window: &Window, index: usize) -> &[f64] {
    &window.block.position_moments.means[index * window.chains()..][..window.chains()]
}

/// Those of the chains, in order, that kept moving on a slope which rises by over `height` to the ensemble's centre.
/// They are far down a tail, as of a log scale, and not in another mode, where the gradient would turn.
pub fn climbers(window: &Window, chains: &[usize], height: f64) -> Vec<usize> {
    let levels: Vec<&[f64]> = window.block.draws().map(Draw::log_densities).collect();
    let moves = |chain: usize| levels.windows(2).filter(|pair| pair[0][chain] != pair[1][chain]).count();
    let mut found = Vec::new();
    for index in 0..window.dimension() {
        let is_on_slope = |&&chain: &&usize| {
            let Slope { mean, variance } = window.slope(index, chain);
            mean * mean > STEEP * STEEP * variance && moves(chain) >= FEWEST_MOVES.max(levels.len() / 2)
        };
        let mut sloping = chains.iter().filter(is_on_slope).peekable();
        if sloping.peek().is_some() {
            let places = places(window, index);
            let centre = quantile(places, 0.5);
            found.extend(sloping.filter(|&&chain| window.slope(index, chain).mean * (centre - places[chain]) > height));
        }
    }
    found.sort_unstable();
    found.dedup();
    found.truncate(chains.len() / CLIMBERS_ONE_IN);
    found
}

/// One of the chains from each side of every gap between their means, until there are `enough`.
pub fn outposts(window: &Window, chains: &[usize], enough: usize) -> Vec<usize> {
    let climbers = climbers(window, chains, SLIGHT_CLIMB);
    let mut level: Vec<usize> = chains.iter().copied().filter(|chain| climbers.binary_search(chain).is_err()).collect();
    let mut outposts: Vec<usize> = Vec::new();
    for index in 0..window.dimension() {
        let means = places(window, index);
        let squares = &window.block.position_moments.squares[index * window.chains()..][..window.block.watched];
        let gap = GAP * (quantile(squares, WIDE_CHAIN) / window.span as f64).sqrt();
        let span = means.iter().copied().fold(f64::MIN, f64::max) - means.iter().copied().fold(f64::MAX, f64::min);
        if span < LEAST_SPAN * gap || outposts.len() >= enough {
            continue;
        }
        level.sort_unstable_by(|&a, &b| means[a].total_cmp(&means[b]));
        for group in level.chunk_by(|&a, &b| means[b] - means[a] <= gap).filter(|group| group.len() < level.len()) {
            if !outposts.iter().any(|outpost| group.contains(outpost)) {
                outposts.extend(group.iter().min());
            }
        }
    }
    outposts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::{all_chains, healthy, window};

    /// Chain 5 is in a mode of its own, and chain 9 far down a slope.
    fn scattered() -> Window {
        window(20, |_, chain, made| match chain {
            5 => made.position[0] += 50.0,
            9 => {
                made.position[0] -= 50.0;
                made.gradient[0] = 1.0;
            }
            _ => {}
        })
    }

    #[test]
    fn a_chain_on_a_slope_is_climbing_and_one_in_a_mode_is_not() {
        assert_eq!(climbers(&scattered(), &all_chains(), 7.0), [9]);
        assert!(climbers(&scattered(), &all_chains(), 70.0).is_empty());
    }

    #[test]
    fn each_mode_has_an_outpost_and_a_slope_has_none() {
        assert_eq!(outposts(&scattered(), &all_chains(), 8), [0, 5]);
        assert!(outposts(&healthy(20), &all_chains(), 8).is_empty());
    }
}
