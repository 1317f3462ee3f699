//! A fit as one JSON document, for scripts.

use serde::{Serialize, Serializer};
use serde_json::json;

use super::disk::to_json;
use super::methods::{optimum_lp, optimum_value};
use crate::diagnostics::Summary;
use crate::draws::Thinned;
use crate::fit::{Fit, Method};

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    run: serde_json::Value,
    /// Written straight from the fit, as it may have very many rows.
    #[serde(serialize_with = "rows")]
    summary: &'a Fit,
}

#[derive(Serialize)]
struct Row {
    mean: f64,
    sd: f64,
    mcse: f64,
    q5: f64,
    q50: f64,
    q95: f64,
    ess_bulk: f64,
    ess_tail: f64,
    rhat: f64,
    rhat_nested: f64,
}

fn rows<S: Serializer>(fit: &&Fit, serializer: S) -> Result<S::Ok, S::Error> {
    let row = |&Summary { mean, sd, mcse, q5, q50, q95, ess_bulk, ess_tail, rhat, rhat_nested, .. }: &Summary| Row {
        mean,
        sd,
        mcse,
        q5,
        q50,
        q95,
        ess_bulk,
        ess_tail,
        rhat,
        rhat_nested,
    };
    serializer.collect_map(fit.source.columns.iter().map(|column| &column.name).zip(fit.summary.iter().map(row)))
}

/// The verdict, the record of the run and the summary of every column. A figure that is not finite is `null`.
pub fn json(fit: &Fit) -> String {
    let record = &fit.record;
    if fit.source.method == Method::Optimize {
        return optimum(fit);
    }
    let thinned = fit.thinned.as_ref().map(
        |Thinned { draws, .. }| json!({"columns": draws.columns.len(), "chains": draws.chains, "draws": draws.len()}),
    );
    let mut run = json!({
        "converged": fit.converged(), "problems": fit.problems, "interrupted": record.interrupted,
        "notes": record.notes, "method": fit.source.method, "model": fit.source.name, "device": record.device, "precision": record.precision,
        "sampler": record.sampler, "seed": record.seeds.first(), "chains": record.chains, "warmup": record.warmup,
        "draws": record.draws(), "summarized": {"chains": fit.draws.chains, "draws": fit.draws.len()},
        "thinned": thinned, "step_size": record.step_size,
        "accept_rate": record.accept_rate, "divergences": record.divergences,
        "e_bfmi": fit.e_bfmi(),
        "gradients": record.gradients, "seconds": record.seconds,
    });
    if record.log_evidence.is_some() || record.settings["evidence"] == true {
        run["log_evidence"] = json!(record.log_evidence);
    }
    if let Some(approximation) = &record.approximation {
        // A script compares it with a limit, so a tail too heavy to fit must not be `null`.
        run["pareto_k"] = json!(approximation.pareto_k.min(f64::MAX));
        run["elbo"] = json!(approximation.elbo);
    }
    if !record.modes.is_empty() {
        run["modes"] = json!(record.modes);
    }
    to_json(&Document { run, summary: fit })
}

fn optimum(fit: &Fit) -> String {
    let record = &fit.record;
    let names = fit.source.columns.iter().map(|column| column.name.clone());
    let values = serde_json::Map::from_iter(names.zip((0..).map(|column| json!(optimum_value(fit, column)))));
    to_json(&json!({
        "converged": fit.converged(), "lp": optimum_lp(fit), "values": values, "other_optima": record.other_optima,
        "problems": fit.problems, "interrupted": record.interrupted, "notes": record.notes, "method": fit.source.method,
        "model": fit.source.name, "jacobian": record.settings["jacobian"], "iterations": record.warmup,
        "device": record.device, "seed": record.seeds.first(), "gradients": record.gradients, "seconds": record.seconds,
    }))
}
