//! Climbs from many starts at once, and gathers their ends into peaks.

use super::home::Home;
use super::starts::Start;
use crate::approximate::{Climb, LANES, Status, Surface};
use crate::error::Result;

/// The first step, as a share of the start's distance from the chains. A longer one would leave a narrow basin.
const FIRST_REACH: f64 = 0.02;
const LEAST_REACH: f64 = 0.05;
/// A climb is at a known peak when it is within this many of the chains' widths in each coordinate, and this much below.
const NEAR: f64 = 0.5;
const BELOW: f64 = 0.5;
/// It may be this much above, since the peak's own climb stopped short too.
const ABOVE: f64 = 0.05;
/// A normal's draws lie half a unit for each coordinate under its top. A chain that rises this many standard deviations
/// more than that, and as many units, is going up a pole, where a climb can stall and seem to have converged.
const POLE_SCORE: f64 = 4.0;

/// Where some climbs ended.
#[derive(Clone)]
pub struct Peak {
    pub point: Vec<f64>,
    pub log_density: f64,
    /// Otherwise its climb ran out of steps, on a slope or on the way up a pole.
    pub is_top: bool,
    /// Whether the gradient vanishes there, which it does not at a wall or where a climb stalled.
    pub is_level: bool,
    /// Whether a chain's own point leads there.
    pub has_chains: bool,
    /// How many climbs ended there.
    pub visits: usize,
}

impl Peak {
    fn is_at(&self, point: &[f64], log_density: f64, home: &Home) -> bool {
        let mut distances = self.point.iter().zip(point).zip(&home.spreads);
        (-BELOW..ABOVE).contains(&(log_density - self.log_density))
            && home.stuck_ints.iter().all(|&at| self.point[at] == point[at])
            && distances.all(|((own, other), spread)| (own - other).abs() < NEAR * spread)
    }

    /// Counts another's climbs as its own.
    pub fn absorb(&mut self, other: &Self) {
        self.has_chains |= other.has_chains;
        self.visits += other.visits;
    }
}

/// How far above the chains' own points an ordinary top may be.
pub fn greatest_rise(home: &Home) -> f64 {
    let usual = 0.5 * home.dimension() as f64;
    usual + POLE_SCORE * (usual.sqrt() + 1.0)
}

struct Lane {
    start: Start,
    climb: Climb,
    steps: usize,
    /// The log density at the start.
    foot: f64,
}

impl Lane {
    fn new(start: Start, home: &Home) -> Self {
        let distance = home.offsets(&start.point).map(|z| z * z).sum::<f64>().sqrt();
        let reach = if start.is_chain { distance } else { FIRST_REACH * distance };
        Self { climb: Climb::new(vec![0.0; home.dimension()], reach.max(LEAST_REACH)), start, steps: 0, foot: f64::NAN }
    }
}

/// Climbs for up to `most_steps` from each start that `next` gives, and adds to the peaks. It is told what has been spent.
pub fn climb(
    surface: &mut Surface,
    home: &Home,
    most_steps: usize,
    peaks: &mut Vec<Peak>,
    mut next: impl FnMut(usize) -> Option<Start>,
) -> Result<()> {
    let mut lanes: Vec<Lane> = Vec::new();
    loop {
        let starts = std::iter::from_fn(|| next(surface.spent)).take(LANES - lanes.len());
        lanes.extend(starts.map(|start| Lane::new(start, home)));
        if lanes.is_empty() {
            return Ok(());
        }
        let points: Vec<Vec<f64>> = lanes.iter().map(|lane| home.step(&lane.start.point, lane.climb.trial())).collect();
        let mut outcomes = points.iter().zip(surface.heights(&points)?);
        lanes.retain_mut(|Lane { start, climb, steps, foot }| {
            let Some((tried, height)) = outcomes.next() else { return false };
            if *steps == 0 {
                *foot = height.log_density;
            }
            climb.tell(height.log_density, home.whiten(height.gradient));
            *steps += 1;
            let is_over = climb.status != Status::Climbing || *steps >= most_steps;
            let has_moved = climb.value == height.log_density;
            let ended = is_over.then(|| home.step(&start.point, climb.point.clone()));
            let point = ended.as_ref().unwrap_or(tried);
            let known = peaks.iter_mut().find(|peak| (is_over || has_moved) && peak.is_at(point, climb.value, home));
            if let Some(known) = known {
                known.has_chains |= start.is_chain;
                known.visits += 1;
                return false;
            }
            let is_pole = start.is_chain && climb.is_steep() && climb.value - *foot > greatest_rise(home);
            let is_top = climb.status == Status::Converged && !is_pole;
            let is_level = is_top && !climb.is_steep();
            let peak = |point| Peak {
                point,
                log_density: climb.value,
                is_top,
                is_level,
                has_chains: start.is_chain,
                visits: 1,
            };
            peaks.extend(ended.filter(|_| climb.status != Status::Impossible).map(peak));
            !is_over
        });
    }
}
