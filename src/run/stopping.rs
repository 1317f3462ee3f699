//! What to do after looking at the draws.
//!
//! A run looks only a few times, at counts fixed in advance from what it knew then, so that stopping on a lucky look
//! hardly biases it.

use serde::{Deserialize, Serialize};

use super::draw_counts::{DRAWS_AN_EFFECTIVE, filling};
use crate::adapt::{FEWEST_EFFECTIVE, Retune};
use crate::verdict::{Kind, Verdict};

/// Looks at which chains must have stayed apart before the run gives up on their meeting.
const LOOKS_APART: usize = 3;
/// The same for a fault that smaller steps can no longer cure. More draws can only show that it was a fluke, as they
/// did on posteriordb's centred `radon_hierarchical_intercept`.
const LOOKS_FAULTY: usize = 2;
/// Warm-ups after which a run stops starting over for slow mixing.
const MOST_RETUNES: usize = 6;
/// The same for missing a target acceptance that was given. One is usually enough.
const MOST_RESCALINGS: usize = 3;

/// An ESS this many times too small shows that warm-up misjudged the mixing. It is repeated if making up the shortfall
/// would take this many times its iterations. Without that, two of five such runs of the conformance suites timed out.
const GREAT_SHORTFALL: f64 = 5.0;
const RETUNE_PAYS: f64 = 20.0;
/// The draws grow by the shortfall and this margin, so that the next look is usually the last.
const MARGIN: f64 = 1.15;
/// A great shortfall usually comes from one chain's long stay in a tail, whose weight falls as the square. So they grow
/// by no more than its root times this, which is also their growth when the ESS gives no guide. Without the
/// root, twelve runs of the conformance suites took 1.3 times the gradients.
const GROWTH: f64 = 1.5;
const MOST_GROWTH: f64 = 4.0;

/// What a run has tried so far.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Attempts {
    retunes: usize,
    rescalings: usize,
    looks_apart: usize,
    looks_faulty: usize,
}

/// What a look saw, and what the run could do about it.
#[derive(Clone, Copy)]
pub(super) struct Look<'a> {
    pub verdict: &'a Verdict,
    pub wanted_ess: f64,
    /// How many times longer the chains must be to reach a target for split R-hat; 0 without one.
    pub rhat_shortfall: f64,
    pub chains: usize,
    /// The draws of each chain.
    pub draws: usize,
    /// How many of them can be held, and whether those are so far apart that wider gaps would change nothing.
    pub room: usize,
    pub is_sparse: bool,
    /// The iterations that made them, over those of warm-up.
    pub relative_length: f64,
    /// Whether the target acceptance has been raised already.
    pub is_cautious: bool,
    /// The mean acceptance, if it falls short of a target that was given.
    pub missed_acceptance: Option<f64>,
    /// Whether a centred prior's scale is so uncertain that a change of variables must be tried.
    pub has_untried_neck: bool,
    pub can_draw_more: bool,
    pub can_warm_longer: bool,
    pub can_shrink_steps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Next {
    Stop,
    /// Go on to this many draws of each chain.
    Extend(usize),
    /// Treat the draws as warm-up, and draw afresh.
    Discard,
    /// Treat them as warm-up, and adapt again.
    Retune(Retune),
}

impl Attempts {
    /// What to do after a look, which it counts.
    pub fn next(&mut self, look: &Look) -> Next {
        let missed_acceptance =
            look.missed_acceptance.filter(|_| look.can_warm_longer && self.rescalings < MOST_RESCALINGS);
        let look = &Look { can_warm_longer: look.can_warm_longer && self.retunes < MOST_RETUNES, ..*look };
        let is_fatal = |kind| look.verdict.is_fatal(kind);
        let next = if is_fatal(Kind::NotFinite) {
            Next::Stop
        } else if look.has_untried_neck && look.can_warm_longer {
            Next::Retune(Retune::Longer)
        } else if is_fatal(Kind::Modes) {
            self.after_modes(look)
        } else if let Some(acceptance) = missed_acceptance {
            self.rescalings += 1;
            Next::Retune(Retune::Rescale { acceptance })
        } else if [Kind::Divergences, Kind::Funnel, Kind::Stuck].into_iter().any(is_fatal) {
            self.after_failed_steps(look)
        } else {
            look.after_sound_steps()
        };
        self.retunes += usize::from(matches!(next, Next::Retune(Retune::Longer) | Next::Discard));
        next
    }

