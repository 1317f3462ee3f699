//! What the search for other mass found, and how the chains' draws have weighed it since.

use serde::{Deserialize, Serialize};

use crate::diagnostics::moments;
use crate::draws::Role;
use crate::ensemble::Block;
use crate::error::Result;
use crate::model::{Atlas, Model};
use crate::record::Mode;
use crate::search::by_coordinate;
use crate::verdict::{Fault, Finding, Missed};

/// How many parameters say where each mode is.
const LANDMARKS: usize = 3;
/// None has less than this share of the best one's contrast.
const WORTH_NAMING: f64 = 0.1;
/// A value that is under this many standard deviations is only what a climb left of 0.
const ZERO: f64 = 1e-4;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Exploration {
    /// What the chains see the model through, if they need to.
    pub atlas: Option<Atlas>,
    pub missed: Option<Missed>,
    /// A parameter that tells two equally high modes apart.
    pub label: Option<String>,
    /// For each mode, the values of the parameters that tell the modes apart best.
    pub landmarks: Vec<Vec<(String, f64)>>,
    pub visits: Visits,
}

/// Counts over the kept draws.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Visits {
    /// The draws of each chain in each mode, as `[mode][chain]`.
    draws: Vec<Vec<u32>>,
    /// How often a chain came into each mode.
    entries: Vec<u64>,
    /// The mode of each chain's last draw.
    last: Vec<usize>,
}

impl Exploration {
    /// Names the parameters that tell the modes apart, given `positions` that are spread over them.
    pub fn of(model: &Model, atlas: &Atlas, positions: &[Vec<f64>], twins: Option<[usize; 2]>) -> Result<Self> {
        let modes = atlas.modes();
        let centres = atlas.charts[..modes].iter().map(|chart| chart.centre.clone());
        let points = Vec::from_iter(centres.chain(positions.iter().map(|position| atlas.unfold(position))));
        let columns = model.outputs(&by_coordinate(&points), &vec![0; points.len()], Role::Parameter)?;
        let by_contrast = |among: &[usize]| {
            let contrast = |column: usize| {
                let at_centres = Vec::from_iter(among.iter().map(|&mode| columns[column][mode]));
                // A constant column has no contrast, though the ratio is NaN.
                (moments(&at_centres).1 / moments(&columns[column]).1).max(0.0)
            };
            let mut ranked = Vec::from_iter((0..columns.len()).map(|column| (column, contrast(column))));
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
            let least = WORTH_NAMING * ranked[0].1;
            ranked.into_iter().take_while(move |&(_, contrast)| contrast >= least).map(|(column, _)| column)
        };
        let name = |column: usize| model.columns()[column].name.clone();
        let mut chosen = Vec::from_iter(by_contrast(&Vec::from_iter(0..modes)).take(LANDMARKS));
        chosen.sort_unstable();
        let value = |column: usize, mode: usize| {
            let value = columns[column][mode];
            if value.abs() < ZERO * moments(&columns[column]).1.sqrt() { 0.0 } else { value }
        };
        let landmarks = |mode: usize| chosen.iter().map(|&column| (name(column), value(column, mode))).collect();
        Ok(Self {
            label: twins.and_then(|twins| by_contrast(&twins).next()).map(name),
            landmarks: (0..modes).map(landmarks).collect(),
            ..Self::default()
        })
    }

    pub fn count(&mut self, block: &Block, chains: usize) {
        let Some(atlas) = &self.atlas else { return };
        let Visits { draws, entries, last } = &mut self.visits;
        draws.resize(atlas.modes(), vec![0; chains]);
        entries.resize(atlas.modes(), 0);
        for draw in block.draws() {
            let charts = &draw.positions()[draw.positions().len() - chains..];
            let modes = Vec::from_iter(charts.iter().map(|&chart| atlas.charts[chart as usize].mode));
            for (chain, &mode) in modes.iter().enumerate() {
                draws[mode][chain] += 1;
                entries[mode] += u64::from(last.get(chain).is_some_and(|&before| before != mode));
            }
            *last = modes;
        }
    }

    /// The modes, heaviest first, if there are several and the chains pass between them.
    pub fn modes(&self, length: usize) -> Vec<Mode> {
        if self.landmarks.len() < 2 || self.missed.is_some() {
            return Vec::new();
        }
        let weigh = |mode: usize| {
            let draws = &self.visits.draws[mode];
            let entries = self.visits.entries[mode];
            let chains = draws.len() as f64;
            let total = chains * length as f64;
            let (weight, spread) =
                moments(&Vec::from_iter(draws.iter().map(|&count| f64::from(count) / length as f64)));
            let binomial = weight * (1.0 - weight);
            // A few chains say little of their spread, so the error is at least that of a two-state Markov chain.
            let markov = 2.0 * binomial * binomial / entries.max(1) as f64 - binomial / total;
            let variance = (spread / chains).max(markov).max(total.powi(-2));
            Mode { weight, mcse: variance.sqrt(), near: self.landmarks[mode].iter().cloned().collect() }
        };
        let mut modes = Vec::from_iter((0..self.visits.draws.len()).map(weigh));
        modes.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        modes
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        // Chains enter a tail by themselves, if slowly.
        let fatal = self.missed != Some(Missed::Unreached { modes: 1 });
        let missed = self.missed.clone().map(|missed| Finding { fault: Fault::Search(missed), fatal });
        let labels = self.label.clone().map(|column| Finding { fault: Fault::Labels { column }, fatal: false });
        missed.into_iter().chain(labels)
    }
}
