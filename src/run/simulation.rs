//! Independent runs of the generated quantities: for a program without parameters, or with its parameters held still.

use std::time::Instant;

use super::{Observer, Outlet, SamplerChoice, Session, Settings, storage};
use crate::approximate::by_coordinate;
use crate::draws::{Draws, Statistic};
use crate::error::Result;
use crate::fit::{Fit, Method, Record};
use crate::model::Model;
use crate::output;

const SAMPLER: &str = "fixed_param";
/// Stan's chains, and their draws in all.
const CHAINS: usize = 4;
const DRAWS: usize = 4000;
/// An estimate of the ESS of independent draws is seldom under this share of them.
const SURE_SHARE: f64 = 0.5;
/// The fewest draws of each chain that have a split R-hat.
const FEWEST_DRAWS: usize = 4;

/// Whether a run is a simulation. The evidence needs a sampler, and so does a stored run that one began.
pub(super) fn applies(model: &Model, settings: &Settings) -> bool {
    let resumed = settings.output.as_ref().filter(|target| target.resume);
    let was_sampled =
        resumed.is_some_and(|target| output::stored_record(&target.path).is_ok_and(|record| record.sampler != SAMPLER));
    settings.sampler == SamplerChoice::FixedParam || model.coordinates() == 0 && !settings.evidence && !was_sampled
}

pub(super) fn run(model: &Model, settings: &Settings, observer: &mut dyn Observer, started: Instant) -> Result<Fit> {
    let stored = settings.output.as_ref().filter(|target| target.resume);
    let stored = stored.map(|target| output::stored_record(&target.path)).transpose()?;
    let seed = settings.seed.or(stored.and_then(|record| record.seeds.first().copied()));
    let settings = &Settings { seed, ..settings.clone() };
    let session = &Session::new(settings, observer, started);
    simulate(model, session).map_err(|error| session.explain(error))
}

fn simulate<'a>(model: &'a Model, session: &'a Session<'a>) -> Result<Fit> {
    let settings = session.settings;
    let (mut outlet, resumed) = Outlet::open(model, Method::FixedParam, session)?;
    let mut chains = settings.chains.unwrap_or(CHAINS);
    if let Some(resumed) = resumed {
        storage::check_unchanged(
            &resumed.record,
            settings,
            resumed.chains,
            resumed.record.seeds.first().copied().unwrap_or(0),
        )?;
        chains = resumed.chains;
        outlet.done = resumed.draws;
    }
    let mut landscape = session.landscape_for_outputs(model)?;
    let starts = session.starts(&mut landscape, if model.coordinates() == 0 { 1 } else { chains })?;
    let levels = landscape.levels(&starts, true)?;
    let given = settings.init.points();
    if model.coordinates() > 0
        && settings.init.radius() > 0.0
        && (given.is_empty() || given.iter().flatten().any(Option::is_none))
    {
        session
            .note("fixed_param keeps each chain's parameters at random initial values; give them with --init".into());
    }

    let coordinates = by_coordinate(&starts);
    let wanted = DRAWS.max((settings.target_ess / SURE_SHARE) as usize);
    let goal = settings.draws.unwrap_or(wanted.div_ceil(chains).clamp(FEWEST_DRAWS, 1 << 30));
    let mut record = Record { chains, ..session.record(model, SAMPLER, settings) };
    outlet.pour(&mut record, goal, |draws| {
        let repeated = |row: &[f64]| Vec::from_iter(row.iter().copied().cycle().take(draws.len() * chains));
        let mut block =
            Draws { columns: coordinates.chunks(starts.len()).map(repeated).collect(), ..Draws::new(chains, 0) };
        block.statistics[Statistic::LogDensity as usize] = repeated(&levels);
        block.fill_statistics(draws.len() * chains);
        Ok(block)
    })?;
    outlet.finish(record, Vec::new())
}
