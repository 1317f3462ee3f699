//! The search for mass that warm-up's chains have not found, or cannot move between. It runs on the CPU in f64.
//!
//! 1. [`tails`] looks along each axis for wide tails, and for slopes that lead away.
//! 2. [`climbs`] go up from the chains, from those slopes, and from usual, far and near [`starts`].
//! 3. [`screen`] estimates the mass around their ends. Mostly all are the chains' own place, and the search is over.
//!    It adds that place's images under each [`relabelling`] that leaves the density as it is.
//! 4. [`trial`] runs chains in those that remain, measures them, and finds how chains can pass between them.
//!
//! What it finds becomes an [`Atlas`]. That leaves the posterior as it is, so an error here costs speed or a mode that is
//! missed, and never distorts the modes that are found. Its effort goes by counts of operations, never by the clock.

mod climbs;
mod home;
mod relabelling;
mod screen;
mod starts;
mod tails;
mod trial;

use rand::SeedableRng;
use rand::seq::index;
use rand_pcg::Pcg64;

pub use crate::approximate::by_coordinate;
pub use home::Home;

use crate::approximate::{LANES, Surface};
use crate::error::{Error, Result};
use crate::model::{Atlas, Chart, Model};
use crate::verdict::Missed;
use relabelling::Relabelling;
use screen::Candidate;
use starts::Start;
use tails::Bulk;
use trial::Trial;

/// Keeps the search's random numbers apart from the chains', which come from the same seed.
const STREAM: u64 = 0x7365_6172;
/// How many climbs start at chains, and the most that start on slopes that the scan found.
const CHAIN_STARTS: usize = 8;
const LEAD_STARTS: usize = 16;
/// The fewest random starts. A quarter are far, so a basin that half of those lead to is missed once in 60 runs.
const FEWEST_STARTS: usize = 24;
/// More starts are made until the search has done this many operations, which take about a millisecond. The host's work
/// on one evaluation counts as this many, and this many for each coordinate.
const CHEAP_SEARCH: usize = 6_000_000;
const HOST_COST: (usize, usize) = (1500, 150);
/// A climb's evaluations, as a share of those that warm-up took in each chain, and their range.
const CLIMB_SHARE: f64 = 0.2;
const CLIMB_STEPS: (usize, usize) = (40, 400);
/// Where there are several modes there are often more, so the search then goes on with this many times the starts, and
/// again while it finds a mode with this share of the greatest mass only once, up to this many times.
const WIDER: usize = 4;
const NOTABLE: f64 = 0.02;
const MOST_WIDENINGS: usize = 3;
/// A slope that leads up to the chains is left to them if it has under this share of their mass, as a scale's log has.
const LIGHT_SLOPE: f64 = 0.03;
/// The most modes that are sampled. Each slows every gradient.
const MOST_MODES: usize = 32;
/// Peaks whose log densities differ by less than this are taken for relabellings of one another.
const SAME_HEIGHT: f64 = 0.02;
/// The tails of this many of the heaviest modes are scanned, if so many chains are there.
const SCANNED_MODES: usize = 4;
const SCANNING_CHAINS: usize = 4;

/// What a search found.
#[derive(Default)]
pub struct Discovery {
    /// Charts, unless the chains' own place is all that there is, with positions in them to go on from.
    pub atlas: Option<(Atlas, Vec<Vec<f64>>)>,
    /// Why even those will not give all the mass.
    pub missed: Option<Missed>,
    /// Whether several of the charts are at tops. Otherwise the others lie along a slope, such as a funnel's neck.
    pub has_modes: bool,
    /// Two modes that are equally high, if there are any.
    pub twins: Option<[usize; 2]>,
    /// The evaluations that it took.
    pub gradients: u64,
}

struct Search<'a> {
    surface: Surface<'a>,
    home: &'a Home,
    generator: Pcg64,
    most_steps: usize,
    tempers: bool,
    /// Random starts so far.
    starts: usize,
    peaks: Vec<climbs::Peak>,
}

/// What a run tells a search.
#[derive(Clone, Copy)]
pub struct Request {
    /// What warm-up took in each chain, which shows how hard the posterior is to climb.
    pub warmup_gradients: f64,
    pub seed: u64,
    /// Whether to temper even where plain jumps would do.
    pub tempers: bool,
}

