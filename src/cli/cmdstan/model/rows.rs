//! The few long chains that were asked for, from the ensemble's many short ones.
//!
//! The ensemble's chains are laid end to end and cut into equal stretches, one for each file, and rows are taken at
//! even steps along those. So the files, and the halves that split R-hat compares, come from different chains.

use crate::data::{Data, Value};
use crate::draws::{Draws, Role, Statistic};
use crate::error::Result;
use crate::fit::Fit;
use crate::model::Model;
use crate::run::Init;

/// `length` draws for each of `files` chains. If the fit has too few, some are repeated.
pub fn select(fit: &Fit, files: usize, length: usize) -> Draws {
    let draws = &fit.draws;
    // Chains that once shared a start stay together, so that files are independent.
    let mut order: Vec<usize> = (0..draws.chains).collect();
    order.sort_by_key(|&chain| fit.record.superchains.get(chain));
    let place = |row: usize| {
        let along = row % files * length + row / files;
        let along = (along as u128 * (draws.chains * draws.len()) as u128 / (files * length) as u128) as usize;
        along % draws.len() * draws.chains + order[along / draws.len()]
    };
    gather(draws, files, &(0..files * length).map(place).collect::<Vec<_>>())
}

/// The draws at these places, as so many `chains`.
pub fn gather(draws: &Draws, chains: usize, places: &[usize]) -> Draws {
    let take = |vector: &Vec<f64>| places.iter().map(|&place| vector[place]).collect();
    Draws {
        chains,
        columns: draws.columns.iter().map(take).collect(),
        statistics: draws.statistics.each_ref().map(take),
    }
}

/// What users are told of [`marked`] draws.
pub const MARKED: &str = "so that summaries show this too, the rows are sorted to raise R-hat, and where none diverged, \
                          all are marked as divergent";

/// The same draws, in a form that no summary will pass. Wrappers take any other exit status for a crash, and the tests
/// that they make on a few files miss most of what ours can find.
///
/// Each chain's rows from number `first` on are sorted by one `column`, or by the log density, which gives that an R-hat
/// far over 1. brms may not show that column, but it always counts divergences.
pub fn marked(draws: &Draws, first: usize, column: Option<usize>) -> Draws {
    let key = column.map_or(draws.statistic(Statistic::LogDensity), |column| &draws.columns[column]);
    let mut places: Vec<usize> = (0..key.len()).collect();
    let chain_places = |chain: usize| (first * draws.chains + chain..key.len()).step_by(draws.chains);
    for chain in 0..draws.chains {
        let mut sorted: Vec<usize> = chain_places(chain).collect();
        sorted.sort_by(|&a, &b| key[a].total_cmp(&key[b]));
        chain_places(chain).zip(sorted).for_each(|(place, from)| places[place] = from);
    }
    let mut marked = gather(draws, draws.chains, &places);
    let diverging = &mut marked.statistics[Statistic::Diverging as usize][first * draws.chains..];
    if !diverging.contains(&1.0) {
        diverging.fill(1.0);
    }
    marked
}

/// The unconstrained point of each row, from the values of the parameters, column by column.
pub fn unconstrained(model: &Model, columns: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
    let parameters = &model.columns()[..model.columns_up_to(Role::Parameter)];
    let values = |row: usize| {
        let mut data = Data::default();
        parameters
            .iter()
            .zip(columns)
            .for_each(|(column, values)| data.insert(&column.name, Value::scalar(values[row])));
        data
    };
    let rows: Vec<Data> = (0..columns.first().map_or(0, Vec::len)).map(values).collect();
    let (Init::Points(points) | Init::PointsWithUnused { points, .. }) = Init::from_data(model, &rows)? else {
        return Ok(Vec::new());
    };
    Ok(points.into_iter().map(|point| point.into_iter().map(|x| x.unwrap_or(f64::NAN)).collect()).collect())
}
