//! Laplace, Pathfinder and ADVI. Each fits normals its own way; [`Proposal`] then judges them and draws from them.

use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::optimize::{Survey, usual_starts};
use super::settings::DRAWS;
use super::weighed::Proposal;
use super::{Family, Laplace, Lbfgs, Pathfinder, Variational, conduct, view};
use crate::approximate::{self, Ending, Landscape, Normal, Summit, Terrain, advi};
use crate::diagnostics::log_sum_exp;
use crate::error::{Error, Result};
use crate::fit::{Fit, Method, Record};
use crate::model::{Model, Options, View};
use crate::run::{Observer, Outlet, Session};
use crate::verdict::methods::Shortcoming;

/// The dimensions at which a dense matrix, and L-BFGS's history of them, take a few gigabytes.
const LARGEST_LAPLACE: usize = 12_000;
const LARGEST_FULL_RANK: usize = 2500;
/// The share of the mass in modes that are left out which is worth a warning, and that which spoils the draws.
const NOTABLE_SHARE: f64 = 0.005;
const FATAL_SHARE: f64 = 0.05;
/// The scale of ADVI's first guess, at a start that leads to no mode.
const FIRST_SCALE: f64 = 0.1;
/// Keeps the draws that fit an approximation apart from those that judge it.
const FITTING_STREAM: u64 = 0x6669_7473;

/// A look for modes, which need not reach them exactly.
fn scouting() -> Lbfgs {
    Lbfgs { iterations: 100, history_size: 6, tol_obj: 1e-6, ..Lbfgs::default() }
}

/// Draws from the normal that has the density's curvature at its highest mode.
pub fn laplace(model: &Model, settings: &Laplace, observer: &mut dyn Observer) -> Result<Fit> {
    settings.validate()?;
    refuse_over(LARGEST_LAPLACE, model, "a Laplace approximation")?;
    conduct(Method::Laplace, model, view(settings.jacobian), &settings.common, observer, |model, session| {
        let (outlet, _) = Outlet::open(model, Method::Laplace, session)?;
        let mut landscape = session.landscape(model)?;
        let (mode, widths, steps, mut shortcomings) = match &settings.mode {
            Some(mode) => (mode.clone(), widths_at(&mut landscape, session, mode)?, 0, Vec::new()),
            None => {
                let survey = Survey::make(&mut landscape, session, settings.starts, settings.lbfgs)?;
                let mut shortcomings = survey.shortcomings(&mut landscape)?;
                shortcomings.extend(other_modes(&survey, |_| false));
                let Summit { point, widths, steps, .. } = survey.best().clone();
                (point, widths, steps, shortcomings)
            }
        };
        let (normal, is_concave) = approximate::laplace(&mut landscape, &mode, &widths)?;
        let is_pole = matches!(shortcomings.first(), Some(Shortcoming::Unbounded { fatal: true, .. }));
        shortcomings.extend((!is_concave && !is_pole).then_some(Shortcoming::NotConcave));
        let record = Record { warmup: steps, ..session.record(model, "laplace", settings) };
        let mut proposal = Proposal::new(vec![normal], session, shortcomings);
        let weighing = proposal.weigh(&mut landscape, session, settings.draws)?;
        // The draws are judged against the posterior, whichever density they approximate.
        match model.suited(Options { view: View::Posterior, ..model.options() }, &settings.common.variables)? {
            Some(posterior) => {
                let against = proposal.weigh(&mut session.landscape(&posterior)?, session, settings.draws)?;
                proposal.judge_unweighted(model, &against);
            }
            None => proposal.judge_unweighted(model, &weighing),
        }
        proposal.pour_centred(outlet, &mut landscape, record, &weighing, settings.draws)
    })
}

/// The widths at a mode that was given.
fn widths_at(landscape: &mut Landscape, session: &Session, mode: &[f64]) -> Result<Vec<f64>> {
    let dimension = landscape.model.dimension();
    if mode.len() != dimension || mode.iter().any(|x| !x.is_finite()) {
        return Err(Error::Data(
            format!("the mode must give all {dimension} unconstrained values, each finite").into(),
        ));
    }
    if !landscape.heights(&[mode.to_vec()])?[0].log_density.is_finite() {
        return Err(Error::Data("the log density or its gradient is not finite at the mode that was given".into()));
    }
    approximate::widths_at(landscape, mode, &mut Pcg64::seed_from_u64(session.seed))
}

