//! The lines of a table that differ for the methods other than sampling.

use super::number::{counted, fixed, grouped, on_scale};
use crate::draws::Statistic;
use crate::fit::{Fit, Method, OtherOptimum};

/// The significant digits of an optimum's values, and the decimals of its log density.
const DIGITS: i32 = 6;
const DECIMALS: usize = 4;

/// What was run.
pub fn description(fit: &Fit) -> String {
    let record = &fit.record;
    let draws = counted(record.draws() as u64, "draw");
    let chains = counted(record.chains as u64, "chain");
    match fit.source.method {
        Method::Sample => format!("{chains} of {draws} after {} of warm-up", grouped(record.warmup as u64)),
        Method::FixedParam => format!("{chains} of {draws}, simulated"),
        Method::Generate => format!("generated quantities for {chains} of {draws}"),
        Method::Optimize => {
            let jacobian = if record.settings["jacobian"] == true { "with" } else { "without" };
            format!("L-BFGS {jacobian} the Jacobian, {}", counted(record.warmup as u64, "iteration"))
        }
        Method::Laplace => format!("{draws} of a Laplace approximation"),
        Method::Pathfinder => format!("{draws} of Pathfinder"),
        Method::Variational => format!("{draws} of {} ADVI", record.sampler),
    }
}

/// An optimum's log density.
pub fn optimum_lp(fit: &Fit) -> f64 {
    fit.draws.statistic(Statistic::LogDensity).last().copied().unwrap_or(f64::NAN)
}

/// An optimum's value of one column. Any draws before the last are the steps that led to it.
pub fn optimum_value(fit: &Fit, column: usize) -> f64 {
    fit.values(column).last().copied().unwrap_or(f64::NAN)
}

/// That value as text.
pub fn optimum_cell(fit: &Fit, column: usize) -> String {
    let value = optimum_value(fit, column);
    if fit.source.columns[column].integer { fixed(value, 0) } else { on_scale(value, value, DIGITS) }
}

/// A line on each other optimum.
pub fn other_optima(fit: &Fit) -> impl Iterator<Item = String> {
    fit.record.other_optima.iter().map(|OtherOptimum { lp, starts, near }| {
        let place = Vec::from_iter(near.iter().map(|(name, &value)| format!("{name} = {}", on_scale(value, value, 3))));
        let starts = counted(*starts as u64, "start");
        format!("Another optimum has log density {}, from {starts}, near {}.", fixed(*lp, DECIMALS), place.join(", "))
    })
}

/// The words for a result that can be trusted, and for one that cannot.
pub fn outcomes(method: Method) -> [&'static str; 2] {
    match method {
        Method::Sample | Method::Generate => ["Converged", "Do not trust these draws"],
        Method::FixedParam => ["Simulated", "Do not trust these draws"],
        Method::Optimize => ["Converged", "This is no optimum"],
        Method::Laplace | Method::Pathfinder | Method::Variational => {
            ["A usable approximation", "Do not trust these draws"]
        }
    }
}

/// The figure that a verdict ends with, for a method whose draws have no autocorrelation.
pub fn deciding_figure(fit: &Fit) -> Option<String> {
    let record = &fit.record;
    match fit.source.method {
        Method::Optimize => Some(format!("log density {}", fixed(optimum_lp(fit), DECIMALS))),
        Method::FixedParam => Some(counted((record.chains * record.draws()) as u64, "independent draw")),
        _ => record.approximation.as_ref().map(|found| format!("Pareto k {}", fixed(found.pareto_k, 2))),
    }
}
