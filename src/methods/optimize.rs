//! The highest mode that many starts lead to.

use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::{Lbfgs, Optimize, conduct};
use crate::approximate::{self, Ending, Landscape, Summit, Termination, by_coordinate};
use crate::draws::{Draws, Role, Statistic};
use crate::error::{Error, Result};
use crate::fit::{Fit, Method, OtherOptimum, Record};
use crate::model::Model;
use crate::run::{Observer, Outlet, Session};
use crate::verdict::methods::Shortcoming;

/// The lanes of one block on the CPU, so they cost no more than one start.
const STARTS: usize = 16;
/// An earlier fit can give thousands of initial points, of which this many are enough.
const MOST_GIVEN: usize = 64;
/// The other optima that are listed, and the parameters that describe each.
const LISTED: usize = 8;
const TELLING: usize = 3;

/// A mode, with the verdict on it.
#[derive(Clone, Debug)]
pub struct Optimum {
    /// The log density there, without the constants that `~` drops.
    pub lp: f64,
    /// The unconstrained parameters.
    pub point: Vec<f64>,
    /// The steps that led there.
    pub iterations: usize,
    /// The other optima that were found, highest first.
    pub others: Vec<OtherOptimum>,
    /// The values as a draw, after any saved iterations. This is what is printed and stored, and it has the problems.
    pub fit: Fit,
}

impl Optimum {
    /// Whether it is an optimum: no problem is fatal.
    pub fn converged(&self) -> bool {
        self.fit.converged()
    }

    /// The value of one column, such as `mu` or `theta[2]`.
    pub fn value(&self, name: &str) -> Option<f64> {
        self.fit.summary_of(name).and(self.fit.get(name))?.values.last().copied()
    }
}

/// Climbs by L-BFGS from many starts at once, and returns the highest optimum.
///
/// A density that has none is no error: [`Optimum::converged`] and the fit's problems say so.
pub fn optimize(model: &Model, settings: &Optimize, observer: &mut dyn Observer) -> Result<Optimum> {
    settings.validate()?;
    conduct(Method::Optimize, model, settings.view(), &settings.common, observer, |model, session| {
        let (mut outlet, _) = Outlet::open(model, Method::Optimize, session)?;
        let mut landscape = session.landscape(model)?;
        let survey = Survey::make(&mut landscape, session, settings.starts, settings.lbfgs)?;
        let shortcomings = survey.shortcomings(&mut landscape)?;
        let best = survey.best();
        let mut path = match settings.save_iterations {
            true => approximate::iterates(&mut landscape, &survey.starts[best.starts[0]], settings.lbfgs)?,
            false => Vec::new(),
        };
        path.pop_if(|(point, _)| *point == best.point);
        path.push((best.point.clone(), best.log_density));

        let others = survey.others(model)?;
        let mut record =
            Record { warmup: best.steps, other_optima: others.clone(), ..session.record(model, "lbfgs", settings) };
        record.gradients.warmup = landscape.spent;
        // At the edge of what f64 holds, kernels and the interpreter may well differ.
        outlet.audits = best.is_optimum();
        // The steps are few, and would be of no use without their end.
        outlet.obeys_limits = false;
        outlet.pour(&mut record, path.len(), |steps| {
            let (points, levels): (Vec<_>, _) = path[steps.clone()].iter().cloned().unzip();
            let mut block = as_draws(&points, levels);
            block.statistics[Statistic::TERMINATION as usize] =
                steps.map(|step| if step + 1 == path.len() { code(best) } else { 0.0 }).collect();
            Ok(block)
        })?;
        let fit = outlet.finish(record, shortcomings.into_iter().map(Shortcoming::problem).collect())?;
        Ok(Optimum { lp: best.log_density, point: best.point.clone(), iterations: best.steps, others, fit })
    })
}

/// Points as one chain, with their coordinates for columns.
pub(super) fn as_draws(points: &[Vec<f64>], log_densities: Vec<f64>) -> Draws {
    let mut draws =
        Draws { columns: by_coordinate(points).chunks(points.len()).map(Vec::from).collect(), ..Draws::new(1, 0) };
    draws.statistics[Statistic::LogDensity as usize] = log_densities;
    draws.fill_statistics(points.len());
    draws
}

