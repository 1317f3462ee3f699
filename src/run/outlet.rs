//! Where the points of a method without Markov chains go: through the model's outputs, into memory and onto the disk.

use std::ops::Range;
use std::time::Instant;

use super::hurry::{self, Summaries};
use super::storage::{self, Storage};
use super::{Session, audit};
use crate::draws::{Column, Draws, Role, Statistic, keep, key};
use crate::ensemble::Points;
use crate::error::{Error, Result};
use crate::exec::Precision;
use crate::fit::{Fit, Held, Method, Problem, Record, Source};
use crate::model::{Model, Rejections, View, column};
use crate::output::{Format, Resumed, Target};
use crate::verdict::{self, Finding};

/// The numbers in a block, unless it would then have too few points to fill the lanes.
const BLOCK_VALUES: usize = 1 << 20;
const FEWEST_POINTS: usize = 64;
const MOST_POINTS: usize = 1 << 14;

pub(crate) struct Outlet<'a> {
    model: &'a Model,
    session: &'a Session<'a>,
    /// With only the columns that are `shown`.
    source: Source,
    shown: Vec<bool>,
    storage: Option<Storage>,
    held: Option<Held>,
    rejections: Rejections,
    /// Whether the interpreter is to repeat a draw, and what it found.
    pub audits: bool,
    findings: Vec<Finding>,
    /// Whether it stops when the session is over.
    pub obeys_limits: bool,
    /// The draws of each chain so far.
    pub done: usize,
}

impl<'a> Outlet<'a> {
    /// The points in the first block, whose cost is not known yet.
    pub const FIRST_POINTS: usize = FEWEST_POINTS;

    /// Checks the target before any work is done. When resuming, also says where the run had got to.
    pub fn open(model: &'a Model, method: Method, session: &'a Session<'a>) -> Result<(Self, Option<Resumed>)> {
        let settings = session.settings;
        let shown = Vec::from_iter(model.columns().iter().map(|column| column.is_among(&settings.variables)));
        let source = storage::source(model, method, settings)?.keeping(&shown);
        let open = |target: &Target| {
            if target.resume && method != Method::FixedParam {
                return Err(Error::Settings("only sampling can be resumed".into()));
            }
            // CmdStan's files of generated quantities have nothing else.
            let is_bare =
                method == Method::Generate && target.format == Format::StanCsv && settings.variables.is_empty();
            let stored = Vec::from_iter(source.columns.iter().map(|column| !is_bare || column.role == Role::Generated));
            if method == Method::Generate && target.format == Format::StanCsv && !stored.contains(&true) {
                return Err(Error::Settings(
                    "there are no generated quantities to write; name others with --variables".into(),
                ));
            }
            Storage::open(target, source.clone(), stored)
        };
        let (storage, resumed) = settings.output.as_ref().map(open).transpose()?.unzip();
        model.instance().program().note().into_iter().for_each(|note| session.note(note));
        let rejections = Rejections::default();
        let outlet = Self {
            model,
            session,
            source,
            shown,
            storage,
            held: None,
            rejections,
            audits: true,
            obeys_limits: true,
            findings: Vec::new(),
            done: 0,
        };
        Ok((outlet, resumed.flatten()))
    }

    /// The time that the run has taken so far.
    pub fn seconds(&self) -> f64 {
        self.session.seconds()
    }

    /// The columns at one point that is no draw.
    pub fn columns_at(&self, point: &[f64]) -> Result<Vec<f64>> {
        let mut values = self.model.outputs(point, &[key(!self.session.seed, 0)], Role::Generated)?.concat();
        keep(&mut values, &self.shown);
        Ok(values)
    }

    /// Takes draws until each chain has `goal`, or the session is over, and counts them in the record.
    ///
    /// `make` gives the draws in a range, with their coordinates in the place of columns.
    pub fn pour(
        &mut self,
        record: &mut Record,
        goal: usize,
        make: impl FnMut(Range<usize>) -> Result<Draws>,
    ) -> Result<()> {
        let outcome = self.pour_blocks(record, goal, make);
        if let (Err(error), Some(storage)) = (&outcome, &mut self.storage) {
            // If even this cannot be written, the store still has no verdict, and so is not trusted.
            storage.writer.fail(error).ok();
        }
        if outcome.is_ok() && self.done < goal && !self.session.is_cancelled() {
            self.session.note(format!("stopped at --max-seconds, after {} of {goal} draws", self.done));
        }
        outcome
    }

