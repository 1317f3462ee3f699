//! The optimal bridge (Bennett 1976; Meng and Wong 1996), from equally many draws of the posterior and of a proposal.

use crate::diagnostics::{mean, moments, summarize};

/// With fewer draws than this in the overlap, neither the estimate nor its error can be relied on.
const LEAST_OVERLAP: f64 = 50.0;
/// The error is that of a linear approximation, which holds up to about here.
const GREATEST_ERROR: f64 = 0.25;
/// Enough halvings to take any interval down to rounding.
const BISECTIONS: usize = 100;

/// An estimate of the logarithm of a density's integral.
#[derive(Clone, Copy, Debug)]
pub struct Bridge {
    pub log_integral: f64,
    /// Its standard error.
    pub mcse: f64,
    /// How many draws of each distribution could be mistaken for draws of the other.
    pub overlap: f64,
    /// How many there were of each.
    pub draws: usize,
}

impl Bridge {
    /// Takes the log of the density over the proposal's, at draws of each. The posterior's are laid out `[draw][chain]`.
    pub fn new(at_posterior: &[f64], at_proposal: &[f64], chains: usize) -> Self {
        // Each term is the chance that a draw came from the other distribution. The estimate makes their means agree.
        let posterior_terms = |estimate: f64| at_posterior.iter().map(move |ratio| inv_logit(estimate - ratio));
        let proposal_terms = |estimate: f64| at_proposal.iter().map(move |ratio| inv_logit(ratio - estimate));
        let finite = || at_posterior.iter().chain(at_proposal).copied().filter(|ratio| ratio.is_finite());
        let margin = (at_posterior.len() as f64).ln();
        let mut low = finite().fold(f64::INFINITY, f64::min) - margin;
        let mut high = finite().fold(f64::NEG_INFINITY, f64::max) + margin;
        for _ in 0..BISECTIONS {
            let middle = low.midpoint(high);
            if middle == low || middle == high {
                break;
            }
            let is_high = mean(posterior_terms(middle)) > mean(proposal_terms(middle));
            *(if is_high { &mut high } else { &mut low }) = middle;
        }

        // The relative errors of the two means add (Frühwirth-Schnatter 2004). Only the chains' draws are correlated.
        let draws = at_posterior.len();
        let (share, variance) = moments(&Vec::from_iter(proposal_terms(low)));
        let summary = summarize(&[Vec::from_iter(posterior_terms(low))], chains, &[])[0];
        let of_chains = if summary.sd == 0.0 { 0.0 } else { summary.mcse };
        let mcse = of_chains.hypot((variance / draws as f64).sqrt()) / share;
        Self { log_integral: low, mcse, overlap: share * draws as f64, draws }
    }

    pub fn is_reliable(&self) -> bool {
        self.overlap >= LEAST_OVERLAP && self.mcse <= GREATEST_ERROR
    }
}

fn inv_logit(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::diagnostics::normal_quantile;

    /// Between e³ times a standard normal, and a normal that is `shift` away.
    fn bridge(shift: f64) -> Bridge {
        let mut generator = rand_pcg::Pcg64::seed_from_u64(1);
        let mut ratios = |centre: f64| {
            let points = (0..4000).map(|_| centre + normal_quantile(generator.random()));
            Vec::from_iter(points.map(|x| 3.0 - 0.5 * x * x + 0.5 * (x - shift).powi(2)))
        };
        Bridge::new(&ratios(0.0), &ratios(shift), 20)
    }

    #[test]
    fn an_estimate_is_relied_on_only_where_the_distributions_overlap() {
        for shift in [0.0, 1.0, 4.0] {
            let found = bridge(shift);
            assert!(found.is_reliable() && (found.log_integral - 3.0).abs() < 4.0 * found.mcse + 1e-9, "{found:?}");
        }
        assert!(!bridge(7.0).is_reliable() && !bridge(100.0).is_reliable());
    }
}