/// Draws from the best normals along several climbs, resampled by their importance weights.
pub fn pathfinder(model: &Model, settings: &Pathfinder, observer: &mut dyn Observer) -> Result<Fit> {
    settings.validate()?;
    conduct(Method::Pathfinder, model, View::Posterior, &settings.common, observer, |model, session| {
        let (outlet, _) = Outlet::open(model, Method::Pathfinder, session)?;
        let mut landscape = session.landscape(model)?;
        let survey =
            Survey::make(&mut landscape, session, Some(usual_starts(session).max(settings.paths)), scouting())?;
        // Each mode gets a path before any gets two.
        let mut by_mass = Vec::from_iter(survey.summits.iter().filter(|summit| summit.is_optimum()));
        by_mass.sort_by(|a, b| b.log_mass().total_cmp(&a.log_mass()));
        let mut chosen = Vec::from_iter(by_mass.iter().take(settings.paths).map(|summit| summit.starts[0]));
        chosen
            .extend(Vec::from_iter((0..).filter(|start| !chosen.contains(start)).take(settings.paths - chosen.len())));
        chosen.sort_unstable();
        let starts = Vec::from_iter(chosen.iter().map(|&start| survey.starts[start].clone()));
        let missed = left_out(&survey, |summit| chosen.contains(&summit.starts[0]));

        let seed = session.seed ^ FITTING_STREAM;
        let found =
            approximate::pathfinder::follow(&mut landscape, &starts, settings.lbfgs, settings.elbo_draws, seed)?;
        let (paths, normals): (Vec<usize>, Vec<Normal>) =
            (1..).zip(found).filter_map(|(path, found)| Some((path, found?))).unzip();
        match settings.paths - normals.len() {
            _ if normals.is_empty() => return Err(no_normal(session)),
            0 => {}
            failed => session.note(format!("{failed} of the {} paths found no approximation", settings.paths)),
        }
        let record = session.record(model, "pathfinder", settings);
        let mut proposal = Proposal::new(normals, session, Vec::from_iter(missed));
        let count = settings.path_draws.unwrap_or(settings.draws.max(DRAWS))
            * if settings.resample { paths.len() } else { settings.paths };
        let weighing = proposal.weigh(&mut landscape, session, count)?;
        let indices = match settings.resample {
            true => proposal.judge_and_resample(&weighing, settings.draws)?,
            false => {
                proposal.judge_unweighted(model, &weighing);
                Vec::from_iter(0..count.min(weighing.posterior.len()))
            }
        };
        proposal.pour_paths(outlet, &landscape, record, &weighing, &indices, &paths)
    })
}

/// Draws from the normal that has the highest ELBO.
pub fn variational(model: &Model, settings: &Variational, observer: &mut dyn Observer) -> Result<Fit> {
    settings.validate()?;
    let Variational { family, iterations, .. } = *settings;
    if family == Family::Fullrank {
        refuse_over(LARGEST_FULL_RANK, model, "full-rank ADVI")?;
    }
    conduct(Method::Variational, model, View::Posterior, &settings.common, observer, |model, session| {
        let (outlet, _) = Outlet::open(model, Method::Variational, session)?;
        let mut landscape = session.landscape(model)?;
        let survey = Survey::make(&mut landscape, session, None, scouting())?;
        let guess = match survey.best() {
            Summit { ending: Ending::Top, point, widths, .. } => {
                // A direction that is flat at the mode need not be so around it.
                Normal::independent(
                    point.clone(),
                    widths.iter().zip(point).map(|(width, x)| width.min(x.abs().max(1.0))).collect(),
                )
            }
            other => Normal::independent(survey.starts[other.starts[0]].clone(), vec![FIRST_SCALE; model.dimension()]),
        };
        let task = advi::Task { family, iterations, draws: settings.grad_samples, seed: session.seed ^ FITTING_STREAM };
        let fitted = advi::fit(&mut landscape, guess, &task)?.ok_or_else(|| no_normal(session))?;
        let mut shortcomings = Vec::from_iter(other_modes(&survey, |summit| covers(&fitted.normal, summit)));
        shortcomings.extend((!fitted.has_converged).then_some(Shortcoming::Unfinished { steps: Some(fitted.steps) }));
        let name = if family == Family::Fullrank { "fullrank" } else { "meanfield" };
        let record = Record { warmup: fitted.steps, ..session.record(model, name, settings) };
        let mut proposal = Proposal::new(vec![fitted.normal], session, shortcomings);
        let weighing = proposal.weigh(&mut landscape, session, settings.draws)?;
        proposal.judge_unweighted(model, &weighing);
        proposal.pour_centred(outlet, &mut landscape, record, &weighing, settings.draws)
    })
}

/// Whether a mode is no farther out than a normal's own draws are.
fn covers(normal: &Normal, summit: &Summit) -> bool {
    normal.depth(&summit.point) < 0.5 * summit.point.len() as f64 + 2.0
}

/// The fault of an approximation at the best mode, which no draw can show, if others that it misses have mass.
fn other_modes(survey: &Survey, is_covered: impl Fn(&Summit) -> bool) -> Option<Shortcoming> {
    left_out(survey, |summit| std::ptr::eq(summit, survey.best()) || is_covered(summit))
}

fn left_out(survey: &Survey, is_covered: impl Fn(&Summit) -> bool) -> Option<Shortcoming> {
    let modes = survey.summits.iter().filter(|summit| summit.is_optimum());
    let total = log_sum_exp(modes.clone().map(Summit::log_mass));
    let shares =
        Vec::from_iter(modes.filter(|summit| !is_covered(summit)).map(|summit| (summit.log_mass() - total).exp()));
    let share: f64 = shares.iter().sum();
    (share > NOTABLE_SHARE).then_some(Shortcoming::OtherModes {
        count: shares.len(),
        share,
        fatal: share > FATAL_SHARE,
    })
}

fn refuse_over(most: usize, model: &Model, what: &str) -> Result<()> {
    let dimension = model.dimension();
    let refusal =
        || format!("{what} holds dense matrices, so it takes up to {most} parameters, not {dimension}: use pathfinder");
    if dimension <= most { Ok(()) } else { Err(Error::Settings(refusal())) }
}

fn no_normal(session: &Session) -> Error {
    let advice =
        "Declare bounds on the parameters that match where the density is positive, or give other initial values";
    match session.is_over() {
        true => Error::Interrupted,
        false => Error::Sampling(format!("no normal was found whose draws the program accepts. {advice}").into()),
    }
}