    fn pour_blocks(
        &mut self,
        record: &mut Record,
        goal: usize,
        mut make: impl FnMut(Range<usize>) -> Result<Draws>,
    ) -> Result<()> {
        let chains = record.chains;
        let mut held = self.make_room(chains, goal)?;
        let width = self.model.columns().len() + self.model.coordinates() + Statistic::COUNT;
        let most = (BLOCK_VALUES / width).clamp(FEWEST_POINTS, MOST_POINTS).div_ceil(chains);
        let mut count = Self::FIRST_POINTS.div_ceil(chains);
        record.iterations = self.done * record.thin.max(1);
        // Even a run that is out of time makes one block, so that there is something to show.
        while self.done < goal && !(self.done > 0 && self.obeys_limits && self.session.is_over()) {
            let started = Instant::now();
            let points = make(self.done..goal.min(self.done + count))?;
            let made = started.elapsed().as_secs_f64();
            let block = self.outputs(points)?;
            held.copy(&block, self.done);
            self.done += block.len();
            let seconds = started.elapsed().as_secs_f64();
            count = hurry::block_draws(chains, block.len(), seconds).min(most);
            record.iterations = self.done * record.thin.max(1);
            record.seconds.sampling += made;
            record.seconds.generated += seconds - made;
            if self.storage.as_mut().is_some_and(|storage| storage.hold(block)) {
                self.commit(record)?;
            }
            self.session.drew(chains, self.done, goal);
        }
        self.held = Some(held);
        self.commit(record)
    }

    /// A place for the draws in memory, with any that are stored already.
    fn make_room(&mut self, chains: usize, goal: usize) -> Result<Held> {
        // Parameters have first claim on the memory, but a prediction is made for its other columns.
        let as_parameter = |column: &Column| Column { role: Role::Parameter, name: String::new(), ..*column };
        let alike = (self.source.method == Method::Generate)
            .then(|| Vec::from_iter(self.source.columns.iter().map(as_parameter)));
        let mut held = Held::new(alike.as_ref().unwrap_or(&self.source.columns), chains, self.session.settings.memory);
        if let Some(storage) = &mut self.storage {
            // With no checkpoint to write, a commit is cheap.
            storage.room = BLOCK_VALUES * size_of::<f64>();
            storage.writer.check_room(chains)?;
            held.load(goal.max(self.done), |share| storage.writer.read(share))?;
        }
        held.plan(goal.max(self.done));
        Ok(held)
    }

    fn outputs(&mut self, points: Draws) -> Result<Draws> {
        let first = self.done * points.chains;
        let keys =
            Vec::from_iter((first..first + points.len() * points.chains).map(|point| key(self.session.seed, point)));
        let positions = points.columns.concat();
        if std::mem::take(&mut self.audits) {
            self.audit(&positions, points.statistic(Statistic::LogDensity))?;
        }
        let mut columns = vec![Vec::new(); self.shown.len()];
        self.model.append_outputs(&positions, &keys, &mut columns, &mut self.rejections)?;
        keep(&mut columns, &self.shown);
        Ok(Draws { columns, ..points })
    }

    /// Holds the kernels to the interpreter at the first of these points that has a density.
    fn audit(&mut self, positions: &[f64], log_densities: &[f64]) -> Result<()> {
        let is_given = self.model.options().view == View::GivenDraws;
        let Some(at) = log_densities.iter().position(|level| is_given || level.is_finite()) else { return Ok(()) };
        let level = if is_given { 0.0 } else { log_densities[at] } - self.model.density_offset();
        let points = Points {
            positions: column(positions, log_densities.len(), at),
            log_densities: vec![level],
            ..Points::default()
        };
        let report = audit::draws(self.model, &points, Precision::F64, self.session.seed, "first")?;
        self.findings.extend(report.finding);
        report.note.into_iter().for_each(|note| self.session.note(note));
        Ok(())
    }

    fn commit(&mut self, record: &mut Record) -> Result<()> {
        self.session.update(record);
        // A simulation goes on from its seed and its count of draws alone.
        let checkpoint = (self.source.method == Method::FixedParam).then(Vec::new);
        if let Some(storage) = &mut self.storage {
            record.seconds.writing += storage.commit_with(record, || Ok(checkpoint))?;
        }
        Ok(())
    }

    /// Summarises what was poured, and stores the verdict: these problems, and any that the outputs show.
    pub fn finish(self, mut record: Record, mut problems: Vec<Problem>) -> Result<Fit> {
        let Self { session, source, storage, held, rejections, mut findings, .. } = self;
        let held = held.ok_or(Error::Interrupted)?;
        let started = Instant::now();
        let mut summaries = Summaries::default();
        summaries.extend(&held, source.columns.len(), &record.superchains, || session.is_over());
        record.seconds.diagnostics = started.elapsed().as_secs_f64();
        held.note().into_iter().chain(summaries.note()).chain(rejections.notes()).for_each(|note| session.note(note));
        session.update(&mut record);
        let (draws, thinned) = held.into_parts();
        let mut fit = Fit { source, record, draws, thinned, summary: summaries.rows, problems: Vec::new() };
        findings.extend(fit.not_finite());
        problems.extend(verdict::word(findings, &fit.source, &Record { limit: None, ..fit.record.clone() }));
        problems.sort_by_key(|problem| !problem.fatal);
        fit.problems = problems;
        storage.map(|mut storage| storage.writer.finish(&fit)).transpose()?;
        Ok(fit)
    }
}
