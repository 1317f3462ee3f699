//! `diagnose`: CmdStan's checks of some CSV files, after what gpu-hmc found as it made them.
//!
//! Scripts look for the lines that say that a check passed, so those are CmdStan's own.

use std::path::PathBuf;

use clap::Parser;

use super::chains::Chains;
use crate::cli::terminal;
use crate::diagnostics::{Summary, e_bfmi};
use crate::error::Result;
use crate::output::bracketed;

/// The limits of Betancourt (2016) and of Vehtari and others (2021).
const LEAST_E_BFMI: f64 = 0.3;
const LEAST_ESS_A_CHAIN: f64 = 100.0;
const MOST_RHAT: f64 = 1.01;

/// Check Stan CSV files for signs that their draws cannot be trusted
#[derive(Parser)]
#[command(name = "diagnose")]
pub struct Options {
    /// One file for each chain
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

/// What is said of a check that passes, or of one that fails.
type Check = std::result::Result<String, String>;

pub fn run(options: Options) -> Result<()> {
    let chains = Chains::read(&options.files)?;
    let summaries = chains.summaries();
    let least_ess = LEAST_ESS_A_CHAIN * chains.0.len() as f64;
    let mut checks: Vec<Check> = chains.problems().into_iter().map(Err).collect();
    checks.extend([tree_depth(&chains), divergences(&chains), energy(&chains)].into_iter().flatten());
    checks.push(match offenders(&chains, &summaries, |summary| summary.ess_bulk.min(summary.ess_tail) < least_ess) {
        None => Ok("Rank-normalized split effective sample size satisfactory for all parameters.".into()),
        Some(names) => Err(format!(
            "The following parameters had a bulk or tail effective sample size under {least_ess}:\n  {names}\n\
                 Their means and quantiles may be far off. Take more draws, or reparameterize the model."
        )),
    });
    checks.push(match offenders(&chains, &summaries, |summary| summary.rhat > MOST_RHAT) {
        None => Ok("Rank-normalized split R-hat values satisfactory for all parameters.".into()),
        Some(names) => Err(format!(
            "The following parameters had rank-normalized split R-hat greater than {MOST_RHAT}:\n  {names}\n\
             The chains have not converged. Check that the model is identified, and its posterior proper."
        )),
    });
    let ending = if checks.iter().all(Check::is_ok) { ", no problems detected" } else { "" };
    let report: String = checks.into_iter().map(|(Ok(text) | Err(text))| text + "\n\n").collect();
    terminal::print(&format!("{report}Processing complete{ending}.\n"))
}

/// The model's columns that fail a test, if there are any.
fn offenders(chains: &Chains, summaries: &[Summary], fails: impl Fn(&Summary) -> bool) -> Option<String> {
    let columns = chains.names().iter().zip(summaries).filter(|(name, _)| !name.ends_with("__"));
    let names: Vec<String> = columns.filter(|(_, summary)| fails(summary)).map(|(name, _)| bracketed(name)).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

/// How many values pass a test, in words, unless none does.
fn share(values: &[f64], test: impl Fn(f64) -> bool) -> Option<String> {
    let count = values.iter().filter(|&&value| test(value)).count();
    let percent = 100.0 * count as f64 / values.len() as f64;
    (count > 0).then(|| format!("{count} of {} ({percent:.2}%) transitions", values.len()))
}

fn tree_depth(chains: &Chains) -> Option<Check> {
    let limit: f64 = chains.0[0].setting("max_depth")?.parse().ok()?;
    let heading = "Checking sampler transitions treedepth.";
    Some(match share(&chains.named("treedepth__")?, |depth| depth >= limit) {
        None => Ok(format!("{heading}\nTreedepth satisfactory for all transitions.")),
        Some(share) => Err(format!(
            "{heading}\n{share} hit the maximum treedepth limit of {limit}, or 2^{limit} leapfrog steps.\n\
             That slows the chains, but does not bias them. Raise max_treedepth."
        )),
    })
}

fn divergences(chains: &Chains) -> Option<Check> {
    let heading = "Checking sampler transitions for divergences.";
    Some(match share(&chains.named("divergent__")?, |flag| flag > 0.0) {
        None => Ok(format!("{heading}\nNo divergent transitions found.")),
        Some(share) => Err(format!(
            "{heading}\n{share} ended with a divergence.\nThe chains may have missed a part of the posterior."
        )),
    })
}

fn energy(chains: &Chains) -> Option<Check> {
    let heading = "Checking E-BFMI - sampler transitions HMC potential energy.";
    let found = e_bfmi(&chains.named("energy__")?, chains.0.len());
    Some(match found < LEAST_E_BFMI {
        false => Ok(format!("{heading}\nE-BFMI satisfactory.")),
        true => Err(format!(
            "{heading}\nThe E-BFMI, {found:.2}, is below the nominal threshold of {LEAST_E_BFMI}.\n\
             The chains pass slowly between levels of energy. Reparameterize the model."
        )),
    })
}
