//! The driver puts the chains where they can move, and in a precision that is good enough there.

use super::{Driver, load};
use crate::adapt::{Seen, Symptom};
use crate::ensemble::{Config, Sampler, select_chains};
use crate::error::Result;
use crate::exec::{Device, Precision};
use crate::run::precision::{COMPARED, Shortfall};
use crate::run::starts::{Starts, replacements};

/// No posterior has mass at a log density this low, so f32 may overflow there.
const HOPELESS: f64 = -1e30;

impl Driver<'_> {
    /// Places every chain where the log density and its gradient are finite.
    pub(super) fn find_starts(&mut self) -> Result<()> {
        self.search(Starts::new(self.model, &self.settings.init, self.state.config)?)
    }

    /// Gives some chains new starts, within this many times the radius.
    pub(super) fn scatter(&mut self, chains: Vec<usize>, widening: f64) -> Result<()> {
        // The first starts are not drawn again.
        let config = Config { seed: self.state.config.seed.wrapping_add(self.chains.iteration()), ..self.state.config };
        let positions = self.chains.points()?.positions;
        self.search(Starts::new(self.model, &self.settings.init, config)?.only(chains, widening, positions))
    }

    fn search(&mut self, mut starts: Starts) -> Result<()> {
        while starts.redraw() {
            self.try_starts(&mut starts)?;
            if self.may_leave_f32() && starts.suspects_precision() && self.does_f64_accept(&starts)? {
                // Loading a kernel evaluates the model where the chains are, which must not be at a start that failed.
                self.chains.forget_positions();
                self.switch_to_f64("f32 rejects initial points that f64 accepts")?;
                self.try_starts(&mut starts)?;
            }
        }
        if !starts.failed().is_empty() {
            self.reporter.note(starts.share(self.model)?);
            self.place(starts.positions())?;
        } else if let Some(note) = starts.note() {
            self.reporter.note(note);
        }
        Ok(())
    }

    fn try_starts(&mut self, starts: &mut Starts) -> Result<()> {
        let stop = || self.reporter.cancelled() || self.budget.is_overdue();
        let points = self.chains.try_positions(starts.positions(), starts.most_passes(), &stop)?;
        self.budget.gradients += self.chains.count() as u64;
        starts.judge(&points.ok_or_else(|| self.stopped_before("it had found starts"))?);
        self.rule_on_suspects()?;
        if !starts.failed().is_empty() && (self.reporter.cancelled() || self.budget.is_overdue()) {
            return Err(self.stopped_before("it had found starts"));
        }
        Ok(())
    }

    /// Whether f64 accepts some of the starts that failed.
    fn does_f64_accept(&mut self, starts: &Starts) -> Result<bool> {
        let chosen = &starts.failed()[..starts.failed().len().min(COMPARED)];
        let positions = select_chains(starts.positions(), self.chains.count(), chosen);
        // A sampler's kernel can give up on a costly point, and a random walk's is the smallest.
        let config = self.settings.config(Sampler::Rwmh, Precision::F64, chosen.len(), 0);
        let stop = || self.reporter.cancelled() || self.budget.is_overdue();
        let mut exact = load(self.model, self.settings, Device::cpu(), config)?;
        let points = exact.try_positions(&positions, starts.most_passes(), &stop)?;
        Ok(points.is_some_and(|points| points.log_densities.iter().any(|&log_density| log_density > HOPELESS)))
    }

    pub(super) fn move_chains(&mut self, sources: &[usize]) -> Result<()> {
        let positions = self.chains.points()?.positions;
        self.place(&select_chains(&positions, sources.len(), sources))
    }

    pub(super) fn place(&mut self, positions: &[f64]) -> Result<()> {
        self.budget.gradients += self.chains.count() as u64;
        self.chains.set_positions(positions).map(drop)
    }

    /// f32 is an optimisation that each run must earn, unless the settings insist on it.
    fn may_leave_f32(&self) -> bool {
        self.chains.config().precision == Precision::F32 && self.settings.precision.is_none()
    }

    pub(super) fn f32_shortfall(&mut self) -> Result<Option<Shortfall>> {
        Shortfall::of(self.model, self.chains.config().sampler, &self.chains.points()?, &self.chains.metric()?)
    }

    pub(super) fn check_precision(&mut self) -> Result<Seen> {
        let shortfall = if self.may_leave_f32() { self.f32_shortfall()? } else { None };
        shortfall.map_or(Ok(Seen::Nothing), |shortfall| self.leave_f32(&shortfall.reason()))
    }

    pub(super) fn suspect_precision(&mut self, symptom: Symptom) -> Result<Seen> {
        let reason = match symptom {
            Symptom::Walls => "trajectories end where the density is not finite, which f32 may cause",
            Symptom::Divergences => "trajectories keep diverging, which f32 may cause",
        };
        if self.may_leave_f32() { self.leave_f32(reason) } else { Ok(Seen::Nothing) }
    }

    /// Goes on in f64, and moves any chain that only rounding had let stay where it is.
    fn leave_f32(&mut self, reason: &str) -> Result<Seen> {
        self.switch_to_f64(reason)?;
        self.replace_unusable_chains().map(|()| Seen::PrecisionRaised)
    }

    pub(super) fn replace_unusable_chains(&mut self) -> Result<()> {
        let unusable = self.chains.points()?.unusable_chains();
        match replacements(self.chains.count(), &unusable) {
            _ if unusable.is_empty() => Ok(()),
            Some(sources) => self.move_chains(&sources),
            None => self.find_starts(),
        }
    }

    /// Moves to the CPU too if the adapter has no f64, and says why.
    fn switch_to_f64(&mut self, reason: &str) -> Result<()> {
        let device = self.chains.device();
        let place =
            if device.has_f64() { String::new() } else { format!(" on the CPU, since {} has none", device.name()) };
        self.reporter.note(format!("{reason}; going on in f64{place}"));
        self.chains.reconfigure(Config { precision: Precision::F64, ..self.chains.config() })
    }
}
