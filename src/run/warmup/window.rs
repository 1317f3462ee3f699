//! What one window of warm-up shows: who lags, whether the ensemble has arrived, and how fast it mixes.

use faer::Mat;

use super::geometry::Cloud;
use crate::diagnostics::{mean, moments, quantile, sum_pairs};
use crate::ensemble::{Block, Draw, Ending, Moments};

/// The most chains that go into the estimate of mixing.
const MIXING_CHAINS: usize = 256;
/// The most that one coordinate's flatness may add to a chain's log volume.
const MOST_VOLUME: f64 = 7.0;
/// A gap of this many within-chain deviations between chains' means may divide two modes.
const APART: f64 = 3.0;
/// A chain is on a slope when its mean gradient is this many of that gradient's deviations from 0.
const STEEP: f64 = 5.0;

/// A block with its recorded draws.
pub(super) struct Window {
    pub block: Block,
    /// The steps that led to each recorded draw, where all chains take the same.
    pub steps: Vec<u32>,
    /// The iterations that the moments cover.
    pub span: usize,
    pub chains: usize,
    pub dimension: usize,
}

/// How well the slowest quantities move.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mixing {
    /// One less their lag-1 autocorrelation: 1 for independent draws.
    pub jump: f64,
    /// `d log jump / d log steps`: 2 while trajectories are too short to turn, and 0 once length adds nothing.
    pub elasticity: f64,
}

impl Mixing {
    /// Iterations for each effective draw, were the chains autoregressive.
    pub fn time(&self) -> f64 {
        ((2.0 - self.jump) / self.jump).clamp(1.0, 1e6)
    }
}

