//! Judges candidate modes by running chains in them: they leave for another, or their mass is measured.

use rand::RngExt;
use rand_pcg::Pcg64;

use super::relabelling::Relabelling;
use super::screen::{are_alike, is_near};
use crate::approximate::{Surface, by_coordinate};
use crate::diagnostics::{mean, moments, quantile};
use crate::ensemble::{Advance, Block, Chains, Config, OnFault, Recording, Sampler, StepRule};
use crate::error::{Error, Result};
use crate::exec::{Device, Precision};
use crate::model::{Atlas, Chart, Factor, column};

/// Chains for each chart, and the fewest in all.
const CHAINS_A_CHART: usize = 8;
const FEWEST_CHAINS: usize = 32;
/// So many of a chart's chains start at its very centre.
const CENTRAL_CHAINS: usize = 2;
/// Rounds of sampling and refitting. The first starts from a peak, which may be far from any typical point.
const FITS: usize = 2;
/// The iterations of a round, of which the last half are looked at, and the steps of each.
const ITERATIONS: usize = 32;
const STEPS: [u32; 4] = [3, 7, 4, 6];
const FIRST_STEP_SIZE: f64 = 0.3;
const STEP_RULE: StepRule = StepRule::Gain { target: 0.8, gain: 0.7 };
/// A chart with fewer draws than this has lost its chains to the others.
const FEWEST_DRAWS: usize = 12;
/// One round changes no width by more than this factor.
const MOST_STRETCH: f64 = 8.0;
/// A mode is dropped if its measured share of the mass is under this. The measure takes it for a normal, so it is given
/// this much more in logs for the root of each coordinate.
const NEGLIGIBLE: f64 = 1e-4;
const DOUBT_A_ROOT: f64 = 0.5;
/// Jumps go to no mode less often than this over the number of modes, in case its mass was underrated.
const LEAST_ODDS: f64 = 0.05;
/// Jumps work if chains leave each of the lighter modes in this share of their iterations.
const ENOUGH_JUMPS: f64 = 0.1;
/// The ladders that are tried, in turn, until they do.
const RUNGS: [usize; 5] = [1, 4, 16, 64, 256];
/// A longer ladder is not tried if that would take more operations than this.
const MOST_TEMPERING: f64 = 3e10;

/// Chains in the charts of an atlas.
pub struct Trial {
    pub atlas: Atlas,
    pub positions: Vec<Vec<f64>>,
    /// For each chart, the number of the candidate that it came from.
    pub origins: Vec<usize>,
    step_sizes: Vec<f64>,
}

impl Trial {
    /// Deals chains to the charts, and refits those that keep their chains and have mass.
    pub fn fit(surface: &mut Surface, charts: Vec<Chart>, generator: &mut Pcg64) -> Result<Self> {
        let origins = (0..charts.len()).collect();
        let atlas = Atlas { rungs: 0, ..Atlas::new(charts) };
        let mut trial = Self { atlas, positions: Vec::new(), origins, step_sizes: Vec::new() };
        let mut settled = vec![Vec::new(); trial.atlas.charts.len()];
        for _ in 0..FITS {
            trial.deal(&settled, generator);
            let block = trial.run(surface, generator)?;
            settled = trial.refit(&block);
            if trial.atlas.charts.len() == 1 {
                break;
            }
        }
        trial.deal(&settled, generator);
        Ok(trial)
    }

    /// Gives each mode that is a relabelling of an earlier one the image of that one's chart, and returns the first such
    /// pair. `tops` are the candidates'.
    pub fn mirror(&mut self, surface: &mut Surface, tops: &[&[f64]]) -> Result<Option<[usize; 2]>> {
        let points = Vec::from_iter(self.positions.iter().map(|position| self.atlas.unfold(position)));
        let modes = Vec::from_iter(self.positions.iter().map(|position| self.atlas.chart_of(position).mode));
        let charts = &mut self.atlas.charts;
        let mut twins = None;
        for pair @ [original, mode] in pairs(charts.len()) {
            // Charts with correlations are small enough to be jumped between as they are.
            let is_plain = |mode: usize| matches!(charts[mode].factor, Factor::Diagonal(_));
            if !is_plain(original) || !is_plain(mode) || charts[original].ints() != charts[mode].ints() {
                continue;
            }
            let relabelling = Relabelling::between(surface.model, pair.map(|mode| tops[self.origins[mode]]));
            let image = relabelling.of_chart(&charts[original], mode);
            let is_new = !are_alike(&image, &charts[original]) && is_near(&image, &charts[mode].centre);
            if is_new && relabelling.is_symmetry(surface, &points)? {
                charts[mode] = image;
                twins.get_or_insert(pair);
            }
        }
        self.positions = points.iter().zip(modes).map(|(point, mode)| self.atlas.fold(point, mode)).collect();
        Ok(twins)
    }

