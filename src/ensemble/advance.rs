//! A request for transitions: how many, how long, what to adapt and what to record.

/// How each chain changes its own step size after each transition.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StepRule {
    /// It does not.
    #[default]
    Fixed,
    /// `log step += gain × (acceptance - target)`.
    Gain {
        /// The acceptance probability aimed at.
        target: f64,
        /// How fast the step size moves.
        gain: f64,
    },
    /// Stan's dual averaging. It carries on across advances until the step sizes are next set;
    /// [`Ensemble::averaged_step_sizes`](super::Ensemble::averaged_step_sizes) gives its result.
    DualAveraging {
        /// The acceptance probability aimed at.
        target: f64,
    },
}

/// How HMC integrates. Either way a step is one gradient and one step size of time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Integrator {
    /// Leapfrog.
    #[default]
    Leapfrog,
    /// Pairs of steps with outer kicks of weight `b`; 0.25 is leapfrog, and about 0.21 errs less at short steps.
    /// An iteration with an odd number of steps uses leapfrog.
    TwoStage(f64),
}

/// What a [`Block`](super::Block) holds, besides each recorded draw's statistics and each chain's totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Recording {
    /// Each recorded draw's position.
    pub positions: bool,
    /// The gradient there.
    pub gradients: bool,
    /// Where HMC's trajectory ended, accepted or not, and its whitened momentum there.
    pub proposals: bool,
    /// Each chain's [`Moments`](super::Moments) over every iteration from the first that is recorded.
    pub moments: bool,
}

impl Recording {
    /// Positions alone.
    pub const POSITIONS: Self = Self { positions: true, gradients: false, proposals: false, moments: false };
}

/// A run of transitions. Start from [`Advance::new`] and fill in the rest with `..`.
#[derive(Clone, Copy, Debug)]
pub struct Advance<'a> {
    /// One entry for each iteration: the steps that every chain takes. NUTS and random walk use only its length.
    pub steps: &'a [u32],
    /// Each chain's step size is multiplied by a fresh uniform draw from this range at each iteration.
    pub jitter: (f64, f64),
    /// NUTS's limit, which [`Config::max_depth`](super::Config::max_depth) caps.
    pub max_depth: u32,
    /// HMC's integrator.
    pub integrator: Integrator,
    /// How step sizes adapt.
    pub step_rule: StepRule,
    /// Before each transition, each chain sets its own scales to `min(1, v^-1/4)`, where `v` is a running mean of its
    /// squared gradient with weight 1/2. Needs [`Metric::PerChain`](super::Metric::PerChain), whose scales seed `v`.
    pub scout: bool,
    /// What to record.
    pub record: Recording,
    /// Iterations before the first that is recorded. `usize::MAX` records none.
    pub skip: usize,
    /// From there, every `thin`-th iteration is recorded.
    pub thin: usize,
    /// The vectors of recorded draws come back from this many chains at most, the first ones.
    pub watched: usize,
}

impl<'a> Advance<'a> {
    /// No jitter and no adaptation, recording every position.
    pub fn new(steps: &'a [u32]) -> Self {
        Self {
            steps,
            jitter: (1.0, 1.0),
            max_depth: u32::MAX,
            integrator: Integrator::Leapfrog,
            step_rule: StepRule::Fixed,
            scout: false,
            record: Recording::POSITIONS,
            skip: 0,
            thin: 1,
            watched: usize::MAX,
        }
    }

    pub(super) fn records(&self, iteration: usize) -> bool {
        iteration >= self.skip && (iteration - self.skip).is_multiple_of(self.thin)
    }
}