/// Searches around and away from `home`.
pub fn search(model: &Model, home: &Home, request: Request, must_stop: &dyn Fn() -> bool) -> Result<Discovery> {
    let Request { warmup_gradients, seed, tempers } = request;
    let outcome = Surface::new(model, &home.points, must_stop).and_then(|surface| {
        let most_steps = ((CLIMB_SHARE * warmup_gradients) as usize).clamp(CLIMB_STEPS.0, CLIMB_STEPS.1);
        let generator = Pcg64::seed_from_u64(seed ^ STREAM);
        let mut search = Search { surface, home, generator, most_steps, tempers, starts: 0, peaks: Vec::new() };
        let discovery = search.run()?;
        Ok(Discovery { gradients: search.surface.spent as u64, ..discovery })
    });
    match outcome {
        Err(Error::Interrupted) => Ok(Discovery::missing(Missed::Unfinished)),
        outcome => outcome,
    }
}

impl Discovery {
    fn missing(missed: Missed) -> Self {
        Self { missed: Some(missed), ..Self::default() }
    }
}

impl Search<'_> {
    fn run(&mut self) -> Result<Discovery> {
        let home = self.home;
        let points = &home.points[..home.points.len().min(LANES)];
        let axes = self.axes();
        let scan =
            tails::scan(&mut self.surface, &Bulk { points, centre: &home.centre, spreads: &home.spreads }, &axes)?;
        self.climb_first(scan.leads)?;
        let symmetries = Relabelling::guess(&mut self.surface, &home.points)?;
        let mut candidates = self.candidates(&symmetries)?;
        let mut widenings = 0;
        while !candidates.is_empty() && (widenings == 0 || has_lone_mode(&candidates)) {
            if widenings == MOST_WIDENINGS || notable(&candidates).count() > MOST_MODES {
                return Ok(Discovery::missing(Missed::Endless { found: notable(&candidates).count() }));
            }
            widenings += 1;
            self.climb_from(std::iter::empty(), WIDER * self.starts, 0)?;
            candidates = self.candidates(&symmetries)?;
        }
        if let Some(discovery) = self.try_modes(candidates)? {
            return Ok(discovery);
        }
        let bulk = home.chart(0.0);
        let tails = scan.tails.iter().map(|tail| tail.chart(&bulk));
        let atlas = Atlas::new(std::iter::once(bulk.clone()).chain(tails).collect());
        let positions = home.points.iter().map(|point| atlas.fold(point, 0)).collect();
        Ok(Discovery { atlas: (atlas.charts.len() > 1).then_some((atlas, positions)), ..Discovery::default() })
    }

    /// The axes to scan: all, unless that would cost more than the climbs.
    fn axes(&mut self) -> Vec<usize> {
        let dimension = self.home.dimension();
        index::sample(&mut self.generator, dimension, dimension.min(LANES * self.most_steps / 2)).into_vec()
    }

    fn climb_first(&mut self, leads: Vec<Vec<f64>>) -> Result<()> {
        let home = self.home;
        let model = self.surface.model;
        let changes = starts::other_ints(home, model, &mut self.generator);
        let with_int = changes.into_iter().take(LANES * self.most_steps).map(|(at, value)| {
            let mut point = home.points[0].clone();
            point[at] = value;
            point
        });
        let away = leads.into_iter().take(LEAD_STARTS).chain([starts::mirrored(home)]).chain(with_int).map(Start::away);
        let affordable = CHEAP_SEARCH / (model.cost() + HOST_COST.0 + HOST_COST.1 * home.dimension());
        self.climb_from(starts::at_chains(home, CHAIN_STARTS).chain(away), FEWEST_STARTS, affordable)
    }

    /// Climbs from the `given` starts, and from random ones until there have been `fewest` and `affordable` evaluations.
    fn climb_from(&mut self, mut given: impl Iterator<Item = Start>, fewest: usize, affordable: usize) -> Result<()> {
        let Self { surface, home, generator, most_steps, starts, peaks, .. } = self;
        let model = surface.model;
        climbs::climb(surface, home, *most_steps, peaks, |spent| {
            given.next().or_else(|| {
                (*starts < fewest || spent < affordable).then(|| {
                    *starts += 1;
                    starts::random(*starts, home, model, generator)
                })
            })
        })
    }

    fn candidates(&mut self, symmetries: &[Relabelling]) -> Result<Vec<Candidate>> {
        let mut candidates = screen::candidates(&mut self.surface, self.home, &self.peaks, &mut self.generator)?;
        screen::add_images(&mut candidates, self.home, symmetries);
        Ok(candidates)
    }

    /// Nothing, if the chains' own place turns out to be the only mode.
    fn try_modes(&mut self, mut candidates: Vec<Candidate>) -> Result<Option<Discovery>> {
        if candidates.is_empty() {
            return Ok(None);
        }
        let mut rank = 0..;
        candidates.retain(|candidate| rank.next() < Some(MOST_MODES) || candidate.peak.has_chains);
        screen::add_correlations(&mut self.surface, &mut candidates)?;
        let charts = candidates.iter().map(|candidate| candidate.chart.clone()).collect();
        let mut trial = Trial::fit(&mut self.surface, charts, &mut self.generator)?;
        let modes = trial.origins.len();
        let is_alone_at_home = candidates.iter().filter(|candidate| candidate.peak.has_chains).count() == 1;
        // Charts along the near part of a funnel's neck only make trajectories diverge.
        let is_covered = |(chart, &origin): (&Chart, &usize)| {
            let peak = &candidates[origin].peak;
            (peak.has_chains || !peak.is_top) && self.home.is_within(&chart.centre, screen::COVERED_SLOPE)
        };
        let uncovered = Vec::from_iter(trial.atlas.charts.iter().zip(&trial.origins).filter(|&it| !is_covered(it)));
        let is_light_slope = |&(chart, &origin): &(&Chart, &usize)| {
            !candidates[origin].peak.is_top && chart.log_mass < trial.atlas.charts[0].log_mass + LIGHT_SLOPE.ln()
        };
        if is_alone_at_home
            && uncovered.iter().all(is_light_slope)
            && self.lead_home(uncovered.iter().map(|(chart, _)| chart.centre.clone()))?
        {
            return Ok(None);
        }
        let tops = Vec::from_iter(candidates.iter().map(|candidate| candidate.peak.point.as_slice()));
        let mirrored = trial.mirror(&mut self.surface, &tops)?;
        let can_jump = modes == 1 || trial.find_ladder(&mut self.surface, self.tempers, &mut self.generator)?;
        let height = |mode: usize| candidates[trial.origins[mode]].peak.log_density;
        let is_level = |&[first, second]: &[usize; 2]| (height(first) - height(second)).abs() < SAME_HEIGHT;
        let twins = mirrored.or_else(|| trial::pairs(modes).find(is_level));
        let is_mode = |peak: &climbs::Peak| peak.is_top || peak.has_chains;
        let has_modes = trial.origins.iter().filter(|&&origin| is_mode(&candidates[origin].peak)).count() > 1;
        // Trajectories lead along a slope, and the verdict tests whether they did.
        let missed = (has_modes && !can_jump).then_some(Missed::Unweighed { modes });
        let Trial { mut atlas, positions, .. } = trial;
        self.add_tails(&mut atlas, &positions)?;
        Ok(Some(Discovery { atlas: Some((atlas, positions)), missed, has_modes, twins, gradients: 0 }))
    }

    /// Whether climbs from all these points end at the chains' own top, given the time to finish.
    fn lead_home(&mut self, points: impl Iterator<Item = Vec<f64>>) -> Result<bool> {
        let mut peaks = Vec::from_iter(self.peaks.iter().filter(|peak| peak.has_chains).cloned());
        let known = peaks.len();
        let mut starts = points.map(Start::away);
        climbs::climb(&mut self.surface, self.home, CLIMB_STEPS.1, &mut peaks, |_| starts.next())?;
        Ok(peaks.len() == known)
    }

    /// Scans each mode in its own chart, where the other modes do not show.
    fn add_tails(&mut self, atlas: &mut Atlas, positions: &[Vec<f64>]) -> Result<()> {
        let model = self.surface.model.with_atlas(atlas.clone());
        let axes = self.axes();
        let mut surface = self.surface.of(&model);
        let centre = vec![0.0; model.dimension()];
        let spreads = vec![1.0; model.dimension()];
        for bulk in atlas.charts.clone().iter().take(SCANNED_MODES) {
            let own = positions.iter().filter(|position| position.last() == Some(&(bulk.mode as f64)));
            let points: Vec<Vec<f64>> = own.take(LANES).cloned().collect();
            if points.len() >= SCANNING_CHAINS {
                let scan =
                    tails::scan(&mut surface, &Bulk { points: &points, centre: &centre, spreads: &spreads }, &axes)?;
                atlas.charts.extend(scan.tails.iter().map(|tail| tail.chart(bulk)));
            }
        }
        self.surface.spent += surface.spent;
        Ok(())
    }
}

/// The candidates, which come heaviest first, that have a notable mass.
fn notable(candidates: &[Candidate]) -> impl Iterator<Item = &Candidate> {
    candidates.iter().take_while(|candidate| candidate.chart.log_mass > candidates[0].chart.log_mass + NOTABLE.ln())
}

/// Among several modes, one that a single climb found suggests others that none did (Good, 1953).
fn has_lone_mode(candidates: &[Candidate]) -> bool {
    let tops = || notable(candidates).filter(|candidate| candidate.peak.is_top);
    tops().count() > 2 && tops().any(|candidate| candidate.peak.visits == 1)
}
