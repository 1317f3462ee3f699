//! The methods `optimize`, `laplace`, `pathfinder`, `variational` and `generate_quantities`.

use std::path::Path;

use serde_json::json;

use super::console::{self, Notes};
use super::job::{Job, beside, write_file, write_json};
use super::{gradients, rows};
use crate::cli::Status;
use crate::draws::Statistic;
use crate::error::{Error, Result};
use crate::fit::Fit;
use crate::methods::{self, Common, Earlier, Family, Generate, Laplace, Lbfgs, Optimize, Pathfinder, Variational};
use crate::model::{Model, View};
use crate::output::{self, CsvStyle};

/// The kinds of problem that an approximation has when fitting it failed. The others say that it fits badly.
const UNFITTED: [&str; 2] = ["limit", "unbounded"];
/// How brms's programs begin. Its version 2.23 cannot read Pathfinder's `path__`, which came with CmdStan 2.37.
const BRMS_OPENING: &str = "// generated with brms";

fn common(job: &Job) -> Common {
    Common {
        seed: Some(job.stream()),
        device: job.extras.device,
        max_seconds: job.extras.max_seconds,
        memory: usize::MAX,
        ..Common::default()
    }
}

/// Ours are tighter than CmdStan's defaults, so only given values replace them. `limit` names that on iterations.
fn lbfgs(job: &Job, limit: &str) -> Lbfgs {
    let arguments = &job.arguments;
    let ours = Lbfgs::default();
    Lbfgs {
        iterations: arguments.given(limit).unwrap_or(ours.iterations),
        history_size: arguments.given("history_size").unwrap_or(ours.history_size),
        tol_obj: arguments.given("tol_obj").unwrap_or(ours.tol_obj),
        tol_rel_obj: arguments.given("tol_rel_obj").unwrap_or(ours.tol_rel_obj),
        tol_grad: arguments.given("tol_grad").unwrap_or(ours.tol_grad),
        tol_rel_grad: arguments.given("tol_rel_grad").unwrap_or(ours.tol_rel_grad),
        tol_param: arguments.given("tol_param").unwrap_or(ours.tol_param),
    }
}

/// Writes a fit of one chain as the output of this `chain`.
pub fn write(job: &Job, path: &Path, fit: &Fit, chain: usize) -> Result<()> {
    let style = CsvStyle { header: &job.header(chain, &fit.problems), sig_figs: Some(job.digits) };
    write_file(path, |file| output::write_csv(file, fit, 0, &style))
}

/// Writes the output, and gives the verdict.
fn deliver(job: &Job, fit: &Fit) -> Result<()> {
    write(job, &job.outputs[0], fit, 0)?;
    console::verdict(fit);
    if fit.converged() {
        console::note(&output::verdict(fit));
    }
    Ok(())
}

fn diagnostic_file<'a>(job: &'a Job) -> Option<&'a Path> {
    Some(job.arguments.text("diagnostic_file")).filter(|path| !path.is_empty()).map(Path::new)
}

fn note_without_diagnostics(job: &Job) {
    if diagnostic_file(job).is_some() {
        console::note("this method has nothing to write to a diagnostic_file");
    }
}

pub fn optimize(job: &Job) -> Result<Status> {
    let arguments = &job.arguments;
    let mut settings = Optimize {
        lbfgs: lbfgs(job, "iter"),
        jacobian: arguments.get("jacobian"),
        save_iterations: arguments.get("save_iterations"),
        ..Optimize::default()
    };
    let model = job.model(settings.view())?;
    settings.common = Common { init: job.init(&model, 1)?, ..common(job) };
    if arguments.text("algorithm") != "lbfgs" {
        console::note(&format!("L-BFGS stands in for algorithm={}", arguments.text("algorithm")));
    }
    note_without_diagnostics(job);
    let optimum = methods::optimize(&model, &settings, &mut Notes)?;
    write(job, &job.outputs[0], &optimum.fit, 0)?;
    // As in Stan, stopping at a count that was asked for is no failure. Wrappers look for these openings.
    let was_stopped = arguments.given("iter").is_some_and(|most: usize| optimum.iterations >= most);
    let (ending, status) = match optimum.fit.converged() {
        true => ("normally: \n  Convergence detected", Status::Success),
        false if was_stopped => {
            ("normally: \n  Maximum number of iterations hit, may not be at an optimum", Status::Success)
        }
        false => ("with error: \n  Line search failed to reach a mode", Status::Failure),
    };
    console::say(&format!("Optimization terminated {ending}"));
    console::verdict(&optimum.fit);
    Ok(status)
}

pub fn laplace(job: &Job) -> Result<()> {
    let model = job.model(job.view())?;
    let path = job.needed("mode")?;
    let mode = gradients::read_constrained(&model, path)?.pop();
    let mode = mode.ok_or_else(|| Error::Data(format!("{} holds no mode", path.display()).into()))?;
    let settings = Laplace {
        common: common(job),
        jacobian: job.arguments.get("jacobian"),
        draws: job.arguments.get("draws"),
        mode: Some(mode.clone()),
        ..Laplace::default()
    };
    deliver(job, &methods::laplace(&model, &settings, &mut Notes)?)?;
    diagnostic_file(job).map_or(Ok(()), |path| write_json(path, &curvature(&model, &mode)?))
}

