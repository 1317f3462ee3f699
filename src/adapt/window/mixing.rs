//! How far the slowest quantities move in an iteration, and how much farther in a longer one.

use super::Window;
use crate::diagnostics::{mean, moments, normal_quantile, sum_pairs};

/// The most chains that go into the estimate. More would cost the host more than they would sharpen it.
const MOST_CHAINS: usize = 256;
/// The jump of chains that do not move at all, and the longest mixing time.
const LEAST_JUMP: f64 = 1e-6;
const LONGEST_TIME: f64 = 1e6;
/// Which quantity seems slowest is partly noise, so each is weighed by this power of its slowness.
const SHARPNESS: i32 = 6;
/// How far chance may raise the greatest autocorrelation, as Fisher's z, before it is corrected. The rules that use it
/// were tuned with up to this much. A window of 100,000 coordinates has room for 65 pairs of draws, and twice as much.
const USUAL_CHANCE: f64 = 0.3;
/// Among fewer quantities it never is: a short window is then soon followed by a longer one.
const MANY_QUANTITIES: usize = 10_000;

/// How well the slowest quantities move.
#[derive(Clone, Copy, Debug)]
pub struct Mixing {
    /// One less their lag-1 autocorrelation: 1 for independent draws.
    pub jump: f64,
    /// `d log jump / d log steps`: 2 while trajectories are too short to turn, and 0 once length adds nothing.
    pub elasticity: f64,
}

/// One quantity's mean jump in all iterations, in the short ones and in the long ones.
struct Jumps {
    all: f64,
    short: f64,
    long: f64,
}

impl Mixing {
    /// That of the slowest among the coordinates and their distances from the mean, in the given chains.
    pub fn of(window: &Window, chains: &[usize]) -> Self {
        let mut chains = window.watched(chains);
        chains.truncate(MOST_CHAINS);
        let mean_steps = |draws: &[usize]| mean(draws.iter().map(|&draw| f64::from(window.steps[draw])));
        let later_draws: Vec<usize> = (1..window.steps.len()).collect();
        let usual = mean_steps(&later_draws);
        let (long, short): (Vec<usize>, Vec<usize>) =
            later_draws.iter().partition(|&&draw| f64::from(window.steps[draw]) > usual);

        let mut jumps = Vec::new();
        // Takes a quantity as `[draw][chain]`, and returns its mean.
        let mut measure = |series: &[f64]| {
            let (centre, variance) = moments(series);
            let row = |draw: usize| &series[draw * chains.len()..][..chains.len()];
            let squares = |&draw: &usize| sum_pairs(row(draw - 1), row(draw), |a, b| (a - b) * (a - b));
            let [in_short, in_long] = [&short, &long].map(|draws| draws.iter().map(squares).sum::<f64>());
            let jump = |sum: f64, draws: &[usize]| sum / (2.0 * variance * (draws.len() * chains.len()) as f64);
            if variance > 0.0 {
                let all = jump(in_short + in_long, &later_draws);
                jumps.push(Jumps { all, short: jump(in_short, &short), long: jump(in_long, &long) });
            }
            centre
        };
        let mut series = Vec::new();
        for index in 0..window.dimension() {
            series.clear();
            for draw in window.block.draws() {
                let values = &draw.positions()[index * window.block.watched..];
                series.extend(chains.iter().map(|&chain| values[chain]));
            }
            let centre = measure(&series);
            series.iter_mut().for_each(|x| *x = (*x - centre).abs());
            measure(&series);
        }

        let least = jumps.iter().map(|jumps| jumps.all).fold(1.0, f64::min).max(LEAST_JUMP);
        let weight = |jumps: &Jumps| (least / jumps.all.max(least)).powi(SHARPNESS);
        let total: f64 = jumps.iter().map(weight).sum();
        let relative = |part: fn(&Jumps) -> f64| {
            jumps.iter().map(|jumps| weight(jumps) * part(jumps) / jumps.all.max(least)).sum::<f64>() / total
        };
        let gain = relative(|jumps| jumps.long) / relative(|jumps| jumps.short);
        let jump = allowing_for_chance(least, jumps.len(), later_draws.len() * chains.len());
        Self { jump, elasticity: gain.ln() / (mean_steps(&long) / mean_steps(&short)).ln() }
    }

    /// Recorded draws for each effective draw, were the chains autoregressive.
    pub fn time(&self) -> f64 {
        ((2.0 - self.jump) / self.jump).clamp(1.0, LONGEST_TIME)
    }
}

/// The `least` jump among so many `quantities`, each measured on so many `pairs` of draws, less what chance adds.
fn allowing_for_chance(least: f64, quantities: usize, pairs: usize) -> f64 {
    if quantities <= MANY_QUANTITIES {
        return least;
    }
    let chance = -normal_quantile(1.0 / quantities as f64) / (pairs as f64).sqrt();
    let excess = (chance - USUAL_CHANCE).max(0.0);
    1.0 - ((1.0 - least).atanh() - excess).tanh().max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapt::made_up::{CHAINS, all_chains, healthy, window};

    #[test]
    fn independent_draws_take_one_iteration_each() {
        // The jump's standard error is about 1 / √(32 × 200).
        assert!((Mixing::of(&healthy(200), &all_chains()).jump - 1.0).abs() < 0.06);
    }

    #[test]
    fn only_a_short_window_of_very_many_quantities_is_corrected_for_chance() {
        let jump = allowing_for_chance;
        assert!(jump(0.2, 200_000, 32) > 0.4 && jump(0.01, 200_000, 32) < 0.03);
        assert!(jump(0.2, 2000, 32) == 0.2 && (jump(0.2, 200_000, 1000) - 0.2).abs() < 1e-12);
    }

    #[test]
    fn moves_in_proportion_to_the_steps_have_an_elasticity_of_two() {
        let mut places = Vec::from_iter((0..CHAINS).map(|chain| chain as f64));
        let window = window(200, |draw, chain, made| {
            made.steps = if draw % 2 == 0 { 2 } else { 8 };
            places[chain] += 0.01 * f64::from(made.steps) * made.position[0].signum();
            made.position[0] = places[chain];
        });
        let mixing = Mixing::of(&window, &all_chains());
        assert!((mixing.elasticity - 2.0).abs() < 0.01 && mixing.time() > 1000.0, "{mixing:?}");
    }
}