    /// Finds the shortest ladder on which chains leave every mode, and says whether there is one.
    pub fn find_ladder(&mut self, surface: &mut Surface, tempers: bool, generator: &mut Pcg64) -> Result<bool> {
        let dealt = self.positions.clone();
        let cost = (surface.model.cost() * dealt.len() * ITERATIONS) as f64;
        let ladders = &RUNGS[usize::from(tempers)..];
        let is_affordable = |&rungs: &usize| rungs == ladders[0] || 2.0 * rungs as f64 * cost < MOST_TEMPERING;
        for rungs in ladders.iter().copied().filter(is_affordable) {
            self.atlas.rungs = rungs;
            self.atlas.tempered_step = quantile(&self.step_sizes, 0.5).min(1.0);
            self.positions.clone_from(&dealt);
            let block = self.run(surface, generator)?;
            if self.do_chains_leave(&dealt, &block) {
                return Ok(true);
            }
        }
        self.atlas.rungs = 1;
        self.positions = dealt;
        Ok(false)
    }

    /// Gives each chart its share of the chains, at its `settled` points or else near its centre.
    fn deal(&mut self, settled: &[Vec<Vec<f64>>], generator: &mut Pcg64) {
        let count = self.atlas.charts.len();
        let greatest = self.atlas.charts.iter().map(|chart| chart.log_mass).fold(f64::NEG_INFINITY, f64::max);
        let least = greatest + (LEAST_ODDS / count as f64).ln();
        for (mode, chart) in self.atlas.charts.iter_mut().enumerate() {
            chart.mode = mode;
            chart.log_mass = chart.log_mass.max(least);
        }
        let position = |chain: usize| {
            let chart = chain % count;
            let own = &self.atlas.charts[chart];
            let point = match settled[chart].len() {
                // Not all at the centre, where a narrower mode may lie; but some, in case there are walls around it.
                0 if chain < CENTRAL_CHAINS * count => own.centre.clone(),
                0 => {
                    let standard = Vec::from_iter((0..own.factor.size()).map(|_| generator.random_range(-1.0..1.0)));
                    [&own.place(&standard), own.ints()].concat()
                }
                points => settled[chart][generator.random_range(points / 2..points)].clone(),
            };
            self.atlas.fold(&point, chart)
        };
        self.positions = (0..(CHAINS_A_CHART * count).max(FEWEST_CHAINS)).map(position).collect();
    }

    fn run(&mut self, surface: &mut Surface, generator: &mut Pcg64) -> Result<Block> {
        let model = surface.model.with_atlas(self.atlas.clone());
        let count = self.positions.len();
        let config = Config::new(Sampler::Hmc, Precision::F64, count, generator.random());
        let source = Box::new(|config: &Config, _: &Device| model.target(config, 1));
        let mut chains = Chains::load(source, Device::cpu(), config, OnFault::Fail)?;
        chains.set_positions(&by_coordinate(&self.positions))?;
        chains.set_step_sizes(&vec![FIRST_STEP_SIZE; count])?;
        let steps: Vec<u32> = STEPS.into_iter().cycle().take(ITERATIONS).collect();
        let record = Recording { gradients: true, ..Recording::POSITIONS };
        let advance = Advance { step_rule: STEP_RULE, record, ..Advance::new(&steps) };
        let block = chains.advance(&advance, &|| surface.must_stop())?;
        if block.iterations < ITERATIONS {
            return Err(Error::Interrupted);
        }
        surface.spent += block.gradients as usize + 2 * self.atlas.rungs * count * ITERATIONS;
        self.step_sizes = chains.averaged_step_sizes()?;
        let positions = chains.points()?.positions;
        self.positions = (0..count).map(|chain| column(&positions, count, chain)).collect();
        Ok(block)
    }