    /// Whether the run has started over more than once, so that doing the same again is unlikely to be enough.
    pub fn is_repeating(&self) -> bool {
        self.retunes > 1
    }

    fn after_modes(&mut self, look: &Look) -> Next {
        self.looks_apart += 1;
        if self.looks_apart < LOOKS_APART { look.extend(2.0) } else { Next::Stop }
    }

    fn after_failed_steps(&mut self, look: &Look) -> Next {
        if look.can_shrink_steps {
            return Next::Retune(Retune::Smaller);
        }
        self.looks_faulty += 1;
        if self.looks_faulty < LOOKS_FAULTY { look.extend(2.0) } else { Next::Stop }
    }
}

impl Look<'_> {
    fn after_sound_steps(&self) -> Next {
        let verdict = self.verdict;
        let shortfall = self.shortfall();
        // Without the first of these, posteriordb's `one_comp_mm_elim_abs` gets a wrong answer on two seeds of three.
        let misses_a_tail = verdict.strained || (verdict.warns_of(Kind::Funnel) && !self.is_cautious);
        let remembers = verdict.warns_of(Kind::Drift) || verdict.remembers;
        let mixes_badly = shortfall > GREAT_SHORTFALL && shortfall * self.relative_length > RETUNE_PAYS;
        if misses_a_tail && self.can_shrink_steps {
            Next::Retune(Retune::Smaller)
        } else if mixes_badly && self.can_warm_longer {
            Next::Retune(Retune::Longer)
        } else if remembers && self.can_warm_longer {
            Next::Discard
        } else if shortfall > 1.0 || self.rhat_shortfall > 1.0 {
            self.extend((MARGIN * shortfall).min(GROWTH * shortfall.sqrt()).max(MARGIN * self.rhat_shortfall))
        } else if (!verdict.rhat_is_low && self.can_lower_rhat())
            || verdict.findings.iter().any(|finding| finding.fatal)
        {
            self.extend(GROWTH)
        } else {
            Next::Stop
        }
    }

    /// Once the memory is full of nearly independent draws, chance keeps the R-hat of some among many columns high.
    fn can_lower_rhat(&self) -> bool {
        let are_independent =
            self.is_sparse || DRAWS_AN_EFFECTIVE * self.verdict.least_ess >= self.verdict.draws as f64;
        self.draws < self.room || !are_independent
    }

    /// The ESS that is wanted, over the least that was found.
    fn shortfall(&self) -> f64 {
        // With many chains, each still needs some effective draws of its own for the ESS to be believed.
        let believable = FEWEST_EFFECTIVE / 2.0 * self.chains as f64;
        let wanted = self.wanted_ess.max(believable.min(self.verdict.draws as f64 / DRAWS_AN_EFFECTIVE));
        wanted / self.verdict.least_ess
    }

    fn extend(&self, factor: f64) -> Next {
        let draws = (self.draws as f64 * factor.min(MOST_GROWTH)) as usize + 1;
        if self.can_draw_more { Next::Extend(filling(draws.next_multiple_of(2), self.room)) } else { Next::Stop }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::{Fault, Finding};

    fn verdict(least_ess: f64, findings: Vec<Finding>) -> Verdict {
        Verdict { findings, least_ess, rhat_is_low: true, remembers: false, strained: false, draws: 3200 }
    }

    fn look(verdict: &Verdict) -> Look<'_> {
        Look {
            verdict,
            wanted_ess: 1000.0,
            rhat_shortfall: 0.0,
            chains: 32,
            draws: 100,
            room: 100_000,
            is_sparse: false,
            relative_length: 2.0,
            is_cautious: false,
            missed_acceptance: None,
            has_untried_neck: false,
            can_draw_more: true,
            can_warm_longer: true,
            can_shrink_steps: true,
        }
    }

    /// What follows each of so many looks that see the same.
    fn course<const N: usize>(look: Look) -> [Next; N] {
        let mut attempts = Attempts::default();
        [(); N].map(|()| attempts.next(&look))
    }

    #[test]
    fn the_draws_grow_with_the_shortfall_until_the_ess_is_reached() {
        let next = |least_ess| course(look(&verdict(least_ess, vec![])));
        assert_eq!(
            [1000.0, 800.0, 250.0, 110.0].map(next),
            [[Next::Stop], [Next::Extend(144)], [Next::Extend(302)], [Next::Extend(402)]]
        );
        assert_eq!(course(Look { can_draw_more: false, ..look(&verdict(800.0, vec![])) }), [Next::Stop]);
    }

    #[test]
    fn a_run_that_outgrows_its_memory_is_looked_at_when_that_is_full() {
        let verdict = verdict(800.0, vec![]);
        assert_eq!(
            [120, 50].map(|room| course(Look { room, ..look(&verdict) })),
            [[Next::Extend(240)], [Next::Extend(200)]]
        );
    }

    #[test]
    fn an_rhat_that_chance_explains_is_pursued_only_while_more_draws_can_lower_it() {
        let next = |room, least_ess, is_sparse| {
            let verdict = Verdict { rhat_is_low: false, ..verdict(least_ess, vec![]) };
            course(Look { room, is_sparse, ..look(&verdict) })
        };
        assert_eq!([next(1000, 2000.0, false), next(100, 1010.0, false)], [[Next::Extend(152)], [Next::Extend(200)]]);
        assert_eq!([next(100, 2000.0, false), next(100, 1010.0, true)], [[Next::Stop]; 2]);
    }

    #[test]
    fn they_grow_until_a_target_for_rhat_is_reached_too() {
        let verdict = verdict(2000.0, vec![]);
        let next = |rhat_shortfall| course(Look { rhat_shortfall, ..look(&verdict) });
        assert_eq!([0.9, 2.0, 30.0].map(next), [[Next::Stop], [Next::Extend(230)], [Next::Extend(402)]]);
    }

    #[test]
    fn far_too_little_ess_repeats_the_warm_up_but_not_for_ever() {
        let [first, .., last] = course::<7>(look(&verdict(20.0, vec![])));
        assert_eq!([first, last], [Next::Retune(Retune::Longer), Next::Extend(402)]);
    }

    #[test]
    fn divergences_shrink_the_steps_and_then_get_one_more_look() {
        let fault = Fault::Divergences { count: 100, total: 3200, tail: None, hidden: false };
        let verdict = verdict(2000.0, vec![Finding { fault, fatal: true }]);
        assert_eq!(course(look(&verdict)), [Next::Retune(Retune::Smaller)]);
        assert_eq!(course(Look { can_shrink_steps: false, ..look(&verdict) }), [Next::Extend(202), Next::Stop]);
    }

    #[test]
    fn draws_that_look_sound_are_not_enough_where_a_neck_was_never_tried() {
        let verdict = verdict(2000.0, vec![]);
        assert_eq!(course(Look { has_untried_neck: true, ..look(&verdict) }), [Next::Retune(Retune::Longer)]);
    }

    #[test]
    fn chains_that_remember_their_starts_get_more_time_but_not_for_ever() {
        let verdict = Verdict { remembers: true, ..verdict(2000.0, vec![]) };
        let [first, .., last] = course::<7>(look(&verdict));
        assert_eq!([first, last], [Next::Discard, Next::Stop]);
    }

    #[test]
    fn a_missed_target_acceptance_is_corrected_a_few_times() {
        let verdict = verdict(2000.0, vec![]);
        let [.., third, fourth] = course::<4>(Look { missed_acceptance: Some(0.88), ..look(&verdict) });
        assert_eq!([third, fourth], [Next::Retune(Retune::Rescale { acceptance: 0.88 }), Next::Stop]);
    }
}
