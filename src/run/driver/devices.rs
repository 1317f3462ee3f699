//! The driver loads the chains on a device, and moves them when another would serve better.

use super::Driver;
use crate::adapt::Tuning;
use crate::ensemble::{Chains, Config, OnFault};
use crate::error::Result;
use crate::exec::{Device, DeviceKind};
use crate::model::Model;
use crate::run::budget::Budget;
use crate::run::forecast::{Forecast, Hardware};
use crate::run::state::State;
use crate::run::{DeviceChoice, Settings, placement};

/// What a run may still do about its device.
#[derive(Default)]
pub(super) struct Freedom {
    /// Whether it may move the chains, and the gradients that they had made when they last moved.
    pub may_move: bool,
    pub moved_at: u64,
    /// Whether its chain count was chosen for an adapter, and no draw depends on it yet.
    pub may_recount: bool,
}

pub(super) fn load<'a>(model: &'a Model, settings: &'a Settings, device: Device, config: Config) -> Result<Chains<'a>> {
    let source = move |config: &Config, device: &Device| {
        let has_teams = !config.sampler.capabilities().uses_curvature;
        let mut target = model.target(config, if has_teams { model.split(device, config.chains) } else { 1.into() })?;
        let forecast = Forecast { model, settings, precision: config.precision };
        target.has_inner_copy &= placement::repays_inner_copy(forecast, Hardware::of(device), config.chains);
        Ok(target)
    };
    let on_fault = if settings.device == DeviceChoice::Auto { OnFault::UseCpu } else { OnFault::Fail };
    Chains::load(Box::new(source), device, config, on_fault)
}

impl Driver<'_> {
    fn forecast(&self) -> Forecast<'_> {
        Forecast { model: self.model, settings: self.settings, precision: self.chains.config().precision }
    }

    /// Does some `work` with the chains. Then they move, if the steps that they have made here and so many that are
    /// `planned` would have repaid that. The other device compiles its kernel meanwhile.
    pub(super) fn before_moving<T>(&mut self, planned: f64, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let chains = self.chains.count();
        let steps = (self.budget.gradients - self.freedom.moved_at) as f64 / chains as f64 + planned;
        let better = || placement::better_device(self.forecast(), self.chains.device(), chains, steps);
        let Some(device) = self.freedom.may_move.then(better).flatten() else { return work(self) };
        let compile = self.chains.compiler(&device)?;
        let value = std::thread::scope(|scope| {
            scope.spawn(compile);
            work(self)
        })?;
        if self.freedom.may_move && !self.must_stop() {
            self.reporter.note(format!("going on on {}, which is faster at this job", device.name()));
            self.freedom = Freedom { moved_at: self.budget.gradients, may_recount: false, may_move: true };
            self.chains.move_to(device)?;
            self.report_fault();
        }
        Ok(value)
    }

    pub(super) fn report_fault(&mut self) {
        if let Some(fault) = self.chains.take_fault() {
            self.reporter.note(fault);
            self.freedom.may_move = false;
        }
    }

    /// The CPU's own chain count, if the chains have had to leave an adapter with more.
    pub(super) fn recount(&self) -> Option<usize> {
        let device =
            Some(self.chains.device()).filter(|device| device.kind() == DeviceKind::Cpu && self.freedom.may_recount)?;
        Some(self.forecast().chains(Hardware::of(device))).filter(|&chains| chains < self.chains.count())
    }

    /// Becomes a run that has not begun, with so many chains, on the device and in the precision that it has reached.
    pub(super) fn start_again(&mut self, chains: usize) -> Result<()> {
        self.report_fault();
        self.reporter.note(format!("starting again with {chains} chains, which suit the CPU"));
        self.model = self.written;
        self.task = self.settings.task(self.model, chains)?;
        let tuning = Tuning::new(&self.task);
        let config = Config { chains, sampler: tuning.transition.sampler, ..self.chains.config() };
        self.chains = load(self.model, self.settings, self.chains.device().clone(), config)?;
        self.state = State::new(config, tuning);
        self.budget = Budget::new(self.settings, chains, self.budget.started);
        self.reporter.progress.chains = chains;
        self.collector.recount(self.model, chains, self.settings);
        self.freedom = Freedom::default();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ensemble::{Advance, Metric, Sampler};
    use crate::exec::Precision;
    use crate::model::Options;

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn chains_that_move_between_devices_follow_the_same_trajectories() {
        let model = Model::load("eight_schools", None, &[], Options::default()).unwrap();
        let config = Config::new(Sampler::Hmc, Precision::F32, 4, 1);
        let [stayed, moved] = [Device::cpu(), Device::gpu().unwrap()].map(|device| {
            let source = Box::new(|config: &Config, _: &Device| model.target(config, 1));
            let mut chains = Chains::load(source, Device::cpu(), config, OnFault::UseCpu).unwrap();
            chains.set_positions(&[0.5; 40]).unwrap();
            chains.set_metric(&Metric::Diagonal(vec![0.7; 10])).unwrap();
            chains.set_step_sizes(&[0.05; 4]).unwrap();
            for next in [device, Device::cpu()] {
                chains.advance(&Advance::new(&[3, 2]), &|| false).unwrap();
                chains.compiler(&next).unwrap()();
                chains.move_to(next.clone()).unwrap();
                assert_eq!((chains.device().kind(), chains.take_fault()), (next.kind(), None));
            }
            chains.points().unwrap().positions
        });
        assert!(stayed.iter().zip(moved).all(|(stayed, moved)| *stayed != 0.5 && (stayed - moved).abs() < 1e-4));
    }
}