/// Stan's code for how it ended. A line search that fails at an optimum has met the rounding of the density.
fn code(summit: &Summit) -> f64 {
    let termination = match (summit.ending, summit.termination) {
        (Ending::Unbounded(_), _) => Termination::LineSearch,
        (Ending::Unfinished, _) => Termination::Iterations,
        (_, Termination::LineSearch) => Termination::RelativeGain,
        (_, test) => test,
    };
    f64::from(termination as i32)
}

/// Where some starts led.
pub(super) struct Survey {
    pub starts: Vec<Vec<f64>>,
    /// The best is first.
    pub summits: Vec<Summit>,
}

impl Survey {
    /// Climbs from so many starts: by default one block of random ones, or just those that are given in full.
    pub fn make(landscape: &mut Landscape, session: &Session, count: Option<usize>, rules: Lbfgs) -> Result<Self> {
        let starts = session.starts(landscape, count.unwrap_or(usual_starts(session)))?;
        let summits = approximate::survey(landscape, &starts, rules, &mut Pcg64::seed_from_u64(session.seed))?;
        if summits.is_empty() {
            return Err(Error::Sampling(
                "no start could be evaluated within the passes that its loops were allowed".into(),
            ));
        }
        Ok(Self { starts, summits })
    }

    pub fn best(&self) -> &Summit {
        &self.summits[0]
    }

    /// The optima but for the best.
    pub fn rivals(&self) -> impl Iterator<Item = &Summit> {
        self.summits[1..].iter().filter(|summit| summit.is_optimum())
    }

    /// What casts doubt on the best.
    pub fn shortcomings(&self, landscape: &mut Landscape) -> Result<Vec<Shortcoming>> {
        let model = landscape.model;
        let best = self.best();
        let mut found = Vec::new();
        let pole = self.summits.iter().find_map(|summit| match summit.ending {
            Ending::Unbounded(coordinate) => Some((summit, model.instance().coordinates()[coordinate].column)),
            _ => None,
        });
        if let Some((summit, column)) = pole {
            let value = model.outputs(&summit.point, &[0], Role::Parameter)?[column][0];
            found.push(Shortcoming::Unbounded {
                column: model.columns()[column].name.clone(),
                value,
                fatal: !best.is_optimum(),
            });
        }
        let is_higher =
            |summit: &&Summit| summit.ending == Ending::Unfinished && summit.log_density >= best.log_density;
        let unfinished = self.summits.iter().find(is_higher).filter(|_| pole.is_none());
        found.extend(unfinished.map(|summit| Shortcoming::Unfinished { steps: Some(summit.steps) }));
        found.extend((best.ending == Ending::Corner).then_some(Shortcoming::Corner));
        if best.ending == Ending::Top
            && let Some(coordinate) = approximate::loose_coordinate(landscape, best)?
        {
            found.push(Shortcoming::Loose { column: name_of(model, coordinate) });
        }
        Ok(found)
    }

    fn others(&self, model: &Model) -> Result<Vec<OtherOptimum>> {
        let best = self.best();
        let describe = |summit: &Summit| {
            let values = model.outputs(&summit.point, &[0], Role::Parameter)?;
            let distance =
                |at: usize| (summit.point[at] - best.point[at]).abs() / best.widths[at].max(summit.widths[at]);
            let mut telling = Vec::from_iter(0..summit.point.len());
            telling.sort_by(|&a, &b| distance(b).total_cmp(&distance(a)));
            let columns = telling.into_iter().take(TELLING).map(|at| model.instance().coordinates()[at].column);
            let near = columns
                .filter(|&at| values[at][0].is_finite())
                .map(|at| (model.columns()[at].name.clone(), values[at][0]));
            Ok(OtherOptimum { lp: summit.log_density, starts: summit.starts.len(), near: near.collect() })
        };
        self.rivals().take(LISTED).map(describe).collect()
    }
}

/// The starts that the initial values call for.
pub(super) fn usual_starts(session: &Session) -> usize {
    let init = &session.settings.init;
    match init.points() {
        [] if init.radius() == 0.0 => 1,
        given if !given.is_empty() && given.iter().flatten().all(Option::is_some) => given.len().min(MOST_GIVEN),
        given => given.len().clamp(STARTS, MOST_GIVEN),
    }
}

/// The column that a coordinate stands for.
pub(super) fn name_of(model: &Model, coordinate: usize) -> String {
    model.columns()[model.instance().coordinates()[coordinate].column].name.clone()
}
