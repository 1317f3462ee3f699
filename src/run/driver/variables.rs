//! The driver changes the variables that the chains move in.

use std::cell::OnceCell;

use super::{Driver, load};
use crate::adapt::{Prospect, Seen, Transition};
use crate::approximate::by_coordinate;
use crate::diagnostics::Summary;
use crate::ensemble::{Config, Metric, Snapshot};
use crate::error::{Error, Result};
use crate::exec::{Device, Precision};
use crate::model::{Evaluation, Model, Roles, column};
use crate::run::budget::Budget;
use crate::run::forecast::step_cost;
use crate::run::observer::Reporter;
use crate::run::reparameterization::{
    FITTED_POINTS, Geometry, Offer, Trial, announcement, has_neck, is_bottomless, is_uncertain, spread,
};
use crate::run::state::State;
use crate::run::{Phase, ReparameterizeChoice};
use crate::verdict::{Fault, Finding};

/// Keeps the models that a run makes of its own for as long as kernels may refer to them.
#[derive(Default)]
pub(in crate::run) struct Views(OnceCell<Box<(Model, Views)>>);

impl Views {
    pub(super) fn keep(&self, model: Model) -> &Model {
        match self.0.get() {
            Some(kept) => kept.1.keep(model),
            None => &self.0.get_or_init(|| Box::new((model, Self::default()))).0,
        }
    }

    /// The `written` model in the variables that `state` has.
    pub(super) fn restore<'a>(&'a self, written: &'a Model, state: &State) -> Result<&'a Model> {
        let mut model = written;
        if let Some(points) = &state.reparameterization.points {
            let is_whole = !points.is_empty() && points.iter().all(|point| point.len() == written.coordinates());
            let mapped = if is_whole { written.with_map(points)? } else { None };
            let refusal = || Error::Settings("the stored run's change of variables does not suit this model".into());
            model = self.keep(mapped.ok_or_else(refusal)?);
        }
        Ok(state.exploration.atlas.clone().map_or(model, |atlas| self.keep(model.with_atlas(atlas))))
    }
}