impl Window {
    fn draws(&self) -> Vec<Draw<'_>> {
        self.block.draws().collect()
    }

    /// Those of the chains whose vectors were recorded, or all of those if there are none.
    pub fn watched(&self, chains: &[usize]) -> Vec<usize> {
        let watched: Vec<usize> = chains.iter().copied().filter(|&chain| chain < self.block.watched).collect();
        if watched.is_empty() { (0..self.block.watched).collect() } else { watched }
    }

    /// Each chain's last log density.
    pub fn log_densities(&self) -> &[f64] {
        self.block.draws().next_back().map_or(&[], Draw::log_densities)
    }

    /// The share of recorded transitions that ended so.
    pub fn share(&self, ending: Ending) -> f64 {
        mean(self.block.draws().flat_map(Draw::endings).map(|found| f64::from(found == ending)))
    }

    /// The mean acceptance probability of the given chains, leaving out trajectories that hit a wall.
    pub fn acceptance(&self, chains: &[usize]) -> f64 {
        if self.share(Ending::Outside) == 0.0 {
            return mean(chains.iter().map(|&chain| self.block.totals.acceptance[chain]))
                / self.block.iterations as f64;
        }
        let transitions = self.block.draws().flat_map(|draw| draw.acceptances().iter().zip(draw.endings()));
        mean(transitions.filter(|(_, ending)| *ending != Ending::Outside).map(|(acceptance, _)| *acceptance))
    }

    /// The mean steps of a transition.
    pub fn mean_steps(&self) -> f64 {
        mean(self.block.totals.steps.iter().map(|&steps| steps as f64)) / self.block.iterations as f64
    }

    /// The chains that have little mass around them, from the worst, and then the others, in order.
    ///
    /// A chain is compared with the one at `fraction` of the way up the log densities. A low density alone proves
    /// nothing, as in a wide mode or a funnel's mouth, so it is forgiven where the gradients show room to make up for it.
    pub fn stragglers(&self, fraction: f64) -> (Vec<usize>, Vec<usize>) {
        let (levels, draws) = (self.log_densities(), self.draws());
        let mut order: Vec<usize> = (0..self.chains).collect();
        order.sort_unstable_by(|&a, &b| levels[b].total_cmp(&levels[a]).then(a.cmp(&b)));
        let rank = ((1.0 - fraction) * self.chains as f64) as usize;
        let half = self.dimension as f64 / 2.0;
        let floor = levels[order[rank]] - (10.0 + half + 5.0 * half.sqrt());
        if levels[order[self.chains - 1]] >= floor {
            return (Vec::new(), (0..self.chains).collect());
        }
        let log_width = |chain: usize, index: usize| {
            let (slope, noise) = self.moments(&self.block.gradient_moments, index, chain);
            -0.5 * (slope * slope + noise).clamp(f64::MIN_POSITIVE, f64::MAX).ln()
        };
        let peers = &order[rank.saturating_sub(2)..self.chains.min(rank + 2)];
        let usual: Vec<f64> =
            (0..self.dimension).map(|index| mean(peers.iter().map(|&peer| log_width(peer, index)))).collect();
        let volume = |chain: usize| -> f64 {
            usual.iter().enumerate().map(|(index, usual)| (log_width(chain, index) - usual).min(MOST_VOLUME)).sum()
        };
        // The widths hold for the whole window, so a chain that is only visiting a low place gets its usual level.
        let level = |chain: usize| levels[chain].max(mean(draws.iter().map(|draw| draw.log_densities()[chain])));
        let sound =
            |&chain: &usize| levels[chain] >= floor || level(chain) >= floor || level(chain) + volume(chain) >= floor;
        let (mut sound, mut lagging): (Vec<usize>, Vec<usize>) = order.iter().copied().partition(sound);
        lagging.reverse();
        sound.sort_unstable();
        (lagging, sound)
    }

    /// Up to about `most` of the given chains' latest draws, from no more than `iterations` iterations.
    pub fn cloud(&self, chains: &[usize], iterations: usize, most: usize, gradients: bool) -> Cloud {
        let draws = self.draws();
        let draws = &draws[draws.len().saturating_sub(iterations)..];
        let chains = self.watched(chains);
        let chains = &chains[..chains.len().min(most)];
        let draws: Vec<Draw> =
            draws.iter().rev().step_by((draws.len() * chains.len()).div_ceil(most)).copied().collect();
        let gather = |gradients: bool| {
            let mut matrix = Mat::zeros(draws.len() * chains.len(), self.dimension);
            for index in 0..self.dimension {
                for (rows, draw) in matrix.col_as_slice_mut(index).chunks_mut(chains.len()).zip(&draws) {
                    let values =
                        &(if gradients { draw.gradients() } else { draw.positions() })[index * self.block.watched..];
                    rows.iter_mut().zip(chains).for_each(|(row, &chain)| *row = values[chain]);
                }
            }
            matrix
        };
        let mut firsts: Vec<u64> =
            draws.iter().flat_map(|draw| chains.iter().map(|&chain| draw.positions()[chain].to_bits())).collect();
        firsts.sort_unstable();
        firsts.dedup();
        Cloud { positions: gather(false), gradients: gradients.then(|| gather(true)), distinct: firsts.len() }
    }

    /// The mixing of the slowest among the coordinates, their distances from the mean, and the log density.
    pub fn mixing(&self, chains: &[usize]) -> Mixing {
        let (draws, mut chains) = (self.draws(), self.watched(chains));
        chains.truncate(MIXING_CHAINS);
        let usual = mean(self.steps[1..].iter().map(|&steps| f64::from(steps)));
        let is_long = |draw: usize| f64::from(self.steps[draw]) > usual;
        let (short, long): (Vec<usize>, Vec<usize>) = (1..draws.len()).partition(|&draw| !is_long(draw));
        // Each quantity's mean jump overall, in the short iterations, and in the long ones.
        let mut jumps: Vec<[f64; 3]> = Vec::new();
        let mut measure = |series: &[f64]| {
            let (centre, variance) = moments(series);
            let row = |draw: usize| &series[draw * chains.len()..][..chains.len()];
            let jump = |&draw: &usize| sum_pairs(row(draw - 1), row(draw), |a, b| (a - b) * (a - b));
            let [in_short, in_long] = [&short, &long].map(|group| group.iter().map(jump).sum::<f64>());
            let means = [(in_short + in_long, draws.len() - 1), (in_short, short.len()), (in_long, long.len())];
            if variance > 0.0 {
                jumps.push(means.map(|(sum, count)| sum / (2.0 * variance * (count * chains.len()) as f64)));
            }
            centre
        };
        let mut series = Vec::new();
        for index in 0..self.dimension {
            series.clear();
            for draw in &draws {
                let values = &draw.positions()[index * self.block.watched..];
                series.extend(chains.iter().map(|&chain| values[chain]));
            }
            let centre = measure(&series);
            series.iter_mut().for_each(|x| *x = (*x - centre).abs());
            measure(&series);
        }
        let least = jumps.iter().map(|jump| jump[0]).fold(1.0, f64::min).max(1e-6);
        // A soft minimum, since which quantity seems slowest is partly noise.
        let weighted = |part: usize| {
            let weight = |jump: &[f64; 3]| (least / jump[0].max(least)).powi(6);
            let total = jumps.iter().map(weight).sum::<f64>();
            jumps.iter().map(|jump| weight(jump) * jump[part] / jump[0].max(least)).sum::<f64>() / total
        };
        let length = |group: &[usize]| mean(group.iter().map(|&draw| f64::from(self.steps[draw])));
        let elasticity = (weighted(2) / weighted(1)).ln() / (length(&long) / length(&short)).ln();
        Mixing { jump: least, elasticity }
    }

    /// A chain's mean and variance of one coordinate.
    fn moments(&self, vector: &Moments, index: usize, chain: usize) -> (f64, f64) {
        let at = index * self.chains + chain;
        (vector.means[at], vector.squares[at] / self.span as f64)
    }

    /// Each chain's mean position in one coordinate.
    fn places(&self, index: usize) -> &[f64] {
        &self.block.position_moments.means[index * self.chains..][..self.chains]
    }

    /// Those of the chains, at most a quarter, that kept moving on a slope which rises by over `height` to the ensemble's
    /// centre. They are far down a tail, as of a log scale, and not in another mode, where the gradient would turn.
    pub fn climbers(&self, chains: &[usize], height: f64) -> Vec<usize> {
        // The gradient of a chain that hardly moved is steady for that reason alone.
        let draws = self.draws();
        let moved = |pair: &[Draw], chain: usize| pair[0].log_densities()[chain] != pair[1].log_densities()[chain];
        let moving =
            |chain: usize| draws.windows(2).filter(|pair| moved(pair, chain)).count() >= 3.max(draws.len() / 2);
        let mut found = Vec::new();
        for index in 0..self.dimension {
            let slope = |chain: usize| self.moments(&self.block.gradient_moments, index, chain);
            let is_steep = |(slope, noise): (f64, f64)| slope * slope > STEEP * STEEP * noise;
            let mut steep = chains.iter().filter(|&&chain| is_steep(slope(chain)) && moving(chain)).peekable();
            if steep.peek().is_some() {
                let places = self.places(index);
                let centre = quantile(places, 0.5);
                found.extend(steep.filter(|&&chain| slope(chain).0 * (centre - places[chain]) > height));
            }
        }
        found.sort_unstable();
        found.dedup();
        found.truncate(chains.len() / 4);
        found
    }

    /// `count` of the chains to start the superchains from: the outposts, and then the first of the others.
    pub fn founders(&self, chains: &[usize], count: usize) -> Vec<usize> {
        let outposts = self.outposts(chains, count);
        let others = chains.iter().filter(|chain| !outposts.contains(chain));
        outposts.iter().chain(others).copied().cycle().take(count).collect()
    }

    /// One chain from each side of every gap between the chains' means, until there are `enough`.
    pub fn outposts(&self, chains: &[usize], enough: usize) -> Vec<usize> {
        let climbers = self.climbers(chains, 2.0);
        let mut level: Vec<usize> =
            chains.iter().copied().filter(|chain| climbers.binary_search(chain).is_err()).collect();
        let mut founders: Vec<usize> = Vec::new();
        for index in 0..self.dimension {
            let means = self.places(index);
            let squares = &self.block.position_moments.squares[index * self.chains..][..self.block.watched];
            let gap = APART * (quantile(squares, 0.75) / self.span as f64).sqrt();
            let (least, most) = means.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)));
            // Means that spread no more than the draws of one chain do leave no gap.
            if most - least < 1.5 * gap || founders.len() >= enough {
                continue;
            }
            level.sort_unstable_by(|&a, &b| means[a].total_cmp(&means[b]));
            for group in level.chunk_by(|&a, &b| means[b] - means[a] <= gap).filter(|group| group.len() < level.len()) {
                if !founders.iter().any(|founder| group.contains(founder)) {
                    founders.extend(group.iter().min());
                }
            }
        }
        founders
    }
}

impl Cloud {
    /// The mean over coordinates of `-Cov(x, g)`, which is 1 at stationarity if the density has no walls.
    pub fn virial(&self) -> Option<f64> {
        let gradients = self.gradients.as_ref()?;
        Some(mean((0..gradients.ncols()).map(|index| {
            let (x, g) = (self.positions.col_as_slice(index), gradients.col_as_slice(index));
            let centre = moments(x).0;
            -sum_pairs(x, g, |x, g| (x - centre) * g) / x.len() as f64
        })))
    }

    /// The variance of each coordinate.
    pub fn variances(&self) -> Vec<f64> {
        (0..self.positions.ncols()).map(|index| moments(self.positions.col_as_slice(index)).1).collect()
    }
}
