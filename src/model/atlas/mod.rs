//! An atlas lets one sampler serve several modes and wide tails. `shaders/atlas.wgsl` has the method.
//!
//! A *point* has the model's own coordinates. A *position* has a standardised point, the ints, and a chart's number.

mod chart;
mod code;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use chart::{Chart, Factor};

/// How much less likely a chart is, in logs, for each int that tells charts apart and is not at this one's value.
const INT_PENALTY: f64 = 20.0;

/// Charts, and how chains move between them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Atlas {
    /// There is at least one.
    pub charts: Vec<Chart>,
    /// The rungs of a jump's ladder: 1 for a plain jump, more for tempering, and 0 for no jumps.
    pub rungs: usize,
    /// The size of the step on each rung, in standardised units.
    pub tempered_step: f64,
}

impl Atlas {
    /// With plain jumps.
    pub fn new(charts: Vec<Chart>) -> Self {
        Self { charts, rungs: 1, tempered_step: 0.0 }
    }

    /// How many modes its charts belong to.
    pub fn modes(&self) -> usize {
        self.charts.iter().map(|chart| chart.mode + 1).max().unwrap_or(0)
    }

    /// Each chart's share of the mass.
    pub fn weights(&self) -> Vec<f64> {
        let total = log_sum_exp(&Vec::from_iter(self.charts.iter().map(|chart| chart.log_mass)));
        self.charts.iter().map(|chart| (chart.log_mass - total).exp()).collect()
    }

    /// The chart that a position names.
    pub fn chart_of(&self, position: &[f64]) -> &Chart {
        &self.charts[position.last().map_or(0, |&number| number as usize)]
    }

    /// The point that a position stands for.
    pub fn unfold(&self, position: &[f64]) -> Vec<f64> {
        let mut point = self.chart_of(position).place(position);
        point.extend(&position[point.len()..position.len() - 1]);
        point
    }

    /// The position of a point in one chart.
    pub fn fold(&self, point: &[f64], chart: usize) -> Vec<f64> {
        let mut position = self.charts[chart].standardise(point);
        position.extend(&point[position.len()..]);
        position.push(chart as f64);
        position
    }

    /// Gives the log density of a position, less that of its point.
    pub(super) fn log_density_change(&self) -> impl Fn(&[f64]) -> f64 {
        let penalties = self.int_penalties();
        let volumes: Vec<f64> = self.charts.iter().map(|chart| chart.factor.log_volume()).collect();
        move |position| {
            let point = self.unfold(position);
            let log_part = |(chart, log_volume): (&Chart, &f64)| {
                let standard = chart.standardise(&point);
                let ints = point[standard.len()..].iter().zip(chart.ints()).zip(&penalties);
                let penalty: f64 = ints.filter(|((int, own), _)| int != own).map(|(_, penalty)| penalty).sum();
                chart.log_mass - log_volume - 0.5 * standard.iter().map(|z| z * z).sum::<f64>() - penalty
            };
            let log_parts: Vec<f64> = self.charts.iter().zip(&volumes).map(log_part).collect();
            let own = position[position.len() - 1] as usize;
            log_parts[own] - log_sum_exp(&log_parts) + volumes[own]
        }
    }

    fn int_penalties(&self) -> Vec<f64> {
        let first = self.charts[0].ints();
        let differs = |at: usize| self.charts.iter().any(|chart| chart.ints()[at] != first[at]);
        (0..first.len()).map(|at| if differs(at) { INT_PENALTY } else { 0.0 }).collect()
    }
}

fn log_sum_exp(terms: &[f64]) -> f64 {
    let greatest = terms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    greatest + terms.iter().map(|term| (term - greatest).exp()).sum::<f64>().ln()
}