impl<'a> Driver<'a> {
    /// What a map would do, unless none may be tried.
    fn open_roles(&self) -> Option<&'a Roles> {
        let is_given = self.task.step_size.is_some() || self.task.given_metric().is_some();
        let is_off = self.settings.reparameterize == ReparameterizeChoice::Off;
        let is_open = !is_off && !is_given && self.model.atlas().is_none() && self.state.reparameterization.may_try();
        is_open.then(|| self.written.roles()).filter(|roles| roles.has_latents())
    }

    /// The coordinates of the centred priors' scales, if a map may be tried and none has been.
    pub(super) fn untried_scales(&self) -> impl Iterator<Item = usize> + use<'a> {
        let roles = self.open_roles().filter(|_| !self.state.reparameterization.has_tried());
        roles.into_iter().flat_map(|roles| roles.centred_scales.iter().copied())
    }

    /// Whether draws with these summaries call for a trial that warm-up did not make.
    pub(super) fn has_untried_neck(&self, summaries: &[Summary]) -> bool {
        self.untried_scales().any(|at| is_uncertain(&summaries[self.written.instance().coordinates()[at].column]))
    }

    /// The problem of a mapped run whose scale has mass where the map cannot go.
    pub(super) fn bottomless_neck(&self, summaries: &[Summary]) -> Option<Finding> {
        let State { tally, thin, config, reparameterization, .. } = &self.state;
        let roles = reparameterization.is_mapped().then(|| self.written.roles())?;
        let failed = tally.divergences + tally.outside * *thin as u64;
        let failures = failed as f64 / (self.state.iterations() * config.chains) as f64;
        let mut columns = roles.centred_scales.iter().map(|&at| self.written.instance().coordinates()[at].column);
        let column = columns.find(|&column| is_bottomless(&summaries[column], failures))?;
        Some(Finding { fault: Fault::Bottomless { column: self.written.columns()[column].name.clone() }, fatal: true })
    }

    /// Tries a map if the rules call for one, and goes on with it if it helps.
    pub(super) fn consider_map(&mut self, prospect: &Prospect) -> Result<Seen> {
        let Some(roles) = self.open_roles() else { return Ok(Seen::Nothing) };
        let has_scales = self.untried_scales().next().is_some();
        let mut sample = if has_scales { self.sample(prospect.transition)? } else { Vec::new() };
        let spread = self.untried_scales().map(|at| spread(&sample, at)).fold(0.0, f64::max);
        let chains = self.chains.count() as f64;
        let offer = Offer {
            prospect: *prospect,
            spread,
            is_last_chance: has_scales && self.task.iterations.is_some(),
            step_cost: self.task.step_cost * chains,
            spent: self.budget.gradients as f64 / chains,
            nodes: self.model.nodes(),
        };
        let Some(trial) = self.state.reparameterization.consider(&offer) else { return Ok(Seen::Nothing) };
        if sample.is_empty() {
            sample = self.sample(prospect.transition)?;
        }
        self.adopt_map(roles, &sample, trial)
    }

    /// Positions from the chains, as `[iteration][chain]`: theirs now, and those of so many more iterations, after which
    /// they are left as they were.
    pub(super) fn glimpse(
        &mut self,
        transition: Transition,
        most_chains: usize,
        more: usize,
    ) -> Result<Vec<Vec<Vec<f64>>>> {
        let chains = self.chains.count();
        let row =
            |positions: &[f64]| Vec::from_iter((0..chains.min(most_chains)).map(|at| column(positions, chains, at)));
        let mut rows = vec![row(&self.chains.points()?.positions)];
        if more > 0 {
            let snapshot = self.chains.snapshot()?;
            let must_stop =
                |reporter: &Reporter, budget: &Budget| reporter.cancelled() || budget.is_late(Phase::Warmup);
            let block = self.advance_frozen(transition, more, 0, must_stop)?;
            self.budget.gradients += block.gradients;
            rows.extend(block.draws().map(|draw| row(draw.positions())));
            self.chains.restore(&snapshot)?;
        }
        Ok(rows)
    }

    fn sample(&mut self, transition: Transition) -> Result<Vec<Vec<f64>>> {
        let wanted = 2 * FITTED_POINTS;
        Ok(self.glimpse(transition, wanted, wanted.div_ceil(self.chains.count()) - 1)?.concat())
    }

    /// Fits a map to every other point of the `sample`, and judges it on all.
    fn adopt_map(&mut self, roles: &Roles, sample: &[Vec<f64>], trial: Trial) -> Result<Seen> {
        // The run was stopped while the sample was drawn.
        if sample.len() < 2 * FITTED_POINTS {
            return Ok(Seen::Nothing);
        }
        let written = self.written;
        let fitted = Vec::from_iter(sample.iter().step_by(2).take(FITTED_POINTS).cloned());
        let (mapped, present) = rayon::join(|| written.with_map(&fitted), || geometry(written, sample));
        let Some(mapped) = mapped?.filter(|_| !self.reporter.cancelled() && !self.budget.is_late(Phase::Warmup)) else {
            return Ok(Seen::Nothing);
        };
        let (folded, loaded) =
            rayon::join(|| mapped.fold(by_coordinate(sample), sample.len()), || mapped.load_reference());
        let folded = loaded.and(folded)?;
        let folded = Vec::from_iter((0..sample.len()).map(|at| column(&folded, sample.len(), at)));
        let changed = geometry(&mapped, &folded)?;
        let removes_neck = has_neck(roles, &folded, |points| Ok(evaluate(&mapped, points)?.log_density))?;
        self.budget.gradients += 2 * sample.len() as u64;
        if !changed.is_better(&present?, trial, removes_neck) {
            return Ok(Seen::Nothing);
        }
        self.state.reparameterization.points = Some(fitted);
        self.reporter.note(announcement(written, roles));
        let positions = mapped.fold(self.chains.points()?.positions, self.chains.count())?;
        self.move_into(mapped, &positions)?;
        self.chains.set_metric(&Metric::Diagonal(changed.scales()))?;
        self.replace_unusable_chains()?;
        Ok(Seen::VariablesChanged { step_cost: self.task.step_cost })
    }

    /// Goes on with another view of the model, from these positions.
    pub(super) fn move_into(&mut self, model: Model, positions: &[f64]) -> Result<()> {
        self.model = self.views.keep(model);
        self.task = self.settings.task(self.model, self.chains.count())?;
        let config = Config { sampler: self.task.first_sampler(), ..self.chains.config() };
        // The count of iterations goes on, so that no random numbers repeat.
        let iteration = self.chains.iteration();
        let (model, device) = (self.model, self.chains.device().clone());
        self.chains = model.preloading(false, || load(model, self.settings, device, config))?;
        self.chains.restore(&Snapshot { iteration, ..Default::default() })?;
        self.place(positions)
    }
}

fn geometry(model: &Model, positions: &[Vec<f64>]) -> Result<Geometry> {
    let gradients = evaluate(model, positions)?.gradient;
    Ok(Geometry::new(&by_coordinate(positions), &gradients, positions.len(), step_cost(model)))
}

fn evaluate(model: &Model, positions: &[Vec<f64>]) -> Result<Evaluation> {
    model.evaluate(&Device::cpu(), Precision::F64, &by_coordinate(positions), positions.len())
}