/// The log density at a point, with its gradient, and the Hessian by central differences of that.
fn curvature(model: &Model, point: &[f64]) -> Result<serde_json::Value> {
    let step = f64::EPSILON.cbrt();
    let gradient = |found: &[Vec<f64>], at: usize| found[1..].iter().map(|element| element[at]).collect::<Vec<f64>>();
    let row = |coordinate: usize| {
        let found = gradients::evaluate_around(model, point, coordinate, step)?;
        Ok(found[1..].iter().map(|pair| (pair[0] - pair[1]) / (2.0 * step)).collect::<Vec<f64>>())
    };
    let rows = (0..model.dimension()).map(row).collect::<Result<Vec<_>>>()?;
    let symmetric = |i: usize| (0..rows.len()).map(|j| f64::midpoint(rows[i][j], rows[j][i])).collect();
    let hessian: Vec<Vec<f64>> = (0..rows.len()).map(symmetric).collect();
    let found = gradients::evaluate(model, &[point.to_vec()])?;
    Ok(json!({"lp_mode": found[0][0], "gradient": gradient(&found, 0), "Hessian": hessian}))
}

pub fn pathfinder(job: &Job) -> Result<()> {
    let arguments = &job.arguments;
    let model = job.model(View::Posterior)?;
    let paths = arguments.get("num_paths");
    let unweighted = Pathfinder {
        common: Common { init: job.init(&model, paths)?, ..common(job) },
        lbfgs: lbfgs(job, "max_lbfgs_iters"),
        draws: arguments.get("num_psis_draws"),
        paths,
        path_draws: Some(arguments.get("num_draws")),
        elbo_draws: arguments.given("num_elbo_draws").unwrap_or(Pathfinder::default().elbo_draws),
        resample: false,
    };
    // These decide how many rows wrappers expect.
    let resample = paths > 1 && arguments.get("psis_resample") && arguments.get("calculate_lp");
    note_without_diagnostics(job);
    deliver(job, &methods::pathfinder(&model, &Pathfinder { resample, ..unweighted.clone() }, &mut Notes)?)?;
    if model.instance().program().sources.files[0].text.starts_with(BRMS_OPENING) {
        remove_column(&job.outputs[0], "path__")?;
    }
    if arguments.get("save_single_paths") {
        let all = methods::pathfinder(&model, &unweighted, &mut ())?;
        let numbers = all.draws.statistic(Statistic::PATH);
        for path in 1..=paths {
            let places: Vec<usize> = (0..numbers.len()).filter(|&row| numbers[row] == path as f64).collect();
            let single = Fit { draws: rows::gather(&all.draws, 1, &places), ..all.clone() };
            write(job, &beside(&job.outputs[0], &format!("path_{}.csv", job.id + path - 1)), &single, 0)?;
        }
    }
    Ok(())
}

fn remove_column(path: &Path, name: &str) -> Result<()> {
    let text = std::fs::read_to_string(path).map_err(Error::reading(path))?;
    let names = text.lines().find(|line| !line.starts_with('#')).unwrap_or_default();
    let unwanted = names.split(',').position(|other| other == name);
    let without = |line: &str| {
        let fields = line.split(',').enumerate().filter(|&(at, _)| line.starts_with('#') || Some(at) != unwanted);
        fields.map(|(_, field)| field).collect::<Vec<_>>().join(",")
    };
    write_file(path, |file| text.lines().try_for_each(|line| writeln!(file, "{}", without(line))))
}

pub fn variational(job: &Job) -> Result<()> {
    let arguments = &job.arguments;
    let model = job.model(View::Posterior)?;
    let settings = Variational {
        common: Common { init: job.init(&model, 1)?, ..common(job) },
        family: if arguments.text("algorithm") == "fullrank" { Family::Fullrank } else { Family::Meanfield },
        draws: arguments.get("output_samples"),
        iterations: arguments.given("iter").unwrap_or(Variational::default().iterations),
        ..Variational::default()
    };
    let fit = methods::variational(&model, &settings, &mut Notes)?;
    deliver(job, &fit)?;
    if fit.problems.iter().any(|problem| problem.fatal && UNFITTED.contains(&&problem.kind[..])) {
        // CmdStanPy's `require_converged` looks for this.
        console::say("The algorithm may not have converged.");
    }
    let Some(path) = diagnostic_file(job) else { return Ok(()) };
    let elbo = fit.record.approximation.as_ref().map_or(f64::NAN, |found| found.elbo);
    let last = format!("{},{},{elbo}", fit.record.warmup, fit.record.seconds.warmup);
    write_file(path, |file| writeln!(file, "{}# iter,time_in_seconds,ELBO\n{last}", job.header(0, &fit.problems)))
}

/// The verdict is the earlier fit's, which its user has heard, so none is given here.
pub fn generate_quantities(job: &Job) -> Result<()> {
    job.needed("fitted_params")?;
    let model = job.model(View::GivenDraws)?;
    if model.instance().program().generated_quantities.is_empty() {
        return Err(Error::Program("the program has no generated quantities".into()));
    }
    note_without_diagnostics(job);
    for (chain, (input, output)) in job.inputs("fitted_params", job.chains())?.into_iter().zip(&job.outputs).enumerate()
    {
        let settings = Generate { common: Common { seed: Some(job.stream_of(chain)), ..common(job) }, every_row: true };
        let fit = methods::generate(&model, Earlier::Files(&[input]), &settings, &mut Notes)?;
        write(job, output, &Fit { problems: Vec::new(), ..fit }, chain)?;
    }
    Ok(())
}