    /// Refits the charts to their draws and drops those that do not count. Returns the points of each that is left.
    fn refit(&mut self, block: &Block) -> Vec<Vec<Vec<f64>>> {
        let count = self.positions.len();
        let mut samples = vec![Sample::default(); self.atlas.charts.len()];
        for draw in block.draws().skip(ITERATIONS / 2) {
            for (chain, &level) in draw.log_densities().iter().enumerate().filter(|(_, level)| level.is_finite()) {
                let position = column(draw.positions(), count, chain);
                let sample = &mut samples[self.atlas.chart_of(&position).mode];
                sample.levels.push(level);
                sample.gradients.push(column(draw.gradients(), count, chain));
                sample.positions.push(position);
            }
        }
        let most = samples.iter().map(|sample| sample.levels.len()).max().unwrap_or(0);
        let fitted = self.atlas.charts.iter().zip(&samples).zip(&self.origins);
        let fitted = fitted.filter(|((_, sample), _)| sample.levels.len() >= FEWEST_DRAWS.min(most));
        let mut fitted: Vec<_> = fitted.map(|((chart, sample), &origin)| (sample.fit(chart), sample, origin)).collect();
        fitted.sort_by(|a, b| b.0.log_mass.total_cmp(&a.0.log_mass));
        let least = fitted[0].0.log_mass + NEGLIGIBLE.ln() - DOUBT_A_ROOT * (fitted[0].0.factor.size() as f64).sqrt();
        let mut charts: Vec<Chart> = Vec::new();
        let mut settled = Vec::new();
        self.origins.clear();
        for (chart, sample, origin) in fitted {
            if charts.is_empty() || chart.log_mass > least && !charts.iter().any(|other| are_alike(other, &chart)) {
                charts.push(chart);
                settled.push(sample.positions.iter().map(|position| self.atlas.unfold(position)).collect());
                self.origins.push(origin);
            }
        }
        self.atlas.charts = charts;
        settled
    }

    /// The heaviest mode is the first. By reversibility, what leaves the others comes back to them in proportion.
    fn do_chains_leave(&self, first: &[Vec<f64>], block: &Block) -> bool {
        let mut stays = vec![0.0; self.atlas.charts.len()];
        let mut exits = stays.clone();
        let mut before: Vec<f64> = first.iter().filter_map(|position| position.last().copied()).collect();
        for draw in block.draws() {
            let after = &draw.positions()[draw.positions().len() - first.len()..];
            for (before, after) in before.iter().zip(after) {
                stays[*before as usize] += 1.0;
                exits[*before as usize] += f64::from(before != after);
            }
            before = after.to_vec();
        }
        exits.iter().zip(&stays).skip(1).all(|(exits, stays)| *exits >= ENOUGH_JUMPS * stays)
    }
}

/// Each pair of so many modes, in order.
pub fn pairs(modes: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..modes).flat_map(|second| (0..second).map(move |first| [first, second]))
}

/// The draws in one chart.
#[derive(Clone, Default)]
struct Sample {
    positions: Vec<Vec<f64>>,
    gradients: Vec<Vec<f64>>,
    levels: Vec<f64>,
}

impl Sample {
    /// Shifts and stretches each standardised coordinate to minimise the Fisher divergence, which is exact for a normal.
    fn fit(&self, chart: &Chart) -> Chart {
        let mut shifts = Vec::new();
        let mut stretches = Vec::new();
        let mut log_ratio = mean(self.levels.iter().copied());
        for at in 0..chart.factor.size() {
            let (place, variance) = moments(&Vec::from_iter(self.positions.iter().map(|position| position[at])));
            let (slope, bend) = moments(&Vec::from_iter(self.gradients.iter().map(|gradient| gradient[at])));
            let stretch = (variance / bend).powf(0.25).clamp(1.0 / MOST_STRETCH, MOST_STRETCH);
            let stretch = if stretch.is_nan() { 1.0 } else { stretch };
            // The gradient of a chain that has not settled says which way the centre is, but not how far.
            let lag = (stretch * slope).clamp(-1.0, 1.0);
            log_ratio += stretch.ln() + 0.5 * (variance.sqrt() * bend.sqrt() + lag * lag).min(1.0 + lag * lag);
            shifts.push(place + stretch * lag);
            stretches.push(stretch);
        }
        let mut centre = chart.place(&shifts);
        centre.extend(chart.ints());
        Chart { centre, factor: chart.factor.stretched(&stretches), log_mass: log_ratio, mode: chart.mode }
    }
}
