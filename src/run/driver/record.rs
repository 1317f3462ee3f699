//! The driver's account of a run: its record as it goes, and its fit at the end.

use super::Driver;
use super::sampling::{Judgement, MissedRhat};
use crate::diagnostics::geometric_mean;
use crate::error::Result;
use crate::exec::{DeviceKind, Precision};
use crate::fit::{DeviceUsed, Fit, Gradients, Limit, Record, Seconds};
use crate::run::hurry::Summaries;
use crate::run::precision::Shortfall;
use crate::run::state::State;
use crate::run::{Phase, Settings, audit, unheeded};
use crate::verdict::methods::Shortcoming;
use crate::verdict::{self, Verdict};

/// The share of trajectories ending at an undeclared wall that is worth a note.
const WALL_SHARE: f64 = 0.01;

impl Driver<'_> {
    /// How the run has gone so far.
    pub fn record(&self) -> Record {
        let State { config, tuning, warmup, snapshot, tally, thin, .. } = &self.state;
        let iterations = self.state.iterations();
        let device = self.chains.device();
        let kind = if device.kind() == DeviceKind::Cpu { "cpu" } else { "gpu" };
        Record {
            seeds: vec![config.seed],
            settings: serde_json::to_value(self.settings).unwrap_or_default(),
            device: DeviceUsed { name: device.name(), kind: kind.into() },
            precision: config.precision.name().into(),
            sampler: config.sampler.name().into(),
            chains: config.chains,
            superchains: tuning.superchains.clone(),
            warmup: warmup.iterations,
            iterations,
            thin: *thin,
            max_depth: config.max_depth,
            step_size: geometric_mean(&snapshot.step_sizes),
            inverse_metric: self.model.own_variances(snapshot.metric.variances(self.task.dimension)),
            accept_rate: tally.acceptance / (iterations * config.chains) as f64,
            divergences: tally.divergences,
            gradients: Gradients { warmup: warmup.gradients, sampling: tally.gradients },
            seconds: Seconds {
                compile: self.model.compile_seconds() + self.chains.load_seconds(),
                total: self.model.compile_seconds() + self.budget.seconds(),
                ..self.seconds
            },
            history: warmup.history.clone(),
            notes: self.reporter.notes.clone(),
            interrupted: self.reporter.cancelled(),
            limit: warmup.limit,
            log_evidence: None,
            modes: self.state.exploration.modes(tally.draws),
            ..Record::default()
        }
    }

    pub(super) fn into_fit(mut self, Judgement { summaries, verdict, .. }: Judgement) -> Result<Fit> {
        let missed_rhat = self.missed_rhat(&summaries);
        let sampling_limit = self.sampling_limit(&verdict, missed_rhat.is_some());
        let mut notes = self.closing_notes(&verdict, sampling_limit, &summaries);
        let mut findings = Vec::from_iter(self.state.exploration.findings().chain(verdict.findings));
        findings.extend(self.bottomless_neck(&summaries.rows));
        // These tests can take seconds, which a run that must stop does not spend on draws that it cannot vouch for.
        let is_spoilt = findings.iter().any(|finding| finding.fatal);
        if !(self.reporter.cancelled() || is_spoilt && self.budget.is_late(Phase::Sampling)) {
            let config = self.state.config;
            if config.precision == Precision::F32 && self.settings.precision.is_some() {
                findings.extend(self.f32_shortfall()?.map(Shortfall::finding));
            }
            let report = audit::last_draws(self.model, &self.chains.points()?, config.precision, config.seed)?;
            findings.extend(report.finding);
            notes.extend(report.note);
        }
        self.report_fault();
        // A run that resumes from here takes up this record's notes, so it has none on how this one ended.
        self.seconds.writing += self.collector.commit(&self.record(), &self.state)?;
        notes.into_iter().for_each(|note| self.reporter.note(note));

        let log_evidence = self.log_evidence(verdict.least_ess, &mut findings)?;
        let record = Record { limit: sampling_limit.or(self.state.warmup.limit), log_evidence, ..self.record() };
        let mut source = self.model.source();
        if self.state.reparameterization.is_mapped() {
            // Writing the hierarchy in another form would change nothing.
            source.hierarchy = Some(Vec::new());
        }
        let mut problems = verdict::word(findings, &source, &record);
        if let Some(MissedRhat { column, value, target }) = missed_rhat {
            let column = source.columns[column].name.clone();
            let place = problems.partition_point(|problem| problem.fatal);
            problems.insert(place, Shortcoming::RhatTarget { column, value, target }.problem());
        }
        self.collector.finish(|draws, thinned| Fit {
            source,
            record,
            draws,
            thinned,
            summary: summaries.rows,
            problems,
        })
    }

    /// The limit that ended sampling before its goal, if one did.
    fn sampling_limit(&self, verdict: &Verdict, misses_rhat: bool) -> Option<Limit> {
        let Settings { draws, target_ess, .. } = *self.settings;
        let is_unfinished = verdict.least_ess < target_ess || !verdict.rhat_is_low || misses_rhat;
        let is_short = draws.map_or(is_unfinished, |draws| self.state.tally.draws < draws);
        self.budget.reached(Phase::Sampling).filter(|_| is_short)
    }

    fn closing_notes(&self, verdict: &Verdict, limit: Option<Limit>, summaries: &Summaries) -> Vec<String> {
        let State { tally, tuning, config, .. } = &self.state;
        let mut notes = Vec::from_iter(self.collector.held.note());
        if let restarts @ 1.. = tuning.experience.restarts {
            notes.push(format!("warm-up restarted chains {restarts} times from places of negligible mass"));
        }
        if let Some(limit) = limit {
            let option = if limit == Limit::Seconds { "--max-seconds" } else { "--max-gradients" };
            notes.push(format!("stopped at {option}, after {} draws of each chain", tally.draws));
        }
        notes.extend(summaries.note());
        let room = self.collector.held.room();
        notes.extend(unheeded::at_end(self.settings, &self.task, &self.state, verdict.least_ess, room));
        let outside = tally.outside as f64 / (tally.draws * config.chains) as f64;
        if outside > WALL_SHARE && !self.settings.keeps_bounds() {
            let percent = 100.0 * outside;
            notes.push(format!(
                "{percent:.0}% of trajectories left the support; bounds on the parameters would be faster"
            ));
        }
        notes.extend(self.collector.rejections.notes());
        notes
    }
}
